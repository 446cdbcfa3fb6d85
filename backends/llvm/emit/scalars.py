"""Emits the ops that need no memory of their own: scalar arithmetic, checks, loads, stores and jumps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.backends.llvm.code import Code, Reg, word
from tfc.backends.llvm.emit.elementwise import emit_elementwise, from_memory, memory_type, scalar_constant, to_memory
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.backends.llvm.emit.sizes import widen
from tfc.dialects import scf, tensor
from tfc.dialects.core import Op


def is_scalar_op(op: Op) -> bool:
    is_known = isinstance(op.definition, tensor.Elementwise) or op.definition in (
        tensor.constant,
        tensor.size,
        tensor.assertion,
    )
    return is_known and all(map(is_scalar, op.results))


def emit(scope: Scope, op: Op) -> None:
    operands = [scope.scalars[operand] for operand in op.operands]
    if op.definition is tensor.assertion:
        scope.fail_if(scope.code.binary("xor", operands[0], 1), op.attrs["message"], operands[1:])
    elif op.definition is tensor.constant:
        scope.scalars[op.result] = scalar_constant(op.attrs["value"])
    elif op.definition is tensor.size:
        scope.scalars[op.result] = word(scope.size(op.attrs["value"]))
    else:
        dtypes = op.operands[-1].dtype, op.result.dtype
        scope.scalars[op.result] = emit_elementwise(scope.code, op.definition, operands, *dtypes)


def _address(scope: Scope, op: Op, data: Reg) -> Reg:
    at = word(scope.size(op.attrs["at"]))
    return scope.code.pure("ptr", f"getelementptr inbounds {memory_type(op.result.dtype)}, {data}, {at}")


def load(scope: Scope, op: Op, data: Reg) -> None:
    stored = scope.code.load(memory_type(op.result.dtype), _address(scope, op, data))
    scope.scalars[op.result] = from_memory(scope.code, stored, op.result.dtype)


def store(scope: Scope, op: Op, data: Reg) -> None:
    scope.code.store(to_memory(scope.code, scope.scalars[op.operands[1]], op.result.dtype), _address(scope, op, data))


def branch(scope: Scope, op: Op, arms: Sequence[Callable[[], Sequence[Reg]]]) -> list[Reg]:
    code, (selector,) = scope.code, op.operands
    if op.definition is scf.if_op:
        return code.choose(scope.scalars[selector], *arms)
    return code.switch(widen(code, scope.scalars[selector], selector.dtype), arms)


def is_below(code: Code, loop: scf.Loop, index: Reg, stop: Reg) -> Reg:
    return code.compare("slt" if loop.bounds[0].dtype.is_signed else "ult", index, stop)


def count(
    code: Code, loop: scf.Loop, start: Reg, stop: Reg, initial: Sequence[Reg], trip: Callable[..., Sequence[Reg]]
) -> list[Reg]:
    """A `for` loop, where `trip(index, *carried)` gives what is carried next."""
    add = "add nsw" if loop.bounds[0].dtype.is_signed else "add nuw"

    def step(index: Reg, *carried: Reg) -> list[Reg]:
        following = trip(index, *carried)
        return [code.binary(add, index, 1), *following]

    return code.repeat([start, *initial], lambda index, *_: is_below(code, loop, index, stop), step)[1:]
