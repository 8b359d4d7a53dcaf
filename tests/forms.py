"""Small models in the forms that people write, each with the route that its term "y" should take.

A form takes ``p``, which makes a parameter: a constant, or a continuous free variable.
"""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from pytensor import ifelse
from scipy import sparse

from pymc_strongrs import Spin

FACTORS, QUADRATIC, LINK, GENERAL = (
    "few-site factors",
    "quadratic form",
    "linear predictor",
    "general",
)
FORMS = {}

rng = np.random.default_rng(0)
Y, X, J = rng.normal(size=40), rng.normal(size=(40, 9)) / 2, rng.normal(size=(9, 9)) / 4
BITS = (rng.random(40) < 0.5).astype(int)
INDEX, OTHER = rng.integers(5, size=(2, 12))
ADJACENCY = (rng.random((5, 5)) < 0.4).astype(int)
CAUSES = sparse.csr_matrix(np.abs(X) * (rng.random(X.shape) < 0.8))
AFFINITY = np.array([[0.7, 0.2, 0.3], [0.1, 0.6, 0.3], [0.4, 0.2, 0.5]])


def form(route, alphabet=None):
    def register(function):
        FORMS[function.__name__] = function, route, alphabet
        return function

    return register


def build(name, free_parameters=False):
    function, route, alphabet = FORMS[name]

    def parameter(label, value):
        value = np.asarray(value, float)
        if not free_parameters:
            return pt.as_tensor(value)
        return value * pm.Uniform(label, 0.7, 1.1, shape=value.shape)

    with pm.Model(coords={"site": range(5), "label": range(3)}) as model:
        function(parameter)
    return model, route, alphabet


def require_discrete_dims():
    if not hasattr(pmd, "Bernoulli"):
        pytest.skip("this PyMC has no pymc.dims.Bernoulli")


def bits(n=5, p=0.4, name="z"):
    return pm.Bernoulli(name, p, shape=n)


def labels(n=5, name="z"):
    return pm.Categorical(name, [0.2, 0.5, 0.3], shape=n)


@form(FACTORS)
def bernoulli_spins(p):
    s = 2 * bits() - 1
    pm.Normal("y", p("a", 0.6) * s[INDEX] * s[OTHER], observed=Y[:12])


@form(FACTORS)
def outer_product(p):
    s = Spin("z", p("h", 0.2), shape=5)
    pm.Normal("y", p("a", 0.4) * pt.outer(s, s)[np.triu_indices(5, 1)], observed=Y[:10])


@form(FACTORS)
def three_and_four_spins(p):
    s = Spin("z", shape=5)
    three = s[INDEX] * s[OTHER] * s[INDEX[::-1]]
    pm.Potential("y", p("a", 0.3) * Y[:12] * three + 0.04 * s[:4].prod())


@form(FACTORS)
def mixture(p):
    z = labels()
    mean = pm.Deterministic("mean", p("mu", [-1, 0, 2])[z])
    pm.Normal("y", mean, p("sd", [0.5, 1, 2])[z], observed=Y[:5])


@form(FACTORS)
def mixture_of_thirty(p):
    z = pm.Categorical("z", np.full(30, 1 / 30), shape=2)
    pm.Poisson("y", p("rate", np.arange(1, 31))[z], observed=[4, 19])


@form(FACTORS)
def multivariate_mixture(p):
    z = labels()
    pm.MvNormal("y", p("mu", X[:3, :2] * 3)[z], cov=[[1, 0.3], [0.3, 2]], observed=X[5:10, :2])


@form(FACTORS)
def chained_lookup(p):
    pm.Normal("y", p("mu", [-1, 0, 1])[labels()][INDEX], observed=Y[:12])


@form(FACTORS)
def confusion_tensor(p):
    confusion = pt.special.softmax(p("T", X[:6, :4].reshape(3, 2, 4) * 2), axis=-1)
    pm.Categorical("y", confusion[labels()[INDEX], BITS[:12], :], observed=OTHER % 4)


@form(FACTORS)
def switches_and_masks(p):
    z, a, b = labels(), p("a", 1.0), p("b", -0.5)
    nested = pt.switch(pt.eq(z, 1), a, pt.switch(z, b, 0.2))
    masked = a * pt.eq(z, 1) + b * pt.eq(z, 0)
    pm.Normal("y", nested + masked, p("sd", [1, 2])[pt.switch(z > 1, 1, 0)], observed=Y[:5])


@form(FACTORS)
def occupancy(p):
    seen = np.array([[0, 0, 1], [0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 0]])
    pm.Bernoulli("y", bits(p=p("psi", 0.5))[:, None] * p("detect", [0.3, 0.4, 0.2]), observed=seen)


@form(QUADRATIC)
def gaussian_selection(p):
    mean = p("alpha", 0.2) + X @ (bits(9) * p("beta", Y[:9]))
    pm.Normal("y", mean, p("sd", 1.5), observed=Y)


