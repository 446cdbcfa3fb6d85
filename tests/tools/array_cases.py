"""Small uses of TensorFlow's array ops, for `record_tensorflow_ops.py`.

A case is a function and its arguments. Arrays are fed with every size unknown, and those in `fixed` with their shapes.
"""

import numpy as np
import tensorflow as tf

raw, m, la = tf.raw_ops, tf.math, tf.linalg
RANDOM = np.random.default_rng(0)
NAN, INF = np.nan, np.inf


class Fixed(np.ndarray):
    pass


def fixed(values, dtype=None):
    return np.asarray(values, dtype or getattr(values, "dtype", np.int32)).view(Fixed)


def f(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def doubles(*values):
    return np.array(values, np.float64)


def ints(*values):
    return np.array(values, np.int32)


def sparse(indices, values):
    return tf.SparseTensor(tf.ensure_shape(indices, [None, 2]), values, [4, 3])


def parts(x):
    return [x.values, x.indices, x.dense_shape]


EDGES = floats(0, -0.0, 1, -1, 2.5, -2.5, INF, -INF, NAN)
PAIRS = np.repeat(EDGES, len(EDGES)), np.tile(EDGES, len(EDGES))
ZEROS = floats(0, 0, 2, -3), floats(0, 2, 0, 4)
WHOLE = ints(7, -7, 7, -7, 0, 6), ints(2, 2, -2, -2, 3, 3)
ENTRIES = np.array([[0, 1], [0, 2], [2, 0]]), f(3)
DEFINITE = (lambda x: x @ x.transpose(0, 2, 1) + np.eye(4))(f(2, 4, 4).astype(np.float64))
SPECIAL = doubles(1e-8, 0.3, 1, 2, 7.5, 10, 40, 1e6)

# The values alone are recorded: at these edges TensorFlow's gradients are accidents, or do not exist.
VALUES = {
    **{
        name: (lambda x, name=name: getattr(raw, name)(x=x), EDGES)
        for name in ("IsFinite", "IsInf", "IsNan", "Sign", "Rint", "Rsqrt", "Inv", "Lgamma", "Erfinv", "Ndtri")
    },
    **{
        name: (lambda x, y, name=name: getattr(raw, name)(x=x, y=y), *PAIRS)
        for name in ("DivNoNan", "MulNoNan", "Xlogy", "Xlog1py", "Xdivy", "FloorMod", "FloorDiv", "TruncateDiv", "Mod")
    },
    "digamma_poles": (m.digamma, floats(0, -1, INF, NAN)),
    "next_after": (
        lambda x, y: tf.bitcast(m.nextafter(x, y), tf.int32),
        floats(0, 1, -1, INF, 2),
        floats(-1, 2, 0, 0, 2),
    ),
    "whole_division": (lambda x, y: [raw.Div(x=x, y=y), raw.Mod(x=x, y=y), x // y, tf.round(x)], *WHOLE),
    "population_count": (lambda x: raw.PopulationCount(x=x), WHOLE[0]),
    "bitcast_widths": (lambda x: [tf.bitcast(x, tf.int8), tf.bitcast(x, tf.int64)], ints([1, -2], [300, 4])),
    "cast_truncates": (lambda x: tf.cast(raw.Cast(x=x, DstT=tf.half, Truncate=True), tf.float64) * 1e4 % 10, f(9)),
    "approximate_equal": (lambda x: raw.ApproximateEqual(x=x, y=x * x, tolerance=0.25), floats(0, 0.5, 2, 1.1)),
    "unequal_shapes": (lambda x: raw.NotEqual(x=x, y=[1.0, 2.0], incompatible_shape_error=False), fixed(f(3))),
    "to_bool": (lambda x: [raw.ToBool(input=x), raw.ToBool(input=x[0]), raw.ToBool(input=x[:0])], ints(0, 1)),
    "arg_extremes": (
        lambda x: [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32)],
        floats([1, NAN, 3], [NAN, 2, 2], [NAN] * 3),
    ),
    "whole_mean": (lambda x: tf.reduce_mean(x, 1), np.array([[100, 100, 101], [-100, -100, -99]], np.int8)),
    "fed_axes": (lambda x, axes: [tf.reduce_max(x, axes), tf.reduce_mean(x, axes, True)], f(2, 3, 4), fixed([-1, 0])),
    "any_number_of_axes": (lambda x, axes: tf.reduce_sum(x, axes, True), f(2, 3, 4), ints(1)),
    "stretched_axes": (lambda x, y: raw.BroadcastGradientArgs(s0=x, s1=y), ints(1, 1), ints(1)),
    "broadcast_shapes": (lambda x, y: tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y)), f(2, 1, 1), f(3, 1)),
    "log_sum_scan_edges": (m.cumulative_logsumexp, floats(-INF, -INF, 1, 100, INF, 1)),
    "ranges": (lambda a, b: [tf.range(a, b, 3), tf.range(b, a, -1), tf.range(b, a, a)], np.int32(-2), np.int32(9)),
    "float_range": (lambda a: [tf.range(a, 2, 0.1), raw.LinSpace(start=a, stop=2.0, num=1)], np.float32(-1)),
    "linear_space": (lambda a, n: [raw.LinSpace(start=a, stop=2.0, num=n), tf.linspace(a, 3.0, n)], f(), np.int32(5)),
    "data_formats": (lambda x: [raw.DataFormatDimMap(x=x), raw.DataFormatVecPermute(x=x)], ints(-1, 1, 2, 0)),
    "reverse_flags": (lambda x: raw.Reverse(tensor=x, dims=[False, True]), f(2, 3)),
    "rows_in_place": (lambda x, v: raw.InplaceSub(x=-x, i=[2, 0], v=v), f(3, 2), f(2, 2)),
    "ignored_gather": (
        lambda x, at: tf.gather_nd(x, at, bad_indices_policy="IGNORE"),
        f(2, 3),
        fixed([[0, 3], [1, 1]]),
    ),
    "ignored_scatter": (lambda v: tf.scatter_nd([[5], [1]], v, [3, 2], bad_indices_policy="IGNORE"), f(2, 2)),
    "unravel": (lambda at: tf.unravel_index(at, [2, 3, 4]), ints(0, 23, 7)),
    "where": (lambda x: [tf.where(x), tf.where(x[:, :0])], ints([1, 0, 2], [0, 0, 3])),
    "unique": (tf.unique_with_counts, floats(2, NAN, 0, 2, -0.0, NAN, 1)),
    "unique_columns": (lambda x: raw.UniqueWithCountsV2(x=x, axis=[1]), ints([1, 2, 1, 1], [3, 4, 3, 4])),
    "list_difference": (lambda x, y: raw.ListDiff(x=x, y=y), ints(5, 1, 3, 5, 2), ints(3, 9, 1)),
    "search": (lambda x, y: [tf.searchsorted(x, y, s) for s in ("left", "right")], ints([1, 3, 3]), ints([0, 3, 4])),
    "bucketize": (lambda x: raw.Bucketize(input=x, boundaries=[-1, 0, 2.5]), EDGES),
    "bincount": (lambda x, w: [m.bincount(x), m.bincount(x, w, maxlength=3)], ints(1, 4, 1, 0), f(4)),
    "bincount_rows": (lambda x: [m.bincount(x, axis=-1, binary_output=b) for b in (False, True)], ints([1, 1], [0, 2])),
    "histogram": (lambda x: tf.histogram_fixed_width(x, [-1.0, 1.0], 4), f(30)),
    "argsort": (lambda x: [tf.argsort(x, 0), tf.argsort(tf.cast(x * 9, tf.int32), stable=True)], f(3, 40)),
    "approximate_top": (lambda x: m.approx_max_k(x, 2), fixed(f(5, 3))),
    "empty_segments": (
        lambda x: [op(x, [0, 0, 3]) for op in (m.segment_max, m.segment_min, m.segment_prod, m.segment_mean)],
        f(3, 2),
    ),
    "infinite_segment": (lambda x: m.unsorted_segment_max(x, [0, -1, 2], 4), floats(-INF, 1, 2)),
    "not_definite": (la.cholesky, floats([[1, 2], [2, 1]], [[4, 9], [2, 5]])),
    "singular": (lambda x: [la.det(x), *la.slogdet(x)], floats([1, 2], [2, 4])),
    "wide_qr": (lambda x: [*la.qr(x), *la.qr(tf.transpose(x), full_matrices=True)], f(3, 5)),
    "incomplete_gamma": (lambda a, x: [m.igamma(a, x), m.igammac(a, x)], SPECIAL[:-1, None], doubles(0, 0.1, 2, 9, 45)),
    "incomplete_beta": (lambda a, x: m.betainc(a, a[::-1], x), SPECIAL[1:-1], doubles(0, 0.9, 0.2, 0.5, 0.99, 1)),
    "zeta": (lambda s, q: m.zeta(s, q), doubles([0.5], [1], [1.5], [9]), SPECIAL[1:]),
    "bessel": (lambda x: [m.bessel_i0(x), m.bessel_i1(x)], doubles(0, 1e-9, -3, 29, -31)),
    "sparse_layout": (
        lambda *s: (
            parts(tf.sparse.reshape(sparse(*s), [2, -1, 2])) + parts(tf.sparse.slice(sparse(*s), [0, 1], [9, 1]))
        ),
        *ENTRIES,
    ),
    "sparse_softmax": (lambda *s: tf.sparse.softmax(sparse(*s)).values, *ENTRIES),
    "gather_nd_whole": (lambda x: tf.gather_nd(x, tf.zeros([2, 0], tf.int32)), f(3)),
    "offset_diagonal": (lambda x: la.diag(x, k=-1, num_cols=3, padding_value=9), f(2, 3)),
    "determinant": (lambda x: [la.det(x), *la.slogdet(x)], f(4, 3, 3)),
}

