"""The thresholds of a model along one of its parameters."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from pymc_strongrs.theory.priors import as_prior

# The thresholds that lie between two neighbouring phases. "trivial" is a lone fixed point of
# overlap zero, and the other phases are named after their dominant branch.
_BETWEEN = {
    ("trivial", "uninformed"): ["informed_spinodal"],
    ("both", "uninformed"): ["informed_spinodal"],
    ("informed", "trivial"): ["informed_spinodal", "information_theoretic"],
    ("informed", "uninformed"): ["information_theoretic"],
    ("informed", "intermediate"): ["information_theoretic"],
    ("both", "informed"): ["uninformed_spinodal"],
    ("both", "trivial"): ["continuous"],
}
_FIRST_ORDER = ("informed_spinodal", "information_theoretic", "uninformed_spinodal")


def thresholds(
    model: Callable[..., xr.Dataset],
    parameter: str,
    bounds: tuple[float, float],
    *,
    tolerance: float | None = None,
    scan: int | None = None,
    **fixed: Any,
) -> xr.Dataset:
    """Find where a model changes phase as one parameter moves within `bounds`.

    Parameters
    ----------
    model : callable
        A function of `pymc_strongrs.theory`.
    parameter : str
        The name of the parameter that moves.
    bounds : (float, float)
        The interval to search.
    tolerance : float, optional
        Where bisection stops. The default is a millionth of the interval for state evolution
        and a hundredth for population dynamics, whose own noise comes on top.
    scan : int, optional
        The interval is first cut into at least this many cells: by default 32 for state
        evolution and 2 for population dynamics. A phase is missed if it fits within a cell and
        has the same phase on both sides.
    **fixed
        The model's other arguments, with one value for each parameter.

    Returns
    -------
    xarray.Dataset
        Scalars, NaN for a threshold that does not lie within `bounds`:

        informed_spinodal
            A separate informed branch appears.
        information_theoretic
            The informed branch starts to dominate.
        uninformed_spinodal
            The uninformed branch ends, and with it the hard phase.
        continuous
            The overlap leaves zero without a jump. If there is no other transition, the three
            thresholds above equal this one.

    Examples
    --------
    >>> from pymc_strongrs import theory
    >>> found = thresholds(theory.perceptron, "alpha", (1, 2))
    >>> round(found.information_theoretic.item(), 3), round(found.uninformed_spinodal.item(), 2)
    (1.245, 1.49)
    """
    low, high = bounds
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"bounds must be two finite numbers in increasing order, got {bounds}.")
    if "prior" in fixed:
        fixed["prior"] = as_prior(fixed["prior"])

    @cache
    def predict(value: float) -> xr.Dataset:
        return model(**{**fixed, parameter: value, "orders": [2]})

    if predict(low).dominant.ndim:
        raise ValueError(f"Give one value for each of {predict(low).dominant.dims}, not an array.")
    noisy = "mmse_mcse" in predict(low)
    if tolerance is None:
        tolerance = (high - low) * (1e-2 if noisy else 1e-6)
    if scan is None:
        scan = 2 if noisy else 32
    if not (tolerance > 0 and scan >= 1):
        raise ValueError(f"tolerance and scan must be positive, got {tolerance} and {scan}.")

    def changes(left: float, right: float) -> Iterator[tuple[str, float]]:
        first, second = sorted(_phase_name(predict(end)) for end in (left, right))
        middle, width = (left + right) / 2, right - left
        if width <= tolerance or middle in (left, right):
            yield from ((name, middle) for name in _BETWEEN.get((first, second), []))
        elif first != second or width > 1.001 * (high - low) / scan:
            yield from changes(left, middle)
            yield from changes(middle, right)

    found = dict(changes(low, high))
    continuous = found.pop("continuous", np.nan)
    defaults = dict.fromkeys(_FIRST_ORDER, np.nan if found else continuous)
    return xr.Dataset(
        defaults | found | {"continuous": continuous},
        attrs={"parameter": parameter, "tolerance": tolerance},
    )


def _phase_name(prediction: xr.Dataset) -> str:
    dominant = prediction.dominant.item()
    error = prediction.get("branch_multioverlap_mcse", 0)
    vanishes = (prediction.branch_multioverlap < 1e-7 + 4 * error).any()
    return "trivial" if dominant == "both" and vanishes else dominant
