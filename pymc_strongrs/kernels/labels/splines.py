"""Stand in for a link of one predictor by piecewise polynomials, which vector lanes can look up.

They cost the same whatever the formula, and are used only if they match it everywhere.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps

from pymc_strongrs.graph.factors import IMPOSSIBLE, Link
from pymc_strongrs.graph.predictors import Reach
from pymc_strongrs.kernels.labels.probes import critical_points

WINDOW = 32  # pieces, which fit in registers
PLACE_BITS = 30  # of a predictor in fixed point
PIECE_COUNTS = (32, 64, 128, 256, 512)
DEGREES = (-1, 0, 1, 5, 7, 9, 11)
TOLERANCE = 2e-6  # nats, and as much again for each nat below the row's best value
MAX_VALUE = 2.0**14  # nats, within the window
MAX_PIECES = 2**17  # for all kinds of row, which differ in their arguments
DEPTH_PER_STEP, MAX_DEPTH_PER_PIECE = 3.0, 64.0  # counted as further broken constraints
_CHECKED = np.linspace(-0.5, 0.5, 25) * (1 - 1e-6)  # places within a piece
_SCANNED, _BISECTIONS, _TRIED_STATES = 256, 48, 32
_LOST, _MAX_NOISY_PIECES = 38.0, 2**10  # nats, below which 1 - p is 0
_MAX_PARTS = 10**6  # of the longest step, in a lattice
_TIE = 1e-9  # of a piece: a predictor this close to a jump could land on either side


class Spline(NamedTuple):
    """A row's place ``(predictor - low) / width`` is ``piece + 1/2 + t``.

    ``table[kind, :, piece]`` holds the coefficients of two polynomials in t, highest first. A line
    says how far the row is broken, and the rest give its finite value.
    """

    kind: np.ndarray
    low: np.ndarray
    width: np.ndarray
    table: np.ndarray

    @property
    def bits(self) -> int:
        """The number of a place's bits that lie within a piece."""
        return PLACE_BITS - int(np.log2(self.table.shape[-1]))


class _Edges(NamedTuple):
    """For each kind of row, the first and the last place where it turns possible or impossible."""

    place: np.ndarray  # (2, kinds); 0 if there is none, where a link is likeliest to jump or bend
    inward: np.ndarray  # the direction in which it is possible, or 0


def fit(link: Link, levels: np.ndarray, overshoot: float = 0.0) -> Spline | None:
    """Return a spline for a link with numbers for its parameters, if there is an accurate one.

    The predictor may pass each end of its range by a share ``overshoot`` of it.
    """
    [offset], reaches = link.offsets, [Reach.of(totals, len(levels)) for _, totals in link.totals]
    varying = [x for x in link.arguments if x.size > 1]
    _, first, kind = np.unique(
        np.column_stack([np.zeros(len(offset)), *varying]), True, True, axis=0
    )
    counts = [count for count in PIECE_COUNTS if 0 < count * len(first) <= MAX_PIECES]
    if not counts or _tests_equality(link):
        return None
    low, high = np.full(len(first), np.inf), np.full(len(first), -np.inf)
    np.minimum.at(low, kind, offset + sum(reach.low for reach in reaches))
    np.maximum.at(high, kind, offset + sum(reach.high for reach in reaches))
    spare = overshoot * (high - low) + _TIE
    low, high = low - spare, high + spare
    own = replace(link, arguments=tuple(x[first] if x.size > 1 else x for x in link.arguments))

    def values(predictor: np.ndarray) -> np.ndarray:
        return np.broadcast_to(own.apply([predictor]), predictor.shape)

    members = sum((reach.members for reach in reaches[1:]), reaches[0].members)
    sizes = np.diff(members.indptr)
    step = np.bincount(kind, members.sum(axis=1)) / np.maximum(np.bincount(kind, sizes), 1)
    edges, probes = _edges(values, low, high), critical_points(own, low, high)
    for count in counts:
        start, width, gap = _knots(edges, low, high, count)
        table, jumps = _table(values, start, width, count, width / np.maximum(step, _TIE))
        if table is None:
            continue
        if jumps and (
            _on_a_lattice(members.data) or _lands_on_knots(link, levels, start[kind], width[kind])
        ):
            return None
        if not _matches(table, (probes - start) / width, values(probes)):
            continue
        # Edges move outwards by more than a place's rounding error, so that no state is lost.
        shift = -edges.inward * width * count * 2.0**-PLACE_BITS * (64 + np.sqrt(sizes.max()))
        stretch = (shift[1] - shift[0]) / np.maximum(gap, 1)
        start = start + shift[0] - stretch * (edges.place[0] - start) / width
        return Spline(kind, start[kind], (width + stretch)[kind], table)
    return None


