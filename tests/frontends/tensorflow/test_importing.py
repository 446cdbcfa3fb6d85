import numpy as np
import pytest
from support import recorded_models
from support.graphs import callee, const, function, library, loop, node, placeholder, text, variable, write

import tfc
from tfc.frontends.tensorflow import summarise_model

X = placeholder("x")
DOUBLING = (X, const("ten", 10.0), loop("f", "x", "ten", node("f/next", "Add", "f/now", "f/now")))
COUNTER = (
    variable("count"),
    const("one", 1.0),
    node("init", "Assign", "count", "one"),
    node("read", "Identity", "count"),
    node("step", "AssignAdd", "count", "one"),
)


def compiled(path, **options):
    return tfc.compile(tfc.load(path, **options), backend="numpy")


def op_names(module):
    return [op.name for op in module.entry().body.walk()]


def test_works_out_inputs_and_outputs(tmp_path):
    chores = (placeholder("unused"), text("tag", "t"), node("summary", "ScalarSummary", "tag", "f/exit"))
    main = tfc.load(write(tmp_path, *DOUBLING, *chores)).entry()
    assert (main.argument_names, main.result_names) == (("x",), ("f/exit",))


def test_what_a_layer_leaves_over_is_no_output(tmp_path):
    nodes = node("layer/y", "Neg", "f/exit"), node("layer/spare", "Neg", "x"), node("logits", "Neg", "layer/y")
    training = node("gradients/g", "Neg", "logits"), variable("v"), node("train", "Assign", "v", "gradients/g")
    assert tfc.load(write(tmp_path, *DOUBLING, *nodes, *training)).entry().result_names == ("logits",)


def test_a_loop_captures_what_it_does_not_change(tmp_path):
    (loop_op,) = [op for op in tfc.load(write(tmp_path, *DOUBLING)).entry().body.ops if op.regions]
    assert len(loop_op.results) == 1
    assert [op.location.node for op in loop_op.regions[1].ops] == ["f/next"]


def test_loops_nest_deeply(tmp_path):
    body = node("f30/next", "Add", "f30/now", "f30/now")
    for depth in range(30, 0, -1):
        outer = f"f{depth - 1}"
        body = loop(f"f{depth}", f"{outer}/now", f"{outer}/limit", body) + node(
            f"{outer}/next", "Identity", f"f{depth}/exit"
        )
    path = write(tmp_path, X, const("ten", 10.0), loop("f0", "x", "ten", body))
    assert compiled(path, outputs=["f0/exit"])(3) == 12


def test_a_long_chain_needs_no_recursion(tmp_path):
    chain = [node(f"n{k + 1}", "Identity", f"n{k}") for k in range(3000)]
    assert compiled(write(tmp_path, *reversed(chain), placeholder("n0")))(2) == 2


def test_a_tensor_in_the_middle_can_be_fed(tmp_path):
    nodes = placeholder("x", [-1, 3]), node("t", "Square", "x"), node("y", "Neg", "t")
    assert "(t: f32[?,3])" in repr(tfc.load(write(tmp_path, *nodes), inputs=["t"]))


def test_constants_freeze_placeholders(tmp_path):
    path = write(tmp_path, X, placeholder("w", None), node("y", "Mul", "x", "w"))
    weights = np.array([1.0, 2.0])
    program = compiled(path, constants={"w": weights})
    weights[:] = 0
    np.testing.assert_array_equal(program(3), np.float32([3, 6]), strict=True)


@pytest.mark.parametrize(("shape", "value"), [((), 2**32), ((), np.float64(2**32)), (None, 2.0**32)])
def test_a_constant_in_the_middle_takes_the_type_of_its_tensor(tmp_path, shape, value):
    nodes = placeholder("x", shape), node("h", "Neg", "x", T="type: DT_FLOAT"), node("y", "Square", "h")
    program = compiled(write(tmp_path, *nodes), constants={"h": value})
    np.testing.assert_array_equal(program(), np.float32(2**64), strict=True)


def test_a_constant_of_an_unknown_type_must_bring_its_own(tmp_path):
    path = write(tmp_path, node("h", "Frobnicate"), node("y", "Square", "h"))
    assert compiled(path, constants={"h": np.float32(3)})() == 9
    with pytest.raises(tfc.LoadError, match="give a NumPy value"):
        tfc.load(path, constants={"h": 3})


