"""Read what a trace holds beside its signal."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from pymc_strongrs.statistics.actions import Repertoire
from pymc_strongrs.statistics.symmetry import Symmetry
from pymc_strongrs.statistics.trace import SAMPLE_DIMS, Signal, Trace, restore_sample_dims

LOG_DENSITIES = ("lp", "logp")
UNALIGNED_LP = "lp_unaligned"  # Their name once `align` has moved draws to another density.


def read_group(idata: Trace, name: str) -> xr.Dataset:
    """Give a group of the trace, which is empty if the trace lacks it."""
    if isinstance(idata, xr.DataTree) and name in idata.children:
        return restore_sample_dims(idata.children[name].to_dataset())
    return xr.Dataset()


def log_density(group: xr.Dataset, current: bool = False) -> np.ndarray | None:
    """Give the log-density as sampled; if ``current``, only if aligning has not changed it."""
    for name in LOG_DENSITIES if current else (*LOG_DENSITIES, UNALIGNED_LP):
        if name in group:
            return group[name].transpose(*SAMPLE_DIMS, ...).values
    return None


def sampled_names(group: xr.Dataset) -> list[str]:
    """Give the variables that hold numbers for each draw."""
    return [
        name
        for name, x in group.items()
        if isinstance(name, str) and set(SAMPLE_DIMS) <= set(x.dims)
        if x.size and x.dtype.kind in "biuf"
    ]


def other_variables(group: xr.Dataset, signal: Signal) -> dict[str, np.ndarray]:
    """Give the posterior's variables beside the signal, as a group has them: (chain, draw, ...)."""
    return {
        name: group[name]
        .transpose(*signal.posterior[name].transpose(*SAMPLE_DIMS, ...).dims)
        .values
        for name in sampled_names(signal.posterior)
        if name != signal.name and name in group
    }


def signal_repertoire(
    signal: Signal, symmetry: Symmetry, label_dims: str | Iterable[str] | None = None
) -> Repertoire:
    """Give the actions to try on the other variables, and check ``label_dims``."""
    posterior = signal.posterior
    repertoire = Repertoire(
        symmetry,
        n_sites=signal.draws[0, 0].size,
        dims={
            name: [dim for dim in posterior[name].dims if dim not in SAMPLE_DIMS]
            for name in sampled_names(posterior)
        },
        site_dims=signal.draws.dims,
        label_dims=None,
    )
    if label_dims is None:
        return repertoire
    dims = [label_dims] if isinstance(label_dims, str) else list(label_dims)
    possible = [dim for dim, n in posterior.sizes.items() if repertoire.slots(dim, n) is not None]
    if unknown := [dim for dim in dims if dim not in possible]:
        raise ValueError(
            f"{unknown} cannot index the {symmetry.n_labels} labels. Choose `label_dims` among "
            f"{possible}."
        )
    return replace(repertoire, label_dims=dims)
