"""Lets a sparse update change a variable where it lies, so that it costs its rows and not the whole table.

Such a variable is read with a stand-in owner, whose count includes one reference for the context. So nothing takes its
memory over, but an update can see that nobody else needs the old value. That update first saves what it overwrites in
the journal. Once the journal would grow too large, the variable is copied after all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from tfc.backends.llvm.code import NULL, Reg, word
from tfc.backends.llvm.emit.groups import Launcher
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.scope import is_scalar
from tfc.backends.llvm.kernels.frame import Extra
from tfc.backends.llvm.kernels.nest import Nest
from tfc.backends.llvm.kernels.saving import Saving
from tfc.backends.llvm.runtime import journal
from tfc.backends.llvm.runtime.layout import Block, Entry
from tfc.dialects import func, kernel, scf
from tfc.dialects.core import Function, Op, Value

JOURNAL_FRACTION = 2
"""A variable's journal takes at most this fraction of its bytes, which bounds it however long a loop runs."""
SOLE_USER = 2
"""The stand-in's count when only the context and one value hold it."""


def patching_updates(function: Function) -> dict[Op, list[Op]]:
    """For each read of a variable, the updates that lead from it to the variable's next value."""
    ops, found, reads_of = function.body.ops, {}, defaultdict(list)
    for read in (op for op in ops if op.definition is func.read_op):
        reads_of[read.attrs["variable"]].append(read)
    for write in (op for op in ops if op.definition is func.write_op):
        reads = reads_of[write.attrs["variable"]]
        makers = dict.fromkeys(value.op for value in _earlier_versions(write.operands[0]) if value.op)
        updates = [op for op in makers if op.definition is kernel.update and op.attrs["combine"] != kernel.DOT]
        if len(reads) == 1 and reads[0] in makers and updates and not is_scalar(reads[0].result):
            found[reads[0]] = updates
    return found


def _earlier_versions(last: Value) -> Iterator[Value]:
    seen, waiting = set(), [last]
    while waiting:
        if (value := waiting.pop()) in seen or not (op := value.op):
            continue
        seen.add(value)
        yield value
        if op.definition in (kernel.update, kernel.view):
            waiting.append(op.operands[0])
        elif loop := scf.Loop.of(op):
            waiting += [values[op.results.index(value)] for values in (loop.initial, loop.yields)]
        elif scf.is_branch(op):
            waiting += [region.results[op.results.index(value)] for region in op.regions]


class Patch:
    """One variable's stand-in owner, and the bytes that its journal may still take."""

    def __init__(self, launcher: Launcher, variable: Value, owner: Reg, arguments: Sequence[Reg]) -> None:
        """`owner` is the variable's real one, or null while it is read-only. `arguments` are the data of the call's."""
        self.launcher, self.scope, self.code = launcher, launcher.scope, launcher.code
        scope, code = self.scope, self.code
        self.owner, self.allowance = code.stack("i64"), code.stack("i64")
        data, size = scope.held[variable].data, scope.byte_count(variable)

        def lies_inside(pointer: Reg) -> Reg:
            distance = code.sub(*(code.convert("ptrtoint", each, "i64") for each in (pointer, data)))
            return code.compare("ult", word(distance), size)

        # A caller in C may pass the variable's own memory as an argument, and arguments are never written.
        is_fixed = reduce(partial(code.binary, "or"), map(lies_inside, arguments), code.compare("eq", owner, NULL))
        code.store(code.add(code.convert("zext", is_fixed, "i64"), SOLE_USER), self.owner)
        code.store(code.div(size, JOURNAL_FRACTION), self.allowance)
        scope.held[variable] = Held(self.owner, data)

    def writable(self, nest: Nest) -> Held:
        """The memory that the update runs in."""
        self.launcher.flush()
        scope, code, saving = self.scope, self.code, Saving(nest)
        target, runs, run_bytes = scope.take(nest.op.operands[0]), *map(scope.size, (saving.runs, saving.run_bytes))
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
                self.launcher.run_alone(saving.build(code.unit), {Extra.ENTRY: block, nest.op.result: target.data})
                journal.remember(code, scope.worker, block, runs, run_bytes)
            return target

        def copy() -> Held:
            return scope.writable(target, scope.byte_count(nest.op.result))

        return Held(*code.choose(reduce(partial(code.binary, "and"), conditions), save, copy))
