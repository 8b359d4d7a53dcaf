"""The machine: its memory, its cores and its terminal.

A container or a batch job sees the whole host but may use only part of it, as set by its control
groups. loky and Dask read the outermost group only, which misses the limits of Slurm and systemd.
"""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import loky
import psutil
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
UNCHECKED_BYTES = 2**26  # So little is not worth reading the limits for.

# In cgroup v2 and v1: the files of the limit and of the use, and the prefix in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise `MemoryError`, before any work, if ``size`` bytes are more than is available."""
    if size > UNCHECKED_BYTES and size > (available := min(free_memory(), _free_address_space())):
        raise MemoryError(
            f"{what} would need {size / 1e9:,.2f} GB, and {available / 1e9:,.2f} GB is available. "
            f"{remedy}"
        )


def free_memory() -> float:
    """Return the bytes that this process and its children can still take between them."""
    free = float(psutil.virtual_memory().available)
    for group in _cgroups("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            if (limit := _number(_words(group / limit_file))) is not None:
                words = _words(group / "memory.stat")
                stat = dict(zip(words[::2], words[1::2], strict=False))
                # Cached files count as used, but give way.
                cache = sum(int(stat.get(f"{prefix}{x}_file", 0)) for x in ("active", "inactive"))
                used = (_number(_words(group / use_file)) or 0) - cache
                free = min(free, limit - max(used, 0))
    return max(free, 0)


def _free_address_space() -> float:
    """Return the bytes that ``ulimit -v`` and ``ulimit -d`` leave to this process."""
    process, free = psutil.Process(), math.inf
    if hasattr(process, "rlimit"):
        memory = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, memory.vms), (psutil.RLIMIT_DATA, memory.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - used)
    return max(free, 0)


def available_cores() -> int:
    """Return the number of cores that this process may use, by affinity and by quota."""
    cores = loky.cpu_count()
    for group in _cgroups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if (quota := _number(words)) and (period := _number(words[1:])):
            cores = min(cores, math.ceil(quota / period))
    return cores


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's control group and of those that contain it."""
    for line in _text(OWN_CGROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names no controllers
            root = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
            own = PurePosixPath(name.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _number(words: list[str]) -> int | None:
    """Read the first word. "max", -1 and a missing file all mean that there is no limit."""
    return int(words[0]) if words and words[0].isdigit() else None


def progress_bar(visible: bool) -> Progress:
    """Return a progress bar, to be used as a context manager."""
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not visible)
