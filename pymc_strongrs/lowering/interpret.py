"""Run a log-density graph on abstract values, to learn how it depends on the sites.

Every rule computes exactly what its operation does, and an operation without a rule gives
`Unsupported`. Recognition is therefore sound whichever way a model is written.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.sparse.math as sparse_ops
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import All, Sum
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from pymc_strongrs.core.evaluate import is_matmul, leaf_value, node_function
from pymc_strongrs.lowering import indexing, sums
from pymc_strongrs.lowering.forms import (
    Value,
    apply,
    broadcast,
    is_known,
    moved,
    shape_of,
    tabulate,
)
from pymc_strongrs.lowering.live import Guards, Unsupported, current, fixed, lift

_UNCHANGED = TypeCastingOp | basic.ScalarFromTensor | basic.TensorFromScalar | SpecifyShape
_REARRANGING = DimShuffle | Reshape | JoinDims | SplitDims | basic.ExtractDiag | Repeat


class Interpreter:
    """The abstract values of graph variables, given those of the inputs."""

    def __init__(self, inputs: dict[Variable, Value], guards: Guards) -> None:
        self.values, self.guards = dict(inputs), guards
        self._outermost: set[Apply] = set()

    def term(self, graph: Variable) -> Value:
        """Return the value of a term whose elements will be added up."""
        self._outermost = set(_summed_nodes(graph))
        return self.value(graph)

    def value(self, var: Variable) -> Value:
        """Return the value of a variable, or raise `Unsupported`."""
        if var not in self.values:
            for node in toposort([var], blockers=self.values):
                self._run(node)
        result = self.values[var] if var in self.values else leaf_value(var)
        if isinstance(result, Unsupported):
            raise Unsupported(*result.args)
        return result

    def _run(self, node: Apply) -> None:
        try:
            results = self._outputs(node)
        except Unsupported as reason:
            # Not fatal yet: parameter checks are read without the reductions that build them.
            results = [Unsupported(*reason.args)] * len(node.outputs)
        self.values.update(zip(node.outputs, results, strict=True))

    def _outputs(self, node: Apply) -> Sequence[Value]:
        op = node.op
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            return [self._check(node)]
        inputs = [self.value(var) for var in node.inputs]
        if isinstance(op, Shape | Shape_i):
            lengths = shape_of(inputs[0])
            self.guards.hold(lambda x: not is_known(x) or np.shape(x) == lengths, inputs[0])
            return [np.array(lengths if isinstance(op, Shape) else lengths[op.i], np.int64)]
        if isinstance(op, OpFromGraph):
            inner = Interpreter(dict(zip(op.inner_inputs, inputs, strict=True)), self.guards)
            return [inner.value(var) for var in op.inner_outputs]
        if all(map(is_known, inputs)):
            result = lift(node_function(node), *inputs)
            if len(node.outputs) == 1:
                return [result]
            return [lift(list.__getitem__, result, k) for k in range(len(node.outputs))]
        if len(node.outputs) > 1:
            raise Unsupported(f"{op} has several outputs")
        return [self._rule(node, inputs)]

    def _rule(self, node: Apply, inputs: list[Any]) -> Value:
        op, dtype = node.op, node.outputs[0].type.dtype
        first, *rest = inputs
        if isinstance(op, Elemwise):
            return apply(op.scalar_op, inputs, dtype)
        if isinstance(op, _UNCHANGED):
            return first
        if isinstance(op, CheckAndRaise) and all(map(is_known, rest)):
            if self.guards.hold(lambda *holds: all(holds), *rest):
                return first
        elif isinstance(op, basic.Alloc) and all(map(is_known, rest)):
            return broadcast(first, tuple(int(fixed(length, "a shape")) for length in rest))
        elif isinstance(op, _REARRANGING) and all(map(is_known, rest)):
            function, arguments = node_function(node), [fixed(x, "a shape") for x in rest]
            return moved(first, lambda x: function(x, *arguments))
        elif isinstance(op, subtensor.Subtensor | subtensor.AdvancedSubtensor):
            return indexing.index(first, subtensor.unflatten_index_variables(rest, op.idx_list))
        elif isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
            where = subtensor.unflatten_index_variables(rest[1:], op.idx_list)
            repeats_add = not (op.set_instead_of_inc or getattr(op, "ignore_duplicates", False))
            return indexing.update(first, rest[0], where, op.set_instead_of_inc, repeats_add, dtype)
        elif isinstance(op, basic.Join):
            return indexing.gather(inputs, lambda *parts: np.concatenate(parts, op.axis), dtype)
        elif isinstance(op, basic.MakeVector):
            return indexing.gather(inputs, lambda *parts: np.stack(parts), dtype)
        elif isinstance(op, CAReduce):
            return sums.reduce(first, op.scalar_op, op.axis, dtype, self.guards)
        elif isinstance(op, CumOp) and op.mode == "add":
            return sums.cumulative_sum(first, op.axis, dtype)
        elif is_matmul(op) or isinstance(op, sparse_ops.StructuredDot | sparse_ops.Dot):
            return sums.matmul(first, rest[0], dtype)
        elif isinstance(op, Blockwise):
            return _blockwise(node, inputs)
        raise Unsupported(f"there is no rule for {op}")

    def _check(self, node: Apply) -> Value:
        """Handle a parameter check, which makes all of its input -inf if any element fails."""
        result = self.value(node.inputs[0])
        for condition in map(self.value, _conditions(node.inputs[1:])):
            try:
                outcomes = (
                    condition if is_known(condition) else tabulate(condition, 256).used_values()
                )
                if self.guards.hold(np.all, outcomes):
                    continue
            except Unsupported:
                pass
            if is_known(condition):
                condition = lift(np.all, condition)
            if extra := list(range(len(shape_of(result)), len(shape_of(condition)))):
                condition = sums.reduce(condition, ps.and_, extra, "bool", self.guards)
            # In a sum, one impossible element is as good as all of them.
            lengths, own = shape_of(result), shape_of(condition)
            padded = (1,) * (len(lengths) - len(own)) + own
            fits = len(own) <= len(lengths) and all(
                length in (1, wanted) for length, wanted in zip(padded, lengths, strict=True)
            )
            if not (is_known(condition) or (fits and node in self._outermost)):
                raise Unsupported(f"some states fail the parameter check {node.op.msg!r}")
            if padded != own:
                condition = moved(condition, functools.partial(np.reshape, shape=padded))
            impossible = np.full((1,) * len(lengths), -np.inf)
            result = apply(ps.switch, [condition, result, impossible], "float64")
        return result


def _conditions(variables: Sequence[Variable]) -> Iterator[Variable]:
    """Yield the elementwise conditions whose conjunction a check requires."""
    for var in variables:
        op = var.owner.op if var.owner else None
        joins = (
            isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.AND) and var.dtype == "bool"
        )
        if joins or isinstance(op, basic.ScalarFromTensor | basic.MakeVector | All):
            yield from _conditions(var.owner.inputs)
        else:
            yield var


def _summed_nodes(var: Variable) -> Iterator[Apply]:
    """Yield the chain of nodes all of whose elements end up in the term's sum."""
    passes = _UNCHANGED | CheckAndRaise | basic.Alloc | DimShuffle | Sum
    while var.owner and isinstance(var.owner.op, passes):
        yield var.owner
        var = var.owner.inputs[0]


