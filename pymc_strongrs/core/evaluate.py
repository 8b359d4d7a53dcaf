"""Evaluate PyTensor graphs with NumPy.

Compiling a graph takes seconds. Planting, lowering and checking a model run each graph only a few
times, on large arrays, where interpreting it is as fast and starts at once.
"""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable, graph_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.type import RandomType
from scipy import special

# Scalar operations that name no NumPy function, and would run one element at a time.
_UFUNCS: dict[type, Callable] = {
    ps.Identity: lambda x: x,
    ps.Second: lambda x, y: np.broadcast_arrays(x, y)[1],
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Sigmoid: special.expit,
    ps.Add: lambda *terms: functools.reduce(np.add, terms),
    ps.Mul: lambda *factors: functools.reduce(np.multiply, factors),
}


@functools.lru_cache(maxsize=512)
def elementwise_function(scalar_op: ps.ScalarOp, dtype: str) -> Callable:
    """Return the NumPy form of a scalar operation with one output."""
    if isinstance(scalar_op, ps.Cast):
        function = _UFUNCS[ps.Identity]
    elif type(scalar_op) in _UFUNCS:
        function = _UFUNCS[type(scalar_op)]
    elif specification := getattr(scalar_op, "nfunc_spec", None):
        module, _, name = specification[0].rpartition(".")
        function = getattr(importlib.import_module(module or "numpy"), name)
    else:
        function = np.vectorize(scalar_op.impl, otypes=[dtype])
    # NumPy would take the logarithm of an int8 in float16, and add booleans with "or".
    widens = dtype.startswith("float") and not isinstance(scalar_op, ps.Switch | ps.Second)
    if widens or isinstance(scalar_op, ps.Add | ps.Sub | ps.Mul | ps.Pow):
        return lambda *inputs: np.asarray(function(*[np.asarray(x, dtype) for x in inputs]), dtype)
    return lambda *inputs: np.asarray(function(*inputs), dtype)


def is_matmul(op: Any) -> bool:
    """Tell whether an operation is a dense matrix product."""
    return isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot)


def node_function(node: Apply) -> Callable:
    """Return a function from a node's inputs to its output, or to a list if it has several."""
    op = node.op
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        return elementwise_function(op.scalar_op, node.outputs[0].dtype)
    if isinstance(op, TypeCastingOp):
        return lambda x: x
    if isinstance(op, DimShuffle):
        order, grown = (
            (*op.shuffle, *op.drop),
            tuple(None if k == "x" else slice(None) for k in op.new_order),
        )
        dropped = (0,) * len(op.drop)
        return lambda x: np.asarray(x).transpose(order)[(*grown, *dropped, ...)]
    if isinstance(op, Alloc):
        return lambda x, *shape: np.broadcast_to(x, [int(length) for length in shape])
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        return lambda x, *holds: x if all(holds) else np.full(np.shape(x), -np.inf)
    if is_matmul(op):
        return lambda a, b: np.asarray(a @ b, node.outputs[0].dtype)

    def run(*inputs: Any) -> Any:
        if isinstance(op, OpFromGraph):
            outputs = evaluate(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        elif isinstance(op, Blockwise) and max(x.size for x in inputs) > 1000:
            outputs = _batched(op, tuple((x.dtype, x.broadcastable) for x in node.inputs))(*inputs)
        else:
            storage: dict[Variable, list] = {var: [None] for var in node.outputs}
            storage |= {var: [x] for var, x in zip(node.inputs, inputs, strict=True)}
            computed = {var: [var in node.inputs] for var in storage}
            op.make_thunk(node, storage, computed, [], impl="py")()
            outputs = [storage[var][0] for var in node.outputs]
        return outputs if len(outputs) > 1 else outputs[0]

    return run


@functools.lru_cache(maxsize=32)
def _batched(op: Blockwise, types: tuple) -> Callable:
    """Compile a batched operation, whose NumPy form is a Python loop."""
    inputs = [
        pt.tensor(dtype=dtype, shape=[1 if unit else None for unit in pattern])
        for dtype, pattern in types
    ]
    return pytensor.function(inputs, op(*inputs, return_list=True))


def has_named_dims(node: Apply) -> bool:
    """Tell whether a node comes from `pymc.dims` and must be rewritten before it can run."""
    labelled = any(hasattr(var.type, "dims") for var in node.outputs)
    return labelled and not isinstance(node.op, TypeCastingOp)


def leaf_value(leaf: Variable) -> Any:
    """Return the data of a constant or shared variable, without copying it."""
    return leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)


def evaluate(
    outputs: Sequence[Variable],
    givens: Mapping[Variable, Any] | None = None,
    rng: np.random.Generator | None = None,
) -> list[Any]:
    """Return the values of ``outputs``.

    Parameters
    ----------
    outputs
        Graph variables.
    givens
        Values for inputs, or for any variable whose own graph is to be skipped.
    rng
        Seeds the random variables that are not given. The graph's own generators never advance.
    """
    values = dict(givens or {})
    nodes = list(toposort(outputs, blockers=values))
    if any(map(has_named_dims, nodes)):
        inputs = {var: var.type() for var in values}
        outputs = graph_replace(list(outputs), inputs, strict=False)
        outputs = rewrite_graph(outputs, include=("lower_xtensor",), clone=True)
        values = {inputs[var]: value for var, value in values.items()}
        nodes = list(toposort(outputs))

    def value_of(var: Variable) -> Any:
        if var in values:
            return values[var]
        if rng is not None and isinstance(var, SharedVariable) and isinstance(var.type, RandomType):
            return values.setdefault(var, rng.spawn(1)[0])
        return leaf_value(var)

    last_use = {var: node for node in nodes for var in node.inputs}
    for var in outputs:
        last_use.pop(var, None)
    with np.errstate(all="ignore"):
        for node in nodes:
            result = node_function(node)(*map(value_of, node.inputs))
            results = result if len(node.outputs) > 1 else [result]
            for var, value in zip(node.outputs, results, strict=True):
                values.setdefault(var, value)
            for var in node.inputs:
                if last_use.get(var) is node:
                    values.pop(var, None)
    return [value_of(var) for var in outputs]
