"""The accuracy of the native math functions."""

import numpy as np
import pytest
from support import ulps
from support.lanes import TARGETS, Loops, edge_values, same_bits

from tfc.dialects import tensor
from tfc.dialects.core import f16, f32, f64

each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.isa.name)
FUNCTIONS = [op for op in vars(tensor.functions).values() if isinstance(op, tensor.Elementwise) and op.cost > 10]


def case_of(op, dtype, lanes):
    return lanes, op, (dtype,) * len(op.partials), dtype


@each_target
@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
def test_errors_stay_within_the_documented_bounds_in_every_lane(target, dtype):
    if dtype is f64 and not ulps.HAS_LONG_DOUBLE:
        pytest.skip("the truth for f64 needs a wider float")
    counts = [0, target.isa.vector_bytes // dtype.bytes, 19 if target.isa.name == "avx512" else 3]
    loops = Loops(target, [case_of(op, dtype, lanes) for op in ulps.BOUNDS for lanes in counts])
    for op, bounds in ulps.BOUNDS.items():
        operands = ulps.arguments(op, dtype, 200 if op in (tensor.erf, tensor.erfc) else 3000, np.random.default_rng(1))
        scalar, *vectors = (loops.run(case_of(op, dtype, lanes), *operands) for lanes in counts)
        errors = ulps.errors(op, scalar, *operands)
        assert errors.max() <= bounds[dtype is f64], (op, [x[errors.argmax()] for x in operands])
        assert all(same_bits(scalar, found).all() for found in vectors), op


@pytest.mark.parametrize("dtype", [f16, f32, f64], ids=str)
def test_every_function_agrees_with_the_reference_at_the_edges(dtype):
    loops = Loops(TARGETS[0], [case_of(op, dtype, 4) for op in FUNCTIONS])
    info = np.finfo(dtype.numpy)
    for op in FUNCTIONS:
        operands = [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * len(op.partials))]
        found = loops.run(case_of(op, dtype, 4), *operands)
        with np.errstate(all="ignore"):
            expected = op.evaluate(*operands)
        allowed = 1 if dtype is f16 else 4
        np.testing.assert_allclose(found, expected, allowed * info.eps, info.smallest_subnormal, err_msg=op.name)
        assert same_bits(found, expected)[(expected == 0) & (found == 0)].all(), op


@each_target
@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
def test_results_that_people_rely_on_are_exact(target, dtype):
    bases, exponents = np.mgrid[-10:11, 0:8].reshape(2, -1)
    facts = [
        (tensor.pow_, [bases, exponents], bases**exponents),
        (tensor.pow_, [bases**2, np.full(len(bases), 0.5)], abs(bases)),
        (tensor.exp, [[0, -np.inf]], [1, 0]),
        (tensor.log, [[1]], [0]),
        (tensor.cos, [[0]], [1]),
        (tensor.sigmoid, [[0, 40, -1000]], [0.5, 1, 0]),
        (tensor.tanh, [[20, -np.inf]], [1, -1]),
        (tensor.erf, [[6, -np.inf]], [1, -1]),
        (tensor.erfc, [[0, -6, 28, np.inf]], [1, 2, 0, 0]),
    ]
    loops = Loops(target, dict.fromkeys(case_of(op, dtype, 4) for op, _, _ in facts))
    for op, operands, expected in facts:
        found = loops.run(case_of(op, dtype, 4), *(np.array(x, dtype.numpy) for x in operands))
        np.testing.assert_array_equal(found, expected, err_msg=op.name)
