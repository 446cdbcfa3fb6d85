"""Python's statements and expressions, against CPython. Each function of `(x, A, n)` is a case."""

import cmath
import functools
import itertools
import math
import operator

import numpy as np
import pytest
from support.scripts import calls, check, functions_of

import tfc


def breaks_and_continues(x, A, n):
    total = 0
    for i in range(len(x)):
        if x[i] < -0.5:
            continue
        for j in range(A.shape[1]):
            if A[i, j] > 1:
                break
            if A[i, j] < 0:
                if j > n:
                    continue
                total -= 1
            total += A[i, j]
        else:
            total *= 2
            if total > 3:
                break
    return total, i


def returns_from_nested_loops(x, A, n):
    for i, row in enumerate(A):
        for j, value in enumerate(row):
            if value > n / 2:
                return i, j, row * 2
            A[i, j] = 0
    return -1, -1, A[0]


def while_with_else(x, A, n):
    i = 0
    while i < len(x) and x[i] < n / 2:
        if x[i] < -1:
            break
        i += 1
    else:
        i = -i
    return i


def while_whose_test_writes(x, A, n):
    def advance(x):
        x[0] += 1
        return x[0] < n + 2

    steps = 0
    while advance(x):
        steps += 1
    else:
        steps += 100
    while (left := steps - 101) > 0:
        steps -= 1
    return steps, left


def endless_loop(x, A, n):
    while True:
        x *= 0.5
        if np.abs(x).max() < 0.1:
            return x.sum()


def short_circuits(x, A, n):
    guarded = n > 0 and 6 // n > 2
    return guarded, n or 7, n and x[0], 0 < n <= 2 < len(x), not n, x[0] if n > 2 else -x[1], n in (1, 2), n not in [3]


def ranges(x, A, n):
    total = 0
    for i in range(len(x) - 1, -1, -1):
        total = total * 3 + i
    for i in range(n, 20, n + 1):
        total += i
    for i in reversed(range(1, 12, 5)):
        total = total * 2 - i
    for i in range(9, n, -n - 2):
        total ^= i
    return total, len(range(n, 2)), range(10)[n], list(range(n, 9)[1::2])


def iterators(x, A, n):
    total = 0.0
    for k, (value, row) in enumerate(zip(reversed(x), A), 1):
        total += k * value * row[0]
    for i, j in np.ndindex(A.shape):
        if A[i, j] > 1.2:
            break
        total += A[i, j] * j
    for (i, j), value in np.ndenumerate(A):
        total += (i - j) * value
    for i, sign in itertools.product(range(n), (1, -1)):
        total += sign * x[i + sign]
    for weight, value in zip((1, 2, 3), x[:n]):
        total += weight * value
    for i in itertools.count(n):
        if i * i > 20:
            break
    return total, i, sum(A.flat)


def variables_that_only_some_paths_bind(x, A, n):
    best = None
    for i in range(len(x)):
        if i > 0:
            x[i] += previous  # noqa: F821
        previous = x[i]  # noqa: F841
        if best is None or x[i] > best[0]:
            best = (x[i], i)
    if n >= 0:
        late = 5
    return best, late


def none_or_a_number(x, A, n):
    def find(limit):
        for i, value in enumerate(x):
            if value > limit:
                return i
        return None

    return find(0.2), find(50), find(n) is None


def widening(x, A, n):
    count, z, flag = 0, 1, False
    for value in x:
        count = count / 2 + 1
        z = z * 1j + value
        flag = flag or value > 0.5
    return count, z, flag


def narrow_types_stay_narrow(x, A, n):
    single, digest = x.astype(np.float32), 5381
    total = 0.0
    for value in single:
        total += value * 0.1
    for byte in (x * 30).astype(np.int8).astype(np.uint32):
        digest = digest ^ byte
    return single * total, np.array([digest]), max(-1, np.uint8(n)) + 0


def closures(x, A, n):
    total = 0.0

    def add(value, weight=2.0, *more, scale=1, **named):
        nonlocal total
        total += (value * weight + sum(more)) * scale + named.get("shift", 0)

    for value in x:
        add(value)
        add(value, 3, 1, 2, scale=n, shift=1)
    doubled = (lambda f: lambda v: f(f(v)))(lambda v: v * 2 + n)
    return total, doubled(x), functools.partial(operator.sub, 10)(n), functools.reduce(operator.mul, x, 1.0)


