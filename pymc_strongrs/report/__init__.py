"""A verdict on a trace or a study. See docs/report.md for how to read it."""

from pymc_strongrs.report.render import Report
from pymc_strongrs.report.result import Cause, Check
from pymc_strongrs.report.verdict import diagnose

__all__ = ["Cause", "Check", "Report", "diagnose"]
