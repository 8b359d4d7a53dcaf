"""Starts from message passing, hard phases, and the spacing of draws."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_strongrs as srs
from pymc_strongrs import models
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.guidance import Guide
from pymc_strongrs.sampling.pilot import find_guide, try_out
from pymc_strongrs.sampling.planner import Planner
from pymc_strongrs.sampling.run import DRAWS_PER_TIME
from tests.oracle import assert_chain_means, public_data

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
MODES = [(0.3, 0.97), (0.7, 0.35)]  # their weights, and the chance of a 1 in each


def test_a_code_that_annealing_does_not_decode_starts_from_messages():
    model = models.ldpc(2000, noise=0.074, random_seed=0)
    trace = srs.sample_replicas(model, replicas=12, draws=30, **QUIET)
    assert trace.posterior.attrs["starts"] == "message passing"
    assert "beta" not in trace.sample_stats
    assert (trace.posterior["sigma"].values == model["sigma_true"].get_value()).all()
    assert srs.diagnose(trace).verdict == "consistent"


def test_the_long_published_code_decodes():
    model = models.ldpc(checks=public_data("1440.720.txt"), noise=0.06, random_seed=0)
    draws = srs.sample_replicas(model, draws=10, **QUIET).posterior["sigma"].values
    assert (draws == model["sigma_true"].get_value()).all()


def test_a_code_between_its_thresholds_is_not_called_decoded():
    model = models.ldpc(600, noise=0.096, random_seed=0)
    assert model["sigma_true"].get_value().mean() > 0.09
    with pytest.warns(UserWarning, match="found no state|disagreed"):
        trace = srs.sample_replicas(model, replicas=8, draws=24, max_tune=256, sweeps=1, **QUIET)
    report = srs.diagnose(trace)
    assert report.verdict == "inconclusive"
    assert report["controls"].cause == "metastable state"


def test_chains_that_merge_groups_start_again_without_the_truth():
    model = models.stochastic_block_model(360, 12, 0.8, 12, random_seed=1)
    trace = srs.sample_replicas(model, draws=30, **QUIET)
    assert trace.posterior.attrs["starts"] == "message passing"
    assert_chain_means(trace.sample_stats["lp"].values, float(trace.control["lp"].mean()), 0.3)
    assert len(np.unique(trace.posterior["sigma"].values[:, 0], axis=0)) == 32


def test_starts_are_independent_draws_from_the_beliefs():
    with pm.Model() as model:
        s = srs.Spin("s", 0.3, shape=100)
        pm.Potential("chain", 0.4 * s[1:] * s[:-1])
    starts = Guide.of(lower(model)).starts(np.random.default_rng(0), 200)
    expected = srs.message_passing(model)["marginals"].values[:, 1]
    assert_chain_means(starts[:, None], expected)
    assert (
        abs(np.corrcoef((starts[1:] - expected).ravel(), (starts[:-1] - expected).ravel())[0, 1])
        < 0.03
    )


def two_modes():
    with pm.Model() as model:
        count = pm.Bernoulli("z", 0.5, shape=100).sum()
        parts = ((share, count * np.log(p) + (100 - count) * np.log1p(-p)) for share, p in MODES)
        pm.Potential("mixture", pt.logaddexp(*(np.log(share) + own for share, own in parts)))
    return model


def test_modes_of_a_count_get_their_weights():
    trace = srs.sample_replicas(two_modes(), replicas=16, **QUIET)
    assert_chain_means(trace.posterior["z"].values.mean(axis=-1) > 0.72, MODES[0][0])


def test_a_mode_that_chains_found_is_not_hidden_by_beliefs_that_average_over_it():
    plan = Planner(lower(two_modes())).tempered(False)
    found = (np.random.default_rng(0).random((2, 100)) < np.array(MODES)[:, 1:]).astype(int)
    for states, agree in [(found[1:], True), (found, False)]:
        outcome = try_out(replace(plan, guide=find_guide(plan, states)), 256).outcome
        assert (outcome == "settled") == agree


@pytest.mark.parametrize(("field", "rivals"), [(0.02, 2), (0.2, 1)])
def test_a_state_is_a_rival_unless_its_weight_is_negligible(field, rivals):
    with pm.Model() as model:
        s = srs.Spin("s", np.array([[field], [1.0]]), shape=(2, 50))
        pm.Potential("two clumps", s * (pt.roll(s, 1, axis=1) + pt.roll(s, 7, axis=1)))
    plan, found = Planner(lower(model)).by_structure(), np.repeat([[0, 1], [1, 1]], 50, axis=1)
    assert len(find_guide(plan, found).rivals) == len(Guide.of(plan.graph).rivals) + rivals


def test_three_colours_mix_without_tempering():
    trace = srs.sample_replicas(
        models.planted_colouring(300, 3.0, random_seed=0), draws=100, **QUIET
    )
    assert "beta" not in trace.sample_stats
    assert trace.posterior.attrs["starts"] in ("prior", "message passing")
    assert srs.diagnose(trace)["controls"].cause is None


def test_a_constant_in_a_constraint_does_not_change_how_chains_are_heated():
    edges = np.random.default_rng(0).integers(60, size=(2, 70))
    edges = edges[:, edges[0] != edges[1]]

    def draws(constant):
        with pm.Model():
            z = pm.DiscreteUniform("z", 0, 3, shape=60)
            pm.Potential("y", pt.switch(pt.eq(z[edges[0]], z[edges[1]]), -np.inf, constant))
            trace = srs.sample_replicas(replicas=4, draws=5, tune=5, tempering=True, **QUIET)
        return trace.posterior["z"].values

    np.testing.assert_array_equal(draws(0.0), draws(-50.0))


@pytest.mark.parametrize("coupling", [0.1, 1.6])
def test_draws_are_spaced_by_the_autocorrelation(coupling):
    with pm.Model():
        s = srs.Spin("s", shape=400)
        pm.Potential("ring", coupling * s * pt.roll(s, 1))
        sweeps = srs.sample_replicas(**QUIET).posterior.attrs["sweeps"]
        long = srs.sample_replicas(draws=2000, sweeps=1, **QUIET)
    series = long.sample_stats["lp"].values, np.abs(long.posterior["s"].values.mean(axis=-1))
    time = max(x.size / az.ess(x, method="mean") for x in series)
    wanted = max(time / DRAWS_PER_TIME, 1)
    assert wanted / 2 < sweeps < 2 * wanted


def test_the_tempered_perceptron_matches_enumeration():
    model = models.perceptron(15, 1.0, random_seed=2)
    trace, exact = srs.sample_replicas(model, tempering=True, **QUIET), srs.exact(model)
    assert "vectorised" in trace.posterior.attrs["routes"]
    assert_chain_means(trace.posterior["sigma"].values > 0, exact["marginals"].values[:, 1], 1e-3)
