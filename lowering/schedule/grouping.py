"""Gathers neighbouring kernels into groups, which run a block of rows at a time while it is in the cache.

The other ops between a group's kernels move out of the way: ahead of the group if they need nothing from it, and
behind it if they only hand its results on, as views and lists do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tfc.dialects import kernel
from tfc.dialects.core import Builder, Function, Op, Region, Size, Value
from tfc.dialects.core import product as product_of
from tfc.dialects.core.sizes import divide_exactly, symbols, typical
from tfc.dialects.kernel import Halo, Product, groups
from tfc.lowering import tuning
from tfc.lowering.requirements import FUSED, PRIMITIVE, needs
from tfc.lowering.schedule.users import TidyRewriter, Users


@needs(*PRIMITIVE, FUSED)
def group_kernels(function: Function) -> Function:
    """Groups the kernels that read only their own rows of each other's results, or a window of rows."""
    users = Users(function.body)
    regions = [
        function.body,
        *(region for op in function.body.walk() if not kernel.is_kernel(op) for region in op.regions),
    ]
    steps = {region: list(_Planner(users).steps(region)) for region in regions}
    if not users.unused and not any(isinstance(step, Group) for each in steps.values() for step in each):
        return function
    return _Grouper(users, steps).function(function)


@dataclass
class Group:
    kernels: list[Op] = field(default_factory=list)
    cuts: list[Size] = field(default_factory=list)
    """The numbers of rows that suit all the kernels."""
    halo: Halo | None = None

    @property
    def rows(self) -> Size:
        return max(self.cuts, key=_fineness)

    @property
    def made(self) -> set[Value]:
        return {result for op in self.kernels for result in op.results}


def _fineness(rows: Size) -> tuple[int, int]:
    return typical(rows), len(symbols(rows))


def _bytes(value: Value) -> int:
    return typical(value.type.leaf.count) * value.dtype.bytes


def _limit(op: Op) -> Size | None:
    """The most rows that it pays to cut a kernel into, if each block would pack a large operand anew."""
    if op.definition is not kernel.product:
        return None
    found = Product(op)
    if found.slides or found.right.is_packed or typical(found.depth * found.column.extent) <= tuning.SMALL_OPERAND:
        return None
    return product_of(axis.extent for axis in found.outer)


