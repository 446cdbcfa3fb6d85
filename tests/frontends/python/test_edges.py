"""Inputs on which a plausible implementation gives a wrong answer and no error."""

import math

import numpy as np
import pytest
from support.tracing import assert_same, counted

import tfc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::PendingDeprecationWarning")
INF = math.inf


def assert_like_numpy(function, *arguments, backend="numpy"):
    assert_same(tfc.jit(function, backend=backend)(*arguments), function(*arguments))


def test_a_symbolic_size_of_one_broadcasts_in_einsum(backend):
    def rows(x, y):
        return np.einsum("ij,ij->i", x, y[:1])

    jitted = tfc.jit(rows, backend=backend)
    for count in (2, 3):
        x = np.arange(count * 2.0).reshape(count, 2)
        assert_same(jitted(x, x + 1), rows(x, x + 1))


def test_a_size_too_large_for_a_traced_int_is_compiled_as_a_number():
    def shrink(x):
        return x / 10 ** (6 * x.shape[0]), x * 2 ** -x.shape[0]

    jitted = tfc.jit(shrink, backend="numpy")
    for count in (2, 4, 3, 4):
        np.testing.assert_allclose(jitted(np.ones(count)), shrink(np.ones(count)), rtol=1e-15)


def test_at_computes_in_the_common_type(backend):
    def update(x, u, i):
        twice = np.array([0, 0])
        return x.at[:].subtract(u), i.at[0].multiply(1.5), i.at[twice].multiply(1.5), x.at[twice].divide(1e-40)

    found = tfc.jit(update, backend=backend)(np.float32([0, 2]), np.uint8([3, 0]), np.array([10]))
    assert_same(found, (np.float32([-3, 2]), np.array([15]), np.array([22]), np.float32([0, 2])))


def test_a_slice_may_have_a_traced_step(backend):
    def sieve(n):
        marks = tfc.fori_loop(2, n, lambda i, marks: marks.at[i * i :: i].set(False), tfc.ones(n, bool))
        return np.flatnonzero(marks)[2:]

    assert list(tfc.jit(sieve, backend=backend)(20)) == [2, 3, 5, 7, 11, 13, 17, 19]


def test_infinities_do_not_become_nans(backend):
    def function(x, knots, heights, weights):
        return np.interp(x, knots, heights), np.convolve(knots, weights), np.correlate(weights, knots, "same")

    arguments = np.array([1, 2, 2.5, 3]), np.array([1.0, 2, 3]), np.array([1, 5, INF]), np.array([INF, 1])
    assert_like_numpy(function, *arguments, backend=backend)


def test_trapezoid_takes_an_array_of_widths():
    assert_like_numpy(lambda y, dx: np.trapezoid(y, dx=dx, axis=0), np.arange(12.0).reshape(4, 3), np.array([1, 2, 5]))


@pytest.mark.parametrize("odd", [np.ma.masked_array([[1.0, 2]], [[0, 1]]), np.ones((1, 2)).view(np.matrix)], ids=type)
def test_an_array_with_its_own_arithmetic_is_refused(odd):
    plain = np.ones((1, 2))
    calls = [
        lambda: tfc.jit(np.sum, backend="numpy")(odd),
        lambda: tfc.jit(np.sum, inputs=["f64[1,2]"], backend="numpy")(odd),
        lambda: tfc.jit(lambda x: x + odd, backend="numpy")(plain),
        lambda: tfc.jit(lambda x: np.add(x, [odd]), backend="numpy")(plain),
        lambda: tfc.compile(tfc.trace(lambda x: x, [plain]))(odd),
    ]
    for call in calls:
        with pytest.raises(tfc.Error, match="not that of a plain array"):
            call()


def test_a_memory_map_is_a_plain_array(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3.0))
    assert tfc.jit(lambda x: x.sum(), backend="numpy")(np.load(tmp_path / "x.npy", mmap_mode="r")) == 3


def test_keys_that_are_spelt_alike_stay_apart():
    nest = {"a.b": np.ones(2, np.float32), "a": {"b": 2.0}, 1: np.zeros(1), "1": 3}
    assert_like_numpy(lambda d: {"a.b": d["a.b"] * d["a"]["b"], "a": {"b": d[1] + d["1"]}}, nest)


