"""Calls the functions of kernels: writes their frames, and hands them to the scheduler unless they are too small."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

from tfc.backends.llvm.code import Int, Reg, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.backends.llvm.kernels import scheduler
from tfc.backends.llvm.kernels.frame import WHOLE, Extra, Header, Kernel
from tfc.backends.llvm.kernels.products import build_pack, streaming
from tfc.backends.llvm.kernels.scheduler import Cut
from tfc.dialects.core import Op, Size, Symbol, Value
from tfc.dialects.core.sizes import terms
from tfc.lowering import tuning


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    scale: Size = 1
    """How many of the kernel's own rows make one of the launch's."""
    extras: Mapping[Hashable, Int | None] = field(default_factory=dict)
    """Arguments that the scope does not have. The scheduler fills in those that are None."""

    @property
    def words(self) -> int:
        return len(Header) + len(self.kernel.slots)


def work_of(scope: Scope, kernel: Kernel) -> Int:
    return scope.code.div(scope.code.mul(scope.size(kernel.points), max(round(kernel.cost * 64), 1)), 64)


def is_light(scope: Scope, calls: Sequence[Call]) -> bool:
    """Whether there is evidently too little work for the scheduler to be asked."""
    is_static = all(isinstance(call.kernel.points, int) for call in calls)
    return (
        is_static and sum(terms(call.kernel.points)[()] * call.kernel.cost for call in calls) < tuning.MIN_PARALLEL_WORK
    )


def _write_arguments(scope: Scope, call: Call, frame: Reg) -> None:
    def argument(key: Hashable) -> Int | None:
        if key in call.extras:
            return call.extras[key]
        if isinstance(key, Symbol):
            return scope.symbol(key)
        assert isinstance(key, Value)
        return scope.scalars[key] if is_scalar(key) else scope.held[key].data

    for position, key in enumerate(call.kernel.slots, len(Header)):
        if (value := argument(key)) is not None:
            scope.code.store(value, scope.code.offset(frame, "i64", position))


def _cut_of(scope: Scope, kernel: Kernel) -> Cut:
    """A product that packs a large operand for each block of rows should have whole matrices in a block."""
    code, cut = scope.code, Cut(scope.size(kernel.rows), work_of(scope, kernel), kernel.grain, kernel.least)
    if isinstance(kernel.repacked, int) and kernel.repacked <= tuning.SMALL_OPERAND:
        return cut
    whole = code.max(scope.size(kernel.matrix_rows), 1)
    if not isinstance(kernel.repacked, int):
        is_large = code.compare("sgt", word(scope.size(kernel.repacked)), tuning.SMALL_OPERAND)
        return cut._replace(
            grain=code.select(is_large, word(whole), cut.grain), least=code.select(is_large, word(whole), cut.least)
        )
    return cut._replace(grain=whole, least=whole)


def _shares_of(scope: Scope, kernel: Kernel) -> Int:
    code, columns = scope.code, scope.size(kernel.columns)
    shares = code.div_up(columns, kernel.column_width)
    if not kernel.may_stream:
        return shares
    streams = streaming.applies(code, scope.size(kernel.rows), columns, scope.size(kernel.repacked))
    return code.select(streams, word(code.div(columns, tuning.STREAMED_COLUMNS)), shares)


def write_frames(scope: Scope, calls: Sequence[Call], rows: Int, frames: Reg, has_lead: bool = False) -> Cut:
    """Lays the frames end to end, and says how their rows may be cut together. A lead has no say in that."""
    code, start, cuts = scope.code, 0, list[Cut]()
    for call in calls:
        kernel, frame, scale = call.kernel, code.offset(frames, "i64", start), scope.size(call.scale)
        own, columns = _cut_of(scope, kernel), _shares_of(scope, kernel)
        header: list[Int] = [kernel.function, call.words, own.work, scale, columns, own.grain, own.least]
        for position, value in enumerate(header):
            code.store(value, code.offset(frame, "i64", position))
        _write_arguments(scope, call, frame)
        grain, least = (
            1 if size == 1 or (has_lead and not cuts) else code.div_up(size, code.max(scale, 1))
            for size in (own.grain, own.least)
        )
        cuts.append(Cut(rows, own.work, grain, least))
        start += call.words
    _, works, grains, leasts = zip(*cuts)
    return Cut(
        rows, reduce(code.add, works), reduce(code.max, dict.fromkeys(grains)), reduce(code.max, dict.fromkeys(leasts))
    )


def run(scope: Scope, calls: Sequence[Call], rows: Int) -> Reg:
    """Runs kernels that have all their memory, and gives their frames."""
    code, statuses = scope.code, []
    frames = code.scratch(sum(call.words for call in calls))
    if is_light(scope, calls):
        for call in calls:
            _write_arguments(scope, call, frames)
            end = code.mul(rows, scope.size(call.scale))
            statuses.append(code.call("i32", call.kernel.function, scope.worker, frames, 0, end, 0, WHOLE))
    else:
        statuses.append(
            scheduler.launch(code, scope.worker, frames, len(calls), write_frames(scope, calls, rows, frames))
        )
    if any(call.kernel.allocates for call in calls):
        scope.exhausted_if(code.compare("ne", reduce(partial(code.binary, "or"), statuses), 0))
    return frames


def run_alone(scope: Scope, kernel: Kernel, extras: Mapping[Hashable, Int]) -> None:
    if kernel.finish is None:
        run(scope, [Call(kernel, extras=extras)], scope.size(kernel.rows))
        return
    code = scope.code
    parts = code.max(code.min(code.div(work_of(scope, kernel), tuning.PARTIAL_WORK), tuning.MAX_PARTIALS), 1)
    partials = scope.allocate(code.mul(parts, kernel.partial_bytes))
    frame = run(scope, [Call(kernel, extras={**extras, Extra.PARTS: parts, Extra.PARTIALS: partials.data})], parts)
    code.call("i32", kernel.finish, scope.worker, frame, 0, 0, 0, 0)
    memory.release(code, scope.worker, partials.owner)


def pack(scope: Scope, op: Op) -> None:
    """A pack may stand ahead of the checks on its sizes, so it reads nothing unless they are all in range."""
    code, (source,), attrs = scope.code, op.operands, op.attrs
    extents, count = [scope.size(extent) for extent in attrs["extents"]], scope.size(source.type.leaf.count)
    reaches = [code.mul(code.sub(extent, 1), scope.size(stride)) for extent, stride in zip(extents, attrs["strides"])]
    lowest, highest = (
        reduce(code.add, [pick(reach, 0) for reach in reaches], scope.size(attrs["at"]))
        for pick in (code.min, code.max)
    )
    depth, columns = reduce(code.mul, extents[:-1]), extents[-1]
    # As unsigned numbers, the negative ones are too large as well.
    counted = [code.sub(size, 1) for size in (*extents, depth, code.mul(depth, columns))]
    conditions = [code.compare("ult", word(size), word(count)) for size in (lowest, highest, *counted)]
    is_valid = reduce(partial(code.binary, "and"), conditions)
    sizes = [code.div_up(columns, attrs["width"]), depth]
    for symbol in op.result.bound_symbols():
        scope.symbols[symbol] = code.select(is_valid, word(sizes[symbol.axis or 0]), 0)
    scope.held[op.result] = scope.allocate(scope.byte_count(op.result))
    with code.when(is_valid):
        run_alone(scope, build_pack(code.unit, op), {})
