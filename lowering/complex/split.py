"""The pass that replaces each complex value with two real ones, so that no later pass or kernel knows of them.

A loop carries both parts, and a list becomes two lists. Only arguments, results and variables stay complex, since
callers see them: `tensor.to_pairs` and `tensor.from_pairs` convert there, and move no data.

Gradients follow JAX's convention: a cotangent is the conjugate of the cotangents of the two parts.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import ad, batch, func, linalg, lists, scans, scf, tensor
from tfc.dialects.core import (
    Attrs,
    Builder,
    CompileError,
    Function,
    ListType,
    Op,
    OpDef,
    Region,
    Rewriter,
    TensorType,
    Type,
    Value,
    bool_,
    declared_type,
    product,
)
from tfc.dialects.core.types import with_dtype
from tfc.lowering.complex.composites import Item, Twin, items_of, parts_of
from tfc.lowering.complex.functions import FUNCTIONS
from tfc.lowering.complex.pairs import Pair, choose, magnitude, sign
from tfc.lowering.expand import inline_calls

FORMULAS: dict[OpDef, Callable[..., Item]] = {
    **dict(FUNCTIONS.items()),
    tensor.complex: Pair,
    tensor.real: lambda z: z.real,
    tensor.imag: lambda z: z.imag,
    tensor.conj: Pair.conjugate,
    tensor.mul: operator.mul,
    tensor.scale: lambda z, w: choose(z.equals(0) | w.equals(0), z.filled(0), z * w),
    tensor.div: operator.truediv,
    tensor.abs_: magnitude,
    tensor.sign: sign,
    tensor.eq: lambda z, w: tensor.eq(z.real, w.real) & tensor.eq(z.imag, w.imag),
    tensor.ne: lambda z, w: tensor.ne(z.real, w.real) | tensor.ne(z.imag, w.imag),
}
PARTWISE = {
    *(tensor.add, tensor.sub, tensor.neg, tensor.select, tensor.concat, tensor.reduce_sum, scans.cumsum, ad.stop),
    *(definition for definition in vars(lists).values() if isinstance(definition, OpDef)),
}
"""With the ops that move data, these work on each part alone."""
BOUNDARY = (tensor.to_pairs, tensor.from_pairs, func.read_op, func.write_op)


def split_complex(function: Function) -> Function:
    """Replaces complex values with pairs of real ones."""
    if not computes_complex(function):
        return function
    return _Splitter().function(inline_calls(function))


def computes_complex(function: Function) -> bool:
    """Whether it does more with complex numbers than to take them in and hand them out."""
    for op in function.body.walk():
        if _is_complex(op) and not (op.definition in BOUNDARY and op in function.body.ops):
            return True
        if op.definition is func.call and computes_complex(op.attrs["callee"]):
            return True
    return False


def _is_complex(op: Op) -> bool:
    return any(value.dtype.is_complex for value in (*op.operands, *op.results))


def _is_partwise(op: Op) -> bool:
    moves_data = op.definition.locate is not None and op.attrs.get("combine") != "mul"
    return moves_data or op.definition in PARTWISE


class _Splitter(Rewriter):
    """`values` has the real part of a complex value, and so gives its sizes."""

    def __init__(self, builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.imaginary: dict[Value, Value] = {}

    def function(self, old: Function, argument_types: Sequence[Type] | None = None) -> Function:
        self.builder.region.location = self.builder.location = old.body.location
        self.builder.follows_i32 &= old.body.builder.follows_i32
        arguments = [self.builder.argument(declared_type(value), value.name) for value in old.body.arguments]
        results = self.split_region(old.body, [_taken_apart(argument) for argument in arguments])
        return self.builder.finish(old.name, old.argument_names, old.result_names, [*map(_put_together, results)])

    def item(self, old: Value) -> Item:
        if old.dtype.is_complex and (array := old.constant) is not None:
            return Pair(self.builder.constant(np.array(array.real)), self.builder.constant(np.array(array.imag)))
        return Pair(self.value(old), self.imaginary[old]) if old.dtype.is_complex else self.value(old)

    def bind_items(self, old: Sequence[Value], new: Sequence[Item]) -> None:
        for before, after in zip(old, new, strict=True):
            if isinstance(after, Pair):
                # Each part of a carry or a branch's result binds its own symbols.
                self.imaginary[before] = (
                    after.imag if before.is_list else tensor.expect_shape(after.imag, after.real.shape)
                )
            self.bind([before], [after.real if isinstance(after, Pair) else after])

    def split_region(self, region: Region, arguments: Sequence[Item]) -> list[Item]:
        self.bind_items(region.arguments, arguments)
        for op in region.ops:
            with self.builder.at(op.location):
                self.bind_items(op.results, self.split(op, [self.item(operand) for operand in op.operands]))
        return [self.item(result) for result in region.results]

    def split(self, op: Op, operands: list[Any]) -> Sequence[Item]:
        definition, attrs = op.definition, self.attrs(op)
        if op.regions:
            return self.with_regions(op, operands, attrs)
        if not _is_complex(op):
            return self.builder.emit(definition, operands, attrs)
        if definition in (func.read_op, func.write_op):
            return [*map(_taken_apart, self.builder.emit(definition, [*map(_put_together, operands)], attrs))]
        if definition.is_constant:
            return [self.item(op.result)]
        if twin := TWINS.get(definition):
            parts = self.builder.emit(twin.definition, parts_of(operands), attrs)
            return items_of(parts, [result.dtype.is_complex for result in op.results])
        if definition.expand and not _is_partwise(op):
            return _apply(self.builder, partial(definition.expand, **attrs), operands)
        if definition in FORMULAS:
            stretch = partial(tensor.broadcast_to, shape=[*map(self.size, op.result.shape)])
            result = FORMULAS[definition](*operands)
            return [result.each(stretch) if isinstance(result, Pair) else stretch(result)]
        if _is_partwise(op):
            return [self.partwise(op, operands, attrs)]
        if rule := RULES.get(definition):
            return [rule(*operands, **attrs)]
        raise CompileError(f"{op.name} does not take complex numbers; apply it to each part", op.location)

    def partwise(self, op: Op, operands: Sequence[Item], attrs: Attrs) -> Item:
        attrs = {
            name: with_dtype(item, item.leaf.dtype.real) if isinstance(item, TensorType | ListType) else item
            for name, item in attrs.items()
        }

        def on(part: str) -> Value:
            parts = [getattr(item, part) if isinstance(item, Pair) else item for item in operands]
            return self.builder.emit(op.definition, parts, attrs)[0]

        return Pair(on("real"), on("imag")) if op.result.dtype.is_complex else on("real")

    def with_regions(self, op: Op, operands: Sequence[Item], attrs: Attrs) -> list[Item]:
        """Each complex operand, result, argument and yielded value becomes two."""
        is_rule = op.definition is ad.custom_op

        def body(region: Region, *values: Value) -> list[Value]:
            arguments = _grouped(region.arguments, values)
            results = self.split_region(region, _conjugates(arguments) if is_rule else arguments)
            return _flat(_conjugates(results) if is_rule else results)

        if op.definition is batch.vmap_op:
            parts = [at for at, result in enumerate(op.results) for _ in range(1 + result.dtype.is_complex)]
            attrs = {**attrs, "shared": [part for part, at in enumerate(parts) if at in attrs["shared"]]}
        if op.definition in ad.CUSTOM:
            outputs, closed = operands[: attrs["outputs"]], operands[len(operands) - attrs["closed"] :]
            attrs = {**attrs, "outputs": len(_flat(outputs)), "closed": len(_flat(closed))}
        bodies = [partial(body, region) for region in op.regions]
        results = _grouped(op.results, self.builder.emit(op.definition, _flat(operands), attrs, bodies))
        if op.definition is ad.grad_op:
            results[-len(operands) :] = _conjugates(results[-len(operands) :])
        return results


def _apply(builder: Builder, function: Callable[..., Value | Sequence[Value]], items: Sequence[Item]) -> list[Item]:
    """Builds a function of complex values, given their parts."""
    with builder.nested() as scratch:
        types = (TensorType(x.real.dtype.complex, x.real.shape) if isinstance(x, Pair) else x.type for x in items)
        results = function(*map(builder.argument, types))
        scratch.results = [results] if isinstance(results, Value) else list(results)
    return _Splitter(builder).split_region(scratch, items)


TWINS = {definition: Twin(definition, _apply) for definition in linalg.OPS}


def _flat(items: Iterable[Item]) -> list[Value]:
    return [part for item in items for part in ((item.real, item.imag) if isinstance(item, Pair) else (item,))]


def _grouped(old: Sequence[Value], parts: Iterable[Value]) -> list[Item]:
    rest = iter(parts)
    return [Pair(next(rest), next(rest)) if value.dtype.is_complex else next(rest) for value in old]


def _conjugates(items: Iterable[Item]) -> list[Item]:
    return [item.conjugate() if isinstance(item, Pair) else item for item in items]


def _taken_apart(z: Value) -> Item:
    """A list comes this way only when `tfc check` runs an op alone."""
    if not z.dtype.is_complex:
        return z
    if z.is_list:

        def part(name: str) -> Value:
            return lists.map_tensors(z, z.shape, lambda x: getattr(_taken_apart(x), name), z.dtype.real)

        return Pair(part("real"), part("imag"))
    return _separated(tensor.to_pairs(z))


def _put_together(item: Item) -> Value:
    return tensor.from_pairs(_interleaved(item)) if isinstance(item, Pair) else item


def _interleaved(z: Pair) -> Value:
    return tensor.stack([z.real, z.imag], z.real.rank)


def _separated(both: Value) -> Pair:
    return Pair(tensor.row(both, 0, both.rank - 1), tensor.row(both, 1, both.rank - 1))


def _cast(x: Item, dtype: Any) -> Item:
    z = x if isinstance(x, Pair) else Pair.of(x)
    if dtype is bool_:
        return ~z.equals(0)
    converted = z.each(partial(tensor.cast, dtype=dtype.real))
    return converted if dtype.is_complex else converted.real


def _contract(z: Pair, w: Pair, spec: str) -> Pair:
    """A factor that is evidently real takes two products and not four."""
    times = partial(tensor.contract, spec=spec)
    if tensor.is_zero(z.imag):
        return w.each(lambda part: times(z.real, part))
    if tensor.is_zero(w.imag):
        return z.each(lambda part: times(part, w.real))
    return Pair(times(z.real, w.real) - times(z.imag, w.imag), times(z.real, w.imag) + times(z.imag, w.real))


def _repeat(count: Any, start: Pair, step: Callable[[Value, Pair], Pair]) -> Pair:
    builder = start.real.builder

    def trip(index: Value, real: Value, imag: Value) -> list[Value]:
        return _flat([step(index, Pair(real, imag))])

    return Pair(*scf.for_(builder.size(0), builder.size(count), _flat([start]), trip))


def _product(z: Pair, axes: Sequence[int]) -> Pair:
    shape = z.real.shape
    kept, count = [axis for axis in range(len(shape)) if axis not in axes], product(shape[axis] for axis in axes)
    rest = [shape[axis] for axis in kept]
    rows = z.each(lambda part: tensor.reshape(tensor.transpose(part, axes=[*axes, *kept]), shape=[count, *rest]))
    one = Pair.of(tensor.full(z.real.builder, rest, 1, z.real.dtype))
    return _repeat(count, one, lambda at, total: total * rows.each(partial(tensor.row, index=at)))


def _multiply_slice(z: Pair, factors: Pair, combine: str, **place: Any) -> Pair:
    part = z.each(partial(tensor.slice, sizes=factors.real.shape, **place)) * factors
    return Pair(tensor.update(z.real, part.real, **place), tensor.update(z.imag, part.imag, **place))


def _multiply_scattered(z: Pair, factors: Pair, indices: Value, combine: str, **place: Any) -> Pair:
    """One element at a time, since an index may repeat."""
    shape = z.real.shape
    offsets = tensor.reshape(tensor.arange(indices.builder, product(shape)), shape=shape)
    offsets, factors = tensor.flatten(tensor.gather(offsets, indices, **place)), factors.each(tensor.flatten)

    def step(at: Value, flat: Pair) -> Pair:
        factor = factors.each(lambda part: tensor.slice_axis(part, 0, at, 1))
        return _multiply_slice(flat, factor, combine, starts=[tensor.row(offsets, at)])

    return _repeat(offsets.shape[0], z.each(tensor.flatten), step).each(partial(tensor.reshape, shape=shape))


RULES: dict[OpDef, Callable[..., Item]] = {
    tensor.to_pairs: _interleaved,
    tensor.from_pairs: _separated,
    tensor.cast: _cast,
    tensor.contract: _contract,
    tensor.reduce_prod: _product,
    tensor.update: _multiply_slice,
    tensor.scatter: _multiply_scattered,
}
