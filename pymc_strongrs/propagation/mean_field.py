"""A quadratic form in a few sums over many sites, such as the sizes of a block model's groups."""

from typing import override

import numpy as np
from scipy.special import logsumexp

from pymc_strongrs.propagation.block import Block, probabilities

MAX_NEWTON_STEPS, MAX_HALVINGS = 50, 40
SOLVED, NEAR = 1e-16, 1e-3  # squared Newton decrements: done, and safe without a line search


def _covariance(weights: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return some sums' mean, each site's deviation from its share, and their covariance."""
    shares = np.einsum("riv,iv->ri", features, weights)
    deviation = (features - shares[..., None]).reshape(len(features), weights.size)
    return shares.sum(axis=1), deviation, (deviation * weights.ravel()) @ deviation.T


class MeanField(Block):
    """``(|a|**2 - |r|**2) / 2``, where a and r are sums of features (sums, sites, values).

    The field from r opposes any change of r, and would overshoot if it lagged by an iteration. So
    it is solved for together with the beliefs.
    """

    def __init__(self, attracting: np.ndarray, repelling: np.ndarray) -> None:
        self._attracting, self._repelling = attracting, repelling
        self._identity = np.eye(len(repelling))

    @override
    def reset(self) -> None:
        self._sent, self._field = np.zeros(self._repelling.shape[1:]), np.zeros(len(self._identity))

    @override
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        weights = probabilities(beliefs)
        mean, deviation, _ = _covariance(weights, self._attracting)
        new = mean @ deviation + np.sum(deviation**2, axis=0) / 2
        # The other sites absorb most of a change in r, so a site is held back by only the rest.
        _, deviation, covariance = _covariance(weights, self._repelling)
        new -= np.sum(deviation * (np.linalg.inv(self._identity + covariance) @ deviation), 0) / 2
        self._sent += step * (new.reshape(beliefs.shape) - self._sent)
        return self._sent

    @override
    def settle(self, beliefs: np.ndarray) -> np.ndarray:
        def tilted(field: np.ndarray) -> np.ndarray:
            return beliefs + np.tensordot(field, self._repelling, 1)

        def potential(field: np.ndarray) -> float:
            return logsumexp(tilted(field), axis=1).sum() + field @ field / 2

        for _ in range(MAX_NEWTON_STEPS if len(self._field) else 0):
            mean, _, covariance = _covariance(probabilities(tilted(self._field)), self._repelling)
            change = np.linalg.solve(self._identity + covariance, mean + self._field)
            decrement = change @ (mean + self._field)
            if decrement > NEAR:
                before = potential(self._field)
                for _ in range(MAX_HALVINGS):
                    if potential(self._field - change) < before:
                        break
                    change /= 2
            self._field -= change
            if decrement**2 < SOLVED:
                break
        return tilted(self._field)

    @override
    def log_evidence(self, beliefs: np.ndarray) -> float:
        weights = probabilities(beliefs)
        mean, _, covariance = _covariance(weights, self._attracting)
        gain = mean @ mean + np.trace(covariance)
        mean, _, covariance = _covariance(weights, self._repelling)
        return (gain - mean @ mean - np.linalg.slogdet(self._identity + covariance)[1]) / 2
