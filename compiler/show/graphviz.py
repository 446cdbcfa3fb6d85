"""Lays out graphs with Graphviz's `dot`, where a node may itself be a graph.

Each graph is laid out alone and then pasted into its place. As clusters of one graph, large loops would be pulled
apart by every edge that passes them, and would take minutes.
"""

from __future__ import annotations

import html
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

from tfc.dialects.core import Error

MAX_SECONDS = 120
POINTS_PER_INCH = 72
SVG = "http://www.w3.org/2000/svg"

_STYLE = """\
graph [fontname=Helvetica fontsize=14 labeljust=l ranksep=0.25 nodesep=0.15 pad=0.02 nslimit=20 mclimit=0.5]
node [fontname=Helvetica fontsize=10 shape=box style="rounded,filled" color="#868e96" height=0.25 margin="0.1,0.03"]
edge [color="#868e96" arrowsize=0.6]"""


class Graph:
    def __init__(self, name: str = "g") -> None:
        self.name = name
        self.lines: list[str] = []
        self.edges: dict[tuple[str, str], str] = {}
        self.pictures: dict[str, ElementTree.Element] = {}

    def new_name(self) -> str:
        return f"{self.name}n{len(self.lines)}"

    def node(self, text: Sequence[str], colour: str, tooltip: str) -> str:
        name = self.new_name()
        self.lines.append(f'{name} [label={_quoted(text)} fillcolor="{colour}" tooltip={_quoted([tooltip])}]')
        return name

    def nest(self, inner: Graph) -> str:
        """Adds a node that shows a graph, which must have been named by `new_name`."""
        picture = self.pictures[inner.name] = inner.lay_out("transparent")
        width, height = (float(size) / POINTS_PER_INCH for size in picture.attrib["viewBox"].split()[2:])
        size = f"fixedsize=true width={width:.3f} height={height:.3f}"
        self.lines.append(f'{inner.name} [id={inner.name} label="" style=solid color="#ffffff01" {size}]')
        return inner.name

    def edge(self, source: str, target: str, style: str = "") -> None:
        if source != target:
            self.edges.setdefault((source, target), style)

    @contextmanager
    def box(self, title: str, colour: str) -> Iterator[None]:
        self.lines.append(f"subgraph cluster{len(self.lines)} {{")
        self.lines.append(f'graph [label={_quoted([title])} style="rounded,filled" fillcolor="{colour}" color=gray60]')
        yield
        self.lines.append("}")

    def lay_out(self, background: str) -> ElementTree.Element:
        edges = [f"{source} -> {target} [{style}]" for (source, target), style in self.edges.items()]
        head = f"digraph {{ id={self.name}_ bgcolor={background}"
        root = ElementTree.fromstring(_run_dot("\n".join([head, _STYLE, *self.lines, *edges, "}"])))
        for node in [node for node in root.iter() if node.get("id") in self.pictures]:
            outline = node.findall("{*}polygon")[0].attrib["points"]
            xs, ys = zip(*(map(float, corner.split(",")) for corner in outline.split()))
            node[:] = self.pictures[node.attrib["id"]]
            node.set("transform", f"translate({min(xs)} {min(ys)})")
        return root

    def to_svg(self) -> bytes:
        ElementTree.register_namespace("", SVG)
        ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")
        return bytes(ElementTree.tostring(self.lay_out("white"), "utf-8", xml_declaration=True))


def _run_dot(text: str) -> bytes:
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=text.encode(), capture_output=True, timeout=MAX_SECONDS)
    except FileNotFoundError:
        raise Error("an .svg needs Graphviz's `dot` on the PATH; install Graphviz, or write an .html page") from None
    except subprocess.TimeoutExpired:
        raise Error(f"Graphviz took over {MAX_SECONDS} s; draw a part with --outputs, or write an .html page") from None
    if done.returncode:
        raise Error(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _quoted(lines: Sequence[str]) -> str:
    """A DOT string in which no name can be an escape, an entity or the closing quote."""
    printable = ("".join(char if char.isprintable() else "?" for char in line[:1000]) for line in lines)
    return '"' + "\\n".join(html.escape(line).replace("&#x27;", "'").replace("\\", "\\\\") for line in printable) + '"'
