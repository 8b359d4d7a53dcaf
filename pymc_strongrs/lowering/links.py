"""Compile an elementwise expression of linear predictors into a loop over rows."""

import functools
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pytensor.scalar as ps

from pymc_strongrs.core.private_api import jitted_scalar_op
from pymc_strongrs.kernels import elementary
from pymc_strongrs.kernels.native import SIGNATURE, pointer_to
from pymc_strongrs.lowering.forms import Expression, Value, dtype_of
from pymc_strongrs.lowering.live import Known, current, lift
from pymc_strongrs.lowering.tables import unbroadcast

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

_SOURCE = """
def link(table_address, predictors_address, out_address, rows_address, count):
    table = carray(pointer_to(table_address), {entries}, np.intp)
    predictors = carray(pointer_to(predictors_address), ({predictors}, table[0]), np.float64)
    out = carray(pointer_to(out_address), count, np.float64)
    rows = carray(pointer_to(rows_address), count, np.int32)
    {parameters}
    if count == table[0]:
        for row in range(count):
            {body}
            out[row] = {result}
    else:
        for entry in range(count):
            row = rows[entry]
            {body}
            out[entry] = {result}
"""


def compile_link(value: Expression, predictors: Mapping[int, int]) -> tuple[Any, list[Known]]:
    """Return a C function of `SIGNATURE`, and the known arrays that it takes as `Arguments`.

    ``predictors`` numbers the leaves that depend on sites, by their `id`.
    """
    names: dict[int, str] = {}
    setup: list[str] = []
    body: list[str] = []
    calls: list[tuple[ps.ScalarOp, tuple[str, ...]]] = []
    parameters: list[Known] = []

    def operation(item: Expression) -> str:
        operands = [visit(child) for child in item.inputs]
        if type(item.op) in _OPERATORS:
            return f" {_OPERATORS[type(item.op)]} ".join(operands)
        if type(item.op) in _TEMPLATES:
            return _TEMPLATES[type(item.op)].format(*operands)
        calls.append((item.op, tuple(map(dtype_of, item.inputs))))
        return f"call{len(calls) - 1}({', '.join(operands)})"

    def parameter(item: Known) -> str:
        slot, varies = len(parameters), unbroadcast(current(item)).size != 1
        shape = value.shape
        spread = (lambda x: np.broadcast_to(x, shape)) if varies else unbroadcast
        parameters.append(lift(lambda x: np.asarray(spread(x), float), item))
        array = f"carray(pointer_to(table[{1 + 2 * slot}]), table[{2 + 2 * slot}], np.float64)"
        setup.append(f"known{slot} = {array}{'' if varies else '[0]'}")
        return f"known{slot}{'[row]' if varies else ''}"

    def visit(item: Value) -> str:
        if id(item) not in names:
            dtype = dtype_of(item)
            if isinstance(item, Expression):
                code = operation(item)
            elif id(item) in predictors:
                code = f"predictors[{predictors[id(item)]}, row]"
                code = code if dtype.startswith("float") else f"np.rint({code})"
            else:
                code = parameter(item)
            names[id(item)] = f"x{len(body)}"
            body.append(f"x{len(body)} = np.{dtype.replace('bool', 'bool_')}({code})")
        return names[id(item)]

    result = visit(value)
    source = _SOURCE.format(
        entries=1 + 2 * len(parameters),
        predictors=len(set(predictors.values())),
        parameters="; ".join(setup) or "pass",
        body="; ".join(body),
        result=result,
    )
    return _compile(source, tuple(calls)), parameters


@functools.lru_cache(maxsize=256)
def _compile(source: str, calls: tuple) -> Any:
    functions = {
        f"call{number}": _VECTORISED.get(type(op)) or jitted_scalar_op(op, dtypes)
        for number, (op, dtypes) in enumerate(calls)
    }
    return c_function(source, "link", functions)


def c_function(source: str, name: str, functions: dict[str, Any]) -> Any:
    """Compile generated source, which holds no text of the user's, to a function of `SIGNATURE`."""
    namespace = {"np": np, "carray": numba.carray, "pointer_to": pointer_to, **functions}
    exec(source, namespace)
    return numba.cfunc(SIGNATURE, error_model="numpy")(namespace[name])
