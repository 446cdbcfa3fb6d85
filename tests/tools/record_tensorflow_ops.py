"""Records what TensorFlow makes of `array_cases.py`, or given `nn` or `edge`, of those cases. It needs TensorFlow."""

import importlib
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from array_cases import Fixed

RECORDINGS = Path(__file__).parents[1] / "frontends" / "recorded"


def record(function, arguments, with_gradient):
    """The graph, and the value of each named tensor: `in0`, `out0`, and `d_in0` for the gradient of `loss`."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        inputs = [
            tf.placeholder(x.dtype, x.shape if isinstance(x, Fixed) else [None] * x.ndim, f"in{i}")
            for i, x in enumerate(arguments)
        ]
        outputs = tf.nest.flatten(function(*inputs))
        named = {f"out{i}": y for i, y in enumerate(outputs)}
        if with_gradient:
            loss = tf.multiply(outputs[0], tf.cast(1 + weights(outputs[0]) % 5, outputs[0].dtype), name="loss")
            floats = [x for x in inputs if x.dtype.is_floating]
            named |= {f"d_{x.op.name}": tf.convert_to_tensor(d) for x, d in zip(floats, tf.gradients(loss, floats))}
        fetches = {name: tf.identity(y, name) for name, y in named.items()}
        results = session.run(fetches, dict(zip(inputs, arguments)))
    given = {x.op.name: np.asarray(array) for x, array in zip(inputs, arguments)}
    return {"graph": np.frombuffer(graph.as_graph_def().SerializeToString(), np.uint8), **given, **results}


def weights(x):
    return tf.reshape(tf.range(tf.size(x)), tf.shape(x))


if __name__ == "__main__":
    family = sys.argv[1] if sys.argv[1:] else "array"
    cases, arrays = importlib.import_module(f"{family}_cases"), {}
    for name, (function, *arguments) in (cases.VALUES | cases.GRADIENTS).items():
        recorded = record(function, arguments, name in cases.GRADIENTS)
        arrays |= {f"{name}/{key}": array for key, array in recorded.items()}
    np.savez_compressed(RECORDINGS / f"{family}_ops.npz", **arrays)
