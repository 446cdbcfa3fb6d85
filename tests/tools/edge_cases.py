"""Corners of TensorFlow's ops where the plain formula gives another result, for `record_tensorflow_ops.py`."""

import numpy as np
import tensorflow as tf
from array_cases import INF, NAN, f, fixed, floats, ints, raw

TIED = floats(1, 1, 0, 2, 2, 2, 1, 0).reshape(1, 2, 2, 2, 1)
UNBOUNDED = floats(INF, -INF, 0.5, -0.3, 7)


def clashing(x, y):
    same, differ = (op(x=x, y=y, incompatible_shape_error=False) for op in (raw.Equal, raw.NotEqual))
    return tf.reshape(same, [-1]), tf.reshape(differ, [-1])


def segments(x, ids, count):
    return [op(x, ids, count) for op in (tf.math.unsorted_segment_sum, tf.math.unsorted_segment_max)]


def flattened(x, n):
    return tf.reshape(x, [n, -1]), tf.reshape(x, [-1, n, 2]), tf.reshape(x, [tf.shape(x)[0], -1])


VALUES = {
    "reshape_to_no_rows": (flattened, f(0, 3, 4), np.int32(0)),
    "reshape_to_some_rows": (flattened, f(2, 3, 4), np.int32(2)),
    "reshape_with_two_zeros": (lambda x: tf.reshape(x, [0, -1]), fixed(f(0, 0, 4))),
    "reshape_of_nothing_at_run_time": (tf.reshape, fixed(f(1, 0, 4)), fixed([4, 0, 1, -1])),
    "selu_gradient_of_nan": (lambda dy, y: raw.SeluGrad(gradients=dy, outputs=y), f(3), floats(NAN, 0, -1)),
    "area_of_one_row": (lambda x: raw.ResizeArea(images=x, size=[3, 2], align_corners=True), f(1, 1, 2, 1)),
    "area_of_one_column": (lambda x: raw.ResizeArea(images=x, size=[1, 3], align_corners=True), f(1, 2, 1, 1)),
    "top_one_past_nans": (lambda x: tf.math.top_k(x, 1), floats([1, NAN, 3, 2, 0], [NAN, 1, 3, 2, 0])),
    "top_two_past_nans": (
        lambda x: tf.math.top_k(x, 2),
        floats([1, 3, 2, 0, NAN], [1, 3, NAN, NAN, 4], [1, NAN, 3, 2, 0], [NAN, 1, 3, 2, 0]),
    ),
    "sizes_that_clash": (clashing, ints(1, 2), ints(1, 2, 3)),
    "sizes_that_clash_with_none": (clashing, ints(), ints(1, 2, 3)),
    "sizes_that_might_clash": (clashing, ints(2), ints(1, 2, 3)),
    "incomplete_beta_at_its_limits": (
        lambda a, b, x: tf.math.betainc(*(tf.broadcast_to(each, [4, 4, 3]) for each in (a, b, x))),
        *(floats(0, 2, INF, -1).reshape(shape) for shape in ([4, 1, 1], [4, 1])),
        floats(0, 0.5, 1),
    ),
    "incomplete_gamma_at_its_limits": (
        lambda a, x: (raw.Igamma(a=a, x=x), raw.Igammac(a=a, x=x)),
        floats(INF, -1),
        floats(2, 0),
    ),
    "zero_cotangents": (
        lambda y, dy: [op(y=y, dy=dy) for op in (raw.SqrtGrad, raw.RsqrtGrad, raw.ReciprocalGrad)],
        floats(0, INF, NAN, 2, 0),
        floats(0, 0, 0, 3, -INF),
    ),
    "bilinear_to_the_same_size": (
        lambda x: raw.ResizeBilinear(images=x, size=[2, 2]),
        floats(INF, 1, 2, 3).reshape(1, 2, 2, 1),
    ),
    "fake_quantised_with_no_range": (
        lambda x, end: raw.FakeQuantWithMinMaxVarsGradient(gradients=tf.ones_like(x), inputs=x, min=end, max=end),
        UNBOUNDED,
        np.float32(0),
    ),
    "fake_quantised_with_a_falling_range": (
        lambda x: raw.FakeQuantWithMinMaxVars(inputs=x, min=2.0, max=1.0),
        UNBOUNDED,
    ),
    "bounds_of_nan": (
        lambda rows, x: [op(sorted_inputs=rows, values=x) for op in (raw.LowerBound, raw.UpperBound)],
        floats([0, 1, 2]),
        floats([NAN, 1]),
    ),
    "approximate_top_past_nans": (lambda x: raw.ApproxTopK(input=x, k=1), floats([1, NAN, 3, 0], [NAN, 1, 2, 0])),
    "spectrum_of_no_length": (lambda x: raw.RFFT(input=x, fft_length=[0]), f(3, 0)),
    "no_segments": (segments, f(2, 3), ints(-1, -1), np.int32(0)),
    "no_segments_of_nothing": (segments, f(0, 3), ints(), np.int32(0)),
}
GRADIENTS = {
    "ties_in_a_volume": (lambda x: tf.nn.max_pool3d(x, [1, 2, 2], 1, "SAME"), TIED),
    "fake_quantised_infinity": (tf.quantization.fake_quant_with_min_max_args, UNBOUNDED),
    "fake_quantised_halves": (lambda x: tf.quantization.fake_quant_with_min_max_vars(x, 0, 1), UNBOUNDED),
    "dequantised_infinity": (
        lambda x: raw.QuantizeAndDequantizeV2(input=x, input_min=-1.0, input_max=1.0, range_given=True),
        UNBOUNDED,
    ),
}
