"""Custom gradients, checkpoints, tables and feeding. `tools/record_saved_models.py` recorded TensorFlow's results."""

import pickle
import re
import shutil
from ast import literal_eval
from pathlib import Path

import numpy as np
import pytest
from support.graphs import const, node, placeholder, text, variable, write

import tfc

ARRAYS = np.load(Path(__file__).parents[1] / "recorded" / "saved_models.npz")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Writes a case's files into the working directory, and gives its arrays."""
    monkeypatch.chdir(tmp_path)

    def unpacked(name):
        arrays = {key.removeprefix(f"{name}/"): ARRAYS[key] for key in ARRAYS if key.startswith(f"{name}/")}
        for key in [key for key in arrays if key.startswith("files/")]:
            file = Path(key.removeprefix("files/"))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(arrays.pop(key).tobytes())
        return arrays

    return unpacked


def run(module, *arguments, **named):
    return tfc.compile(module, "numpy")(*arguments, **named)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)


def refusal(*arguments, **options):
    with pytest.raises(tfc.LoadError) as caught:
        tfc.load(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "name", ["rounded", "weighted", "looped", "branched", "identity", "registered", "swish", "recomputed", "passed"]
)
def test_a_saved_rule_is_used(unpack, name):
    case = unpack("custom_gradients")
    module = tfc.parse(str(tfc.load("model", outputs=[name])))
    y, slope = run(tfc.grad(module, wrt=["x"]), case["x"])
    assert_close(y, case[name])
    assert_close(slope, case[f"d_{name}"])


def test_a_saved_rule_serves_variables_and_second_derivatives(unpack):
    case = unpack("custom_gradients")
    assert_close(run(tfc.grad(tfc.load("model", outputs=["weighted"]), wrt=["w"]), case["x"])[1], case["d_w"])
    twice = tfc.grad(tfc.grad(tfc.load("model", outputs=["swish"])), of="d_x")
    assert_close(run(twice, case["x"])[-1], case["dd_swish"])


def test_a_saved_rule_finds_what_it_closes_over_once_calls_are_inlined(unpack):
    case = unpack("custom_gradients")
    module = tfc.load("model", inputs=["x", "Sin"], outputs=["looped"])
    assert_close(run(tfc.grad(module, wrt=["x"]), case["x"], np.sin(case["x"]))[1], case["d_looped"])


@pytest.mark.parametrize("name", ["passed", "stopped", "defun", "aside"])
def test_a_rule_that_a_graph_settles_or_that_is_not_needed(unpack, name):
    case = unpack("rules_in_a_graph")
    module = tfc.load("graph.pb", inputs=["x", "other"], outputs=[name])
    assert_close(run(tfc.grad(module, wrt=["x"]), case["x"], 2.2)[1], case[f"d_{name}"])


@pytest.mark.parametrize(("name", "rule"), [("rounded", "CustomGradient"), ("registered", "Triple")])
def test_a_missing_rule_fails_only_when_it_is_needed(unpack, name, rule):
    case = unpack("rules_in_a_graph")
    module = tfc.parse(str(tfc.load("graph.pb", outputs=[name])))
    assert_close(run(module, case["x"]), case[name])
    with pytest.raises(tfc.GradientError, match=rf"node '(IdentityN|Floor)'.*{rule}.*ignore_custom_gradients"):
        run(tfc.grad(module), case["x"])
    plain = tfc.load("graph.pb", outputs=[name], ignore_custom_gradients=True)
    assert_close(run(tfc.grad(plain), case["x"])[1], case[name] / case["x"])


@pytest.mark.parametrize("name", ["assigns_before", "loops"])
def test_a_rule_reads_a_variable_that_keeps_its_value(unpack, name):
    case = unpack("rules_that_read_variables")
    assert_close(run(tfc.grad(tfc.load("model", signature=name), wrt=["x"]), case["x"])[1], case[f"d_{name}"])


@pytest.mark.parametrize("name", ["assigns_after", "closes_over_an_old_value"])
def test_a_rule_does_not_read_a_variable_at_the_wrong_time(unpack, name):
    case = unpack("rules_that_read_variables")
    module = tfc.load("model", signature=name)
    assert_close(run(module, case["x"]), case["x"] ** 2)
    with pytest.raises(tfc.GradientError, match=r"variable 'Variable'.* is assigned"):
        run(tfc.grad(module, wrt=["x"]), case["x"])


