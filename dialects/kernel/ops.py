"""Kernels, and the loads, stores and views that reach a tensor's elements by their offsets.

A kernel's region takes one i64 index for each of its `extents`, and stands for every point of that space.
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
    at_least,
    i64,
)
from tfc.dialects.core.attributes import BOOL, INT, INTS, SIZE, SIZES, choice, sequence
from tfc.dialects.tensor import Elementwise, constant, size

DOT = "dot"
"""Combines as "add" does, but the body yields two factors, and the product need not be rounded."""

COMBINE = choice("set", "add", "mul", "max", "min", DOT)

IN_PLACE = {"in_place": BOOL.optional(False)}
"""A write is marked so if nothing else can hold its target. Any other looks at the target's count, and may copy it."""

OWNERSHIP_ATTRIBUTES = (*IN_PLACE, "reuses")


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
    copies_bits=True,
    fold=_fold_load,
    can_fail=always,  # Only the checks before it keep it in range, so it must not move ahead of them.
)


def _padded_rule(typing: Typing) -> Type:
    element = TensorType(typing.tensor(0).dtype)
    typing.require(typing.tensor(1) == element, "the fill must be a scalar of the tensor's element type")
    typing.require(len(typing.attrs["index"]) == len(typing.attrs["sizes"]), "each coordinate needs a size")
    return element


def _load_padded(x: Array, fill: Array, at: Array | int, index: Sequence[Array | int], sizes: Sequence[int]) -> Array:
    is_inside = np.asarray(True)
    for coordinate, limit in zip(index, sizes):
        is_inside = is_inside & (coordinate >= 0) & (coordinate < limit)
    return np.where(is_inside, _load(x, np.where(is_inside, at, 0)) if np.any(is_inside) else fill, fill)


def _fold_padded(op: Op) -> Value | None:
    if not (inner := op.operands[0].made_by(view)):
        return None
    return load_padded(inner.operands[0], op.operands[1], **{**op.attrs, "at": inner.attrs["at"] + op.attrs["at"]})


load_padded: OpDef = OpDef(
    "kernel.load_padded",
    "the element at an offset if each coordinate of `index` is from 0 to below its size, or else the fill",
    _padded_rule,
    2,
    {"at": SIZE, "index": SIZES, "sizes": SIZES},
    evaluate=_load_padded,
    copies_bits=True,
    fold=_fold_padded,
    can_fail=always,
)


def _packed_rule(typing: Typing) -> Type:
    typing.require(typing.tensor(0).rank == 3, "the operand must be as kernel.pack makes it")
    return TensorType(typing.tensor(0).dtype)


def _load_packed(x: Array, at: Array | int, columns: int, pairs: bool) -> Array:
    row, column = np.divmod(at, max(columns, 1))
    strip, lane = np.divmod(column, x.shape[2])
    second = row % (1 + pairs)
    return _load(x, (strip * x.shape[1] + row - second) * x.shape[2] + lane * (1 + pairs) + second)


load_packed = OpDef(
    "kernel.load_packed",
    "from what `kernel.pack` made of a matrix with these `columns`, the element at an offset in that matrix",
    _packed_rule,
    attributes={"at": SIZE, "columns": SIZE, "pairs": BOOL.optional(False)},
    evaluate=_load_packed,
    copies_bits=True,
    can_fail=always,
)

LOADS = (load, load_padded, load_packed)


def _store_rule(typing: Typing) -> Type:
    target = typing.tensor(0)
    typing.require(target.rank and typing.tensor(1) == TensorType(target.dtype), "a tensor takes one of its elements")
    return target


def _store(x: Array, element: Array, at: int, in_place: bool) -> Array:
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
    {"at": SIZE, **IN_PLACE},
    evaluate=_store,
    copies_bits=True,
    fold=_fold_store,
    consumes=True,
    can_fail=always,
)


def _build(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([TensorType(i64)] * len(attrs["extents"]), bodies[0])]


def yielded_scalars(typing: Typing, body: Region, loads: Sequence[OpDef] = (load, load_padded)) -> list[Value]:
    for op in body.ops:
        is_scalar = isinstance(op.definition, Elementwise) or op.definition in (*loads, size, constant)
        typing.require(is_scalar and not op.result.rank, f"a kernel's body holds scalar arithmetic, not {op.name}")
    typing.require(all(value.type == TensorType(value.dtype) for value in body.results), "the body must yield scalars")
    return body.results


def _make_rule(typing: Typing) -> list[Type]:
    extents, reduced, combines = typing.attrs["extents"], typing.attrs["reduced"], typing.attrs["combine"]
    typing.axes(reduced, len(extents))
    values = yielded_scalars(typing, typing.regions[0])
    typing.require(DOT not in combines or len(combines) == 1, "a dot product must be a kernel's only result")
    typing.require(len(values) == len(combines) + (DOT in combines), "the body must yield a value for each result")
    kept = tuple(extent for axis, extent in enumerate(extents) if axis not in reduced)
    types = [TensorType(value.dtype, extents if how == "set" else kept) for value, how in zip(values, combines)]
    reuses = typing.attrs["reuses"]
    typing.axes(reuses, len(types))
    offered = [(typing.tensor(at).dtype, typing.tensor(at).count, "set") for at in range(len(typing.operands))]
    wanted = [(types[at].dtype, types[at].count, combines[at]) for at in reuses]
    typing.require(offered == wanted, 'each operand must have the size of a "set" result that `reuses` it')
    return [*types]


def _update_rule(typing: Typing) -> Type:
    target, values = typing.tensor(0), yielded_scalars(typing, typing.regions[0])
    typing.axes(typing.attrs["disjoint"], len(typing.attrs["extents"]))
    wanted = [target.dtype] * (1 + (typing.attrs["combine"] == DOT)) + [i64]
    typing.require([value.dtype for value in values] == wanted, f"the body must yield {wanted}")
    return target


make = OpDef(
    "kernel.make",
    'new tensors: a "set" result holds the yielded value at each point, and any other combines it over `reduced`; '
    "the results that `reuses` lists take over the operands' memory, unless something else holds it",
    _make_rule,
    at_least(0),
    {
        "extents": SIZES,
        "reduced": INTS.optional(()),
        "combine": sequence("a list of ways", COMBINE),
        "reuses": INTS.optional(()),
    },
    consumes=True,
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
    {"extents": SIZES, "combine": COMBINE, "disjoint": INTS.optional(()), **IN_PLACE},
    consumes=True,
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
    copies_bits=True,
    fold=_fold_view,
    consumes=True,
    can_fail=always,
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
