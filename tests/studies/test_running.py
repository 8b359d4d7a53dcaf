"""The same seed gives the same study, wherever and in whatever pieces it runs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pymc as pm
import pytest
import xarray as xr
from xarray.testing import assert_equal, assert_identical

import pymc_strongrs as srs
from pymc_strongrs.sampling.run import Run
from pymc_strongrs.studies.store import Store
from pymc_strongrs.studies.workers import run_on
from tests.studies.common import Counting, quick_study, wigner

TIMEOUT = 600  # seconds


two_groups = partial(quick_study, instances=3, group_size=2)


@pytest.fixture(scope="module")
def reference():
    return two_groups()


def overlaps(result):
    return result["instances/overlaps"].to_dataset()


def test_more_instances_sizes_or_grid_values_leave_the_others_unchanged():
    small = quick_study(sizes=9, instances=2, grid={"snr": [2]})
    large = quick_study(instances=3, grid={"snr": [2.0, 0.5]})
    assert overlaps(large)["mean"].dims == ("n", "snr", "instance", "order")
    assert_equal(overlaps(small), overlaps(large).sel(n=[9], snr=[2], instance=[0, 1]))
    assert len(np.unique(large["instances/sampler"]["seed"])) == 12


def test_groups_share_lambda(reference):
    for lambdas in reference["instances/side"]["gauss_lambda"].values:
        assert lambdas[0] == lambdas[1] != lambdas[2]


def test_an_instance_can_be_rebuilt_by_hand():
    options = {"epsilon": lambda n: 1 / n, "lambdas": [0.7, 0.3]}
    result = quick_study(sizes=8, instances=2, perturb=options, align=True)
    seed = int(result["instances/sampler"]["seed"][0, 1])
    model = srs.perturb(wigner(8, seed), epsilon=1 / 8, lambdas=[0.7, 0.3], random_seed=seed)
    idata = srs.sample_replicas(model, None, 4, 4, 4, controls=0, random_seed=seed)
    expected = srs.multioverlaps(srs.align(idata), orders=2)
    xr.testing.assert_allclose(overlaps(result).isel(n=0, instance=1, drop=True), expected)


def test_threads_and_processes_give_the_same_numbers(reference):
    with ThreadPoolExecutor(3) as threads:
        assert_identical(two_groups(executor=threads), reference)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        closure = lambda n, random_seed: wigner(n, random_seed)  # noqa: E731
        assert_identical(two_groups(closure, executor=processes), reference)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_numbers(reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    parent, marker = os.getpid(), tmp_path / "killed"
    fatal_seed = int(reference["instances/sampler"]["seed"][1, 2])

    def build(n, random_seed):
        if random_seed == fatal_seed and os.getpid() != parent and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return wigner(n, random_seed)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        # The client is the default one, with or without executor=.
        store = tmp_path / "store.nc"
        two_groups(instances=2, store=store)
        assert_identical(two_groups(build, executor=client, store=store), reference)
        assert_identical(xr.load_datatree(store), reference)
    assert marker.exists()


SCRIPT = """
import os, pathlib, sys, time
from pymc_strongrs.studies import workers
from tests.studies.common import quick_study, wigner

workers.PATIENCE, folder, parent = 0, pathlib.Path(sys.argv[1]), os.getpid()

def build(n, random_seed):
    if os.getpid() != parent:
        (folder / f"{os.getpid()}-{random_seed}.started").touch()
        if len(list(folder.glob("*.started"))) > 3:
            time.sleep(600)
    return wigner(n, random_seed)

