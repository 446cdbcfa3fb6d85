"""`jvp`, `vjp`, Jacobians, `custom_jvp` and `tfc.tree`."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from support.tracing import assert_same, counted

import tfc
from tfc.dialects import ad, lists
from tfc.driver.pipeline import run_passes

X = np.array([0.3, -1.2, 2.0])
A = np.arange(6.0).reshape(2, 3)


def root(a):
    return tfc.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, 1.0)


def test_every_order_of_the_modes_goes_through_a_while_loop():
    def forward(function):
        return lambda a: tfc.jvp(function, (a,), (1.0,))[1]

    modes = (forward, tfc.grad)
    found = [outer(inner(root))(2.0) for outer in modes for inner in modes]
    np.testing.assert_allclose(found, -(2.0**-1.5) / 4)


def test_forward_mode_keeps_no_tape():
    module = run_passes(tfc.jvp(tfc.trace(root, ["f64"])), ["push-tangents"])
    assert not {ad.jvp_op, lists.set_} & {op.definition for op in module.entry().body.walk()}


def test_jvp_of_a_module_takes_and_gives_tangents_by_name():
    module = tfc.trace(lambda x, s, n: {"y": x * s, "n": n, "z": s * s}, {"x": "f64[N]", "s": "f64", "n": "i64"})
    whole, part = tfc.jvp(module), tfc.jvp(module, of="y", wrt="s")
    assert whole.entry().argument_names[3:] == ("d_x", "d_s")
    assert whole.entry().result_names[3:] == ("d_y", "d_z")
    assert_same(tfc.compile(tfc.parse(str(whole)), "numpy")(X, 2.0, 1, X, 3.0)[3:], (5 * X, 12.0))
    assert_same(tfc.compile(part, "numpy")(X, 2.0, 1, 3.0)[3:], (3 * X,))


def test_jvp_takes_nests_integers_and_aux():
    def function(p, n):
        return (p["x"] * n, n + 1), p["x"].sum()

    found = tfc.jvp(function, ({"x": X}, 2), ({"x": X}, None), has_aux=True)
    assert_same(found, ((2 * X, 3), (2 * X, 0), X.sum()))


def test_what_a_select_did_not_choose_adds_no_nan():
    assert_same(tfc.jvp(lambda x: np.sqrt(np.maximum(x, 0.0)), (X,), (np.ones(3),))[1][1], 0.0)


def test_a_pullback_outlives_its_call_and_traces_the_function_once():
    x, function = X.copy(), counted(lambda x, s: ({"y": A @ np.sin(x) * s}, x.sum()))
    output, pullback, aux = tfc.vjp(function, x, 2.0, has_aux=True)
    x[:] = 0
    assert_same((output, aux), ({"y": 2 * A @ np.sin(X)}, X.sum()))
    assert_same(pullback({"y": np.array([1.0, 0.0])}), (2 * A[0] * np.cos(X), A[0] @ np.sin(X)))
    assert_same(tfc.vmap(pullback)({"y": np.eye(2)})[0], 2 * A * np.cos(X))
    assert function.calls == 1


@pytest.mark.parametrize("mode", [tfc.jacfwd, tfc.jacrev, tfc.jacobian])
def test_jacobians_nest_the_arguments_inside_the_outputs(mode):
    function = mode(lambda x, s: ({"y": A @ x**2 * s, "z": x.sum()}, s), (0, 1), has_aux=True)
    assert_same(function(X, 2.0), ({"y": (4 * A * X, A @ X**2), "z": (np.ones(3), 0.0)}, 2.0))


def test_jacobian_picks_its_mode_by_the_sizes():
    def modes(*types):
        module = tfc.trace(tfc.jacobian(lambda x, a: a @ x), types)
        return {op.definition for op in module.entry().body.walk()} & {ad.jvp_op, ad.grad_op}

    assert modes("f64[2]", "f64[9,2]") == {ad.jvp_op}
    assert modes("f64[9]", "f64[2,9]") == {ad.grad_op}
    program = tfc.jit(tfc.jacobian(lambda x, a: a @ x), inputs=["f64[N]", "f64[M,N]"], backend="numpy")
    for a in (A, A.T, A[:0], A[:, :0]):
        assert_same(program(X[: a.shape[1]], a), a)


def test_a_hessian_goes_through_a_scan(backend):
    def cost(p):
        return tfc.scan(lambda v, x: (v * p[0] + p[1] * x, None), p[2], X[:2])[0]

    a, _, c = X
    expected = np.array([[2 * c, X[0], 2 * a], [X[0], 0, 0], [2 * a, 0, 0]])
    assert_same(tfc.jit(tfc.hessian(cost), backend=backend)(X), expected)


def test_complex_derivatives_follow_jax():
    z = X + 0.5j
    assert_same(tfc.jvp(lambda z: z * np.conj(z), (z,), (z * 1j + 1,))[1], 2 * z.real + 0j)
    assert_same(tfc.vjp(lambda z: z * z, z)[1](np.full(3, 1j))[0], 2j * z)
    for mode in (tfc.jacfwd, tfc.jacrev):
        assert_same(mode(np.sin, holomorphic=True)(z), np.diag(np.cos(z)))


@partial(tfc.custom_jvp, nondiff_argnums=(0,))
def opaque_exp(rate, x):
    return tfc.stop_gradient(np.exp(rate * x))


@opaque_exp.defjvp
def _(rate, primals, tangents):
    y = opaque_exp(rate, *primals)
    return y, tfc.fori_loop(0, rate, lambda i, total: total + y * tangents[0], np.zeros_like(y))


@tfc.custom_vjp
def opaque_sin(x):
    return tfc.stop_gradient(np.sin(x))


opaque_sin.defvjp(lambda x: (opaque_sin(x), (x, opaque_sin(x))), lambda kept, g: (g * np.sqrt(1 - kept[1] ** 2),))


def test_custom_rules_serve_both_modes_lanes_and_second_order():
    def derivatives(x):
        def total(x):
            return tfc.vmap(lambda v: tfc.cond(v > 0, lambda: opaque_exp(2, v), lambda: v))(x).sum()

        sines = tfc.hessian(lambda x: tfc.vmap(opaque_sin)(x / 2).sum())(x)
        return tfc.grad(total)(x), tfc.jacfwd(total)(x), tfc.hessian(total)(x), tfc.jacrev(tfc.jacfwd(total))(x), sines

    first, second = np.where(X > 0, 2 * np.exp(2 * X), 1), np.diag(np.where(X > 0, 4 * np.exp(2 * X), 0))
    assert_same(tfc.jit(derivatives, backend="numpy")(X), (first, first, second, second, np.diag(-np.sin(X / 2) / 4)))


def test_defjvps_gives_a_rule_for_each_argument():
    function = tfc.custom_jvp(lambda x, y: x * y)
    function.defjvps(lambda tangent, output, x, y: tangent * output, None)
    assert_same(tfc.grad(function, (0, 1))(2.0, 3.0), (6.0, 0.0))


def with_rule(rule):
    function = tfc.custom_jvp(np.sin)
    function.defjvp(rule)
    return function


def closing_over(x):
    function = tfc.custom_jvp(lambda y: x * y)
    function.defjvp(lambda primals, tangents: (x * primals[0], x * tangents[0]))
    return function(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tfc.jvp(opaque_sin, (1.0,), (1.0,)), "forward mode cannot differentiate a custom_vjp"),
        (lambda: tfc.jvp(np.sin, X, X), "takes a tuple of arguments"),
        (lambda: tfc.jvp(np.sin, (X,)), "jvp of a function takes primals, tangents"),
        (lambda: tfc.jvp(np.sin, (X,), (X[:2],)), r"`tangents\[0\]` must be f64\[3\], as the argument is"),
        (lambda: tfc.jvp(np.sin, (X,), (X, X)), "`tangents` must be a tuple of 1"),
        (lambda: tfc.jvp(np.sin, (3,), (1,)), "an integer or a bool has no derivative"),
        (lambda: tfc.vjp(np.sin, X)[1](1.0), r"`cotangent` must be f64\[3\], as the output is"),
        (lambda: tfc.jacfwd(np.sin)(X + 1j), "pass holomorphic=True"),
        (lambda: tfc.grad(with_rule(lambda p, t: (p[0], t[0] * t[0])))(1.0), "must be linear in its tangents"),
        (lambda: tfc.grad(with_rule(lambda p, t: t[0]))(1.0), "must return a pair"),
        (lambda: tfc.grad(closing_over)(1.0), "a custom_jvp function closes over"),
        (lambda: tfc.tree.map(np.add, {"a": 1}, {"b": 1}), r"`rest\[0\]` must be a dict with the keys \['a'\]"),
        (lambda: tfc.tree.unflatten(tfc.tree.structure([1, 2]), [1]), "has 2 leaves, found 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(tfc.Error, match=message):
        call()


@dataclasses.dataclass(frozen=True, slots=True)
class Spring:
    stiffness: float
    power: int = dataclasses.field(metadata={"static": True})

    def __post_init__(self):
        assert self.stiffness > 0


def test_a_dataclass_is_a_nest_whose_static_fields_choose_the_program():
    slope = tfc.jit(tfc.grad(lambda spring: spring.stiffness**spring.power), backend="numpy")
    assert [slope(Spring(3.0, power)) for power in (2, 3)] == [Spring(6.0, 2), Spring(27.0, 3)]


def test_trees_follow_jax():
    nest = {"b": [1, None, (2, 3)], "a": Spring(4, 2)}
    leaves, structure = tfc.tree.flatten(nest)
    assert leaves == [4, 1, 2, 3]
    assert tfc.tree.unflatten(structure, leaves) == nest
    assert structure == tfc.tree.structure(dict(reversed(nest.items())))
    assert tfc.tree.leaves(nest, is_leaf=lambda item: isinstance(item, tuple)) == [4, 1, (2, 3)]
    assert tfc.tree.map(lambda x, rest: [x, *rest], [1, 2], [[3], [4, 5]]) == [[1, 3], [2, 4, 5]]
