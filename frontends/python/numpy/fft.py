"""`numpy.fft`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import signal, tensor
from tfc.dialects.core import Size, Value, f64
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import choose, inexact, lift, listed, to_axis, to_size
from tfc.frontends.python.tracer import Tracer

Transform = Callable[..., Value]
"""`transform(x, axis, length, inverse=...)`, unscaled."""


def _from_real(x: Value, axis: int, length: Size, inverse: bool) -> Value:
    if x.dtype.is_complex:
        raise refuse(f"this transform takes real numbers, found {x.type}; use np.fft.fft")
    return signal.spectrum(x, axis, length, inverse, half=True)


def _one_axis(transform: Transform, inverse: bool, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tracer:
    choose("norm", norm, None, "backward", "ortho", "forward")
    x = inexact(a)
    at = to_axis(axis, x.rank)
    natural = 2 * (x.shape[at] - 1) if transform is signal.from_half_spectrum else x.shape[at]
    length = natural if n is None else to_size(n)
    if isinstance(length, int) and length < 1:
        raise refuse(f"a Fourier transform needs 1 point or more, found {length}")
    tensor.assert_(x.builder.size(length) > 0, "a Fourier transform needs 1 point or more, found {}", length)
    result, points = transform(x, at, length, inverse=inverse), x.builder.constant(length, f64)
    if norm == "ortho":
        return Tracer(signal.scaled(result, 1 / tensor.sqrt(points)))
    return Tracer(signal.scaled(result, 1 / points) if inverse != (norm == "forward") else result)


def _many_axes(
    last: Transform, inverse: bool, usual: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None
) -> Any:
    """The last of the axes has a transform of its own, which meets the real numbers if there are any."""
    axes = usual if axes is ... else axes
    axes = listed(axes) if axes is not None else range(np.ndim(a)) if s is None else range(-len(s), 0)
    lengths = [None] * len(axes) if s is None else listed(s)
    if len(lengths) != len(axes):
        raise refuse(f"`s` and `axes` must be of one length, found {len(lengths)} and {len(axes)}")
    if not axes and last is not signal.spectrum:
        raise refuse("a real transform needs an axis")
    steps = [(last if at == len(axes) - 1 else signal.spectrum, *step) for at, step in enumerate(zip(lengths, axes))]
    for transform, length, axis in steps if last is signal.from_half_spectrum else reversed(steps):
        is_whole = isinstance(length, int | np.integer) and length == -1
        a = _one_axis(transform, inverse, a, a.shape[axis] if is_whole else length, axis, norm)
    return a


_KINDS: dict[str, tuple[Transform, bool]] = {
    "fft": (signal.spectrum, False),
    "ifft": (signal.spectrum, True),
    "rfft": (_from_real, False),
    "irfft": (signal.from_half_spectrum, True),
}
for _name, _kind in _KINDS.items():
    implements(getattr(np.fft, _name))(partial(_one_axis, *_kind))
    implements(getattr(np.fft, f"{_name}2"))(partial(_many_axes, *_kind, (-2, -1)))
    implements(getattr(np.fft, f"{_name}n"))(partial(_many_axes, *_kind, None))
implements(np.fft.hfft)(partial(_one_axis, signal.from_half_spectrum, False))
implements(np.fft.ihfft)(partial(_one_axis, _from_real, True))


def _shift(sign: int, x: Any, axes: Any = None) -> Tracer:
    y = lift(x)
    for axis in range(y.rank) if axes is None else (to_axis(each, y.rank) for each in listed(axes)):
        y = tensor.roll(y, axis, sign * tensor.compute_size(y.builder, tensor.floordiv, y.shape[axis], 2))
    return Tracer(y)


implements(np.fft.fftshift)(partial(_shift, 1))
implements(np.fft.ifftshift)(partial(_shift, -1))


def fftfreq(n: Any, d: Any = 1.0) -> Any:
    steps: Any = Tracer(tensor.arange(lift(n).builder, to_size(n)))
    return np.where(2 * steps < n, steps, steps - n) * (1.0 / (n * d))


def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return Tracer(tensor.arange(lift(n).builder, to_size(n // 2 + 1))) * (1.0 / (n * d))
