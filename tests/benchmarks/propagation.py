"""The time of one iteration of belief propagation, against the ldpc package's decoder."""

import itertools

import numpy as np
from ldpc import BpDecoder
from scipy import sparse

import pymc_strongrs as srs
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.propagation.network import Network
from tests.benchmarks.timing import report, seconds

NOISE, ITERATIONS = 0.12, 100  # far above the threshold, so that neither decoder stops early


def row(n):
    rng = np.random.default_rng(n)
    entries = np.ones(3 * n, np.uint8), (np.arange(3 * n) // 6, rng.permutation(3 * n) % n)
    checks = sparse.csr_matrix(entries)
    checks.data %= 2
    checks.eliminate_zeros()
    model = srs.models.ldpc(checks=checks, noise=NOISE, random_seed=n)
    syndrome = (checks @ model["sigma_true"].get_value() % 2).astype(np.uint8)

    decoder = BpDecoder(checks, error_rate=NOISE, max_iter=ITERATIONS, bp_method="product_sum")
    theirs = seconds(lambda: decoder.decode(syndrome)) / decoder.iter
    network = Network(lower(model))
    start = network.perturbed_prior(rng)
    ours = seconds(lambda: sum(1 for _ in itertools.islice(network.iterate(start), ITERATIONS)))
    ours /= ITERATIONS
    return f"(3, 6) code, {n:,} bits", ours * 1e6, theirs * 1e6, theirs / ours


def main():
    header = ["Model", "message_passing", "ldpc, product-sum", "Ratio"]
    report("Microseconds per iteration", header, map(row, [1008, 20_000]))
