"""Heat a chain and cool it again: the tempered transitions of Neal (1996).

Unlike parallel tempering they keep no heated chain between steps, so they stay exact while other
steps move the graph's inputs.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE
from pymc_strongrs.graph.ties import WALL, Ties
from pymc_strongrs.kernels.alphabets import evaluate, heat_bath, price_at, score, uniform
from pymc_strongrs.moves.base import Move

RUNGS = (32, 256)  # to try in turn
COLDEST = 7.0  # the price of a broken constraint on the last heated rung
FINITE_BARRIER = -IMPOSSIBLE / 2**10  # a higher one comes from an impossible element


class Ladder(NamedTuple):
    """Inverse temperatures, from 1 down and back up."""

    betas: np.ndarray


def update(move: Any, chain: Any) -> None:
    """Make one excursion, and go back to the start unless it is accepted."""
    betas, state, saved = move[0].betas, chain.state, chain.scratch.trial_state
    if chain.beta < 1 or score(chain)[2]:
        return
    for site in range(len(state)):
        saved[site] = state[site]
    gain = 0.0
    for rung in range(1, len(betas)):
        _, interactions, broken = score(chain)
        gain += (betas[rung] - betas[rung - 1]) * interactions
        gain -= (price_at(betas[rung]) - price_at(betas[rung - 1])) * broken
        if rung + 1 < len(betas):  # a sweep in a random direction is its own reverse
            heat_bath(chain, betas[rung], betas[:0], uniform(chain) < 0.5)
    if not np.log(uniform(chain)) < gain:
        for site in range(len(state)):
            state[site] = saved[site]
    evaluate(chain, state, chain.scratch.cache)


class Excursion(Move):
    """Go to a temperature at which the highest barrier is about one nat."""

    update = update

    def __init__(self, graph: FactorGraph, ties: Ties, rungs: int = RUNGS[0]) -> None:
        finite = ties.barrier[ties.barrier < FINITE_BARRIER]
        hottest = -np.log(2 * finite.max(initial=WALL))
        # Where constraints are only finite penalties, most of the way lies at small beta.
        betas = np.append(1, special.expit(np.linspace(COLDEST, hottest, rungs)))
        self.data = Ladder(np.append(betas, betas[-2::-1]))
        self.reason = f"through {rungs} temperatures and back"
