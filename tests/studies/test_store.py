import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import xarray as xr
from xarray.testing import assert_identical

from pymc_strongrs.studies import files
from pymc_strongrs.studies.ledger import Ledger
from pymc_strongrs.studies.store import Store
from tests.studies.common import Counting, contents, quick_study, wigner


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "store.nc"
    quick_study(store=path)
    return path


def test_extending_runs_only_what_is_missing(tmp_path):
    quick_study(sizes=9, instances=2, grid={"snr": [2]}, store=tmp_path)
    runs, wider = [], {"grid": {"snr": [0.5, 2]}, "instances": 3}
    extended = quick_study(**wider, store=tmp_path, executor=Counting(runs))
    assert len(runs) == 10
    assert_identical(extended, quick_study(**wider))
    assert_identical(extended, xr.load_datatree(tmp_path / "study.nc"))

    before, narrower = contents(tmp_path), {"grid": {"snr": [0.5]}, "instances": 2, "sizes": 6}
    assert_identical(quick_study(**narrower, store=tmp_path), quick_study(**narrower))
    assert contents(tmp_path) == before


def mismatched(n, random_seed):
    """Give the same truth and data as `wigner`, under another likelihood."""
    model = wigner(n, random_seed)
    model["snr"].set_value(1.501)
    return model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random_seed": 2}, "random_seed = 1, not 2"),
        ({"draws": 5}, "'draws': 4"),
        ({"perturb": False}, "perturb"),
        ({"grid": {"snr": [1.5]}}, "grid"),
        ({"functions": {"R12": lambda a, b: (a * b).mean(axis=-1) ** 2}}, "functions"),
        ({"build": mismatched}, "another model"),
        ({"build": mismatched, "sizes": 7}, "another model"),
        ({"build": lambda n, random_seed: wigner(n, random_seed, min(1.5, 10 / n))}, "n=9"),
    ],
)
def test_a_store_of_another_study_is_refused(finished, options, message):
    before = contents(finished.parent)
    with pytest.raises(ValueError, match=message):
        quick_study(**options, instances=4, store=finished)
    assert contents(finished.parent) == before


@pytest.mark.parametrize("name", ["notes.txt", "trace.nc", "cut.nc", "newer.nc", "."])
def test_a_path_that_holds_something_else_is_refused(finished, tmp_path, name):
    (tmp_path / "notes.txt").write_text("Keep this.")
    (tmp_path / "cut.nc").write_bytes(finished.read_bytes()[:9999])
    xr.Dataset({"x": ("draw", [1.0])}).to_netcdf(tmp_path / "trace.nc", engine="h5netcdf")
    xr.Dataset(attrs={"study_format": 99}).to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="Upgrade" if name == "newer.nc" else "unchanged"):
        quick_study(store=tmp_path / name)
    assert contents(tmp_path) == before


def test_a_failing_instance_is_named_and_the_others_are_kept(finished, tmp_path):
    seed = int(xr.load_datatree(finished)["instances/sampler"]["seed"][1, 2])

    def build(n, random_seed):
        return 1 / 0 if random_seed == seed else wigner(n, random_seed)

    with pytest.raises(ZeroDivisionError, match="instance 2 at n=9") as caught:
        quick_study(build, store=tmp_path)
    assert_identical(caught.value.finished, xr.load_datatree(tmp_path / "study.nc"))
    assert xr.load_datatree(tmp_path / "study.nc")["summary"]["n_instances"].sum() == 5


def test_the_journal_continues_its_own_file_only(finished, tmp_path, monkeypatch):
    store, journal, runs = tmp_path / "store.nc", tmp_path / ".store.nc.journal", []
    with monkeypatch.context() as patch:  # as if killed just before the last save
        save = Ledger.save
        patch.setattr(Ledger, "save", lambda ledger: store.exists() or save(ledger))
        patch.setattr("pymc_strongrs.studies.store.REST", 1e9)
        quick_study(store=store)
    journal.write_bytes(journal.read_bytes()[:-50])
    shutil.copy(finished, tmp_path / "other.nc")
    shutil.copy(journal, tmp_path / ".other.nc.journal")
    with Store(tmp_path / "other.nc") as other:
        assert not list(other.journal())

    assert_identical(quick_study(store=store, executor=Counting(runs)), xr.load_datatree(finished))
    assert len(runs) == 1
    assert not journal.exists()


