"""Special functions. The gradient of each is that of its formula."""

from tfc.dialects.special.bessel import scaled_bessel
from tfc.dialects.special.gamma import digamma, incomplete_beta, incomplete_gammas, log_gamma, polygamma, zeta
from tfc.dialects.special.logarithms import logaddexp
from tfc.dialects.special.normal import inverse_erf, normal_quantile

__all__ = [
    "digamma",
    "incomplete_beta",
    "incomplete_gammas",
    "inverse_erf",
    "log_gamma",
    "logaddexp",
    "normal_quantile",
    "polygamma",
    "scaled_bessel",
    "zeta",
]
