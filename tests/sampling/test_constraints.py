"""Constrained models with default settings, at sizes that cannot be enumerated."""

import functools
import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_strongrs as srs
from pymc_strongrs.lowering.latents import find_latents
from tests.oracle import assert_chain_means, assert_joint_law, enumerate_model, states_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def by_replicas(model, name="z", **options):
    trace = srs.sample_replicas(model, name, 16, 100, random_seed=1, progressbar=False, **options)
    return trace, trace.posterior.attrs["routes"]


def by_step(model, name="z", **options):
    step = srs.SpinMetropolis(model.discrete_value_vars, model=model, **options)
    quiet = {"quiet": True, "compute_convergence_checks": False}
    trace = pm.sample(
        100, tune=60, chains=12, cores=1, step=step, model=model, random_seed=1, **quiet
    )
    return trace, repr(step.routes)


BOTH = pytest.mark.parametrize("sample", [by_replicas, by_step])
WAYS = {
    "-inf": lambda gap: pm.Potential("y", pt.switch(pt.eq(gap, 0), 0, -np.inf)),
    "penalty": lambda gap: pm.Potential("y", -1000.0 * gap**2),
    "huge penalty": lambda gap: pm.Potential("y", -1e30 * abs(gap)),
    "observation": lambda gap: pm.Normal("y", gap, 1e-3, observed=np.zeros(gap.type.shape)),
}


def assert_site_means(draws, exact, groups=20):
    """Compare the means over runs of sites, whose errors are normal even where a site's are not."""
    runs = draws.reshape(*draws.shape[:2], groups, -1).mean(axis=-1)
    assert_chain_means(runs, exact.reshape(groups, -1).mean(axis=-1), floor=1e-4)


@BOTH
@pytest.mark.parametrize("way", WAYS)
def test_a_fixed_sum_of_a_thousand_sites(way, sample):
    odds, total = np.tile(np.geomspace(0.05, 20, 20)[:, None], 50), 120
    with pm.Model() as model:
        WAYS[way](pm.Bernoulli("z", np.ravel(odds / (1 + odds))).sum() - total)
    trace, plan = sample(model)
    # The counts in the runs are binomial, given their sum.
    tilted = odds[:, 0] / (20 + odds[:, 0])
    laws = stats.binom.pmf(np.arange(51), 50, tilted[:, None])
    rest = [
        functools.reduce(np.convolve, np.delete(laws, run, 0))[total - np.arange(51)]
        for run in range(20)
    ]
    means = (laws * rest) @ np.arange(51) / (laws * rest).sum(axis=1)
    assert (trace.posterior["z"].sum("z_dim_0") == total).all()
    assert_site_means(trace.posterior["z"].values, means / 50)
    assert "No tempering" in plan


@BOTH
@pytest.mark.parametrize("way", WAYS)
def test_many_rows_that_each_choose_one_site(way, sample):
    logits = np.random.default_rng(0).normal(size=(1, 20)).repeat(30, axis=0)
    with pm.Model() as model:
        WAYS[way](pm.Bernoulli("z", logit_p=logits).sum(axis=1) - 1)
    draws = sample(model)[0].posterior["z"].values
    assert_chain_means(draws.mean(axis=2), special.softmax(logits[0]), floor=1e-3)


@BOTH
@pytest.mark.parametrize("way", WAYS)
def test_a_lattice_that_must_be_all_alike(way, sample):
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.02, shape=(12, 12))
        WAYS[way](
            pt.specify_shape(pt.stack([z - pt.roll(z, 1, 0), z - pt.roll(z, 1, 1)]), (2, 12, 12))
        )
        pm.Potential("pull", (special.logit(0.98) + 1 / 144) * z)
    assert_chain_means(sample(model)[0].posterior["z"].values.mean(axis=(2, 3)), special.expit(1))


