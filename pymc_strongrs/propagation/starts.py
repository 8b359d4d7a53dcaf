"""States that meet a graph's hard constraints, found by reinforced belief propagation."""

import itertools

import numpy as np

from pymc_strongrs.graph.factor_graph import FactorGraph
from pymc_strongrs.graph.factors import IMPOSSIBLE
from pymc_strongrs.propagation.block import Unsupported
from pymc_strongrs.propagation.network import Network

NOISE = 0.5  # nats, on a run's first beliefs
PLAIN_ITERATIONS, SETTLED = 100, 1e-3
RATES = (0.02, 0.005, 0.002)  # by which the feedback grows in each iteration, in successive tries
STEP = 0.7  # of the reinforced updates
LEANING = 0.1  # the share of a run's own noise that steers it among equally good states
MAX_BIAS = 100.0  # nats
MAX_FAILURES = 0.25  # for each success
_FIRST_TRIES = 4  # plain draws, any of which shows that no guidance is needed


def _is_possible(graph: FactorGraph, state: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(graph.log_density(state) > IMPOSSIBLE)


def _run(
    graph: FactorGraph, network: Network, rng: np.random.Generator, rate: float
) -> np.ndarray | None:
    """Iterate until a draw from the marginals is possible, or else feed the beliefs back."""
    start = network.perturbed_prior(rng, NOISE)
    noise = rng.gumbel(size=start.shape)
    for beliefs, change in itertools.islice(network.iterate(start), PLAIN_ITERATIONS):
        if _is_possible(graph, state := (beliefs + noise).argmax(axis=1)):
            return state
        if not change > SETTLED:
            break
    for feedback in np.arange(rate, 1 + rate, rate):
        past = np.maximum(beliefs - beliefs.max(axis=1, keepdims=True), -MAX_BIAS)
        beliefs = network.advance(beliefs, STEP, feedback * past + LEANING * noise)
        if _is_possible(graph, state := beliefs.argmax(axis=1)):
            return state
    return None


def guided_starts(graph: FactorGraph, rng: np.random.Generator, count: int) -> np.ndarray | None:
    """Return possible states of shape (count, sites), each from a random run of its own.

    They are starting points, and not draws from the posterior. The result is None if the graph is
    not supported, if draws from the prior are possible too, or if runs fail too often.
    """
    graph = graph.at()
    if graph.is_continuous:
        return None
    prior = graph.single_site_terms(graph.factors)[:-1]
    draws = (prior + rng.gumbel(size=(_FIRST_TRIES, *prior.shape))).argmax(axis=2)
    if any(_is_possible(graph, state) for state in draws) or (prior == -np.inf).all(axis=1).any():
        return None
    try:
        network = Network(graph)
    except Unsupported:
        return None
    states: list[np.ndarray] = []
    failures = 0
    while len(states) < count:
        tries = (_run(graph, network, rng, rate) for rate in RATES)
        if (state := next((x for x in tries if x is not None), None)) is not None:
            states.append(state)
        elif (failures := failures + 1) > MAX_FAILURES * len(states):
            return None
    return np.array(states).reshape(count, len(prior))