quick_study(build, instances=4, cores=2, random_seed=None, store=folder / "store.nc")
"""


def test_a_killed_script_resumes_and_leaves_no_workers(tmp_path):
    script, store = tmp_path / "no_main_guard.py", tmp_path / "store.nc"
    script.write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}

    def on_disk():
        journal = tmp_path / ".store.nc.journal"
        lines = journal.read_text().count("\n") if journal.exists() else 0
        return lines + int(xr.load_datatree(store)["summary"]["n_instances"].sum())

    deadline = time.monotonic() + TIMEOUT
    with subprocess.Popen([sys.executable, script, tmp_path], env=environment) as process:
        try:
            while len(list(tmp_path.glob("*.started"))) < 4 or on_disk() < 3:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            with pytest.raises(ValueError, match="in use by another study"):
                quick_study(sizes=7, random_seed=None, store=store)
        finally:
            process.kill()
            process.wait(TIMEOUT)
    pids = {int(path.name.split("-")[0]) for path in tmp_path.glob("*.started")}
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.1)

    finished, runs = on_disk(), []
    resumed = quick_study(instances=4, random_seed=None, store=store, executor=Counting(runs))
    assert len(runs) <= 8 - min(finished, 3)
    assert_identical(resumed, quick_study(instances=4, random_seed=resumed.attrs["random_seed"]))
    assert_identical(resumed, xr.load_datatree(store))
    assert not list(tmp_path.glob(".*"))


FORKING = """
import os, signal, sys
from pymc_strongrs.studies.store import Store

with Store(sys.argv[1]):
    if os.fork() == 0:
        print("forked", flush=True)
        sys.stdin.read()
        os._exit(0)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_forked_worker_that_outlives_a_killed_study_holds_no_lock(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.wait(TIMEOUT) == -signal.SIGKILL
        finally:
            process.kill()  # or leaving the block would wait without end
        assert process.stdout.readline() == b"forked\n"
        with Store(tmp_path) as store:
            assert store.writable


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_hands_over_the_tasks_that_have_finished(error):
    futures = [Future() for _ in range(4)]
    executor = SimpleNamespace(submit=lambda function, task: futures[task])

    def fail():
        futures[2].set_result("finished meanwhile")
        raise error

    futures[0].set_result("first")
    results = run_on(executor, str, iter(range(4)))
    assert next(results) == (0, "first")
    futures[1].set_result(None)
    futures[1].result = fail
    assert next(results) == (2, "finished meanwhile")
    with pytest.raises(error):
        next(results)
    assert futures[3].cancelled()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_ctrl_c_returns_whole_instances_only(reference, monkeypatch, caplog):
    draw, calls = Run.draw, []

    def cut_short(run, draws, sweeps):
        """Act as the sampler does on Ctrl-C, in the fifth instance."""
        calls.append(draws)
        return draw(run, draws - (len(calls) == 5), sweeps)

    monkeypatch.setattr(Run, "draw", cut_short)
    result = two_groups()
    assert result["summary"]["n_instances"].values.tolist() == [2, 2]
    assert_equal(overlaps(result).dropna("instance"), overlaps(reference).isel(instance=[0, 1]))
    assert "2 instances to go" in caplog.text


@pytest.mark.filterwarnings("error")
def test_sampler_warnings_become_data(caplog):
    result = quick_study(tune=None, max_tune=1)
    assert (result["instances/sampler"]["capped"] == 1).all()
    assert (result["instances/sampler"]["warnings"] == 1).all()
    assert caplog.text.count("max_tune") == 1


def unplanted(n, random_seed):
    with pm.Model() as model:
        srs.Spin("s", shape=n)
    return model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"build": unplanted}, "planted"),
        ({"build": srs.models.spiked_wigner}, "functools.partial"),
        ({"build": lambda n, random_seed: wigner(n, 1)}, "same model for every"),
        ({"build": lambda n, random_seed: wigner(n, None)}, "two different models"),
        ({"sizes": []}, "sizes"),
        ({"instances": 1}, "instances"),
        ({"grid": {"snr": 2.0}}, "list of finite numbers"),
        ({"grid": {"snr": [1, -1]}}, "snr must be"),
        ({"grid": {"order": [2]}}, "another name"),
        ({"epsilon": 0.1}, "perturb="),
        ({"perturb": {"truth": "posterior"}}, "keys among"),
        ({"replicas": 2}, "at least 4"),
        ({"functions": "R21"}, "Unknown function"),
        ({"executor": 4}, "cores="),
    ],
)
def test_bad_arguments_fail_before_anything_is_written(options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        quick_study(**options, store=tmp_path / "store.nc")
    assert not any(tmp_path.iterdir())


def test_a_build_that_cannot_be_pickled_is_explained(monkeypatch):
    monkeypatch.setattr("pymc_strongrs.studies.workers.PATIENCE", 0)
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cores=1"):
        quick_study(lambda n, random_seed: lock and wigner(n, random_seed), cores=2)
