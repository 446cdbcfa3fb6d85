"""The `func` dialect: calls, and the variables that outlive one.

A function reads each variable as it stood when the call began. Its writes take effect when the call succeeds.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Builder,
    Function,
    Module,
    Op,
    OpDef,
    Rewriter,
    Size,
    Symbol,
    TensorType,
    Type,
    Typing,
    Value,
    VerifyError,
    always,
    at_least,
    suggest,
    type_of,
)
from tfc.dialects.core.attributes import FUNCTION, TEXT, TYPE
from tfc.dialects.core.sizes import as_symbol, substitute, symbols
from tfc.dialects.core.types import join, map_sizes

RANDOM_STATE = "tfc.random"
"""The variable behind random ops, a u64[2]: the seed, which `compile` sets, and how many draws have been made."""


def _call_rule(typing: Typing) -> list[Type]:
    callee: Function = typing.attrs["callee"]
    parameters = callee.body.arguments
    wanted = f"@{callee.name} takes ({', '.join(str(parameter.type) for parameter in parameters)})"
    typing.require(len(parameters) == len(typing.operands), wanted)
    typing.require(not any(map(uses_variable, callee.body.ops)), f"@{callee.name} must not use variables")
    given: dict[Symbol, Size] = {}
    for position, parameter in enumerate(parameters):
        typing.require(join(parameter.type, typing.tensor(position)), wanted)
        for axis, size in enumerate(parameter.shape):
            symbol, found = as_symbol(size), typing.tensor(position).shape[axis]
            typing.expect(position, axis, given.setdefault(symbol, found) if symbol else size)

    def seen_by_caller(size: Size) -> Size:
        return substitute(size, given.__getitem__) if given.keys() >= set(symbols(size)) else UNKNOWN

    return [map_sizes(result.type, seen_by_caller) for result in callee.body.results]


def _write_rule(typing: Typing) -> list[Type]:
    typing.tensor(0)
    return []


def _verify_call(op: Op, module: Module, depth: int) -> None:
    if module.functions.get(op.attrs["callee"].name) is not op.attrs["callee"]:
        raise VerifyError(f"@{op.attrs['callee'].name} is not a function of this module")


def _verify_variable(op: Op, module: Module, depth: int) -> None:
    name = op.attrs["variable"]
    if depth:
        raise VerifyError("a variable is read and written at the top of a function; carry it through regions")
    if name not in module.variables:
        raise VerifyError(f"there is no variable {name!r}{suggest(name, module.variables)}")
    held, found = type_of(module.variables[name]), (*op.operands, *op.results)[0].type
    if found != held:
        raise VerifyError(f"the variable {name!r} holds {held}, found {found}")


def _weight_rule(typing: Typing) -> Type:
    typing.require(typing.operands[0].constant is not None, "the operand must be a constant")
    return typing.tensor(0)


call = OpDef(
    "func.call",
    "calls a function that is defined above or below; recursion is not allowed",
    _call_rule,
    at_least(0),
    {"callee": FUNCTION},
    verify=_verify_call,
    can_fail=always,
    has_effects=True,
)
read_op = OpDef(
    "func.read",
    "a variable's value at the start of the call",
    lambda typing: typing.attrs["type"],
    0,
    {"variable": TEXT, "type": TYPE},
    verify=_verify_variable,
)
write_op = OpDef(
    "func.write",
    "sets a variable, once the call has succeeded",
    _write_rule,
    1,
    {"variable": TEXT},
    verify=_verify_variable,
    has_effects=True,
    consumes=True,
)


def _cached_rule(typing: Typing) -> list[Type]:
    types = [result.type for result in typing.regions[0].results]
    typing.require(all(isinstance(type, TensorType) and type.is_static for type in types), "sizes must be fixed")
    return types


cached = OpDef(
    "func.cached",
    "what the region yields, which depends only on variables that the function never writes, and so may be kept from "
    "call to call",
    _cached_rule,
    0,
    build_regions=lambda builder, operands, attrs, bodies: [builder.build_region([], bodies[0])],
    terminators=("func.yield",),
)


def uses_variable(op: Op) -> bool:
    return op.definition in (read_op, write_op)


weight = OpDef(
    "func.weight",
    "a constant itself, under a name by which a gradient can be asked for",
    _weight_rule,
    attributes={"name": TEXT},
    expand=lambda constant, name: constant,
)


def read(builder: Builder, variable: str, initial: Array) -> Value:
    return builder.emit(read_op, (), {"variable": variable, "type": type_of(initial)})[0]


def write(variable: str, value: Value) -> None:
    value.builder.emit(write_op, [value], {"variable": variable})


def written_variables(function: Function) -> set[str]:
    return {op.attrs["variable"] for op in function.body.ops if op.definition is write_op}


def writes_variables(function: Function) -> bool:
    return bool(written_variables(function))


def count_cached(function: Function) -> int:
    return sum(len(op.results) for op in function.body.ops if op.definition is cached)


def inline(builder: Builder, callee: Function, arguments: Sequence[Value]) -> list[Value]:
    return Rewriter(builder).inline(callee.body, *arguments)
