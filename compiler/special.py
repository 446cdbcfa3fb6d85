"""Special functions, with SciPy's names and arguments. Each works on arrays and on traced values.

Floats keep their type, and integers are computed as f64.
"""

from __future__ import annotations

from typing import Any

from tfc.frontends.python.scipy import special
from tfc.transforms import anywhere

__all__ = [
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0e",
    "i1e",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "softmax",
    "xlog1py",
    "xlogy",
]

log_softmax = anywhere(special.log_softmax)
logsumexp = anywhere(special.logsumexp)
softmax = anywhere(special.softmax)


@anywhere
def betaln(a: Any, b: Any) -> Any:
    """The logarithm of the magnitude of the beta function."""
    return special.elementwise("betaln", a, b)


@anywhere
def digamma(x: Any) -> Any:
    """The slope of `gammaln`."""
    return special.elementwise("psi", x)


@anywhere
def erf(x: Any) -> Any:
    """The error function."""
    return special.elementwise("erf", x)


@anywhere
def erfc(x: Any) -> Any:
    """`1 - erf(x)`, without cancellation."""
    return special.elementwise("erfc", x)


@anywhere
def erfinv(y: Any) -> Any:
    """The inverse of `erf`."""
    return special.elementwise("erfinv", y)


@anywhere
def expit(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    return special.elementwise("expit", x)


@anywhere
def gammaln(x: Any) -> Any:
    """The logarithm of the magnitude of the gamma function."""
    return special.elementwise("gammaln", x)


@anywhere
def i0e(x: Any) -> Any:
    """`exp(-abs(x))` times the modified Bessel function of the first kind and order 0."""
    return special.elementwise("i0e", x)


@anywhere
def i1e(x: Any) -> Any:
    """`exp(-abs(x))` times the modified Bessel function of the first kind and order 1."""
    return special.elementwise("i1e", x)


@anywhere
def log_expit(x: Any) -> Any:
    """`log(expit(x))`, without underflow."""
    return special.elementwise("log_expit", x)


@anywhere
def log_ndtr(x: Any) -> Any:
    """`log(ndtr(x))`, without underflow."""
    return special.elementwise("log_ndtr", x)


@anywhere
def logit(p: Any) -> Any:
    """The inverse of `expit`."""
    return special.elementwise("logit", p)


@anywhere
def ndtr(x: Any) -> Any:
    """The distribution function of the standard normal."""
    return special.elementwise("ndtr", x)


@anywhere
def ndtri(p: Any) -> Any:
    """The inverse of `ndtr`."""
    return special.elementwise("ndtri", p)


@anywhere
def xlog1py(x: Any, y: Any) -> Any:
    """`x * log1p(y)`, but 0 where x is 0."""
    return special.elementwise("xlog1py", x, y)


@anywhere
def xlogy(x: Any, y: Any) -> Any:
    """`x * log(y)`, but 0 where x is 0."""
    return special.elementwise("xlogy", x, y)
