"""Emits a nest of loops that only computes scalars, loads and stores, as a function of its own.

No tensor of such a nest moves, and each that it writes is unshared. So its tensors are plain `noalias` pointers, and
it is the only code that is worth LLVM's own optimiser and vectoriser.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfc.backends.llvm.code import Code, Int, Reg, word
from tfc.backends.llvm.emit import scalars
from tfc.backends.llvm.emit.elementwise import register_type
from tfc.backends.llvm.emit.scope import Imports, Scope, is_scalar
from tfc.backends.llvm.emit.sizes import widen
from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import Op, Region, Value, as_size
from tfc.dialects.core.sizes import symbols
from tfc.lowering import tuning
from tfc.lowering.memory.uniqueness import find_homes
from tfc.lowering.raising.reductions import find_reductions

IDLE = (kernel.view, kernel.share, kernel.release)
"""No tensor moves in a nest, and its references balance, so these have nothing to do."""


def nest_homes(loop: scf.Loop) -> dict[Value, Value] | None:
    """If the loop is such a nest, where each of its tensors lies."""
    ops = [op for region in loop.op.regions for op in region.walk()]
    if not all(map(_belongs, ops)) or (homes := find_homes(loop)) is None:
        return None
    values = [
        *(value for op in ops for value in op.results),
        *(value for op in ops for r in op.regions for value in r.arguments),
    ]
    return homes if all(is_scalar(value) or value in homes for value in values) else None


def _belongs(op: Op) -> bool:
    is_control = (bool(scf.Loop.of(op)) and not op.attrs.get("parallel")) or scf.is_branch(op)
    return is_control or op.definition in (kernel.load, kernel.store, *IDLE) or scalars.is_scalar_op(op)


def call_nest(caller: Scope, loop: scf.Loop, homes: dict[Value, Value], bounds: Sequence[Reg]) -> None:
    """Runs the loop between these bounds, and gives the caller its results."""
    code, results = caller.code, list(filter(is_scalar, loop.op.results))
    for initial, carry, result in zip(loop.initial, loop.carries, loop.op.results):
        if not is_scalar(initial):
            caller.held[carry] = caller.held[result] = caller.held[initial]
    nest = _Nest(caller, homes)
    returned, written = code.stack("i64", max(len(results), 1)), nest.code.parameter("ptr", "noalias")
    nest.arguments.append(returned)
    nest.loop(loop, [nest.pass_in(bound) for bound in bounds])
    for position, result in enumerate(results):
        nest.code.store(nest.scope.scalars[result], nest.code.offset(written, "i64", position))
    nest.code.do("ret i32 0")
    function = code.unit.add(nest.code, attributes="noinline")
    code.unit.hot.add(function.name)
    status = code.call("i32", function, *nest.arguments)
    code.return_if(code.compare("ne", status, 0), status)
    for position, result in enumerate(results):
        caller.scalars[result] = code.load(register_type(result.dtype), code.offset(returned, "i64", position))


class _Nest:
    def __init__(self, caller: Scope, homes: dict[Value, Value]) -> None:
        self.code = Code(caller.code.unit, "i32")
        self.homes, self.arguments = homes, [caller.worker]
        self.scope = Scope(self.code, self.code.parameter("ptr"))
        self.scope.scalars = Imports(lambda value: self.pass_in(caller.scalars[value]))
        self.scope.symbols = Imports(lambda symbol: self.pass_in(word(caller.symbols[symbol])))
        self.data = Imports[Value, Reg](lambda home: self.pass_in(caller.held[home].data, "noalias"))
        self.sums: set[Op] = set()
        """The additions that may be reordered."""

    def pass_in(self, given: Reg, attributes: str = "") -> Reg:
        if given.name[0] != "%" and given.type != "ptr":
            return given
        self.arguments.append(given)
        return self.code.parameter(given.type, attributes)

    def read(self, values: Sequence[Value]) -> list[Reg]:
        return [self.scope.scalars[value] for value in values if is_scalar(value)]

    def bind(self, values: Sequence[Value], registers: Sequence[Reg]) -> None:
        self.scope.scalars.update(zip(filter(is_scalar, values), registers, strict=True))

    def region(self, region: Region, *arguments: Reg) -> list[Reg]:
        self.bind(region.arguments, arguments)
        for op in region.ops:
            self.scope.op = op
            self.op(op)
        return self.read(region.results)

    def op(self, op: Op) -> None:
        code, scope = self.code, self.scope
        if loop := scf.Loop.of(op):
            self.loop(loop, self.read(loop.bounds))
        elif scf.is_branch(op):
            self.bind(op.results, scalars.branch(scope, op, [partial(self.region, region) for region in op.regions]))
        elif op.definition is kernel.load:
            scalars.load(scope, op, self.data[self.homes[op.operands[0]]])
        elif op.definition is kernel.store:
            scalars.store(scope, op, self.data[self.homes[op.result]])
        elif op in self.sums:
            opcode = "fadd reassoc" if op.definition is tensor.add else "fsub reassoc"
            scope.scalars[op.result] = code.binary(opcode, *self.read(op.operands))
        elif op.definition not in IDLE:
            scalars.emit(scope, op)

    def loop(self, loop: scf.Loop, bounds: Sequence[Reg]) -> None:
        def polled(*arguments: Reg) -> list[Reg]:
            self.scope.poll()
            return self.region(loop.body, *arguments)

        initial = self.read(loop.initial)
        if not bounds:
            results = self.code.repeat(initial, lambda *carried: self.region(loop.op.regions[0], *carried)[0], polled)
        elif any(scf.Loop.of(op) for op in loop.body.walk()):
            results = scalars.count(self.code, loop, bounds[0], bounds[1], initial, polled)
        else:
            results = self.innermost(loop, *bounds, initial=initial)
        self.bind(loop.op.results, results)

    def innermost(self, loop: scf.Loop, start: Reg, stop: Reg, *, initial: Sequence[Reg]) -> list[Reg]:
        """Asking whether to stop would keep it from being vectorised, so it is asked between long runs of trips."""
        code, dtype, trip = self.code, loop.bounds[0].dtype, partial(self.region, loop.body)
        for position, reduction in find_reductions(loop).items():
            summed = loop.carries[position]
            if reduction.combine == "add" and summed.dtype.is_float and summed.dtype.bytes >= 4:
                self.sums.update(reduction.steps)
        if _is_brief(loop):
            return scalars.count(code, loop, start, stop, initial, trip)

        def run(first: Reg, *carried: Reg) -> list[Reg]:
            self.scope.poll()
            left: Int = code.sub(widen(code, stop, dtype), widen(code, first, dtype))
            length = code.intrinsic("umin", word(left), word(tuning.TRIPS_BETWEEN_POLLS))
            end = code.binary("add", first, code.convert("trunc", length, first.type))
            return [end, *scalars.count(code, loop, first, end, carried, trip)]

        return code.repeat([start, *initial], lambda first, *_: scalars.is_below(code, loop, first, stop), run)[1:]


def _is_brief(loop: scf.Loop) -> bool:
    """Whether the trips are few, or are bounded by the size of a tensor that they go through."""
    index, start, stop = map(as_size, (loop.body.arguments[0], *loop.bounds))
    if isinstance(trips := stop - start, int):
        return trips <= tuning.TRIPS_BETWEEN_POLLS
    offsets = (op.attrs["at"] for op in loop.body.ops if op.definition in (kernel.load, kernel.store))
    return loop.bounds[0].dtype.bits <= 16 or any(set(symbols(index)) & set(symbols(at)) for at in offsets)
