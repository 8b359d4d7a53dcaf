"""Read a link's rows as tables if they have few sites, and else as counts or Gaussian sums."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE, Link, Tables
from pymc_strongrs.graph.table import Table
from pymc_strongrs.propagation.block import MAX_STATES, Block, Unsupported
from pymc_strongrs.propagation.counts import Counts
from pymc_strongrs.propagation.predictor import Predictor
from pymc_strongrs.propagation.sums import Sums

MAX_TABULATED = 2**23  # entries; beyond it even rows with few sites are read as sums


def _formula(link: Link, rows: np.ndarray) -> Callable[[list[np.ndarray]], np.ndarray]:
    """Return the link's formula for some of its rows, with no value below `IMPOSSIBLE`."""
    own = replace(link, arguments=tuple(x if x.size == 1 else x[rows] for x in link.arguments))

    def apply(predictors: list[np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.fmax(own.apply(predictors), IMPOSSIBLE, dtype=float)
        return np.broadcast_to(values, np.broadcast_shapes(*(x.shape for x in predictors)))

    return apply


def _members(predictors: Sequence[Sums], shape: tuple[int, int]) -> sparse.csr_array:
    members = sum((sums.members for sums in predictors), sparse.csr_array(shape, dtype=bool))
    members.sort_indices()
    return members


def _on_grid(sums: Sums, sites: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    """Return sums of shape (*levels, rows), given their sites as (slots, rows)."""
    rows = np.arange(len(sums.offset))
    total = sums.offset
    for own, count in zip(sites, levels, strict=True):
        columns = own * sums.width + np.arange(count)[:, None]
        steps = sums.steps[np.tile(rows, count), columns.ravel()].reshape(count, -1)
        total = total[..., None, :] + steps
    return total


def _tabulated(predictors: list[Sums], formula: Callable, graph: FactorGraph) -> Tables:
    """Tabulate rows that have equally many sites."""
    rows = np.arange(len(predictors[0].offset))
    sites = _members(predictors, (len(rows), len(graph.levels))).indices.reshape(len(rows), -1).T
    levels = graph.levels[sites].max(axis=1)
    values = formula([_on_grid(sums, sites, levels) for sums in predictors])
    values = np.where(values > IMPOSSIBLE, values, -np.inf)
    return Tables(Table(rows.shape, tuple(sites), rows, values), np.ones(1))


def _long_rows(predictors: list[Sums], formula: Callable, graph: FactorGraph) -> Block:
    longest = max(predictors, key=lambda sums: sums.steps.nnz)
    others = [sums for sums in predictors if sums is not longest]
    owners = _members(others, (len(longest.offset), len(graph.levels)))
    if np.diff(owners.indptr).max() > 1:
        raise Unsupported("a likelihood reads several sums over many sites at once")
    owner, cases = owners @ np.arange(len(graph.levels)), graph.width if owners.nnz else 1
    known = [_on_grid(sums, owner[None], [cases]) for sums in predictors]

    def function(total: np.ndarray) -> np.ndarray:
        return formula(
            [total if x is longest else y for x, y in zip(predictors, known, strict=True)]
        )

    if not owners.nnz and Counts.applies(longest):
        return Counts(longest, function)
    return Predictor(longest, function, owners.astype(float))


def read_link(link: Link, graph: FactorGraph) -> list[Block | Tables]:
    """Return blocks and tables that add up to a link."""
    shape = link.offsets.shape[1], len(graph.levels)
    empty = sparse.csr_array((shape[0], shape[1] * graph.width))
    predictors = [Sums(offset, empty, graph.width) for offset in link.offsets]
    for number, totals in link.totals:
        old, new = predictors[number], Sums.of(totals, graph)
        predictors[number] = Sums(old.offset + new.offset, old.steps + new.steps, graph.width)

    def part(read: Callable, chosen: np.ndarray) -> Block | Tables:
        rows = np.flatnonzero(chosen)
        return read([sums.rows(rows) for sums in predictors], _formula(link, rows), graph)

    members = _members(predictors, shape)
    states, sizes = graph.count_states(members), np.diff(members.indptr)
    short = states <= MAX_STATES
    if states[short].sum() > MAX_TABULATED:
        short = states <= MAX_TABULATED / len(states)
    short |= sizes <= 1
    found = [part(_tabulated, short & (sizes == size)) for size in np.unique(sizes[short])]
    return found if short.all() else [*found, part(_long_rows, ~short)]
