"""The loop passes do what they say, and change neither results nor failures."""

import numpy as np
import pytest
from support.gradients import OPTIMISED, build, check_gradients, gradient, lower, ops_in, total

import tfc
from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Module, RunError, i32
from tfc.driver.pipeline import run_passes
from tfc.lowering.speculate import assume_no_stretch

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape)


def outcome(program, case):
    try:
        return program(*case)
    except RunError:
        return None


def optimised(body, types, *cases):
    """The optimised function's body, once it has agreed with the reference on each case."""
    module = build(body, *types)
    reference, fast = lower(module), lower(module, OPTIMISED)
    for case in cases:
        expected, found = outcome(reference, case), outcome(fast, case)
        assert (expected is None) == (found is None)
        for wanted, result in zip(expected or (), found or ()):
            np.testing.assert_allclose(result, wanted, rtol=1e-10, atol=1e-12, strict=True)
    return run_passes(module, OPTIMISED).entry().body


def in_loops(body, definition):
    loops = [op for op in body.walk() if scf.Loop.of(op)]
    return [op for loop in loops for op in ops_in(loop.regions[-1], definition)]


def repeat(count, initial, body):
    return scf.for_(count.builder.size(0), count, initial, body)


def trips_of(x):
    return x.builder.size(x.shape[0])


@pytest.mark.parametrize("dtype", ["i32", "i64"])
@pytest.mark.parametrize(("compare", "step"), [(tensor.lt, 1), (tensor.le, 3), (tensor.gt, -2), (tensor.ge, -1)])
def test_a_counting_while_becomes_a_for(dtype, compare, step):
    def body(first, bound):
        return scf.while_(
            first.builder, [first, first], lambda i, _: compare(i, bound), lambda i, sum_: [i + step, sum_ * 2 + i]
        )

    cases = [np.array(pair, dtype.replace("i", "int")) for pair in [(0, 7), (7, 0), (3, 3), (-4, 2), (2, -4)]]
    assert not ops_in(optimised(body, [dtype, dtype], *cases), scf.while_op)


def test_several_counters_and_an_invariant_condition():
    def body(x, limit, go):
        zero, size = x.builder.constant(0, i32), x.builder.constant(x.shape[0], i32)

        def trip(i, j, sum_):
            tensor.assert_((j >= 0) & (j < size), "out of range")
            return [i + 1, j + 1, sum_ + tensor.row(x, j)]

        return scf.while_(x.builder, [zero, zero, total(x)], lambda i, j, _: (i < limit) & (j < size) & go, trip)

    cases = [(normal(n), np.int32(limit), go) for n in (0, 4) for limit in (-1, 2, 9) for go in (False, True)]
    assert not ops_in(optimised(body, ["f64[N]", "i32", "bool"], *cases), scf.while_op)


def test_a_bound_that_stands_for_no_limit():
    def body(first, limit, stop):
        return scf.while_(first.builder, [first], lambda i: (i <= limit) & (i < stop), lambda i: [i + 1])

    optimised(body, ["i64"] * 3, (-3, 2**63 - 1, 4), (5, -(2**63), 9))


def test_a_bounds_check_that_the_range_decides_goes():
    def body(x):
        def trip(i, sum_):
            tensor.assert_((i >= 0) & (i < trips_of(x)), "out of range")
            tensor.assert_(i + 1 < trips_of(x), "the last")
            return [sum_]

        return repeat(trips_of(x), [x], trip)

    (kept,) = ops_in(optimised(body, ["f64[N]"], [normal(0)], [normal(3)]), tensor.assertion)
    assert kept.attrs["message"] == "the last"


def test_invariants_leave_nested_loops():
    def body(x, n):
        return repeat(n, [x], lambda i, a: repeat(i, [a], lambda j, b: [b * tensor.exp(x)]))

    assert not in_loops(optimised(body, ["f64[N]", "i64"], (normal(3), 0), (normal(3), 3)), tensor.exp)


