"""Lay a factor graph out for the kernel that holds any alphabet in vector lanes."""

import math

import numpy as np
from scipy import sparse

from pymc_strongrs.core.arrays import flat, group_by, padded_rows
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE, General, Link, Quadratic, Tables, arity
from pymc_strongrs.graph.table import Table
from pymc_strongrs.kernels import labels, splines
from pymc_strongrs.kernels.follower import Follower
from pymc_strongrs.kernels.labels import NEVER, Labels, Lookups, Rows, Sums
from pymc_strongrs.kernels.vector import PICK_OVERRUN

MAX_VALUES = 64
MAX_TERM = 1024.0  # nats; single precision resolves about 1e-4 of one at that size
MAX_ENTRIES = 2**26  # numbers in the look-ups


class LabelArrays(Follower):
    """The `Labels` of a graph without inputs. Make them with `label_arrays`."""

    kernel = labels

    def __init__(self, graph: FactorGraph, model: Labels) -> None:
        super().__init__(graph)
        self.model = model


def _floats(array: np.ndarray) -> np.ndarray:
    """Return an array in single precision, with room after it for a look-up to read."""
    return (
        np.append(array, np.zeros(PICK_OVERRUN))
        .astype(np.float32)[: array.size]
        .reshape(array.shape)
    )


def _features(table: Table, elements: np.ndarray, width: int) -> np.ndarray:
    values = np.minimum(np.arange(width), table.levels[0] - 1)
    return table.values[values, table.row[elements][:, None]].astype(float)


def _lookups(graph: FactorGraph, own_terms: np.ndarray) -> Lookups:
    """List each table element under each of its sites, with the table turned to have it first."""
    count, factors = len(graph.levels), graph.joint(Tables)
    most = max([1, *(len(factor.table.sites) - 1 for factor in factors)])
    tables, owners, bases, sizes, weights, others, offset = [], [], [], [], [], [], 0

    def add(
        site: np.ndarray, values: np.ndarray, row: np.ndarray, weight: np.ndarray, rest: list
    ) -> None:
        """``values`` has the shape (rows, the site's values, the other sites' values...)."""
        nonlocal offset
        listed = np.zeros((len(site), most, 2), np.int32) + np.array([count, 0])
        for place, other in enumerate(reversed(rest)):
            listed[:, place, 0] = other % (count + 1)
            listed[:, place, 1] = math.prod(values.shape[values.ndim - place :])
        tables.append(values)
        owners.append(site % (count + 1))
        bases.append(offset + row * math.prod(values.shape[1:]))
        sizes.append(np.full(len(site), math.prod(values.shape[2:])))
        weights.append(weight)
        others.append(listed)
        offset += values.size

    for factor in factors:
        table, weight = factor.table, factor.table.flat(factor.weight)
        for slot, site in enumerate(table.sites):
            rest = [*table.sites[:slot], *table.sites[slot + 1 :]]
            add(site, np.moveaxis(table.values, (-1, slot), (0, 1)), table.row, weight, rest)
    if own_terms.any():
        distinct, row = np.unique(own_terms, axis=0, return_inverse=True)
        add(np.arange(count), distinct, row, np.ones(count), [np.arange(count)])
    start, order = group_by(flat(owners, np.intp), count + 1)
    values = flat(tables, float)
    possible = values > IMPOSSIBLE
    return Lookups(
        start,
        flat(bases, np.intp)[order],
        flat(sizes, np.intp)[order],
        flat(weights, np.float32)[order],
        flat(others, np.int32).reshape(-1, most, 2)[order],
        _floats(np.where(possible, values, 0)),
        _floats(~possible if not possible.all() else np.zeros(0)),
    )


def _sums(graph: FactorGraph) -> tuple[Sums, np.ndarray, np.ndarray, float]:
    """Return the forms, their part in each site alone, the totals at 0 and the largest pull."""
    count, width = len(graph.levels), graph.width
    owners, places, features, matrices, totals = [], [], [], [], []
    own_terms, first, offset, largest = np.zeros((count, width, width)), 0, 0, 0.0
    for factor in graph.joint(Quadratic):
        padding = -len(factor.matrix) % 4
        matrix = np.pad(factor.scale * factor.matrix, (0, padding))
        entries, firsts = (
            [x.entries for x in factor.totals],
            np.cumsum([0, *map(len, factor.totals)]),
        )
        parts = list(zip(factor.totals, entries, firsts, strict=False))
        site = flat([x.table.sites[0][e.column] % (count + 1) for x, e, _ in parts], np.intp)
        total = flat([at + e.row for _, e, at in parts], np.intp)
        feature = np.concatenate(
            [_features(x.table, e.column, width) * e.data[:, None] for x, e, _ in parts]
        )
        numbers = np.arange(1, len(site) + 1), (site, np.arange(len(site)))
        listed, present = padded_rows(sparse.csr_array(numbers, shape=(count + 1, len(site))))
        listed, own = listed[:-1], feature[listed[:-1]] * (present[:-1, :, None] > 0)
        square = own.swapaxes(1, 2) @ matrix[total[listed][..., None], total[listed][:, None]] @ own
        own_terms += np.einsum("iaa->ia", square)[..., None] - 2 * square

        size = np.abs(feature).max(axis=1)
        pulls = np.abs(matrix) @ np.bincount(total, size, len(matrix))
        largest = max(largest, (pulls[total] * size).max(initial=0))
        owners.append(site)
        place = first + total, first, len(matrix), offset + total * len(matrix)
        places.append(np.column_stack(np.broadcast_arrays(*place)))
        features.append(feature)
        matrices.append(2 * matrix)
        totals.append(np.bincount(total, feature[:, 0].astype(np.float32), len(matrix)))
        first, offset = first + len(matrix), offset + matrix.size
    start, order = group_by(flat(owners, np.intp), count + 1)
    own_features = _floats(flat(features, float, width)[order])
    sums = Sums(start, flat(places, np.intp, 4)[order], own_features, flat(matrices, np.float32))
    return sums, own_terms, flat(totals, float), largest


