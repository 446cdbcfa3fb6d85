"""Very long programs compile, and sizes too large for memory are errors."""

import numpy as np
import pytest

import tfc
from tfc.backends.llvm.code import MAX_OPTIMISED_STRAIGHT


def test_a_chain_too_long_for_llvm_to_optimise():
    length = MAX_OPTIMISED_STRAIGHT + 500
    ops = [f"%v{at + 1} = tensor.{'add' if at % 2 else 'mul'} %v{at}, %y" for at in range(length)]
    module = tfc.parse("\n".join(["func @main(%v0: u64, %y: u64) -> (r: u64) {", *ops, f"return %v{length}", "}"]))
    expected = 5
    for _ in range(length // 2):
        expected = (expected * 3 + 3) % 2**64
    assert tfc.compile(module)(5, 3) == expected


HUGE = {
    "broadcast": "%y = tensor.broadcast %x {shape = [%n, %n, %n]}",
    "polynomial": "%y = tensor.broadcast %x {shape = [%n * %n * %n, 1, 1]}",
    "reshape": "%e = tensor.broadcast %x {shape = [%n - %n]}\n%y = tensor.reshape %e {shape = [%n, %n, %n]}",
}


@pytest.mark.parametrize("ops", HUGE.values(), ids=HUGE)
def test_sizes_whose_product_overflows_are_errors(ops, backend):
    program = tfc.compile(
        tfc.parse(f"func @main(%x: f32, %n: i64) -> (y: f32[?,?,?]) {{\n{ops}\nreturn %y\n}}"), backend
    )
    for n in (2**16, 2**22):
        with pytest.raises(tfc.RunError):
            program(1, n)
    assert program(1, 0).size == 0


@pytest.mark.parametrize(
    ("shape", "axis"), [((40_000,), None), ((120, 350), None), ((5000, 3), None), ((5000, 200), 0)]
)
def test_the_errors_of_equal_terms_do_not_pile_up_in_an_f64_sum(shape, axis, backend):
    x, row = np.full(shape, 0.05), np.full(shape[-1], 0.05)
    total = tfc.jit(lambda x, row: np.sum(x + row, axis=axis), backend=backend)(x, row)
    np.testing.assert_allclose(total, 0.1 * (x.size // np.size(total)), rtol=32 * 2**-52)


def test_a_long_sum_is_as_accurate_as_a_pairwise_one():
    x = np.random.default_rng(0).uniform(0, 1, (1_000_000, 2)).astype(np.float32)
    program = tfc.jit(lambda x: (np.sum(x), np.sum(x, axis=0)))
    total, columns = program(x)
    np.testing.assert_allclose(total, x.sum(dtype=np.float64), rtol=2**-23)
    np.testing.assert_allclose(columns, x.sum(axis=0, dtype=np.float64), rtol=2**-23)
