"""Heat-bath sweeps for any alphabet, with replicas as vector lanes, in single precision.

Everything is built from two operations on one site in all lanes: `_rate` its values, and `_commit`
to one of them. ``ref`` is a pointer to a `LabelGroup`.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined, kernel
from pymc_strongrs.kernels.ising import LANES, STREAM_LANES, aligned_zeros
from pymc_strongrs.kernels.native import reference_to, run_moves
from pymc_strongrs.kernels.random import next_bits
from pymc_strongrs.kernels.splines import PIECES
from pymc_strongrs.kernels.vector import (
    any_lane,
    convert,
    full,
    lane_of,
    load,
    multiply_add,
    pick,
    reinterpret,
    store,
    where,
)

REBUILD_EVERY = 64  # sweeps, which keeps rounding errors from adding up
RUN = 32  # rows that are summed in single precision
NEVER = np.float32(-1e30)  # the log-weight of an impossible value
_L = STREAM_LANES


class Lookups(NamedTuple):
    """Each site's table elements. At value a one adds ``weight * finite[base + a * size + at]``."""

    start: np.ndarray
    base: np.ndarray
    size: np.ndarray
    weight: np.ndarray
    others: np.ndarray  # (entries, most other sites, 2): ``at`` sums their states times strides
    finite: np.ndarray
    broken: np.ndarray  # like `finite`, or empty


class Sums(NamedTuple):
    """Each site's contributions to the totals of quadratic forms."""

    start: np.ndarray
    places: np.ndarray  # its total, the first total and the size of its form, its row in `matrices`
    features: np.ndarray  # (contributions, values)
    matrices: np.ndarray  # twice the scaled ones


class Rows(NamedTuple):
    """Each site's columns in the links, whose predictors are places in their splines."""

    start: np.ndarray
    columns: np.ndarray  # its range of entries, its link if it touches all rows or -1, the degree
    features: np.ndarray  # (columns, values)
    row: np.ndarray  # of each entry
    weight: np.ndarray
    spline: np.ndarray  # of each row, in `pieces`: its broken flags, then its coefficients
    pieces: np.ndarray
    constrains: int


class Labels(NamedTuple):
    """A whole log-density, and what follows from the state in which all sites have value 0."""

    levels: np.ndarray
    single: np.ndarray  # (sites, values), which is never tempered
    tempered: np.ndarray
    lookups: Lookups
    sums: Sums
    rows: Rows
    constant: float
    score: np.ndarray  # interactions and broken constraints
    totals: np.ndarray
    predictors: np.ndarray
    link_sums: np.ndarray  # (links, 2)


class LabelLanes(NamedTuple):
    """The state of a group of replicas. The last axis of each array is the lanes."""

    labels: np.ndarray
    saved: np.ndarray
    streams: np.ndarray
    beta: np.ndarray
    score: np.ndarray
    exact_totals: np.ndarray
    totals: np.ndarray
    predictors: np.ndarray
    link_sums: np.ndarray
    gain: np.ndarray  # (values, 2): interactions and broken constraints, up to a shift
    odds: np.ndarray
    trial_sums: np.ndarray  # (links, values, 2)
    sweeps: np.ndarray  # one count, since the last rebuild


class LabelGroup(NamedTuple):
    """Replicas in lanes, as the moves see them."""

    model: Labels
    state: LabelLanes
    lanes: tuple[int, ...]


def allocate(model: Labels, values: np.ndarray, streams: np.ndarray) -> LabelLanes:
    """Lay out replicas given as rows of states."""
    labels, width = np.zeros((values.shape[1] + 1, LANES), np.int8), model.single.shape[1]
    labels[:-1] = values.T

    def floats(*shape: int) -> np.ndarray:
        return aligned_zeros((*shape, LANES)).view(np.float32)

    return LabelLanes(
        labels,
        labels.copy(),
        streams.T.copy(),
        np.ones(LANES, np.float32),
        np.zeros((2, LANES)),
        np.zeros((len(model.totals), LANES)),
        floats(len(model.totals)),
        floats(len(model.predictors)),
        np.zeros((*model.link_sums.shape, LANES)),
        floats(width, 2),
        floats(width),
        np.zeros((len(model.link_sums), width, 2, LANES)),
        np.zeros(1, np.int64),
    )