@pytest.mark.parametrize("op", ["PlaceholderWithDefault", "Identity"])
def test_an_input_of_the_signature_that_matters_is_never_ignored(tmp_path, op):
    nodes = X, const("one", 1.0), node("scale", op, "one"), node("y", "Mul", "x", "scale")
    ends = (("inputs", "x"), ("inputs", "scale"), ("outputs", "y"))
    listed = " ".join(f'{role} {{ key: "{name}" value {{ name: "{name}" dtype: DT_FLOAT }} }}' for role, name in ends)
    graph = write(tmp_path, *nodes).read_text()
    (tmp_path / "model.meta").write_text(f'graph_def {{ {graph} }} signature_def {{ key: "s" value {{ {listed} }} }}')
    with pytest.raises(tfc.ArgumentError, match="'scale'"):
        compiled(tmp_path / "model.meta", inputs=["x"])(x=2, scale=5)


def held(name, container, value):
    attrs = {"shared_name": 's: "w"', "container": f's: "{container}"', "dtype": "type: DT_FLOAT"}
    start = const(f"{name}/start", value) + node(f"{name}/init", "AssignVariableOp", name, f"{name}/start")
    return node(name, "VarHandleOp", **attrs) + start + node(f"{name}/read", "ReadVariableOp", name)


def test_containers_keep_variables_of_one_name_apart(tmp_path):
    nodes = held("a", "", 1.0), held("b", "other", 2.0), node("y", "Sub", "a/read", "b/read")
    program = compiled(write(tmp_path, *nodes), outputs=["y"], init=["a/init", "b/init"])
    assert (program(), sorted(program.variables)) == (-1, ["w", "w@other"])
    assert list(compiled(write(tmp_path, nodes[1]), outputs=["b/read"], init=["b/init"]).variables) == ["w"]


def test_containers_keep_tables_of_one_name_apart(tmp_path):
    def table(name, value):
        made = node(name, "HashTableV2", shared_name='s: "t"', container=f's: "{name}"') + const(f"{name}/v", [value])
        filled = node(f"{name}/fill", "LookupTableImportV2", name, "keys", f"{name}/v")
        return made + filled + node(f"{name}/y", "LookupTableFindV2", name, "keys", "zero")

    path = write(tmp_path, const("keys", [3]), const("zero", 0), table("a", 1), table("b", 2))
    assert compiled(path, outputs=["a/y", "b/y"])() == ([1], [2])


RULE = {"_gradient_op_type": 's: "Rule"'}
FLOATS = {"element_dtype": "type: DT_FLOAT"}


def through_a_list(made, stacked):
    into = node("list", "TensorListFromTensor", "row", "any", **FLOATS, **made)
    out = node("rows", "TensorListStack", "list", "any", **FLOATS, **stacked)
    return const("any", -1), node("row", "Pack", "x"), into, out, node("y", "Squeeze", "rows")


def in_a_loop(op):
    marked = f'op: "{op}" attr {{ key: "_gradient_op_type" value {{ s: "Rule" }} }}'
    return *(part.replace(f'op: "{op}"', marked) for part in DOUBLING[1:]), node("y", "Identity", "f/exit")


@pytest.mark.parametrize(
    ("nodes", "wrt"),
    [
        ([node("r", "ReadVariableOp", "a", **RULE), node("y", "Mul", "r", "x")], "w"),
        ([const("i", 0), node("r", "ResourceGather", "a", "i", **RULE), node("y", "Mul", "r", "x")], "w"),
        ([node("h", "Identity", "a", **RULE), node("r", "ReadVariableOp", "h"), node("y", "Mul", "r", "x")], "w"),
        (through_a_list(RULE, {}), "x"),
        (through_a_list({}, RULE), "x"),
        *((in_a_loop(op), "x") for op in ("Enter", "Merge", "NextIteration", "Exit")),
    ],
)
def test_no_override_of_a_gradient_is_dropped(tmp_path, nodes, wrt):
    path, options = write(tmp_path, X, held("a", "", [2.0]), *nodes), {"outputs": ["y"], "init": ["a/init"]}
    assert compiled(path, **options)(3) == compiled(path, **options, ignore_custom_gradients=True)(3)
    with pytest.raises(tfc.GradientError, match="custom gradient 'Rule'"):
        tfc.compile(tfc.grad(tfc.load(path, **options), wrt=[wrt]), "numpy")