def test_nested_loops_are_not_traced_exponentially_often():
    innermost = counted(lambda x: x)

    def nest(depth, x):
        return tfc.fori_loop(0, 1, lambda i, total: total + nest(depth - 1, x), 0.0) if depth else innermost(x)

    assert_same(tfc.jit(lambda x: nest(10, x), backend="numpy")(np.float32(2)), np.float32(2))
    assert innermost.calls < 30


def test_an_inner_loop_forgets_a_type_that_came_from_an_outer_carry():
    def outer(x):
        def body(i, carry):
            inner = tfc.fori_loop(0, 1, lambda j, total: total + np.cos(carry[0]), 0.0)
            return carry[0] + x, inner.astype(np.float32) + inner.itemsize

        return tfc.fori_loop(0, 1, body, (0.0, 0.0))[1]

    assert tfc.jit(outer, backend="numpy")(np.float32(2)) == 5


@pytest.mark.parametrize("size", [lambda n: n, lambda n: n // 2, lambda n: np.maximum(n, 1) * 2])
def test_a_loop_of_no_trips_computes_nothing(size):
    def function(trips, n, h):
        return tfc.fori_loop(0, trips, lambda i, x: x + np.sum(np.sin(tfc.arange(size(n))) * h * x), 1.0)

    assert tfc.jit(function)(0, 2**40, 0.5) == 1


@pytest.mark.parametrize("digits", [0, 1, 2, 7, -1])
def test_a_python_float_rounds_by_its_exact_value(digits):
    jitted = tfc.jit(lambda x: round(x, digits), backend="numpy")
    for x in [0.15, 0.25, -0.35, 2.5, 2.675, 1.005, 0.285, 1.00000005, 25.0, 35.0, 1e300, INF]:
        assert jitted(x) == round(x, digits)


def test_sums_and_products_of_bools_are_any_and_all():
    def reduced(a):
        return np.sum(a, 1, bool), np.prod(a, 1, bool), np.sum(a, dtype=bool, where=a == 0), np.cumsum(a, 1, bool)

    assert_like_numpy(reduced, np.array([[-2, 2], [0, 5], [0, 0]]))


def test_a_negative_width_of_padding_is_an_error_even_round_nothing():
    with pytest.raises(tfc.RunError, match="cannot be negative"):
        tfc.jit(lambda x, k: np.pad(x, (k, 2)), backend="numpy")(np.zeros(0), -1)


def test_a_perfect_correlation_has_its_curvature():
    u, v, direction = np.array([0, -1.63481017, 0]), np.array([1.0, 2, 1]), np.array([1.0, 0, 0])

    def correlation(t):
        return np.corrcoef(v + t * direction, u)[0, 1]

    expected = (correlation(1e-4) - 2 * correlation(0) + correlation(-1e-4)) / 1e-8
    assert tfc.jit(tfc.grad(tfc.grad(correlation)), backend="numpy")(0.0) == pytest.approx(expected, 1e-5)


def test_bools_round_to_floats():
    assert_like_numpy(np.round, np.array([True, False]))


def test_augmented_assignment_keeps_an_arrays_shape():
    def grow(x, y):
        x += y
        return x

    jitted = tfc.jit(grow, backend="numpy")
    for shapes in [(1, 2), (2, (1, 2))]:
        with pytest.raises(tfc.Error):
            jitted(*map(np.ones, shapes))


@pytest.mark.parametrize("mode", ["raise", "wrap", "clip"])
def test_taking_from_an_empty_axis_is_out_of_range(mode):
    take = tfc.jit(lambda x, at: np.take(x, at, mode=mode), backend="numpy")
    assert take(np.zeros(0), np.zeros(0, int)).shape == (0,)
    with pytest.raises(tfc.RunError, match="out of range"):
        take(np.zeros(0), np.array([0, -1]))


def test_an_option_is_dropped_only_where_it_means_a_layout():
    def uses_order(at, x):
        def flatten(row, order="C", subok=False):
            return row.reshape(2, 2).ravel(order) + subok

        return (
            np.unravel_index(at, (2, 3), order="F"),
            np.ravel_multi_index((at, at * 0), (2, 3), order="F"),
            np.apply_along_axis(flatten, 0, x, order="F", subok=True),
            np.sum(np.zeros_like(x, order="F"), out=None),
            x.astype("f4", order="C", casting="same_kind"),
        )

    assert_like_numpy(uses_order, np.array([1]), np.arange(1.0, 5))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.astype("i4", casting="safe"),
        lambda x: np.concatenate([x, x], dtype="i4"),
        lambda x: np.polyder(x, -1),
        lambda x: np.polyint(x, -1),
        lambda x: np.interp(x, x, x, period=0),
        lambda x: np.pad(x, 1, "edge", constant_values=3),
        lambda x: pow(x, 2, 7),
    ],
)
def test_what_numpy_refuses_is_refused(function):
    with pytest.raises((TypeError, ValueError)):
        function(np.ones(2))
    with pytest.raises(tfc.Error):
        tfc.jit(function, backend="numpy")(np.ones(2))


