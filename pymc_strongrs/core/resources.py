"""The machine: its memory, its cores and its terminal."""

import psutil
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise `MemoryError`, before any work, if ``size`` bytes are more than is available."""
    if size > 2**26 and size > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} would need {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is available. "
            f"{remedy}"
        )


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def progress_bar(visible: bool) -> Progress:
    """Return a progress bar, to be used as a context manager."""
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not visible)
