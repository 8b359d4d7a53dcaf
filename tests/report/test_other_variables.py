"""The verdict on variables beside the signal, and on sharp posteriors."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy.signal import lfilter

import pymc_strongrs as srs
from pymc_strongrs.statistics import evidence
from pymc_strongrs.statistics.differences import chain_gap
from tests.report.synthetic import DIMS, around, patterns, trace

[CENTRE] = patterns(1, sites=30)


def beside(values, signs=1):
    idata = trace(signs * around(CENTRE, chains=len(values), draws=values.shape[1]))
    idata.posterior["other"] = xr.Variable(("chain", "draw", "element")[: values.ndim], values)
    return idata


def noise(*shape, memory=0.0, seed=0):
    series = np.random.default_rng(seed).normal(size=(shape[0], 100 + shape[1], *shape[2:]))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], series, axis=1)[:, 100:]


def with_one_stray(values, stray):
    values[0, :, -1] = stray
    return values


APART = {
    "two modes": noise(4, 200) + 40 * (-1) ** np.arange(4)[:, None],
    "one chain of many": noise(32, 100) + 10 * (np.arange(32) == 5)[:, None],
    "one element of many": with_one_stray(noise(4, 200, 1000), noise(1, 200) + 4),
    "one stuck site of many": with_one_stray((noise(32, 64, 1000) > 2).astype(int), 1),
    "heavy tails": noise(4, 400) / noise(4, 400, seed=1) + 5 * np.arange(4)[:, None],
    "spread only": noise(4, 400) * np.array([[1], [1], [20], [20]]),
    "common drift": noise(4, 200) + np.linspace(0, 10, 200),
    "tiny beside its size": 1e6 + noise(2, 200) + np.array([[0], [10]]),
}


@pytest.mark.parametrize("values", APART.values(), ids=APART)
def test_chains_apart_in_another_variable_are_named(values):
    report = srs.diagnose(beside(values), "x")
    assert (report.decisive.name, report.cause) == ("variables", "chains not mixed")
    assert "'other'" in report.decisive.finding


@pytest.mark.parametrize(
    "law",
    [lambda x: x, lambda x: np.exp(5 * x), lambda x: x > 2.5, lambda x: (x + 1) - x],
    ids=["normal", "heavy", "rare", "rounding"],
)
def test_many_mixed_elements_raise_no_alarm(law):
    gaps = [
        chain_gap(law(noise(chains, 128, 250, memory=0.7, seed=seed)), np.arange(128), 0.005)
        for chains in (2, 8)
        for seed in range(5)
    ]
    assert gaps == [0] * 10


def test_a_symmetry_explains_only_the_variables_that_follow_it():
    signs = (-1) ** np.arange(8)[:, None]
    factor, stuck = (noise(8, 100) + 10) * signs, noise(8, 100) + 40 * (np.arange(8) < 4)[:, None]
    traces = [beside(values, signs[..., None]) for values in (factor, stuck)]
    assert [srs.diagnose(x, "x").cause for x in traces] == ["sign symmetry", "chains not mixed"]
    assert [srs.diagnose(srs.align(x, "x"), "x").cause for x in traces] == [
        None,
        "chains not mixed",
    ]


@pytest.mark.parametrize(("scatter", "cause"), [(True, None), (False, "frozen chains")])
def test_labels_that_never_move_are_sharp_only_if_they_started_apart(scatter, cause):
    with pm.Model():
        z = pm.Categorical("z", np.ones(3) / 3, shape=45)
        pm.Normal("y", 20 * z, 1, observed=20 * (np.arange(45) % 3))
        step = srs.SpinMetropolis([z], scatter=scatter)
        idata = pm.sample(
            100, tune=100, step=step, chains=3, cores=1, random_seed=0, quiet=True,
            compute_convergence_checks=False,
        )  # fmt: skip
    assert srs.diagnose(idata).cause == cause


def test_a_kept_warm_up_shows_whether_chains_started_apart():
    idata = trace(around(CENTRE, 0, draws=200), started_apart=False)
    for starts, cause in [(around(CENTRE, 0.5), None), (around(CENTRE, 0), "frozen chains")]:
        idata["warmup_posterior"] = xr.Dataset({"x": (DIMS, starts)})
        assert srs.diagnose(idata).cause == cause


def test_wide_integers_are_examined_as_fully_as_narrow_ones(monkeypatch):
    draws = around(CENTRE)
    monkeypatch.setattr(evidence, "MAX_EXAMINED_BYTES", draws.nbytes)
    narrow, wide = (evidence.trace_evidence(trace(draws.astype(t))) for t in (np.int8, np.int64))
    np.testing.assert_equal(wide, narrow)
