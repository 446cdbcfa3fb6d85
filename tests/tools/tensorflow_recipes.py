"""How to draw arguments for each op that the oracle tries: a tuple in the order of `tf.raw_ops`, or a dict.

What docs/importing.md lists as different is not drawn: subnormals, casts out of range, and NaNs in a maximum.
"""

from dataclasses import dataclass

import numpy as np

FLOATS = ("float32", "float32", "float64", "float16")
WIDE = ("float32", "float64")
INTEGERS = ("int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
NUMBERS = (*FLOATS, *FLOATS, *INTEGERS)
EDGES = {"plain": (), "infinite": (np.inf, -np.inf), "special": (np.inf, -np.inf, np.nan)}
RECIPES = {}


@dataclass
class Fed:
    """An array that is an argument of the graph. The sizes of one that `is_fixed` are in its type."""

    array: np.ndarray
    is_fixed: bool = False


class Draw:
    """One case's choices. Its arrays share an element type, and are of the kinds that `values` allows."""

    def __init__(self, random):
        self.random, self.dtype, self.values = random, "float32", "plain"

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, odds=0.5):
        return bool(self.random.random() < odds)

    def between(self, low, high):
        return int(self.random.integers(low, max(low, high) + 1))

    def size(self, least=0):
        return max(least, self.pick(0, 1, 1, 2, 2, 3, 3, 4, 5))

    def shape(self, lowest=0, highest=3, least=0):
        return [self.size(least) for _ in range(self.between(lowest, highest))]

    def axis(self, shape):
        return self.between(-len(shape), len(shape) - 1)

    def x(self, *shape, dtype=None):
        dtype, values = np.dtype(dtype or self.dtype), self.values
        if dtype.kind == "b":
            return Fed(np.asarray(self.random.random(shape) < 0.5))
        if dtype.kind == "f":
            usual, limits = self.random.normal(size=shape) * 2, np.finfo(dtype)
            edges = [0, -0.0, 1, -1, 0.5, -2.5, 2, *EDGES.get(values, EDGES["special"])]
            edges += [limits.max, limits.min, limits.eps, -limits.eps, 30, -30, 100, -100, 1000] * (values == "extreme")
        else:
            usual, limits = self.random.integers(-5 * (dtype.kind == "i"), 6, shape), np.iinfo(dtype)
            edges = [0, 1, *[limits.max, limits.min, limits.max - 1] * (values == "extreme")]
        odd = self.random.choice(np.array(edges, dtype), shape)
        return Fed(np.where(self.random.random(shape) < self.pick(0, 0.2, 0.7), odd, np.asarray(usual).astype(dtype)))

    def any(self, lowest=0, highest=3, least=0):
        return self.x(*self.shape(lowest, highest, least))

    def stretched(self, shape, dtype=None):
        """An array that broadcasts to the shape."""
        kept = shape[self.pick(0, self.between(0, len(shape))) :]
        return self.x(*(1 if self.chance(0.2) else size for size in kept), dtype=dtype)

    def indices(self, shape, end, start=0, dtype=None):
        dtype = dtype or self.pick("int32", "int64")
        return Fed(np.asarray(self.random.integers(start, max(end, start + 1), shape), dtype))

    def ints(self, values):
        """Sizes or positions, which are a constant or come at run time."""
        return Fed(np.int32(values), True) if self.chance() else np.int32(values)

    def scalar(self, value):
        return Fed(np.asarray(value).astype(self.dtype))


def recipe(ops, dtypes=NUMBERS, values="special"):
    """Registers `arguments(draw)`. `values` is "plain", "infinite", "special" (NaN too) or "extreme"."""

    def register(arguments):
        def drawn(draw):
            draw.dtype, draw.values = draw.pick(*dtypes), draw.pick(values, values, "plain")
            return arguments(draw)

        RECIPES.update(dict.fromkeys(ops.split(), drawn))

    return register


def spread(d, count, dtype=None):
    shape = d.shape()
    return tuple(d.stretched(shape, dtype) for _ in range(count))


def alike(d, count, *ranks):
    shape = d.shape(*ranks)
    return tuple(d.x(*shape) for _ in range(count))


