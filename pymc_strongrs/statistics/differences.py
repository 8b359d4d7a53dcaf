"""Tests of whether groups of draws differ, for variables of any kind and size.

They work on ranks, so that neither heavy tails nor rare values raise an alarm, and take their
errors from batches of draws, so that autocorrelation does not.
"""

import numpy as np
from scipy import special, stats

from pymc_strongrs.core.support import takes_only
from pymc_strongrs.statistics.geometry import ROUNDING
from pymc_strongrs.statistics.limits import MAX_MEMORY
from pymc_strongrs.statistics.values import blocks

RANK_VARIANCE = 1 / 12  # Of untied ranks in [0, 1]. No error is taken to be below what it gives.
BATCHES = 4  # In each half of a chain.
MIN_CHAIN_LENGTH = 2 * BATCHES
GAUGE_FALSE_ALARM = 1e-4  # For each variable. It is small since an alarm removes the variable.


def ranks(values: np.ndarray) -> np.ndarray:
    """Rank each column within [0, 1], up to a shift. Rounding errors break no ties."""
    low, high = values.min(), values.max()
    if values.dtype.kind != "f" and takes_only(values, low, high):
        return (values == high) / 2
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        low, high = values.min(axis=0), values.max(axis=0)
        values = np.where(high / 2 - low / 2 > ROUNDING**2 * np.abs(high), values, 0)
    return stats.rankdata(values, axis=0) / len(values)


def chain_gap(draws: np.ndarray, chosen: np.ndarray, false_alarm: float) -> float:
    """Give how far a half of a chain lies from the mean of all, in location or in spread.

    Parameters
    ----------
    draws : ndarray of shape (chain, draw, element)
    chosen : ndarray
        The indices of the draws to examine.
    false_alarm : float
        The chance that chains which have mixed give more than 0.

    Returns
    -------
    float
        The largest gap that chance does not explain, in standard deviations of the ranks.
    """
    halves, length = 2 * len(draws), len(chosen) // MIN_CHAIN_LENGTH
    chosen = chosen[-length * MIN_CHAIN_LENGTH :]
    share = false_alarm / (2 * 2 * draws.shape[2])  # two tests on each of two figures
    tail = share / (2 * halves)
    # Batches overstate the error of a slow chain, so a second test allows only what R-hat does.
    allowed = max(MAX_MEMORY, 1 / (BATCHES * length)) * RANK_VARIANCE
    widest = allowed * special.chdtri(halves - 1, share)
    student = -special.stdtrit(halves * (BATCHES - 1), tail)
    least = -special.ndtri(tail) * np.sqrt(RANK_VARIANCE / (BATCHES * length))
    largest = 0.0
    for block in blocks(draws.shape[2], len(draws) * len(chosen)):
        place = ranks(draws[:, chosen, block].reshape(len(draws) * len(chosen), -1))
        for figure in (place, 2 * np.abs(place - place.mean(axis=0))):
            batches = figure.reshape(halves, BATCHES, length, -1).mean(axis=2)
            gaps = np.abs(batches.mean(axis=1) - batches.mean(axis=(0, 1)))
            scatter = batches.var(axis=1, ddof=1)
            # A half's own scatter is the larger where it holds a rare excursion.
            errors = np.sqrt(np.maximum(scatter, scatter.mean(axis=0)) / BATCHES)
            real = (gaps > np.maximum(student * errors, least)) | ((gaps**2).sum(axis=0) > widest)
            gaps = np.where(real, gaps, 0).max(axis=0)
            if gaps.any():
                largest = max(largest, (gaps[gaps > 0] / figure[:, gaps > 0].std(axis=0)).max())
    return float(largest)


def depends_on_gauge(values: np.ndarray, moves: np.ndarray, batches: np.ndarray) -> bool:
    """Tell whether draws differ by the move that aligns them, more than batches do by themselves.

    Parameters
    ----------
    values : ndarray of shape (draw, ...)
    moves : ndarray of shape (draw, label)
    batches : ndarray of shape (draw,)
        Equal numbers mark draws of one stretch of one chain.
    """
    values = values.reshape(len(values), -1)
    # Whole moves can be as many as the draws, so group by the label that each one came from.
    groupings = np.argsort(moves, axis=-1).T[: 1 if moves.shape[1] == 2 else None]
    tail = GAUGE_FALSE_ALARM / (len(groupings) * values.shape[1])
    designs = [
        (_contrasts(groups), _contrasts(batches * moves.shape[1] + groups)) for groups in groupings
    ]
    for block in blocks(values.shape[1], len(values)):
        place = ranks(values[:, block])
        place -= place.mean(axis=0)
        for groups, cells in designs:
            n_between, n_within = len(groups) - 1, len(cells) - len(groups)
            if not n_between or not n_within:
                continue
            between = ((groups @ place) ** 2).sum(axis=0)
            within = ((cells @ place) ** 2).sum(axis=0) - between
            fisher = special.fdtri(n_between, n_within, 1 - tail) * n_between / n_within
            least = special.chdtri(n_between, tail) * RANK_VARIANCE
            if (between > np.maximum(fisher * within, least)).any():
                return True
    return False


def _contrasts(groups: np.ndarray) -> np.ndarray:
    """Give the indicator of each group, with length 1."""
    members = groups == np.unique(groups)[:, None]
    return members / np.sqrt(members.sum(axis=1, keepdims=True))
