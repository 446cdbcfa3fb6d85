"""Traces plain NumPy code to the IR, through NumPy's own dispatch protocols.

A `Tracer` stands in for each array. NumPy hands it every function that it is passed to, `dispatch` looks that
function up, and the code in `numpy/` builds its ops. `control` and `gradients` build regions, and `functions` makes a
module of the whole.
"""

from tfc.frontends.python import numpy, scipy

__all__ = ["numpy", "scipy"]
