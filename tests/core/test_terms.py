import numpy as np
import pymc as pm
import pytest
from scipy import stats

from pymc_strongrs.core.terms import term_function, term_values


def test_terms_have_no_jacobians_and_keep_the_constraints_of_transforms():
    with pm.Model() as model:
        w = pm.Dirichlet("w", [1.0, 2.0, 3.0])
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered)
        pm.Potential("link", w[2] * mu[1])
    weights, means = np.array([0.2, 0.3, 0.5]), np.array([-1.0, 2.0])
    expected = {
        "w": stats.dirichlet.logpdf(weights, [1, 2, 3]),
        "mu": stats.norm.logpdf(means).sum(),
        "link": 1,
    }
    assert term_values(model, {"w": weights, "mu": means}) == pytest.approx(expected)
    assert not np.isfinite(term_values(model, {"w": weights, "mu": means[::-1]})["mu"])


def test_terms_are_stabilised_unless_asked_for_as_written():
    with pm.Model() as model:
        x = pm.Bernoulli("x", 0.5)
        pm.Bernoulli("y", pm.math.sigmoid(40.0 * x), observed=0)
    assert term_function(model)({"x": 1})["y"] == pytest.approx(-40)
    assert term_function(model, stabilise=False)({"x": 1})["y"] == -np.inf
