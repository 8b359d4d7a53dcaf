"""Population dynamics: the fixed points of a sparse model of +-1 spins.

A population of cavity magnetisations stands for their law over sites. The true spins need not
be stored with it. By the Nishimori identity (2.33), a site whose true spin is s receives the
message u with odds proportional to 1 + s u, and drawing messages that way makes every sweep an
exact Bayesian update, so sampling noise cannot carry the population off the Nishimori line.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from pymc_strongrs.theory.results import (
    DEFAULT_ORDERS,
    Layout,
    Phase,
    Solution,
    single_integer,
    sweep,
)
from pymc_strongrs.theory.side import SideInformation

_BATCHES = 16
_MOST_WARMUP = 3000
_MOST_MESSAGES = 5e7
_NEARLY_ONE = 1 - 1e-15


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
        # The small uninformed start lets an unstable uninformative fixed point be left.
        informed, uninformed = (
            _measure(_Population(build(**point), side(n), size, start, rng), layout)
            for start in (1.0, 0.01)
        )
        return _phase(informed, uninformed, size)

    return sweep(solve, parameters, n, layout, progressbar)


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
        self.cavity, self.magnetization = np.tanh(fields)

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


def _settle(population: _Population) -> int:
    """Sweep until the overlap stops drifting, and return a length for batches of sweeps.

    The approach to a fixed point is monotone, so it is over once the mean overlap in blocks of
    growing length turns back.
    """
    length, elapsed, overlaps = 8, 0, []
    while elapsed < _MOST_WARMUP:
        total = 0.0
        for _ in range(length):
            population.sweep()
            total += np.mean(population.cavity**2)
        overlaps.append(total / length)
        drifts = np.diff(overlaps[-3:])
        if drifts.size and abs(drifts[-1]) < 1e-9:
            return 1  # frozen, at no information or at all of it
        if drifts.size == 2 and drifts.prod() < 0:
            return min(length // 2, 50)
        elapsed, length = elapsed + length, length * 4 // 3
    warnings.warn(
        f"Population dynamics was still drifting after {elapsed} sweeps, so its errors are too "
        "small. The parameters are very close to a threshold.",
        stacklevel=2,
    )
    return 50


def _measure(population: _Population, layout: Layout) -> Solution:
    """Average over sweeps at the fixed point, with errors from batch means."""
    length = _settle(population)
    uniform = np.full(population.size, 1 / population.size)
    records = []
    for _ in range(_BATCHES * length):
        population.sweep()
        magnetization = population.magnetization
        records.append(
            {
                "multioverlap": layout.multioverlaps(magnetization, uniform),
                "mmse": 1 - np.mean(magnetization**2),
                "mutual_information": population.mutual_information(),
                "zeta": np.histogram(magnetization, layout.edges.size - 1, (-1, 1), density=True)[
                    0
                ],
            }
        )
    solution = {}
    for name in records[0]:
        series = np.array([record[name] for record in records])
        batches = series.reshape(_BATCHES, length, *series.shape[1:]).mean(axis=1)
        solution[name] = batches.mean(axis=0)
        solution[f"{name}_mcse"] = batches.std(axis=0, ddof=1) / np.sqrt(_BATCHES)
    return solution


def _phase(informed: Solution, uninformed: Solution, size: int) -> Phase:
    """Name the dominant branch: the one of least mutual information, if they differ."""
    error = np.hypot(informed["mmse_mcse"], uninformed["mmse_mcse"])
    # Near a continuous threshold, a finite population cannot resolve less than its own noise.
    if uninformed["mmse"] - informed["mmse"] < 5 * error + 1 / np.sqrt(size):
        return Phase(informed, uninformed, informed, "both")
    if informed["mutual_information"] < uninformed["mutual_information"]:
        return Phase(informed, uninformed, informed, "informed")
    return Phase(informed, uninformed, uninformed, "uninformed")
