import numpy as np
import pytest

import pymc_strongrs as srs
from pymc_strongrs.lowering.lowered import Lowered
from tests.forms import FORMS, build
from tests.lowering.moves import assert_moves_match
from tests.oracle import assert_joint_law, enumerate_model, log_density_function, states_of

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


@pytest.mark.parametrize("name", FORMS)
def test_replicas_and_exact_agree_with_enumeration(name):
    model, route, alphabet = build(name)
    lowered = Lowered(model, model.free_RVs, alphabets=alphabet)
    assert lowered.routes["y"] == route, lowered.routes
    assert list(lowered.routes.values()).count("general") == (route == "general"), lowered.routes

    states, probability, log_evidence = enumerate_model(model, lowered.blocks)
    signal = model.free_RVs[0].name
    trace = srs.sample_replicas(model, signal, alphabet=alphabet, random_seed=1, progressbar=False)
    assert_joint_law(states_of(trace.posterior, lowered.blocks), states, probability)
    assert srs.exact(model, signal, alphabet=alphabet).log_evidence == pytest.approx(log_evidence)


@pytest.mark.parametrize("name", FORMS)
def test_moves_follow_the_other_variables(name):
    model, route, alphabet = build(name, free_parameters=True)
    rng = np.random.default_rng(2)
    discrete = [rv for rv in model.free_RVs if rv.dtype.startswith("int")]

    def random_point():
        return {var.name: rng.normal(size=var.type.shape) for var in model.continuous_value_vars}

    lowered = Lowered(model, discrete, random_point(), alphabet)
    assert (lowered.routes["y"] == "general") == (route == "general"), lowered.routes
    point = random_point()
    assert lowered.refresh(point)
    assert_moves_match(lowered, log_density_function(model, lowered.blocks, point), rng)
