"""Global symmetries of a signal, and how to bring each draw into one gauge."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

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

    kind: str
    n_labels: int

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

    kind, n_labels = "sign", 2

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

    kind = "labels"

    def __init__(self, support: Support):
        super().__init__(support)
        self.n_labels = support.levels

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


def choose_symmetry(support: Support, kind: str | None = None) -> Symmetry:
    """Give the symmetry of that kind, or by default the one that the support suggests."""
    if kind is None:
        kind = "sign" if support.levels == 2 or support.low == -support.high else "labels"
        if kind == "labels" and support.levels == 0:
            raise ValueError(
                f"The support {support} is not centred on zero, so no symmetry is assumed. Pass "
                "`symmetry='sign'` if the model is unchanged by reflection about its middle."
            )
    if kind == "sign":
        return SignSymmetry(support)
    if kind != "labels":
        raise ValueError(f"`symmetry` must be 'sign' or 'labels', got {kind!r}.")
    if support.levels == 0:
        raise ValueError("A continuous signal has no labels to permute. Use `symmetry='sign'`.")
    return LabelSymmetry(support)


def is_moved(moves: np.ndarray) -> np.ndarray:
    """Tell which moves are not the identity."""
    return (moves != np.arange(moves.shape[-1])).any(axis=-1)


class Gauge:
    """One naming of the labels for all draws: the truth's, or else the one that most draws have.

    Parameters
    ----------
    symmetry : Symmetry
    draws : ndarray of shape (chain, draw, ...)
    truth : ndarray, optional

    Attributes
    ----------
    moves : ndarray of shape (chain, draw, label)
        Those that bring ``draws`` into the gauge.
    """

    def __init__(self, symmetry: Symmetry, draws: np.ndarray, truth: np.ndarray | None = None):
        self.symmetry = symmetry
        self._reference = symmetry.reference(Replicas(draws, symmetry.support))
        moves = self._match(draws)
        # One draw is matched like any other, and then that move is undone on everything.
        if truth is None:
            [(anchor, _)] = Counter(map(tuple, np.concatenate(moves).tolist())).most_common(1)
        else:
            anchor = self._match(truth.reshape(1, 1, -1))[0, 0]
        self._undo = np.argsort(anchor)
        self.moves = self._undo[moves]

    def moves_of(self, draws: np.ndarray) -> np.ndarray:
        """Give the moves of other chains."""
        return self._undo[self._match(draws)]

    def apply(self, draws: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Give the aligned draws, in the same shape and dtype."""
        aligned = np.empty(draws.shape, draws.dtype)
        for chain, block, flat in self._blocks(draws):
            moved = self.symmetry.apply(flat, moves[chain, block])
            aligned[chain, block] = moved.reshape(-1, *draws.shape[2:])
        return aligned

    def _match(self, draws: np.ndarray) -> np.ndarray:
        moves = [self.symmetry.match(flat, self._reference) for *_, flat in self._blocks(draws)]
        return np.concatenate(moves).reshape(*draws.shape[:2], -1)

    def _blocks(self, draws: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        for chain, own in enumerate(draws):
            for block in blocks(len(own), self._reference.size):
                yield chain, block, own[block].reshape(-1, self._reference.shape[-1])
