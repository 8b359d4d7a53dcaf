"""The transition of the spiked Wigner model: samples against the replica-symmetric prediction."""

import numpy as np

import pymc_strongrs as srs

n = 400
grid = {"snr": [0.5, 1.0, 1.25, 1.5, 2.0, 3.0]}
result = srs.study(srs.models.spiked_wigner, [n], 8, grid=grid, orders=(2, 4, 6), random_seed=1)

# At this size the side observations round off the transition, so the prediction includes them.
prediction = srs.theory.spiked_wigner(np.linspace(0.3, 3, 100), n=[n])
figure = srs.plot_sweep(result, prediction=prediction, figure_kwargs={"figsize": (10, 3.2)})
figure.savefig("wigner_transition.png")
