"""How often `diagnose` gives each verdict on sound and broken inferences, with default settings."""

from collections import Counter

import pymc_strongrs as srs
from tests.report import cases

FIRST_SEED = 10_000  # the tests and the choice of limits use small seeds
STUDY_SIZES = (100, 200, 400)


def full_wigner_study(sizes, seed):
    return cases.wigner_study(sizes, seed, instances=100)


# Each case with its sizes, the cause that it should be given, and the number of seeds.
CASES = [
    (cases.wigner, (100, 300), None, 100),
    (cases.censored, (100, 300), None, 100),
    (cases.aligned, (100,), None, 100),
    (cases.wishart, (100,), None, 40),
    (cases.mixture, (100,), None, 20),
    (cases.separated_mixture, (100,), None, 20),
    (cases.unperturbed, (100,), "sign symmetry", 100),
    (cases.mismatched, (100, 300), "mismatched model", 100),
    (cases.mismatched_unperturbed, (100, 300), "mismatched model", 100),
    (cases.glass, (100, 300), "several states", 100),
    (cases.five_draws, (100,), "chains not mixed", 100),
    (cases.five_warmup_sweeps, (100,), "chains not mixed", 100),
    (cases.tensor, (100,), "metastable state", 100),
    (cases.wigner, (2000,), None, 10),
    (cases.censored, (3000,), None, 20),
    (cases.wigner_study, (STUDY_SIZES,), None, 10),
    (full_wigner_study, (STUDY_SIZES,), None, 10),
    (cases.censored_study, (STUDY_SIZES,), None, 10),
]


def rates(case, size, cause, seeds):
    reports = [srs.diagnose(case(size, FIRST_SEED + seed)) for seed in range(seeds)]
    verdicts = Counter(report.verdict for report in reports)
    counts = [verdicts[name] for name in ("consistent", "violated", "inconclusive")]
    named = sum(report.cause == cause for report in reports) if cause else ""
    return case.__name__, size, seeds, *counts, named


def main():
    print("| Case | N | Seeds | Consistent | Violated | Inconclusive | Cause named |")
    for case, sizes, cause, seeds in CASES:
        for size in sizes:
            print("", *rates(case, size, cause, seeds), "", sep=" | ", flush=True)
