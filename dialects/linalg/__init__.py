"""Dense linear algebra on stacks of matrices. Each factorisation is one op, with a closed-form derivative."""

from tfc.dialects.linalg.bands import Band, band_part, grid
from tfc.dialects.linalg.determinants import det, det_op, log_det_op, slogdet
from tfc.dialects.linalg.functions import expm, lstsq, pinv, pinv_op, rounding_share
from tfc.dialects.linalg.matrices import (
    adjoint,
    conj,
    diagonal,
    epsilon,
    hermitian,
    identity_like,
    length,
    squared,
    transposed,
    triangle,
)
from tfc.dialects.linalg.orthogonal import qr, qr_op
from tfc.dialects.linalg.perturbation import RESOLVENTS
from tfc.dialects.linalg.spectral import eigh, eigh_op, svd, svd_op
from tfc.dialects.linalg.systems import inv, lu, lu_op, order_of, require_regular, solve, solve_lu, solve_op
from tfc.dialects.linalg.triangular import (
    cholesky,
    cholesky_op,
    cholesky_or_nan,
    solve_cholesky,
    solve_triangular,
    substitute,
)

OPS = (det_op, log_det_op, pinv_op, lu_op, solve_op, qr_op, eigh_op, svd_op, cholesky_op, substitute, *RESOLVENTS)

__all__ = [
    "OPS",
    "Band",
    "adjoint",
    "band_part",
    "cholesky",
    "cholesky_or_nan",
    "conj",
    "det",
    "diagonal",
    "eigh",
    "epsilon",
    "expm",
    "grid",
    "hermitian",
    "identity_like",
    "inv",
    "length",
    "lstsq",
    "lu",
    "order_of",
    "pinv",
    "qr",
    "require_regular",
    "rounding_share",
    "slogdet",
    "solve",
    "solve_cholesky",
    "solve_lu",
    "solve_triangular",
    "squared",
    "svd",
    "transposed",
    "triangle",
]
