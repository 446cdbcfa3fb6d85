import array
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.tracing import assert_same, counted

import tfc

X = np.arange(3, dtype=np.float32)


def jit(function, **options):
    return tfc.jit(function, backend="numpy", **options)


def test_declared_inputs_compile_once(backend):
    function = counted(lambda params, x: (x @ params["w"]).sum(0) / max(1, params["w"].shape[1]) + x.shape[0])
    jitted = tfc.jit(function, inputs={"params": {"w": "f32[3,2]"}, "x": "f32[B,3]"}, backend=backend)
    w = np.ones((3, 2), np.float32)
    for batch in (2, 0, 1, 5):
        assert_same(jitted({"w": w}, np.ones((batch, 3))), np.full(2, 2.5 * batch, np.float32))
    assert_same(jitted(x=[[1, 1, 1]], params={"w": w}), np.full(2, 2.5, np.float32))
    assert function.calls == 1


def test_a_stream_of_sizes_stops_compiling(backend):
    def loss(xs, mask, w):
        return tfc.scan(lambda h, x: (np.tanh(h @ w + x), None), tfc.zeros((xs.shape[1], 2)), xs)[0].mean(1) * mask

    function = counted(loss)
    jitted = tfc.jit(function, backend=backend)
    for length, batch in [(2, 2), (3, 3), (4, 2), (1, 7), (0, 1), (2, 2), (9, 0), (5, 5)]:
        arguments = np.ones((length, batch, 2)), np.arange(batch), np.eye(2)
        assert_same(jitted(*arguments), loss(*arguments))
    assert function.calls == 3


def test_a_symbolic_size_still_broadcasts_when_it_is_one(backend):
    jitted = tfc.jit(tfc.value_and_grad(lambda x, y: np.sum(x * y) + (x + y).size), backend=backend)
    for first, second in [(2, 2), (1, 3), (4, 1), (5, 5)]:
        count = max(first, second)
        assert_same(jitted(np.ones(first), np.ones(second)), (2.0 * count, np.full(first, count / first)))
    with pytest.raises(tfc.RunError, match="cannot broadcast"):
        jitted(np.ones(2), np.ones(3))


def swallowing(x):
    try:
        return x * int(x.shape[0])
    except Exception:
        return x


NEEDS_A_NUMBER = [
    lambda x: x / len(x),
    lambda x: sum(x[i] for i in range(x.shape[0])),
    lambda x: x if x.shape[0] > 2 else -x,
    lambda x: x + np.ones(x.shape),
    lambda x: x * {2: 5, 3: 6, 4: 7}[x.shape[0]],
    lambda x: x * {"2": 5, "3": 6, "4": 7}[f"{x.shape[0]}"],
    lambda x: x * len(str(x.shape[0] * 4)),
    lambda x: x * len([0] * x.shape[0]),
    swallowing,
]


@pytest.mark.parametrize("inputs", [(), ["f64[N,?]"], ["f64[?,M]"]])
@pytest.mark.parametrize("function", NEEDS_A_NUMBER)
def test_code_that_needs_a_concrete_size_gets_it(function, inputs):
    jitted = jit(function, inputs=inputs)
    for rows in (2, 3, 4, 2):
        assert_same(jitted(np.ones((rows, 2))), function(np.ones((rows, 2))))


def test_only_the_size_that_is_needed_is_pinned():
    function = counted(lambda x: x / len(x))
    jitted = jit(function)
    for shape in [(2, 2), (3, 4), (2, 5)]:
        jitted(np.ones(shape))
    before = function.calls
    assert_same(jitted(np.ones((3, 9))), np.full((3, 9), 1 / 3))
    assert function.calls == before


def test_python_numbers_are_weak_and_do_not_compile_again():
    function = counted(lambda x, rate: x * rate)
    jitted = jit(function)
    for rate in (0.5, 2.0, np.float64(2), np.array(3.0)):
        assert_same(jitted(X, rate), X * rate)
    assert function.calls == 2


@pytest.mark.parametrize("option", [{"static_argnums": 1}, {"static_argnames": "n"}, {"static_argnums": [-1]}])
def test_static_arguments(option):
    function = counted(lambda x, n: x * len(range(n)))
    jitted = jit(function, **option)
    assert_same([jitted(X, 2), jitted(X, n=2), jitted(n=3, x=X)], [X * 2, X * 2, X * 3])
    assert function.calls == 2


