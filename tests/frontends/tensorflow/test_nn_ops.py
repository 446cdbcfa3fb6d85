"""What a recording cannot show of TensorFlow's neural-network and random ops: state, and refusals."""

import numpy as np
import pytest

import tfc


def node(name, op, *inputs, **attrs):
    listed = [f'input: "{source}"' for source in inputs]
    listed += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(listed)} }}'


def fed(name, dtype="DT_FLOAT"):
    return node(name, "Placeholder", dtype=f"type: {dtype}")


def load(folder, nodes, **options):
    (folder / "graph.pbtxt").write_text("\n".join(nodes))
    return tfc.load(folder / "graph.pbtxt", outputs=["y"], **options)


ONES = "list { i: [1, 1, 1, 1] }"
SAME = {"strides": ONES, "padding": 's: "SAME"'}


@pytest.mark.parametrize(
    ("op", "attrs", "named"),
    [
        ("Conv2D", {**SAME, "data_format": 's: "NCHW_VECT_C"'}, "data_format"),
        ("Conv2D", {**SAME, "strides": "list { i: [2, 1, 1, 1] }"}, "strides"),
        ("Conv2D", {**SAME, "padding": 's: "EXPLICIT"', "explicit_paddings": ONES}, "explicit_paddings"),
        ("_FusedConv2D", {**SAME, "fused_ops": 'list { s: "Cube" }'}, "fused_ops"),
        ("MaxPool", {**SAME, "ksize": "list { i: [1, 0, 1, 1] }"}, "ksize"),
        ("CTCLoss", {"ctc_merge_repeated": "b: false"}, "ctc_merge_repeated"),
    ],
)
def test_a_refusal_names_the_attribute(op, attrs, named, tmp_path):
    with pytest.raises(tfc.LoadError, match=named):
        load(tmp_path, [fed("x"), node("y", op, "x", "x", **attrs)], inputs={"x": "f32[2,2,2,2]"})


def test_a_fused_product_runs_its_steps_in_order(tmp_path):
    fused = node("y", "_FusedMatMul", "x", "x", "b", fused_ops='list { s: ["BiasAdd", "Relu"] }')
    program = tfc.compile(
        load(tmp_path, [fed("x"), fed("b"), fused], inputs={"x": "f32[2,2]", "b": "f32[2]"}), backend="numpy"
    )
    np.testing.assert_array_equal(program(np.float32([[1, 2], [3, 4]]), np.float32([-8, 1])), [[0, 11], [7, 23]])


@pytest.mark.parametrize("op", ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"])
def test_draws_are_new_on_each_call_and_alike_on_both_backends(op, tmp_path):
    nodes = [fed("shape", "DT_INT32"), node("y", op, "shape", dtype="type: DT_FLOAT")]
    module = load(tmp_path, nodes, inputs={"shape": "i32[2]"})
    programs = [tfc.compile(module, backend=backend, seed=7) for backend in ("numpy", "llvm")]
    reference, native = ([program(np.int32([5, 3])) for _ in range(2)] for program in programs)
    np.testing.assert_allclose(native, reference, atol=1e-6)
    assert len(np.unique(reference)) == 30


def test_a_function_used_as_an_op_gives_its_results_by_name(tmp_path):
    """TensorFlow's dense CTC loss calls its loop bodies in this way."""
    library = """library {
      function {
        signature { name: "Inner" input_arg { name: "x" } output_arg { name: "same" } output_arg { name: "minus" } }
        node_def { name: "neg" op: "Neg" input: "x" }
        ret { key: "same" value: "x" } ret { key: "minus" value: "neg:y:0" }
      }
      function {
        signature { name: "Outer" input_arg { name: "x" } output_arg { name: "y" } }
        node_def { name: "call" op: "Inner" input: "x" }
        ret { key: "y" value: "call:minus:0" }
      }
    }"""
    module = load(tmp_path, [fed("x"), node("y", "Outer", "x"), library], inputs={"x": "f32"})
    assert tfc.compile(module, backend="numpy")(np.float32(3)) == -3
