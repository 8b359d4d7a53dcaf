"""A study on disk: one netCDF file, replaced whole at each save, by one study at a time.

A save is slow next to an instance, so instances go first to a journal beside the file, as one
line of JSON each. A line carries a digest of the file that it continues.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import filelock
import xarray as xr

from pymc_strongrs.statistics.trace import is_study
from pymc_strongrs.studies import files
from pymc_strongrs.studies.recipe import Instance, Record

REST = 20  # the time between saves, in units of the time that one takes
LOCK_MODE = 0o666  # so that a colleague can take over the lock of a killed study


class Store:
    """The file of a study, locked and read on entering a ``with`` block.

    One that is busy or read-only can still be read: only `check_writable` refuses it.

    Attributes
    ----------
    saved : DataTree or None
        What the file held at first.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = files.locate(path)
        self.saved: xr.DataTree | None = None
        self._journal = files.beside(self.path, "journal")
        # The system releases this lock when its process ends, however that happens.
        self._lock = filelock.FileLock(files.beside(self.path, "lock"), mode=LOCK_MODE)
        self._obstacle: ValueError | None = None
        self._digest = ""
        self._attempt = ""  # the digest of the latest save, which Ctrl-C may have cut short
        self._next_save: float | None = None

    def __enter__(self) -> Self:
        self._obstacle = self._claim()
        try:
            self.saved = self._read()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock.is_locked:
            # Removed while still held: filelock sees to a rival that had opened it already.
            with suppress(OSError):
                os.unlink(self._lock.lock_file)
            self._lock.release()

    def _claim(self) -> ValueError | None:
        """Take the lock, or return the reason why the store cannot be written."""
        if self.path.exists() and not os.access(self.path, os.W_OK):
            return self.refusal("is read-only")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            remedy = "repeat the call when that one has ended, or choose another path"
            return files.refusal(self.path, "is in use by another study", remedy)
        except OSError as error:
            return self.refusal(f"cannot be written to ({error})")
        return None

    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read(self) -> xr.DataTree | None:
        try:
            content = self._content()
            tree = files.decode(content) if content else None
        except (OSError, ValueError) as error:
            raise self.refusal(f"cannot be read as a study ({error})") from error
        if tree is not None and not (is_study(tree) and "instances" in tree.children):
            raise self.refusal("holds something other than a whole study")
        self._digest = _digest(content)
        return tree

    def refusal(self, reason: str) -> ValueError:
        """Return the error for a store that cannot be used."""
        return files.refusal(self.path, reason)

    def check_settings(self, settings: dict[str, Any]) -> None:
        """Refuse a store that was made with other settings. One that is newer than it was off."""
        if self.saved is None:
            return
        saved = json.loads(self.saved.attrs["settings"])
        if differences := [
            f"{name} = {saved.get(name)}, not {settings.get(name)}"
            for name in settings | saved
            if saved.get(name) != settings.get(name)
            and ((name in saved and name in settings) or saved.get(name) or settings.get(name))
        ]:
            raise self.refusal(f"was made with {'; '.join(differences)}")

    @property
    def writable(self) -> bool:
        """Whether this study holds the lock."""
        return self._lock.is_locked

    def check_writable(self) -> None:
        """Fail now, and not after the first instance, if the file cannot be written."""
        if self._obstacle is not None:
            raise self._obstacle

    def tidy(self) -> None:
        """Remove what a kill has left that holds no work."""
        if self.writable:
            files.remove_leftovers(self.path)
            if not any(self.journal()):
                self._journal.unlink(missing_ok=True)

    @property
    def due(self) -> bool:
        """Whether another save would keep saving to a small share of the time."""
        return self._next_save is None or time.monotonic() >= self._next_save

    def save(self, make_tree: Callable[[], xr.DataTree]) -> None:
        """Replace the file, and so empty the journal."""
        started = time.monotonic()
        content, present = files.encode(make_tree()), self._content()
        # Not every writer takes the lock, and some network file systems lock on one host only.
        if present and _digest(present) not in (self._digest, self._attempt):
            raise self.refusal("was written by another program while this study ran")
        self._attempt = _digest(content)
        with self._writing():
            files.replace(self.path, content)
        self._digest = self._attempt
        self._journal.unlink(missing_ok=True)
        self._next_save = time.monotonic() + REST * (time.monotonic() - started)

    def append(self, instance: Instance, record: Record) -> None:
        """Add an instance to the journal, once a save has given the file this study's axes."""
        if self._next_save is None:
            return
        groups = {name: data.to_dict() for name, data in record.items()}
        with self._writing(), self._journal.open("a") as file:
            if not file.tell():
                files.copy_access(self.path, self._journal)
            print(json.dumps([self._digest, instance, groups]), file=file)

    def journal(self) -> Iterator[tuple[Instance, Record]]:
        """Yield the instances that a killed run finished after its last save."""
        try:
            lines = self._journal.read_bytes().splitlines()
        except FileNotFoundError:
            return
        for line in lines:
            try:
                digest, instance, groups = json.loads(line)
            except ValueError:
                continue  # cut short by a kill or a full disk
            if digest == self._digest:
                record = {name: xr.Dataset.from_dict(data) for name, data in groups.items()}
                yield Instance(*instance), record

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.add_note(
                f"The store {self.path} could not be written. It keeps what it held: repeat the "
                "call when there is room."
            )
            raise


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
