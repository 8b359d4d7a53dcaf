"""Arrange pieces as the arrays of the kernel for any alphabet."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pymc_strongrs.kernels.couplings import group_by
from pymc_strongrs.kernels.problem import FactorLayout, LinkLayout, Problem, QuadraticLayout
from pymc_strongrs.kernels.vector import kernel
from pymc_strongrs.lowering.live import Known, current, is_live, lift
from pymc_strongrs.lowering.pieces import Factors, General, Link, Piece, Quadratic
from pymc_strongrs.lowering.sites import Block
from pymc_strongrs.lowering.tables import NO_SITE, Table


def site_levels(blocks: Sequence[Block]) -> np.ndarray:
    """Return the number of values of every site."""
    counts = [len(block.alphabet) for block in blocks]
    return np.repeat(counts, [block.default.size for block in blocks]).astype(np.int32)


def _joined(arrays: Sequence[Any], dtype: Any, width: int | None = None) -> np.ndarray:
    """Concatenate flat arrays, or rows of ``width`` numbers, of which there may be none."""
    flat = [np.ravel(array) for array in arrays] or [np.zeros(0)]
    joined = np.ascontiguousarray(flat[0] if len(flat) == 1 else np.concatenate(flat), dtype)
    joined = joined if joined.flags.writeable else joined.copy()
    return joined if width is None else joined.reshape(-1, width)


def _numbers(*arrays: Any) -> np.ndarray:
    return _joined(arrays, float)


@kernel
def _add_unary(
    unary: np.ndarray, sites: np.ndarray, row: np.ndarray, values: np.ndarray, weight: np.ndarray
) -> None:
    for value in range(len(values)):
        for element in range(len(sites)):
            term = values[value, row[element]] * weight[element if len(weight) > 1 else 0]
            unary[sites[element], value] += term if term > -np.inf else -np.inf


def single_site_terms(pieces: Sequence[Piece], levels: np.ndarray) -> tuple[Known, Known]:
    """Return the sum of the constant pieces, and that of the single-site ones as a table."""
    factors = [piece for piece in pieces if isinstance(piece, Factors)]
    constants = [piece for piece in factors if not piece.table.sites]
    singles = [piece for piece in factors if len(piece.table.sites) == 1]
    fixed = [piece for piece in singles if not is_live(piece.table.values, piece.weight)]
    singles = [piece for piece in singles if is_live(piece.table.values, piece.weight)]
    width = levels.max(initial=1)
    blank = np.where(np.arange(width) < np.append(levels, 1)[:, None], 0.0, -np.inf)

    def added(unary: Known, chosen: list[Factors]) -> Known:
        sites = [_joined([piece.table.sites[0] % len(blank)], np.uint32) for piece in chosen]
        rows = [_joined([piece.table.row], np.uint32) for piece in chosen]

        def add(result: np.ndarray, *numbers: np.ndarray) -> np.ndarray:
            result = result.copy()
            for site, row, values, weight in zip(
                sites, rows, numbers[::2], numbers[1::2], strict=True
            ):
                _add_unary(
                    result, site, row, _numbers(values).reshape(values.shape), _numbers(weight)
                )
            return result

        return lift(add, unary, *numbers_of(chosen))

    def total(*numbers: np.ndarray) -> float:
        terms = zip(constants, numbers[::2], numbers[1::2], strict=True)
        return float(sum(np.sum(weight * values[p.table.row]) for p, values, weight in terms))

    def numbers_of(chosen: list[Factors]) -> list[Known]:
        return [number for piece in chosen for number in (piece.table.values, piece.weight)]

    return lift(total, *numbers_of(constants)), added(added(blank, fixed), singles)


def _factors(pieces: list[Factors], sites: int) -> tuple[FactorLayout, Known, Known]:
    owners, numbers, strides, bases, offset, count = [], [], [], [], 0, 0
    for piece in pieces:
        table = piece.table
        own = [slot % (sites + 1) for slot in table.sites]
        steps = [math.prod(table.levels[slot + 1 :]) for slot in range(len(own))]
        for slot, site in enumerate(own):
            # A site that occurs twice in a factor is listed once, with both strides.
            stride = np.dot(steps, [other == site for other in own])
            [kept] = np.nonzero(np.all([site != sites, *(o != site for o in own[:slot])], axis=0))
            owners.append(site[kept])
            numbers.append(kept + count)
            strides.append(stride[kept])
        bases.append(offset + table.row * math.prod(table.levels))
        offset, count = offset + current(table.values).size, count + len(table.row)
    start, order = group_by(_joined(owners, np.intp), sites + 1)
    layout = FactorLayout(
        start,
        _joined(numbers, np.uint32)[order],
        _joined(strides, np.int32)[order],
        _joined(bases, np.uint32),
    )
    tables = [lift(np.moveaxis, piece.table.values, -1, 0) for piece in pieces]
    weights = [lift(np.broadcast_to, piece.weight, piece.table.shape) for piece in pieces]
    return layout, lift(_numbers, *tables), lift(_numbers, *weights)


def _features(table: Table, columns: Any, scale: Known, width: int) -> Known:
    """Return some elements of a single-site table, scaled, as rows of ``width`` values."""
    values, row = np.minimum(np.arange(width), table.levels[0] - 1), table.row[columns][:, None]
    return lift(lambda x, weight: x[values, row] * np.reshape(weight, (-1, 1)), table.values, scale)


def _quadratics(pieces: list[Quadratic], sites: int, width: int) -> tuple[Known, Known, Known]:
    owners, totals, features, blocks, first, offset = [], [], [], [], 0, 0
    for form, piece in enumerate(pieces):
        size = len(current(piece.matrix))
        blocks.append([(form, first, size, offset + row * size) for row in range(size)])
        for part in piece.parts:
            total = columns = np.arange(part.width)
            scale: Known = 1.0
            if part.inner is not None:
                total, columns = _pattern(part.inner)
                scale = lift(lambda m, at=(total, columns): m[at], part.inner)
            owners.append(part.table.sites[0][columns] % (sites + 1))
            totals.append(first + total)
            features.append(_features(part.table, columns, scale, width))
            first += part.width
        offset += size**2
    start, order = group_by(_joined(owners, np.intp), sites + 1)
    fixed = (
        start,
        _joined(totals, np.int32)[order],
        order.astype(np.int32),
        _joined(blocks, np.int64, 4),
    )
    return (
        lift(QuadraticLayout, *fixed, lift(_numbers, *(piece.matrix for piece in pieces))),
        lift(lambda *rows: _joined(rows, float, width), *features),
        lift(_numbers, *(piece.scale for piece in pieces)),
    )


def _pattern(matrix: Known) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of a small matrix that can ever be nonzero."""
    if matrix is current(matrix):
        return matrix.nonzero()
    rows, columns = np.indices(current(matrix).shape)
    return rows.ravel(), columns.ravel()