@pytest.mark.parametrize("model", ["model", "wrapped"])
@pytest.mark.parametrize("checkpoint", ["root", "nested", "equal", "averaged", "twins#model", "twins.index#target"])
def test_unnamed_variables_are_matched_by_path(unpack, model, checkpoint):
    case = unpack("object_checkpoints")
    expected = case["target" if checkpoint.endswith("target") else "trained"]
    assert_close(run(tfc.load(model, checkpoint=checkpoint), case["x"]), expected)


@pytest.mark.parametrize("name", ["object_checkpoints", "keras_checkpoints"])
def test_a_checkpoint_with_two_copies_of_the_model_is_refused_with_the_fix(unpack, name):
    case = unpack(name)
    (fix,) = re.findall(r"checkpoint='(.*?)'", refusal("model", checkpoint="twins"))
    for checkpoint, expected in {fix: "trained", "nested": "trained", "twins#target": "target"}.items():
        assert_close(run(tfc.load("model", checkpoint=checkpoint), case["x"]), case[expected])
    assert "did you mean 'target'" in refusal("model", checkpoint="twins#targt")


@pytest.mark.parametrize(
    ("model", "checkpoint", "reason"),
    [
        ("unnamed", "rate", "has no value"),
        ("unnamed", "rate_at_the_root", "has no value"),
        ("graph.pb", "rate", "say which object"),
        ("unnamed_pair", "sibling", "has no value"),
        ("named_pair", "sibling", "has no value"),
    ],
)
def test_a_variable_does_not_take_the_value_of_another(unpack, model, checkpoint, reason):
    unpack("misleading_checkpoints")
    assert reason in refusal(model, checkpoint=checkpoint)


@pytest.mark.parametrize(
    ("model", "checkpoint"),
    [("unnamed_pair", "part"), ("named", "scattered"), ("named", "renamed_twin"), ("graph.pb", "numbered")],
)
def test_a_checkpoint_may_be_laid_out_otherwise(unpack, model, checkpoint):
    unpack("misleading_checkpoints")
    assert run(tfc.load(model, checkpoint=checkpoint), [[10, 0]]).tolist() == [[34, 4]]


def test_names_do_not_mix_two_models(unpack):
    case = unpack("numbered_layers")
    assert "say which object" in refusal("model", checkpoint="straddled")
    for checkpoint in ("straddled#model", "renumbered#model"):
        assert "has no value" in refusal("model", checkpoint=checkpoint)
    for checkpoint in ("renumbered", "renumbered#teacher", "with_others"):
        assert_close(run(tfc.load("model", checkpoint=checkpoint), case["x"]), case["y"])


def test_the_savers_of_a_graph_must_agree(unpack, tmp_path):
    unpack("old_shards")

    def graph(*keys):
        savers = [
            text(f"key{k}", key) + node(f"r{k}", "RestoreV2", "file", f"key{k}") + node(f"a{k}", "Assign", "w", f"r{k}")
            for k, key in enumerate(keys)
        ]
        return write(tmp_path, variable("w", [2]), node("y", "Neg", "w"), text("file", ""), *savers)

    options = {"outputs": ["y"], "checkpoint": "model.ckpt"}
    for keys in (["Variable", "Variable"], ["Variable", "absent"]):
        assert run(tfc.load(graph(*keys), **options)).tolist() == [-1.5, -2.5]
    assert "another from 'Variable_1'" in refusal(graph("Variable", "Variable_1"), **options)


def test_a_checkpoint_that_is_gone_is_not_replaced_by_its_namesake(unpack, tmp_path):
    case = unpack("object_checkpoints")
    Path("run").mkdir()
    for ending in (".index", ".data-00000-of-00001"):
        shutil.copy(f"root{ending}", f"run/ckpt{ending}")
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{tmp_path.as_posix()}/run/best/ckpt"')
    shutil.copytree("run", "copy")
    for folder in ("run", "copy"):
        assert "which is not there" in refusal("model", checkpoint=folder)
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{tmp_path.as_posix()}/run/ckpt"')
    Path("run").rename("moved")
    assert_close(run(tfc.load("model", checkpoint="moved"), case["x"]), case["trained"])


@pytest.mark.parametrize("recorded", ["best/ckpt", "run/best/ckpt", "/gone/run/best/ckpt", r"C:\\gone\\best\\ckpt"])
def test_a_checkpoint_file_may_name_a_folder_below(unpack, recorded):
    case = unpack("object_checkpoints")
    Path("run/best").mkdir(parents=True)
    for ending in (".index", ".data-00000-of-00001"):
        shutil.copy(f"root{ending}", f"run/best/ckpt{ending}")
        shutil.copy(f"model/variables/variables{ending}", f"run/ckpt{ending}")
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{recorded}"')
    assert_close(run(tfc.load("model", checkpoint="run"), case["x"]), case["trained"])
    Path("run/checkpoint").write_text('model_checkpoint_path: "worst/ckpt"')
    assert "names worst/ckpt" in refusal("model", checkpoint="run")


