"""Swaps of temperature keep the posterior, and fail to with a planted error."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.planner import Planner
from pymc_strongrs.sampling.starts import draw_starts
from pymc_strongrs.sampling.tempering import Tempered
from pymc_strongrs.sampling.threads import Threads
from tests.oracle import assert_chain_means, enumerate_model


@pytest.mark.parametrize("error", [(1, 1), (0.9, 1), (1, 0.8)], ids=["none", "beta", "price"])
def test_every_rung_has_its_own_law(error):
    def terms(z):
        return 2.0 * (z[..., :-1] > z[..., 1:]), abs(z[..., 2:] - z[..., :-2]) < 1

    with pm.Model() as model:
        pull, clash = terms(pm.DiscreteUniform("z", 0, 2, shape=6))
        pm.Potential("pull", pull)
        pm.Potential("apart", pt.switch(clash, -np.inf, 0.0))
    graph, rng = lower(model), np.random.default_rng(0)
    starts = draw_starts(graph, rng, [None] * 512)
    ladders = Tempered(Planner(graph).tempered(4), starts, rng, Threads(1))
    ladders._steps *= np.array(error)[:, None]
    ladders.advance(50)
    found = []
    for _ in range(1500):
        ladders.advance(1)
        found.append(ladders.scores[:, :-1, 1:])

    pull, clash = (x.sum(axis=-1) for x in terms(enumerate_model(model, graph.latents)[0]))
    beta = ladders.ladder[:-1, None]
    weights = np.exp(beta * pull) * (1 - beta) ** clash
    exact = weights @ np.column_stack([pull, clash]) / weights.sum(axis=1, keepdims=True)
    if error == (1, 1):
        assert_chain_means(np.stack(found, axis=1), exact)
    else:
        with pytest.raises(AssertionError, match="off by"):
            assert_chain_means(np.stack(found, axis=1), exact)
