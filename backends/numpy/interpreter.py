"""Runs a function op by op. Each op's definition has its meaning; only regions and variables are given here."""

from __future__ import annotations

import math
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np

from tfc.dialects import func, kernel, scf
from tfc.dialects.core import NOWHERE, Array, CompileError, Function, Op, OpDef, Region, RunError, Size, Symbol, Value
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.ir import map_attribute
from tfc.dialects.core.sizes import substitute
from tfc.dialects.core.types import MAX_ELEMENTS, number_kind
from tfc.dialects.tensor.indexing import write_at
from tfc.dialects.tensor.reductions import reduce_array


@in_default_float_mode
def interpret(function: Function, arguments: Sequence[Array], variables: MutableMapping[str, Array]) -> list[Array]:
    """Calls a function that has no gradients or composite ops left. On success, `variables` takes its writes."""
    interpreter = Interpreter(variables)
    with np.errstate(all="ignore"):
        results = interpreter.run(function.body, arguments)
    try:
        copies = [np.array(result, order="C") for result in results]
    except MemoryError:
        raise RunError("out of memory", function.body.end) from None
    variables.update(interpreter.written)
    return copies


class Interpreter:
    def __init__(self, variables: MutableMapping[str, Array]) -> None:
        self.variables = variables
        self.written: dict[str, Array] = {}
        self.values: dict[Value, Any] = {}

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            self.values.update(zip(op.results, self.perform(op), strict=True))
        return [self.values[result] for result in region.results]

    def perform(self, op: Op) -> Sequence[Any]:
        """The op's results, or an error that names it."""
        try:
            self.check_sizes(op)
            return self.step(op, [self.values[operand] for operand in op.operands])
        except (MemoryError, OverflowError):
            raise RunError(f"{op.name}: out of memory", op.location) from None
        except RunError as error:
            if error.location is NOWHERE and not op.regions:
                raise RunError(f"{op.blame}: {error.message}", op.location) from None
            raise

    def size(self, size: Size) -> Any:
        return substitute(size, self.symbol)

    def symbol(self, symbol: Symbol) -> Any:
        value = self.values[symbol.value]
        if symbol.axis is not None:
            return value.shape[symbol.axis]
        # Inside a kernel, a scalar stands for its values at every index.
        return value.astype(np.int64) if value.ndim else int(value)

    def check_sizes(self, op: Op) -> None:
        for need in op.needs:
            if min(map(self.size, need.nonnegative)) < 0 and all(map(self.size, need.unless_zero)):
                raise RunError(need.message.format(*map(self.size, need.shown)))
        for result in op.results if op.needs else ():
            is_known = not result.is_list and not result.bound_symbols()
            if is_known and math.prod(max(self.size(size), 1) for size in result.shape) > MAX_ELEMENTS:
                raise MemoryError

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.definition in MEANINGS:
            return MEANINGS[op.definition](self, op, operands)
        if op.definition.evaluate is None:
            raise CompileError(f"{op.name} must be lowered before it can run", op.location)
        attrs = {name: map_attribute(attribute, self.size) for name, attribute in op.attrs.items()}
        result = op.definition.compute(op, operands, attrs)
        results = result if len(op.results) > 1 else [result]
        return [found if value.is_list else np.asarray(found) for value, found in zip(op.results, results)]


def _for(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    start, stop, *carries = operands
    for index in range(int(start), int(stop)):
        carries = interpreter.run(op.regions[0], [np.asarray(index, start.dtype), *carries])
    return carries


def _while(interpreter: Interpreter, op: Op, carries: list[Any]) -> Sequence[Any]:
    condition, body = op.regions
    while interpreter.run(condition, carries)[0]:
        carries = interpreter.run(body, carries)
    return carries


def _branch(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    return interpreter.run(op.regions[scf.chosen_branch(operands[0].item(), op.definition, len(op.regions))], [])


def _write(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    interpreter.written[op.attrs["variable"]] = np.array(operands[0], order="C")
    return []


def _points(interpreter: Interpreter, op: Op) -> list[Array]:
    """What a kernel's body yields at every point, worked out over whole arrays."""
    extents, (body,) = [interpreter.size(extent) for extent in op.attrs["extents"]], op.regions
    if 0 in extents:
        return [np.zeros(extents, value.dtype.numpy) for value in body.results]
    return [np.broadcast_to(value, extents) for value in interpreter.run(body, np.indices(extents, sparse=True))]


def _products(values: list[Array]) -> Array:
    left, right = values[:2]
    return np.asarray(left.astype(np.float64) * right if number_kind(left.dtype) == "f" else left * right)


def _make(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    values, reduced = _points(interpreter, op), op.attrs["reduced"]
    if kernel.DOT in op.attrs["combine"]:
        return [reduce_array("add", _products(values), reduced).astype(values[0].dtype)]
    pairs = zip(op.attrs["combine"], values)
    return [np.array(value) if how == "set" else reduce_array(how, value, reduced) for how, value in pairs]


def _update(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    values, (target,), how = _points(interpreter, op), operands, op.attrs["combine"]
    written, how = (_products(values), "add") if how == kernel.DOT else (values[0], how)
    merged = write_at(target.reshape(-1).astype(written.dtype), values[-1].reshape(-1), written.reshape(-1), how)
    return [merged.reshape(target.shape).astype(target.dtype)]


def _product(interpreter: Interpreter, op: Op, operands: list[Any]) -> Sequence[Any]:
    (sums,) = interpreter.step(kernel.sums_of(op), [])
    if operands:
        return [np.asarray(operands[0] + sums.reshape(operands[0].shape))]
    shape, epilogue = [interpreter.size(size) for size in op.attrs["shape"]], op.regions[1]
    if 0 in shape:
        return [np.zeros(shape, value.dtype.numpy) for value in epilogue.results]
    results = interpreter.run(epilogue, [*np.indices(shape, sparse=True), sums.reshape(shape)])
    return [np.array(np.broadcast_to(result, shape)) for result in results]


MEANINGS: dict[OpDef, Callable[[Interpreter, Op, list[Any]], Sequence[Any]]] = {
    scf.for_op: _for,
    scf.while_op: _while,
    scf.if_op: _branch,
    scf.case_op: _branch,
    func.call: lambda interpreter, op, operands: interpreter.run(op.attrs["callee"].body, operands),
    func.read_op: lambda interpreter, op, operands: [interpreter.variables[op.attrs["variable"]]],
    func.write_op: _write,
    func.cached: lambda interpreter, op, operands: interpreter.run(op.regions[0], []),
    kernel.make: _make,
    kernel.update: _update,
    kernel.product: _product,
    kernel.group: lambda interpreter, op, operands: interpreter.run(op.regions[0], []),
}
