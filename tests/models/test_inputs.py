"""Users' data give one model whatever holds them, or a message that names the cause."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pymc_strongrs as srs
from pymc_strongrs import models

RNG = np.random.default_rng(0)
NAMES, CASES = list("dbeac"), list("pqrs")
GRAPH = nx.to_numpy_array(nx.bull_graph(), dtype=int)
TABLE = pd.DataFrame(GRAPH, NAMES, NAMES)
DESIGN, OUTER = RNG.integers(-3, 4, (4, 5)), RNG.integers(-3, 4, (3, 4))
PAIRS, BITS = np.array([[0, 1], [1, 2], [4, 2], [3, 0]]), np.array([1, 0, 0, 1])
SPIKE = RNG.integers(-3, 4, (4, 4))
SHUFFLE = [2, 0, 3, 1]

BUILDERS = {
    "wigner": (lambda **k: models.spiked_wigner(4, 2.0, **k), {"observed": SPIKE}),
    "wishart": (lambda **k: models.spiked_wishart(5, 2.0, **k), {"observed": DESIGN}),
    "generative": (
        lambda **k: models.generative_wigner(5, 1, 2.0, **k),
        {"design": DESIGN, "observed": SPIKE},
    ),
    "glm": (lambda **k: models.glm(5, 1, **k), {"design": DESIGN, "observed": BITS}),
    "perceptron": (lambda **k: models.perceptron(5, 1, **k), {"design": DESIGN, "observed": BITS}),
    "censored": (
        lambda **k: models.censored_block_model(5, 1, 0.1, **k),
        {"edges": PAIRS, "observed": BITS},
    ),
    "ldgm": (lambda **k: models.ldgm(5, 1, **k), {"checks": PAIRS, "observed": BITS}),
    "ldpc": (models.ldpc, {"checks": DESIGN % 2, "observed": BITS}),
    "sat": (lambda **k: models.planted_sat(5, 1, **k), {"clauses": (PAIRS + 1) * [1, -1]}),
    "communities": (models.communities, {"graph": GRAPH}),
    "block": (lambda **k: models.stochastic_block_model(5, 1, 0.5, **k), {"observed": GRAPH}),
}


def frame(values):
    return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)


def through_csv(table, index=True, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=index)), **options)


def assert_same_data(model, expected):
    assert [data.name for data in model.data_vars] == [data.name for data in expected.data_vars]
    for data in expected.data_vars:
        np.testing.assert_array_equal(model[data.name].get_value(), data.get_value(), strict=True)


@pytest.mark.parametrize("name", BUILDERS)
def test_every_container_gives_the_same_model(name):
    build, arrays = BUILDERS[name]
    expected = build(**arrays)
    for wrap in (
        lambda values: frame(values).astype("Int64"),
        lambda values: frame(values).astype("category"),
        lambda values: through_csv(frame(values), index_col=0),
        lambda values: values.astype(object),
        xr.DataArray,
        np.ma.array,
    ):
        assert_same_data(build(**{key: wrap(values) for key, values in arrays.items()}), expected)


@pytest.mark.parametrize("name", BUILDERS)
def test_missing_entries_and_saved_indices_are_refused_by_name(name):
    build, arrays = BUILDERS[name]
    for key, values in arrays.items():
        hole = np.arange(values.size).reshape(values.shape) == 1
        for spoilt, cause in (
            (frame(values).astype("Int64").mask(hole), "NA"),
            (np.ma.array(values, mask=hole), "masked"),
            (np.where(hole, "yes", values.astype(object)), "'yes'"),
            (through_csv(frame(values)), "index_col=0"),
        ):
            with pytest.raises(ValueError, match=f"{key} .*{cause}"):
                build(**arrays | {key: spoilt})


@pytest.mark.parametrize("name", ["wigner", "wishart", "glm", "ldpc", "block"])
def test_sparse_matrices_give_the_same_model(name):
    build, arrays = BUILDERS[name]
    key = next(iter(arrays))
    assert_same_data(build(**arrays | {key: sparse.coo_matrix(arrays[key])}), build(**arrays))


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(
    order=st.permutations(range(5)),
    names=st.sampled_from([NAMES, [7, 3, 10, 1, 2], [0, 1, 2, 3, 4], [0.5, 2.0, 1.0, 4.0, 3.0]]),
    wrap=st.sampled_from([pd.DataFrame, xr.DataArray, lambda t: through_csv(t, index_col=0)]),
)
def test_an_adjacency_table_is_read_by_label(order, names, wrap):
    model = models.communities(wrap(pd.DataFrame(GRAPH, names, names).iloc[:, order]), contrast=0.5)
    assert_same_data(model, models.communities(GRAPH, contrast=0.5))
    assert list(model.coords["node"]) == names


def test_a_symmetric_table_needs_its_names_on_one_side_only():
    model = models.communities(through_csv(TABLE, index=False))
    assert_same_data(model, models.communities(GRAPH))
    assert list(model.coords["node"]) == NAMES


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"a": "A"}), "different labels: 'A'"),
        (TABLE.rename(index={"a": "b"}, columns={"a": "b"}), "duplicate label 'b'"),
        (TABLE.drop(columns="e"), "'e' is on one side only"),
        (TABLE.rename_axis("who").reset_index(), "'who'|'d'"),
        (TABLE[sorted(NAMES)].reset_index(drop=True), "different labels"),
        (pd.DataFrame(GRAPH, columns=[3, 1, 4, 0, 2]), "line up by position"),
    ],
)
def test_an_ambiguous_table_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        models.communities(table)


@pytest.mark.parametrize("name", ["generative", "glm", "perceptron", "censored", "ldgm", "ldpc"])
def test_observations_follow_the_rows_that_they_describe(name):
    build, arrays = BUILDERS[name]
    key = next(iter(arrays))
    rows, observed = pd.DataFrame(arrays[key], CASES), frame(arrays["observed"]).set_axis(CASES)
    if observed.ndim == 2:
        observed = observed.set_axis(CASES, axis=1).iloc[:, ::-1]
    for wrap in (lambda table: table, xr.DataArray):
        model = build(**{key: wrap(rows), "observed": wrap(observed.iloc[SHUFFLE])})
        assert_same_data(model, build(**arrays))
    with pytest.raises(ValueError, match="different labels"):
        build(**{key: rows.rename(index={"p": "z"}), "observed": observed})


def test_layers_and_the_axes_of_a_tensor_are_matched_by_label():
    def layers(*designs):
        return models.multilayer(5, [1, 1], designs=designs, observed=np.zeros(3))

    outer = pd.DataFrame(OUTER, columns=CASES).iloc[:, SHUFFLE]
    assert_same_data(layers(pd.DataFrame(DESIGN, CASES), outer), layers(DESIGN, OUTER))
    cube = xr.DataArray(np.arange(64).reshape(4, 4, 4), dict.fromkeys("ijk", CASES))
    assert_same_data(
        models.spiked_tensor(4, 1.0, observed=cube.isel(k=SHUFFLE)),
        models.spiked_tensor(4, 1.0, observed=cube.values),
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: models.glm(5, 1, design=frame(DESIGN), observed=frame(BITS).iloc[SHUFFLE]),
            "different orders",
        ),
        (
            lambda: models.glm(
                4, 1, design=xr.DataArray(SPIKE), observed=xr.DataArray(BITS, dims="dim_1")
            ),
            "Transpose design",
        ),
        (lambda: models.ldgm(5, 1, checks=DESIGN % 2), "list each row's sites"),
        (lambda: models.planted_sat(5, 1, clauses=[[1, 2], [3]]), "equally long"),
        (lambda: models.glm(5, 1, design=DESIGN * 1j), "real numbers"),
    ],
)
def test_other_ambiguous_inputs_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.stochastic_block_model(5, 1, 0.5, observed=TABLE),
        lambda: models.planted_colouring(5, 1, observed=nx.from_pandas_adjacency(TABLE)),
        lambda: models.spiked_wigner(5, 1.0, pm.Bernoulli.dist(0.3), observed=TABLE),
        lambda: models.spiked_wishart(5, 1.0, observed=TABLE.iloc[:2]),
        lambda: models.glm(5, 1, design=TABLE, random_seed=0),
        lambda: models.ldpc(checks=TABLE, random_seed=0),
    ],
)
def test_sites_keep_their_names(build):
    marginals = srs.exact(build()).marginals
    assert marginals[marginals.dims[0]].values.tolist() == NAMES