def _rows(graph: FactorGraph, fitted: list[splines.Spline]) -> tuple[Rows, np.ndarray]:
    """Return the links, and each row's place in its spline at 0."""
    count, zeros = len(graph.levels), np.zeros(len(graph.levels) + 1, int)
    owners, columns, features, rows, weights, bases, pieces, places = [], [], [], [], [], [], [], []
    first_row = first_entry = first_piece = 0
    for number, (link, spline) in enumerate(zip(graph.joint(Link), fitted, strict=True)):
        [(_, totals)] = link.totals
        own, (kinds, coefficients, _) = totals.entries, spline.coefficients.shape
        start, order = group_by(own.column, len(totals.table.row))
        start = first_entry + start.astype(np.intp)
        whole = np.where((np.diff(start) == len(totals)).all(), number, -1)
        owners.append(totals.table.sites[0] % (count + 1))
        columns.append(
            np.column_stack(np.broadcast_arrays(start[:-1], start[1:], whole, coefficients - 1))
        )
        features.append(_features(totals.table, np.arange(len(totals.table.row)), graph.width))
        rows.append(first_row + own.row[order])
        weights.append((own.data / spline.width[own.row])[order])
        pieces.append(np.concatenate([spline.broken[:, None], spline.coefficients], axis=1))
        bases.append(first_piece + spline.kind * (pieces[-1].size // kinds))
        places.append((link.predictors(zeros)[0] - spline.low) / spline.width)
        first_row, first_entry = first_row + len(totals), start[-1]
        first_piece += pieces[-1].size
    start, order = group_by(flat(owners, np.intp), count + 1)
    aligned = labels.aligned_zeros((first_piece,)).view(np.float32)
    aligned[:] = flat(pieces, np.float32)
    layout = Rows(
        start,
        flat(columns, np.intp, 4)[order],
        _floats(flat(features, float, graph.width)[order]),
        flat(rows, np.uint32),
        flat(weights, np.float32),
        flat(bases, np.uint32),
        aligned,
        int(any(spline.broken.any() for spline in fitted)),
    )
    return layout, flat(places, float)


def _split(summands: np.ndarray) -> tuple[float, int]:
    possible = summands > IMPOSSIBLE
    return summands.sum(where=possible, dtype=float), int(np.count_nonzero(~possible))


def _fits(graph: FactorGraph) -> bool:
    """Tell whether each site occurs once in each summand, and the look-ups are of a fair size."""
    tables, links = [x.table for x in graph.joint(Tables)], graph.joint(Link)
    slots = sum(np.count_nonzero(sites >= 0) for table in tables for sites in table.sites)
    entries = sum(len(table.sites) * table.values.size for table in tables)
    entries += len(graph.levels) * graph.width**2 * bool(graph.joint(Quadratic))
    columns = [x.totals[0][1].table.sites[0] for x in links]
    return (
        not (graph.inputs or graph.joint(General))
        and 1 < graph.width <= MAX_VALUES
        and entries <= MAX_ENTRIES
        and graph.strides.indptr[-2] == slots
        and all(len(link.totals) == 1 for link in links)
        and all(len(np.unique(sites)) == len(sites) for sites in columns)
    )


def label_arrays(graph: FactorGraph) -> LabelArrays | None:
    """Return the arrays, or None if the graph does not suit the kernel or its precision."""
    if not _fits(graph):
        return None
    with np.errstate(all="ignore"):
        links = graph.joint(Link)
        fitted = [x for link in links if (x := splines.fit(link, graph.levels)) is not None]
        if len(fitted) < len(links):
            return None
        zeros, heated = np.zeros(len(graph.levels) + 1, int), set(graph.tempered_singles)
        single = graph.single_site_terms([x for x in graph.factors if x not in heated])
        tempered = np.nan_to_num(graph.single_site_terms(graph.tempered_singles), neginf=0)
        joint = [_split(x.summands(zeros)) for x in graph.factors if arity(x) > 1]
        link_sums = [_split(link.summands(zeros)) for link in links]
        # Only differences within a site need the lanes' precision.
        peaks = single.max(axis=1)
        constant = (
            sum(np.sum(x.summands(zeros)) for x in graph.factors if not arity(x)) + peaks.sum()
        )
        single = np.maximum(single - peaks[:, None], NEVER)
    sums, own_terms, totals, largest = _sums(graph)
    lookups, (rows, places) = _lookups(graph, own_terms), _rows(graph, fitted)
    sizes = [
        largest,
        np.abs(tempered).max(),
        np.abs(lookups.finite).max(initial=0) * np.abs(lookups.weight).max(initial=0),
    ]
    sizes += [np.abs(rows.pieces).max(initial=0)]
    if not (max(sizes) <= MAX_TERM and np.isfinite(constant)) or (
        len(lookups.broken) and (lookups.weight < 0).any()
    ):
        return None
    score = np.sum([(tempered[:, 0].sum(), 0), *joint], axis=0, dtype=float)
    arrays = _floats(single), _floats(tempered), lookups, sums, rows
    return LabelArrays(
        graph,
        Labels(
            graph.levels, *arrays, float(constant), score, totals, places, flat(link_sums, float, 2)
        ),
    )
