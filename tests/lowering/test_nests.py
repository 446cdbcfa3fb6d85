"""Loops over elements, run natively. support/nests.py is the long mode of the generated ones."""

import numpy as np
import pytest
from support.nests import assert_agrees

import tfc


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_generated_nests_keep_their_meaning(seed):
    assert_agrees(seed)


def test_an_index_from_data_is_wrapped_and_checked():
    def chase(links, start, count):
        return tfc.fori_loop(0, count, lambda _, at: links[at], start)

    compiled, links = tfc.jit(chase), np.array([-1, 3, -4, 1])
    assert [compiled(links, np.int64(0), count) for count in range(4)] == [0, -1, 1, 3]
    assert compiled(links, np.int64(9), 0) == 9
    for start in (4, -5, -(2**63)):
        with pytest.raises(tfc.RunError, match="out of range for the size 4"):
            compiled(links, np.int64(start), 1)


def test_a_hoisted_check_fails_only_where_a_trip_would():
    def shifted(x, count):
        return tfc.fori_loop(0, count, lambda i, x: x.at[i + 1].set(x[i] + x[0]), x)

    compiled = tfc.compile(tfc.trace(shifted, inputs={"x": "f64[N]", "count": "i64"}))
    np.testing.assert_array_equal(compiled(np.ones(4), 3), [1, 2, 3, 4])
    assert compiled(np.ones(0), 0).size == compiled(np.ones(0), -(2**63)).size == 0
    for count in (4, 2**63 - 1):
        with pytest.raises(tfc.RunError, match="out of range"):
            compiled(np.ones(4), count)


def test_shared_trips_give_the_same_bits_on_any_number_of_threads():
    def rows(x):
        def row(i, state):
            table = tfc.fori_loop(1, x.shape[1], lambda j, t: t.at[i, j].set(t[i, j] - 0.5 * t[i, j - 1]), state[0])
            return table, state[1] + table[i, -1]

        return tfc.fori_loop(0, x.shape[0], row, (x, 0.0))

    module, x = tfc.trace(rows, inputs={"x": "f64[N,M]"}), np.random.default_rng(0).random((301, 200))
    expected = x.copy()
    for column in range(1, 200):
        expected[:, column] -= 0.5 * expected[:, column - 1]
    (table, total), (_, other) = (tfc.compile(module, threads=threads)(x) for threads in (3, 1))
    np.testing.assert_array_equal(table, expected)
    assert total == other == pytest.approx(expected[:, -1].sum(), rel=1e-13)


def test_sizes_that_a_loop_assumes_equal_may_still_stretch():
    def blend(x, y, count):
        return tfc.fori_loop(0, count, lambda _, total: total + (x[1:] * y).sum(), 0.0)

    compiled = tfc.compile(tfc.trace(blend, inputs={"x": "f64[N]", "y": "f64[M]", "count": "i64"}))
    assert compiled(np.arange(4.0), np.ones(3), 2) == 12
    assert compiled(np.arange(4.0), np.full(1, 2.0), 2) == 24
    with pytest.raises(tfc.RunError, match="broadcast"):
        compiled(np.arange(4.0), np.ones(2), 1)


def test_powers_by_products_keep_the_special_values():
    exponents = (-6, -1, 3, 12, -0.5, 1.5, -2.5)
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.5, 0.3, 7.0, 1e-320, 1e52, 1e300])
    with np.errstate(all="ignore"):
        expected = np.array([np.float_power(x, np.full_like(x, exponent)) for exponent in exponents])
    found = np.array(tfc.jit(lambda x: [np.power(x, exponent) for exponent in exponents])(x))
    np.testing.assert_allclose(found, expected, rtol=2e-15, atol=1e-322)
    np.testing.assert_array_equal(np.signbit(found[expected == expected]), np.signbit(expected[expected == expected]))
