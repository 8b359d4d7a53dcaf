"""The entry point, for a trace or a study."""

import xarray as xr

from pymc_strongrs.report.render import Report
from pymc_strongrs.report.study_checks import study_axes, study_checks
from pymc_strongrs.report.trace_checks import trace_checks
from pymc_strongrs.statistics import read_signal
from pymc_strongrs.statistics.evidence import Evidence, trace_evidence
from pymc_strongrs.statistics.trace import Trace, is_study
from pymc_strongrs.statistics.values import StatedSupport

THERMAL_SCOPE = (
    "Measured: thermal fluctuations only, that is, the spread within this one posterior. "
    "Concentration over disorder, from one data set to the next, needs study()."
)
DISORDER_SCOPE = (
    "Measured: concentration over disorder, that is, the spread from one data set to the next "
    "as well as within each posterior, at these sizes only."
)


def diagnose(
    idata: Trace, var_name: str | None = None, *, support: StatedSupport | None = None
) -> Report:
    """Tell whether a posterior is a single state and, if not, why and what to do.

    A model that matches its data has one state, in which distant sites fluctuate almost
    independently. Sound draws from it pass every check; docs/report.md explains each.

    Parameters
    ----------
    idata : DataTree or Dataset
        The result of `study`, or a trace of several chains. `sample_replicas` gives the most to
        go on, but a trace from `pm.sample` serves too.
    var_name, support
        As in `multioverlaps`. A study has settled both.

    Returns
    -------
    Report
        Print it. ``verdict`` is ``"consistent"``, ``"violated"`` if the posterior is at fault, or
        ``"inconclusive"`` if the draws are. ``cause`` says why, and ``checks`` has the figures.

    Examples
    --------
    >>> import pymc_strongrs as srs
    >>> model = srs.models.spiked_wigner(n=200, snr=3.0, random_seed=1)
    >>> idata = srs.sample_replicas(model, random_seed=2, progressbar=False)
    >>> report = diagnose(idata)
    >>> report.verdict, report.cause
    ('violated', 'sign symmetry')
    >>> diagnose(srs.align(idata)).verdict
    'consistent'
    """
    if isinstance(idata, xr.DataTree) and is_study(idata):
        return Report(_describe(idata), DISORDER_SCOPE, tuple(study_checks(idata)))
    signal = read_signal(idata, var_name, support)
    name = signal.name
    evidence = Evidence(**trace_evidence(idata, name, support=support))
    subject = (
        f"Examined: '{name}' (sites: {evidence.sites:,.0f}, chains: {evidence.chains:,.0f}, "
        f"draws: {evidence.draws:,.0f})."
    )
    return Report(
        subject, THERMAL_SCOPE, tuple(trace_checks(evidence, names=list(signal.posterior)))
    )


def _describe(study: xr.DataTree) -> str:
    axes = ", ".join(f"{name} = {values}" for name, values in study_axes(study).items())
    return f"Examined: {study['summary/n_instances'].sum().item():,.0f} instances at {axes}."
