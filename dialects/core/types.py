"""Element types, tensor types and list types."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tfc.dialects.core.diagnostics import ParseError, VerifyError, suggest
from tfc.dialects.core.forking import no_fork
from tfc.dialects.core.sizes import UNKNOWN, Shape, Size, Symbol, product

Array: TypeAlias = npt.NDArray[Any]

MAX_RANK = 16
MAX_ELEMENTS = 2**56


def _ml_dtypes() -> Any:
    """Importing it can take seconds, so only a program that has bfloat16 in it does."""
    with no_fork:
        import ml_dtypes

    return ml_dtypes


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def number_kind(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for the kind of a type, but "f" for bfloat16, which NumPy takes for raw bytes."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def float_limits(dtype: np.dtype[Any]) -> Any:
    """`np.finfo`, for bfloat16 too."""
    return (_ml_dtypes() if is_bfloat16(np.dtype(dtype)) else np).finfo(dtype)


class DType(enum.Enum):
    f16 = "float16"
    f32 = "float32"
    f64 = "float64"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    bool_ = "bool"
    c64 = "complex64"
    c128 = "complex128"
    bf16 = "bfloat16"

    def __init__(self, numpy_name: str) -> None:
        alike = np.dtype(numpy_name.replace("bfloat", "float"))
        self.bytes = alike.itemsize
        self.bits = 8 * self.bytes
        self.kind = alike.kind
        self.is_float = self.kind == "f"
        self.is_half = self.is_float and self.bits == 16
        self.is_complex = self.kind == "c"
        self.is_inexact = self.kind in "fc"
        self.is_integer = self.kind in "iu"
        self.is_signed = self.kind == "i"

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        found: np.dtype[Any] = np.dtype(_ml_dtypes().bfloat16 if self is bf16 else self.value)
        return found

    @property
    def real(self) -> DType:
        """The type of a complex number's parts. Any other type is its own."""
        return {c64: f32, c128: f64}[self] if self.is_complex else self

    @property
    def complex(self) -> DType:
        """The complex type that NumPy would promote this one to."""
        return DType.of(np.result_type(self.numpy, np.complex64))

    def __repr__(self) -> str:
        return self.name.rstrip("_")

    __str__ = __repr__

    @staticmethod
    def of(dtype: npt.DTypeLike) -> DType:
        """The element type for one of NumPy's."""
        if known := _BY_SCALAR_TYPE.get(np.dtype(dtype).type):
            return known
        try:
            return DType(np.dtype(dtype).name)
        except ValueError:
            raise VerifyError(f"the element type {np.dtype(dtype)} is not supported") from None


DTYPES = {str(dtype): dtype for dtype in DType}
f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool_, c64, c128, bf16 = DType
_BY_SCALAR_TYPE = {dtype.numpy.type: dtype for dtype in DType if dtype is not bf16}


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape = ()

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]" if self.shape else str(self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def leaf(self) -> TensorType:
        return self

    def with_shape(self, shape: Shape) -> TensorType:
        return TensorType(self.dtype, shape)


@dataclass(frozen=True, slots=True)
class ListType:
    """A growable sequence whose slots may be empty. Its length is not part of the type."""

    element: Type

    def __repr__(self) -> str:
        return f"list<{self.element}>"

    @property
    def leaf(self) -> TensorType:
        """The type of the tensors at the bottom of the nest."""
        return self.element.leaf

    def with_shape(self, shape: Shape) -> ListType:
        return ListType(self.element.with_shape(shape))


Type: TypeAlias = TensorType | ListType


def with_dtype(type: Type, dtype: DType) -> Type:
    return ListType(with_dtype(type.element, dtype)) if isinstance(type, ListType) else TensorType(dtype, type.shape)


def map_sizes(type: Type, change: Callable[[Size], Size]) -> Type:
    return type.with_shape(tuple(size if size == UNKNOWN else change(size) for size in type.leaf.shape))


def join(first: Type, second: Type) -> Type | None:
    """The type of a value that may be either, with `?` where sizes differ. None if they differ in more than sizes."""
    if first == second:
        return first
    if first.leaf.rank != second.leaf.rank or first.with_shape(()) != second.with_shape(()):
        return None
    return first.with_shape(tuple(a if a == b else UNKNOWN for a, b in zip(first.leaf.shape, second.leaf.shape)))


def type_of(array: Array) -> TensorType:
    return TensorType(DType.of(array.dtype), array.shape)


def parse_type(text: str) -> TensorType:
    """Reads an argument's type, such as `f32[B,?,28]`. `Builder.argument` binds its symbols by their names."""
    match = re.fullmatch(r"\s*(\w+)\s*(?:\[([\w\s?,]*)\])?\s*", text, re.ASCII)
    if not match:
        raise ParseError(f"expected a type such as f32[B,?,28], found {text!r}")
    if match[1] not in DTYPES:
        raise ParseError(f"unknown element type {match[1]!r} in {text!r}{suggest(match[1], DTYPES)}")
    shape: list[Size] = []
    for word in map(str.strip, match[2].split(",") if match[2] and match[2].strip() else []):
        if word.isdecimal() and len(word) < 19:
            shape.append(int(word))
        elif word == "?" or word.isidentifier():
            shape.append(UNKNOWN if word == "?" else Symbol(name=word).size)
        else:
            raise ParseError(f"expected a number, a symbol or ? as a size, found {word!r} in {text!r}")
    return TensorType(DTYPES[match[1]], tuple(shape))
