"""Records SavedModels and checkpoints with custom gradients, tables and copies of a model. It needs TensorFlow.

It writes tests/frontends/recorded/saved_models.npz, in which `NAME/files/...` are a case's files, and its other
arrays are what TensorFlow computed.
"""

import contextlib
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function

v1 = tf.compat.v1
OUTPUT = Path(__file__).parents[1] / "frontends" / "recorded" / "saved_models.npz"
X = np.float32([[0.3, -1.2], [1.6, 0.7], [-0.4, 0.1]])
IDS = np.int64([[5, 0], [2, -7], [9, 2**40]])
ROWS = tf.TensorSpec([None, 2], name="x")
ARRAYS = {}


def case(build):
    """Runs `build()` in an empty folder, and keeps the files that it writes and the arrays that it returns."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        arrays = {key: np.asarray(array) for key, array in (build() or {}).items()}
        for file in filter(Path.is_file, Path().rglob("*")):
            if file.name != "fingerprint.pb":
                arrays[f"files/{file}"] = np.frombuffer(file.read_bytes(), np.uint8)
    ARRAYS.update({f"{build.__name__}/{key}": array for key, array in arrays.items()})


def save(module, serve, *specs, folder="model"):
    module.serve = tf.function(serve, input_signature=specs or [ROWS], autograph=False)
    tf.saved_model.save(module, folder, signatures=module.serve)


@tf.custom_gradient
def straight_through(x):
    return tf.round(x), lambda dy: dy


def overridden(x, rule):
    with v1.get_default_graph().gradient_override_map({"Floor": rule}):
        return tf.floor(x)


@tf.RegisterGradient("Triple")
def triple(op, dy):
    return 3 * dy


@case
def custom_gradients():
    module = tf.Module()
    module.w, module.only_in_rule = tf.Variable([1.0, 2.0], name="w"), tf.Variable([3.0, 4.0])

    def serve(x):
        outer = tf.sin(x)

        @tf.custom_gradient
        def weighted(x):
            unused = tf.function(tf.exp)(x)
            return tf.round(x) * module.w, lambda dy, variables: (
                dy * unused * module.only_in_rule,
                [tf.reduce_sum(dy * x, 0)],
            )

        @tf.custom_gradient
        def paired(a, count, b):
            return (a * b, count + 1, a + b), lambda first, _, third: (first * outer + third, None, None)

        def trip(count, y):
            product, count, total = paired(y, count, x)
            return count, product + total

        return {
            "rounded": straight_through(x) * x,
            "weighted": weighted(x) ** 2,
            "looped": tf.while_loop(lambda count, y: count < tf.shape(x)[0], trip, (0, x))[1],
            "branched": tf.cond(x[0, 0] > 0, lambda: paired(x, 0, x)[0], lambda: x),
            "identity": overridden(x, "Identity") * x,
            "registered": overridden(x, "Triple") * x,
            "swish": tf.nn.silu(x),
            "recomputed": tf.recompute_grad(lambda x: tf.tanh(x) * x)(x),
            "passed": tf.grad_pass_through(tf.sign)(x) * x,
        }

    save(module, serve)
    with tf.Graph().as_default(), v1.Session() as session:
        module = tf.Module()
        module.w, module.only_in_rule = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0])
        outputs = serve(x := tf.constant(X))
        slopes = {f"d_{name}": tf.gradients(y, x)[0] for name, y in outputs.items()}
        slopes["d_w"] = tf.gradients(outputs["weighted"], module.w)[0]
        slopes["dd_swish"] = tf.gradients(slopes["d_swish"], x)[0]
        session.run(v1.global_variables_initializer())
        return {"x": X, **session.run(outputs | slopes)}


@case
def rules_in_a_graph():
    @function.Defun(tf.float32, tf.float32)
    def rule(x, dy):
        return dy * tf.cos(x)

    @function.Defun(tf.float32, grad_func=rule)
    def stepped(x):
        return tf.floor(x)

    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        made = {"rounded": straight_through(x), "registered": overridden(x, "Triple"), "defun": stepped(x)}
        made |= {"passed": overridden(x, "Identity"), "stopped": overridden(x, "StopGradient")}
        made["aside"] = straight_through(v1.placeholder(tf.float32, [], "other"))
        outputs = {name: tf.multiply(y, x, name) for name, y in made.items()}
        Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        slopes = {f"d_{name}": tf.gradients(y, x)[0] for name, y in outputs.items()}
        return {"x": X, **session.run(outputs | slopes, {x: X, "other:0": 2.2})}


class Net(tf.Module):
    """Its variables have no names, and two have one shape."""

    def __init__(self, seed):
        values = np.random.default_rng(seed).standard_normal([3, 2]).astype(np.float32)
        self.layers = [tf.Module(), tf.Module()]
        self.layers[0].scale, self.layers[1].scale, self.shift = map(tf.Variable, values)

    def __call__(self, x):
        return tf.tanh(x * self.layers[0].scale) * self.layers[1].scale + self.shift


@case
def object_checkpoints():
    exported, trained, target, wrapper = Net(0), Net(1), Net(2), tf.Module()
    wrapper.net = Net(0)
    save(exported, lambda x: exported(x))
    save(wrapper, lambda x: wrapper.net(x), folder="wrapped")
    tf.train.Checkpoint(trained).write("root")
    tf.train.Checkpoint(step=tf.Variable([0.0, 0.0]), model=trained).write("nested")
    tf.train.Checkpoint(model=trained, target=target).write("twins")
    tf.train.Checkpoint(model=trained, target=Net(1)).write("equal")
    tf.train.Checkpoint(trained, average=target).write("averaged")
    return {"x": X, "trained": trained(X), "target": target(X)}


@case
def keras_checkpoints():
    keras.utils.set_random_seed(0)
    exported = keras.Sequential([keras.Input([2]), keras.layers.Dense(2), keras.layers.Dense(2)])
    exported.export("model", verbose=False)
    trained, target = keras.models.clone_model(exported), keras.models.clone_model(exported)
    tf.train.Checkpoint(model=trained).write("nested")
    tf.train.Checkpoint(model=trained, target=target).write("twins")
    return {"x": X, "trained": trained(X), "target": target(X)}


def holding(**parts):
    module = tf.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def line(scale, shift, names=(None, None)):
    return holding(scale=tf.Variable(scale, name=names[0]), shift=tf.Variable(shift, name=names[1]))


@case
def misleading_checkpoints():
    def export(module, used, folder):
        save(module, lambda x: used.scale * x + used.shift, folder=folder)

    names, rate = ("scale", "shift"), tf.Variable(0.5)
    for folder, own in {"unnamed": (None, None), "named": names}.items():
        model, pair = line(1.0, 2.0, own), holding(first=line(1.0, 2.0, own), second=line(1.0, 2.0, own))
        export(model, model, folder)
        export(pair, pair.first, f"{folder}_pair")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        model = line(3.0, 4.0)
        tf.identity(model.scale * v1.placeholder(tf.float32, [None, 2], "x") + model.shift, "y")
        Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        session.run(v1.global_variables_initializer())
        tf.train.Checkpoint(model=model).write("numbered")
    trained, other = line(3.0, 4.0, names), line(5.0, 6.0, ("other_scale", "other_shift"))
    checkpoints = {
        "rate": {"model": holding(scale=tf.Variable(3.0), rate=rate)},
        "rate_at_the_root": {"scale": tf.Variable(3.0), "rate": rate},
        "renamed_twin": {"model": other, "target": trained},
        "sibling": {"model": holding(second=trained)},
        "part": {"model": trained},
        "scattered": {"inner": holding(scale=trained.scale), "offset": trained.shift},
    }
    for name, parts in checkpoints.items():
        tf.train.Checkpoint(**parts).write(name)


@case
def numbered_layers():
    def model(first, second):
        x = keras.Input([2])
        return keras.Model(x, keras.layers.Dense(2, name=second)(keras.layers.Dense(2, name=first)(x)))

    keras.utils.set_random_seed(0)
    model("dense_1", "dense_2").export("model", verbose=False)
    same, later = model("dense_1", "dense_2"), model("dense_3", "dense_4")
    tf.train.Checkpoint(model=model("dense", "dense_1"), target=model("dense_2", "dense_3")).write("straddled")
    tf.train.Checkpoint(teacher=same, model=later).write("renumbered")
    tf.train.Checkpoint(model=same, critic=model("hidden", "score"), head=later.layers[1]).write("with_others")
    return {"x": X, "y": same(X)}


@case
def rules_that_read_variables():
    module = holding(factor=tf.Variable([1.0, 2.0], trainable=False))

    @tf.custom_gradient
    def scaled(x):
        return x * x, lambda dy: dy * module.factor

    def assigns_before(x):
        module.factor.assign([3.0, 4.0])
        return scaled(x * module.factor)

    def assigns_after(x):
        y = scaled(x)
        module.factor.assign([3.0, 4.0])
        return y

    def closes_over_an_old_value(x):
        old = tf.function(lambda: module.factor * 2)()
        module.factor.assign([3.0, 4.0])
        return tf.custom_gradient(lambda x: (x * x, lambda dy: dy * old))(x)

    def loops(x):
        def trip(count, y):
            return count + 1, scaled(y) * module.factor

        return tf.while_loop(lambda count, _: count < tf.shape(x)[0], trip, (0, x))[1]

    functions = assigns_before, assigns_after, closes_over_an_old_value, loops
    signatures = {each.__name__: tf.function(each, input_signature=[ROWS], autograph=False) for each in functions}
    tf.saved_model.save(module, "model", signatures=signatures)
    arrays = {"x": (x := tf.constant(X))}
    for each in (loops, assigns_before):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = each(x)
        arrays[f"d_{each.__name__}"] = tape.gradient(y, x)
    return arrays


@case
def old_shards():
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        y = v1.placeholder(tf.float32, [None, 2], "x")
        for device, value in enumerate(([1.5, 2.5], [-3.0, 4.0])):
            with tf.device(f"/cpu:{device}"):
                y = y * v1.Variable(value) + 1
        session.run(v1.global_variables_initializer())
        y = tf.identity(y, "y")
        v1.train.Saver(sharded=True, write_version=1, save_relative_paths=True).save(session, "./model.ckpt")
        return {"x": X, "y": session.run(y, {"x:0": X})}


@case
def integer_tables():
    module, lookup = tf.Module(), keras.layers.IntegerLookup
    options = {"plain": {}, "buckets": {"num_oov_indices": 3}, "inverse": {"invert": True}}
    options["hot"] = {"mask_token": 0, "output_mode": "multi_hot"}
    layers = {name: lookup(vocabulary=[5, 9, 2], **each) for name, each in options.items()}
    layers["adapted"] = lookup()
    layers["adapted"].adapt(np.array([2, 2, 7, 2**40]))
    module.tables = [layer.lookup_table for layer in layers.values()]
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([9, -7, 9]), np.float32([0.5, 1.5, 0.5]))
    module.floats = tf.lookup.StaticHashTable(pairs, -1)
    module.rows = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [8.0, 9.0])
    module.rows.insert(np.int64([2, 5]), X[:2])
    module.empty = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)

    def serve(ids):
        others = {name: getattr(module, name).lookup(ids) for name in ("floats", "rows", "empty")}
        return {name: layer(ids) for name, layer in layers.items()} | others | {"size": module.floats.size()}

    save(module, serve, tf.TensorSpec([None, 2], tf.int64))
    return {"ids": IDS, **module.serve(IDS)}


@case
def table_in_a_graph():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([9, 2]), np.int64([1, 0])), -1)
        y = tf.identity(table.lookup(v1.placeholder(tf.int64, [None, 2], "ids")), "y")
        session.run(v1.tables_initializer())
        Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        return {"ids": IDS, "y": session.run(y, {"ids:0": IDS})}


@case
def string_lookup():
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([2, 1])), 0)
    module.embedding = tf.Variable(X)

    def serve(words, x):
        rows = tf.gather(module.embedding, module.table.lookup(tf.strings.lower(words)))
        return {"y": straight_through(tf.multiply(rows, x, name="product")) + 1}

    save(module, serve, tf.TensorSpec([None], tf.string), ROWS)
    return {"x": X, "ids": np.int64([1, 0, 2]), **module.serve(["B", "c", "a"], X)}


@case
def unused_inputs():
    others = tf.TensorSpec([None], tf.int32), tf.TensorSpec(None), tf.TensorSpec([None], tf.string)
    save(tf.Module(), lambda x, typed, unranked, words: {"y": x * 2}, ROWS, *others)


@case
def iterator():
    with tf.Graph().as_default() as graph:
        batches = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices(X).batch(2))
        tf.multiply(batches.get_next(), 2, "y")
        Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())


np.savez_compressed(OUTPUT, **ARRAYS)
