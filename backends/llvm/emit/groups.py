"""Calls kernels. Neighbours over the same rows wait, and are launched together as a group (see `kernels.schedule`)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce

from tfc.backends.llvm.code import NULL, Int, Reg, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.elementwise import from_memory, memory_type
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.backends.llvm.kernels import schedule, tuning
from tfc.backends.llvm.kernels.frame import WHOLE, Extra, Header, Kernel
from tfc.backends.llvm.kernels.loops import build_loops
from tfc.backends.llvm.kernels.nest import Nest
from tfc.backends.llvm.kernels.product import Product, build_packing, build_product
from tfc.dialects.core import Op, Region, Symbol, Value


@dataclass
class _Call:
    kernel: Kernel
    arguments: list[Int]


@dataclass
class _Group:
    calls: list[_Call] = field(default_factory=list)
    written: dict[Value, bool] = field(default_factory=dict)
    """Results that are not ready yet, and whether each row of the group writes its own part of them."""
    read: set[Value] = field(default_factory=set)
    entangled: set[Value] = field(default_factory=set)
    """Lists and views that may share a block with those, and what they were made from."""
    garbage: list[Reg] = field(default_factory=list)


class Launcher:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.code = scope, scope.code
        self.group = _Group()
        self.loops: list[tuple[Region, dict[Hashable, Reg]]] = []
        self.constants: dict[Hashable, Reg | None] = {}
        self.targets: dict[Op, Callable[[Nest], memory.Held]] = {}
        """Updates that have a way of their own to get the memory that they run in."""

    def release(self, owner: Reg) -> None:
        """Waits for the kernels that may still use the block."""
        if self.group.calls:
            self.group.garbage.append(owner)
        else:
            memory.release(self.code, self.scope.worker, owner)

    def before_handing_on(self, op: Op) -> None:
        """Views and lists only pass pointers on, so they need not wait for the data, as long as nobody reads it."""
        group = self.group
        if any(operand in group.entangled and operand.is_list for operand in op.operands):
            self.flush()
        elif group.calls:
            group.entangled.update(op.results if any(map(self._is_pending, op.operands)) else ())
            group.entangled.update(operand for operand in op.operands if operand in group.written)

    def before_reading(self, value: Value) -> None:
        if value in self.group.written or value in self.group.entangled:
            self.flush()

    def _is_pending(self, value: Value) -> bool:
        return value in self.group.written or value in self.group.read or value in self.group.entangled

    @contextmanager
    def loop(self, body: Region) -> Iterator[None]:
        """An operand that a loop does not change is packed at its first use, and kept until the loop ends."""
        self.loops.append((body, {}))
        yield
        for slot in self.loops.pop()[1].values():
            memory.release(self.code, self.scope.worker, self.code.load("ptr", slot))
            self.code.store(NULL, slot)

    def call(self, op: Op) -> None:
        scope, code, nest = self.scope, self.code, Nest(op)
        extras: dict[Hashable, Int] = {}
        if product := Product.of(nest, code.unit.target.isa):
            packed = self._packed(product)
            extras = {Extra.PACKED: packed} if packed else {}
            kernel = build_product(code.unit, product, is_packed=bool(packed))
        else:
            kernel = build_loops(code.unit, nest)
        if not self._can_join(nest, kernel):
            self.flush()

        garbage = []
        for result in op.results:
            if is_scalar(result):
                extras[result] = code.stack("i64")
            elif op in self.targets:
                scope.held[result] = self.targets[op](nest)
            elif nest.updates:
                scope.held[result] = scope.writable(scope.take(op.operands[0]), scope.byte_count(result))
            elif donor := self._donor(nest, result):
                scope.held[result], left_over = scope.recycle(scope.take(donor), scope.byte_count(result))
                garbage.append(left_over)
            else:
                scope.held[result] = scope.allocate(scope.byte_count(result))
        if kernel.finish:
            self._call_in_parts(kernel, kernel.finish, extras)
        else:
            self._add(nest, _Call(kernel, self._arguments(kernel, extras)))
        for owner in garbage:
            self.release(owner)
        if not kernel.grain or any(map(is_scalar, op.results)):
            self.flush()
        for result in filter(is_scalar, op.results):
            stored = code.load(memory_type(result.dtype), word(extras[result]))
            scope.scalars[result] = from_memory(code, stored, result.dtype)

    def run_alone(self, kernel: Kernel, extras: dict[Hashable, Int]) -> None:
        """Runs a kernel that has no rows and waits for no other."""
        self._launch([_Call(kernel, self._arguments(kernel, extras))], 1)

    def _donor(self, nest: Nest, result: Value) -> Value | None:
        """An operand that dies here and whose memory the result can take, since each point overwrites what it read."""
        store, group = next(store for store in nest.stores if store.result is result), self.group
        for value in (load.operands[0] for load in nest.loads if store.combine == "set"):
            is_alike = value.dtype is result.dtype and value.type.leaf.count == result.type.leaf.count
            is_free = value in self.scope.dying and (value in group.written or not self._is_pending(value))
            if is_alike and is_free and all(o.attrs["at"] == store.offset for o in nest.loads if value in o.operands):
                return value
        return None

    def _add(self, nest: Nest, call: _Call) -> None:
        group = self.group
        group.calls.append(call)
        group.read.update(load.operands[0] for load in nest.loads)
        for store in nest.stores:
            group.written[store.result] = call.kernel.rows == 1 or nest.stays_in_its_row(store.result, store.offset)

    def _can_join(self, nest: Nest, kernel: Kernel) -> bool:
        group = self.group
        if not group.calls or kernel.rows != group.calls[0].kernel.rows or kernel.rows == 1 or not kernel.grain:
            return False
        touched = [(load.operands[0], load.attrs["at"]) for load in nest.loads]
        if nest.updates:
            (target,) = nest.op.operands
            is_busy = target in group.read or target in group.entangled
            if is_busy or (target in group.written and target not in self.scope.dying):
                return False
            touched.append((target, nest.stores[0].offset))
        return all(
            group.written[value] and nest.stays_in_its_row(value, offset)
            if value in group.written
            else value not in group.entangled
            for value, offset in touched
        )

    def _arguments(self, kernel: Kernel, extras: dict[Hashable, Int]) -> list[Int]:
        def argument(key: Hashable) -> Int:
            if key in extras:
                return extras[key]
            if isinstance(key, Symbol):
                return self.scope.symbol(key)
            assert isinstance(key, Value)
            return self.scope.scalars[key] if is_scalar(key) else self.scope.held[key].data

        return [argument(key) for key in kernel.slots]

    def _work(self, kernel: Kernel) -> Int:
        return self.code.div(self.code.mul(self.scope.size(kernel.points), max(round(kernel.cost * 64), 1)), 64)

    def flush(self) -> None:
        group, self.group = self.group, _Group()
        if group.calls:
            self._launch(group.calls, self.scope.size(group.calls[0].kernel.rows))
        for owner in group.garbage:
            self.release(owner)

    def _launch(self, calls: Sequence[_Call], rows: Int) -> Reg:
        """Runs the kernels, and gives their frames."""
        code, worker = self.code, self.scope.worker
        works = [self._work(call.kernel) for call in calls]
        total = reduce(code.add, works)
        is_light = isinstance(total, int) and total < tuning.MIN_PARALLEL_WORK
        frames, start, statuses = code.scratch(sum(len(Header) + len(call.arguments) for call in calls)), 0, []
        for call, work in zip(calls, works):
            kernel, words = call.kernel, len(Header) + len(call.arguments)
            for position, value in enumerate(call.arguments, start + len(Header)):
                code.store(value, code.offset(frames, "i64", position))
            if is_light:
                statuses.append(
                    code.call("i32", kernel.function, worker, code.offset(frames, "i64", start), 0, rows, 0, WHOLE)
                )
            else:
                columns = code.div_up(self.scope.size(kernel.columns), kernel.column_width)
                header: list[Int] = [kernel.function, work, columns, kernel.grain, words]
                for position, value in enumerate(header, start):
                    code.store(value, code.offset(frames, "i64", position))
            start += words
        if not is_light:
            grain = max(call.kernel.grain for call in calls)
            statuses.append(schedule.launch(code, worker, frames, len(calls), rows, total, grain))
        if any(call.kernel.allocates for call in calls):
            failed = code.compare("ne", reduce(partial(code.binary, "or"), statuses), 0)
            self.scope.exhausted_if(failed)
        return frames

    def _call_in_parts(self, kernel: Kernel, finish: Reg, extras: dict[Hashable, Int]) -> None:
        code = self.code
        parts = code.max(code.min(code.div(self._work(kernel), tuning.PARTIAL_WORK), tuning.MAX_PARTIALS), 1)
        partials = self.scope.allocate(code.mul(parts, kernel.partial_bytes))
        arguments = self._arguments(kernel, {**extras, Extra.PARTS: parts, Extra.PARTIALS: partials.data})
        code.call("i32", finish, self.scope.worker, self._launch([_Call(kernel, arguments)], parts), 0, 0, 0, 0)
        self.release(partials.owner)

    def _packed(self, product: Product) -> Reg | None:
        """The right operand in panels, if it is a constant or a loop does not change it."""
        code, inputs, key = self.code, product.packing_inputs(), product.packing_key()
        if inputs is None:
            return None
        if key not in self.constants:
            array = product.pack_constant()
            self.constants[key] = None if array is None else code.unit.array(array)
        depth = max(value.region.depth for value in inputs)
        slots = next((slots for body, slots in self.loops if body.depth > depth), None)
        if self.constants[key] or slots is None:
            return self.constants[key]
        if key not in slots:
            slots[key] = code.stack("ptr")
            code.prologue.append(f"  store ptr null, {slots[key]}")
        with code.when(code.compare("eq", code.load("ptr", slots[key]), NULL)):
            packing, tile = build_packing(code.unit, product), product.tile
            panels = code.div_up(self.scope.size(product.column.extent), tile.width)
            size = code.mul(panels, self.scope.size(product.panel_size * product.right.value.dtype.bytes))
            block = self.scope.allocate(size)
            self.run_alone(packing, {Extra.PACKED: block.data})
            code.store(block.owner, slots[key])
        return memory.data_of(code, code.load("ptr", slots[key]))
