"""Symmetric models, and exact draws from one of their gauges scattered over all of them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

SITES = 60


def to_trace(draws):
    """Name the dimensions as PyMC does for a model that gives none."""
    variables = {
        name: (("chain", "draw", *(f"{name}_dim_{k}" for k in range(x.ndim - 2))), x)
        for name, x in draws.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def namings(labels, switching, rng, shape=(6, 60)):
    """Give a permutation for each draw. Half of the chains keep the names that they have."""
    names = np.tile(np.arange(labels), (*shape, 1))
    if switching:
        names[3:] = rng.permuted(names[3:], axis=-1)
    else:
        for chain in range(3, shape[0]):
            names[chain] = np.roll(names[chain], 1 + chain % (labels - 1), axis=-1)
    return names


def mixture(labels, names, rng):
    """Give draws of a mixture's parameters and of much that follows from them, so named."""
    shape = names.shape[:2]

    def noisy_labels(sites):
        typical = np.arange(sites) ** 2 // 7 % labels
        size = (*shape, sites)
        drawn = np.where(rng.random(size) < 0.1, rng.integers(labels, size=size), typical)
        return np.take_along_axis(names, drawn, axis=-1)

    old = np.argsort(names, axis=-1)

    def by_label(values):
        return np.take_along_axis(values, old, axis=-1)

    z = noisy_labels(SITES)
    hot = z[..., None] == np.arange(labels)
    mu = by_label(rng.normal(np.linspace(-3, 3, labels), 0.2, names.shape))
    scales = by_label(rng.gamma(100, 0.01 * np.arange(1, labels + 1), names.shape))
    weights = by_label(rng.gamma(1 + np.take_along_axis(hot.sum(axis=2), names, axis=-1)))
    block = rng.normal(np.arange(labels**2).reshape(labels, labels), 0.3, (*names.shape, labels))
    block = np.take_along_axis(np.take_along_axis(block, old[..., None], 2), old[:, :, None], 3)
    return {
        "z": z,
        "second": noisy_labels(25),
        "unrelated": (rng.random((*shape, 20)) < np.linspace(0.1, 0.6, 20)).astype(int),
        "mu": mu,
        **{f"scale{k}": scales[..., k] for k in range(labels)},
        "weights": weights / weights.sum(axis=-1, keepdims=True),
        "block": block,
        "slopes": rng.normal(np.arange(1, labels + 1), 0.3, names.shape),
        "noise": rng.gamma(50, 0.1, shape),
        "spin": 2 * z - 1,
        "effect": np.sqrt(z + 2.0),
        "hot": hot,
        "counts": hot.sum(axis=2),
        "first_count": hot[..., 0].sum(axis=2),
        "fitted": np.take_along_axis(mu, z, axis=-1),
        "contrast": mu[..., 1] - mu[..., 0],
    }


def mixture_model(prior_means=0.0):
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2)
        mu = pm.Normal("mu", prior_means, 5, shape=2)
        low, high = pm.HalfNormal("low", 2), pm.HalfNormal("high", 2)
        z = pm.Bernoulli("z", p, shape=SITES)
        pm.Deterministic("ratio", pt.exp(mu[1]) / high)
        data = np.where(np.arange(SITES) % 2, 3.0, -3.0)
        pm.Normal("y", mu[z], pt.stack([low, high])[z], observed=data)
    return model


def mixture_model_draws(rng):
    """Give draws in which only the model can tell that ``p`` and the scales change."""
    flipped = namings(2, False, rng)[..., 0] == 1
    z = (np.arange(SITES) % 2) ^ (rng.random((*flipped.shape, SITES)) < 0.05) ^ flipped[..., None]
    mu = rng.normal([-3, 3], 0.2, (*flipped.shape, 2))
    mu[flipped] = mu[flipped][:, ::-1]
    low, high = rng.gamma(50, 0.02, (2, *flipped.shape))
    p, ratio = rng.beta(30, 30, flipped.shape), np.exp(mu[..., 1]) / high
    return {"z": z, "p": p, "mu": mu, "low": low, "high": high, "ratio": ratio}
