"""Every public function at a small size, a usual one and ten times that; cores; start-up."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import pymc_strongrs as srs
from tests.benchmarks.timing import report, sample_quietly, seconds

QUIET = {"random_seed": 77, "progressbar": False}
FAMILIES = {
    "Censored block model, degree 6, noise 0.23": (
        partial(srs.models.censored_block_model, degree=6, noise=0.23),
        (150, 3_000, 30_000),
    ),
    "Wigner, snr 2.5": (partial(srs.models.spiked_wigner, snr=2.5), (50, 250, 2_500)),
}
FIRST_RESULT = """
import time, pymc
started = time.perf_counter()
import pymc_strongrs as srs
model = srs.perturb(srs.models.spiked_wigner(300, 2.0, random_seed=1), random_seed=2)
srs.diagnose(srs.sample_replicas(model, random_seed=3, progressbar=False))
print(time.perf_counter() - started)
"""


def calls(build, n):
    planted = build(n, random_seed=77)
    model = srs.perturb(planted, random_seed=77)
    trace = srs.sample_replicas(model, **QUIET)
    study = partial(srs.study, build, [n // 2, n], 4, cores=1, **QUIET)
    result = study()
    return {
        "models": lambda: build(n, random_seed=77),
        "plant": lambda: srs.plant(planted),
        "perturb": lambda: srs.perturb(planted),
        "sample_replicas, one core": lambda: srs.sample_replicas(model, cores=1, **QUIET),
        "sample_replicas, two cores": lambda: srs.sample_replicas(model, cores=2, **QUIET),
        "pm.sample, one chain": lambda: sample_quietly(model),
        **{
            name: partial(getattr(srs, name), trace)
            for name in (
                "diagnose",
                "multioverlaps",
                "multioverlap_trace",
                "fds",
                "nishimori",
                "align",
            )
        },
        "plot_multioverlaps": lambda: (srs.plot_multioverlaps(trace), plt.close()),
        "plot_zeta": lambda: (srs.plot_zeta(trace), plt.close()),
        "study, 8 instances, one core": study,
        "diagnose of the study": lambda: srs.diagnose(result),
    }


def by_size(build, sizes):
    columns = [
        {name: seconds(call, 1 + (n < sizes[-1])) for name, call in calls(build, n).items()}
        for n in sizes
    ]
    for name in columns[0]:
        yield name, *(column[name] for column in columns)


def others():
    def wigner(n):
        return srs.models.spiked_wigner(n, 2.5, random_seed=77)

    for name, sizes, call in [
        ("exact", (8, 14, 20), lambda n: srs.exact(wigner(n))),
        ("free_entropy", (10, 40, 400), lambda n: srs.free_entropy(wigner(n), **QUIET)),
        (
            "theory.spiked_wigner, points",
            (10, 100, 1000),
            lambda n: srs.theory.spiked_wigner(np.linspace(0.5, 3, n)),
        ),
        (
            "theory.perceptron, points",
            (10, 100, 1000),
            lambda n: srs.theory.perceptron(np.linspace(0.1, 2, n)),
        ),
        (
            "theory.censored_block_model, population",
            (1_000, 10_000, 100_000),
            lambda n: srs.theory.censored_block_model(6, 0.23, population=n, random_seed=1),
        ),
    ]:
        call(sizes[0])
        yield (
            name,
            " / ".join(f"{n:,}" for n in sizes),
            *(seconds(partial(call, n), 1) for n in sizes),
        )


def cores():
    for name, model in {
        "Censored block model, N = 30,000": srs.models.censored_block_model(
            30_000, 6, 0.23, random_seed=77
        ),
        "Wigner, N = 1,500": srs.models.spiked_wigner(1_500, 2.5, random_seed=77),
        "Block model of three groups, N = 1,000": srs.models.stochastic_block_model(
            1_000, 9, 0.6, 3, random_seed=77
        ),
    }.items():
        for controls in (4, 0):
            run = partial(srs.sample_replicas, model, controls=controls, **QUIET)
            one, two = (seconds(partial(run, cores=count)) for count in (1, 2))
            yield name, controls, one, two, one / two


def start_up():
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        for state in ("Cold", "Warm"):
            command = [sys.executable, "-c", FIRST_RESULT]
            seconds = subprocess.check_output(command, env=os.environ | caches, timeout=1800)
            yield state, float(seconds)


def default_study():
    build = partial(srs.models.spiked_wigner, snr=2.0)
    run = partial(srs.study, build, [100, 200, 400, 800], **QUIET)
    yield "Wigner, N = 100, 200, 400, 800; 100 instances each", seconds(run, 1)


def main():
    plt.switch_backend("agg")
    for title, (build, sizes) in FAMILIES.items():
        header = ["Seconds", *(f"N = {n:,}" for n in sizes)]
        report(f"{title}, perturbed", header, by_size(build, sizes))
    report("Other calls", ["Seconds", "Sizes", "Small", "Usual", "Large"], others())
    report("sample_replicas", ["Seconds", "Controls", "One core", "Two cores", "Ratio"], cores())
    report("From the end of `import pymc` to a first report", ["Caches", "Seconds"], start_up())
    report("A default study on all cores", ["Study", "Seconds"], default_study())
