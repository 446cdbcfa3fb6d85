"""Arrays as text and back, without losing a bit."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from lark import Token

from tfc.dialects.core import Array, DType, ParseError, TensorType, bool_, suggest
from tfc.dialects.core.types import is_bfloat16, number_kind
from tfc.textir.syntax import Compound, Expression, Source

MAX_INLINE = 16
"""An array with more elements than this goes to the end of the file, in base64."""

_COMPLEX = re.compile(r"([-+]?(?:0x[0-9a-f]+|[0-9.]+(?:e[-+]?[0-9]+)?+|inf|nan)(?=[-+]))?(.+)j")


def spell_array(array: Array) -> str:
    if not array.ndim:
        return _spell_scalar(array[()])
    return f"[{', '.join(spell_array(np.asarray(row)) for row in array)}]" if array.size else "[]"


def _spell_scalar(scalar: Any) -> str:
    if scalar.dtype.kind == "c":
        real, imag = _spell_scalar(scalar.real), _spell_scalar(scalar.imag)
        return f"{real}{'' if imag.startswith('-') else '+'}{imag}j"
    if number_kind(scalar.dtype) != "f":
        return str(scalar).lower()
    shortest = f"{float(scalar):.4g}" if is_bfloat16(scalar.dtype) else np.format_float_scientific(scalar)
    # The shortest digits are read through an f64, and rounding twice can move them.
    for text in (repr(float(shortest)), repr(float(scalar))):
        if scalar.dtype.type(float(text)).tobytes() == scalar.tobytes():
            return text
    return hex(scalar.view(f"u{scalar.itemsize}"))


def encode(array: Array) -> str:
    return base64.b64encode(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()).decode()


class Literals:
    """Reads the constants of one file. `data` maps each `$name` to its base64 string."""

    def __init__(self, source: Source, data: Mapping[str, Token]) -> None:
        self.source = source
        self.data = data
        self.decoded: dict[str, bytes] = {}
        self.arrays: dict[tuple[str, TensorType], Array] = {}

    def array(self, literal: Expression, type: TensorType) -> Array:
        """The array of a static type. A lone number gives a view that repeats it, and takes no memory."""
        shape: Any = type.shape
        if isinstance(literal, Compound):
            elements = self._flatten(literal, shape, type) if literal.parts or type.count else []
            return np.array([self._scalar(token, type.dtype) for token in elements], type.dtype.numpy).reshape(shape)
        if literal.type == "DATA":
            if (literal, type) not in self.arrays:
                self.arrays[literal, type] = self._stored(literal, type).reshape(shape)
            return self.arrays[literal, type]
        scalar = np.array(self._scalar(literal, type.dtype), type.dtype.numpy)
        return np.broadcast_to(scalar, shape) if shape else scalar

    def _flatten(self, literal: Expression, shape: tuple[int, ...], type: TensorType) -> list[Token]:
        if not shape and isinstance(literal, Token) and literal.type == "SCALAR":
            return [literal]
        if shape and isinstance(literal, Compound) and len(literal.parts) == shape[0]:
            return [token for part in literal.parts for token in self._flatten(part, shape[1:], type)]
        wanted = f"a list of {shape[0]}" if shape else "a number"
        found = f"a list of {len(literal.parts)}" if isinstance(literal, Compound) else literal
        raise ParseError(f"{type} needs {wanted} here, found {found}", self.source.at(literal))

    def _scalar(self, token: Token, dtype: DType) -> Any:
        word = token.lower()
        if dtype is bool_ or word in ("true", "false"):
            if dtype is not bool_ or word not in ("true", "false", "0", "1"):
                wanted = "true or false" if dtype is bool_ else "a number"
                raise ParseError(f"expected {wanted} for {dtype}, found {token}", self.source.at(token))
            return word in ("true", "1")
        if dtype.is_complex:
            parts = match.groups("0") if (match := _COMPLEX.fullmatch(word)) else (word, "0")
            pair = [self._scalar(token.update(value=part), dtype.real) for part in parts]
            return np.array(pair, dtype.real.numpy).view(dtype.numpy)[0]
        if word.endswith("j"):
            raise ParseError(
                f"expected a real number for {dtype}, found {token}; use c64 or c128", self.source.at(token)
            )
        if dtype.is_float and "x" not in word:
            with np.errstate(over="ignore"):
                number = dtype.numpy.type(float(word))
            if math.isinf(number) and "inf" not in word:
                raise ParseError(f"{token} does not fit in {dtype}; infinity is written inf", self.source.at(token))
            return number
        # A float in hexadecimal is its bit pattern.
        storage = np.dtype(f"u{dtype.bytes}") if dtype.is_float else dtype.numpy
        integer, limits = self.source.integer(token), np.iinfo(storage)
        if not limits.min <= integer <= limits.max:
            raise ParseError(f"{token} does not fit in {dtype}", self.source.at(token))
        return storage.type(integer).view(dtype.numpy)

    def _stored(self, name: Token, type: TensorType) -> Array:
        if name not in self.data:
            hint = suggest(name, map(str, self.data)) or "; is the end of the file missing?"
            raise ParseError(f"there is no data {name}{hint}", self.source.at(name))
        if name not in self.decoded:
            try:
                self.decoded[name] = base64.b64decode(self.data[name][1:-1], validate=True)
            except ValueError:
                raise ParseError(f"the data {name} is not base64", self.source.at(self.data[name])) from None
        stored, wanted = self.decoded[name], type.count * type.dtype.bytes
        if len(stored) != wanted:
            raise ParseError(f"{type} takes {wanted} bytes, but {name} has {len(stored)}", self.source.at(name))
        if type.dtype is bool_:
            return np.asarray(np.frombuffer(stored, np.uint8) != 0)
        return np.frombuffer(stored, type.dtype.numpy.newbyteorder("<")).astype(type.dtype.numpy, copy=False)