recipe(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Invert IsFinite IsInf IsNan Log Log1p
    Neg PopulationCount Rint Round Rsqrt Sign Sin Sigmoid Sinh Tanh Sqrt Square Tan Relu Relu6 Elu Selu Softplus
    Softsign ZerosLike OnesLike Shape Size Rank Where ToBool""",
    values="extreme",
)(lambda d: (d.any(),))
recipe("Reciprocal Inv", FLOATS, "extreme")(lambda d: (d.any(),))
recipe("Lgamma Digamma Erfinv Ndtri BesselI0 BesselI0e BesselI1 BesselI1e", WIDE)(lambda d: (d.any(),))
recipe("Softmax LogSoftmax L2Loss", FLOATS)(lambda d: (d.any(1),))
recipe("LeakyRelu", FLOATS, "extreme")(lambda d: (d.any(), d.pick(0.2, 0.0, -1.0, 2.0)))
recipe(
    """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan FloorDiv FloorMod Greater GreaterEqual LeftShift
    Less LessEqual Maximum Minimum Mod Mul MulNoNan Pow RealDiv RightShift SquaredDifference Sub TruncateDiv
    TruncateMod Xdivy Xlog1py Xlogy Equal NotEqual""",
    values="extreme",
)(lambda d: spread(d, 2))
recipe("Igamma Igammac", WIDE)(lambda d: spread(d, 2))
recipe("Zeta Polygamma", WIDE, "plain")(lambda d: (d.scalar(d.between(0, 4)), Fed(abs(d.any().array) + 0.25)))
recipe("Betainc", WIDE)(lambda d: alike(d, 3))
recipe(
    """ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad
    SoftsignGrad LeakyReluGrad ApproximateEqual""",
    FLOATS,
)(lambda d: alike(d, 2))
recipe("SoftmaxCrossEntropyWithLogits", WIDE)(lambda d: alike(d, 2, 2, 2))
recipe("SparseSoftmaxCrossEntropyWithLogits", WIDE)(lambda d: (d.x(n := d.size(), k := d.size(1)), d.indices([n], k)))
recipe("InTopKV2", ["float32"])(
    lambda d: (d.x(n := d.size(), k := d.size(1)), d.indices([n], k + 1, -1, "int32"), d.ints(d.size()))
)
recipe("AddN")(lambda d: (list(alike(d, d.between(1, 3))),))
recipe("ClipByValue", values="infinite")(lambda d: alike(d, 3))
recipe("SelectV2", values="extreme")(lambda d: (d.stretched(s := d.shape(), "bool"), d.stretched(s), d.stretched(s)))
recipe("Select")(lambda d: (d.x(*(s := d.shape())[: d.pick(0, 1, 3)], dtype="bool"), d.x(*s), d.x(*s)))
recipe("Cast", [*INTEGERS, "bool"], "extreme")(lambda d: (d.any(), d.pick(*NUMBERS, "bool")))
recipe("Bitcast", INTEGERS, "extreme")(lambda d: (Fed(d.any().array, True), d.pick(*INTEGERS)))


def reduction(d):
    shape = d.shape()
    return d.x(*shape), np.int32([d.axis(shape) for _ in range(d.between(0, len(shape)))]), d.chance()


def scan(d):
    return d.x(*(shape := d.shape(1))), d.axis(shape), d.chance(), d.chance()


recipe("Sum Mean Prod EuclideanNorm")(reduction)
recipe("Max Min", values="infinite")(reduction)
recipe("All Any", ["bool"])(reduction)
recipe("ArgMax ArgMin", values="infinite")(lambda d: (d.x(*(s := d.shape(1))), d.axis(s), d.pick("int32", "int64")))
recipe("Cumsum Cumprod")(scan)
recipe("CumulativeLogsumexp", FLOATS, "infinite")(scan)
recipe("TopKV2", values="infinite")(lambda d: (d.x(*(s := d.shape(1))), d.ints(d.between(0, s[-1]))))
recipe("NthElement", values="infinite")(lambda d: (d.x(*(s := d.shape(1))), d.ints(d.between(0, s[-1])), d.chance()))
recipe("Unique UniqueWithCounts", values="extreme")(lambda d: (d.x(d.between(0, 9)),))
recipe("UniqueV2 UniqueWithCountsV2", INTEGERS)(lambda d: (d.x(*(s := d.shape(1))), [d.axis(s)]))
recipe("ListDiff", [*WIDE, *INTEGERS])(lambda d: (d.any(1, 1), d.any(1, 1)))
recipe("Bucketize", values="extreme")(lambda d: (d.any(), sorted(d.pick(-1.5, 0, 0.1, 2) for _ in range(d.size()))))
recipe("LowerBound UpperBound", values="infinite")(
    lambda d: (Fed(np.sort(d.x(n := d.size(), d.size()).array)), d.x(n, d.size()))
)


@recipe("Reshape")
def _(d):
    shape = d.shape(1, least=1)
    shape[d.between(0, len(shape) - 1)] *= d.chance()
    wanted = [*d.random.permutation([*shape[:-2], np.prod(shape[-2:])] if all(shape) else shape), *[1] * d.chance()]
    wanted[d.between(0, len(wanted) - 1)] = -1
    return d.x(*shape), d.ints(wanted)


@recipe("StridedSlice")
def _(d):
    count = d.between(1, 3)
    begin, end = (d.ints([d.between(-6, 6) for _ in range(count)]) for _ in range(2))
    masks = [d.between(0, 7), d.between(0, 7), d.pick(0, 0, 1, 2, 4), d.pick(0, 0, 1, 2, 5), d.pick(0, 0, 1, 2, 3)]
    return d.any(1, 4), begin, end, d.ints([d.pick(1, 1, 1, -1, 2, -2, 3) for _ in range(count)]), *masks


@recipe("Slice")
def _(d):
    shape = d.shape(1)
    begin = [d.between(0, size) for size in shape]
    return d.x(*shape), d.ints(begin), d.ints([d.between(-1, size - at) for size, at in zip(shape, begin)])


@recipe("ConcatV2")
def _(d):
    shape = d.shape(1)
    at = d.between(0, len(shape) - 1)
    return [d.x(*shape[:at], d.size(), *shape[at + 1 :]) for _ in range(d.between(2, 3))], at - d.chance() * len(shape)


@recipe("SplitV")
def _(d):
    parts = d.shape(1)
    total, parts[d.between(0, len(parts) - 1)] = sum(parts), d.pick(-1, parts[0])
    return d.x(d.size(), total), d.ints(parts), d.pick(1, -1), len(parts)


def margins(d, shape, most=3):
    return d.ints(np.reshape([d.between(0, most) for _ in range(2 * len(shape))], [-1, 2]))


recipe("Split")(lambda d: (0, d.x((n := d.size(1)) * d.size(), d.size()), n))
recipe("Pack")(lambda d: (list(alike(d, d.between(1, 3))), d.between(-2, 2)))
recipe("Unpack")(lambda d: (d.x(*(s := d.shape(1))), s[at := d.axis(s)], at))
recipe("ExpandDims")(lambda d: (d.any(), d.between(-3, 3)))
recipe("Squeeze")(lambda d: (d.x(d.size(), 1, d.size()), [d.pick(1, -2, 0)]))
recipe("Transpose")(lambda d: (d.x(*(s := d.shape(0, 4))), np.int32(d.random.permutation(len(s)))))
recipe("Tile")(lambda d: (d.x(*(s := d.shape(1))), d.ints([d.size() for _ in s])))
recipe("BroadcastTo")(lambda d: (d.stretched(s := d.shape(1)), d.ints(s)))
recipe("Fill")(lambda d: (d.ints(d.shape()), d.x()))
recipe("PadV2")(lambda d: (d.x(*(s := d.shape(1))), margins(d, s), d.x()))
recipe("MirrorPad MirrorPadGrad")(lambda d: (d.x(*(s := d.shape(1))), margins(d, s, 1), d.pick("REFLECT", "SYMMETRIC")))
recipe("ReverseV2")(lambda d: (d.x(*(s := d.shape(1))), np.int32([d.axis(s) for _ in range(d.between(0, 2))])))
recipe("Roll")(lambda d: (d.x(*(s := d.shape(1))), d.ints([d.between(-7, 7), d.size()]), [d.axis(s), d.axis(s)]))
recipe("ReverseSequence")(lambda d: (d.x(n := d.size(), t := d.size(), d.size()), d.indices([n], t + 1), 1, 0))
recipe("OneHot")(lambda d: (d.indices(d.shape(0, 2), 6, -2), d.ints(d.size()), d.x(), d.x(), d.between(-1, 1)))
recipe("Range", values="plain")(lambda d: (d.x(), d.x(), d.x()))
recipe("LinSpace", WIDE)(lambda d: (d.x(), d.x(), d.ints(d.size())))
recipe("SpaceToDepth")(lambda d: (d.x(d.size(), 2 * d.size(), 2 * d.size(), d.size()), 2))
recipe("DepthToSpace")(lambda d: (d.x(*d.shape(3, 3), 4 * d.size()), 2))
recipe("SpaceToBatchND BatchToSpaceND")(lambda d: (d.x(2 * d.size(), *d.shape(1, 2)), [d.size(1)], margins(d, [1], 1)))
recipe("GatherV2")(lambda d: (d.x(*(s := d.shape(1))), d.indices(d.shape(0, 2), s[at := d.axis(s)]), at))


def coordinates(d, shape):
    batch, depth = d.shape(1, 2), d.between(1, len(shape))
    return Fed(np.stack([d.indices(batch, n, dtype="int32").array for n in shape[:depth]], -1), True), batch, depth


def scattering(d):
    indices, batch, depth = coordinates(d, shape := d.shape(1))
    return d.x(*shape), indices, d.x(*batch, *shape[depth:])


recipe("GatherNd")(lambda d: scattering(d)[:2])
recipe("TensorScatterAdd TensorScatterSub TensorScatterUpdate")(scattering)
recipe("TensorScatterMax TensorScatterMin", values="infinite")(scattering)
recipe("ScatterNd")(lambda d: (*(made := scattering(d))[1:], d.ints(made[0].array.shape)))
recipe("DynamicPartition")(lambda d: (d.x(*(s := d.shape(1))), d.indices(s[: d.between(0, 2)], 3, dtype="int32"), 3))
recipe("DynamicStitch")(lambda d: ([d.indices(s := d.shape(0, 2), 5, dtype="int32")], [d.x(*s, d.size())]))


def ordered(d, count):
    return Fed(np.sort(d.indices([count], 4).array))


def unsorted(d):
    shape, count = d.shape(1), d.size()
    return d.x(*shape), d.indices(shape[: d.between(0, 2)], count, -2), d.ints(count)


def sparse_segments(d):
    return d.x(*(shape := d.shape(1))), d.indices([count := d.size()], shape[0]), ordered(d, count)


recipe("SegmentSum SegmentProd SegmentMean")(lambda d: (d.x(*(s := d.shape(1))), ordered(d, s[0])))
recipe("SegmentMax SegmentMin", values="infinite")(lambda d: (d.x(*(s := d.shape(1))), ordered(d, s[0])))
recipe("UnsortedSegmentSum UnsortedSegmentProd")(unsorted)
recipe("UnsortedSegmentMax UnsortedSegmentMin", values="infinite")(unsorted)
recipe("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", FLOATS)(sparse_segments)
recipe("SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments", FLOATS)(
    lambda d: (*sparse_segments(d), d.ints(d.size()))
)
recipe("DenseBincount")(
    lambda d: (d.indices(s := d.shape(1, 2), 6, 0, "int32"), d.ints(d.size()), d.x(*d.pick(s, [0])), d.chance(0.2))
)
recipe("HistogramFixedWidth", values="infinite")(lambda d: (d.any(), d.scalar([-2, 3]), d.ints(d.size(1))))


def product(d, batch):
    (n, k, m), flips = d.shape(3, 3), (d.chance(), d.chance())
    left, right = ([1 if d.chance(0.3) else size for size in batch] for _ in range(2))
    return d.x(*left, *[n, k][:: 1 - 2 * flips[0]]), d.x(*right, *[k, m][:: 1 - 2 * flips[1]]), *flips


def regular(d):
    """Symmetric, positive definite and well conditioned."""
    root = d.x(*d.shape(0, 1), n := d.size(), n).array
    return Fed(root @ root.swapaxes(-1, -2) + 4 * np.eye(n, dtype=root.dtype))


def diagonals(d):
    return sorted([d.between(-2, 2), d.between(-2, 2)])


def alignment(d):
    return d.pick("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")


recipe("MatMul")(lambda d: product(d, []))
recipe("BatchMatMulV2")(lambda d: product(d, d.shape(0, 2)))
recipe("Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant", WIDE, "plain")(lambda d: (regular(d),))
recipe("MatrixSolve MatrixTriangularSolve", WIDE, "plain")(
    lambda d: (a := regular(d), d.x(*a.array.shape[:-1], d.size()), d.chance())
)
recipe("MatrixBandPart")(lambda d: (d.any(2), d.ints(d.between(-1, 2)), d.ints(d.between(-1, 2))))
recipe("MatrixDiagPartV3")(lambda d: (d.any(2), diagonals(d), d.x(), alignment(d)))
recipe("MatrixDiagV3")(lambda d: (d.any(1), diagonals(d), d.pick(-1, 4), d.pick(-1, 5), d.x(), alignment(d)))
recipe("Diag MatrixDiag MatrixDiagPart")(lambda d: (d.any(1, 2),))
recipe("BiasAdd")(lambda d: (d.x(*(s := d.shape(2, 4))), d.x(s[-1])))


def window(d, rank=2):
    return [1, *(d.between(1, 3) for _ in range(rank)), 1]


def padding(d):
    return d.pick("SAME", "VALID")


def convolution(d, rank=2):
    channels, sizes = d.size(1), window(d, rank)[1:-1]
    image, step = d.x(d.size(), *d.shape(rank, rank, least=2), channels), d.between(1, 2)
    return image, d.x(*sizes, channels, d.size(1)), [1, *[step] * rank, 1], padding(d)


def pooling(d, rank=2):
    sizes, steps = window(d, rank), window(d, rank)
    steps = steps if rank == 2 else [min(step, size + 1) for step, size in zip(steps, sizes)]
    return d.x(d.size(), *d.shape(rank, rank, least=2), d.size()), sizes, steps, padding(d)


def pooling_gradient(d, rank):
    """One window covers each image."""
    x = d.any(rank + 2, rank + 2, least=1)
    kept = x.array.max(tuple(range(1, rank + 1)), keepdims=True)
    return x, Fed(kept), d.x(*kept.shape), [1, *x.array.shape[1:-1], 1], [1] * (rank + 2), "VALID"


def resizing(d, modes=((False, False), (True, False), (False, True))):
    return d.x(d.size(), *d.shape(3, 3, least=1)), d.ints([d.between(1, 7), d.between(1, 7)]), *d.pick(*modes)


@recipe("CropAndResize", values="plain")
def _(d):
    boxes = d.random.uniform(-0.2, 1.2, [count := d.size(), 4]).astype(np.float32)
    images, sizes = d.x(2, *d.shape(3, 3, least=1)), d.ints(d.shape(2, 2, least=1))
    return images, Fed(boxes), d.indices([count], 2, dtype="int32"), sizes, d.pick("bilinear", "nearest"), 0.5


@recipe("NonMaxSuppressionV3", ["float32"], "infinite")
def _(d):
    boxes = d.random.integers(0, 4, [count := d.size(), 4]).astype(np.float32)
    return Fed(boxes), d.x(count), d.ints(d.size()), d.scalar(d.pick(0, 0.3, 1)), d.scalar(d.pick(-np.inf, 0))


@recipe("FusedBatchNormV3", ["float32"], "plain")
def _(d):
    shape = d.shape(4, 4, least=1)
    return d.x(*shape), *(Fed(abs(d.x(shape[-1]).array)) for _ in range(4)), 0.01, d.pick(1.0, 0.5), "NHWC", d.chance()


def quantising(d):
    return d.pick(-6.0, -0.3, 0.0, 0.5), d.pick(1.0, 6.0)


recipe("Conv2D", FLOATS, "plain")(lambda d: dict(zip(("input", "filter", "strides", "padding"), convolution(d))))
recipe("DepthwiseConv2dNative", FLOATS, "plain")(convolution)
recipe("Conv3D", WIDE, "plain")(lambda d: convolution(d, 3))
recipe("AvgPool")(pooling)
recipe("MaxPool MaxPoolWithArgmax", values="plain")(pooling)
recipe("MaxPool3D AvgPool3D", ["float32"], "plain")(lambda d: pooling(d, 3))
recipe("MaxPoolGrad", WIDE, "plain")(lambda d: pooling_gradient(d, 2))
recipe("MaxPool3DGrad", ["float32"], "plain")(lambda d: pooling_gradient(d, 3))
recipe("ExtractImagePatches")(lambda d: (d.x(d.size(), 6, 7, d.size()), window(d), window(d), window(d), padding(d)))
recipe("LRN", ["float32"], "plain")(lambda d: (d.any(4, 4), d.size(), 1.5, 0.5, d.pick(0.5, 0.75, 1.0)))
recipe("ResizeNearestNeighbor")(resizing)
recipe("ResizeBilinear ResizeBicubic", values="plain")(resizing)
recipe("ResizeArea", values="plain")(lambda d: resizing(d, ((False,), (True,))))
recipe("RGBToHSV", WIDE, "plain")(lambda d: (Fed(abs(d.x(*d.shape(), 3).array)),))
recipe("HSVToRGB", WIDE, "plain")(lambda d: (Fed(abs(d.x(*d.shape(), 3).array) % 1),))
recipe("FakeQuantWithMinMaxArgs", ["float32"], "extreme")(lambda d: (d.any(), *quantising(d), d.pick(2, 8), d.chance()))
recipe("FakeQuantWithMinMaxArgsGradient", ["float32"])(lambda d: (*alike(d, 2), *quantising(d)))
recipe("FakeQuantWithMinMaxVars", ["float32"], "extreme")(lambda d: (d.any(), *map(d.scalar, quantising(d))))
recipe("FakeQuantWithMinMaxVarsGradient", ["float32"])(lambda d: (*alike(d, 2), *map(d.scalar, quantising(d))))
recipe("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", WIDE, "infinite")(
    lambda d: (d.any(), *map(d.scalar, quantising(d)), d.chance(), d.pick(2, 8), d.chance())
)
