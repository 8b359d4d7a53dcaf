"""The statistics of a study's instances, filled in as they arrive."""

import itertools
from collections.abc import Iterator, Mapping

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

    def add(self, instance: Instance, record: Record) -> None:
        """Enter the statistics of one instance."""
        shape, place = tuple(map(len, self.axes.values())), self._place(instance)
        # The sampler's seed marks an instance as done, so it is written last of all.
        for name in sorted(record, key=lambda name: name == "sampler"):
            if name not in self.groups:
                self.groups[name] = xr.Dataset(coords={**self.axes, **record[name].coords})
            group = self.groups[name]
            for field in sorted(record[name].data_vars, key=lambda field: field == "seed"):
                value = record[name].variables[field]
                if field not in group:
                    group[field] = (*self.axes, *value.dims), np.full(shape + value.shape, np.nan)
                group.variables[field].values[place] = value.values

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
