"""Compile the formula of a link, and a general factor, to functions that kernels call by address.

Each takes the address of a table of its arguments, of its input and of its output, then the
address and the number of the rows to evaluate.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from pymc_strongrs.core.private_api import jitted_graph, jitted_scalar_op
from pymc_strongrs.core.structure import structure_key
from pymc_strongrs.graph.factors import IMPOSSIBLE, General, Link, Operation
from pymc_strongrs.kernels import elementary
from pymc_strongrs.kernels.native import pointer_to

_SIGNATURE = numba.types.void(*[numba.types.intp] * 5)
_VECTORISED = {
    ps.Exp: elementary.exp,
    ps.Log: elementary.log,
    ps.Log1p: elementary.log1p,
    ps.Softplus: elementary.softplus,
    ps.Sigmoid: elementary.sigmoid,
}
# Written in place, these save compiling a function each.
_OPERATORS = {ps.Add: "+", ps.Sub: "-", ps.Mul: "*", ps.TrueDiv: "/", ps.EQ: "==", ps.NEQ: "!="}
_OPERATORS |= {ps.LT: "<", ps.LE: "<=", ps.GT: ">", ps.GE: ">="}
_TEMPLATES = {ps.Switch: "{1} if {0} else {2}", ps.Sqr: "{0} * {0}", ps.Neg: "-{0}", ps.Cast: "{0}"}
_TEMPLATES |= {ps.RoundHalfToEven: "np.rint({0})"}

_LINK = """
def function(table_address, predictors_address, out_address, rows_address, count):
    table = carray(pointer_to(table_address), {entries}, np.intp)
    predictors = carray(pointer_to(predictors_address), ({predictors}, table[0]), np.float64)
    out = carray(pointer_to(out_address), count, np.float64)
    rows = carray(pointer_to(rows_address), count, np.int32)
    {setup}
    if count == table[0]:
        for row in range(count):
            {body}
            out[row] = result
    else:
        for entry in range(count):
            row = rows[entry]
            {body}
            out[entry] = result
"""
_GENERAL = """
def function(table_address, state_address, out_address, unused_rows, unused_count):
    table = carray(pointer_to(table_address), {entries}, np.intp)
    out = carray(pointer_to(out_address), 2, np.float64)
    try:
        result = graph(carray(pointer_to(state_address), table[0], np.int32), {arguments})[0]
        out[0], out[1] = result[0], result[1]
    except Exception:
        out[0], out[1] = np.nan, 1.0
"""
_IN_RANGE = CheckAndRaise(IndexError, "an index is out of bounds")
_generals: LRUCache = LRUCache(maxsize=32)


class Call:
    """A compiled function with its arrays. ``addresses`` has its own and that of their table."""

    def __init__(self, function: Any, first: int, arrays: Sequence[np.ndarray]) -> None:
        entries = [entry for array in arrays for entry in (array.ctypes.data, array.size)]
        self._table, self._kept = np.array([first, *entries], np.intp), (function, arrays)
        self.addresses = function.address, self._table.ctypes.data


def _array(slot: int, dtype: str = "float64") -> str:
    return f"carray(pointer_to(table[{1 + 2 * slot}]), table[{2 + 2 * slot}], {_numpy(dtype)})"


def _numpy(dtype: str) -> str:
    return f"np.{dtype.replace('bool', 'bool_')}"


def _compile(source: str, **functions: Any) -> Any:
    """Compile generated source, which holds no text of the user's."""
    namespace = {"np": np, "carray": numba.carray, "pointer_to": pointer_to, **functions}
    exec(source, namespace)
    return numba.cfunc(_SIGNATURE, error_model="numpy")(namespace["function"])


def link_call(link: Link, arrays: list[np.ndarray], guide: np.ndarray | None) -> Call:
    """Compile a link, given its arguments as floats and the guide of its `Scan`.

    An impossible row gives `IMPOSSIBLE` times one more than its distance from being possible.
    """
    arguments = tuple((x.dtype.name, x.size != 1) for x in link.arguments)
    function = _compile_link(link.formula, len(link.offsets), arguments, guide is not None)
    guides = [] if guide is None else list(guide.reshape(-1, guide.shape[-1]))
    return Call(function, link.offsets.shape[1], arrays + guides)


