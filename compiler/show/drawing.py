"""Draws a function, regions as nested boxes. Edges end at a box, and inside it each value from outside is named."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Region, Value
from tfc.show.graphviz import Graph
from tfc.show.summary import is_weight, label

MAX_LABEL = 32
MAX_INLINE = 4

TERMINAL, HEAVY, ELEMENTWISE, LIST, PLAIN, JOINT = "#b7e4c7", "#ffd6a5", "#dbeafe", "#e9d5ff", "#f1f3f5", "#ffffff"
LOOP_BOX, BRANCH_BOX, OTHER_BOX = "#eef4ff", "#fff9e6", "#fdeef4"


def to_svg(function: Function) -> bytes:
    drawing = _Drawing(Graph())
    for name, value in zip(function.argument_names, function.body.arguments):
        drawing.nodes[value] = drawing.node([name, str(value.type)], TERMINAL)
    drawing.region(function.body)
    for name, value in zip(function.result_names, function.body.results):
        drawing.node([name, str(value.type)], TERMINAL, [value])
    return drawing.graph.to_svg()


class _Drawing:
    """An op with no operands, such as a constant, is named where it is used, which spares most of the long edges."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: dict[Value, str] = {}

    def node(self, text: Sequence[str], colour: str, inputs: Sequence[Value] = (), tooltip: str = "") -> str:
        sources = [self.source(value) for value in inputs if not _is_inline(value.op)]
        inline = [f"◆ {_inline(value.op)}" for value in inputs if value.op and _is_inline(value.op)]
        lines = [_shortened(line) for line in (*text, *inline[:MAX_INLINE]) if line]
        node = self.graph.node(lines, colour, tooltip or text[0])
        for source in sources:
            self.graph.edge(source, node)
        return node

    def source(self, value: Value) -> str:
        if value not in self.nodes:
            self.nodes[value] = self.node([f"outer {value.type}", _name(value)], JOINT, tooltip=str(value.location))
        return self.nodes[value]

    def region(self, region: Region) -> None:
        for op in region.ops:
            if op.regions:
                self.nodes.update(dict.fromkeys(op.results, self.nested(op)))
            elif not _is_inline(op):
                title = f"call @{op.attrs['callee'].name}" if "callee" in op.attrs else op.name.removeprefix("tensor.")
                types = ", ".join(str(result.type) for result in op.results)
                text = [f"{title}  {types}", op.attrs.get("variable") or label(op)]
                node = self.node(text, _colour(op), op.operands, str(op.location))
                for value in op.size_inputs():
                    if not value.rank and value in self.nodes:
                        self.graph.edge(self.nodes[value], node, "style=dotted")
                self.nodes.update(dict.fromkeys(op.results, node))

    def nested(self, op: Op) -> str:
        sources = [self.source(value) for value in op.inputs if not _is_inline(value.op)]
        inner = _Drawing(Graph(self.graph.new_name()))
        colour = LOOP_BOX if scf.Loop.of(op) else BRANCH_BOX if scf.is_branch(op) else OTHER_BOX
        with inner.graph.box(f"{op.name}  {_shortened(label(op))}", colour):
            inner.regions(op)
        node = self.graph.nest(inner.graph)
        for source in sources:
            self.graph.edge(source, node)
        return node

    def regions(self, op: Op) -> None:
        if len(op.regions) == 1:
            self.body(op, op.regions[0])
            return
        if scf.is_branch(op):
            self.node(["chosen by", _name(op.operands[0])], TERMINAL)
        # dot puts the last box on the left.
        for position, region in reversed(list(enumerate(op.regions))):
            with self.graph.box(_region_title(op, position), JOINT):
                _Drawing(self.graph).body(op, region)

    def body(self, op: Op, region: Region) -> None:
        loop, used = scf.Loop.of(op), {value for inner in region.ops for value in inner.inputs} | {*region.results}
        initial = dict(zip(reversed(region.arguments), reversed(loop.initial if loop else op.operands)))
        carries = {carry: f"carry {at}" for at, carry in enumerate(loop.carries_in(region) if loop else (), 1)}
        for value in filter(used.__contains__, region.arguments):
            role = carries.get(value) or ("argument" if value in initial else "index")
            start = f"from {_name(initial[value])}" if value in initial else ""
            self.nodes[value] = self.node([f"{role}  {value.type}", _name(value), start], TERMINAL)
        self.region(region)
        for position, value in enumerate(region.results, 1):
            role = f"result {position}" if not loop else f"next carry {position}" if region is loop.body else "again?"
            self.node([role], TERMINAL, [value])
        if not region.results and all(map(_is_inline, region.ops)):
            self.node(["nothing"], JOINT)


def _is_inline(op: Op | None) -> bool:
    return op is not None and not op.operands and not op.regions and not op.has_effects


def _inline(op: Op) -> str:
    if is_weight(op) or "variable" in op.attrs:
        return f"{op.attrs.get('variable') or label(op)} {op.result.type}"
    if "value" in op.attrs and not op.result.rank:
        return str(op.attrs["value"])
    return f"{op.name.removeprefix('tensor.')} {op.result.type}"


def _name(value: Value) -> str:
    if value.op:
        return _inline(value.op) if _is_inline(value.op) else label(value.op)
    return f"%{value.name}" if value.name else ""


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
    return text if len(text) <= MAX_LABEL else f"{text[:7]}…{text[8 - MAX_LABEL :]}"
