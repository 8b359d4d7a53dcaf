"""The PyMC step method."""

import logging
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pymc.blocking import PointType, StatsType
from pymc.distributions.distribution import support_point
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import RandomGenerator, get_random_generator, get_value_vars_from_user_vars
from pytensor.graph import Variable

from pymc_strongrs.core.arguments import check_count
from pymc_strongrs.core.trace_format import step_stat_types, support_stats
from pymc_strongrs.core.variables import find_signal
from pymc_strongrs.lowering.lowered import Lowered
from pymc_strongrs.lowering.routes import Routes
from pymc_strongrs.modelling.spin import SpinRV
from pymc_strongrs.sampling.chains import KernelChains
from pymc_strongrs.sampling.starts import NO_FEASIBLE_STATE, start_chains
from pymc_strongrs.sampling.threads import Threads

_log = logging.getLogger("pymc")
_FIRST = np.zeros(1, int)


class SpinMetropolis(BlockedStep):
    """Sample finite-valued variables at a cost per move that follows what the move touches.

    The step reads the model's graph, and redraws each site in turn from its exact conditional
    law. It also offers to flip all spins, or to swap two labels, at once. `pm.sample` chooses it
    for `Spin`; pass it as ``step=`` for any other variable. Its sampler statistics record each
    variable's support, and whether the chains started apart.

    Parameters
    ----------
    vars : list of variables
        Free variables of any shape, such as Spin, Bernoulli, Categorical, DiscreteUniform or
        Binomial.
    sweeps : int, default 1
        Passes over all sites for each draw.
    alphabet : array_like or dict of them by name, optional
        The values of a variable that does not declare them, such as a CustomDist.
    scatter : bool, default True
        PyMC starts every chain at one default point. If a chain arrives there, redraw its start
        from the prior. Other starts are kept.
    model : pymc.Model, optional
    rng : int or numpy.random.Generator, optional

    Examples
    --------
    >>> with pm.Model():
    ...     z = pm.Categorical("z", [0.7, 0.3], shape=3)
    ...     y = pm.Normal("y", pm.math.constant([-1.0, 1.0])[z], observed=[-2.0, 0.1, 3.0])
    ...     step = SpinMetropolis([z])
    >>> step.routes
    z  few-site factors  each element reads at most 1 site(s)
    y  few-site factors  each element reads at most 1 site(s)
    Kernel: vectorised over replicas
    """

    name = "spin_metropolis"
    default_blocked = True
    _state_class = StepMethodState

    def __init__(
        self,
        vars: Sequence[Variable] | Variable | None = None,
        sweeps: int = 1,
        *,
        alphabet: ArrayLike | Mapping[str, ArrayLike] | None = None,
        scatter: bool = True,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict | None = None,
        blocked: bool = True,
    ) -> None:
        self._model = model = pm.modelcontext(model)
        chosen = model.discrete_value_vars if vars is None else vars
        self.vars = list(dict.fromkeys(get_value_vars_from_user_vars(chosen, model)))
        self.var_names = [var.name for var in self.vars]
        self.sweeps, self.scatter = check_count("sweeps", sweeps), scatter
        self.rng = get_random_generator(rng)
        self._variables = [model.values_to_rvs[var] for var in self.vars]
        if alphabet is not None and not isinstance(alphabet, Mapping):
            alphabet = {rv.name: alphabet for rv in self._variables}
        self._alphabets = alphabet
        self.stats_dtypes = [step_stat_types(rv.name for rv in self._variables)]
        self.stats_dtypes_shapes = {name: (t, ()) for name, t in self.stats_dtypes[0].items()}
        self._stats: dict[str, float] = {}  # those that last for a chain
        if initial_point is None and len(self.vars) < len(model.value_vars):
            initial_point = model.initial_point(0)
        self._initial_point = initial_point or {}
        self._lowered: Lowered | None = None
        self._chain: KernelChains | None = None
        self._latest: dict[str, bytes] = {}
        self._starting = True
        if "general" in self.routes.values():
            _log.warning("SpinMetropolis has a slow term:\n%s", self.routes)
        if self._lower(self._initial_point).constrained:
            _log.warning(
                "Hard constraints tie sites of %s together, which can trap a chain. Check the "
                "trace with pymc_strongrs.diagnose.",
                self.var_names,
            )
        # Compile now, so that forked workers inherit the kernel.
        self._restart(np.zeros(len(self._lower(self._initial_point).levels), int)).advance(0)

    @property
    def routes(self) -> Routes:
        """The route that each term of the model took. Print it to see why."""
        return (self._lowered or self._lower(self._initial_point)).routes

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        """Claim `Spin` variables only, so that importing the package changes no other sampler."""
        ours = isinstance(getattr(var.owner, "op", None), SpinRV)
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def setup_chain(self, rng: RandomGenerator, tune: int, draws: int) -> None:
        """Forget the previous chain."""
        super().setup_chain(rng, tune, draws)
        self._starting = True

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        """Sweep the sites, given the other variables in ``point``."""
        lowered = self._lower(point)
        chain = self._chain
        if self._starting:
            chain, self._starting = self._first_state(lowered, point), False
        elif chain is None or any(point[k].tobytes() != x for k, x in self._latest.items()):
            chain = self._restart(self._state_at(lowered, point))
        chain.reseed(self.rng)
        if chain.advance(self.sweeps)[0, 0, 2] and chain.anneal_until_feasible().any():
            raise pm.exceptions.SamplingError(NO_FEASIBLE_STATE.format(names=self.var_names))
        [state] = chain.states(_FIRST)
        new = {block.name: block.values(state) for block in lowered.blocks}
        self._latest = {name: values.tobytes() for name, values in new.items()}
        changed = sum(np.count_nonzero(point[name] != values) for name, values in new.items())
        return {**point, **new}, [{"changed_sites": changed, **self._stats}]

    def _lower(self, point: PointType) -> Lowered:
        """Return the lowered model with the numbers of this point."""
        if self._lowered is None or not self._lowered.refresh(point):
            self._chain = None
            # Checking at a default point, where coefficients are often 0, would prove little.
            for reference in (_jittered(point), point):
                self._lowered = Lowered(self._model, self._variables, reference, self._alphabets)
                if self._lowered.refresh(point):
                    break
            self._stats |= support_stats(
                {
                    rv.name: find_signal(self._model, rv.name, self._alphabets)[1]
                    for rv in self._variables
                }
            )
        assert self._lowered is not None
        return self._lowered

    def _restart(self, state: np.ndarray) -> KernelChains:
        assert self._lowered is not None
        unseeded = np.ones((1, 4), np.uint32)
        self._chain = start_chains(self._lowered, state[None], unseeded, Threads(1))
        return self._chain

    @staticmethod
    def _state_at(lowered: Lowered, point: PointType) -> np.ndarray:
        return np.concatenate([block.states(point[block.name]) for block in lowered.blocks])

    def _first_state(self, lowered: Lowered, point: PointType) -> KernelChains:
        given = self._state_at(lowered, point)
        scattered, prior = given.copy(), lowered.draw_start(self.rng)
        drawn, redrawn = [], []
        for block, rv in zip(lowered.blocks, self._variables, strict=True):
            strategy = self._model.rvs_to_initial_values[rv]
            at_default = strategy is None and np.array_equal(point[block.name], block.default)
            drawn.append(_starts_at_a_draw(rv, strategy))
            redrawn.append(self.scatter and at_default)
            if redrawn[-1]:
                scattered[block.span] = prior[block.span]
        chain = self._restart(scattered)
        chain.reseed(self.rng)
        stuck = chain.anneal_until_feasible().any()
        self._stats["started_apart"] = all(drawn if stuck else np.logical_or(drawn, redrawn))
        self._stats["start_hash"] = zlib.crc32((given if stuck else scattered).tobytes())
        return self._restart(given) if stuck else chain

    def __getstate__(self) -> dict[str, Any]:
        # Compiled code is known by its address, so another process lowers the model again.
        return self.__dict__ | {"_lowered": None, "_chain": None}


def _starts_at_a_draw(rv: Variable, strategy: Any) -> bool:
    """Tell whether the model has PyMC draw each chain's start of a variable."""
    if strategy is not None:
        return isinstance(strategy, str) and strategy == "prior"
    try:
        return support_point(rv) is rv
    except NotImplementedError:
        return False


def _jittered(point: PointType) -> PointType:
    rng = np.random.default_rng(0)
    return {
        name: x + 0.02 * np.where(x == 0, 1, -x) * rng.random(x.shape) if x.dtype.kind == "f" else x
        for name, x in ((name, np.asarray(value)) for name, value in point.items())
    }


STEP_METHODS.append(SpinMetropolis)
