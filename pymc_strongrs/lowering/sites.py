"""Number the elements of some discrete variables as one row of sites."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.graph import Variable

from pymc_strongrs.core.variables import MAX_LEVELS, default_values, support_of
from pymc_strongrs.lowering.tables import Table


@dataclass(frozen=True, eq=False)
class Block:
    """The sites of one variable. A site's state is the index of its value in ``alphabet``."""

    name: str
    dtype: str
    alphabet: np.ndarray
    default: np.ndarray  # where PyMC starts a chain
    first: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The variable's shape."""
        return self.default.shape

    @property
    def span(self) -> slice:
        """The variable's place in the row of sites."""
        return slice(self.first, self.first + self.default.size)

    @property
    def discrete(self) -> bool:
        """Whether the variable takes finitely many values."""
        return True

    def table(self) -> Table:
        """Return the variable as an abstract value."""
        sites = np.arange(self.span.start, self.span.stop).reshape(self.shape)
        row = np.zeros((1,) * len(self.shape), np.intp)
        return Table(self.shape, (sites,), row, self.alphabet.astype(self.dtype)[:, None])

    def values(self, states: np.ndarray) -> np.ndarray:
        """Return the variable's values from states whose last axis is the row of sites."""
        own = states[..., self.span].reshape(states.shape[:-1] + self.shape)
        if len(self.alphabet) == 2 and self.dtype == "int64":  # several times faster than a look-up
            low, high = self.alphabet.astype(self.dtype)
            values = own.astype(self.dtype)
            return values if (low, high) == (0, 1) else np.asarray(values * (high - low) + low)
        return np.asarray(self.alphabet.astype(self.dtype).take(own, mode="clip"))

    def states(self, values: ArrayLike) -> np.ndarray:
        """Return the flat states for a value of the variable, or for the nearest above it."""
        return np.searchsorted(self.alphabet[:-1], np.ravel(values))


def find_blocks(
    model: pm.Model, variables: Sequence[Variable], alphabets: Mapping[str, ArrayLike]
) -> list[Block]:
    """Return a block for each free variable, with its declared or given alphabet."""
    if unknown := set(alphabets) - {rv.name for rv in variables}:
        raise ValueError(
            f"An alphabet was given for {sorted(unknown)}, but the variables to sample are "
            f"{[rv.name for rv in variables]}. Use those names as keys."
        )
    defaults, blocks, first = default_values(model, list(variables)), [], 0
    for rv in variables:
        if rv.name in alphabets:
            alphabet = np.unique(alphabets[rv.name])
            if not 0 < len(alphabet) <= MAX_LEVELS or (alphabet.astype(rv.dtype) != alphabet).any():
                raise ValueError(
                    f"The alphabet of {rv.name!r} must list 1 to {MAX_LEVELS} values that its "
                    f"dtype {rv.dtype} can hold, got {alphabet}."
                )
        elif (support := support_of(model, rv)) and support.levels:
            alphabet = support.values
        else:
            raise ValueError(
                f"{rv.name!r} does not declare a fixed set of at most {MAX_LEVELS} values. List "
                f"them, as in alphabet={{{rv.name!r}: [-1, 1]}}, or leave it to another step."
            )
        if model.rvs_to_transforms[rv] is not None:
            raise ValueError(f"{rv.name!r} has a transform. Create it with default_transform=None.")
        blocks.append(Block(rv.name, rv.dtype, alphabet, defaults[rv], first))
        first += math.prod(blocks[-1].shape)
    return blocks