def test_shards_of_the_old_format(unpack):
    case = unpack("old_shards")
    for checkpoint in (None, ".", "model.ckpt", "model.ckpt-?????-of-00002", "model.ckpt-00001-of-00002"):
        assert_close(run(tfc.load("model.ckpt.meta", outputs=["y"], checkpoint=checkpoint), case["x"]), case["y"])
    Path("model.ckpt-00000-of-00002").unlink()
    assert "it has 2 shards" in refusal("model.ckpt.meta", outputs=["y"])


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_tables_of_integers(unpack, backend):
    case = unpack("integer_tables")
    program = tfc.compile(tfc.load("model"), backend)
    for declared, result in zip(program.signature.results, program(case["ids"]), strict=True):
        np.testing.assert_array_equal(result, case[declared.name], declared.name, strict=True)
    assert not program.variables


@pytest.mark.parametrize("init", [None, "init_all_tables"])
def test_a_static_table_fills_itself(unpack, init):
    case = unpack("table_in_a_graph")
    np.testing.assert_array_equal(run(tfc.load("graph.pb", init=init), case["ids"]), case["y"], strict=True)


def test_a_string_lookup_is_refused_with_the_tensor_to_feed(unpack):
    case = unpack("string_lookup")
    message = refusal("model")
    assert "tfc has no strings" in message
    inputs = literal_eval(message.rpartition("inputs=")[2])
    assert inputs[1].startswith("StatefulPartitionedCall/StatefulPartitionedCall/")
    assert_close(run(tfc.load("model", inputs=inputs), case["x"], case["ids"]), case["y"])


@pytest.mark.parametrize("name", ["product", "StatefulPartitionedCall/StatefulPartitionedCall/product:0"])
def test_a_tensor_inside_a_function_can_be_fed_and_fetched(unpack, name):
    case = unpack("string_lookup")
    assert_close(run(tfc.load("model", inputs=[name]), case["x"]), np.round(case["x"]) + 1)
    fetching = tfc.load("model", inputs=["x", "Gather"], outputs=[name])
    assert_close(run(fetching, case["x"], case["x"]), case["x"] ** 2)


def test_a_tensor_inside_a_loop_cannot_be_fed(unpack):
    unpack("custom_gradients")
    name = "StatefulPartitionedCall/StatefulPartitionedCall/while/while/mul"
    assert "inside a loop" in refusal("model", inputs=[name])


@pytest.mark.parametrize("inputs", [None, ["x"], ["x", "typed", "unranked", "words"]])
def test_unused_inputs_are_accepted_by_name(unpack, inputs):
    unpack("unused_inputs")
    program = pickle.loads(pickle.dumps(tfc.compile(tfc.grad(tfc.load("model", inputs=inputs)), "numpy")))
    given = {"x": [[1, 2]], "typed": [1], "unranked": np.ones((2, 3)), "words": ["a"]}
    assert program(**given)[0].tolist() == [[2, 4]]
    with pytest.raises(tfc.ArgumentError, match="'other'"):
        program(**given, other=1)


def test_an_iterator_is_refused_with_the_tensor_to_feed(unpack):
    unpack("iterator")
    message = refusal("graph.pb")
    assert "iterate over the data yourself" in message
    inputs = literal_eval(message.rpartition("inputs=")[2])
    assert run(tfc.load("graph.pb", inputs=inputs), [[1, 2]]).tolist() == [[2, 4]]


def test_a_model_from_jax_is_refused_with_what_to_do(tmp_path):
    assert "native_serialization=False" in refusal(write(tmp_path, placeholder("x"), node("y", "XlaCallModule", "x")))


def test_freezing_keeps_only_the_variables_that_are_written(tmp_path):
    nodes = variable("rate"), variable("total"), const("two", 2.0), node("y", "AssignAdd", "total", "rate")
    starts = node("a", "Assign", "rate", "two"), node("b", "Assign", "total", "two")
    module = tfc.load(write(tmp_path, *nodes, *starts), outputs=["y"], init=["a", "b"], freeze=True)
    program = tfc.compile(module, "numpy")
    assert [program(), program()] == [4, 6]
    assert list(program.variables) == ["total"]
