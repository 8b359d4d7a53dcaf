import numpy as np
import pytest
from scipy import stats

from pymc_strongrs.core.channels import TOLERANCE, draw_channels


def test_default_scales():
    channels = draw_channels(2**20, 2, None)
    assert channels.epsilon == pytest.approx(1 / 64)
    assert channels.s == pytest.approx(2**15)


@pytest.mark.parametrize(
    "levels, ceilings",
    [(2, 0.5 ** np.arange(7)), (0, np.r_[0.5 ** np.arange(1, 12), np.ones(4)])],
)
def test_lambdas_are_uniform_on_their_ranges_at_every_size(levels, ceilings):
    rng = np.random.default_rng(0)
    draws = [draw_channels(n, levels, rng) for n in range(1, 200)]
    lambdas = np.array([np.r_[draw.gauss_lambda, draw.exp_lambda] for draw in draws])
    assert stats.kstest((lambdas / ceilings).ravel(), stats.uniform(0.5, 0.5).cdf).pvalue > 1e-3

    middle = draw_channels(10, levels, None)
    np.testing.assert_allclose(np.r_[middle.gauss_lambda, middle.exp_lambda], 0.75 * ceilings)


def test_soft_polynomials_are_distinct_and_informative():
    polynomials = draw_channels(10, 3, None, lambdas=([0.5], np.ones(20))).exp_polynomial
    np.testing.assert_array_equal(polynomials[0, :3], [1 / 8, 1 / 8, 0])
    np.testing.assert_array_equal(polynomials[1, :4], [1 / 32, 1 / 32, 1 / 32, 0])
    assert np.all(polynomials[:, 1] > 0)
    assert np.all(polynomials.sum(axis=1) <= 1 / 2)
    assert len(np.unique(polynomials * 2.0 ** np.arange(20)[:, None], axis=0)) == 20


@pytest.mark.parametrize(
    "levels, strongest",
    [(2, 0.5 ** np.arange(30)), (0, (0.5 ** np.arange(1, 30), np.ones(30)))],
)
def test_information_left_out_is_under_the_tolerance(levels, strongest):
    kept = draw_channels(1, levels, None)
    full = draw_channels(1, levels, None, lambdas=strongest)
    assert full.epsilon * full.gauss_lambda[kept.gauss_lambda.size :].sum() / 2 < TOLERANCE

    # The divergence from any fixed law bounds the information in an observation.
    dropped = np.arange(kept.exp_lambda.size, full.exp_lambda.size)[:, None]
    ratio = full.rate(dropped, 0.0) / full.rate(dropped, np.linspace(-1, 1, 21))
    assert (ratio - 1 - np.log(ratio)).max(axis=1).sum() < TOLERANCE


def test_rate_broadcasts():
    channels = draw_channels(10, 0, np.random.default_rng(0))
    spin = np.linspace(-1, 1, 5)
    expected = [
        1 + strength * np.polyval(row[::-1], spin)
        for strength, row in zip(channels.exp_lambda, channels.exp_polynomial, strict=True)
    ]
    np.testing.assert_allclose(channels.rate(np.arange(4)[:, None], spin), expected)
    assert channels.rate([], np.array([])).shape == (0,)


@pytest.mark.parametrize("levels, lambdas", [(2, [0.7]), (0, ([0.7], []))])
def test_exponential_channels_may_be_left_out(levels, lambdas):
    assert draw_channels(10, levels, None, lambdas=lambdas).exp_polynomial.shape == (0, 2)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"n": 0}, "number of sites"),
        ({"levels": 1}, "levels"),
        ({"epsilon": -0.1}, "epsilon"),
        ({"s": np.inf}, "finite"),
        ({"lambdas": [np.nan, 0.5]}, "Gaussian lambdas"),
        ({"lambdas": [1.0, 0.5, 1.0]}, "channel 2"),
        ({"lambdas": [1.0, np.nan]}, "channel 1"),
        ({"lambdas": []}, "flat list"),
        ({"lambdas": 0.5}, "flat list"),
        ({"levels": 0, "lambdas": [0.5, 0.5]}, "pair of lists"),
        ({"levels": 0, "lambdas": ([0.5], [-4.0])}, "channel 1"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        draw_channels(**{"n": 10, "levels": 2, "rng": None} | arguments)
