"""One test for every move in every kernel: from exact draws it must lead to exact draws.

Each must also fail that test when its log-density is 5% off.
"""

import importlib
import itertools
import pkgutil

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

from pymc_strongrs import moves
from pymc_strongrs.graph import products
from pymc_strongrs.graph.ties import find_ties
from pymc_strongrs.kernels import polynomial
from pymc_strongrs.kernels.labels.layout import label_arrays
from pymc_strongrs.kernels.layout import AlphabetArrays
from pymc_strongrs.kernels.random import seed_streams
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.moves.base import Move
from pymc_strongrs.moves.block import Block
from pymc_strongrs.moves.exchange import Exchange
from pymc_strongrs.moves.excursion import Excursion
from pymc_strongrs.moves.forest import Forest
from pymc_strongrs.moves.kempe import Kempe
from pymc_strongrs.moves.leap import Leap
from pymc_strongrs.moves.redraw import Redraw
from pymc_strongrs.moves.relabel import Reflect, Relabel
from pymc_strongrs.moves.tabulated import Tabulated
from pymc_strongrs.sampling.chains import log_density, state_dtype
from pymc_strongrs.sampling.interpolation import interpolated_graph
from pymc_strongrs.sampling.plan import Plan
from pymc_strongrs.sampling.starts import start_chains
from pymc_strongrs.sampling.threads import Threads
from tests.oracle import assert_chain_means

# Twice as many for a flip, which shows an error only in two states at a time. A run that checks
# bounds needs no power, and plants no error.
IS_BRIEF = bool(numba.config.BOUNDSCHECK)
CHAINS = 2**11 if IS_BRIEF else 2**16
SWEEPS = {Relabel: 8, Reflect: 24, Block: 1, Excursion: 1}
rng = np.random.default_rng(0)
FIELD, MATRIX = rng.normal(size=(9, 4)) * 0.7, rng.normal(size=(8, 8))
FIELD, CUBE = np.hstack([FIELD, rng.normal(size=(9, 5))]), rng.normal(size=(6, 6, 6)) / 4


def forbid(condition):
    return pt.switch(condition, -np.inf, 0.0)


def spin(z):
    return 2.0 * z - 1


