"""Peak memory of large sparse jobs, each in a new process."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from scipy import sparse

import pymc_strongrs as srs
from tests.benchmarks.timing import report


def block_model():
    return srs.models.stochastic_block_model(100_000, 10, 0.6, random_seed=1)


def communities():
    ends = block_model()["sites"].get_value()
    graph = sparse.coo_array((ends[0] >= 0, tuple(ends)), shape=(100_000, 100_000))
    return srs.models.communities(graph, contrast=0.6)


def million():
    model = srs.models.censored_block_model(1_000_000, 5, 0.2, random_seed=1)
    return srs.perturb(model, random_seed=2)


def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measure(build):
    started = time.perf_counter()
    trace = srs.sample_replicas(build(), random_seed=3, progressbar=False)
    sampled = time.perf_counter()
    srs.diagnose(trace)
    groups = [trace[name] for name in ("posterior", "control") if name in trace]
    size = sum(group["sigma"].nbytes for group in groups) / 1e9
    return sampled - started, time.perf_counter() - sampled, size, peak() - size


def main():
    def rows():
        for name, build in [
            ("stochastic_block_model, 100,000 nodes, degree 10", block_model),
            ("communities on the same graph", communities),
            ("Perturbed censored_block_model, 1,000,000 sites", million),
        ]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield name, *pool.submit(measure, build).result()

    header = ["Model", "Build and sample, s", "Diagnose, s", "Trace, GB", "Peak beyond it, GB"]
    report("Default settings; the peak includes the interpreter and its imports", header, rows())
