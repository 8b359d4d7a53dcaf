"""Find where a link could have a spike or a gap that is too narrow for any grid to show."""

import numpy as np

from pymc_strongrs.graph.factors import Link

POINTS, ZOOM_POINTS, ZOOMS = 256, 9, 18


def _marks(line: np.ndarray, kind: int) -> np.ndarray:
    """Return where on its first axis a line peaks (kind 1), dips (-1) or first changes (0)."""
    if kind == 0:
        return (line[1:] != line[:-1]).argmax(axis=0)
    return np.nan_to_num(kind * line, nan=-np.inf).argmax(axis=0)


def critical_points(link: Link, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return predictors of shape (points, rows) around the turns of each line of a formula.

    A narrow feature is made from wide ones, such as a square that is exponentiated or two
    comparisons that are joined, so it lies where one of those turns.
    """
    rows, points = np.arange(len(low)), [low[None]]

    def lines(grid: np.ndarray) -> list[np.ndarray]:
        return [np.broadcast_to(x, grid.shape) for x in link.lines([grid])]

    whole, seen = np.linspace(low, high, POINTS), set()
    for number, line in enumerate(lines(whole)):
        for kind in (0,) if line.dtype == bool else (1, -1):
            at = _marks(line, kind)
            inside = (at > 0) & (at < POINTS - 1) & (line[at, rows] != line[-1]) if kind else True
            if not np.any(inside & (line != line[0]).any(axis=0)):
                continue
            # Lines that peak together are mostly functions of each other. Changes may differ.
            if kind and (key := at.tobytes()) in seen:
                continue
            seen |= {key} if kind else set()
            grid = whole
            for _ in range(ZOOMS):
                ends = np.clip([at - abs(kind), at + 1], 0, len(grid) - 1)
                grid = np.linspace(grid[ends[0], rows], grid[ends[1], rows], ZOOM_POINTS)
                at = _marks(lines(grid)[number], kind)
            points.append(grid[[0, -1]])
    return np.concatenate(points)
