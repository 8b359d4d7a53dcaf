import networkx as nx
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_strongrs as srs
from pymc_strongrs.lowering.latents import find_latents
from pymc_strongrs.sampling import planner, run, warmup
from tests.forms import build
from tests.oracle import assert_joint_law, enumerate_model, public_data, states_of

QUIET = {"random_seed": 1, "progressbar": False}


def glass(n, beta, seed=0):
    couplings = np.triu(np.random.default_rng(seed).normal(size=(n, n)), 1) / np.sqrt(n)
    with pm.Model() as model:
        s = srs.Spin("s", 0.1, shape=n)
        pm.Potential("energy", beta * (s @ couplings @ s))
    return model


def assert_exact(model, trace):
    latents = find_latents(model, model.free_RVs, {})
    assert_joint_law(states_of(trace.posterior, latents), *enumerate_model(model, latents)[:2])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda: srs.models.spiked_wigner(200, 2.0, random_seed=0), {}),
        (lambda: srs.models.communities(nx.gnm_random_graph(300, 900, seed=0), 3, 0.3), {}),
        (lambda: srs.models.spiked_wigner(200, 2.0, random_seed=0), {"tempering": 4, "draws": 5}),
    ],
)
def test_draws_do_not_depend_on_the_cores(model, options):
    model = model()
    one, two = (srs.sample_replicas(model, cores=c, **options, **QUIET) for c in (1, 2))
    xr.testing.assert_equal(one.posterior["sigma"], two.posterior["sigma"])


def test_cached_fields_do_not_drift():
    model = srs.perturb(srs.models.spiked_wigner(300, 0.8, random_seed=0), random_seed=0)
    trace = srs.sample_replicas(model, replicas=2, controls=0, draws=1, tune=30_000, **QUIET)
    logp = model.compile_logp(mode="FAST_COMPILE")
    for state, lp in zip(
        trace.posterior["sigma"].values[:, 0], trace.sample_stats["lp"][:, 0], strict=True
    ):
        assert lp == pytest.approx(logp({"sigma": state}), abs=1e-5)


def test_dense_kernel_samples_the_right_law():
    # Ten coupled spins, spread over the blocks and tiles of a matrix that barely touches them.
    inner, where = glass(10, 1.5), np.arange(10) * 15 + 3
    couplings = np.full((150, 150), 1e-9)
    couplings[np.ix_(where, where)] = (
        1.5 * np.triu(np.random.default_rng(0).normal(size=(10, 10)), 1) / np.sqrt(10)
    )
    with pm.Model():
        s = srs.Spin("s", 0.1, shape=150)
        pm.Potential("energy", s @ couplings @ s)
        assert srs.SpinMetropolis([s]).routes.arrays.model.dense.size
        assert_exact(
            inner,
            srs.sample_replicas(draws=2000, **QUIET).isel(s_dim_0=where, missing_dims="ignore"),
        )


def test_low_rank_kernel_gives_the_curie_weiss_law():
    from scipy import special

    n, ups = 100, np.arange(101)
    with pm.Model():
        s = srs.Spin("s", 0.01, shape=n)
        pm.Potential("energy", 0.6 * s.sum() ** 2 / n)
        trace = srs.sample_replicas(**QUIET)
    law = special.softmax(
        np.log(special.comb(n, ups)) + 0.01 * (2 * ups - n) + 0.6 * (2 * ups - n) ** 2 / n
    )
    counts = (trace.posterior["s"].values > 0).sum(axis=-1, keepdims=True)
    assert_joint_law(counts, ups[:, None], law)


def test_the_global_flip_leaves_no_chain_in_the_mirror_state():
    model = srs.perturb(srs.models.spiked_wigner(400, 3.0, random_seed=0), random_seed=0)
    draws = srs.sample_replicas(model, draws=20, **QUIET).posterior["sigma"].values
    assert (draws * model["sigma_true"].get_value()).mean(axis=(1, 2)).min() > 0.7


def test_label_swaps_reach_every_ordered_state():
    with pm.Model() as model:
        z = pm.Categorical("z", [0.3, 0.3, 0.4], shape=4)
        pm.Potential("glue", 30.0 * pm.math.eq(z[:, None], z))
    assert_exact(model, srs.sample_replicas(model, **QUIET))


