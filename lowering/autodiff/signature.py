"""Gives a function more results: the gradients of one result with respect to arguments or variables, by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tfc.dialects import ad, func, tensor
from tfc.dialects.core import Function, GradientError, Op, Rewriter, Value, declared_type, suggest


def gradient_function(
    function: Function, of: str | None = None, wrt: Sequence[str] | None = None, remat: bool = False
) -> Function:
    """The function with a result `d_<name>` after its own for each name in `wrt`.

    By default `of` is the first float result, and `wrt` is every float argument.
    """
    body = function.body
    reads = [op for op in body.ops if op.definition is func.read_op]
    writes = [op for op in body.ops if op.definition is func.write_op]
    arguments = dict(zip(function.argument_names, body.arguments))
    target = _choose_target(function, of)
    sources = _choose_sources(function, wrt, {op.attrs["variable"]: op.result for op in reads} | arguments)

    rewriter = _PureCopier()
    builder = rewriter.builder
    builder.region.location = builder.location = body.location
    rewriter.bind(body.arguments, [builder.argument(declared_type(argument)) for argument in body.arguments])
    for op in reads:
        rewriter.bind(op.results, rewriter.copy(op))
    outside = dict(rewriter.values)
    yielded = [*body.results, *(op.operands[0] for op in writes)]

    def differentiated(*inner: Value) -> list[Value]:
        renamed = dict(zip((outside[source] for source in sources.values()), inner))
        rewriter.values = {old: renamed.get(new, new) for old, new in outside.items()}
        for op in body.ops:
            rewriter.visit(op)
        return [rewriter.value(value) for value in (target, *yielded)]

    _, *results = ad.grad([outside[source] for source in sources.values()], differentiated, remat)
    for op, value in zip(writes, results[len(body.results) :]):
        func.write(op.attrs["variable"], tensor.expect_shape(value, op.operands[0].shape))
    names = list(function.result_names)
    for name in sources:
        names.append(_unused(f"d_{name}", names))
    kept = [*results[: len(body.results)], *results[len(yielded) :]]
    return builder.finish(function.name, function.argument_names, names, kept)


class _PureCopier(Rewriter):
    """Leaves out reads and writes of variables, which belong at the top of the function."""

    def visit(self, op: Op) -> None:
        if "variable" not in op.attrs:
            super().visit(op)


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
        hint = suggest(str(name), known) or f"; choose among: {', '.join(known)}"
        raise GradientError(f"@{function.name} has no {kind} {name!r}{hint}")
    if not known[name].dtype.is_inexact:
        raise GradientError(
            f"{name!r} is {known[name].type}: an integer or bool has no gradient; choose a float {kind}"
        )
    return known[name]
