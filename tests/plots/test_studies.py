import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_strongrs as srs
from tests.statistics.enumeration import make_trace
from tests.studies.common import quick_study

SIZES, SNRS = [8, 16, 32], [0.5, 2.0]
SPINS = np.random.default_rng(0).choice([-1, 1], p=[0.2, 0.8], size=(5, 50, 200))
TRACE = make_trace(SPINS[1:], truth=SPINS[0, 0])


@pytest.fixture(scope="module")
def result():
    return quick_study(sizes=SIZES, grid={"snr": SNRS}, orders=(2, 4), draws=16)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(plots, visual, **place):
    return plots.viz[visual]["value"].sel(place).item()


def test_variances_come_with_the_fitted_slope(result):
    plots = srs.plot_variances(result, coords={"order": 4, "snr": 2}, backend="none")
    place = {"name": "R1234", "snr": 2, "variance": "total"}
    points, fit = drawn(plots, "points", **place), drawn(plots, "fit", **place)
    np.testing.assert_allclose(points["y"], result["summary"]["total_var"].sel(order=4, snr=2))
    slope = np.polyfit(np.log(fit["x"]), np.log(fit["y"]), 1)[0]
    assert slope == pytest.approx(result["decay"]["total_var"].sel(order=4, snr=2).item())
    assert f"{slope:.2f}" in drawn(plots, "title", name="R1234", snr=2)["string"]


def test_a_prediction_meets_its_own_order_and_size(result):
    prediction = srs.theory.spiked_wigner([0.5, 1, 3], n=[16, 100])
    plots = srs.plot_sweep(result, prediction=prediction, backend="none", visuals={"errors": False})
    line = drawn(plots, "prediction", name="R1234", n=16)
    np.testing.assert_allclose(line["x"], [0.5, 1, 3])
    np.testing.assert_allclose(line["y"], prediction["multioverlap"].sel(order=4, n=16))
    assert "errors" not in plots.viz.children


def test_a_trace_of_independent_spins_is_calibrated():
    points = srs.plot_calibration(TRACE, backend="none").viz["points"]["value"].item()
    assert points["x"][7] == pytest.approx(0.6, abs=4 * 0.8 / np.sqrt(SPINS[1:].size))
    assert points["y"][7] == pytest.approx(0.6, abs=4 * 0.8 / np.sqrt(100))


@pytest.mark.parametrize("plot", [srs.plot_fds, srs.plot_zeta, srs.plot_calibration])
def test_studies_and_traces_render(plot, result, tmp_path):
    def shows_red(data, **options):
        plot(data, backend="matplotlib", **options).savefig(tmp_path / "plot.png")
        red, green, blue = plt.imread(tmp_path / "plot.png")[..., :3].T
        return ((red > 0.9) & (green < 0.2) & (blue < 0.2)).any()

    visuals = {"errors": {"color": "red", "alpha": 1}, "points": False}
    assert shows_red(result, visuals=visuals, coords={"snr": 2})
    assert shows_red(TRACE, visuals=visuals)
    assert not shows_red(TRACE)


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda _: srs.plot_variances(TRACE), "needs a result of `study`"),
        (lambda r: srs.plot_variances(r, coords={"order": 3}), "Choose among"),
        (lambda r: srs.plot_fds(r, visuals={"point": False}), "Unknown visuals"),
        (lambda r: srs.plot_sweep(r, "mutual_information"), "no field"),
        (lambda r: srs.plot_sweep(r, parameter="alpha"), "swept"),
        (lambda r: srs.plot_sweep(r, prediction=srs.theory.spiked_wigner(2.0)), "must vary"),
        (lambda _: srs.plot_zeta(TRACE, prediction=srs.theory.spiked_wigner(SNRS)), "Select one"),
    ],
)
def test_mistakes_are_explained(result, plot, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot(result)
