"""Split the sum of an abstract value's elements into pieces."""

import functools
import itertools
import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.scalar as ps

from pymc_strongrs.lowering.algebra import affine, compose, polynomial, times
from pymc_strongrs.lowering.blocks import split_background
from pymc_strongrs.lowering.forms import (
    Expression,
    Mapped,
    Value,
    has_sums,
    is_known,
    leaves,
    shape_of,
    tabulate,
)
from pymc_strongrs.lowering.links import compile_link
from pymc_strongrs.lowering.live import Guards, Known, Unsupported, current, is_live, lift
from pymc_strongrs.lowering.pieces import Arguments, Factors, Link, Piece
from pymc_strongrs.lowering.quadratic import bilinear
from pymc_strongrs.lowering.tables import Table, as_table, combine, compact, merge_sites


def collect(value: Value, weight: Known, shape: tuple[int, ...], guards: Guards) -> list[Piece]:
    """Return pieces that add up to ``sum(weight * value)``, with both broadcast to ``shape``."""
    if is_known(value):
        weight = _summed(weight, shape, shape_of(value))
        total = lift(lambda w, x: np.sum(np.where(w != 0, w * x, 0.0)), weight, value)
        return [Factors(Table((1,), (), np.zeros(1, int), lift(np.atleast_1d, total)), 1.0)]
    if isinstance(value, Table):
        return split_background(_factors(value.without_idle_sites(), weight, shape), guards)
    if isinstance(value, Mapped):
        weight = _summed(weight, shape, value.row.shape)
        inner, rows = shape_of(value.inner), current(value.matrix).shape[0]

        def pull_back(outer: np.ndarray, matrix: np.ndarray) -> np.ndarray:
            outer = np.broadcast_to(outer, value.row.shape).ravel()
            return (np.bincount(value.row.ravel(), outer, rows) @ matrix).reshape(inner)

        weight = lift(pull_back, weight, value.matrix)
        return collect(value.inner, weight if is_live(weight) else compact(weight), inner, guards)
    try:
        return [
            piece
            for atoms, coefficient in polynomial(value).items()
            for piece in _monomial(atoms, times(weight, coefficient), shape, guards)
        ]
    except Unsupported:
        if value in (atoms[0] for atoms in polynomial(value) if len(atoms) == 1):
            raise
        return _nonlinear(value, weight, shape, guards)


def _summed(weight: Known, shape: tuple[int, ...], kept: tuple[int, ...]) -> Known:
    """Add up the weights of elements that are copies of one, along axes where ``kept`` is 1."""
    kept = (1,) * (len(shape) - len(kept)) + kept
    axes = tuple(axis for axis, length in enumerate(shape) if kept[axis] != length)
    if not axes:
        return weight
    if np.size(current(weight)) == 1:
        return times(weight, float(math.prod(shape[axis] for axis in axes)))
    return lift(lambda w: np.broadcast_to(w, shape).sum(axes, keepdims=True), weight)


def _factors(table: Table, weight: Known, shape: tuple[int, ...]) -> Factors:
    kept = np.broadcast_shapes(table.row.shape, *(sites.shape for sites in table.sites))
    kept = tuple(own if length else 0 for own, length in zip(kept, shape, strict=True))
    weight, table = _summed(weight, shape, kept), replace(table, shape=kept)
    uniform = np.size(current(weight)) == 1
    weight = lift(lambda w: np.ravel(w) if uniform else table.flat(w), weight)
    used: slice | np.ndarray = slice(None)
    if not is_live(weight) and not weight.all():
        used = np.flatnonzero(weight)
        weight = weight[used]
    row = table.flat(table.row)[used]
    sites = tuple(table.flat(own)[used] for own in table.sites)
    return Factors(Table(row.shape, sites, row, table.values), weight)


def _multiply(*factors: np.ndarray) -> np.ndarray:
    return functools.reduce(np.multiply, factors[1:], factors[0].astype(float, copy=False))


def _by_site(tables: list[Table]) -> tuple[Table, ...]:
    """Multiply the tables that read the same sites. Equal products share their values."""
    groups: dict[tuple[int, ...], list[Table]] = {}
    for table, places in zip(tables, merge_sites(tables)[2], strict=True):
        groups.setdefault(tuple(places), []).append(table)
    shared: dict[tuple[int, ...], Known] = {}
    products = []
    for group in groups.values():
        product = group[0] if len(group) == 1 else combine(_multiply, group, 4096)
        if all(table.row is product.row for table in group):
            key = tuple(id(table.values) for table in group)
            product = replace(product, values=shared.setdefault(key, product.values))
        products.append(product)
    return tuple(products)


