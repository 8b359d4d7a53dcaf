"""Exact answers from PyMC's own log-density, and comparisons that allow for Monte Carlo error."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
FALSE_ALARM = 1e-4  # for each comparison, however many quantities it covers


def public_data(name):
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"{name} is not in {SHARED_DATA}")
    return SHARED_DATA / name


def log_density_function(model, latents, others=None):
    """Return the model's logp as a function of the sites' states, with NaN read as -inf."""
    logp = model.compile_logp(mode="FAST_COMPILE")

    def at(state):
        with np.errstate(all="ignore"):
            value = float(logp((others or {}) | {b.name: b.values(state) for b in latents}))
        return value if value > -np.inf else -np.inf

    return at


def enumerate_model(model, latents, others=None):
    """Return every state, its probability and the log-evidence."""
    levels = [len(own.alphabet) for own in latents for _ in range(own.default.size)]
    states = np.array(list(itertools.product(*map(range, levels))))
    log_density = np.array(list(map(log_density_function(model, latents, others), states)))
    return states, special.softmax(log_density), special.logsumexp(log_density)


def assert_chain_means(values, exact, floor=0.0):
    """Check values (chains, draws, ...) against exact means, with errors from between chains."""
    means = np.mean(values, axis=1, dtype=float)
    chains = len(means)
    error = np.maximum(means.std(axis=0, ddof=1) / np.sqrt(chains), floor)
    limit = stats.t.isf(FALSE_ALARM / 2 / means[0].size, chains - 1)
    gap = np.abs(means.mean(axis=0) - exact)
    assert np.all(gap <= limit * error + 1e-9), f"off by {np.max(gap / (error + 1e-12)):.1f} errors"


def states_of(posterior, latents):
    """Return a trace's draws as states, shape (chains, draws, sites)."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    return np.concatenate([b.states(posterior[b.name].values).reshape(shape) for b in latents], -1)


def assert_joint_law(draws, states, probability, cells=24):
    """Check the frequency of whole states: the likeliest singly, the rest in groups."""
    levels = states.max(axis=0) + 1
    number = np.ravel_multi_index(tuple(np.moveaxis(draws, -1, 0)), levels)
    assert probability[number].min() > 0, "an impossible state was entered"
    # The mean log-probability is the sharpest test of a wrong temperature.
    surprise = -np.log(np.where(probability > 0, probability, 1))
    entropy = probability @ surprise
    floor = np.sqrt(probability @ (surprise - entropy) ** 2 / number.size)
    assert_chain_means(surprise[number], entropy, floor)
    order = np.argsort(-probability, kind="stable")
    cell = np.empty(len(states), int)
    cell[order] = np.minimum(
        cells * (np.cumsum(probability[order]) - probability[order]), cells - 1
    )
    exact = np.bincount(cell, probability, cells)
    floor = np.sqrt(exact * (1 - exact) / number.size)
    assert_chain_means(cell[number][..., None] == np.arange(cells), exact, floor)
    for value in range(levels.max()):
        exact = probability @ (states == value)
        floor = np.sqrt(np.abs(exact * (1 - exact)) / number.size) + 1 / number.size
        assert_chain_means(draws == value, exact, floor)
