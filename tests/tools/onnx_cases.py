"""Single nodes for `record_onnx.py`: the `com.microsoft` ops, and what the standard's own tests leave out."""

import numpy as np
import onnx
from onnx import helper

MICROSOFT = "com.microsoft"
CASES = {}
random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    return random.integers(*((0, 256) if dtype is np.uint8 else (-60, 60)), shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int32)


def case(op, *inputs, outputs="y", domain=MICROSOFT, version=21, fed=1, **attributes):
    """The first inputs are fed, and the others are initializers. A _ among `outputs` is one that is omitted."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    results = [name.strip("_") for name in outputs]
    given = [(name, np.asarray(x)) for name, x in zip(names, inputs) if name]
    typed = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in given[:fed]
    ]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        typed,
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in given[fed:]],
    )
    opsets = [helper.make_opsetid("", version), helper.make_opsetid(MICROSOFT, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    CASES[f"{op}-{sum(name.startswith(op + '-') for name in CASES)}"] = lambda: (model, [[x for _, x in given[:fed]]])


def standard(*arguments, **options):
    case(*arguments, domain="", **options)


x, image, u8, scale = floats(2, 3, 8), floats(2, 4, 5, 6), np.uint8, np.float32
filter = floats(6, 2, 3, 3)
case(
    "FusedConv", image, filter, floats(6), floats(2, 6, 3, 4), group=2, activation="Clip", activation_params=[-1.0, 2.0]
)
case("FusedGemm", x[0], floats(5, 8), floats(5), transB=1, activation="LeakyRelu", activation_alpha=0.2)
case("FusedMatMul", x, floats(5, 2, 8), alpha=0.5, transB=1, transBatchB=1)
case("Gelu", x)
case("FastGelu", x, floats(8))
case("QuickGelu", x, alpha=1.2)
case("SkipLayerNormalization", x, floats(3, 8), floats(8), floats(8), floats(8), outputs="y__s")
case("SkipSimplifiedLayerNormalization", x, floats(2, 3, 8), floats(8), outputs="y__s", epsilon=1e-3)
standard("SimplifiedLayerNormalization", x, floats(8), epsilon=1e-3)
tables = floats(9, 8), floats(5, 8), floats(2, 8), floats(8), floats(8)
case("EmbedLayerNormalization", ints([1, 8, 2]), ints([0, 1, 1]), *tables, ints([1, 1, 0]), outputs="yms")

weights, offset, past = floats(8, 24) / 3, floats(24), floats(2, 2, 2, 2, 4)
for mask in (ints(3, 1), ints(3, 2, 1, 0), ints([1, 0, 1], [1, 1, 0])):
    case("Attention", x, weights, offset, mask, num_heads=2)
case("Attention", x, weights, offset, None, past, num_heads=2, unidirectional=1, outputs="yp")
case(
    "Attention", x, weights, offset, None, None, floats(1, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.3
)
case(
    "QAttention",
    codes(2, 3, 8),
    codes(8, 24, dtype=np.int8),
    offset,
    scale(0.01),
    scale(0.02),
    ints(3, 2),
    u8(120),
    num_heads=2,
)
case("MultiHeadAttention", x, floats(2, 5, 8), floats(2, 5, 8), offset, ints(5, 2), floats(2, 1, 3, 5), num_heads=2)
case("MultiHeadAttention", x, x + 1, x * 2, None, None, None, *past, num_heads=2, unidirectional=1, outputs="ykv")
case("MultiHeadAttention", x, *past, num_heads=2)
angles = floats(9, 8)
case("RotaryEmbedding", floats(2, 3, 32), np.array([4]), np.cos(angles), np.sin(angles), interleaved=1)
case(
    "RotaryEmbedding",
    floats(1, 2, 3, 24),
    np.array([[4, 0, 8]]),
    np.cos(angles),
    np.sin(angles),
    num_heads=2,
    rotary_embedding_dim=16,
)
heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": "ykv"}
prompt = floats(1, 3, 64), floats(1, 3, 32), floats(1, 3, 32), None, None, ints(2), ints(3)
case("GroupQueryAttention", *prompt, local_window_size=2, softcap=2.0, **heads)
step = floats(2, 1, 128), None, None, *floats(2, 2, 2, 4, 16), ints(4, 4), ints(5), np.cos(angles), np.sin(angles)
case("GroupQueryAttention", *step, do_rotary=1, **heads)

q, narrow, per_column = codes(2, 3, 8), codes(8, 5, dtype=np.int8), abs(floats(5)) / 50
source, target = (scale(0.03), u8(110)), (scale(0.05), u8(90))
case("MatMulIntegerToFloat", q, narrow, scale(0.1), per_column, u8(3), codes(5, dtype=np.int8), floats(5))
case("DynamicQuantizeMatMul", x, narrow, per_column, None, floats(5))
case("QGemm", q[0], *source, narrow.T, scale(0.003), np.int8(0), ints(1, 200, -30, 4, 5), *target, transB=1)
case("QLinearAdd", q, *source, codes(8), scale(0.021), u8(7), *target)
case("QLinearMul", q, *source, codes(8), scale(0.007), u8(7), *target)
case("QLinearSigmoid", q, *source, scale(1 / 256), u8(0))
case("QLinearLeakyRelu", q, *source, scale(0.047), u8(90), alpha=0.1)
case("QLinearGlobalAveragePool", codes(2, 3, 4, 5), *source, *target, channels_last=1)
case("QLinearAveragePool", codes(2, 3, 4, 5), *source, scale(0.047), u8(90), kernel_shape=[2, 3], pads=[0, 1, 0, 1])
overhanging = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
case(
    "QLinearAveragePool", np.arange(20, dtype=u8).reshape(1, 1, 4, 5) * 11, *source, scale(0.047), u8(90), **overhanging
)
case("QLinearConcat", *target, q, *source, q[:, :1], *target, axis=1, fed=0)
case("QLinearSoftmax", q, *source, scale(1 / 256), u8(0), axis=-1, opset=13)
sizes = {"K": 40, "N": 4, "block_size": 16}
case("MatMulNBits", floats(3, 40), codes(4, 3, 8), floats(12), **sizes)
case("MatMulNBits", floats(3, 40), codes(4, 3, 8), floats(4, 3), codes(4, 2), None, floats(4), **sizes)
case("MatMulNBits", floats(3, 40), codes(4, 3, 16), floats(4, 3), codes(4, 3), bits=8, **sizes)
case("GatherBlockQuantized", codes(5, 16), np.array([[4, -2]]), floats(5, 2), block_size=16, fed=2)

sequence, lengths = floats(4, 3, 2), ints(4, 0, 2)


def recurrent(op, gates, *more, **attributes):
    parameters = floats(2, 3 * gates, 2), floats(2, 3 * gates, 3), floats(2, 6 * gates), lengths, floats(2, 3, 3)
    outputs = "yhc" if op == "LSTM" else "yh"
    standard(op, sequence, *parameters, *more, outputs=outputs, direction="bidirectional", hidden_size=3, **attributes)


matrices, ranges = (
    (codes(2, 2, 12, dtype=np.int8), codes(2, 3, 12, dtype=np.int8)),
    (np.float32([0.02, 0.03]), np.int8([0, 0])),
)
case(
    "DynamicQuantizeLSTM",
    sequence[:, :1],
    *matrices,
    *[None] * 5,
    *ranges * 2,
    outputs="yhc",
    direction="bidirectional",
    hidden_size=3,
)
tables = codes(9, 8), codes(5, 8), codes(2, 8), codes(8), codes(8)
case(
    "QEmbedLayerNormalization",
    ints([1, 8, 2]),
    ints([0, 1, 1]),
    *tables,
    ints([1, 1, 0]),
    *[scale(0.02)] * 5,
    *[u8(99)] * 5,
    outputs="ym",
)
recurrent("RNN", 1, activations=["LeakyRelu", "Affine"], activation_alpha=[0.2, 0.5], activation_beta=[0.1])
recurrent("GRU", 3, clip=0.8)
recurrent(
    "GRU",
    3,
    linear_before_reset=1,
    activations=["HardSigmoid", "Softsign"] * 2,
    activation_alpha=[0.2, 0.3],
    activation_beta=[0.5, 0.4],
)
recurrent("LSTM", 4, floats(2, 3, 3), floats(2, 9), clip=0.9)
recurrent("LSTM", 4, floats(2, 3, 3), input_forget=1)
standard("ConvTranspose", image, floats(4, 3, 4, 2), floats(6), group=2, strides=[2, 2], auto_pad="SAME_LOWER")
standard("ConvTranspose", image, floats(4, 3, 3, 2), strides=[3, 2], pads=[1, 0, 0, 0], output_padding=[2, 1])
standard("ConvTranspose", image, floats(4, 3, 3, 2), strides=[2, 1], dilations=[1, 2], output_padding=[1, 0])
standard("AveragePool", image, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 1, 0, 1], ceil_mode=1, count_include_pad=1)
standard("MaxPool", image, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER", outputs="yi")
standard("Softmax", image, version=11, axis=2)
standard("Hardmax", image, version=11)
standard("Upsample", image, version=7, scales=[1.0, 1.0, 1.5, 2.0], mode="linear")
standard("Resize", image, np.float32([1, 1, 0.6, 1.7]), version=10)
standard("Resize", codes(1, 2, 3, 4), None, np.float32([1, 1, 2, 1.5]), mode="linear")
standard("Slice", x, np.array([-20]), np.array([-30]), np.array([2]), np.array([-1]))
standard("Pad", x, np.array([0, 1, -2, 0, -1, 3]), mode="reflect")
regions = np.float32([[0.5, 1, 9, 7], [2, 2, 2.2, 2.1], [-4, -3, 3, 20]]), np.array([1, 0, 1])
standard("RoiAlign", image, *regions, output_height=2, output_width=3, spatial_scale=0.7)
standard("RoiAlign", image, *regions, version=10, mode="max", sampling_ratio=2)
standard("DynamicQuantizeLinear", np.zeros(3, np.float32), outputs="ysz")