def test_unsigned_options_do_not_wrap_round():
    def with_options(m, none):
        one = np.uint8(1)
        return np.trace(m, np.uint32(1)), np.diagonal(m, one), np.var(m[0], ddof=5 * one), np.linspace(m, m, none)

    assert_like_numpy(with_options, np.arange(9.0).reshape(3, 3), np.uint8(0))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("function", [lambda x: ~(x.shape[0] > 2), lambda x: len(str(x.shape))])
def test_what_a_symbol_would_change_is_compiled_for_each_size(function):
    jitted = tfc.jit(function, backend="numpy")
    assert [jitted(np.ones(count)) for count in (2, 3, 10)] == [function(np.ones(count)) for count in (2, 3, 10)]


def test_a_long_range_in_a_branch_that_is_not_taken_is_not_made(backend):
    jitted = tfc.jit(lambda x: tfc.cond(x > 0, lambda: tfc.arange(2**40).sum() * x, lambda: x), backend=backend)
    assert jitted(-1.0) == -1


class Vector(tuple):
    def __add__(self, other):
        return Vector(a + b for a, b in zip(self, other))


@pytest.mark.parametrize("argument", [Vector((1.0, 2.0)), np.poly1d([1, 2])])
def test_a_sequence_with_its_own_arithmetic_is_refused(argument):
    with pytest.raises(tfc.ArgumentError, match="whose arithmetic is not that of a plain array"):
        tfc.jit(lambda v: v + v)(argument)


def test_nested_loops_with_growing_carries_are_traced_a_few_times():
    depths = []

    def nest(x, depth):
        depths.append(depth)
        return tfc.fori_loop(0, 1, lambda i, row: np.append(row, nest(x, depth - 1)), x).sum() if depth else x[0]

    assert tfc.jit(lambda x: nest(x, 10), backend="numpy")(np.ones(1)) == 11
    assert depths.count(0) < 20


