"""Plots built on arviz-plots."""

from pymc_strongrs.plots.overlaps import plot_multioverlaps

__all__ = ["plot_multioverlaps"]
