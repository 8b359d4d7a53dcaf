"""Try a plan on a few chains that start as far apart as they can."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_strongrs.graph.factor_graph import Point
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling import warmup
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import far_apart, replica_starts, start_chains
from pymc_strongrs.sampling.threads import Threads

CHAINS = 12
SHORT, LONG = 256, 1024  # sweeps, within which the chains must agree
PATH_POINTS, PATH_SWEEPS = 32, 4  # of the other variables, and at each of them


class Trial(NamedTuple):
    """What a pilot found."""

    outcome: str  # "settled", "capped" or "stranded"
    states: np.ndarray  # of the chains that break no constraint


def try_out(plan: Plan, sweeps: int, path: Sequence[Point] = (), patient: bool = True) -> Trial:
    """See whether some chains come to agree, on the tied sites too. It is not random.

    They first follow the other variables along ``path``, which ends at the plan's own point. That
    frees them from the traps that last only as long as those variables stand still.
    """
    rng = np.random.default_rng(0)
    starts = replica_starts(plan, {}, far_apart(CHAINS), 0, rng)
    chains = start_chains(plan, starts, seed_streams(rng, CHAINS), Threads(1))
    chains.tuning = True
    for point in path:
        if plan.arrays.refresh(point):
            chains.advance(PATH_SWEEPS)
    if (broken := chains.anneal_until_feasible(patient)).any():
        return Trial("stranded", chains.states(np.arange(CHAINS))[~broken])
    result = warmup.warm_up(chains, None, sweeps, chains.advance, patient=patient)
    return Trial(result.outcome, chains.states(np.arange(CHAINS)))