GROUP = LabelGroup


def state_of(state: LabelLanes, lane: int) -> np.ndarray:
    """Return one replica's state."""
    return state.labels[:-1, lane]


@inlined
def row_of(array: np.ndarray, row: int) -> Any:
    """Return one row of an array whose last axis is the lanes."""
    return load(array, row * LANES, _L)


@inlined
def _add(array: np.ndarray, row: int, vector: Any) -> None:
    store(array, row * LANES, row_of(array, row) + vector)


@inlined
def label_at(state: LabelLanes, site: int) -> Any:
    """Return a site's state in every lane."""
    return convert(row_of(state.labels, site), np.int32)


@inlined
def look_up(table: np.ndarray, row: int, label: Any) -> Any:
    """Return each lane's entry in one row of a table."""
    return pick(table, row * table.shape[1], label, table.shape[1])


@inlined
def _rate_lookups(own: Lookups, state: LabelLanes, site: int, levels: int) -> None:
    for entry in range(own.start[site], own.start[site + 1]):
        at = label_at(state, own.others[entry, 0, 0])
        for other in range(1, own.others.shape[1]):
            at = at + label_at(state, own.others[entry, other, 0]) * own.others[entry, other, 1]
        base, size, weight = own.base[entry], own.size[entry], full(_L, own.weight[entry])
        for value in range(levels):
            term = pick(own.finite, base + value * size, at, size)
            store(
                state.gain,
                2 * value * LANES,
                multiply_add(term, weight, row_of(state.gain, 2 * value)),
            )
        for value in range(levels if len(own.broken) else 0):
            _add(state.gain, 2 * value + 1, pick(own.broken, base + value * size, at, size))


@inlined
def _rate_sums(own: Sums, state: LabelLanes, site: int, levels: int) -> None:
    """Add what is linear in the site's features. The rest is a look-up by its own value."""
    for entry in range(own.start[site], own.start[site + 1]):
        _, first, size, row = own.places[entry]
        matrix = own.matrices[row:]
        a = b = c = d = full(_L, np.float32(0))
        for total in range(np.uintp(0), np.uintp(size), np.uintp(4)):  # forms are padded for this
            at = first + np.intp(total)
            a = multiply_add(row_of(state.totals, at), full(_L, matrix[total]), a)
            b = multiply_add(row_of(state.totals, at + 1), full(_L, matrix[total + np.uintp(1)]), b)
            c = multiply_add(row_of(state.totals, at + 2), full(_L, matrix[total + np.uintp(2)]), c)
            d = multiply_add(row_of(state.totals, at + 3), full(_L, matrix[total + np.uintp(3)]), d)
        pull = (a + b) + (c + d)
        for value in range(levels):
            if own.features[entry, value]:
                _add(state.gain, 2 * value, pull * own.features[entry, value])


@inlined
def _column_sum(own: Rows, state: LabelLanes, column: int, change: Any, degree: int) -> Any:
    """Return the finite part and the broken rows of a column's link, were its feature to change."""
    first, last = own.columns[column, 0], own.columns[column, 1]
    finite, broken = full(_L, 0.0), full(_L, np.float32(0))
    for start in range(first, last, RUN):
        run = full(_L, np.float32(0))
        for entry in range(np.uintp(start), np.uintp(min(start + RUN, last))):
            row = own.row[entry]
            place = multiply_add(change, full(_L, own.weight[entry]), row_of(state.predictors, row))
            piece, base = convert(place, np.int32), own.spline[row]
            within = place - convert(piece, np.float32) - 0.5
            value = pick(own.pieces, base + PIECES, piece, PIECES)
            for power in range(degree):
                coefficient = pick(own.pieces, base + (power + 2) * PIECES, piece, PIECES)
                value = multiply_add(value, within, coefficient)
            run = run + value
            if own.constrains:
                broken = broken + pick(own.pieces, base, piece, PIECES)
        finite = finite + convert(run, np.float64)
    return finite, convert(broken, np.float64)


