"""Runs the snippets of the README and the docs.

A page's snippets run in order, in one folder that has `examples/`, `graph.ir` and `model.pb`. Blocks of `python` share
their names, `mlir` must parse, and of `sh` each `tfc` command must succeed. A block that needs a reader's own files
follows the line `<!-- not run -->`.
"""

import linecache
import re
import shlex
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from support import op_list
from support.irfiles import TESTS

import tfc
from tfc.cli import main

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPET = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_commands(script):
    for command in re.split(r"\n|&&", script.replace("\\\n", " ")):
        words = shlex.split(command, comments=True)
        if words[:1] == ["tfc"] and (shutil.which("dot") or ".svg" not in command):
            result = CliRunner().invoke(main, words[1:])
            assert result.exit_code == 0, f"{command}\n{result.output}"


@each_page
def test_snippets(page, tmp_path, monkeypatch, own_names):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(TESTS / "programs" / "newton.ir", tmp_path / "graph.ir")
    shutil.copy(ROOT / "examples" / "c" / "lstm.pb", tmp_path / "model.pb")
    monkeypatch.chdir(tmp_path)
    names, text = {"np": np, "tfc": tfc, "__name__": "__main__"}, page.read_text(encoding="utf-8")
    for match in SNIPPET.finditer(text):
        skipped, language, code = match.groups()
        placed = "\n" * text.count("\n", 0, match.start(3)) + code
        name = f"<{page.name} at {match.start()}>"
        if skipped:
            continue
        if language == "python":
            # As a notebook does, so that `tfc.script` finds the source.
            monkeypatch.setitem(linecache.cache, name, (len(placed), None, placed.splitlines(True), name))
            exec(compile(placed, name, "exec"), names)
        elif language == "mlir":
            tfc.parse(placed, str(page))
        elif language == "sh":
            run_commands(code)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    prose = SNIPPET.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_list_of_ops_is_current():
    assert op_list.PAGE.read_text(encoding="utf-8") == op_list.current_page(), "run: python tests/support/op_list.py"
