"""Tuples, lists, dicts and classes, against CPython. Each function of `(x, A, n)` is a case."""

import bisect
import collections
import copy
import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from support.scripts import calls, check, functions_of

import tfc

STEPS = [(0, 1), (1, 0), (-1, 0)]


class Point(NamedTuple):
    x: float
    y: float

    def norm(self):
        return abs(self.x) + abs(self.y)


@dataclass
class Tally:
    total: float = 0.0
    seen: list = field(default_factory=list)

    def add(self, value):
        self.total += value
        self.seen.append(value)

    @property
    def mean(self):
        return self.total / len(self.seen)


class Vector:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return Vector(self.a + other.a, self.b + other.b)

    def __rmul__(self, factor):
        return Vector(factor * self.a, factor * self.b)


def tuples(x, A, n):
    point = Point(0, y=1.0)
    for value in x:
        point = point._replace(x=point.y) if value > 0 else Point(value, point.norm())
    first, *middle, last = x
    (a, b), c = x[:2], A.shape + (n,)  # noqa: RUF005
    return point, first, middle, last, a + b, c, STEPS[n % 3], (1.5, n, 4)[n - 1], A.shape == (5, 3)


def a_loop_appends(x, A, n):
    found, pairs, rows = [], [], [A[0] * 0]
    for i, value in enumerate(x):
        if value > 0:
            found.append(value)
            pairs.append((i, value * 2))
        rows.append(rows[-1] + A[i])
    return found, pairs, np.array(rows), np.stack(rows, 1), len(found), sum(found), np.mean(found), found[::-1]


def heaps(x, A, n):
    heap, taken, plain = [(0.0, -1)], [], list(A.ravel())
    for i, value in enumerate(x):
        heapq.heappush(heap, (value, i))
        if i % 2:
            taken.append(heapq.heappop(heap)[1])
    heapq.heapify(plain)
    swapped = heapq.heappushpop(plain, x[0]), heapq.heapreplace(plain, x[1])
    return heap, taken, plain, swapped, heapq.nsmallest(n, x), heapq.nlargest(2, x, key=abs)


def bisections(x, A, n):
    kept, ordered = [], np.sort(x)
    for value in x:
        bisect.insort(kept, value)
    return kept, bisect.bisect_left(ordered, x[n]), bisect.bisect(ordered, x[n], 1), bisect.bisect([1, 2, 2, 5], n)


def methods_are_called_through_their_class(x, A, n):
    found = []
    for value in x:
        list.append(found, value)
    np.ndarray.sort(x)
    np.ndarray.fill(A[n], 2.0)
    return found


def ragged_lists_are_joined(x, A, n):
    parts = [x[:i] for i in range(len(x) + n)]
    return np.concatenate(parts), np.vstack([A[:i] for i in range(n + 1)])


def a_stack_and_a_queue(x, A, n):
    stack, order = [(0, len(x) + n)], []
    while stack:
        low, high = stack.pop()
        if high - low > 1:
            middle = (low + high) // 2
            order.append(middle)
            stack.extend([(low, middle), (middle, high)])
    queue = order[:]
    queue.insert(1, -1)
    first = queue.pop(0)
    queue.remove(-1)
    queue.sort(reverse=True)
    del queue[0]
    return order, first, queue, order.index(1), order.count(2), 3 in order, order + queue, order == queue


def a_table_of_lists(x, A, n):
    size = n + 3
    table = [[0] * (size + 1) for _ in range(len(x) + n)]
    for i in range(1, len(table)):
        row = table[i]
        for j in range(1, size + 1):
            row[j] = table[i - 1][j - 1] + row[j - 1] + i
            table[i][0] += 1
    return table


def rolling_lists(x, A, n):
    before = list(range(n + 3))
    for value in x:
        now = [value] + [0] * (n + 2)
        for j in range(1, len(now)):
            now[j] = min(before[j], now[j - 1]) + 1
        before = now
    spare = [0.0] * len(before)
    for _ in range(n):
        spare[0] = before[0] + 1
        before, spare = spare, before
    return before, spare


def neighbour_lists(x, A, n):
    groups = [[] for _ in range(n + 2)]
    for i in range(len(x)):
        groups[i % (n + 2)].append(x[i])
    return [sum(group) for group in groups]


def a_list_of_arrays_is_written(x, A, n):
    rows = []
    for i in range(n + 1):
        row = np.zeros(2)
        row[0] = i
        rows.append(row)
    for i in range(n + 1):
        rows[i][1] += x[i]
        rows[i] *= 2
    own = [x, A[:, 0]]
    own[n % 2][0] = 9
    return rows


def comprehensions(x, A, n):
    return (
        [v * w for v in x if v > 0 for w in (1, 2)],
        np.array([[A[i, j] * j for j in range(2)] for i in range(n + 1)]),
        sum(x[i] * x[j] for i in range(len(x)) for j in range(i)),
        {name: value * n for name, value in zip("ab", x)},
        tuple(x[k] for k in range(2)),
        sorted([(round(v), i) for i, v in enumerate(x)]),
        [f() for f in [lambda: k for k in (1, 2)]],  # noqa: B023
    )


def dicts(x, A, n):
    totals = {"up": 0, "down": 0, "x": x}
    for value in x:
        totals["down"] += 1
        if value > 0:
            totals["up"] += value
    totals["x"][0] = 1
    other = dict(totals, extra=n)
    other.update(up=-1)
    return [key for key in totals], totals["up"], other.pop("down"), totals.get("none", 3), "x" in other  # noqa: C416


def classes(x, A, n):
    tally, position = Tally(), Vector(0.0, 0.0)
    for value in x:
        tally.add(value)
        if value > 0:
            position = position + n * Vector(value, 1)
    position.a += 1
    twin = copy.deepcopy(tally)
    twin.total = 0
    return tally, tally.mean, position.a, position.b, A.tolist()


@pytest.mark.parametrize("function", functions_of(globals()), ids=lambda function: function.__name__)
def test_it_means_what_it_does_in_cpython(function):
    check(function, *calls())


@pytest.mark.parametrize("function", [a_loop_appends, a_table_of_lists, heaps])
def test_it_does_in_native_code_too(function):
    check(function, *calls(1)[:2], backend="llvm")


@pytest.mark.parametrize("kind", [list, collections.deque, bytearray])
def test_a_change_to_an_outer_sequence_is_seen(kind):
    numbers = kind([1, 2])
    total = tfc.script(lambda n: n + sum(numbers), backend="numpy")
    assert total(0) == 3
    numbers.append(4)
    assert total(0) == 7
