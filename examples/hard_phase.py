"""The hard phase of the order-3 spiked tensor: the signal is there, and chains cannot find it."""

import matplotlib.pyplot as plt
import numpy as np

import pymc_strongrs as srs

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
prediction = srs.theory.spiked_tensor(np.linspace(3, 12, 181)).sel(order=2)
ax.plot(
    prediction["snr"], prediction["branch_multioverlap"].transpose("snr", ...), "--", color="grey"
)
ax.plot(prediction["snr"], prediction["multioverlap"], color="black", label="Posterior (theory)")

n, snrs = 100, [4, 6, 8, 10, 12]
overlaps = {"control": [], "posterior": []}
for snr in snrs:
    model = srs.models.spiked_tensor(n, snr, random_seed=snr)
    idata = srs.sample_replicas(model, replicas=12, tune=100, draws=25, random_seed=1)
    for group, values in overlaps.items():
        with_truth = idata[group]["sigma"].values * model["sigma_true"].get_value()
        values.append(with_truth.mean(axis=(1, 2)))
ax.plot(snrs, overlaps["control"], "s", color="C1", alpha=0.5)[0].set_label("Chains from the truth")
ax.plot(snrs, overlaps["posterior"], "o", color="C0", alpha=0.5)[0].set_label(
    "Chains from the prior"
)

ax.set(xlabel="snr", ylabel="Overlap with the truth", title=f"N = {n}; dashed: the other branch")
ax.legend()
figure.savefig("hard_phase.png")