@pytest.mark.parametrize("is_counted", [False, True])
def test_an_invariant_that_can_fail_leaves_only_a_loop_that_runs(is_counted):
    def body(x, divisor, n):
        if is_counted:
            return repeat(n, [x], lambda i, a: [a + x // divisor])
        return scf.while_(x.builder, [x], lambda a: total(a) < n * 9, lambda a: [a + x // divisor])

    cases = [([4, 2], divisor, n) for divisor in (0, 2) for n in (0, 3)]
    assert not in_loops(optimised(body, ["i64[N]", "i64", "i64"], *cases), tensor.floordiv)


def test_nothing_that_can_fail_passes_an_assertion():
    def body(x, divisor, n):
        def trip(i, a):
            tensor.assert_(tensor.ne(divisor, 0), "mine")
            return [a + x // divisor]

        return repeat(n, [x], trip)

    with pytest.raises(RunError, match="mine"):
        lower(build(body, "i64[N]", "i64", "i64"), OPTIMISED)([1], 0, 1)


def recurrence(xs, w, b, out, n=None, row=lambda i: i):
    """A small RNN with a projection of each state, written with lists as an imported graph is."""
    items, state = lists.unstack(xs), tensor.full(xs.builder, [xs.shape[1], 2], 0, xs.dtype)

    def trip(i, h, history):
        h = tensor.tanh(tensor.concat(lists.get(items, index=row(i)), h, axis=1) @ w + b)
        return [h, lists.set_(history, tensor.sin(h @ out), index=row(i))]

    _, history = repeat(n or trips_of(xs), [state, lists.empty(xs.builder, state.type)], trip)
    return lists.stack(history, shape=[xs.shape[0], *state.shape])


def backwards(xs, *weights):
    return recurrence(xs, *weights, row=lambda i: trips_of(xs) - 1 - i)


WEIGHT_TYPES, WEIGHTS = ("f64[5,2]", "f64[2]", "f64[2,2]"), (normal(5, 2), normal(2), normal(2, 2))


@pytest.mark.parametrize("model", [recurrence, backwards])
def test_only_the_recurrent_product_stays_in_the_loop(model):
    types, cases = ("f64[T,B,3]", *WEIGHT_TYPES), [(normal(t, b, 3), *WEIGHTS) for t, b in [(0, 2), (4, 0), (4, 3)]]
    body = optimised(model, types, *cases)
    assert len(in_loops(body, tensor.contract)) == 1
    assert not ops_in(body, lists.set_)
    check_gradients(model, types, *cases, order=1)


def test_a_sequence_that_is_longer_or_shorter_than_the_loop():
    cases = [(normal(3, 2, 3), *WEIGHTS, n) for n in (-1, 0, 2, 3, 4)]
    optimised(recurrence, ("f64[T,B,3]", *WEIGHT_TYPES, "i64"), *cases)


def test_writes_past_the_stack_are_dropped():
    def body(x, n):
        (items,) = repeat(n, [lists.empty(x.builder, x.type)], lambda i, held: [lists.set_(held, x, index=2 * i)])
        return lists.stack(items, shape=[3, *x.shape])

    assert not ops_in(optimised(body, ["f64[N]", "i64"], *[(normal(2), n) for n in (0, 1, 5)]), lists.set_)


@pytest.mark.parametrize(("batch", "products"), [(1, 4), (8, 6)])
def test_a_shallow_weight_gradient_is_made_after_the_loop(batch, products):
    types = (f"f64[T,{batch},3]", *WEIGHT_TYPES)
    body = optimised(gradient(recurrence), types, *[(normal(t, batch, 3), *WEIGHTS) for t in (0, 3)])
    assert len(in_loops(body, tensor.contract)) == products


@pytest.mark.parametrize(("width", "stays"), [("5", False), ("K", True)])
def test_a_product_whose_stack_could_be_huge_stays_in_the_loop(width, stays):
    def body(x, w, state):
        def trip(i, state):
            return [tensor.tanh(tensor.contract(tensor.row(x, i), w, spec="j,jk->k") + state)]

        return repeat(x.builder.size(x.shape[0]), [state], trip)[0]

    types = ["f64[T,2]", f"f64[2,{width}]", f"f64[{width}]"]
    assert bool(in_loops(optimised(body, types, [normal(3, 2), normal(2, 5), normal(5)]), tensor.contract)) == stays


def nearest(points):
    return tfc.scan(lambda carry, point: (carry, np.max(points @ point)), 0.0, points)[1]


def attention(points):
    return tfc.scan(lambda carry, point: (np.tanh(carry + np.exp(points @ point) @ points), None), points[0], points)[0]


def outer_sum(points):
    def trip(i, carry):
        total, column = carry
        return total + np.einsum("i,j->ij", column * points[i, 0], np.sin(column[:2])), column * 0.999

    return tfc.fori_loop(0, points.shape[0], trip, (points[:, :2], points[:, 0]))[0]


@pytest.mark.parametrize("count", ["N", "20000"])
@pytest.mark.parametrize("function", [nearest, attention, outer_sum])
def test_a_loop_over_points_never_holds_all_their_pairs(function, count):
    body = run_passes(tfc.trace(function, [f"f64[{count},3]"]), OPTIMISED).entry().body
    whole = body.arguments[0].shape[0]
    assert max(list(value.shape).count(whole) for op in body.walk() for value in op.results) == 1


def test_the_gradient_of_a_history_clears_no_rows():
    def body(x):
        def trip(i, state, rows):
            return [tensor.sin(state), tensor.update_row(rows, i, state)]

        return tensor.sin(repeat(x.builder.size(4), [x, tensor.full(x.builder, [4, *x.shape], 0, x.dtype)], trip)[1])

    assert len(ops_in(optimised(gradient(body), ["f64[N]"], [normal(3)]), tensor.update)) == 1


def test_the_unused_part_of_a_product_goes():
    def body(x, w):
        return [tensor.slice_axis(x @ w, 1, 2, 2), tensor.slice_axis(x @ w, 1, 3, 2)]

    (product,) = ops_in(optimised(body, ["f64[N,3]", "f64[3,8]"], (normal(2, 3), normal(3, 8))), tensor.contract)
    assert product.result.shape[1] == 3


def test_sizes_that_meet_in_and_after_a_loop_are_assumed_equal():
    def body(x, y, z, fixed, n):
        (carried,) = repeat(n, [x], lambda i, a: [tensor.mul(*tensor.align(a, y))])
        return [tensor.add(*tensor.align(carried, z)), tensor.add(*tensor.align(fixed, x.builder.constant([1.0, 2.0])))]

    module = build(body, *["f64[?]"] * 4, "i64")
    special = assume_no_stretch(module.entry())
    x, y, z, fixed, _ = special.body.arguments
    assert x.shape == y.shape == z.shape and fixed.shape == (2,)
    assert not ops_in(special.body, tensor.meet) and not ops_in(special.body, tensor.broadcast)
    case = (normal(3), normal(3), normal(3), normal(2), 2)
    for expected, found in zip(lower(module)(*case), lower(Module({"main": special}))(*case)):
        np.testing.assert_array_equal(found, expected)
    assert assume_no_stretch(special) is None


def test_counting_heeds_the_ends_of_the_integers():
    def by_twos(n):
        return scf.while_(n.builder, [n.builder.size(0)], lambda i: i < n, lambda i: [i + 2])

    def positives(n):
        return repeat(n, [n], lambda i, count: [count + tensor.cast(scaled(i) >= 0, dtype=n.dtype)])

    def scaled(i):
        return tensor.cast(i, dtype=i32) * 2**16

    optimised(by_twos, ["i64"], (-(2**63),), (5,))
    assert ops_in(optimised(positives, ["i64"], (3,)), tensor.ge)
