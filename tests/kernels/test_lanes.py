"""The kernel for labels takes each form of model, and follows the model's own log-density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_strongrs as srs
from pymc_strongrs import models
from pymc_strongrs.core.terms import term_values
from pymc_strongrs.kernels.labels import splines
from pymc_strongrs.kernels.labels.layout import label_arrays
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.interpolation import interpolated_graph
from pymc_strongrs.sampling.planner import Plan, Planner
from tests.oracle import assert_chain_means

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
THREE = pm.DiscreteUniform.dist(-1, 1)
rng = np.random.default_rng(0)
DESIGN, EDGES = rng.normal(size=(20, 60)) / 60**0.5, rng.integers(40, size=(2, 120))
CUBE = rng.normal(size=(18, 18, 18)) / 40


def constrained(allows, design=DESIGN):
    with pm.Model() as model:
        s = srs.Spin("sigma", shape=design.shape[1])
        pm.Potential("y", pt.switch(allows(design @ s), -3.0, -np.inf))
    return model


def soft_edges():
    with pm.Model() as model:
        x, z = pm.Uniform("sigma", 1, 3, shape=40), pm.Categorical("z", np.ones(9) / 9, shape=40)
        pm.Normal("y", x[EDGES[0]] * (z[EDGES[1]] - 4) / 9, 1, observed=np.ones(120))
        pm.Potential("pull", 0.1 * x[EDGES[0]] * x[EDGES[1]])
    return model


def cubic():
    with pm.Model() as model:
        s = srs.Spin("sigma", shape=18)
        pm.Potential("y", ((CUBE @ s) @ s) @ s)
    return model


def through_probabilities(z):
    return pm.Bernoulli.dist(pm.math.invprobit(2 * z))


FORMS = {
    "labels": lambda: models.stochastic_block_model(90, 6, 0.3, 18, random_seed=0),
    "logistic": lambda: models.glm(60, 1.0, "logistic", prior=THREE, random_seed=0),
    "1 - p": lambda: models.glm(60, 1.0, through_probabilities, random_seed=0),
    "hidden": lambda: models.multilayer(30, [1.0, 1.0], "logistic", prior=THREE, random_seed=0),
    "margin": lambda: constrained(lambda z: z > -0.4),
    "interval": lambda: constrained(lambda z: abs(z - 0.1) < 1.3),
    "gap": lambda: constrained(lambda z: abs(z) > 0.25),
    "tensor": lambda: models.spiked_tensor(31, 4.0, 3, THREE, random_seed=0),
    "order 4": lambda: models.spiked_tensor(21, 4.0, 4, random_seed=0),
    "nested sums": cubic,
    "soft tensor": lambda: models.spiked_tensor(31, 30.0, 3, "uniform", random_seed=0),
    "soft link": lambda: models.glm(40, 1.0, "logistic", prior="uniform", random_seed=0),
    "beta": lambda: srs.perturb(
        models.spiked_wigner(40, 9.0, pm.Beta.dist(0.5, 3), random_seed=0), random_seed=0
    ),
    "soft edges": soft_edges,
}


def assert_follows(model):
    trace = srs.sample_replicas(model, "sigma", 12, 6, 80, 1, tempering=False, **QUIET)
    draws = [
        {x.name: trace.posterior[x.name].values[k, -1] for x in model.free_RVs} for k in range(12)
    ]
    expected = [sum(term_values(model, draw).values()) for draw in draws]
    assert np.isfinite(expected).all()
    assert np.ptp(trace.posterior["sigma"].values, axis=0).any()
    np.testing.assert_allclose(trace.sample_stats["lp"][:, -1], expected, rtol=0, atol=2e-3)


@pytest.fixture(autouse=True)
def always_in_lanes(monkeypatch):
    def in_lanes(self):
        assert self.graph.batch == 1
        return Plan(label_arrays(self.graph), self._vectorised.moves, self._vectorised.ties)

    monkeypatch.setattr(Planner, "by_structure", in_lanes)


@pytest.mark.parametrize("name", FORMS)
def test_log_density_is_the_models_own(name):
    assert_follows(FORMS[name]())


def test_places_beyond_the_pieces_in_registers(monkeypatch):
    monkeypatch.setattr(splines, "PIECE_COUNTS", (256,))
    monkeypatch.setattr(splines, "DEGREES", (5,))
    assert_follows(FORMS["logistic"]())


@pytest.mark.parametrize(
    ("design", "allows"),
    [
        (np.ones((3, 60)), lambda z: z >= 50),
        (np.round(DESIGN * 20) / 2, lambda z: z >= 30),
        (np.round(DESIGN, 3), lambda z: z >= 3),
        (DESIGN, lambda z: pt.neq(z, 0.3)),
        (DESIGN, lambda z: abs(z - 0.3) < 1e-4),
        (DESIGN, lambda z: (z - 0.3) ** 2 > 1e-8),
    ],
    ids=["counts", "halves", "rounded", "not equal", "narrow interval", "narrow gap"],
)
def test_thresholds_that_a_spline_would_blur_are_left_to_the_other_kernel(design, allows):
    assert label_arrays(lower(constrained(allows, design))) is None


def test_a_link_with_a_narrow_spike_is_left_to_the_other_kernel():
    with pm.Model() as model:
        z = DESIGN @ srs.Spin("s", shape=60) - DESIGN[:, 0]
        pm.Potential("y", pt.logaddexp(8 - (z / 1e-4) ** 2, -(z**2) / 50))
    assert label_arrays(lower(model)) is None


@pytest.mark.parametrize("slack", [1e-10, -1e-10])
def test_a_likely_state_at_a_threshold_is_drawn_only_if_it_is_allowed(slack, monkeypatch):
    monkeypatch.undo()
    likely, design = np.arange(12) % 3 == 0, DESIGN[:2, :12]
    with pm.Model() as model:
        z = pm.Bernoulli("z", np.where(likely, 0.9, 0.1))
        pm.Potential("y", pt.switch(design @ z >= design @ likely - slack, 0, -np.inf))
    draws = srs.sample_replicas(model, tempering=True, **QUIET).posterior["z"].values
    assert (draws == likely).all(axis=-1).any() == (slack > 0)
    assert_chain_means(draws, srs.exact(model)["marginals"].values[:, 1], 1e-3)


def spike_and_slab(name):
    parts = [pm.TruncatedNormal.dist(0.3, 1e-4, lower=-1, upper=1), pm.Uniform.dist(-1, 1)]
    x = pm.Uniform(name, -1, 1, shape=3)
    pm.Potential("spike", pt.logaddexp(*(pm.logp(part, x) for part in parts)))


@pytest.mark.parametrize(
    "write",
    [
        spike_and_slab,
        lambda name: pm.Beta(name, 0.1, 1, shape=3),
        lambda name: pm.Triangular(name, 0, 1, 0.3, shape=3),
        lambda name: pm.Potential(
            "y", pt.log(3 + (x := pm.Uniform(name, 0, 1, shape=2))[0] * x[1])
        ),
        lambda name: pm.Potential("y", (x := pm.Uniform(name, 0, 1, shape=2))[0] * (x[1] > 0.99)),
        lambda name: pm.Potential(
            "y", 9.0 * (((x := pm.Uniform(name, 0, 1)) > 0.3) & (x < 0.3001))
        ),
        lambda name: pm.Potential("y", 9.0 * ((pm.Uniform(name, 0, 1) - 0.3) ** 2 < 1e-8)),
    ],
    ids=["spike", "pole", "kink", "log of a product", "step", "window", "window by a square"],
)
def test_what_no_polynomial_matches_is_not_interpolated(write):
    with pm.Model() as model:
        write("x")
    assert interpolated_graph(model) is None


def test_a_prior_with_a_pole_keeps_its_law():
    with pm.Model():
        pm.Beta("x", 0.5, 3, shape=100)
        draws = srs.sample_replicas(**QUIET).posterior["x"].values
    edges = np.geomspace(1e-4, 0.8, 12)
    assert_chain_means((draws[..., None] < edges).mean(axis=2), stats.beta(0.5, 3).cdf(edges))


def test_soft_tensor_and_link_match_quadrature():
    def log_density(x, np):
        link = -np.log1p(np.exp(x @ DESIGN[:4, :3].T * 9)).sum(axis=-1)
        return link - (1.5 - 3 * x[..., 0] * x[..., 1] * x[..., 2]) ** 2

    with pm.Model():
        x = pm.Uniform("x", -1, 1, shape=3)
        pm.Potential("y", log_density(x, pt))
        draws = srs.sample_replicas(draws=1000, **QUIET).posterior["x"].values
    nodes, shares = np.polynomial.legendre.leggauss(24)
    grid = np.stack(np.meshgrid(nodes, nodes, nodes), -1).reshape(-1, 3)
    weights = np.einsum("i,j,k", shares, shares, shares).ravel() * np.exp(log_density(grid, np))

    def features(x):
        return np.concatenate([x, x**2, x.prod(axis=-1, keepdims=True)], axis=-1)

    assert_chain_means(features(draws), np.average(features(grid), 0, weights))