@pytest.mark.parametrize(
    ("y", "reason"),
    [
        (node("y", "SegmentSum", "x", "ids"), "in order"),
        (node("y", "SparseSegmentMean", "x", "ids", "ids"), "in order"),
        (const("range", [0.0, 1.0]) + const("n", 2) + node("y", "HistogramFixedWidth", "x", "range", "n"), "NaN"),
        (const("range", [1.0, 1.0]) + const("n", 2) + node("y", "HistogramFixedWidth", "x", "range", "n"), "rising"),
        (node("y", "FakeQuantWithMinMaxArgs", "x", min="f: 1", max="f: 1"), "less than 'max'"),
    ],
)
def test_what_tensorflow_rejects_is_an_error(tmp_path, y, reason):
    path = write(tmp_path, placeholder("x", [-1]), placeholder("ids", [-1], "DT_INT32"), y)
    with pytest.raises(tfc.Error, match=reason):
        compiled(path, inputs=["x", "ids"], outputs=["y"])([1, np.nan, 3], [1, 0, 1])


def test_a_constant_predicate_imports_one_branch(tmp_path):
    branches = node("s", "Switch", "x", "p"), node("a", "Frobnicate", "s:1"), node("b", "Neg", "s")
    module = tfc.load(write(tmp_path, X, const("p", False), *branches, node("y", "Merge", "a", "b")))
    assert "scf.if" not in op_names(module)
    assert tfc.compile(module, backend="numpy")(2) == -2


def test_a_dead_output_fails_when_it_is_dead(tmp_path):
    nodes = X, placeholder("p", dtype="DT_BOOL"), node("s", "Switch", "x", "p"), node("y", "Neg", "s:1")
    program = compiled(write(tmp_path, *nodes), outputs=["y"])
    assert program(1, True) == -1
    with pytest.raises(tfc.Error, match="branch that computes it is not taken"):
        program(1, False)


def test_a_call_imports_only_the_results_that_are_used(tmp_path):
    both = function("f", ["a", "b"], ["n:y:0", "u:out:0"], node("n", "Neg", "a"), node("u", "Frobnicate", "b"))
    path = write(tmp_path, X, placeholder("z"), node("y", "PartitionedCall", "x", "z", f=callee("f")), library(both))
    assert compiled(path, outputs=["y"])(2) == -2


def test_reads_come_before_unordered_writes(tmp_path):
    nodes = node("before", "Neg", "read"), node("after", "Neg", "read", "^step")
    program = compiled(write(tmp_path, *COUNTER, *nodes), outputs=["after", "before"], init=["init"])
    assert [program(), program()] == [(-2, -1), (-3, -2)]


def test_trained_variables_survive_the_text_form(tmp_path):
    module = tfc.load(write(tmp_path, *COUNTER), outputs=["step"], init=["init"])
    program = tfc.compile(tfc.parse(str(module)), backend="numpy")
    program.variables["count"] = 5
    assert program() == 6 == program.variables["count"]


def test_initialisers_of_unused_variables_are_skipped(tmp_path):
    other = variable("other"), node("u", "Frobnicate"), node("set", "Assign", "other", "u")
    path = write(tmp_path, *COUNTER, *other, node("all", "NoOp", "^init", "^set"))
    assert compiled(path, outputs=["read"], init=["all"])() == 1


def test_each_trip_and_each_call_draws_anew(tmp_path):
    body = const("f/shape", np.zeros(0, int), "^f/now"), node("f/u", "RandomUniform", "f/shape", dtype="type: DT_FLOAT")
    path = write(tmp_path, X, const("ten", 10.0), loop("f", "x", "ten", *body, node("f/next", "Add", "f/now", "f/u")))
    program = compiled(path)
    first, second = program(0), program(0)
    assert first != second
    assert compiled(path)(0) == first
    assert not tfc.load(write(tmp_path, *DOUBLING)).variables


