"""Redraw whole chains and trees of tied sites, by forward filtering and backward sampling.

The proposal keeps a tree's own edges, and takes all other factors as they act on each site alone.
That is exact unless they join two sites of the tree. If they do, stretches of random length are
offered in turn, and accepted by the rule of Metropolis and Hastings.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pymc_strongrs.core.compiling import helper, inlined
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE, Tables
from pymc_strongrs.graph.ties import Ties, components
from pymc_strongrs.kernels.alphabets import (
    below,
    choose,
    gain,
    levels_of,
    log_sum,
    rate,
    score,
    trade,
    uniform,
)
from pymc_strongrs.moves.base import Move, indices

MAX_PRICE = 2.0**30  # of a broken constraint in a proposal, where it has to cancel


class Trees(NamedTuple):
    """Sites in depth-first order, so that a stretch of them is itself a forest."""

    start: np.ndarray  # of each tree
    exact: np.ndarray
    sites: np.ndarray
    parent: np.ndarray  # its place in `sites`, or -1
    edge_start: np.ndarray  # the table elements that join each site to its parent
    element: np.ndarray
    own_stride: np.ndarray
    parent_stride: np.ndarray


@inlined
def _edge(trees: Trees, chain: Any, node: int, own: int, above: int) -> float:
    """Return the log-weight of the edge to a node's parent, at two values."""
    tables, position, total = chain.problem.tables, chain.scratch.cache.position, 0.0
    own -= chain.state[trees.sites[node]]
    above -= chain.state[trees.sites[trees.parent[node]]]
    for entry in range(trees.edge_start[node], trees.edge_start[node + 1]):
        element = trees.element[entry]
        at = position[element] + own * trees.own_stride[entry] + above * trees.parent_stride[entry]
        term = tables.weight[element] * tables.values[at]
        total += chain.beta * term if term > IMPOSSIBLE else -min(chain.price, MAX_PRICE)
    return total


@inlined
def _belief(chain: Any, node: int, site: int) -> slice:
    """Return the place of a node's log-weights in the working space."""
    first = node * len(chain.scratch.odds)
    return slice(first, first + chain.problem.levels[site])


@helper
def _filter(move: Any, ref: Any, first: int, last: int) -> None:
    """Give each node the log-weights of its values, with all that hangs below it summed over."""
    trees, chain = move[0], ref
    rated, price = chain.scratch.gain, min(chain.price, MAX_PRICE)
    for node in range(first, last):
        site = trees.sites[node]
        rate(ref, site, 0, levels_of(ref, site), 1)
        belief = chain.scratch.work[_belief(chain, node, site)]
        for value in range(len(belief)):
            own = chain.beta * rated[value, 0] - price * (
                rated[value, 1] - rated[chain.state[site], 1]
            )
            belief[value] = chain.choices.single[site, value] + own
    for node in range(last - 1, first - 1, -1):
        parent = trees.parent[node]
        if parent < first:
            continue
        site, above = trees.sites[node], trees.sites[parent]
        belief = chain.scratch.work[_belief(chain, node, site)]
        upper = chain.scratch.work[_belief(chain, parent, above)]
        odds = chain.scratch.odds[: len(belief)]
        for value in range(len(belief)):
            belief[value] -= _edge(trees, chain, node, value, chain.state[above])
        shift = log_sum(belief)
        for other in range(len(upper)):
            for value in range(len(belief)):
                odds[value] = belief[value] - shift + _edge(trees, chain, node, value, other)
            upper[other] += log_sum(odds) - _edge(trees, chain, node, chain.state[site], other)


@helper
def _descend(move: Any, ref: Any, first: int, last: int, path: np.ndarray, draws: bool) -> float:
    """Return the log-probability of proposing ``path``, after drawing it if asked."""
    trees, chain, total = move[0], ref, 0.0
    for node in range(first, last):
        site, parent = trees.sites[node], trees.parent[node]
        belief = chain.scratch.work[_belief(chain, node, site)]
        odds = chain.scratch.odds[: len(belief)]
        for attempt in range(1 + draws):
            for value in range(len(belief)):
                odds[value] = belief[value]
                if parent >= first:
                    odds[value] += _edge(trees, chain, node, value, path[trees.sites[parent]])
            if draws and not attempt:
                path[site] = choose(ref, odds, -1)
        total += odds[path[site]] - log_sum(odds)
    return total


