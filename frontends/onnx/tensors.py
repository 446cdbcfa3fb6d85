"""ONNX's element types, declared types and stored tensors."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from tfc.dialects.core import Array, DType, LoadError, VerifyError, i8, u8
from tfc.frontends.feeds import Declared

PACKED: dict[int | None, tuple[DType, int]] = {
    TensorProto.INT4: (i8, 4),
    TensorProto.UINT4: (u8, 4),
    TensorProto.INT2: (i8, 2),
    TensorProto.UINT2: (u8, 2),
}
"""Integers narrower than a byte: the type that holds them once unpacked, and their bits."""

MAX_DENSE = 2**28
"""How many elements a sparse tensor may stand for."""


def type_name(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"number {code}"


def element_type(code: int) -> DType | str:
    """The element type, or its name if tfc lacks it."""
    try:
        return DType.of(onnx.helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, VerifyError):
        return type_name(code)


def supported_type(code: int) -> DType:
    if isinstance(dtype := element_type(code), str):
        raise LoadError(f"the element type {dtype} is not supported")
    return dtype


def type_code(dtype: DType) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy))


def declared(type: onnx.TypeProto) -> Declared:
    """The names of sizes are dropped, since two sizes with one name may differ."""
    kind, described = type.WhichOneof("value"), type.tensor_type
    if kind != "tensor_type":
        return Declared(kind and kind.removesuffix("_type"))
    sizes = (dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in described.shape.dim)
    dtype = element_type(described.elem_type) if described.elem_type else None
    return Declared(dtype, tuple(sizes) if described.HasField("shape") else None)


def read_tensor(stored: TensorProto | onnx.SparseTensorProto, folder: Path | None) -> Array:
    """`folder` is the model's, in which any external data must lie."""
    if isinstance(stored, onnx.SparseTensorProto):
        return _densify(stored, folder)
    dtype = PACKED[stored.data_type][0] if stored.data_type in PACKED else supported_type(stored.data_type)
    if min(stored.dims, default=0) < 0:
        raise LoadError(f"a stored tensor has the shape {list(stored.dims)}, and no size may be negative")
    if stored.data_location == TensorProto.EXTERNAL:
        bits = PACKED[stored.data_type][1] if stored.data_type in PACKED else dtype.bits
        contents = _read_external(stored, folder, -(-math.prod(stored.dims) * bits // 8))
        stored = TensorProto(data_type=stored.data_type, dims=stored.dims, raw_data=contents)
    try:
        array = onnx.numpy_helper.to_array(stored)
    except (ValueError, TypeError, OverflowError) as error:
        raise LoadError(f"the data of a stored tensor does not fit its shape {list(stored.dims)}: {error}") from None
    return array.view(np.uint8) != 0 if array.dtype == bool else array.astype(dtype.numpy, copy=False)


def _read_external(stored: TensorProto, folder: Path | None, length: int) -> bytes:
    entries = {entry.key: entry.value for entry in stored.external_data}
    location = entries.get("location", "")
    if folder is None:
        raise LoadError(
            f"its data is in the file {location!r}; give the model's path, or load it with its external data"
        )
    try:
        path, offset = (folder / location).resolve(), int(entries.get("offset", 0))
        if os.path.isabs(location) or not path.is_relative_to(folder.resolve()):
            raise LoadError(f"its data is in {location!r}, which leads out of the model's folder; move the file there")
        if not path.is_file():
            raise LoadError(f"its data is in the file {location!r}, which is missing; put it beside the model")
        if not 0 <= offset <= path.stat().st_size - length or int(entries.get("length", length)) != length:
            raise LoadError(f"its data should be {length} bytes at offset {offset} of {location!r}, which is damaged")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LoadError(f"cannot read its data from {location!r}: {error}") from None


def _densify(stored: onnx.SparseTensorProto, folder: Path | None) -> Array:
    values, indices, shape = read_tensor(stored.values, folder), read_tensor(stored.indices, folder), [*stored.dims]
    if math.prod(shape) > MAX_DENSE:
        raise LoadError(f"a sparse tensor of the shape {shape} has more than 2**28 elements, which is the limit")
    try:
        dense = np.zeros(shape, values.dtype)
        dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, shape)] = values
    except (ValueError, IndexError, TypeError) as error:
        raise LoadError(f"the indices of a sparse tensor do not fit its shape {shape}: {error}") from None
    return dense
