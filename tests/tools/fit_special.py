"""Derives dialects/special/coefficients.py. From tests/: python -m tools.fit_special > FILE, then format it."""

import decimal
import math
from decimal import Decimal
from functools import cache, partial

import mpmath as mp
import numpy as np
from support import precise
from support.special import normal_quantile
from tools.fit import parts, solve

POINTS, ROUNDS = 120, 16


def fit(function, low, high, above, below):
    """P and Q of these degrees, with Q(0) = 1, that about minimise the greatest relative error of P / Q."""
    nodes = [(1 - math.cos(math.pi * (k + 0.5) / POINTS)) / 2 for k in range(POINTS)]
    points = [low + (4 * node / (1 - node) if high == math.inf else (high - low) * node) for node in nodes]
    wanted = np.array([Decimal(str(function(mp.mpf(x)))) for x in points])
    powers = np.array([[Decimal(x) ** k for k in range(max(above, below) + 1)] for x in points])
    columns = np.column_stack([powers[:, : above + 1] / wanted[:, None], -powers[:, 1 : below + 1]])
    divisors, emphasis = (1 + powers[:, 1]) ** below, np.full(POINTS, Decimal(1))
    for trip in range(ROUNDS):  # Each solves for P / f = Q, weighted by the last Q and, as Lawson does, the last error.
        weighted = columns.T * (emphasis / divisors**2)
        found = solve(weighted @ columns, weighted.sum(axis=1))
        divisors = 1 + powers[:, 1 : below + 1] @ found[above + 1 :]
        errors = abs((columns @ found - 1) / divisors)
        emphasis *= errors / errors.max() if trip > 3 else 1
    return (tuple(map(float, found[: above + 1])), (1.0, *map(float, found[above + 1 :]))), errors.max()


@cache
def digamma_root():
    return mp.findroot(mp.digamma, 1.46)


def digamma_rest(x):
    root = digamma_root()
    return (mp.digamma(x) - mp.log((x + 1) / (root + 1))) * x / (x - root)


def inverse_erf_ratio(w):
    y = mp.sqrt(-mp.expm1(-w))
    return -normal_quantile(mp.exp(-w) / (1 + y) / 2) / mp.sqrt(2) / y


def far_bessel(order, t):
    return mp.besseli(order, 1 / t) * mp.exp(-1 / t) / mp.sqrt(t)


FITS = {
    # name: (what R is, R, from, to, the degrees of P and Q)
    "LOG_GAMMA": ("log gamma(1 + t) = t (t - 1) R(t)", lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0, 9, 10, 10),
    "DIGAMMA": ("digamma(x) = log((x + 1) / (root + 1)) + (x - root) R(x) / x", digamma_rest, 0, math.inf, 8, 8),
    "INVERSE_ERF": ("erfinv(y) = y R(-log(1 - y²))", inverse_erf_ratio, 0, 37, 14, 14),
    "SINGLE_INVERSE_ERF": ("The same for f32", inverse_erf_ratio, 0, 17, 5, 5),
    "FAR_INVERSE_ERF": (
        "erfinv(y) = R(t) for -log(1 - y²) = (6 + t)²",
        lambda t: inverse_erf_ratio((6 + t) ** 2),
        0,
        21.5,
        8,
        7,
    ),
    "SCALED_ERFC": ("erfc(x) exp(x²) = R(x)", lambda x: mp.erfc(x) * mp.exp(x * x), 0, math.inf, 10, 11),
    "FAR_BESSEL_0": ("I0(x) exp(-x) = R(1 / x) / sqrt(x)", partial(far_bessel, 0), 0, 1 / 20, 13, 0),
    "FAR_BESSEL_1": ("I1(x) exp(-x) = R(1 / x) / sqrt(x)", partial(far_bessel, 1), 0, 1 / 20, 13, 0),
}


def main():
    print('"""Rational functions R, as a numerator and a denominator. Written by tests/tools/fit_special.py."""\n')
    print(f"DIGAMMA_ROOT = {parts(Decimal(str(digamma_root())), [53, 53])}")
    for name, (meaning, function, low, high, *degrees) in FITS.items():
        coefficients, error = fit(function, low, high, *degrees)
        print(f"\n# {meaning}, from {low:g} to {high:g}, with an error of {error:.1e}.\n{name} = {coefficients}")


if __name__ == "__main__":
    with decimal.localcontext(precise.DIGITS), mp.workdps(40):
        main()
