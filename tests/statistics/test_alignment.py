import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_strongrs as srs
from pymc_strongrs.statistics import align
from tests.statistics import symmetric
from tests.statistics.enumeration import make_trace


@pytest.mark.parametrize("values", [(-1, 1), (0, 1), (False, True), (-0.5, 0.5)])
def test_signs_end_in_the_gauge_of_the_truth(values):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=60)
    clean = truth ^ (rng.random((4, 30, 60)) < 0.1)
    flipped = clean ^ rng.integers(2, size=(4, 30, 1))
    values = np.array(values)
    trace = make_trace(values[flipped], values[truth], values.astype(float))
    trace["control"] = trace.posterior.to_dataset().isel(chain=[0])
    before = trace.copy(deep=True)
    aligned = align(trace)
    np.testing.assert_array_equal(aligned.posterior["x"], values[clean], strict=True)
    np.testing.assert_array_equal(aligned["control"]["x"], values[clean[:1]])
    assert aligned.posterior.attrs["aligned"] == "x"
    xr.testing.assert_identical(trace, before)


def test_labels_take_along_only_their_own_parameters():
    rng = np.random.default_rng(1)
    truth = rng.integers(3, size=40)
    names = rng.permuted(np.tile(np.arange(3), (4, 30, 1)), axis=-1)
    old = np.argsort(names, axis=-1)
    affinity = np.arange(9.0).reshape(3, 3)
    trace = make_trace(names[..., truth], truth)
    trace.posterior["mu"] = xr.Variable(("chain", "draw", "group"), 10.0 * old)
    trace.posterior["p"] = xr.Variable(
        ("chain", "draw", "a", "b"), affinity[old[..., None], old[:, :, None]]
    )
    trace.posterior["beta"] = xr.Variable(
        ("chain", "draw", "slope"), rng.normal([0, 5, 9], 1, (4, 30, 3))
    )
    trace.posterior["vague"] = xr.Variable(("chain", "draw", "other"), rng.normal(size=(4, 30, 3)))
    with pytest.warns(UserWarning, match=r"\['other'\]"):
        aligned = align(trace).posterior
    assert (aligned["x"].values == truth).all()
    assert (aligned["mu"].values == [0, 10, 20]).all()
    assert (aligned["p"].values == affinity).all()
    for name in ("beta", "vague"):
        xr.testing.assert_equal(aligned[name], trace.posterior[name])
    chosen = align(trace, label_dims=["group", "a", "b", "other"]).posterior
    assert chosen.attrs["aligned_dims"] == "group, a, b, other"
    vague = np.take_along_axis(trace.posterior["vague"].values, names, axis=-1)
    np.testing.assert_array_equal(chosen["vague"], vague)
    with pytest.raises(ValueError, match="cannot index"):
        align(trace, label_dims="site_0")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("switching", [False, True])
