"""What every move is."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numba
import numpy as np

from pymc_strongrs.core.compiling import callback
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.kernels.native import Box


class Move(ABC):
    """An update that leaves a chain's law invariant, at any temperature.

    A move is made from a graph and those of its ties that earlier moves have not solved.

    Attributes
    ----------
    update : function of (pointer to ``data``, pointer to a chain)
        It is compiled once, and kernels call it by its address after each other move. If it
        asks only for `kernels.interface`, it runs in every kernel.
    data : NamedTuple of arrays and numbers
    reason : str
        What it does for this graph, for the printed plan.
    solved : ndarray of int
        The sites that it draws exactly, together with all that they are tied to.
    work : int
        How many numbers it needs in ``scratch.work``.
    """

    update: ClassVar[Callable]
    data: Any
    reason: str
    solved = np.zeros(0, int)
    work = 0

    @abstractmethod
    def __init__(self, graph: FactorGraph, ties: Ties) -> None: ...

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether the move has anything to do."""
        return True

    def prepare(self, arrays: AlphabetArrays) -> None:  # noqa: B027
        """Compute what needs the kernel, before the first update."""

    @functools.cached_property
    def _box(self) -> Box:
        return Box(self.data)

    def addresses(self, chain: numba.types.Type) -> tuple[int, int]:
        """Return the addresses of the update, compiled for a type of chain, and of its data."""
        signature = numba.void(self._box.type, numba.types.CPointer(chain))
        return callback(type(self).update, signature).address, self._box.address


def indices(*arrays: Any) -> list[np.ndarray]:
    """Return arrays in the one type that updates are compiled for."""
    return [np.array(array, np.intp) for array in arrays]
