"""Derives backends/llvm/math/coefficients.py. From tests/: python -m tools.fit > FILE, then format it."""

import decimal
import math
from decimal import Decimal

import numpy as np
from support import precise

POINTS, ROUNDS = 160, 25


def solve(matrix, right):
    """Gauss-Jordan elimination; the matrix is positive definite."""
    rows = np.column_stack([matrix, right])
    for pivot in range(len(rows)):
        row = rows[pivot] / rows[pivot, pivot]
        rows -= np.outer(rows[:, pivot], row)
        rows[pivot] = row
    return rows[:, -1]


def fit(function, weight, low, high, terms, number):
    """The coefficients, each a `number`, that about minimise the greatest `weight * |polynomial - function|`."""
    nodes = [(1 + math.cos(math.pi * (k + 0.5) / POINTS)) / 2 for k in range(POINTS)]
    points = [Decimal(low + (high - low) * node) for node in nodes]
    basis = np.array([[scale * x**k for k in range(terms)] for x, scale in zip(points, map(weight, points))])
    wanted = np.array([weight(x) * function(x) for x in points])
    emphasis = np.full(POINTS, Decimal(1))

    def least_squares(columns):
        return solve((columns.T * emphasis) @ columns, (columns.T * emphasis) @ wanted)

    for _ in range(ROUNDS):  # Lawson's method: stressing the worst points leads least squares to the minimax fit.
        emphasis *= abs(basis @ least_squares(basis) - wanted)
        emphasis /= emphasis.max()
    coefficients = []
    for k in range(terms):  # Later coefficients make up for the rounding of earlier ones.
        coefficients.append(float(number(least_squares(basis[:, k:])[0])))
        wanted -= basis[:, k] * Decimal(coefficients[-1])
    return coefficients, abs(wanted).max()


def erfc_root(t):
    return (1 - precise.erf(1 + t)).sqrt().sqrt()


def erfc_factor(s):
    x = 2 * s / (2 - s)
    return precise.scaled_erfc(x) * (x + 2) / 2


def odd(name, function, ranges):
    """The entry for an odd function whose slope at 0 is 1."""
    return f"{name}(x) = x + x³ P(x²)", lambda z: (function(z.sqrt()) / z.sqrt() - 1) / z, lambda z: z, ranges


