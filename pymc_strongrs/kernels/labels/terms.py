"""The two operations on one site in all lanes: `rate` its options, and `commit` to one of them.

A discrete site's options are its values. A continuous site's are in ``state.options``, the present
one first. ``ref`` is a pointer to a `LabelGroup`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.graph.series import NODES
from pymc_strongrs.kernels.ising import LANES
from pymc_strongrs.kernels.labels.arrays import (
    BLOCK,
    COMMIT,
    COMMIT_ROWS,
    FINE,
    FORCE,
    PULL,
    RATE,
    RATE_ROWS,
    LabelLanes,
    Lookups,
    Sums,
    add,
    every,
    feature,
    put,
    row_of,
    run,
    series,
)
from pymc_strongrs.kernels.vector import any_lane, convert, multiply_add, pick, prefetch, where

LOOKAHEAD = 512  # weights


@inlined
def _label(state: LabelLanes, site: int) -> Any:
    return convert(row_of(state.labels, site), np.int32)


@inlined
def _add_lookups(
    own: Lookups, state: LabelLanes, group: int, first: int, count: int, bound: int
) -> None:
    """Add one group of elements to ``count`` values from ``first`` on; no size exceeds a bound."""
    a = b = c = d = every(0)
    for entry in range(np.uintp(own.start[group]), np.uintp(own.start[group + 1])):
        size, weight = np.intp(own.entries[entry, 1]), every(own.weight[entry])
        base, at = own.entries[entry, 0] + first * size, _label(state, own.entries[entry, 2])
        for other in range(np.uintp(3), np.uintp(own.entries.shape[1]), np.uintp(2)):
            stride = own.entries[entry, other + np.uintp(1)]
            at = at + _label(state, own.entries[entry, other]) * stride
        reach = bound if bound else size
        a = multiply_add(pick(own.values, base, at, reach), weight, a)
        if count > 1:
            b = multiply_add(pick(own.values, base + size, at, reach), weight, b)
        if count > 2:
            c = multiply_add(pick(own.values, base + 2 * size, at, reach), weight, c)
            d = multiply_add(pick(own.values, base + 3 * size, at, reach), weight, d)
    row = 2 * first + group % 2
    add(state.gain, row, a)
    if count > 1:
        add(state.gain, row + 2, b)
    if count > 2:
        add(state.gain, row + 4, c)
        add(state.gain, row + 6, d)


@inlined
def _rate_lookups(own: Lookups, state: LabelLanes, site: int, levels: int) -> None:
    for group in range(2 * site, 2 * site + 2):
        if own.start[group] == own.start[group + 1]:
            continue
        # Constant counts and bounds give each of these a loop without branches.
        one, small = np.intp(1), np.intp(LANES)
        if own.largest > 2 * LANES or (levels == 2 and own.largest > LANES):
            for first in range(1, levels):
                _add_lookups(own, state, group, first, one, one - 1)
        elif own.largest > LANES:
            for first in range(1, levels, BLOCK):
                _add_lookups(own, state, group, first, BLOCK * one, 2 * small)
        elif levels <= 3:
            _add_lookups(own, state, group, one, 2 * one, small)
        else:
            for first in range(1, levels, BLOCK):
                _add_lookups(own, state, group, first, BLOCK * one, small)


@inlined
def _term(own: Sums, state: LabelLanes, total: int, weight: int, rest: Any) -> Any:
    return multiply_add(row_of(state.totals, total), every(own.weights[np.uintp(weight)]), rest)


@inlined
def _form_pull(own: Sums, state: LabelLanes, first: int, size: int, row: int) -> Any:
    a = b = c = d = every(0)
    for k in range(0, size - size % 4, 4):
        a = _term(own, state, first + k, row + k, a)
        b = _term(own, state, first + k + 1, row + k + 1, b)
        c = _term(own, state, first + k + 2, row + k + 2, c)
        d = _term(own, state, first + k + 3, row + k + 3, d)
    for k in range(size - size % 4, size):
        a = _term(own, state, first + k, row + k, a)
    return (a + b) + (c + d)


@inlined
def _total(own: Sums, state: LabelLanes, panel: int, place: int) -> Any:
    return row_of(state.totals, own.panels[np.uintp(panel), np.uintp(place)])


def product_pull(ref: Any, first: int, last: int) -> None:
    """Sum some panels into ``state.passed``. Each total that is loaded serves four rows."""
    own, state, pull = ref.model.sums, ref.state, every(0)
    for panel in range(first, last):
        a = b = c = d = e = f = g = h = every(0)
        at = own.panels[panel, 2] + 0
        for total in range(own.panels[panel, 0], own.panels[panel, 1], 2):
            a, b = _term(own, state, total, at, a), _term(own, state, total, at + 1, b)
            c, d = _term(own, state, total, at + 2, c), _term(own, state, total, at + 3, d)
            e, f = _term(own, state, total + 1, at + 4, e), _term(own, state, total + 1, at + 5, f)
            g, h = _term(own, state, total + 1, at + 6, g), _term(own, state, total + 1, at + 7, h)
            at += 2 * BLOCK
            prefetch(own.weights, at + LOOKAHEAD)
        a, b, c, d = a + e, b + f, c + g, d + h
        for at in range(3, own.panels.shape[1], BLOCK):
            a, b = a * _total(own, state, panel, at), b * _total(own, state, panel, at + 1)
            c, d = c * _total(own, state, panel, at + 2), d * _total(own, state, panel, at + 3)
        pull = pull + ((a + b) + (c + d))
    put(state.passed, 0, pull)


@inlined
def _rate_sums(ref: Any, site: int, count: int, smooth: bool) -> None:
    """Add what is linear in the site's features. Their squares are in ``model.tempered``."""
    own, state = ref.model.sums, ref.state
    old = row_of(state.values, site)
    entries = range(np.uintp(own.start[site]), np.uintp(own.start[site + 1]))
    for entry in entries:
        share = feature(own.features, own.entries[entry, 1], old, smooth)
        add(state.totals, own.entries[entry, 0], 0 - share)
    for entry in entries:
        fields = own.entries
        row, pull = (
            fields[entry, 1],
            _form_pull(own, state, fields[entry, 4], fields[entry, 5], fields[entry, 6]),
        )
        if fields[entry, 7] < fields[entry, 8]:
            run(ref, PULL, fields[entry, 7], fields[entry, 8])
            pull = row_of(state.passed, 0)
        for option in range(count if smooth else 0):
            share = feature(own.features, row, row_of(state.options, option), smooth)
            add(state.gain, 2 * option, pull * share)
        for value in range(fields[entry, 2], 0 if smooth else fields[entry, 3]):
            add(state.gain, 2 * value, pull * own.features[np.uintp(row), np.uintp(value)])


