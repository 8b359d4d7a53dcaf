"""Functions of one site, as the kernel of `labels` stores them."""

import numpy as np

from pymc_strongrs.graph import series
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.table import Table
from pymc_strongrs.kernels.vector import PICK_OVERRUN


def features_of(table: Table, elements: np.ndarray, width: int) -> np.ndarray:
    """Return some elements of a table of single sites at each value, the last one repeated."""
    values = np.minimum(np.arange(width), table.levels[0] - 1)
    return table.values[values, table.row[elements][:, None]].astype(float)


def floats(array: np.ndarray, room: int = PICK_OVERRUN) -> np.ndarray:
    """Return an array in single precision, with room after it for a look-up to read."""
    memory = np.zeros(array.size + room, np.float32)
    memory[: array.size] = array.ravel()
    return memory[: array.size].reshape(array.shape)


def as_rows(graph: FactorGraph, sites: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a function of each of some sites: its values, or its series if it is continuous."""
    if not graph.is_continuous:
        return values
    rows, smooth = values.copy(), ~np.append(graph.discrete, True)[sites]
    rows[smooth] = 0
    rows[smooth, : len(series.NODES)] = series.series_of(values[smooth, : len(series.NODES)])
    return rows
