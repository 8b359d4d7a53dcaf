"""The shapes that a lowered term is a sum of.

Each piece can evaluate itself with NumPy, which is how it is checked against the model.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pymc_strongrs.lowering.algebra import Part
from pymc_strongrs.lowering.live import Known, current
from pymc_strongrs.lowering.tables import Table


def _elements(table: Table, state: np.ndarray) -> np.ndarray:
    return current(table.values)[(*(state[sites] for sites in table.sites), table.row)]


def _totals(matrix: Known, table: Table, state: np.ndarray) -> np.ndarray:
    features = _elements(table, state).astype(float)
    return features if matrix is None else current(matrix) @ features


@dataclass(frozen=True)
class Factors:
    """The weighted sum of a flat table's elements. Without sites it is a constant."""

    route: ClassVar = "few-site factors"
    table: Table
    weight: Known  # one for each element, or one for all

    @property
    def forbids(self) -> bool:
        """Whether some combination of several sites is impossible."""
        joint = len(self.table.sites) > 1
        return joint and not (current(self.table.used_values()) > -np.inf).all()

    def terms(self, state: np.ndarray) -> np.ndarray:
        """Return the summands at a state."""
        weight = current(self.weight)
        return np.broadcast_to(weight * _elements(self.table, state), self.table.shape)


@dataclass(frozen=True)
class Quadratic:
    """``scale * t @ matrix @ t``, where t joins the totals ``inner @ table`` of the parts."""

    route: ClassVar = "quadratic form"
    parts: tuple[Part, ...]
    matrix: Known  # dense and symmetric
    scale: Known

    def terms(self, state: np.ndarray) -> np.ndarray:
        """Return the summands at a state."""
        totals = np.concatenate([_totals(part.inner, part.table, state) for part in self.parts])
        return current(self.scale) * totals * (current(self.matrix) @ totals)


class Arguments:
    """Arrays for a compiled function, and the table of addresses and sizes that it reads."""

    def __init__(self, first: int, *arrays: Any) -> None:
        self._arrays = [np.ascontiguousarray(array).ravel() for array in arrays]
        entries = [entry for array in self._arrays for entry in (array.ctypes.data, array.size)]
        self._table = np.array([first, *entries], np.intp)
        self.address = self._table.ctypes.data


@dataclass(frozen=True)
class Link:
    """A compiled function of linear predictors, summed over their rows."""

    route: ClassVar = "linear predictor"
    function: Any
    arguments: Known
    offsets: Known  # (predictors, rows)
    parts: tuple[tuple[int, Known, Table], ...]  # predictor, matrix, single-site table

    def terms(self, state: np.ndarray) -> np.ndarray:
        """Return the summands at a state."""
        predictors = current(self.offsets).copy()
        for predictor, matrix, table in self.parts:
            predictors[predictor] += _totals(matrix, table, state)
        out = np.zeros(predictors.shape[1])
        address = current(self.arguments).address
        self.function.ctypes(address, predictors.ctypes.data, out.ctypes.data, 0, len(out))
        return out


@dataclass(frozen=True)
class General:
    """A whole term, compiled, to be evaluated for every value of every site that it reads."""

    route: ClassVar = "general"
    function: Any
    arguments: Known
    reads: np.ndarray  # a flag for each site


type Piece = Factors | Quadratic | Link | General
