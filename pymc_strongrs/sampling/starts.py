"""Where chains start, and in which kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE
from pymc_strongrs.sampling.chains import AlphabetChains, LaneChains
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.soft import SoftChains
from pymc_strongrs.sampling.threads import Threads

LEAST_LOGIT = -1e3  # of a value that the prior all but rules out, and that the data may demand
LEANINGS = (30.0, -30.0, 3.0, -3.0, 0.0, 0.0)


def no_feasible_state(graph: FactorGraph) -> Exception:
    """Return the error for chains that cannot meet the constraints."""
    return pm.exceptions.SamplingError(
        f"No state of {[latent.name for latent in graph.latents]} was found in which each element "
        f"of the model's log-density is above {IMPOSSIBLE:.0e}. Check that the data are possible "
        "under the model, and that constraints do not contradict each other."
    )


def far_apart(chains: int) -> list[float | None]:
    """Return leanings for some chains. Those from the prior can all fall into one trap."""
    leaning = LEANINGS[: chains // 2]
    return [*[None] * (chains - len(leaning)), *leaning]


def draw_starts(
    graph: FactorGraph, rng: np.random.Generator, leanings: Sequence[float | None]
) -> np.ndarray:
    """Draw each site from the single-site part of its prior, among the values that it can take.

    There is a row for each leaning. One that is not None replaces the prior: it is the log-odds of
    a site's last value against its first. Rows hold values in a graph with continuous sites.
    """
    own = [factor for term in graph.terms[: len(graph.latents)] for factor in term.factors]
    possible = graph.single_site_terms(graph.factors)[:-1] > -np.inf
    prior = np.maximum(graph.single_site_terms(own)[:-1], LEAST_LOGIT)
    starts = []
    for leaning in leanings:
        logits = prior
        if leaning is not None:
            logits = leaning * np.arange(prior.shape[1]) / np.maximum(graph.levels - 1, 1)[:, None]
        state = (np.where(possible, logits, -np.inf) + rng.gumbel(size=prior.shape)).argmax(1)
        if graph.is_continuous:
            state = np.concatenate([x.values(state) for x in graph.latents], None, dtype=float)
        starts.append(state)
    return np.array(starts)


def replica_starts(
    plan: Plan,
    truths: Mapping[str, np.ndarray],
    leanings: Sequence[float | None],
    controls: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a start for each replica, by the guide or its leaning, then each control's truth."""
    graph = plan.graph
    starts = draw_starts(graph, rng, [*leanings, *[None] * controls])
    if plan.guide:
        starts[: len(leanings)] = plan.guide.starts(rng, len(leanings))
    for latent in graph.latents:
        if (truth := truths.get(latent.name)) is not None:
            own = np.ravel(truth) if graph.is_continuous else latent.states(truth)
            starts[len(leanings) :, latent.span] = own
    return starts


def start_chains(plan: Plan, states: np.ndarray, streams: np.ndarray, threads: Threads) -> Any:
    """Start a chain at each row of ``states``, in the plan's kernel."""
    if plan.graph.batch > 1:
        return SoftChains(plan, states, streams, threads)
    return (LaneChains if plan.vectorised else AlphabetChains)(plan, states, streams, threads)