@BOTH
def test_a_sticky_hidden_markov_chain(sample):
    rng, n = np.random.default_rng(0), 1000
    moves = np.array([[0.999, 0.001, 0], [0, 0.999, 0.001], [0.001, 0, 0.999]])
    y = rng.normal(np.arange(n) // 300 % 3, 4.0)
    with pm.Model() as model:
        z = pm.Categorical("z", np.ones(3) / 3, shape=n)
        pm.Potential("chain", pt.log(pt.as_tensor(moves)[z[:-1], z[1:]]))
        pm.Normal("y", z, 4.0, observed=y)
    seen = stats.norm.pdf(y[:, None], np.arange(3), 4.0)
    forward, backward = seen.copy(), np.ones((n, 3))
    for t in range(1, n):
        forward[t] *= forward[t - 1] @ moves / forward[t - 1].sum()
        backward[-1 - t] = moves @ (seen[-t] * backward[-t]) / backward[-t].sum()
    trace, plan = sample(model)
    marginals = special.softmax(np.log(forward * backward), axis=1)
    assert_site_means(trace.posterior["z"].values, marginals @ np.arange(3))
    assert "Forest" in plan


@BOTH
@pytest.mark.parametrize(("total", "shape"), [(600, (1, 200)), (9, (60, 4))])
def test_multinomial_counts_need_no_alphabet(total, shape, sample):
    p, tilt = np.full(shape[1], 1 / shape[1]), np.linspace(-1, 1, shape[1])
    with pm.Model() as model:
        pm.Potential("tilt", pm.Multinomial("z", total, p, shape=shape) * tilt)
    draws = sample(model)[0].posterior["z"].values
    assert (draws.sum(axis=-1) == total).all()
    assert_site_means(draws.mean(axis=2), total * special.softmax(tilt), groups=4)


@BOTH
def test_each_ordered_component_flips_by_itself(sample):
    fields = np.linspace(-1, 1, 6)
    with pm.Model() as model:
        s = srs.Spin("z", shape=(6, 30))
        pm.Potential(
            "order", 0.06 * s[:, :, None] * s[:, None, :] + fields[:, None, None] * s[:, None] / 900
        )
        pm.Normal("y", pm.Bernoulli("pinned", 0.5, shape=9), 0.2, observed=np.ones(9))
    trace, plan = sample(model)
    total = np.arange(-30, 31, 2)
    law = special.comb(30, np.arange(31)) * np.exp(0.06 * total**2 + fields[:, None] * total / 30)
    assert_chain_means(trace.posterior["z"].values.sum(axis=-1), law @ total / law.sum(axis=1))
    assert "vectorised" in plan


@BOTH
def test_one_variable_flips_beside_another_that_does_not(sample):
    with pm.Model() as model:
        s, gate = srs.Spin("z", 0.01, shape=30), pm.Bernoulli("gate", 0.9, shape=30)
        pm.Potential("order", 0.1 * gate[:, None] * s[:, None] * s)
    signs = np.sign(sample(model)[0].posterior["z"].values.sum(axis=-1))
    assert np.abs(signs.mean(axis=1)).max() < 1
    assert_chain_means(signs, np.tanh(0.3))


@BOTH
def test_tables_with_fixed_margins_are_tempered(sample):
    logits = np.random.default_rng(0).normal(size=(5, 5))
    with pm.Model() as model:
        z = pm.Bernoulli("z", logit_p=logits)
        WAYS["-inf"](pt.concatenate([z.sum(axis=0), z.sum(axis=1)]) - 1)
    trace, plan = sample(model)
    orders = np.array(list(np.ndindex((5,) * 5)))
    orders = orders[(np.sort(orders) == np.arange(5)).all(axis=1)]
    weights = special.softmax(logits[np.arange(5), orders].sum(axis=1))
    exact = np.tensordot(weights, np.eye(5)[orders], 1)
    assert_chain_means(trace.posterior["z"].values, exact, floor=0.005)
    assert "Tempering: chains stayed apart" in plan


def gap(sites):
    """Return a model with about half of its mass beyond a gap, and that share."""
    weights = np.repeat([1, 0, 2.0**sites / sites], [sites - 4, 3, 2])
    with pm.Model() as model, np.errstate(divide="ignore"):
        pm.Potential(
            "gap", pt.as_tensor(np.log(weights))[pm.Bernoulli("z", 0.5, shape=sites).sum()]
        )
    law = special.comb(sites, np.arange(sites + 1)) * weights
    return model, law[-2:].sum() / law.sum()


@BOTH
@pytest.mark.parametrize("sites", [16, 40])
def test_mass_beyond_a_gap_is_found(sites, sample):
    model, share = gap(sites)
    assert_chain_means(sample(model)[0].posterior["z"].values.sum(axis=-1) > sites - 2, share)


@BOTH
@pytest.mark.parametrize("total", [0, 20, 60])
def test_a_flat_penalty_is_escaped(total, sample):
    with pm.Model() as model:
        pm.Potential("y", -1000.0 * pt.neq(pm.Bernoulli("z", 0.7, shape=60).sum(), total))
    assert (sample(model)[0].posterior["z"].values[:, 50:].sum(axis=-1) == total).mean() > 0.9


@BOTH
def test_many_weak_observations_of_one_sum(sample):
    with pm.Model() as model:
        z = pm.Bernoulli("z", np.repeat([0.2, 0.7], 15))
        pm.Poisson("y", z.sum() + 1, observed=np.full(500, 11))
    first = np.arange(11)
    law = stats.binom.pmf(first, 15, 0.2) * stats.binom.pmf(10 - first, 15, 0.7)
    draws = sample(model)[0].posterior["z"].values
    assert_chain_means(draws[..., :15].sum(axis=-1), law @ first / law.sum())


@BOTH
def test_a_parent_that_many_children_follow_loosely(sample):
    with pm.Model() as model:
        table = pt.as_tensor([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])
        pm.Categorical("child", table[pm.Bernoulli("z", 0.3)], shape=200)
    draws = sample(model)[0].posterior["z"].values
    assert draws.std(axis=1).min() > 0
    assert_chain_means(draws, 0.3)


def ordered_points(penalty):
    with pm.Model() as model:
        z = pm.DiscreteUniform("z", 0, 49, shape=12)
        pm.Potential("order", pt.switch(pt.all(pt.diff(z) > 0), 0, penalty))
    return model


def test_a_constraint_on_all_elements_at_once_is_met_or_else_reported():
    draws = by_replicas(ordered_points(-np.inf))[0].posterior["z"].values
    assert_chain_means(draws, np.arange(1, 13) * 51 / 13 - 1)
    with pytest.warns(UserWarning, match="escapes a heavy penalty"):
        srs.SpinMetropolis(model=ordered_points(-1e6))


@BOTH
@pytest.mark.parametrize("hard", [True, False])
def test_small_models_have_their_joint_law(hard, sample):
    with pm.Model() as model:
        parent = pm.Bernoulli("z", 0.3, shape=2)
        table = np.array([[0.5, 0.5, 0, 0], [0, 0, 0.4, 0.6]]) + (0 if hard else 1e-9)
        pm.Categorical("child", pt.as_tensor(table)[parent])
    latents = find_latents(model, model.free_RVs, {})
    draws = states_of(sample(model)[0].posterior, latents)
    assert_joint_law(draws, *enumerate_model(model, latents)[:2], cells=8)


def test_a_constraint_beside_nuts():
    y = np.random.default_rng(0).normal(np.arange(30) < 10)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=30)
        WAYS["penalty"](z.sum() - 10)
        pm.Normal("seen", pm.Normal("shift", 1, 1) * z, observed=y)
    grid = np.linspace(-3, 5, 161)
    odds = np.exp(grid[:, None] * y - grid[:, None] ** 2 / 2)
    evidence = [functools.reduce(np.convolve, [[1, x] for x in own])[10] for own in odds]
    weights = stats.norm.pdf(grid, 1) * evidence
    assert_chain_means(by_step(model)[0].posterior["shift"].values, weights @ grid / weights.sum())


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda eta, y: pm.OrderedLogistic("y", eta, [-1.0, 1.0], observed=y, compute_p=False),
        lambda eta, y: pm.Bernoulli("y", pm.math.invprobit(eta / 2), observed=y > 0),
    ],
)
def test_a_likelihood_that_underflows_is_no_constraint(likelihood):
    rng = np.random.default_rng(0)
    design = 3 * rng.normal(size=(60, 30))
    y = np.digitize(design @ rng.integers(2, size=30) + 3 * rng.normal(size=60), [-1, 1])
    with pm.Model() as model:
        likelihood(design @ pm.Bernoulli("z", 0.5, shape=30), y)
    with warnings.catch_warnings(action="ignore"):
        assert "beta" not in by_replicas(model)[0].sample_stats


