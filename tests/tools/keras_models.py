"""Keras models for `build_models.py`. Each takes the library, Keras 3 or tf_keras, and its layers."""

import tensorflow as tf


def vision_transformer(keras, layers):
    image = keras.Input((16, 16, 3))
    x = layers.Reshape((-1, 16))(layers.Conv2D(16, 4, strides=4)(layers.Rescaling(0.5, -1)(image)))
    for _ in range(2):
        normed = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(2, 8, dropout=0.1)(normed, normed)
        x = x + layers.Dense(16)(layers.Dense(32, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(image, layers.Dense(5, "softmax")(layers.GlobalAveragePooling1D()(x)))


def causal_language_model(keras, layers):
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(10, 16, mask_zero=True)(tokens)
    x = layers.Add()([x, layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)])
    x = layers.EinsumDense("abc,cd->abd", (None, 10), bias_axes="d")(layers.LayerNormalization()(x))
    return keras.Model(tokens, layers.Activation("log_softmax")(x))


def wavenet(keras, layers):
    wave = keras.Input((None, 2))
    x, skips = layers.Conv1D(8, 1)(wave), []
    for rate in (1, 2, 4):
        gates = [
            layers.Conv1D(8, 2, padding="causal", dilation_rate=rate, activation=a)(x) for a in ("tanh", "sigmoid")
        ]
        skips.append(layers.Conv1D(8, 1)(layers.Multiply()(gates)))
        x = layers.Add()([x, skips[-1]])
    return keras.Model(wave, layers.SeparableConv1D(3, 3, padding="same")(layers.Average()(skips)))


def conv_lstm(keras, layers):
    video = keras.Input((None, 6, 6, 2))
    x = layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(video)
    x = layers.Conv3D(3, 2, padding="same")(layers.BatchNormalization()(x))
    return keras.Model(video, layers.GlobalMaxPooling3D()(x))


def squeeze_and_excite(keras, layers):
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(8, 3, strides=2, activation="swish")(layers.ZeroPadding2D(((0, 1), (0, 1)))(image))
    x = layers.GroupNormalization(2)(layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(x))
    gate = layers.Conv2D(8, 1, activation="hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    return keras.Model(image, layers.PReLU(shared_axes=[1, 2])(layers.Multiply()([x, gate])))


def autoencoder(keras, layers):
    image = keras.Input((None, None, 1))
    x = layers.Conv2D(4, 3, padding="same", activation="elu")(layers.Resizing(12, 12, "bicubic")(image))
    x = layers.Conv2DTranspose(4, 3, strides=2, padding="same")(layers.AveragePooling2D(2)(x))
    x = layers.Cropping2D(1)(layers.UpSampling2D(interpolation="bilinear")(layers.LeakyReLU()(x)))
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(layers.CenterCrop(16, 16)(x)))


def wide_and_deep(keras, layers):
    numbers, categories = keras.Input((4,)), keras.Input((3,), dtype="int32")
    bins = layers.Discretization([-1.0, 0.0, 1.0])(numbers)
    wide = [layers.CategoryEncoding(10, mode)(x) for mode, x in (("multi_hot", bins), ("count", categories))]
    embedded = layers.Embedding(10, 4)(categories)
    crossed = layers.Flatten()(layers.Dot(axes=2, normalize=True)([embedded, embedded]))
    joined = layers.Concatenate()([*wide, crossed, layers.Normalization(mean=0.5, variance=2.0)(numbers)])
    return keras.Model([numbers, categories], layers.Dense(1, "sigmoid")(layers.Dense(8, "selu")(joined)))


def speech_recogniser(keras, layers):
    frames = keras.Input((None, 6, 1))
    x = layers.TimeDistributed(layers.Flatten())(
        layers.MaxPooling2D((1, 2))(layers.Conv2D(3, 3, padding="same")(frames))
    )
    x = layers.Bidirectional(layers.SimpleRNN(5, return_sequences=True), merge_mode="sum")(layers.Masking()(x))
    x = layers.RNN([layers.GRUCell(4), layers.LSTMCell(4)], return_sequences=True, go_backwards=True)(x)
    return keras.Model(frames, layers.Dense(4, "softmax")(x))


def sequence_autoencoder(keras, layers):
    series = keras.Input((5, 3))
    encoded, *state = layers.LSTM(6, return_sequences=True, return_state=True, unroll=True)(series)
    decoded = layers.LSTM(6, return_sequences=True)(layers.RepeatVector(5)(state[0]), initial_state=state)
    x = layers.Maximum()([layers.AdditiveAttention()([decoded, encoded]), layers.Attention()([decoded, encoded])])
    return keras.Model(series, layers.UpSampling1D()(layers.Permute((2, 1))(layers.UnitNormalization()(x))))


def mixture_of_experts(keras, layers):
    class Experts(layers.Layer):
        def build(self, shape):
            self.kernels = self.add_weight(name="kernels", shape=(4, shape[-1], 3))

        def call(self, x):
            weights, chosen = tf.math.top_k(x[:, :4], 2)
            return tf.einsum("bk,bkio,bi->bo", tf.nn.softmax(weights), tf.gather(self.kernels, chosen), x)

    features = keras.Input((6,))
    return keras.Model(features, Experts()(layers.Dense(8, "mish")(features)))


MODELS = [
    vision_transformer,
    causal_language_model,
    wavenet,
    conv_lstm,
    squeeze_and_excite,
    autoencoder,
    wide_and_deep,
    speech_recogniser,
    sequence_autoencoder,
    mixture_of_experts,
]
