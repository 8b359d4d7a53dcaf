"""Watch the multioverlaps of the spiked Wigner model concentrate as it grows.

The study is kept in wigner.nc, so a second run, or one after Ctrl-C, goes on from there.
"""

from functools import partial

import pymc_strongrs as srs

SNR, SIZES = 2.0, [100, 200, 400]

build = partial(srs.models.spiked_wigner, snr=SNR)
result = srs.study(build, SIZES, instances=40, store="wigner.nc", random_seed=1)

summary = result["summary"].to_dataset()
print(summary[["mean", "mcse", "total_var", "thermal_var", "quenched_var"]].to_dataframe())
print("\nExponent of n:")
print(result["decay"].to_dataset()[["total_var", "total_var_mcse"]].to_dataframe())

prediction = srs.theory.spiked_wigner(SNR, n=SIZES)  # with the side channels of each size
srs.plot_variances(result).savefig("wigner_variances.png")
srs.plot_fds(result).savefig("wigner_fds.png")
srs.plot_zeta(result, prediction=prediction).savefig("wigner_zeta.png")
srs.plot_calibration(result).savefig("wigner_calibration.png")
