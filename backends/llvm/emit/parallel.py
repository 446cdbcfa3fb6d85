"""Runs the trips of a parallel `scf.for` as tasks.

Reference counts are not atomic, so a task only borrows: what it captures has no owner, and each carry has a stand-in
owner with a count of 1, which makes its update run in place.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from tfc.backends.llvm.code import NULL, Reg, word
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import is_scalar
from tfc.dialects import kernel, scf
from tfc.dialects.core import i64
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import symbols

if TYPE_CHECKING:
    from tfc.backends.llvm.emit.regions import Emitter


def can_share_out(loop: scf.Loop) -> bool:
    """Each carry must be written once, in place, and be neither read nor kept."""
    if not loop.op.attrs["parallel"] or loop.bounds[0].dtype is not i64 or any(v.is_list for v in loop.op.inputs):
        return False
    uses = Counter(value for op in loop.body.ops for user in kernel.members(op) or [op] for value in user.inputs)
    return all(
        (write := kernel.maker(result))
        and write.definition is kernel.update
        and write.operands == (carry,)
        and uses[carry] == 1
        and not uses[result]
        for carry, result in zip(loop.carries, loop.yields)
    ) and not any(carry.bound_symbols() for carry in loop.carries)


def share_out(loop: scf.Loop, caller: Emitter, task: Emitter) -> None:
    code, scope, op = caller.code, caller.scope, loop.op
    for result, initial in zip(op.results, loop.initial):
        scope.held[result] = scope.writable(scope.held[initial], scope.byte_count(result))
    job, given = task.code.parameter("ptr"), list[Reg]()

    def pass_in(value: Reg) -> Reg:
        if value.name[0] != "%":
            return value
        given.append(value)
        return task.code.load(value.type, task.code.offset(job, "i64", len(given) - 1))

    # Sizes also reach a kernel through the types of what it reads, and through an offset that is known to equal one.
    inner = task.scope
    offsets = [size for value in op.inputs if is_scalar(value) for size in value.elements or ()]
    sizes = [*offsets, *(size for value in op.inputs for size in sizes_in(value.type))]
    binders = [symbol.value for size in sizes for symbol in symbols(size)]
    for value in dict.fromkeys([*op.inputs, *binders]):
        if is_scalar(value):
            inner.scalars[value] = pass_in(scope.scalars[value])
            continue
        inner.symbols |= {symbol: pass_in(word(scope.symbols[symbol])) for symbol in value.bound_symbols()}
        if value in op.inputs:
            inner.held[value] = Held(NULL, pass_in(scope.held[value].data))
    for carry, result in zip(loop.carries, op.results):
        task.code.store(1, owner := task.code.stack("i64"))
        inner.held[carry] = Held(owner, pass_in(scope.held[result].data))
    first = inner.scalars[loop.bounds[0]]
    inner.scalars[loop.body.arguments[0]] = task.code.binary("add", first, task.code.parameter("i64"))
    task.region(loop.body, ())
    task.code.do("ret i32 0")
    inner.close()
    function, words = code.unit.add(task.code, attributes="noinline"), code.stack("i64", max(len(given), 1))

    for position, passed in enumerate(given):
        code.store(passed, code.offset(words, "i64", position))
    count = word(code.max(code.sub(scope.scalars[loop.bounds[1]], scope.scalars[loop.bounds[0]]), 0))
    # A lone trip runs outside the pool, so that its kernels can use the threads.
    (status,) = code.choose(
        code.compare("eq", count, 1),
        lambda: [code.call("i32", function, scope.worker, words, 0)],
        lambda: [code.call("i32", "@rt.parallel", scope.worker, function, words, count)],
    )
    code.return_if(code.compare("ne", status, 0), status)
