"""Loops and branches, with JAX's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import UNKNOWN, DType, OpDef, Region, Size, TensorType, TraceError, Value, as_size, i64
from tfc.dialects.core.sizes import symbols
from tfc.dialects.core.types import join
from tfc.frontends.python import integers, trees
from tfc.frontends.python.context import current, definition_of, refuse, user_operation
from tfc.frontends.python.functions import require_callback
from tfc.frontends.python.operands import lift, to_size, traced, truth
from tfc.frontends.python.tracer import Tracer


@dataclass(frozen=True)
class Form:
    """What a carry keeps from trip to trip, and a result from branch to branch."""

    type: TensorType
    weak: bool

    @staticmethod
    def of(leaf: Tracer, region: Region | None = None) -> Form:
        """The leaf's form, as it is seen from outside the region if one is given."""
        type = leaf.value.type if region is None else scf.seen_outside(leaf.value.type, region)
        return Form(type.leaf, leaf.weak)

    def merge(self, other: Form) -> Form | None:
        """The form that holds both. A Python number takes the other's element type, and sizes that differ are `?`."""
        forms = (self, other)
        dtype = DType.of(
            np.result_type(*(f.type.dtype.numpy.type(0).item() if f.weak else f.type.dtype.numpy for f in forms))
        )
        both = join(*(TensorType(dtype, form.type.shape) if form.weak else form.type for form in forms))
        return None if both is None else Form(both.leaf, self.weak and other.weak)

    def with_fixed_sizes_of(self, other: Form) -> Form:
        sizes = (own if own is UNKNOWN else size for own, size in zip(self.type.shape, other.type.shape))
        return Form(TensorType(self.type.dtype, tuple(sizes)), self.weak)

    def __str__(self) -> str:
        return f"a Python {type(self.type.dtype.numpy.type(0).item()).__name__}" if self.weak else str(self.type)


def _advice(first: Form, second: Form) -> str:
    if first.type.rank != second.type.rank:
        return "give both one rank, for example with np.zeros_like, np.broadcast_to or a reduction"
    return "give both one element type, for example with `.astype`"


def _parameter_name(function: Callable[..., Any], position: int) -> str:
    names = getattr(getattr(function, "__code__", None), "co_varnames", ())[inspect.ismethod(function) :]
    return names[position] if position < len(names) else "carry"


class _Carry:
    """A loop's carried nest. Its body is traced until the forms that it is given hold those that it returns."""

    def __init__(self, initial: Any, body: Callable[..., Any], position: int) -> None:
        self.leaves, self.structure = trees.flatten(initial)
        self.forms = [Form.of(traced(leaf)) for leaf in self.leaves]
        self.name = _parameter_name(body, position)
        self.note = ("the body is defined here", definition_of(body))

    def initial(self) -> list[Value]:
        return [lift(leaf, form.type.dtype) for leaf, form in zip(self.leaves, self.forms)]

    def wrap(self, values: Sequence[Value]) -> Any:
        return trees.unflatten(self.structure, (Tracer(value, form.weak) for value, form in zip(values, self.forms)))

    def arguments(self) -> Any:
        return self.wrap([current().builder.argument(form.type) for form in self.forms])

    def trace(self, step: Callable[[], Any]) -> Region:
        """The loop's body. `step` adds its arguments and returns the next carry.

        A loop starts from the types that it settled on when the loop around it was last traced, with the sizes that
        changed then left open. Otherwise each level of a nest would double the work.
        """
        trace, initial = current(), self.forms
        trace.loop_path[-1] += 1
        key = (*trace.loop_path, self.note[1], *((form.type.dtype, form.type.rank, form.weak) for form in initial))
        if remembered := trace.settled.get(key):
            forms, inputs = remembered
            self.forms = [old.with_fixed_sizes_of(new) for old, new in zip(forms, initial)]
            with suppress(TraceError):
                while not (body := self._attempt(step)):
                    pass
                if _input_types(body) == inputs:
                    return body
            self.forms = initial
        while not (body := self._attempt(step)):
            pass
        if self.forms != initial:
            trace.settled[key] = self.forms, _input_types(body)
        return body

    def _attempt(self, step: Callable[[], Any]) -> Region | None:
        trace = current()
        trace.loop_path.append(0)
        try:
            with trace.builder.nested() as body:
                trace.repeats[body] = None
                return body if self.settle(body, step()) else None
        finally:
            trace.loop_path.pop()

    def settle(self, region: Region, returned: Any) -> bool:
        """Ends the body with what it returned, unless that widens a form and the body must be traced again."""
        try:
            leaves = trees.flatten_like(self.structure, returned)
        except trees.Mismatch as error:
            place = trees.spell(self.name, error.path)
            message = f"the carry `{place}` enters the loop as {error.wanted}, but the body returns {error.found}"
            raise refuse(f"{message}; return the same nest as the loop starts with", self.note) from None
        found = [Form.of(traced(leaf), region) for leaf in leaves]
        merged = [form.merge(other) for form, other in zip(self.forms, found)]
        widened = [both or form for both, form in zip(merged, self.forms)]
        if widened != self.forms:
            self.forms = widened
            return False
        faults = [
            f"the carry `{trees.spell(self.name, path)}` enters the loop as {form}, but the body returns {other}; "
            + _advice(form, other)
            for path, form, other, both in zip(trees.paths(self.structure), self.forms, found, merged)
            if both is None
        ]
        if faults:
            raise refuse("\n".join(faults), self.note)
        region.results = [lift(leaf, form.type.dtype) for leaf, form in zip(leaves, self.forms)]
        return True


