"""Draw small connected components from tables of their whole law, which are made once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import Ties, grouped
from pymc_strongrs.kernels.alphabets import force_number, uniform
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.moves.base import Move, indices

MAX_STATES = 2**20  # of one component
MAX_ALL_STATES = 2**21


class Laws(NamedTuple):
    """Sets of sites, and the cumulative weights of their states."""

    start: np.ndarray
    sites: np.ndarray
    first_state: np.ndarray
    weights: np.ndarray


def update(move: Any, chain: Any) -> None:
    """Redraw each component. The tables hold for the posterior alone, so not in a heated chain."""
    laws = move[0]
    for law in range(len(laws.start) - 1 if chain.beta == 1 else 0):
        low, high = laws.first_state[law], laws.first_state[law + 1] - 1
        threshold = uniform(chain) * laws.weights[high]
        if not threshold > 0:
            continue  # no state is possible
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if laws.weights[middle] < threshold else (low, middle)
        sites = laws.sites[laws.start[law] : laws.start[law + 1]]
        force_number(chain, sites, low - laws.first_state[law])


def _components(graph: FactorGraph, ties: Ties) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the smallest components with a tie, and the numbers of their states."""
    has_tie = np.bincount(ties.component, ties.tied) > 0
    rows = grouped(ties.component, has_tie[ties.component])
    states = graph.count_states(rows)
    order = np.argsort(states, kind="stable")
    order = order[(states[order] <= MAX_STATES) & (np.cumsum(states[order]) <= MAX_ALL_STATES)]
    return rows[order], states[order]


class Tabulated(Move):
    """An independent draw of each small component that has a tie, in a graph that is fixed."""

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        rows, states = _components(graph, ties)
        arrays = indices(rows.indptr, rows.indices, np.append(0, np.cumsum(states)))
        self.data = Laws._make([*arrays, np.empty(arrays[-1][-1])])
        self.solved = rows.indices
        self.reason = f"exact draws of {len(states):,} small component(s)"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether there is such a component."""
        return not graph.inputs and len(ties.barrier) > 0 and len(_components(graph, ties)[1]) > 0

    def prepare(self, arrays: AlphabetArrays) -> None:
        """Fill the tables."""
        arrays.tabulate(*self.data)
        for law in np.split(self.data.weights, self.data.first_state[1:-1]):
            np.cumsum(np.exp(law), out=law)
