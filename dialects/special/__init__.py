"""Special functions."""

from tfc.dialects.special.bessel import i0e, i1e
from tfc.dialects.special.gamma import digamma, log_beta, log_gamma, polygamma, zeta
from tfc.dialects.special.incomplete import incomplete_beta, incomplete_gammas
from tfc.dialects.special.logarithms import expit, logaddexp, logit, xlog1py, xlogy
from tfc.dialects.special.normal import (
    erf,
    erfc,
    inverse_erf,
    inverse_erf_ratio,
    log_normal_cdf,
    normal_cdf,
    normal_quantile,
)

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "expit",
    "i0e",
    "i1e",
    "incomplete_beta",
    "incomplete_gammas",
    "inverse_erf",
    "inverse_erf_ratio",
    "log_beta",
    "log_gamma",
    "log_normal_cdf",
    "logaddexp",
    "logit",
    "normal_cdf",
    "normal_quantile",
    "polygamma",
    "xlog1py",
    "xlogy",
    "zeta",
]
