"""Stand in for a link of one predictor by piecewise polynomials, which vector lanes can look up.

They cost the same whatever the formula, and are used only if they match it everywhere.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_strongrs.graph.factors import IMPOSSIBLE, Link
from pymc_strongrs.graph.predictors import Reach

PIECES = 32
DEGREES = (0, 3, 5, 7, 9, 11)
TOLERANCE = 2e-6  # nats, and as much again for each nat below the row's best value
MAX_KINDS = 2**12  # of rows with different arguments
_CHECKED = np.linspace(-0.5, 0.5, 25) * (1 - 1e-6)  # places within a piece
_TRIED_STATES = 32
_TIE = 1e-9  # of a piece: a predictor this close to a jump could land on either side


class Spline(NamedTuple):
    """Row r has ``sum_k coefficients[kind[r], k, piece] * t**(degree - k)``.

    Its place ``(predictor - low[r]) / width[r]`` is ``piece + 1/2 + t``.
    """

    kind: np.ndarray
    low: np.ndarray
    width: np.ndarray
    coefficients: np.ndarray  # (kinds, degree + 1, PIECES)
    broken: np.ndarray  # (kinds, PIECES): whether a piece is impossible


def fit(link: Link, levels: np.ndarray) -> Spline | None:
    """Return a spline for a link with numbers for its parameters, if there is an accurate one."""
    if len(link.offsets) != 1 or not link.offsets.size:
        return None
    [offset], reaches = link.offsets, [Reach.of(totals, len(levels)) for _, totals in link.totals]
    varying = [x for x in link.arguments if x.size > 1]
    _, first, kind = np.unique(
        np.column_stack([np.zeros(len(offset)), *varying]), True, True, axis=0
    )
    if len(first) > MAX_KINDS:
        return None
    low, high = np.full(len(first), np.inf), np.full(len(first), -np.inf)
    np.minimum.at(low, kind, offset + sum(reach.low for reach in reaches))
    np.maximum.at(high, kind, offset + sum(reach.high for reach in reaches))
    # Zero is where a link is likeliest to jump or bend, so a piece ends there.
    width = np.maximum(high - low, _TIE) / (PIECES - 1.5)
    low = np.where((low < 0) & (high > 0), np.floor(low / width), low / width) * width
    own = replace(link, arguments=tuple(x[first] if x.size > 1 else x for x in link.arguments))

    def values(places: np.ndarray) -> np.ndarray:
        """Return the link at some places within each piece, as (pieces, places, kinds)."""
        predictor = low + width * (np.arange(PIECES)[:, None, None] + 0.5 + places[:, None])
        return np.broadcast_to(own.apply([predictor]), predictor.shape)

    wanted = values(_CHECKED)
    broken = ~(wanted > IMPOSSIBLE)
    if (broken.any(axis=1) != broken.all(axis=1)).any() or np.isposinf(wanted).any():
        return None
    best = np.max(wanted, axis=(0, 1), where=~broken, initial=IMPOSSIBLE)
    wanted, broken = np.where(broken, 0, wanted), broken[:, 0]
    slack = TOLERANCE * (1 + np.abs(best - wanted))
    jumps = (np.abs(wanted[1:, 0] - wanted[:-1, -1]) > 10 * slack[1:, 0]) | (
        broken[1:] != broken[:-1]
    )
    if jumps.any() and _lands_on_knots(link, levels, low[kind], width[kind]):
        return None
    for degree in DEGREES:
        nodes = np.polynomial.chebyshev.chebpts1(degree + 1) / 2
        coefficients = np.linalg.inv(np.vander(nodes)) @ np.where(broken[:, None], 0, values(nodes))
        coefficients = coefficients.astype(np.float32)
        if (np.abs(np.vander(_CHECKED, degree + 1) @ coefficients - wanted) <= slack).all():
            return Spline(kind, low[kind], width[kind], coefficients.T, broken.T)
    return None


def _lands_on_knots(link: Link, levels: np.ndarray, low: np.ndarray, width: np.ndarray) -> bool:
    """Tell whether predictors hit the ends of pieces, as sums of equal weights or of zeros do."""
    levels = np.append(levels, 1)
    states = np.random.default_rng(0).integers(levels, size=(_TRIED_STATES, len(levels)))
    alike = np.arange(levels.max())[:, None] % levels
    places = [(link.predictors(state)[0] - low) / width for state in [*states, *alike]]
    return bool((np.abs(places - np.rint(places)) < _TIE).any())
