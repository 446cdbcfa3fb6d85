"""One self-contained HTML page with the IR after each pass beside the IR before it."""

from __future__ import annotations

import html
import json
from importlib import resources
from typing import Any

from tfc.dialects.core import Error, Location, Module
from tfc.driver import pipeline
from tfc.textir import print_lines

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<style>{style}</style>
<header>
  <h1>{title}</h1>
  <nav id="stages"></nav>
  <button id="fold">Fold regions</button>
  <p id="error">{error}</p>
</header>
<main>
  <section id="before"><h2></h2><div class="code"></div></section>
  <section id="after"><h2></h2><div class="code"></div></section>
</main>
<footer><div id="sources" class="code"></div></footer>
<script id="model" type="application/json">{model}</script>
<script>{script}</script>
</html>
"""


def to_html(module: Module, entry: str | None, title: str) -> str:
    """If a pass fails, the page shows the stages before it, and the error."""
    stages, error = [("input", module)], ""
    try:
        for stage in pipeline.stages(module, pipeline.NATIVE, entry):
            stages.append(stage)
    except Error as failure:
        error = str(failure)
    places: dict[Location, int] = {}
    described = [_describe(name, stage, places) for name, stage in stages]
    sources = [{"place": str(place), "text": place.text[:200]} for place in places]
    # With no "<" in it, the data cannot end its script element.
    model = json.dumps({"stages": described, "sources": sources}, separators=(",", ":")).replace("<", "\\u003c")
    assets = resources.files(__package__)
    style, script = (assets.joinpath(name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    return _PAGE.format(title=html.escape(title), error=html.escape(error), style=style, script=script, model=model)


def _describe(name: str, module: Module, places: dict[Location, int]) -> dict[str, Any]:
    """Each line goes with the number of its op's source in `places`, or with None."""
    lines = [
        (text, places.setdefault(op.location, len(places)) if op and str(op.location) else None)
        for text, op in print_lines(module, data=False)
    ]
    count = sum(1 for function in module.functions.values() for _ in function.body.walk())
    return {"name": name, "ops": count, "lines": lines}