@helper
def _link_sum(ref: Any, column: int, change: Any) -> Any:
    """Do as `_column_sum`, with the loop over the usual degrees unrolled."""
    own, state = ref[0].model.rows, ref[0].state
    degree = own.columns[column, 3]
    if degree == 0:
        return _column_sum(own, state, column, change, 0)
    if degree == 5:
        return _column_sum(own, state, column, change, 5)
    return _column_sum(own, state, column, change, degree)


@inlined
def _rate_rows(ref: Any, own: Rows, state: LabelLanes, site: int, levels: int) -> None:
    old = label_at(state, site)
    for column in range(own.start[site], own.start[site + 1]):
        link, present = own.columns[column, 2], look_up(own.features, column, old)
        if link >= 0:
            before = row_of(state.link_sums, 2 * link), row_of(state.link_sums, 2 * link + 1)
        else:
            before = _link_sum(ref, column, present * 0)
        # Each lane steps through the values that it does not hold.
        for step in range(1, levels):
            new = where(old + step < levels, old + step, old + (step - levels))
            after = _link_sum(ref, column, look_up(own.features, column, new) - present)
            for part in range(2):
                change = convert(after[part] - before[part], np.float32)
                for value in range(levels):
                    _add(state.gain, 2 * value + part, where(new == value, change, 0))
                if link >= 0:
                    row = (link * state.trial_sums.shape[1] + step) * 2 + part
                    store(state.trial_sums, row * LANES, after[part])


@inlined
def _rate(ref: Any, model: Labels, state: LabelLanes, site: int) -> None:
    levels = model.levels[site]
    for value in range(levels):
        store(state.gain, 2 * value * LANES, full(_L, model.tempered[site, value]))
        store(state.gain, (2 * value + 1) * LANES, full(_L, np.float32(0)))
    _rate_lookups(model.lookups, state, site, levels)
    _rate_sums(model.sums, state, site, levels)
    _rate_rows(ref, model.rows, state, site, levels)


@inlined
def _commit(model: Labels, state: LabelLanes, site: int, new: Any) -> None:
    """Give the site that was rated last a value in each lane."""
    old, levels, sums, rows = label_at(state, site), model.levels[site], model.sums, model.rows
    if not any_lane(new != old):
        return
    store(state.labels, site * LANES, convert(new, np.int8))
    for part in range(2):
        after = before = row_of(state.gain, part)
        for value in range(1, levels):
            after = where(new == value, row_of(state.gain, 2 * value + part), after)
            before = where(old == value, row_of(state.gain, 2 * value + part), before)
        _add(state.score, part, convert(after - before, np.float64))
    for entry in range(sums.start[site], sums.start[site + 1]):
        total, after = (
            sums.places[entry, 0],
            convert(look_up(sums.features, entry, new), np.float64),
        )
        _add(
            state.exact_totals,
            total,
            after - convert(look_up(sums.features, entry, old), np.float64),
        )
        store(state.totals, total * LANES, convert(row_of(state.exact_totals, total), np.float32))
    for column in range(rows.start[site], rows.start[site + 1]):
        first, last, link, _ = rows.columns[column]
        change = look_up(rows.features, column, new) - look_up(rows.features, column, old)
        for entry in range(np.uintp(first), np.uintp(last)):
            row = rows.row[entry]
            place = multiply_add(
                change, full(_L, rows.weight[entry]), row_of(state.predictors, row)
            )
            store(state.predictors, row * LANES, place)
        for step in range(1, levels if link >= 0 else 0):
            taken = where(new < old, new - old + levels, new - old) == step
            for part in range(2):
                trial = row_of(
                    state.trial_sums, (link * state.trial_sums.shape[1] + step) * 2 + part
                )
                kept = row_of(state.link_sums, 2 * link + part)
                store(state.link_sums, (2 * link + part) * LANES, where(taken, trial, kept))


@helper
def force(ref: Any, site: int, new: Any) -> None:
    """Give a site a value in each lane."""
    model, state, _ = ref[0]
    if any_lane(new != label_at(state, site)):
        _rate(ref, model, state, site)
        _commit(model, state, site, new)


