"""Small uses of TensorFlow's neural-network, image, random and Fourier ops, in the form of `array_cases.py`."""

import numpy as np
import tensorflow as tf
from array_cases import fixed, floats, ints

raw, nn, image, signal = tf.raw_ops, tf.nn, tf.image, tf.signal
RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def d(*shape):
    return RANDOM.normal(size=shape)


def u(*shape):
    return RANDOM.random(shape, np.float32)


def ties(*shape):
    return RANDOM.integers(-3, 0, shape).astype(np.float32)


def parts(z):
    return tf.stack([tf.math.real(z), tf.math.imag(z)])


def by_name(op, names, **attrs):
    return lambda *inputs: op(**dict(zip(names.split(), inputs, strict=True)), **attrs)


def batch_norm(count, **attrs):
    return lambda *inputs: by_name(raw.FusedBatchNormV3, "x scale offset mean variance", **attrs)(*inputs)[:count]


def stateless(seed, dtype):
    draws = tf.random.stateless_uniform, tf.random.stateless_normal, tf.random.stateless_truncated_normal
    return [draw([5, 7], seed, dtype=dtype) for draw in draws]


def complex_arithmetic(a, b):
    z = tf.complex(a, b)
    results = z / (z * z + 1j), tf.exp(z), tf.math.log(z), tf.sqrt(z), tf.matmul(z, z, adjoint_b=True), -z[1:]
    return [*map(parts, results), tf.abs(z), tf.math.angle(z)]


def projections(x, transforms):
    return [
        raw.ImageProjectiveTransformV3(
            images=x, transforms=transforms, output_shape=[4, 5], fill_value=0.3, interpolation=how, fill_mode=mode
        )
        for how, mode in [("BILINEAR", "CONSTANT"), ("BILINEAR", "REFLECT"), ("NEAREST", "WRAP")]
    ]


def cepstrum(x):
    power = raw.AudioSpectrogram(input=x, window_size=50, stride=30, magnitude_squared=True)
    return power, raw.Mfcc(spectrogram=power, sample_rate=8000, filterbank_channel_count=9, dct_coefficient_count=4)


def ctc_loss(logits, labels, lengths):
    places = tf.where(labels >= 0)
    sparse = tf.SparseTensor(places, tf.gather_nd(labels, places), [4, 3])
    return tf.compat.v1.nn.ctc_loss(sparse, logits, lengths, ignore_longer_outputs_than_inputs=True)


KINKS = floats(0, 6, 1, -1, 100, -100, 1e-8, -1e-8, -30)
MARGINS = [[0, 0], [1, 2], [2, 0], [0, 0]]
CROPS = floats([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.7], [0.9, 0.6, 0.2, -0.3]), ints(0, 1, 1)
BOXES = u(20, 4), np.round(u(20), 1)
LSTM = "x cs_prev h_prev w wci wcf wco b"
LSTM_WEIGHTS = f(2, 2), f(2, 2), f(5, 8), f(2), f(2), f(2), f(8)
GRU, GRU_INPUTS = "x h_prev w_ru w_c b_ru b_c", (f(2, 3), f(2, 2), f(5, 4), f(5, 2), f(4), f(2))

VALUES = {
    "cepstrum": (cepstrum, f(100, 2)),
    "no_frames": (lambda x: raw.AudioSpectrogram(input=x, window_size=12, stride=2), f(3, 1)),
    "in_top_k": (
        lambda x, y: tf.math.in_top_k(y, x, 2),
        floats([1, 1, 1], [1, 2, np.inf], [1, 2, 3], [3, 2, 1]),
        ints(2, 2, 0, 5),
    ),
    "grouped": (lambda x, w: nn.conv2d(x, w, 1, "SAME"), fixed(f(1, 4, 3, 4)), fixed(f(2, 3, 2, 6))),
    "dilated": (lambda x, w: nn.conv2d(x, w, 1, "SAME", dilations=2), d(1, 5, 6, 2), d(3, 2, 2, 3)),
    "patches": (lambda x: image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 2, 1, 1], "SAME"), f(1, 4, 3, 2)),
    "lstm_cell": (by_name(raw.LSTMBlockCell, LSTM, use_peephole=True, cell_clip=0.5), f(2, 3), *LSTM_WEIGHTS),
    "lstm_v2": (by_name(raw.BlockLSTMV2, LSTM, seq_len_max=np.int64(3)), f(3, 2, 3), *LSTM_WEIGHTS),
    "gru_cell": (by_name(raw.GRUBlockCell, GRU), *GRU_INPUTS),
    "gru_cell_gradient": (by_name(raw.GRUBlockCellGrad, f"{GRU} r u c d_h"), *GRU_INPUTS, *u(4, 2, 2)),
    "area": (lambda x: image.resize(x, [3, 7], "area"), f(1, 8, 5, 1)),
    "antialias": (
        lambda x: [image.resize(x, [3, 7], how, antialias=True) for how in ("lanczos3", "gaussian")],
        f(1, 8, 5, 1),
    ),
    "projections": (projections, f(1, 3, 4, 1), floats([1.31, 0.43, -3.2, -0.57, 1.7, -2.13, 0.01, 0.02])),
    "suppression": (lambda boxes, scores: image.non_max_suppression(boxes, scores, 30, 0.2, 0.3), *BOXES),
    "soft_suppression": (lambda *given: image.non_max_suppression_with_scores(*given, 9, 0.2, 0.2, 0.5), *BOXES),
    "suppression_by_class": (
        lambda *given: image.combined_non_max_suppression(*given, 3, 8, 0.2, 0.6),
        u(2, 7, 1, 4),
        u(2, 7, 3),
    ),
    "colours": (
        lambda x: [
            image.rgb_to_hsv(x),
            image.hsv_to_rgb(x),
            image.adjust_hue(x, -0.3),
            image.adjust_saturation(x, 1.7),
        ],
        u(1, 3, 3, 3),
    ),
    "stateless_f32": (lambda seed: stateless(seed, tf.float32), fixed([-5, 77])),
    "stateless_f64": (lambda seed: stateless(seed, tf.float64), fixed([2**40, 3], np.int64)),
    "stateless_integers": (lambda seed: tf.random.stateless_uniform([9], seed, -4, 1000, tf.int64), fixed([1, 2])),
    "stateless_classes": (lambda x, seed: tf.random.stateless_categorical(x, 5, seed), f(3, 9), fixed([1, 2])),
    "greedy_ctc": (
        by_name(raw.CTCGreedyDecoder, "inputs sequence_length", merge_repeated=True),
        f(9, 3, 3),
        ints(9, 0, 5),
    ),
    **{f"rfft_{length}": (lambda x: parts(signal.rfft(x)), fixed(d(1, length))) for length in (7, 67, 130)},
    "rfft_of_any_length": (lambda x: parts(signal.rfft(x)), d(2, 11)),
    "irfft_2d": (lambda a, b: signal.irfft2d(tf.complex(a, b), [4, 5]), d(4, 3), d(4, 3)),
    "complex_arithmetic": (complex_arithmetic, d(2, 3), d(2, 3)),
}

