"""Rounds of parallel tempering: a sweep of every chain, then swaps of temperatures."""

from typing import NamedTuple

import numpy as np

from pymc_strongrs.core.compiling import kernel
from pymc_strongrs.kernels.native import call
from pymc_strongrs.kernels.random import uniform


class Ladders(NamedTuple):
    """The ladders of some replicas, whose chains are numbered from 0."""

    beta: np.ndarray  # of each chain
    scores: np.ndarray  # (chains, 1, 3), as its sweeps leave them
    heading: np.ndarray  # of each chain: 1 after the hottest rung, 2 after the coldest
    at_rung: np.ndarray  # (replicas, rungs)
    streams: np.ndarray  # of each replica
    round_trips: np.ndarray
    rejections: np.ndarray  # (replicas, pairs of rungs), summed over the rounds


@kernel
def run_rounds(
    sweeps: np.ndarray, own: Ladders, steps: np.ndarray, first_round: int, rounds: int
) -> None:
    """Run some rounds. Pairs of neighbours swap in alternating even and odd ones.

    A row of ``sweeps`` has the addresses of a kernel and of its arguments. ``steps`` has, for each
    pair, the rise in beta and in the price of a broken constraint.
    """
    for number in range(first_round, first_round + rounds):
        for unit in range(len(sweeps)):
            call(sweeps[unit, 0], (sweeps[unit, 1],))
        for replica, at in enumerate(own.at_rung):
            # All pairs are rated first, so that the rejections also count those not offered.
            for offered in (False, True):
                for pair in range(int((number % 2 == 0) == offered) ^ 1, len(at) - 1, 2):
                    hot, cold = at[pair], at[pair + 1]
                    gain = (own.scores[hot, 0, 1] - own.scores[cold, 0, 1]) * steps[0, pair]
                    gain -= (own.scores[hot, 0, 2] - own.scores[cold, 0, 2]) * steps[1, pair]
                    chance = np.exp(min(gain, 0.0))
                    own.rejections[replica, pair] += 1 - chance
                    if offered and uniform(own.streams[replica]) < chance:
                        at[pair], at[pair + 1] = cold, hot
                        own.beta[hot], own.beta[cold] = own.beta[cold], own.beta[hot]
            own.round_trips[replica] += own.heading[at[0]] == 2
            own.heading[at[0]] = 1
            own.heading[at[-1]] = 2 * (own.heading[at[-1]] > 0)
