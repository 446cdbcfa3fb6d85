"""Emits a kernel or a group of them: finds the memory of each result, and launches them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from tfc.backends.llvm.code import Int, Reg, Unit, word
from tfc.backends.llvm.emit import launches, memory
from tfc.backends.llvm.emit.elementwise import from_memory, memory_type
from tfc.backends.llvm.emit.launches import Call
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.backends.llvm.kernels import bands
from tfc.backends.llvm.kernels.frame import Header, Kernel
from tfc.backends.llvm.kernels.loops import build_loops
from tfc.backends.llvm.kernels.products import build_product
from tfc.dialects import kernel
from tfc.dialects.core import Op, Size, Value
from tfc.dialects.core.sizes import divide_exactly
from tfc.dialects.kernel.groups import row_counts

Targets = dict[Op, Callable[[Op], Held]]
"""Updates that have a way of their own to get the memory that they run in."""


def launch(scope: Scope, op: Op, targets: Targets) -> None:
    if op.definition is kernel.group:
        garbage = _launch_group(scope, op, targets)
    else:
        scalars: dict[Hashable, Int] = {result: scope.code.stack("i64") for result in filter(is_scalar, op.results)}
        garbage = _place(scope, op, [result for result in op.results if result not in scalars], targets)
        launches.run_alone(scope, _build(scope.code.unit, op, None), scalars)
        for result in filter(is_scalar, op.results):
            stored = scope.code.load(memory_type(result.dtype), word(scalars[result]))
            scope.scalars[result] = from_memory(scope.code, stored, result.dtype)
    for owner in garbage:
        memory.release(scope.code, scope.worker, owner)


def _build(unit: Unit, op: Op, rows: Size | None) -> Kernel:
    return build_product(unit, op) if op.definition is kernel.product else build_loops(unit, kernel.Nest(op), rows)


def _place(scope: Scope, op: Op, results: Sequence[Value], targets: Targets) -> list[Reg]:
    """Gives memory to these results of a kernel. Returns the blocks to release once it has run."""
    scope.op, garbage = op, []
    for result in results:
        if kernel.written_over(op):
            scope.held[result] = targets.get(op, scope.target_of)(op)
        elif donor := kernel.inherited(op).get(result):
            scope.held[result], left_over = scope.recycle(scope.held[donor], scope.byte_count(result))
            garbage.append(left_over)
        else:
            scope.held[result] = scope.allocate(scope.byte_count(result))
    return garbage


def _launch_group(scope: Scope, group: Op, targets: Targets) -> list[Reg]:
    (body,), rows, halo = group.regions, group.attrs["rows"], group.attrs["halo"]
    calls = [_call(scope.code.unit, op, row_counts(op)[-1] if halo and op is body.ops[0] else rows) for op in body.ops]
    first_versions = _first_versions(body.ops)
    yielded = {first_versions[value] for value in body.results}
    whole = {
        value: None
        for value in first_versions.values()
        if value in yielded
        or (value.op and value in kernel.inherited(value.op))
        or (not halo and launches.is_light(scope, calls))
    }
    garbage = [owner for op in body.ops for owner in _place(scope, op, [r for r in op.results if r in whole], targets)]
    scope.held |= {value: scope.held[first] for value, first in first_versions.items() if first in whole}
    scope.held |= {result: scope.held[value] for result, value in zip(group.results, body.results)}
    scope.op = group
    if local := {value: first for value, first in first_versions.items() if first not in whole}:
        _run_in_bands(scope, group, calls, _share_buffers(group, local))
    else:
        launches.run(scope, calls, scope.size(rows))
    return garbage + [scope.held[value].owner for value in whole if value not in yielded]


def _call(unit: Unit, op: Op, rows: Size) -> Call:
    built = _build(unit, op, rows)
    scale = divide_exactly(built.rows, rows)
    assert scale is not None
    return Call(built, scale)


def _first_versions(kernels: Sequence[Op]) -> dict[Value, Value]:
    """For each result, the first of the group's in the same memory."""
    found: dict[Value, Value] = {}
    for op in kernels:
        found |= {result: found.get(kernel.inherited(op).get(result, result), result) for result in op.results}
    return found


def _share_buffers(group: Op, first_versions: Mapping[Value, Value]) -> dict[Value, Value]:
    """For each tensor that stays in the group, the first that uses its buffer. One that is done with is used again."""
    kernels = kernel.members(group)
    last_use = {
        first_versions[value]: op for op in kernels for value in (*op.results, *op.inputs) if value in first_versions
    }
    buffers: dict[Value, Value] = {}
    free: list[Value] = []

    def size(value: Value) -> Size:
        return value.type.leaf.count * value.dtype.bytes

    for op in kernels:
        for result in (result for result in op.results if first_versions.get(result) is result):
            buffers[result] = next((buffer for buffer in reversed(free) if size(buffer) == size(result)), result)
            free = [buffer for buffer in free if buffer is not buffers[result]]
        # The rows of a halo are kept from one band to the next.
        kept = kernels[0].results if group.attrs["halo"] else ()
        free += [buffers[value] for value, last in last_use.items() if last is op and value not in kept]
    return {value: buffers[first] for value, first in first_versions.items()}


def _run_in_bands(scope: Scope, group: Op, calls: Sequence[Call], buffer_of: Mapping[Value, Value]) -> None:
    code, buffers, halo = scope.code, list(dict.fromkeys(buffer_of.values())), group.attrs["halo"]
    calls = [replace(call, extras=dict.fromkeys(buffer_of)) for call in calls]
    keys = [key for call in calls for key in (*Header, *call.kernel.slots)]
    uses = [
        (at, buffers.index(buffer_of[key]))
        for at, key in enumerate(keys)
        if isinstance(key, Value) and key in buffer_of
    ]
    sizes = [scope.byte_count(buffer) for buffer in buffers]
    plan, frames = bands.write_plan(code, len(calls), len(keys), sizes, uses, [scope.size(size) for size in halo])
    cut = launches.write_frames(scope, calls, scope.size(group.attrs["rows"]), frames, has_lead=bool(halo))
    scope.exhausted_if(code.compare("ne", bands.launch(code, scope.worker, plan, cut), 0))
