"""Each mistake is reported at the user's line, with what to do."""

import math

import numpy as np
import pytest

import tfc

TABLE = np.arange(5.0)


def assign(x):
    x[0] = 1


def accumulate(x):
    total = np.zeros(3)
    total += x


def fill(x):
    np.zeros(3)[0] = x[0]


def wrong_rule(backward):
    function = tfc.custom_vjp(lambda x: x)
    function.defvjp(lambda x: (x, None), backward)
    return function


MISTAKES = [
    (lambda x: 1 if x[0] > 0 else 2, "use tfc.cond or np.where"),
    (lambda x: max(x[0], 1), "cannot decide on a traced value"),
    (lambda x: range(x.argmax()), "tfc.fori_loop"),
    (lambda x: math.sin(x[0]), "in place of `math`'s"),
    (lambda x: x.tolist(), "cannot become a Python number"),
    (lambda x: np.array([x[0], x[1]]), "tfc.array, tfc.take, tfc.zeros or tfc.arange"),
    (lambda x: TABLE[x.argmax()], "tfc.take"),
    (lambda x: np.zeros((x.argmax(), 3)), "tfc.zeros"),
    (lambda x: np.zeros(x.argmax()), "tfc.zeros"),
    (lambda x: np.arange(x.argmax()), "tfc.arange"),
    (lambda x: np.float32(x[0]), "astype"),
    (lambda x: len(x[x > 0]), r"use `x.shape\[0\]`"),
    (lambda x: np.linalg.eig(x), "np.linalg.eig cannot be traced.*docs/reference/numpy.md"),
    (lambda x: np.isnat(x), "np.isnat cannot be traced"),
    (lambda x: np.add.reduceat(x, [0]), "np.add.reduceat cannot be traced"),
    (lambda x: np.add.at(x, 0, 1), r"x.at\[index\].add"),
    (lambda x: np.sum(x, out=np.zeros(())), "assign the result"),
    (lambda x: np.exp(x, where=x > 0), "np.exp cannot be traced with these arguments.*'where'"),
    (lambda x: np.pad(x, 1, "median"), "mode='median' cannot be traced; it may be 'constant' or"),
    (lambda x: x.sum(mask=x), "np.sum cannot be traced with these arguments: it got an unexpected keyword"),
    (lambda x: tfc.zeros(2.5), "must be an integer, found 2.5"),
    (lambda x: x.view(np.int32), "attribute `view` cannot be traced"),
    (lambda x: x.at[0].set(1j), "expected real numbers"),
    (lambda x: x.astype("M8[s]"), "is not supported"),
    (lambda x: x.astype(np.uint8) + 300, "out of bounds for uint8"),
    (lambda x: x + TABLE, "sizes 3 and 5 must agree"),
    (lambda x: x.reshape(2, -1), "cannot reshape 3 elements"),
    (lambda x: x.sum(1), "axis 1 is out of range"),
    (lambda x: x[3], "out of range for the size 3"),
    (lambda x: x[0, 0], "at most 1 indices"),
    (lambda x: x[x], "an index must be an integer"),
    (lambda x: tfc.array([x, 1]), "must have one shape"),
    (assign, r"x = x.at\[index\].set"),
    (accumulate, r"total = total \+ x"),
    (fill, "tfc.array"),
    (lambda x: tfc.while_loop(lambda c: c > 0, lambda c: c, x), r"is bool\[3\].*np.any"),
    (lambda x: tfc.fori_loop(0, 2.0, lambda i, c: c, x), "must be an integer scalar"),
    (
        lambda x: tfc.fori_loop(0, 2, lambda i, s: {"h": [x > 0]}, {"h": [x]}),
        r"`s\['h'\]\[0\]`.*f32\[3\].*bool\[3\].*astype",
    ),
    (lambda x: tfc.fori_loop(0, 2, lambda i, total: total + x, 0.0), "`total` .* a Python float.*np.zeros_like"),
    (lambda x: tfc.fori_loop(0, 2, lambda i, c: [c[0]], (x,)), "`c` enters the loop as a tuple of 1.* a list of 1"),
    (lambda x: tfc.scan(lambda c, row: c, 0, x), "must return a pair"),
    (lambda x: tfc.scan(lambda c, row: (c, c), 0, x, 4), r"agree in length; found \[4, 3\]"),
    (lambda x: tfc.scan(lambda c, _: (np.tile(c, 2), c), x, length=2), "size may change"),
    (lambda x: tfc.cond(x[0] > 0, lambda: x, lambda: x[0]), r"true_fun gives f32\[3\].*false_fun gives f32;"),
    (lambda x: tfc.switch(1, [lambda: (x, x), lambda: x]), "branch 0 gives a tuple of 2.*branch 1 gives an array"),
    (lambda x: tfc.grad(wrong_rule(lambda _, g: g))(x[0]), "must return a tuple of 1"),
    (lambda x: tfc.grad(wrong_rule(lambda _, g: (x,)))(x[0]), r"rule gives f32\[3\]"),
]
WITHOUT_GRADIENT = [
    (lambda x: tfc.grad(lambda p: p["n"] * 1.0)({"n": 3}), r"`p\['n'\]` is i64, and an integer or a bool has no"),
    (lambda x: tfc.grad(np.argmax)(x), "returns i64, and an integer"),
    (lambda x: tfc.grad(np.sin)(x), r"returns f32\[3\]; sum it"),
    (lambda x: tfc.grad(lambda y: (y, y))(x), "has_aux=True"),
    (lambda x: tfc.grad(np.sum, has_aux=True)(x), r"must return \(value, aux\)"),
    (lambda x: tfc.grad(np.sum, 1)(x), "argnums is 1"),
]


