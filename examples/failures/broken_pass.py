"""A pass that joins a value inside a loop to an op outside it.

In TensorFlow 1 a fusion pass did this, and the graph failed later with "inputs from different frames". Here a value
is visible only in its region, and the pipeline stops at the pass that breaks that rule.
"""

import numpy as np

import tfc
from tfc.dialects import scf
from tfc.dialects.core import Rewriter
from tfc.driver.pipeline import PASSES, stages


class SkipLoops(Rewriter):
    """The fault: what follows a loop is made to use the values of its body, in place of its results."""

    def rewrite(self, op):
        results = self.copy(op)
        return results[0].op.regions[-1].results if scf.Loop.of(op) else results


module = tfc.trace(lambda x: tfc.fori_loop(0, 3, lambda i, v: np.tanh(v), x) * 2, inputs={"x": "f32[N]"})
passes = {**PASSES, "skip-loops": lambda function: SkipLoops().function(function)}
try:
    for name, _ in stages(module, ["simplify", "skip-loops", "fuse"], passes=passes):
        print(f"the IR is valid after '{name}'")
except tfc.CompileError as error:
    print(error)
