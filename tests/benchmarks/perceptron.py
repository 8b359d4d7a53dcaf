"""A default study of the paper's own example, against its theory."""

import time
from functools import partial

import pymc_strongrs as srs
from pymc_strongrs import models, theory
from tests.benchmarks.timing import report


def main():
    sizes, started = [50, 100, 200], time.perf_counter()
    result = srs.study(
        partial(models.perceptron, alpha=0.6), sizes, random_seed=1, progressbar=False
    )
    seconds = time.perf_counter() - started
    found = result["summary"].to_dataset().sel(order=2)
    predicted = theory.perceptron(0.6, n=sizes)["multioverlap"].sel(order=2).values
    rows = zip(sizes, found["mean"].values, found["mcse"].values, predicted, strict=True)
    title = f"A default study of the perceptron: {seconds:.0f} s, {srs.diagnose(result).verdict}"
    report(title, ["N", "R12", "Error", "Predicted"], rows)
