from functools import partial

import numpy as np
import pytest
import scipy.optimize
from support.tracing import assert_same

import tfc

X = np.array([0.5, 1.5, 2.0])


def root(x):
    return tfc.while_loop(lambda g: np.max(np.abs(g * g - x)) > 1e-14, lambda g: (g + x / g) / 2, x)


def test_gradients_nest_through_a_while_loop(backend):
    slope = tfc.grad(lambda x: np.sum(root(x)))
    found = tfc.jit(lambda x: (slope(x), tfc.grad(lambda x: np.sum(slope(x)))(x)), backend=backend)(X)
    np.testing.assert_allclose(found, [0.5 * X**-0.5, -0.25 * X**-1.5], rtol=1e-9)


def test_remat_gives_the_same_gradient():
    def total(x):
        return np.sum(tfc.fori_loop(0, 20, lambda i, c: np.sin(c) + x, x))

    assert_same(tfc.grad(total, remat=True)(X), tfc.grad(total)(X))


def test_argnums_aux_keywords_and_nests():
    def loss(params, label, x, *, scale):
        return np.sum(params["w"] * x) * scale + params["b"][0], {"count": x.size, "twice": 2 * x, "none": None}

    params, aux = {"w": X * 2, "b": (1.0, np.float32(3))}, {"count": 3, "twice": 2 * X, "none": None}
    gradient = {"w": X * 3, "b": (1.0, np.float32(0))}
    found = tfc.value_and_grad(loss, (-1, 0), has_aux=True)(params, "any object", X, scale=3)
    assert_same(found, ((40.0, aux), (X * 6, gradient)))
    assert_same(tfc.grad(loss, has_aux=True)(params, None, X, scale=3), (gradient, aux))


def test_a_captured_value_is_a_constant_for_the_inner_derivative_only():
    assert tfc.grad(lambda x: x * tfc.grad(lambda y: x * y + x)(x))(3.0) == 6


def test_stop_gradient():
    assert_same(tfc.grad(lambda x: np.sum(x * tfc.stop_gradient({"x": x})["x"]))(X), X)


def test_the_side_that_where_does_not_choose_adds_nothing():
    assert_same(
        tfc.grad(lambda x: np.where(x > 0, np.sqrt(x), 0).sum())(np.array([-1.0, 0, 4])), np.array([0, 0, 0.25])
    )


def test_jacobian_nests_the_arguments_inside_the_outputs(backend):
    function = tfc.jacobian(lambda x, s: ({"outer": np.outer(x, [1, 2]) * s, "sum": x.sum()}, s), (0, 1), has_aux=True)
    by_x = np.einsum("ik,j->ijk", np.eye(3), [3.0, 6])
    expected = {"outer": (by_x, np.outer(X, [1, 2])), "sum": (np.ones(3), 0.0)}
    assert_same(tfc.jit(function, inputs={"x": "f64[N]"}, backend=backend)(X, 3.0), (expected, 3.0))


def test_a_hessian_is_the_jacobian_of_a_gradient():
    assert_same(tfc.jacobian(tfc.grad(lambda x: np.sum(x**3)))(X), np.diag(6 * X))


SMOOTH = {
    "indexing": lambda x: x[[0, 0, 2], 1:] * x.at[1, ::2].set(x[0, 0] ** 2).at[[0, 0]].add(x[2])[:, :2],
    "sorting": lambda x: np.sort(x, 0) * np.median(x) + np.interp(x, [-1, 0, 9], x[0]) + x[x > 0.5].sum(),
    "statistics": lambda x: np.std(x, 0) * np.cumprod(x, 1) + np.linalg.norm(x) + np.cumsum(x, 0),
    "ufuncs": lambda x: np.hypot(x, x.T) + np.logaddexp(x, x.T) + np.cbrt(x) + np.log10(x * x) + x // 0.7 + x % 0.7,
    "factorisations": lambda x: np.linalg.solve(x, x[0]) + np.linalg.det(x) + np.linalg.cholesky(x @ x.T),
    "layout": lambda x: np.pad(np.roll(x, 1) * np.tril(x), 1, "reflect") ** 2,
}


@pytest.mark.parametrize("function", SMOOTH.values(), ids=SMOOTH)
def test_gradients_match_finite_differences(function):
    x, direction = np.random.default_rng(1).normal(size=(2, 3, 3))
    loss = tfc.jit(tfc.value_and_grad(lambda x: np.sum(np.sin(function(x)))), backend="numpy")
    slope = (loss(x + 1e-6 * direction)[0] - loss(x - 1e-6 * direction)[0]) / 2e-6
    assert np.vdot(loss(x)[1], direction) == pytest.approx(slope, rel=1e-6)


