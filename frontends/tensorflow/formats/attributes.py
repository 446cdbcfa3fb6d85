"""Turns attributes, types, shapes and tensors from protocol buffers into plain Python."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tfc.dialects.core import Array, DType, LoadError
from tfc.dialects.core.types import MAX_ELEMENTS, MAX_RANK
from tfc.frontends.tensorflow.formats.schema import REFERENCE_OFFSET, TYPE_NAMES

PartialShape: TypeAlias = tuple[int | None, ...] | None
"""None stands for an unknown size, or an unknown rank."""

MAX_PADDED = 2**24
"""How many elements a short list of values may grow to. One value alone takes no memory, and has no such limit."""

_NUMPY_NAMES = {"float": "float32", "double": "float64", "half": "float16"}
_DTYPES = {dtype.value: dtype for dtype in DType}
_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "bool": "bool_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


@dataclass(frozen=True)
class Callee:
    """An attribute that names a function of the library."""

    name: str


def decode_type(number: int) -> DType | str:
    """The element type, or the name of one that tfc lacks."""
    number -= REFERENCE_OFFSET * (number > REFERENCE_OFFSET)
    name = TYPE_NAMES[number] if 0 <= number < len(TYPE_NAMES) else f"number {number}"
    return _DTYPES.get(_NUMPY_NAMES.get(name, name), name)


def decode_shape(shape: Any) -> PartialShape:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def known_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(dim.size for dim in shape.dim)
    if len(sizes) > MAX_RANK or min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) > MAX_ELEMENTS:
        raise LoadError(f"a tensor cannot have the shape {list(sizes[: MAX_RANK + 1])}")
    return sizes


def numpy_type(number: int) -> np.dtype[Any]:
    dtype = decode_type(number)
    if not isinstance(dtype, DType):
        raise LoadError(f"the element type {dtype} is not supported")
    return dtype.numpy


def from_bytes(content: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    if len(content) != (wanted := math.prod(shape) * dtype.itemsize):
        raise LoadError(f"a {dtype} tensor of the shape {list(shape)} takes {wanted} bytes, found {len(content)}")
    flat = np.frombuffer(content, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(content, dtype)
    return flat.reshape(shape)


def listed_values(tensor: Any, dtype: np.dtype[Any]) -> Array:
    values = getattr(tensor, _VALUE_FIELDS.get(dtype.name, "int_val"))
    if DType.of(dtype).is_half:
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(values[: len(values) // 2 * 2], np.finfo(dtype).dtype).view(dtype)
    return np.array(values, np.int32).astype(dtype) if dtype.name not in _VALUE_FIELDS else np.array(values, dtype)


def decode_tensor(tensor: Any) -> Array:
    """A tensor that repeats one value is a view of it, with strides of 0. Strings are Python's, in an object array."""
    shape = known_shape(tensor.tensor_shape)
    if decode_type(tensor.dtype) == "string":
        values = np.array([_text(item) for item in tensor.string_val] or [""], object)
    elif tensor.tensor_content:
        return from_bytes(tensor.tensor_content, numpy_type(tensor.dtype), shape)
    else:
        values = listed_values(tensor, numpy_type(tensor.dtype))
    count = math.prod(shape)
    if len(values) == count:
        return values.reshape(shape)
    if len(values) <= 1:
        return np.broadcast_to(values[0] if len(values) else np.zeros((), values.dtype), shape)
    if len(values) > count or count > MAX_PADDED:
        raise LoadError(f"a tensor of the shape {list(shape)} has {count} elements, found {len(values)}")
    return np.pad(values, (0, count - len(values)), "edge").reshape(shape)


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


_DECODERS: dict[str, Any] = {
    "s": _text,
    "i": int,
    "f": float,
    "b": bool,
    "type": decode_type,
    "shape": decode_shape,
    "tensor": decode_tensor,
    "func": lambda callee: Callee(callee.name),
}


class Attributes(Mapping[str, Any]):
    """A node's attributes. Each is decoded when first asked for, so those of unused nodes cost nothing."""

    def __init__(self, encoded: Mapping[str, Any]) -> None:
        self._encoded = encoded
        self._decoded: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._decoded:
            if name not in self:
                raise KeyError(name)
            self._decoded[name] = _decode(name, self._encoded[name])
        return self._decoded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)

    def callees(self) -> list[str]:
        """The names of the functions that these attributes mention."""
        attributes = [self._encoded[name] for name in sorted(self._encoded)]
        return [callee.name for attr in attributes for callee in (attr.func, *attr.list.func) if callee.name]


def _decode(name: str, attribute: Any) -> Any:
    kind = attribute.WhichOneof("kind")
    if (kind == "tensor" or attribute.list.tensor) and name != "value":
        raise LoadError(f"the attribute '{name}' holds a tensor, which only 'value' may")
    if kind in ("list", None):
        return tuple(_DECODERS[field.name](item) for field, items in attribute.list.ListFields() for item in items)
    if kind not in _DECODERS:
        raise LoadError(f"the attribute '{name}' is left open, as in a function template, which is not supported")
    return _DECODERS[kind](getattr(attribute, kind))
