"""Gives a function more results: derivatives with respect to its arguments or variables, by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from tfc.dialects import ad, func, tensor
from tfc.dialects.core import UNKNOWN, Function, GradientError, Rewriter, Type, Value, declared_type, suggest
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.sizes import is_spelt
from tfc.dialects.core.types import map_sizes

MAX_OFFERED = 20


@in_default_float_mode
def gradient_function(
    function: Function, of: str | None = None, wrt: Sequence[str] | None = None, remat: bool = False
) -> Function:
    """The function with a result `d_<name>` after its own for each name in `wrt`.

    By default `of` is the first float result, and `wrt` is every float argument.
    """
    target, copier = _choose_target(function, of), _Copier(function, wrt)
    _, *results = ad.grad(copier.sources(), partial(copier.run, [target]), remat)
    return copier.finish(results, list(copier.chosen), function.argument_names)


@in_default_float_mode
def tangent_function(function: Function, of: Sequence[str] | None = None, wrt: Sequence[str] | None = None) -> Function:
    """The function with an argument `d_<name>` after its own for each name in `wrt`, and likewise a result for `of`.

    By default these are all the float arguments, and all the float results.
    """
    known = dict(zip(function.result_names, function.body.results))
    names = [name for name, result in known.items() if result.dtype.is_inexact] if of is None else of
    targets = [_find_float(function, "result", name, known) for name in names] or [_choose_target(function, None)]
    copier = _Copier(function, wrt)
    sources = copier.sources()
    tangents = [copier.builder.argument(_like(source)) for source in sources]
    results = ad.jvp(sources, tangents, partial(copier.run, targets))[len(targets) :]
    kept = results[: len(copier.yielded) + len(targets)]
    return copier.finish(kept, names, _with_derivatives(function.argument_names, copier.chosen))


def _like(value: Value) -> Type:
    return map_sizes(value.type, lambda size: size if is_spelt(size) else UNKNOWN)


class _Copier(Rewriter):
    """Copies a function with its work inside one region. Reads and writes of variables stay at the top."""

    def __init__(self, function: Function, wrt: Sequence[str] | None) -> None:
        super().__init__()
        self.old, body, builder = function, function.body, self.builder
        reads = [op for op in body.ops if op.definition is func.read_op]
        self.writes = [op for op in body.ops if op.definition is func.write_op]
        self.yielded = [*body.results, *(op.operands[0] for op in self.writes)]
        arguments = dict(zip(function.argument_names, body.arguments))
        weights = {op.attrs["name"]: op.result for op in body.ops if op.definition is func.weight}
        variables = {op.attrs["variable"]: op.result for op in reads}
        self.chosen = _choose_sources(function, wrt, weights | variables | arguments)
        builder.region.location = builder.location = body.location
        self.bind(body.arguments, [builder.argument(declared_type(argument)) for argument in body.arguments])
        for op in reads:
            self.bind(op.results, self.copy(op))
        for name, value in self.chosen.items():
            if made := value.made_by(func.weight):
                self.values[value] = func.weight(builder.constant(made.operands[0].constant), name=name)
        self.outside = dict(self.values)

    def sources(self) -> list[Value]:
        return [self.outside[source] for source in self.chosen.values()]

    def run(self, targets: Sequence[Value], *sources: Value) -> list[Value]:
        """The targets, the function's results and what it writes, with these values in place of the chosen ones."""
        renamed = dict(zip(self.sources(), sources))
        self.values = {old: renamed.get(new, new) for old, new in self.outside.items()}
        for op in self.old.body.ops:
            if not func.uses_variable(op) and self.outside.keys().isdisjoint(op.results):
                self.visit(op)
        return [self.value(value) for value in (*targets, *self.yielded)]

    def finish(self, results: Sequence[Value], derived: Iterable[str], argument_names: Sequence[str]) -> Function:
        """`results` has a value for each of `yielded`, and then a derivative for each name in `derived`."""
        count = len(self.old.result_names)
        for op, value in zip(self.writes, results[count:]):
            func.write(op.attrs["variable"], tensor.expect_shape(value, op.operands[0].shape))
        names = _with_derivatives(self.old.result_names, derived)
        return self.builder.finish(
            self.old.name, argument_names, names, [*results[:count], *results[len(self.yielded) :]]
        )


def _with_derivatives(own: Sequence[str], derived: Iterable[str]) -> list[str]:
    names = list(own)
    for name in derived:
        names.append(_unused(f"d_{name}", names))
    return names


def _unused(name: str, taken: Sequence[str]) -> str:
    """A second derivative of `x` is `d_d_x`."""
    while name in taken:
        name = f"d_{name}"
    return name


def _choose_target(function: Function, of: str | None) -> Value:
    results = dict(zip(function.result_names, function.body.results))
    if of is not None:
        return _find_float(function, "result", of, results)
    floats = [name for name, result in results.items() if result.dtype.is_inexact]
    if not floats:
        raise GradientError(f"@{function.name} has no float result, and an integer or bool has no gradient")
    return results[floats[0]]


def _choose_sources(function: Function, wrt: Sequence[str] | None, known: Mapping[str, Value]) -> dict[str, Value]:
    if wrt is None:
        wrt = [name for name in function.argument_names if known[name].dtype.is_inexact]
    if not wrt:
        raise GradientError(f"a gradient of @{function.name} needs a float argument or variable in wrt=, found none")
    sources = {}
    for name in wrt:
        source = _find_float(function, "argument or variable", name, known)
        if name in sources:
            raise GradientError(f"wrt= names {name!r} twice; name it once")
        sources[name] = source
    return sources


def _find_float(function: Function, kind: str, name: object, known: Mapping[str, Value]) -> Value:
    if not isinstance(name, str) or name not in known:
        hint = suggest(str(name), known) or f"; choose among: {', '.join([*known][-MAX_OFFERED:])}"
        raise GradientError(f"@{function.name} has no {kind} {name!r}{hint}")
    if not known[name].dtype.is_inexact:
        raise GradientError(
            f"{name!r} is {known[name].type}: an integer or bool has no gradient; choose a float {kind}"
        )
    return known[name]