@form(QUADRATIC)
def selection_by_masked_columns(p):
    pm.Normal("y", pt.dot(X * bits(9), p("beta", Y[:9])), p("sd", 1 + BITS), observed=Y)


@form(LINK)
def logistic_selection(p):
    pm.Bernoulli("y", logit_p=p("alpha", 0.2) + X @ (bits(9) * p("beta", Y[:9])), observed=BITS)


@form(LINK)
def robust_selection_with_scale_labels(p):
    scale = p("sd", [1, 2])[bits(1, name="w")]
    pm.StudentT("y", nu=4, mu=X @ (bits(9) * p("beta", Y[:9])), sigma=scale, observed=Y)


@form(LINK)
def counts(p):
    mean = pt.exp(X @ (bits(9) * p("beta", Y[:9] / 2)))
    pm.NegativeBinomial("y", mu=mean, alpha=p("alpha", 3), observed=BITS + BITS[::-1])


@form(LINK)
def noisy_or_without_leak(p):
    load = ps.structured_dot(ps.as_sparse_variable(CAUSES), bits(9)[:, None] * p("w", 0.3))
    pm.Bernoulli("y", 1 - pt.exp(-load[:, 0]), observed=BITS * (CAUSES.getnnz(axis=1) > 6))


@form(FACTORS)
def spike_and_slab_scale(p):
    child = p("child", Y[:5])
    pm.Potential("y", pm.logp(pm.Normal.dist(0, pt.switch(bits(), 2.0, 0.4)), child))


@form(FACTORS)
def block_model_on_pairs(p):
    z = labels()
    pm.Bernoulli("y", p("B", AFFINITY)[z[INDEX], z[OTHER]], observed=BITS[:12])


@form(FACTORS)
def block_model_on_matrix(p):
    z = labels()
    pm.Bernoulli("y", p("B", AFFINITY)[z, :][:, z], observed=ADJACENCY)


@form(FACTORS)
def block_model_one_hot(p):
    member = pt.eye(3)[labels()]
    pm.Bernoulli("y", member @ p("B", AFFINITY) @ member.T, observed=ADJACENCY)


@form(FACTORS)
def lattice_by_roll(p):
    s = Spin("z", shape=(3, 3))
    pm.Potential("y", p("beta", 0.3) * s * (pt.roll(s, 1, 0) + pt.roll(s, 1, 1)))


@form(FACTORS)
def potts_by_slices(p):
    z = labels((2, 3))
    same = pt.eq(z[1:], z[:-1]).sum() + pt.eq(z[:, 1:], z[:, :-1]).sum()
    pm.Potential("y", p("beta", 0.7) * same)


@form(QUADRATIC)
def quadratic_potential(p):
    s = Spin("z", 0.1, shape=9)
    pm.Potential("y", p("beta", 0.8) * (s @ J @ s))


@form(QUADRATIC)
def quadratic_by_einsum_on_three_values(p):
    s = pm.DiscreteUniform("z", -1, 1, shape=5)
    pm.Potential("y", pt.einsum("i,ij,j->", s, p("J", J[:5, :5]), s))


@form(QUADRATIC)
def squared_mean_beside_local_terms(p):
    z = bits(9)
    pm.Normal("local", z, observed=Y[:9])
    pm.Potential("y", -p("k", 9.0) * (z.mean() - 0.3) ** 2)


@form(LINK)
def function_of_the_mean(p):
    z = bits(9)
    pm.Normal("local", z, observed=Y[:9])
    pm.Binomial("y", 10, 0.1 + p("k", 0.7) * z.mean(), observed=6)


@form(LINK)
def fixed_count(p):
    z = bits(9)
    pm.Normal("local", z * p("a", 1.0), observed=Y[:9])
    pm.Potential("y", pt.switch(pt.eq(z.sum(), 3), 0, -np.inf))


@form(FACTORS)
def imputed_labels(p):
    z = pm.Categorical("z", [0.2, 0.5, 0.3], observed=np.ma.masked_less([0, -1, 2, -1, -1], 0))
    pm.Normal("y", p("mu", [-1, 0, 1])[z], observed=Y[:5])


@form(FACTORS)
def rater_accuracy(p):
    def logp(answer, truth, skill):
        return pt.log(pt.switch(pt.eq(truth, answer), skill, (1 - skill) / 2))

    skill = p("skill", [0.8, 0.6])[BITS[:12]]
    pm.CustomDist("y", labels()[INDEX], skill, logp=logp, observed=OTHER % 3, dtype="int64")


@form(FACTORS)
def many_scalars(p):
    z = [pm.Bernoulli(f"z{k}", 0.4) for k in range(4)]
    pm.Normal("y", p("a", 0.5) * pt.stack(z) * z[0] + p("mu", [0, 1])[z[1]], observed=Y[:4])


@form(FACTORS)
def coupled_vectors_of_different_alphabets(p):
    joined = pt.concatenate([labels(3), Spin("w", shape=2)])
    pm.Normal("y", p("a", 0.4) * joined[INDEX] * joined[OTHER], observed=Y[:12])


