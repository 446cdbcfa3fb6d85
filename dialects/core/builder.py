"""Builds well-typed IR, one op at a time."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfc.dialects.core.content import infer_elements
from tfc.dialects.core.definition import Body, OpDef, SizeConflict
from tfc.dialects.core.diagnostics import NOWHERE, Location, RunError, VerifyError
from tfc.dialects.core.ir import Attrs, Basics, Function, Op, Region, Value, sizes_in
from tfc.dialects.core.sizes import UNKNOWN, Poly, Size, Symbol, as_symbol
from tfc.dialects.core.types import MAX_ELEMENTS, MAX_RANK, DType, TensorType, Type, i32, i64

MAX_DEPTH = 40
# Folding may make a constant this much larger than its operands. Bigger ones stay as the ops that compute them.
MAX_FOLDED_GROWTH = 256
# A constant with more elements than this is not folded into a wider type, so that narrow weights stay narrow.
MAX_WIDENED = 4096


class Builder:
    """Builds one function.

    Sizes that must agree but are not evidently equal get a run-time check, `Basics.expect`. With `strict`, a
    conflict that the types spell out is an error instead: front ends want that, and passes do not, since the op
    may never run. With `fold`, each op is simplified as it is built, and equal ops are built once. Without
    `follows_i32`, arithmetic in i32 is not taken for that of sizes, which never wraps round.
    """

    def __init__(
        self, *, fold: bool = True, strict: bool = True, follows_i32: bool = True, location: Location = NOWHERE
    ) -> None:
        self.fold = fold
        self.follows_i32 = follows_i32
        self.strict = strict
        self.location = location
        self.open_regions = [Region(self, 0, location)]
        self.named_sizes: dict[str, Size] = {}
        self._built: dict[Region, dict[Hashable, Sequence[Value]]] = {self.region: {}}

    @property
    def region(self) -> Region:
        return self.open_regions[-1]

    def argument(self, type: Type, name: str = "") -> Value:
        """Adds an argument to the current region. A function's first use of a symbol's name binds it."""
        _check_limits(type)
        value = Value(type, self.region, name=name)
        if not self.region.depth:
            shape = []
            for axis, size in enumerate(value.shape):
                if (symbol := as_symbol(size)) and symbol.name:
                    size = self.named_sizes.setdefault(symbol.name, Symbol(value, axis, symbol.name).size)
                shape.append(size)
            value.type = type.with_shape(tuple(shape))
        self.region.arguments.append(value)
        return value

    def finish(
        self, name: str, argument_names: Sequence[str], result_names: Sequence[str], results: Sequence[Value]
    ) -> Function:
        self.region.results = list(results)
        self.region.end = self.location
        self._built[self.region].clear()
        return Function(name, self.region, tuple(argument_names), tuple(result_names))

    @contextmanager
    def at(self, location: Location) -> Iterator[None]:
        before, self.location = self.location, location
        try:
            yield
        finally:
            self.location = before

    @contextmanager
    def nested(self, reopened: Region | None = None) -> Iterator[Region]:
        """Builds into a new region inside the current one. The caller sets its results and gives it to `attach`.

        Until then, the region may be `reopened` to add to it.
        """
        if self.region.depth >= MAX_DEPTH:
            raise VerifyError(f"regions nest more than {MAX_DEPTH} deep, which is the limit", self.location)
        region = reopened or Region(self, self.region.depth + 1, self.location)
        self.open_regions.append(region)
        self._built[region] = {}
        try:
            yield region
        finally:
            self.open_regions.pop()
            del self._built[region]

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Builds into the open region of that depth, ahead of the op whose regions are still being built."""
        inner = self.open_regions[depth + 1 :]
        del self.open_regions[depth + 1 :]
        try:
            yield
        finally:
            self.open_regions += inner

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back the ops built in the current region if an exception ends the block."""
        region, count, built = self.region, len(self.region.ops), dict(self._built[self.region])
        try:
            yield
        except Exception:
            del region.ops[count:]
            self._built[region] = built
            raise

    def build_region(self, types: Sequence[Type], body: Body) -> Region:
        with self.nested() as region, self.at(self.location):
            region.results = list(body(*[self.argument(type) for type in types]))
            region.end = self.location
        return region

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        """A constant from a number or an array, which must not change afterwards; or a size as a scalar."""
        if isinstance(value, Poly):
            scalar = self.emit(Basics.size, (), {"value": value})[0]
            return scalar if dtype in (None, i64) else Basics.cast(scalar, dtype=dtype)
        try:
            with np.errstate(all="ignore"):
                array = np.asarray(value, dtype and dtype.numpy)
        except (OverflowError, ValueError):
            raise VerifyError(f"{value} does not fit in {dtype}", self.location) from None
        return self.emit(Basics.constant, (), {"value": array})[0]

    def size(self, size: Size) -> Value:
        """A size as an i64 scalar."""
        return self.constant(size, i64)

    def emit(
        self, definition: OpDef, operands: Sequence[Value], attrs: Attrs | None = None, bodies: Sequence[Body] = ()
    ) -> Sequence[Value]:
        """Builds an op, with one of `bodies` for each of its regions, and returns its results."""
        try:
            attrs = definition.normalise(attrs or {})
            regions = definition.build_regions(self, operands, attrs, bodies) if definition.build_regions else ()
        except VerifyError as error:
            raise place(error, definition, self.location) from None
        return self.attach(definition, operands, attrs, regions)

    def attach(
        self, definition: OpDef, operands: Sequence[Value], attrs: Attrs, regions: Sequence[Region]
    ) -> Sequence[Value]:
        """Builds an op around finished regions. `attrs` must be in normal form."""
        op = Op(definition, operands, attrs, regions, self.location)
        shared = self.fold and not regions and not op.has_effects and not definition.is_unique
        key = (definition, op.operands, *map(_identity, attrs.values())) if shared else None
        try:
            self._check_visible(op)
            for region in self.open_regions if shared else ():
                if found := self._built[region].get(key):
                    return found
            types = self._infer(op)
        except SizeConflict as conflict:
            if self.strict and conflict.is_evident:
                raise place(VerifyError(conflict.message), definition, self.location) from None
            checked = list(operands)
            checked[conflict.operand] = Basics.expect(
                operands[conflict.operand], axis=conflict.axis, size=conflict.wanted
            )
            return self.attach(definition, checked, attrs, regions)
        except VerifyError as error:
            raise place(error, definition, self.location) from None

        home = self._home(op, types) if shared else self.region
        op.results = tuple(Value(type, home, op) for type in types)
        if definition.symbolic and (self.follows_i32 or not operands or op.result.dtype is not i32):
            op.result.elements = infer_elements(op)
        if shared and len(types) == 1 and (simpler := self._simplify(op)):
            self._built[self.region][key] = (simpler,)
            return (simpler,)
        home.ops.append(op)
        if shared:
            self._built[home][key] = op.results
        return op.results

    def _check_visible(self, op: Op) -> None:
        for value in op.inputs:
            if value.region not in self._built or value.region.depth > self.region.depth:
                message = f"%{value.name or 'value'} is used outside the region that defines it"
                raise VerifyError(message, notes=[("it is defined here", value.location)])

    def _infer(self, op: Op) -> Sequence[Type]:
        types, op.needs = op.definition.infer(op)
        for type in types:
            _check_limits(type)
        for need in op.needs:
            if self.strict and not self.region.depth and need.never_holds:
                raise VerifyError(need.message.format(*need.shown))
        return types

    def _home(self, op: Op, types: Sequence[Type]) -> Region:
        """Constants and scalar arithmetic go as far out as they can, so that equal sizes get equal symbols."""
        values = [*types, *(operand.type for operand in op.operands)]
        is_scalar = all(isinstance(type, TensorType) and not type.shape for type in values)
        if not (is_scalar or op.definition.is_constant) or op.can_fail:
            return self.region
        return self.open_regions[max((value.region.depth for value in op.inputs), default=0)]

    def _simplify(self, op: Op) -> Value | None:
        if op.definition.is_constant:
            return None
        result = op.result
        if result.elements is not None:
            if not any(isinstance(size, Poly) for size in result.elements):
                return self.constant(result.content, result.dtype)
            if not result.rank and any(operand.rank for operand in op.operands):
                return self.constant(result.elements[0], result.dtype)
        if op.definition.fold and (simpler := op.definition.fold(op)):
            return simpler
        return self._fold_constants(op)

    def _fold_constants(self, op: Op) -> Value | None:
        if op.needs or not op.definition.evaluate or any(operand.constant is None for operand in op.operands):
            return None
        arrays, type = [operand.constant for operand in op.operands], op.result.type
        if not isinstance(type, TensorType) or not type.is_static or any(sizes_in(tuple(op.attrs.values()))):
            return None
        given = sum(array.size for array in arrays if array is not None)
        is_narrow = (
            op.definition is Basics.cast and op.operands[0].dtype.kind != "b" and op.operands[0].dtype.bytes <= 2
        )
        if is_narrow and given > MAX_WIDENED and type.dtype.bytes > 2:
            return None
        if not isinstance(count := type.count, int) or count > given + MAX_FOLDED_GROWTH:
            return None
        try:
            with np.errstate(all="ignore"):
                return self.constant(op.definition.compute(op, arrays, op.attrs), type.dtype)
        except RunError:
            return None  # The failure belongs to run time, if the op runs at all.


def place(error: VerifyError, definition: OpDef, location: Location) -> VerifyError:
    """Gives an error from a type rule the op's name and place, once."""
    if error.location is NOWHERE:
        error.location = Location() if location is NOWHERE else location
        error.message = f"{definition.name}: {error.message}"
    return error


def _check_limits(type: Type) -> None:
    if not (shape := type.leaf.shape):
        return
    if len(shape) > MAX_RANK:
        raise VerifyError(f"the rank {len(shape)} is above the limit of {MAX_RANK}")
    if math.prod(size for size in shape if isinstance(size, int) and size) > MAX_ELEMENTS and UNKNOWN not in shape:
        raise VerifyError(f"{type} has too many elements: the limit is 2**56")


def _identity(attribute: Any) -> Hashable:
    if isinstance(attribute, np.ndarray):
        small = attribute.size <= MAX_FOLDED_GROWTH
        return (attribute.dtype, attribute.shape, attribute.tobytes()) if small else id(attribute)
    if isinstance(attribute, float):
        return (repr(attribute),)  # Unlike ==, this tells -0.0 from 0.0, and 1.0 from 1.
    hashable: Hashable = attribute
    return hashable