@pytest.mark.parametrize("perturb", [False, {"epsilon": 0, "s": 0}])
def test_a_study_without_side_channels_can_be_stored(perturb, tmp_path):
    result = quick_study(sizes=6, instances=2, perturb=perturb, store=f"{tmp_path}/a/b/")
    assert result["summary"]["total_var"].notnull().all()
    assert_identical(result, xr.load_datatree(tmp_path / "a/b/study.nc"))


class Named:
    def __fspath__(self):
        return "~/like/"


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("~/a/b/", "a/b/study.nc"),
        ("dotted.nc/", "dotted.nc/study.nc"),
        ("new/.", "new/study.nc"),
        (Named(), "like/study.nc"),
        (Path("a/plain"), "a/plain"),
        ("file/", "file"),
        ("link", "file"),
        ("folder", "file"),
    ],
)
def test_where_a_store_lies(tmp_path, monkeypatch, store, expected):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("folder").mkdir()
    for link in ("link", "folder/study.nc"):
        Path(link).symlink_to(tmp_path / "file")
    with Store(store) as opened:
        opened.save(lambda: xr.DataTree(xr.Dataset({"x": 7})))
    assert not (tmp_path / expected).is_symlink()
    assert xr.load_dataset(tmp_path / expected)["x"] == 7
    assert not list(tmp_path.rglob(".*"))


def test_a_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        quick_study(store=tmp_path / "pipe")


@pytest.fixture
def store(finished, tmp_path):
    return Path(shutil.copy(finished, tmp_path))


def test_a_busy_store_can_be_read_and_not_extended(store, tmp_path):
    (tmp_path / "link.nc").symlink_to(store)
    with Store(store):
        (tmp_path / ".store.nc.partial").write_text("A save is under way.")
        before = contents(tmp_path)
        with pytest.raises(ValueError, match="in use by another study"):
            quick_study(sizes=7, store=tmp_path / "link.nc")
        assert_identical(quick_study(store=store), xr.load_datatree(store))
        assert contents(tmp_path) == before


def test_a_read_only_store_is_not_replaced(store, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != store)  # root may write anywhere
    with Store(store) as opened, pytest.raises(ValueError, match="read-only"):
        opened.check_writable()
    assert opened.saved is not None


def test_a_writer_that_took_no_lock_is_not_overwritten(store):
    with Store(store) as opened:
        store.write_bytes(b"Its work.")
        with pytest.raises(ValueError, match="another program"):
            opened.save(xr.DataTree)
    assert store.read_bytes() == b"Its work."


def test_a_setting_newer_than_the_store_must_be_off(store):
    with Store(store) as opened:
        settings = json.loads(opened.saved.attrs["settings"])
        opened.check_settings(settings | {"newer": {}})
        for change in ({"newer": {"on": 1}}, {"perturb": None}):
            with pytest.raises(ValueError, match=f"made with {next(iter(change))}"):
                opened.check_settings(settings | change)


def test_what_a_kill_leaves_is_removed_and_nothing_else(store, tmp_path):
    others = {".store.nc.backup", ".other.nc.partial", ".store.nc.partial.journal"}
    for name in others | {f".store.nc.{x}" for x in ("partial", "lock", "journal", "0f" * 16)}:
        (tmp_path / name).write_text("[")
    quick_study(store=store)
    assert {path.name for path in tmp_path.iterdir()} == others | {"store.nc"}


def test_a_full_disk_loses_no_instance_and_no_permissions(store, tmp_path, monkeypatch):
    room, real = ["for one save"], files.replace

    def replace(path, content):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()
        real(path, content)

    store.chmod(0o640)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="when there is room"):
        patch.setattr("pymc_strongrs.studies.store.REST", 0)
        patch.setattr(files, "replace", replace)
        quick_study(instances=4, store=store)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o640] * 2

    runs = []
    quick_study(instances=4, store=store, executor=Counting(runs))
    assert not runs
    assert xr.load_datatree(store)["summary"]["n_instances"].values.tolist() == [4, 4]
