"""What the vector unit is worth: the same sweeps, compiled for narrower ones."""

import os
import subprocess
import sys

from pymc_strongrs import models
from tests.benchmarks.potts import potts
from tests.benchmarks.timing import ns_per_flip, report

TARGETS = {
    "This processor": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"},
    "Generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}
CASES = {  # the number of sites and of sweeps, and the model
    "Sparse Ising, N = 10,000": (
        10_000,
        400,
        lambda n: models.censored_block_model(n, 5, 0.2, random_seed=1),
    ),
    "Wigner, N = 1,000": (1_000, 400, lambda n: models.spiked_wigner(n, 2.0, random_seed=1)),
    "Three labels, N = 10,000": (10_000, 100, lambda n: potts(n, 10, 3)[0]),
    "Logistic, 200 x 400": (200, 100, lambda n: models.glm(n, 2.0, "logistic", random_seed=1)),
}


def main():
    command = [sys.executable, "-m", __name__]
    columns = [
        [*map(float, subprocess.check_output(command, env=os.environ | target).split())]
        for target in TARGETS.values()
    ]
    rows = (
        (name, *own, own[1] / own[0], own[2] / own[0])
        for name, *own in zip(CASES, *columns, strict=True)
    )
    report("ns per attempted flip", ["Model", *TARGETS, "AVX2, ratio", "Generic, ratio"], rows)


if __name__ == "__main__":
    print(*(ns_per_flip(build(n), n, 32, sweeps) for n, sweeps, build in CASES.values()))