@inlined
def _rate(ref: Any, site: int, count: int, smooth: bool) -> None:
    """Fill ``state.gain`` with all but the links. A `commit` must follow."""
    model, state = ref.model, ref.state
    for option in range(count):
        own = every(model.tempered[np.uintp(site), np.uintp(option)])
        if smooth:
            own = series(model.tempered, site, len(NODES), row_of(state.options, option))
        put(state.gain, 2 * option, own)
        put(state.gain, 2 * option + 1, every(0))
    _rate_lookups(model.lookups, state, site, count)
    _rate_sums(ref, site, count, smooth)


@inlined
def _commit(ref: Any, site: int, count: int, smooth: bool) -> None:
    """Give the site that was rated last the option in ``state.choice``."""
    model, state = ref.model, ref.state
    old, option = row_of(state.values, site), row_of(state.choice, 0)
    held, new = old * 0 if smooth else old, option
    for other in range(count if smooth else 0):
        new = where(option == other, row_of(state.options, other), new)
    put(state.values, site, new)
    put(state.labels, site, convert(new, np.int8))
    for part in range(1 + model.constrains):
        after = before = row_of(state.gain, part)
        for other in range(1, count):
            after = where(option == other, row_of(state.gain, 2 * other + part), after)
            before = where(held == other, row_of(state.gain, 2 * other + part), before)
        add(state.score, part, convert(after - before, np.float64))
    own = model.sums
    for entry in range(np.uintp(own.start[site]), np.uintp(own.start[site + 1])):
        total, row = own.entries[entry, 0], own.entries[entry, 1]
        after_share = convert(feature(own.features, row, new, smooth), np.float64)
        before_share = convert(feature(own.features, row, old, smooth), np.float64)
        add(state.exact_totals, total, after_share - before_share)
        put(state.totals, total, convert(row_of(state.exact_totals, total), np.float32))
    if len(model.rows.links) and any_lane(new != old):
        put(state.choice, 1, new)
        put(state.choice, 2, old)
        run(ref, COMMIT_ROWS, site, count)


@functools.cache
def routines(levels: int) -> dict[int, Callable]:
    """Return the routines, with loops unrolled for sites of so many values, unless that is 0."""

    def rate(ref: Any, site: int, count: int) -> None:
        _rate(ref, site, levels or count, not levels and ref.model.levels[site] == FINE)

    def commit(ref: Any, site: int, count: int) -> None:
        _commit(ref, site, levels or count, not levels and ref.model.levels[site] == FINE)

    return {RATE: rate, COMMIT: commit, FORCE: _force}


def _force(ref: Any, site: int, links: int) -> None:
    """Give a site the value in ``state.choice``. Without ``links``, the score leaves them out."""
    model, state, count = ref.model, ref.state, ref.model.levels[site] + 0
    old, new = row_of(state.values, site), row_of(state.choice, 0)
    if not any_lane(new != old):
        return
    if count == FINE:
        count = 2
        put(state.options, 0, old)
        put(state.options, 1, new)
        put(state.choice, 0, old * 0 + 1)
    run(ref, RATE, site, count)
    if links and len(model.rows.links):
        run(ref, RATE_ROWS, site, count)
    run(ref, COMMIT, site, count)
