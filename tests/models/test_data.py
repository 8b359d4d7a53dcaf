"""Ready-made models on users' data."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import sparse, special, stats

import pymc_strongrs as srs
from pymc_strongrs import models
from pymc_strongrs.models.alist import read_alist
from tests.oracle import FALSE_ALARM, public_data

QUIET = {"random_seed": 1, "progressbar": False}
ALIST = ["4 2", "2 3", "1 2 1 1", "3 2", "1", "2 1", "1", "2", "1 2 3", "4 2"]
MATRIX = [[1, 1, 1, 0], [0, 1, 0, 1]]


def blogs():
    text = public_data("polblogs.gml").read_text().replace("directed 1", "multigraph 1")
    return nx.parse_gml(text, label="id")


def misplaced(graph, trace):
    side = srs.align(trace).posterior["sigma"].mean(["chain", "draw"]) > 0
    wrong = sum(side.values != [graph.nodes[node]["value"] for node in side["node"].values])
    return min(wrong, len(graph) - wrong)


def test_political_blogs():
    graph = blogs()
    largest = graph.subgraph(max(nx.connected_components(graph), key=len))
    assert (
        misplaced(largest, srs.sample_replicas(models.communities(largest, contrast=0.85), **QUIET))
        <= 65
    )


def test_political_blogs_with_inferred_affinities_and_every_node():
    graph = blogs()
    trace = srs.sample_replicas(
        models.communities(graph), replicas=4, tune=200, draws=100, cores=1, **QUIET
    )
    largest = graph.subgraph(max(nx.connected_components(graph), key=len))
    assert trace.posterior.sizes["node"] == 1490
    assert misplaced(largest, trace.sel(node=list(largest))) <= 70


def test_communities_is_the_poisson_block_model_on_the_simple_graph():
    graph = nx.MultiDiGraph(
        [("a", "b"), ("b", "a"), ("b", "c"), ("c", "c"), ("c", "a"), ("c", (0, 1))]
    )
    graph.add_node("alone")
    adjacency = np.zeros((5, 5), int)
    adjacency[[0, 1, 0, 2], [1, 2, 2, 3]] = 1
    degree, (i, j) = (adjacency + adjacency.T).sum(0), np.triu_indices(5, 1)
    spins = np.array(list(itertools.product([-1, 1], repeat=5)))
    rate = degree[i] * degree[j] * (1 + 0.6 * spins[:, i] * spins[:, j]) / 8
    evidence = special.logsumexp(stats.poisson.logpmf(adjacency[i, j], rate).sum(axis=1)) - np.log(
        32
    )
    for given in (graph, adjacency, sparse.csr_array(adjacency.T)):
        assert srs.exact(models.communities(given, contrast=0.6)).log_evidence == pytest.approx(
            evidence
        )
    assert srs.exact(models.communities(graph, contrast=0.6))["node"].values[3] == "(0, 1)"


def test_block_model_draws_edges_at_the_stated_rates():
    model = models.stochastic_block_model(20_000, 6, 0.5, random_seed=0)
    first, second = model["sigma_true"].get_value()[model["sites"].get_value()]
    assert stats.binomtest((first == second).sum(), len(first), 0.75).pvalue > FALSE_ALARM
    assert abs(len(first) - 60_000) < 4 * np.sqrt(60_000)


@pytest.mark.parametrize(
    ("build", "supplied"),
    [
        (lambda **k: models.spiked_wigner(6, 2.0, **k), {}),
        (lambda **k: models.spiked_wishart(4, 2.0, **k), {}),
        (lambda **k: models.generative_wigner(4, 1.0, 2.0, **k), {"design": "design"}),
        (lambda **k: models.glm(5, 2.0, "logistic", **k), {"design": "design"}),
        (lambda **k: models.ldgm(6, 1.0, **k), {"checks": "checks"}),
    ],
)
def test_supplied_data_give_the_planted_posterior(build, supplied):
    planted = build(random_seed=0)
    data = {
        key: planted[name].get_value() for key, name in (supplied | {"observed": "y_data"}).items()
    }
    model = build(**data)
    assert "sigma_true" not in model.named_vars
    assert srs.exact(model).log_evidence == pytest.approx(srs.exact(planted).log_evidence)


def test_a_formula_and_a_syndrome_mean_what_they_say():
    formula = models.planted_sat(2, 0, clauses=[[1, 2], [1, -2], [-1, -2]])
    assert srs.exact(formula).magnetization.values.tolist() == pytest.approx([1, -1])
    code = models.ldpc(checks=MATRIX, noise=1e-9, observed=[1, 1])
    assert srs.exact(code).magnetization.values.tolist() == pytest.approx([-1, 1, -1, -1])


@pytest.mark.parametrize(
    ("model", "overlap"),
    [
        (lambda: models.spiked_wigner(1, 2.0, srs.Spin.dist(9.0)), 1),
        (lambda: models.spiked_wigner(30, 0.0), 0),
        (
            lambda: srs.perturb(
                models.spiked_wigner(30, 1e6, random_seed=0), epsilon=9, random_seed=0
            ),
            1,
        ),
        (lambda: models.censored_block_model(30, 0, 0.2), 0),
        (lambda: models.censored_block_model(30, 5, 0.5), 0),
        (lambda: models.censored_block_model(12, 11, 0.0, srs.Spin.dist(3.0), random_seed=0), 1),
        (lambda: models.communities(nx.empty_graph(30), contrast=0.5), 0),
    ],
)
def test_edge_cases(model, overlap):
    result = srs.multioverlaps(srs.sample_replicas(model(), **QUIET), orders=[2]).squeeze()
    assert abs(result["mean"] - overlap) <= 4 * result["mcse"] + 1e-6


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: models.spiked_tensor(100_000, 2.0), MemoryError, "would need [0-9,.]+ GB"),
        (lambda: models.glm(10**6, 2.0), MemoryError, "would need"),
        (lambda: models.spiked_wigner(5, -1.0), ValueError, "snr must be"),
        (lambda: models.spiked_wigner(5, 1.0, "gauss"), ValueError, "prior must be"),
        (lambda: models.spiked_wigner(2, 1.0, observed=[np.nan]), ValueError, "NaN"),
        (lambda: models.censored_block_model(5, 2, 0.1, observed=[1]), ValueError, "needs edges"),
        (lambda: models.spiked_wigner(3, 1.0, observed=np.tri(3)), ValueError, "Transpose"),
        (
            lambda: models.spiked_wigner(2, 1.0, observed=np.ma.array([1.0], mask=True)),
            ValueError,
            "masked",
        ),
        (lambda: models.communities(-np.ones((2, 2))), ValueError, "negative"),
        (lambda: models.communities(np.ones((2, 3))), ValueError, "square"),
        (lambda: models.communities(np.eye(3), contrast=1.5), ValueError, "contrast must be"),
    ],
)
def test_errors_name_the_cause(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(ALIST),
        "\ufeff# a code\r\n" + " \r\n".join(ALIST).replace(" ", "\t") + "\r\n\r\n",
        "\n".join([*ALIST[:4], "1 0", "2 1", "1 0", "2 0", "1 2 3", "4 2 0  # last"]),
    ],
)
def test_alist_variants_give_one_matrix(tmp_path, text):
    (path := tmp_path / "code.alist").write_bytes(text.encode())
    assert read_alist(path).toarray().tolist() == MATRIX


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (3, "1 2 1", "line 3: .*4 numbers"),
        (6, "2 3", "line 6: .*from 1 to 2"),
        (10, "4 1", "line 10: check 2 lists bit 1"),
        (5, "x", "line 5: .*'x'"),
        (10, "", "line 9: the file ends"),
    ],
)
def test_inconsistent_alist_names_the_line(tmp_path, line, text, message):
    (path := tmp_path / "code.alist").write_text(
        "\n".join([*ALIST[: line - 1], text, *ALIST[line:]])
    )
    with pytest.raises(ValueError, match=message):
        read_alist(path)


def test_published_codes_load_and_the_short_one_decodes():
    assert read_alist(public_data("1440.720.txt")).shape == (720, 1440)
    decoded = 0
    for seed in range(10):
        model = models.ldpc(checks=public_data("96.33.964.txt"), noise=0.03, random_seed=seed)
        draws = srs.sample_replicas(model, replicas=8, draws=10, controls=0, **QUIET).posterior[
            "sigma"
        ]
        decoded += np.array_equal(
            draws.mean(["chain", "draw"]) > 0.5, model["sigma_true"].get_value()
        )
    assert decoded >= 9
