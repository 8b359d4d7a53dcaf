"""Large sampled instances against the replica-symmetric prediction, and an LDPC decoding rate."""

from functools import partial

import numpy as np

import pymc_strongrs as srs
from tests.benchmarks.timing import report
from tests.oracle import SHARED_DATA

ORDERS = (2, 4, 6)
QUIET = {"random_seed": 5, "progressbar": False}


def multioverlaps():
    for name, n, instances, parameters, options in [
        ("spiked_wigner", 2_000, 30, {"snr": 2.0}, {}),
        (
            "censored_block_model",
            100_000,
            10,
            {"degree": 5, "noise": 0.2},
            {"population": 100_000, "random_seed": 5},
        ),
    ]:
        build = partial(getattr(srs.models, name), **parameters)
        result = srs.study(build, [n], instances, perturb=False, align=True, orders=ORDERS, **QUIET)
        prediction = getattr(srs.theory, name)(**parameters, **options)
        for order in ORDERS:
            measured = result["summary"].dataset.sel(n=n, order=order)
            predicted = prediction.sel(order=order)
            error = float(predicted.get("multioverlap_mcse", 0))
            z = (measured["mean"] - predicted["multioverlap"]) / np.hypot(measured["mcse"], error)
            yield (
                f"{name}, {instances} instances of N = {n:,}",
                order,
                f"{measured['mean']:.4f} ± {measured['mcse']:.4f}",
                f"{predicted['multioverlap']:.4f}" + (f" ± {error:.4f}" if error else ""),
                f"{z:.1f}",
            )


def decoding(path, instances=100):
    decoded = 0
    for seed in range(100, 100 + instances):
        model = srs.models.ldpc(checks=path, noise=0.03, random_seed=seed)
        errors = (
            srs.sample_replicas(model, **QUIET).posterior["sigma"].mean(["chain", "draw"]) > 0.5
        )
        decoded += np.array_equal(errors, model["sigma_true"].get_value())
    yield path.name, instances, decoded


def main():
    header = ["Model", "Order", "Sampled", "Predicted", "Gap in errors"]
    report("Unperturbed and aligned", header, multioverlaps())
    if (code := SHARED_DATA / "96.33.964.txt").exists():
        report("Flip probability 0.03", ["Code", "Instances", "Decoded"], decoding(code))