# These also record their gradient, and the graph that TensorFlow builds for it.
GRADIENTS = {
    **{name: (getattr(m, name), *ZEROS) for name in ("divide_no_nan", "multiply_no_nan", "maximum", "minimum")},
    **{name: (getattr(m, name), ZEROS[0], floats(1, 2, 3, 4)) for name in ("xlogy", "xlog1py", "xdivy")},
    "broadcast_both_ways": (lambda x, y: m.squared_difference(x, y) * y - x / y, f(2, 1, 3), f(4, 1)),
    "clip": (lambda x, low: raw.ClipByValue(t=x, clip_value_min=low, clip_value_max=2.0), floats(-1, 0, 2, 3), f() * 0),
    "roots": (lambda x: tf.sqrt(x) + m.rsqrt(x) + m.reciprocal(x) + tf.pow(x, x), floats(0.5, 3)),
    "select": (lambda x, y: tf.where(x > 0, x, y) + tf.compat.v1.where(x[:, 0] > 0, x, -x), f(3, 2), f(1, 2)),
    "gamma": (lambda x: m.lgamma(x) + m.digamma(x), SPECIAL),
    "negative_gamma": (m.lgamma, doubles(-0.5, -2.3, -30.1)),
    "polygamma": (lambda x: m.polygamma(doubles([0], [1], [4]), x), SPECIAL[1:]),
    "inverse_erf": (m.erfinv, doubles(0, 1e-12, -0.4, 0.7, -0.999999)),
    "normal_quantile": (m.ndtri, doubles(1e-200, 1e-9, 0.3, 0.5, 0.99)),
    "scaled_bessel": (lambda x: m.bessel_i0e(x) + m.bessel_i1e(x), doubles(0.01, -3, 29, -31, 500)),
    "product_at_zeros": (lambda x: tf.reduce_prod(x, 1), floats([0, 2, 3], [0, 0, 3], [1, 2, 3])),
    "tied_extremes": (lambda x: tf.reduce_max(x, -1, True) + tf.reduce_min(x), floats([1, 1, 0], [0, 2, 1])),
    "mean_and_norm": (lambda x: tf.reduce_mean(x, [0, 2]) + m.reduce_euclidean_norm(x, [0, 2]), f(2, 3, 4)),
    "running_sum": (lambda x: tf.cumsum(x, -1, exclusive=True, reverse=True), f(2, 4)),
    "running_product": (lambda x: m.cumprod(x, 1) + m.cumprod(x, 1, exclusive=True), floats([2, 0, 3], [1, 2, 3])),
    "log_sum_scan": (lambda x: m.cumulative_logsumexp(x, 1, reverse=True), floats([0, 0, 1], [3, -1, 2])),
    "fed_reshape": (lambda x, shape: tf.reshape(x, shape), f(2, 6), fixed([3, -1, 2])),
    "empty_reshape": (lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), f(0, 3, 2)),
    "squeeze": (lambda x: tf.squeeze(x[:, None]) + tf.squeeze(x[:1], 0), f(2, 3)),
    "tile": (lambda x, n: tf.tile(x, [n, 2]), f(2, 3), np.int32(3)),
    "repeat": (lambda x, n: tf.repeat(x, n, axis=1), f(2, 3), ints(2, 0, 1)),
    "tensordot": (lambda x, y: tf.tensordot(x, y, [[1], [0]]), f(2, 3, 4), f(3, 5)),
    "meshgrid": (lambda x, y: tf.add(*tf.meshgrid(x, y)), f(2), f(3)),
    "fed_slice": (lambda x, a, b, c: x[a:b:c, None, ..., a], f(6, 2, 3), np.int32(-2), np.int32(-9), np.int32(-2)),
    "slice_to_end": (lambda x, n: tf.slice(x, [1, 0], [n, 2]), f(4, 3), np.int32(-1)),
    "slice_update": (
        lambda x, v: raw.TensorStridedSliceUpdate(input=x, begin=[-1], end=[0], strides=[-2], value=v),
        f(5, 2),
        f(2, 2),
    ),
    "fed_split": (lambda x, sizes: tf.concat(tf.split(x, sizes, -1)[::-1], 1), f(2, 5), fixed([1, -1, 2])),
    "roll": (lambda x, n: tf.roll(x, [n, 1, 5], [0, -1, 0]), f(4, 3), np.int32(-7)),
    "reverse_sequence": (lambda x, n: tf.reverse_sequence(x, n, 0, 2), f(4, 2, 3), ints(0, 4, 2)),
    **{mode: (lambda x, mode=mode: tf.pad(x, [[2, 0], [1, 2]], mode), f(3, 3)) for mode in ("REFLECT", "SYMMETRIC")},
    "batched_gather": (lambda x, at: tf.gather(x, at, axis=2, batch_dims=1), f(2, 2, 3), ints([0, 0], [2, 1])),
    "batched_gather_nd": (lambda x, at: tf.gather_nd(x, at, batch_dims=1), f(2, 3, 2), fixed([[[1], [1]], [[0], [2]]])),
    "scatter_extremes": (
        lambda x, v: tf.tensor_scatter_nd_max(x, [[0], [0], [1]], v),
        floats(1, 5, 2),
        floats(1, 1, 2),
    ),
    "scatter_sub": (lambda x, v: tf.tensor_scatter_nd_sub(x, [[0, 1], [0, 1]], v), f(2, 2, 3), f(2, 3)),
    "partition": (lambda x, p: tf.concat(tf.dynamic_partition(x, p, 3), 0), f(2, 2, 3), ints([2, 0], [0, 2])),
    "stitch_overwrites": (lambda x, y: tf.dynamic_stitch([[0, 1, 2], [1]], [x, y]), f(3, 2), f(1, 2)),
    "mask": (lambda x: tf.boolean_mask(x, x[0] > 0, axis=1), f(2, 6)),
    "top": (lambda x: m.top_k(x, 2), floats([1, 3, 3, 3], [0, -1, 5, 2])),
    "sort": (lambda x: tf.sort(x, 0), f(5, 2)),
    "nth_element": (lambda x: raw.NthElement(input=x, n=1, reverse=True), floats([1, 3, 3, 3], [0, -1, 5, 2])),
    **{
        f"unsorted_{name}": (
            lambda x, ids, name=name: getattr(m, f"unsorted_segment_{name}")(x, ids, 2),
            floats([1, 0], [1, 3], [7, 7], [2, 2]),
            ints(1, 1, -1, 0),
        )
        for name in ("sum", "prod", "min", "sqrt_n")
    },
    "sorted_segments": (lambda x, ids: m.segment_mean(x, ids) + m.segment_max(x, ids), f(4, 2), ints(0, 0, 2, 2)),
    "sparse_segments": (lambda x: tf.sparse.segment_sqrt_n(x, [2, 0, 2], [0, 0, 2], num_segments=4), f(4, 2)),
    "sparse_segment_rows": (lambda x: tf.sparse.segment_mean(x, [2, 0, 2], [0, 0, 2], sparse_gradient=True), f(4, 2)),
    "stretched_product": (lambda x, y: tf.matmul(x, y, adjoint_a=True, adjoint_b=True), f(2, 1, 3, 4), f(5, 2, 3)),
    "trace": (lambda x: tf.einsum("iij->j", x) + la.trace(x[..., 0]), f(3, 3, 2)),
    "stretched_einsum": (lambda x, y: tf.einsum("...ij,...j->...", x, y), f(1, 2, 3), f(4, 3)),
    "cross": (la.cross, f(2, 3), f(2, 3)),
    "band": (lambda x, n: la.band_part(x, n, 1) + la.band_part(x, 0, n), f(2, 3, 4), np.int32(-1)),
    "tensor_diagonal": (lambda x: la.tensor_diag(x) + la.tensor_diag_part(la.tensor_diag(x)), f(2, 3)),
    "identity": (lambda x: la.diag(x) + tf.eye(tf.shape(x)[1]), f(2, 3)),
    **{
        f"diagonals_{align}": (
            lambda x, align=align: (
                la.set_diag(x, -la.diag_part(x, k=(-2, 1), align=align), k=(-2, 1), align=align)
                + tf.reduce_sum(la.diag(x[0], k=(-1, 1), align=align) * la.diag_part(x, k=(1, 2), align=align)[0, 0, 0])
            ),
            fixed(f(2, 3, 4)),
        )
        for align in ("LEFT_RIGHT", "RIGHT_LEFT")
    },
    "blocks": (lambda x: tf.batch_to_space(tf.space_to_batch(x, [3], [[1, 0]]), [3], [[0, 2]]), f(2, 5, 2)),
    "depth": (lambda x: tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2)[..., ::-1], 2), f(1, 2, 4, 3)),
    "solve": (lambda a, b: la.solve(a, b, adjoint=True), f(2, 4, 4).astype(np.float64), DEFINITE[..., :2]),
    "triangular": (lambda a, b: la.triangular_solve(a, b, adjoint=True), DEFINITE, DEFINITE[0, :, :2]),
    "inverse": (la.inv, f(2, 3, 3).astype(np.float64)),
    "cholesky": (la.cholesky, DEFINITE),
    "qr": (lambda a: tf.concat(la.qr(a), 0), fixed(DEFINITE[0, :, :3])),
    "sparse_product": (lambda i, v, x: tf.sparse.sparse_dense_matmul(sparse(i, v), x, True), *ENTRIES, f(4, 2)),
    "sparse_with_dense": (lambda i, v, x: tf.sparse.add(sparse(i, v) * x[0], x), *ENTRIES, f(4, 3)),
    "sparse_sum": (lambda *s: tf.sparse.reduce_sum(sparse(*s), 1), *ENTRIES),
    "sparse_transpose": (lambda *s: tf.sparse.to_dense(tf.sparse.transpose(sparse(*s)), 2.0), *ENTRIES),
    "sparse_fill": (lambda i, v, x: parts(tf.sparse.fill_empty_rows(sparse(i, v), x)[0]), *ENTRIES, f()),
    "rounded_to_range": (lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 0.5, True, 4, True), f(12)),
    "rounded_by_channel": (
        lambda x: raw.QuantizeAndDequantizeV3(
            input=x, input_min=[0.0] * 2, input_max=[0.0] * 2, num_bits=3, range_given=False, axis=0
        ),
        f(2, 5),
    ),
}