@form(FACTORS)
def discrete_parent(p):
    weights = p("T", AFFINITY)
    transition = weights / weights.sum(axis=1, keepdims=True)
    child = pm.Categorical("y", transition[labels(3)])
    pm.Normal("seen", child * p("a", 1.0), observed=Y[:3])


@form(FACTORS)
def offset_alphabets(p):
    parts = [
        pm.Categorical("z", [0.3, 0.7], shape=2),
        pm.DiscreteUniform("u", 3, [5, 6]),
        pm.Binomial("b", 1, p("q", 0.4), shape=2),
    ]
    pm.Normal("y", parts[0] + parts[1] * parts[2] / 3, observed=[1.0, 2.0])


@form(FACTORS)
def change_point(p):
    year = pm.DiscreteUniform("z", 1900, 2039)
    rate = pt.switch(year >= np.arange(1900, 2040, 10), p("early", 3.0), p("late", 1.0))
    pm.Poisson("y", rate, observed=[4, 2, 3, 5, 2, 3, 1, 2, 0, 1, 1, 0, 2, 1])


@form(FACTORS)
def named_dims(p):
    require_discrete_dims()
    z = pmd.Bernoulli("z", 0.4, dims="site")
    weights = pmd.as_xtensor(np.array([0.2, 0.5, 0.3]), dims=("label",))
    shift = pmd.Categorical("c", weights, core_dims="label")
    mean = z * pmd.as_xtensor(p("a", 1.0), dims=()) + shift / 2
    pmd.Normal("y", mean, 1, observed=pmd.as_xtensor(Y[:5], dims=("site",)))


@form(FACTORS, alphabet={"y": [-1, 1]})
def custom_lattice(p):
    def logp(s, beta):
        return beta * s * pt.roll(s, 1) + 0.2 * s

    pm.CustomDist("y", p("beta", 0.5), logp=logp, shape=6, dtype="int64")


@form(FACTORS)
def two_fair_coins(p):
    total = pm.Bernoulli("z", 0.5) + pm.Bernoulli("w", 0.5)
    pm.Potential("y", 0 * p("a", 1.0) * total)


@form(FACTORS)
def invalid_scale_in_some_states(p):
    pm.Normal("y", 0, p("a", 1.0) * labels(), observed=Y[:5])


@form(FACTORS)
def scattered_sums(p):
    total = pt.zeros(3)[np.array([0, 1, 0, 2, 1])].inc(bits() * p("a", Y[:5]))
    pm.Laplace("y", total, 1, observed=Y[5:8])


@form(FACTORS)
def mixture_with_its_own_covariances(p):
    z, factor = labels(), pt.as_tensor(np.tril(X[:6, :2].reshape(3, 2, 2), -1) + np.eye(2))
    pm.MvNormal("y", p("mu", X[:3, :2])[z], chol=(factor * p("sd", 1.0))[z], observed=X[5:10, :2])


@form(FACTORS)
def one_hot_mixture(p):
    member = pt.extra_ops.to_one_hot(labels(), 3)
    pm.Normal("y", member @ p("mu", [-1, 0, 2]), observed=Y[:5])


@form(LINK)
def ordinal_selection(p):
    eta = X @ (bits(9) * p("beta", Y[:9]))
    pm.OrderedLogistic("y", eta, np.array([-0.5, 0.6]), observed=BITS + BITS[::-1], compute_p=False)


@form(LINK)
def softmax_selection(p):
    logits = X @ (bits(9)[:, None] * p("beta", J[:, :3] * 4))
    pm.Categorical("y", logit_p=logits, observed=BITS + BITS[::-1])


@form(QUADRATIC)
def level_shifts(p):
    pm.Normal("y", pt.cumsum(bits(9) * p("jump", Y[:9])), observed=Y[9:18])


@form(FACTORS)
def ordered_change_points(p):
    first = pm.DiscreteUniform("z", 0, 7)
    second, time = pm.DiscreteUniform("w", first, 7), np.arange(8)
    pm.Normal("y", p("a", 1.0) * ((time >= first) & (time < second)), observed=Y[:8])


@form(GENERAL)
def sorted_values(p):
    pm.Normal("y", pt.cumsum(pt.sort(labels() * p("a", Y[:5]))), 2, observed=Y[5:10])


@form(QUADRATIC)
def free_matrix(p):
    pm.Normal("y", p("W", X[:12]) @ bits(9), observed=Y[:12])


@form(QUADRATIC)
def latent_features(p):
    pm.Normal("y", bits((3, 3)) @ p("W", X[:3, :4]), p("sd", 1 + BITS[:4]), observed=X[5:8, :4])


@form(FACTORS)
def lazy_branch(p):
    pm.Normal("y", ifelse(p("a", 1.0) > 0, p("b", 2.0), np.float64(0)) * bits(), observed=Y[:5])


@form(FACTORS)
def no_rows(p):
    z = bits()
    pm.Normal("nothing", X[:0, :5] @ (z * p("beta", Y[:5])), observed=Y[:0])
    pm.Normal("y", z, observed=Y[:5])
