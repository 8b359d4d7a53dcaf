import itertools
import subprocess
import sys
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

from pymc_strongrs.statistics import align, as_replicas, fds, multioverlaps, nishimori
from tests.statistics.enumeration import make_trace

DRAWS = np.random.default_rng(0).choice([-1, 1], size=(4, 20, 3, 5)).astype(np.int8)
TRUTH = DRAWS[0, 0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_coding_and_layout_do_not_matter(dtype):
    trace = make_trace((DRAWS > 0).astype(dtype), (TRUTH > 0).astype(dtype))
    trace["posterior"] = trace.posterior.to_dataset().transpose("site_0", "draw", "site_1", "chain")
    before = trace.copy(deep=True)
    xr.testing.assert_allclose(fds(trace), fds(make_trace(DRAWS, TRUTH)))
    xr.testing.assert_identical(trace, before)


def test_truth_follows_site_labels():
    trace = make_trace(DRAWS)
    labels = {"site_0": list("abc")}
    trace["posterior"] = trace.posterior.to_dataset().assign_coords(labels)
    truth = xr.Dataset({"x_true": (("site_0", "site_1"), TRUTH)}, labels)
    trace["constant_data"] = truth.isel(site_0=[2, 0, 1]).transpose()
    xr.testing.assert_allclose(fds(trace), fds(make_trace(DRAWS, TRUTH)))


@pytest.mark.parametrize(
    ("trace", "arguments", "message"),
    [
        (make_trace(DRAWS), {"var_name": "y"}, "no variable 'y'"),
        (make_trace(DRAWS * 0.3), {}, "support=\\(low, high\\)"),
        (make_trace(DRAWS), {"support": (0, np.inf)}, "bounded"),
        (make_trace(DRAWS), {"support": (0, 1)}, "off the support"),
        (make_trace(DRAWS), {"support": "labels"}, "must be \\(low, high\\)"),
        (make_trace(DRAWS), {"support": (-1, 1, "names")}, "third entry"),
        (make_trace(DRAWS), {"support": (-1, 1, 1)}, "third entry"),
        (make_trace(DRAWS * np.nan), {}, "NaN"),
        (make_trace(DRAWS, TRUTH.T), {}, "truth has shape"),
        (make_trace(DRAWS, TRUTH * 0), {}, "truth lies off"),
        (make_trace(DRAWS), {"orders": 5}, "4 chains"),
        (make_trace(DRAWS), {"orders": 0}, "positive integers"),
        (make_trace(DRAWS), {"powers": (1, 2)}, "list of tuples"),
        (make_trace(DRAWS).isel(chain=0), {}, "independent chains"),
        (make_trace(DRAWS, format=3), {}, "Upgrade"),
    ],
)
def test_bad_input(trace, arguments, message):
    with pytest.raises(ValueError, match=message):
        multioverlaps(trace, **arguments)


@pytest.mark.parametrize(
    "draws",
    [
        (DRAWS > 0) + 8,
        DRAWS * np.arange(5) % 3,
        np.sign(DRAWS * np.arange(5)),
        np.ones_like(DRAWS),
        np.zeros_like(DRAWS),
        (np.arange(DRAWS.size) % 100 == 0).reshape(DRAWS.shape).astype(int),
    ],
    ids=["eight or nine", "three values", "three signs", "ones", "zeros", "a rare count"],
)
def test_draws_that_leave_the_support_open_are_only_compared(draws):
    for call in (multioverlaps, fds, lambda _: as_replicas(draws)):
        with pytest.raises(ValueError, match=r"support=\(low, high, 'labels'\)"):
            call(make_trace(draws))
    assert align(make_trace(draws)).posterior["x"].shape == draws.shape
    mean = multioverlaps(make_trace(draws), orders=1, support=(-10, 10))["mean"]
    assert mean.item() == pytest.approx(draws.mean() / 10)


def test_a_trace_of_format_1_opens_whole_and_gives_what_it_gave():
    trace = xr.load_datatree(Path(__file__).with_name("format_1.nc"))
    groups = {"posterior", "sample_stats", "control", "observed_data", "constant_data"}
    assert set(trace.children) == groups
    with pytest.warns(UserWarning, match=r"ordered numbers.*support=\(0, 2, 'labels'\)"):
        overlaps, identities, cavity = multioverlaps(trace), nishimori(trace), fds(trace)
    for found, released in [
        (overlaps["mean"], [-0.63888889, 0.42824074, -0.30902778, 0.23611111]),
        (overlaps["mcse"], [0.03718143, 0.03939509, 0.03533239, 0.04331747]),
        (identities["z"], [-1.22771015, 1.35629461, -1.28490942, 1.17529613, 1.23588704]),
        (identities["rank"], [0.09095693, 0.93079147, 0.04163894, 0.92066111, 0.91253081]),
        (cavity["residual"][:, 0], [-0.04563345, 0.01858568, -0.06095657]),
    ]:
        np.testing.assert_allclose(found, released, atol=1e-8)

    agreement = np.mean([a == b for a, b in itertools.combinations(trace.posterior["z"].values, 2)])
    with warnings.catch_warnings(action="error"):
        xr.testing.assert_identical(multioverlaps(trace, support=(0, 2)), overlaps)
        as_labels = multioverlaps(trace, orders=2, support=(0, 2, "labels"))
    assert as_labels["mean"].item() == pytest.approx((3 * agreement - 1) / 2)


def test_netcdf_gives_the_same_numbers_in_a_new_process(tmp_path):
    trace = make_trace(DRAWS, TRUTH, (-1, 1, 2), format=[1], exp_lambda=[0.3])
    trace.to_netcdf(tmp_path / "trace.nc")
    script = (
        "import xarray as xr; from pymc_strongrs.statistics import fds;"
        "fds(xr.open_datatree('trace.nc')).to_netcdf('result.nc')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=600)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), fds(trace))


def test_a_file_written_by_arviz_0_20_gives_the_plain_overlap():
    trace = az.from_netcdf(Path(__file__).with_name("arviz_0_20.nc"))
    spins = 2.0 * trace.posterior["z"].values - 1
    expected = np.mean([a * b for a, b in itertools.combinations(spins, 2)])
    assert multioverlaps(trace, orders=[2])["mean"].item() == pytest.approx(expected)
    assert np.isfinite(nishimori(trace)["z"]).all()