@pytest.mark.parametrize(
    "function, wanted",
    [
        (lambda x: np.sum(abs(np.fft.fft(x)) ** 2), [4, 4]),
        (lambda x: abs(x[0] + 1j * x[1]) ** 2, [2, 2]),
        (lambda x: np.hypot(*x) ** 2, [2, 2]),
        (lambda x: np.linalg.norm(x[None], axis=1, keepdims=True)[0, 0] ** 2, [2, 2]),
        (lambda x: np.exp(-((np.linalg.norm(x) / 2) ** 2)), [-0.5, -0.5]),
        (lambda x: np.sum(np.where([True, False], -abs(x), 0) ** 2), [2, 0]),
        (lambda x: 0.5 * abs(x[0]) * abs(x[0]), [1, 0]),
        (lambda x: np.sum(np.float_power(abs(x), np.array([2, 3]))), [2, 0]),
        (lambda x: np.std(x.astype("f4")).astype("f8") ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    ],
)
def test_the_square_of_a_magnitude_is_curved_at_zero(function, wanted):
    found = tfc.jit(tfc.hessian(function), backend="numpy")(np.zeros(2))
    np.testing.assert_allclose(found, np.diag(wanted) if np.ndim(wanted) == 1 else wanted, atol=1e-12)


def test_a_traced_module_has_the_curvature_of_a_square():
    module = tfc.trace(lambda x: {"y": (np.hypot(x, 0) / 2) ** 2}, {"x": "f64"})
    assert tfc.compile(tfc.grad(tfc.grad(module), "d_x"), "numpy")(0.0)[-1] == 0.5


def test_a_long_range_steps_as_numpys_does():
    found = tfc.jit(lambda: (tfc.arange(0, 2e6, 1.5, dtype=int), tfc.arange(1e9, 1e9 + 2, 1e-6)), backend="numpy")()
    assert_same(found, (np.arange(0, 2e6, 1.5, dtype=int), np.arange(1e9, 1e9 + 2, 1e-6)))


@pytest.mark.parametrize("invariant", [tfc.nn.softmax, np.cumprod, lambda x: x @ x])
def test_a_loop_of_no_trips_adds_nothing_to_a_gradient(invariant):
    def counted_loop(x, count):
        return tfc.fori_loop(0, count, lambda i, y: y + invariant(x / count) * y, x).sum()

    def open_loop(x, count):
        start = x, 0.5
        return tfc.while_loop(lambda c: c[1] < count, lambda c: (c[0] * invariant(x / count), c[1] * 2), start)[0].sum()

    x = np.array([1.0, 0, 2])
    for slope in map(tfc.grad, (counted_loop, open_loop)):
        native = tfc.jit(slope)
        assert list(native(x, 0)) == [1, 1, 1]
        np.testing.assert_allclose(native(x, 2), slope(x, 2), 1e-12)


def test_masked_classes_and_rows_add_nothing_to_derivatives():
    nn, x, is_kept = tfc.nn, np.array([1.0, 0, 2]), np.array([True, False, True])
    mask = np.where(is_kept, 0, -INF)
    rows, divisors = mask[:, None], is_kept[:, None]
    pairs = [
        (
            lambda x: nn.cross_entropy(x + mask, nn.softmax(x / 2 + mask)),
            lambda x: nn.cross_entropy(x[::2], nn.softmax(x[::2] / 2)),
        ),
        (lambda x: np.where(is_kept, nn.softmax(x + rows)[:, 0], 0).sum(), lambda x: 2 * nn.softmax(x)[0]),
        (lambda x: nn.logsumexp(nn.logsumexp(x + rows, axis=1)), nn.logsumexp),
        (lambda x: np.where(is_kept, np.linalg.norm(x / divisors, axis=1), 0).sum(), lambda x: 2 * np.linalg.norm(x)),
        (lambda x: np.where(is_kept, np.prod(x / divisors, axis=1), 0).sum(), lambda x: 2 * np.prod(x)),
    ]
    for masked, plain in pairs:
        for derive in (tfc.grad, tfc.hessian):
            np.testing.assert_allclose(derive(masked)(x), derive(plain)(x), atol=1e-14)


def test_an_underflow_does_not_hide_an_infinite_cotangent():
    assert np.isnan(tfc.grad(lambda x: np.log(tfc.nn.softmax(x)[0]))(np.float32([-120, 0, 1]))).all()
    assert np.isnan(tfc.grad(lambda x: np.log(np.prod(x)))(np.full(60, 0.1, np.float32))).all()


def test_a_small_cotangent_keeps_a_narrow_slope_in_range():
    assert tfc.grad(lambda x: np.prod(x) * 1e-3)(np.float16([[300, 300], [0.01, 1]]))[1, 0] == pytest.approx(90, 1e-2)
    slope = tfc.grad(lambda y: tfc.special.xlogy(np.float16(100), y) * 0.01)
    assert slope(np.float16(1e-3)) == pytest.approx(1000, 1e-2)


def test_a_range_of_one_element_ignores_its_step():
    assert tfc.jit(lambda stop: tfc.arange(0, stop, 100_000, dtype="f2"), backend="numpy")(1).tolist() == [0]


def test_an_empty_spectrum_is_padded_with_zeros():
    assert tfc.jit(lambda z: np.fft.irfft(z, 3), backend="numpy")(np.zeros(0, complex)).tolist() == [0, 0, 0]
