"""Take in the record of an earlier release, which measured less or by other definitions."""

import logging

import numpy as np
import xarray as xr

from pymc_strongrs.statistics.evidence import Evidence
from pymc_strongrs.studies.checksums import has_mirror_symmetry
from pymc_strongrs.studies.recipe import Instance, Recipe, Record
from pymc_strongrs.studies.records import Records

_log = logging.getLogger(__name__)


def later_fields() -> Record:
    """Return a blank record with at least the fields and groups that format 1 lacks.

    List here whatever `measure` gains. An old store then has it, as NaN, before it is averaged.
    """
    return {"evidence": xr.Dataset(dict.fromkeys(Evidence._fields, np.nan))}


def supersede(records: Records, recipe: Recipe) -> dict[str, xr.Dataset]:
    """Remove from a record of format 1 the figures whose definitions have changed.

    Returns
    -------
    dict
        The groups as they were, by their path in the store; none if no figure was affected.
    """
    before = {name: data.copy(deep=True) for name, data in records.finished().items()}
    changes = set()
    for cell in records.started():
        model = recipe.model(Instance(cell, 0))
        # The draws also show a symmetry that moves other variables along with the signal.
        seen = recipe.perturb is None and before["evidence"]["sign_symmetry"].loc[cell].max() > 0
        if recipe.is_unordered(model):
            records.forget(cell)
            changes.add("The overlaps of labels have changed, so their instances are run again.")
        elif recipe.align is None and (seen or has_mirror_symmetry(model, recipe.var_name)):
            groups = records.groups
            for values in (
                groups["information"]["mmse"],
                *groups["zeta"].values(),
                *groups["calibration"].values(),
            ):
                values.loc[cell] = np.nan
            changes.add(
                "mmse, zeta and calibration are now taken up to a symmetry, so only new instances "
                "have them."
            )
    if not changes:
        return {}
    _log.warning(
        f"The store has format 1. {' '.join(sorted(changes))} Its old record is kept in the "
        "group 'superseded/format_1'."
    )
    return {f"/superseded/format_1/{name}": data for name, data in before.items()}
