"""`scipy.special`: its ufuncs, which NumPy hands to a traced value, and the functions that it does not."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tfc.dialects import ad, nn, special, tensor
from tfc.dialects.core import Value
from tfc.frontends.python.dispatch import UFUNCS
from tfc.frontends.python.numpy.ufuncs import apply
from tfc.frontends.python.operands import align, broadcast, inexact, promote, to_axes
from tfc.frontends.python.tracer import Tracer

ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "betaln": special.log_beta,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.inverse_erf,
    "expit": special.expit,
    "gammaln": special.log_gamma,
    "i0e": special.i0e,
    "i1e": special.i1e,
    "log_expit": nn.log_sigmoid,
    "log_ndtr": special.log_normal_cdf,
    "logit": special.logit,
    "ndtr": special.normal_cdf,
    "ndtri": special.normal_quantile,
    "psi": special.digamma,
    "xlog1py": special.xlog1py,
    "xlogy": special.xlogy,
}
"""By the ufunc's own name, which for `digamma` is "psi"."""

UFUNCS.update({name: partial(apply, build) for name, build in ELEMENTWISE.items()})


def _floats(*operands: Any) -> list[Value]:
    return [inexact(Tracer(x)) for x in promote(*operands)]


def elementwise(name: str, *operands: Any) -> Any:
    return Tracer(ELEMENTWISE[name](*align(*_floats(*operands))))


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    """`log(sum(b * exp(a)))`, without overflow. With `return_sign`, that of the sum's magnitude, and then its sign."""
    x, *weights = broadcast(*_floats(a, *([] if b is None else [b])))
    axes = sorted(to_axes(axis, x.rank))
    if weights:
        peak = ad.stop(tensor.reduce_max(tensor.select(tensor.eq(weights[0], 0), -math.inf, x), axes=axes))
        shift = tensor.select(tensor.abs_(peak) < math.inf, peak, 0)
        total = tensor.reduce_sum(tensor.scale(weights[0], tensor.exp(x - tensor.expand_dims(shift, *axes))), axes=axes)
        result, sign = shift + tensor.log(tensor.abs_(total) if return_sign else total), tensor.sign(total)
    else:
        result = nn.logsumexp(x, axes=axes)
        sign = tensor.select(tensor.eq(result, -math.inf), 0, tensor.sign(tensor.abs_(result) + 1))
    kept = [Tracer(tensor.expand_dims(each, *(axes if keepdims else []))) for each in (result, sign)]
    return tuple(kept) if return_sign else kept[0]


def softmax(x: Any, axis: Any = None) -> Any:
    """`exp(x)`, scaled to sum to 1 along the axis, or over the whole array."""
    value = inexact(x)
    return Tracer(nn.softmax(value, axes=sorted(to_axes(axis, value.rank))))


def log_softmax(x: Any, axis: Any = None) -> Any:
    """`log(softmax(x, axis))`, without underflow."""
    value = inexact(x)
    return Tracer(nn.log_softmax(value, axes=sorted(to_axes(axis, value.rank))))
