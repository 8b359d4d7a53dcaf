"""Models for studies, and a comparison that allows for a study's own errors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import stats

from pymc_strongrs import models, study
from tests.oracle import FALSE_ALARM

QUICK = {"replicas": 4, "controls": 0, "draws": 4, "tune": 4, "orders": 2, "channels": 1}


def wigner(n, random_seed, snr=1.5):
    return models.spiked_wigner(n, snr, random_seed=random_seed)


def quick_study(build=wigner, sizes=(6, 9), instances=3, **options):
    """Run a study whose numbers matter only in being reproducible."""
    defaults = QUICK | {"functions": "R12", "random_seed": 1, "cores": 1, "progressbar": False}
    return study(build, sizes, instances, **defaults | options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_within(gap, error, groups):
    """Check that gaps are zero, given errors that were estimated from some number of groups."""
    gap, error = np.abs(np.asarray(gap)), np.asarray(error)
    limit = stats.t.isf(FALSE_ALARM / 2 / gap.size, int(groups) - 1)
    assert np.all(gap <= limit * error + 1e-9), f"off by {np.max(gap / error):.1f} errors"


class Counting(ThreadPoolExecutor):
    """An executor that lists the instances that it is given."""

    def __init__(self, runs):
        super().__init__(1)
        self.runs = runs

    def submit(self, function, instance):
        self.runs.append(instance)
        return super().submit(function, instance)
