"""Swap two labels throughout a small connected set of tied sites that hold only those two."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.labels.arrays import MAX_CLUSTER, put, row_of
from pymc_strongrs.kernels.labels.swaps import (
    accepts,
    below,
    change,
    gain_since,
    is_heated,
    set_to,
    value_at,
)
from pymc_strongrs.kernels.vector import any_lane, convert, where
from pymc_strongrs.moves.base import Move, indices

SITES_PER_OFFER, SITES_PER_HOT_OFFER = 2, 16
_TAKEN = 2**8  # is added to a site's value while it is in the cluster


class Neighbours(NamedTuple):
    """The sites that a wall of two joins to each site, and those that have any."""

    start: np.ndarray
    sites: np.ndarray
    tied: np.ndarray


@inlined
def _grow(graph: Any, chain: Any, seed: int, one: Any, two: Any) -> tuple[int, Any]:
    """List the sites of each lane's cluster. Return the list's length and the clusters' sizes.

    A lane stops growing once it has more than `MAX_CLUSTER` sites.
    """
    values, listed = chain.state.values, chain.state.cluster_sites
    members, size = chain.state.cluster_lanes, one * 0 + 1
    listed[0], done, length = seed, 0, 1
    put(members, 0, size)
    put(values, seed, one + _TAKEN)
    while done < length:
        site, reached = listed[done], row_of(members, done) != 0
        done += 1
        for other in graph.sites[graph.start[site] : graph.start[site + 1]]:
            value = row_of(values, other)
            joins = reached & ((value == one) | (value == two)) & (size < MAX_CLUSTER + 1)
            if any_lane(joins):
                listed[length], size = other, where(joins, size + 1, size)
                put(members, length, where(joins, one * 0 + 1, 0))
                put(values, other, where(joins, value + _TAKEN, value))
                length += 1
    for entry in range(length):
        put(values, listed[entry], row_of(values, listed[entry]) & (_TAKEN - 1))
    return length, size


@inlined
def _swapped(chain: Any, entry: int, both: Any, chosen: Any) -> Any:
    value = value_at(chain, chain.state.cluster_sites[entry])
    return where(chosen & (row_of(chain.state.cluster_lanes, entry) != 0), both - value, value)


def update(move: Any, chain: Any) -> None:
    """Make some offers. A swap leaves its cluster as it is, so the way back is as likely."""
    sites_per_offer = SITES_PER_HOT_OFFER if is_heated(chain) else SITES_PER_OFFER
    for _ in range(1 + len(move.tied) // sites_per_offer):
        seed = move.tied[below(chain, len(move.tied))]
        levels, one = chain.model.levels[seed], value_at(chain, seed)
        two = one + 1 + below(chain, levels - 1)
        two = where(two < levels, two, two - levels)
        length, size = _grow(move, chain, seed, one, two)
        fits = (size > 1) & (size < MAX_CLUSTER + 1)
        if not any_lane(fits):
            continue
        before = row_of(chain.state.score, 0), row_of(chain.state.score, 1)
        gain = convert(one * 0, np.float64)
        for entry in range(length):
            site = chain.state.cluster_sites[entry]
            gain = gain + change(chain, site, _swapped(chain, entry, one + two, fits))
        refused = fits & (accepts(chain, gain + gain_since(chain, before[0], before[1])) ^ True)
        for entry in range(length if any_lane(refused) else 0):
            site = chain.state.cluster_sites[entry]
            set_to(chain, site, _swapped(chain, entry, one + two, refused))


def _neighbours(graph: FactorGraph, ties: Ties) -> sparse.csr_array:
    walls = ties.walls.members
    ends = walls[np.flatnonzero(np.diff(walls.indptr) == 2)].indices.reshape(-1, 2).T
    levels = np.where(graph.discrete, graph.levels, 0)[ends]
    ends = ends[:, (levels[0] == levels[1]) & (levels[0] > 2)]
    entries = np.ones(ends.size, bool), (ends.ravel(), ends[::-1].ravel())
    return sparse.csr_array(entries, shape=(len(graph.levels),) * 2)


class Kempe(Move):
    """Kempe's chains, for the kernel of `labels`.

    No single move changes how often three colours wind around a loop of the graph.
    """

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        joined = _neighbours(graph, ties)
        [tied] = np.nonzero(np.diff(joined.indptr))
        self.data = Neighbours(*indices(joined.indptr, joined.indices, tied))
        self.reason = f"two labels in small clusters among {len(tied):,} tied sites"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether a wall holds two sites of equally many labels."""
        return _neighbours(graph, ties).nnz > 0
