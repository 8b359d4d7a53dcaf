"""Change two tied sites together, so that a sum, a difference or a count of labels stays."""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import inlined
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.interface import (
    accepts,
    below,
    is_heated,
    settle_pair,
    try_pair,
    value_at,
)
from pymc_strongrs.moves.base import Move, indices

OFFERS_PER_SITE = 2
MIN_OFFERS = 32
HOT_DIVISOR = 8  # a heated chain moves without this help, and makes that many times fewer offers
NEARBY = 8  # places in a tie, within which some partners are sought
_BITS = 16  # of a random fraction


class Partners(NamedTuple):
    """The sites of each tie, and the ties of each site."""

    start: np.ndarray
    sites: np.ndarray
    tied: np.ndarray  # the sites that are in some tie
    place_start: np.ndarray  # for each of those, its range in `tie` and `place`
    tie: np.ndarray
    place: np.ndarray
    levels: np.ndarray
    offers: int


@inlined
def _pair(partners: Partners, chain: Any) -> tuple[int, int]:
    """Choose two sites of one tie, whatever the state."""
    one = below(chain, len(partners.tied))
    first, last = partners.place_start[one], partners.place_start[one + 1]
    entry = first + below(chain, last - first)
    tie = partners.tie[entry]
    sites = partners.sites[partners.start[tie] : partners.start[tie + 1]]
    reach = min(len(sites) - 1, NEARBY) if below(chain, 4) == 0 else len(sites) - 1
    return partners.tied[one], sites[(partners.place[entry] + 1 + below(chain, reach)) % len(sites)]


def update(move: Any, chain: Any) -> None:
    """Make some offers, each as likely as the one that would undo it."""
    partners = move[0]
    for _ in range(partners.offers // (HOT_DIVISOR if is_heated(chain) else 1)):
        one, two = _pair(partners, chain)
        a, b, levels = value_at(chain, one), value_at(chain, two), partners.levels[one]
        fraction, sign = below(chain, 2**_BITS), 2 * below(chain, 2) - 1
        step = int(levels ** (fraction / 2**_BITS)) * sign
        kind = below(chain, 8 if levels == 2 else 9)
        if kind < 3:
            new = b, a
        elif kind < 5:  # up to half of their sum, which spreads a heap in a few offers
            share = ((((a + b) * fraction) >> (_BITS + 1)) + 1) * sign
            new = a + share, b - share
        elif kind < 7:
            new = a + step, b - step
        else:
            new = a + step, b + (step if kind == 7 else 0)
        settle_pair(
            chain, one, two, a, b, accepts(chain, try_pair(chain, one, two, new[0], new[1]))
        )


def _walls(graph: FactorGraph, ties: Ties) -> Any:
    members = ties.walls.members.multiply(graph.discrete).tocsr()
    members.eliminate_zeros()
    return members[np.flatnonzero(np.diff(members.indptr) > 1)]


class Exchange(Move):
    """Swap two sites' values, or move one by some steps and the other back or along with it."""

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        members = _walls(graph, ties)
        tie = np.repeat(np.arange(members.shape[0]), np.diff(members.indptr))
        order = np.argsort(members.indices, kind="stable")
        tied, first = np.unique(members.indices[order], return_index=True)
        place = np.arange(members.nnz) - members.indptr[tie]
        arrays = members.indptr, members.indices, tied, np.append(first, members.nnz)
        offers = max(OFFERS_PER_SITE * len(tied), MIN_OFFERS)
        self.data = Partners._make(
            [*indices(*arrays, tie[order], place[order], graph.levels), offers]
        )
        self.reason = f"pairs among {len(tied):,} tied sites, which keeps their sums"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether a wall holds two discrete sites."""
        return _walls(graph, ties).nnz > 0