def _tests_equality(link: Link) -> bool:
    """Tell whether a formula singles out one value of the predictor, or of a function of it."""
    is_real = [True, *[False] * len(link.arguments)]
    for op, operands, dtype in link.formula:
        if isinstance(op, ps.EQ | ps.NEQ) and any(is_real[operand] for operand in operands):
            return True
        is_real.append(dtype != "bool" and any(is_real[operand] for operand in operands))
    return False


def _matches(table: np.ndarray, places: np.ndarray, wanted: np.ndarray) -> bool:
    """Tell whether a table has no gross error at some places, of shape (points, kinds)."""
    piece = np.clip(places.astype(int), 0, table.shape[-1] - 1)
    own, within = table[np.arange(len(table)), :, piece], places - piece - 0.5
    found = np.sum(own[..., 2:] * within[..., None] ** np.arange(table.shape[1] - 2)[::-1], axis=-1)
    # Far below its best value, a link may be mere rounding error.
    best = table[:, -1].max(axis=1) if table.shape[1] > 2 else 0
    is_close = np.abs(found - wanted) < 1e-3 + 2.0**-48 * np.exp(np.minimum(best - wanted, _LOST))
    agrees = np.where(own[..., 1] > 0, ~(wanted > IMPOSSIBLE), is_close)
    return bool((agrees | (np.abs(within) > _CHECKED[-1])).all())


def _edges(values: Callable, low: np.ndarray, high: np.ndarray) -> _Edges:
    grid, kinds = np.linspace(low, high, _SCANNED), np.arange(len(low))
    possible = values(grid) > IMPOSSIBLE
    turns = possible[1:] != possible[:-1]
    at = np.array([turns.argmax(axis=0), len(turns) - 1 - turns[::-1].argmax(axis=0)])
    left, right, opens = grid[at, kinds], grid[at + 1, kinds], possible[at + 1, kinds]
    for _ in range(_BISECTIONS if turns.any() else 0):
        middle = (left + right) / 2
        is_past = (values(middle) > IMPOSSIBLE) == opens
        left, right = np.where(is_past, left, middle), np.where(is_past, middle, right)
    return _Edges(right * turns.any(axis=0), np.where(opens, 1, -1) * turns.any(axis=0))