def _input_types(body: Region) -> dict[tuple[int, int], DType]:
    """The element type of each argument of a region around the body that it depends on, by depth and position."""
    seen, pending = set[Value](), body.captures()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            pending += value.op.inputs if value.op else ()
    arguments = (value for value in seen if not value.op)
    return {(value.region.depth, value.region.arguments.index(value)): value.dtype for value in arguments}


def _scalar(given: Any, role: str, kinds: str) -> Value:
    value = lift(given)
    if value.rank or value.dtype.numpy.kind not in kinds:
        wanted = "a bool scalar; reduce an array with np.any or np.all" if "b" in kinds else "an integer scalar"
        raise refuse(f"{role} is {value.type}, but it must be {wanted}")
    return value


def _index(start: Size) -> Value:
    """Adds a `for` loop's index to its region."""
    trace = current()
    index = trace.builder.argument(TensorType(i64))
    trace.loop_starts[symbols(as_size(index))[0]] = start
    trace.repeats[trace.builder.region] = lambda: index
    return index


def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Replaces the value with `body_fun(value)` for as long as `cond_fun(value)` holds, and returns the last one."""
    require_callback(cond_fun, "cond_fun", ["value"])
    require_callback(body_fun, "body_fun", ["value"])
    with user_operation() as builder:
        carry = _Carry(init_val, body_fun, 0)
        body = carry.trace(lambda: body_fun(carry.arguments()))
        with builder.nested() as condition:
            current().repeats[condition] = None
            condition.results = [_scalar(cond_fun(carry.arguments()), "the loop's condition", "b")]
        return carry.wrap(builder.attach(scf.while_op, carry.initial(), {}, [condition, body]))


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: Any = None) -> Any:
    """Replaces the value with `body_fun(i, value)` for each i in `range(lower, upper)`. `unroll` has no effect."""
    require_callback(body_fun, "body_fun", ["i", "value"])
    with user_operation() as builder:
        bounds = [integers.convert(_scalar(bound, "a bound of the loop", "iu"), i64) for bound in (lower, upper)]
        carry = _Carry(init_val, body_fun, 1)
        body = carry.trace(lambda: body_fun(Tracer(_index(as_size(bounds[0])), weak=True), carry.arguments()))
        return carry.wrap(builder.attach(scf.for_op, [*bounds, *carry.initial()], {}, [body]))


def _sequences(xs: Any, length: Any) -> tuple[list[Value], trees.Structure, Size]:
    leaves, structure = trees.flatten(xs)
    values = [lift(leaf) for leaf in leaves]
    if not all(value.rank for value in values):
        raise refuse("scan steps along the first axis of each array in `xs`, but one of them is a scalar")
    lengths = [*([] if length is None else [to_size(length)]), *(value.shape[0] for value in values)]
    if not lengths:
        raise refuse("scan needs `xs` to step along, or else a `length`")
    if len({size for size in lengths if isinstance(size, int)}) > 1:
        raise refuse(f"the arrays in `xs`, and `length` if it is given, must agree in length; found {lengths}")
    return [tensor.expect(value, axis=0, size=lengths[0]) for value in values], structure, lengths[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
    unroll: Any = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each row x of `xs`, and returns the last carry with the ys stacked.

    `length` is the number of steps where there is no `xs`. With `reverse` the steps run from the last row to the
    first, and each y stays at the row of its x. `unroll` has no effect.
    """
    require_callback(f, "scan's body", ["carry", "x"])
    with user_operation() as builder:
        sequences, structure, count = _sequences(xs, length)
        carry, outputs = _Carry(init, f, 0), []

        def step() -> Any:
            index = as_size(_index(0))
            at = count - 1 - index if reverse else index
            pair = f(carry.arguments(), trees.unflatten(structure, (Tracer(tensor.row(x, at)) for x in sequences)))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                found = trees.describe(trees.flatten(pair)[1])
                raise refuse(f"scan's body must return a pair (carry, y), found {found}; y may be None", carry.note)
            leaves, stacked = trees.flatten(pair[1])
            outputs.append((at, [lift(leaf) for leaf in leaves], stacked))
            return pair[0]

        body = carry.trace(step)
        at, rows, stacked = outputs[-1]
        if any(UNKNOWN in scf.seen_outside(row.type, body).leaf.shape for row in rows):
            message = "scan cannot stack a y whose size may change from step to step, as that of `x[i : i + 3]` may"
            raise refuse(f"{message}; give it one size, as in `x[i + np.arange(3)]`", carry.note)
        blanks = [tensor.full(builder, (count, *row.shape), 0, row.dtype) for row in rows]
        with builder.nested(body):
            body.results += [tensor.update_row(builder.argument(ys.type), at, row) for ys, row in zip(blanks, rows)]
        operands = [builder.size(0), builder.size(count), *carry.initial(), *blanks]
        results = builder.attach(scf.for_op, operands, {}, [body])
        return carry.wrap(results), trees.unflatten(stacked, map(Tracer, results[len(carry.forms) :]))


