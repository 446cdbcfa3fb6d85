"""Softmax and its relatives, and the losses built on them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Op, OpDef, TensorType, Typing, Value, lanewise
from tfc.dialects.core.attributes import INTS


def _same_type(typing: Typing) -> TensorType:
    source = typing.tensor(0)
    typing.require(source.dtype.is_float, "the operand must hold floats")
    typing.axes(typing.attrs["axes"], source.rank)
    return source


def _reduced_type(typing: Typing) -> TensorType:
    source = _same_type(typing)
    return source.with_shape(tuple(size for axis, size in enumerate(source.shape) if axis not in typing.attrs["axes"]))


def _total(x: Value, axes: Sequence[int]) -> Value:
    return tensor.expand_dims(tensor.reduce_sum(x, axes=axes), *axes)


def _below_peak(x: Value, axes: Sequence[int]) -> Value:
    return x - tensor.expand_dims(tensor.reduce_max(x, axes=axes), *axes)


def _expand_softmax(x: Value, axes: Sequence[int]) -> Value:
    weights = tensor.exp(_below_peak(x, axes))
    return weights * (1 / _total(weights, axes))


def _expand_log_softmax(x: Value, axes: Sequence[int]) -> Value:
    """The peak's own 1 stays out of the sum, so that the logarithm of a near certainty keeps its digits."""
    shifted = _below_peak(x, axes)
    is_peak = tensor.eq(shifted, 0)
    others = _total(tensor.select(is_peak, 0, tensor.exp(shifted)), axes)
    return shifted - tensor.log1p(others + (_total(tensor.cast(is_peak, dtype=x.dtype), axes) - 1))


def _expand_logsumexp(x: Value, axes: Sequence[int]) -> Value:
    peak = tensor.reduce_max(x, axes=axes)
    shift = tensor.select(tensor.abs_(peak) < math.inf, peak, 0)
    return shift + tensor.log(tensor.reduce_sum(tensor.exp(x - tensor.expand_dims(shift, *axes)), axes=axes))


def _softmax_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """A row of NaN that nothing uses gives zero."""
    return tensor.weigh(cotangent - _total(tensor.weigh(cotangent, op.result), op.attrs["axes"]), op.result)


def _log_softmax_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return cotangent - tensor.scale(_total(cotangent, op.attrs["axes"]), tensor.exp(op.result))


def _logsumexp_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return tensor.scale(tensor.expand_dims(cotangent, *op.attrs["axes"]), softmax(op.operands[0], **op.attrs))


softmax = OpDef(
    "nn.softmax",
    "exp(x), scaled to sum to 1 over `axes`",
    _same_type,
    attributes={"axes": INTS},
    expand=_expand_softmax,
    vjp=_softmax_vjp,
    batch=lanewise("axes"),
)
log_softmax = OpDef(
    "nn.log_softmax",
    "the logarithm of `nn.softmax`, without underflow",
    _same_type,
    attributes={"axes": INTS},
    expand=_expand_log_softmax,
    vjp=_log_softmax_vjp,
    batch=lanewise("axes"),
)
logsumexp = OpDef(
    "nn.logsumexp",
    "the logarithm of the sum of exp(x) over `axes`, without overflow",
    _reduced_type,
    attributes={"axes": INTS},
    expand=_expand_logsumexp,
    vjp=_logsumexp_vjp,
    batch=lanewise("axes"),
)


def cross_entropy(logits: Value, labels: Value) -> Value:
    """The loss of each row, given a probability for each class along the last axis. One of 0 adds nothing."""
    classes = [logits.rank - 1]
    logarithms = log_softmax(logits, axes=classes)
    is_masked = tensor.eq(labels, 0) & ~(logarithms > -math.inf)
    return -tensor.reduce_sum(labels * tensor.select(is_masked, 0, logarithms), axes=classes)


def sparse_cross_entropy(logits: Value, labels: Value) -> Value:
    """The loss of each row, given its class. A class that does not exist is an error."""
    last = logits.rank - 1
    picked = tensor.gather(log_softmax(logits, axes=[last]), tensor.expand_dims(labels, last), axis=last, batch=last)
    return -tensor.squeeze(picked, last)
