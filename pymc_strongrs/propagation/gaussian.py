"""A dense Gaussian likelihood, by vector AMP (Rangan, Schniter and Fletcher, 2019).

Its couplings form a Gram matrix, whose entries are not independent. So the Onsager term is taken
from their spectrum.
"""

from typing import override

import numpy as np

from pymc_strongrs.propagation.block import Block, moments, parabola

MAX_WIDENING = 100.0  # of the beliefs' variance, when the block's own message is divided out


class Gaussian(Block):
    """``linear @ x - x @ gram @ x / 2`` for one feature x of each of some sites."""

    def __init__(
        self, sites: np.ndarray, features: np.ndarray, linear: np.ndarray, gram: np.ndarray
    ) -> None:
        scale = np.sqrt(gram.diagonal())
        spectrum, self._basis = np.linalg.eigh(gram / scale / scale[:, None])
        self._sites, self._features = sites, features * scale[:, None]
        self._spectrum, self._linear = np.maximum(spectrum, 0), (linear / scale) @ self._basis

    @override
    def reset(self) -> None:
        self._slope, self._precision = np.zeros(len(self._sites)), 0.0

    def _cavity(self, beliefs: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Return the beliefs' mean, the cavity variance, and how far each direction shrinks it."""
        mean, variance = moments(beliefs[self._sites], self._features)
        spread = variance.mean() / max(1 - variance.mean() * self._precision, 1 / MAX_WIDENING)
        return mean, spread, 1 / (1 + spread * self._spectrum)

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        mean, spread, shrink = self._cavity(beliefs)
        centre = mean + spread * (self._precision * mean - self._slope)
        pull = self._basis @ (shrink * (self._linear - self._spectrum * (centre @ self._basis)))
        precision = np.mean(self._spectrum * shrink) / shrink.mean()
        self._slope += step * (pull + precision * (centre + spread * pull) - self._slope)
        self._precision += step * (precision - self._precision)
        sent = np.zeros_like(beliefs)
        sent[self._sites] = parabola(self._features, self._slope, np.array([self._precision]))
        return sent

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        mean, spread, shrink = self._cavity(beliefs)
        mean = mean @ self._basis
        energy = self._linear @ mean - self._spectrum @ (mean**2 + spread * shrink) / 2
        return energy + np.log(shrink / shrink.mean()).sum() / 2