def test_an_assertion_keeps_its_message(tmp_path):
    check = const("zero", 0), node("ok", "Greater", "n", "zero"), text("m", "n is not positive:")
    nodes = *check, node("check", "Assert", "ok", "m", "n"), node("y", "Identity", "n", "^check")
    with pytest.raises(tfc.Error, match=r"check.*n is not positive: -4"):
        compiled(write(tmp_path, placeholder("n", dtype="DT_INT32"), *nodes))(-4)


def test_a_repeated_constant_takes_no_memory(tmp_path):
    module = tfc.load(write(tmp_path, const("huge", 1.5, shape=[2**24, 2**24])), outputs=["huge"])
    assert len(str(module)) < 1000


def test_a_short_list_of_values_repeats_its_last(tmp_path):
    assert compiled(write(tmp_path, const("c", [1, 2], shape=[4])), outputs=["c"])().tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize("name", ["graph.pbtxt", "GRAPH.PBTXT", "graph.pb"])
def test_text_as_people_save_it(tmp_path, name):
    saved = "\ufeff# doubles\n\n" + write(tmp_path, *DOUBLING).read_text().replace(" op:", "\n\top:") + "novel { a: 1 }"
    (tmp_path / name).write_bytes(saved.replace("\n", "\r\n").encode())
    assert compiled(tmp_path / name)(3) == 12


def test_a_checkpoint_may_be_named_in_three_ways(tmp_path):
    case = recorded_models.unpack("checkpoint_with_other_names_v1", tmp_path)
    (arguments, (expected,)), *_ = recorded_models.calls("checkpoint_with_other_names_v1")
    for name in ("weights", "weights/model-3", "weights/model-3.index"):
        np.testing.assert_allclose(compiled(**case | {"checkpoint": tmp_path / name})(*arguments), expected, rtol=1e-6)


def test_a_model_that_cannot_be_imported_is_summarised(tmp_path):
    nodes = placeholder("x", None), const("w", 0.0, shape=[8, 4]), node("y", "Frobnicate", "x", "w")
    summary = summarise_model(write(tmp_path, *nodes))
    assert summary["inputs"] == [{"name": "x", "type": "f32[...]"}]
    assert summary["likely outputs"] == [{"name": "y"}]
    assert summary["unsupported ops"] == [{"op": "Frobnicate", "count": 1, "node": "y"}]
    assert summary["weights"] == [{"name": "w", "type": "f32[8,4]", "bytes": 128}]


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_an_empty_list_is_stacked_only_if_its_element_shape_is_known(tmp_path, backend):
    def stacked(shape):
        floats = {"element_dtype": "type: DT_FLOAT"}
        test = function("test", ["x", "a", "b", "list", "n"], ["less:z:0"], node("less", "Less", "x", "n"))
        step = function(
            "step",
            ["x", "a", "b", "list", "n"],
            ["later:z:0", "sum:z:0", "b", "longer:output_handle:0", "n"],
            const("one", 1.0),
            node("later", "AddV2", "x", "one:output:0"),
            node("sum", "AddV2", "a", "b"),
            node("longer", "TensorListPushBack", "list", "sum:z:0", **floats),
        )
        nodes = (
            *(const("zero", 0.0), const("any", -1), const("partial", [-1]), node("whole", "Shape", "a")),
            *(placeholder("a", [-1]), placeholder("b", [-1]), placeholder("n")),
            node("list", "EmptyTensorList", shape, "any", **floats),
            node("loop", "While", "zero", "a", "b", "list", "n", cond=callee("test"), body=callee("step")),
            node("y", "TensorListStack", "loop:3", "any", **floats),
        )
        module = tfc.load(write(tmp_path, *nodes, library(test, step)), inputs=["a", "b", "n"], outputs=["y"])
        return tfc.compile(module, backend)

    partial, whole = stacked("partial"), stacked("whole")
    for other in ([1, 2], [1]):
        assert partial([0, 0], other, 3).shape == (3, 2)
        assert whole([0, 0], other, 0).shape == (0, 2)
        with pytest.raises(tfc.RunError, match="not fully defined"):
            partial([0, 0], other, 0)