def _blockwise(node: Apply, inputs: list[Value]) -> Value:
    """Run a batched operation, such as a triangular solve, for every assignment at once."""
    unknown = [k for k, value in enumerate(inputs) if not is_known(value)]
    batch = node.op.batch_ndim(node)
    tables = {k: tabulate(inputs[k]) for k in unknown}
    table = tables[unknown[0]]
    sites = [
        np.reshape(own, own.shape[:batch])
        for own in table.sites
        if table.is_local(range(batch, own.ndim))
    ]
    for other in tables.values():
        if not (
            other.is_local(range(batch, len(other.shape)))
            and len(other.sites) == len(sites)
            and all(map(np.array_equal, (s.reshape(s.shape[:batch]) for s in other.sites), sites))
        ):
            raise Unsupported(f"{node.op.core_op} mixes many sites")
    arrays = [
        tables[k].expanded(range(batch, len(tables[k].shape)))
        if k in tables
        else lift(np.expand_dims, x, tuple(range(len(sites))))
        for k, x in enumerate(inputs)
    ]
    symbols = [
        pt.tensor(dtype=var.dtype, shape=[1 if n == 1 else None for n in current(array).shape])
        for var, array in zip(node.inputs, arrays, strict=True)
    ]
    values = lift(node_function(node.op.make_node(*symbols)), *arrays)
    core = (1,) * (node.outputs[0].ndim - batch)
    shape = np.broadcast_shapes(*(shape_of(x)[:batch] for x in inputs)) + core
    return table.with_expanded(values, [own.reshape(own.shape + core) for own in sites], shape)
