"""The join that keeps the identity of objects, for code that writes through a name which differs by path.

After `old, new = new, old` in a loop, each variable has a slot, which the arrays move through. Distinct slots are
distinct objects. Any other name for one of those arrays, such as the caller's, becomes an `Alias`: a run-time choice
among the slots. So the names that the loop uses cost nothing, and the others cost a branch where they are used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfc.dialects import tensor
from tfc.dialects.core import Shape, Size, TensorType, Value, as_size, i64
from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.flow.joins import ByPath, Join, Plan, Slot, reference_to
from tfc.frontends.python.script.objects.values import Alias, Box, Kind, common_kind
from tfc.frontends.python.script.objects.views import Computed, Step, Strided, View
from tfc.frontends.python.script.state import Cell, Frame, Place, Variable, state

TOO_TANGLED = (
    "which object this name refers to depends on the path in a way that cannot be followed, and it is written to; "
    "assign a `.copy()`, or write into one array with `x[...] = y`"
)
_REST = "rest"
"""The option that holds whatever nothing else refers to."""


class Case(NamedTuple):
    """What a reference is on one path, under a condition."""

    path: int
    condition: Value | None
    reference: Any


class ExactJoin(Join):
    def __init__(self, paths: Sequence[Frame], site: Hashable) -> None:
        super().__init__(paths, site)
        self._moved: dict[tuple[int, Cell], Slot] = {}
        self._waiting: list[tuple[ByPath, list[Plan]]] = []
        """The references that got no slot. They are planned once it is known where the objects have moved."""
        self._mentions: Counter[tuple[int, Cell]] = Counter()
        self._merged: set[tuple[int, Cell]] = set()

    def plan(self, places: Iterable[Place], since: int | None = None) -> None:
        cells, forwarded = list[Cell](), list[Cell]()
        for place in sorted(places, key=lambda place: place.created_at):
            if isinstance(place, Variable):
                self.plan_place(place)
            elif isinstance(place, Cell):
                is_alias = any(isinstance(content, Alias) for content in self.on_each(place.peek).values())
                (forwarded if is_alias or place.type else cells).append(place)
        for cell in cells:
            if not any(moved is cell for _, moved in self._moved):
                self.plan_place(cell)
        everywhere = range(len(self.paths))
        for items, _ in self._waiting:
            self._mentions.update(self._mentioned(items))
        self._mentions.update(
            {key for cell in forwarded for key in self._mentioned(dict.fromkeys(everywhere, reference_to(cell)))}
        )
        done: set[Cell] = set()
        while True:
            while self._waiting:
                items, plan = self._waiting.pop(0)
                plan.append(self._choice(items))
            pending = {*forwarded, *(cell for _, cell in self._moved if self.is_old(cell))} - done
            if not pending:
                return
            cell = min(pending, key=lambda cell: cell.created_at)
            done.add(cell)
            self.signature.append(cell)
            self.plans[cell] = self._choice(dict.fromkeys(everywhere, reference_to(cell)), cell)

    def reference(self, items: ByPath) -> Plan:
        if all(self._is_movable(path, item) for path, item in items.items()):
            slots = {self._moved.get((path, item.cell)) for path, item in items.items()}
            if len(slots) == 1 and ((slot := slots.pop()) is None or slot.sources.keys() == items.keys()):
                return partial(self.made, self._move(items))
        plan: list[Plan] = []
        self._waiting.append((items, plan))
        return lambda: plan[0]()

    def _is_movable(self, path: int, item: Any) -> bool:
        with state().inside(self.paths[path]):
            is_whole = not getattr(item, "steps", ()) and not isinstance(item.cell.peek(), Alias)
        return is_whole and not item.cell.read_only and item.cell.root is item.cell

    def _move(self, items: ByPath) -> Slot:
        if any((path, item.cell) in self._merged for path, item in items.items()):
            raise refuse(TOO_TANGLED)
        slot = self.slot(items)
        self._moved.update({(path, item.cell): slot for path, item in items.items()})
        return slot

    def _cases(self, items: ByPath) -> list[Case]:
        cases = []
        for path, item in items.items():
            with self.on(path):
                cases += [Case(path, *alternative) for alternative in item.alternatives()]
        return cases

    def _mentioned(self, items: ByPath) -> set[tuple[int, Cell]]:
        return {(case.path, case.reference.cell) for case in self._cases(items) if case.reference}

    def _target(self, case: Case, own: Cell | None) -> Any:
        """Where the case's object is once the paths have met: a slot, an old cell, the rest, or nowhere."""
        if case.reference is None:
            return None
        cell = case.reference.cell
        key = (case.path, cell)
        if key in self._moved:
            return self._moved[key]
        if self.is_old(cell):
            return _REST if cell is own else cell
        if cell.root is not cell or cell.read_only:
            raise refuse(TOO_TANGLED)
        # Without this, a loop that makes an object on each trip would need a slot for every one.
        if (own or self._mentions[key] == 1) and cell.type:
            self._merged.add(key)
            return _REST
        return None if own else self._move({case.path: View(cell) if cell.type else case.reference})

    def _choice(self, items: ByPath, own: Cell | None = None) -> Plan:
        """Plans a reference as a choice among objects or, given the cell that it leads to, that cell's content."""
        groups: dict[tuple[Any, ...], list[Case]] = {}
        for case in self._cases(items):
            target = self._target(case, own)
            steps = () if target is _REST else getattr(case.reference, "steps", ())
            groups.setdefault((target, *map(self._outline, steps)), []).append(case)
        if own and list(groups) == [(_REST,)]:
            content = self.content(items)
            return lambda: tensor.expect_shape(content(), own.type.shape) if own.type else content()
        keys = sorted(groups, key=_rank)
        options = [self._option(key[0], groups[key], items) for key in keys]
        if len(options) == 1 and not own:
            return options[0]
        selector = self._integer([(case, number) for number, key in enumerate(keys) for case in groups[key]])

        def alias() -> Alias:
            return Alias(state().builder.size(selector()), [option() for option in options])

        first = next(iter(items.values()))
        if own:
            return alias
        if isinstance(first, Box):
            return lambda: Box(Cell(alias()), first.kind)
        dtype = common_kind([Kind(view.dtype, False) for view in items.values()]).dtype
        shape = self._sizes([(Case(path, None, view), view.shape) for path, view in items.items()])
        return lambda: View(Cell(alias(), TensorType(dtype, shape())))

    def _outline(self, step: Step) -> Hashable:
        if isinstance(step, Computed) and not self.sees_step(step):
            raise refuse(TOO_TANGLED)
        return step if isinstance(step, Computed) else (len(step.source), step.axes)

    def _option(self, target: Any, cases: Sequence[Case], items: ByPath) -> Plan:
        if target is None:
            self.signature.append(None)
            return lambda: None
        if target is _REST:
            return partial(self.made, self.slot({case.path: items[case.path] for case in cases}))
        self.signature.append(target.number if isinstance(target, Slot) else target)
        whole = partial(self.made, target) if isinstance(target, Slot) else partial(reference_to, target)
        first = cases[0].reference
        if isinstance(first, Box):
            return lambda: Box(whole().cell, first.kind)
        steps = [self._step([(case, case.reference.steps[at]) for case in cases]) for at in range(len(first.steps))]
        return lambda: View(whole().cell, tuple(step() for step in steps))

    def _step(self, found: Sequence[tuple[Case, Any]]) -> Callable[[], Step]:
        first: Step = found[0][1]
        self.signature.append(self._outline(first))
        if isinstance(first, Computed):
            return lambda: first
        source, starts, shape = (
            self._sizes([(case, getattr(step, part)) for case, step in found]) for part in ("source", "starts", "shape")
        )
        return lambda: Strided(source(), starts(), first.axes, shape())

    def _sizes(self, found: Sequence[tuple[Case, Shape]]) -> Callable[[], Shape]:
        sizes = [self._integer([(case, shape[at]) for case, shape in found]) for at in range(len(found[0][1]))]
        return lambda: tuple(size() for size in sizes)

    def _integer(self, found: Sequence[tuple[Case, Size]]) -> Callable[[], Size]:
        first = found[0][1]
        if self.sees(first) and all(size == first for _, size in found):
            self.signature.append(first)
            return lambda: first

        def choose(path: int) -> Value:
            builder = state().builder
            (_, size), *others = [(case, size) for case, size in found if case.path == path]
            chosen = builder.size(size)
            for case, size in others:
                chosen = tensor.select(case.condition, builder.size(size), chosen)
            return chosen

        value = self.hole(TensorType(i64), {case.path: partial(choose, case.path) for case, _ in found})
        return lambda: as_size(value())


def _rank(key: tuple[Any, ...]) -> tuple[int, int]:
    """Orders options the same way each time that a loop is traced."""
    target = key[0]
    if isinstance(target, Slot | Cell):
        return (0, target.number) if isinstance(target, Slot) else (1, target.created_at)
    return 2, target is None


def new_join(paths: Sequence[Frame], site: Hashable) -> Join:
    return (ExactJoin if site in state().exact_sites else Join)(paths, site)
