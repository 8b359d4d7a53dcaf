"""Routes and results at sizes where the dense, sparse and low-rank forms differ."""

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from pytensor.graph import ancestors
from scipy import sparse

import pymc_strongrs as srs
from pymc_strongrs.core import terms
from pymc_strongrs.graph.factors import Tables
from pymc_strongrs.graph.parameters import is_symbolic
from pymc_strongrs.lowering import lower as lowering
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.planner import Planner
from tests.forms import build
from tests.lowering.ratios import assert_ratios_match
from tests.oracle import log_density_function


def planned(model):
    return Planner(lower(model)).by_structure()


def checked(model, variables=None, point=None, later=None):
    graph, later = lower(model, variables, point), later or point
    return assert_ratios_match(graph, log_density_function(model, graph.latents, later), later, 4)


def pair_factors(plan):
    return sum(len(factor.table.row) for factor in plan.graph.joint(Tables))


def wigner(way, n=150):
    noise = np.triu(np.random.default_rng(0).normal(size=(n, n)), 1)
    i, j = np.triu_indices(n, 1)
    scale = np.sqrt(2 / n)
    with pm.Model() as model:
        s = (
            2 * pm.Bernoulli("s", 0.5, shape=n) - 1
            if way == "bernoulli"
            else srs.Spin("s", shape=n)
        )
        if way == "outer":
            pm.Normal("y", scale * pt.outer(s, s), observed=noise)
        elif way == "outer triangle":
            pm.Normal("y", scale * pt.outer(s, s)[i, j], observed=noise[i, j])
        elif way == "potential":
            pm.Potential("y", s @ (scale * noise) @ s)
        else:
            pm.Normal("y", scale * s[i] * s[j], observed=noise[i, j])
    return model


@pytest.mark.parametrize("way", ["outer", "outer triangle", "potential", "bernoulli"])
def test_wigner_gets_the_same_dense_couplings_however_it_is_written(way):
    expected, found = (x.arrays.model for x in (planned(wigner("pairs")), checked(wigner(way))))
    assert expected.dense.any()
    np.testing.assert_allclose(found.dense * found.unit, expected.dense * expected.unit, atol=1e-7)


@pytest.mark.parametrize("stored_sparse", [False, True])
def test_sparse_quadratic_form_costs_its_nonzeros(stored_sparse):
    matrix = sparse.random(200, 200, density=0.02, format="csr", random_state=0)
    with pm.Model() as model:
        s = srs.Spin("s", shape=200)
        field = ps.dot(ps.as_sparse_variable(matrix), s) if stored_sparse else matrix.toarray() @ s
        pm.Potential("y", s @ field)
    couplings = checked(model).arrays.model
    assert not couplings.dense.size
    assert len(couplings.pair_weight) <= 2 * matrix.nnz


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("triangle", [False, True])
def test_block_model_on_an_adjacency_matrix_costs_its_edges(groups, triangle):
    n = 80
    adjacency = nx.to_numpy_array(nx.gnm_random_graph(n, 150, seed=0))
    where = np.triu_indices(n, 1) if triangle else ...
    with pm.Model() as model:
        z = pm.Categorical("z", np.full(groups, 1 / groups), shape=n)
        raw = pt.sigmoid(pm.Flat("raw", shape=(groups, groups)))
        pm.Bernoulli("y", (raw * raw.T)[z, :][:, z][where], observed=adjacency[where])
    point = {"raw": np.random.default_rng(0).normal(-1, 1, (groups, groups))}
    assert pair_factors(checked(model, [z], point)) <= 4 * 150 + n


@pytest.mark.parametrize("groups", [2, 3])
def test_communities_are_sparse_plus_low_rank(groups):
    plan = checked(srs.models.communities(nx.gnm_random_graph(300, 600, seed=0), groups, 0.4))
    assert pair_factors(plan) == 600
    if groups == 2:
        assert not plan.arrays.model.dense.size
        assert len(plan.arrays.model.curvature) == 1


def test_sparse_link_touches_only_its_rows():
    matrix = sparse.random(60, 300, density=0.06, format="csr", random_state=0)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=300)
        load = ps.dot(ps.as_sparse_variable(matrix), z)
        pm.Poisson("y", load, observed=np.arange(60) % 3)
    plan = checked(model)
    assert plan["y"] == "linear predictor"
    assert len(plan.arrays.problem.links.weights) == matrix.nnz


def test_topic_model_does_not_build_tokens_times_words():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Categorical("z", np.full(10, 0.1), shape=20_000)
        words = pt.as_tensor(rng.dirichlet(np.ones(1000), 10))
        pm.Categorical("y", words[z], observed=rng.integers(1000, size=20_000))
    [factor] = lower(model).terms[1].factors
    assert factor.table.values.shape == (10, 1000)


def test_noisy_or_as_a_long_product_is_a_link():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.2, shape=30)
        silent = 0.9 * pt.prod(1 - rng.random((50, 30)) / 4 * z, axis=1)
        pm.Bernoulli("y", 1 - silent, observed=np.arange(50) % 2)
    plan = checked(model)
    assert plan["y"] == "linear predictor"
    assert len(plan.arrays.problem.links.weights) <= 2 * 50 * 30


def test_a_wrong_fast_form_is_caught_and_takes_the_general_route(monkeypatch):
    collect = lowering.collect
    monkeypatch.setattr(lowering, "collect", lambda value, _, *rest: collect(value, 1.001, *rest))
    with pm.Model() as model:
        srs.Spin("s", 0.3, shape=3)
    routes = checked(model)
    assert routes["s"] == "general"
    assert "where the model gives" in repr(routes)


