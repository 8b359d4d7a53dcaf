"""Global symmetries of a signal, and how to bring each draw into one gauge."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_strongrs.statistics.replicas import Replicas
from pymc_strongrs.statistics.values import Support, blocks

N_REFERENCE_DRAWS = 128
MAX_ITERATIONS = 10


class Symmetry(ABC):
    """A group that acts on the values of all sites at once.

    A move is a permutation that sends label ``a`` to ``move[a]``. Draws have shape (draw, site)
    and moves have shape (draw, label).
    """

    def __init__(self, support: Support):
        self.support = support

    @abstractmethod
    def encode(self, draws: np.ndarray) -> np.ndarray:
        """Give floats whose mean over draws serves as a reference."""

    @abstractmethod
    def match(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Give the moves that bring the draws closest to the reference."""

    @abstractmethod
    def apply(self, draws: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Move the draws, keeping their dtype."""

    def reference(self, replicas: Replicas) -> np.ndarray:
        """Find the mean of some draws once they are aligned with it, by iteration.

        The truth has no part in this, so it stays exchangeable with the draws.
        """
        chosen = replicas.spread_out(range(replicas.n_chains), N_REFERENCE_DRAWS)
        draws = replicas.draws[chosen].reshape(-1, replicas.n_sites)
        reference = self.encode(draws[-1:])[0]
        for _ in range(MAX_ITERATIONS):
            previous, reference = reference, np.zeros_like(reference)
            for block in blocks(len(draws), reference.size):
                aligned = self.apply(draws[block], self.match(draws[block], previous))
                reference += self.encode(aligned).sum(axis=0) / len(draws)
            if np.array_equal(previous, reference):
                break
        # Without ties, all images of a draw end up as the same one.
        return reference + 1e-6 * np.random.default_rng(0).random(reference.shape)


class SignSymmetry(Symmetry):
    """Reflection about the middle of the support; as a move, the swap of two labels."""

    def encode(self, draws: np.ndarray) -> np.ndarray:
        """Give the spins."""
        return self.support.to_spins(draws)

    def match(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Swap where the overlap with the reference is negative."""
        return np.where((self.encode(draws) @ reference < 0)[:, None], [1, 0], [0, 1])

    def apply(self, draws: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Reflect the draws whose move is the swap."""
        swapped = moves[:, 0] == 1
        result = draws.copy()
        result[swapped] = self.support.low + self.support.high - draws[swapped]
        return result


class LabelSymmetry(Symmetry):
    """All permutations of a finite alphabet."""

    def encode(self, draws: np.ndarray) -> np.ndarray:
        """Give indicators of shape (draw, label, site)."""
        labels = self.support.to_labels(draws)
        return (labels[:, None] == np.arange(self.support.levels)[:, None]).astype(float)

    def match(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Solve an assignment problem for each draw."""
        agreement = self.encode(draws) @ reference.T
        return np.array([linear_sum_assignment(table, maximize=True)[1] for table in agreement])

    def apply(self, draws: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Rename the labels."""
        values = np.linspace(*self.support[:3]).astype(draws.dtype)
        return np.take_along_axis(values[moves], self.support.to_labels(draws), axis=1)
