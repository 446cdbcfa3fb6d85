"""The kit for extending tfc from outside: composite ops, and passes on the rewriter. See docs/extending.md."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import (
    REGISTRY,
    UNKNOWN,
    ArgumentError,
    Builder,
    Function,
    Op,
    OpDef,
    Region,
    Rewriter,
    Size,
    Symbol,
    TensorType,
    Type,
    Typing,
    Value,
    lanewise,
    linear_in,
)
from tfc.dialects.core.attributes import SETTING, Kind
from tfc.dialects.core.diagnostics import kind_of
from tfc.dialects.core.sizes import is_spelt, substitute
from tfc.dialects.core.types import map_sizes
from tfc.driver import pipeline
from tfc.frontends.python.context import here
from tfc.frontends.python.operands import common_dtype, lift
from tfc.frontends.python.tracer import Tracer, is_weak
from tfc.transforms import anywhere

__all__ = [
    "Function",
    "Op",
    "Rewriter",
    "Value",
    "composite",
    "lanewise",
    "linear_in",
    "lists",
    "register_pass",
    "scf",
    "tensor",
]

_Expansion = Callable[..., Value | Sequence[Value]]
_Registered = TypeVar("_Registered", bound=Callable[..., Any])


def composite(
    name: str,
    *,
    jvp: Callable[..., Any] | None = None,
    vjp: Callable[..., Any] | None = None,
    linear: Callable[[Op], Sequence[Sequence[int]]] | None = None,
    batch: Callable[..., Any] | None = None,
) -> Callable[[_Expansion], Callable[..., Any]]:
    """A decorator that defines an op by its expansion, a function that builds it from other ops.

    The function's positional parameters are the op's operands, and its keyword-only ones the attributes. The op's
    types and failures follow from the expansion, and so does whatever no rule is given for. The op can be called on
    values of the IR, on traced values and on arrays, and is known by `name` in text IR.

    Args:
        name: a dialect and an op, as in `"audio.gain"`. No other op may have it.
        jvp: `jvp(op, tangents)` gives each result's tangent, from each operand's. None stands for zero.
        vjp: `vjp(op, cotangent, position)` gives one operand's cotangent. Either rule serves both modes.
        linear: the groups of operands that the op is linear in, from `linear_in`.
        batch: how it runs under `vmap`, such as `lanewise()`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*(\.\w+)+", name, re.ASCII):
        raise ArgumentError(f'an op is named by a dialect and an op, as in "audio.gain"; found {name!r:.60}', here())
    if jvp and vjp:
        raise ArgumentError(f"{name} has both jvp and vjp; give one, and the other mode transposes it", here())

    def define(expand: _Expansion) -> _Composite:
        if name in REGISTRY:
            raise ArgumentError(f"there is already an op named '{name}'; choose another name", here())
        parameters = inspect.signature(expand).parameters.values()
        operands = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
        if not operands or any(x.default is not x.empty or x.kind > x.POSITIONAL_OR_KEYWORD for x in operands):
            message = f"{name} must take one or more operands, and then its attributes, as in (x, y, *, scale=1.0)"
            raise ArgumentError(message, here())
        attributes = {x.name: _attribute(name, x) for x in parameters if x.kind is x.KEYWORD_ONLY}
        trial = _Trial(name, expand)
        rules: dict[str, Any] = {"jvp": jvp, "vjp": vjp, "batch": batch, "linear": linear or linear_in()}
        summary = inspect.getdoc(expand) or name
        return _Composite(
            name, summary, trial.types, len(operands), attributes, expand=expand, can_fail=trial.can_fail, **rules
        )

    return define


def _attribute(name: str, parameter: inspect.Parameter) -> Kind:
    try:
        return (
            SETTING if parameter.default is parameter.empty else SETTING.optional(SETTING.normalise(parameter.default))
        )
    except TypeError:
        raise ArgumentError(
            f"{name}: the default of `{parameter.name}` must be {SETTING.description}", here()
        ) from None


@dataclass(eq=False, repr=False)
class _Composite(OpDef):
    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        if not any(isinstance(operand, Value) for operand in operands):
            return anywhere(self._on_arrays)(*operands, **attrs)
        like = next(operand for operand in operands if isinstance(operand, Value))
        values = [x if isinstance(x, Value) else like.builder.constant(x, like.dtype) for x in operands]
        results = like.builder.emit(self, values, attrs)
        return results[0] if len(results) == 1 else tuple(results)

    def _on_arrays(self, *operands: Any, **attrs: Any) -> Any:
        if len(operands) != self.arity:
            raise ArgumentError(f"{self.name} takes {self.arity} operands, found {len(operands)}", here())
        results = self(*(lift(x, common_dtype(*operands) if is_weak(x) else None) for x in operands), **attrs)
        return Tracer(results) if isinstance(results, Value) else tuple(map(Tracer, results))


class _Trial:
    """Learns about an op by building its expansion aside, on stand-ins for its operands."""

    def __init__(self, name: str, expand: _Expansion) -> None:
        self.name, self.expand = name, expand
        self._built = functools.lru_cache(maxsize=256, typed=True)(self._build)

    def types(self, typing: Typing) -> list[Type]:
        body, sizes = self._body([*map(typing.tensor, range(len(typing.operands)))], typing.attrs)
        for need in (need for op in body.ops for need in op.needs if need.never_holds):
            typing.need(need.message.format(*need.shown))

        def seen_by_caller(size: Size) -> Size:
            return substitute(size, lambda symbol: sizes[int(symbol.name[1:])]) if is_spelt(size) else UNKNOWN

        return [map_sizes(result.type, seen_by_caller) for result in body.results]

    def can_fail(self, op: Op) -> bool:
        return any(inner.can_fail for inner in self._body([x.type.leaf for x in op.operands], op.attrs)[0].ops)

    def _body(self, types: Sequence[TensorType], attrs: Mapping[str, Any]) -> tuple[Region, list[Size]]:
        """The expansion, and the operands' symbolic sizes, which it knows as n0, n1 and so on."""
        sizes: list[Size] = [*dict.fromkeys(size for type in types for size in type.shape if not isinstance(size, int))]
        shapes = [tuple(x if isinstance(x, int) else f"n{sizes.index(x)}" for x in type.shape) for type in types]
        return self._built(*zip((type.dtype for type in types), shapes), **attrs), sizes

    def _build(self, /, *operands: Any, **attrs: Any) -> Region:
        builder = Builder(strict=False)
        shapes = (tuple(x if isinstance(x, int) else Symbol(name=x).size for x in shape) for _, shape in operands)
        found = self.expand(*(builder.argument(TensorType(x[0], shape)) for x, shape in zip(operands, shapes)), **attrs)
        results: list[Any] = list(found) if isinstance(found, tuple | list) else [found]
        if not results or not all(isinstance(result, Value) and not result.is_list for result in results):
            raise ArgumentError(f"the expansion of {self.name} must return tensors, found {kind_of(found)}", here())
        builder.region.results = results
        return builder.region


def register_pass(name: str) -> Callable[[_Registered], _Registered]:
    """A decorator that names a pass, for `tfc opt --passes` and `tfc.compile(passes=...)`.

    A pass is a subclass of `Rewriter`, or a function that takes a `Function` and returns one.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise ArgumentError(f'a pass has a name such as "fold-gains", found {name!r:.60}', here())

    def register(run: _Registered) -> _Registered:
        if name in pipeline.PASSES:
            raise ArgumentError(f"there is already a pass named '{name}'; choose another name", here())
        pipeline.PASSES[name] = pipeline.as_pass(run)
        return run

    return register
