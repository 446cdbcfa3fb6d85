import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from support.irfiles import PROGRAMS, TESTS, read_calls

import tfc
from tfc.cli import main
from tfc.show.drawing import to_svg
from tfc.show.page import to_html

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
CLICKS = """<script>
const seen = { odd: all("#odd").length, dangling: 0 };
for (const button of all("nav button")) {
  button.click();
  seen.dangling += all("a").filter((link) => !document.getElementById(link.hash.slice(1))).length;
}
all("nav button")[0].click();
seen.titles = all("h2").map((title) => title.textContent);
const use = all("#after a.value").findLast((link) => link.textContent === "%next");
document.getElementById("fold").click();
seen.open = [all("#before details[open]").length];
use.click();
seen.open.push(all("#before details[open]").length);
seen.selected = all(".selected").map((line) => line.textContent.trim().slice(0, 21));
seen.source = document.querySelector("#sources .selected .place").textContent;
document.title = JSON.stringify(seen);
</script>"""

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


def test_page_is_self_contained():
    page = to_html(tfc.load(TESTS / "programs" / "newton.ir"), None, "newton")
    assert "kernel.make" in page
    assert not re.search(r"https?:|src=|@import|url\(", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_page_in_a_browser(tmp_path):
    page = tmp_path / "passes.html"
    show("-", "-o", page)
    page.write_text(page.read_text(encoding="utf-8") + CLICKS, encoding="utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", "--headless", "--no-sandbox", *offline, f"--user-data-dir={tmp_path}", "--dump-dom"]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", shown)[1]))
    assert (seen["odd"], seen["dangling"]) == (0, 0)
    assert seen["titles"] == ["input: 6 ops", "after inline: 6 ops"]
    assert seen["open"] == [1, 3]
    assert seen["selected"][:2] == ["%next = tensor.matmul"] * 2
    assert seen["source"] == f"<stdin>:7:15 (node '{ODD_NAME}')"


def test_a_graph_that_cannot_be_imported_is_still_summarised(tmp_path):
    (tmp_path / "graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Unheard" input: "x" }""")
    tables = json.loads(show(tmp_path / "graph.pbtxt", "--json"))
    assert [row["name"] for row in tables["inputs"] + tables["likely outputs"]] == ["x", "y"]
    assert tables["unsupported ops"] == [{"op": "Unheard", "count": 1, "node": "y"}]
    assert "cannot be imported" in show(tmp_path / "graph.pbtxt")
