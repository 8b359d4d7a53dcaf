"""Averages over disorder. See docs/studies.md for the layout of a result."""

from pymc_strongrs.studies.driver import study

__all__ = ["study"]
