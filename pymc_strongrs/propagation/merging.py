"""Merge tables, so that how a model was written puts no short loops in its graph.

A loop of few states becomes one table. Elsewhere, a table joins one that has all of its sites.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph, Term
from pymc_strongrs.graph.factors import IMPOSSIBLE, Tables
from pymc_strongrs.propagation.block import MAX_ENTRIES, MAX_STATES, Unsupported


class Merged(NamedTuple):
    """Tables on distinct sites. In each one's run of ``logs``, its first site changes fastest."""

    members: sparse.csr_array  # (tables, sites)
    offsets: np.ndarray
    logs: np.ndarray
    is_forest: bool  # if so, the tables are listed from the leaves to the roots


@numba.njit(cache=True)
def _loops(start: np.ndarray, neighbours: np.ndarray, elements: int) -> np.ndarray:
    """Label the sets of elements that no single site cuts apart, leaves first (Tarjan).

    The graph's nodes are the elements, then the sites.
    """
    nodes = len(start) - 1
    label, cursor = np.full(elements, -1), start[:-1].copy()
    depth, lowest = np.full(nodes, -1), np.zeros(nodes, np.int64)
    path, waiting = np.empty(nodes, np.int64), np.empty(elements, np.int64)
    labels = count = 0
    for root in range(elements, nodes):
        if depth[root] >= 0:
            continue
        top = depth[root] = 0
        path[0] = root
        while top >= 0:
            node = path[top]
            if cursor[node] < start[node + 1]:
                other = neighbours[cursor[node]]
                cursor[node] += 1
                if depth[other] >= 0:
                    lowest[node] = min(lowest[node], depth[other])
                    continue
                top += 1
                path[top], depth[other], lowest[other] = other, top, top
                if other < elements:
                    waiting[count] = other
                    count += 1
                continue
            top -= 1
            if top >= 0:
                lowest[path[top]] = min(lowest[path[top]], lowest[node])
            if node < elements and lowest[node] >= top:
                while label[node] < 0:
                    count -= 1
                    label[waiting[count]] = labels
                labels += 1
    for element in range(elements):
        if label[element] < 0:  # it has no site
            label[element] = labels
    return label


@numba.njit(cache=True)
def _hosts(start: np.ndarray, sites: np.ndarray, at: np.ndarray, readers: np.ndarray) -> np.ndarray:
    """Find the first set that has all of each set's sites. The sets are distinct, largest first."""
    host = np.arange(len(start) - 1)
    for own in range(len(host)):
        size = start[own + 1] - start[own]
        if size == 0:
            continue
        for place in range(at[sites[start[own]]], at[sites[start[own]] + 1]):
            other, found = readers[place], 0
            if start[other + 1] - start[other] <= size:
                break
            for slot in range(start[other], start[other + 1]):
                if found < size and sites[slot] == sites[start[own] + found]:
                    found += 1
            if found == size:
                host[own] = other
                break
    return host


@numba.njit(cache=True)
def _add_up(elements: tuple, tables: tuple, levels: np.ndarray, logs: np.ndarray) -> None:
    start, sites, strides, first, weight, values, group = elements
    table_start, table_sites, offsets = tables
    state = np.zeros(len(levels), np.int64)
    for element in range(len(group)):
        table = group[element]
        for entry in range(offsets[table], offsets[table + 1]):
            place = first[element]
            for slot in range(start[element], start[element + 1]):
                place += strides[slot] * state[sites[slot]]
            if weight[element] != 0:
                term = weight[element] * values[place]
                logs[entry] += term if term > IMPOSSIBLE else IMPOSSIBLE
            for slot in range(table_start[table], table_start[table + 1]):
                site = table_sites[slot]
                state[site] += 1
                if state[site] < levels[site]:
                    break
                state[site] = 0


def _united(label: np.ndarray, members: sparse.csr_array) -> sparse.csr_array:
    adding = sparse.csr_array((np.ones(len(label), bool), (label, np.arange(len(label)))))
    united = adding @ members
    united.sort_indices()
    return united


def _groups(members: sparse.csr_array, graph: FactorGraph) -> tuple[np.ndarray, bool]:
    """Return the table that each element joins, and whether the tables make a forest."""
    keys = np.random.default_rng(0).integers(2**64, size=members.shape[1], dtype=np.uint64)
    _, first, same = np.unique(members @ keys, return_index=True, return_inverse=True)
    order = np.lexsort((first, -np.diff(members.indptr)[first]))
    sets = members[first[order]]
    readers = sets.tocsc()
    hosts, label = np.unique(
        _hosts(sets.indptr, sets.indices, readers.indptr, readers.indices), return_inverse=True
    )
    label, sets = label[np.argsort(order)[same]], sets[hosts]

    readers = sets.tocsc()
    start = np.concatenate([sets.indptr, sets.nnz + readers.indptr[1:]], dtype=np.int64)
    neighbours = np.concatenate([sets.indices + len(hosts), readers.indices], dtype=np.int64)
    loop = _loops(start, neighbours, len(hosts))
    whole = (graph.count_states(_united(loop, sets)) <= MAX_STATES) | (np.bincount(loop) == 1)
    merged = np.where(whole[loop], loop, len(whole) + np.arange(len(hosts)))
    return np.unique(merged, return_inverse=True)[1][label], bool(whole.all())


def merge(factors: Sequence[Tables], graph: FactorGraph) -> Merged:
    """Merge tables that have two or more slots for sites."""
    strides = replace(graph, terms=(Term("", tuple(factors)),)).strides[:-1].T.tocsr()
    strides.sort_indices()
    group, is_forest = _groups(strides.astype(bool), graph)
    members = _united(group, strides.astype(bool))
    sizes = graph.count_states(members)
    if sizes.sum() > MAX_ENTRIES:
        raise Unsupported(f"its tables would have {sizes.sum():.2g} entries")

    tables = [factor.table for factor in factors]
    values = [np.moveaxis(table.values, -1, 0).ravel() for table in tables]
    bases = np.cumsum([0, *map(len, values)])
    first = [
        base + table.row.astype(np.int64) * (table.values.size // table.rows)
        for base, table in zip(bases, tables, strict=False)
    ]
    elements = (
        *(x.astype(np.int64) for x in (strides.indptr, strides.indices, strides.data)),
        np.concatenate(first),
        np.concatenate([x.table.flat(x.weight) for x in factors], dtype=float),
        np.concatenate(values, dtype=float),
        group,
    )
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int64)
    logs = np.zeros(offsets[-1])
    layout = members.indptr.astype(np.int64), members.indices.astype(np.int64), offsets
    _add_up(elements, layout, graph.levels, logs)
    return Merged(members, offsets, logs, is_forest)
