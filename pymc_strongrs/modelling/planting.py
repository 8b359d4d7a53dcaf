"""Draw a signal from its prior, and data from the signal."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
from pymc.util import RandomState
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors
from pytensor.tensor.shape import Shape

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.seeding import generator
from pymc_strongrs.core.variables import find_signal, has_own_transform
from pymc_strongrs.modelling.marks import copy_model, mark_signal, mark_truth

MAX_REJECTIONS = 2000


def plant(
    model: pm.Model, var_name: str | None = None, *, random_seed: RandomState = None
) -> pm.Model:
    """Return a copy of a model whose data come from a known signal.

    Every free variable is drawn from its prior and every observed one from its likelihood, so the
    copy's posterior is Bayes-optimal, as in (2.1) and (2.2) of Barbier and Panchenko.

    Parameters
    ----------
    model : pymc.Model
        A generative model, without Potentials. It is left unchanged.
    var_name : str, optional
        The signal. It can be left out if only one variable has a bounded support.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    pymc.Model
        Each free variable's true value is the data variable ``<name>_true``.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     z = pm.Bernoulli("z", 0.5, shape=4)
    ...     y = pm.Normal("y", 100 * z, 0.01, observed=np.zeros(4))
    >>> planted = plant(model, random_seed=1)
    >>> planted["z_true"].get_value().shape
    (4,)
    """
    name = find_signal(model, var_name)[0].name
    if model.potentials:
        raise ValueError(
            f"Data cannot be simulated from the Potential {model.potentials[0].name!r}. Write it "
            "as an observed variable, or simulate the data yourself and pass truth= to perturb."
        )
    return plant_in_place(copy_model(model), name, generator(random_seed, "plant"))


def plant_in_place(model: pm.Model, name: str, rng: np.random.Generator) -> pm.Model:
    """Do the work of `plant` on a model that nobody else holds."""
    # A transform such as `ordered` cuts the prior down to the values that it can reach.
    cut = [rv for rv in model.free_RVs if has_own_transform(model, rv)]
    transformed = [model.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs) for rv in cut]
    for _ in range(MAX_REJECTIONS):
        truths = redraw(model, model.observed_RVs, {}, rng, also=model.free_RVs)
        if not any(
            np.isnan(x).any()
            for x in evaluate(transformed, dict(zip(model.free_RVs, truths, strict=True)))
        ):
            break
    else:
        raise ValueError(
            f"No draw from the prior met the transforms of {[rv.name for rv in cut]}. Write the "
            "constraint into the prior, for example as a cumulative sum of positive steps."
        )
    mark_signal(model, name, find_signal(model, name)[1])  # the new data may bound it
    for rv, truth in zip(model.free_RVs, truths, strict=True):
        mark_truth(model, rv.name, truth)
    return model


def redraw(
    model: pm.Model,
    observed: Sequence[Variable],
    givens: Mapping[Variable, np.ndarray],
    rng: np.random.Generator,
    also: Sequence[Variable] = (),
) -> list[np.ndarray]:
    """Replace the data of observed variables by a draw. Return that draw's values of ``also``."""
    try:
        values = evaluate([*also, *observed], givens, rng)
    except NotImplementedError as error:
        raise ValueError(
            f"The model cannot be simulated ({error}). Replace flat priors by proper ones, and "
            "give each CustomDist a random= function."
        ) from error
    graph = list(ancestors(model.basic_RVs))
    shapes = [var for var in graph if var.owner and isinstance(var.owner.op, Shape)]
    covariates = set(ancestors(model.basic_RVs, blockers=shapes))
    for rv, value in zip(observed, values[len(also) :], strict=True):
        if np.isnan(value).any():
            raise ValueError(f"Simulating {rv.name!r} gave NaN. Remove NaN from the data it uses.")
        old = model.rvs_to_values[rv]
        holders = [var for var in ancestors([old]) if isinstance(var, SharedVariable)]
        direct = old in holders or (old.owner and old.owner.inputs == holders)
        shared_with = [
            v for v in model.rvs_to_values.values() if holders and holders[0] in ancestors([v])
        ]
        reusable = direct and holders[0] not in covariates and len(shared_with) == 1
        if reusable and np.array_equal(value, np.asarray(value).astype(holders[0].dtype)):
            holders[0].set_value(np.asarray(value, holders[0].dtype))
            continue
        new = rv.type.filter_variable(pytensor.shared(np.array(value), shape=rv.type.shape))
        del model.values_to_rvs[old]
        model.rvs_to_values[rv], model.values_to_rvs[new] = new, rv
    return values[: len(also)]
