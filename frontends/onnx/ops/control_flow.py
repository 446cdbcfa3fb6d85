"""`If`, `Loop` and `Scan`, as regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Builder,
    LoadError,
    Region,
    Rewriter,
    Size,
    TensorType,
    Value,
    VerifyError,
    as_size,
    i64,
)
from tfc.dialects.core.sizes import symbols
from tfc.frontends.feeds import Declared
from tfc.frontends.onnx.graphs import Graph
from tfc.frontends.onnx.items import Form, Item, blank, describe
from tfc.frontends.onnx.nodes import Node, converts, settled

BRANCHES = {True: "then_branch", False: "else_branch"}


def _branch(node: Node, holds: bool) -> list[Item]:
    return node.scope.subgraph(node.attr(BRANCHES[holds]), label=BRANCHES[holds])


def _only_branch(node: Node, condition: Value, holds: bool, reason: str) -> list[Item]:
    tensor.assert_(condition if holds else ~condition, f"If: the {BRANCHES[not holds]} was taken, but {reason}")
    return _branch(node, holds)


@converts("If")
def _if(node: Node, given: Value) -> list[Item]:
    builder, condition, guesses = node.builder, node.scalar(given), node.scope.shared.guesses
    if (known := settled(condition).constant) is not None:
        return _branch(node, bool(known))
    place, differs = node.scope.place, "it gives another rank than the one compiled for; give the sizes in inputs="
    if place in guesses:
        return _only_branch(node, condition, guesses[place], differs)
    built: list[tuple[Region, list[Item]]] = []
    for holds in BRANCHES:
        earlier = len(guesses)
        try:
            with builder.nested() as region:
                built.append((region, _branch(node, holds)))
        except LoadError as error:
            # Types that do not fit are an error only if the branch runs, once every guess inside it has been tried.
            if not isinstance(error.__cause__, VerifyError) or any([*guesses.values()][earlier:]):
                raise
            return _only_branch(node, condition, not holds, f"it cannot run on these types: {error}")
    first, second = ([Form.of(item, region) for item in items] for region, items in built)
    if len(first) != len(second):
        node.refuse(f"one branch gives {len(first)} outputs, and the other {len(second)}")
    for position, (one, other) in enumerate(zip(first, second)):
        if one.join(other) is None and one.dtype is not other.dtype:
            node.refuse(f"output {position} is {one} in one branch, and {other} in the other")
    forms = [form for one, other in zip(first, second) if (form := one.join(other))]
    if len(forms) < len(first):
        guesses[place] = True
        return _only_branch(node, condition, True, differs)
    for region, items in built:
        with builder.nested(region):
            region.results = _flatten(builder, forms, items)
    results = iter(builder.attach(scf.if_op, [condition], {}, [region for region, _ in built]))
    return [form.rebuild(results) for form in forms]


def _flatten(builder: Builder, forms: Sequence[Form], items: Sequence[Item]) -> list[Value]:
    return [value for form, item in zip(forms, items) for value in form.flatten(builder, item)]


@dataclass(frozen=True)
class Trip:
    """What a loop's body gives."""

    goes_on: Value
    carries: Sequence[Item]
    rows: Sequence[Item]


def _settle(node: Node, initial: Sequence[Item], build: Callable[..., Trip]) -> tuple[list[Form], Region, int]:
    """Builds a body until the carries' forms hold what it gives. Its results are the condition, carries and rows."""
    builder, forms = node.builder, [Form.of(item) for item in initial]
    while True:
        with builder.nested() as body:
            index = builder.argument(TensorType(i64))
            symbols(as_size(index))[0].is_nonnegative = True
            arguments = iter([builder.argument(type) for form in forms for type in form.types])
            trip, joined = build(index, *[form.rebuild(arguments) for form in forms]), []
            if len(trip.carries) < len(forms):
                node.refuse(f"it carries {len(forms)} values, but its body gives only {len(trip.carries)}")
            for position, (form, item) in enumerate(zip(forms, trip.carries)):
                if (both := form.join(Form.of(item, body))) is None:
                    node.refuse(f"carry {position} enters as {form}, but the body gives {describe(item)}")
                joined.append(both)
            if joined == forms:
                body.results = [trip.goes_on, *_flatten(builder, forms, trip.carries), *_tensors(node, trip.rows)]
                return forms, body, len(trip.rows)
        forms = joined


def _tensors(node: Node, items: Sequence[Item | None]) -> list[Value]:
    tensors = [item for item in items if isinstance(item, Value) and not item.is_list]
    if len(tensors) < len(items):
        node.refuse(f"expected tensors, found {' and '.join(map(describe, items))}")
    return tensors


