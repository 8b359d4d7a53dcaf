import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, stats

import pymc_strongrs as srs
from tests.oracle import assert_chain_means

QUIET = {"random_seed": 1, "progressbar": False}


def test_candidates_leave_the_prior_exact():
    with pm.Model():
        pm.Beta("x", 2, 3, shape=200)
        draws = srs.sample_replicas(**QUIET).posterior["x"].values
    edges = np.linspace(0.05, 0.95, 19)
    assert_chain_means((draws[..., None] < edges).mean(axis=2), stats.beta(2, 3).cdf(edges))


def test_windows_shrink_to_a_narrow_posterior_at_the_edge_of_the_support():
    with pm.Model():
        x = pm.Uniform("x", 2, 5, shape=3)
        pm.Potential("steep", -1e4 * (x - 2))
        trace = srs.sample_replicas(**QUIET)
    assert trace.posterior.attrs["warmup"] == "settled"
    assert_chain_means(1e4 * (trace.posterior["x"].values.astype(float) - 2), 1.0)


@pytest.mark.parametrize("step", [None, pm.NUTS])
def test_mirror_states_get_their_weights(step):
    def log_density(x):
        return -300 * (x**2 - 0.5) ** 2 + 0.8 * x

    with pm.Model():
        pm.Potential("wells", log_density(pm.Uniform("x", -1, 1)))
        trace = srs.sample_replicas(replicas=12, tune=200, step=step, cores=1, **QUIET)
    left, right = (integrate.quad(lambda x: np.exp(log_density(x)), a, a + 1)[0] for a in (-1, 0))
    upper = trace.posterior["x"].values > 0
    assert upper.mean(axis=1).min() > 0.4
    assert_chain_means(upper, right / (left + right))


def test_an_ordering_transform_is_honoured():
    with pm.Model():
        ordered = pm.distributions.transforms.ordered
        pm.Uniform("x", 0, 1, shape=2, transform=ordered, initval=[0.3, 0.6])
        trace = srs.sample_replicas(replicas=8, tune=150, cores=1, **QUIET)
        truths = [srs.plant(pm.modelcontext(None), random_seed=k)["x_true"] for k in range(8)]
    assert "pm.sample" in trace.posterior.attrs["routes"]
    assert_chain_means(trace.posterior["x"].values, [1 / 3, 2 / 3])
    assert all(np.diff(truth.get_value()) > 0 for truth in truths)


def test_a_gate_is_not_tempered_and_large_values_keep_their_digits():
    with pm.Model():
        z, day = pm.Bernoulli("z", 0.5, shape=4), pm.Uniform("day", 2459000, 2459001)
        pm.Bernoulli("seen", z * (day - 2459000), observed=[1, 1, 1, 1])
        trace = srs.sample_replicas(var_name="z", **QUIET)
    assert "beta" not in trace.sample_stats
    assert_chain_means(trace.posterior["day"].values - 2459000, 5 / 6)
    assert len(np.unique(trace.posterior["day"])) > 1000


def test_dense_soft_model_tracks_its_log_density_for_any_number_of_cores():
    model = srs.perturb(srs.models.spiked_wigner(40, 18.0, "uniform", random_seed=0), random_seed=0)
    one, two = (srs.sample_replicas(model, draws=3, cores=cores, **QUIET) for cores in (1, 2))
    xr.testing.assert_equal(one.posterior["sigma"], two.posterior["sigma"])
    logp = pm.model.transform.conditioning.remove_value_transforms(model).compile_logp(
        mode="FAST_COMPILE"
    )
    expected = [logp({"sigma": x}) for x in one.posterior["sigma"].values[:, -1].astype(float)]
    np.testing.assert_allclose(one.sample_stats["lp"][:, -1], expected, atol=1e-3)
