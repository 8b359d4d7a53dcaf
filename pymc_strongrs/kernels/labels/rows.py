"""What the links add to a site's options, in all lanes. ``ref`` is a pointer to a `LabelGroup`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.kernels.ising import STREAM_LANES
from pymc_strongrs.kernels.labels.arrays import (
    FINE,
    SUM_ROWS,
    LabelLanes,
    Rows,
    add,
    every,
    feature,
    put,
    row_of,
    run,
)
from pymc_strongrs.kernels.labels.splines import WINDOW
from pymc_strongrs.kernels.vector import any_lane, convert, full, multiply_add, pick, where


@inlined
def _moved(own: Rows, state: LabelLanes, entry: int, change: Any) -> Any:
    return row_of(state.predictors, own.row[entry]) + convert(change * own.weight[entry], np.int32)


@inlined
def _run_sum(ref: Any, span: int, link: int, skipped: int, size: int, form: tuple) -> Any:
    """Sum a run of rows from ``size`` pieces. Return also whether some place lay outside those."""
    own, state, (degree, constrains, gated) = ref.model.rows, ref.state, form
    first, last = np.uintp(own.run_start[span]), np.uintp(own.run_start[span + 1])
    bits, stride, change = own.links[link, 1], np.intp(own.links[link, 2]), row_of(state.passed, 0)
    base, pieces, unit = own.spline[own.row[first]] + skipped, own.pieces, every(1 / (1 << bits))
    finite, broken = every(0), full(STREAM_LANES, np.int32(0))
    seen = broken
    for entry in range(first, last):
        place = _moved(own, state, entry, change)
        within = multiply_add(convert(place & ((1 << bits) - 1), np.float32), unit, every(-0.5))
        at = (place >> bits) - skipped
        seen, at = seen | at, at & (size - 1)
        value, depth = every(0), broken * 0
        if constrains:
            slope, level = pick(pieces, base, at, size), pick(pieces, base + stride, at, size)
            depth = convert(multiply_add(slope, within, level), np.int32)
        if degree >= 0:
            value = pick(pieces, base + 2 * stride, at, size)
        for power in range(degree):
            value = multiply_add(value, within, pick(pieces, base + (power + 3) * stride, at, size))
        if gated:
            row = own.row[entry]
            is_open = row_of(state.values, own.gate[row, 0]) == own.gate[row, 1]
            value, depth = where(is_open, value, 0), where(is_open, depth, 0)
        finite, broken = finite + value, broken + depth
    return finite, broken, any_lane(seen & -size != 0)


@functools.cache
def column_sum(degree: int, constrains: bool, gated: bool) -> Callable:
    """Return the routine that sums a column's rows, were its feature to change by ``passed``."""

    def routine(ref: Any, column: int, link: int) -> None:
        own, state, form = ref.model.rows, ref.state, (degree, constrains, gated)
        count, window = np.intp(own.links[link, 2]), np.intp(WINDOW)
        finite, broken = full(STREAM_LANES, 0.0), full(STREAM_LANES, np.int32(0))
        for span in range(own.columns[column, 0], own.columns[column, 1]):
            # The middle pieces stay in registers, and nearly always suffice.
            value, depth, strayed = _run_sum(ref, span, link, (count - window) // 2, window, form)
            if strayed:
                value, depth, _ = _run_sum(ref, span, link, 0 * window, count, form)
            finite, broken = finite + convert(value, np.float64), broken + depth
        put(state.summed, 0, finite)
        put(state.summed, 1, convert(broken, np.float64))

    return routine


@inlined
def summed(ref: Any, column: int, change: Any) -> Any:
    """Return the finite and the broken part of a column's rows, were its feature to change."""
    link, is_opened = ref.model.rows.columns[column, 2], ref.model.rows.columns[column, 3] >= 0
    put(ref.state.passed, 0, change)
    run(ref, SUM_ROWS + 2 * link + is_opened, column, link)
    return row_of(ref.state.summed, 0), row_of(ref.state.summed, 1)


def rate(ref: Any, site: int, count: int) -> None:
    """Add the links to the gain of each option."""
    own, state, smooth = ref.model.rows, ref.state, ref.model.levels[site] == FINE
    old = row_of(state.values, site)
    held = old * 0 if smooth else old
    for column in range(own.start[2 * site], own.start[2 * site + 1]):
        link, present = own.columns[column, 2], feature(own.features, column, old, smooth)
        if own.links[link, 5]:
            before = row_of(state.link_sums, 2 * link), row_of(state.link_sums, 2 * link + 1)
        else:
            before = summed(ref, column, every(0))
        # Each lane steps through the options that it does not hold.
        for step in range(1, count):
            option = where(held + step < count, held + step, held + (step - count))
            new = row_of(state.options, step) if smooth else option
            after = summed(ref, column, feature(own.features, column, new, smooth) - present)
            for part in range(2):
                gain = convert(after[part] - before[part], np.float32)
                for other in range(count):
                    add(state.gain, 2 * other + part, where(option == other, gain, 0))
                trial = (link * state.trial_sums.shape[1] + step) * 2 + part
                put(state.trial_sums, trial, after[part])
    for column in range(own.start[2 * site + 1], own.start[2 * site + 2]):
        opened = summed(ref, column, every(0))
        for part in range(2):
            add(state.gain, 2 * own.columns[column, 3] + part, convert(opened[part], np.float32))


def commit(ref: Any, site: int, count: int) -> None:
    """Follow ``state.choice`` in the predictors."""
    own, state, smooth = ref.model.rows, ref.state, ref.model.levels[site] == FINE
    option, new, old = row_of(state.choice, 0), row_of(state.choice, 1), row_of(state.choice, 2)
    step = option if smooth else where(new < old, new - old + count, new - old)
    for column in range(own.start[2 * site], own.start[2 * site + 1]):
        change = feature(own.features, column, new, smooth)
        change = change - feature(own.features, column, old, smooth)
        first, last = own.run_start[own.columns[column, 0]], own.run_start[own.columns[column, 1]]
        for entry in range(np.uintp(first), np.uintp(last)):
            put(state.predictors, own.row[entry], _moved(own, state, entry, change))
        link = own.columns[column, 2]
        for taken in range(1, count if own.links[link, 5] else 0):
            for part in range(2):
                trial = (link * state.trial_sums.shape[1] + taken) * 2 + part
                kept = row_of(state.link_sums, 2 * link + part)
                kept = where(step == taken, row_of(state.trial_sums, trial), kept)
                put(state.link_sums, 2 * link + part, kept)
