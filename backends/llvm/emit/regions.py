"""Emits fused regions: control flow, scalars, and who holds each block.

Each value owns one reference, from its definition to its last use in its own region. An op that is that last use
may take the reference over, which is how carries, updates and lists come to be written in place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfc.backends.llvm.code import NULL, Code, Reg, Unit
from tfc.backends.llvm.emit import lists, nests, parallel, scalars
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.emit.groups import Launcher
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import CompileError, Op, OpDef, Region, Value
from tfc.lowering.memory.uniqueness import Uniqueness


class Emitter:
    """Emits into one LLVM function, whose first parameter is the worker and which returns a status."""

    def __init__(self, unit: Unit, uniqueness: Uniqueness) -> None:
        self.uniqueness = uniqueness
        self.code = code = Code(unit, "i32")
        self.scope = Scope(code, code.parameter("ptr"))
        self.launcher = Launcher(self.scope)
        self.uses_threads = True
        """Whether the trips of a parallel loop go to the threads."""
        self.data_uses = uniqueness.data_uses
        self.emitters: dict[OpDef, Callable[[Op], None]] = {
            tensor.constant: self.constant,
            tensor.to_pairs: self.retype,
            tensor.from_pairs: self.retype,
            kernel.load: self.load,
            kernel.store: self.store,
            kernel.unique: self.unique,
            kernel.view: self.view,
            kernel.allocate: self.allocate,
            kernel.make: self.launcher.call,
            kernel.update: self.launcher.call,
            scf.for_op: self.for_loop,
            scf.while_op: self.while_loop,
            scf.if_op: self.branch,
            scf.case_op: self.branch,
            **dict.fromkeys(lists.EMITTERS, self.list_op),
        }

    def region(self, region: Region, owned: Sequence[Value], receivers: Sequence[Value]) -> list[Reg]:
        """Emits a region that holds a reference to each of `owned`, and leaves one to each of its results."""
        scope = self.scope
        last_use = {value: op for op in region.ops for value in self.data_uses(op)}
        yielded = {value for value in region.results if not is_scalar(value)}
        mine = {*owned, *(result for op in region.ops for result in op.results)}

        def drop_unused(values: Sequence[Value]) -> None:
            for value in values:
                if not is_scalar(value) and value not in last_use and value not in yielded:
                    self.launcher.release(scope.held[value].owner)

        drop_unused(owned)
        for op in region.ops:
            uses = self.data_uses(op)
            ending = [value for value in uses if value in mine and last_use[value] is op and value not in yielded]
            dying = scope.dying = {value for value in ending if uses[value] == 1}
            scope.op = op
            self.op(op)
            for value in ending:
                if value in dying or uses[value] > 1:
                    self.launcher.release(scope.held[value].owner)
            drop_unused(op.results)
            self.code.cut_long_block()
        self.launcher.flush()
        scope.dying = yielded & mine
        for value in region.results:
            if not is_scalar(value):
                scope.take(value)
        return [reg for value, receiver in zip(region.results, receivers) for reg in scope.flatten(value, receiver)]

    def op(self, op: Op) -> None:
        if scalars.is_scalar_op(op):
            scalars.emit(self.scope, op)
        elif emitter := self.emitters.get(op.definition):
            emitter(op)
        else:
            raise CompileError(f"{op.name} must be lowered before code is generated", op.location)

    def constant(self, op: Op) -> None:
        self.scope.held[op.result] = Held(NULL, self.code.unit.array(op.attrs["value"]))

    def load(self, op: Op) -> None:
        self.launcher.before_reading(op.operands[0])
        scalars.load(self.scope, op, self.scope.held[op.operands[0]].data)

    def store(self, op: Op) -> None:
        self.unique(op)
        scalars.store(self.scope, op, self.scope.held[op.result].data)

    def unique(self, op: Op) -> None:
        self.launcher.flush()
        scope, held = self.scope, self.scope.take(op.operands[0])
        is_unshared = self.uniqueness.is_in_place(op)
        scope.held[op.result] = held if is_unshared else scope.writable(held, scope.byte_count(op.result))

    def view(self, op: Op) -> None:
        self.launcher.before_handing_on(op)
        source, at = self.scope.take(op.operands[0]), self.scope.size(op.attrs["at"])
        self.scope.held[op.result] = Held(source.owner, self.code.offset(source.data, memory_type(op.result.dtype), at))

    def retype(self, op: Op) -> None:
        self.launcher.before_handing_on(op)
        self.scope.held[op.result] = self.scope.take(op.operands[0])

    def allocate(self, op: Op) -> None:
        self.scope.held[op.result] = self.scope.allocate(self.scope.byte_count(op.result))

    def list_op(self, op: Op) -> None:
        self.launcher.before_handing_on(op)
        lists.EMITTERS[op.definition](self.scope, op)

    def enter_loop(self, loop: scf.Loop) -> list[Reg]:
        self.launcher.flush()
        for value in loop.initial:
            if not is_scalar(value):
                self.scope.take(value)
        return [reg for value, carry in zip(loop.initial, loop.carries) for reg in self.scope.flatten(value, carry)]

    def trip(self, loop: scf.Loop, carried: Sequence[Reg]) -> list[Reg]:
        self.scope.poll()
        self.scope.unflatten(loop.carries, carried)
        return self.region(loop.body, loop.carries, loop.carries)

    def for_loop(self, op: Op) -> None:
        loop = scf.Loop(op)
        if self.uses_threads and parallel.can_share_out(loop, self.data_uses):
            self.launcher.flush()
            parallel.share_out(loop, self, Emitter(self.code.unit, self.uniqueness))
        else:
            self.trips(loop, *(self.scope.scalars[bound] for bound in loop.bounds))

    def trips(self, loop: scf.Loop, start: Reg, stop: Reg) -> None:
        """Runs a `for` loop between these bounds."""

        def trip(index: Reg, *carried: Reg) -> list[Reg]:
            self.scope.scalars[loop.body.arguments[0]] = index
            return self.trip(loop, carried)

        if not self.runs_as_nest(loop, [start, stop]):
            initial = self.enter_loop(loop)
            with self.launcher.loop(loop.body):
                results = scalars.count(self.code, loop, start, stop, initial, trip)
            self.scope.unflatten(loop.op.results, results)

    def runs_as_nest(self, loop: scf.Loop, bounds: Sequence[Reg]) -> bool:
        if (homes := nests.nest_homes(loop, self.uniqueness)) is not None:
            self.launcher.flush()
            nests.call_nest(self.scope, loop, homes, bounds)
        return homes is not None

    def while_loop(self, op: Op) -> None:
        loop, test = scf.Loop(op), op.regions[0]
        if self.runs_as_nest(loop, []):
            return

        def goes_on(*carried: Reg) -> Reg:
            self.scope.unflatten(test.arguments, carried)
            return self.region(test, (), test.results)[0]

        initial = self.enter_loop(loop)
        with self.launcher.loop(loop.body):
            results = self.code.repeat(initial, goes_on, lambda *carried: self.trip(loop, carried))
        self.scope.unflatten(op.results, results)

    def branch(self, op: Op) -> None:
        """The branch that runs takes over the values that die here, so that it can update them in place."""
        self.launcher.flush()
        scope = self.scope
        handed = [value for value in self.data_uses(op) if value in scope.dying]
        scope.dying.clear()
        arms = [partial(self.region, region, handed, op.results) for region in op.regions]
        scope.unflatten(op.results, scalars.branch(scope, op, arms))
