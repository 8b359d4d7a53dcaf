"""A small version of tests/benchmarks/verdict_rates.py, and traces from other samplers."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_strongrs as srs
from tests.report import cases


@pytest.mark.parametrize("case", [cases.wigner, cases.censored, cases.aligned])
def test_sound_models_are_consistent(case):
    verdicts = [srs.diagnose(case(n, seed)).verdict for n in (100, 300) for seed in range(10)]
    assert verdicts.count("consistent") >= 17


@pytest.mark.parametrize(
    ("case", "n", "cause"),
    [
        (cases.unperturbed, 200, "sign symmetry"),
        (cases.mismatched, 300, "mismatched model"),
        (cases.mismatched_unperturbed, 300, "mismatched model"),
        (cases.glass, 400, "several states"),
        (cases.five_draws, 100, "chains not mixed"),
        (cases.five_warmup_sweeps, 100, "chains not mixed"),
    ],
)
def test_broken_inferences_are_caught(case, n, cause):
    causes = [srs.diagnose(case(n, seed)).cause for seed in range(5)]
    assert all(causes)
    assert causes.count(cause) >= 4


def test_the_hard_phase_of_the_tensor_is_metastable():
    model = srs.models.spiked_tensor(100, snr=9.0, random_seed=0)
    idata = cases.sample(model, 0, replicas=12, tune=256, draws=40)
    report = srs.diagnose(idata)
    assert report.verdict != "consistent"
    assert report["controls"].cause == "metastable state"


def test_chains_frozen_by_hard_constraints_are_inconclusive():
    for seed in range(2):
        model = srs.models.ldpc(96, noise=0.1, random_seed=seed)
        idata = cases.sample(model, seed, tempering=False, max_tune=256, draws=40)
        assert srs.diagnose(idata).verdict == "inconclusive"


def test_a_sharp_posterior_is_consistent():
    report = srs.diagnose(srs.align(cases.sample(cases.wigner_model(100, 0, 50.0, False), 0)))
    assert (report.verdict, report["movement"].value) == ("consistent", 100)


def test_a_trace_from_pm_sample_needs_no_truth_and_survives_netcdf(tmp_path):
    idata = pm.sample(
        model=cases.wigner_model(200, 0), chains=2, cores=1, random_seed=0, quiet=True,
        compute_convergence_checks=False,
    )  # fmt: skip
    del idata["constant_data"]
    idata.to_netcdf(tmp_path / "trace.nc")
    report = srs.diagnose(idata)
    assert report.verdict == "consistent"
    assert str(srs.diagnose(xr.load_datatree(tmp_path / "trace.nc"))) == str(report)


def test_label_switching_in_a_mixture_is_named_and_undone():
    data = np.random.default_rng(0).normal(np.repeat([-3, 0, 3], 30))
    with pm.Model() as model:
        means = pm.Normal("means", 0, 5, shape=3)
        labels = pm.Categorical("labels", np.ones(3) / 3, shape=90)
        pm.Normal("y", means[labels], 1, observed=data)
    idata = cases.sample(model, 0, replicas=4, tune=200, draws=200)
    assert srs.diagnose(idata).cause == "label symmetry"
    assert srs.diagnose(srs.align(idata)).verdict == "consistent"
