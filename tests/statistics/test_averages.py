"""The estimators over disorder, on numbers whose law is known."""

from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pymc_strongrs.statistics.averages import factorization, fit_power, in_groups, variances
from tests.studies.common import assert_within

REPEATS, GROUPS, SIZE = 2000, 20, 5


def noise(rng, shared=False):
    """Draw for each repeat and instance, or once for all the members of a group."""
    values = rng.normal(size=(REPEATS, GROUPS, 1 if shared else SIZE))
    return xr.DataArray(values * np.ones(SIZE), dims=["repeat", "group", "member"])


def assert_unbiased(estimates, exact):
    assert_within(estimates.mean() - exact, estimates.std() / np.sqrt(REPEATS), REPEATS)


def assert_covers(estimates, errors, exact):
    assert 0.9 < (abs(estimates - exact) < 2 * errors).mean() < 0.99


def test_variances_leave_out_lambda_and_sampling_noise():
    rng = np.random.default_rng(1)
    mean = 3 * noise(rng, shared=True) + noise(rng) + 0.7 * noise(rng)
    result = variances(xr.Dataset({"mean": mean, "mcse": 0.7, "thermal_var": noise(rng) ** 2 * 2}))
    assert_covers(result["mean"], result["mcse"], 0)
    for name, exact in {"quenched_var": 1, "thermal_var": 2, "total_var": 3}.items():
        assert_unbiased(result[name], exact)
        assert_covers(result[name], result[f"{name}_mcse"], exact)


def test_a_residual_that_changes_sign_with_lambda_shows_in_its_rms_only():
    rng = np.random.default_rng(2)
    shift, slope, common = noise(rng, shared=True), noise(rng, shared=True), noise(rng)
    first, second = shift + common, shift + slope * common  # their covariance is the slope
    result = factorization(first * second + noise(rng), first, second)
    assert_unbiased(result["residual"], 0)
    assert_covers(result["residual"], result["residual_mcse"], 0)
    assert_unbiased(result["rhs"], 1)
    pooled = (
        x.stack(all=["repeat", "group"]).drop_vars(["all", "repeat", "group"], errors="ignore")
        for x in (first * second + 3 * noise(rng), first, second)
    )
    result = factorization(*(x.rename(all="group") for x in pooled))
    assert_within(result["residual_rms"] - 1, result["residual_rms_mcse"], REPEATS)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.integers(4, 6).flatmap(lambda n: arrays(float, (3, n), elements=st.floats(-2, 2))))
def test_factorization_averages_over_distinct_instances(values):
    joint, first, second = values
    numbers = {"instance": range(len(joint))}
    data = xr.Dataset(
        {name: ("instance", x) for name, x in zip("jab", values, strict=True)}, numbers
    )
    result = factorization(*in_groups(data, 6).values())
    gap = joint[:, None] - np.outer(first, second)
    residual = np.mean([gap[pair] for pair in permutations(range(len(joint)), 2)])
    square = np.mean([gap[x[:2]] * gap[x[2:]] for x in permutations(range(len(joint)), 4)])
    assert result["residual"].item() == pytest.approx(residual, abs=1e-9)
    assert result["residual_rms"].item() ** 2 == pytest.approx(max(square, 0), abs=1e-9)


def test_fit_power_is_weighted_least_squares_on_the_positive_values():
    n, value = np.array([10, 20, 50, 90]), np.array([0.3, 0.2, 0.05, -0.01])
    error = np.array([0.03, 0.01, 0.02, 0.02])
    fit = fit_power(xr.DataArray(value, {"n": n}), xr.DataArray(error, {"n": n}))
    weights = (value / error)[:3]
    line, cov = np.polyfit(np.log(n[:3]), np.log(value[:3]), 1, w=weights, cov="unscaled")
    expected = [line[0], np.sqrt(cov[0, 0]), np.exp(line[1])]
    np.testing.assert_allclose(fit.to_dataarray(), expected)
