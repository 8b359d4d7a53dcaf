"""Limits are read from control groups laid out here, and from those of a child process."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from pymc_strongrs.core import resources
from pymc_strongrs.studies.workers import default_workers

GB = 10**9
HOST_CORES, HOST_MEMORY = 64, 500 * GB
V1 = "5:cpu,cpuacct:{0}\n4:memory:{0}\n1:name=systemd:/other\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        if membership:
            (tmp_path / "own").write_text(membership)

    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("loky.cpu_count", lambda: HOST_CORES)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=HOST_MEMORY))
    return lay_out


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        (None, {}, HOST_MEMORY),
        ("0::/\n", {"memory.max": "max", "memory.current": GB}, HOST_MEMORY),
        ("0::/\n", {"memory.max": 4 * GB, "memory.current": GB}, 3 * GB),
        (
            "0::/\n",
            {
                "memory.max": 4 * GB,
                "memory.current": 4 * GB,
                "memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {2 * GB}",
            },
            3 * GB,
        ),
        (
            "0::/a job/step:0\n",
            {
                "a job/memory.max": 3 * GB,
                "a job/memory.current": GB,
                "a job/step:0/memory.max": 9 * GB,
                "other/memory.max": GB,
            },
            2 * GB,
        ),
        (V1.format("/"), {"memory/memory.limit_in_bytes": 2**63 - 4096}, HOST_MEMORY),
        (
            V1.format("/docker/unmounted"),
            {
                "memory/memory.limit_in_bytes": 4 * GB,
                "memory/memory.usage_in_bytes": 3 * GB,
                "memory/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}",
                "memory/other/memory.limit_in_bytes": GB,
            },
            2 * GB,
        ),
    ],
)
def test_memory_is_what_the_tightest_group_leaves(machine, membership, files, free):
    machine(membership, files)
    resources.require_memory(free, "It", "Ask for less.")
    with pytest.raises(MemoryError, match=f"{free / GB:.2f} GB is available. Ask for less"):
        resources.require_memory(free + 1, "It", "Ask for less.")


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (None, {}, HOST_CORES),
        ("0::/job\n", {"job/cpu.max": "max 100000"}, HOST_CORES),
        ("0::/job/step\n", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 1000"}, 3),
        ("0::/\n", {"cpu.max": "1000 100000"}, 1),
        (V1.format("/"), {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, HOST_CORES),
        (V1.format("/j"), {"cpu/j/cpu.cfs_quota_us": 4000, "cpu/j/cpu.cfs_period_us": 1000}, 4),
    ],
)
def test_cores_follow_the_quota(machine, membership, files, cores):
    machine(membership, files)
    assert resources.available_cores() == default_workers() == cores


@pytest.mark.parametrize(("limit", "workers"), [(2**31, 4), (1, 1)])
def test_a_study_starts_no_more_workers_than_fit(machine, limit, workers):
    machine("0::/\n", {"memory.max": limit})
    assert default_workers() == workers


LIMITED = """
import os, resource, runpy, sys, psutil
resources = runpy.run_path(sys.argv[1])  # without the seconds that importing PyMC takes
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(resources["available_cores"]())
kind, used = getattr(resource, sys.argv[2]), getattr(psutil.Process().memory_info(), sys.argv[3])
resource.setrlimit(kind, (used + 2**28, resource.getrlimit(kind)[1]))
resources["require_memory"](2**27, "Half", "")
resources["require_memory"](2**28 + 2**20, "More", "")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")
@pytest.mark.parametrize("limit", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_and_affinity_count(limit):
    command = [sys.executable, "-c", LIMITED, resources.__file__, *limit]
    child = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert child.stdout == "1\n"
    assert "MemoryError: More would need" in child.stderr
