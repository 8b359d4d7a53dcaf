"""The two places where PyTensor's numba backend is entered below its public interface."""

from collections.abc import Callable, Sequence

import pytensor.scalar as ps
from pymc.pytensorf import compile as compile_with_checks
from pytensor.graph import Variable


def jitted_scalar_op(op: ps.ScalarOp, dtypes: Sequence[str]) -> Callable:
    """Return a scalar operation as a function that only compiled code may call."""
    from pytensor.link.numba.dispatch import numba_funcify

    return numba_funcify(op, node=op.make_node(*(ps.get_scalar_type(t)() for t in dtypes)))


def jitted_graph(inputs: Sequence[Variable], output: Variable) -> Callable:
    """Return a graph as a numba function whose result is a tuple of one array."""
    function = compile_with_checks(list(inputs), [output], mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn
