"""The general route: one term, compiled whole, and called from inside the compiled sweep."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import graph_inputs, toposort

from pymc_strongrs.core.private_api import jitted_graph
from pymc_strongrs.core.structure import structure_key
from pymc_strongrs.lowering.forms import shape_of
from pymc_strongrs.lowering.interpret import Interpreter
from pymc_strongrs.lowering.links import c_function
from pymc_strongrs.lowering.live import current, fixed, lift
from pymc_strongrs.lowering.pieces import Arguments, General
from pymc_strongrs.lowering.sites import Block

_SOURCE = """
def term(table_address, state_address, out_address, unused_rows, unused_count):
    table = carray(pointer_to(table_address), {entries}, np.intp)
    result = graph(carray(pointer_to(state_address), table[0], np.int32), {arguments})[0]
    out = carray(pointer_to(out_address), 2, np.float64)
    out[0], out[1] = result[0], result[1]
"""
_compiled: LRUCache = LRUCache(maxsize=32)


def _with_type(tensor: Variable, like: Variable) -> Variable:
    tensor = pt.specify_shape(tensor, like.type.shape) if like.type.ndim else tensor
    return like.type.filter_variable(tensor)


def compile_general(
    graph: Variable, blocks: Mapping[Variable, Block], interpreter: Interpreter, sites: int
) -> General:
    """Compile a term. What no site affects is computed outside, once for each refresh."""
    state = pt.vector("state", dtype="int32")
    reads = np.zeros(sites, bool)
    replacements: dict[Variable, Variable] = {}
    affected, variable = (
        set(blocks),
        {v for v in graph_inputs([graph]) if not isinstance(v, Constant)},
    )
    for node, tainted in itertools.product(toposort([graph]), (affected, variable)):
        if not tainted.isdisjoint(node.inputs):
            tainted.update(node.outputs)

    inputs, arrays, seen, pending = [], [], set(), [graph]
    while pending:
        if (var := pending.pop()) in seen:
            continue
        seen.add(var)
        if var in blocks:
            block = blocks[var]
            reads[block.span] = True
            values = pt.constant(block.alphabet.astype(var.dtype))[state[block.span]]
            replacements[var] = _with_type(values.reshape(block.shape), var)
        elif var not in variable and np.prod(shape_of(interpreter.value(var))) <= 16:
            continue  # small constants, such as exponents, are worth compiling in
        elif (
            var not in affected
            and isinstance(var.type, pt.TensorType)
            and not hasattr(var.type, "format")
        ):
            arrays.append(lift(np.asarray, interpreter.value(var), var.dtype))
            inputs.append(pt.vector(dtype=var.dtype))
            replacements[var] = _with_type(inputs[-1].reshape(current(arrays[-1]).shape), var)
        elif var.owner:
            pending.extend(var.owner.inputs)
        elif not isinstance(var, Constant):
            replacements[var] = var.type.make_constant(fixed(interpreter.value(var), var.name))

    elements = pt.as_tensor(graph_replace(graph, replacements), allow_xtensor_conversion=True)
    possible = elements > -np.inf
    output = pt.stack([pt.switch(possible, elements, 0).sum(), (~possible).sum()]).astype("float64")
    key = structure_key([state, *inputs, output])[0]
    function = _compiled.get(key) or _compile(state, inputs, output)
    if key is not None:
        _compiled[key] = function
    return General(function, lift(Arguments, sites, *arrays), reads)


def _compile(state: Variable, inputs: list[Variable], output: Variable) -> Any:
    arguments = ", ".join(
        f"carray(pointer_to(table[{1 + 2 * slot}]), table[{2 + 2 * slot}], "
        f"np.{var.dtype.replace('bool', 'bool_')})"
        for slot, var in enumerate(inputs)
    )
    source = _SOURCE.format(entries=1 + 2 * len(inputs), arguments=arguments)
    return c_function(source, "term", {"graph": jitted_graph([state, *inputs], output)})
