"""Sum-product messages through batches of tables, with the tables of a batch as vector lanes."""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined, kernel
from pymc_strongrs.kernels.elementary import exp, log
from pymc_strongrs.kernels.vector import any_lane, full, lane_of, load, store, where

BARRED = -1e9  # the lowest message: finite, so that it can be taken out of a belief again
_TINY = 1e-250  # below it, a message may have lost terms to underflow


class Batches(NamedTuple):
    """Tables of one shape in each batch. In a table, the first site changes fastest."""

    start: np.ndarray  # of each batch's slots
    sites: np.ndarray  # (slots, lanes); lanes that pad a batch have a site of their own
    counts: np.ndarray  # of each slot's values
    first_weight: np.ndarray  # of each batch
    weights: np.ndarray  # (entries, lanes)
    spans: np.ndarray  # (batches, lanes, 2) in `logs`
    logs: np.ndarray  # of the weights, whose peak in each table is 1


class Work(NamedTuple):
    """Space for one batch. The first three have the shape (slots, values * lanes)."""

    cavity: np.ndarray
    chance: np.ndarray
    out: np.ndarray
    products: np.ndarray
    partial: np.ndarray


@helper
def _in_logs(logs: np.ndarray, counts: np.ndarray, work: Work, lane: int, width: int) -> None:
    """Compute one table's messages slowly, whatever the range of its numbers."""
    for slot in range(len(counts)):
        out = work.out[slot, lane::width]
        for value in range(counts[slot]):
            out[value] = -np.inf
        for entry in range(len(logs)):
            term, rest, own = logs[entry], entry, 0
            for other in range(len(counts)):
                rest, value = divmod(rest, counts[other])
                if other == slot:
                    own = value
                else:
                    term += work.cavity[other, value * width + lane]
            out[own] = np.logaddexp(out[own], term)


@inlined
def _below_peak(values: np.ndarray, count: int, out: np.ndarray, lanes: Any) -> None:
    peak = load(values, 0, lanes)
    for at in range(len(lanes), count * len(lanes), len(lanes)):
        peak = where(load(values, at, lanes) > peak, load(values, at, lanes), peak)
    for at in range(0, count * len(lanes), len(lanes)):
        gap = load(values, at, lanes) - peak
        store(out, at, where(gap < 0, where(gap > BARRED, gap, BARRED), 0.0))


@inlined
def _contract(weights: np.ndarray, counts: np.ndarray, work: Work, lanes: Any) -> Any:
    """Fill ``work.out``, at a few multiplications for each table entry. Return its least number."""
    products, partial, width = work.products, work.partial, len(lanes)
    # For each slot, the outer product of the cavity weights of those before it.
    at, size = 0, width
    store(products, 0, full(lanes, 1.0))
    for slot in range(len(counts)):
        for value in range(counts[slot] if slot + 1 < len(counts) else 0):
            own, to = load(work.chance[slot], value * width, lanes), at + size + value * size
            for entry in range(0, size, width):
                store(products, to + entry, own * load(products, at + entry, lanes))
        at, size = at + size, size * counts[slot]

    # Sum the slots out from the last, and read off each one's message on the way.
    least, source = full(lanes, np.inf), weights
    for slot in range(len(counts) - 1, -1, -1):
        size //= counts[slot]
        at -= size
        for value in range(counts[slot]):
            own, total = load(work.chance[slot], value * width, lanes), full(lanes, 0.0)
            for entry in range(0, size, width):
                term = load(source, value * size + entry, lanes)
                total = total + term * load(products, at + entry, lanes)
                kept = own * term + load(partial, entry, lanes) if value else own * term
                store(partial, entry, kept)
            store(work.out[slot], value * width, total)
            least = where(total < least, total, least)
        source = partial
    return least


@kernel
def update(
    tables: Batches,
    order: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
    step: float,
    in_turn: bool,
    sent: np.ndarray,
    normalisers: np.ndarray,
    work: Work,
    lanes: Any,
) -> None:
    """Move the ``messages`` (slots, values * lanes) of some batches, and add them up in ``sent``.

    With ``in_turn`` the beliefs follow each batch. ``normalisers`` (batches, lanes), unless it is
    empty, gets the log of each table's sum under its cavity weights, whose peaks are 1.
    """
    width = np.uintp(len(lanes))
    for turn, batch in enumerate(order):
        first, counts = (
            tables.start[batch],
            tables.counts[tables.start[batch] : tables.start[batch + 1]],
        )
        for slot, count in enumerate(counts):
            sites, old = tables.sites[first + slot], messages[first + slot]
            cavity, chance = work.cavity[slot], work.chance[slot]
            for value in range(np.uintp(count)):
                for lane in range(width):
                    entry = value * width + lane
                    cavity[entry] = beliefs[sites[lane], value] - old[entry]
            _below_peak(cavity, count, cavity, lanes)
            for at in range(np.uintp(count) * width):
                chance[at] = exp(cavity[at])
        least = _contract(tables.weights[tables.first_weight[batch] :], counts, work, lanes)
        for slot, count in enumerate(counts):
            out = work.out[slot]
            for at in range(np.uintp(count) * width):
                out[at] = log(out[at])
        for lost in range(len(lanes) if any_lane(least < _TINY) else 0):
            if lane_of(least, lost) < _TINY:
                low, high = tables.spans[batch, lost]
                _in_logs(tables.logs[low:high], counts, work, lost, len(lanes))
        for own in range(len(lanes) if len(normalisers) else 0):
            total = -np.inf
            for place in range(own, counts[0] * len(lanes), len(lanes)):
                total = np.logaddexp(total, work.cavity[0, place] + work.out[0, place])
            normalisers[batch, own] = total

        is_last = turn >= len(order) - len(tables.first_weight)
        for slot, count in enumerate(counts):
            sites, old, out = tables.sites[first + slot], messages[first + slot], work.out[slot]
            _below_peak(out, count, out, lanes)
            for at in range(np.uintp(count) * width):
                new = step * out[at] + (1 - step) * old[at]
                out[at], old[at] = new - old[at], new
            for value in range(np.uintp(count)):
                for lane in range(width if in_turn else np.uintp(0)):
                    beliefs[sites[lane], value] += out[value * width + lane]
                for lane in range(width if is_last else np.uintp(0)):
                    sent[sites[lane], value] += old[value * width + lane]


@kernel
def normalise(beliefs: np.ndarray, weights: np.ndarray, flat: np.ndarray) -> None:
    """Turn each row of beliefs into probabilities. ``flat`` is a view of ``weights``."""
    sites, values = range(np.uintp(len(beliefs))), range(np.uintp(beliefs.shape[1]))
    for site in sites:
        peak = -np.inf
        for value in values:
            peak = max(peak, beliefs[site, value])
        for value in values:
            weights[site, value] = beliefs[site, value] - peak
    for entry in range(np.uintp(len(flat))):
        flat[entry] = exp(flat[entry])
    for site in sites:
        total = 0.0
        for value in values:
            total += weights[site, value]
        for value in values:
            weights[site, value] *= 1 / total
