"""The join that keeps the identity of objects, for code that writes through a name which differs by path.

After `old, new = new, old` in a loop, each variable has a slot, which the arrays move through. Distinct slots are
distinct objects. Any other name for one of those arrays, such as the caller's, becomes an `Alias`: a run-time choice
among the slots. So the names that the loop uses cost nothing, and the others cost a branch where they are used.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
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


class Case(NamedTuple):
    """What a reference is on one path, under a condition."""

    path: int
    condition: Value | None
    reference: Any


@dataclass(eq=False)
class Pool:
    """A slot for whichever array a reference leads to, among those that have none.

    A reference leads to one array at a time, so a loop that makes an array on each trip needs only so many slots.
    """

    number: int
    cases: list[Case] = field(default_factory=list)
    slot: Slot | None = None


class ExactJoin(Join):
    def __init__(self, paths: Sequence[Frame], site: Hashable) -> None:
        super().__init__(paths, site)
        self._moved: dict[tuple[int, Cell], Slot] = {}
        self._waiting: list[tuple[ByPath, list[Plan]]] = []
        """The references that got no slot. They are planned once it is known where the objects have moved."""
        self._holders: dict[tuple[int, Cell], list[tuple[Value | None, Pool]]] = {}
        """For a new array that got no slot, the pools that take it, each under its condition."""
        self._pools: list[Pool] = []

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
        if any((path, item.cell) in self._holders for path, item in items.items()):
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

    def _targets(self, case: Case, own: Cell | None, pools: dict[object, Pool]) -> Iterator[tuple[Any, Case]]:
        """Where the case's object is once the paths have met: a slot, an old cell, a pool, or nowhere.

        If there are several, the last whose condition holds counts.
        """
        cell = case.reference and case.reference.cell
        if cell is None or (case.path, cell) in self._moved:
            yield self._moved.get((case.path, cell)), case
        elif self.is_old(cell) and cell is not own:
            yield cell, case
        elif cell.root is not cell or cell.read_only:
            raise refuse(TOO_TANGLED)
        elif cell.type is None:
            yield None if own and cell is not own else self._move({case.path: case.reference}), case
        else:
            holders = self._holders.setdefault((case.path, cell), [])
            earlier = holders[::-1]
            if all(condition is not None for condition, _ in holders):
                if (kind := (cell.type.rank, cell.type.dtype)) not in pools:
                    self._pools.append(pools.setdefault(kind, Pool(len(self._pools))))
                pools[kind].cases.append(case._replace(reference=View(cell)))
                holders += [] if own else [(case.condition, pools[kind])]
                yield pools[kind], case
            for condition, pool in earlier:
                with self.on(case.path):
                    both = [each for each in (case.condition, condition) if each is not None]
                    held = case._replace(condition=reduce(tensor.and_, both) if both else None)
                yield pool, held

    def _fill(self, pool: Pool) -> None:
        sources = {}
        for path in dict.fromkeys(case.path for case in pool.cases):
            cases = [case for case in pool.cases if case.path == path]
            sources[path] = first = cases[0].reference
            if len(cases) > 1:
                with self.on(path):
                    selector = _select([(case, number) for number, case in enumerate(cases)])
                    sizes = ([(case, case.reference.shape[axis]) for case in cases] for axis in range(first.ndim))
                    type = TensorType(first.dtype, tuple(as_size(_select(column)) for column in sizes))
                    sources[path] = View(Cell(Alias(selector, [case.reference for case in cases]), type))
        pool.slot = self.slot(sources)

    def _choice(self, items: ByPath, own: Cell | None = None) -> Plan:
        """Plans a reference as a choice among objects or, given the cell that it leads to, that cell's content."""
        pools: dict[object, Pool] = {}
        found = [pair for case in self._cases(items) for pair in self._targets(case, own, pools)]
        keyed = [((target, *map(self._outline, getattr(case.reference, "steps", ()))), case) for target, case in found]
        keys = sorted(dict.fromkeys(key for key, _ in keyed), key=_rank)
        if own and own.type and keys == [(pool,) for pool in pools.values()]:
            content, shape = self.content(items), own.type.shape
            return lambda: tensor.expect_shape(content(), shape)
        for pool in pools.values():
            self._fill(pool)
        options = [self._option(key[0], [case for other, case in keyed if other == key]) for key in keys]
        if len(options) == 1 and not own:
            return options[0]
        selector = self._integer([(case, keys.index(key)) for key, case in keyed])

        def alias() -> Alias:
            return Alias(state().builder.size(selector()), [option() for option in options])

        first = next(iter(items.values()))
        if own:
            return alias
        if isinstance(first, Box):
            return lambda: Box(Cell(alias()), first.kind)
        dtype = common_kind([Kind(view.dtype, False) for view in items.values()]).dtype
        sizes = self._sizes([(Case(path, None, view), view.shape) for path, view in items.items()])
        return lambda: View(Cell(alias(), TensorType(dtype, sizes())))

    def _outline(self, step: Step) -> Hashable:
        if isinstance(step, Computed) and not self.sees_step(step):
            raise refuse(TOO_TANGLED)
        return step if isinstance(step, Computed) else (len(step.source), step.axes)

    def _option(self, target: Any, cases: Sequence[Case]) -> Plan:
        if target is None:
            self.signature.append(None)
            return lambda: None
        target = target.slot if isinstance(target, Pool) else target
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

        paths = {case.path: [pair for pair in found if pair[0].path == case.path] for case, _ in found}
        value = self.hole(TensorType(i64), {path: partial(_select, pairs) for path, pairs in paths.items()})
        return lambda: as_size(value())


def _select(found: Sequence[tuple[Case, Size]]) -> Value:
    """The size of the last case whose condition holds, or else of the first."""
    builder = state().builder
    chosen = builder.size(found[0][1])
    for case, size in found[1:]:
        chosen = (
            builder.size(size) if case.condition is None else tensor.select(case.condition, builder.size(size), chosen)
        )
    return chosen


def _rank(key: tuple[Any, ...]) -> tuple[int, int]:
    """Orders options the same way each time that a loop is traced."""
    target = key[0]
    if isinstance(target, Slot | Pool):
        return isinstance(target, Pool), target.number
    return (3, 0) if target is None else (2, target.created_at)


def new_join(paths: Sequence[Frame], site: Hashable) -> Join:
    return (ExactJoin if site in state().exact_sites else Join)(paths, site)
