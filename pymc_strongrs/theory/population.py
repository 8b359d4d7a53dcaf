"""Population dynamics: the fixed points of a sparse model of +-1 spins.

A population of cavity magnetisations stands for their law over sites. The true spins need not
be stored with it. By the Nishimori identity (2.33), a site whose true spin is s receives the
message u with odds proportional to 1 + s u, and drawing messages that way makes every sweep an
exact Bayesian update, so sampling noise cannot carry the population off the Nishimori line.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pymc_strongrs.theory.equilibrium import settled_average
from pymc_strongrs.theory.results import (
    DEFAULT_ORDERS,
    Layout,
    Phase,
    Solution,
    single_integer,
    sweep,
)
from pymc_strongrs.theory.side import SideInformation

_MOST_MESSAGES = 5e7
_NEARLY_ONE = 1 - 1e-15
_FAINT = 0.01  # a start that is off the trivial fixed point, and otherwise uninformed
_DISTINCT = 5  # errors between two branches


@dataclass
class Ensemble:
    """A random factor graph in which a factor has weight 1 + coupling s_1 ... s_arity.

    Attributes
    ----------
    degree : float
        The mean number of factors at a site.
    arity : int
        The number of sites in a factor.
    coupling : float
        From -1 to 1.
    signed : bool
        Whether each factor shows a sign that multiplies its coupling. Otherwise the data are
        which factors are present.
    regular : bool
        Whether every site has the same degree, rather than a Poisson one.
    prior_mean : float
        The mean of a spin under the prior.
    """

    degree: float
    arity: int
    coupling: float
    signed: bool = True
    regular: bool = False
    prior_mean: float = 0.0

    @property
    def amplifies(self) -> bool:
        """Whether faint information grows from sweep to sweep: the Kesten-Stigum bound."""
        return self.arity == 2 and (self.degree - self.regular) * self.coupling**2 > 1

    @property
    def has_one_branch(self) -> bool:
        """Whether only one fixed point is stable, as for pairwise factors and for cycle codes."""
        return self.arity <= 2 or (self.regular and self.degree <= 2)


def population_dynamics(
    build: Callable[..., Ensemble],
    parameters: dict[str, np.ndarray],
    *,
    population: int = 10_000,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = False,
    orders: ArrayLike = DEFAULT_ORDERS,
    bins: int = 51,
    n: ArrayLike | None = None,
    epsilon: float | None = None,
    s: float | None = None,
    lambdas: Sequence[Any] | None = None,
) -> xr.Dataset:
    """Solve the ensemble ``build(**parameters)`` at every combination of the parameters."""
    layout = Layout(orders, bins)
    size = single_integer("population", population, low=100)
    rng = np.random.default_rng(random_seed)
    side = cache(lambda n: SideInformation(2, n, epsilon, s, lambdas))

    def solve(n: int | None, **point: float) -> Phase:
        return _phase(build(**point), side(n), size, layout, rng)

    return sweep(solve, parameters, n, layout, progressbar)


def _phase(
    ensemble: Ensemble, side: SideInformation, size: int, layout: Layout, rng: np.random.Generator
) -> Phase:
    """Find the stable fixed points. The one of least mutual information dominates."""

    def reached_from(start: float) -> Solution:
        population = _Population(ensemble, side, size, start, rng)
        return settled_average(lambda: population.measure_next(layout))

    unbiased = side.is_silent and ensemble.prior_mean == 0 and ensemble.arity > 1
    trivial = unbiased and not ensemble.amplifies
    uninformed_start = 0.0 if trivial else _FAINT
    if ensemble.has_one_branch:
        # Start far from the fixed point that may be unstable, since a population can linger
        # there: exact recovery in a regular code, and otherwise the trivial one.
        only = reached_from(uninformed_start if trivial or ensemble.regular else 1.0)
        return Phase(only, only, only, "both", trivial)

    informed, uninformed = reached_from(1.0), reached_from(uninformed_start)
    error = np.hypot(informed["mmse_mcse"], uninformed["mmse_mcse"])
    resolution = (1 - ensemble.prior_mean**2) / np.sqrt(size)
    if uninformed["mmse"] - informed["mmse"] <= _DISTINCT * error + resolution:
        return Phase(informed, uninformed, informed, "both", trivial)
    if informed["mutual_information"] < uninformed["mutual_information"]:
        return Phase(informed, uninformed, informed, "informed", trivial=False)
    return Phase(informed, uninformed, uninformed, "uninformed", trivial)


class _Population:
    """Cavity magnetisations, all of magnitude `start` at first."""

    def __init__(
        self,
        ensemble: Ensemble,
        side: SideInformation,
        size: int,
        start: float,
        rng: np.random.Generator,
    ) -> None:
        if size * ensemble.degree > _MOST_MESSAGES:
            raise ValueError(
                f"A population of {size} at degree {ensemble.degree:g} needs too many messages. "
                "Lower population, or use the dense limit, spiked_wigner or spiked_tensor."
            )
        self.ensemble, self.size, self.rng = ensemble, size, rng
        self._side_snr = side.snr
        self._side_table = side.table(np.array([-1.0, 1.0]))
        self._side_fields = np.diff(np.log(self._side_table)).ravel() / 2
        self.cavity = self.magnetization = np.resize([start, -start], size)

    def sweep(self) -> None:
        """Replace the population by one drawn from its own messages."""
        self._sent = self.ensemble.coupling * self._products()
        self._messages = self._both_signs(self._sent)
        # Stratifying the true spins removes most of the noise of a lopsided prior.
        up = int(self.size * (1 + self.ensemble.prior_mean) / 2 + self.rng.random())
        fields = np.hstack([self._draw_fields(-1, self.size - up), self._draw_fields(1, up)])
        cavity, magnetization = np.tanh(fields)
        # Chance must not drop a finite population onto the trivial point when that is unstable.
        if not (self.ensemble.amplifies and cavity @ cavity < min(1, self.cavity @ self.cavity)):
            self.cavity, self.magnetization = cavity, magnetization

    def measure_next(self, layout: Layout) -> Solution:
        """Sweep once, and describe the new population."""
        self.sweep()
        magnetization, bins = self.magnetization, layout.edges.size - 1
        return {
            "multioverlap": layout.multioverlaps(magnetization, np.full(self.size, 1 / self.size)),
            "mmse": 1 - np.mean(magnetization**2),
            "mutual_information": self.mutual_information(),
            "zeta": np.histogram(magnetization, bins, (-1, 1), density=True)[0],
        }

    def mutual_information(self) -> float:
        """Return the Bethe mutual information per site, from the last sweep."""
        ensemble, arity = self.ensemble, self.ensemble.arity
        whole_factors = self._both_signs(self._sent * self.rng.permutation(self.cavity))
        per_factor = (
            _divergence(np.array([-ensemble.coupling, ensemble.coupling]))
            - arity * _divergence(self._messages)
            + (arity - 1) * _divergence(whole_factors)
        )
        per_site = _entropy(np.array(ensemble.prior_mean)) - _entropy(self.magnetization)
        return per_site + ensemble.degree / arity * per_factor

    def _products(self) -> np.ndarray:
        """Multiply the cavity magnetisations of a factor's other sites."""
        products = np.ones(self.size)
        for _ in range(self.ensemble.arity - 1):
            products *= self.rng.permutation(self.cavity)
        return products

    def _both_signs(self, messages: np.ndarray) -> np.ndarray:
        return np.concatenate([messages, -messages]) if self.ensemble.signed else messages

    def _draw_fields(self, spin: int, count: int) -> np.ndarray:
        """Draw the cavity field and the full field of `count` sites whose true spin is `spin`."""
        degree, rng = self.ensemble.degree, self.rng
        pool = _field(_resample(self._messages, 1 + spin * self._messages, rng))
        own = _field(self.ensemble.prior_mean) + self._draw_side_fields(spin, count)
        if self.ensemble.regular:
            received = rng.choice(pool, (int(degree), count))
            cavity = own + received[1:].sum(axis=0)
            return np.array([cavity, cavity + received[0]])

        # Absent factors are evidence too, when one value of the spin expects more of them.
        imbalance = degree * self._messages.mean()
        total = rng.poisson(count * max(degree + spin * imbalance, 0))
        received = np.bincount(rng.integers(count, size=total), rng.choice(pool, total), count)
        return np.tile(own + received - imbalance, (2, 1))

    def _draw_side_fields(self, spin: int, count: int) -> np.ndarray:
        fields = np.zeros(count)
        if self._side_snr:
            fields += self.rng.normal(spin * self._side_snr, np.sqrt(self._side_snr), count)
        if self._side_fields.size > 1:
            fields += self.rng.choice(
                self._side_fields, count, p=self._side_table[:, int(spin > 0)]
            )
        return fields


def _field(magnetization: np.ndarray | float) -> np.ndarray:
    return np.arctanh(np.clip(magnetization, -_NEARLY_ONE, _NEARLY_ONE))


def _resample(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Repeat each value in proportion to its weight, by systematic resampling."""
    cumulative = weights.cumsum()
    ends = (cumulative * (values.size / cumulative[-1]) + rng.random()).astype(int)
    return values.repeat(np.diff(ends, prepend=0))


def _entropy(magnetization: np.ndarray) -> float:
    return np.mean(special.entr((1 + magnetization) / 2) + special.entr((1 - magnetization) / 2))


def _divergence(bias: np.ndarray) -> float:
    """Return the mean divergence of a Poisson rate 1 + bias from the rate 1."""
    return np.mean(special.kl_div(1 + bias, 1))
