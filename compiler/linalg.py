"""What `numpy.linalg` lacks of SciPy's linear algebra. Each function works on arrays and on traced values.

The names and arguments are SciPy's, and matrices may come in stacks. Nothing is overwritten, and nothing is checked for
being finite, whatever `overwrite_a`, `overwrite_b` and `check_finite` say.
"""

from __future__ import annotations

from tfc.frontends.python.scipy import linalg
from tfc.transforms import anywhere

__all__ = ["cho_factor", "cho_solve", "cholesky", "expm", "lu_factor", "lu_solve", "solve_triangular"]

cho_factor = anywhere(linalg.cho_factor)
cho_solve = anywhere(linalg.cho_solve)
cholesky = anywhere(linalg.cholesky)
expm = anywhere(linalg.expm)
lu_factor = anywhere(linalg.lu_factor)
lu_solve = anywhere(linalg.lu_solve)
solve_triangular = anywhere(linalg.solve_triangular)
