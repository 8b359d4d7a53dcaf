"""Where a trace's draws lie relative to each other, to the controls and to the truth.

All figures come from overlaps, so they mean the same for spins, soft spins and labels.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymc_strongrs.statistics.support import Support, blocks

PAIRED_DRAWS = 256  # Draws of all chains together whose overlaps are taken in pairs.
MIN_PAIRED_DRAWS = 4  # For each chain.


class Gap(NamedTuple):
    """A difference in overlap, and the posterior's own spread to judge it by."""

    size: float
    spread: float


def evenly_spaced(length: int, count: int) -> np.ndarray:
    """Give up to ``count`` indices from the first to the last of ``length``."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int)


def embed(values: np.ndarray, support: Support) -> np.ndarray:
    """Map values (..., site) to vectors (..., axis, site) whose dot products are overlaps.

    Labels become the corners of a simplex, so that unrelated draws have overlap 0.
    """
    if support.levels <= 2:
        middle, radius = (support.high + support.low) / 2, (support.high - support.low) / 2
        spins = np.subtract(values, middle, dtype=np.float32)
        spins /= radius
        return spins[..., None, :]
    corners = support.to_labels(values)[..., None, :] == np.arange(support.levels)[:, None]
    share = np.float32(1 / support.levels)
    return (corners - share) / np.sqrt(1 - share)


class Cloud:
    """The overlaps among the draws of two or more chains.

    Parameters
    ----------
    draws : ndarray of shape (chain, draw, site)
    support : Support
    truth : ndarray of shape (site,), optional

    Attributes
    ----------
    closeness : ndarray of shape (chain, draw, chain)
        The overlap of each draw with each chain's mean.
    with_truth : ndarray of shape (chain, draw)
        The overlap of each draw with the truth; zero if there is none.
    """

    def __init__(self, draws: np.ndarray, support: Support, truth: np.ndarray | None = None):
        self.n_chains, n_draws, self.n_sites = draws.shape
        paired = evenly_spaced(n_draws, max(PAIRED_DRAWS // self.n_chains, MIN_PAIRED_DRAWS))
        n_paired = self.n_chains * len(paired)
        closeness = np.zeros((self.n_chains * n_draws, self.n_chains))
        with_truth, products = np.zeros(len(closeness)), np.zeros((n_paired, n_paired))
        self._independent = 0.0  # The sum of squared covariances if the sites were independent.
        for block in blocks(self.n_sites, len(closeness) * max(support.levels, 2) // 8 + 1):
            vectors = embed(draws[..., block], support)
            flat = vectors.reshape(len(closeness), -1)
            chain_means = vectors.mean(axis=1)
            closeness += flat @ chain_means.reshape(self.n_chains, -1).T
            if truth is not None:
                with_truth += flat @ embed(truth[block], support).ravel()
            centred = vectors[:, paired] - chain_means.mean(axis=0)
            rows = centred.reshape(n_paired, -1)
            products += rows @ rows.T
            covariances = np.einsum("cdas,cdbs->abs", centred, centred) / n_paired
            self._independent += float((covariances**2).sum())
        self.closeness = closeness.reshape(self.n_chains, n_draws, -1) / self.n_sites
        self.with_truth = with_truth.reshape(self.n_chains, n_draws) / self.n_sites
        self._products = products.reshape((self.n_chains, len(paired)) * 2)
        self._lags = np.abs(paired - paired[:, None]) / max(n_draws - 1, 1)

    @cached_property
    def with_others(self) -> np.ndarray:
        """The mean overlap of each draw with the other chains, of shape (chain, draw)."""
        own = np.einsum("cdc->cd", self.closeness)
        return (self.closeness.sum(axis=-1) - own) / (self.n_chains - 1)

    @cached_property
    def pair_squares(self) -> np.ndarray:
        """The mean squared product of centred draws for each two chains."""
        return (self._products**2).mean(axis=(1, 3))

    def coupling(self) -> tuple[float, float]:
        """Give the number of sites that move together, and its jackknife error over chains.

        It is the sum of all squared covariances between sites, which is N^2 times
        <R12^2> - 2 <R12 R13> + <R12 R34>, over the same sum for independent sites. One free site
        is added below, so that a posterior with hardly any variance gives 0.
        """
        apart = ~np.eye(self.n_chains, dtype=bool)
        by_chain = self.pair_squares.mean(axis=1, where=apart) / (self._independent + 1)
        return float(by_chain.mean()), float(2 * by_chain.std(ddof=1) / np.sqrt(self.n_chains))

    def memory(self, shortest: float, longest: float) -> tuple[float, float]:
        """Give the share of the variance that a chain keeps over some lags, with its error.

        Lags are fractions of the run. The share is 0 for chains that have mixed and near 1 for
        chains that are frozen apart. One free site is added to the variance, as in `coupling`.
        """
        own = np.einsum("cdce->cde", self._products)
        apart = ~np.eye(self.n_chains, dtype=bool)
        between = self._products.mean(axis=(1, 3)).mean(axis=1, where=apart)
        chosen = (shortest <= self._lags) & (self._lags <= longest)
        variance = np.einsum("cdd->cd", own).mean() - between.mean()
        by_chain = (own[:, chosen].mean(axis=1) - between) / (variance + 1)
        return float(by_chain.mean()), float(by_chain.std(ddof=1) / np.sqrt(self.n_chains))

    def spread(self, overlaps: np.ndarray) -> float:
        """Give the standard deviation of some overlaps, and at least the effect of one site."""
        return float(np.hypot(overlaps.std(), 1 / self.n_sites))

    def truth_gap(self) -> Gap:
        """Compare the truth's overlap with the chains to that of a draw of another chain."""
        gap = self.with_truth.mean() - self.with_others.mean()
        return Gap(float(gap), self.spread(self.with_others))
