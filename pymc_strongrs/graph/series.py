"""Chebyshev series, which carry a continuous site's terms from a few nodes to all its values.

Places run from -1 to 1 across the support.
"""

import numpy as np
from numpy.polynomial import chebyshev

NODES = chebyshev.chebpts2(8) * (1 - 2.0**-30)
MAX_DEGREE = 3  # of a site's part in an interaction, so that the nodes also fix its square
OVERSHOOT = 0.15  # of its range at the nodes, by which such a part can leave that range
CURVE_TERMS = (1, 3, 8, 14)
TOLERANCE = 2e-6  # nats, and as much again for each nat below the site's best value
LEAST_POWER = -0.6  # of the distance from an end; a sharper pole has mass in the last 2**-30

_TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))


def series_of(values: np.ndarray) -> np.ndarray:
    """Return the coefficients of functions whose last axis has their values at the nodes."""
    return values @ _TO_SERIES.T


def resampling(places: np.ndarray, degree: int) -> np.ndarray:
    """Return the matrix that takes a polynomial from the nodes to other places."""
    return chebyshev.chebvander(places, degree) @ _TO_SERIES[: degree + 1]


def fit_curves(places: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Fit a series plus multiples of ``log(1 + t)`` and ``log(1 - t)`` to each row of values.

    The logarithms serve densities like the Beta's. The result is None unless every row matches.
    """
    if not np.isfinite(values).all():
        return None
    slack = TOLERANCE * (1 + values.max(axis=1, keepdims=True) - values)
    logs = np.log1p(places[:, None] * [1, -1])
    for with_logs in (False, True):
        for terms in CURVE_TERMS:
            basis = np.hstack([chebyshev.chebvander(places, terms - 1), logs * with_logs])
            curves = values @ np.linalg.pinv(basis).T
            if (np.abs(curves @ basis.T - values) <= slack).all():
                return curves if curves[:, -2:].min() >= LEAST_POWER else None
    return None