def test_any_form_of_call():
    jitted = jit(lambda x, y=1, *rest, scale=2, **more: (x + y + sum(rest)) * scale + sum(more.values()))
    assert_same([jitted(X), jitted(X, 0, 1, 2), jitted(X, b=1, scale=3, a=2)], [2 * X + 2, 2 * X + 6, 3 * X + 6])


def test_any_kind_of_array(backend):
    jitted = tfc.jit(lambda x: x + 1, backend=backend)
    for given in (X[::-1], X.astype(">f4"), array.array("f", X), np.broadcast_to(X[1], 3)):
        assert_same(jitted(given), np.asarray(given) + 1)


def test_a_captured_array_is_copied_as_it_is_then():
    weights = np.ones(1000)

    def function(x):
        first = x * weights + weights
        weights[:] = 5
        return first + weights

    assert str(tfc.trace(function, ["f64"])).count("tensor.constant") == 2
    weights[:] = 1
    jitted = jit(function)
    jitted(1.0)
    weights[:] = 9
    assert_same(jitted(1.0), np.full(1000, 7.0))


def test_results_never_alias(backend):
    first, second, constant = tfc.jit(lambda x: (x, x, X), backend=backend)(X)
    assert not any(np.shares_memory(*pair) for pair in [(first, X), (first, second), (constant, X)])


def test_a_jitted_function_is_inlined_in_a_trace():
    inner = tfc.jit(lambda x, n: x**n, inputs={"x": "f64[N]"}, static_argnames=["n"])
    assert_same(tfc.grad(lambda x: inner(x, 2).sum())(X), 2 * X)


@tfc.jit(backend="numpy")
def decorated(x):
    """Doubles."""
    return 2 * x


def total(x):
    return np.sum(x * x)


def test_it_looks_like_its_function_and_pickles():
    assert (decorated.__doc__, str(inspect.signature(decorated))) == ("Doubles.", "(x)")
    for function in (decorated, jit(tfc.grad(total))):
        assert_same(pickle.loads(pickle.dumps(function))(X), 2 * X)


def test_a_method():
    class Model:
        scale = 3

        @tfc.jit(static_argnums=0, backend="numpy")
        def apply(self, x):
            return x * self.scale

    assert_same(Model().apply(X), 3 * X)


def test_threads_trace_and_call_at_once():
    jitted = jit(total)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: jitted(np.ones(n)) + tfc.grad(total)(1.0), range(12))) == list(range(2, 14))


def test_trace_names_arguments_and_results():
    module = tfc.trace(lambda p, x: {"y": p["w"] * x, "n": [x.size]}, {"x": "f32[N]", "p": {"w": X[0]}})
    assert repr(module) == "<tfc.Module @main(p.w: f32, x: f32[N]) -> (y: f32[N], n.0: i64)>"
    assert_same(tfc.compile(tfc.parse(str(module)), "numpy")(2, X), (2 * X, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jit(total, inputs={"y": "f32"}), "`inputs` names 'y'"),
        (lambda: jit(total, static_argnames="y"), "`static_argnames` names 'y'"),
        (lambda: jit(total, static_argnums=2), "`static_argnums` has 2"),
        (lambda: jit(total, static_argnums=0)([1]), "must be hashable"),
        (lambda: jit(total)("text"), "static_argnames"),
        (lambda: jit(total)(X.astype("m8[s]")), "timedelta64"),
        (lambda: jit(total)(), "missing a required argument"),
        (lambda: jit(total, inputs=["f32[2]"])(X), r"f32\[2\]"),
        (lambda: jit(total, inputs=[{"a": "f32"}])({"b": 1}), r"keys \['a'\]; found a dict with the keys \['b'\]"),
        (lambda: jit(lambda x, y: x * len(y), inputs=["f32[N]"] * 2)(X, X[1:]), "must be"),
        (lambda: tfc.trace(total), "missing a required argument"),
        (lambda: tfc.jit(3), "expected a function"),
    ],
)
def test_a_call_that_does_not_fit(call, message):
    with pytest.raises(tfc.ArgumentError, match=message):
        call()
