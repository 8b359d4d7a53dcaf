"""Compare what the kernels make of a lowered model with the model's own log-density."""

import numpy as np
from numba import njit

from pymc_strongrs.kernels import problem, terms
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.lowering.live import Guards, Recording
from pymc_strongrs.sampling.chains import log_density
from pymc_strongrs.sampling.starts import start_chains
from pymc_strongrs.sampling.threads import Threads


@njit
def _rate_all(arrays, scratch, state):
    terms.evaluate(arrays, state, scratch.cache)
    gains = np.zeros((len(arrays.levels), arrays.unary.shape[1], 2))
    for site in range(len(gains)):
        terms.rate(arrays, scratch, state, site)
        for value in range(gains.shape[1]):
            for part in range(2):
                gains[site, value, part] = (
                    scratch.gain[value, part] - scratch.gain[state[site], part]
                )
    return gains


def assert_moves_match(lowered, logp, rng, max_sites=9):
    """Check the running log-density along two chains, then every move from where one ends."""
    starts = np.array([lowered.draw_start(rng) for _ in range(2)])
    chains = start_chains(lowered, starts, seed_streams(rng, 2), Threads(1))
    assert not chains.anneal_until_feasible().any()
    draws = np.empty(
        (2, 4, len(lowered.levels)), np.int16 if lowered.levels.max() > 128 else np.int8
    )
    found = log_density(chains.advance(1, 4, draws))
    # The vectorised kernel rounds each coupling to about 1e-9 of the largest field.
    tolerance = {"rtol": 1e-6, "atol": 1e-5} if lowered.couplings else {"rtol": 1e-9, "atol": 1e-9}
    expected = np.array([list(map(logp, chain)) for chain in draws])
    shift = expected[0, 0] - found[0, 0] if lowered._others else 0  # constants are then left out
    np.testing.assert_allclose(found + shift, expected, **tolerance)

    if lowered.couplings:  # the arrays of the other kernel are not kept up to date
        Recording([lowered._problem], Guards()).replay()
    state, arrays = np.append(draws[0, -1], 0).astype(np.int32), lowered.problem
    gains, before = _rate_all(arrays, problem.allocate(arrays), state), logp(state)
    for site in rng.permutation(len(lowered.levels))[:max_sites]:
        for value in range(min(lowered.levels[site], 5)):
            moved = np.where(np.arange(len(state)) == site, value, state)
            ratio = (
                arrays.unary[site, value] - arrays.unary[site, state[site]] + gains[site, value, 0]
            )
            ratio = -np.inf if gains[site, value, 1] > 0 else ratio
            np.testing.assert_allclose(ratio, logp(moved) - before, rtol=1e-7, atol=1e-7)
