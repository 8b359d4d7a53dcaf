"""The statistics of a study's instances, filled in as they arrive."""

import itertools
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import xarray as xr

from pymc_strongrs.studies.recipe import Cell, Instance, Record

#: The values of ``n``, of each swept parameter and, last, of ``instance``.
type Axes = dict[str, list]


def cells(axes: Axes) -> list[Cell]:
    """Return every combination of a size and the swept parameters."""
    names = [name for name in axes if name != "instance"]
    combinations = itertools.product(*(axes[name] for name in names))
    return [dict(zip(names, values, strict=True)) for values in combinations]


class Records:
    """Datasets over the axes of a study, by group. An instance that is still to run is NaN."""

    def __init__(self, axes: Axes, groups: Mapping[str, xr.Dataset]) -> None:
        self.axes = axes
        self.groups = {name: data.reindex(axes).copy(deep=True) for name, data in groups.items()}

    def make_room(self, record: Record) -> None:
        """Add, as NaN for every instance, the groups, fields and labels that only a record has."""
        shape = tuple(map(len, self.axes.values()))
        for name, data in record.items():
            group = self.groups[name] if name in self.groups else xr.Dataset(coords=self.axes)
            for dim in _relabelled(group, data):
                labels = group.indexes[dim].union(data.indexes[dim], sort=False)
                group = group.reindex({dim: np.array(labels.tolist())}).copy(deep=True)
            if new := {key: x.variable for key, x in data.coords.items() if key not in group}:
                group = group.assign_coords(new)
            for field in [field for field in data.data_vars if field not in group]:
                dims = data.variables[field].dims
                inner = tuple(group.sizes.get(dim, data.sizes[dim]) for dim in dims)
                group[field] = (*self.axes, *dims), np.full(shape + inner, np.nan)
            self.groups[name] = group

    def add(self, instance: Instance, record: Record) -> None:
        """Enter the statistics of one instance."""
        self.make_room(record)
        place = self._place(instance)
        # The sampler's seed marks an instance as done, so it is written last of all.
        for name in sorted(record, key=lambda name: name == "sampler"):
            group, data = self.groups[name], record[name]
            if dims := _relabelled(group, data):
                data = data.reindex({dim: group.indexes[dim] for dim in dims})
            for field in sorted(data.data_vars, key=lambda field: field == "seed"):
                group.variables[field].values[place] = data.variables[field].values

    def forget(self, cell: Cell) -> None:
        """Remove a cell's instances, and with the last of them the layout that they had."""
        for group in self.groups.values():
            for values in group.data_vars.values():
                values.loc[cell] = np.nan
        if not self.done.any():
            self.groups = {}

    def started(self) -> list[Cell]:
        """Return the cells that have a finished instance."""
        counts = self.done.sum(axis=-1).ravel()
        return [cell for cell, count in zip(cells(self.axes), counts, strict=True) if count]

    @property
    def done(self) -> np.ndarray:
        """Whether each instance has been entered."""
        if "seed" in self.groups.get("sampler", ()):
            return self.groups["sampler"]["seed"].notnull().values
        return np.zeros(tuple(map(len, self.axes.values())), bool)

    def missing(self, axes: Axes) -> Iterator[Instance]:
        """Yield the instances of some axes that are still to run, all cells advancing together."""
        done = self.done
        for number, cell in itertools.product(axes["instance"], cells(axes)):
            if not done[self._place(instance := Instance(cell, number))]:
                yield instance

    def finished(self) -> dict[str, xr.Dataset]:
        """Return the groups, without what Ctrl-C may have left of an instance half entered."""
        done = xr.DataArray(self.done, dims=list(self.axes))
        return {name: data.where(done) for name, data in self.groups.items()}

    def _place(self, instance: Instance) -> tuple[int, ...]:
        cell = (self.axes[name].index(value) for name, value in instance.cell.items())
        return *cell, instance.number


def _relabelled(group: xr.Dataset, data: xr.Dataset) -> list[Hashable]:
    """Return the dimensions along which a group and an instance have different labels."""
    own = group.indexes
    return [dim for dim, index in data.indexes.items() if dim in own and not index.equals(own[dim])]