# Each is the number of sites, that of their values, and their interactions.
MODELS = {
    "sparse": (8, 2, lambda z: 0.6 * spin(z) * pt.roll(spin(z), 1)),
    "triples": (8, 2, lambda z: 0.4 * spin(z)[:-2] * spin(z)[1:-1] * spin(z)[2:]),
    "dense": (8, 2, lambda z: spin(z) @ (MATRIX / 4) @ spin(z)),
    "low rank": (8, 2, lambda z: (spin(z) @ MATRIX[0] + 0.3) ** 2 / 20),
    "components": (8, 2, lambda z: 2.0 * spin(z)[[0, 1, 2, 3, 5]] * spin(z)[[1, 2, 3, 4, 6]]),
    "labels": (5, 4, lambda z: 1.1 * pt.eq(z, pt.roll(z, 1))),
    "link": (6, 3, lambda z: -pt.softplus(MATRIX[:, :6] @ z)),
    "signs": (6, 3, lambda z: forbid(MATRIX[:3, :6] @ (z - 0.77) < 0)),
    "hidden": (
        7,
        3,
        lambda z: -pt.softplus((z[5:] - 0.6) * (MATRIX[:2, :5] @ z[:5] + np.arange(2.0))),
    ),
    "tensor": (6, 3, lambda z: pt.einsum("ijk,i,j,k->", CUBE, z - 0.8, z - 0.8, z - 0.8)),
    "wide": (3, 9, lambda z: forbid(pt.neq(z.sum(), 11))),
    "general": (6, 2, lambda z: pt.sort(z * MATRIX[0, :6]) * MATRIX[1, :6]),
    "penalty": (8, 2, lambda z: -7.0 * (z.sum() - 3) ** 2),
    "plateau": (9, 2, lambda z: -4.0 * pt.neq(z.sum(), 7)),
    "counts": (5, 4, lambda z: forbid(pt.neq(z.sum(), 6))),
    "pairs": (
        6,
        3,
        lambda z: pt.concatenate([forbid(z[::2] < z[1::2]), 0.5 * pt.eq(z[::2], z[::-2])]),
    ),
    "chain": (6, 3, lambda z: pt.switch(pt.eq(z[1:], z[:-1]), -np.inf, 0.5 * (z[1:] > z[:-1]))),
    "tree": (8, 2, lambda z: 1.6 * spin(z)[1:] * spin(z)[[0, 0, 1, 1, 1, 2, 2]]),
    "ring": (6, 3, lambda z: 3.1 * pt.eq(z, pt.roll(z, 1)) - (z.sum() - 5.0) ** 2 / 40),
    "parity": (8, 2, lambda z: forbid(pt.eq(z.reshape((2, 4)).sum(axis=0) % 2, 1))),
}
SPINS, LABELS = polynomial.spin_arrays, label_arrays
VECTORISED = ["sparse", "triples", "dense", "low rank", "components"]
CASES = [(move, name, SPINS, 1.0) for move in (Redraw, Relabel) for name in VECTORISED]
CASES += [(move, "components", SPINS, 0.5) for move in (Redraw, Relabel)]
CASES += [(Redraw, name, LABELS, 1.0) for name in ["triples", "dense", "link", "ring", "signs"]]
CASES += [
    (Redraw, "hidden", LABELS, 1.0),
    (Redraw, "tensor", LABELS, 1.0),
    (Redraw, "chain", LABELS, 0.5),
    (Kempe, "chain", LABELS, 1.0),
    (Kempe, "chain", LABELS, 0.5),
    (Relabel, "labels", LABELS, 1.0),
    (Relabel, "pairs", LABELS, 0.5),
]
CASES += [
    (Exchange, "penalty", SPINS, 1.0),
    (Exchange, "chain", LABELS, 1.0),
    (Exchange, "penalty", LABELS, 0.5),
]
CASES += [
    (move, name, None, beta)
    for move, beta, names in [
        (Redraw, 1.0, ["dense", "labels", "link", "general", "chain"]),
        (Redraw, 0.5, ["chain", "penalty"]),
        (Relabel, 1.0, ["labels", "components", "pairs"]),
        (Relabel, 0.5, ["pairs"]),
        (Exchange, 1.0, ["penalty", "counts", "chain", "wide"]),
        (Exchange, 0.5, ["penalty"]),
        (Block, 1.0, ["pairs", "parity"]),
        (Block, 0.5, ["pairs"]),
        (Tabulated, 1.0, ["components", "general", "counts"]),
        (Forest, 1.0, ["chain", "tree", "ring"]),
        (Forest, 0.5, ["chain"]),
        (Leap, 1.0, ["plateau"]),
        (Leap, 0.5, ["plateau"]),
        (Excursion, 1.0, ["parity", "penalty"]),
    ]
    for name in names
]


def run(kind, graph, kernel, starts, beta=1.0):
    """Apply one move alone. Return the states that it leads to, and their log-densities."""
    ties = find_ties(graph.at())
    assert kind.applies(graph, ties)
    arrays = kernel(graph) if kernel else AlphabetArrays(graph, ties.scans)
    move = kind(graph, ties)
    move.prepare(arrays)
    own = (move,) * (
        kind is not Reflect or graph.batch == 1
    )  # chains on candidates reflect by themselves
    streams = seed_streams(np.random.default_rng(1), len(starts))
    chains = start_chains(Plan(arrays, own, ties), starts, streams, Threads(1))
    chains.beta[:] = beta
    draws = np.empty((len(starts), 1, starts.shape[1]), state_dtype(graph))
    sweeps = SWEEPS.get(kind, 2) * (2 if kernel is LABELS or beta < 1 else 1)
    scores = chains.advance(sweeps, 1, draws)
    return draws[:, 0], log_density(scores)[:, 0]


def assert_unchanged(before, after):
    """Check that some features of the chains have the same means as they had."""
    assert_chain_means((after - before)[:, None], 0, floor=1 / len(before))


