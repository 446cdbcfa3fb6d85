"""Builds branches and loops over items. Only the leaves that differ between paths become results or carries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import UNKNOWN, Builder, LoadError, Location, Region, Type, Value, VerifyError, bool_
from tfc.dialects.core.types import join
from tfc.frontends.tensorflow.items import Atom, Item, Known, Path, Unreachable, join_atoms, map_items, stand_in

Namer = Callable[[Path], str]
"""Gives the node to blame for the leaf at a path, or an empty string."""


@dataclass(frozen=True)
class _Result(Atom):
    position: int
    known: Known


@dataclass(frozen=True)
class _Carry(Atom):
    type: Type


def _unnamed(path: Path) -> str:
    return ""


def _fail(builder: Builder, reason: Unreachable) -> None:
    tensor.assert_(builder.constant(False), str(reason))


def _outside(leaf: Item, region: Region) -> Item:
    return leaf.seen_outside(region) if isinstance(leaf, Known) else leaf


def branch(selector: Value, bodies: Sequence[Callable[[], Item]], name: Namer = _unnamed, failed: Item = None) -> Item:
    """An `scf.if` on a bool, or an `scf.case` on an integer. `failed` stands for what a branch that fails gives."""
    builder, definition = selector.builder, scf.if_op if selector.dtype is bool_ else scf.case_op
    if selector.constant is not None:
        return bodies[scf.chosen_branch(selector.constant.item(), definition, len(bodies))]()
    regions, items, failures = [], [], []
    for body in bodies:
        with builder.nested() as region, builder.at(builder.location):
            regions.append(region)
            try:
                items.append(body())
            except Unreachable as reason:
                _fail(builder, reason)
                items.append(failed)
                failures.append(reason)
    if len(failures) == len(bodies):
        raise failures[0]
    yields: list[tuple[Type, Sequence[Value | None]]] = []

    def merge(path: Path, *leaves: Item) -> Item:
        present = [(leaf, region) for leaf, region in zip(leaves, regions) if leaf is not None]
        first = present[0][0]
        if not all(isinstance(leaf, Value) for leaf, _ in present):
            return join_atoms(*(_outside(leaf, region) for leaf, region in present))
        # An absent list is an empty one, whereas an absent tensor is never looked at.
        compared = leaves if first.is_list else [leaf for leaf, _ in present]
        if first.region not in regions and all(leaf is first for leaf in compared):
            return first
        type = _branch_type(present, Location(node=name(path)) if name(path) else builder.location)
        known = join_atoms(*(Known.of(leaf).seen_outside(region) for leaf, region in present))
        if evident := known.build(builder, type):
            return evident
        yields.append((type, leaves))
        return _Result(len(yields) - 1, known)

    merged = map_items(merge, *items)
    for position, region in enumerate(regions):
        with builder.nested(region):
            region.results = [leaves[position] or stand_in(builder, type) for type, leaves in yields]
    results = builder.attach(definition, [selector], {}, regions)
    return map_items(
        lambda path, leaf: leaf.known.refine(results[leaf.position]) if isinstance(leaf, _Result) else leaf, merged
    )


def choose(condition: Value, chosen: Item, other: Item) -> Item:
    return branch(condition, [lambda: chosen, lambda: other])


def _branch_type(present: Sequence[tuple[Value, Region]], location: Location) -> Type:
    type = scf.seen_outside(present[0][0].type, present[0][1])
    for value, region in present[1:]:
        if (both := join(type, scf.seen_outside(value.type, region))) is None:
            first = present[0][0]
            raise LoadError(
                f"branches must agree in element type and rank, but one gives {first.type} and another {value.type}",
                location,
                [(f"{leaf.type} comes from here", leaf.location) for leaf in (first, value) if str(leaf.location)],
            )
        type = both
    return type


def loop(
    builder: Builder,
    initial: Item,
    condition: Callable[[Item], Value],
    body: Callable[[Item], Item],
    changes: Callable[[Path], bool],
    name: Namer = _unnamed,
) -> Item:
    """An `scf.while`. Leaves for which `changes` holds are carried, with any others that the body changes."""
    start = map_items(
        lambda path, leaf: _Carry(leaf.type) if isinstance(leaf, Value) and changes(path) else leaf, initial
    )
    try:
        layout, trip = _settle(builder, start, body, name)
    except (LoadError, VerifyError) as error:
        layout, trip = _settle_growing(builder, start, body, name, error)
    with builder.nested() as test, builder.at(builder.location):
        test.results = [condition(_enter(builder, layout))]
    return _with_values(layout, builder.attach(scf.while_op, _carried(builder, layout, initial), {}, [test, trip]))


def repeat(count: Value, initial: Item, body: Callable[[Value, Item], Item]) -> Item:
    """Runs `body(index, item)` for each index below the i64 `count`."""
    builder = count.builder
    return loop(
        builder,
        (builder.size(0), initial),
        lambda state: state[0] < count,
        lambda state: (state[0] + 1, body(*state)),
        lambda path: True,
    )[1]


def _enter(builder: Builder, layout: Item) -> Item:
    return map_items(lambda path, leaf: builder.argument(leaf.type) if isinstance(leaf, _Carry) else leaf, layout)


def _carried(builder: Builder, layout: Item, item: Item) -> list[Value]:
    values = []

    def collect(path: Path, slot: Item, leaf: Item) -> None:
        if isinstance(slot, _Carry):
            values.append(leaf or stand_in(builder, slot.type))

    map_items(collect, layout, item)
    return values


def _settle(builder: Builder, layout: Item, body: Callable[[Item], Item], name: Namer) -> tuple[Item, Region]:
    """Builds the body until a trip fits the layout, which says what is carried, and as what type."""
    while True:
        with builder.nested() as region, builder.at(builder.location):
            before = _enter(builder, layout)
            try:
                after = body(before)
            except Unreachable as reason:
                _fail(builder, reason)
                after = before
            wider = _widen(layout, after, region, name)
            if wider == layout:
                region.results = _carried(builder, layout, after)
                wider = _widen(layout, _with_values(layout, region.results), region, name)
            if wider == layout:
                return layout, region
        layout = wider


def _with_values(layout: Item, values: Sequence[Value]) -> Item:
    remaining = iter(values)
    return map_items(lambda path, leaf: next(remaining) if isinstance(leaf, _Carry) else leaf, layout)


def _widen(layout: Item, after: Item, region: Region, name: Namer) -> Item:
    def widen(path: Path, slot: Item, leaf: Item) -> Item:
        if slot is leaf:
            return slot
        if not isinstance(slot, Value | _Carry | None) or not isinstance(leaf, Value | None):
            return join_atoms(*(_outside(part, region) for part in (slot, leaf) if part is not None))
        if leaf is None:
            return slot and _Carry(slot.type)
        yielded = scf.seen_outside(leaf.type, region)
        if slot is None:
            return _Carry(join(yielded, stand_in(region.builder, yielded).type) or yielded)
        if (both := join(slot.type, yielded)) is None:
            raise LoadError(
                f"a loop must keep the element type and rank of what it carries, but this enters as {slot.type} "
                f"and comes round as {leaf.type}",
                Location(node=name(path)) if name(path) else region.location,
            )
        return _Carry(both)

    return map_items(widen, layout, after)


def _settle_growing(
    builder: Builder, start: Item, body: Callable[[Item], Item], name: Namer, error: Exception
) -> tuple[Item, Region]:
    """A carry that starts empty and grows may make no sense at its first size, in code that the first trip skips."""

    def loosen(path: Path, leaf: Item) -> Item:
        if not isinstance(leaf, _Carry):
            return leaf
        return _Carry(leaf.type.with_shape(tuple(UNKNOWN if size == 0 else size for size in leaf.type.leaf.shape)))

    if (loose := map_items(loosen, start)) == start:
        raise error
    return _settle(builder, loose, body, name)
