"""Traced Python ints against CPython's, and NumPy's integers against NumPy's."""

import itertools
import math
import operator

import numpy as np
import pytest
from support.tracing import assert_same

import tfc

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EDGES = [0, 1, -1, 2, -2, 7, 62, 63, 64, 3037000500, 2**62, -(2**62), HIGHEST // 7, HIGHEST, LOWEST]
BINARY = ["add", "sub", "mul", "floordiv", "mod", "truediv", "pow", "lshift", "rshift"]


def by_python(name, x, y):
    """Python's answer, or None where a traced int must fail."""
    if name in ("pow", "lshift") and y > 64 and x not in ((0, 1, -1) if name == "pow" else (0,)):
        return None
    try:
        result = getattr(operator, name)(x, min(y, 64) if name == "lshift" else y)
    except (ZeroDivisionError, ValueError):
        return None
    return result if LOWEST <= result <= HIGHEST or name == "truediv" else None


def nearly(wanted):
    return pytest.approx(wanted, 1e-14, 0) if isinstance(wanted, float) else wanted


def outcome(function, *arguments):
    try:
        return function(*arguments).item()
    except tfc.RunError:
        return None


@pytest.mark.parametrize("name", BINARY)
def test_an_operator_gives_pythons_answer_or_an_error(name, backend):
    apply = getattr(operator, name)

    def in_each_place(x, y, place):
        """Which operand is made inside a loop decides the form of the check."""
        start = 0.0 if name == "truediv" else 0

        def inside(value, body):
            return tfc.fori_loop(0, 1, lambda i, _: body(value | i), start)

        forms = [
            lambda: apply(x, y),
            lambda: inside(x, lambda x: apply(x, y)),
            lambda: inside(y, lambda y: apply(x, y)),
        ]
        return tfc.switch(place, forms)

    jitted = tfc.jit(in_each_place, backend=backend)
    for x, y, place in itertools.product(EDGES, EDGES, range(3)):
        wanted = None if name == "pow" and y < 0 else by_python(name, x, y)
        assert outcome(jitted, x, y, place) == nearly(wanted), (x, y)


@pytest.mark.parametrize("name", BINARY)
def test_an_operator_with_a_constant(name):
    apply, constants = getattr(operator, name), [0, -1, 3, 7, 63, -(2**62), LOWEST]
    for constant, order in itertools.product(constants, (1, -1)):
        jitted = tfc.jit(lambda x, constant=constant, order=order: apply(*(x, constant)[::order]), backend="numpy")
        for x in EDGES:
            is_float_power = name == "pow" and order < 0 and x < 0
            wanted = None if is_float_power else by_python(name, *(x, constant)[::order])
            assert outcome(jitted, x) == nearly(wanted), (x, constant)


@pytest.mark.parametrize("function", [operator.neg, abs])
def test_the_least_int_has_no_negative(function):
    jitted = tfc.jit(lambda x: function(x), backend="numpy")
    assert [outcome(jitted, x) for x in (LOWEST + 1, LOWEST)] == [HIGHEST, None]


def test_a_float_becomes_an_int_only_if_it_fits():
    floor = tfc.jit(lambda x: math.floor(x), backend="numpy")
    found = [outcome(floor, x) for x in (-2.5, -(2.0**63), 2.0**63, math.inf, math.nan)]
    assert found == [-3, LOWEST, None, None, None]


def test_an_int_compares_with_one_beyond_64_bits():
    assert tfc.jit(lambda n: (n < 2**70, n == -(2**70), n / 10**20), backend="numpy")(5) == (True, False, 5e-20)


def test_powers_that_outgrow_64_bits_are_errors(backend):
    series = tfc.jit(lambda n: tfc.fori_loop(0, n, lambda i, total: total + 1 / 2**i, 0.0), backend=backend)
    assert series(60) == 2
    with pytest.raises(tfc.RunError, match=r"2 \*\* 63 does not fit"):
        series(70)


def test_an_int_must_fit_the_type_of_the_array_that_it_meets():
    x = np.uint8([10, 100, 250])
    for function in (np.add, np.maximum, lambda x, n: x.at[0].set(n), lambda x, n: tfc.full(2, n, np.uint8)):
        with pytest.raises(tfc.RunError, match="300 is out of bounds for uint8"):
            tfc.jit(lambda x, n, function=function: function(x, n), backend="numpy")(x, 300)

    def tolerant(x, low, high):
        return np.clip(x, low, high), x < high, x / high

    assert_same(tfc.jit(tolerant, backend="numpy")(x, -5, 300), tolerant(x, -5, 300))


def test_typed_integers_wrap_round(backend):
    def wrapping(a, x):
        n = tfc.array(x.shape[0]) if hasattr(x, "at") else np.int64(x.shape[0])
        return (np.int32([100000, 3]) * a).sum(), (a * a).astype(int), n * 2**62 >= 0, n.astype(np.int32) * 2**30 > 0

    jitted, a = tfc.jit(wrapping, backend=backend), np.int32(100000)
    with np.errstate(over="ignore"):
        for x in (np.ones(1), np.ones(2)):
            assert_same(jitted(a, x), wrapping(a, x))


def test_typed_integers_still_wrap_round_once_printed_and_parsed():
    text = str(tfc.trace(lambda a: (a * a).astype(int), ["i32"]))
    assert tfc.compile(tfc.parse(text), backend="numpy")(100000) == 1410065408


def test_index_arithmetic_and_counters_need_no_check():
    def count_rises(x):
        n, m = x.shape

        def row(i, count):
            def cell(j, count):
                rises = x[n - 1 - i, j + 1] > x[(2 * i + 1) // 2, j]
                return tfc.cond(rises, lambda: count + 1, lambda: count - (j > 2))

            return tfc.fori_loop(0, m - 1, cell, count)

        return tfc.while_loop(lambda k: k < 9, lambda k: k + 2, tfc.fori_loop(0, n, row, 0))

    assert "does not fit" not in str(tfc.trace(count_rises, ["f64[N,M]"]))


def test_a_counter_that_may_overflow_keeps_its_check(backend):
    for start, step in [(HIGHEST - 2, 1), (0, 2**62)]:
        count = tfc.jit(lambda n, a=start, b=step: tfc.fori_loop(0, n, lambda i, c: c + b, a), backend=backend)
        assert [outcome(count, n) for n in (1, 3)] == [start + step, None]


@pytest.mark.parametrize(
    "function, arguments",
    [
        (lambda k: tfc.arange(4)[k], [np.uint64(2**64 - 1)]),
        (lambda k: tfc.arange(4)[k:], [np.uint64(2**63)]),
        (lambda k: tfc.fori_loop(k - 2, k + 2, lambda i, trips: trips + 1, 0), [np.uint64(2**63)]),
        (lambda a, b: tfc.arange(a, b, 2**62), [-(2**63), 2**63 - 1]),
        (tfc.arange, [2**63 - 1, -(2**63)]),
        (lambda counts: np.repeat(tfc.arange(4.0), counts), [np.array([2**62] * 3 + [2**62 + 2])]),
        (lambda k: round(k, -1), [2**63 - 1]),
        (lambda k: round(k, -19), [2**63 - 1]),
    ],
)
def test_an_integer_past_64_bits_is_an_error(function, arguments):
    with pytest.raises(tfc.RunError):
        tfc.jit(function, backend="numpy")(*arguments)


def test_the_longest_steps_take_one_element(backend):
    take = tfc.jit(lambda x, step: x[::step], backend=backend)
    assert [list(take(np.arange(4), step)) for step in (-(2**63), 2**63 - 1)] == [[3], [0]]


def test_an_int_compares_with_a_float_by_value(backend):
    def compare(k, s):
        return k == s, k < s, s <= k, k > 2.0**53, s < 2**53 + 1

    jitted = tfc.jit(compare, backend=backend)
    for pair in [
        (2**53 + 1, 2.0**53),
        (2**63 - 1, 2.0**63),
        (-(2**63), -(2.0**63)),
        (3, 3.0),
        (3, math.nan),
        (3, math.inf),
    ]:
        assert tuple(jitted(*pair)) == compare(*pair)


def test_a_python_int_rounds_exactly():
    jitted = tfc.jit(round, static_argnums=1, backend="numpy")
    for pair in [(True, 2), (25, -1), (-35, -1), (2**62 + 11, -1), (5 * 10**18, -19), (-(2**63), -20)]:
        assert_same(jitted(*pair), round(*pair))


def test_a_script_inverts_a_python_bool_as_an_int():
    inverted = tfc.script(lambda k, x: (~(k > 2), ~(x > 2)), backend="numpy")
    assert inverted(3, np.int64(3)) == (-2, False)
