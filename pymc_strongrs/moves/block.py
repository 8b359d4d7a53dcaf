"""Redraw a few tied sites together, by going through all of their states."""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties
from pymc_strongrs.kernels.alphabets import choose, force_number, uniform, walk
from pymc_strongrs.moves.base import Move, indices

MAX_STATES = 2**12
STATES_PER_VALUE = 8  # that a sweep goes through on average, which bounds the move's cost


class Blocks(NamedTuple):
    """Sets of sites, with the number of their states and the chance that a sweep redraws them."""

    start: np.ndarray
    sites: np.ndarray
    states: np.ndarray
    share: np.ndarray


def update(move: Any, chain: Any) -> None:
    """Redraw the blocks whose turn it is."""
    blocks = move[0]
    for block in range(len(blocks.states)):
        if uniform(chain) < blocks.share[block]:
            sites = blocks.sites[blocks.start[block] : blocks.start[block + 1]]
            odds = chain.scratch.work[: blocks.states[block]]
            if walk(chain, sites, odds):
                force_number(chain, sites, choose(chain, odds, -1))


class Block(Move):
    """An exact draw of each small cluster of ties, given the other sites."""

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        states = graph.count_states(ties.clusters)
        [small] = np.nonzero(states <= MAX_STATES)
        rows, states = ties.clusters[small], states[small]
        share = STATES_PER_VALUE * (rows @ graph.levels) / states
        self.data = Blocks._make([*indices(rows.indptr, rows.indices, states), share])
        self.solved, self.work = rows.indices, int(states.max())
        self.reason = f"exact draws of {len(small):,} small cluster(s) of tied sites"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether some cluster is small."""
        return bool((graph.count_states(ties.clusters) <= MAX_STATES).any())