@pytest.mark.parametrize(
    ("kind", "function", "message"),
    [*((tfc.TraceError, *case) for case in MISTAKES), *((tfc.GradientError, *case) for case in WITHOUT_GRADIENT)],
)
def test_a_mistake(kind, function, message):
    with pytest.raises(kind, match=message) as caught:
        tfc.jit(function, backend="numpy")(np.ones(3, np.float32))
    assert caught.value.location.file == __file__
    assert caught.value.location.line in {line for _, _, line in function.__code__.co_lines()}


@pytest.mark.parametrize("use", [lambda x: x + 1, np.sin, np.asarray, tfc.jit(np.sin), lambda x: tfc.jit(lambda: x)()])
def test_a_value_kept_past_its_trace(use):
    kept = []
    tfc.trace(lambda x: kept.append(x * 2), ["f32[3]"])
    with pytest.raises(tfc.TraceError, match=r"(?s)was kept after.*return it.*it was made here.*x \* 2"):
        use(kept[0])


def test_a_value_kept_past_its_loop():
    def function(x):
        kept = []
        tfc.fori_loop(0, 2, lambda i, c: kept.append(c * 2) or c, x)
        return kept[0] + 1

    with pytest.raises(tfc.TraceError, match=r"(?s)was kept after.*kept\[0\] \+ 1"):
        tfc.trace(function, ["f32"])


def test_trace_cannot_give_a_symbolic_size_as_a_number():
    with pytest.raises(tfc.TraceError, match="give that size a number in `inputs`"):
        tfc.trace(lambda x: x / len(x), ["f32[N]"])


def test_a_result_that_is_no_array():
    with pytest.raises(tfc.TraceError, match=r"`result\[1\]` is a str"):
        tfc.trace(lambda x: (x, "done"), ["f32"])


def test_a_failure_at_run_time_names_the_users_line(backend):
    def pick(x, i):
        return x[i]

    with pytest.raises(tfc.RunError, match=rf"test_errors.py:{pick.__code__.co_firstlineno + 1}.*out of range"):
        tfc.jit(pick, backend=backend)(TABLE, 5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tfc.while_loop(lambda i, x: i < 3, lambda i, x: (i, x), (0, 1)), r"\(value\), but it takes \(i, x\)"),
        (lambda: tfc.fori_loop(0, 3, lambda x: x, 1.0), r"body_fun is called with \(i, value\)"),
        (lambda: tfc.scan(lambda x: (x, x), 0.0, TABLE), r"called with \(carry, x\)"),
        (lambda: tfc.cond(True, TABLE, -TABLE), "must be a function"),
        (lambda: tfc.switch(0, [lambda: 1], TABLE), r"branch 0 is called with \(operand\)"),
        (lambda: tfc.custom_vjp(lambda x: x, nondiff_argnames=["y"]), "`nondiff_argnames` names 'y'"),
        (lambda: tfc.nn.cross_entropy(TABLE[None], np.array([7])), "out of range"),
    ],
)
def test_a_mistake_outside_jit_names_the_users_line(mistake, message):
    with pytest.raises(tfc.Error, match=message) as caught:
        mistake()
    assert str(caught.value).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}:")
