"""Try a plan on a few chains that start as far apart as they can."""

import numpy as np

from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling import warmup
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import draw_starts, far_apart, start_chains
from pymc_strongrs.sampling.threads import Threads

CHAINS = 12
SHORT, LONG = 256, 1024  # sweeps, within which the chains must agree


def mixed_states(plan: Plan, sweeps: int) -> np.ndarray | None:
    """Return the chains' states if they come to agree, on the tied sites too. It is not random."""
    rng = np.random.default_rng(0)
    starts = draw_starts(plan.graph, rng, far_apart(CHAINS))
    chains = start_chains(plan, starts, seed_streams(rng, CHAINS), Threads(1))
    chains.tuning = True
    if chains.anneal_until_feasible().any():
        return None
    outcome = warmup.warm_up(chains, None, sweeps, chains.advance).outcome
    return chains.states(np.arange(CHAINS)) if outcome == "settled" else None
