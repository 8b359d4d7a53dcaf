"""The only places where PyMC and PyTensor are entered below their public interfaces."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import compile as compile_with_checks
from pytensor.graph import Variable


def default_transform(rv: Variable) -> Any:
    """Return the transform that PyMC gives a variable unasked, or None."""
    return _default_transform(rv.owner.op, rv)


def model_view(model: pm.Model, **attributes: Any) -> pm.Model:
    """Return a model that shares the variables of another, and differs in some attributes."""
    view: Any = object.__new__(pm.Model)
    view.__dict__.update(model.__dict__, **attributes)
    return view


def jitted_scalar_op(op: ps.ScalarOp, dtypes: Sequence[str]) -> Callable:
    """Return a scalar operation as a function that only compiled code may call."""
    from pytensor.link.numba.dispatch import numba_funcify

    return numba_funcify(op, node=op.make_node(*(ps.get_scalar_type(t)() for t in dtypes)))


def jitted_graph(inputs: Sequence[Variable], output: Variable) -> Callable:
    """Return a graph as a numba function whose result is a tuple of one array."""
    function = compile_with_checks(list(inputs), [output], mode="NUMBA", on_unused_input="ignore")
    return function.vm.jit_fn
