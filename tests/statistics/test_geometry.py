import numpy as np
import pytest

from pymc_strongrs.statistics.geometry import ONE_PEAK, Cloud
from pymc_strongrs.statistics.values import Support
from tests.report.synthetic import around, patterns

SPINS = Support(-1, 1, 2)


@pytest.mark.parametrize("levels", [2, 3, 0])
@pytest.mark.parametrize("size", [1, 5, 20])
def test_coupling_counts_the_sites_that_move_together(levels, size):
    rng = np.random.default_rng(0)
    shape = 8, 64, 1000 // size
    values = rng.integers(levels, size=shape) / (levels - 1) if levels else rng.random(shape)
    coupling, error = Cloud(values.repeat(size, axis=-1), Support(0, 1, levels)).coupling()
    assert coupling == pytest.approx(size, rel=0.05)
    assert error < 0.05 * size


def test_one_peak_is_the_least_value_over_unimodal_laws():
    # A law with its peak at 0 is a uniform variable times another; try those of two values.
    weight, ratio = np.meshgrid(np.linspace(0.002, 0.998, 400), np.linspace(-1, 1, 401))
    m1, m2, m3, m4 = ((weight + (1 - weight) * ratio**k) / (k + 1) for k in range(1, 5))
    variance, third = m2 - m1**2, m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    least = (fourth / variance**2 - third**2 / variance**3).min()
    assert least == pytest.approx(ONE_PEAK, abs=1e-3)


@pytest.mark.parametrize("noise", [0.0, 0.2, 0.5])
def test_memory_is_the_share_of_variance_between_chains(noise):
    memory, _ = Cloud(around(patterns(8, 2000)[:, None], noise), SPINS).memory(0.5, 1)
    assert memory == pytest.approx((1 - 2 * noise) ** 2, abs=0.01)


def test_the_truth_is_scored_as_a_direct_computation_scores_it():
    # Enough sites to span several blocks.
    draws = around(patterns(1, 9000), chains=4, draws=64).astype(float)
    truth = around(patterns(1, 9000), 0.3, seed=1)[0, 0]
    cloud = Cloud(draws, SPINS, truth)
    pairs = np.einsum("cds,efs->cdef", draws, draws, optimize=True) / 9000
    own = np.array([np.delete(pairs[chain], chain, axis=1) for chain in range(4)])
    twin = np.array([np.delete(draws @ truth / 9000, chain, axis=0) for chain in range(4)])

    assert cloud.truth_overlap().gap == pytest.approx(twin.mean() - own.mean(), abs=1e-5)
    gap, spread, tail = cloud.truth_isolation()
    nearest = own.max(axis=(2, 3))
    assert gap == pytest.approx(nearest.mean() - twin.max(axis=(1, 2)).mean(), abs=1e-5)
    assert (spread, tail) == pytest.approx((nearest.std(), 0), abs=1e-5)
