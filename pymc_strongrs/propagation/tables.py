"""Sum-product messages through tables of any arity."""

from typing import override

import numba
import numpy as np
from numba import int64, uint64
from scipy.special import logsumexp

from pymc_strongrs.propagation.block import BARRED, Block, probabilities
from pymc_strongrs.propagation.merging import Merged

_TINY = 1e-250  # below it, a message may have lost terms to underflow
_ONE = np.uint64(1)  # unsigned indices spare the loops a test for wrapping around
_compiled = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
)


@_compiled
def _in_logs(logs: np.ndarray, counts: np.ndarray, cavity: np.ndarray, out: np.ndarray) -> None:
    """Compute one table's messages slowly, whatever the range of its numbers."""
    for slot in range(len(counts)):
        for value in range(counts[slot]):
            out[slot, value] = -np.inf
        for entry in range(len(logs)):
            term, rest, own = logs[entry], entry, 0
            for other in range(len(counts)):
                rest, value = divmod(rest, int64(counts[other]))
                if other == slot:
                    own = value
                else:
                    term += cavity[other, value]
            out[slot, own] = np.logaddexp(out[slot, own], term)


@_compiled
def _sweep(
    layout: tuple,
    order: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
    step: float,
    in_turn: bool,
) -> np.ndarray:
    """Update each table's messages, at a few multiplications for each of its entries."""
    start, sites, counts, offsets, logs, weights, arity, largest = layout
    width = beliefs.shape[1]
    cavity, chance, out = (
        np.empty((arity, width)),
        np.empty((arity, width)),
        np.empty((arity, width)),
    )
    products, partial = np.empty(largest * (arity + 1)), np.empty(largest)
    for table in order:
        first, last = start[table], start[table + _ONE]
        # For each slot, the outer product of the cavity probabilities of those before it.
        at, size, products[0] = uint64(0), _ONE, 1.0
        for slot in range(last - first):
            edge = first + uint64(slot)
            peak = -np.inf
            for value in range(counts[edge]):
                cavity[slot, value] = beliefs[sites[edge], value] - messages[edge, value]
                peak = max(peak, cavity[slot, value])
            for value in range(counts[edge]):
                gap = cavity[slot, value] - peak
                chance[slot, value] = own = np.exp(gap) if gap < 0 else 1.0
                if edge + _ONE < last:
                    to = at + size + uint64(value) * size
                    for entry in range(size):
                        products[to + uint64(entry)] = own * products[at + uint64(entry)]
            at, size = at + size, size * counts[edge]

        # Sum the slots out from the last, and read off each one's message on the way.
        for entry in range(size):
            partial[uint64(entry)] = weights[offsets[table] + uint64(entry)]
        least = np.inf
        for slot in range(int64(last - first) - 1, -1, -1):
            count = counts[first + uint64(slot)]
            size //= count
            at -= size
            for value in range(count):
                total, own, source = 0.0, chance[slot, value], uint64(value) * size
                kept = 1.0 if value else 0.0
                for entry in range(size):
                    index = uint64(entry)
                    term = partial[source + index]
                    total += term * products[at + index]
                    partial[index] = kept * partial[index] + own * term
                out[slot, value] = total
                least = min(least, total)
        underflows = least < _TINY
        if underflows:
            _in_logs(logs[offsets[table] : offsets[table + _ONE]], counts[first:last], cavity, out)

        for slot in range(last - first):
            edge = first + uint64(slot)
            peak = -np.inf
            for value in range(counts[edge]):
                peak = max(peak, out[slot, value])
            for value in range(counts[edge]):
                new = 0.0
                if out[slot, value] < peak:
                    own = out[slot, value]
                    new = max(own - peak, BARRED) if underflows else np.log(own / peak)
                old = messages[edge, value]
                messages[edge, value] = new = step * new + (1 - step) * old
                if in_turn:
                    beliefs[sites[edge], value] = cavity[slot, value] + new

    sent = np.zeros_like(beliefs)
    for edge in range(len(sites)):
        for value in range(width):
            sent[sites[edge], value] += messages[edge, value]
    return sent


@_compiled
def _log_normalisers(layout: tuple, cavity: np.ndarray) -> float:
    start, _, counts, offsets, logs, _, _, largest = layout
    terms, total = np.empty(largest), 0.0
    for table in range(len(start) - 1):
        size, peak = int64(offsets[table + 1] - offsets[table]), -np.inf
        for entry in range(size):
            term, rest = logs[offsets[table] + uint64(entry)], entry
            for edge in range(start[table], start[table + 1]):
                rest, value = divmod(rest, int64(counts[edge]))
                term += cavity[edge, value]
            terms[entry], peak = term, max(peak, term)
        weight = 0.0
        for entry in range(size):
            weight += np.exp(terms[entry] - peak)
        total += peak + np.log(weight)
    return total


def cavities(beliefs: np.ndarray, messages: np.ndarray) -> tuple[np.ndarray, float]:
    """Return normalised cavity beliefs, and the summed divergence of the beliefs from them."""
    beliefs = beliefs - logsumexp(beliefs, axis=1, keepdims=True)
    shift = logsumexp(beliefs - messages, axis=1, keepdims=True)
    return beliefs - messages - shift, np.sum(probabilities(beliefs) * messages) + shift.sum()


class SumProduct(Block):
    """Tables on distinct sites, with a message for each table and site."""

    def __init__(self, merged: Merged, levels: np.ndarray) -> None:
        members, offsets, logs, self.is_forest = merged
        sizes, self._sites = np.diff(offsets), members.indices
        weights = np.exp(logs - np.maximum.reduceat(logs, offsets[:-1]).repeat(sizes))
        indices = members.indptr, members.indices, levels[members.indices], offsets
        limits = int(np.diff(members.indptr).max()), int(sizes.max())
        self._layout = *(x.astype(np.uint64) for x in indices), logs, weights, *limits
        self._count, self._order = len(sizes), np.arange(len(sizes), dtype=np.uint64)
        if self.is_forest:
            self._order = np.append(self._order, self._order[::-1])
        self._messages = np.zeros((members.nnz, levels.max()))

    @override
    def reset(self) -> None:
        self._messages[:] = 0

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        order = self._order if in_turn else self._order[: self._count]
        return _sweep(self._layout, order, self._messages, beliefs.copy(), step, in_turn)

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        cavity, divergence = cavities(beliefs[self._sites], self._messages)
        return _log_normalisers(self._layout, cavity) + divergence
