"""Which values a variable can take, and which variable is the signal."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pytensor.graph import Variable, ancestors
from pytensor.scalar import Cast, Floor
from pytensor.tensor.elemwise import DimShuffle

from pymc_strongrs.core.evaluate import evaluate
from pymc_strongrs.core.support import Support

MAX_LEVELS = 4096
_COUNTS = ("poisson", "negative_binomial", "geometric", "binomial")


def default_values(model: pm.Model, variables: list[Variable]) -> dict[Variable, np.ndarray]:
    """Return the support points of some free variables and of those that they depend on.

    Where that is a draw, as for `Spin`, it is always the same one.
    """
    needed = set(ancestors(variables))
    values: dict[Variable, np.ndarray] = {}
    for rv in model.free_RVs:
        if rv in needed:
            try:
                point = support_point(rv)
            except NotImplementedError:
                point = rv
            values[rv] = np.asarray(evaluate([point], values, np.random.default_rng(0))[0])
    return values


def support_of(model: pm.Model, rv: Variable) -> Support | None:
    """Return the support of a free variable, or None if it is unbounded or not declared."""
    source = rv
    while hasattr(source.type, "dims") and not hasattr(source.owner.op, "core_op"):
        source = source.owner.inputs[0]  # a transposed or wrapped `pymc.dims` variable
    node = source.owner
    if hasattr(node.op, "core_op"):
        name, parameters = node.op.core_op.name, node.inputs[1 + len(node.op.extra_dims) :]
    elif hasattr(node.op, "base_rv_op"):
        name, parameters = "truncated", node.inputs[-2:]
    elif hasattr(node.op, "dist_params"):
        name, parameters = node.op.name, node.op.dist_params(node)
    else:
        return None

    if name == "spin":
        return Support(-1, 1, 2)
    if name == "categorical":
        [p] = evaluate(parameters[:1], default_values(model, parameters[:1]))
        axis = parameters[0].dims.index(node.op.core_dims[0][0][0]) if hasattr(rv, "dims") else -1
        return Support(0, p.shape[axis] - 1, p.shape[axis], unordered=p.shape[axis] > 2)
    bounds = {
        "bernoulli": [0, 1],
        "beta": [0, 1],
        "kumaraswamy": [0, 1],
        "logit_normal": [0, 1],
        "binomial": [0, *parameters[:1]],
        "beta_binomial": [0, *parameters[:1]],
        "hypergeometric": [0, *parameters[-1:]],
        "discrete_uniform": parameters,
        "uniform": parameters,
        "triangular": parameters[::2],
        "truncated_normal": parameters[-2:],
        "truncated": parameters,
    }.get(name)
    if bounds is None:
        return None
    low, high = _extreme(model, bounds[0], min), _extreme(model, bounds[1], max)
    if getattr(getattr(node.op, "base_rv_op", None), "name", "") in _COUNTS:
        low = max(low, 0)
    if not np.isfinite(high - low):
        return None
    if not is_discrete(rv):
        return Support(low, high, 0)
    return Support(low, high, int(high - low) + 1) if high - low < MAX_LEVELS else None


def _extreme(model: pm.Model, bound: Any, pick: Callable) -> float:
    """Return the lowest or highest value of a bound, or NaN if that is not known."""
    if not isinstance(bound, Variable):
        return bound
    while bound.owner and isinstance(
        getattr(bound.owner.op, "scalar_op", bound.owner.op), DimShuffle | Cast | Floor
    ):
        bound = bound.owner.inputs[0]
    if bound in model.free_RVs:
        return pick(support[:2]) if (support := support_of(model, bound)) else np.nan
    if not set(model.free_RVs).isdisjoint(ancestors([bound])):
        return np.nan
    return float(pick(np.ravel(evaluate([bound])[0])))


def is_discrete(rv: Variable) -> bool:
    """Tell whether a variable has an integer or boolean dtype."""
    return not rv.dtype.startswith("float")


def find_signal(
    model: pm.Model, var_name: str | None, alphabets: Mapping[str, Any] | None = None
) -> tuple[Variable, Support]:
    """Return the signal and its support; without a name, the only variable that can be it."""
    if not hasattr(model, "free_RVs"):
        raise TypeError(f"Expected a PyMC model, got {type(model).__name__}.")
    free = {rv.name: rv for rv in model.free_RVs}

    def bounds(name: str) -> Support | None:
        if alphabets and name in alphabets:
            values = np.unique(alphabets[name])
            even = np.allclose(values, np.linspace(values[0], values[-1], len(values)))
            return Support(values[0], values[-1], len(values) if even else 0)
        return support_of(model, free[name])

    if var_name is None:
        marked = [name for name in free if f"{name}_support" in model.named_vars]
        marked = marked or [name for name in free if f"{name}_true" in model.named_vars]
        bounded = marked or list(filter(bounds, free))
        candidates = [name for name in bounded if is_discrete(free[name])] or bounded or list(free)
        if len(candidates) != 1:
            raise ValueError(
                f"The signal could be any of {candidates}. Pass var_name= to choose one."
                if candidates
                else "The model has no free variable to serve as the signal. Add a prior."
            )
        [var_name] = candidates
    if var_name not in free:
        raise ValueError(
            f"{var_name!r} is not a free variable of the model. "
            f"Pass one of {list(free)} as var_name."
        )
    support = bounds(var_name)
    if support is None:
        raise ValueError(
            f"The signal {var_name!r} is unbounded, has bounds that vary, or takes more than "
            f"{MAX_LEVELS} integer values. Give it a prior such as Spin, Bernoulli, Categorical, "
            "Uniform or Beta, pass another var_name, or sample it with pm.sample's default step."
        )
    return free[var_name], support


def is_finite(model: pm.Model, rv: Variable, alphabets: Mapping[str, Any] | None) -> bool:
    """Tell whether a variable has a declared or given alphabet."""
    return rv.name in (alphabets or {}) or bool(
        (support := support_of(model, rv)) and support.levels
    )


def require_finite(model: pm.Model, alphabets: Mapping[str, Any] | None) -> None:
    """Raise unless every free variable has an alphabet."""
    if others := [rv.name for rv in model.free_RVs if not is_finite(model, rv, alphabets)]:
        raise ValueError(
            f"{others} do not take finitely many values, so they cannot be summed over. Fix them "
            "first with pm.do, or list their values in alphabet=."
        )


def has_own_transform(model: pm.Model, rv: Variable) -> bool:
    """Tell whether the user gave a variable a transform, which may narrow its support."""
    own, default = model.rvs_to_transforms[rv], _default_transform(rv.owner.op, rv)
    if own is None or own is default or default is None:
        return own is not None and own is not default
    images = [transform.forward(rv, *rv.owner.inputs) for transform in (own, default)]
    return type(own) is not type(default) or not np.array_equal(
        *evaluate(images, default_values(model, [rv]))
    )