@pytest.mark.parametrize("labels", [2, 3, 5])
def test_every_variable_of_a_mixture_returns_to_one_gauge(labels, switching):
    names = symmetric.namings(labels, switching, np.random.default_rng(0))
    scattered = symmetric.mixture(labels, names, np.random.default_rng(1))
    expected = symmetric.mixture(labels, np.sort(names), np.random.default_rng(1))
    aligned = align(symmetric.to_trace(scattered), "z").posterior
    for name, values in expected.items():
        assert aligned[name].dtype == values.dtype
        np.testing.assert_allclose(1.0 * aligned[name], 1.0 * values, atol=1e-9, err_msg=name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_factors_change_sign_with_the_signal(dtype):
    rng = np.random.default_rng(2)
    shape = 4, 100
    signs = np.where(rng.random(shape) < 0.3, -1, 1)
    spins = np.where(rng.random((*shape, 200)) < 0.8, 1, -1)
    faint = np.where(rng.random((*shape, 50)) < np.linspace(0.35, 0.65, 50), 1, -1)
    loadings = rng.normal(np.linspace(-1, 1, 30), 1, (*shape, 30))
    coefficients = rng.normal([2, -1], 0.2, (*shape, 2))
    # Its mean is a half in either gauge, and only its tie to the signal shows that it changes.
    weight = 0.5 + (spins.mean(axis=-1) - 0.6) + rng.normal(0, 0.02, shape)

    def draws(signs):
        return {
            "x": (spins * signs[..., None]).astype(dtype),
            "faint": (faint * signs[..., None]).astype(dtype),
            "loadings": loadings * signs[..., None],
            "coefficients": coefficients * np.stack([np.ones(shape), signs], axis=-1),
            "slope": coefficients[..., 0] * 3 * signs,
            "weight": np.where(signs > 0, weight, 1 - weight),
        }

    aligned = align(symmetric.to_trace(draws(signs)), "x").posterior
    for name, values in draws(np.ones(shape, int)).items():
        np.testing.assert_allclose(aligned[name], values, atol=1e-9, strict=True, err_msg=name)


def test_wishart_factors_keep_their_products_in_every_group():
    model = srs.models.spiked_wishart(n=40, snr=3.0, random_seed=0)
    trace = srs.sample_replicas(model, replicas=8, draws=40, random_seed=0, progressbar=False)
    for aligned in (align(trace), align(trace, model=model)):
        for group in ("posterior", "control"):
            before, after = (t[group]["u"] * t[group]["sigma"] for t in (trace, aligned))
            xr.testing.assert_equal(before, after)
        assert (
            aligned.posterior["u"].values.mean(axis=(0, 1)) @ trace.constant_data["u_true"].values
            > 0
        )
        xr.testing.assert_equal(aligned.sample_stats["lp"], trace.sample_stats["lp"])


@pytest.mark.parametrize("used", [[0, 1], [0, 2], [1, 2, 3]])
def test_components_that_no_point_uses_stay_in_place(used):
    rng = np.random.default_rng(3)
    names = symmetric.namings(len(used), False, rng)
    z = np.array(used)[names[..., np.arange(30) % len(used)]]
    mu = rng.normal(0, 20, (*names.shape[:2], 5))
    mu[..., used] = rng.normal(5.0 * np.argsort(names), 0.1)
    aligned = align(symmetric.to_trace({"z": z, "mu": mu}), "z").posterior
    assert (aligned["z"] == z[0, 0]).all()
    fitted = np.take_along_axis(aligned["mu"].values, aligned["z"].values, axis=-1)
    np.testing.assert_array_equal(fitted, np.take_along_axis(mu, z, axis=-1))


def test_the_truth_shows_the_action_when_all_chains_share_a_gauge():
    rng = np.random.default_rng(4)
    spins = np.where(rng.random((2, 50, 40)) < 0.9, -1, 1)
    slope, noise, unknown = rng.normal([[[-2]], [[1]], [[5]]], 0.05, (3, 2, 50))
    trace = symmetric.to_trace({"x": spins, "slope": slope, "noise": noise, "unknown": unknown})
    truths = {"x_true": ("x_dim_0", np.ones(40, int)), "slope_true": 2.0, "noise_true": 1.0}
    trace["constant_data"] = xr.Dataset(truths)
    with pytest.warns(UserWarning, match=r"\['unknown'\].*left out"):
        aligned = align(trace, "x").posterior
    np.testing.assert_array_equal([aligned["slope"], aligned["noise"]], [-slope, noise])


@pytest.mark.filterwarnings("error")
def test_a_model_keeps_its_log_density_draw_by_draw():
    model = symmetric.mixture_model()
    draws = symmetric.mixture_model_draws(np.random.default_rng(5))
    with model:
        aligned = align(symmetric.to_trace(draws), "z").posterior
    after = {name: aligned[name].values for name in draws}

    def log_density(d):
        means = np.take_along_axis(d["mu"], d["z"], axis=-1)
        scales = np.where(d["z"], d["high"][..., None], d["low"][..., None])
        likelihood = stats.norm.logpdf(model.rvs_to_values[model["y"]].data, means, scales)
        return (likelihood + stats.bernoulli.logpmf(d["z"], d["p"][..., None])).sum(axis=-1)

    assert np.ptp(after["z"].mean(axis=1), axis=0).max() < 0.5
    np.testing.assert_allclose(log_density(after), log_density(draws))
    np.testing.assert_allclose(after["ratio"], np.exp(after["mu"][..., 1]) / after["high"])


def test_a_model_without_the_symmetry_is_refused():
    trace = symmetric.to_trace(symmetric.mixture_model_draws(np.random.default_rng(5)))
    with pytest.raises(ValueError, match="No way was found"):
        align(trace, "z", model=symmetric.mixture_model(prior_means=[-1, 1]))
    with pytest.raises(ValueError, match=r"lacks \['p'\]"):
        align(trace.posterior.to_dataset().drop_vars("p"), "z", model=symmetric.mixture_model())


def test_an_unrelated_model_in_context_is_ignored():
    draws = symmetric.mixture_model_draws(np.random.default_rng(5))
    trace = symmetric.to_trace({name: draws[name] for name in ("z", "mu")})
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", 0.3, shape=7), observed=np.zeros(7))
        inside = align(trace, "z")
    xr.testing.assert_identical(inside, align(trace, "z"))
    with pytest.raises(ValueError, match="do not fit"):
        align(trace, "z", model=model)


def test_a_signal_that_is_a_deterministic_takes_its_source_along():
    with pm.Model() as model:
        pm.Deterministic("spin", 2 * pm.Bernoulli("z", 0.5, shape=symmetric.SITES) - 1)
    z = symmetric.mixture_model_draws(np.random.default_rng(5))["z"]
    aligned = align(symmetric.to_trace({"z": z, "spin": 2 * z - 1}), "spin", model=model).posterior
    assert (aligned["z"].values != z).any()
    np.testing.assert_array_equal(aligned["spin"], 2 * aligned["z"] - 1)


def test_what_cannot_be_carried_along_is_left_out_and_named():
    draws = symmetric.mixture_model_draws(np.random.default_rng(5))
    trace = symmetric.to_trace({name: draws[name] for name in ("z", "mu", "ratio")})
    fitted = np.take_along_axis(draws["mu"], draws["z"], axis=-1)
    predictions = symmetric.to_trace({"y": fitted, "z_new": draws["z"]}).posterior.to_dataset()
    trace["posterior_predictive"] = predictions
    with (
        pytest.warns(UserWarning, match=r"\['ratio'\].*`model=`"),
        pytest.warns(UserWarning, match="posterior_predictive/z_new"),
    ):
        aligned = align(trace, "z")
    assert list(aligned.posterior.data_vars) == ["z", "mu"]
    assert list(aligned["posterior_predictive"].data_vars) == ["y"]
    assert srs.diagnose(aligned, "z").cause == "variables left out"


def test_the_log_density_of_a_perturbed_model_is_not_passed_off_as_the_aligned_one():
    model = srs.models.spiked_wigner(n=30, snr=3.0, random_seed=0)
    model = srs.perturb(model, epsilon=0.001, s=0.1, random_seed=0)
    trace = srs.sample_replicas(model, replicas=8, draws=40, random_seed=0, progressbar=False)
    aligned = align(trace, model=model)
    assert "lp" not in aligned.sample_stats
    np.testing.assert_array_equal(aligned.sample_stats["lp_unaligned"], trace.sample_stats["lp"])
    assert srs.diagnose(aligned)["feasibility"].verdict == "consistent"
