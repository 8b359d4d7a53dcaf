"""A verdict on a trace or a study. See docs/report.md for how to read it."""

from pymc_strongrs.report.result import Cause, Check, Report
from pymc_strongrs.report.verdict import diagnose

__all__ = ["Cause", "Check", "Report", "diagnose"]
