"""Emits a fused function: its control flow, its scalars, and who holds each block.

Each value owns one reference, from its definition to its last use in its own region. An op that is that last use
may take the reference over, which is how carries, updates and lists come to be written in place.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

from tfc.backends.llvm import lists, memory
from tfc.backends.llvm.code import NULL, Code, Reg, Unit, word
from tfc.backends.llvm.elementwise import emit_elementwise, from_memory, memory_type, scalar_constant, to_memory
from tfc.backends.llvm.groups import Launcher
from tfc.backends.llvm.memory import Held
from tfc.backends.llvm.scope import Scope, is_scalar
from tfc.backends.llvm.sizes import widen
from tfc.backends.llvm.timing import Timer
from tfc.dialects import func, kernel, scf, tensor
from tfc.dialects.core import CompileError, Function, Op, OpDef, Region, Value
from tfc.dialects.core.types import MAX_RANK

OWNER, DATA, SHAPE = range(3)
RECORD_WORDS = SHAPE + MAX_RANK


def emit_function(unit: Unit, function: Function, variables: Sequence[str]) -> Reg:
    """Defines `i32 body(worker, inputs, outputs)`, which returns a status.

    Both are arrays of records: an owner, data and a shape. The inputs are the arguments, then the variables, and are
    only borrowed. The outputs are the results, then the variables' new values, each in a block that nobody else holds;
    a variable that is not written has a null owner and null data.
    """
    return _Emitter(unit, function, variables).emit()


class _Emitter:
    def __init__(self, unit: Unit, function: Function, variables: Sequence[str]) -> None:
        self.function, self.variables = function, {name: position for position, name in enumerate(variables)}
        self.code = code = Code(unit, "i32")
        self.scope = Scope(code, code.parameter("ptr"))
        self.inputs, self.outputs = code.parameter("ptr"), code.parameter("ptr")
        self.launcher = Launcher(self.scope)
        self.data_uses = cache(self._data_uses)
        self.emitters: dict[OpDef, Callable[[Op], None]] = {
            tensor.constant: self.constant,
            tensor.size: self.size,
            tensor.assertion: self.assertion,
            kernel.load: self.load,
            kernel.view: self.view,
            kernel.allocate: self.allocate,
            kernel.make: self.launcher.call,
            kernel.update: self.launcher.call,
            func.read_op: self.read,
            func.write_op: self.write,
            scf.for_op: self.for_loop,
            scf.while_op: self.while_loop,
            scf.if_op: self.branch,
            scf.case_op: self.branch,
            **dict.fromkeys(lists.EMITTERS, self.list_op),
        }

    def emit(self) -> Reg:
        body, code = self.function.body, self.code
        for position, argument in enumerate(body.arguments):
            self.receive(argument, position)
        for position in range(len(body.results), len(body.results) + len(self.variables)):
            for part in (OWNER, DATA):
                code.store(NULL, self.record(self.outputs, position, part))
        for table in (op for op in body.ops if op.definition is kernel.timings):
            timer = Timer(self.launcher, self.function, table)
            self.emitters |= {kernel.make: timer.call, kernel.update: timer.call, kernel.timings: lambda op: None}
        self.region(body, body.arguments, ())
        self.scope.op = None
        for position, result in enumerate(body.results):
            self.deliver(result, position)
        code.do("ret i32 0")
        self.scope.close()
        # A weight that is only read in its packed form is left out.
        mentioned = set(re.findall(r"@array\.\d+", code.text()))
        code.unit.arrays = {name: array for name, array in code.unit.arrays.items() if name in mentioned}
        return code.unit.add(code, "@body", "noinline")

    def record(self, records: Reg, position: int, part: int) -> Reg:
        return self.code.offset(records, "i64", position * RECORD_WORDS + part)

    def receive(self, value: Value, position: int) -> None:
        code = self.code
        data = code.load("ptr", self.record(self.inputs, position, DATA))
        if is_scalar(value):
            self.scope.scalars[value] = from_memory(code, code.load(memory_type(value.dtype), data), value.dtype)
        else:
            places = [
                self.record(self.inputs, position, SHAPE + (symbol.axis or 0)) for symbol in value.bound_symbols()
            ]
            self.scope.unflatten([value], [NULL, data, *(code.load("i64", place) for place in places)])

    def deliver(self, value: Value, position: int) -> None:
        """Hands over a reference that the caller holds."""
        code, scope = self.code, self.scope
        if is_scalar(value):
            held = scope.allocate(value.dtype.bytes)
            code.store(to_memory(code, scope.scalars[value], value.dtype), held.data)
        else:
            held = scope.writable(scope.held[value], scope.byte_count(value))
        for part, content in enumerate([*held, *(word(scope.size(size)) for size in value.shape)]):
            code.store(content, self.record(self.outputs, position, part))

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
        if op.result.rank:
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

    def allocate(self, op: Op) -> None:
        self.scope.held[op.result] = self.scope.allocate(self.scope.byte_count(op.result))

    def list_op(self, op: Op) -> None:
        self.launcher.before_handing_on(op)
        lists.EMITTERS[op.definition](self.scope, op)

    def read(self, op: Op) -> None:
        self.receive(op.result, len(self.function.body.arguments) + self.variables[op.attrs["variable"]])

    def write(self, op: Op) -> None:
        (value,), position = op.operands, len(self.function.body.results) + self.variables[op.attrs["variable"]]
        self.launcher.flush()
        memory.release(self.code, self.scope.worker, self.code.load("ptr", self.record(self.outputs, position, OWNER)))
        if not is_scalar(value):
            self.scope.take(value)
        self.deliver(value, position)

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
