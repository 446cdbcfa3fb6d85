"""Runs the trips of a parallel `scf.for` as tasks.

Reference counts are not atomic, so a task only borrows: nothing that it is given has an owner there.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Reg, alignment, word
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Imports, Scope, is_scalar
from tfc.dialects import scf
from tfc.dialects.core import i64
from tfc.lowering.memory.uniqueness import find_homes


def can_share_out(loop: scf.Loop) -> bool:
    """Each carry must be a tensor that is only ever written in place."""
    if not loop.op.attrs["parallel"] or loop.bounds[0].dtype is not i64 or any(v.is_list for v in loop.op.inputs):
        return False
    return not any(map(is_scalar, loop.carries)) and find_homes(loop) is not None


def share_out(loop: scf.Loop, scope: Scope, task: Scope, emit_trip: Callable[[], object]) -> None:
    """`emit_trip` emits the loop's body into the task's function."""
    code, job, given = scope.code, task.code.parameter("ptr"), list[Reg]()
    for initial, carry, result in zip(loop.initial, loop.carries, loop.op.results):
        scope.held[carry] = scope.held[result] = scope.held[initial]

    def pass_in(value: Reg) -> Reg:
        if value.name[0] != "%":
            return value
        address, loaded = task.code.fresh("%a"), task.code.fresh("%a")
        task.code.prologue += [
            f"  {address} = getelementptr i64, {job}, i64 {len(given)}",
            f"  {loaded} = load {value.type}, ptr {address}, align {alignment(value.type)}",
        ]
        given.append(value)
        return Reg(value.type, loaded)

    task.scalars = Imports(lambda value: pass_in(scope.scalars[value]))
    task.symbols = Imports(lambda symbol: pass_in(word(scope.symbols[symbol])))
    task.held = Imports(lambda value: Held(NULL, pass_in(scope.held[value].data)))
    task.scalars[loop.body.arguments[0]] = task.code.binary(
        "add", task.scalars[loop.bounds[0]], task.code.parameter("i64")
    )
    emit_trip()
    task.code.do("ret i32 0")
    task.close()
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
