"""Infer from the draws how the other variables change with the signal."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations, islice
from string import digits

import numpy as np

from pymc_strongrs.statistics.actions import Action, Repertoire
from pymc_strongrs.statistics.relations import Relation, affine_relations, site_table
from pymc_strongrs.statistics.witness import Pool, Witness

DECISIVE = 4.0  # The log-likelihood ratio that shows an action, for a variable of one element.
REFLECTION_COST = 1.5  # Where both fit, means at -3 and 3 trade places and do not change sign.
MAX_FAMILIES = 256  # Tried among the variables of one shape.


class Companions:
    """An action for each variable beside the signal, as far as the draws show it.

    Under the right action, aligned draws do not depend on the gauge that they came from. So each
    variable is given the action that fits this best, and is then tested.

    Parameters
    ----------
    pools : sequence of Pool
        The replicas first.
    repertoire : Repertoire

    Attributes
    ----------
    options : list of Action
        All that were tried.
    actions : dict of Action
        The best for each variable. Variables that trade places share one.
    relations : dict
        Formulas for variables that are exact functions of the others.
    unexplained : set of str
        Variables that depend on the gauge in some other way.
    doubtful : dict of Action
        Variables that stay, with another action that fits as well.
    """

    def __init__(self, pools: Sequence[Pool], repertoire: Repertoire):
        self._repertoire = repertoire
        self.options: list[Action] = []
        self.actions: dict[str, Action] = {}
        self.relations: dict[str, Relation] = {}
        self.unexplained: set[str] = set()
        self.doubtful: dict[str, Action] = {}
        self._witnesses = {name: Witness.collect(name, pools) for name in pools[0].others}
        self._misfits: dict[Action, float] = {}
        self._label_dims: set[Hashable] = set()

        own = {name: self._try_actions(witness) for name, witness in self._witnesses.items()}
        for _ in range(2):  # a dimension that one variable shows to be labels is so for all
            self.actions = {name: min(options, key=self._cost) for name, options in own.items()}
            self._label_dims = set(self.label_dims())
        self._join_families()
        for name, options in own.items():
            if table := site_table(name, pools[0]):
                self.relations[name] = table
            else:
                self._test(name, options)
        self.relations |= affine_relations(pools[0], self.actions, self.unexplained)
        self.unexplained -= set(self.relations)
        self.doubtful = {k: x for k, x in self.doubtful.items() if k not in self.relations}

    def label_dims(self) -> list[Hashable]:
        """Give the dimensions along which entries are permuted."""
        kept = (x for name, x in self.actions.items() if name not in self.unexplained)
        return list(dict.fromkeys(dim for action in kept for dim in self.dims_of(action)))

    def dims_of(self, action: Action) -> list[Hashable]:
        """Give the dimensions that an action permutes."""
        return [self._repertoire.dims[action.names[0]][axis] for axis in action.slots]

    def aligned(self, pool: Pool) -> dict[str, np.ndarray]:
        """Give the other variables of some chains in the common gauge, less the unexplained."""
        result: dict[str, np.ndarray] = {}
        for action in dict.fromkeys(self.actions.values()):
            if set(action.names) <= set(pool.others):
                result |= action(pool.others, pool.moves)
        for name, relation in self.relations.items():
            if name in result and (values := relation(pool, result)) is not None:
                result[name] = values
        return {name: x for name, x in result.items() if name not in self.unexplained}

    def overrule(self, actions: Mapping[str, Action], derived: Collection[str]) -> None:
        """Take some actions as known, and leave ``derived`` variables to the caller."""
        known = {*actions, *derived}
        for name, action in self.actions.items():
            if known.intersection(action.names):
                self.actions[name] = actions.get(name, Action((name,)))
        self.unexplained -= known
        self.relations = {k: x for k, x in self.relations.items() if k not in known}
        self.doubtful = {k: x for k, x in self.doubtful.items() if k not in known}

    def _try_actions(self, witness: Witness) -> list[Action]:
        options = list(self._repertoire.actions(witness.name, witness.values))
        self._misfits |= {x: witness.misfit(witness.after(x)).sum() for x in options}
        self.options += options
        return options

    def _margin(self, action: Action) -> float:
        """Give the evidence needed for an action. Noise grows like the root of the size."""
        return DECISIVE * np.sqrt(sum(self._witnesses[x].values[0].size for x in action.names))

    def _cost(self, action: Action) -> float:
        dims = self.dims_of(action)
        steps = sum(-1.0 if dim in self._label_dims else 1.0 for dim in dims)
        steps += (action.alphabet is not None) + (len(action.names) > 1)
        steps += REFLECTION_COST * (action.total is not None)
        return self._misfits[action] + steps * self._margin(action)

    def _after(self, action: Action) -> dict[str, np.ndarray]:
        values = {name: self._witnesses[name].values for name in action.names}
        return action(values, self._witnesses[action.names[0]].moves)

    def _families(self) -> Iterator[Action]:
        """Give sets of like variables, one for each label, such as ``mu0`` and ``mu1``."""
        alike, n_labels = defaultdict(list), self._repertoire.symmetry.n_labels
        for name, witness in self._witnesses.items():
            alike[witness.values.shape, witness.values.dtype].append(name)
        for names in alike.values():
            stems = defaultdict(list)
            for name in sorted(names, key=lambda name: (len(name), name)):
                stems[name.rstrip(digits)].append(name)
            orders = [*stems.values(), names, sorted(names)]
            sets = chain.from_iterable(combinations(order, n_labels) for order in orders)
            yield from map(Action, dict.fromkeys(islice(sets, MAX_FAMILIES)))

    def _join_families(self) -> None:
        gains = {}
        for family in self._families():
            moved = self._after(family).items()
            self._misfits[family] = sum(self._witnesses[k].misfit(x).sum() for k, x in moved)
            apart = sum(self._cost(self.actions[name]) for name in family.names)
            gains[family] = apart - self._cost(family)
        for family in sorted(gains, key=lambda family: -gains[family]):
            self.options.append(family)
            if gains[family] > 0 and all(len(self.actions[x].names) == 1 for x in family.names):
                self.actions |= dict.fromkeys(family.names, family)

    def _test(self, name: str, options: list[Action]) -> None:
        witness, best = self._witnesses[name], self.actions[name]
        if self._repertoire.label_dims is not None and best.slots:
            return
        if witness.shows_gauge(self._after(best)[name]):
            partial = (self._in_part(witness, x) for x in options if x.total is not None)
            for action in partial:
                self.options.append(action)
                if len(best.names) == 1 and not witness.shows_gauge(witness.after(action)):
                    self.actions[name] = action
                    return
            self.unexplained.add(name)
        elif best.is_identity:
            for rival in options[1:]:
                close = self._misfits[rival] < self._misfits[best] + self._margin(rival)
                whole = all(x.size == witness.values.shape[k + 1] for k, x in rival.slots.items())
                if close and whole and not np.array_equal(witness.after(rival), witness.values):
                    self.doubtful.setdefault(name, rival)

    @staticmethod
    def _in_part(witness: Witness, reflection: Action) -> Action:
        """Reflect only the elements that gain by it, such as a slope beside an intercept."""
        without = replace(reflection, total=None)
        after, before = (witness.misfit(witness.after(x)) for x in (reflection, without))
        return replace(reflection, where=(after < before).reshape(witness.values.shape[1:]))