GRADIENTS = {
    "ctc_loss": (ctc_loss, f(6, 4, 4), fixed([[0, 0, 2], [1, -1, -1], [2, 0, -1], [0, 1, 2]]), ints(6, 3, 2, 2)),
    **{
        function.__name__: (function, KINKS)
        for function in (nn.relu, nn.relu6, nn.leaky_relu, nn.elu, nn.selu, nn.softplus, nn.softsign)
    },
    "log_softmax": (nn.log_softmax, d(2, 5) * 100),
    "bias_first": (lambda x, bias: nn.bias_add(x, bias, "NCHW"), d(2, 3, 4), d(3)),
    "loose_labels": (by_name(raw.SoftmaxCrossEntropyWithLogits, "features labels"), d(3, 4), d(3, 4)),
    "sparse_labels": (by_name(raw.SparseSoftmaxCrossEntropyWithLogits, "features labels"), d(3, 4), ints(1, 3, 0)),
    "conv_same": (lambda x, w: nn.conv2d(x, w, 1, "SAME"), d(2, 4, 5, 4), fixed(d(3, 2, 4, 3))),
    "conv_strided": (lambda x, w: nn.conv2d(x, w, 2, MARGINS), d(1, 5, 4, 2), d(3, 2, 2, 3)),
    "conv_3d": (lambda x, w: nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"), d(1, 3, 3, 4, 1), d(3, 2, 2, 1, 2)),
    "depthwise": (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), d(1, 5, 4, 3), d(3, 2, 3, 2)),
    "dilation": (
        lambda x, w: nn.dilation2d(x, w, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
        ties(1, 4, 5, 2),
        ties(3, 2, 2),
    ),
    "max_pool": (lambda x: nn.max_pool2d(x, 3, 2, MARGINS), ties(1, 5, 4, 2)),
    "max_pool_indices": (
        lambda x: nn.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=True),
        ties(2, 5, 4, 2),
    ),
    "average_pool": (lambda x: nn.avg_pool2d(x, 3, 2, "SAME"), f(1, 5, 4, 2)),
    "batch_norm": (lambda x, scale, offset: batch_norm(5)(x, scale, offset, [], []), f(2, 2, 2, 2), f(2), f(2)),
    "batch_norm_frozen": (
        lambda x, scale: batch_norm(1, is_training=False, data_format="NCHW")(x, scale, scale, [1, 2], [3, 4]),
        f(2, 2, 1, 3),
        f(2),
    ),
    "local_norm": (lambda x: nn.local_response_normalization(x, 2, 1.5, 0.3, 0.75), f(1, 1, 2, 7)),
    "lstm": (
        lambda *inputs: (
            by_name(raw.BlockLSTM, LSTM, seq_len_max=np.int64(3), use_peephole=True, cell_clip=0.4)(*inputs).h
        ),
        f(4, 2, 3),
        *LSTM_WEIGHTS,
    ),
    **{
        how: (lambda x, how=how: image.resize(x, [5, 2], how), f(1, 3, 5, 1))
        for how in ("bilinear", "nearest", "bicubic")
    },
    "crops": (lambda x, boxes, which: image.crop_and_resize(x, boxes, which, [2, 3]), f(2, 4, 5, 1), *CROPS),
    "quantisation": (by_name(raw.FakeQuantWithMinMaxVars, "inputs min max"), f(20), floats(-0.5)[0], floats(0.7)[0]),
    "spectrum": (lambda x: tf.abs(signal.rfft(x, [8])), d(2, 8)),
}
