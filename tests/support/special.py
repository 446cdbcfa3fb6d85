"""Measures the error of `tfc.special` against mpmath. From tests/: python -m support.special COUNT"""

import sys

import mpmath as mp
import numpy as np
import scipy.special

import tfc


def normal_quantile(p):
    x = mp.mpf(scipy.special.ndtri_exp(float(mp.log(p))))
    for _ in range(2):
        x -= (mp.ncdf(x) - p) / mp.npdf(x)
    return x


def _log_gamma(x):
    return mp.loggamma(x).real


def _log_beta(a, b):
    with mp.workdps(60):
        return _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)


def _spread(rng, count, *spans):
    """Even in each span, or in its logarithm where the span is wide."""
    return np.concatenate(
        [
            np.sign(low) * np.exp(rng.uniform(*np.sort(np.log(np.abs([low, high]))), count))
            if low * high > 0
            else rng.uniform(low, high, count)
            for low, high in spans
        ]
    )


POSITIVE = [(0, 3), (0, 15), (1e-300, 1e300), (1e-3, 1e6)]
NEGATIVE = [(-20, 0), (-1e6, -1e-6)]
BESSEL = [(-3, 3), (-40, 40), (1e-300, 1e300), (1, 1e5)]
ROWS = {
    # (name, where): (the truth, the spans of the arguments, the least size that an error is relative to, the bound)
    ("gammaln", "x > 0"): (_log_gamma, POSITIVE, 0, 12),
    ("gammaln", "x < 0"): (_log_gamma, NEGATIVE, 1, 16),
    ("digamma", "x > 0"): (mp.digamma, POSITIVE, 0, 8),
    ("digamma", "x < 0"): (mp.digamma, NEGATIVE, 1, 32),
    ("betaln", "a, b > 0"): (_log_beta, [(0, 15), (1e-10, 1e15)], 1, 64),
    ("erfinv", ""): (mp.erfinv, [(-1, 1), (1e-300, 1), (0.999, 1)], 0, 10),
    ("ndtri", ""): (normal_quantile, [(0, 1), (1e-300, 1), (1e-20, 1)], 0, 10),
    ("log_ndtr", "x < 0"): (lambda x: mp.log(mp.ncdf(x)), [(-5, 0), (-1e6, -1e-6)], 0, 8),
    ("log_ndtr", "x > 0"): (lambda x: mp.log1p(-mp.ncdf(-x)), [(0, 5), (0, 37)], 0, 12),
    ("log_expit", ""): (lambda x: -mp.log1p(mp.exp(-x)), [(-5, 5), (-700, 700)], 0, 4),
    ("xlog1py", ""): (lambda x, y: x * mp.log1p(y), [(-1, 5), (1e-100, 1e100)], 0, 4),
    ("i0e", ""): (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), BESSEL, 0, 12),
    ("i1e", ""): (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), BESSEL, 0, 12),
}


def worst_errors(count):
    """For each row, the worst error of native code in f64, in ulps."""
    rng = np.random.default_rng(0)
    arguments = [
        [rng.permutation(_spread(rng, count, *spans)) for _ in range(getattr(scipy.special, name).nin)]
        for (name, _), (_, spans, _, _) in ROWS.items()
    ]
    results = tfc.jit(lambda given: [getattr(tfc.special, name)(*x) for (name, _), x in zip(ROWS, given)])(arguments)
    worst = {}
    for (row, (truth, _, floor, _)), given, found in zip(ROWS.items(), arguments, results):
        with mp.workdps(30):
            wanted = [truth(*map(mp.mpf, each)) for each in zip(*given)]
            worst[row] = np.max(
                [float(abs(y - x)) / np.spacing(max(abs(float(x)), floor)) for x, y in zip(wanted, found)]
            )
    return worst


if __name__ == "__main__":
    for (name, where), error in worst_errors(int(sys.argv[1])).items():
        print(f"{name:10} {where:10} {error:.1f}")
