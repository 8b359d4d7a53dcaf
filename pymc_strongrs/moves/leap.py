"""Redraw all the sites of a wide tie at once, leaning towards low or high values.

This carries a sum across a gap or a plateau, where no short step tells which way to go.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import helper, inlined
from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.ties import FEW_SITES, Ties
from pymc_strongrs.kernels.alphabets import choose, gain, levels_of, log_sum, score, trade, uniform
from pymc_strongrs.moves.base import Move, indices

LEANINGS = 8  # in the mixture that one offer is drawn from
STEEPEST = 3.0  # the log-odds of a site's last value against its first gain up to sinh of this
MAX_TIES_PER_SITE = 2


class Sets(NamedTuple):
    """The sites of each wide tie."""

    start: np.ndarray
    sites: np.ndarray


@inlined
def _leaning(number: int, shift: float) -> float:
    return np.sinh(STEEPEST * (2 * (number + shift) / LEANINGS - 1))


@inlined
def _fill_odds(ref: Any, site: int, leaning: float, odds: np.ndarray) -> None:
    for value in range(len(odds)):
        odds[value] = ref.choices.single[site, value] + leaning * value / max(len(odds) - 1, 1)


@helper
def _log_ratio(ref: Any, sites: np.ndarray, shift: float) -> float:
    """Return the log of the chance to offer the present state, over that of the trial state."""
    state, scratch = ref.state, ref.scratch
    back, there = scratch.work[:LEANINGS], scratch.work[LEANINGS : 2 * LEANINGS]
    for number in range(LEANINGS):
        back[number], there[number], leaning = 0.0, 0.0, _leaning(number, shift)
        for site in sites:
            odds = scratch.odds[: levels_of(ref, site)]
            _fill_odds(ref, site, leaning, odds)
            total = log_sum(odds)
            back[number] += odds[state[site]] - total
            there[number] += odds[scratch.trial_state[site]] - total
    return log_sum(back) - log_sum(there)


def update(move: Any, chain: Any) -> None:
    """Make one offer in each tie."""
    sets, scratch = move[0], chain.scratch
    for tie in range(len(sets.start) - 1):
        sites, shift = sets.sites[sets.start[tie] : sets.start[tie + 1]], uniform(chain)
        leaning = _leaning(int(LEANINGS * uniform(chain)), shift)
        for site in sites:
            odds = scratch.odds[: levels_of(chain, site)]
            _fill_odds(chain, site, leaning, odds)
            scratch.trial_state[site] = choose(chain, odds, -1)
        ratio, before = _log_ratio(chain, sites, shift), score(chain)
        if np.isfinite(ratio):
            trade(chain, sites)
            if np.log(uniform(chain)) > gain(chain, score(chain), before) + ratio:
                trade(chain, sites)


def _wide(ties: Ties) -> Ties:
    return ties.select(np.diff(ties.members.indptr) > FEW_SITES)


class Leap(Move):
    """An independent offer from a mixture of tilted single-site laws."""

    update = update
    work = 2 * LEANINGS

    def __init__(self, graph: FactorGraph, ties: Ties) -> None:
        members = _wide(ties).members
        self.data = Sets(*indices(members.indptr, members.indices))
        self.reason = f"all sites at once in {members.shape[0]:,} wide tie(s)"

    @classmethod
    def applies(cls, graph: FactorGraph, ties: Ties) -> bool:
        """Tell whether there are wide ties, and few enough for such an offer to meet them."""
        wide = _wide(ties)
        return 0 < wide.members.nnz <= MAX_TIES_PER_SITE * wide.tied.sum()
