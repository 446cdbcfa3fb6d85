"""Gradients through loops, branches and lists, in every arrangement, to second order."""

import numpy as np
import pytest
from support.gradients import build, check_gradients, gradient, lower, total

import tfc
from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import UNKNOWN, ListType, TensorType, f64, i8, i32
from tfc.dialects.tensor import cos, sin

TYPES = ("f64[N]", "f64", "i64")
X = [0.3, -0.7, 1.1, 0.5, 0.9]
CASES = [(X, 0.8, 0), (X, 0.8, 1), (X, -0.6, 4)]
PROGRAMS = []


def program(body):
    PROGRAMS.append(body)
    return body


def repeat(count, initial, body):
    return scf.for_(count.builder.size(0), count, initial, body)


def real(index):
    return tensor.cast(index, dtype=f64)


@program
def swapped_carries(x, w, n):
    return repeat(n, [x, x * w], lambda i, a, b: [b, sin(a * w) + b])[0]


@program
def narrow_index_from_below_zero(x, w, n):
    start, stop = n.builder.constant(-2, i8), tensor.cast(n - 2, dtype=i8)
    return scf.for_(start, stop, [x], lambda i, a: [sin(a * w + real(i))])[0]


@program
def reversed_bounds(x, w, n):
    return scf.for_(n, n.builder.size(2), [x], lambda i, a: [sin(a * w)])[0]


@program
def data_dependent_while(x, w, n):
    return scf.while_(x.builder, [x * x], lambda a: total(a) < real(n) * 3, lambda a: [a * 1.3 + w * w * sin(a)])[0]


@program
def early_exit_with_integer_carries(x, w, n):
    def body(count, done, a):
        return [count + 1, total(a) > 4.0, a + sin(a * w) * real(count) + 0.2]

    start = [x.builder.constant(0, i32), x.builder.constant(False), x]
    return scf.while_(x.builder, start, lambda count, done, a: ~done & (real(count) < real(n)), body)[2]


@program
def inner_trips_vary(x, w, n):
    return repeat(n, [x], lambda i, a: [cos(repeat(i, [a], lambda j, b: [sin(b * w + a)])[0]) * x])[0]


@program
def while_in_branch_in_loop(x, w, n):
    def grow(a):
        return scf.while_(a.builder, [a * a + 0.1], lambda b: total(b) < 5.0, lambda b: [b * (1.5 + w * w)])

    return repeat(n, [x], lambda i, a: scf.if_(tensor.eq(i % 2, 0), lambda: [sin(grow(a)[0])], lambda: [a * x]))[0]


@program
def cases_in_loop(x, w, n):
    return repeat(n, [x], lambda i, a: scf.case(i, [lambda: [a * w], lambda: [x], lambda: [tensor.exp(a * x)]]))[0]


@program
def branches_of_different_sizes(x, w, n):
    return sin(scf.if_(n > 0, lambda: [tensor.exp(tensor.concat(x, x * w, axis=0))], lambda: [x * x])[0])


@program
def growing_carry(x, w, n):
    return repeat(n, [x], lambda i, a: [tensor.concat(sin(a * w), tensor.expand_dims(total(a), 0), axis=0)])[0]


@program
def growing_carry_in_nested_loops(x, w, n):
    def outer(i, a):
        (b,) = repeat(n - 2, [a], lambda j, b: [tensor.tanh(b * w + a)])
        return [tensor.concat(b, x, axis=0)]

    return repeat(n, [x], outer)[0]


@program
def rows_of_a_buffer(x, w, n):
    def body(i, rows):
        return [tensor.update_row(rows, i + 1, sin(tensor.row(rows, i) * w) * tensor.row(x, i))]

    return sin(repeat(n, [x], body)[0])


@program
def sequence_through_lists(x, w, n):
    items = lists.unstack(x)

    def body(i, state, history):
        state = sin(state * w + lists.get(items, index=i))
        return [state, lists.set_(history, state, index=i)]

    _, history = repeat(n, [w, lists.empty(x.builder, w.type, n)], body)
    return sin(lists.stack(history, shape=x.shape))


@program
def list_overwritten_and_read_twice(x, w, n):
    def body(i, items):
        mixed = lists.get(items, index=0) * lists.get(items, w, index=2 * i - 1)
        return [lists.set_(lists.set_(items, sin(mixed + w), index=i % 2), mixed, index=3)]

    (items,) = repeat(n, [lists.unstack(x)], body)
    cut = lists.clear(lists.resize(items, length=4), index=2)
    return sin(lists.stack(items, shape=x.shape) + lists.stack(cut, shape=x.shape))


@program
def ragged_list(x, w, n):
    def body(i, items):
        last = lists.get(items, index=0)
        return [lists.push(lists.set_(items, sin(tensor.concat(last, x * w, axis=0)), index=0), last * last)]

    (items,) = repeat(n, [lists.push(lists.empty(x.builder, TensorType(f64, (UNKNOWN,))), x)], body)
    return repeat(lists.length(items), [w], lambda i, a: [sin(a + total(lists.get(items, index=i)))])[0]


@program
def nested_lists(x, w, n):
    def fill(i, rows):
        (row,) = repeat(i + 1, [lists.empty(x.builder, x.type)], lambda j, row: [lists.push(row, sin(x * w + real(j)))])
        return [lists.push(rows, row)]

    def read(i, a):
        return [sin(a * lists.get(lists.get(rows, index=i), index=i) + lists.get(lists.get(rows, index=0), index=0))]

    (rows,) = repeat(n, [lists.empty(x.builder, ListType(x.type))], fill)
    return repeat(n, [x], read)[0]


@program
def gradient_in_loop(x, w, n):
    def descend(i, a):
        _, slope = ad.grad([a], lambda b: repeat(i, [b * b], lambda j, c: [sin(c * w + b)]))
        return [a - 0.3 * slope]

    return repeat(n, [x], descend)[0]


@pytest.mark.parametrize("body", PROGRAMS)
def test_gradients_match_finite_differences(body):
    check_gradients(body, TYPES, *CASES)


@pytest.mark.parametrize("body", PROGRAMS)
def test_remat_gives_the_same_gradients(body):
    plain, remat = (lower(build(gradient(body, remat), *TYPES)) for remat in (False, True))
    for case in CASES:
        for expected, found in zip(plain(*case), remat(*case)):
            np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)


def test_remat_to_second_order():
    check_gradients(data_dependent_while, TYPES, *CASES, remat=True)


def test_fourth_order():
    check_gradients(lambda x, w, n: repeat(n, [x], lambda i, a: [sin(a * w)])[0], TYPES, (X, 0.5, 2), order=4)


@pytest.mark.parametrize(("order", "expected"), [(1, 3), (2, -6), (3, 6), (4, 0)])
def test_the_unchosen_side_of_select_adds_nothing_at_any_order(order, expected):
    def function(x):
        return np.where(x > 0, np.sqrt(x), x * x * x)

    for _ in range(order):
        function = tfc.grad(function)
    assert function(-1.0) == expected