def _knots(edges: _Edges, low: np.ndarray, high: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Cover a range with pieces that end at the edges. Return also how many lie between those."""
    width, (anchor, last) = (high - low) / (count - 1.5), edges.place
    gap = np.floor((last - anchor) / width)
    width = np.where(gap > 0, (last - anchor) / np.maximum(gap, 1), width)
    inside, low = (low < anchor) & (anchor < high), low - width / 4
    return np.where(inside, anchor + np.floor((low - anchor) / width) * width, low), width, gap


def _table(
    values: Callable, start: np.ndarray, width: np.ndarray, count: int, steps: np.ndarray
) -> tuple[np.ndarray | None, bool]:
    """Fit pieces that are each some ``steps`` of a site long. Say too whether the link jumps."""

    def within(places: np.ndarray) -> np.ndarray:
        """Return the link at some places within each piece, as (pieces, places, kinds)."""
        return values(start + width * (np.arange(count)[:, None, None] + 0.5 + places[:, None]))

    wanted = within(_CHECKED)
    broken = ~(wanted > IMPOSSIBLE)
    if (broken.any(axis=1) != broken.all(axis=1)).any():
        return None, False
    best = np.max(wanted, axis=(0, 1), where=~broken, initial=IMPOSSIBLE)
    # A broken row counts as at its best, so that a heated chain gains nothing by breaking it.
    best = np.where(best > IMPOSSIBLE, best, 0)
    wanted, broken = np.where(broken, best, wanted), broken[:, 0]
    if np.isinf(wanted).any() or np.abs(wanted[(count - WINDOW) // 2 :][:WINDOW]).max() > MAX_VALUE:
        return None, False
    slack = TOLERANCE * (1 + np.abs(best - wanted))
    jumps = np.abs(wanted[1:, 0] - wanted[:-1, -1]) > 10 * slack[1:, 0]
    for found, allowed in _attempts(
        lambda x: np.where(broken[:, None], best, within(x)), wanted, best, slack
    ):
        found = found.astype(np.float32)
        if (np.abs(np.vander(_CHECKED, found.shape[1]) @ found - wanted) <= allowed).all():
            table = np.concatenate([_depth(broken, steps), found], axis=1, dtype=np.float32)
            return table.T, bool(jumps.any() or broken.any())
    return None, False


def _attempts(
    within: Callable, wanted: np.ndarray, best: np.ndarray, slack: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield coefficients of shape (pieces, powers, kinds), and the errors that they may have."""
    for degree in DEGREES:
        nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / max(degree + 1, 1)) / 2
        yield np.linalg.inv(np.vander(nodes)) @ within(nodes), slack
    # Where a model computes a small probability as 1 - p, its own logarithm is rounding noise.
    noise = np.where(best - wanted < _LOST, 2.0**-50 * np.exp(best - wanted), 0)
    if wanted[:, 0].size <= _MAX_NOISY_PIECES:
        weights = (1 / (slack + noise)).swapaxes(1, 2)[..., None]
        solve = np.linalg.pinv(np.vander(_CHECKED, 8) * weights)
        yield (
            (solve @ (wanted.swapaxes(1, 2)[..., None] * weights))[..., 0].swapaxes(1, 2),
            slack + noise,
        )


def _depth(broken: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return lines that are at least 1 in the broken pieces, and lead to a possible one.

    Heated chains then mix several times faster than if they only counted the broken rows.
    """
    piece, far = np.arange(len(broken))[:, None], 2 * len(broken)
    behind = piece - np.maximum.accumulate(np.where(broken, -far, piece))
    ahead = np.minimum.accumulate(np.where(broken, far, piece)[::-1])[::-1] - piece
    rate = np.minimum(DEPTH_PER_STEP * steps, MAX_DEPTH_PER_PIECE) * ~broken.all(axis=0)
    level = 1.001 + (np.minimum(behind, ahead) - 0.5) * rate
    return np.stack([np.where(behind < ahead, rate, -rate), level], axis=1) * broken[:, None]


def _on_a_lattice(steps: np.ndarray) -> bool:
    """Tell whether some steps are all whole multiples of one, as rounded data are."""
    distinct = np.unique(steps)
    ratios = distinct[:: max(len(distinct) // _TRIED_STATES, 1)] / distinct.max(initial=_TIE)
    parts = math.lcm(*(Fraction(x).limit_denominator(_MAX_PARTS).denominator for x in ratios))
    return parts <= _MAX_PARTS and np.allclose(ratios * parts, np.rint(ratios * parts), 0, 1e-3)


def _lands_on_knots(link: Link, levels: np.ndarray, low: np.ndarray, width: np.ndarray) -> bool:
    """Tell whether predictors hit the ends of pieces, as sums of zeros do."""
    levels = np.append(levels, 1)
    states = np.random.default_rng(0).integers(levels, size=(_TRIED_STATES, len(levels)))
    alike = np.arange(levels.max())[:, None] % levels
    places = [(link.predictors(state)[0] - low) / width for state in [*states, *alike]]
    return bool((np.abs(places - np.rint(places)) < _TIE).any())
