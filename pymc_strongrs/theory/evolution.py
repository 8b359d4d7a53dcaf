"""State evolution: the fixed points of a dense model.

When the other sites are known up to a mean squared error `mmse`, the data act on one site as a
Gaussian channel of strength ``model.snr(mmse)``, and that channel gives a new `mmse`. The map
is monotone, so iteration from the prior ends at its first fixed point and iteration from the
truth at its last, leaving out the unstable ones. They are found here as roots, which does not
slow down near a threshold.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import optimize

from pymc_strongrs.theory.priors import Prior
from pymc_strongrs.theory.results import DEFAULT_ORDERS, Layout, Phase, Solution, sweep
from pymc_strongrs.theory.scalar import ScalarChannel
from pymc_strongrs.theory.side import SideInformation

# The map's value at 0 is rounding or quadrature error if the grid's first, tiny step adds a tenth.
_MERE_ERROR = 1.1
_TINY = np.finfo(float).tiny


class DenseModel(Protocol):
    """The part of state evolution that depends on the likelihood."""

    def snr(self, mmse: np.ndarray) -> np.ndarray:
        """Return the strength of the Gaussian channel that one site sees."""

    def information(self, mmse: float) -> float:
        """Return the integral of ``snr / 2`` from 0 to `mmse`."""


def state_evolution(
    build: Callable[..., DenseModel],
    parameters: dict[str, np.ndarray],
    prior: Prior,
    *,
    orders: ArrayLike = DEFAULT_ORDERS,
    bins: int = 51,
    n: ArrayLike | None = None,
    epsilon: float | None = None,
    s: float | None = None,
    lambdas: Sequence[Any] | None = None,
) -> xr.Dataset:
    """Solve the model ``build(**parameters)`` at every combination of the parameters."""
    layout = Layout(orders, bins)

    @cache
    def channel(n: int | None) -> ScalarChannel:
        if epsilon is None and s is None and lambdas is None:
            return _default_channel(prior, n)
        return ScalarChannel(prior, SideInformation(prior.levels, n, epsilon, s, lambdas))

    def solve(n: int | None, **point: float) -> Phase:
        return _phase(build(**point), channel(n), layout)

    return sweep(solve, parameters, n, layout)


@lru_cache(maxsize=8)
def _default_channel(prior: Prior, n: int | None) -> ScalarChannel:
    return ScalarChannel(prior, SideInformation(prior.levels, n))


def _phase(model: DenseModel, channel: ScalarChannel, layout: Layout) -> Phase:
    """Describe each stable fixed point. The one of least mutual information dominates."""
    roots = _fixed_points(model, channel)
    solutions = [_solution(model, channel, snr, layout) for snr in roots]
    uninformed, informed = solutions[0], solutions[-1]
    equilibrium = min(solutions, key=lambda solution: solution["mutual_information"])
    if np.isclose(informed["mmse"], uninformed["mmse"], rtol=1e-6, atol=0):
        dominant = "both"
    elif equilibrium is informed:
        dominant = "informed"
    else:
        dominant = "uninformed" if equilibrium is uninformed else "intermediate"
    trivial = roots[0] == 0 and equilibrium is uninformed
    return Phase(informed, uninformed, equilibrium, dominant, trivial)


def _solution(model: DenseModel, channel: ScalarChannel, snr: float, layout: Layout) -> Solution:
    """Turn the information of one site into the replica-symmetric potential."""
    solution = channel.describe(snr, layout)
    mmse = solution["mmse"]
    solution["mutual_information"] += model.information(mmse) - snr * mmse / 2
    return solution


def _fixed_points(model: DenseModel, channel: ScalarChannel) -> list[float]:
    """Return the stable fixed points of the scalar channel's snr, in increasing order."""
    grid, mmse = channel.mmse_curve
    images = model.snr(mmse)
    zero_is_fixed = _MERE_ERROR * images[0] <= images[1]
    error = images[0] if zero_is_fixed else 0

    def growth(snr: float) -> float:
        return float(model.snr(np.array([channel.mmse(snr)]))[0]) - error - snr

    growths = images - error - grid
    if zero_is_fixed and _slope_at_zero(grid, images) > 1:
        growths[0] = _TINY  # it is unstable, so it is left
    grid, growths = _add_hidden_crossings(growth, grid, growths)
    grows = growths > 0

    roots = [] if grows[0] else [0.0]
    for index in np.flatnonzero(grows[:-1] & ~grows[1:]):
        # The scan's own values at the ends keep rounding error from undoing the bracket.
        ends = dict(zip(grid[index : index + 2], growths[index : index + 2], strict=True))
        root = optimize.brentq(
            lambda snr, ends=ends: ends[snr] if snr in ends else growth(snr),
            *ends,
            xtol=1e-12 * grid[index + 1],
        )
        roots.append(max(root, _TINY))  # 0 is kept for the trivial fixed point
    if grows[-1]:
        if not channel.prior.levels:
            raise ValueError(
                f"The MMSE falls below {mmse[-1]:.1e}, which is finer than the quadrature of a "
                "continuous prior resolves. Lower snr or alpha, or add noise."
            )
        roots.append(grid[-1])  # exact recovery
    return roots


def _slope_at_zero(grid: np.ndarray, images: np.ndarray) -> float:
    """Return the slope at 0 of the parabola through the first three points of the map."""
    near, far = (images[1:3] - images[0]) / grid[1:3]
    return (near * grid[2] - far * grid[1]) / (grid[2] - grid[1])


def _add_hidden_crossings(
    growth: Callable[[float], float], grid: np.ndarray, growths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refine the grid where two roots may lie within one cell, as they do near a spinodal."""
    gain = np.r_[np.nan, growths[1:] / grid[1:]]
    before, here, after = np.sign(gain[1:-1]) * np.array([gain[:-2], gain[1:-1], gain[2:]])
    nearly_crosses = (here < np.minimum(before, after)) & (here < before - 2 * here + after)
    for index in np.flatnonzero(nearly_crosses)[::-1] + 1:
        extremum = optimize.minimize_scalar(
            lambda snr, sign: sign * growth(snr) / snr,
            bounds=grid[[index - 1, index + 1]],
            args=(np.sign(gain[index]),),
            options={"xatol": 1e-5 * grid[index]},
        ).x
        position = grid.searchsorted(extremum)
        grid = np.insert(grid, position, extremum)
        growths = np.insert(growths, position, growth(extremum))
    return grid, growths
