import os
import shutil
import subprocess
import sys

import llvmlite.binding
import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from pymc_strongrs.core import compiling
from pymc_strongrs.kernels import elementary, vector
from pymc_strongrs.kernels.random import OVERSHOOT, hurdle, next_bits, seed_streams
from pymc_strongrs.kernels.vector import full, lanes_of, load, store, where


@njit
def _bits(streams, count, lanes):
    out = np.empty((count, len(lanes)), np.uint32)
    for row in range(count):
        store(out, row * len(lanes), next_bits(streams, lanes))
    return out


@njit
def _heads(costs, streams, count, lanes):
    heads = full(lanes, 0)
    for _ in range(count):
        heads = where(hurdle(streams, lanes) < 0 - load(costs, 0, lanes), heads + 1, heads)
    out = np.empty(len(lanes), np.int64)
    store(out, 0, heads)
    return out


def xoshiro128pp(state, count):
    """Blackman and Vigna's definition, in Python integers."""
    s, mask = list(map(int, state)), 2**32 - 1

    def rotate(x, k):
        return (x << k | x >> 32 - k) & mask

    for _ in range(count):
        yield rotate(s[0] + s[3] & mask, 7) + s[0] & mask
        t = s[1] << 9 & mask
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= t
        s[3] = rotate(s[3], 11)


def streams(count):
    return seed_streams(np.random.default_rng(0), count)


def test_every_lane_runs_its_own_xoshiro_stream():
    found = _bits(streams(16).T.copy(), 50, lanes_of(16))
    assert found.T.tolist() == [list(xoshiro128pp(state, 50)) for state in streams(16)]


def test_moves_are_accepted_by_the_stated_rule():
    costs = np.array([-1e30, -50, -9, -3, -1.2, -0.35, 0, 0.01, 0.34, 0.7, 2, 5, 9, 12, 50, 1e30])
    count = 4_000_000
    heads = _heads(costs.astype(np.float32), streams(16).T.copy(), count, lanes_of(16))
    chance = np.minimum(np.exp(-np.maximum(costs, 0)), (1 + OVERSHOOT) * special.expit(-costs))
    low, high = stats.binom.interval(1 - 1e-5, count, chance)
    assert np.all((low <= heads) & (heads <= high))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (elementary.exp, np.exp),
        (elementary.log, np.log),
        (elementary.log1p, np.log1p),
        (elementary.softplus, lambda x: np.logaddexp(0, x)),
        (elementary.sigmoid, lambda x: np.exp(special.log_expit(x))),
    ],
)
def test_elementary_functions_match_numpy(function, reference):
    rng = np.random.default_rng(0)
    edges = [0, 1, 1 + 1e-12, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e308, 709.7, 710, -745]
    x = np.concatenate([edges, rng.normal(size=3000) * 10.0 ** rng.integers(-8, 4, 3000)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(list(map(function, x)), reference(x), rtol=2e-15, atol=1e-307)


PICK = """
import numpy as np
from numba import njit
from vector import lanes_of, load, pick, store
@njit
def picked(table, index, size, out, lanes):
    store(out, 0, pick(table, 3, load(index, 0, lanes), size))
table, out = np.arange(100, dtype=np.float32), np.empty(16, np.float32)
for size in range(1, 66):
    index = np.random.default_rng(size).integers(size, size=16, dtype=np.int32)
    picked(table, index, size, out, lanes_of(16))
    assert (out == index + 3).all(), size
"""


@pytest.mark.parametrize("features", ["", "+avx2", "+avx512f"])
def test_look_ups_agree_on_every_vector_unit(features, tmp_path):
    if features not in llvmlite.binding.get_host_cpu_features().flatten():
        pytest.skip(f"This processor lacks {features}.")
    # Copies spare the new process the import of PyMC.
    (tmp_path / "pymc_strongrs" / "core").mkdir(parents=True)
    (tmp_path / "pymc_strongrs" / "__init__.py").touch()
    shutil.copy(compiling.__file__, tmp_path / "pymc_strongrs" / "core")
    shutil.copy(vector.__file__, tmp_path)
    target = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", PICK], cwd=tmp_path, env=target, check=True, timeout=300)


def test_an_edit_to_any_kernel_source_renews_the_cache(tmp_path):
    package = tmp_path / "pymc_strongrs"
    for folder in (package, package / "core", package / "kernels"):
        folder.mkdir()
        (folder / "__init__.py").touch()
    shutil.copy(compiling.__file__, package / "core")
    header = "from pymc_strongrs.core.compiling import helper, kernel\n"
    outer = "from .inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    (package / "kernels" / "outer.py").write_text(header + outer)
    script = (
        "from pymc_strongrs.kernels.outer import outer as f; print(f(), len(f.stats.cache_hits))"
    )

    def run(value):
        inner = f"@helper\ndef inner():\n    return {value}\n"
        (package / "kernels" / "inner.py").write_text(header + inner)
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
