"""Writes random uses of TensorFlow's ops, with its results, for `tensorflow_oracle.py`. It needs TensorFlow.

    python tensorflow_cases.py FILE SEED PATTERN

A case that TensorFlow refuses is dropped. Some kernels crash on odd inputs, so batches run in forked processes.
"""

import inspect
import itertools
import os
import pickle
import re
import sys

import numpy as np
import tensorflow as tf
from tensorflow_recipes import RECIPES, Draw, Fed

BATCH = 1000
DEFINED_OUTPUTS = {"FusedBatchNormV3": 3}
"""The rest are scratch space."""


def graph_of(op, arguments, draw):
    """The graph with each `Fed` array as a placeholder, whose sizes are all known, all unknown or some of each."""
    given, known = {}, draw.pick(0, 0.5, 1)

    def place(argument):
        if not isinstance(argument, Fed):
            return argument
        given[name := f"in{len(given)}"] = argument.array
        shape = [size if argument.is_fixed or draw.chance(known) else None for size in argument.array.shape]
        return tf.compat.v1.placeholder(argument.array.dtype, shape, name)

    with tf.Graph().as_default() as graph:
        outputs = getattr(tf.raw_ops, op)(**tf.nest.map_structure(place, arguments))
        for position, output in enumerate(tf.nest.flatten(outputs)):
            tf.identity(output, f"out{position}")
    return {"graph": np.frombuffer(graph.as_graph_def().SerializeToString(), np.uint8), **given}


def describe(argument):
    if not isinstance(argument, Fed):
        return argument.tolist() if isinstance(argument, np.ndarray) else argument
    array = argument.array
    return f"{array.dtype}{list(array.shape)} {' '.join(map(str, array.flat[:12]))}"


def make_case(op, draw):
    arguments = RECIPES[op](draw)
    if isinstance(arguments, tuple):
        arguments = dict(zip(inspect.signature(getattr(tf.raw_ops, op)).parameters, arguments))
    eager = tf.nest.map_structure(lambda item: tf.constant(item.array) if isinstance(item, Fed) else item, arguments)
    try:
        results = tf.nest.flatten(getattr(tf.raw_ops, op)(**eager))[: DEFINED_OUTPUTS.get(op)]
        case = graph_of(op, arguments, draw)
    except (tf.errors.OpError, ValueError, TypeError):
        return None
    case |= {f"out{position}": np.asarray(result) for position, result in enumerate(results)}
    return op, str(tf.nest.map_structure(describe, arguments)), case


def write_batch(stream, ops, random):
    for op in itertools.islice(itertools.cycle(random.permutation(ops)), BATCH):
        if made := make_case(str(op), Draw(random)):
            stream.write(pickle.dumps(made))
            stream.flush()


def main(path, seed, pattern):
    ops = [op for op in RECIPES if re.search(pattern, op)]
    with open(path, "wb") as stream:
        for batch in itertools.count():
            if not (child := os.fork()):
                try:
                    with np.errstate(all="ignore"):
                        write_batch(stream, ops, np.random.default_rng([int(seed), batch]))
                except BrokenPipeError:
                    os._exit(1)
                os._exit(0)
            if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) > 0:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
