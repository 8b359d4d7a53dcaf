"""Arrays in which each element depends on a few sites.

An element lists its sites and points to a row of values, one for each assignment of those sites.
Indexing and reshaping move the lists and never touch the values, and elements that compute the
same function share a row: a lattice of any size has one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymc_strongrs.lowering.live import Known, Unsupported, current, is_live, lift

NO_SITE = -1
MAX_ASSIGNMENTS = 2**16
MAX_ENTRIES = 2**26


@dataclass(frozen=True, eq=False)
class Table:
    """Element e is ``values[state[sites[0][e]], state[sites[1][e]], ..., row[e]]``.

    ``sites`` and ``row`` broadcast to ``shape``. An element may name one site twice, or `NO_SITE`.
    """

    shape: tuple[int, ...]
    sites: tuple[np.ndarray, ...]
    row: np.ndarray
    values: Known

    @property
    def levels(self) -> tuple[int, ...]:
        """The number of values of each of an element's sites."""
        return current(self.values).shape[:-1]

    @property
    def rows(self) -> int:
        """The number of distinct functions."""
        return current(self.values).shape[-1]

    def moved(self, move: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> "Table":
        """Rearrange the elements with an indexing function whose result has ``shape``."""

        def follow(index: np.ndarray) -> np.ndarray:
            if index.size == 1:
                return index.reshape((1,) * len(shape))
            return compact(move(np.broadcast_to(index, self.shape)))

        return Table(shape, tuple(map(follow, self.sites)), follow(self.row), self.values)

    def flat(self, index: np.ndarray) -> np.ndarray:
        """Return ``row`` or one of ``sites`` with one entry for each element."""
        return np.broadcast_to(index, self.shape).ravel()

    def flattened(self) -> "Table":
        """Return the same elements in one row, with ``sites`` and ``row`` written out."""
        row = self.flat(self.row)
        return Table(row.shape, tuple(map(self.flat, self.sites)), row, self.values)

    def without_idle_sites(self) -> "Table":
        """Drop the sites that the values ignore, as the square of a spin ignores the spin."""
        if is_live(self.values):
            return self
        idle = [
            (self.values == self.values.take([0], slot)).all() for slot in range(len(self.sites))
        ]
        sites = tuple(own for own, ignored in zip(self.sites, idle, strict=True) if not ignored)
        values = self.values[tuple(0 if ignored else slice(None) for ignored in idle)]
        return Table(self.shape, sites, self.row, values)

    def is_local(self, axes: Sequence[int]) -> bool:
        """Tell whether the sites stay the same along the given axes."""
        return all(sites.shape[axis] == 1 for sites in self.sites for axis in axes)

    def expanded(self, core: Iterable[int]) -> Known:
        """Return the values with shape ``levels + row.shape``, written out along the core axes."""
        levels, row, core = self.levels, self.row, set(core)
        shape = tuple((self.shape if axis in core else row.shape)[axis] for axis in range(row.ndim))
        _check_size(levels, math.prod(shape), MAX_ASSIGNMENTS)
        return lift(lambda values: np.broadcast_to(values[..., row], levels + shape), self.values)

    def with_expanded(
        self, values: Known, sites: Sequence[np.ndarray], shape: tuple[int, ...]
    ) -> "Table":
        """Make a table from the result of an operation on `expanded`."""
        levels, own = self.levels, current(values).shape[len(self.sites) :]
        rows = lift(lambda array: array.reshape(*levels, -1), values)
        return Table(np.broadcast_shapes(shape, own), tuple(sites), _own_rows(own), rows)

    def used_values(self) -> Known:
        """Return the values of the rows that some element points to."""
        used = _renumber(self.row, self.rows)[0]
        return self.values if len(used) == self.rows else lift(np.take, self.values, used, -1)


def unbroadcast(array: Any) -> np.ndarray:
    """Undo `np.broadcast_to`."""
    array = np.asarray(array)
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def compact(index: np.ndarray) -> np.ndarray:
    """Shorten to length 1 every axis along which an array is constant."""
    index = unbroadcast(index)
    for axis, length in enumerate(index.shape):
        if length > 1:
            first = index.take([0], axis)
            if (first == index.take([-1], axis)).all() and (first == index).all():
                index = first
    return index


def _own_rows(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def _renumber(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes in use, and each entry's rank among them."""
    used = np.zeros(count, bool)
    used[codes] = True
    return np.flatnonzero(used), np.asarray((np.cumsum(used) - 1)[codes])


def as_table(known: Known | Table) -> Table:
    """View an array as a table without sites. Fixed small integers share rows."""
    if isinstance(known, Table):
        return known
    shape = np.shape(current(known))
    known = lift(unbroadcast, known)
    array = current(known)
    if not is_live(known) and array.size > 1 and array.flat[0] % 1 == 0:
        low, span = float(array.min()), float(array.max()) - float(array.min())
        if (
            span < array.size / 2
            and ((codes := (array - low).astype(np.intp)) + low == array).all()
        ):
            used, row = _renumber(codes, int(span) + 1)
            return Table(shape, (), compact(row), (used + low).astype(array.dtype))
    return Table(shape, (), _own_rows(array.shape), lift(np.ravel, known))


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return one is other or (one.shape == other.shape and bool((one == other).all()))


def merge_sites(tables: Sequence[Table]) -> tuple[list[np.ndarray], list[int], list[list[int]]]:
    """Return the tables' distinct site arrays, their levels, and each table's places among them."""
    sites: list[np.ndarray] = []
    levels: list[int] = []
    places: list[list[int]] = []
    for table in tables:
        places.append([])
        for own, count in zip(table.sites, table.levels, strict=True):
            matches = (
                place
                for place, other in enumerate(sites)
                if place not in places[-1] and levels[place] == count and _same(own, other)
            )
            places[-1].append(next(matches, len(sites)))
            if places[-1][-1] == len(sites):
                sites.append(own)
                levels.append(count)
    return sites, levels, places


def _merge_rows(tables: Sequence[Table]) -> tuple[np.ndarray, list[np.ndarray | None]]:
    """Return a row index that tells apart all that the tables do, and their own rows for it."""
    varied = [table for table in tables if table.rows != 1]
    if all(table.rows == varied[0].rows and _same(table.row, varied[0].row) for table in varied):
        return (varied or tables)[0].row, [None] * len(tables)
    shape = np.broadcast_shapes(*(table.row.shape for table in varied))
    size = math.prod(shape)
    row, count = np.zeros((1,) * len(shape), np.intp), 1
    for table in varied:
        if count * table.rows > size:
            row, count = _own_rows(shape), size
            break
        used, row = _renumber(row * table.rows + table.row, count * table.rows)
        count = len(used)
    picks: list[np.ndarray | None] = []
    for table in tables:
        pick = np.zeros(count if table.rows != 1 else 0, np.intp)
        if table.rows != 1:
            pick[row] = table.row
        unchanged = table.rows == 1 or (table.rows == count and _same(pick, np.arange(count)))
        picks.append(None if unchanged else pick)
    return row, picks


def _check_size(levels: Sequence[int], rows: int, limit: int) -> None:
    if math.prod(levels) > limit or math.prod(levels) * rows > MAX_ENTRIES:
        raise Unsupported(f"a table over {len(levels)} sites at a time would be too large")


def combine(function: Callable, inputs: Sequence[Any], limit: int = MAX_ASSIGNMENTS) -> Table:
    """Apply an elementwise function to tables and known arrays with equally many axes."""
    tables = [as_table(value) for value in inputs]
    sites, levels, places = merge_sites(tables)
    row, picks = _merge_rows(tables)
    rows = max(table.rows if p is None else len(p) for table, p in zip(tables, picks, strict=True))
    _check_size(levels, rows, limit)

    def aligned(table: Table, own: list[int], pick: np.ndarray | None) -> Known:
        values = table.values if pick is None else lift(np.take, table.values, pick, -1)
        if own == list(range(len(levels) - len(own), len(levels))):
            return values
        order = (*np.argsort(own), len(own))
        shape = [count if place in own else 1 for place, count in enumerate(levels)]
        return lift(lambda array: array.transpose(order).reshape(*shape, array.shape[-1]), values)

    values = lift(function, *map(aligned, tables, places, picks))
    if current(values).shape[:-1] != tuple(levels):
        values = lift(np.broadcast_to, values, (*levels, current(values).shape[-1]))
    shape = np.broadcast_shapes(*(table.shape for table in tables))
    return Table(shape, tuple(sites), row, values)


def concatenate(inputs: Sequence[Any]) -> Table:
    """Join the flattened elements of tables and known arrays."""
    tables = [as_table(value) for value in inputs]
    arity = max(len(table.sites) for table in tables)
    padded = [table.levels + (1,) * (arity - len(table.sites)) for table in tables]
    levels = np.max(padded, axis=0)
    _check_size(levels.tolist(), sum(table.rows for table in tables), MAX_ASSIGNMENTS)

    def join(*parts: np.ndarray) -> np.ndarray:
        # A short alphabet repeats its last value, which no state selects.
        widened = [
            part
            if own == tuple(levels)
            else part.reshape(*own, part.shape[-1])[
                np.ix_(*map(np.minimum, grid, np.subtract(own, 1)))
            ]
            for part, own in zip(parts, padded, strict=True)
        ]
        widened = [part.reshape(*levels, part.shape[-1]) for part in widened]
        return np.concatenate(widened, axis=-1)

    grid = [np.arange(count) for count in levels]
    offsets = np.cumsum([0] + [table.rows for table in tables])
    row = np.concatenate([t.flat(t.row) + at for t, at in zip(tables, offsets[:-1], strict=True)])
    sites = tuple(
        np.concatenate(
            [t.flat(t.sites[slot] if slot < len(t.sites) else np.array(NO_SITE)) for t in tables]
        )
        for slot in range(arity)
    )
    return Table(row.shape, sites, row, lift(join, *(table.values for table in tables)))


def look_up(array: Known | Table, position: Table) -> Table:
    """Take the elements of ``array`` at flat positions that depend on sites."""
    if not isinstance(array, Table):
        values = lift(lambda x, at: np.take(x, at, mode="clip"), array, position.values)
        return replace(position, values=values)
    if is_live(position.values):
        raise Unsupported("an index depends both on sites and on a variable outside this step")
    # One candidate for each assignment of the index's sites, which then chooses among them.
    count = math.prod(position.levels)
    _check_size((count,), math.prod(position.shape), 256)
    candidates = [
        array.moved(
            lambda index, at=at: np.take(index, at[position.row], mode="clip"),  # type: ignore[misc]
            position.shape,
        )
        for at in position.values.reshape(count, -1)
    ]
    row = np.zeros((1,) * len(position.shape), np.intp)
    chooser = replace(position, row=row, values=np.arange(count).reshape(*position.levels, 1))

    def choose(choice: np.ndarray, *options: np.ndarray) -> np.ndarray:
        return np.select([choice == option for option in range(count)], options, options[0])

    return combine(choose, [chooser, *candidates])
