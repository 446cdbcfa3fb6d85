"""Elementwise ops whose results are defined to the bit, natively against the reference."""

import struct

import numpy as np
import pytest
from support.lanes import TARGETS, Loops, edge_values, same_bits

from tfc.backends.llvm.emit import elementwise
from tfc.dialects import tensor
from tfc.dialects.core import Builder, DType, bf16, bool_, f16, f32, f64, i32, i64, type_of

each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.isa.name)
OPS = [op for op in vars(tensor).values() if isinstance(op, tensor.Elementwise)]
APPROXIMATE = [
    op for op in vars(tensor.functions).values() if isinstance(op, tensor.Elementwise) and op is not tensor.sqrt
]
REAL_TYPES = [dtype for dtype in DType if not dtype.is_complex]
DIVISIONS = (tensor.div, tensor.floordiv, tensor.mod, tensor.rem)


def signatures(dtype):
    for op in OPS:
        if op is tensor.select:
            yield op, (bool_, dtype, dtype), dtype
        elif op is tensor.cast:
            yield from ((op, (dtype,), other) for other in REAL_TYPES)
        elif op is tensor.bitcast:
            yield from ((op, (dtype,), to) for to in REAL_TYPES if to.bits == dtype.bits and bool_ not in (to, dtype))
        elif dtype.kind in op.kinds and not (dtype.is_float and op in APPROXIMATE):
            yield op, (dtype,) * len(op.partials), bool_ if op in elementwise.COMPARISONS else dtype


def reference(op, operands, result_dtype):
    builder = Builder(fold=False)
    values = [builder.argument(type_of(x)) for x in operands]
    made = op(*values, **dict.fromkeys(op.attributes, result_dtype)).op
    return op.compute(made, operands, made.attrs)


def is_defined(op, operands):
    last = operands[-1]
    if last.dtype.kind in "iu" and op in DIVISIONS:
        return last != 0
    return last >= 0 if op is tensor.pow_ else np.ones(len(last), bool)


@pytest.mark.parametrize(
    ("target", "dtype"),
    # The code for integers is the same on every target.
    [(target, dtype) for target in TARGETS for dtype in REAL_TYPES if dtype.is_float or target is TARGETS[0]],
    ids=lambda item: str(item) if isinstance(item, DType) else item.isa.name,
)
def test_every_op_on_every_pair_of_edge_values(target, dtype):
    lanes = {"avx512": [16], "avx2": [3]}.get(target.isa.name, [0] if dtype is f64 else [4])
    cases = [(count, *signature) for signature in signatures(dtype) for count in lanes]
    loops = Loops(target, cases)
    for case in cases:
        _, op, dtypes, result_dtype = case
        operands = [grid.ravel() for grid in np.meshgrid(*map(edge_values, dtypes))]
        defined = is_defined(op, operands)
        found = loops.run(case, *operands)[defined]
        operands = [operand[defined] for operand in operands]
        with np.errstate(all="ignore"):
            expected = reference(op, operands, result_dtype)
        wrong = ~same_bits(found, expected)
        assert not wrong.any(), (case, [x[wrong] for x in operands], found[wrong], expected[wrong])


@each_target
@pytest.mark.parametrize(("half", "wide"), [(f16, f32), (f16, f64), (bf16, f32), (bf16, f64)], ids=str)
def test_every_half_and_every_tie_between_two(target, half, wide):
    up, down = (8, tensor.cast, (half,), wide), (8, tensor.cast, (wide,), half)
    loops = Loops(target, [up, down])
    halves = np.arange(2**16, dtype=np.uint16).view(half.numpy)
    with np.errstate(all="ignore"):
        numbers = halves.astype(wide.numpy)
        ties = (numbers[:-1] + numbers[1:]) / 2
        near = np.concatenate([numbers, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        assert same_bits(loops.run(up, halves), numbers).all()
        assert same_bits(loops.run(down, near), near.astype(half.numpy)).all()


@each_target
@pytest.mark.parametrize("dtype", [i32, i64], ids=str)
def test_division_where_every_lane_is_within_a_period_or_just_past_it(target, dtype):
    limits = np.iinfo(dtype.numpy)
    numbers = np.array([limits.min, limits.min + 1, *range(-7, 8), limits.max // 2 + 1, limits.max], dtype.numpy)
    x, y = (each.repeat(8) for each in np.meshgrid(numbers, numbers[numbers != 0]))
    quotient, remainder = ((8, op, (dtype, dtype), dtype) for op in (tensor.floordiv, tensor.mod))
    loops = Loops(target, [quotient, remainder])
    with np.errstate(all="ignore"):
        assert (loops.run(quotient, x, y) == x // y).all() and (loops.run(remainder, x, y) == x % y).all()


@each_target
def test_floats_on_both_sides_of_the_range_of_i32_become_i64(target):
    case = (8, tensor.cast, (f64,), i64)
    x = np.array([0.9, 7.5, 2**31 - 0.5, 2**31, 2**31 + 1, 2**40]).repeat(8)
    x = np.concatenate([x, -x])
    assert (Loops(target, [case]).run(case, x) == x.astype(np.int64)).all()


def test_any_byte_but_zero_is_true():
    case = (16, tensor.not_, (bool_,), bool_)
    found = Loops(TARGETS[0], [case]).run(case, np.arange(256, dtype=np.uint8))
    assert found.view(np.uint8).tolist() == [1] + [0] * 255


def test_constants_keep_every_bit():
    signalling = np.array(0xFF800001, np.uint32).view(np.float32)
    assert elementwise.scalar_constant(signalling).name == "0xfff0000020000000"
    assert elementwise.scalar_constant(np.array(-0.0, np.float16)).name == "0x" + struct.pack(">d", -0.0).hex()
    assert str(elementwise.scalar_constant(np.array(2**64 - 1, np.uint64))) == f"i64 {2**64 - 1}"