def test_chains_that_stay_trapped_say_so():
    model = srs.models.ldpc(300, 3, 6, 0.2, random_seed=0)
    with pytest.warns(UserWarning, match="Trapped: pilot chains"):
        srs.SpinMetropolis(model=model)
    with pytest.warns(UserWarning, match="found no state|with tempering"):
        srs.sample_replicas(model, replicas=2, controls=1, draws=2, max_tune=64, progressbar=False)


def test_a_trap_that_outlasts_the_other_variables_says_so():
    with srs.models.ldpc(300, 3, 6, 0.2, random_seed=0) as model:
        pm.Potential("field", pm.Normal("h", 0, 0.01) * model["sigma"])
        step, rng = srs.SpinMetropolis([model["sigma"]], scatter=False), np.random.default_rng(0)
    point = {"sigma": model["sigma_true"].get_value(), "h": np.array(0.0)}
    step.setup_chain(rng, tune=2, draws=1)
    for _ in range(2):
        point = step.step(point | {"h": rng.normal(0, 0.01, ())})[0]
    with pytest.warns(UserWarning, match="Trapped: pilot chains"):
        step.step(point)


def test_decimal_sums_that_meet_a_threshold_exactly_leave_no_impossible_draw():
    prices = np.round(np.random.default_rng(0).uniform(0.1, 2, size=30), 1)
    with pm.Model():
        x = pm.Bernoulli("x", 0.5, shape=30)
        pm.Uniform("y", prices @ x - 0.3, prices @ x + 0.3, observed=15.1)
        trace = srs.sample_replicas(tempering=True, random_seed=1, progressbar=False)
    assert np.isfinite(trace.sample_stats["lp"]).all()
    assert np.abs(trace.posterior["x"].values @ prices - 15.1).max() < 0.3 + 1e-9
