"""`vmap` against a plain loop over the lanes."""

import dataclasses

import numpy as np
import pytest
from support.tracing import assert_same

import tfc
from tfc.dialects import scf
from tfc.driver.pipeline import REFERENCE, run_passes

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(5, 4))
W = RANDOM.normal(size=(4, 4)) / 2
N = np.array([2, 0, 4, 1, 3])


def looped(function, *stacks):
    compiled = tfc.jit(function, backend="numpy")
    return tfc.tree.map(lambda *rows: np.stack(rows), *map(compiled, *stacks))


def halving(x, n):
    return tfc.while_loop(lambda s: np.sum(s[1] ** 2) > 0.1, lambda s: (s[0] + 1, np.tanh(s[1] @ W) / 2), (0, x))


def stepping_off_the_end(x, n):
    """A lane that has stopped would read past the end, and divide by zero."""
    return tfc.while_loop(lambda s: s[0] < 4, lambda s: (s[0] + 1, s[1] + x[s[0]] * (8 // (4 - s[0]))), (n, 0.0))


def nested(x, n):
    def outer(i, v):
        inner = tfc.fori_loop(i, n, lambda j, u: u + np.sin(x[j] * u), v)
        return tfc.cond(x[i] > 0, lambda: inner * np.log(x[i]), lambda: inner - np.sqrt(-x[i]))

    return tfc.fori_loop(0, n, outer, x[0])


def guarded_product(x, n):
    """Where x[0] is negative, the branch that is not taken is all NaN."""
    return tfc.cond(x[0] > 0, lambda: np.prod((x * np.sqrt(x[0])) @ W), lambda: x[1] * x[2])


def writing(x, n):
    y = x.at[n % 4].set(7.0).at[(n + 1) % 4].add(x[0])
    return np.outer(y, x).at[n % 3, n % 2].multiply(y[1])[n % 4]


IN_STEP = [
    halving,
    stepping_off_the_end,
    nested,
    guarded_product,
    writing,
    lambda x, n: tfc.switch(n, [np.sin, np.cumsum, lambda v: v / (1 // (n // n))], x),
    lambda x, n: tfc.scan(lambda h, v: (np.tanh(h @ W + v), h * v), x, x)[1],
    lambda x, n: tfc.grad(lambda v: tfc.fori_loop(0, 3, lambda i, h: np.sin(h @ W) * v, v).sum())(x),
    lambda x, n: tfc.jvp(lambda v: halving(v, n)[1], (x,), (x * x,))[1],
    lambda x, n: tfc.vmap(lambda v, m: nested(x * v, m))(x, tfc.arange(4) * n // 4),
]
IN_A_LOOP = [
    lambda x, n: np.sum(x[:n] ** 2),
    lambda x, n: np.sum(x[x > 0]) * x,
    lambda x, n: tfc.fori_loop(0, n, lambda i, v: np.concatenate([v, np.sin(v)]), x).sum(),
    lambda x, n: tfc.grad(lambda v: halving(v, n)[1].sum())(x),
    lambda x, n: tfc.fori_loop(0, 2, lambda i, v: np.concatenate([v, v * x[:n].sum()]), x),
]


@pytest.mark.parametrize(
    ("backend", "functions"),
    [("numpy", [*IN_STEP, *IN_A_LOOP]), ("llvm", [stepping_off_the_end, guarded_product, writing, IN_A_LOOP[0]])],
    ids=["numpy", "llvm"],
)
def test_lanes_match_a_plain_loop(backend, functions):
    batched = tfc.jit(
        lambda x, n: [tfc.vmap(f)(x, n) for f in functions], inputs=["f64[L,4]", "i64[L]"], backend=backend
    )
    expected = looped(lambda x, n: [f(x, n) for f in functions], X, N)
    assert_same(batched(X, N), expected)
    assert_same(batched(X[:0], N[:0])[:-1], tfc.tree.map(lambda x: x[:0], expected[:-1]))
    if backend == "llvm":
        lanes = np.arange(150) % len(X)
        assert_same(batched(X[lanes], N[lanes]), tfc.tree.map(lambda x: x[lanes], expected))


@pytest.mark.parametrize("function", [*IN_STEP[:7], *IN_A_LOOP[:3]])
def test_derivatives_of_lanes_match_a_plain_loop(function):
    def lane(x, scale, n):
        return sum(np.sum(np.sin(leaf * 1.0)) for leaf in tfc.tree.leaves(function(x * scale, n)))

    def total(x, scale):
        return np.sum(tfc.vmap(lane, (0, None, 0))(x, scale, N))

    for_x, for_scale = looped(lambda x, n: tfc.grad(lane, (0, 1))(x, 1.0, n), X, N)
    np.testing.assert_allclose(tfc.grad(total)(X, 1.0), for_x, atol=1e-12, equal_nan=False)
    np.testing.assert_allclose(tfc.jvp(total, (X, 1.0), (X, 2.0))[1], np.sum(for_x * X) + 2 * for_scale.sum())


def test_a_lane_that_is_not_running_adds_no_nan_to_a_shared_gradient():
    def taken(w, x):
        return np.sum(np.sqrt(x[0]) * x @ w.at[1].multiply(np.sqrt(x[0])) * np.log(w[0, 0] * x[0]))

    def lane(w, x):
        return tfc.cond(x[0] > 0, taken, lambda *_: 0.0, w, x)

    weights, expected = abs(W), looped(lambda x: tfc.grad(lane)(abs(W), x), X).sum(0)
    assert_same(tfc.grad(lambda w: tfc.vmap(lane, (None, 0))(w, X).sum())(weights), expected)


@pytest.mark.parametrize("function", IN_STEP[:7])
def test_lanes_that_part_ways_still_run_in_step(function):
    module = run_passes(tfc.trace(tfc.vmap(function), ["f64[7,4]", "i64[7]"]), REFERENCE)
    assert not any(op.definition is scf.for_op and op.operands[1].constant == 7 for op in module.entry().body.walk())


def test_a_lane_that_fails_is_reported(backend):
    with pytest.raises(tfc.RunError, match="out of range for the size 4"):
        tfc.jit(tfc.vmap(lambda x, n: x[n]), backend=backend)(X, N)


def test_with_no_lanes_nothing_fails():
    program = tfc.jit(tfc.vmap(lambda x, k: x * (1 // k), (0, None)), inputs=["f64[L]", "i64"], backend="numpy")
    assert program(X[0, :0], 0).shape == (0,)


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    bias: np.ndarray
    name: str = dataclasses.field(default="dense", metadata={"static": True})


def test_axes_follow_the_nests():
    def apply(layer, inputs, *, gain):
        assert layer.name == "dense"
        return {"y": (layer.weights @ inputs["x"] + layer.bias) * gain, "size": layer.weights.sum()}

    mapped = tfc.vmap(apply, (Layer(None, -1), {"x": 0}), {"y": 1, "size": None})
    expected = {"y": (W @ X.T + X.T) * N, "size": W.sum()}
    assert_same(mapped(Layer(W, X.T), {"x": X}, gain=N), expected)
    assert_same(tfc.vmap(lambda: 2.0, axis_size=3)(), np.full(3, 2.0))
    assert_same(tfc.vmap(lambda table, n: table[n], (None, 0))(X, N), X[N])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tfc.vmap(lambda x, w: x)(X, W), "one size, found 5 for `x`, 4 for `w`"),
        (lambda: tfc.vmap(lambda x, w: x, (0,))(X, W), "`in_axes` has 1 entries, but 2 arguments"),
        (lambda: tfc.vmap(lambda x, w: x)(X, 1.0), "the axis 0 for `w`, which is f64; give None"),
        (lambda: tfc.vmap(lambda x: x, None)(X), "nothing to map"),
        (lambda: tfc.vmap(lambda x: x, ({"a": 0},))(X), "`x` is an array, but `in_axes` has a dict"),
        (lambda: tfc.vmap(lambda x: x, 0.5)(X), "must hold integers and None, found 0.5"),
        (lambda: tfc.vmap(lambda x: x, 0, 2)(X), "`out_axes` has the axis 2 for `result`"),
        (lambda: tfc.vmap(lambda x: x, 0, None)(X), "result 1 of a vmap differs from lane to lane"),
        (lambda: tfc.vmap(lambda x, n: x[:n])(X, N), "lane 0 gives the size 2 and lane 1 gives 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(tfc.Error, match=message):
        call()


def test_small_bodies_run_along_the_lanes_in_blocks():
    def solve(mu):
        def field(y):
            return tfc.array([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])

        def step(state):
            t, h, y = state
            slope = field(y + h / 2 * field(y))
            error = np.max(abs(slope - field(y))) * h + 1e-9
            y = (y + h * W[:2, :2] @ slope).at[::-1].add(h * y).at[0].max(-1.0)
            return t + h, np.clip(h * (0.01 / error) ** 0.3, 0.05, 0.5), y

        return tfc.while_loop(lambda state: state[0] < 1, step, (0.0, 0.1, np.array([2.0, 0.0])))[2]

    rates = np.linspace(0.5, 2, 150)
    expected = np.concatenate([tfc.vmap(solve)(part) for part in np.split(rates, 10)])
    np.testing.assert_allclose(tfc.jit(tfc.vmap(solve))(rates), expected, rtol=1e-11)


def test_blocks_of_lanes_nest_inside_lanes():
    def escape(a, b):
        return tfc.while_loop(lambda s: (s[0] < 9) & (s[1] < 4), lambda s: (s[0] + 1, s[1] * s[1] * b + a), (0, 0.0))[0]

    a, b = np.linspace(0, 2, 70), np.linspace(0.5, 1, 3)
    expected = tfc.vmap(escape)(np.tile(a, 3), np.repeat(b, 70)).reshape(3, 70)
    assert_same(tfc.jit(tfc.vmap(tfc.vmap(escape, (0, None)), (None, 0)))(a, b), expected)


def test_a_scripted_function_takes_every_transform():
    def relax(u, sweeps):
        for _ in range(sweeps):
            for i in range(1, len(u)):
                if u[i] > 0:
                    u[i] = np.sin(u[i - 1] * u[i])
        return np.sum(u**2)

    scripted, untouched = tfc.script(relax), X.copy()
    assert_same(tfc.vmap(scripted)(untouched, N), np.array(list(map(relax, X.copy(), N))))
    assert_same(untouched, X)
    slopes = [tfc.vmap(mode(scripted))(X, N) for mode in (tfc.grad, tfc.jacfwd)]
    assert_same(slopes, [looped(tfc.grad(scripted), X, N)] * 2)