def _monomial(
    atoms: tuple[Value, ...], weight: Known, shape: tuple[int, ...], guards: Guards
) -> list[Piece]:
    if not atoms:
        return collect(1.0, weight, shape, guards)
    if len(atoms) == 1:
        if isinstance(atoms[0], Expression):
            return _nonlinear(atoms[0], weight, shape, guards)
        return collect(atoms[0], weight, shape, guards)
    if not any(map(has_sums, atoms)):
        tables = [tabulate(atom, 4096) for atom in atoms]
        try:
            return collect(combine(_multiply, tables, 4096), weight, shape, guards)
        except Unsupported:
            atoms = _by_site(tables)  # with long alphabets, a quadratic form can still serve
    if len(atoms) != 2:
        raise Unsupported("a product is neither a table nor a quadratic form")
    left = affine(atoms[0], shape)
    right = left if atoms[1] is atoms[0] else affine(atoms[1], shape)
    pieces = bilinear(left[1], right[1], weight, shape)
    # (a + A s)(b + B s) is A s B s + a (b + B s) + b (a + A s) - a b.
    offsets = [lift(np.reshape, offset, shape) for offset, _ in (left, right)]
    for offset, other in zip(offsets, atoms[::-1], strict=True):
        if is_live(offset) or offset.any():
            pieces += collect(other, times(weight, offset), shape, guards)
    return pieces + collect(times(*offsets), times(weight, -1.0), shape, guards)


def _nonlinear(
    value: Expression, weight: Known, shape: tuple[int, ...], guards: Guards
) -> list[Piece]:
    """Tabulate an expression if each element has few sites, or else compile it as a link."""
    limit = 4096
    if has_sums(value):
        # A table is rebuilt whole at each refresh, and a link is not.
        limit = 16 if _changes(value) else 256
    try:
        table = tabulate(value, limit)
    except Unsupported:
        return [_link(value, weight, shape, guards)]
    return collect(table, weight, shape, guards)


def _changes(value: Value) -> bool:
    return any(
        is_live(leaf.matrix) or _changes(leaf.inner)
        if isinstance(leaf, Mapped)
        else is_live(as_table(leaf).values if isinstance(leaf, Table) else leaf)
        for leaf in leaves(value)
    )


def _identity(leaf: Any) -> Hashable:
    sources = (leaf.values,) if isinstance(leaf, Table) else (leaf.matrix, leaf.inner)
    indices = [leaf.row, *getattr(leaf, "sites", ())]
    return *map(id, sources), *((index.shape, index.tobytes()) for index in indices)


def _link(value: Expression, weight: Known, shape: tuple[int, ...], guards: Guards) -> Link:
    weight, shape = _summed(weight, shape, value.shape), value.shape
    if not (isinstance(weight, float) and weight == 1):
        weighted = Expression(shape, ps.mul, (weight, value), "float64")
        counts = lift(np.not_equal, weight, 0)
        value = Expression(shape, ps.switch, (counts, weighted, np.zeros(())), "float64")
    # Indexing copies a predictor, and all the copies that hold the same rows are one.
    numbers: dict[Hashable, int] = {}
    predictors: dict[int, int] = {}
    offsets: list[Known] = []
    parts = []
    for leaf in itertools.filterfalse(is_known, leaves(value)):
        predictor = predictors[id(leaf)] = numbers.setdefault(_identity(leaf), len(numbers))
        if predictor < len(offsets):
            continue
        offset, own_parts = affine(leaf, shape)
        offsets.append(offset)
        for part in own_parts:
            if not guards.hold(lambda x: np.isfinite(x).all(), part.table.values):
                raise Unsupported("an infinite value enters a linear predictor")
            parts.append((predictor, compose(part.outer, part.inner), part.table))
    function, parameters = compile_link(value, predictors)
    arguments = lift(Arguments, math.prod(shape), *parameters)
    return Link(function, arguments, lift(lambda *rows: np.stack(rows), *offsets), tuple(parts))
