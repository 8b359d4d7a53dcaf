"""Sum-product messages through tables of any arity."""

from typing import override

import numba
import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pymc_strongrs.core.arrays import group_by, padded_rows
from pymc_strongrs.kernels import messages
from pymc_strongrs.kernels.vector import lanes_of
from pymc_strongrs.propagation.block import Block, probabilities
from pymc_strongrs.propagation.merging import Merged

LANES = 16


@numba.njit(cache=True)
def _log_normalisers(
    start: np.ndarray, counts: np.ndarray, offsets: np.ndarray, logs: np.ndarray, cavity: np.ndarray
) -> float:
    terms, total = np.empty(np.diff(offsets).max()), 0.0
    for table in range(len(start) - 1):
        size, peak = offsets[table + 1] - offsets[table], -np.inf
        for entry in range(size):
            term, rest = logs[offsets[table] + entry], entry
            for edge in range(start[table], start[table + 1]):
                rest, value = divmod(rest, counts[edge])
                term += cavity[edge, value]
            terms[entry], peak = term, max(peak, term)
        weight = 0.0
        for entry in range(size):
            weight += np.exp(terms[entry] - peak)
        total += peak + np.log(weight)
    return total


def cavities(beliefs: np.ndarray, sent: np.ndarray) -> tuple[np.ndarray, float]:
    """Return normalised cavity beliefs, and the summed divergence of the beliefs from them."""
    beliefs = beliefs - logsumexp(beliefs, axis=1, keepdims=True)
    shift = logsumexp(beliefs - sent, axis=1, keepdims=True)
    return beliefs - sent - shift, np.sum(probabilities(beliefs) * sent) + shift.sum()


def _batches(members: sparse.csr_array, sizes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return rows of `LANES` tables of one shape, padded with -1, unless most would be padding."""
    counts, present = padded_rows(members)
    marks = (levels[counts] * (present != 0)) @ np.random.default_rng(0).random(counts.shape[1])
    start, order = group_by(np.unique(marks, return_inverse=True)[1], len(np.unique(marks)))
    batches = np.concatenate(
        [
            np.pad(own, (0, -len(own) % LANES), constant_values=-1).reshape(LANES, -1).T
            for own in np.split(order, start[1:-1])
        ]
    )
    is_worth_it = LANES * sizes[batches[:, 0]].sum() <= 2 * sizes.sum()
    return batches if is_worth_it else np.arange(len(sizes))[:, None]


class SumProduct(Block):
    """Tables on distinct sites, with a message for each table and site.

    Tables of one shape are updated together, as the lanes of a vector. In a forest they go one by
    one, from the leaves to the roots and back.
    """

    def __init__(self, merged: Merged, levels: np.ndarray) -> None:
        members, offsets, logs, self.is_forest = self._merged = merged
        sizes, arities, self._levels = np.diff(offsets), np.diff(members.indptr), levels
        tables = (
            np.arange(len(sizes))[:, None] if self.is_forest else _batches(members, sizes, levels)
        )
        real, tables = tables >= 0, np.where(tables >= 0, tables, tables[:, :1])

        def spread(first: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return each batch's start, and the items of its tables with a lane for each."""
            own = lengths[tables[:, 0]]
            start = np.append(0, np.cumsum(own))
            return start, (first[tables] - start[:-1, None]).repeat(own, 0) + np.arange(start[-1])[
                :, None
            ]

        start, self._edges = spread(members.indptr, arities)
        self._real, sites = real.repeat(np.diff(start), 0), members.indices[self._edges]
        first_entry, entries = spread(offsets, sizes)
        weights = np.exp(logs - np.maximum.reduceat(logs, offsets[:-1]).repeat(sizes))
        self._tables = messages.Batches(
            start,
            np.where(self._real, sites, len(levels)).astype(np.uint64),
            levels[sites[:, 0]].astype(np.intp),
            first_entry[:-1] * tables.shape[1],
            weights[entries].ravel(),
            np.stack([offsets[tables], offsets[tables + 1]], axis=-1),
            logs,
        )
        width, entries = tables.shape[1], tables.shape[1] * sizes.max()
        self._work, self._lanes = (
            messages.Work(
                *np.zeros((3, arities.max(), levels.max() * width)),
                np.zeros(entries * (arities.max() + 1)),
                np.zeros(entries),
            ),
            lanes_of(width),
        )
        self._order = self._once = np.arange(len(tables))
        if self.is_forest:
            self._order = np.append(self._once, self._once[::-1])
        self._messages = np.zeros((len(sites), levels.max() * width))

    @override
    def reset(self) -> None:
        self._messages[:] = 0

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        order, (own, sent) = (
            self._order if in_turn else self._once,
            np.zeros((2, len(beliefs) + 1, beliefs.shape[1])),
        )
        own[:-1] = beliefs
        messages.update(
            self._tables, order, self._messages, own, step, in_turn, sent, self._work, self._lanes
        )
        return sent[:-1]

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        members, offsets, logs, _ = self._merged
        by_lane = self._messages.reshape(len(self._edges), beliefs.shape[1], -1).swapaxes(1, 2)
        sent = np.empty((members.nnz, beliefs.shape[1]))
        sent[self._edges[self._real]] = by_lane[self._real]
        cavity, divergence = cavities(beliefs[members.indices], sent)
        start, counts = members.indptr.astype(np.int64), self._levels[members.indices]
        return _log_normalisers(start, counts, offsets, logs, cavity) + divergence
