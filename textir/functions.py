"""Builds one function from its syntax tree. Nothing is folded, so the IR is the text as it was written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from lark import Token

from tfc.dialects import func, kernel, scf, tensor
from tfc.dialects.core import (
    REGISTRY,
    UNKNOWN,
    Builder,
    Function,
    OpDef,
    ParseError,
    TensorType,
    Value,
    VerifyError,
    i64,
    suggest,
)
from tfc.dialects.core.sizes import as_symbol, is_spelt
from tfc.dialects.core.types import join
from tfc.textir.literals import MAX_INLINE, Literals
from tfc.textir.scope import Scope
from tfc.textir.syntax import Block, Expression, FunctionText, Statement, kind_of

RETURN = "return"
FAILS = "fails"
"""The attribute that marks an op whose sizes can never fit. A pass may leave one, but it is refused unless marked."""

DIM = "tensor.dim"
ALIASES = {"call": func.call.name, "func.return": RETURN}

# A loop's body is built again when a carry's size changes, so a small nest of such loops could take for ever.
MAX_REBUILDS = 32
REBUILD_ALLOWANCE = 20_000


class FunctionBuilder:
    def __init__(self, text: FunctionText, literals: Literals, functions: Mapping[str, Function]) -> None:
        self.text = text
        self.literals = literals
        self.functions = functions
        self.source = literals.source
        self.scope = Scope(self.source, text.body)
        is_fused = any(REGISTRY.get(statement.name) in kernel.FUSED for statement in text.body.walk())
        follows_i32 = not (is_fused or text.is_wrapping)
        self.builder = Builder(fold=False, follows_i32=follows_i32, location=self.source.at(text.name))
        self.budget = REBUILD_ALLOWANCE + MAX_REBUILDS * sum(1 for _ in text.body.walk())
        self.terminators = {RETURN, *(name for definition in REGISTRY.values() for name in definition.terminators)}

    def build(self) -> Function:
        text, source = self.text, self.source
        for name, _, written in text.arguments:
            self.scope.define(name, self.argument(written))
        self.scope.sizes.update(self.builder.named_sizes)
        results = self.block(text.body, RETURN)
        if len(results) == len(text.results):
            results = [self.returned(value, written) for value, (_, written) in zip(results, text.results)]
        argument_names = [source.text(public or name) for name, public, _ in text.arguments]
        result_names = [
            source.text(name) if name else f"result{position if len(text.results) > 1 else ''}"
            for position, (name, _) in enumerate(text.results)
        ]
        return self.builder.finish(source.text(text.name), argument_names, result_names, results)

    def argument(self, written: Expression) -> Value:
        return self.builder.argument(self.scope.type(written, new_symbols=True))

    def returned(self, value: Value, written: Expression) -> Value:
        try:
            return self.conform(value, written)
        except VerifyError as error:
            error.notes.append(("the function returns here", self.builder.location))
            raise

    def block(self, block: Block, terminator: str) -> list[Value]:
        """Builds the block's ops and gives what it yields, leaving the builder's location at its end."""
        for statement in block.statements:
            name = ALIASES.get(statement.name, str(statement.name))
            node = self.source.text(statement.node) if statement.node else ""
            self.builder.location = self.source.at(statement.name, node)
            if name in self.terminators:
                if name != terminator:
                    raise self.error(f"this region ends with {terminator}, found {name}")
                if statement is not block.statements[-1]:
                    raise self.error(f"{name} must be the last op of its region")
                return self.yielded(statement)
            self.statement(name, statement)
        self.builder.location = self.source.at(block.end)
        return []

    def error(self, message: str) -> VerifyError:
        return VerifyError(message, self.builder.location)

    def yielded(self, statement: Statement) -> list[Value]:
        operands = statement.operands
        extras = (statement.results, statement.attributes, statement.blocks, operands.parameters, operands.callee)
        if any(extras) or operands.literal:
            raise self.error(f"{statement.name} takes a list of %values and nothing else")
        return self.conform_all([self.scope.value(name) for name in operands.values], statement)

    def statement(self, name: str, statement: Statement) -> None:
        self.budget -= 1
        if self.budget < 0:
            raise self.error("too many nested loops change the sizes of their carries: this is past the limit")
        if name != DIM and name not in REGISTRY:
            known = [*REGISTRY, DIM, *self.terminators]
            in_full = next((other for other in known if other.endswith(f".{name}")), name)
            hint = suggest(in_full, known if in_full == name else [in_full])
            raise ParseError(f"unknown op '{name}'{hint}", self.builder.location)
        if name == DIM:
            results = [self.dim(statement)]
        elif REGISTRY[name].is_constant:
            results = [self.constant(statement)]
        else:
            results = self.conform_all(self.op(REGISTRY[name], statement), statement)
        if statement.results and len(statement.results) != len(results):
            raise self.error(f"{name} gives {_count(results, 'result')}, found {_count(statement.results, 'name')}")
        for result_name, value in zip(statement.results, results):
            self.scope.define(result_name, value)

    def op(self, definition: OpDef, statement: Statement) -> Sequence[Value]:
        if statement.operands.literal:
            raise self.error(f"{definition.name} takes %values; make this number with tensor.constant")
        operands = self.operands(statement.operands.values)
        attrs = self.attributes(definition, statement, operands)
        blocks, built = self.regions(definition, statement), set()

        def body(position: int, *arguments: Value) -> list[Value]:
            built.add(position)
            return self.region(definition, statement, blocks[position], position, arguments)

        self.builder.strict = not attrs.pop(FAILS, False)
        results = self.builder.emit(definition, operands, attrs, [partial(body, at) for at in range(len(blocks))])
        self.builder.strict = True
        if len(built) < len(blocks):
            raise self.error(f"{definition.name} has {_count(built, 'region')}, found {len(blocks)}")
        return results

    def operands(self, names: Sequence[Token]) -> list[Value]:
        """A loop's bound may be a number or a named size, which takes the type of the other bound."""
        values = [self.scope.value(name) if name.type == "VALUE" else self.scope.size(name) for name in names]
        dtype = next((value.dtype for value in values[:2] if isinstance(value, Value)), i64)
        return [value if isinstance(value, Value) else self.builder.constant(value, dtype) for value in values]

    def attributes(self, definition: OpDef, statement: Statement, operands: Sequence[Value]) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for name, expression in statement.attributes:
            if name in attrs:
                raise ParseError(f"the attribute '{name}' is given twice", self.source.at(name))
            attrs[str(name)] = self.scope.attribute(expression, definition.attributes.get(name))
        if callee := statement.operands.callee:
            attrs["callee"] = self.functions[self.source.text(callee)]
        if operands:
            for axes in attrs.keys() & {"axis", "axes"}:
                attrs[axes] = _from_the_front(attrs[axes], operands[0].rank)
            if isinstance(definition, tensor.Reduction):
                attrs.setdefault("axes", range(operands[0].rank))
        # What the written type already says need not be said again.
        missing = (definition.attributes.keys() & {"dtype", "shape", "type"}) - attrs.keys()
        if missing and len(statement.types) == 1:
            type = self.scope.type(statement.types[0])
            implied = {"dtype": type.leaf.dtype, "shape": type.leaf.shape, "type": type}
            attrs.update({name: implied[name] for name in missing})
        return attrs

    def regions(self, definition: OpDef, statement: Statement) -> list[Block]:
        blocks = list(statement.blocks)
        if definition is scf.if_op and len(blocks) == 1:
            blocks.append(Block((), blocks[0].end))
        if len(blocks) < len(definition.terminators):
            raise self.error(f"{definition.name} needs {_count(definition.terminators, 'region')}, found {len(blocks)}")
        for position, block in enumerate(blocks):
            if block.case and self.source.integer(block.case) != position:
                raise ParseError(f"expected case {position}: cases count up from 0", self.source.at(block.case))
        return blocks

    def region(
        self, definition: OpDef, statement: Statement, block: Block, position: int, arguments: Sequence[Value]
    ) -> list[Value]:
        names = block.parameters or statement.operands.parameters
        if len(names) != len(arguments):
            found = _count(names, "name")
            raise self.error(f"this region of {definition.name} takes {_count(arguments, 'argument')}, found {found}")
        with self.scope.nested():
            for name, argument in zip(names, arguments):
                self.scope.define(name, argument, may_shadow=True)
            return self.block(block, definition.terminators[min(position, len(definition.terminators) - 1)])

    def constant(self, statement: Statement) -> Value:
        literal = statement.operands.literal
        if literal is None or len(statement.types) != 1 or statement.attributes or statement.blocks:
            raise self.error("a constant is a value and a type, as in: tensor.constant [1.0, 2.5] : f32[2]")
        type, is_splat = self.scope.type(statement.types[0]), kind_of(literal) == "SCALAR"
        if not isinstance(type, TensorType) or UNKNOWN in type.shape or not (is_splat or type.is_static):
            raise self.error(f"a constant needs a tensor type with known sizes, found {type}")
        if is_splat and not (isinstance(count := type.count, int) and type.is_static and count <= MAX_INLINE):
            number = self.builder.constant(self.literals.array(literal, TensorType(type.dtype)))
            return tensor.broadcast(number, shape=type.shape)
        array = self.literals.array(literal, type)
        return self.builder.constant(np.array(array) if is_splat else array)

    def dim(self, statement: Statement) -> Value:
        operands, attributes = statement.operands.values, statement.attributes
        if len(operands) != 1 or [name for name, _ in attributes] != ["axis"] or statement.blocks:
            raise self.error(f"{DIM} takes a tensor and an axis, as in: {DIM} %x {{axis = 0}}")
        size = self.scope.dim(self.scope.value(operands[0]), self.scope.size(attributes[0][1]), operands[0])
        return self.conform_all([self.builder.size(size)], statement)[0]

    def conform_all(self, values: Sequence[Value], statement: Statement) -> list[Value]:
        if not statement.types:
            return list(values)
        if len(statement.types) != len(values):
            found = _count(statement.types, "type")
            raise self.error(f"{statement.name} gives {_count(values, 'value')}, found {found}")
        return [self.conform(value, written) for value, written in zip(values, statement.types)]

    def conform(self, value: Value, written: Expression) -> Value:
        """Holds a value to its written type. Where only the written size is known, that is a run-time check."""
        type = self.scope.type(written, new_symbols=True)
        if type == value.type:
            return value
        mismatch = VerifyError(f"the type is written as {type}, but the value is {value.type}", self.source.at(written))
        if join(type, value.type) is None:
            raise mismatch
        for axis, wanted in enumerate(type.leaf.shape):
            found, symbol = value.shape[axis], as_symbol(wanted)
            if wanted in (UNKNOWN, found):
                continue
            if value.is_list or (is_spelt(found) and is_spelt(wanted) and not self.is_new(wanted)):
                raise mismatch
            if symbol and self.is_new(wanted):
                # Inside a loop, a size may be known only until the body is built again.
                if is_spelt(found) and not self.builder.region.depth:
                    raise mismatch
                wanted = self.scope.sizes.setdefault(symbol.name, found)
            if wanted != found:
                value = tensor.expect(value, axis=axis, size=wanted)
        return value

    @staticmethod
    def is_new(size: Any) -> bool:
        symbol = as_symbol(size)
        return symbol is not None and not hasattr(symbol, "value")


def _from_the_front(axes: Any, rank: int) -> Any:
    if isinstance(axes, list):
        return [_from_the_front(axis, rank) for axis in axes]
    return axes + rank if isinstance(axes, int) and -rank <= axes < 0 else axes


def _count(items: Sequence[object] | set[int], noun: str) -> str:
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"
