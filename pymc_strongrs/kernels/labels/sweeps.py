"""Sweeps for any alphabet and for continuous sites, with replicas as lanes, in single precision.

``ref`` is a pointer to a `LabelGroup`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from pymc_strongrs.core.compiling import callback, inlined, kernel
from pymc_strongrs.kernels.ising import LANES, STREAM_LANES
from pymc_strongrs.kernels.labels import arrays, rows, terms
from pymc_strongrs.kernels.labels.arrays import (
    COMMIT,
    COMMIT_ROWS,
    FINE,
    FORCE,
    NEVER,
    PULL,
    RATE,
    RATE_ROWS,
    REBUILD,
    SCORE,
    SLIDE,
    SUM_ROWS,
    SWEEP,
    LabelGroup,
    LabelLanes,
    Labels,
    add,
    every,
    put,
    row_of,
    run,
    single_at,
)
from pymc_strongrs.kernels.native import reference_to, run_moves
from pymc_strongrs.kernels.random import OVERSHOOT, fraction, next_bits
from pymc_strongrs.kernels.vector import convert, full, multiply_add, reinterpret, where

UNROLLED_LEVELS = (2, 3)
REBUILD_EVERY = 64  # sweeps, which keeps rounding errors from adding up
OPTIONS = 5  # of a continuous site at a time, its present value included
WHOLE_SUPPORT_EVERY = 8  # visits to a continuous site, whatever its window
TARGET_MOVE_RATE, ADAPTATION, MIN_WINDOW = 0.65, 0.3, 2.0**-20
_TRANSPOSED_SITES = 256  # copied to the draws at a time, so that both sides stay in the cache

GROUP, allocate, state_of = LabelGroup, arrays.allocate, arrays.state_of


def _rebuild(ref: Any, _: int, __: int) -> None:
    """Start from the state of all zeros, whose sums are exact, and walk to the present one."""
    model, state = ref.model, ref.state
    saved, zeros = state.narrow[1], full(STREAM_LANES, np.int32(0))
    for site in range(len(model.levels)):
        put(saved, site, row_of(state.values, site))
        put(state.values, site, zeros)
        put(state.labels, site, convert(zeros, np.int8))
    for total in range(len(model.totals)):
        put(state.exact_totals, total, full(STREAM_LANES, model.totals[total]))
        put(state.totals, total, every(model.totals[total]))
    for row in range(len(model.predictors)):
        put(state.predictors, row, zeros + model.predictors[row])
    for part in range(2):
        put(state.score, part, full(STREAM_LANES, model.score[part]))
    for site in range(len(model.levels)):
        put(state.choice, 0, row_of(saved, site))
        run(ref, FORCE, site, 0)
    links = len(model.rows.links)
    for link in range(links):
        total = rows.summed(ref, len(model.rows.columns) - links + link, every(0))
        for part in range(2):
            put(state.link_sums, 2 * link + part, total[part])
            add(state.score, part, total[part])
    state.sweeps[0] = 0


@inlined
def _exp(x: Any) -> Any:
    """Return e to a power of at most 0, which is 0 where that would underflow."""
    twos = convert(x * 1.4426950408889634 - 0.5, np.int32)
    rest = multiply_add(convert(twos, np.float32), every(-0.6931471805599453), x)
    series = every(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, rest, every(coefficient))
    return where(x < -80, every(0), series * reinterpret((twos + 127) << 23, np.float32))


@inlined
def price_of(state: LabelLanes) -> Any:
    """Return what a broken constraint costs in each lane."""
    for lane in range(LANES):
        state.odds[0, lane] = min(-np.log1p(-np.float64(state.beta[lane])), -NEVER / 2**40)
    return row_of(state.odds, 0)


@inlined
def _choose(model: Labels, state: LabelLanes, held: Any, count: int, price: Any) -> Any:
    """Choose an option in each lane, given their single-site terms in ``state.odds``.

    The options' weights are arcs of a circle. A point on the held one's arc is turned by about half
    the circle, which keeps the law whatever the angle, and leaves the arc oftener than a fresh
    draw would. On two values that is close to the rule of `random.hurdle`.
    """
    beta, best, fewest = row_of(state.beta, 0), every(NEVER), every(-NEVER)
    for option in range(count if model.constrains else 0):
        broken = row_of(state.gain, 2 * option + 1)
        fewest = where((broken < fewest) & (row_of(state.odds, option) > NEVER), broken, fewest)
    for option in range(count):
        odds = multiply_add(beta, row_of(state.gain, 2 * option), row_of(state.odds, option))
        if model.constrains:
            barred = row_of(state.odds, option) < NEVER / 2
            odds = where(barred, odds, odds - price * (row_of(state.gain, 2 * option + 1) - fewest))
        best = where(best < odds, odds, best)
        put(state.odds, option, odds)
    bits = next_bits(state.streams, STREAM_LANES)
    total, point, along = every(0), every(0), fraction(bits)
    for option in range(count):
        weight = _exp(row_of(state.odds, option) - best)
        point = where(held == option, multiply_add(along, weight, total), point)
        total = total + weight
        put(state.odds, option, total)
    point = multiply_add(fraction(bits << 23) * (1 - OVERSHOOT) + OVERSHOOT / 2, total, point)
    point, chosen = where(point < total, point, point - total), held * 0
    for option in range(count - 1):
        chosen = where(point < row_of(state.odds, option), chosen, chosen + 1)
    return chosen


def _slide(ref: Any, site: int, _: int) -> None:
    """Give a continuous site fresh options, and put their single-site terms in ``state.odds``.

    A window is laid at random over the value, wrapping around the support, and cut into equal
    parts. The value is the option of its own part, and each other part gets a uniform one. Any of
    them would have led to the same set with the same probability.
    """
    model, state = ref.model, ref.state
    old, whole = row_of(state.values, site), _looks_everywhere(state, site)
    part = (every(1) if whole else row_of(state.windows, site)) * (FINE / OPTIONS)
    place = fraction(next_bits(state.streams, STREAM_LANES)) * OPTIONS
    own_part = convert(convert(place, np.int32), np.float32)
    put(state.options, 0, old)
    for option in range(1, OPTIONS):
        other = own_part + option
        other = where(other < OPTIONS, other, other - OPTIONS)
        distance = (other - place + fraction(next_bits(state.streams, STREAM_LANES))) * part
        put(state.options, option, (old + convert(distance, np.int32)) & (FINE - 1))
    for option in range(OPTIONS):
        put(state.odds, option, single_at(model, site, row_of(state.options, option)))


@inlined
def _looks_everywhere(state: LabelLanes, site: int) -> bool:
    return (site + state.sweeps[0]) % WHOLE_SUPPORT_EVERY == 0


@inlined
def _adapt(state: LabelLanes, site: int, chosen: Any) -> None:
    surplus = where(chosen == 0, every(0), 1) - TARGET_MOVE_RATE
    window = row_of(state.windows, site) * (1 + surplus * ADAPTATION)
    window = where(window > MIN_WINDOW, window, MIN_WINDOW)
    put(state.windows, site, where(window < 1, window, 1))


@inlined
def _sweep(ref: Any, levels: int) -> None:
    """Move every site in turn."""
    model, state = ref.model, ref.state
    state.sweeps[0] += 1
    if state.sweeps[0] > REBUILD_EVERY:
        run(ref, REBUILD, 0, 0)
    price = price_of(state)
    for turn in range(len(model.order)):
        site = np.intp(model.order[turn])
        count, held = levels or np.intp(model.levels[site]), row_of(state.values, site)
        smooth = count == FINE
        if smooth:
            count, held = OPTIONS, held * 0
            run(ref, SLIDE, site, 0)
        for value in range(0 if smooth else count):
            put(state.odds, value, every(model.single[np.uintp(site), np.uintp(value)]))
        run(ref, RATE, site, count)
        if len(model.rows.links):
            run(ref, RATE_ROWS, site, count)
        put(state.choice, 0, _choose(model, state, held, count, price))
        run(ref, COMMIT, site, count)
        if smooth and state.tuning[0] and not _looks_everywhere(state, site):
            _adapt(state, site, row_of(state.choice, 0))


@functools.cache
def _sweep_for(levels: int) -> Callable:
    def sweep(ref: Any, _: int, __: int) -> None:
        _sweep(ref, np.intp(levels))

    return sweep


def _score(ref: Any, _: int, __: int) -> None:
    """Put the single-site terms and all broken constraints in ``state.summed``."""
    model, state = ref.model, ref.state
    single, broken = full(STREAM_LANES, model.constant), row_of(state.score, 1)
    for site in range(len(model.levels)):
        own = convert(single_at(model, site, row_of(state.values, site)), np.float64)
        single = where(own < NEVER / 2, single, single + own)
        broken = where(own < NEVER / 2, broken + 1, broken)
    put(state.summed, 0, single)
    put(state.summed, 1, broken)


def _compile(group: LabelGroup) -> None:
    """Compile the routines that a model needs."""
    model, links = group.model, group.model.rows.links.tolist()
    is_short = model.levels.min() == model.levels.max() in UNROLLED_LEVELS
    levels = int(model.levels[0]) * is_short
    needed: dict[int, Callable] = {SWEEP: _sweep_for(levels), REBUILD: _rebuild, SCORE: _score}
    needed |= terms.routines(levels)
    needed |= {SLIDE: _slide} if len(model.scale) else {}
    needed |= {PULL: terms.product_pull} if len(model.sums.panels) else {}
    needed |= {RATE_ROWS: rows.rate, COMMIT_ROWS: rows.commit} if links else {}
    for link, (degree, _, _, constrains, gated, _) in enumerate(links):
        needed[SUM_ROWS + 2 * link] = rows.column_sum(degree, bool(constrains), bool(gated))
        needed[SUM_ROWS + 2 * link + 1] = rows.column_sum(degree, bool(constrains), False)
    signature = numba.void(numba.types.CPointer(numba.typeof(group)), numba.intp, numba.intp)
    for number, routine in needed.items():
        model.routines[number] = callback(routine, signature).address


@kernel
def _start(group: LabelGroup) -> None:
    run(reference_to(group), REBUILD, 0, 0)


def start(model: Labels, state: LabelLanes) -> None:
    """Fill in the sums of freshly allocated lanes."""
    group = LabelGroup(model, state, STREAM_LANES)
    if not model.routines[SWEEP]:
        _compile(group)
    _start(group)


@kernel
def advance(
    model: Labels,
    state: LabelLanes,
    calls: np.ndarray,
    sweeps: int,
    draws: np.ndarray,
    first_draw: int,
    scores: np.ndarray,
    lanes: Any,
) -> None:
    """Do as `ising.advance`."""
    group, scale = reference_to(LabelGroup(model, state, lanes)), model.scale
    score, summed, values, labels = state.score, state.summed, state.values, state.labels
    for draw in range(scores.shape[1]):
        for _ in range(sweeps):
            run_moves(calls, group)
        run(group, SCORE, 0, 0)
        for lane in range(len(scores)):
            scores[lane, draw, 0] = summed[0, lane]
            scores[lane, draw, 1] = score[0, lane]
            scores[lane, draw, 2] = summed[1, lane]
        for first in range(0, draws.shape[2], _TRANSPOSED_SITES):
            sites = range(np.uintp(first), np.uintp(min(first + _TRANSPOSED_SITES, draws.shape[2])))
            for lane in range(len(draws)):
                out = draws[lane, first_draw + draw]
                if len(scale):
                    for site in sites:
                        out[site] = scale[site, 0] + values[site, lane] * scale[site, 1]
                else:
                    for site in sites:
                        out[site] = labels[site, lane]


def advance_boxed(arguments: Any) -> None:
    """Do as `advance`, given a pointer to its arguments."""
    advance(*arguments[0])