HALF_LN2, EIGHTH_TURN = 0.3467, 0.79
SINGLE, DOUBLE = np.float32, np.float64
FITS = {
    # name: (what P is, P, the weight that makes its error relative, {type: (low, high, terms)})
    "EXP": (
        "exp(r) = 1 + r P(r)",
        lambda r: (r.exp() - 1) / r,
        lambda r: abs(r) / r.exp(),
        {SINGLE: (-HALF_LN2, HALF_LN2, 5), DOUBLE: (-HALF_LN2, HALF_LN2, 11)},
    ),
    "EXPM1": (
        "exp(r) - 1 = r + r² P(r)",
        lambda r: (r.exp() - 1 - r) / r**2,
        lambda r: r**2 / abs(r.exp() - 1),
        {SINGLE: (-HALF_LN2, HALF_LN2, 5), DOUBLE: (-HALF_LN2, HALF_LN2, 11)},
    ),
    "LOG": (
        "log(1 + f) = f + f² P(f)",
        lambda f: ((1 + f).ln() - f) / f**2,
        lambda f: f**2 / abs((1 + f).ln()),
        {SINGLE: (-0.25, 0.5, 8)},
    ),
    "ATANH": (
        "2 atanh(s) = 2s + s³ P(s²)",
        lambda z: 2 * (precise.atanh(z.sqrt()) / z.sqrt() - 1) / z,
        lambda z: z / 2,
        {DOUBLE: (0, 0.04, 8)},
    ),
    "ATANH_TAIL": (
        "2 atanh(s) = 2s + 2s³/3 + s⁵ P(s²)",
        lambda z: 2 * (precise.atanh(z.sqrt()) / z.sqrt() - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        {DOUBLE: (0, 0.04, 9)},
    ),
    "SIN": (
        "sin(r) = r + r³ P(r²)",
        lambda z: (precise.sin(z.sqrt()) / z.sqrt() - 1) / z,
        lambda z: z,
        {SINGLE: (0, EIGHTH_TURN**2, 3), DOUBLE: (0, EIGHTH_TURN**2, 6)},
    ),
    "COS": (
        "cos(r) = 1 + r² P(r²)",
        lambda z: (precise.cos(z.sqrt()) - 1) / z,
        lambda z: z / precise.cos(z.sqrt()),
        {SINGLE: (0, EIGHTH_TURN**2, 4), DOUBLE: (0, EIGHTH_TURN**2, 7)},
    ),
    "ERF": (
        "erf(x) = x + x P(x²), up to 1",
        lambda z: precise.erf(z.sqrt()) / z.sqrt() - 1,
        lambda z: z.sqrt() / precise.erf(z.sqrt()),
        {SINGLE: (0, 1, 6), DOUBLE: (0, 1, 12)},
    ),
    "ERF_TAIL": (
        "erf(1 + t) = 1 - P(t)⁴",
        erfc_root,
        lambda t: 4 * erfc_root(t) ** 3 * (1 + t**4 / 10),  # More at the far end, which must round to exactly 1.
        {SINGLE: (0, 3, 8), DOUBLE: (0, 5, 21)},
    ),
    "ERFC": (
        "erfc(x) = exp(-x²) t (1 + s P(s - 1)), for t = 2 / (x + 2) and s = x t",
        lambda u: (erfc_factor(u + 1) - 1) / (u + 1),
        lambda u: (u + 1) / erfc_factor(u + 1),
        {SINGLE: (-1, 0.68, 9), DOUBLE: (-1, 0.87, 24)},
    ),
    "ASIN": odd("asin", precise.asin, {SINGLE: (0, 0.25, 5), DOUBLE: (0, 0.25, 12)}),
    "ATAN": odd("atan", precise.atan, {SINGLE: (0, 1, 9), DOUBLE: (0, 1, 20)}),
    "SINH": odd("sinh", precise.sinh, {SINGLE: (0, 1, 3), DOUBLE: (0, 1, 7)}),
}


def parts(value, widths):
    """Floats with that many bits each, whose sum is nearest to `value`."""
    found = []
    for width in widths:
        fraction, exponent = math.frexp(value)
        found.append(math.ldexp(round(math.ldexp(fraction, width)), exponent - width))
        value -= Decimal(found[-1])
    return tuple(found)


def main():
    print('"""Polynomials, constant term first, and split constants. Written by tests/tools/fit.py."""\n')
    print("# All parts but the last are short, so that their products with a whole number of periods are exact.")
    print("LN2 =", {"float": parts(precise.LN2, [15, 24]), "double": parts(precise.LN2, [41, 53])})
    print(f"HALF_PI = {parts(precise.PI / 2, [33, 33, 33, 53])}")
    print("# With a fused multiply-add, they need not be.")
    fused = {"float": parts(precise.PI / 2, [24] * 3), "double": parts(precise.PI / 2, [53] * 3)}
    print(f"FUSED_HALF_PI = {fused}")
    print(f"TWO_THIRDS = {parts(Decimal(2) / 3, [53, 53])}")
    for name, (meaning, function, weight, ranges) in FITS.items():
        print(f"\n# {meaning}\n{name} = {{")
        for number, span in ranges.items():
            coefficients, error = fit(function, weight, *span, number)
            print(f"    # From {span[0]:g} to {span[1]:g}, with an error of {error:.1e}.")
            print(f'    "{"float" if number is SINGLE else "double"}": {tuple(coefficients)},')
        print("}")


if __name__ == "__main__":
    with decimal.localcontext(precise.DIGITS):
        main()
