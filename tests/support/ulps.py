"""Measures the error of the math functions, in units in the last place of the true result."""

import decimal
from decimal import Decimal

import numpy as np
import scipy.special
from support import precise
from support.lanes import edge_values

from tfc.dialects import tensor

BOUNDS = {
    # The worst errors in f32 and in f64 that docs/numerics.md promises.
    tensor.exp: (2.5, 1.5),
    tensor.expm1: (2, 2.5),
    tensor.sigmoid: (4, 3),
    tensor.tanh: (3.5, 3.5),
    tensor.erf: (2.5, 2),
    tensor.erfc: (6.5, 4.5),
    tensor.log: (1.5, 2),
    tensor.log1p: (2, 2),
    tensor.sin: (2, 2.5),
    tensor.cos: (2, 2.5),
    tensor.tan: (4, 4),
    tensor.asin: (2.5, 2.5),
    tensor.acos: (2.5, 2.5),
    tensor.atan: (2.5, 2.5),
    tensor.atan2: (2.5, 2.5),
    tensor.sinh: (2.5, 2.5),
    tensor.cosh: (2.5, 2.5),
    tensor.asinh: (3, 3),
    tensor.acosh: (3, 3),
    tensor.atanh: (3, 3),
    tensor.pow_: (0.51, 1),
}
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60


def _erf(x):
    if x.dtype == np.float64:
        return scipy.special.erf(x)
    result = scipy.special.erf(x.astype(np.float64)).astype(x.dtype)
    inside = (abs(x) < 7) & (x != 0)
    with decimal.localcontext(precise.DIGITS, prec=25):
        result[inside] = [np.longdouble(str(precise.erf(Decimal(float(each))))) for each in x[inside]]
    return result


def _erfc(x):
    result = scipy.special.erfc(x.astype(np.float64)).astype(x.dtype)
    if x.dtype == np.float64:
        return result

    def exactly(x):
        tail = precise.scaled_erfc(abs(x)) * (-x * x).exp()
        return np.longdouble(str(2 - tail if x < 0 else tail))

    inside = (abs(x) < 28) & (x != 0)
    with decimal.localcontext(precise.DIGITS, prec=45):
        result[inside] = [exactly(Decimal(float(each))) for each in x[inside]]
    return result


def _power(x, y):
    """The sign comes from the f64 function, since glibc's long double one takes -2**63 for odd."""
    signed = np.float_power(x.astype(np.float64), y.astype(np.float64))
    return np.where(np.isnan(signed), signed, np.copysign(np.float_power(abs(x), y), signed))


_TRUTH = {
    tensor.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    tensor.erf: _erf,
    tensor.erfc: _erfc,
    tensor.pow_: _power,
    **{getattr(tensor, f"a{name}"): getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{getattr(tensor, f"a{name}"): getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
}


def errors(op, found, *operands):
    """The error at each element. A wrong NaN, infinity or sign of zero is an infinite error."""
    info, wide = np.finfo(found.dtype), np.longdouble if found.dtype == np.float64 else np.float64
    with np.errstate(all="ignore"):
        function = _TRUTH.get(op) or getattr(np, op.name.removeprefix("tensor."))
        truth = function(*(operand.astype(wide) for operand in operands))
        rounded = truth.astype(found.dtype)
        exponent = np.where(truth == 0, info.minexp, np.maximum(np.frexp(truth)[1] - 1, info.minexp))
        error = np.ldexp(abs(found - truth), info.nmant - exponent)
    error[np.isnan(error) | (np.signbit(found) != np.signbit(rounded))] = np.inf
    error[(np.isinf(rounded) & (found == rounded)) | (np.isnan(rounded) & np.isnan(found))] = 0
    return error


def arguments(op, dtype, count, rng):
    """Operands from the whole range, with more of them where the op is hard."""
    edges = edge_values(dtype)
    anywhere = np.frombuffer(rng.bytes(count * dtype.bytes), dtype.numpy)
    moderate = rng.choice([-1, 1], count) * 2 ** rng.uniform(-12, 22, count)
    reach = -np.log(np.finfo(dtype.numpy).smallest_subnormal) + 1
    near_one = 1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-30, 0, count)
    quarter_turns = np.rint(moderate) * (np.pi / 2)
    spans = [rng.uniform(-limit, limit, count) for limit in (1.5, 7, reach)]
    with np.errstate(all="ignore"):
        x = np.concatenate([anywhere, moderate, near_one, quarter_turns, *spans]).astype(dtype.numpy)
        if len(op.partials) == 1:
            return [np.concatenate([edges, x])]
        y = rng.uniform(-reach, reach, len(x)) / np.log(abs(x))
        y = (rng.permutation(x) if op is tensor.atan2 else np.where(x < 0, np.rint(y), y)).astype(dtype.numpy)
    return [np.concatenate([grid.ravel(), rest]) for grid, rest in zip(np.meshgrid(edges, edges), (x, y))]
