"""Checks on the numbers that users pass."""

import math
import numbers


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return an integer argument, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_range(name: str, value: float, low: float = 0, high: float = math.inf) -> float:
    """Return a finite real argument within closed bounds, or say what is wrong with it."""
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and low <= value <= high):
        bounds = f"of at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, got {value!r}.")
    return float(value)
