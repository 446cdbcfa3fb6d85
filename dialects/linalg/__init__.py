"""Dense linear algebra on stacks of matrices."""

from tfc.dialects.linalg.bands import Band, band_part, broadcast_stacks, diagonal, grid, identity_like, transposed
from tfc.dialects.linalg.factors import cholesky, det, qr, slogdet, solve, solve_triangular

__all__ = [
    "Band",
    "band_part",
    "broadcast_stacks",
    "cholesky",
    "det",
    "diagonal",
    "grid",
    "identity_like",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "transposed",
]
