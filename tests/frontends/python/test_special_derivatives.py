"""First and second derivatives, against closed forms, where textbook formulas cancel or divide by zero."""

import math

import numpy as np
import pytest
import scipy.special

import tfc
from tfc.dialects import special
from tfc.frontends.python.tracer import Tracer

INF, LN5, PI = math.inf, math.log(5), math.pi
NEAR_ONE = 1 - 2.0**-40
GAP = 2.0**-40 * (1 + NEAR_ONE)
TWICE = np.array([0, 0])

# A function of a vector, a point, the gradient, and the Hessian where there is one.
CASES = {
    "power at the exponent 0": (lambda v: v[0] ** v[1], [5, 0], [0, LN5], [[0, 0.2], [0.2, LN5**2]]),
    "power of 0": (lambda v: v[0] ** v[1], [0, 2], [0, 0], [[2, 0], [0, 0]]),
    "power of infinity": (lambda v: v[0] ** v[1], [INF, -1], [0, 0], None),
    "polynomial at 0": (lambda v: np.sum(v ** np.arange(4)), [0], [1], [[2]]),
    "squared norm": (lambda v: np.linalg.norm(v) ** 2, [0, 0], [0, 0], 2 * np.eye(2)),
    "squared magnitude": (lambda v: abs(v[0]) ** 2 + np.square(abs(v[1])), [0, 0], [0, 0], 2 * np.eye(2)),
    "squared deviation": (lambda v: np.std(v) ** 2, [3, 3], [0, 0], [[0.5, -0.5], [-0.5, 0.5]]),
    "deviation": (np.std, [3, 3], [0, 0], None),
    "hypot": (lambda v: np.hypot(*v), [3e200, 4e200], [0.6, 0.8], np.array([[16, -12], [-12, 9]]) / 125e200),
    "arctan2 far out": (lambda v: np.arctan2(*v), [3e200, 4e200], [16e-202, -12e-202], None),
    "arctan2 close in": (lambda v: np.arctan2(*v), [3e-200, 4e-200], [16e198, -12e198], None),
    "tanh far out": (lambda v: np.tanh(v[0]), [20], [4 * math.exp(-40)], [[-8 * math.exp(-40)]]),
    "tanh near 0": (lambda v: np.tanh(v[0]), [1e-20], [1], [[-2e-20]]),
    "tanh at infinity": (lambda v: np.tanh(v[0]), [-INF], [0], [[0]]),
    "expit far out": (lambda v: scipy.special.expit(v[0]), [50], [math.exp(-50)], [[-math.exp(-50)]]),
    "arcsin near 1": (lambda v: np.arcsin(v[0]), [NEAR_ONE], [GAP**-0.5], [[NEAR_ONE * GAP**-1.5]]),
    "arctanh near 1": (lambda v: np.arctanh(v[0]), [NEAR_ONE], [1 / GAP], [[2 * NEAR_ONE / GAP**2]]),
    "arctanh near 0": (lambda v: np.arctanh(v[0]), [1e-20], [1], [[2e-20]]),
    "sinc at 0": (lambda v: np.sinc(v[0]), [0], [0], [[-(PI**2) / 3]]),
    "sinc near 0": (lambda v: np.sinc(v[0]), [1e-9], [-1e-9 * PI**2 / 3], [[-(PI**2) / 3]]),
    "cbrt at 0": (lambda v: np.cbrt(v[0]), [0], [INF], None),
    "remainder": (lambda v: v[0] % v[1] + np.fmod(*v), [1, 0.1], [2, -18], np.zeros((2, 2))),
    "logaddexp in a tie": (lambda v: np.logaddexp(*v), [1, 1], [0.5, 0.5], [[0.25, -0.25], [-0.25, 0.25]]),
    "logaddexp of nothing": (lambda v: np.logaddexp(*v), [-INF, 1], [0, 1], np.zeros((2, 2))),
    "prod with zeros": (np.prod, [0, 0, 3], [0, 0, 0], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
    "prod with an infinity": (np.prod, [INF, 2], [2, INF], None),
    "prod that vanishes": (np.prod, [1e-200, 1e-200], [1e-200, 1e-200], [[0, 1], [1, 0]]),
    "cumprod with a zero": (lambda v: np.cumprod(v).sum(), [2, 0, 3], [1, 8, 0], [[0, 4, 0], [4, 0, 2], [0, 2, 0]]),
    "at.multiply by zero": (
        lambda v: v[:1].at[TWICE].multiply(v[1:])[0],
        [2, 0, 3],
        [0, 6, 0],
        [[0, 3, 0], [3, 0, 2], [0, 2, 0]],
    ),
    "cross_entropy of a class ruled out": (
        lambda v: tfc.nn.cross_entropy(v, np.array([0.0, 0, 1])),
        [0, -INF, 0],
        [0.5, 0, -0.5],
        [[0.25, 0, -0.25], [0, 0, 0], [-0.25, 0, 0.25]],
    ),
    "logsumexp of a class ruled out": (tfc.nn.logsumexp, [0, -INF], [1, 0], np.zeros((2, 2))),
    "softplus at 0": (lambda v: tfc.nn.softplus(v[0]), [0], [0.5], [[0.25]]),
    "interp at a knot": (lambda v: np.interp(v[0], [0, 1, 2], v[1:]), [1, 0, 1, 4], [3, 0, 1, 0], None),
}


@pytest.mark.parametrize(("function", "point", "gradient", "hessian"), CASES.values(), ids=CASES)
def test_derivatives(function, point, gradient, hessian):
    point = np.array(point, float)
    np.testing.assert_allclose(tfc.grad(function)(point), gradient, rtol=1e-13)
    if hessian is not None:
        np.testing.assert_allclose(tfc.jacobian(tfc.grad(function))(point), hessian, rtol=1e-13)


def test_the_gradients_in_native_code():
    found = tfc.jit(lambda points: [tfc.grad(case[0])(x) for case, x in zip(CASES.values(), points)])(
        [np.array(case[1], float) for case in CASES.values()]
    )
    for got, (name, (_, _, gradient, _)) in zip(found, CASES.items()):
        np.testing.assert_allclose(got, gradient, rtol=1e-13, err_msg=name)


def test_a_class_that_is_ruled_out_adds_nothing_to_the_cross_entropy():
    assert tfc.nn.cross_entropy([0, -INF, 0], [0.0, 0.0, 1.0]) == pytest.approx(math.log(2))


ROOT = math.sqrt(2 * PI)
# For each function: a point, and the first two derivatives there. Most are the leading terms of a series.
TAILS = {
    "log_ndtr": [
        (-3000, 3000 + 1 / 3000 - 2 / 3000**3, -1 + 1 / 3000**2 - 6 / 3000**4),
        (-1e8, 1e8, -1),
        (-INF, INF, -1),
        (INF, 0, 0),
    ],
    "i0e": [(1e14, -0.5e-21 / ROOT, 0.75e-35 / ROOT), (-1e14, 0.5e-21 / ROOT, 0.75e-35 / ROOT), (INF, 0, 0)],
    "i1e": [(1e14, -0.5e-21 / ROOT, 0.75e-35 / ROOT), (-1e14, -0.5e-21 / ROOT, -0.75e-35 / ROOT), (-INF, 0, 0)],
    "expit": [(50, math.exp(-50), -math.exp(-50)), (1e-20, 0.25, -1.25e-21), (INF, 0, 0)],
    "logit": [(0, INF, -INF), (1, INF, INF), (0.5 + 2**-24, 4, 2**-19)],
    "erf": [(INF, 0, 0)],
    "erfc": [(-INF, 0, 0)],
    "ndtr": [(-INF, 0, 0)],
    "betaln of 1": [(x, -1 / x, x**-2) for x in (1e-15, 0.5, 1e6, 1e15, -0.25, -1000000.25, INF)],
    "betaln of a tiny number": [(1, -1e-20 * PI**2 / 6, 2e-20 * scipy.special.zeta(3))],
    "entropy": [(1e-30, 1 + math.log(1e-30), 1e30)],
}
COMPOSED = {
    "betaln of 1": lambda x: scipy.special.betaln(x, 1.0),
    "betaln of a tiny number": lambda x: scipy.special.betaln(1e-20, x),
    "entropy": lambda x: scipy.special.xlogy(x, x),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("name", TAILS)
def test_special_functions_in_their_tails(name, dtype, tolerance):
    function, (points, *wanted) = COMPOSED.get(name) or getattr(scipy.special, name), np.array(TAILS[name], dtype).T
    slope = tfc.grad(lambda x: function(x).sum())
    both = tfc.jit(lambda x: tfc.jvp(slope, (x,), (np.ones_like(x),)), backend="numpy")
    np.testing.assert_allclose(both(points), wanted, tolerance)


def test_digamma_has_scipys_signs_at_zero():
    np.testing.assert_array_equal(tfc.special.digamma(np.array([0.0, -0.0])), [-INF, INF])


def test_incomplete_gammas_of_large_parameters():
    a, deviates = np.meshgrid([3e3, 1e5, 2e5, 1e12, 1e30], [-3, 0, 0.5, 3])
    x = a + deviates * np.sqrt(a)
    both = tfc.jit(lambda a, x: [*map(Tracer, special.incomplete_gammas(a.value, x.value))], backend="numpy")
    np.testing.assert_allclose(both(a, x), [scipy.special.gammainc(a, x), scipy.special.gammaincc(a, x)], 1e-12)


def test_incomplete_beta_of_large_parameters():
    rows = np.array(
        [(2e5, 6e5, 0.2505), (1e12, 1e12, 0.5 - 2**-22), (2, 1e20, 3e-20), (1e10, 3, 1 - 2**-32), (1e30, 1e30, 0.5)]
    )
    beta = tfc.jit(lambda *given: Tracer(special.incomplete_beta(*(x.value for x in given))), backend="numpy")
    np.testing.assert_allclose(beta(*rows.T), [*scipy.special.betainc(*rows[:-1].T), 0.5], 1e-9)
