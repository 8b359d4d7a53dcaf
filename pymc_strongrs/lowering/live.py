"""Numbers that follow the variables which other steps move.

Lowering computes with `lift`. On fixed data that is a plain call. Where a `Live` input is
involved the call is also recorded, so a refresh repeats the arithmetic and none of the analysis.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_clock = itertools.count()

type Known = Any  # an array that no site affects, plain or `Live`


class Unsupported(Exception):
    """A computation has none of the shapes that the fast routes need; the message says why."""


class Live:
    """A recorded call and its latest result. An input has no function."""

    __slots__ = ("arguments", "function", "time", "value")

    def __init__(self, value: Any, function: Callable | None = None, arguments: tuple = ()) -> None:
        self.value, self.function, self.arguments = value, function, arguments
        self.time = next(_clock)


def current(known: Known) -> Any:
    """Return the present value."""
    return known.value if type(known) is Live else known


def is_live(*known: Known) -> bool:
    """Tell whether any argument can change."""
    return any(type(item) is Live for item in known)


def lift(function: Callable, *arguments: Known) -> Known:
    """Call a function, and record the call if an argument can change."""
    value = function(*map(current, arguments))
    return Live(value, function, arguments) if is_live(*arguments) else value


def fixed(known: Known, purpose: str) -> Any:
    """Return a value on which the structure of a term depends."""
    if is_live(known):
        raise Unsupported(f"{purpose} depends on a variable outside this step")
    return known


class Guards(list):
    """Facts that lowering relied on, and that a refresh must confirm."""

    def hold(self, test: Callable, *arguments: Known) -> bool:
        """Run a test; if it passes, require it from now on."""
        result = lift(test, *arguments)
        if is_live(result) and result.value:
            self.append(result)
        return bool(current(result))


class Recording:
    """The calls behind some results, in an order in which they can be repeated."""

    def __init__(self, results: Iterable[Known], guards: Guards) -> None:
        found, pending = set(), [*results, *guards]
        while pending:
            item = pending.pop()
            if type(item) is Live and item not in found:
                found.add(item)
                pending.extend(item.arguments)
        self.inputs = {item for item in found if item.function is None}
        guarded = set(guards)
        self._calls = [
            (call, call in guarded) for call in sorted(found - self.inputs, key=lambda c: c.time)
        ]

    def replay(self) -> bool:
        """Recompute from the inputs' new values. Stop and return False if a guard fails."""
        with np.errstate(all="ignore"):
            for call, is_guard in self._calls:
                call.value = call.function(*map(current, call.arguments))  # type: ignore[misc]
                if is_guard and not call.value:
                    return False
        return True
