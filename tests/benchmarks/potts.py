"""Sweeps and belief propagation on sparse Potts models, against graph-tool.

It is not on PyPI. Set GRAPH_TOOL_PYTHON to a Python that has it, as from conda-forge's
graph-tool-base.
"""

import itertools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.propagation.network import Network
from tests.benchmarks.timing import ns_per_flip, report, seconds

COUPLING, ITERATIONS = 0.3, 10


def potts(n, degree, labels):
    edges = np.random.default_rng(n).integers(n, size=(2, n * degree // 2))
    edges = edges[:, edges[0] != edges[1]]
    with pm.Model() as model:
        z = pm.Categorical("z", np.ones(labels) / labels, shape=n)
        pm.Potential("edges", COUPLING * pt.eq(z[edges[0]], z[edges[1]]))
    return model, edges


def peer(edges, n, labels):
    if not (python := os.environ.get("GRAPH_TOOL_PYTHON")):
        return np.nan, np.nan
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "edges.npy"), edges)
        script = Path(__file__).with_name("graph_tool_peer.py")
        command = [python, "-I", script, path, *map(str, (n, labels, COUPLING))]
        return map(float, subprocess.check_output(command).split())


def row(n, degree, labels):
    model, edges = potts(n, degree, labels)
    flip, iteration = peer(edges, n, labels)
    own_flip, network = ns_per_flip(model, n, 32, 2_000_000 // n), Network(lower(model))
    start = network.perturbed_prior(np.random.default_rng(0))
    own = (
        seconds(lambda: [*itertools.islice(network.iterate(start), ITERATIONS)]) / ITERATIONS * 1e3
    )
    name = f"{labels} labels, degree {degree}, N = {n:,}"
    return name, own_flip, flip, flip / own_flip, own, iteration, iteration / own


def main():
    header = ["Model", "ns a flip", "graph-tool", "Ratio", "ms an iteration", "graph-tool", "Ratio"]
    cases = [(10_000, 5, 3), (10_000, 10, 3), (2_000, 10, 12), (2_000, 10, 30)]
    report("Potts models", header, itertools.starmap(row, cases))
