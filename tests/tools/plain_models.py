"""Models in plain TensorFlow for `build_models.py`. Each takes a maker of weights, and tensors of these shapes."""

import tensorflow as tf

MODELS = {}


def takes(*shapes, differentiable=True):
    def register(model):
        MODELS[model] = shapes, differentiable
        return model

    return register


@takes([None, 4])
def graph_attention(weight, nodes):
    edges = tf.where(tf.matmul(nodes, nodes, transpose_b=True) > 0)
    sources, targets, count, h = edges[:, 0], edges[:, 1], tf.shape(nodes)[0], nodes @ weight("w", 4, 6)
    scores = tf.nn.leaky_relu(tf.reduce_sum(tf.gather(h, sources) * tf.gather(h, targets), 1))
    scores = tf.exp(scores - tf.gather(tf.math.unsorted_segment_max(scores, targets, count), targets))
    scores /= tf.gather(tf.math.unsorted_segment_sum(scores, targets, count), targets)
    adjacency = tf.SparseTensor(edges, scores, tf.cast([count, count], tf.int64))
    return tf.nn.l2_normalize(tf.sparse.sparse_dense_matmul(adjacency, h), 1)


@takes([None, 2], [None, 2])
def gaussian_process(weight, known, asked):
    def kernel(a, b):
        return tf.exp(-tf.reduce_sum(tf.square(a[:, None] - b), -1))

    factor = tf.linalg.cholesky(kernel(known, known) + tf.eye(tf.shape(known)[0]))
    mean = kernel(asked, known) @ tf.linalg.cholesky_solve(factor, known @ weight("w", 2, 1))
    return mean - tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))


@takes([None, 4], differentiable=False)
def beam_search(weight, encoded):
    width, words, batch = 3, 40, tf.shape(encoded)[0]
    embedding, readout = weight("embedding", words, 4), weight("readout", 4, words)
    state, tokens = tf.tile(encoded[:, None], [1, width, 1]), tf.zeros([batch, width, 1], tf.int32)
    scores = tf.tile([[0.0, -1e9, -1e9]], [batch, 1])
    for _ in tf.range(5):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(tokens, tf.TensorShape([None, width, None]))])
        state = tf.tanh(state + tf.gather(embedding, tokens[..., -1]))
        totals = scores[..., None] + tf.nn.log_softmax(tf.tensordot(state, readout, 1))
        scores, best = tf.math.top_k(tf.reshape(totals, [batch, -1]), width)
        state, tokens = (tf.gather(x, best // words, batch_dims=1) for x in (state, tokens))
        tokens = tf.concat([tokens, best[..., None] % words], 2)
    return tokens


@takes([None, None, 4])
def conditional_random_field(weight, emissions):
    transitions, steps = weight("transitions", 4, 4), tf.transpose(emissions, [1, 0, 2])
    alphas = tf.scan(lambda a, e: tf.reduce_logsumexp(a[..., None] + transitions, 1) + e, steps[1:], steps[0])
    mask = tf.sequence_mask(tf.range(tf.shape(emissions)[0]) + 1, tf.shape(alphas)[0], tf.float32)
    return tf.reduce_sum(tf.transpose(alphas, [1, 0, 2]) * mask[..., None], 1)


@takes([None, 3])
def adaptive_ode(weight, y):
    matrix, time, step = weight("matrix", 3, 3), tf.constant(0.0), tf.constant(0.5)
    while time < 1:
        first = tf.tanh(y @ matrix)
        second = tf.tanh((y + step * first) @ matrix)
        if tf.norm(second - first) * step < 0.05:
            y, time = y + step * (first + second) / 2, time + step
            step = tf.minimum(step * 1.5, 1.001 - time)
        else:
            step /= 2
    return y


@takes([None, 3])
def radiance_field(weight, rays):
    depths = tf.linspace(0.1, 2.0, 8)
    points = rays[:, None] * depths[:, None]
    encoded = tf.concat([wave(2.0**octave * points) for octave in range(2) for wave in (tf.sin, tf.cos)], -1)
    colour, density = tf.split(encoded @ weight("w", 12, 4), [3, 1], -1)
    alpha = 1 - tf.exp(-tf.nn.softplus(density[..., 0]))
    weights = alpha * tf.math.cumprod(1 - alpha + 1e-10, -1, exclusive=True)
    medians = tf.gather(depths, tf.searchsorted(tf.cumsum(weights, -1)[:, :-1], tf.fill([tf.shape(rays)[0], 1], 0.5)))
    return tf.reduce_sum(weights[..., None] * tf.sigmoid(colour), 1) + medians


@takes([None, 8, 8, 3], differentiable=False)
def detector(weight, images):
    heads = tf.nn.conv2d(images, weight("w", 3, 3, 3, 5), 2, "SAME")
    grid = tf.cast(tf.stack(tf.meshgrid(*map(tf.range, tf.unstack(tf.shape(heads)[1:3]))), -1), tf.float32)
    centres, sizes = (tf.sigmoid(heads[..., :2]) + grid) / 4, tf.sigmoid(heads[..., 2:4])
    boxes = tf.reshape(tf.clip_by_value(tf.concat([centres - sizes, centres + sizes], -1), 0, 1), [-1, 16, 4])

    def select(pair):
        confident = pair[1] > 0
        boxes, scores = (tf.boolean_mask(x, confident) for x in pair)
        kept = tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 5))
        return tf.pad(kept, [[0, 5 - tf.shape(kept)[0]], [0, 0]])

    return tf.map_fn(select, (boxes, tf.reshape(heads[..., 4], [-1, 16])), fn_output_signature=tf.float32)


