"""Keep a term that has no other shape as a PyTensor graph."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import graph_inputs, toposort

from pymc_strongrs.graph.factors import General
from pymc_strongrs.graph.latent import Latent
from pymc_strongrs.graph.parameters import Known, is_symbolic
from pymc_strongrs.lowering.forms import shape_of
from pymc_strongrs.lowering.interpret import Interpreter

MAX_EMBEDDED = 16  # elements; small constants, such as exponents, are worth compiling in


def to_general(
    graph: Variable, latents: Mapping[Variable, Latent], interpreter: Interpreter, obstacle: str
) -> General:
    """Cut a term's graph down to what the sites affect. The rest becomes its arguments."""
    affected = set(latents)
    variable = {var for var in graph_inputs([graph]) if not isinstance(var, Constant)}
    for node in toposort([graph]):
        for tainted in (affected, variable):
            if not tainted.isdisjoint(node.inputs):
                tainted.update(node.outputs)

    read, arguments, replacements, seen, pending = {}, {}, {}, set(), [graph]

    def flat_input(var: Variable, shape: tuple[int, ...]) -> Variable:
        flat = pt.vector(dtype=var.dtype)
        shaped = pt.specify_shape(flat.reshape(shape), var.type.shape) if shape else flat[0]
        replacements[var] = var.type.filter_variable(shaped)
        return flat

    while pending:
        if (var := pending.pop()) in seen:
            continue
        seen.add(var)
        is_dense = isinstance(var.type, pt.TensorType) and not hasattr(var.type, "format")
        if var in latents:
            read[flat_input(var, latents[var].shape)] = latents[var]
        elif var not in variable and np.prod(shape_of(interpreter.value(var))) <= MAX_EMBEDDED:
            continue
        elif var not in affected and (
            is_dense or (not var.owner and is_symbolic(interpreter.value(var)))
        ):
            value: Known = interpreter.value(var)
            arguments[flat_input(var, np.shape(value))] = np.ravel(value).astype(var.dtype)
        elif var.owner:
            pending.extend(var.owner.inputs)
        elif not isinstance(var, Constant):
            replacements[var] = var.type.make_constant(interpreter.value(var))

    output = pt.as_tensor(graph_replace(graph, replacements), allow_xtensor_conversion=True)
    return General(
        output, (*read, *arguments), tuple(read.values()), tuple(arguments.values()), obstacle
    )