def _link_layout(pieces: list[Link], sites: int, *matrices: Any) -> LinkLayout:
    """Give each site, for each link, the rows that it touches and its weights on those rows."""
    remaining = iter(matrices)
    owners, columns, rows, parts, weights, links = [], [], [], [], [], []
    feature = first_row = first_part = first_weight = first_predictor = first_value = 0
    for link, piece in enumerate(pieces):
        predictors, length = current(piece.offsets).shape
        own = [next(remaining) for _ in piece.parts]
        own = [sparse.eye_array(length) if matrix is None else matrix for matrix in own]
        stacked = sparse.hstack([sparse.csc_array(matrix) for matrix in own], "csc")
        stacked.sum_duplicates()
        site = np.concatenate([table.sites[0] % (sites + 1) for _, _, table in piece.parts])
        predictor = np.concatenate([np.full(table.shape, p) for p, _, table in piece.parts])
        part_start, order = group_by(site, sites + 1)
        stacked, site = stacked[:, order], site[order]

        part = np.repeat(np.arange(len(site)), np.diff(stacked.indptr))
        touched, place = np.unique(site[part] * length + stacked.indices, return_inverse=True)
        row_start = np.searchsorted(touched, np.arange(sites + 2) * length)
        counts = np.diff(row_start)
        weight_start = np.append(0, np.cumsum(counts[site]))
        weights.append(np.zeros(weight_start[-1]))
        weights[-1][weight_start[part] + place - row_start[site[part]]] = stacked.data

        [active] = np.nonzero(counts)
        owners.append(active)
        spans = (
            first_part + part_start[active].astype(int),
            first_part + part_start[active + 1].astype(int),
        )
        entries = np.full(len(active), link), first_row + row_start[active], counts[active], *spans
        columns.append(np.column_stack(entries))
        rows.append(touched % max(length, 1))
        parts.append(
            np.column_stack([predictor[order], feature + order, first_weight + weight_start[:-1]])
        )
        links.append((predictors, length, first_predictor, first_value))
        feature, first_part = feature + len(site), first_part + len(site)
        first_row, first_weight = first_row + len(touched), first_weight + weight_start[-1]
        first_predictor, first_value = first_predictor + predictors * length, first_value + length
    start, order = group_by(_joined(owners, np.intp), sites + 1)
    return LinkLayout(
        start,
        _joined(columns, np.int64, 5)[order],
        _joined(rows, np.int32),
        _joined(parts, np.int64, 3),
        _joined(weights, float),
        _joined(links, np.int64, 4),
    )


