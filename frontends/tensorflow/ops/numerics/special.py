"""Special functions. Each is worked out in f64."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import special, tensor
from tfc.dialects.core import (
    Value,
    f64,
)
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node

FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    "BesselI0": (1, lambda x: special.scaled_bessel(0, x) * tensor.exp(tensor.abs_(x))),
    "BesselI0e": (1, lambda x: special.scaled_bessel(0, x)),
    "BesselI1": (1, lambda x: special.scaled_bessel(1, x) * tensor.exp(tensor.abs_(x))),
    "BesselI1e": (1, lambda x: special.scaled_bessel(1, x)),
    "Betainc": (3, special.incomplete_beta),
    "Digamma": (1, special.digamma),
    "Erfinv": (1, special.inverse_erf),
    "Igamma": (2, lambda a, x: special.incomplete_gammas(a, x)[0]),
    "Igammac": (2, lambda a, x: special.incomplete_gammas(a, x)[1]),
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
