"""Belief propagation against the replica-symmetric theory."""

import numpy as np
import pymc as pm
import pytest

import pymc_strongrs as srs
from pymc_strongrs import models, theory
from pymc_strongrs.modelling.marks import copy_model
from tests.oracle import public_data

pytestmark = pytest.mark.filterwarnings("error:Belief propagation")
INSTANCES = 6
THREE_VALUES = pm.DiscreteUniform.dist(-1, 1)


def error(model, start="prior"):
    """Return the squared error of the mean, or of its mirror image."""
    mean = srs.message_passing(model, start=start, random_seed=0)["mean"].values
    return min(np.mean((model["sigma_true"].get_value() - x) ** 2) for x in (mean, -mean))


@pytest.mark.parametrize(
    ("name", "n", "options"),
    [
        ("spiked_wigner", 800, {"snr": 2.5}),
        ("spiked_wigner", 500, {"snr": 7.0, "prior": THREE_VALUES}),
        ("glm", 500, {"alpha": 1.0, "noise": 0.7}),
        ("glm", 400, {"alpha": 2.0, "channel": "logistic", "noise": 0.5}),
        ("glm", 300, {"alpha": 2.0, "noise": 0.5, "prior": "uniform"}),
        ("perceptron", 600, {"alpha": 0.9}),
        ("stochastic_block_model", 3000, {"degree": 8, "contrast": 0.55}),
    ],
)
def test_the_error_is_that_of_theory(name, n, options):
    errors = [error(getattr(models, name)(n, **options, random_seed=k)) for k in range(INSTANCES)]
    seeded = {"random_seed": 0, "population": 3000} if "degree" in options else {}
    expected = getattr(theory, name)(**options, **seeded)["mmse"].item()
    assert abs(np.mean(errors) - expected) < 4 * np.std(errors, ddof=1) / INSTANCES**0.5


@pytest.mark.parametrize("alpha", [2.0, 3.0])
def test_the_perceptron_stays_at_the_truth_once_it_is_certain(alpha):
    model = models.perceptron(200, alpha, random_seed=0)
    result = srs.message_passing(model, random_seed=0)
    assert result["converged"]
    np.testing.assert_allclose(result["mean"], model["sigma_true"].get_value(), atol=0.05)


def test_relaxed_couplings_agree_with_a_message_for_each_pair(monkeypatch):
    model = models.spiked_wigner(300, 12.0, pm.Bernoulli.dist(0.4), random_seed=1)
    relaxed = srs.message_passing(model, random_seed=0)
    monkeypatch.setattr("pymc_strongrs.propagation.couplings.MIN_DEGREE", np.inf)
    full = srs.message_passing(model, random_seed=0)
    assert 0 < np.abs(relaxed["mean"] - full["mean"]).mean() < 0.01
    assert abs(relaxed["log_evidence"] - full["log_evidence"]) < 1


def test_the_code_is_decoded_up_to_its_threshold():
    assert error(models.ldpc(20_000, noise=0.078, random_seed=1)) < 1e-6
    hard = models.ldpc(20_000, noise=0.093, random_seed=1)
    assert error(hard) > 0.03
    assert error(hard, "truth") < 1e-6


@pytest.mark.parametrize(("name", "noise"), [("96.33.964.txt", 0.02), ("1440.720.txt", 0.05)])
def test_published_codes_are_decoded(name, noise):
    assert error(models.ldpc(checks=public_data(name), noise=noise, random_seed=1)) < 1e-3


def test_the_tensor_has_two_fixed_points():
    model = models.spiked_tensor(80, 9.0, random_seed=1)
    assert error(model) > 0.99
    assert error(model, "truth") < 0.2


def test_the_prior_start_is_seeded_and_blind_to_the_truth():
    model = models.stochastic_block_model(300, 10, 0.7, 3, random_seed=1)
    misled = copy_model(model)
    misled["sigma_true"].set_value(model["sigma_true"].get_value()[::-1].copy())
    first, second = (srs.message_passing(x, random_seed=3) for x in (model, misled))
    assert first.identical(second)
    assert first["marginals"].max("value").mean() > 0.9


def test_a_spin_glass_does_not_converge():
    rng = np.random.default_rng(0)
    first, second = rng.integers(300, size=(2, 1500))
    with pm.Model() as model:
        s = srs.Spin("s", shape=300)
        pm.Potential("y", rng.choice([-1.5, 1.5], 1500) * s[first] * s[second])
    with pytest.warns(RuntimeWarning, match="not converged"):
        found = srs.message_passing(model, random_seed=0)
    assert not found["converged"]
    assert found["iterations"] == 1000
