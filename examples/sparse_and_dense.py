"""Two models with one overlap and different higher multioverlaps: R12 does not fix zeta."""

from functools import partial

import matplotlib.pyplot as plt
from scipy.optimize import brentq

import pymc_strongrs as srs

sparse = srs.theory.censored_block_model(degree=5, noise=0.2, population=50_000, random_seed=1)
overlap = sparse["multioverlap"].sel(order=2).item()
snr = brentq(lambda x: srs.theory.spiked_wigner(x)["multioverlap"].sel(order=2) - overlap, 1.1, 5)
cases = {
    "Censored block model, degree 5, noise 0.2": (
        partial(srs.models.censored_block_model, degree=5, noise=0.2),
        4_000,
        sparse,
    ),
    f"Spiked Wigner, snr {snr:.2f}": (
        partial(srs.models.spiked_wigner, snr=snr),
        1_000,
        srs.theory.spiked_wigner(snr),
    ),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (title, (build, n, prediction)) in zip(axes, cases.items(), strict=True):
    result = srs.study(build, [n], 16, perturb=False, align=True, orders=(2, 4, 6), random_seed=1)
    result["zeta"]["density"].sel(n=n).plot(ax=ax, marker="o", linestyle="", label="Samples")
    prediction["zeta"].plot.step(ax=ax, where="mid", color="black", label="Prediction")
    ax.set(title=f"{title}, N = {n:,}", xlabel="Posterior mean of a spin", ylabel="zeta")

    table = result["summary"].dataset.sel(n=n).assign(prediction=prediction["multioverlap"])
    print(title, table.to_dataframe()[["mean", "mcse", "prediction"]].round(4), sep="\n")
axes[0].legend()
figure.savefig("sparse_and_dense.png")
