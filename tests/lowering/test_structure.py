"""Routes and results at sizes where the dense, sparse and low-rank forms differ."""

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from scipy import sparse

import pymc_strongrs as srs
from pymc_strongrs.lowering import lowered as lowering
from pymc_strongrs.lowering import terms
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.lowering.pieces import Factors
from tests.lowering.moves import assert_moves_match
from tests.oracle import log_density_function


def checked(model, variables=None, point=None):
    lowered = Lowered(model, variables or model.free_RVs, point)
    logp = log_density_function(model, lowered.blocks, point)
    assert_moves_match(lowered, logp, np.random.default_rng(0), 4)
    return lowered


def pair_factors(lowered):
    pieces = [p for p in lowered.pieces if isinstance(p, Factors) and len(p.table.sites) == 2]
    return sum(len(piece.table.row) for piece in pieces)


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
    reference, lowered = Lowered(m := wigner("pairs"), m.free_RVs), checked(wigner(way))
    assert lowered.routes.vectorised
    assert reference.routes.vectorised
    expected = reference.couplings.dense * reference.couplings.unit
    assert expected.any()
    np.testing.assert_allclose(
        lowered.couplings.dense * lowered.couplings.unit, expected, atol=1e-7
    )


@pytest.mark.parametrize("stored_sparse", [False, True])
def test_sparse_quadratic_form_costs_its_nonzeros(stored_sparse):
    matrix = sparse.random(200, 200, density=0.02, format="csr", random_state=0)
    with pm.Model() as model:
        s = srs.Spin("s", shape=200)
        field = ps.dot(ps.as_sparse_variable(matrix), s) if stored_sparse else matrix.toarray() @ s
        pm.Potential("y", s @ field)
    couplings = checked(model).couplings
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
    lowered = checked(srs.models.communities(nx.gnm_random_graph(300, 600, seed=0), groups, 0.4))
    assert pair_factors(lowered) == 600
    if groups == 2:
        assert not lowered.couplings.dense.size
        assert len(lowered.couplings.curvature) == 1


def test_sparse_link_touches_only_its_rows():
    matrix = sparse.random(60, 300, density=0.06, format="csr", random_state=0)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.3, shape=300)
        load = ps.dot(ps.as_sparse_variable(matrix), z)
        pm.Poisson("y", load, observed=np.arange(60) % 3)
    lowered = checked(model)
    assert lowered.routes["y"] == "linear predictor"
    assert len(lowered.problem.links.weights) == matrix.nnz


def test_topic_model_does_not_build_tokens_times_words():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Categorical("z", np.full(10, 0.1), shape=20_000)
        words = pt.as_tensor(rng.dirichlet(np.ones(1000), 10))
        pm.Categorical("y", words[z], observed=rng.integers(1000, size=20_000))
    [piece] = Lowered(model, [z]).terms[1].pieces
    assert piece.table.values.shape == (10, 1000)


def test_noisy_or_as_a_long_product_is_a_link():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.2, shape=30)
        silent = 0.9 * pt.prod(1 - rng.random((50, 30)) / 4 * z, axis=1)
        pm.Bernoulli("y", 1 - silent, observed=np.arange(50) % 2)
    lowered = checked(model)
    assert lowered.routes["y"] == "linear predictor"
    assert len(lowered.problem.links.weights) <= 2 * 50 * 30


def test_a_wrong_fast_form_is_caught_and_takes_the_general_route(monkeypatch):
    collect = lowering.collect
    monkeypatch.setattr(lowering, "collect", lambda value, _, *rest: collect(value, 1.001, *rest))
    with pm.Model() as model:
        srs.Spin("s", 0.3, shape=3)
    routes = checked(model).routes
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
    assert not Lowered(model, [s]).routes.vectorised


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
    assert "\x1b" not in repr(Lowered(model, model.free_RVs).routes)
