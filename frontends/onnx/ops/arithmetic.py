"""Elementwise arithmetic, comparisons, activations and casts; and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from tfc.dialects import linalg, nn, tensor
from tfc.dialects.core import Value, bool_, f64, u8
from tfc.frontends.onnx.items import Item
from tfc.frontends.onnx.nodes import Node, converts, settled


def _on_floats(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """For an op that also takes integers, and truncates."""
    return lambda x: (
        function(x) if x.dtype.is_float else tensor.cast(function(tensor.cast(x, dtype=f64)), dtype=x.dtype)
    )


UNARY: dict[str, Callable[[Value], Value]] = {
    "Abs": tensor.abs_,
    "Acos": tensor.acos,
    "Acosh": tensor.acosh,
    "Asin": tensor.asin,
    "Asinh": tensor.asinh,
    "Atan": tensor.atan,
    "Atanh": tensor.atanh,
    "BitwiseNot": tensor.not_,
    "Ceil": tensor.ceil,
    "Cos": tensor.cos,
    "Cosh": tensor.cosh,
    "Erf": _on_floats(tensor.erf),
    "Exp": tensor.exp,
    "Expm1": tensor.expm1,
    "Floor": tensor.floor,
    "IsNaN": lambda x: tensor.ne(x, x),
    "Log": tensor.log,
    "Log1p": tensor.log1p,
    "Neg": tensor.neg,
    "Not": tensor.not_,
    "Reciprocal": lambda x: 1 / x,
    "Relu": nn.relu,
    "Round": tensor.round_,
    "Sigmoid": tensor.sigmoid,
    "Sign": tensor.sign,
    "Sin": tensor.sin,
    "Sinh": tensor.sinh,
    "Sqrt": tensor.sqrt,
    "Tan": tensor.tan,
    "Tanh": tensor.tanh,
}

BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Add": tensor.add,
    "And": tensor.and_,
    "BitwiseAnd": tensor.and_,
    "BitwiseOr": tensor.or_,
    "BitwiseXor": tensor.xor,
    "Div": tensor.div,
    "Mul": tensor.mul,
    "Or": tensor.or_,
    "Sub": tensor.sub,
    "Xor": tensor.xor,
}

COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "Equal": tensor.eq,
    "Greater": tensor.gt,
    "GreaterOrEqual": tensor.ge,
    "Less": tensor.lt,
    "LessOrEqual": tensor.le,
}

VARIADIC: dict[str, Callable[[Value, Value], Value]] = {"Max": tensor.maximum, "Min": tensor.minimum, "Sum": tensor.add}

# Each takes x, alpha and beta. Recurrent layers and fused ops name them too.
ACTIVATIONS: dict[str, Callable[[Value, float, float], Value]] = {
    "Affine": lambda x, alpha, beta: x * alpha + beta,
    "Celu": lambda x, alpha, beta: tensor.select(x < 0, tensor.expm1(x / alpha) * alpha, x),
    "Clip": tensor.clamp,
    "Elu": lambda x, alpha, beta: nn.elu(x, alpha),
    "HardSigmoid": nn.hard_sigmoid,
    "HardSwish": lambda x, alpha, beta: x * nn.hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda x, alpha, beta: nn.leaky_relu(x, alpha),
    "Mish": lambda x, alpha, beta: x * tensor.tanh(nn.softplus(x)),
    "Relu": lambda x, alpha, beta: nn.relu(x),
    "ScaledTanh": lambda x, alpha, beta: tensor.tanh(x * beta) * alpha,
    "Selu": lambda x, alpha, beta: nn.elu(x, alpha) * beta,
    "Sigmoid": lambda x, alpha, beta: tensor.sigmoid(x),
    "Softplus": lambda x, alpha, beta: nn.softplus(x),
    "Softsign": lambda x, alpha, beta: nn.softsign(x),
    "Swish": lambda x, alpha, beta: x * tensor.sigmoid(x * alpha),
    "Tanh": lambda x, alpha, beta: tensor.tanh(x),
    "ThresholdedRelu": lambda x, alpha, beta: tensor.select(x > alpha, x, 0),
}


@converts(*UNARY)
def _unary(node: Node, x: Value) -> Value:
    return tensor.broadcasting(UNARY[node.op], x)


@converts(*BINARY)
def _binary(node: Node, x: Value, y: Value) -> Value:
    result = tensor.broadcasting(BINARY[node.op], x, y)
    if (
        node.op in ("Add", "Mul", "Div")
        and x.elements
        and y.elements
        and all(map(node.is_extent, x.elements + y.elements))
    ):
        node.scope.extents.update(result.elements or ())
    return result


@converts(*COMPARISONS)
def _compare(node: Node, x: Value, y: Value) -> Value:
    def compare(x: Value, y: Value) -> Value:
        """Exporters ask whether a size is -1, before they expand to it."""
        is_size = x.elements and not x.rank and not y.rank and node.is_extent(x.elements[0])
        return COMPARISONS[node.op](x.builder.constant(0, x.dtype) if is_size and y.constant == -1 else x, y)

    return tensor.broadcasting(compare, x, y)


@converts(*VARIADIC)
def _variadic(node: Node, first: Value, *others: Value) -> Value:
    return reduce(partial(tensor.broadcasting, VARIADIC[node.op]), others, first)


@converts("Mean", widens=True)
def _mean(node: Node, first: Value, *others: Value) -> Value:
    return reduce(partial(tensor.broadcasting, tensor.add), others, first) / (1 + len(others))


@converts(*ACTIVATIONS.keys() - UNARY.keys() - {"Affine", "Clip", "ScaledTanh"}, widens=True)
def _activation(node: Node, x: Value) -> Value:
    return ACTIVATIONS[node.op](x, node.attr("alpha"), node.attr("beta", node.attr("gamma")))


@converts("Gelu", widens=True)
def _gelu(node: Node, x: Value) -> Value:
    return nn.gelu(x, node.option("approximate", "none", "tanh") == "tanh", keeps_tail=False)


@converts("PRelu")
def _parametric_relu(node: Node, x: Value, slope: Value) -> Value:
    return tensor.select(x < 0, tensor.broadcasting(tensor.mul, x, slope), x)


@converts("Clip")
def _clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    for extreme, given, name in ((tensor.maximum, low, "min"), (tensor.minimum, high, "max")):
        if (bound := node.scalar(given) if given else node.attr(name)) is not None:
            x = extreme(x, bound)
    return x


@converts("Where")
def _where(node: Node, condition: Value, chosen: Value, other: Value) -> Value:
    return tensor.broadcasting(tensor.select, condition, chosen, other)


@converts("Mod")
def _remainder(node: Node, x: Value, y: Value) -> Value:
    return tensor.broadcasting(tensor.rem if node.attr("fmod") else tensor.mod, x, y)


@converts("BitShift")
def _shift(node: Node, x: Value, count: Value) -> Value:
    move = tensor.shl if node.option("direction", "LEFT", "RIGHT") == "LEFT" else tensor.shr
    return tensor.broadcasting(partial(tensor.shift_out, move), x, count)


@converts("Pow", widens=True)
def _power(node: Node, x: Value, y: Value) -> Value:
    """The exponent may have another type than the base."""
    dtype = x.dtype if x.dtype.is_float and (y.dtype.is_integer or y.dtype.bits <= x.dtype.bits) else f64
    if x.dtype.is_integer and y.dtype.is_integer:
        dtype = x.dtype
    return tensor.cast(tensor.broadcasting(tensor.pow_, *(tensor.cast(z, dtype=dtype) for z in (x, y))), dtype=x.dtype)


@converts("IsInf")
def _is_infinite(node: Node, x: Value) -> Value:
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if node.attr(name)]
    never = tensor.full(node.builder, x.shape, False, bool_)
    return reduce(tensor.or_, [tensor.eq(x, sign * math.inf) for sign in signs], never)


@converts("Cast", takes_items=True)
def _cast(node: Node, given: Item) -> Value:
    x, dtype = node.unpacked(given), node.element_type("to")
    return tensor.broadcasting(partial(tensor.cast, dtype=dtype), x if dtype.is_inexact else settled(x))


@converts("CastLike")
def _cast_like(node: Node, x: Value, like: Value) -> Value:
    return tensor.cast(x, dtype=like.dtype)


@converts("BitCast")
def _bitcast(node: Node, x: Value) -> Value:
    dtype, x = node.element_type("to"), tensor.cast(x, dtype=u8) if x.dtype is bool_ else x
    return tensor.ne(tensor.bitcast(x, dtype=u8), 0) if dtype is bool_ else tensor.bitcast(x, dtype=dtype)


def matmul(x: Value, y: Value) -> Value:
    """A size of a stack that is known only at run time broadcasts there if it is 1."""
    shapes = [[*x.shape], [*y.shape]]
    for back in range(3, min(x.rank, y.rank) + 1):
        common = tensor.common_size(x.builder, x.shape[-back], y.shape[-back])
        for shape in shapes:
            shape[-back] = shape[-back] if isinstance(shape[-back], int) else common
    return tensor.broadcast_to(x, shapes[0]) @ tensor.broadcast_to(y, shapes[1])


@converts("MatMul", widens=True)
def _matmul(node: Node, x: Value, y: Value) -> Value:
    return matmul(x, y)


def _times(x: Value, factor: float) -> Value:
    return x if factor == 1 else _on_floats(lambda x: x * factor)(x)


@converts("Gemm", widens=True)
def _gemm(node: Node, x: Value, y: Value, addend: Value | None = None) -> Value:
    node.require_rank(y, 2)
    x = linalg.transposed(x) if node.attr("transA") and x.rank > 1 else x
    product = _times(x @ (linalg.transposed(y) if node.attr("transB") else y), node.attr("alpha", 1))
    if addend is None or node.attr("beta") == 0:
        return product
    sizes = zip(addend.shape, product.shape[product.rank - addend.rank :], strict=True)
    addend = tensor.broadcast_to(addend, [own if own == 1 else whole for own, whole in sizes])
    return product + _times(addend, node.attr("beta", 1))


@converts("Einsum", widens=True)
def _einsum(node: Node, first: Value, *others: Value) -> Value:
    return tensor.einsum(node.attr("equation").replace(" ", ""), first, *others, stretch=True)


@converts("Det", widens=True)
def _determinant(node: Node, x: Value) -> Value:
    return linalg.det(x)
