"""Reductions over axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects.core import (
    REGISTRY,
    Array,
    DType,
    Link,
    Op,
    OpDef,
    TensorType,
    Typing,
    Value,
    bool_,
    lanewise,
    linear_in,
)
from tfc.dialects.core.attributes import INTS
from tfc.dialects.core.types import is_bfloat16
from tfc.dialects.tensor import arithmetic, indexing, layout

UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@dataclass(eq=False, repr=False)
class Reduction(OpDef):
    combine: str = "add"


def identity(combine: str, dtype: DType) -> Any:
    """What a reduction over nothing gives."""
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        return limits.min if combine == "max" else limits.max
    lowest, highest = (-np.inf, np.inf) if dtype.is_float else (False, True)
    return lowest if combine == "max" else highest


def reduce_array(combine: str, x: Array, axes: Sequence[int]) -> Array:
    """The reference sums floats in f64, so that its own rounding does not count against a backend."""
    if is_bfloat16(x.dtype):
        return reduce_array(combine, x.astype(np.float32), axes).astype(x.dtype)
    if x.dtype.kind == "c" and combine == "add":
        parts = [reduce_array(combine, part, axes) for part in (x.real, x.imag)]
        return np.stack(parts, -1).view(x.dtype)[..., 0]
    wide = np.float64 if x.dtype.kind == "f" and combine == "add" else np.float32 if x.dtype == np.float16 else x.dtype
    if x.dtype == np.float64 and combine == "add":
        # With no wider type, the sum must be pairwise, which NumPy's is only along memory.
        last = range(x.ndim - len(axes), x.ndim)
        x, axes = np.asarray(np.moveaxis(x, axes, last), order="C"), last
    start = identity(combine, DType.of(x.dtype))
    return np.asarray(UFUNCS[combine].reduce(x, axis=tuple(axes), dtype=wide, initial=start)).astype(x.dtype)


def _rule(combine: str, typing: Typing) -> TensorType:
    source, axes = typing.tensor(0), typing.attrs["axes"]
    typing.axes(axes, source.rank)
    typing.require(source.dtype is not bool_ or combine in ("max", "min"), "the operand must hold numbers")
    typing.require(not source.dtype.is_complex or combine in ("add", "mul"), "complex numbers have no order")
    return source.with_shape(tuple(size for axis, size in enumerate(source.shape) if axis not in axes))


def _fold(op: Op) -> Value | None:
    source = op.operands[0]
    return layout.squeeze(source, *op.attrs["axes"]) if all(source.shape[a] == 1 for a in op.attrs["axes"]) else None


def _links(combine: str, op: Op) -> Iterator[Link]:
    (source,), kept = op.operands, iter(range(op.result.rank))
    for axis in range(source.rank):
        if axis not in op.attrs["axes"]:
            yield Link([(source, axis), (op.result, next(kept))])
        elif combine == "add":
            yield Link([(source, axis)], is_summed=True)


def _spread(op: Op, reduced: Value) -> Value:
    return layout.expand_dims(reduced, *op.attrs["axes"])


def _sum_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return layout.broadcast_to(_spread(op, cotangent), op.operands[0].shape)


def _extreme_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """Those that tie for the extreme share its cotangent."""
    wins = arithmetic.eq(op.operands[0], _spread(op, op.result))
    ties = reduce_sum(arithmetic.cast(wins, dtype=cotangent.dtype), **op.attrs)
    return arithmetic.select(wins, _spread(op, cotangent / ties), 0)


def _product_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """The product of the others: those before it times those after. Dividing would fail at 0 and at infinity."""
    x, others = op.operands[0], _spread(op, cotangent)
    for axis in op.attrs["axes"]:
        after = indexing.reverse(_product_before(indexing.reverse(x, [axis]), axis), [axis])
        others = arithmetic.weigh(others, _product_before(x, axis) * after)
        x = layout.expand_dims(reduce_prod(x, axes=[axis]), axis)
    return others


def _product_before(x: Value, axis: int) -> Value:
    shifted = indexing.pad(x, [(int(at == axis), 0) for at in range(x.rank)], 1)
    return REGISTRY["tensor.cumprod"](indexing.slice_axis(shifted, axis, 0, x.shape[axis]), axis=axis)


def _define(name: str, summary: str, combine: str, vjp: Callable[[Op, Value, int], Value], **more: Any) -> Reduction:
    return Reduction(
        f"tensor.reduce_{name}",
        summary,
        partial(_rule, combine),
        attributes={"axes": INTS},
        evaluate=partial(reduce_array, combine),
        vjp=vjp,
        batch=lanewise("axes"),
        links=partial(_links, combine),
        fold=_fold,
        combine=combine,
        **more,
    )


reduce_sum = _define(
    "sum", "the sum over `axes`", "add", _sum_vjp, symbolic=lambda x, axes: x.sum(axes), linear=linear_in([0])
)
reduce_prod = _define("prod", "the product over `axes`", "mul", _product_vjp, symbolic=lambda x, axes: x.prod(axes))
reduce_max = _define("max", "the greatest over `axes`; NaN wins; for bools, any", "max", _extreme_vjp)
reduce_min = _define("min", "the least over `axes`; NaN wins; for bools, all", "min", _extreme_vjp)


def all_(x: Value) -> Value:
    return reduce_min(x, axes=range(x.rank)) if x.rank else x
