"""Lets a sparse update change a variable where it lies, so that it costs its rows and not the whole table.

Such a variable is read with a stand-in owner, whose count includes one reference for the context. So nothing takes its
memory over, but an update can see that nobody else needs the old value. That update first saves what it overwrites in
the journal. Once the journal would grow too large, the variable is copied after all.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from tfc.backends.llvm.code import NULL, Reg, word
from tfc.backends.llvm.emit import launches
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import Scope
from tfc.backends.llvm.kernels.frame import Extra
from tfc.backends.llvm.kernels.saving import Saving
from tfc.backends.llvm.runtime import journal
from tfc.backends.llvm.runtime.layout import Block, Entry
from tfc.dialects.core import Op, Value
from tfc.dialects.kernel import Nest
from tfc.lowering import tuning

SOLE_USER = 2
"""The stand-in's count when only the context and one value hold it."""


class Patch:
    """One variable's stand-in owner, and the bytes that its journal may still take."""

    def __init__(self, scope: Scope, variable: Value, owner: Reg, arguments: Sequence[Reg]) -> None:
        """`owner` is the variable's real one, or null while it is read-only. `arguments` are the data of the call's."""
        self.scope = scope
        self.code = code = scope.code
        self.owner, self.allowance = code.stack("i64"), code.stack("i64")
        data, size = scope.held[variable].data, scope.byte_count(variable)

        def lies_inside(pointer: Reg) -> Reg:
            distance = code.sub(*(code.convert("ptrtoint", each, "i64") for each in (pointer, data)))
            return code.compare("ult", word(distance), size)

        # A caller in C may pass the variable's own memory as an argument, and arguments are never written.
        is_fixed = reduce(partial(code.binary, "or"), map(lies_inside, arguments), code.compare("eq", owner, NULL))
        code.store(code.add(code.convert("zext", is_fixed, "i64"), SOLE_USER), self.owner)
        code.store(code.div(size, tuning.JOURNAL_FRACTION), self.allowance)
        scope.held[variable] = Held(self.owner, data)

    def writable(self, update: Op) -> Held:
        """The memory that the update runs in."""
        scope, code, saving = self.scope, self.code, Saving(nest := Nest(update))
        target, runs, run_bytes = scope.held[nest.op.operands[0]], *map(scope.size, (saving.runs, saving.run_bytes))
        size = code.add(code.mul(runs, journal.run_stride(code, run_bytes)), Entry.SIZE)
        left = word(code.sub(code.load("i64", self.allowance), size))
        conditions = [
            code.compare("eq", target.owner, self.owner),
            code.compare("eq", code.load("i64", self.owner), SOLE_USER),
            code.compare("sge", left, 0),
        ]

        def save() -> Held:
            with code.when(code.compare("sgt", word(scope.size(nest.points)), 0)):
                code.store(left, self.allowance)
                block = scope.allocate(code.sub(size, Block.SIZE)).owner
                launches.run_alone(scope, saving.build(code.unit), {Extra.ENTRY: block, nest.op.result: target.data})
                journal.remember(code, scope.worker, block, runs, run_bytes)
            return target

        def copy() -> Held:
            return scope.writable(target, scope.byte_count(nest.op.result))

        return Held(*code.choose(reduce(partial(code.binary, "and"), conditions), save, copy))
