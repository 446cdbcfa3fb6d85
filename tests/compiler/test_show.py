import json
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from support.irfiles import PROGRAMS, read_calls

import tfc
from tfc.cli import main
from tfc.show.drawing import to_svg

ODD_NAME = '</script>"\\N &lt; <b id=odd>'
MODEL = f"""
variable @total : f32[3] = 0
func @main(%x: f32[B,2], %n: i64) -> ({json.dumps(ODD_NAME)}: f32[B,2]) {{
  %w = tensor.constant [[1, 2], [3, 4]] : f32[2,2] loc("dense/kernel")
  %y = scf.for %i = 0 to %n (%h = %x) {{
    %z = scf.for %j = 0 to %i (%g = %h) {{
      %next = tensor.matmul %g, %w loc({json.dumps(ODD_NAME)})
      scf.yield %next
    }}
    scf.yield %z
  }} loc("rnn/while")
  return %y
}}
"""

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def show(*words, text=MODEL):
    result = CliRunner().invoke(main, ["show", *map(str, words)], input=text)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_summary():
    tables = json.loads(show("-", "--json"))
    assert tables["inputs"] == [{"name": "x", "type": "f32[B,2]"}, {"name": "n", "type": "i64"}]
    assert tables["weights"] == [{"name": "dense/kernel", "type": "f32[2,2]", "bytes": 16}]
    assert tables["variables"] == [{"name": "total", "type": "f32[3]", "bytes": 12}]
    assert [(loop["depth"], loop["carries"][0]["name"]) for loop in tables["loops"]] == [(0, "h"), (1, "g")]
    assert "scf.for rnn/while, 3 ops\n    carries h: f32[B,2]\n" in show("-")


@needs_graphviz
def test_drawing_has_a_box_for_each_region_and_keeps_names_as_text(tmp_path):
    show("-", "-o", tmp_path / "graph.SVG")
    picture = ElementTree.parse(tmp_path / "graph.SVG")
    assert len(picture.findall(".//{*}g[@class='cluster']")) == 2
    assert [text.text for text in picture.findall(".//{*}text")].count(ODD_NAME) == 2


@needs_graphviz
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_every_kind_of_region_is_drawn(path):
    function = tfc.load(path).entry(read_calls(path)[0].entry)
    picture = to_svg(function).decode()
    assert all(op.name in picture for op in function.body.walk() if op.regions)


def test_a_graph_that_cannot_be_imported_is_still_summarised(tmp_path):
    (tmp_path / "graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Unheard" input: "x" }""")
    tables = json.loads(show(tmp_path / "graph.pbtxt", "--json"))
    assert [row["name"] for row in tables["inputs"] + tables["likely outputs"]] == ["x", "y"]
    assert tables["unsupported ops"] == [{"op": "Unheard", "count": 1, "node": "y"}]
    assert "cannot be imported" in show(tmp_path / "graph.pbtxt")
