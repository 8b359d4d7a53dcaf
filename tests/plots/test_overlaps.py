import numpy as np
import pytest
from arviz_plots import PlotCollection

from pymc_strongrs.plots import plot_multioverlaps
from tests.statistics.enumeration import make_trace

STUCK = make_trace(np.ones((4, 20, 30), int) * np.reshape([1, 1, -1, -1], (4, 1, 1)))


def test_all_pairs_of_chains_are_shown():
    plots = plot_multioverlaps(STUCK, orders=2, backend="none", visuals={"title": False})
    assert isinstance(plots, PlotCollection)
    assert "title" not in plots.viz.children
    overlaps = plots.data["R12"].values
    assert overlaps.mean() == pytest.approx(-1 / 3, abs=4 / np.sqrt(overlaps.size))


def test_renders_frozen_chains(tmp_path):
    plot_multioverlaps(STUCK, backend="matplotlib").savefig(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 0
