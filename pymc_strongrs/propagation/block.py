"""What the iteration asks of a set of factors.

Beliefs and messages are arrays of logarithms, of shape (sites, values) and not normalised.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import logsumexp

from pymc_strongrs.kernels.messages import normalise

MAX_STATES = 4096  # of some sites that are tabulated together
MAX_ENTRIES = 2**27  # in the arrays of one block


class Unsupported(ValueError):
    """The graph has a factor through which no messages can be passed."""


class Block(ABC):
    """Some factors of one shape, with the messages that they last sent."""

    @abstractmethod
    def reset(self) -> None:
        """Forget all messages."""

    @abstractmethod
    def update(self, beliefs: np.ndarray, step: float, in_turn: bool) -> np.ndarray:
        """Move the messages by a share ``step`` of their change, and return their sum by site.

        With ``in_turn``, a factor may see what those before it have just sent.
        """

    def settle(self, beliefs: np.ndarray) -> np.ndarray:
        """Add to the new beliefs any messages that have to be solved for together with them."""
        return beliefs

    @abstractmethod
    def log_evidence(self, beliefs: np.ndarray) -> float:
        """Return the factors' mean logarithm, less the information that they put between sites."""


def probabilities(beliefs: np.ndarray) -> np.ndarray:
    """Normalise beliefs. NumPy would be slow along their short last axis."""
    weights = np.empty(beliefs.shape)
    normalise(np.ascontiguousarray(beliefs, float), weights, weights.ravel())
    return weights


def cavities(beliefs: np.ndarray, sent: np.ndarray) -> tuple[np.ndarray, float]:
    """Return normalised cavity beliefs, and the summed divergence of the beliefs from them."""
    beliefs = beliefs - logsumexp(beliefs, axis=1, keepdims=True)
    shift = logsumexp(beliefs - sent, axis=1, keepdims=True)
    return beliefs - sent - shift, np.sum(probabilities(beliefs) * sent) + shift.sum()


def moments(beliefs: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of one function of each site."""
    weights = probabilities(beliefs)
    mean = np.einsum("iv,iv->i", weights, features)
    return mean, np.einsum("iv,iv->i", weights, (features - mean[:, None]) ** 2)


def parabola(features: np.ndarray, slope: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return the message ``slope * x - precision * x**2 / 2`` at each site's features x."""
    return features * (slope[:, None] - precision[:, None] * features / 2)
