"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Value, bool_, i64
from tfc.dialects.core.sizes import is_spelt
from tfc.dialects.core.types import is_bfloat16, number_kind
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import FUNCTIONS, UFUNCS, implements
from tfc.frontends.python.numpy.complex_numbers import conjugate
from tfc.frontends.python.numpy.shapes import at_least, sliding_window_view
from tfc.frontends.python.operands import (
    cast,
    choose,
    common_dtype,
    lift,
    listed,
    promote_arrays,
    require,
    to_axes,
    to_axis,
)
from tfc.frontends.python.tracer import Tracer

LABELS = string.ascii_letters


def _multiply(build: Callable[..., Value], operands: Sequence[Any], dtype: Any = None) -> Tracer:
    """A sum of products of bools says whether any product is true."""
    values = promote_arrays(operands) if dtype is None else [lift(x, dtype) for x in operands]
    if values[0].dtype is bool_:
        return Tracer(build(*(cast(value, i64) for value in values)) > 0)
    return Tracer(build(*values))


def _matmul(x: Value, y: Value) -> Value:
    if min(x.rank, y.rank) > 2 and x.shape[:-2] != y.shape[:-2] and not x.builder.strict:
        y = tensor.expect(y, axis=y.rank - 2, size=x.shape[-1])
        return tensor.einsum("...ij,...jk->...ik", x, y, stretch=True)
    return tensor.matmul(x, y)


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Tracer:
    return _multiply(_matmul, [x1, x2], dtype)


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Tracer:
    moved = [Tracer(tensor.move_axis(x, to_axis(axis, x.rank), x.rank - 1)) for x in (lift(conjugate(x1)), lift(x2))]
    return _summing("...i,...i->...", *moved)


def _spelt(sublist: Sequence[Any]) -> str:
    return "".join("..." if label is ... else sorted(LABELS)[label] for label in sublist)


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Tracer:
    spec, *arrays = operands
    if not isinstance(spec, str):
        count = len(operands) // 2 * 2
        spec = "->".join([",".join(map(_spelt, operands[1:count:2])), *map(_spelt, operands[count:])])
        arrays = list(operands[:count:2])

    def build(*values: Value) -> Value:
        is_declared = values[0].builder.strict and all(is_spelt(size) for value in values for size in value.shape)
        return tensor.einsum(spec, *values, stretch=True, stretch_labels=not is_declared)

    return _multiply(build, arrays, dtype)


def _summing(spec: str, x1: Any, x2: Any) -> Tracer:
    """A generalised ufunc, whose summed axis never broadcasts."""

    def build(x: Value, y: Value) -> Value:
        summed = y.rank - 1 - spec.endswith("ij->...j")
        if not x.rank or summed < 0:
            raise refuse(f"the operands have too few axes, found {x.type} and {y.type}")
        return tensor.einsum(spec, x, tensor.expect(y, axis=summed, size=x.shape[-1]), stretch=True)

    return _multiply(build, [x1, x2])


def _matmul_ufunc(ufunc: np.ufunc, x1: Any, x2: Any, dtype: Any = None) -> Tracer:
    """NumPy has no `@` in bfloat16, and takes float32's."""
    return matmul(x1, x2, dtype=np.float32 if dtype is None and is_bfloat16(common_dtype(x1, x2)) else dtype)


UFUNCS["matmul"] = _matmul_ufunc
UFUNCS["vecdot"] = lambda ufunc, x1, x2, axis=-1: vecdot(x1, x2, axis=axis)
UFUNCS["matvec"] = lambda ufunc, x1, x2: _summing("...ij,...j->...i", x1, x2)
UFUNCS["vecmat"] = lambda ufunc, x1, x2: _summing("...i,...ij->...j", conjugate(x1), x2)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    def contract(x: Value, y: Value) -> Value:
        pairs = (range(x.rank - axes, x.rank), range(axes)) if isinstance(axes, int) else axes
        summed = to_axes(listed(pairs[0]), x.rank), to_axes(listed(pairs[1]), y.rank)
        if len(summed[0]) != len(summed[1]):
            raise refuse(f"as many axes must be summed on each side, found {axes}")
        left, shared = LABELS[: x.rank], dict(zip(summed[1], summed[0]))
        right = "".join(LABELS[shared.get(axis, x.rank + axis)] for axis in range(y.rank))
        result = "".join(label for label in left + right if (left + right).count(label) == 1)
        return tensor.contract(x, y, spec=f"{left},{right}->{result}")

    return _multiply(contract, [a, b])