def test_saturated_logits_keep_their_precision():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5)
        pm.Bernoulli("y", logit_p=60.0 + z, observed=0)
    assert srs.exact(model).magnetization == pytest.approx(-np.tanh(0.5))


def test_couplings_too_strong_for_integers_stay_exact():
    with pm.Model() as model:
        s = srs.Spin("s", shape=3)
        pm.Potential("y", 1e9 * s[0] * s[1] + 0.3 * s[1] * s[2])
    assert not planned(model).vectorised


def test_instances_of_one_model_share_their_graphs():
    first, second = (
        terms.derive_terms(
            srs.perturb(srs.models.spiked_wigner(9, snr, random_seed=k), random_seed=k)
        )[0]
        for k, snr in enumerate([1.0, 2.0])
    )
    assert first is second


def test_models_that_differ_in_a_constant_do_not_share_graphs():
    def magnetization(field):
        with pm.Model():
            srs.Spin("s", field)
            return srs.exact().magnetization

    assert [magnetization(h) for h in (0.1, 0.2)] == pytest.approx(np.tanh([0.1, 0.2]))


def test_routes_keep_a_name_as_text():
    with pm.Model() as model:
        srs.Spin("\x1b[31m[red]s")
    assert "\x1b" not in repr(planned(model))


SCALED = {
    "columns": lambda x, b, z: (x * b) @ z,
    "transposed": lambda x, b, z: z @ (x * b).T,
    "divided": lambda x, b, z: (x / (1 + b**2)) @ z,
    "masked columns": lambda x, b, z: (x * z) @ b,
    "summed": lambda x, b, z: (x * b * z).sum(axis=1),
    "coefficients": lambda x, b, z: x @ (b * z),
}


@pytest.mark.parametrize("gaussian", [True, False])
@pytest.mark.parametrize("way", SCALED)
def test_only_vectors_follow_the_coefficients_however_the_mean_is_written(way, gaussian):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 40)) / 6
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=40)
        mean = SCALED[way](design, pm.Normal("b", shape=40), z)
        if gaussian:
            pm.Normal("y", mean, 2.0, observed=rng.normal(size=60))
        else:
            pm.Bernoulli("y", logit_p=mean, observed=rng.integers(2, size=60))
    plan = checked(model, [z], *({"b": b} for b in rng.normal(size=(2, 40))))
    assert plan["y"] == ("quadratic form" if gaussian else "linear predictor")
    moving = [x.expression for x in plan.arrays._program[0]]
    computed = [
        var for var in ancestors(moving) if plan.graph.inputs[0].expression in ancestors([var])
    ]
    assert max(np.prod([n or 1 for n in var.type.shape]) for var in computed) < design.size / 4


RING = np.arange(70), np.roll(np.arange(70), 1)
DENSE = np.random.default_rng(0).normal(size=(70, 70)) / 20
COUPLED = {
    "pairs": lambda s, j: pm.Potential("y", j * s[RING[0]] * s[RING[1]]),
    "matrix": lambda s, j: pm.Potential("y", j * s @ DENSE @ s),
    "scaled matrix": lambda s, j: pm.Potential("y", s @ (j * DENSE) @ s),
    "mean field": lambda s, j: pm.Potential("y", j * s.sum() ** 2 / 200),
    "bits": lambda s, j: pm.Potential("y", j * (s > 0) * pt.roll(s > 0, 1)),
    "gaussian": lambda s, j: pm.Normal("y", j * pt.outer(s, s) / 9, observed=DENSE),
    "noisy edges": lambda s, j: pm.Bernoulli(
        "y", logit_p=j * s[RING[0]] * s[RING[1]], observed=DENSE[0] > 0
    ),
}


@pytest.mark.parametrize("coupling", [0.9, -0.6, 0.0])
@pytest.mark.parametrize("way", COUPLED)
def test_a_free_coupling_stays_in_the_vectorised_kernel(way, coupling):
    with pm.Model() as model:
        s = srs.Spin("s", 0.2, shape=70)
        COUPLED[way](s, pm.Flat("j"))
    assert checked(model, [s], {"j": np.array(0.4)}, {"j": np.array(coupling)}).vectorised


def test_couplings_that_move_apart_take_the_other_kernel():
    with pm.Model() as model:
        s = srs.Spin("s", shape=70)
        pm.Potential("y", pm.Flat("j", shape=2)[RING[0] % 2] * s[RING[0]] * s[RING[1]])
    assert not checked(model, [s], {"j": np.full(2, 0.4)}, {"j": np.array([1, -0.5])}).vectorised


@pytest.mark.parametrize("name", ["mixture", "gaussian_selection", "counts", "sorted_values"])
def test_a_graph_can_be_compiled_and_differentiated(name):
    model, _, _ = build(name, free_parameters=True)
    rng, values = np.random.default_rng(0), model.continuous_value_vars
    made, point = ({x.name: rng.normal(size=x.type.shape) for x in values} for _ in range(2))
    graph = lower(model, [model["z"]], made)
    [z], states = graph.latents, rng.integers(graph.levels, size=(2, len(graph.levels)))
    gain = graph.log_density(states[0]) - graph.log_density(states[1])
    assert is_symbolic(gain)
    inputs = [x.expression for x in graph.inputs]
    slopes = pm.compile(inputs, pt.grad(gain.expression, inputs), mode="FAST_COMPILE")
    found = dict(zip(inputs, slopes(*(point[x.name] for x in inputs)), strict=True))
    for var, slope in found.items():
        own = model.values_to_rvs[next(x for x in values if x.name == var.name)]
        dlogp = model.compile_dlogp([own], mode="FAST_COMPILE")
        one, other = (dlogp(point | {"z": z.values(state)}) for state in states)
        np.testing.assert_allclose(np.ravel(slope), one - other, atol=1e-9)
