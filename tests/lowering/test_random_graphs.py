"""Random compositions of the supported operations, against the model's own log-density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_strongrs as srs
from pymc_strongrs import Spin
from pymc_strongrs.lowering.lower import lower
from tests.lowering.ratios import assert_ratios_match
from tests.oracle import log_density_function

N = 6
PRIORS = {
    "spin": lambda name: Spin(name, 0.2, shape=N),
    "bit": lambda name: pm.Bernoulli(name, 0.3, shape=N),
    "three": lambda name: pm.DiscreteUniform(name, -1, 1, shape=N),
}
# Each takes two vectors of length N, a generator and a scalar parameter, and returns a vector.
OPERATIONS = {
    "add": lambda x, y, rng, a: x + y,
    "subtract": lambda x, y, rng, a: x - a * y,
    "multiply": lambda x, y, rng, a: x * y,
    "scale": lambda x, y, rng, a: a * x * rng.normal(size=N),
    "divide": lambda x, y, rng, a: (x + 1) / (1 + a**2),
    "square": lambda x, y, rng, a: x**2 / 2,
    "tanh": lambda x, y, rng, a: pt.tanh(x * np.float64(1)),
    "switch": lambda x, y, rng, a: pt.switch(y > 0.13, x, a),
    "maximum": lambda x, y, rng, a: pt.maximum(x, y),
    "gather": lambda x, y, rng, a: x[rng.integers(-N, N, size=N)],
    "roll": lambda x, y, rng, a: pt.roll(x, 1),
    "reverse": lambda x, y, rng, a: x[::-1],
    "transpose": lambda x, y, rng, a: x.reshape((2, 3)).T.ravel(),
    "join": lambda x, y, rng, a: pt.concatenate([x[:2], [a], y[3:]]),
    "set": lambda x, y, rng, a: (x * np.float64(1))[np.array([4, 1])].set(y[:2]),
    "increment": lambda x, y, rng, a: (x * np.float64(1))[rng.integers(N, size=N)].inc(y),
    "look up": lambda x, y, rng, a: pt.as_tensor(a * rng.normal(size=(N, 2)))[
        np.arange(N), (x > 0.13) * 1
    ],
    "pair sum": lambda x, y, rng, a: x[rng.integers(N, size=(N, 2))].sum(axis=1),
    "pair product": lambda x, y, rng, a: x[rng.integers(N, size=(N, 2))].prod(axis=1),
    "matrix": lambda x, y, rng, a: rng.normal(size=(N, N)) / 3 @ x,
    "centre": lambda x, y, rng, a: x - y.mean(),
    "outer": lambda x, y, rng, a: (pt.outer(x, y) * rng.normal(size=(N, N))).mean(axis=0),
}


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    priors=st.lists(st.sampled_from(sorted(PRIORS)), min_size=1, max_size=2),
    program=st.lists(st.sampled_from(sorted(OPERATIONS)), min_size=1, max_size=3),
    moving=st.booleans(),
    gaussian=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_every_move_has_the_models_log_ratio(priors, program, moving, gaussian, seed):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        a = pm.Flat("a") if moving else np.float64(0.7)
        values = [PRIORS[prior](f"z{k}") for k, prior in enumerate(priors)]
        sites = list(values)
        for name in program:
            values.append(OPERATIONS[name](values[-1], values[rng.integers(len(values))], rng, a))
        if gaussian:
            pm.Normal("y", values[-1], 2.0, observed=rng.normal(size=N))
        else:
            pm.Potential("y", rng.normal(size=N) @ values[-1])

    graph = lower(model, sites, {"a": np.array(0.3)})
    point = {"a": np.array(-1.2)} if moving else {}
    plan = assert_ratios_match(graph, log_density_function(model, graph.latents, point), point, 4)
    # The general route would hide a wrong rule, which the built-in check sends there.
    assert "fast form gave" not in repr(plan)


INDICES = {
    "site": lambda z: z,
    "shifted": lambda z: z - 3,
    "sum of two": lambda z: z + z[::-1],
    "difference": lambda z: z[:2] - 2 * z[1:],
    "product": lambda z: z.prod(),
    "total": lambda z: z.sum(),
    "nested": lambda z: pt.as_tensor([2, 0, 4, 1])[z],
}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    index=st.sampled_from(sorted(INDICES)),
    highest=st.lists(st.integers(0, 3), min_size=3, max_size=3),
    length=st.integers(1, 7),
)
def test_an_index_is_refused_just_when_it_can_leave_its_axis(index, highest, length):
    with pm.Model() as model:
        z = pm.DiscreteUniform("z", 0, highest)
        place = INDICES[index](z)
        pm.Potential("y", pt.as_tensor(np.arange(length) / 4)[place])
    at = pm.compile([z], place, mode="FAST_COMPILE")
    reached = np.array([at(np.array(x)) for x in np.ndindex(*np.add(highest, 1))])
    if reached.min() < -length or reached.max() >= length:
        with pytest.raises(IndexError, match="In 'y'"):
            lower(model)
    else:
        weights = np.exp((reached % length / 4).reshape(len(reached), -1).sum(axis=1))
        assert srs.exact(model)["log_evidence"] == pytest.approx(np.log(weights.mean()))
