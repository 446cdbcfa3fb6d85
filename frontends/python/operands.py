"""Turns what the user hands over into values of the IR, by NumPy's rules for element types and broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import DType, Poly, Shape, Size, Value, as_size, bool_, i64
from tfc.dialects.core.diagnostics import OWN_ARITHMETIC, has_own_arithmetic, kind_of
from tfc.dialects.core.sizes import is_spelt
from tfc.dialects.core.types import number_kind
from tfc.frontends.python import integers, trees
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.tracer import Tracer, is_weak

_PYTHON_ZEROS = {"b": False, "i": 0, "u": 0, "f": 0.0, "c": 0j}


def lift(x: Any, dtype: Any = None) -> Value:
    """A traced value, an array, a number or nested lists of these as one value, in the element type if one is given."""
    if isinstance(x, Tracer):
        if dtype is not None and x.weak and x.dtype.kind in "iu" and _element_type(dtype).is_integer:
            return integers.convert(x.value, _element_type(dtype))
        return x.value if dtype is None else cast(x.value, dtype)
    if isinstance(x, list | tuple) and any(isinstance(leaf, Tracer) for leaf in trees.flatten(x)[0]):
        parts = [lift(item, dtype) for item in x]
        if len({part.rank for part in parts}) > 1:
            raise refuse(f"the items of an array must have one shape, found {', '.join(str(p.type) for p in parts)}")
        common = np.result_type(*(part.dtype.numpy for part in parts))
        return tensor.stack([cast(part, common) for part in parts])
    return current().capture(as_array(x, dtype))


def as_array(x: Any, dtype: Any = None) -> Any:
    if has_own_arithmetic(x):
        raise refuse(f"found {kind_of(x)}, {OWN_ARITHMETIC}")
    try:
        is_number = isinstance(x, int | float) or number_kind(np.asarray(x).dtype) in "biufc"
        if is_number and dtype is not None and np.iscomplexobj(x):
            _keep_imaginary(_element_type(dtype))
        with np.errstate(all="ignore"):
            array = np.asarray(x, dtype.numpy if isinstance(dtype, DType) else dtype) if is_number else None
    except (OverflowError, ValueError) as error:
        raise refuse(f"this {type(x).__name__} cannot be made an array: {error}") from None
    if array is None or number_kind(array.dtype) not in "biufc":
        found = f"an array of {x.dtype}" if hasattr(x, "dtype") else f"the {type(x).__name__} {x!r:.60}"
        raise refuse(f"expected numbers or bools, found {found}")
    return array


def traced(x: Any) -> Tracer:
    return Tracer(lift(x), is_weak(x))


def array_of(x: Any, dtype: Any = None) -> Any:
    """`np.asarray`. The result is untyped, since NumPy's own annotations do not know that it takes traced values."""
    return Tracer(lift(x, dtype))


def _element_type(dtype: Any) -> DType:
    return dtype if isinstance(dtype, DType) else DType.of(dtype)


def cast(x: Value, dtype: Any) -> Value:
    wanted = _element_type(dtype)
    if x.dtype.is_complex:
        _keep_imaginary(wanted)
    return x if x.dtype is wanted else tensor.cast(x, dtype=wanted)


def _keep_imaginary(wanted: DType) -> None:
    if not wanted.is_complex and wanted is not bool_:
        raise refuse(f"expected real numbers for {wanted}, found complex ones; take `.real` or `abs` of them first")


def dtype_of(x: Any) -> np.dtype[Any]:
    return x.dtype if isinstance(x, Tracer | np.ndarray | np.generic) else lift(x).dtype.numpy


def stand_in(x: Any) -> Any:
    """What `np.result_type` treats as it would treat `x`."""
    if not isinstance(x, Tracer):
        return x
    return _PYTHON_ZEROS[number_kind(x.dtype)] if x.weak else x.dtype


def common_dtype(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(stand_in(x) if is_weak(x) else dtype_of(x) for x in operands))


def promote(*operands: Any) -> list[Value]:
    """The operands in one element type, where Python numbers are weak."""
    dtype = common_dtype(*operands)
    return [lift(x, dtype) for x in operands]


def promote_arrays(operands: Sequence[Any]) -> list[Value]:
    """The operands in one element type, for the functions that make arrays of Python numbers first."""
    return promote(*(Tracer(lift(x)) for x in operands))


def inexact(x: Any) -> Value:
    """`x` as floats or complex numbers: integers and bools become f64."""
    value = lift(x)
    return value if value.dtype.is_inexact else cast(value, float)


def truth(x: Any) -> Value:
    return lift(x, bool_)


def require(condition: Any, message: str) -> None:
    """Fails at run time, as NumPy would, unless the condition holds everywhere."""
    tensor.assert_(tensor.all_(truth(condition)), message)


def align(*values: Value) -> Sequence[Value]:
    """Spells out the broadcasts that only run time can decide. Declared sizes that differ are left to be refused."""
    rank, is_strict = max(value.rank for value in values), values[0].builder.strict
    for back in range(1, rank + 1):
        sizes = {value.shape[-back] for value in values if value.rank >= back} - {1}
        is_open = any(isinstance(size, Poly) for size in sizes) and not (is_strict and all(map(is_spelt, sizes)))
        if len(sizes) > 1 and is_open:
            return tensor.align(*values)
    return values


def broadcast(*values: Value) -> list[Value]:
    """The values stretched to one shape."""
    aligned = align(*values)
    rank = max(value.rank for value in aligned)
    columns = zip(*((1,) * (rank - value.rank) + value.shape for value in aligned))
    shape = [next((size for size in sizes if size != 1), 1) for sizes in columns]
    return [tensor.broadcast_to(value, shape) for value in aligned]


def to_size(size: Any) -> Size:
    if not isinstance(size, Tracer):
        if not hasattr(size, "__index__"):
            raise refuse(f"a size or an index must be an integer, found {size!r:.60}")
        return operator.index(size)
    if size.ndim or size.dtype.kind not in "iu":
        raise refuse(f"a size or an index must be an integer scalar, found {size.value.type}")
    return as_size(integers.convert(size.value, i64))


def listed(items: Any) -> list[Any]:
    """One item or a sequence of them, as a list."""
    return list(items) if isinstance(items, Sequence) or getattr(items, "ndim", False) else [items]


def to_shape(shape: Any) -> Shape:
    return tuple(map(to_size, listed(shape)))


def to_axis(axis: Any, rank: int) -> int:
    if not -rank <= (position := operator.index(axis)) < rank:
        raise refuse(f"the axis {position} is out of range for an array of the rank {rank}")
    return position % rank


def to_axes(axes: Any, rank: int) -> list[int]:
    """The axes counted from the start. None stands for all of them."""
    found = list(range(rank)) if axes is None else [to_axis(axis, rank) for axis in listed(axes)]
    if len(set(found)) < len(found):
        raise refuse(f"the axes {axes} repeat")
    return found


def along(x: Value, axis: Any) -> tuple[Value, int]:
    """An array with an axis to work along. With no axis, the array is flattened."""
    return (tensor.flatten(x), 0) if axis is None else (x, to_axis(axis, x.rank))


def choose(name: str, given: Any, *allowed: Any) -> None:
    """Refuses an option that is not one of those that trace."""
    if given not in allowed:
        raise refuse(f"{name}={given!r} cannot be traced; it may be {' or '.join(map(repr, allowed))}")


def is_column_major(order: str | None) -> bool:
    choose("order", order or "C", "C", "F")
    return order == "F"
