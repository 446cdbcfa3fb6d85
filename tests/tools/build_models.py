"""Builds models of many kinds and writes each as a conformance case, with TensorFlow's results.

Run it with a Python that has TensorFlow, Keras 3 and tf_keras: `build_models.py FOLDER [NAME...]`.
"""

import json
import sys
from pathlib import Path

import keras
import keras_models
import numpy as np
import plain_models
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

RANDOM = np.random.default_rng(0)


def example(spec, run):
    """The batch and the other unknown sizes differ from run to run."""
    shape = [size or (2 - run if axis == 0 else 7 + 3 * run) for axis, size in enumerate(spec.shape)]
    values = RANDOM.normal(size=shape) if spec.dtype.is_floating else RANDOM.integers(0, 10, shape)
    return tf.constant(values, spec.dtype)


def write_case(folder, function, specs, differentiable, **case):
    differentiable = differentiable and specs[0].dtype.is_floating
    if differentiable:
        case["grad"] = {"of": case["outputs"][0], "wrt": case["inputs"][:1]}
    (folder / "case.json").write_text(json.dumps({**case, "rtol": 1e-3, "atol": 1e-4}), encoding="utf-8")
    for run in range(2):
        inputs = [example(spec, run) for spec in specs]
        with tf.GradientTape() as tape:
            tape.watch(inputs[:differentiable])
            output = function(*inputs)
        arrays = {f"in{i}": x for i, x in enumerate(inputs)} | {"out0": output}
        if differentiable:
            arrays["grad0"] = tf.convert_to_tensor(tape.gradient(output, inputs[0]))
        np.savez(folder / f"run{run}.npz", **arrays)


def write_forms(folder, function, specs, save, differentiable=True):
    """One case for the SavedModel, and one for the frozen graph, whose control flow is lowered to version 1."""
    saved, frozen = (folder.with_name(f"{folder.name}_{form}") for form in ("saved", "frozen"))
    traced = tf.function(function).get_concrete_function(*specs)  # Eager Keras does not always agree with its graph.
    graph = convert_variables_to_constants_v2(traced)  # Before a gradient rewrites the loops.
    save(str(saved / "saved_model"))
    signature = tf.saved_model.load(str(saved / "saved_model")).signatures["serving_default"]
    names = {"inputs": sorted(signature.structured_input_signature[1]), "outputs": list(signature.structured_outputs)}
    write_case(saved, traced, specs, differentiable, graph="saved_model", **names)

    try:
        graph(*(example(spec, 0) for spec in specs))
    except tf.errors.InvalidArgumentError as error:
        print(f"{frozen.name} is left out, as TensorFlow cannot run it: {error.message}")
        return
    tf.io.write_graph(graph.graph, str(frozen), "graph.pb", as_text=False)
    names = {"inputs": [x.op.name for x in graph.inputs], "outputs": [y.op.name for y in graph.outputs]}
    write_case(frozen, traced, specs, differentiable, graph="graph.pb", **names)


def build_keras(folder, library, define):
    library.backend.clear_session()
    model = define(library, library.layers)
    model.set_weights([w + RANDOM.uniform(0, 0.1, w.shape) for w in model.get_weights()])
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in model.inputs]
    save = model.export if library is keras else model.save
    write_forms(folder, lambda *xs: model(list(xs) if len(xs) > 1 else xs[0]), specs, save)


def build_plain(folder, define):
    shapes, differentiable = plain_models.MODELS[define]
    module, specs = tf.Module(), [tf.TensorSpec(shape, name=f"x{i}") for i, shape in enumerate(shapes)]

    def weight(name, *shape):
        if not hasattr(module, name):
            with tf.init_scope():
                setattr(module, name, tf.Variable(RANDOM.normal(0, 0.5, shape), dtype=tf.float32))
        return getattr(module, name)

    function = tf.function(lambda *xs: define(weight, *xs))
    signature = function.get_concrete_function(*specs)
    write_forms(folder, function, specs, lambda path: tf.saved_model.save(module, path, signature), differentiable)


if __name__ == "__main__":
    root, wanted = Path(sys.argv[1]) / "models", sys.argv[2:]
    for define in [*keras_models.MODELS, *plain_models.MODELS]:
        if wanted and define.__name__ not in wanted:
            continue
        if define in plain_models.MODELS:
            build_plain(root / define.__name__, define)
        else:
            for library in (keras, tf_keras):
                build_keras(root / f"{define.__name__}_{library.__name__}", library, define)
