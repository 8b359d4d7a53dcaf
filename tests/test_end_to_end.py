"""From a model, through either sampler, to statistics that agree with enumeration."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import pymc_strongrs as srs
from pymc_strongrs.lowering.latents import find_latents
from tests.oracle import FALSE_ALARM, assert_joint_law, enumerate_model, states_of
from tests.statistics.enumeration import Posterior

ORDERS = range(1, 7)
FUNCTIONS = [(2, False), (3, False), (1, True)]
MODELS = {
    "zero field": lambda: srs.models.censored_block_model(10, 1.5, 0.2, random_seed=0),
    "biased prior": lambda: srs.models.spiked_wigner(10, 1.5, srs.Spin.dist(0.4), random_seed=0),
    "perturbed": lambda: srs.perturb(
        srs.models.spiked_wigner(12, 2.0, random_seed=0), random_seed=0
    ),
}
SAMPLERS = {
    "sample_replicas": lambda model, seed: srs.sample_replicas(
        model, random_seed=seed, progressbar=False
    ),
    "pm.sample": lambda model, seed: pm.sample(
        model=model,
        chains=8,
        cores=1,
        tune=100,
        random_seed=seed,
        quiet=True,
        compute_convergence_checks=False,
    ),
}


def z_scores(model, sampler, seeds):
    """Return each estimate's distance from enumeration in its own errors, for each seed."""
    latents = find_latents(model, model.free_RVs, {})
    states, probability, _ = enumerate_model(model, latents)
    posterior, truth = Posterior(2 * states - 1, probability), model["sigma_true"].get_value()
    strength = model["sigma_exp_lambda"].get_value()[0] if "sigma_exp" in model else 0.375
    lhs, f, d_term = np.transpose([posterior.fds(*f, truth, strength) for f in FUNCTIONS])
    means = [posterior.multioverlap((1,) * order)[0] for order in ORDERS]
    np.testing.assert_allclose(srs.exact(model)["multioverlap"], means, atol=1e-12)
    for seed in seeds:
        trace = sampler(model, seed)
        if seed == 0:
            assert_joint_law(states_of(trace.posterior, latents), states, probability)
        overlaps, terms = srs.multioverlaps(trace, orders=ORDERS), srs.fds(trace).sel(channel=1)
        yield np.concatenate(
            [
                (overlaps["mean"] - means) / overlaps["mcse"],
                (terms["lhs"] - lhs) / terms["lhs_mcse"],
                (terms["rhs"] - f * d_term) / terms["rhs_mcse"],
                (terms["residual"] - lhs + f * d_term) / terms["mcse"],
            ]
        )


@pytest.mark.parametrize("name", MODELS)
def test_pm_sample_agrees_with_enumeration(name):
    [z] = z_scores(MODELS[name](), SAMPLERS["pm.sample"], [0])
    assert np.abs(z).max() < stats.norm.isf(FALSE_ALARM / 2 / len(z))


@pytest.mark.parametrize("name", MODELS)
def test_error_bars_of_replicas_cover_at_their_nominal_rate(name):
    z = np.array(list(z_scores(MODELS[name](), SAMPLERS["sample_replicas"], range(100))))
    fewest = stats.binom.ppf(FALSE_ALARM / z.shape[1], len(z), 0.95)
    assert (np.abs(z) < 1.96).sum(axis=0).min() >= fewest
    assert np.median(z.std(axis=0)) > 0.5, "the errors are far too wide"


def test_diagnostics_are_the_same_from_netcdf_in_a_new_process(tmp_path):
    trace = SAMPLERS["sample_replicas"](MODELS["perturbed"](), 0)
    trace.to_netcdf(tmp_path / "trace.nc")
    script = """
import arviz as az, pymc_strongrs as srs
trace = az.from_netcdf("trace.nc")
for name in ("multioverlaps", "fds", "nishimori"):
    getattr(srs, name)(trace).to_netcdf(name + ".nc")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=600)
    for name in ("multioverlaps", "fds", "nishimori"):
        xr.testing.assert_equal(xr.load_dataset(tmp_path / f"{name}.nc"), getattr(srs, name)(trace))
