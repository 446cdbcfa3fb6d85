"""Activation functions. Each passes NaN on, and at a kink has the slope that TensorFlow gives it."""

from __future__ import annotations

import math

from tfc.dialects import tensor
from tfc.dialects.core import Value

SELU_SCALE = 1.0507009873554804934193349852946
SELU_ALPHA = 1.6732632423543772848170429916717


def relu(x: Value) -> Value:
    # A tie goes to the first operand, so the slope at 0 is 0.
    return tensor.maximum(0, x)


def relu6(x: Value) -> Value:
    return tensor.minimum(6, relu(x))


def leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return tensor.select(x > 0, x, x * slope)


def elu(x: Value, alpha: float = 1.0) -> Value:
    return tensor.select(x < 0, tensor.expm1(x) * alpha, x)


def selu(x: Value) -> Value:
    return elu(x, SELU_ALPHA) * SELU_SCALE


def softplus(x: Value) -> Value:
    """log(1 + exp(x)). Both selects take one side at 0, which keeps every derivative right there."""
    positive = x > 0
    return tensor.select(positive, x, 0) + tensor.log1p(tensor.exp(tensor.select(positive, -x, x)))


def softsign(x: Value) -> Value:
    return x / (1 + tensor.abs_(x))


def log_sigmoid(x: Value) -> Value:
    return -softplus(-x)


def silu(x: Value) -> Value:
    return x * tensor.sigmoid(x)


def gelu(x: Value, approximate: bool = False, keeps_tail: bool = True) -> Value:
    """Without its tail, it is 0 far below zero. The tail ends in subnormals, which slow a product on some CPUs."""
    if approximate:
        return 0.5 * x * (1 + tensor.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    if keeps_tail:
        return 0.5 * x * tensor.erfc(x * -math.sqrt(0.5))
    return 0.5 * x * (1 + tensor.erf(x * math.sqrt(0.5)))


def hard_sigmoid(x: Value, slope: float, offset: float) -> Value:
    return tensor.minimum(1, relu(x * slope + offset))