@helper
def _rebuild(ref: Any) -> None:
    """Start from the state of all zeros, whose sums are exact, and walk to the present one."""
    model, state, _ = ref[0]
    for lane in range(LANES):
        for site in range(len(model.levels)):
            state.saved[site, lane], state.labels[site, lane] = state.labels[site, lane], 0
        for total in range(len(model.totals)):
            state.exact_totals[total, lane] = state.totals[total, lane] = model.totals[total]
        for row in range(len(model.predictors)):
            state.predictors[row, lane] = model.predictors[row]
        for part in range(2):
            state.score[part, lane] = model.score[part]
            for link in range(len(model.link_sums)):
                state.link_sums[link, part, lane] = model.link_sums[link, part]
    for site in range(len(model.levels)):
        force(ref, site, convert(row_of(state.saved, site), np.int32))
    state.sweeps[0] = 0


@inlined
def _exp(x: Any) -> Any:
    """Return e to a power of at most 0, which is 0 where that would underflow."""
    twos = convert(x * 1.4426950408889634 - 0.5, np.int32)
    rest = x - convert(twos, np.float32) * 0.6931471805599453
    series = full(_L, np.float32(1 / 720))
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, rest, full(_L, np.float32(coefficient)))
    return where(
        x < -80, full(_L, np.float32(0)), series * reinterpret((twos + 127) << 23, np.float32)
    )


@inlined
def price_of(state: LabelLanes) -> Any:
    """Return what a broken constraint costs in each lane."""
    for lane in range(LANES):
        state.odds[0, lane] = min(-np.log1p(-np.float64(state.beta[lane])), -NEVER / 2**20)
    return row_of(state.odds, 0)


@inlined
def sweep(ref: Any) -> None:
    """Redraw every site in turn from its conditional law."""
    model, state, _ = ref[0]
    state.sweeps[0] += 1
    if state.sweeps[0] > REBUILD_EVERY:
        _rebuild(ref)
    beta, price = row_of(state.beta, 0), price_of(state)
    for site in range(np.uintp(len(model.levels))):
        _rate(ref, model, state, np.intp(site))
        values = range(np.uintp(model.levels[site]))
        fewest = full(_L, -NEVER)
        for value in values:
            broken = row_of(state.gain, 2 * np.intp(value) + 1)
            fewest = (
                where(broken < fewest, broken, fewest)
                if model.single[site, value] > NEVER
                else fewest
            )
        best = full(_L, NEVER)
        for value in values:
            odds = multiply_add(
                beta, row_of(state.gain, 2 * np.intp(value)), full(_L, model.single[site, value])
            )
            odds = odds - price * (row_of(state.gain, 2 * np.intp(value) + 1) - fewest)
            best = where(best < odds, odds, best)
            store(state.odds, np.intp(value) * LANES, odds)
        total = full(_L, np.float32(0))
        for value in values:
            odds = row_of(state.odds, np.intp(value)) - best
            total = total + _exp(where(odds < -81, full(_L, np.float32(-81)), odds))
            store(state.odds, np.intp(value) * LANES, total)
        bits = reinterpret(next_bits(state.streams, _L) >> 9, np.int32)
        threshold, new = (convert(bits, np.float32) + 0.5) * 2.0**-23 * total, full(_L, np.int32(0))
        for value in values:
            new = where(row_of(state.odds, np.intp(value)) < threshold, new + 1, new)
        _commit(model, state, np.intp(site), new)


@kernel
def start(model: Labels, state: LabelLanes) -> None:
    """Fill in the sums of freshly allocated lanes."""
    _rebuild(reference_to(LabelGroup(model, state, _L)))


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
    group = reference_to(LabelGroup(model, state, lanes))
    for draw in range(scores.shape[1]):
        for _ in range(sweeps):
            run_moves(calls, group)
        single, broken = full(_L, model.constant), row_of(state.score, 1)
        for site in range(len(model.levels)):
            own = convert(look_up(model.single, site, label_at(state, site)), np.float64)
            single = where(own < NEVER / 2, single, single + own)
            broken = where(own < NEVER / 2, broken + 1, broken)
        for lane in range(len(scores)):
            scores[lane, draw, 0] = lane_of(single, lane)
            scores[lane, draw, 1] = state.score[0, lane]
            scores[lane, draw, 2] = lane_of(broken, lane)
            for site in range(np.uintp(draws.shape[2])):
                draws[lane, first_draw + draw, site] = state.labels[site, lane]
