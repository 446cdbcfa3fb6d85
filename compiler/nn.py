"""What NumPy lacks for neural networks. Each function works on arrays and on traced values.

An image is `[batch, *space, channels]`, in any number of dimensions. Integers are computed as f64.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfc.dialects import nn, tensor
from tfc.dialects.core import Value
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import inexact, lift, listed, promote_arrays, to_axes, to_axis, to_size, traced
from tfc.frontends.python.tracer import Tracer
from tfc.transforms import anywhere

__all__ = [
    "avg_pool",
    "batch_norm",
    "conv",
    "cross_entropy",
    "elu",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]

Axes = int | Sequence[int] | None
PerAxis = int | Sequence[int]
Padding = str | int | Sequence[int | tuple[int, int]]


@anywhere
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, without overflow."""
    return Tracer(tensor.sigmoid(inexact(x)))


@anywhere
def log_sigmoid(x: Any) -> Any:
    """`log(sigmoid(x))`, without underflow."""
    return Tracer(nn.log_sigmoid(inexact(x)))


@anywhere
def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`, without overflow."""
    return Tracer(nn.softplus(inexact(x)))


@anywhere
def relu(x: Any) -> Any:
    """`max(x, 0)`, whose slope at 0 is 0."""
    return Tracer(nn.relu(lift(x)))


@anywhere
def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """`x`, times `negative_slope` where it is negative."""
    return Tracer(nn.leaky_relu(inexact(x), negative_slope))


@anywhere
def elu(x: Any, alpha: float = 1.0) -> Any:
    """`x`, or `alpha * (exp(x) - 1)` where it is negative."""
    return Tracer(nn.elu(inexact(x), alpha))


@anywhere
def silu(x: Any) -> Any:
    """`x * sigmoid(x)`."""
    return Tracer(nn.silu(inexact(x)))


@anywhere
def gelu(x: Any, approximate: bool = True) -> Any:
    """`x` times the normal distribution function at `x`, by default through `tanh` as in JAX."""
    return Tracer(nn.gelu(inexact(x), approximate))


def _over(x: Any, axis: Axes) -> tuple[Value, list[int]]:
    value = inexact(x)
    return value, sorted(to_axes(axis, value.rank))


@anywhere
def softmax(x: Any, axis: Axes = -1) -> Any:
    """`exp(x)`, scaled to sum to 1 along the axis."""
    value, axes = _over(x, axis)
    return Tracer(nn.softmax(value, axes=axes))


@anywhere
def log_softmax(x: Any, axis: Axes = -1) -> Any:
    """`log(softmax(x))`, without underflow."""
    value, axes = _over(x, axis)
    return Tracer(nn.log_softmax(value, axes=axes))


@anywhere
def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))`, without overflow."""
    value, axes = _over(x, axis)
    return Tracer(tensor.expand_dims(nn.logsumexp(value, axes=axes), *(axes if keepdims else [])))


@anywhere
def one_hot(x: Any, num_classes: Any, *, dtype: Any = float, axis: int = -1) -> Any:
    """A new axis that is 1 at each index in `x`. An index out of range gives zeros."""
    indices = lift(x)
    return Tracer(tensor.one_hot(indices, to_size(num_classes), to_axis(axis, indices.rank + 1))).astype(dtype)


@anywhere
def cross_entropy(logits: Any, labels: Any, axis: int = -1) -> Any:
    """The loss of each example. `labels` are classes, or with the rank of `logits` a probability for each class."""
    scores, wanted = inexact(logits), lift(labels)
    classes, last = to_axis(axis, scores.rank), scores.rank - 1
    scores = tensor.move_axis(scores, classes, last)
    if wanted.rank == scores.rank:
        return Tracer(nn.cross_entropy(scores, tensor.move_axis(lift(labels, scores.dtype), classes, last)))
    if wanted.rank != last or not wanted.dtype.is_integer:
        raise refuse(f"for logits of {scores.type}, labels are integer classes or probabilities; found {wanted.type}")
    return Tracer(nn.sparse_cross_entropy(scores, wanted))


def _affine(x: Any, scale: Any, offset: Any) -> Any:
    x = x if scale is None else x * scale
    return x if offset is None else x + offset


@anywhere
def layer_norm(x: Any, scale: Any = None, offset: Any = None, *, axis: Axes = -1, epsilon: float = 1e-5) -> Any:
    """`x` with the mean 0 and the variance 1 along the axis, times `scale`, plus `offset`."""
    return _affine(Tracer(nn.layer_norm(*_over(x, axis), epsilon)), scale, offset)


@anywhere
def rms_norm(x: Any, scale: Any = None, *, axis: Axes = -1, epsilon: float = 1e-6) -> Any:
    """`x` over its root mean square along the axis, times `scale`."""
    return _affine(Tracer(nn.rms_norm(*_over(x, axis), epsilon)), scale, None)


@anywhere
def batch_norm(
    x: Any,
    scale: Any = None,
    offset: Any = None,
    mean: Any = None,
    variance: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Any:
    """Normalises each channel along the axis, by the batch's own mean and variance unless they are given."""
    value = inexact(x)
    channels = to_axis(axis, value.rank)
    value = tensor.move_axis(value, channels, value.rank - 1)
    own = map(Tracer, nn.moments(value, range(value.rank - 1)))
    centre, spread = (found if given is None else traced(given) for given, found in zip((mean, variance), own))
    result = _affine((Tracer(value) - centre) / (spread + epsilon) ** 0.5, scale, offset)
    return Tracer(tensor.move_axis(result.value, value.rank - 1, channels))


def _per_axis(given: Any, x: Value) -> list[Any]:
    return list(given) if isinstance(given, Sequence) else [given] * (x.rank - 2)


def _margins(padding: Padding, x: Value) -> nn.Padding:
    if isinstance(padding, str):
        return padding.upper()
    return [(listed(margin)[0], listed(margin)[-1]) for margin in _per_axis(padding, x)]


@anywhere
def conv(x: Any, filter: Any, strides: PerAxis = 1, padding: Padding = "VALID", dilations: PerAxis = 1) -> Any:
    """The cross-correlation of an image with a filter `[*window, input channels, output channels]`.

    `padding` is "VALID", "SAME", a margin, or a margin or (before, after) pair for each axis. A filter with a
    fraction of the image's channels makes a grouped convolution.
    """
    image, weights = promote_arrays([x, filter])
    return Tracer(
        nn.convolve(image, weights, _per_axis(strides, image), _per_axis(dilations, image), _margins(padding, image))
    )


def _windows(x: Value, window: PerAxis, strides: PerAxis | None, padding: Padding) -> nn.Windows:
    sizes, steps = _per_axis(window, x), _per_axis(window if strides is None else strides, x)
    return nn.Windows.over(x.builder, x.shape, range(1, x.rank - 1), sizes, steps, padding=_margins(padding, x))


@anywhere
def max_pool(x: Any, window: PerAxis, strides: PerAxis | None = None, padding: Padding = "VALID") -> Any:
    """The greatest element of each window of an image. By default the windows do not overlap."""
    image = lift(x)
    return Tracer(nn.max_pool(image, _windows(image, window, strides, padding)))


@anywhere
def avg_pool(x: Any, window: PerAxis, strides: PerAxis | None = None, padding: Padding = "VALID") -> Any:
    """The mean of each window of an image, apart from padding. By default the windows do not overlap."""
    image = inexact(x)
    return Tracer(nn.average_pool(image, _windows(image, window, strides, padding)))
