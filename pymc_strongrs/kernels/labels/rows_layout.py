"""Lay out links for the kernel of `labels`."""

import numpy as np

from pymc_strongrs.core.arrays import flat, group_by
from pymc_strongrs.graph import series
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import Link
from pymc_strongrs.graph.gates import Gated, gated
from pymc_strongrs.kernels.ising import aligned_zeros
from pymc_strongrs.kernels.labels import splines
from pymc_strongrs.kernels.labels.arrays import Rows
from pymc_strongrs.kernels.labels.features import as_rows, features_of, floats

MAX_RUN = 64  # rows that are summed in single precision


def _fitted(link: Link, graph: FactorGraph) -> tuple[Gated, splines.Spline] | None:
    """Return a link's spline, if it has one and no site has two columns in it."""
    if not link.offsets.size or (own := gated(link, graph.levels)) is None:
        return None
    sites = flat([totals.table.sites[0] for _, totals in own.link.totals], np.intp)
    if len(np.unique(sites)) < len(sites) or not np.append(graph.discrete, True)[own.site].all():
        return None
    spline = splines.fit(own.link, graph.levels, series.OVERSHOOT * graph.is_continuous)
    return None if spline is None else (own, spline)


def _columns(graph: FactorGraph, own: Gated, spline: splines.Spline) -> tuple[np.ndarray, ...]:
    """Return the columns' groups, values and features, and the entries' columns, rows, weights."""
    count, parts = len(graph.levels), [(x.table, x.entries) for _, x in own.link.totals]
    site = flat([table.sites[0] for table, _ in parts], np.intp)
    features = np.concatenate(
        [features_of(x, np.arange(len(x.row)), graph.width) for x, _ in parts]
    )
    # Evenly spaced values become whole numbers, whose steps add up without rounding.
    gaps = np.diff(np.sort(features), prepend=-np.inf)
    gap = np.where(gaps > 2.0**-6 * np.ptp(features, axis=1)[:, None], gaps, np.inf).min(axis=1)
    gap = np.where(gap < np.inf, gap, 1.0)
    features = as_rows(graph, site, (features - features[:, :1]) / gap[:, None])

    firsts = np.cumsum([0, *(len(table.row) for table, _ in parts)])
    column = flat([at + e.column for (_, e), at in zip(parts, firsts, strict=False)], np.intp)
    row = flat([e.row for _, e in parts], np.intp)
    weight = flat([e.data for _, e in parts], float) * gap[column] / spline.width[row]

    # A column for the rows that each value of a site opens, and last one for the whole link.
    [closable] = np.nonzero(own.site >= 0)
    codes = own.site[closable] * graph.width + own.value[closable]
    codes, opener = np.unique(codes, return_inverse=True)
    every = np.arange(len(own.site))
    column = np.concatenate([column, len(site) + opener, every * 0 + len(site) + len(codes)])
    row = np.concatenate([row, closable, every])
    return (
        np.concatenate([2 * (site % (count + 1)), 2 * (codes // graph.width) + 1, [2 * count + 1]]),
        np.concatenate([site * 0 - 1, codes % graph.width, [-1]]),
        np.pad(features, ((0, len(codes) + 1), (0, 0))),
        column,
        row,
        np.pad(np.rint(weight * 2.0**spline.bits), (0, len(row) - len(weight))),
    )


def link_rows(graph: FactorGraph) -> tuple[Rows, np.ndarray] | None:
    """Return the links and their predictors while all sites have value 0, if all have splines."""
    groups, columns, features, runs, rows, weights = [], [], [], [], [], []
    bases, gates, links, places, tables = [], [], [], [], list[np.ndarray]()
    count, first_row, first_entry, first_run = len(graph.levels), 0, 0, 0
    for number, link in enumerate(graph.joint(Link)):
        if (found := _fitted(link, graph)) is None:
            return None
        own, spline = found
        group, value, feature, column, row, weight = _columns(graph, own, spline)
        # Rows of one kind lie together, and every column visits them in order.
        by_kind = np.argsort(spline.kind, kind="stable")
        row, kind = np.argsort(by_kind)[row], spline.kind[by_kind]
        order = group_by(row, len(kind))[1]
        start, within = group_by(column[order], len(group))
        order = order[within]
        row, position = row[order], np.arange(len(row)) - start[column[order]]
        [run] = np.nonzero((position % MAX_RUN == 0) | (np.diff(kind[row], prepend=0) != 0))
        spans = first_run + np.searchsorted(run, start)

        groups.append(group)
        columns.append(np.column_stack([spans[:-1], spans[1:], value * 0 + number, value]))
        features.append(feature)
        runs.append(first_entry + run)
        rows.append(first_row + row)
        weights.append(weight[order])
        bases.append(sum(map(np.size, tables)) + kind * spline.table[0].size)
        gates.append(np.column_stack([own.site % (count + 1), own.value])[by_kind])
        tables.append(spline.table)
        _, terms, pieces = spline.table.shape
        has_gates, is_full = own.site.max() >= 0, (np.diff(start) == len(kind)).all()
        flags = spline.table[:, :2].any(), has_gates, is_full and not has_gates
        links.append([terms - 3, spline.bits, pieces, *flags])
        [predictor] = own.link.predictors(np.zeros(count + 1, int))
        places.append(np.rint((predictor - spline.low) / spline.width * 2.0**spline.bits)[by_kind])
        first_row, first_entry = first_row + len(kind), first_entry + len(row)
        first_run += len(run)

    start, order = group_by(flat(groups, np.intp), 2 * count + 2)
    aligned = aligned_zeros((sum(map(np.size, tables)),)).view(np.float32)
    aligned[:] = flat(tables, np.float32)
    layout = Rows(
        start,
        flat(columns, np.intp, 4)[order],
        floats(flat(features, float, graph.width)[order]),
        flat([*runs, first_entry], np.uint32),
        flat(rows, np.uint32),
        flat(weights, np.float32),
        flat(bases, np.uint32),
        flat(gates, np.int32, 2),
        aligned,
        flat(links, np.int32, 6),
    )
    return layout, flat(places, np.int32)