@implements(np.dot)
def dot(a: Any, b: Any) -> Tracer:
    x, y = map(Tracer, promote_arrays([a, b]))
    if not x.ndim or not y.ndim:
        return x * y
    return matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tracer:
    x, y = map(Tracer, promote_arrays([a, b]))
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tracer:
    return _multiply(lambda x, y: tensor.flatten(x) @ tensor.flatten(y), [conjugate(a), b])


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Tracer:
    x, y = (Tracer(tensor.flatten(value)) for value in promote_arrays([a, b]))
    return x[:, None] * y


@implements(np.kron)
def kron(a: Any, b: Any) -> Tracer:
    x, y = promote_arrays([a, b])
    x, y = at_least(y.rank, x), at_least(x.rank, y)
    left, right = tensor.expand_dims(x, *range(1, 2 * x.rank, 2)), tensor.expand_dims(y, *range(0, 2 * x.rank, 2))
    blocks = Tracer(left) * Tracer(right)
    return Tracer(tensor.reshape(blocks.value, shape=[outer * inner for outer, inner in zip(x.shape, y.shape)]))


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    def components(vectors: Value) -> list[Tracer]:
        at = to_axis(axis, vectors.rank)
        return [Tracer(tensor.row(tensor.expect(vectors, axis=at, size=3), index, at)) for index in range(3)]

    x, y = map(components, promote_arrays([a, b]))
    parts: list[Any] = [x[i - 2] * y[i - 1] - x[i - 1] * y[i - 2] for i in range(3)]
    return np.stack(parts, axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    return functools.reduce(dot, arrays)


def _correlate_fully(signal: Any, kernel: Any) -> Any:
    def windows(x: Any) -> Any:
        return sliding_window_view(np.pad(x, kernel.size - 1), kernel.size)

    def padded() -> list[Value]:
        return [(windows(signal) @ kernel).value]

    def masked() -> list[Value]:
        return [np.sum(windows(signal) * kernel, 1, where=windows(np.ones_like(signal, bool))).value]

    # The zeros of the padding would make NaNs of an infinite weight.
    is_finite = lift(np.all(np.isfinite(kernel))) if number_kind(kernel.dtype) in "fc" else lift(True)
    return Tracer((padded() if tensor.uniform(is_finite) else scf.if_(is_finite, padded, masked))[0])


def _slide(flips: bool, a: Any, v: Any, mode: str) -> Any:
    choose("mode", mode, "full", "same", "valid")
    signal, kernel = (Tracer(at_least(int(flips), value)) for value in promote_arrays([a, v]))
    if signal.ndim != 1 or kernel.ndim != 1:
        raise refuse(f"expected two vectors, found {signal.value.type} and {kernel.value.type}")
    require((signal.size > 0) & (kernel.size > 0), "cannot convolve or correlate an empty vector")
    full = _correlate_fully(signal, kernel[::-1] if flips else kernel)
    if mode == "full":
        return full
    short, long = (function(signal.size, kernel.size) for function in (np.minimum, np.maximum))
    # NumPy correlates with the longer array first, and reverses the result if it had to swap them.
    start = (short - 1 + (signal.size < kernel.size) * (not flips)) // 2 if mode == "same" else short - 1
    count = long if mode == "same" else long - short + 1
    return Tracer(tensor.slice_axis(full.value, 0, lift(start), lift(count)))


FUNCTIONS[np.convolve] = lambda a, v, mode="full": _slide(True, a, v, mode)
FUNCTIONS[np.correlate] = lambda a, v, mode="valid": _slide(False, a, conjugate(v), mode)