def _clusters(tables: list[Table], sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the connected sets of two or more sites that some tables join."""
    ends = [(t.sites[0], other) for t in tables for other in t.sites[1:]]
    one, other = (_joined([pair[end] for pair in ends], np.intp) for end in range(2))
    real = (one != NO_SITE) & (other != NO_SITE)
    graph = sparse.coo_array((real[real], (one[real], other[real])), shape=(sites, sites))
    label = (
        csgraph.connected_components(graph, directed=False)[1] if real.any() else np.arange(sites)
    )
    [members] = np.nonzero(np.bincount(label)[label] > 1)
    distinct, number = np.unique(label[members], return_inverse=True)
    start, order = group_by(number, len(distinct))
    return start, members[order]


def _calls(pieces: Sequence[Link | General]) -> Known:
    functions = [piece.function.address for piece in pieces]

    def addresses(*arguments: Any) -> np.ndarray:
        return _joined(
            [(f, a.address) for f, a in zip(functions, arguments, strict=True)], np.intp, 2
        )

    return lift(addresses, *(piece.arguments for piece in pieces))


def lay_out(pieces: Sequence[Piece], blocks: Sequence[Block], exchanges: bool) -> Known:
    """Return the `Problem`. It holds addresses of arrays that only ``pieces`` keeps alive."""
    levels = site_levels(blocks)
    sites, width = len(levels), int(levels.max(initial=1))
    factors = [p for p in pieces if isinstance(p, Factors) and len(p.table.sites) > 1]
    quadratics = [piece for piece in pieces if isinstance(piece, Quadratic)]
    links = [piece for piece in pieces if isinstance(piece, Link)]
    general = [piece for piece in pieces if isinstance(piece, General)]
    link_parts = [part for piece in links for part in piece.parts]

    # Relabelling helps only where sites interact: each variable, and all of them together.
    groups = [
        (b.span.start, b.span.stop) for b in blocks if len(b.alphabet) > 1 and b.default.size > 1
    ]
    if len(blocks) > 1 and levels.min(initial=width) == width > 1:
        groups.append((0, sites))
    interacts = bool(factors or quadratics or links or general)
    return lift(
        Problem,
        levels,
        width,
        _joined(groups if interacts else [], np.int64, 2),
        exchanges,
        *_clusters([piece.table for piece in factors if piece.forbids], sites),
        False,
        *single_site_terms(pieces, levels),
        *_factors(factors, sites),
        *_quadratics(quadratics, sites, width),
        lift(lambda *m: _link_layout(links, sites, *m), *(matrix for _, matrix, _ in link_parts)),
        lift(
            lambda *rows: _joined(rows, float, width),
            *(_features(table, slice(None), 1.0, width) for _, _, table in link_parts),
        ),
        lift(_numbers, *(piece.offsets for piece in links)),
        _calls(links),
        np.array([piece.reads for piece in general], bool).reshape(len(general), sites),
        _calls(general),
    )
