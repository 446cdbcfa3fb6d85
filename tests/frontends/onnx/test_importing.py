"""What a user can ask of the importer, and what it says of a model that it cannot take."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from support.onnx_models import f32, model, program

import tfc
from tfc.cli import main

WEIGHTS = f32([1, 2], [3, 4])


def layers(op="Relu"):
    text = f"""g (float[N,2] x, float[N,2] spare) => (float[N,2] y) {{
      [prepare] h = {op} (x)
      [dense] z = Gemm <transB = 1> (h, w)
      y = Neg (z)
    }}"""
    return model(text, w=WEIGHTS)


def test_any_value_is_an_input_or_an_output():
    assert tfc.load(layers()).entry().argument_names == ("x", "spare")
    assert program(layers(), outputs="h")(f32([-1, 2])).tolist() == [[0, 2]]
    assert program(layers(), inputs="h")(f32([-1, 2])).tolist() == [[-3, -5]]
    assert program(layers(), inputs=["w"], constants={"x": [[1, 0]]})(2 * WEIGHTS).tolist() == [[-2, -6]]
    assert str(tfc.load(layers(), inputs={"x": "f32[B,?]"}).entry().body.results[0].type) == "f32[B,2]"


def test_a_constant_takes_the_type_of_the_value_that_it_replaces():
    found = program(simple("h = Neg (x)  y = Mul (h, h)"), inputs=[], constants={"h": [2**32, 3]})()
    assert (found.dtype, found.tolist()) == (np.float32, [2.0**64, 9])
    with pytest.raises(tfc.LoadError, match="element type of the constant 'h'"):
        tfc.load(simple("h = Unheard (x)  y = Mul (h, h)"), inputs=[], constants={"h": [2, 3]})


def test_a_gradient_by_an_initializer_survives_the_text_form():
    module = tfc.grad(tfc.parse(str(tfc.load(layers(), inputs="x"))), "y", ["w", "x"])
    _, d_w, d_x = tfc.compile(module, "numpy")(f32([5, -1], [2, 3]))
    assert (d_w.tolist(), d_x.tolist()) == ([[-7, -3], [-7, -3]], [[-4, 0], [-4, -6]])


def test_sizes_of_one_name_may_differ_and_broadcast():
    run = program(model("g (float[N,N] a, float[N,N] b) => (float[N,N] y) { y = Add (a, b) }"))
    assert run(f32([1], [2]), f32([10, 20, 30])).tolist() == [[11, 21, 31], [12, 22, 32]]


def test_a_shape_from_data_may_hold_zero_and_minus_one():
    run = program(model("g (float[A,B] x, int64[3] s) => (float[?,?,?] y) { y = Reshape (x, s) }"))
    assert run(np.ones((2, 6), np.float32), [0, -1, 2]).shape == (2, 3, 2)


def test_functions_take_attributes_and_name_their_nodes():
    source = model("""g (float[N] x, int64 at) => (float y) { [outer] y = local.Pick <slope = 0.5> (x, at) }
      <domain: "local", opset_import: ["": 21]>
      Pick <slope> (x, at) => (y) { leaky = LeakyRelu <alpha: float = @slope> (x)  [pick] y = Gather (leaky, at) }""")
    assert program(source)(f32(1, -4), -1) == -2
    with pytest.raises(tfc.RunError, match="outer/pick"):
        program(source)(f32(1, -4), 2)


def test_four_bit_weights_are_dequantised_by_blocks():
    source = model("g () => (float[1,4] y) { y = DequantizeLinear <block_size = 2> (q, s) }", s=f32([1, 10]))
    source.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [1, 4], [-8, 7, 1, -2]))
    assert program(source)().tolist() == [[-8, 7, 10, -20]]


def test_bernoulli_and_dropout_follow_their_chances():
    source = """g (float[N] p, float ratio, bool training) => (float[N] hits, float[N] y, bool[N] kept) {
      hits = Bernoulli (p)  y, kept = Dropout (p, ratio, training) }"""
    run, chances = program(model(source)), np.full(4000, 0.25, np.float32)
    hits, y, kept = run(chances, 0.75, True)
    assert abs(hits.mean() - 0.25) < 0.03 and abs(kept.mean() - 0.25) < 0.03
    np.testing.assert_array_equal(y, kept)
    np.testing.assert_array_equal(run(chances, 0.75, False)[1], chances)


def simple(body, inputs="float[2] x", **options):
    return model(f"g ({inputs}) => (float[2] y) {{ {body} }}", **options)


def calling(ops, calls=1):
    """The function F0 applies the first of the ops so many times, F1 the second, and so on."""
    text = "g (float[2] x) => (float[2] y) { y = local.F0 (x) }"
    for at, op in enumerate(ops):
        body = " ".join(f"v{call + 1} = {op} (v{call})" for call in range(calls))
        text += f'<domain: "local", opset_import: ["": 21, "local": 1]> F{at} (v0) => (v{calls}) {{ {body} }}'
    return model(text)


def chain(length):
    return [*(f"local.F{at}" for at in range(1, length)), "Neg"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (layers("Frob"), {}, r"needs 1 op .*\n  Frob, at the node 'prepare'\n.*inputs=\['h'\]"),
        (simple("a = ai.onnx.ml.Scaler (x)  y = Frob (a)"), {}, r"needs 2 ops .*\n  Frob.*\n  ai.onnx.ml.Scaler"),
        (layers(), {"outputs": "zz"}, "the output 'zz' is not in the graph; did you mean 'z'"),
        (layers(), {"inputs": "spare"}, r"needed that are not fed: \['x'\]"),
        (layers(), {"inputs": {"x": "f32[?,3]"}}, r"given as f32\[\?,3\], but the graph has it as f32\[\?,2\]"),
        (layers(), {"inputs": "x", "constants": {"x": [[1, 2]]}}, "'x' is fed twice"),
        (layers(), {"signature": "serve"}, "applies only to TensorFlow"),
        (simple("y = Neg (x)", "float[] x"), {}, "does not give the rank of the input 'x'"),
        (simple("y = Cast <to = 1> (x)", "string[2] x"), {}, "element type string"),
        (simple("e = Cast <to = 17> (x)  y = Cast <to = 1> (e)"), {}, "node 'e'.*float8e4m3fn"),
        (simple("y = Squeeze (x, a)", "float[2,1] x, int64[1] a"), {}, "freeze 'a' with constants="),
        (simple("[lost] y = Add (x, bias)"), {}, "node 'lost'.*nothing defines the value 'bias'"),
        (simple("a = Neg (y)  y = Add (x, a)"), {}, "cycle: 'a'.*'y'"),
        (simple("y = Neg (x)  y = Abs (x)"), {}, "'y' is defined twice"),
        (simple("y = Elu <beta = 1.0> (x)"), {}, "no attribute 'beta'"),
        (simple("y = Concat (x)"), {}, "'axis' is missing"),
        (simple("y = Add (x)"), {}, "input 1 is missing"),
        (simple("y = com.microsoft.Gelu <fast = 1> (x)"), {}, "'fast' is not supported"),
        (simple("y = Add (x, x)", opset=6), {}, "opset 6 is too old"),
        (simple("y = Neg (x)", opset=999), {}, "opset 999"),
        (simple("y = SequenceConstruct (x)"), {}, "'y' is a sequence"),
        (calling(["local.F0"]), {}, "may not call themselves"),
        (calling(chain(70)), {}, "more than 64 deep"),
        (calling(chain(30), 2), {}, r"the limit is 2\*\*20"),
    ],
)
def test_a_refusal(source, options, message):
    with pytest.raises(tfc.LoadError, match=message):
        tfc.load(source, **options)


def save_with_external_data(folder, location):
    source = layers()
    (stored,) = source.graph.initializer
    onnx.external_data_helper.set_external_data(stored, location, offset=4)
    stored.ClearField("raw_data")
    folder.mkdir()
    (folder / "weights.bin").write_bytes(b"skip" + WEIGHTS.tobytes())
    (folder / "model.ONNX").write_bytes(source.SerializeToString())
    return folder / "model.ONNX"


def test_external_data_is_read(tmp_path):
    path = save_with_external_data(tmp_path / "model", "weights.bin")
    assert program(path, inputs="x")(f32([1, 0])).tolist() == [[-1, -3]]
    (path.parent / "weights.bin").write_bytes(b"short")
    with pytest.raises(tfc.LoadError, match=r"node 'w'.*damaged"):
        tfc.load(path)
    with pytest.raises(tfc.LoadError, match="give the model's path"):
        tfc.load(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("location", ["../outside.bin", "{}/outside.bin", "link.bin"])
def test_external_data_never_leads_out_of_the_folder(tmp_path, location):
    path = save_with_external_data(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "outside.bin").write_bytes(b"skip" + WEIGHTS.tobytes())
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(tfc.LoadError, match="leads out of the model's folder"):
        tfc.load(path)


def test_a_damaged_file_is_imported_or_refused(tmp_path):
    whole, random, refused = layers().SerializeToString(), np.random.default_rng(0), 0
    damaged = [whole[:length] for length in range(0, len(whole), 3)]
    damaged += [whole[:at] + bytes([random.integers(256)]) + whole[at + 1 :] for at in range(len(whole))]
    for contents in damaged:
        (tmp_path / "model.onnx").write_bytes(contents)
        try:
            tfc.verify(tfc.load(tmp_path / "model.onnx"))
        except tfc.LoadError as error:
            refused += "model.onnx" in str(error)
    assert refused > len(damaged) / 2


def test_the_commands_take_onnx(tmp_path):
    def run(*words):
        result = CliRunner().invoke(main, list(map(str, words)))
        assert result.exit_code == 0, result.output
        return result.output

    good, bad = tmp_path / "good.onnx", tmp_path / "bad.onnx"
    onnx.save(layers(), good)
    onnx.save(layers("Frob"), bad)
    tables = json.loads(run("show", bad, "--json"))
    assert tables["unsupported ops"] == [{"op": "Frob", "count": 1, "node": "prepare"}]
    assert tables["weights"] == [{"name": "w", "type": "f32[2,2]", "bytes": 16}]
    assert "cannot be imported" in run("show", bad)
    assert 'loc("dense")' in run("import", good)
    assert "d_w" in run("run", good, "x=[[1,2]]", "--inputs", "x", "--grad", "y", "--wrt", "w", "--backend", "numpy")


def test_the_onnx_package_loads_only_when_it_is_needed():
    subprocess.run([sys.executable, "-c", "import sys, tfc, tfc.cli; assert 'onnx' not in sys.modules"], check=True)
