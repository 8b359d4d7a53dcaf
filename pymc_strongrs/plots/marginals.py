"""The sites' magnetisations: their law zeta, and their calibration against the truth."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from arviz_plots import PlotCollection

from pymc_strongrs.plots.curves import Curves
from pymc_strongrs.plots.scaling import Coords, select
from pymc_strongrs.statistics import read_signal
from pymc_strongrs.statistics.trace import Trace, is_study, study_group
from pymc_strongrs.studies.marginals import calibration, zeta


def plot_zeta(
    idata: Trace,
    var_name: str | None = None,
    *,
    prediction: xr.Dataset | None = None,
    coords: Coords = None,
    backend: str | None = None,
    visuals: Mapping[str, Any] | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot zeta of Corollaries 2.3 and 2.7: the density over sites of the posterior mean spin.

    Parameters
    ----------
    idata : DataTree
        A result of `study`, or a trace. A trace's band is the error of counting its sites.
    var_name : str, optional
        The signal of a trace.
    prediction : Dataset, optional
        From `theory`, drawn as a dashed line.
    coords, backend, visuals, **pc_kwargs
        As in `plot_variances`.

    Returns
    -------
    PlotCollection

    Examples
    --------
    >>> from pymc_strongrs import models, perturb, sample_replicas, theory
    >>> model = perturb(models.spiked_wigner(100, snr=2.0))
    >>> idata = sample_replicas(model, progressbar=False)
    >>> plots = plot_zeta(idata, prediction=theory.spiked_wigner(2.0, n=100), backend="none")
    """
    if is_study(idata):
        data = study_group(idata, "zeta")
    else:
        replicas = read_signal(idata, var_name).replicas()
        data = zeta(replicas)
        width = 2 / data.sizes["magnetization"]
        data["density_mcse"] = (data["raw_density"] / (width * replicas.n_sites)) ** 0.5
    data = select(data, coords)
    curves = Curves(data["density"], "magnetization", "n", backend, visuals, **pc_kwargs)
    curves.band(data["density_mcse"])
    if prediction is not None:
        curves.overlay("prediction", prediction["zeta"], linestyle="C1")
    return curves.finish("magnetisation", "density over sites")


def plot_calibration(
    idata: Trace,
    var_name: str | None = None,
    *,
    coords: Coords = None,
    backend: str | None = None,
    visuals: Mapping[str, Any] | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot the mean true spin of sites against their posterior mean.

    By the Nishimori identity (2.33), a model that made its data lies on the diagonal. A flatter
    curve shows a posterior that is too sure.

    Parameters
    ----------
    idata : DataTree
        A result of `study`, or a trace with the truth. A trace's bars are those of independent
        two-valued sites.
    var_name : str, optional
        The signal of a trace.
    coords, backend, visuals, **pc_kwargs
        As in `plot_variances`.

    Returns
    -------
    PlotCollection

    Examples
    --------
    >>> from pymc_strongrs import models, perturb, sample_replicas
    >>> idata = sample_replicas(perturb(models.spiked_wigner(100, snr=2.0)), progressbar=False)
    >>> plots = plot_calibration(idata, backend="none")
    """
    if is_study(idata):
        data = study_group(idata, "calibration")
    else:
        replicas = read_signal(idata, var_name).replicas()
        sums = calibration(replicas)
        share = sums["share"].where(sums["share"] > 0)
        data = sums / share
        data["mcse"] = ((1 - data["predicted"] ** 2) / (share * replicas.n_sites)) ** 0.5
    data = select(data, coords)
    curves = Curves(data["observed"], "magnetization", "n", backend, visuals, **pc_kwargs)
    ends = xr.DataArray([-1, 1], {"magnetization": [-1, 1]})
    curves.line("reference", ends, alpha=0.3)
    curves.estimates(data["mcse"], x=data["predicted"])
    return curves.finish("posterior mean spin", "mean true spin")
