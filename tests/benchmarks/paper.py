"""CPU seconds to a sound answer on each model of the paper: sample_replicas, then diagnose."""

import time
import warnings

import numpy as np
import pymc as pm

import pymc_strongrs as srs
from pymc_strongrs import models
from tests.benchmarks.flips import dwave, sparse_case
from tests.benchmarks.timing import report

REFERENCE_NS = 12  # of dwave-samplers for a sparse flip, where the goals hold as they stand
OPTIONS = {"cores": 1, "random_seed": 2, "progressbar": False}
THREE_VALUES = pm.DiscreteUniform.dist(-1, 1)
# The model, its size and other arguments, and the goal in seconds.
CASES = {
    "Logistic, 500 x 1,000": ("glm", 500, (2.0, "logistic"), 5),
    "Probit, 200 x 300": ("glm", 200, (1.5, "probit", 0.5), 3),
    "Perceptron, N = 200, alpha 0.6": ("perceptron", 200, (0.6,), 30),
    "Multilayer, 200": ("multilayer", 200, ([1.0, 1.0],), 1.5),
    "Generative Wigner, 200": ("generative_wigner", 200, (2.0, 3.0), 4),
    "Order-3 tensor, 200": ("spiked_tensor", 200, (4.0, 3), 6),
    "Wigner, three values, 1,000": ("spiked_wigner", 1000, (5.0, THREE_VALUES), 3),
    "Wigner, uniform prior, 1,000": ("spiked_wigner", 1000, (18.0, "uniform"), 4),
    "Block model, 3 groups, 5,000": ("stochastic_block_model", 5000, (10, 0.7, 3), 3),
    "Block model, 12 groups, 600": ("stochastic_block_model", 600, (12, 0.8, 12), 3),
    "Planted colouring, 1,000": ("planted_colouring", 1000, (8.0, 3), 10),
    "Planted 3-SAT, 1,000": ("planted_sat", 1000, (3.0,), 5),
    "LDPC, 1,008 bits": ("ldpc", 1008, (3, 6, 0.06), 1),
}


def overlap_of(probabilities):
    """Return the chance that two replicas agree at a site, from marginals (sites, values)."""
    return np.mean(np.sum(probabilities**2, axis=-1))


def overlaps(model, idata):
    """Return the sampled overlap, with its error, and that of message passing.

    It is the product of the values, or for labels the chance of being equal. The size is taken
    for each pair of draws, after matching their labels.
    """
    with warnings.catch_warnings(action="ignore"):
        beliefs = srs.message_passing(model, "sigma", random_seed=0)
    draws = idata.posterior["sigma"].values[:, ::10].astype(float)
    first, second = draws[::2], draws[1::2]
    if model["sigma"].owner.op.name != "categorical":
        sampled, predicted = np.abs((first * second).mean(axis=-1)), (beliefs["mean"] ** 2).mean()
    else:
        labels = np.eye(int(draws.max()) + 1, dtype=np.float32)
        together = labels[first.astype(int)].swapaxes(-1, -2) @ labels[second.astype(int)]
        sampled = together.max(axis=-1).sum(axis=-1) / draws.shape[-1]
        predicted = overlap_of(beliefs["marginals"].values)
    pairs = sampled.mean(axis=1)
    return f"{pairs.mean():.3f} ± {pairs.std(ddof=1) / len(pairs) ** 0.5:.3f}", f"{predicted:.3f}"


def row(title, scale):
    name, n, arguments, goal = CASES[title]
    model = getattr(models, name)(n, *arguments, random_seed=1)
    for _ in range(2):  # the first compiles
        started = time.process_time()
        idata = srs.sample_replicas(model, **OPTIONS)
        found = srs.diagnose(idata)
        seconds = time.process_time() - started
    return title, seconds, goal * scale, str(found.cause or "consistent"), *overlaps(model, idata)


def main():
    _, _, sites, weights = sparse_case(10_000)
    nanoseconds = dwave(10_000, sites, weights, 500)
    header = ["Model", "Seconds", "Goal", "Report", "Overlap", "Message passing"]
    rows = (row(title, nanoseconds / REFERENCE_NS) for title in CASES)
    report(f"Time to an answer; dwave-samplers takes {nanoseconds:.1f} ns a flip", header, rows)
