"""Special functions. Each is worked out in f64."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfc.dialects import ad, special, tensor
from tfc.dialects.core import (
    Value,
    f64,
)
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node


def _incomplete_gammas(a: Value, x: Value) -> list[Value]:
    is_limit = tensor.eq(a, math.inf) & (x >= 0) & (x < math.inf)
    return [tensor.select(is_limit, limit, part) for limit, part in enumerate(special.incomplete_gammas(a, x))]


def _incomplete_beta(a: Value, b: Value, x: Value) -> Value:
    """With a parameter of 0, all the weight is at one end."""
    is_limit = (tensor.eq(a, 0) ^ tensor.eq(b, 0)) & (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)
    is_end = (a > 0) & (b > 0) & (tensor.eq(x, 0) | tensor.eq(x, 1))
    inside = tensor.select(is_end & tensor.eq(a + b, math.inf), ad.stop(x), special.incomplete_beta(a, b, x))
    return tensor.select(is_limit, tensor.cast(tensor.eq(a, 0), dtype=x.dtype), inside)


FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    "BesselI0": (1, lambda x: special.i0e(x) * tensor.exp(tensor.abs_(x))),
    "BesselI0e": (1, special.i0e),
    "BesselI1": (1, lambda x: special.i1e(x) * tensor.exp(tensor.abs_(x))),
    "BesselI1e": (1, special.i1e),
    "Betainc": (3, _incomplete_beta),
    "Digamma": (1, lambda x: tensor.select(tensor.eq(x, 0), -math.inf, special.digamma(x))),
    "Erfinv": (1, special.inverse_erf),
    "Igamma": (2, lambda a, x: tensor.select(tensor.eq(x, 0), 0, _incomplete_gammas(a, x)[0])),
    "Igammac": (2, lambda a, x: _incomplete_gammas(a, x)[1]),
    "Lgamma": (1, special.log_gamma),
    "Ndtri": (1, special.normal_quantile),
    "Polygamma": (2, special.polygamma),
    "Zeta": (2, special.zeta),
}


@expands(*FUNCTIONS)
def _special(node: Node, *inputs: Value) -> Value:
    count, function = FUNCTIONS[node.op]
    if len(inputs) != count:
        node.refuse(f"expected {count} inputs, found {len(inputs)}")
    return tensor.cast(function(*(tensor.cast(x, dtype=f64) for x in tensor.align(*inputs))), dtype=inputs[0].dtype)
