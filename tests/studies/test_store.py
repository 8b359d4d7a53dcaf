import shutil
from pathlib import Path

import pytest
import xarray as xr
from xarray.testing import assert_allclose, assert_identical

import pymc_strongrs as srs
from pymc_strongrs.studies.ledger import Ledger
from pymc_strongrs.studies.store import Store
from pymc_strongrs.studies.summary import summarize
from tests.studies.common import Counting, quick_study, wigner

VERSION_1 = Path(__file__).with_name("version_1.nc")  # quick_study(), in the first format


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    xr.Dataset(attrs={"study_format": 2}).to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="Upgrade" if name == "newer.nc" else "unchanged"):
        quick_study(store=tmp_path / name)
    assert contents(tmp_path) == before


def test_a_failing_instance_is_named_and_the_others_are_kept(finished, tmp_path):
    seed = int(xr.load_datatree(finished)["instances/sampler"]["seed"][1, 2])

    def build(n, random_seed):
        return 1 / 0 if random_seed == seed else wigner(n, random_seed)

    with pytest.raises(ZeroDivisionError, match="instance 2 at n=9"):
        quick_study(build, store=tmp_path)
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
    assert not list(Store(tmp_path / "other.nc").journal())

    assert_identical(quick_study(store=store, executor=Counting(runs)), xr.load_datatree(finished))
    assert len(runs) == 1
    assert not journal.exists()


def test_version_1_still_opens_and_resumes(tmp_path):
    saved = xr.load_datatree(VERSION_1)
    assert srs.fds(saved)["residual"].dims == ("n", "function", "channel")
    assert srs.diagnose(saved).cause == srs.diagnose(quick_study()).cause
    instances = {name: node.to_dataset() for name, node in saved["instances"].children.items()}
    assert_allclose(summarize(instances, 5)["summary"], saved["summary"].to_dataset())

    extended = quick_study(instances=4, store=shutil.copy(VERSION_1, tmp_path))
    kept = extended["instances/overlaps"].to_dataset().isel(instance=slice(3))
    assert_identical(kept, instances["overlaps"])


@pytest.mark.parametrize("perturb", [False, {"epsilon": 0, "s": 0}])
def test_a_study_without_side_channels_can_be_stored(perturb, tmp_path):
    result = quick_study(sizes=6, instances=2, perturb=perturb, store=tmp_path / "new" / "store")
    assert result["summary"]["total_var"].notnull().all()
    assert_identical(result, xr.load_datatree(tmp_path / "new" / "store"))