@pytest.mark.parametrize(
    ("kind", "name", "kernel", "beta"), CASES, ids=lambda x: getattr(x, "__name__", None)
)
def test_move_keeps_the_law_and_fails_with_a_planted_error(kind, name, kernel, beta, monkeypatch):
    monkeypatch.setattr(polynomial, "MIN_DENSE_SITES", 0 if name == "dense" else np.inf)
    monkeypatch.setattr(polynomial, "MIN_LOW_RANK_SITES", 0 if name == "low rank" else np.inf)
    monkeypatch.setattr(products, "MIN_DENSE_ELEMENTS", 0 if name == "tensor" else np.inf)
    sites, levels, interactions = MODELS[name]

    def build(scale):
        with pm.Model() as model:
            z = pm.DiscreteUniform("z", 0, levels - 1, shape=sites)
            pm.Potential("field", scale * pt.as_tensor(FIELD)[np.arange(sites), z])
            pm.Potential("joint", scale * interactions(z))
        return model

    model = build(1.0)
    elements = pm.compile([model["z"]], pt.atleast_1d(model["joint"]), mode="FAST_COMPILE")
    states = np.array(list(itertools.product(range(levels), repeat=sites)))
    joint, field = np.array([*map(elements, states)]), FIELD[np.arange(sites), states].sum(axis=1)
    broken = np.log(1 - beta) + beta * joint.max(axis=0) if beta < 1 else -np.inf
    heated = np.where(joint > -np.inf, beta * joint, broken)
    probability = special.softmax(field + heated.sum(axis=1))
    numbers = np.random.default_rng(2).choice(
        len(states), CHAINS * (1 + (kind is Relabel)), p=probability
    )
    surprise = -np.log(np.where(probability > 0, probability, 1))
    features = np.column_stack([surprise, field, states, states == np.roll(states, 1, axis=1)])

    def check(graph):
        found, lp = run(kind, graph, kernel, states[numbers], beta)
        reached = np.ravel_multi_index(found.T, (levels,) * sites)
        assert probability[reached].min() > 0
        assert np.mean(reached != numbers) > 0.05
        assert_unchanged(features[numbers], features[reached])
        np.testing.assert_allclose(
            lp, (field + joint.sum(axis=1))[reached] - sites * np.log(levels), atol=1e-4
        )

    check(lower(model))
    if not IS_BRIEF:
        with pytest.raises(AssertionError, match="off by"):
            check(lower(build(1.05)))


@pytest.mark.parametrize("kernel", [None, LABELS])
@pytest.mark.parametrize("kind", [Redraw, Reflect])
def test_continuous_sites_keep_their_law_and_fail_with_a_planted_error(kind, kernel):
    def density(x):
        return 3 * x[..., 0] * x[..., 1] + 1.5 * x[..., 0] + x[..., 1]

    rng = np.random.default_rng(2)
    proposals = rng.uniform(-1, 1, (80 * CHAINS, 2))
    starts = proposals[np.log(rng.random(len(proposals))) < density(proposals) - 5.5][: 2 * CHAINS]

    def check(scale):
        with pm.Model() as model:
            pm.Potential("y", scale * density(pm.Uniform("x", -1, 1, shape=2)))
        graph = interpolated_graph(model) if kernel else lower(model, batch=512)
        found, _ = run(kind, graph, kernel, starts)
        assert np.mean(np.abs(found - starts) > 1e-6) > 0.01
        assert_unchanged(*(np.column_stack([density(x), x]) for x in (starts, found)))

    check(1.0)
    if not IS_BRIEF:
        with pytest.raises(AssertionError, match="off by"):
            check(1.05)


def test_every_move_is_tested():
    for module in pkgutil.iter_modules(moves.__path__):
        importlib.import_module(f"{moves.__name__}.{module.name}")
    found = {kind for kind in Move.__subclasses__() if kind.__module__.startswith(moves.__name__)}
    assert found == {case[0] for case in CASES} | {Reflect}
