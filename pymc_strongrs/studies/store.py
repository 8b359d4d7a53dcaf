"""A study on disk: one netCDF file, replaced whole at each save.

A save is slow next to an instance, so those that finish in between go to a journal beside the
file, as one line of JSON each. A line carries a digest of the file that it continues.
"""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from pymc_strongrs.statistics.trace import is_study
from pymc_strongrs.studies.recipe import Instance, Record

FILE_NAME = "study.nc"  # for a store that is given as a directory
REST = 20  # the time between saves, in units of the time that one takes


class Store:
    """The file of a study. Nothing is written until `save` is called.

    Attributes
    ----------
    saved : DataTree or None
        What the file held at first.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir():
            if not (self.path / FILE_NAME).exists() and any(self.path.glob("[!.]*")):
                raise self.refusal("is a directory that holds other files")
            self.path /= FILE_NAME
        self.saved = self._read() if self.path.exists() and self.path.stat().st_size else None
        self._journal = self.path.with_name(f".{self.path.name}.journal")
        self._due, self._digest = 0.0, ""

    def refusal(self, reason: str) -> ValueError:
        """Return the error for a store that cannot be used."""
        return ValueError(f"The store {self.path} {reason}. It is unchanged; choose another path.")

    def _read(self) -> xr.DataTree:
        try:
            with xr.open_datatree(self.path, engine="h5netcdf") as tree:
                if is_study(tree):
                    # An old encoding would cast a grid that has since gained fractions.
                    return tree.load().map_over_datasets(xr.Dataset.drop_encoding)
        except OSError as error:
            raise self.refusal(f"cannot be read as a study ({error})") from error
        raise self.refusal("holds something other than a study")

    def check_settings(self, settings: dict[str, Any]) -> None:
        """Refuse a store that was made with other settings."""
        saved = settings if self.saved is None else json.loads(self.saved.attrs["settings"])
        if differences := [
            f"{name} = {saved.get(name)}, not {value}"
            for name, value in settings.items()
            if saved.get(name) != value
        ]:
            raise self.refusal(f"was made with {'; '.join(differences)}")

    def check_writable(self) -> None:
        """Fail now, and not after the first instance, if the file cannot be written."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path.parent, os.W_OK):
            raise self.refusal("is in a directory that cannot be written to")

    @property
    def due(self) -> bool:
        """Whether another save would keep saving to a small share of the time."""
        return time.monotonic() >= self._due

    def save(self, make_tree: Callable[[], xr.DataTree]) -> None:
        """Replace the file, so that a crash at any moment leaves the old study or the new."""
        started = time.monotonic()
        content = make_tree().to_netcdf(engine="h5netcdf")
        temporary = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}")
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(self.path)
        finally:
            temporary.unlink(missing_ok=True)
        self._journal.unlink(missing_ok=True)
        self._digest = hashlib.sha256(content).hexdigest()
        self._due = time.monotonic() + REST * (time.monotonic() - started)

    def append(self, instance: Instance, record: Record) -> None:
        """Add an instance to the journal of the latest save."""
        groups = {name: data.to_dict() for name, data in record.items()}
        with self._journal.open("a") as file:
            print(json.dumps([self._digest, instance, groups]), file=file)

    def journal(self) -> Iterator[tuple[Instance, Record]]:
        """Yield the instances that a killed run finished after its last save."""
        if not self._journal.exists():
            return
        current = hashlib.sha256(self.path.read_bytes()).hexdigest()
        for line in self._journal.read_bytes().splitlines():
            try:
                digest, instance, groups = json.loads(line)
            except ValueError:
                continue  # cut short by the kill
            if digest == current:
                record = {name: xr.Dataset.from_dict(data) for name, data in groups.items()}
                yield Instance(*instance), record
