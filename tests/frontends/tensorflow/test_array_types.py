"""What the array ops make of sizes, and what they refuse."""

import numpy as np
import pytest

from tfc.backends.numpy.interpreter import interpret
from tfc.dialects.core import Builder, Error, RunError, Value, parse_type
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, Node


def op(name, *inputs, **attrs):
    builder = next(x for x in inputs if isinstance(x, Value)).builder
    values = [x if isinstance(x, Value) else builder.constant(np.array(x, np.int32)) for x in inputs]
    result = CONVERTERS[name](Node("node", name, values, attrs, builder, None))
    return result if isinstance(result, Value) else result[0]


def size(x, axis):
    return op("StridedSlice", op("Shape", x), [axis], [axis + 1], [1], shrink_axis_mask=1)


def argument():
    return Builder().argument(parse_type("f32[B,T,4]"))


@pytest.mark.parametrize(
    ("build", "wanted"),
    [
        (lambda x: op("Reshape", x, [-1, 2]), "f32[2*B*T,2]"),
        (lambda x: op("Reshape", x, op("Pack", size(x, 0), -1)), "f32[B,4*T]"),
        (
            lambda x: op("Reshape", x, op("Pack", op("Prod", op("GatherV2", op("Shape", x), [0, 1], 0), 0), 4)),
            "f32[B*T,4]",
        ),
        (lambda x: op("Fill", op("FloorDiv", op("Shape", x), [1, 1, 2]), 0), "i32[B,T,2]"),
        (lambda x: op("Fill", op("DynamicStitch", [0, 1, 2], [1], op("Shape", x), [1]), 0), "i32[B,1,4]"),
        (lambda x: op("Range", 0, size(x, 1), 1), "i32[T]"),
        (lambda x: op("Tile", x, op("Pack", 1, 2, size(x, 0))), "f32[B,2*T,4*B]"),
        (lambda x: op("Slice", x, [0, 0, 1], op("Pack", -1, size(x, 1), -1)), "f32[B,T,3]"),
    ],
)
def test_shape_arithmetic_folds_to_symbols(build, wanted):
    assert str(build(argument()).type) == wanted


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("AddV2", [], {}, "expected 2 inputs, found 1"),
        ("Sum", [3], {}, "the axis 3 is out of range for the rank 3"),
        ("Cast", [], {"DstT": "qint8"}, "'DstT' is qint8"),
        ("MirrorPad", [[[0, 0]] * 3], {"mode": "WRAP"}, "the attribute 'mode'"),
        ("Tile", [[2]], {}, "must hold 3 integers"),
        ("MatMul", [[[1]]], {}, "must have the rank 2"),
        ("ReverseSequence", [1], {"seq_dim": 1}, "must have the rank 1"),
        ("UnravelIndex", [[]], {}, "at least one size"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(Error, match=message):
        op(name, argument(), *inputs, **attrs)


def test_squeeze_fails_where_tensorflows_rank_would_differ():
    x = argument()
    function = x.builder.finish("main", ["x"], ["y"], [op("Squeeze", x)])
    assert interpret(function, [np.ones((2, 3, 4), np.float32)], {})[0].shape == (2, 3, 4)
    with pytest.raises(RunError, match="axis 0 is 1 only at run time"):
        interpret(function, [np.ones((1, 3, 4), np.float32)], {})
