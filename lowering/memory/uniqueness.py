"""Finds, in a fused function, which use of a value takes its memory over, and which values share theirs with none.

A write whose target is unshared, and is taken over by it, needs neither a copy nor a look at a reference count.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from tfc.dialects import func, kernel, scf
from tfc.dialects.core import Op, Region, Value
from tfc.dialects.kernel import is_in_memory
from tfc.lowering.liveness import reach

WRITES = (kernel.store, kernel.update, kernel.product)
FRESH = (*WRITES, kernel.unique, kernel.make, kernel.pack, kernel.allocate)
"""These give memory that nothing else holds. With `kernel.load`, they also keep no hold on what they read."""


class Uniqueness:
    """`pinned` values are taken to be shared, and the `owned` carries to start unshared, whatever makes them."""

    def __init__(self, body: Region, pinned: Iterable[Value] = (), owned: Collection[Value] = ()) -> None:
        self.data_uses = cache(self._data_uses)
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        """For a carry, a view or the result of a loop or branch, the values whose memory it may be."""
        self._taken: set[tuple[Op | Region, Value]] = set()
        self._owned = owned
        self._shared = {*body.arguments, *pinned}
        self._region(body, body.arguments)
        heirs: dict[Value, list[Value]] = defaultdict(list)
        for heir, sources in self.sources.items():
            for source in sources:
                heirs[source].append(heir)
        self._shared = reach(self._shared, heirs)

    def takes(self, user: Op | Region, value: Value) -> bool:
        """Whether this is the value's last use, and the only one that the op, or the region's end, makes of it."""
        return (user, value) in self._taken

    def is_shared(self, value: Value) -> bool:
        return value in self._shared

    def is_handed_over(self, user: Op, value: Value) -> bool:
        """Whether the op becomes the only holder of the value's memory."""
        return self.takes(user, value) and not self.is_shared(value)

    def is_in_place(self, write: Op) -> bool:
        return self.is_handed_over(write, write.operands[0])

    def _data_uses(self, op: Op) -> Counter[Value]:
        """The blocks that an op needs. Sizes are in registers, so a use of a size alone keeps nothing alive."""
        inside = {
            value
            for region in op.regions
            for value in [*region.results, *(used for inner in region.ops for used in self.data_uses(inner))]
            if value.region is not region
        }
        used = [*op.operands, *(value for value in op.inputs if value in inside)]
        return Counter(filter(is_in_memory, used))

    def _region(self, region: Region, given: Iterable[Value]) -> None:
        mine = {*given, *(result for op in region.ops for result in op.results)}
        last_use: dict[Value, Op | Region] = {value: op for op in region.ops for value in self.data_uses(op)}
        last_use |= dict.fromkeys(region.results, region)
        for value, user in last_use.items():
            count = self.data_uses(user)[value] if isinstance(user, Op) else region.results.count(value)
            if value in mine and count == 1:
                self._taken.add((user, value))
        for op in region.ops:
            self._op(op)

    def _op(self, op: Op) -> None:
        if loop := scf.Loop.of(op):
            self._loop(loop)
        elif scf.is_branch(op):
            handed = [value for value in self.data_uses(op) if self.takes(op, value)]
            for region in op.regions:
                self._region(region, handed)
                for yielded, result in zip(region.results, op.results):
                    self._pass(region, yielded, result)
        elif op.definition is kernel.group:
            self._group(op)
        elif op.definition is func.cached:
            self._region(op.regions[0], ())
            self._shared.update(op.results)
        elif op.definition is kernel.view:
            self._pass(op, op.operands[0], op.result)
        elif op.definition not in (*FRESH, kernel.load):
            self._shared.update(op.results, self.data_uses(op))

    def _group(self, group: Op) -> None:
        """Its kernels run at the same time, so one of them takes a value over only if no other uses it."""
        (body,) = group.regions
        users = Counter(value for op in body.ops for value in self.data_uses(op))
        self._region(body, [value for value in self.data_uses(group) if self.takes(group, value) and users[value] == 1])
        for yielded, result in zip(body.results, group.results):
            self._pass(body, yielded, result)

    def _loop(self, loop: scf.Loop) -> None:
        for region in loop.op.regions:
            self._region(region, loop.carries if region is loop.body else ())
        for initial, carry, yielded, result in zip(loop.initial, loop.carries, loop.yields, loop.op.results):
            for heir in (carry, result):
                self._pass(loop.body, yielded, heir)
                if carry not in self._owned:
                    self._pass(loop.op, initial, heir)

    def _pass(self, user: Op | Region, value: Value, heir: Value) -> None:
        if is_in_memory(value):
            self.sources[heir].append(value)
            if not self.takes(user, value):
                self._shared.add(value)


def find_homes(loop: scf.Loop) -> dict[Value, Value] | None:
    """For each tensor of the loop that always lies where one of its carries or captures does, that one.

    None unless each carry is among them, and stays where it came in.
    """
    homes = {value: value for value in (*loop.carries, *loop.op.inputs) if is_in_memory(value)}

    def settle(heirs: Iterable[Value], *options: Iterable[Value]) -> None:
        for heir, *values in zip(heirs, *options):
            found = {homes.get(value) for value in values}
            if len(found) == 1 and (home := found.pop()) and not heir.is_list and not heir.bound_symbols():
                homes[heir] = home

    def visit(op: Op) -> None:
        if inner := scf.Loop.of(op):
            visit_loop(inner, inner.initial)
        elif scf.is_branch(op) or op.definition is kernel.group:
            for each in (each for region in op.regions for each in region.ops):
                visit(each)
            settle(op.results, *(region.results for region in op.regions))
        elif (
            op.attrs.get("in_place")
            or op.definition is kernel.share
            or (op.definition is kernel.view and op.attrs["at"] == 0)
        ):
            settle(op.results, op.operands)

    def visit_loop(inner: scf.Loop, initial: Iterable[Value]) -> bool:
        entered, before = list(initial), set(homes)
        for region in inner.op.regions:
            settle(inner.carries_in(region), entered)
            for op in region.ops:
                visit(op)
        stays = all(homes.get(carry) is homes.get(last) for carry, last in zip(inner.carries, inner.yields))
        if not stays:
            for value in set(homes) - before:
                del homes[value]
        settle(inner.op.results, inner.carries, inner.yields)
        return stays

    stays = visit_loop(loop, loop.carries)
    return homes if stays and all(result in homes for result in filter(is_in_memory, loop.op.results)) else None
