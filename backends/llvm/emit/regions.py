"""Emits the regions of a function that has been through `own`: control flow, and the ops between the kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfc.backends.llvm.code import NULL, Code, Reg, Unit
from tfc.backends.llvm.emit import launches, lists, memory, nests, parallel, scalars
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.emit.groups import Targets, launch
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Scope
from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import CompileError, Op, OpDef, Region, Value


class Emitter:
    """Emits into one LLVM function, whose first parameter is the worker and which returns a status."""

    def __init__(self, unit: Unit) -> None:
        self.code = code = Code(unit, "i32")
        self.scope = Scope(code, code.parameter("ptr"))
        self.targets: Targets = {}
        self.uses_threads = True
        """Whether the trips of a parallel loop go to the threads."""
        self.emitters: dict[OpDef, Callable[[Op], None]] = {
            tensor.constant: self.constant,
            tensor.to_pairs: self.retype,
            tensor.from_pairs: self.retype,
            kernel.load: self.load,
            kernel.store: self.store,
            kernel.unique: self.unique,
            kernel.view: self.view,
            kernel.allocate: self.allocate,
            kernel.share: self.share,
            kernel.release: self.release,
            kernel.pack: self.pack,
            **dict.fromkeys((kernel.make, kernel.update, kernel.product, kernel.group), self.launch),
            scf.for_op: self.for_loop,
            scf.while_op: self.while_loop,
            scf.if_op: self.branch,
            scf.case_op: self.branch,
            **dict.fromkeys(lists.EMITTERS, self.list_op),
        }

    def region(self, region: Region, receivers: Sequence[Value]) -> list[Reg]:
        """Gives the registers that carry the region's results to the receivers."""
        for op in region.ops:
            self.scope.op = op
            self.op(op)
            self.code.cut_long_block()
        return [
            reg for value, receiver in zip(region.results, receivers) for reg in self.scope.flatten(value, receiver)
        ]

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
        scalars.load(self.scope, op, self.scope.held[op.operands[0]].data)

    def store(self, op: Op) -> None:
        self.unique(op)
        scalars.store(self.scope, op, self.scope.held[op.result].data)

    def unique(self, op: Op) -> None:
        self.scope.held[op.result] = self.scope.target_of(op)

    def share(self, op: Op) -> None:
        held = self.scope.held[op.result] = self.scope.held[op.operands[0]]
        memory.retain(self.code, held.owner)

    def release(self, op: Op) -> None:
        for value in op.operands:
            memory.release(self.code, self.scope.worker, self.scope.held[value].owner)

    def launch(self, op: Op) -> None:
        launch(self.scope, op, self.targets)

    def pack(self, op: Op) -> None:
        launches.pack(self.scope, op)

    def view(self, op: Op) -> None:
        source, at = self.scope.held[op.operands[0]], self.scope.size(op.attrs["at"])
        self.scope.held[op.result] = Held(source.owner, self.code.offset(source.data, memory_type(op.result.dtype), at))

    def retype(self, op: Op) -> None:
        self.scope.held[op.result] = self.scope.held[op.operands[0]]

    def allocate(self, op: Op) -> None:
        self.scope.held[op.result] = self.scope.allocate(self.scope.byte_count(op.result))

    def list_op(self, op: Op) -> None:
        lists.EMITTERS[op.definition](self.scope, op)

    def enter_loop(self, loop: scf.Loop) -> list[Reg]:
        return [reg for value, carry in zip(loop.initial, loop.carries) for reg in self.scope.flatten(value, carry)]

    def trip(self, loop: scf.Loop, carried: Sequence[Reg]) -> list[Reg]:
        self.scope.poll()
        self.scope.unflatten(loop.carries, carried)
        return self.region(loop.body, loop.carries)

    def for_loop(self, op: Op) -> None:
        loop = scf.Loop(op)
        if self.uses_threads and parallel.can_share_out(loop):
            task = Emitter(self.code.unit)
            parallel.share_out(loop, self.scope, task.scope, partial(task.region, loop.body, ()))
        else:
            self.trips(loop, *(self.scope.scalars[bound] for bound in loop.bounds))

    def trips(self, loop: scf.Loop, start: Reg, stop: Reg) -> None:
        """Runs a `for` loop between these bounds."""

        def trip(index: Reg, *carried: Reg) -> list[Reg]:
            self.scope.scalars[loop.body.arguments[0]] = index
            return self.trip(loop, carried)

        if not self.runs_as_nest(loop, [start, stop]):
            initial = self.enter_loop(loop)
            results = scalars.count(self.code, loop, start, stop, initial, trip)
            self.scope.unflatten(loop.op.results, results)

    def runs_as_nest(self, loop: scf.Loop, bounds: Sequence[Reg]) -> bool:
        if (homes := nests.nest_homes(loop)) is not None:
            nests.call_nest(self.scope, loop, homes, bounds)
        return homes is not None

    def while_loop(self, op: Op) -> None:
        loop, test = scf.Loop(op), op.regions[0]
        if self.runs_as_nest(loop, []):
            return

        def goes_on(*carried: Reg) -> Reg:
            self.scope.unflatten(test.arguments, carried)
            return self.region(test, test.results)[0]

        initial = self.enter_loop(loop)
        results = self.code.repeat(initial, goes_on, lambda *carried: self.trip(loop, carried))
        self.scope.unflatten(op.results, results)

    def branch(self, op: Op) -> None:
        arms = [partial(self.region, region, op.results) for region in op.regions]
        self.scope.unflatten(op.results, scalars.branch(self.scope, op, arms))
