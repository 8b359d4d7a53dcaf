"""Try a plan on a few chains that start as far apart as they can."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pymc_strongrs.graph.factor_graph import Point
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling import warmup
from pymc_strongrs.sampling.chains import log_density, state_dtype
from pymc_strongrs.sampling.guidance import NEGLIGIBLE, Guide
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import far_apart, replica_starts, start_chains
from pymc_strongrs.sampling.threads import Threads

CHAINS = 12
SHORT, LONG = 256, 1024  # sweeps, within which the chains must agree
BASIN_DRAWS = 64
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
    starts = np.concatenate([starts, plan.guide.rivals]) if plan.guide else starts
    chains, every = (
        start_chains(plan, starts, seed_streams(rng, len(starts)), Threads(1)),
        np.arange(len(starts)),
    )
    chains.tuning = True
    for point in path:
        if plan.arrays.refresh(point):
            chains.advance(PATH_SWEEPS)
    if (broken := chains.anneal_until_feasible(patient)).any():
        return Trial("stranded", chains.states(every)[~broken])
    result = warmup.warm_up(chains, None, sweeps, chains.advance, patient=patient)
    return Trial(result.outcome, chains.states(every))


def find_guide(plan: Plan, found: np.ndarray) -> Guide | None:
    """Return a guide, with those of the states that chains have found that may be its rivals.

    The weight of a state's basin is at most its mean density times the entropies of single sites.
    """
    if (guide := Guide.of(plan.graph)) is None or not len(found):
        return guide
    plan, rng = replace(plan, moves=plan.moves[:1]), np.random.default_rng(0)
    chains = start_chains(plan, found, seed_streams(rng, len(found)), Threads(1))
    draws: np.ndarray = np.empty((len(found), BASIN_DRAWS, found.shape[1]), state_dtype(plan.graph))
    bound = log_density(chains.advance(2, BASIN_DRAWS, draws)).mean(axis=1)
    for value in range(plan.graph.width):
        shares = np.mean(draws == value, axis=1)
        # Each value that was seen makes up for what a short run misses (Miller and Madow).
        bound += np.sum(entr(shares) + ((shares > 0) & (shares < 1)) / (2 * BASIN_DRAWS), axis=1)
    rivals = np.concatenate([guide.rivals, found[bound > guide.evidence - NEGLIGIBLE]])
    return replace(guide, rivals=rivals)
