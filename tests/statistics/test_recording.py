"""What `SpinMetropolis` records in a trace of plain `pm.sample`."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_strongrs as srs
from pymc_strongrs.core.support import Support
from pymc_strongrs.core.trace_format import started_apart, support_in_stats

QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "random_seed": 1}


def test_supports_of_several_steps_survive_netcdf(tmp_path):
    with pm.Model():
        count = pm.DiscreteUniform("count", 0, 10, shape=6)
        pm.Normal("y", count, 0.3, observed=np.full(6, 8.5))
        label, bit = pm.Categorical("label", [0.5, 0.5, 0], shape=2), pm.Bernoulli("bit", 0.5)
        uneven = pm.Categorical("uneven", [0.3, 0.3, 0, 0, 0.4], shape=2)
        srs.Spin("spin", shape=4)
        steps = [
            srs.SpinMetropolis([count, label], blocked=False),
            srs.SpinMetropolis([bit, uneven, count], alphabet={"uneven": [0, 1, 4]}),
        ]
        pm.sample(20, tune=2, chains=4, step=steps, **QUIET).to_netcdf(tmp_path / "trace.nc")
    trace = xr.load_datatree(tmp_path / "trace.nc")
    stats = trace["sample_stats"].to_dataset()
    assert support_in_stats(stats, "count") == Support(0, 10, 11)
    assert support_in_stats(stats, "label") == Support(0, 2, 3, unordered=True)
    assert support_in_stats(stats, "bit") == Support(0, 1, 2)
    assert support_in_stats(stats, "spin") == Support(-1, 1, 2)
    assert support_in_stats(stats, "uneven")[:2] == (0, 4)
    assert support_in_stats(stats, "y") is None
    for part in (trace, trace.posterior, trace.sel(chain=[0, 2])):
        drawn = getattr(part, "posterior", part)["count"].mean().item()
        assert srs.multioverlaps(part, "count", 1)["mean"].item() == pytest.approx(drawn / 5 - 1)
    labelled = srs.multioverlaps(trace, "label", support=(0, 2, "labels"))
    xr.testing.assert_identical(srs.multioverlaps(trace, "label"), labelled)


@pytest.mark.parametrize(
    ("prior", "scatter", "initvals", "apart"),
    [
        (lambda: pm.Bernoulli("x", 0.5, shape=30), True, None, True),
        (lambda: pm.Bernoulli("x", 0.5, shape=30), False, None, False),
        (lambda: pm.Bernoulli("x", 0.5, shape=30, initval="prior"), False, None, True),
        (lambda: pm.Bernoulli("x", 0.5, shape=30), True, {"x": np.arange(30) % 2}, False),
        (lambda: srs.Spin("x", shape=30), False, None, True),
        (lambda: srs.Spin("x", shape=30), True, {"x": np.ones(30, int)}, False),
    ],
)
def test_whether_chains_started_apart(prior, scatter, initvals, apart):
    with pm.Model():
        step = srs.SpinMetropolis([prior()], scatter=scatter)
        trace = pm.sample(4, tune=0, chains=3, step=step, initvals=initvals, **QUIET)
    assert started_apart(trace["sample_stats"].to_dataset()) == apart