def test_controls_start_at_the_truth_and_replicas_do_not():
    model = srs.models.spiked_tensor(100, 12.0, random_seed=1)
    with pytest.warns(UserWarning, match="still disagreed"):
        trace = srs.sample_replicas(model, replicas=12, draws=2, max_tune=128, **QUIET)
    truth = model["sigma_true"].get_value()
    assert (trace.control["sigma"].values * truth).mean() > 0.9
    assert np.median((trace.posterior["sigma"].values * truth).mean(axis=(1, 2))) < 0.5
    assert trace.posterior.attrs["warmup"] == "capped"


def test_warm_up_waits_for_one_stray_chain_and_for_drift_but_not_for_noise():
    noise = np.random.default_rng(0).normal(size=(200, 32, 32))
    assert np.mean([warmup.is_settled(series) for series in noise]) > 0.95
    assert warmup.is_settled(np.ones((32, 32)))
    assert not warmup.is_settled(noise[0] + 2 * (np.arange(32) == 5)[:, None])
    assert not warmup.is_settled(noise[0] + np.linspace(0, 1, 32))


def test_tempering_matches_enumeration_where_single_flips_do_not(monkeypatch):
    model = glass(14, 20.0)
    with pytest.raises(AssertionError, match="off by"), monkeypatch.context() as patch:
        patch.setattr(planner, "MOVES", (planner.Redraw,))
        patch.setattr(planner, "IN_LANES", (planner.Redraw,))
        assert_exact(
            model, srs.sample_replicas(model, replicas=128, tempering=False, tune=500, **QUIET)
        )
    trace = srs.sample_replicas(model, replicas=128, tempering=True, **QUIET)
    assert_exact(model, trace)
    assert trace.sample_stats["round_trips"].min() > 0


def test_tempering_reaches_the_ground_state_of_g11():
    i, j, weight = np.loadtxt(public_data("G11.txt"), skiprows=1, dtype=int).T
    with pm.Model():
        s = srs.Spin("s", shape=800)
        pm.Potential("energy", -4.0 * weight * s[i - 1] * s[j - 1])
        trace = srs.sample_replicas(replicas=8, tempering=True, **QUIET)
    spins = trace.posterior["s"].values
    assert (weight * spins[..., i - 1] * spins[..., j - 1]).sum(axis=-1).min() == -1094


@pytest.mark.parametrize("step", [pm.BinaryGibbsMetropolis, pm.Metropolis])
def test_any_pymc_step_can_draw_the_replicas(step):
    model = srs.plant(build("bernoulli_spins")[0], random_seed=0)
    trace = srs.sample_replicas(model, replicas=12, tune=50, sweeps=3, step=step, cores=1, **QUIET)
    assert_exact(model, trace)
    assert trace.posterior["z"].dtype == np.int64
    assert trace.control["z"].shape == (4, 250, 5)


def test_ctrl_c_keeps_the_finished_draws(monkeypatch):
    model = glass(20, 0.5)
    whole = srs.sample_replicas(model, draws=5000, tune=0, **QUIET).posterior["s"]
    batch = run.Run._batch

    def interrupted(self, sweeps, count, draws, first):
        if first > 10:
            raise KeyboardInterrupt
        return batch(self, sweeps, count, draws, first)

    monkeypatch.setattr(run.Run, "_batch", interrupted)
    part = srs.sample_replicas(model, draws=5000, tune=0, **QUIET).posterior["s"]
    assert 10 < part.sizes["draw"] < 5000
    xr.testing.assert_equal(part, whole.isel(draw=slice(part.sizes["draw"])))


def test_deterministics_are_not_stored():
    with pm.Model():
        s = srs.Spin("s", shape=50)
        pm.Deterministic("pairs", s[:, None] * s)
        assert list(srs.sample_replicas(draws=2, **QUIET).posterior) == ["s"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"draws": 10**12}, MemoryError, "would need .* GB"),
        ({"replicas": 0}, ValueError, "replicas must be"),
        ({"sweeps": 1.5}, ValueError, "sweeps must be"),
        ({"var_name": "x"}, ValueError, "not a free variable"),
        ({"step": pm.BinaryGibbsMetropolis}, ValueError, "never move"),
        ({"step": pm.Metropolis, "tempering": True}, ValueError, "Tempering needs"),
    ],
)
def test_errors_name_the_cause(options, error, message):
    with pytest.raises(error, match=message):
        srs.sample_replicas(glass(5, 1.0), **options)


def test_exact_refuses_what_it_cannot_enumerate():
    with pytest.raises(ValueError, match="at most"):
        srs.exact(glass(23, 1.0))
    with pytest.raises(ValueError, match=r"pm\.do"):
        srs.exact(build("mixture", free_parameters=True)[0], "z")
