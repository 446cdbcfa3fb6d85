"""First and second derivatives, against closed forms, where textbook formulas cancel or divide by zero."""

import math

import numpy as np
import pytest
import scipy.special

import tfc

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
