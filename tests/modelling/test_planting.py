import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from pymc.backends.arviz import find_observations
from scipy import stats

import pymc_strongrs as srs
from tests.forms import require_discrete_dims
from tests.oracle import FALSE_ALARM


def user_model(n=4000, container=None):
    with pm.Model(coords={"site": range(n)}) as model:
        z = pm.Bernoulli("z", 0.3, dims="site", initval="prior")
        blank = pm.Data("data", np.zeros(n, container)) if container else np.zeros(n)
        pm.Normal("y", 2 * z, 0.5, observed=blank, dims="site")
    return model


def data(model, name):
    return model[name].get_value()


def test_spin_draws_and_logp_follow_the_field():
    spin = srs.Spin.dist(field=[-0.4, 0, 1.0])
    up = (1 + np.tanh([-0.4, 0, 1.0])) / 2
    np.testing.assert_allclose(np.exp(pm.logp(spin, [1, -1, 0]).eval()), [up[0], 0.5, 0])
    ups = (pm.draw(spin, 4000, random_seed=0) == 1).sum(axis=0)
    assert all(
        stats.binomtest(k, 4000, p).pvalue > FALSE_ALARM for k, p in zip(ups, up, strict=True)
    )


@pytest.mark.parametrize("container", [None, float, int])
def test_plant_draws_the_signal_then_the_data_and_leaves_the_original(container):
    model = user_model(container=container)
    planted = srs.plant(model, random_seed=0)
    truth = data(planted, "z_true")
    assert stats.binomtest(truth.sum(), 4000, 0.3).pvalue > FALSE_ALARM
    noise = (find_observations(planted)["y"] - 2 * truth) / 0.5
    assert stats.kstest(noise, "norm").pvalue > FALSE_ALARM
    assert planted.rvs_to_initial_values[planted["z"]] == "prior"
    assert not find_observations(model)["y"].any()
    assert "z_true" not in model.named_vars
    assert model.rvs_to_initial_values[model["z"]] == "prior"
    np.testing.assert_array_equal(data(srs.plant(model, random_seed=0), "z_true"), truth)


def test_side_observations_have_the_papers_laws():
    model = srs.plant(user_model(), random_seed=0)
    perturbed = srs.perturb(model, epsilon=0.5, s=3000, lambdas=[0.8, 0.5, 0.2], random_seed=0)
    spin, seen = 2 * data(model, "z_true") - 1, find_observations(perturbed)
    site, channel = data(perturbed, "z_exp_site"), data(perturbed, "z_exp_channel")
    xi = seen["z_exp"] * (1 + np.array([0.5, 0.2])[channel] * spin[site])
    z = seen["z_gauss"][0] - np.sqrt(0.4) * spin
    assert stats.kstest(xi, "expon").pvalue > FALSE_ALARM
    assert stats.kstest(z, "norm").pvalue > FALSE_ALARM
    assert stats.chisquare(np.bincount(site // 400)).pvalue > FALSE_ALARM
    assert abs(np.bincount(channel) - 3000).max() < 4.5 * np.sqrt(3000)
    # The same seed for both calls must not reuse the noise.
    assert stats.pearsonr(z, seen["y"] - spin).pvalue > FALSE_ALARM
    assert "z_gauss" not in model.named_vars


def test_perturbation_adds_the_hamiltonians_2_12_and_2_17():
    with pm.Model() as model:
        srs.Spin("s", shape=5)
    truth = np.array([1, -1, 1, 1, -1])
    perturbed = srs.perturb(model, truth=truth, epsilon=0.3, lambdas=[0.6, 0.4, 0.2], random_seed=1)
    seen, lam = find_observations(perturbed), np.array([0.4, 0.2])[data(perturbed, "s_exp_channel")]
    field = np.sqrt(0.18) * seen["s_gauss"][0]
    field += np.bincount(data(perturbed, "s_exp_site"), np.arctanh(lam) - lam * seen["s_exp"], 5)
    np.testing.assert_allclose(srs.exact(perturbed).magnetization, np.tanh(field))


def test_named_dims_and_matrices_of_sites_can_be_planted_and_perturbed():
    require_discrete_dims()
    with pm.Model(coords={"row": "ab", "column": range(3)}) as model:
        z = pmd.Bernoulli("z", 0.5, dims=("row", "column"))
        pmd.Normal("y", z, 0.01, observed=pmd.as_xtensor(np.zeros((2, 3)), dims=("row", "column")))
    perturbed = srs.perturb(srs.plant(model, random_seed=0), random_seed=0)
    np.testing.assert_allclose(
        srs.exact(perturbed).magnetization, 2 * data(perturbed, "z_true") - 1
    )


def test_no_side_observation_may_be_drawn():
    model = srs.models.spiked_wigner(4, 2.0, random_seed=0)
    perturbed = srs.perturb(model, epsilon=0, s=0, random_seed=0)
    np.testing.assert_allclose(
        srs.exact(perturbed).multioverlap, srs.exact(model).multioverlap, atol=1e-12
    )


def test_a_posterior_draw_stands_in_only_when_asked():
    model = user_model(5)
    with pytest.raises(ValueError, match="truth='posterior'"):
        srs.perturb(model)
    assert not data(srs.perturb(model, truth="posterior", random_seed=0), "z_true").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"var_name": "x"}, "not a free variable"),
        ({"truth": [0, 1]}, r"shape \(2,\)"),
        ({"truth": [0, 1, -1, 0, 1]}, "off the support"),
        ({"truth": [0, 1, np.nan, 0, 1]}, "off the support"),
        ({"truth": [0] * 5, "lambdas": [1, 1.5]}, "rate"),
    ],
)
def test_perturb_names_what_is_wrong(arguments, message):
    with pytest.raises(ValueError, match=message):
        srs.perturb(user_model(5), **arguments)


def test_plant_names_what_is_wrong():
    with pm.Model() as model:
        pm.Normal("x")
        with pytest.raises(ValueError, match="unbounded"):
            srs.plant(model)
        s, _ = srs.Spin("s"), srs.Spin("t")
        with pytest.raises(ValueError, match="var_name"):
            srs.plant(model)
        pm.Normal("y", pm.Flat("flat"), observed=0.0)
        with pytest.raises(ValueError, match="flat priors"):
            srs.plant(model, "s")
        pm.Potential("energy", 2 * s)
        with pytest.raises(ValueError, match="Potential 'energy'"):
            srs.plant(model, "s")
