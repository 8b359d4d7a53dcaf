"""Where a store lies, and how its file is encoded and replaced."""

import io
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import h5netcdf
import xarray as xr

FILE_NAME = "study.nc"  # for a store that is given as a directory


def refusal(path: Path, reason: str, remedy: str = "choose another path") -> ValueError:
    """Return the error for a store that cannot be used."""
    return ValueError(f"The store {path} {reason}. It is unchanged; {remedy}.")


def locate(store: str | os.PathLike) -> Path:
    """Return the file that ``store=`` names, the same through any symbolic link."""
    if not isinstance(store, str | os.PathLike):
        raise TypeError(f"store must be a path such as 'study.nc', got {store!r}.")
    name = os.fsdecode(store)
    path = Path(name).expanduser().resolve()
    if path.is_dir() or (os.path.basename(name) in ("", os.curdir) and not path.exists()):
        if not os.path.lexists(path / FILE_NAME) and any(path.glob("[!.]*")):
            raise refusal(path, "is a directory that holds other files")
        path = (path / FILE_NAME).resolve()
    if path.exists() and not path.is_file():
        raise refusal(path, "is not a regular file")
    return path


def beside(path: Path, suffix: str) -> Path:
    """Return a hidden file that belongs to a store."""
    return path.with_name(f".{path.name}.{suffix}")


def encode(tree: xr.DataTree) -> bytes:
    """Return a tree as netCDF.

    `DataTree.to_netcdf` would ask any default Dask client for a lock, which fails in memory.
    """
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        for node in tree.subtree:
            group = file if node.is_root else file.create_group(node.path)
            node.to_dataset(inherit=False).dump_to_store(xr.backends.H5NetCDFStore(group))
    return buffer.getvalue()


def decode(content: bytes) -> xr.DataTree:
    """Return the tree in a netCDF file."""
    with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
        # An old encoding would cast a grid that has since gained fractions.
        return tree.load().map_over_datasets(xr.Dataset.drop_encoding)


def copy_access(source: Path, target: Path) -> None:
    """Give a file the group and permissions of another, where the file system has them."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, -1, source.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def replace(path: Path, content: bytes) -> None:
    """Write a file so that a crash at any moment leaves the old content or the new."""
    temporary = beside(path, "partial")
    try:
        with temporary.open("wb") as file:
            copy_access(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Remove the temporary files of killed saves. Format 1 gave them 32 random hex digits."""
    pattern = re.escape(beside(path, "").name) + "(partial|[0-9a-f]{32})"
    for file in path.parent.glob(".*"):
        if re.fullmatch(pattern, file.name):
            with suppress(OSError):
                file.unlink()
