"""Writes reference counting into the IR, by the rules at the top of `dialects/kernel/buffers.py`.

An op that is a value's last use takes its reference over, which is how carries, updates and lists come to be written
in place. Any other op that consumes it gets a `buffer.share`, and a last use that only reads is followed by a release.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfc.dialects import kernel, scf
from tfc.dialects.core import Builder, Function, Op, Region, Rewriter, Value, as_size
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering.memory.journalling import journalled_updates
from tfc.lowering.memory.uniqueness import WRITES, Uniqueness
from tfc.lowering.memory.verifier import is_counted
from tfc.lowering.requirements import FUSED, PRIMITIVE, needs


@needs(*PRIMITIVE, FUSED)
def own(function: Function) -> Function:
    """Says who holds each block of memory, and which writes are in place. It must be the last pass."""
    pinned = [update.result for updates in journalled_updates(function).values() for update in updates]
    return _Owner(Uniqueness(function.body, pinned)).function(function)


class _Owner(Rewriter):
    def __init__(self, uniqueness: Uniqueness) -> None:
        super().__init__(Builder(fold=False, strict=False))
        self.uniqueness = uniqueness
        self.given: dict[Region, Sequence[Value]] = {}
        """The values that a region starts out holding."""
        self.borrowing: set[Region] = set()
        """The regions of kernels and groups, in which nothing is counted."""
        self.consumed: dict[Op, list[Value]] = {}
        self.reuses: dict[Op, list[int]] = {}

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        if region in self.borrowing:
            return super().inline(region, *arguments)
        self.bind(region.arguments, arguments)
        last_use: dict[Value, Op | Region] = {value: op for op in region.ops for value in self.uniqueness.data_uses(op)}
        last_use |= dict.fromkeys(region.results, region)
        held = dict.fromkeys(filter(is_counted, self.given.get(region, ())))

        def release(values: Iterable[Value]) -> None:
            if dead := [value for value in values if value in held]:
                self.builder.emit(kernel.release, [self.value(value) for value in dead])

        release(value for value in held if value not in last_use)
        for op in region.ops:
            with self.builder.at(op.location):
                taken = self.hand_over(op)
                self.visit(op)
                held |= dict.fromkeys(filter(is_counted, op.results))
                ending = [
                    value for value in self.uniqueness.data_uses(op) if last_use[value] is op and value not in taken
                ]
                release([*ending, *(result for result in op.results if result not in last_use)])
        results = [self.reference(region, value) for value in region.results]
        release(value for value in dict.fromkeys(region.results) if not self.uniqueness.takes(region, value))
        return results

    def reference(self, user: Op | Region, value: Value) -> Value:
        """The value, with a reference that the user may consume."""
        is_free = not is_counted(value) or self.uniqueness.takes(user, value)
        return self.value(value) if is_free else kernel.share(self.value(value))

    def hand_over(self, op: Op) -> set[Value]:
        """Finds the references that the op is to consume, and gives the values that lose their own to it."""
        takes = self.uniqueness.takes
        if scf.is_branch(op):
            handed = [value for value in self.uniqueness.data_uses(op) if takes(op, value)]
            self.given |= dict.fromkeys(op.regions, handed)
            return set(handed)
        if loop := scf.Loop.of(op):
            self.given[loop.body] = loop.carries
        taken = set[Value]()
        whole = set(op.regions[0].results if op.definition is kernel.group else op.results)
        for user in reversed(kernel.members(op) or [op]):
            if kernel.is_kernel(user):
                self.borrowing.update(op.regions, user.regions)
            operands = self.donors(user, op, whole) if user.definition is kernel.make else user.operands
            whole.update(operands)
            if user.definition.consumes:
                self.consumed[user] = [
                    each if each.region in op.regions else self.reference(user, each) for each in operands
                ]
                taken.update(each for each in operands if takes(user, each))
        return taken

    def donors(self, make: Op, launched: Op, whole: set[Value]) -> list[Value]:
        """Tensors that die here and whose memory a result can take, since each point overwrites just what it read.

        Only a result that is `whole` takes any. In a group, its donor is then whole too, and is made where it will be.
        """
        (body,), found = make.regions, dict[Value, int]()
        own_offset = flat_index(tuple(map(as_size, body.arguments)), make.attrs["extents"])
        loads = [op for op in body.ops if op.definition in kernel.LOADS]
        unfit = {op.operands[0] for op in loads if op.definition is not kernel.load or op.attrs["at"] != own_offset}

        def is_free(value: Value) -> bool:
            # An update in the group may be running in a variable's own memory.
            is_updated = value.region in launched.regions and value.op and kernel.written_over(value.op)
            return value not in unfit and not is_updated and is_counted(value) and self.uniqueness.takes(make, value)

        dying = list(filter(is_free, dict.fromkeys(op.operands[0] for op in loads)))
        for position, (result, how) in enumerate(zip(make.results, make.attrs["combine"])):
            alike = (
                each for each in dying if each.dtype is result.dtype and each.type.leaf.count == result.type.leaf.count
            )
            if how == "set" and result.rank and result in whole and (donor := next(alike, None)):
                dying.remove(donor)
                found[donor] = position
        self.reuses[make] = list(found.values())
        return list(found)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.consumed:
            return self.copy(op)
        # A tensor of a group is rewritten only with the group, after the references that the group consumes.
        operands, attrs = [self.value(operand) for operand in self.consumed[op]], dict(self.attrs(op))
        if op.definition is kernel.make:
            attrs["reuses"] = self.reuses[op]
        elif op.definition in WRITES and op.operands:
            attrs["in_place"] = self.uniqueness.is_in_place(op)
        return self.builder.emit(op.definition, operands, attrs, self.bodies(op))