def update(move: Any, chain: Any) -> None:
    """Redraw each tree."""
    trees, state, trial = move[0], chain.state, chain.scratch.trial_state
    for tree in range(len(trees.exact)):
        start, stop, exact = trees.start[tree], trees.start[tree + 1], trees.exact[tree]
        length = stop - start if exact else 1 + int((2 * (stop - start)) ** uniform(chain))
        for edge in range(start - (0 if exact else below(chain, length)), stop, length):
            first, last, before = max(edge, start), min(edge + length, stop), score(chain)
            _filter(move, chain, first, last)
            there = _descend(move, chain, first, last, trial, True)
            if not there > -np.inf:
                continue  # some site has no possible value
            back = _descend(move, chain, first, last, state, False) if exact else 0.0
            trade(chain, trees.sites[first:last])
            if not exact:
                _filter(move, chain, first, last)
                back = _descend(move, chain, first, last, trial, False)
            if np.log(uniform(chain)) > gain(chain, score(chain), before) + back - there:
                trade(chain, trees.sites[first:last])


def _tree_edges(graph: FactorGraph, ties: Ties) -> np.ndarray:
    """Return the tied pairs that form chains, trees or rings, together or term by term."""
    count, pairs = (
        len(graph.levels),
        ties.members[np.flatnonzero(np.diff(ties.members.indptr) == 2)],
    )
    ends = pairs.indices.reshape(-1, 2).T.astype(np.intp)
    strong, chosen = np.unique(ends[0] * count + ends[1]), [np.zeros((2, 0), np.intp)]
    by_term = [
        np.concatenate([np.sort(x.table.sites, axis=0) for x in own], axis=1)
        for term in graph.terms
        if (own := [x for x in term.factors if isinstance(x, Tables) and len(x.table.sites) == 2])
    ]
    taken = np.zeros(count, bool)
    for listed in [np.concatenate(by_term, axis=1), *by_term] if by_term and len(strong) else []:
        ends = np.array(np.divmod(np.intersect1d(listed[0] * count + listed[1], strong), count))
        label = components(ends, count)
        size, edges = np.bincount(label), np.bincount(label[ends[0]], minlength=label.max() + 1)
        fits = (edges <= size) & (np.bincount(label, taken) == 0)
        chosen.append(ends[:, fits[label[ends[0]]]])
        taken[chosen[-1]] = True
    return np.concatenate(chosen, axis=1)


class Forest(Move):
    """A draw of each chain or tree of strong pair tables, given the other sites."""

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        count, ends = len(graph.levels), _tree_edges(graph, ties)
        label, members = components(ends, count), np.unique(ends)
        roots = members[np.unique(label[members], return_index=True)[1]]
        # One search serves all trees: each root leads on to the next when its own tree is done.
        links = np.concatenate([ends, ends[::-1], [roots[:-1], roots[1:]]], axis=1)
        links = sparse.csr_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
        sites, above = csgraph.depth_first_order(links, roots[0])
        sites = sites[np.argsort(label[sites], kind="stable")]
        place, is_root = np.zeros(count, int), np.isin(sites, roots)
        place[sites] = np.arange(len(sites))
        parent = np.where(is_root, -1, place[above[sites].clip(0)])

        own, upper = graph.strides[sites], graph.strides[sites[parent]].multiply(~is_root[:, None])
        own, upper = own.multiply(upper != 0).tocsr(), upper.multiply(own != 0).tocsr()
        for strides in (own, upper):
            strides.eliminate_zeros()
            strides.sort_indices()

        # Count the pairs of a tree's sites in each factor. Its own edges may have one each.
        tree = np.cumsum(is_root) - 1
        trees = sparse.csr_array((np.ones(len(sites)), (tree, sites)), (len(roots), count + 1))
        in_tables, in_others = trees @ (graph.strides != 0), trees[:, :-1] @ ties.wide.T
        exact = (in_tables * in_tables - in_tables).sum(axis=1) == 2 * np.bincount(
            tree, np.diff(own.indptr)
        )
        exact &= (in_others > 1).sum(axis=1) == 0
        start = np.append(np.flatnonzero(is_root), len(sites))
        arrays = start, exact, sites, parent, own.indptr, own.indices, own.data, upper.data
        self.data, self.work = Trees(*indices(*arrays)), len(sites) * graph.width
        # A tree is solved only if no tie leads out of it.
        label[sites[~exact[tree]]] = -1
        first = ties.members.indices[ties.members.indptr[:-1]].repeat(np.diff(ties.members.indptr))
        leads_out = label[first] != label[ties.members.indices]
        open_ended = [-1, *label[first[leads_out]], *label[ties.members.indices[leads_out]]]
        self.solved = sites[~np.isin(label[sites], open_ended)]
        self.reason = f"whole paths on {len(roots):,} chain(s) or tree(s) of {len(sites):,} sites"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether there is such a tree."""
        return len(ties.barrier) > 0 and _tree_edges(graph, ties).size > 0
