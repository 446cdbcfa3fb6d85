"""Finds the updates that may change a variable where it lies, once they have saved its old rows in the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tfc.dialects import func, kernel, scf
from tfc.dialects.core import Function, Op, Value


def journalled_updates(function: Function) -> dict[Op, list[Op]]:
    """For each read of a variable, the updates that lead from it to the variable's next value."""
    ops, found, reads_of = function.body.ops, {}, defaultdict(list)
    for read in (op for op in ops if op.definition is func.read_op):
        reads_of[read.attrs["variable"]].append(read)
    for write in (op for op in ops if op.definition is func.write_op):
        reads = reads_of[write.attrs["variable"]]
        makers = dict.fromkeys(value.op for value in _earlier_versions(write.operands[0]) if value.op)
        updates = [op for op in makers if op.definition is kernel.update and op.attrs["combine"] != kernel.DOT]
        if len(reads) == 1 and reads[0] in makers and updates and kernel.is_in_memory(reads[0].result):
            found[reads[0]] = updates
    return found


def _earlier_versions(last: Value) -> Iterator[Value]:
    seen, waiting = set(), [last]
    while waiting:
        if (value := waiting.pop()) in seen or not (op := value.op):
            continue
        seen.add(value)
        yield value
        if op.definition in (kernel.update, kernel.view, kernel.share):
            waiting.append(op.operands[0])
        elif loop := scf.Loop.of(op):
            waiting += [values[op.results.index(value)] for values in (loop.initial, loop.yields)]
        elif scf.is_branch(op) or op.definition is kernel.group:
            waiting += [region.results[op.results.index(value)] for region in op.regions]
