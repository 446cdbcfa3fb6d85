from collections import namedtuple

import numpy as np
import pytest
from support.tracing import assert_same, counted

import tfc

State = namedtuple("State", ["count", "values"])
X = np.array([1, 2, 3], np.float32)


@pytest.fixture(params=["numpy", "llvm", "outside jit"])
def run(request):
    def run(function, *args):
        return function(*args) if request.param == "outside jit" else tfc.jit(function, backend=request.param)(*args)

    return run


def test_a_while_loop_carries_a_nest(run):
    def double(x):
        def body(state):
            return {"none": None, "state": State(state["state"].count + 1, [state["state"].values[0] * 2])}

        return tfc.while_loop(lambda s: s["state"].values[0].sum() < 40, body, {"state": State(0, [x]), "none": None})

    assert_same(run(double, X), {"state": State(3, [X * 8]), "none": None})


@pytest.mark.parametrize(("lower", "upper"), [(0, 3), (-2, 1), (2, 0)])
def test_a_python_number_takes_the_type_that_the_body_gives_it(run, lower, upper):
    def total(x, lower, upper):
        return tfc.fori_loop(lower, upper, lambda i, c: (c[0] + tfc.take(x, i) * i, c[0], 0.5), (0, 0.0, x[0]))

    expected = (np.float32(0), np.float32(0), X[0])
    for i in range(lower, upper):
        expected = (expected[0] + X[i] * i, expected[0], np.float32(0.5))
    assert_same(run(total, X, lower, upper), expected)


def test_a_carry_may_grow(run):
    def grow(x):
        return tfc.while_loop(lambda c: c.shape[0] < 6, lambda c: np.append(c, c.mean()), x)

    assert_same(run(grow, X), np.array([1, 2, 3, 2, 2, 2], np.float32))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_stacks_each_output_at_the_row_of_its_input(run, reverse):
    def sums(x):
        return tfc.scan(
            lambda c, row: (c + row["x"], [c, row["i"] * 2]), 0, {"x": x, "i": np.arange(3)}, reverse=reverse
        )

    before = np.array([5, 3, 0] if reverse else [0, 1, 3], np.float32)
    assert_same(run(sums, X), (np.float32(6), [before, np.array([0, 2, 4])]))


@pytest.mark.parametrize("length", [0, 3])
def test_scan_takes_a_length_in_place_of_inputs(run, length):
    found = run(lambda x, n: tfc.scan(lambda c, _: (c * 2, c), x, length=n), X, length)
    assert_same(found, (X * 2**length, 2 ** np.arange(length, dtype=np.float32)[:, None] * X))


def test_a_body_is_traced_once_where_its_types_are_settled():
    body = counted(lambda c, x: (c + x, c))
    tfc.trace(lambda x: tfc.scan(body, x[0], x), ["f32[N]"])
    assert body.calls == 1


def test_a_loops_index_reads_rows_with_no_check_for_a_negative_index():
    module = tfc.trace(lambda x: tfc.fori_loop(1, x.shape[0], lambda i, c: c + x[i - 1] * x[i], 0.0), ["f32[N]"])
    assert "tensor.select" not in str(module)


@pytest.mark.parametrize("flag", [True, False, 2.5, 0])
def test_cond_runs_one_branch(run, flag):
    def choose(flag, x):
        return tfc.cond(flag, lambda x, k: (x[k], x, 1), lambda x, k: (0, x[:k], 2.5), x, 2)

    assert_same(run(choose, flag, X), (X[2], X, 1.0) if flag else (np.float32(0), X[:2], 2.5))


def test_the_branch_that_is_not_taken_cannot_fail(run):
    assert run(lambda x, i: tfc.cond(i < 3, lambda i: tfc.take(x, i), lambda i: -1, i), X, 7) == -1


@pytest.mark.parametrize(("index", "expected"), [(-4, 2), (1, 10), (2, 7), (9, 7)])
def test_switch_clamps_its_index(run, index, expected):
    branches = [lambda x: x + 1, lambda x: x * 10, lambda x: 7]
    assert_same(run(lambda i, x: tfc.switch(i, branches, x), index, X[0]), np.float32(expected))


def test_a_loop_with_nothing_to_carry(run):
    assert run(lambda x: tfc.scan(lambda c, row: (None, None), None, x), X) == (None, None)


def test_a_python_number_widens_to_a_complex_carry():
    def orbit(c):
        return tfc.fori_loop(0, 3, lambda i, z: z * z + c, 0.0)

    assert tfc.jit(orbit, backend="numpy")(1j) == -1j
    assert tfc.jit(orbit, backend="numpy")(np.complex64(1j)).dtype == np.complex64
