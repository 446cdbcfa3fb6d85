"""One self-contained HTML page with the IR after each pass beside the IR before it."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from importlib import resources
from pathlib import PurePath
from string import Template
from typing import Any, NamedTuple

from tfc.dialects.core import Error, Location, Module
from tfc.driver import pipeline
from tfc.textir import print_lines

MAX_SOURCE_WIDTH = 200

_NODE = re.compile(r' loc\("(?:[^"\\]|\\.)*"\)$')
# The numbers that the printer gives to values and large constants, which shift whenever an earlier one comes or goes.
_NUMBERING = re.compile(r"([%$])\d+\b|(%[\w.]+?)(?:_\d+)+\b")


class _Line(NamedTuple):
    text: str
    source: int | None
    """The number of its op's location."""


def to_html(module: Module, entry: str | None, title: str) -> tuple[str, Error | None]:
    """The page, and the error if a pass fails. The page then shows the passes before that one, and the error."""
    places: dict[Location, int] = {}
    lines = _lines(module, places)
    stages = [{"name": "input", "ops": _count_ops(module), "lines": lines, "changes": []}]
    failure, message = None, ""
    try:
        for name, made in pipeline.stages(module, pipeline.NATIVE, entry):
            before, lines = lines, lines if made.functions == module.functions else _lines(made, places)
            stages.append({"name": name, "ops": _count_ops(made)} | _difference(before, lines))
            module = made
    except Error as error:
        failure, message = error, f"Stopped at the pass '{pipeline.NATIVE[len(stages) - 1]}': {error}"
    model = json.dumps({"stages": stages, "sources": list(map(_source, places))}, separators=(",", ":"))
    page, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    # With no "<" in it, the data cannot end its script element.
    texts = {"title": html.escape(title), "error": html.escape(message), "model": model.replace("<", "\\u003c")}
    return Template(page).substitute(texts, style=style, script=script), failure


def _lines(module: Module, places: dict[Location, int]) -> list[_Line]:
    def number(place: Location) -> int:
        """The ops of one line of Python differ only in their columns, and share a source."""
        return places.setdefault(replace(place, column=0), len(places))

    return [
        _Line(_NODE.sub("", text), number(op.location) if op and str(op.location) else None)
        for text, op in print_lines(module, data=False)
    ]


def _count_ops(module: Module) -> int:
    return sum(1 for function in module.functions.values() for _ in function.body.walk())


def _difference(before: Sequence[_Line], after: Sequence[_Line]) -> dict[str, Any]:
    """The new lines, unless they are the old ones. Each change is a range of old lines and the range that replaces it.

    Indentation counts, so an op that leaves a loop has changed.
    """
    if before == after:
        return {"changes": []}
    old, new = ([(_NUMBERING.sub(r"\1\2", text), source) for text, source in lines] for lines in (before, after))
    changes = [ranges for kind, *ranges in SequenceMatcher(None, old, new).get_opcodes() if kind != "equal"]
    return {"lines": after, "changes": changes}


def _source(place: Location) -> dict[str, Any]:
    """Its name is short, since it follows each line that comes from it."""
    line = f"{PurePath(place.file).name}:{place.line}" if place.line else ""
    return {
        "name": place.node or line or place.file,
        "place": str(place),
        "text": place.text.strip()[:MAX_SOURCE_WIDTH],
        "file": place.file,
        "line": place.line,
    }
