"""The pass that raises loops: those that can be as they stand, and then those that must first be rearranged."""

from __future__ import annotations

from tfc.dialects import scf
from tfc.dialects.core import Function
from tfc.lowering.raising.distributing import distribute
from tfc.lowering.raising.skewing import skew
from tfc.lowering.raising.widening import widen_loops


def raise_loops(function: Function) -> Function:
    """Turns loops whose trips are independent, or only add to a total, into tensor ops, from the inside out."""
    function = widen_loops(function)
    if (skewed := skew(function)) is not function:
        raised = widen_loops(skewed)
        function = raised if _parallel_loops(raised) <= _parallel_loops(function) else function
    distributed = distribute(function)
    return function if distributed is function else widen_loops(distributed)


def _parallel_loops(function: Function) -> int:
    return sum(op.definition is scf.for_op and op.attrs["parallel"] for op in function.body.walk())