@functools.lru_cache(maxsize=256)
def _compile_link(
    formula: tuple[Operation, ...], predictors: int, arguments: tuple, guided: bool
) -> Any:
    lines = [(f"predictors[{number}, row]", "float64") for number in range(predictors)]
    setup, functions = ["pass"], {}
    for slot, (dtype, varies) in enumerate(arguments):
        setup.append(f"known{slot} = {_array(slot)}{'' if varies else '[0]'}")
        lines.append((f"known{slot}{'[row]' if varies else ''}", dtype))
    for op, operands, dtype in formula:
        names = [f"x{operand}" for operand in operands]
        if type(op) in _OPERATORS:
            code = f" {_OPERATORS[type(op)]} ".join(names)
        elif type(op) in _TEMPLATES:
            code = _TEMPLATES[type(op)].format(*names)
        else:
            code, dtypes = f"call{len(lines)}({', '.join(names)})", [lines[x][1] for x in operands]
            functions[f"call{len(lines)}"] = _VECTORISED.get(type(op)) or jitted_scalar_op(
                op, dtypes
            )
        lines.append((code, dtype))
    body = [f"x{number} = {_numpy(dtype)}({code})" for number, (code, dtype) in enumerate(lines)]
    broken, slots = "1", len(arguments) + 3 * predictors * guided
    setup += [f"known{slot} = {_array(slot)}" for slot in range(len(arguments), slots)]
    for number in range(predictors * guided):
        low, high, scale = (f"known{len(arguments) + 3 * number + k}[row]" for k in range(3))
        broken += f" + np.rint(max({low} - x{number}, x{number} - {high}, 0.0) * {scale})"
    last = f"x{len(lines) - 1}"
    body.append(f"result = {last} if {last} > {IMPOSSIBLE} else {IMPOSSIBLE} * ({broken})")
    source = _LINK.format(
        entries=1 + 2 * slots, predictors=predictors, setup="; ".join(setup), body="; ".join(body)
    )
    return _compile(source, **functions)


def _range_checked(graph: Variable) -> Variable:
    """Assert the range of each array of indices. Compiled, some would go out of bounds."""
    copies: dict[Variable, Variable] = {}
    for node in toposort([graph]):
        inputs = [copies.get(var, var) for var in node.inputs]
        if isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor):
            first, axis = 1 + isinstance(node.op, AdvancedIncSubtensor), 0
            for entry in node.op.idx_list:
                index = None if isinstance(entry, slice) else inputs[first + entry]
                if index is not None and index.dtype != "bool":
                    length = inputs[0].shape[axis]
                    inputs[first + entry] = _IN_RANGE(
                        index, ((index >= -length) & (index < length)).all()
                    )
                axis += index.ndim if index is not None and index.dtype == "bool" else 1
        copies.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return copies.get(graph, graph)


def general_call(factor: General, arrays: list[np.ndarray], sites: int) -> Call:
    """Compile a general factor, given its arguments.

    It gives the sum of its possible elements and the number of the others, or NaN if it raises.
    """
    state, arguments = pt.vector("state", dtype="int32"), factor.inputs[len(factor.latents) :]
    values = [pt.constant(x.alphabet)[state[x.span]] for x in factor.latents]
    elements = graph_replace(
        _range_checked(factor.output), dict(zip(factor.inputs, values, strict=False))
    )
    possible = elements > IMPOSSIBLE
    output = pt.stack([pt.switch(possible, elements, 0).sum(), (~possible).sum()]).astype("float64")
    key = structure_key([state, *arguments, output])[0]
    if (function := _generals.get(key)) is None:
        listed = ", ".join(_array(slot, var.dtype) for slot, var in enumerate(arguments))
        source = _GENERAL.format(entries=1 + 2 * len(arguments), arguments=listed)
        function = _compile(source, graph=jitted_graph([state, *arguments], output))
    if key is not None:
        _generals[key] = function
    return Call(function, sites, arrays)