@takes([None, 256])
def mel_cepstrum(weight, wave):
    spectrum = tf.abs(tf.signal.stft(wave, 64, 24, pad_end=True))
    mel = tf.tensordot(spectrum, tf.signal.linear_to_mel_weight_matrix(8, 33), 1)
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1e-3))[..., :4] @ weight("w", 4, 2)


@takes([None, 2])
def physics_informed(weight, points):
    with tf.GradientTape() as outer:
        outer.watch(points)
        with tf.GradientTape() as inner:
            inner.watch(points)
            field = tf.tanh(points @ weight("w", 2, 8) + weight("b", 8)) @ weight("v", 8, 1)
        slope = inner.gradient(field, points)
    return outer.gradient(slope, points) + slope


@takes([None, 4])
def routed_experts(weight, x):
    routes = tf.argmax(x @ weight("router", 4, 3), 1, tf.int32)
    parts = [tf.nn.gelu(part @ weight(f"expert{i}", 4, 2)) for i, part in enumerate(tf.dynamic_partition(x, routes, 3))]
    return tf.dynamic_stitch(tf.dynamic_partition(tf.range(tf.shape(x)[0]), routes, 3), parts)


@takes([None, 8, 8, 4])
def shifted_windows(weight, x):
    windows = tf.reshape(tf.nn.space_to_depth(tf.roll(x, [-2, -2], [1, 2]), 4), [-1, 16, 4])
    bias = tf.gather(weight("bias", 31), tf.range(16)[:, None] - tf.range(16) + 15)
    mixed = tf.nn.softmax(tf.matmul(windows @ weight("q", 4, 4), windows, transpose_b=True) + bias) @ windows
    return tf.roll(tf.nn.depth_to_space(tf.reshape(mixed, [-1, 2, 2, 64]), 4), [2, 2], [1, 2])


@takes([None, 5])
def bag_of_features(weight, scores):
    present = tf.sparse.from_dense(tf.nn.relu(scores))
    ids = tf.SparseTensor(present.indices, present.indices[:, 1], present.dense_shape)
    rates = tf.exp(tf.nn.safe_embedding_lookup_sparse(weight("table", 5, 3), ids, combiner="sqrtn"))
    return tf.math.lbeta(rates * tf.nn.softplus(scores[:, :3]))