def recursion_to_a_constant_depth(x, A, n):
    def smooth(v, depth):
        if depth == 0 or v[0] > 1:
            return v
        return smooth(v[::-1] * 0.5 + v, depth - 1)

    return smooth(x, 3)


def an_index_that_must_be_constant_unrolls(x, A, n):
    steps, total = (np.sin, np.cos, lambda v: v + n), 0.0
    for axis in range(A.ndim):
        total += A.max(axis=axis).sum()
    for k in range(3):
        x = steps[k](x)
    return total, x


def numeric_builtins(x, A, n):
    v = x[0] * 10
    return (
        (int(v), float(n), bool(n), round(v), round(v, 1), abs(-n), divmod(v, 3), divmod(-7, n + 1), pow(n, 5, 7)),
        (min(v, n), max(x), min(x, key=abs), max((), default=n), max(n, 2, v), complex(v, n), sum(x, 1), 2**n),
        (any(value > 1 for value in x), all(x > -1), sorted(x)[1], max((value, i) for i, value in enumerate(x))),
        (isinstance(n, int), isinstance(x, np.ndarray), isinstance(x[0], float), type(n) is float, n.bit_length()),
        (np.float32(v), np.int16(n), x.dtype.type(n), x[0].item(), list(map(abs, x)), (n, 1) < (2, 2)),
    )


def maths(x, A, n):
    v, z = abs(x[0]), complex(x[0], x[1])
    return (
        (math.sqrt(v), math.exp(n), math.log(v, 3), math.atan2(v, -n), math.floor(x[1]), math.ceil(v), math.erf(v)),
        (math.gamma(v - 2), math.lgamma(v), math.hypot(v, n, 1), math.isnan(v), math.copysign(n, -1), math.fsum(x)),
        (math.gcd(12, n * 4), math.isqrt(n + 15), math.factorial(n), math.comb(9, n), math.prod(x), math.modf(v)),
        (math.isclose(v, v + 1e-12), math.dist(x, A[:, 0]), math.frexp(v), math.ldexp(v, n), math.lcm(n, 4)),
        (cmath.exp(z), cmath.sqrt(-n), cmath.phase(z), cmath.polar(z), cmath.rect(v, n), z.conjugate(), abs(z) ** 2),
    )


def paths_that_never_run_do_not_fail(x, A, n):
    if n > 100:
        return x[99] + (1, 2)[5] + 1 // 0
    for _ in range(n - 50):
        x += A[0]
    assert len(x) == len(A), "sizes"
    with np.errstate(all="ignore"):
        return x[0]


@pytest.mark.parametrize("function", functions_of(globals()), ids=lambda function: function.__name__)
def test_it_means_what_it_does_in_cpython(function):
    check(function, *calls())


@pytest.mark.parametrize("function", [breaks_and_continues, returns_from_nested_loops, widening])
def test_it_does_in_native_code_too(function):
    check(function, *calls(1), backend="llvm")


def test_a_loop_stays_a_loop_and_one_over_a_tuple_does_not():
    def f(x):
        for _ in range(2):
            for weight in (2.0, 3.0):
                x = np.sin(x) * weight
        return x

    text = str(tfc.trace(tfc.script(f), ["f64[N]"]))
    assert (text.count("scf.for"), text.count("tensor.sin")) == (1, 2)


def test_float_arithmetic_follows_numpy():
    found = tfc.script(lambda v: (1.0 / v, 1.0 / 0.0, math.log(v), math.sqrt(-1.0)), backend="numpy")(0.0)
    np.testing.assert_array_equal(found, [np.inf, np.inf, -np.inf, np.nan])


def test_nested_loops_are_traced_a_few_times_and_not_twice_for_each(monkeypatch):
    def f(x):
        a = 0
        for _ in range(2):
            b = 0
            for _ in range(2):
                c = 0
                for _ in range(2):
                    d = 0
                    for _ in range(2):
                        e = 0
                        for _ in range(2):
                            e += np.spacing(x)
                        d += e
                    c += d
                b += c
            a += b
        return a

    traces = []
    monkeypatch.setitem(tfc.frontends.python.dispatch.UFUNCS, "spacing", lambda _, x: traces.append(x) or x)
    assert tfc.script(f, backend="numpy")(1.5) == 48
    assert len(traces) <= 6
