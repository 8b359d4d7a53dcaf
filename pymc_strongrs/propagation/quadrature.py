"""Gaussian averages of a likelihood that may jump, or be far narrower than the Gaussian.

Gauss-Legendre panels end both at multiples of the Gaussian's width and where the likelihood has
fallen by given amounts from its peak. A jump is then always at the end of a panel.
"""

from collections.abc import Callable

import numpy as np

from pymc_strongrs.graph.factors import IMPOSSIBLE

FALLS = np.array([0.02, 0.7, 3.0, 8.0, 20.0, -IMPOSSIBLE / 2])  # nats; the last ends the support
WIDTHS = np.linspace(-8, 8, 9)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
SEARCH_POINTS, ZOOM_POINTS, ZOOMS, BISECTIONS = 513, 17, 5, 40


def _at(grid: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(grid, np.clip(index, 0, len(grid) - 1)[None], 0)[0]


def _falls(function: Callable, grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return where a function has fallen by `FALLS` from its peak, to the left and to the right."""
    outside = np.repeat(grid[[0, -1]], len(FALLS), axis=0)
    for _ in range(ZOOMS):
        best = values.argmax(axis=0)
        grid = np.linspace(_at(grid, best - 1), _at(grid, best + 1), ZOOM_POINTS)
        values = function(grid)
    level = values.max(axis=0) - np.tile(FALLS, 2)[:, None, None]
    inside = np.broadcast_to(_at(grid, values.argmax(axis=0)), outside.shape)
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        above = function(middle) > level
        inside, outside = np.where(above, middle, inside), np.where(above, outside, middle)
    return inside


class Quadrature:
    """Averages of ``exp(function(z))``, for z of shape (points, cases, rows).

    The function is searched for up to two peaks within ``reach`` of ``centre``, and most closely
    within ``scale`` of it.
    """

    def __init__(
        self, function: Callable, centre: np.ndarray, scale: np.ndarray, reach: np.ndarray
    ) -> None:
        self._function, end = function, np.arcsinh(reach / scale)
        grid = centre + scale * np.sinh(np.linspace(-end, end, SEARCH_POINTS))
        values = function(grid)
        #: Whether a possible value was found, for each case and row.
        self.possible = values.max(axis=0) > IMPOSSIBLE

        rims = np.minimum(np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1])
        depth, sides = rims - values, [grid]
        if (split := depth.max(axis=0) > FALLS[0]).any():
            valley = _at(grid, depth.argmax(axis=0))
            sides = [np.where(split, side(grid, valley), grid) for side in (np.minimum, np.maximum)]
        ends = np.sort(np.concatenate([_falls(function, x, function(x)) for x in sides]), axis=0)
        self._support = ends[0], ends[-1]
        # Ends that coincide in every row, as at a jump or at a bound, are needed only once.
        apart = np.diff(ends, axis=0, prepend=-np.inf) > reach * 2.0 ** (4 - BISECTIONS)
        self._ends = ends[apart.any(axis=(1, 2))]

    def __call__(self, mean: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the log of each average, and the tilted means of u and u**2.

        Here u is ``(z - mean) / width``.
        """
        # Outside the support, the mass lies in a thin layer at its edge.
        centre = (np.clip(mean, *self._support) - mean) / width
        own = centre + WIDTHS[:, None, None] / np.maximum(np.abs(centre) / 2, 1)
        ends = np.sort(np.concatenate([own, (self._ends - mean) / width]), axis=0)
        half = np.diff(ends, axis=0)[:, None] / 2
        nodes = (ends[:-1, None] + half * (1 + NODES[:, None, None])).reshape(-1, *centre.shape)
        sizes = (half * WEIGHTS[:, None, None]).reshape(nodes.shape)
        logs = np.where(sizes > 0, self._function(mean + width * nodes) - nodes**2 / 2, -np.inf)
        peak = logs.max(axis=0)
        weights = sizes * np.exp(logs - peak)
        total = weights.sum(axis=0)
        first, second = ((weights * x).sum(axis=0) / total for x in (nodes, nodes**2))
        return peak + np.log(total / np.sqrt(2 * np.pi)), first, second
