"""Draws a function with Graphviz, regions as nested boxes."""

from __future__ import annotations

import html
import subprocess
from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Error, Function, Op, Region, Value
from tfc.show.summary import is_weight, label

MAX_SECONDS = 120
MAX_LABEL = 44

TERMINAL, HEAVY, ELEMENTWISE, LIST, PLAIN, JOINT = "#b7e4c7", "#ffd6a5", "#dbeafe", "#e9d5ff", "#f1f3f5", "#ffffff"
LOOP_BOX, BRANCH_BOX, OTHER_BOX = "#eef4ff", "#fff9e6", "#fdeef4"

# Without these bounds on its searches, dot takes minutes over a thousand nodes.
_STYLE = """\
graph [fontname=Helvetica fontsize=12 labeljust=l ranksep=0.25 nodesep=0.2 nslimit=2 mclimit=0.5 newrank=true]
node [fontname=Helvetica fontsize=10 shape=box style="rounded,filled" color="#868e96" height=0.25 margin="0.1,0.03"]
edge [color="#868e96" arrowsize=0.6]"""


def to_dot(function: Function) -> str:
    drawing = _Drawing()
    for name, value in zip(function.argument_names, function.body.arguments):
        drawing.nodes[value] = drawing.node([name, str(value.type)], TERMINAL)
    drawing.region(function.body)
    for name, value in zip(function.result_names, function.body.results):
        drawing.node([name, str(value.type)], TERMINAL, [value])
    return "\n".join([f"digraph {_quoted([function.name])} {{", _STYLE, *drawing.lines, *drawing.edges, "}\n"])


def to_svg(function: Function) -> bytes:
    command, dot = ["dot", "-Tsvg"], to_dot(function).encode()
    try:
        return subprocess.run(command, input=dot, capture_output=True, check=True, timeout=MAX_SECONDS).stdout
    except FileNotFoundError:
        raise Error("an .svg needs Graphviz's `dot` on the PATH; install Graphviz, or write an .html page") from None
    except subprocess.TimeoutExpired:
        raise Error(f"Graphviz took over {MAX_SECONDS} s; draw a part with --outputs, or write an .html page") from None
    except subprocess.CalledProcessError as error:
        raise Error(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from None


class _Drawing:
    """Constants and sizes get no node: each is named where it is used, which spares most of the long edges."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        self.nodes: dict[Value, str] = {}

    def node(self, text: Sequence[str], colour: str, inputs: Sequence[Value] = (), tooltip: str = "") -> str:
        name = f"n{len(self.lines)}"
        constants = [_constant(value.op) for value in inputs if value.op and _is_inline(value.op)]
        shown = _quoted([_shortened(line) for line in (*text, *constants[:4]) if line])
        self.lines.append(f'{name} [label={shown} fillcolor="{colour}" tooltip={_quoted([tooltip or text[0]])}]')
        self.connect(inputs, name)
        return name

    def connect(self, values: Sequence[Value], target: str, style: str = "") -> None:
        sources = dict.fromkeys(self.nodes[value] for value in values if value in self.nodes)
        self.edges += [f"{source} -> {target} [{style}]" for source in sources if source != target]

    def region(self, region: Region) -> None:
        for op in region.ops:
            if op.regions:
                self.box(op)
            elif not _is_inline(op):
                title = f"call @{op.attrs['callee'].name}" if "callee" in op.attrs else op.name.removeprefix("tensor.")
                types = ", ".join(str(result.type) for result in op.results)
                text = [f"{title}  {types}", op.attrs.get("variable") or label(op)]
                node = self.node(text, _colour(op), op.operands, str(op.location))
                self.connect([value for value in op.size_inputs() if not value.rank], node, "style=dotted")
                self.nodes.update(dict.fromkeys(op.results, node))

    def open(self, title: str, colour: str) -> None:
        self.lines.append(f"subgraph cluster{len(self.lines)} {{")
        self.lines.append(f'graph [label={_quoted([title])} style="rounded,filled" fillcolor="{colour}" color=gray60]')

    def box(self, op: Op) -> None:
        loop = scf.Loop.of(op)
        colour = LOOP_BOX if loop else BRANCH_BOX if scf.is_branch(op) else OTHER_BOX
        self.open(f"{op.name}  {_shortened(label(op))}", colour)
        entries = self.entries(op, loop)
        for position, region in enumerate(op.regions):
            self.nodes.update(zip(region.arguments, entries))
            if len(op.regions) > 1:
                self.open(_region_title(op, position), JOINT)
            self.region(region)
            if loop and region is not loop.body:
                self.node(["continue?"], TERMINAL, region.results)
            if len(op.regions) > 1:
                self.lines.append("}")
        yielding = [loop.body] if loop else op.regions
        for position, result in enumerate(op.results):
            sources = [region.results[position] for region in yielding if position < len(region.results)]
            self.nodes[result] = self.node([_described("result", result)], JOINT, sources)
            if loop:
                self.connect([result], self.nodes[loop.carries[position]], "style=dashed constraint=false")
            elif scf.is_branch(op) or not sources:
                # A gradient's last results go with its arguments.
                entry = entries[max(position - len(op.results), -len(entries))]
                self.edges.append(f"{entry} -> {self.nodes[result]} [style=dotted]")
        self.lines.append("}")

    def entries(self, op: Op, loop: scf.Loop | None) -> list[str]:
        """A node for each argument of the op's regions, or else one for its operands."""
        arguments = op.regions[-1].arguments
        if loop:
            sources = [loop.bounds] * bool(loop.bounds) + [[value] for value in loop.initial]
            roles = ["index"] * bool(loop.bounds) + ["carry"] * len(loop.initial)
        elif len(arguments) == len(op.operands):
            sources, roles = [[value] for value in op.operands], ["argument"] * len(arguments)
        else:
            return [self.node(["choose" if scf.is_branch(op) else "index"], JOINT, op.operands)] * (len(arguments) or 1)
        entries = zip(roles, arguments, sources)
        return [self.node([_described(role, value)], JOINT, inputs) for role, value, inputs in entries]


def _is_inline(op: Op) -> bool:
    return op.definition in (tensor.constant, tensor.size)


def _constant(op: Op) -> str:
    if is_weight(op):
        return f"◆ {label(op)} {op.result.type}"
    return f"◆ {op.result.type if op.result.rank else op.attrs['value']!s}"


def _described(role: str, value: Value) -> str:
    return f"{'%' + value.name if value.name else role}  {value.type}"


def _region_title(op: Op, position: int) -> str:
    titles = {scf.while_op: ("condition", "body"), scf.if_op: ("then", "else")}
    if op.definition in titles:
        return titles[op.definition][position]
    return "default" if position == len(op.regions) - 1 else f"case {position}"


def _colour(op: Op) -> str:
    if op.definition in (tensor.contract, tensor.matmul) or op.name.startswith("nn."):
        return HEAVY
    if isinstance(op.definition, tensor.Elementwise):
        return ELEMENTWISE
    return LIST if any(value.is_list for value in (*op.operands, *op.results)) else PLAIN


def _shortened(text: str) -> str:
    """The end of a TensorFlow name says the most."""
    return text if len(text) <= MAX_LABEL else f"{text[:8]}…{text[9 - MAX_LABEL :]}"


def _quoted(lines: Sequence[str]) -> str:
    """A DOT string in which no name can be an escape, an entity or the closing quote."""
    printable = ("".join(char if char.isprintable() else "?" for char in line[:1000]) for line in lines)
    return '"' + "\\n".join(html.escape(line).replace("&#x27;", "'").replace("\\", "\\\\") for line in printable) + '"'
