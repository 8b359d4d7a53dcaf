"""Sum-product messages through tables of any arity."""

from typing import override

import numpy as np
from scipy.special import logsumexp

from pymc_strongrs.core.arrays import padded_rows
from pymc_strongrs.kernels import messages
from pymc_strongrs.kernels.vector import lanes_of
from pymc_strongrs.propagation.block import Block
from pymc_strongrs.propagation.merging import Merged

LANES = 16


def _batches(merged: Merged, levels: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return rows of tables of one shape, padded with -1, in which equal marks lie together.

    A row is one table in a forest, or if most of a longer one would be padding.
    """
    (sites, present), sizes = padded_rows(merged.members), np.diff(merged.offsets)
    shapes = (levels[sites] * (present != 0)) @ np.random.default_rng(0).random(sites.shape[1])
    order = np.lexsort((marks, shapes))
    batches = np.concatenate(
        [
            np.pad(own, (0, -len(own) % LANES), constant_values=-1).reshape(LANES, -1).T
            for own in np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1)
        ]
    )
    is_worth_it = LANES * sizes[batches[:, 0]].sum() <= 2 * sizes.sum() and not merged.is_forest
    return batches if is_worth_it else np.arange(len(sizes))[:, None]


def _by_lane(bounds: np.ndarray, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given each table's range of items, return each batch's range, and its items in lanes."""
    lengths = np.diff(bounds)[batches[:, 0]]
    start = np.append(0, np.cumsum(lengths))
    firsts = (bounds[batches] - start[:-1, None]).repeat(lengths, axis=0)
    return start, firsts + np.arange(start[-1])[:, None]


class SumProduct(Block):
    """Tables on distinct sites, with a message for each table and site.

    Tables of one shape are updated together, as the lanes of a vector. In a forest they go one by
    one, from the leaves to the roots and back.
    """

    def __init__(self, merged: Merged, levels: np.ndarray) -> None:
        members, offsets, logs, self.is_forest = merged
        sizes, peaks = np.diff(offsets), np.maximum.reduceat(logs, offsets[:-1])
        logs, self._constant = logs - peaks.repeat(sizes), peaks.sum()
        # Batches that hold the same numbers share them, and so stay in the cache.
        keys = np.random.default_rng(0).integers(2**63, size=sizes.max(), dtype=np.uint64) * 2 + 1
        keys = keys[np.arange(len(logs)) - offsets[:-1].repeat(sizes)]
        bits = logs.view(np.uint64)
        marks = np.add.reduceat(((bits ^ (bits >> 29)) + 1) * keys, offsets[:-1])
        batches = _batches(merged, levels, marks)
        self._real, width = batches >= 0, batches.shape[1]
        batches = np.where(self._real, batches, batches[:, :1])
        _, first, same = np.unique(marks[batches], True, True, axis=0)
        first_entry, entries = _by_lane(offsets, batches[first])

        start, edges = _by_lane(members.indptr, batches)
        sites, is_real = members.indices[edges], self._real.repeat(np.diff(start), axis=0)
        self._tables = messages.Batches(
            start,
            np.where(is_real, sites, len(levels)).astype(np.uint64),
            levels[sites[:, 0]].astype(np.intp),
            first_entry[same] * width,
            np.exp(logs[entries]).ravel(),
            np.stack([offsets[batches], offsets[batches + 1]], axis=-1),
            logs,
        )
        arity, largest = np.diff(start).max(), width * sizes.max()
        cavity, chance, out = np.zeros((3, arity, levels.max() * width))
        products, partial = np.zeros(largest * (arity + 1)), np.zeros(largest)
        self._work = messages.Work(cavity, chance, out, products, partial)
        self._once, self._lanes = np.arange(len(batches)), lanes_of(width)
        self._in_turn = np.append(self._once, self._once[::-1]) if self.is_forest else self._once
        self._messages = np.zeros((len(sites), levels.max() * width))

    @override
    def reset(self) -> None:
        self._messages[:] = 0

    def _sweep(
        self, beliefs: np.ndarray, step: float, in_turn: bool, normalisers: np.ndarray
    ) -> np.ndarray:
        own, sent = np.zeros((2, len(beliefs) + 1, beliefs.shape[1]))
        own[:-1], order = beliefs, self._in_turn if in_turn else self._once
        results = sent, normalisers, self._work, self._lanes
        messages.update(self._tables, order, self._messages, own, step, in_turn, *results)
        return sent[:-1]

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        return self._sweep(beliefs, step, in_turn, np.zeros((0, 0)))

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        self._sweep(beliefs, 0.0, False, normalisers := np.zeros(self._real.shape))
        real = self._tables.sites < len(beliefs)
        sites = self._tables.sites[real]
        sent = self._messages.reshape(len(real), beliefs.shape[1], -1).swapaxes(1, 2)[real]
        # Each site diverges from each of its cavities, as the kernel scales them.
        logs = beliefs - logsumexp(beliefs, axis=1, keepdims=True)
        divergence = np.vdot(np.exp(logs)[sites], sent) + (logs[sites] - sent).max(axis=1).sum()
        return self._constant + normalisers[self._real].sum() + divergence
