"""`tfc check`: holds each pass, each instruction set and each gradient against the reference."""

from tfc.check.checker import Checker
from tfc.check.inputs import complete_arguments
from tfc.check.rounding import Finding, Verdict

__all__ = ["Checker", "Finding", "Verdict", "complete_arguments"]
