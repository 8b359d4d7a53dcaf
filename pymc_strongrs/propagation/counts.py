"""Exact messages through a function of an evenly stepping sum, such as a parity or a count."""

from collections.abc import Callable
from dataclasses import replace
from typing import override

import numba
import numpy as np
from scipy.special import log_softmax

from pymc_strongrs.kernels.messages import BARRED
from pymc_strongrs.propagation.block import Block, cavities
from pymc_strongrs.propagation.sums import ROUNDING, Sums

SHORT_RANGE = 128  # a sum with no more values is always followed exactly
MAX_WORK = 2**24  # and so are longer ones, up to this many sites times values in all
_TINY = 1e-200  # a row whose normaliser is smaller may have lost terms to underflow
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def _add_product(total: float, first: float, second: float, in_logs: bool) -> float:
    return np.logaddexp(total, first + second) if in_logs else total + first * second


@_compiled
def _row(steps: np.ndarray, chance: np.ndarray, after: np.ndarray, in_logs: bool) -> tuple:
    """Return one row's messages and normaliser, by a pass each way along its sites.

    ``after`` starts as the likelihood of each value of the sum, and is spent.
    """
    (sites, width), zero, top = steps.shape, -np.inf if in_logs else 0.0, 0
    before, out = np.full((sites + 1, len(after)), zero), np.full((sites, width), zero)
    before[0, 0] = 0.0 if in_logs else 1.0
    for site in range(sites):
        for value in range(width):
            own, step = chance[site, value], steps[site, value]
            for total in range(top + 1):
                old = before[site + 1, total + step]
                before[site + 1, total + step] = _add_product(
                    old, own, before[site, total], in_logs
                )
        top += steps[site].max()
    normaliser = zero
    for total in range(top + 1):
        normaliser = _add_product(normaliser, after[total], before[sites, total], in_logs)
    for site in range(sites - 1, -1, -1):
        top -= steps[site].max()
        for total in range(top + 1):
            mean = zero
            for value in range(width):
                term = after[total + steps[site, value]]
                out[site, value] = _add_product(
                    out[site, value], before[site, total], term, in_logs
                )
                mean = _add_product(mean, chance[site, value], term, in_logs)
            after[total] = mean
    return out, normaliser


@_compiled
def _pass(start: np.ndarray, steps: np.ndarray, logs: np.ndarray, cavity: np.ndarray) -> tuple:
    """Return all rows' messages and their summed log-normalisers."""
    messages, evidence = np.empty(cavity.shape), 0.0
    for row in range(len(logs)):
        own = slice(start[row], start[row + 1])
        out, normaliser = _row(steps[own], np.exp(cavity[own]), np.exp(logs[row]), False)
        if normaliser > _TINY:
            out, normaliser = np.log(np.maximum(out, _TINY**1.5)), np.log(normaliser)
        else:
            out, normaliser = _row(steps[own], cavity[own], logs[row].copy(), True)
        for site in range(len(out)):
            peak = out[site].max()
            for value in range(out.shape[1]):
                messages[start[row] + site, value] = max(out[site, value] - peak, BARRED)
        evidence += normaliser
    return messages, evidence


def _in_units(sums: Sums) -> tuple[Sums, np.ndarray]:
    """Divide each sum's steps by the least of them."""
    unit = np.minimum.reduceat(np.abs(sums.steps.data), sums.steps.indptr[:-1])
    steps = sums.steps.copy()
    steps.data /= unit.repeat(np.diff(steps.indptr))
    return replace(sums, steps=steps), unit


class Counts(Block):
    """Rows that each read one sum. ``function`` gives their logarithms from (points, 1, rows)."""

    def __init__(self, sums: Sums, function: Callable) -> None:
        (sums, unit), members = _in_units(sums), sums.members
        self._sites, rows = members.indices, members.tocoo().row
        steps = np.stack([x[rows, self._sites] for x in sums.by_state()], axis=1).round()
        lowest = np.bincount(rows, steps.min(axis=1))
        steps -= steps.min(axis=1, keepdims=True)
        ranges = np.bincount(rows, steps.max(axis=1))
        counts = lowest + np.minimum(np.arange(ranges.max() + 1)[:, None, None], ranges)
        logs = function(sums.offset + unit * counts)[:, 0].T
        peaks = logs.max(axis=1, keepdims=True)
        indices = members.indptr.astype(np.int64), steps.astype(np.int64)
        self._layout, self._peak = (*indices, np.ascontiguousarray(logs - peaks)), peaks.sum()

    @staticmethod
    def applies(sums: Sums, max_work: int = MAX_WORK) -> bool:
        """Tell whether each sum moves by multiples of one step, and can be followed."""
        if not np.diff(sums.steps.indptr).all():
            return False
        sums, _ = _in_units(sums)
        if np.abs(sums.steps.data - sums.steps.data.round()).max() > ROUNDING:
            return False
        high, *states = sums.by_state()
        low = high
        for steps in states:
            high, low = high.maximum(steps), low.minimum(steps)
        longest = (high - low).sum(axis=1).max()
        return longest <= SHORT_RANGE or longest * sums.members.nnz <= max_work

    @override
    def reset(self) -> None:
        self._messages = np.zeros(self._layout[1].shape)

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        cavity = log_softmax(beliefs[self._sites] - self._messages, axis=1)
        self._messages += step * (_pass(*self._layout, cavity)[0] - self._messages)
        return np.stack([np.bincount(self._sites, x, len(beliefs)) for x in self._messages.T], 1)

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        cavity, divergence = cavities(beliefs[self._sites], self._messages)
        return self._peak + _pass(*self._layout, cavity)[1] + divergence
