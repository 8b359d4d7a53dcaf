"""One site seen through Gaussian noise: the problem that every dense model reduces to."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from pymc_strongrs.theory.priors import Prior
from pymc_strongrs.theory.results import Layout, Solution
from pymc_strongrs.theory.side import SideInformation

_REACH = 8.5  # noise beyond this many standard deviations is below rounding error
_BLOCK = 192  # observations handled at once, against the spins within their reach
_LEAST_MMSE = 1e-30  # stands for 0, at which a noiseless model has infinite strength


class ScalarChannel:
    """Inference of one site x from y = sqrt(snr) x + Normal(0, 1) and its side information."""

    def __init__(self, prior: Prior, side: SideInformation) -> None:
        self.prior, self.side = prior, side
        self._joint_law = lru_cache(self._build_joint_law)
        # By here, a prior on finitely many values is recovered to rounding error.
        largest = 60 * (prior.levels - 1) ** 2 if prior.levels else 4e6
        self._largest_snr = largest / prior.half_width**2

    @cached_property
    def mmse_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The MMSE on a grid of signal-to-noise ratios from 0 to the largest that is resolved."""
        grid = np.r_[0, np.logspace(-8, -3, 16), np.logspace(-2.9, 3, 70), np.logspace(3.3, 7, 12)]
        snr = grid / self.prior.half_width**2
        snr = np.append(snr[snr < self._largest_snr], self._largest_snr)
        return snr, np.array([self.mmse(value) for value in snr])

    def mmse(self, snr: float) -> float:
        """Return the least mean squared error on x."""
        if self.prior.levels and snr >= self._largest_snr:
            return _LEAST_MMSE
        probability, first, second = self._moments(snr, step=0.25)
        variance = np.sum(second - first**2 / probability)
        return max(self.prior.half_width**2 * variance, _LEAST_MMSE)

    def describe(self, snr: float, layout: Layout) -> Solution:
        """Return the multioverlaps, MMSE, mutual information and zeta of this one site."""
        step = 0.2 if self.side.snr else 0.1
        probability, first, _ = self._moments(snr, step)
        magnetization = first / probability

        spins, weights = self.prior.quadrature()
        side_entropy = special.entr(self.side.table(spins)).sum(axis=0) @ weights
        noise_entropy = (1 + np.log(2 * np.pi / step**2)) / 2
        return {
            "multioverlap": layout.multioverlaps(magnetization.ravel(), probability.ravel()),
            "mmse": self.mmse(snr),
            "mutual_information": special.entr(probability).sum() - side_entropy - noise_entropy,
            "zeta": _binned_density(magnetization, probability, layout.edges),
        }

    def _moments(self, snr: float, step: float) -> np.ndarray:
        """Return E[spin^k; side outcome, y] for k = 0, 1, 2, with y on a lattice.

        The integrands are analytic in y, so sums over a lattice converge exponentially.
        """
        amplitude = np.sqrt(snr * self.prior.half_width**2 + self.side.snr)
        spins, joint = self._joint_law(self.prior.panels(amplitude))
        blocks = [
            joint[..., near] @ likelihood
            for near, likelihood in _likelihood_blocks(amplitude * spins, step)
        ]
        moments = np.concatenate(blocks, axis=-1)
        np.maximum(moments[0], 1e-300, out=moments[0])
        return moments

    def _build_joint_law(self, panels: int) -> tuple[np.ndarray, np.ndarray]:
        spins, weights = self.prior.quadrature(panels)
        return spins, spins ** np.arange(3)[:, None, None] * self.side.table(spins) * weights


def _likelihood_blocks(means: np.ndarray, step: float) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the band of the matrix P(y | mean) block by block, each with its slice of `means`."""
    half_count = np.ceil((means[-1] + _REACH) / step)
    lattice = step * np.arange(-half_count, half_count + 1)
    for start in range(0, lattice.size, _BLOCK):
        y = lattice[start : start + _BLOCK]
        near = slice(*means.searchsorted([y[0] - _REACH, y[-1] + _REACH]))
        yield near, np.exp(-((y - means[near, None]) ** 2) / 2) * (step / np.sqrt(2 * np.pi))


def _binned_density(values: np.ndarray, probability: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bin a law whose values increase along each row, interpolating between them."""
    below = probability.cumsum(axis=1) - probability / 2
    cdf = sum(
        np.interp(edges[1:-1], row[kept], cumulative[kept])
        for row, cumulative, kept in zip(values, below, probability > 1e-15, strict=True)
        if kept.any()
    )
    return np.diff(cdf, prepend=0, append=1) / np.diff(edges)
