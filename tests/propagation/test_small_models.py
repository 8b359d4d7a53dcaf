"""Belief propagation against enumeration and closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import pymc_strongrs as srs
from pymc_strongrs.propagation.quadrature import Quadrature
from tests import forms

rng = np.random.default_rng(0)
SITES = 16
X, J = rng.normal(size=(30, SITES)) / 4, rng.normal(size=(SITES, SITES)) / 14
Y = X @ rng.choice([-1, 1], SITES) + rng.normal(size=30)


def assert_like_exact(model, name=None, marginals=1e-7, evidence=1e-7, **options):
    found = srs.message_passing(model, name, random_seed=1, **options)
    expected = srs.exact(model, name, **options)
    assert found["converged"]
    np.testing.assert_allclose(found["marginals"], expected["marginals"], rtol=0, atol=marginals)
    assert found["log_evidence"].item() == pytest.approx(
        expected["log_evidence"].item(), abs=evidence
    )
    np.testing.assert_allclose(found["mean"], found["marginals"].values @ found["value"].values)


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(0, 999), st.sampled_from([1.0, 1000.0]))
def test_exact_on_random_trees(seed, scale):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        labels = pm.Categorical("labels", [0.2, 0.5, 0.3], shape=4)
        bits = pm.Bernoulli("bits", 0.3, shape=10)
        sites, reached = pt.concatenate([labels, bits])[rng.permutation(14)], 1
        while reached < 14:
            own = [rng.integers(reached), *range(reached, min(reached + rng.integers(1, 4), 14))]
            reached = own[-1] + 1
            table = scale * rng.normal(size=(3,) * len(own))
            table.flat[rng.integers(1, table.size)] = -np.inf
            pm.Potential(f"whole{reached}", pt.as_tensor(table)[tuple(sites[i] for i in own)])
            a, b = rng.choice(own, 2)  # a part of the same factor, perhaps with one site twice
            pm.Normal(f"part{reached}", sites[a] * sites[b] - sites[own[0]], observed=0.3)
    assert_like_exact(model, "labels", evidence=1e-6)


def test_exact_on_a_long_chain():
    n, coupling, field = 2000, 4.0, 0.7
    with pm.Model() as model:
        s = srs.Spin("s", shape=n)
        pm.Potential("chain", coupling * (s[1:] * s[:-1]).sum() + field * s[0])
    found = srs.message_passing(model, random_seed=1)
    np.testing.assert_allclose(found["mean"], np.tanh(field) * np.tanh(coupling) ** np.arange(n))
    expected = np.log(np.cosh(field)) + (n - 1) * np.log(np.cosh(coupling))
    assert found["log_evidence"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "name",
    [
        "three_and_four_spins",
        "gaussian_selection",
        "robust_selection_with_scale_labels",
        "coupled_vectors_of_different_alphabets",
        "custom_lattice",
        "scattered_sums",
    ],
)
def test_exact_on_small_loops(name):
    model, _, alphabet = forms.build(name)
    assert_like_exact(model, model.free_RVs[0].name, alphabet=alphabet)


# Each has the errors allowed in marginals and evidence. Those of relaxed forms are of order 1 / N.
WIDE = {
    "precise sum": (lambda s: pm.Normal("y", s.mean(), 0.01, observed=0.26), 1e-7, 1e-6),
    "fixed sum": (
        lambda s: pm.Potential("y", pt.switch(pt.eq(s.sum(), 4), 0, -np.inf)),
        1e-7,
        1e-7,
    ),
    "couplings": (lambda s: pm.Potential("y", s @ J @ s), 0.02, 0.02),
    "few rows": (lambda s: pm.Normal("y", X[:3] @ s, observed=Y[:3]), 1 / SITES, 0.15),
    "gaussian": (lambda s: pm.Normal("y", X @ s, 1.5, observed=Y), 1 / SITES, 0.15),
    "logistic": (lambda s: pm.Bernoulli("y", logit_p=X @ s, observed=Y > 0), 1 / SITES, 0.15),
}


@pytest.mark.parametrize("name", WIDE)
def test_wide_factors(name):
    observe, *errors = WIDE[name]
    with pm.Model() as model:
        observe(srs.Spin("s", np.linspace(-0.5, 0.6, SITES), shape=SITES))
    assert_like_exact(model, None, *errors)


def test_a_count_far_in_the_tail():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.9, shape=400)
        pm.Potential("count", pt.switch(pt.eq(z.sum(), 3), 0, -np.inf))
    found = srs.message_passing(model, random_seed=1)
    np.testing.assert_allclose(found["mean"], 3 / 400)
    assert found["log_evidence"].item() == pytest.approx(stats.binom.logpmf(3, 400, 0.9))


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (lambda z: np.where(z > 0.3, 0, -(2.0**40)), [0.3]),
        (lambda z: -(((np.abs(z) - 0.5) / 0.02) ** 2) / 2, [-0.6, -0.5, -0.4, 0.4, 0.5, 0.6]),
    ],
)
def test_quadrature_over_jumps_and_narrow_peaks(function, points):
    ones = np.ones((1, 1))
    logs, first, _ = Quadrature(function, 0 * ones, ones, 50 * ones)(-0.2 * ones, 0.7 * ones)

    def moment(power):
        def density(z):
            return np.exp(function(z)) * stats.norm.pdf(z, -0.2, 0.7) * ((z + 0.2) / 0.7) ** power

        return integrate.quad(density, -8, 8, points=points)[0]

    assert np.exp(logs.item()) == pytest.approx(moment(0), rel=1e-5)
    assert first.item() == pytest.approx(moment(1) / moment(0), rel=1e-5)


def coin(heads, tosses):
    with pm.Model() as model:
        pm.Binomial("y", tosses, pm.Beta("p", 0.5, 0.5), observed=heads)
    return model


def test_a_bounded_continuous_signal():
    found = srs.message_passing(coin(4, 4), random_seed=1)
    assert found["mean"].item() == pytest.approx(0.9)
    assert found["log_evidence"].item() == pytest.approx(special.betaln(4.5, 0.5) - np.log(np.pi))
    assert "marginals" not in found
    with pytest.raises(ValueError, match="too narrow"):
        srs.message_passing(coin(4000, 10_000))


def test_refusals_give_the_reason():
    with pytest.raises(ValueError, match="does not split"):
        srs.message_passing(forms.build("sorted_values")[0])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=2)
        pm.Potential("y", pt.switch(pt.eq(z[0], z[1]), 0, -np.inf))
        with pytest.raises(ValueError, match="no truth"):
            srs.message_passing(start="truth")
        with pytest.raises(ValueError, match="start must be"):
            srs.message_passing(start="random")
        pm.Potential("x", pt.switch(pt.eq(z[0], z[1]), -np.inf, 0))
        with pytest.raises(ValueError, match="impossible"):
            srs.message_passing()
        pm.Normal("w")
    with pytest.raises(ValueError, match=r"\['w'\] neither"):
        srs.message_passing(model)