def test_scipy_takes_a_jitted_value_and_grad(backend):
    def rosenbrock(x, steepness):
        return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    jitted = tfc.jit(tfc.value_and_grad(rosenbrock), backend=backend)
    np.testing.assert_allclose(scipy.optimize.minimize(jitted, np.zeros(3), (100,), jac=True).x, 1, atol=1e-4)


def test_custom_vjp_with_other_kinds_of_argument(backend):
    @partial(tfc.custom_vjp, nondiff_argnums=(0,))
    def clipped(limit, pair, count, scale=2.0):
        return {"y": pair[0] * pair[1] * scale, "count": count + 1}

    def backward(limit, residuals, cotangent):
        return (np.clip(cotangent["y"] * residuals, -limit(), limit()), None), None, None

    clipped.defvjp(lambda limit, pair, count, scale: (clipped(limit, pair, count, scale), pair[1]), backward)
    gradient = tfc.grad(lambda x, y: clipped(lambda: 1, (x, y), count=1)["y"].sum(), (0, 1))
    assert_same(tfc.jit(gradient, backend=backend)(X, X), (np.minimum(X, 1), 0 * X))
    assert_same(clipped(None, (X, X), np.int64(1)), {"y": 2 * X * X, "count": 2})


def test_a_rule_that_uses_its_own_function_holds_to_second_order():
    @tfc.custom_vjp
    def opaque_exp(x):
        return np.exp(tfc.stop_gradient(x))

    opaque_exp.defvjp(lambda x: (opaque_exp(x), x), lambda x, cotangent: (cotangent * opaque_exp(x),))
    assert_same(tfc.grad(tfc.grad(tfc.grad(opaque_exp)))(1.0), np.exp(1.0))
    module = tfc.grad(tfc.trace(opaque_exp, {"x": "f64"}))
    assert_same(tfc.compile(module, "numpy")(1.0), (np.exp(1.0),) * 2)


def scaled_by(weight):
    @tfc.custom_vjp
    def scaled(x):
        return tfc.fori_loop(0, 1, lambda i, y: y * weight(), x + np.zeros_like(x))

    scaled.defvjp(lambda x: (scaled(x), None), lambda _, cotangent: (cotangent * weight(),))
    return scaled


@pytest.mark.parametrize("argument", [lambda w: w, lambda w: X, np.sin])
def test_a_custom_vjp_cannot_close_over_what_is_differentiated(backend, argument):
    gradient = tfc.grad(lambda w: scaled_by(lambda: w)(argument(w)).sum())
    with pytest.raises(tfc.GradientError, match="closes over a value that is being differentiated"):
        tfc.jit(gradient, backend=backend)(X)


def test_a_custom_vjp_may_close_over_constants_of_the_derivative(backend):
    def loss(x, w):
        reshaped = scaled_by(lambda: tfc.stop_gradient(x))(x.reshape(1, -1))
        return (reshaped + scaled_by(lambda: w)(x)).sum()

    assert_same(tfc.jit(tfc.grad(loss), inputs={"x": "f64[N]", "w": "f64[N]"}, backend=backend)(X, 2 * X), 3 * X)


def test_a_complex_argument_has_the_conjugate_gradient():
    assert tfc.jit(tfc.grad(lambda z: abs(z) ** 2), backend="numpy")(3 + 4j) == pytest.approx(6 - 8j)
    assert tfc.jit(tfc.grad(lambda x: np.exp(1j * x).real), backend="numpy")(0.5) == pytest.approx(-np.sin(0.5))


def test_complex_numbers_under_each_transform():
    def run(function, *arguments):
        return tfc.jit(function, backend="numpy")(*arguments)

    z = np.array([1 + 2j, 0.5 - 1j])
    np.testing.assert_allclose(run(tfc.vmap(tfc.grad(np.sin, holomorphic=True)), z), np.cos(z))
    np.testing.assert_allclose(run(lambda z: tfc.vjp(np.sin, z)[1](z)[0], z), z * np.cos(z))
    tangent = run(lambda z: tfc.jvp(lambda w: np.exp(w) * w.conj(), (z,), (1j * z,))[1], z)
    np.testing.assert_allclose(tangent, 1j * np.exp(z) * z.conj() * (z - 1))
    with pytest.raises(tfc.GradientError, match="or pass holomorphic=True"):
        run(tfc.grad(np.sin), 1j)
    with pytest.raises(tfc.GradientError, match="must all be complex"):
        run(tfc.grad(abs, holomorphic=True), 1j)
