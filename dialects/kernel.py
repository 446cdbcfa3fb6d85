"""The `kernel` dialect: fused loop nests, as index maps and a scalar body.

A kernel's region takes one i64 index for each of its `extents` and stands for every point of that space. Kernels
never fail and never read out of range: the checks of the ops that they replace stay outside, as assertions.
Tiles, vectors and threads are the backend's business.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects.core import (
    Array,
    Attrs,
    Body,
    Builder,
    Op,
    OpDef,
    Region,
    RunError,
    TensorType,
    Type,
    Typing,
    Value,
    always,
    i64,
)
from tfc.dialects.core.attributes import INT, INTS, SIZE, SIZES, TYPE, choice, sequence
from tfc.dialects.tensor import Elementwise, constant, size

DOT = "dot"
"""Combines as "add" does, but the body yields two factors, and the product need not be rounded."""

COMBINE = choice("set", "add", "mul", "max", "min", DOT)


def _require_within(x: Array, first: Array | int, count: int) -> None:
    """An access behind a check that always fails is out of range, and constant folding still tries it."""
    if count and np.any((first < 0) | (first + count > x.size)):
        raise RunError(f"an offset is out of range for {x.size} elements")


def _load(x: Array, at: Array | int) -> Array:
    _require_within(x, at, 1)
    return np.asarray(x.reshape(-1)[at])


def _fold_load(op: Op) -> Value | None:
    source, at = op.operands[0], op.attrs["at"]
    if source.constant is not None and isinstance(at, int) and 0 <= at < source.constant.size:
        return source.builder.constant(source.constant.flat[at])
    if inner := source.made_by(view):
        return load(inner.operands[0], at=inner.attrs["at"] + at)
    return None if source.rank else source


load: OpDef = OpDef(
    "kernel.load",
    "the element at an offset in row-major order, which must be in range",
    lambda typing: TensorType(typing.tensor(0).dtype),
    attributes={"at": SIZE},
    evaluate=_load,
    fold=_fold_load,
    can_fail=always,  # Only the checks before it keep it in range, so it must not move ahead of them.
)


def _store_rule(typing: Typing) -> Type:
    target = typing.tensor(0)
    typing.require(target.rank and typing.tensor(1) == TensorType(target.dtype), "a tensor takes one of its elements")
    return target


def _store(x: Array, element: Array, at: int) -> Array:
    _require_within(x, at, 1)
    written = np.array(x, order="C")
    written.flat[at] = element
    return written


def _fold_store(op: Op) -> Value | None:
    target, element = op.operands
    inner = target.made_by(view)
    if not inner or not inner.operands[0].rank or inner.operands[0].type.leaf.count != target.type.leaf.count:
        return None
    return view(store(inner.operands[0], element, **op.attrs), shape=target.shape)


store: OpDef = OpDef(
    "kernel.store",
    "x with one element replaced, at an offset in row-major order, which must be in range",
    _store_rule,
    2,
    {"at": SIZE},
    evaluate=_store,
    fold=_fold_store,
    can_fail=always,
)


def _build(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([TensorType(i64)] * len(attrs["extents"]), bodies[0])]


def _yielded(typing: Typing) -> list[Value]:
    (body,) = typing.regions
    for op in body.ops:
        is_scalar = isinstance(op.definition, Elementwise) or op.definition in (load, size, constant)
        typing.require(is_scalar and not op.result.rank, f"a kernel's body holds scalar arithmetic, not {op.name}")
    typing.require(all(value.type == TensorType(value.dtype) for value in body.results), "the body must yield scalars")
    return body.results


def _make_rule(typing: Typing) -> list[Type]:
    extents, reduced, combines = typing.attrs["extents"], typing.attrs["reduced"], typing.attrs["combine"]
    typing.axes(reduced, len(extents))
    values = _yielded(typing)
    typing.require(DOT not in combines or len(combines) == 1, "a dot product must be a kernel's only result")
    typing.require(len(values) == len(combines) + (DOT in combines), "the body must yield a value for each result")
    kept = tuple(extent for axis, extent in enumerate(extents) if axis not in reduced)
    return [TensorType(value.dtype, extents if how == "set" else kept) for value, how in zip(values, combines)]


def _update_rule(typing: Typing) -> Type:
    target, values = typing.tensor(0), _yielded(typing)
    typing.axes(typing.attrs["disjoint"], len(typing.attrs["extents"]))
    wanted = [target.dtype] * (1 + (typing.attrs["combine"] == DOT)) + [i64]
    typing.require([value.dtype for value in values] == wanted, f"the body must yield {wanted}")
    return target


make = OpDef(
    "kernel.make",
    'new tensors: a "set" result holds the yielded value at each point, and any other combines it over `reduced`',
    _make_rule,
    0,
    {"extents": SIZES, "reduced": INTS.optional(()), "combine": sequence("a list of ways", COMBINE)},
    build_regions=_build,
    terminators=("kernel.yield",),
    can_fail=always,
)
update = OpDef(
    "kernel.update",
    "x with the value that each point yields merged in, in order, at the offset that it yields last; "
    "points that differ along a `disjoint` axis never share an offset",
    _update_rule,
    1,
    {"extents": SIZES, "combine": COMBINE, "disjoint": INTS.optional(())},
    build_regions=_build,
    terminators=("kernel.yield",),
    can_fail=always,
)


def _view_rule(typing: Typing) -> Type:
    return typing.tensor(0).with_shape(typing.attrs["shape"])


def _view(x: Array, at: int, shape: Sequence[int]) -> Array:
    _require_within(x, at, count := int(np.prod(shape)))
    return x.reshape(-1)[at : at + count].reshape(shape)


def _fold_view(op: Op) -> Value | None:
    source = op.operands[0]
    if source.type == op.result.type:
        return source
    inner = source.made_by(view)
    return view(inner.operands[0], at=inner.attrs["at"] + op.attrs["at"], shape=op.result.shape) if inner else None


view: OpDef = OpDef(
    "buffer.view",
    "a run of x's elements, which must be in range, under a shape; it shares x's memory",
    _view_rule,
    attributes={"at": SIZE.optional(0), "shape": SIZES},
    evaluate=_view,
    fold=_fold_view,
    can_fail=always,
)
allocate = OpDef(
    "buffer.allocate",
    "a tensor whose elements are all written before any is read",
    lambda typing: typing.attrs["type"],
    0,
    {"type": TYPE},
    evaluate=lambda type: np.zeros(type.shape, type.dtype.numpy),
    can_fail=always,
    is_unique=True,
)
unique = OpDef(
    "buffer.unique",
    "x itself, in memory that nothing else holds; it is copied if it is shared",
    lambda typing: typing.tensor(0),
    evaluate=lambda x: x,
    can_fail=always,
    is_unique=True,
)


TIMINGS = ("calls", "nanoseconds", "operations", "bytes")
timings = OpDef(
    "kernel.timings",
    "a row of `TIMINGS` so far for each of the function's `count` kernels; the reference keeps no time",
    lambda typing: TensorType(i64, (*typing.shape((typing.attrs["count"],)), len(TIMINGS))),
    0,
    {"count": INT},
    evaluate=lambda count: np.zeros((count, len(TIMINGS)), np.int64),
    has_effects=True,
)


FUSED = (make, update, load, store, view, unique)
"""The ops that only fusion builds."""


def is_kernel(op: Op) -> bool:
    return op.definition in (make, update)
