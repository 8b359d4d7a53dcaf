import numpy as np
import pytest
import xarray as xr

from pymc_strongrs.statistics import align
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
    assert align(trace, label_dims="other").posterior.attrs["aligned_dims"] == "other"
    with pytest.raises(ValueError, match="cannot index"):
        align(trace, label_dims="site_0")
