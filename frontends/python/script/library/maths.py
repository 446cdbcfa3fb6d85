"""`math` and `cmath`, as NumPy's functions on Python's numbers."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import special, tensor
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift
from tfc.frontends.python.script.boundary import is_traced, plain
from tfc.frontends.python.script.library.calls import STAND_INS, call_numpy
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import describe, is_number
from tfc.frontends.python.script.state import state
from tfc.frontends.python.tracer import Tracer


def weakened(x: Any) -> Any:
    """A traced scalar as the Python number that it is."""
    return tuple(map(weakened, x)) if isinstance(x, tuple) else Tracer(lift(x), weak=True)


def _on_numbers(original: Any, kind: type, compute: Callable[..., Any], *args: Any) -> Any:
    """Where Python would raise for a constant, the result is NumPy's, as it is at run time."""
    if not all(map(is_number, args)):
        raise refuse(f"{original.__name__} takes numbers, found {', '.join(map(describe, args))}; NumPy's takes arrays")
    if not is_traced(args):
        with suppress(ValueError, OverflowError, ZeroDivisionError):
            return original(*args)
    return weakened(compute(*(Tracer(lift(x, kind)) for x in args)))


def _of_value(build: Callable[..., Any]) -> Callable[[Tracer], Tracer]:
    return lambda x: Tracer(build(x.value))


def _log(x: Tracer, base: Tracer | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _gamma(x: Tracer) -> Any:
    sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)
    return np.where((x < 0) & (x % 1 == 0), np.nan, sign * np.exp(Tracer(special.log_gamma(x.value))))


def _rounded(original: Any, x: Any) -> Any:
    return original(plain(x))


def _followed(original: Any, written: Any, /, *args: Any, **kwargs: Any) -> Any:
    if all(is_number(x) and not is_traced(x) for x in (*args, *kwargs.values())):
        return call_numpy(original, *args, **kwargs)
    return state().follow(written, args, kwargs)


BOTH = "sqrt exp log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf isfinite"
REAL_ONLY = "cbrt exp2 expm1 log2 log1p atan2 pow fabs fmod copysign modf degrees radians nextafter"
SHARED: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in BOTH.split()} | {"log": _log}
REAL: dict[str, Callable[..., Any]] = {
    **SHARED,
    **{name: getattr(np, name) for name in REAL_ONLY.split()},
    "erf": _of_value(tensor.erf),
    "erfc": _of_value(tensor.erfc),
    "lgamma": _of_value(special.log_gamma),
    "gamma": _gamma,
    "ldexp": lambda x, exponent: np.ldexp(x, exponent.astype(int)),
    "frexp": lambda x: (np.frexp(x)[0], np.frexp(x)[1].astype(int)),
}
WRITTEN = {
    math.fsum: prelude.exact_total,
    math.prod: prelude.product,
    math.factorial: prelude.perm,
    cmath.isclose: prelude.isclose,
    cmath.polar: prelude.polar,
    cmath.rect: prelude.rect,
    **{getattr(math, name): getattr(prelude, name) for name in "gcd lcm isqrt perm comb isclose hypot dist".split()},  # noqa: SIM905
}

for module, kind, table in ((math, float, REAL), (cmath, complex, SHARED | {"phase": np.angle})):
    for name, compute in table.items():
        STAND_INS[getattr(module, name)] = partial(_on_numbers, getattr(module, name), kind, compute)
STAND_INS.update({original: partial(_rounded, original) for original in (math.floor, math.ceil, math.trunc)})
STAND_INS.update({original: partial(_followed, original, written) for original, written in WRITTEN.items()})
