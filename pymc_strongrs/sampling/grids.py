"""Lower bounded continuous variables as sites whose values are the nodes of a quadrature rule."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_strongrs.core.private_api import model_view
from pymc_strongrs.core.variables import has_own_transform, is_finite, support_of
from pymc_strongrs.graph.factor_graph import FactorGraph, Term
from pymc_strongrs.graph.factors import Tables
from pymc_strongrs.graph.latent import Latent
from pymc_strongrs.lowering.lower import lower
from pymc_strongrs.sampling.spill import Spill

POINTS = 32
MAX_IMBALANCE = 0.4  # between odd and even nodes; a Gaussian's integral is then off by 0.3%
MAX_END_SHARE = 0.02  # more on an outermost node means a density that diverges too fast

# Gauss-Legendre in the angle of x = sin(angle), which also copes with Beta(1/2, 1/2) at its ends.
_ANGLES, _SHARES = (np.pi / 2 * x for x in np.polynomial.legendre.leggauss(POINTS))
NODES, WEIGHTS = np.sin(_ANGLES), _SHARES * np.cos(_ANGLES)


def lower_on_grids(
    model: pm.Model, alphabets: Mapping[str, ArrayLike]
) -> tuple[FactorGraph, list[Latent]]:
    """Return a graph whose sum over states is the evidence, and its latents that are on grids."""
    others = {
        rv: support_of(model, rv) for rv in model.free_RVs if not is_finite(model, rv, alphabets)
    }
    supports = {rv: x for rv, x in others.items() if x and not has_own_transform(model, rv)}
    if refused := [rv.name for rv in others if rv not in supports]:
        raise ValueError(
            f"{refused} neither take finitely many values nor have a density on a fixed interval. "
            "Fix them first with pm.do, list their values in alphabet=, or use sample_replicas."
        )
    grids = {rv.name: (x.centre + x.radius * NODES).astype(rv.dtype) for rv, x in supports.items()}
    radii = {rv.name: support.radius for rv, support in supports.items()}
    plain = model_view(model, rvs_to_transforms=model.rvs_to_transforms | dict.fromkeys(supports))
    graph = lower(plain, alphabets={**alphabets, **grids})
    Spill(plain, model.free_RVs, {**alphabets, **grids}).check()

    gridded = [latent for latent in graph.latents if latent.name in grids]
    tables = (replace(x.table(), values=np.log(radii[x.name] * WEIGHTS)[:, None]) for x in gridded)
    weights = Term("quadrature", tuple(Tables(x.flattened(), np.ones(1)) for x in tables))
    return replace(graph, terms=(*graph.terms, weights)), gridded


def check_resolved(latent: Latent, marginals: np.ndarray) -> None:
    """Raise unless the grid is fine enough for some marginals, of shape (sites, values)."""
    own = marginals[:, :POINTS]
    imbalance = np.abs(own[:, ::2].sum(axis=1) - own[:, 1::2].sum(axis=1))
    if imbalance.max() > MAX_IMBALANCE or own[:, [0, -1]].max() > MAX_END_SHARE:
        raise ValueError(
            f"The posterior of {latent.name!r} is too narrow for a grid of {POINTS} points on "
            f"{latent.support}. Narrow its prior, or use sample_replicas."
        )
