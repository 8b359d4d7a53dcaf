import itertools
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

from pymc_strongrs.statistics import fds, multioverlaps, nishimori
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
        (make_trace(DRAWS * np.nan), {}, "NaN"),
        (make_trace(DRAWS, TRUTH.T), {}, "truth has shape"),
        (make_trace(DRAWS, TRUTH * 0), {}, "truth lies off"),
        (make_trace(DRAWS), {"orders": 5}, "4 chains"),
        (make_trace(DRAWS), {"orders": 0}, "positive integers"),
        (make_trace(DRAWS), {"powers": (1, 2)}, "list of tuples"),
        (make_trace(DRAWS).isel(chain=0), {}, "independent chains"),
        (make_trace(DRAWS, format=2), {}, "Upgrade"),
    ],
)
def test_bad_input(trace, arguments, message):
    with pytest.raises(ValueError, match=message):
        multioverlaps(trace, **arguments)


def test_netcdf_gives_the_same_numbers_in_a_new_process(tmp_path):
    trace = make_trace(DRAWS, TRUTH, (-1, 1, 2), format=[1], exp_lambda=[0.3])
    trace.to_netcdf(tmp_path / "trace.nc")
    script = (
        "import xarray as xr; from pymc_strongrs.statistics import fds;"
        "fds(xr.open_datatree('trace.nc')).to_netcdf('result.nc')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), fds(trace))


def test_a_file_written_by_arviz_0_20_gives_the_plain_overlap():
    trace = az.from_netcdf(Path(__file__).with_name("arviz_0_20.nc"))
    spins = 2.0 * trace.posterior["z"].values - 1
    expected = np.mean([a * b for a, b in itertools.combinations(spins, 2)])
    assert multioverlaps(trace, orders=[2])["mean"].item() == pytest.approx(expected)
    assert np.isfinite(nishimori(trace)["z"]).all()
