"""Recognise graphs that have been seen before, so that work on them is done once."""

from collections.abc import Hashable, Sequence

import numpy as np
from pytensor.graph import Constant, Variable, ancestors
from pytensor.graph.traversal import toposort

MAX_CACHED_CONSTANT = 2**14  # elements; larger ones would be slow to compare and stay in memory


def structure_key(outputs: Sequence[Variable]) -> tuple[Hashable | None, list[Variable]]:
    """Return a key shared by graphs that differ only in their inputs, and those inputs in order.

    The key is None for a graph that should not be cached.
    """
    numbers: dict[Variable, int] = {}
    key: list[Hashable] = []
    inputs: list[Variable] = []
    cacheable = True

    def number(var: Variable) -> int:
        nonlocal cacheable
        if var not in numbers:
            numbers[var] = len(numbers)
            if not isinstance(var, Constant):
                key.append(var.type)
                inputs.append(var)
            elif var.data is None or isinstance(var.data, np.ndarray | np.generic):
                data = np.asarray([] if var.data is None else var.data)
                cacheable &= data.size <= MAX_CACHED_CONSTANT
                key.append((var.type, data.shape, data.tobytes() if cacheable else None))
            else:
                cacheable = False
        return numbers[var]

    for node in toposort(outputs):
        key.append((node.op, *map(number, node.inputs)))
        for var in node.outputs:
            numbers[var] = len(numbers)
    key.append(tuple(map(number, outputs)))
    return (tuple(key) if cacheable else None), inputs


def is_user_defined(rv: Variable) -> bool:
    """Tell whether a log-density is Python code, which may close over anything."""
    return any(var.owner and "Custom" in type(var.owner.op).__name__ for var in ancestors([rv]))
