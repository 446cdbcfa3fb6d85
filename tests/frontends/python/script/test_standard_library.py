"""Iterators, getters and NumPy's rarer views, against CPython. Each function of `(x, A, n)` is a case."""

import functools
import itertools
import operator
from types import SimpleNamespace

import numpy as np
import pytest
from support.scripts import calls, check, functions_of

import tfc


class Scaled:
    def __init__(self, values):
        super().__init__()
        self.values = values

    def total(self):
        return self.values.sum()


class Doubled(Scaled):
    def __init__(self, values):
        super().__init__(2 * values)

    def total(self):
        return super().total() + 1


def iterators_of_run_time_length(x, A, n):
    return (
        sum(a * sign for a, sign in zip(x, itertools.cycle([1, -1]))),
        list(itertools.repeat(2.0, n)),
        sum(a * b for a, b in zip(x, itertools.repeat(n))),
        list(itertools.islice(x, 1, n + 1)),
        list(itertools.takewhile(lambda value: value > 0, x)),
        list(itertools.compress(x, x > 0)),
        list(itertools.accumulate(x, max, initial=0.0)),
        np.array(list(itertools.accumulate(A))),
        sum(abs(b - a) for a, b in itertools.pairwise(x[n:])),
        sum(a * b - c for a, b, c in itertools.combinations(x, 3)),
    )


def a_chain_gives_views(x, A, n):
    for row in itertools.chain(A, A[:n]):
        row += 1


def the_first_item(x, A, n):
    return next((value for value in x if value > n), -1.0), next(enumerate(x))


def getters_give_views(x, A, n):
    operator.itemgetter(n)(A)[0] = 7
    operator.attrgetter("T.real")(A)[1] += 1
    operator.methodcaller("fill", 2.0)(x)


def a_namespace_changes(x, A, n):
    state = SimpleNamespace(total=0.0, row=A[n])
    for value in x:
        state.total += value
        state.row[0] += 1
    return state.total


def a_class_calls_its_parent(x, A, n):
    return Doubled(x).total()


def numpy_takes_functions_and_iterators(x, A, n):
    pick = np.vectorize(lambda a, b: a if a > b else -2 * b)
    return pick(A, x[0]), np.fromiter((value * value for value in x), float, 3)


def out_is_given_by_position(x, A, n):
    np.dot(A, A[n].copy(), x)
    np.clip(A, 0, 1, A)


def rarer_views(x, A, n):
    x[0] = 0
    np.trim_zeros(x)[0] = 4
    np.asfortranarray(x)[2] = 1
    np.asfortranarray(A)[1, 1] = 4
    whole, rows = np.broadcast_arrays(A, A[0])
    whole[0, 1] = 3
    np.unstack(A, axis=1)[2][0] = 8
    return rows.sum()


@pytest.mark.parametrize("function", functions_of(globals()), ids=lambda function: function.__name__)
def test_it_means_what_it_does_in_cpython(function):
    check(function, *calls())


def test_a_cached_array_is_one_array():
    @functools.cache
    def table(size):
        return np.zeros(size)

    def count(n):
        table(3)[0] += n
        return table(3)[0]

    counted = tfc.script(count, backend="numpy")
    assert (counted(2), counted(3), table(3)[0]) == (2, 5, 5)