def _repeat(
    node: Node,
    count: Value | None,
    starts: Value,
    initial: Sequence[Item],
    build: Callable[..., Trip],
    declared: Sequence[Declared] = (),
) -> tuple[list[Item], list[Value]]:
    """Runs `build(index, *carries)`, at most `count` times. It gives the last carries, and each of the rows stacked."""
    builder = node.builder
    forms, body, stacked = _settle(node, initial, build)
    split = len(body.results) - stacked
    tapes = [lists.empty(builder, scf.seen_outside(row.type, body)) for row in body.results[split:]]
    state = [*_flatten(builder, forms, initial), *tapes]

    def advance(index: Value, *state: Value) -> list[Value]:
        results = Rewriter(builder).inline(body, index, *state[: split - 1])
        kept = [lists.set_(tape, row, index=index) for tape, row in zip(state[split - 1 :], results[split:])]
        return [*results[:split], *kept]

    if count and (known := body.results[0].constant) is not None and known:
        trips = tensor.select(starts, tensor.maximum(count, 0), 0)
        final = scf.for_(builder.size(0), trips, state, lambda *arguments: advance(*arguments)[1:])
    else:
        trips, _, *final = scf.while_(
            builder,
            [builder.size(0), starts, *state],
            lambda index, goes_on, *state: (index < count) & goes_on if count else goes_on,
            lambda index, goes_on, *state: [index + 1, *advance(index, *state)],
        )
    values, hints = iter(final), [*declared, *[Declared()] * stacked]
    return [form.rebuild(values) for form in forms], [_stack(*pair, as_size(trips)) for pair in zip(values, hints)]


def _stack(tape: Value, declared: Declared, count: Size) -> Value:
    """With no trips, a size that the types leave open is the declared one, or else 0."""
    row, shape = tape.type.leaf, tape.shape
    if UNKNOWN in shape:
        stated = declared.shape if declared.shape and len(declared.shape) == row.rank else [None] * row.rank
        empty = row.with_shape(tuple(hint or 0 if size == UNKNOWN else size for size, hint in zip(shape, stated)))
        shape = lists.get(tape, blank(tape.builder, empty), index=0).shape
    return lists.stack(tape, shape=[count, *shape])


@converts("Loop", takes_items=True)
def _loop(node: Node, count: Value | None, condition: Value | None, *initial: Item) -> list[Item]:
    builder, graph = node.builder, node.attr("body")

    def as_declared(value: Value, position: int) -> Value:
        return tensor.reshape(value, shape=[1] * len(graph.declared(graph.inputs[position]).shape or ()))

    def trip(index: Value, *carries: Item) -> Trip:
        arguments = [as_declared(index, 0), as_declared(builder.constant(True), 1), *carries]
        goes_on, *results = node.scope.subgraph(graph, arguments, index)
        return Trip(node.scalar(*_tensors(node, [goes_on])), results[: len(initial)], results[len(initial) :])

    starts = node.scalar(condition) if condition else builder.constant(True)
    declared = [graph.declared(name) for name in graph.outputs[1 + len(initial) :]]
    final, stacks = _repeat(node, count and node.scalar(count), starts, initial, trip, declared)
    return [*final, *stacks]


def _per_item(node: Node, name: str, count: int) -> list[int]:
    items: list[int] = node.attr(name, [0] * count)
    if len(items) != count:
        node.refuse(f"the attribute '{name}' must have {count} items, found {len(items)}")
    return items


def _scan_once(node: Node, graph: Graph, states: Sequence[Value], scanned: Sequence[Value]) -> list[Item]:
    builder, always = node.builder, node.builder.constant(True)
    axes = [node.axis(axis, x.rank) for axis, x in zip(_per_item(node, "scan_input_axes", len(scanned)), scanned)]
    backwards = _per_item(node, "directions" if node.version < 9 else "scan_input_directions", len(scanned))
    length = scanned[0].shape[axes[0]]
    scanned = [tensor.expect(x, axis=axis, size=length) for x, axis in zip(scanned, axes)]

    def trip(index: Value, *carries: Item) -> Trip:
        times = [length - 1 - as_size(index) if is_backward else as_size(index) for is_backward in backwards]
        results = node.scope.subgraph(graph, [*carries, *map(tensor.row, scanned, times, axes)], index)
        return Trip(always, results[: len(states)], results[len(states) :])

    declared = [graph.declared(name) for name in graph.outputs[len(states) :]]
    final, stacks = _repeat(node, builder.size(length), always, states, trip, declared)
    placed = zip(stacks, *(_per_item(node, f"scan_output_{name}", len(stacks)) for name in ("axes", "directions")))
    for x, axis, is_backward in placed:
        final.append(tensor.move_axis(tensor.reverse(x, [0]) if is_backward else x, 0, node.axis(axis, x.rank)))
    return final


@converts("Scan")
def _scan(node: Node, *given: Value | None) -> Sequence[Item]:
    """In opset 8, the first input is the sequences' lengths, and every other has a batch axis."""
    if node.version < 9 and given[0] is not None:
        node.refuse("sequence_lens is not supported; convert the model to opset 9 or later")
    inputs, graph = _tensors(node, given[node.version < 9 :]), node.attr("body")
    if not 0 <= (split := len(inputs) - node.attr("num_scan_inputs")) < len(inputs):
        node.refuse(f"the attribute 'num_scan_inputs' must be from 1 to {len(inputs)}")
    if node.version >= 9:
        return _scan_once(node, graph, inputs[:split], inputs[split:])
    always = node.builder.constant(True)

    def scan_row(index: Value) -> Trip:
        rows = [tensor.row(x, index) for x in inputs]
        return Trip(always, [], _scan_once(node, graph, rows[:split], rows[split:]))

    return _repeat(node, node.builder.size(inputs[0].shape[0]), always, [], scan_row)[1]