def _branch(op: OpDef, selector: Value, branches: dict[str, Callable[..., Any]], operands: Sequence[Any]) -> Any:
    builder, given = selector.builder, trees.map_leaves(traced, operands)
    first, regions, forms = next(iter(branches)), dict[Region, list[Form]](), list[Form]()
    for name, function in branches.items():
        require_callback(function, name, ["operand"] * len(operands))
        notes = [(f"{which} is defined here", definition_of(branches[which])) for which in (first, name)]
        with builder.nested() as region:
            returned = function(*trees.map_leaves(lambda leaf: leaf, given))
            if name == first:
                structure = trees.flatten(returned)[1]
            try:
                leaves = [traced(leaf) for leaf in trees.flatten_like(structure, returned)]
            except trees.Mismatch as error:
                message = f"{first} gives {error.wanted} as `{trees.spell('result', error.path)}`"
                raise refuse(f"{message}, but {name} gives {error.found}; return the same nest", *notes) from None
            found = [Form.of(leaf, region) for leaf in leaves]
            region.results = [leaf.value for leaf in leaves]
        forms = forms or list(found)
        for position, (form, other) in enumerate(zip(forms, found)):
            if (both := form.merge(other)) is None:
                message = f"{first} gives {form} as `{trees.spell('result', trees.paths(structure)[position])}`"
                raise refuse(f"{message}, but {name} gives {other}; {_advice(form, other)}", *notes)
            forms[position] = both
        regions[region] = found
    for region, owns in regions.items():
        with builder.nested(region):
            region.results = [
                lift(Tracer(result, own.weak), form.type.dtype)
                for result, own, form in zip(region.results, owns, forms)
            ]
    results = builder.attach(op, [selector], {}, list(regions))
    return trees.unflatten(structure, (Tracer(value, form.weak) for value, form in zip(results, forms)))


_ABSENT: Any = object()


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any, operand: Any = _ABSENT
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` holds, or else `false_fun(*operands)`. Only that one runs."""
    with user_operation():
        holds = truth(Tracer(_scalar(pred, "the condition", "biuf")))
        branches = {"true_fun": true_fun, "false_fun": false_fun}
        return _branch(scf.if_op, holds, branches, operands if operand is _ABSENT else (*operands, operand))


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any, operand: Any = _ABSENT) -> Any:
    """`branches[index](*operands)`, with the index clamped to the branches that there are. Only that one runs."""
    with user_operation():
        named = {f"branch {position}": branch for position, branch in enumerate(branches)}
        if not named:
            raise refuse("switch needs at least one branch")
        chosen = tensor.maximum(_scalar(index, "the index", "iu"), 0)
        return _branch(scf.case_op, chosen, named, operands if operand is _ABSENT else (*operands, operand))
