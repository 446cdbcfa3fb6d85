"""Builds small models in TensorFlow, and records their files with the results that TensorFlow computes.

Run it where TensorFlow is installed. It writes tests/frontends/recorded/models.npz, in which `NAME/case` is JSON with
the arguments for `tfc.load`, `NAME/files/...` are the model's files, and `NAME/RUN/inK` and `outK` are its calls.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1
OUTPUT = Path(__file__).parents[1] / "frontends" / "recorded" / "models.npz"
RANDOM = np.random.default_rng(0)
ARRAYS = {}


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def feeds(smallest=1):
    return [(normal(4, 2), np.int32(3)), (normal(1, 2), np.int32(smallest)), (-abs(normal(3, 2)), np.int32(2))]


def keep(name, folder, case, calls):
    ARRAYS[f"{name}/case"] = np.array(json.dumps(case))
    for file in filter(Path.is_file, folder.rglob("*")):
        ARRAYS[f"{name}/files/{file.relative_to(folder)}"] = np.frombuffer(file.read_bytes(), np.uint8)
    for run, (inputs, outputs) in enumerate(calls):
        ARRAYS.update({f"{name}/{run}/in{k}": np.asarray(array) for k, array in enumerate(inputs)})
        ARRAYS.update({f"{name}/{run}/out{k}": np.asarray(array) for k, array in enumerate(outputs)})


def graph(*versions, smallest=1, save=None):
    """Records `build(x, n)`, which gives outputs and nodes to run, in each version of control flow and variables."""

    def record(build):
        for version in versions:
            (v1.enable_control_flow_v2 if version == 2 else v1.disable_control_flow_v2)()
            with tf.Graph().as_default(), tempfile.TemporaryDirectory() as scratch:
                v1.get_variable_scope().set_use_resource(version == 2)
                x, n = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.int32, [], "n")
                built, folder = tf.nest.flatten(build(x, n)), Path(scratch)
                targets = [item for item in built if isinstance(item, tf.Operation)]
                outputs = [tf.convert_to_tensor(item) for item in built if not isinstance(item, tf.Operation)]
                case = {"path": "graph.pb", "inputs": ["x", "n"], "outputs": [output.name for output in outputs]}
                case["targets"] = [target.name for target in targets]
                init = v1.global_variables_initializer()
                (folder / "graph.pb").write_bytes(v1.get_default_graph().as_graph_def().SerializeToString())
                config = v1.ConfigProto(inter_op_parallelism_threads=1)
                config.graph_options.rewrite_options.disable_meta_optimizer = True
                with v1.Session(config=config) as session:
                    session.run(init)
                    case |= save(session, folder) if save else {"init": [init.name]}
                    calls = [
                        (fed, session.run([outputs, targets], dict(zip((x, n), fed)))[0]) for fed in feeds(smallest)
                    ]
                keep(f"{build.__name__}_v{version}", folder, case, calls)
        v1.enable_control_flow_v2()

    return record


def times(count, step, start, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (0, start), **options)[1]


def variable(name, *shape, **options):
    return v1.get_variable(name, shape, initializer=v1.random_uniform_initializer(0.5, 1, seed=1), **options)


def fixed_variable(name, *shape):
    return v1.get_variable(name, initializer=abs(normal(*shape)) + 0.5)


@graph(1, 2, smallest=0)
def nested_loops_and_branches(x, n):
    def inner(j, y):
        return tf.cond(
            tf.reduce_sum(y) > 0, lambda: tf.sin(y) - 1, lambda: tf.cond(j > 0, lambda: y * x, lambda: y + 2)
        )

    y = times(n, lambda i, y: times(i + 1, inner, y, shape_invariants=(tf.TensorShape([]), x.shape)), x)
    return y, tf.gradients(y, x)


@graph(1, 2)
def arrays_made_inside_a_loop(x, n):
    y = times(n, lambda i, y: tf.scan(lambda total, row: tf.tanh(total * row + 1), y), x)
    return y, tf.gradients(y, x)


@graph(1, 2)
def ragged_arrays_made_inside_a_loop(x, n):
    def step(i, total):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 2])
        array = times(i + 2, lambda j, array: array.write(j, tf.tile(x, [j + 1, 1]) * total), array)
        return tf.reduce_sum(tf.sin(array.read(i)))

    y = times(n, step, 1.0)
    return y, tf.gradients(y, x)


@graph(1, 2)
def array_in_a_branch_in_a_loop(x, n):
    def step(i, y):
        return tf.cond(i % 2 < 1, lambda: tf.map_fn(lambda row: tf.sin(row) * row, y), lambda: y + x)

    y = times(n, step, x)
    return y, tf.gradients(y, x)


@graph(1, 2)
def branch_on_a_constant_in_a_loop(x, n):
    phase = v1.placeholder_with_default(False, [])
    y = times(n, lambda i, y: tf.cond(phase, lambda: tf.exp(y) * y, lambda: tf.concat([y, x * y], -1)[:, 1:3]), x)
    return y, tf.gradients(y, x)


@graph(1, 2)
def branches_on_one_predicate(x, n):
    flag, y = n > 2, x
    for _ in range(3):
        y = tf.cond(flag, lambda y=y: tf.tanh(y) * y, lambda y=y: times(n, lambda i, z: tf.sin(z), y)) + x
    return y, tf.gradients(y, x)


@graph(1, 2)
def split_concat_gather_and_scatter(x, n):
    rows = tf.shape(x)[0]
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(tf.concat([x, x * x], 0), [rows - 1, rows + 1])
    order = tf.range(rows - 1, -1, -1)
    turned = tf.TensorArray(tf.float32, rows, clear_after_read=False).scatter(order, x)
    ys = [tf.sin(pieces.concat()), turned.gather(order[:1]) * 2, turned.stack() * x]
    return ys, tf.gradients(ys, x)


@graph(1, 2)
def read_before_the_first_write(x, n):
    def step(i, array):
        return array.write(i, tf.cond(i > 0, lambda: array.read(i - 1) * x, lambda: x))

    return times(n, step, tf.TensorArray(tf.float32, n, clear_after_read=False)).stack()


@graph(1, 2, smallest=0)
def carry_that_starts_empty(x, n):
    def step(i, rows):
        return tf.concat([rows, tf.cond(i > 0, lambda: rows[-1] * 2, lambda: x[0])[None]], 0)

    return times(n, step, tf.zeros([0, 2]), shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 2])))


@graph(1, 2, smallest=0)
def carry_that_broadcasts(x, n):
    y = times(n, lambda i, y: y * tf.ones([n, 1])[: tf.where(tf.shape(x)[0] > 1, 1, n)] + x, x)
    return y, tf.gradients(y, x)


@graph(2)
def second_order_through_lists_and_optionals(x, n):
    y = tf.scan(lambda total, row: tf.cond(row[0] > 0, lambda: tf.sin(total) * row, lambda: total * total + row), x)
    slope = tf.gradients(y * y, x)[0]
    return slope, tf.gradients(slope * slope, x)


@graph(2)
def second_order_through_nested_loops(x, n):
    y = times(n, lambda i, y: times(i + 1, lambda j, z: tf.sin(z) * x, y), x)
    slope = tf.gradients(y, x)[0]
    return slope, tf.gradients(slope * slope, x)


@graph(2)
def second_order_through_nested_branches(x, n):
    def step(i, y):
        def inner():
            return tf.cond(i > 0, lambda: tf.sin(y) * tf.reduce_mean(y, 0), lambda: times(2, lambda j, z: z * x, y))

        return tf.switch_case(i, [inner, inner, lambda: tf.tanh(y * x)])

    slope = tf.gradients(times(n, step, x), x)[0]
    return slope, tf.gradients(slope * slope, x)


@graph(2)
def optional_from_either_branch(x, n):
    some, none = tf.experimental.Optional.from_value, tf.experimental.Optional.empty(tf.TensorSpec([None, 2]))
    either, maybe = tf.cond(n > 1, lambda: (some(x * 2), some(x)), lambda: (some(x[:1]), none))
    return either.get_value(), maybe.has_value()


@graph(1, 2, smallest=7)
def cases(x, n):
    branches = [lambda k=k: x * k + tf.sin(x) for k in range(4)]
    y = tf.switch_case(n, branches) + tf.case([(tf.equal(n, k), f) for k, f in enumerate(branches)], lambda: -x)
    return y, tf.gradients(y, x)


@graph(1)
def merges_of_loose_switches(x, n):
    small, large = tf.raw_ops.Switch(data=x, pred=n > 1)
    _, odd = tf.raw_ops.Switch(data=x * 3, pred=tf.equal(n, 3))
    even, _ = tf.raw_ops.Switch(data=x * 5, pred=tf.equal(n, 3))
    return tuple(tf.raw_ops.Merge(inputs=[small * 2, large + odd, large - even]))


@graph(2)
def condition_that_counts(x, n):
    calls = fixed_variable("calls")
    y = tf.while_loop(
        lambda y: calls.assign_add(1) < 2 * tf.cast(n, tf.float32) + 3,
        lambda y: [y * calls],
        [x],
        parallel_iterations=1,
    )
    with tf.control_dependencies(tf.nest.flatten(y)):
        return y, calls.read_value()


@graph(1, 2)
def assignment_in_a_branch(x, n):
    total = fixed_variable("total", 2)
    y = tf.cond(n > 1, lambda: tf.identity(v1.assign_add(total, x[0])), lambda: x[0])
    with tf.control_dependencies([y]):
        return y * 1, total.read_value() * 1


@graph(1, 2)
def scatters(x, n):
    tables = [fixed_variable(f"table{k}", 4, 2) for k in range(7)]
    updates = (v1.scatter_update, v1.scatter_sub, v1.scatter_mul, v1.scatter_div, v1.scatter_max)
    results = [update(table, [n, 0], tf.stack([x[0], x[-1]])) for update, table in zip(updates, tables)]
    results += [v1.scatter_nd_add(tables[5], [[n, 1], [n, 1]], x[0]), tables[6][1:, 0].assign(x[0, 0] + tf.zeros(3))]
    return [tf.identity(result) * 1 for result in results]


@graph(1, 2)
def optimisers(x, n):
    train = v1.train
    makers = [
        *(train.GradientDescentOptimizer(0.1), train.MomentumOptimizer(0.1, 0.9, use_nesterov=True)),
        *(train.MomentumOptimizer(0.1, 0.9), train.AdagradOptimizer(0.1), train.AdadeltaOptimizer(0.5, epsilon=0.01)),
        *(train.RMSPropOptimizer(0.1, momentum=0.5), train.RMSPropOptimizer(0.1, centered=True)),
        *(train.AdamOptimizer(0.1), train.FtrlOptimizer(0.1, l1_regularization_strength=0.1)),
    ]
    built = []
    for k, optimiser in enumerate(makers):
        dense, table = fixed_variable(f"dense{k}", 2), fixed_variable(f"table{k}", 4, 2)
        loss = tf.reduce_sum(tf.square(x * dense - 1)) + tf.reduce_sum(tf.gather(table, [n, 1, n]) ** 2)
        with tf.control_dependencies([loss]):
            built += [loss, tf.group(optimiser.minimize(loss, var_list=[dense, table]))]
    return built


def saving(as_text=False, **options):
    def save(session, folder):
        (folder / "graph.pb").unlink()
        (folder / "weights").mkdir()
        saver = v1.train.Saver(save_relative_paths=True, **options)
        saver.save(session, str(folder / "weights" / "model"), global_step=3, write_meta_graph=False)
        saver.export_meta_graph(str(folder / "model.meta"), as_text=as_text, strip_default_attrs=True)
        return {"path": "model.meta", "checkpoint": "weights"}

    return save


@graph(1, 2, save=saving(sharded=True))
def partitioned_checkpoint(x, n):
    return x @ tf.concat(list(variable("w", 2, 150, partitioner=v1.fixed_size_partitioner(2, axis=1))), 1)


@graph(1, save=saving(as_text=True, write_version=1))
def single_file_checkpoint(x, n):
    return x @ variable("w", 2, 3) + variable("b")


def save_renamed(session, folder):
    return saving(var_list=dict(zip("ba", v1.global_variables())))(session, folder)


@graph(1, save=save_renamed)
def checkpoint_with_other_names(x, n):
    return x * variable("a", 2) + 2 * v1.get_variable("b", [2])


class Accumulator(tf.Module):
    def __init__(self):
        self.weights, self.calls = tf.Variable(normal(2, 2), name="kernel"), tf.Variable(0, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32), tf.TensorSpec([None, 2])])
    def step(self, n, x):
        self.calls.assign_add(1)
        kept = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for row in x:
            if row[0] > 1.2:
                continue
            kept = kept.write(kept.size(), tf.linalg.matvec(self.weights, row))
            if kept.size() >= n:
                break
        return {"calls": self.calls + 0, "kept": kept.write(kept.size(), x[0]).stack()}


def record_saved_model():
    with tempfile.TemporaryDirectory() as scratch:
        model = Accumulator()
        tf.saved_model.save(model, f"{scratch}/saved", signatures=model.step)
        calls = [((n, x), list(model.step(n, x).values())) for x, n in feeds()]
        keep("saved_model", Path(scratch), {"path": "saved"}, calls)


def record_lowered_function():
    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x"), tf.TensorSpec([], tf.int32, name="n")])
    def function(x, n):
        return times(n, lambda i, y: tf.switch_case(i, [lambda: y * x, lambda: tf.map_fn(tf.sin, y), lambda: -y]), x)

    with tempfile.TemporaryDirectory() as scratch:
        frozen = convert_variables_to_constants_v2(function.get_concrete_function(), aggressive_inlining=True)
        Path(scratch, "graph.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
        keep("lowered_function", Path(scratch), {"path": "graph.pb"}, [(fed, [function(*fed)]) for fed in feeds()])


record_saved_model()
record_lowered_function()
np.savez_compressed(OUTPUT, **ARRAYS)
