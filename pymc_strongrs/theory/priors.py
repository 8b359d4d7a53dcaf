"""Bounded priors of one site, as quadrature rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.variables import support_of

_PANEL_NODES, _PANEL_WEIGHTS = special.roots_legendre(8)
_MOST_LEVELS = 256


class Prior:
    """The law of one site of the signal.

    Parameters
    ----------
    low, high : float
        The ends of the support, which map to the spins -1 and +1.
    levels : int
        The number of evenly spaced values from `low` to `high`, or 0 for an interval.
    density : callable
        The probability, or the probability density, of an array of values.
    """

    def __init__(
        self, low: float, high: float, levels: int, density: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.center, self.half_width = (high + low) / 2, (high - low) / 2
        self.levels = levels
        self._density = density
        self._fewest_panels = self._resolve_density()

        spins, weights = self.quadrature()
        values = self.center + self.half_width * spins
        self.second_moment = float(weights @ values**2)

    def panels(self, amplitude: float) -> int:
        """Return how many panels of quadrature resolve details of width 1 / `amplitude`."""
        panels = self._fewest_panels
        while not self.levels and panels < amplitude:
            panels *= 2
        return panels

    def quadrature(self, panels: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return sorted spins and their weights. A prior on finitely many values is exact."""
        spins, weights = self._rule(panels or self._fewest_panels)
        return spins, weights / weights.sum()

    def _rule(self, panels: int) -> tuple[np.ndarray, np.ndarray]:
        if self.levels:
            spins = np.linspace(-1, 1, self.levels)
            return spins, self._density(np.round(self.center + self.half_width * spins))
        # Integrating over the angle of spin = -cos(angle) tames densities that diverge at an end.
        half_panel = np.pi / (2 * panels)
        angles = half_panel * (np.arange(1, 2 * panels, 2)[:, None] + _PANEL_NODES)
        spins = -np.cos(angles).ravel()
        lengths = (self.half_width * half_panel * np.sin(angles) * _PANEL_WEIGHTS).ravel()
        return spins, lengths * self._density(self.center + self.half_width * spins)

    def _resolve_density(self) -> int:
        """Return the fewest panels that account for all of the probability."""
        for panels in (4, 8, 16, 32, 64, 128, 256, 512):
            mass = self._rule(panels)[1].sum()
            if abs(mass - 1) < 1e-5:
                return panels
        raise ValueError(
            f"Quadrature finds a total probability of {mass:.6f} in the prior: it has an atom, a "
            "gap or too sharp a peak. Use a smooth density on an interval, or a law on integers."
        )


_NAMED = {
    "ising": Prior(-1, 1, 2, lambda values: np.full_like(values, 0.5)),
    "uniform": Prior(-1, 1, 0, lambda values: np.full_like(values, 0.5)),
}


def as_prior(prior: Any) -> Prior:
    """Read ``"ising"``, ``"uniform"`` or a bounded scalar PyMC distribution."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, str) and prior in _NAMED:
        return _NAMED[prior]
    if getattr(prior, "owner", None) is None or prior.ndim:
        raise ValueError(
            'prior must be "ising", "uniform" or a scalar PyMC distribution such as '
            f"pm.Beta.dist(2, 2), got {prior!r}."
        )
    return _read_distribution(prior)


def _read_distribution(distribution: Any) -> Prior:
    value = pt.vector(dtype=distribution.dtype)
    try:
        graph = pm.logp(distribution, value)
    except NotImplementedError as error:
        raise ValueError(
            "PyMC cannot derive the density of this prior. Pass a distribution itself, such as "
            "Spin.dist(field) or pm.DiscreteUniform.dist(-1, 1), not an expression of one."
        ) from error
    support = support_of(None, distribution)
    if support is None or support.levels == 1 or support.levels > _MOST_LEVELS:
        raise ValueError(
            f"The prior must be bounded, with a density or with 2 to {_MOST_LEVELS} values in its "
            "range. Truncate it, for example with pm.Truncated."
        )

    def density(values: np.ndarray) -> np.ndarray:
        return np.exp(evaluate([graph], {value: values.astype(value.dtype)})[0])

    return Prior(*support[:3], density)
