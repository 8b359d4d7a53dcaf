"""The ways in which a variable can change when the signal is flipped or relabelled."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from pymc_strongrs.statistics.symmetry import Symmetry, is_moved
from pymc_strongrs.statistics.values import blocks

MIN_LATTICE_SIZE = 10  # So many integers show both ends of their alphabet.

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Action:
    """What a move does to a variable, or to several that trade places. By default, nothing.

    Attributes
    ----------
    names : tuple of str
        One variable, or one for each label.
    slots : dict
        For each axis of a draw that is indexed by label, the positions (label, entry) along it.
    alphabet : ndarray, optional
        Values of the variable that are labels themselves.
    total : float, optional
        A flip sends x to ``total - x``.
    where : ndarray or bool
        The elements that are so reflected.
    """

    names: tuple[str, ...]
    slots: Mapping[int, np.ndarray] = field(default_factory=dict)
    alphabet: np.ndarray | None = None
    total: float | None = None
    where: np.ndarray | bool = True

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        changes_values = self.alphabet is not None or self.total is not None
        return len(self.names) == 1 and not self.slots and not changes_values

    def __call__(self, arrays: Arrays, moves: np.ndarray) -> dict[str, np.ndarray]:
        """Move arrays whose leading axes are those of ``moves``, one block at a time."""
        if self.is_identity:
            return {name: arrays[name] for name in self.names}
        results = [np.array(arrays[name], order="C") for name in self.names]
        rows = [x.reshape(-1, *x.shape[moves.ndim - 1 :]) for x in results]
        moves = moves.reshape(-1, moves.shape[-1])
        moved = np.flatnonzero(is_moved(moves))
        for block in blocks(len(moved), len(rows) * rows[0][0].size):
            chosen = moved[block]
            images = self._move(np.stack([x[chosen] for x in rows], axis=-1), moves[chosen])
            for member, x in enumerate(rows):
                x[chosen] = images[..., member]
        return dict(zip(self.names, results, strict=True))

    def _move(self, values: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Move values of shape (draw, ..., variable)."""
        slots = dict(self.slots)
        if len(self.names) > 1:
            slots[values.ndim - 2] = np.arange(len(self.names))[:, None]
        for axis, positions in slots.items():
            sources = np.tile(np.arange(values.shape[axis + 1]), (len(values), 1))
            sources[:, positions] = positions[np.argsort(moves, axis=-1)]
            others = tuple(other for other in range(1, values.ndim) if other != axis + 1)
            values = np.take_along_axis(values, np.expand_dims(sources, others), axis + 1)
        if self.alphabet is not None:
            flat = values.reshape(len(values), -1)
            labels = np.searchsorted(self.alphabet[:-1], flat)
            renamed = np.take_along_axis(self.alphabet[moves], labels, axis=1)
            values = np.where(self.alphabet[labels] == flat, renamed, flat).reshape(values.shape)
        if self.total is not None:
            values = np.where(np.expand_dims(self.where, -1), self.total - values, values)
        return values


@dataclass(frozen=True)
class Repertoire:
    """The actions that are worth trying under one symmetry.

    Attributes
    ----------
    symmetry : Symmetry
    n_sites : int
    dims : dict
        The dimensions of one draw of each variable.
    site_dims : collection
        The signal's own.
    label_dims : collection, optional
        The dimensions that are indexed by label, if they are known.
    """

    symmetry: Symmetry
    n_sites: int
    dims: Mapping[str, Sequence[Hashable]]
    site_dims: Collection[Hashable]
    label_dims: Collection[Hashable] | None

    def slots(self, dim: Hashable, length: int) -> np.ndarray | None:
        """Give the labels' positions along a dimension, if it can be indexed by label."""
        support, positions = self.symmetry.support, np.arange(length)
        if dim in self.site_dims:
            return None
        if length == self.symmetry.n_labels:
            return positions[:, None]
        if length == support.levels:  # a flip reverses the alphabet
            return np.stack([positions, positions[::-1]])[:, : length // 2]
        indexes = support.levels == self.symmetry.n_labels and support.low >= 0
        if indexes and support.high < length:  # the other entries are components that no site uses
            return support.values[:, None]
        return None

    def actions(self, name: str, values: np.ndarray) -> Iterator[Action]:
        """Give the actions that suit some draws of a variable, the simplest first."""
        choices: list[list[dict[int, np.ndarray]]] = []
        for axis, dim in enumerate(self.dims[name]):
            if (slots := self.slots(dim, values.shape[axis + 1])) is None:
                continue
            if self.label_dims is None:
                choices.append([{}, {axis: slots}])
            elif dim in self.label_dims:
                choices.append([{axis: slots}])
        for base, axes in product(self._value_actions(name, values), product(*choices)):
            yield replace(base, slots={axis: x for own in axes for axis, x in own.items()})

    def _value_actions(self, name: str, values: np.ndarray) -> Iterator[Action]:
        yield Action((name,))
        support, whole = self.symmetry.support, values.dtype.kind != "f"
        low, high = float(values.min()), float(values.max())
        if self.symmetry.n_labels > 2:
            if whole and low >= min(support.low, 0) and low <= support.high:
                yield Action((name,), alphabet=support.values)
            return
        # A centre that was fitted freely would explain any difference between two gauges.
        ends = support.low + support.high
        totals = [0.0, ends, self.n_sites * ends]
        if low >= 0 and high <= 1:
            totals.append(1.0)
        if whole and (high - low == 1 or values[0].size >= MIN_LATTICE_SIZE):
            totals.append(low + high)
        for total in dict.fromkeys(totals):
            if low < total / 2 < high:
                yield Action((name,), total=total)
