"""Writes lstm.pb, a small Keras LSTM with random weights. Only this script needs TensorFlow."""

import keras
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

FEATURES, UNITS, CLASSES = 4, 8, 3

keras.utils.set_random_seed(0)
lstm = keras.layers.LSTM(UNITS, return_state=True)
dense = keras.layers.Dense(CLASSES, activation="softmax")


@tf.function(
    input_signature=[
        tf.TensorSpec([None, None, FEATURES], name="x"),
        tf.TensorSpec([None, UNITS], name="h"),
        tf.TensorSpec([None, UNITS], name="c"),
    ]
)
def model(x, h, c):
    last, h, c = lstm(x, initial_state=[h, c])
    return tf.identity(dense(last), "scores"), tf.identity(h, "next_h"), tf.identity(c, "next_c")


frozen = convert_variables_to_constants_v2(model.get_concrete_function(), lower_control_flow=False)
tf.io.write_graph(frozen.graph.as_graph_def(), ".", "lstm.pb", as_text=False)
