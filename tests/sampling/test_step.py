import numpy as np
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import special, stats

import pymc_strongrs as srs
from pymc_strongrs.lowering.latents import find_latents
from pymc_strongrs.sampling import planner
from pymc_strongrs.sampling.pilot import Trial
from tests.forms import BITS, X, Y, build
from tests.oracle import assert_chain_means, assert_joint_law, enumerate_model, states_of

QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "random_seed": 1}


def test_spin_is_claimed_and_bernoulli_is_not():
    with pm.Model() as model:
        srs.Spin("s")
        pm.Bernoulli("z", 0.5)
    chosen = {v[0].name: step for step, v in assign_step_methods(model)[1].items()}
    assert chosen == {"s": srs.SpinMetropolis, "z": pm.BinaryGibbsMetropolis}


@pytest.mark.parametrize(
    "name",
    ["two_fair_coins", "lattice_by_roll", "block_model_on_matrix", "fixed_count", "named_dims"],
)
def test_joint_law_through_pm_sample(name):
    model, _, _ = build(name)
    step = srs.SpinMetropolis(model.free_RVs, sweeps=2, model=model)
    trace = pm.sample(400, tune=50, chains=16, step=step, model=model, **QUIET)
    latents = find_latents(model, model.free_RVs, {})
    assert_joint_law(states_of(trace.posterior, latents), *enumerate_model(model, latents)[:2])


def test_mixture_beside_nuts_matches_the_marginalised_model():
    y = Y[:12] + 2 * BITS[:12]
    with pm.Model():
        mu = pm.Normal("mu", 1, 1)
        z = pm.Bernoulli("z", 0.4, shape=12)
        pm.Normal("y", pm.math.stack([0.0, mu])[z], observed=y)
        trace = pm.sample(300, tune=150, chains=12, step=srs.SpinMetropolis([z]), **QUIET)
    grid = np.linspace(-5, 7, 2001)[:, None]
    one, zero = 0.4 * stats.norm.pdf(y, grid), 0.6 * stats.norm.pdf(y)
    weight = special.softmax(np.log(one + zero).sum(axis=1) + stats.norm.logpdf(grid[:, 0], 1))
    assert_chain_means(trace.posterior["mu"].values, weight @ grid[:, 0])
    assert_chain_means(trace.posterior["z"].values, weight @ (one / (one + zero)))


def test_variable_selection_beside_nuts_matches_the_marginalised_model():
    design = X[:, :6]
    y = design[:, 0] + Y / 2
    with pm.Model():
        beta, z = pm.Normal("beta", shape=6), pm.Bernoulli("z", 0.5, shape=6)
        pm.Normal("y", design @ (z * beta), observed=y)
        trace = pm.sample(300, tune=150, chains=12, step=srs.SpinMetropolis([z]), **QUIET)
    subsets = np.arange(64)[:, None] >> np.arange(6) & 1
    evidence = [
        stats.multivariate_normal.logpdf(y, cov=np.eye(40) + design * s @ design.T) for s in subsets
    ]
    assert_chain_means(trace.posterior["z"].values, special.softmax(evidence) @ subsets)


def test_spawned_workers_draw_what_one_process_draws():
    model, _, _ = build("logistic_selection")
    step = srs.SpinMetropolis([model["z"]], model=model)
    options = QUIET | {"draws": 20, "tune": 0, "chains": 2, "step": step, "model": model}
    here = pm.sample(**options).posterior["z"]
    there = pm.sample(**options | {"cores": 2, "mp_ctx": "spawn"}).posterior["z"]
    np.testing.assert_array_equal(here, there)
    assert (here[0] != here[1]).any()


@pytest.mark.parametrize("scatter", [True, False])
def test_chains_start_apart_unless_told_not_to(scatter, monkeypatch):
    monkeypatch.setattr(planner, "MOVES", (planner.Redraw,))
    monkeypatch.setattr(planner, "IN_LANES", (planner.Redraw,))
    monkeypatch.setattr(planner, "try_out", lambda *_, **__: Trial("settled", np.zeros(0)))
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=(200, 2))
        pm.Potential("stuck", 50.0 * pm.math.eq(z[:, 0], z[:, 1]))
        trace = pm.sample(1, tune=0, chains=2, step=srs.SpinMetropolis(z, scatter=scatter), **QUIET)
    assert (trace.posterior["z"].std("z_dim_0") > 0.4).all() == scatter


def test_set_data_reaches_a_built_step_also_with_a_new_length():
    with pm.Model():
        seen = pm.Data("seen", np.ones(3))
        s = srs.Spin("s", shape=seen.shape)
        pm.Normal("y", s, 0.1, observed=seen, shape=seen.shape)
        step = srs.SpinMetropolis([s])
        for values in ([1.0, 1, 1], [-1.0, 1, -1], [1.0, -1, -1, 1]):
            pm.set_data({"seen": values})
            trace = pm.sample(5, tune=0, chains=1, step=step, **QUIET)
            assert (trace.posterior["s"].values == values).all()


def test_a_check_that_starts_to_fail_is_honoured():
    with pm.Model():
        z, shift = pm.Bernoulli("z", 0.5, shape=20), pm.Flat("shift")
        pm.Bernoulli("y", 0.5 * z + shift, observed=np.ones(20))
        step = srs.SpinMetropolis(
            [z], initial_point={"z": np.zeros(20, int), "shift": np.array(0.2)}
        )
    for shift, ones_possible in [(0.2, True), (0.7, False), (0.2, True)]:
        point, _ = step.step({"z": np.zeros(20, int), "shift": np.array(shift)})
        assert point["z"].any() == ones_possible


def test_sites_forced_equal_move_together():
    with pm.Model():
        z = pm.Bernoulli("z", 0.4, shape=(50, 3))
        pm.Potential("equal", pm.math.switch(pm.math.eq(z[:, 1:], z[:, :-1]), 0, -np.inf))
        trace = pm.sample(200, tune=10, chains=12, step=srs.SpinMetropolis([z]), **QUIET)
    assert trace.posterior["z"].std("draw").min() > 0
    assert_chain_means(trace.posterior["z"].values[..., 0], 0.4**3 / (0.4**3 + 0.6**3))


def test_sampling_state_replays_a_chain():
    model, _, _ = build("mixture")
    step = srs.SpinMetropolis([model["z"]], model=model, rng=0)
    point, _ = step.step({"z": np.zeros(5, int)})
    saved = step.sampling_state
    first = [step.step(point)[0]["z"] for _ in range(5)]
    step.sampling_state = saved
    np.testing.assert_array_equal([step.step(point)[0]["z"] for _ in range(5)], first)


def test_errors_name_the_cause():
    with pm.Model():
        count = pm.Poisson("count", 3)
        with pytest.raises(ValueError, match="alphabet="):
            srs.SpinMetropolis([count])
    with pm.Model():
        s = srs.Spin("s", shape=3)
        pm.Potential("frustrated", pm.math.switch(s * s[[1, 2, 0]] < 0, 0, -np.inf))
        with pytest.raises(pm.exceptions.SamplingError, match="No state"):
            pm.sample(5, tune=0, chains=1, **QUIET)
    with pm.Model():
        pm.Potential("y", srs.Spin("s", shape=2) * np.array([1, np.nan]))
        with pytest.raises(ValueError, match="NaN"):
            srs.SpinMetropolis()
    with pm.Model():
        pm.Potential("y", np.inf * srs.Spin("s", shape=9))
        with pytest.raises(ValueError, match="infinite coupling"):
            srs.SpinMetropolis()
