"""Writes in place, views and aliases, against NumPy. Each function of `(x, A, n)` is a case."""

import numpy as np
import pytest
from support.scripts import calls, check, functions_of


def views_see_writes(x, A, n):
    inner, column, flipped = x[1:-1], A[:, 1], A.T[::-1]
    before = inner.copy()
    x[2] = 7
    inner[0] += 1
    inner[::-2][0] = -3
    column *= 2
    flipped[0, 1:][n] = 9
    A[None][0, ..., 0] -= x
    return before, inner + 0, column + 0, flipped + 0, inner[-1]


def overlapping_slices(x, A, n):
    x[1:] = x[:-1]
    x[:-1] += x[1:]
    x[0], x[n] = x[n], x[0]
    A[0], A[1] = A[1], A[0]
    A[[2, 3]] = A[[3, 2]]
    A[:, :1] = A[:1, :1]


def reshapes_are_views_where_numpy_says_so(x, A, n):
    A.reshape(-1)[n] = 5
    A[1:3].ravel()[1] = 6
    A.T.ravel()[0] = 100
    A[:, :2].reshape(-1)[1] = 101
    A.flatten()[2] = 102
    A[:, 0].reshape(-1, 1)[2, 0] = 7
    A.T.reshape(-1, order="F")[4] = 8
    np.squeeze(np.expand_dims(x, 0))[1] = 9
    np.swapaxes(A, 0, 1)[2, 4] = 10
    np.flipud(A)[0, 0] = 11
    np.asarray(x)[2], np.array(x)[3], x.astype(float)[4] = 12, 103, 104
    np.split(x, [2])[1][0] += 1
    diagonal = np.diagonal(A)
    A[1, 1] = 13
    return diagonal + 0


def slices_change_their_length(x, A, n):
    for i in range(len(x)):
        x[i] = x[:i].sum() + A[i:, 0] @ A[i:, 1]
        A[: i + 1, 2] += x[i]
    x[n :: n + 1] = 0
    rest = x
    while len(rest) > 2:
        rest = rest[1:]
        rest[0] += 1
    return rest + 0


def masks_and_indices(x, A, n):
    x[x < 0] = 0
    A[A > 1] *= -1
    A[x > 0.2] = A[x > 0.2] + 1
    A[x == 0, 1] = n
    picks = np.array([0, 1, 1, n])
    x[picks] += 1
    np.add.at(x, picks, 10)
    np.maximum.at(A[0], [0, 0], [5, 4])
    copied = A[picks]
    copied[0] = 99
    return A[A[:, 0] > 0].sum(axis=0)


def functions_that_write(x, A, n):
    np.multiply(x, 2, out=x)
    np.add(A[0], A[1], A[2])
    np.negative(x, out=x, where=x < 0)
    np.dot(A, A[0].copy(), out=x)
    np.clip(x, -1, 1, out=x)
    A[3].fill(n)
    A.flat[1] = 4
    A.flat[::5] = [1, 2]
    np.fill_diagonal(A, 8)
    np.copyto(A[4], 3)
    np.putmask(x, x > 0.9, 0.5)
    x.sort()
    np.put(x, [0, 1], [5])
    return A.flat[n]


def assigning_a_shape(x, A, n):
    flat = same = A * 2
    flat.shape = A.size
    same[0] = 1
    return flat


def constructors(x, A, n):
    rows, columns = np.mgrid[0 : n + 1, 0 : len(x)]
    made = [np.zeros((n, 2)), np.ones(n, dtype=np.int8), np.full((2, n), x[0]), np.eye(n), np.arange(n, 5)]
    made += [np.array([[x[0], 1], [n, 2]]), np.linspace(0, x[0], n + 2), rows * columns, np.ogrid[0:1:3j] * n]
    blank = np.ndarray((n, 2), dtype=np.float32)
    blank[:] = 1
    return made, blank, np.r_[x, n, 0:2], np.zeros_like(A, dtype=int), np.tri(2)


def statistics(x, A, n):
    return np.histogram(A, 3), np.digitize(x, [-1, 0, 1]), np.unique(np.round(A)), np.quantile(x, 0.3)


def assignment_casts(x, A, n):
    whole = np.zeros(len(x), np.int32)
    for i in range(len(x)):
        whole[i] = x[i] * 10
    whole //= n + 1
    single = np.ones(len(x), np.float32)
    single *= x
    z = x + 1j
    z.imag[0] = 5
    z.real = 2
    return whole, single, z


def two_names_stay_one_array(x, A, n):
    y = x
    y += 1
    z = y
    y = y + 1
    z[0] = 0
    return y, z is x, y is x


def swapped_arguments(x, A, n):
    old, new = x, A[:, 0].copy()
    for _ in range(n):
        new[1:] = old[:-1] + 1
        old, new = new, old
    x[0] += 100
    return old + 0, new + 0


def the_first_name_is_used_while_swapping(x, A, n):
    a, b, c = x, x * 2, x * 3
    for i in range(n + 2):
        a[i] += x[i] + b[0]
        x[0] += c[1]
        a, b, c = b, c, a
    return a + 0, b + 0, c + 0


def swapped_views(x, A, n):
    old, new = A[0], A[1]
    for _ in range(n):
        new[:] = old[::-1] + 1
        old, new = new, old
    return old + 0


def a_branch_chooses_what_is_written(x, A, n):
    y = x * 2
    target = x if n > 2 else y
    target[0] = 50
    row = A[0] if n else A[:, 0]
    row[1] = 60
    y[1] = 70
    return y, target + 0, row.sum()


def a_loop_remembers_a_row(x, A, n):
    best = A[0]
    for row in A:
        if row[0] > best[0]:
            best = row
    best[1] = 77


def an_argument_is_written_and_then_replaced(x, A, n):
    for i in range(n):
        x[i] = i
        x = x * 2
    x[-1] = 5
    return x + 0


def a_kept_array_goes_on_changing(x, A, n):
    best = np.zeros(len(x))
    for i in range(4):
        x[i] += 1
        if i == n:
            best = x
        elif i == 1:
            x = x + 1
    return best + 0, x + 0


def one_new_array_gets_two_names(x, A, n):
    a, b = x * 1, x * 2
    for i in range(3):
        a[0] += 1
        b[1] += a[0]
        if i == n:
            a = b = a + b
    return a + 0, b + 0


def a_helper_returns_its_argument_or_a_copy(x, A, n):
    def positive(v):
        if n > 2:
            return v
        return np.abs(v)

    positive(x)[0] = 42


def an_array_grows(x, A, n):
    grown = np.zeros(0)
    for value in x:
        if value > 0:
            grown = np.append(grown, value)
            grown[0] += 1
    return grown


def a_tuple_of_buffers(x, A, n):
    buffers = (x, np.zeros(len(x)))
    for step in range(n + 1):
        buffers[(step + 1) % 2][:] = buffers[step % 2] + 1
    return buffers[1]


@pytest.mark.parametrize("function", functions_of(globals()), ids=lambda function: function.__name__)
def test_it_means_what_it_does_in_numpy(function):
    check(function, *calls())


@pytest.mark.parametrize("function", [views_see_writes, the_first_name_is_used_while_swapping, swapped_views])
def test_it_does_in_native_code_too(function):
    check(function, *calls(1), backend="llvm")
