"""Emits fused regions: control flow, scalars, and who holds each block.

Each value owns one reference, from its definition to its last use in its own region. An op that is that last use
may take the reference over, which is how carries, updates and lists come to be written in place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

from tfc.backends.llvm.code import NULL, Code, Reg, Unit, word
from tfc.backends.llvm.emit import lists, parallel
from tfc.backends.llvm.emit.elementwise import emit_elementwise, from_memory, memory_type, scalar_constant
from tfc.backends.llvm.emit.groups import Launcher
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.backends.llvm.emit.sizes import widen
from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import CompileError, Op, OpDef, Region, Value


class Emitter:
    """Emits into one LLVM function, whose first parameter is the worker and which returns a status."""

    def __init__(self, unit: Unit) -> None:
        self.code = code = Code(unit, "i32")
        self.scope = Scope(code, code.parameter("ptr"))
        self.launcher = Launcher(self.scope)
        self.uses_threads = True
        """Whether the trips of a parallel loop go to the threads."""
        self.data_uses = cache(self._data_uses)
        self.emitters: dict[OpDef, Callable[[Op], None]] = {
            tensor.constant: self.constant,
            tensor.size: self.size,
            tensor.assertion: self.assertion,
            tensor.to_pairs: self.retype,
            tensor.from_pairs: self.retype,
            kernel.load: self.load,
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

    def _data_uses(self, op: Op) -> Counter[Value]:
        """The blocks that an op needs. Sizes are in registers, so a use of a size alone keeps nothing alive."""
        inside = {
            value
            for region in op.regions
            for value in [*region.results, *(used for inner in region.ops for used in self.data_uses(inner))]
            if value.region is not region
        }
        used = [*op.operands, *(value for value in op.inputs if value in inside)]
        return Counter(value for value in used if not is_scalar(value))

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
        if emitter := self.emitters.get(op.definition):
            emitter(op)
        elif isinstance(op.definition, tensor.Elementwise) and not op.result.rank:
            operands = [self.scope.scalars[operand] for operand in op.operands]
            result = emit_elementwise(self.code, op.definition, operands, op.operands[-1].dtype, op.result.dtype)
            self.scope.scalars[op.result] = result
        else:
            raise CompileError(f"{op.name} must be lowered before code is generated", op.location)

    def constant(self, op: Op) -> None:
        if not is_scalar(op.result):
            self.scope.held[op.result] = Held(NULL, self.code.unit.array(op.attrs["value"]))
        else:
            self.scope.scalars[op.result] = scalar_constant(op.attrs["value"])

    def size(self, op: Op) -> None:
        self.scope.scalars[op.result] = word(self.scope.size(op.attrs["value"]))

    def assertion(self, op: Op) -> None:
        condition, *shown = (self.scope.scalars[operand] for operand in op.operands)
        self.scope.fail_if(self.code.binary("xor", condition, 1), op.attrs["message"], shown)

    def element(self, source: Held, op: Op) -> Reg:
        return self.code.offset(source.data, memory_type(op.result.dtype), self.scope.size(op.attrs["at"]))

    def load(self, op: Op) -> None:
        self.launcher.before_reading(op.operands[0])
        stored = self.code.load(memory_type(op.result.dtype), self.element(self.scope.held[op.operands[0]], op))
        self.scope.scalars[op.result] = from_memory(self.code, stored, op.result.dtype)

    def view(self, op: Op) -> None:
        self.launcher.before_handing_on(op)
        source = self.scope.take(op.operands[0])
        self.scope.held[op.result] = Held(source.owner, self.element(source, op))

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
        status = self.code.call("i32", "@rt.poll", self.scope.worker)
        self.code.return_if(self.code.compare("ne", status, 0), status)
        self.scope.unflatten(loop.carries, carried)
        return self.region(loop.body, loop.carries, loop.carries)

    def for_loop(self, op: Op) -> None:
        loop, code, scope = scf.Loop(op), self.code, self.scope
        if self.uses_threads and parallel.can_share_out(loop, self.data_uses):
            self.launcher.flush()
            parallel.share_out(loop, self, Emitter(code.unit))
            return
        start, stop = (scope.scalars[bound] for bound in loop.bounds)
        below = "slt" if loop.bounds[0].dtype.is_signed else "ult"

        def trip(index: Reg, *carried: Reg) -> list[Reg]:
            scope.scalars[loop.body.arguments[0]] = index
            return [code.binary("add", index, 1), *self.trip(loop, carried)]

        initial = self.enter_loop(loop)
        with self.launcher.loop(loop.body):
            _, *results = code.repeat([start, *initial], lambda index, *_: code.compare(below, index, stop), trip)
        scope.unflatten(op.results, results)

    def while_loop(self, op: Op) -> None:
        loop, test = scf.Loop(op), op.regions[0]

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
        scope, (selector,) = self.scope, op.operands
        handed = [value for value in self.data_uses(op) if value in scope.dying]
        scope.dying.clear()
        arms = [partial(self.region, region, handed, op.results) for region in op.regions]
        if op.definition is scf.if_op:
            results = self.code.choose(scope.scalars[selector], *arms)
        else:
            results = self.code.switch(widen(self.code, scope.scalars[selector], selector.dtype), arms)
        scope.unflatten(op.results, results)
