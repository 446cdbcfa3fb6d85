"""Math functions on decimals of a hundred digits: the truth that polynomials are fitted to and measured against."""

import decimal
from decimal import Decimal
from itertools import count

DIGITS = decimal.Context(prec=100)
"""Call this module's functions within `decimal.localcontext(DIGITS)`."""


def _series(first, ratio):
    """The sum whose k-th term is the one before times `ratio(k)`."""
    total = term = first
    steps = count(1)
    while total + (term := term * ratio(next(steps))) != total:
        total += term
    return total


def sin(x):
    return _series(x, lambda k: -x * x / (2 * k * (2 * k + 1)))


def cos(x):
    return _series(Decimal(1), lambda k: -x * x / (2 * k * (2 * k - 1)))


with decimal.localcontext(DIGITS):
    PI = _series(Decimal(2), lambda k: Decimal(k) / (2 * k + 1))
    LN2 = Decimal(2).ln()


def erf(x):
    return _series(2 * x, lambda k: 2 * x * x / (2 * k + 1)) * (-x * x).exp() / PI.sqrt()


def scaled_erfc(x):
    """erfc(x) exp(x²), for x from 0 up. Far out, where 1 - erf has no digits left, it is a continued fraction."""
    if x < 6:
        return (1 - erf(x)) * (x * x).exp()
    rest = x
    for k in range(200, 0, -1):
        rest = x + k / (2 * rest)
    return 1 / (rest * PI.sqrt())


def atanh(x):
    return ((1 + x) / (1 - x)).ln() / 2


def atan(x):
    return _series(x / (1 + x * x), lambda k: 2 * k * x * x / ((2 * k + 1) * (1 + x * x)))


def asin(x):
    return atan(x / (1 - x * x).sqrt())


def sinh(x):
    return (x.exp() - (-x).exp()) / 2
