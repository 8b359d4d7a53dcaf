"""Read an elementwise expression as a formula of linear predictors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pytensor.scalar as ps

from pymc_strongrs.graph.factors import Link, Operation, Totals
from pymc_strongrs.graph.parameters import Known, unbroadcast
from pymc_strongrs.graph.table import Table
from pymc_strongrs.lowering.algebra import affine
from pymc_strongrs.lowering.findings import Findings, Unsupported
from pymc_strongrs.lowering.forms import Expression, Value, dtype_of, is_known, leaves


def _identity(leaf: Any) -> Hashable:
    """Indexing copies a predictor, and all the copies that hold the same rows are one."""
    sources = (leaf.values,) if isinstance(leaf, Table) else (leaf.matrix, leaf.inner)
    indices = [leaf.row, *getattr(leaf, "sites", ())]
    return *map(id, sources), *((index.shape, index.tobytes()) for index in indices)


def to_link(value: Expression, weight: Known, findings: Findings) -> Link:
    """Return ``sum(weight * value)`` as a link."""
    shape = value.shape
    if not (isinstance(weight, float) and weight == 1):
        weighted = Expression(shape, ps.mul, (weight, value), "float64")
        value = Expression(shape, ps.switch, (weight != 0, weighted, np.zeros(())), "float64")

    numbers: dict[Hashable, int] = {}
    offsets: list[Known] = []
    totals: list[tuple[int, Totals]] = []
    for leaf in leaves(value):
        if not is_known(leaf) and numbers.setdefault(_identity(leaf), len(numbers)) == len(offsets):
            offset, parts = affine(leaf, shape)
            if not all(findings.assume(np.all(np.isfinite(p.totals.table.values))) for p in parts):
                raise Unsupported("an infinite value enters a linear predictor")
            totals += [(len(offsets), part.whole()) for part in parts]
            offsets.append(offset)
    known = list(filter(is_known, leaves(value)))
    places = {id(leaf): len(offsets) + place for place, leaf in enumerate(known)}
    formula: list[Operation] = []

    def add(op: ps.ScalarOp, operands: tuple[int, ...], dtype: str) -> int:
        formula.append(Operation(op, operands, dtype))
        return len(offsets) + len(known) + len(formula) - 1

    def visit(item: Value) -> int:
        if id(item) not in places:
            dtype = dtype_of(item)
            if isinstance(item, Expression):
                place = add(item.op, tuple(map(visit, item.inputs)), dtype)
            else:
                place = numbers[_identity(item)]
                if not dtype.startswith("float"):
                    place = add(ps.round_half_to_even, (place,), "float64")
                place = add(ps.Cast(ps.get_scalar_type(dtype)), (place,), dtype)
            places[id(item)] = place
        return places[id(item)]

    visit(value)
    stored = map(unbroadcast, known)
    arguments = [np.ravel(x if x.size == 1 else np.broadcast_to(x, shape)) for x in stored]
    return Link(tuple(formula), tuple(arguments), np.stack(offsets), tuple(totals))