class _Planner:
    def __init__(self, users: Users) -> None:
        self.users = users
        self.group = Group()
        self.behind: list[Op] = []
        self.pending: set[Value] = set()
        """The results of the group, and of the ops behind it."""

    def steps(self, region: Region) -> Iterator[Op | Group]:
        for op in region.ops:
            if op not in self.users.unused:
                yield from self.place_kernel(op) if kernel.is_kernel(op) else self.place_other(op)
        yield from self.close()

    def close(self) -> list[Op | Group]:
        group, behind = self.group, self.behind
        self.group, self.behind, self.pending = Group(), [], set()
        return [*([group] if len(group.kernels) > 1 else group.kernels), *behind]

    def is_read(self, value: Value) -> bool:
        return any(user in self.group.kernels for user in self.users.of[value])

    def place_other(self, op: Op) -> Iterator[Op | Group]:
        hands_on = op.definition is kernel.view or (op.definition.consumes and any(each.is_list for each in op.results))
        is_waiting = not self.pending.isdisjoint(op.inputs)
        if is_waiting and hands_on and not op.regions:
            self.behind.append(op)
            self.pending.update(op.results)
            return
        if (
            is_waiting
            or op.regions
            or (op.definition.consumes and not hands_on and any(map(self.is_read, op.operands)))
        ):
            yield from self.close()
        yield op

    def place_kernel(self, op: Op) -> Iterator[Op | Group]:
        limit = _limit(op)
        own = [rows for rows in groups.row_counts(op) if limit is None or divide_exactly(limit, rows) is not None]
        own = own if all(result.rank for result in op.results) else []
        if own and (cuts := self.shared_cuts(op, own, limit)):
            self.group.cuts = cuts
        elif own and (banded := self.with_halo(op, own)):
            self.group.kernels.pop()
            yield from self.close()
            self.group, self.pending = banded, banded.made
        elif self.group.kernels and self.is_aside(op):
            yield op
            return
        else:
            yield from self.close()
            if not own:
                yield op
                return
            self.group.cuts = own
        self.group.kernels.append(op)
        self.pending.update(op.results)

    def is_aside(self, op: Op) -> bool:
        """A small kernel that needs nothing from the group, such as one that prepares weights, need not break it."""
        extents = op.attrs["extents"]
        is_small = all(isinstance(extent, int) for extent in extents) and len(extents) == 1
        return op.definition is kernel.make and is_small and self.pending.isdisjoint(op.inputs)

    def shared_cuts(self, op: Op, own: Sequence[Size], limit: Size | None) -> list[Size]:
        """The numbers of rows with which the kernel can join the group, and should."""
        group, made = self.group, self.group.made
        if (
            not group.kernels
            or not made.issuperset(self.pending.intersection(op.inputs))
            or not self.can_write(op, made)
        ):
            return []
        if group.halo and group.kernels[0].result in op.inputs:
            return []
        coarser = [rows for rows in own if any(divide_exactly(cut, rows) is not None for cut in group.cuts)]
        cuts = [
            rows
            for rows in dict.fromkeys(group.cuts if group.halo else [*group.cuts, *coarser])
            if (limit is None or divide_exactly(limit, rows) is not None) and groups.can_follow(op, made, rows)
        ]
        if not cuts:
            return []
        # Long rows overflow the cache, and a small batch has too few of them for the threads.
        rows = max(cuts, key=_fineness)
        coarsened = [
            *(group.kernels if rows != group.rows else []),
            *([op] if _fineness(rows) < _fineness(own[-1]) else []),
        ]
        longest = max((_bytes(result) for each in coarsened for result in each.results), default=0)
        return cuts if longest <= tuning.MAX_ROW_BYTES * typical(rows) else []

    def can_write(self, op: Op, made: set[Value]) -> bool:
        """The memory that a kernel writes over is found, and copied or journalled if need be, before the group runs."""
        if (target := groups.written_over(op)) is None:
            return True
        if target in made:
            while target and target.op and target in made and groups.written_over(target.op):
                target = groups.written_over(target.op)
            is_fresh = target is not None and (target in made or target.made_by(kernel.allocate) is not None)
            return is_fresh and self.users.of[op.operands[0]] == [op] and not [*groups.loads_of(op, op.operands)]
        is_scatter = op.definition is kernel.update and not groups.writes_own_rows(
            op, (groups.row_counts(op) or [1])[0]
        )
        return not self.is_read(target) and not (is_scatter and _has_computed_offset(op))

    def with_halo(self, op: Op, own: Sequence[Size]) -> Group | None:
        """A new group that is led by the last kernel of this one, if `op` slides a window down its large result."""
        if not self.group.kernels or (self.group.halo and len(self.group.kernels) == 2) or groups.written_over(op):
            return None
        lead = self.group.kernels[-1]
        if self.users.of[lead.results[0]] != [op] or _limit(lead) is not None:
            return None
        # What the lead reads from the rest of its group will have to be whole instead.
        if any(_bytes(value) > _bytes(lead.results[0]) for value in self.pending.intersection(lead.inputs)):
            return None
        for rows in (rows for rows in own if not groups.can_follow(op, lead.results, rows)):
            halo = groups.find_halo(lead, op, rows)
            if halo and typical(halo.high - halo.low) < typical(halo.lead_height) and groups.can_follow(op, (), rows):
                images = max(typical(rows) // max(typical(halo.height), 1), 1)
                return Group([lead], [rows], halo) if _bytes(lead.result) >= tuning.MIN_BANDED_BYTES * images else None
        return None


def _has_computed_offset(update: Op) -> bool:
    body = update.regions[0]
    return any(symbol.value.op and symbol.value.region is body for symbol in symbols(kernel.offset_of(update)))


class _Grouper(TidyRewriter):
    def __init__(self, users: Users, steps: dict[Region, list[Op | Group]]) -> None:
        super().__init__(users, Builder(fold=False, strict=False))
        self.steps = steps

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        self.bind(region.arguments, arguments)
        for step in self.steps.get(region, region.ops):
            if isinstance(step, Group):
                self.group(step)
            else:
                self.visit(step)
        return [self.value(result) for result in region.results]

    def group(self, group: Group) -> None:
        made = [result for op in group.kernels for result in op.results]
        needed = [value for value in made if any(user not in group.kernels for user in self.users.of[value])]

        def body() -> list[Value]:
            for op in group.kernels:
                self.visit(op)
            return [self.value(value) for value in needed]

        attrs = {"rows": self.size(group.rows), "halo": map(self.size, group.halo or ())}
        with self.builder.at(group.kernels[-1].location):
            self.bind(needed, self.builder.emit(kernel.group, (), attrs, [body]))
