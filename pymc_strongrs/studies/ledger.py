"""All that is known of a study, from its store and from this run."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from pymc_strongrs.statistics.trace import STUDY_FORMAT_VERSION
from pymc_strongrs.studies.checksums import FEATURES, check_seeding, matches, probe
from pymc_strongrs.studies.recipe import Instance, Recipe, Record
from pymc_strongrs.studies.records import Axes, Records, cells
from pymc_strongrs.studies.store import Store
from pymc_strongrs.studies.summary import summarize


class Ledger:
    """The instances that were asked for, together with any others that the store holds.

    Making one builds a model in each cell, so a bad argument or store fails before any sampling.
    """

    def __init__(self, recipe: Recipe, axes: Axes, store: Store | None) -> None:
        self.recipe, self.axes, self._store, self._unsaved = recipe, axes, store, False
        self.settings = recipe.settings() | {"grid": list(axes)[1:-1]}
        check_seeding(recipe, cells(axes)[0])
        if store is not None:
            store.check_settings(self.settings)
        saved = None if store is None else store.saved
        self.records = Records(axes, {}) if saved is None else _extended(saved, axes)

        coords: dict[str, Any] = {**_cell_axes(self.records.axes), "feature": FEATURES}
        self.fingerprints = xr.DataArray(np.nan, coords, list(coords)).copy()
        for cell in cells(axes):
            self.fingerprints.loc[cell] = probe(recipe, cell)
        if store is not None and saved is not None:
            self._check_model(store, saved["fingerprint"]["value"].reindex(coords))
            for instance, record in store.journal():
                self.records.add(instance, record)
                self._unsaved = True
        if store is not None and any(self.missing()):
            store.check_writable()

    def missing(self) -> Iterator[Instance]:
        """Yield the instances that were asked for and are still to run."""
        return self.records.missing(self.axes)

    def add(self, instance: Instance, record: Record) -> None:
        """Enter a finished instance, and put it on disk at once."""
        self.records.add(instance, record)
        self._unsaved = True
        if self._store is not None and not self._store.due:
            self._store.append(instance, record)
        else:
            self.save()

    def save(self) -> None:
        """Bring the store's file up to date."""
        if self._store is not None and self._unsaved:
            self._store.save(self.tree)
            self._unsaved = False

    def _check_model(self, store: Store, saved: xr.DataArray) -> None:
        """Compare the cells in common, or else the store's first, with what ``build`` makes now."""
        known = [cell for cell in cells(self.records.axes) if saved.loc[cell].notnull().all()]
        for cell in [cell for cell in cells(self.axes) if cell in known] or known[:1]:
            if self.fingerprints.loc[cell].isnull().all():
                self.fingerprints.loc[cell] = probe(self.recipe, cell)
            if not matches(self.fingerprints.loc[cell], saved.loc[cell]):
                raise store.refusal(f"was made with another model: {Instance(cell, 0)} differs")
        self.fingerprints = saved.fillna(self.fingerprints)

    def tree(self, axes: Axes | None = None) -> xr.DataTree:
        """Return the result over some axes; by default over all, as the store keeps it."""
        records = self.records if axes is None else Records(axes, self.records.groups)
        instances = records.finished()
        evidence = instances.pop("evidence")
        fingerprints = self.fingerprints.sel(_cell_axes(records.axes))
        attrs = {
            "study_format": STUDY_FORMAT_VERSION,
            "random_seed": self.recipe.random_seed,
            "settings": json.dumps(self.settings),
        }
        return xr.DataTree.from_dict(
            {
                "/": xr.Dataset(attrs=attrs),
                **summarize(instances, self.recipe.group_size),
                "evidence": evidence,
                **{f"instances/{name}": data for name, data in instances.items()},
                "fingerprint": fingerprints.to_dataset(name="value"),
            }
        )


def _cell_axes(axes: Axes) -> Axes:
    return {name: values for name, values in axes.items() if name != "instance"}


def _extended(saved: xr.DataTree, axes: Axes) -> Records:
    """Return a store's instances in a records that also has room for some axes."""
    nodes = {**saved["instances"].children, "evidence": saved.children["evidence"]}
    groups = {name: node.to_dataset() for name, node in nodes.items()}
    union = {
        name: sorted({*values, *groups["sampler"][name].values.tolist()})
        for name, values in axes.items()
    }
    return Records(union, groups)
