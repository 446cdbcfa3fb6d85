"""Emits a fused function: its body, and the records that its arguments, results and variables travel in."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from tfc.backends.llvm.code import MAX_OPTIMISED_ONCE, NULL, Reg, Unit, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.elementwise import from_memory, memory_type, to_memory
from tfc.backends.llvm.emit.patches import Patch
from tfc.backends.llvm.emit.regions import Emitter
from tfc.backends.llvm.emit.scope import is_scalar
from tfc.backends.llvm.emit.timing import Timer
from tfc.dialects import func, kernel, scf
from tfc.dialects.core import Function, Op, Value
from tfc.dialects.core.types import MAX_RANK
from tfc.lowering.memory.journalling import journalled_updates

OWNER, DATA, SHAPE = range(3)
RECORD_WORDS = SHAPE + MAX_RANK


def emit_function(unit: Unit, function: Function, variables: Sequence[str]) -> Reg:
    """Defines `i32 body(worker, inputs, outputs)`, which returns a status.

    Both are arrays of records: an owner, data and a shape. The inputs are the arguments, then the variables, and are
    only borrowed. The outputs are the results, then the variables' new values, each in a block that nobody else holds;
    a variable that is not written, or is patched where it lies, has a null owner. The results of `func.cached` count
    as further variables, whose data is null until they have been computed.
    """
    return _Function(unit, function, variables).emit()


class _Function(Emitter):
    def __init__(self, unit: Unit, function: Function, variables: Sequence[str]) -> None:
        super().__init__(unit)
        self.updates, self.patches = journalled_updates(function), dict[str, Patch]()
        self.function, self.variables = function, {name: position for position, name in enumerate(variables)}
        self.inputs, self.outputs = self.code.parameter("ptr"), self.code.parameter("ptr")
        self.emitters |= {func.read_op: self.read, func.write_op: self.write, func.cached: self.cached}

    def emit(self) -> Reg:
        body, code = self.function.body, self.code
        for position, argument in enumerate(body.arguments):
            self.receive(argument, position)
        for position in range(
            len(body.results), len(body.results) + len(self.variables) + func.count_cached(self.function)
        ):
            code.store(NULL, self.record(self.outputs, position, OWNER))
        for table in (op for op in body.ops if op.definition is kernel.timings):
            self.uses_threads = False
            timed = Timer(self.scope, self.function, table).around(self.launch)
            self.emitters |= dict.fromkeys((kernel.make, kernel.update, kernel.product, kernel.group), timed)
            self.emitters[kernel.timings] = lambda op: None
        self.region(body, ())
        self.scope.op = None
        for position, result in enumerate(body.results):
            self.deliver(result, position)
        code.do("ret i32 0")
        self.scope.close()
        has_loops = any(map(scf.Loop.of, body.walk()))
        is_worth_it = has_loops or len(code.lines) <= MAX_OPTIMISED_ONCE
        return code.unit.add(code, "@body", "noinline" if is_worth_it else "noinline optnone")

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

    def cached(self, op: Op) -> None:
        """The context holds these values, so here they are borrowed, even in the call that computes them."""
        code, (region,), body = self.code, op.regions, self.function.body
        places = range(len(self.variables), len(self.variables) + len(op.results))

        def data(records: Reg, first: int) -> list[Reg]:
            return [code.load("ptr", self.record(records, first + place, DATA)) for place in places]

        def compute() -> list[Reg]:
            self.region(region, ())
            for value, place in zip(region.results, places):
                self.deliver(value, len(body.results) + place)
            return data(self.outputs, len(body.results))

        known = data(self.inputs, len(body.arguments))
        for value, found in zip(op.results, code.choose(code.compare("eq", known[0], NULL), compute, lambda: known)):
            if is_scalar(value):
                self.scope.scalars[value] = from_memory(code, code.load(memory_type(value.dtype), found), value.dtype)
            else:
                self.scope.held[value] = memory.Held(NULL, found)

    def read(self, op: Op) -> None:
        code, name, count = self.code, op.attrs["variable"], len(self.function.body.arguments)
        self.receive(op.result, position := count + self.variables[name])
        if op in self.updates:
            owner = code.load("ptr", self.record(self.inputs, position, OWNER))
            arguments = [code.load("ptr", self.record(self.inputs, at, DATA)) for at in range(count)]
            patch = self.patches[name] = Patch(self.scope, op.result, owner, arguments)
            self.targets |= dict.fromkeys(self.updates[op], patch.writable)

    def write(self, op: Op) -> None:
        code, (value,), name = self.code, op.operands, op.attrs["variable"]
        position = len(self.function.body.results) + self.variables[name]
        memory.release(code, self.scope.worker, code.load("ptr", self.record(self.outputs, position, OWNER)))
        code.store(NULL, self.record(self.outputs, position, OWNER))
        owner = NULL if is_scalar(value) else self.scope.held[value].owner
        # A patched variable is written already. Its reference is never given up, so no later update changes it.
        patch = self.patches.get(name)
        with code.when(code.compare("ne", owner, patch.owner)) if patch else nullcontext():
            self.deliver(value, position)
