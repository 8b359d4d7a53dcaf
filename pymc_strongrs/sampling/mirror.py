"""The global sign flip as a PyMC step, for signals that NUTS samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pytensor.graph import Variable

from pymc_strongrs.core.variables import support_of


class Mirror(BlockedStep):
    """Offer to reflect the signal about the middle of its support, by Barker's rule.

    No local move crosses between two mirror states, even if one is far likelier. Half of the
    offers reflect the other bounded variables too. The step claims no variable, so PyMC assigns
    the usual ones.
    """

    name = "mirror"
    _state_class = StepMethodState

    def __init__(self, vars: Sequence[Variable], model: pm.Model, **unused: Any) -> None:
        self.vars: list[Variable] = []
        self.var_names: list[str] = []
        self.rng = np.random.default_rng()
        self._logp = model.compile_logp()
        # A reflection is v -> total - v. The default transforms of an interval are odd.
        totals = {
            model.rvs_to_values[rv].name: 0 if model.rvs_to_transforms[rv] else sum(support[:2])
            for rv in model.free_RVs
            if (support := support_of(model, rv))
        }
        signal = model.rvs_to_values[vars[0]].name
        self._choices = [{signal: totals[signal]}, totals]

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Return the point or its mirror image."""
        totals = self._choices[self.rng.integers(2)]
        mirrored = point | {k: np.asarray(t - point[k], point[k].dtype) for k, t in totals.items()}
        gain = self._logp(mirrored) - self._logp(point)
        return mirrored if self.rng.logistic() < gain else point, [{}]
