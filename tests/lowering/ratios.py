"""Compare what the kernels make of a factor graph with the model's own log-density."""

import numpy as np
from numba import njit

from pymc_strongrs.kernels import alphabets, problem
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.kernels.native import reference_to
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.sampling.chains import log_density, state_dtype
from pymc_strongrs.sampling.planner import Planner
from pymc_strongrs.sampling.starts import draw_starts, start_chains
from pymc_strongrs.sampling.threads import Threads


@njit(_nrt=False)
def _rate_all(arrays, scratch, state, stream, gains):
    ref = reference_to(alphabets.chain_of(arrays, scratch, 0, state, stream, 1.0))
    alphabets.evaluate(ref, state, scratch.cache)
    for site in range(len(gains)):
        alphabets.rate(ref, site, 0, np.intp(arrays.levels[site]), 1)
        for value in range(gains.shape[1]):
            for part in range(2):
                own = scratch.gain[value, part] - scratch.gain[state[site], part]
                gains[site, value, part] = own


def assert_ratios_match(graph, logp, point=None, max_sites=9):
    """Check the running log-density along two chains, then every move from where one ends.

    Return the plan.
    """
    rng, plan = np.random.default_rng(0), Planner(graph, point).by_structure()
    starts = draw_starts(graph.at(point), rng, [None] * 2)
    chains = start_chains(plan, starts, seed_streams(rng, 2), Threads(1))
    assert not chains.anneal_until_feasible().any()
    draws = np.empty((2, 4, len(graph.levels)), state_dtype(graph))
    found = log_density(chains.advance(1, 4, draws))
    # The vectorised kernels round their couplings, or work in single precision.
    tolerance = {"rtol": 2e-6, "atol": 1e-4} if plan.vectorised else {"rtol": 1e-9, "atol": 1e-9}
    expected = np.array([list(map(logp, chain)) for chain in draws])
    shift = expected[0, 0] - found[0, 0] if graph.inputs else 0  # constants are then left out
    np.testing.assert_allclose(found + shift, expected, **tolerance)

    arrays, state = AlphabetArrays(graph), np.append(draws[0, -1], 0).astype(np.int32)
    assert point is None or arrays.refresh(point)
    whole, before = arrays.problem, logp(state)
    gains = np.zeros((len(graph.levels), graph.width, 2))
    _rate_all(whole, problem.allocate(whole), state, seed_streams(rng, 1)[0], gains)
    for site in rng.permutation(len(graph.levels))[:max_sites]:
        single = whole.choices.single[0, site]
        for value in range(min(graph.levels[site], 5)):
            moved = np.where(np.arange(len(state)) == site, value, state)
            ratio = single[value] - single[state[site]] + gains[site, value, 0]
            ratio = -np.inf if gains[site, value, 1] > 0 else ratio
            np.testing.assert_allclose(ratio, logp(moved) - before, rtol=1e-7, atol=1e-7)
    return plan
