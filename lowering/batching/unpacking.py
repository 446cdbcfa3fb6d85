"""Replaces the small tensors of a lane with one scalar for each element, before the lanes are batched.

Batched, each of those scalars is a dense vector of lanes, and the whole body fuses into a few kernels along it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Array, Op, Region, Rewriter, TensorType, Value, product
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import typical
from tfc.lowering.batching.variation import Variation

MAX_ELEMENTS = 36
MAX_SCALAR_OPS = 3000
"""Past this, the time to compile outweighs the gain."""


def _is_small(value: Value) -> bool:
    type = value.type
    return isinstance(type, TensorType) and type.is_static and 0 < typical(type.count) <= MAX_ELEMENTS


def _moves_data(op: Op) -> bool:
    return op.definition.locate is not None or op.definition is tensor.concat


def _cost(op: Op) -> int | None:
    """How many scalar ops stand for the op, if it can be unpacked."""
    definition = op.definition
    if op.regions or len(op.results) != 1 or not all(map(_is_small, (*op.operands, op.result))):
        return None
    if isinstance(definition, tensor.Elementwise):
        return typical(op.result.type.leaf.count)
    if op.can_fail or any(sizes_in(tuple(op.attrs.values()))):
        return None
    if _moves_data(op):
        indices = op.operands[1 + definition.writes :] if definition.locate else ()
        return 0 if all(x.constant is not None for x in indices) else None
    if op.result.dtype.is_float and op.result.dtype.bytes < 4:
        return None  # Kernels sum these in a wider type.
    if definition is tensor.contract:
        return 2 * typical(product(_label_sizes(op).values()))
    return typical(op.operands[0].type.leaf.count) if isinstance(definition, tensor.Reduction) else None


def _label_sizes(op: Op) -> dict[str, int]:
    words = tensor.labels(op.attrs["spec"])
    return {label: typical(size) for word, x in zip(words, op.operands) for label, size in zip(word, x.shape)}


def is_small_body(variation: Variation) -> bool:
    """Whether the work that a lane repeats most is all on small tensors."""
    region = variation.region
    inner = [op for outer in region.walk() if scf.Loop.of(outer) for each in outer.regions for op in each.walk()]
    work = [op for op in inner or region.walk() if variation.involves(op) and not op.regions and not _moves_data(op)]
    is_small = all(value.is_list or _is_small(value) for op in work for value in (*op.operands, *op.results))
    return is_small and sum(_cost(op) or 0 for op in region.walk() if variation.involves(op)) <= MAX_SCALAR_OPS


def unpack(variation: Variation) -> Variation:
    region = variation.region
    types = [argument.type for argument in region.arguments]
    return Variation(region.builder.build_region(types, partial(_Unpacker(variation).inline, region)))


class _Unpacker(Rewriter):
    def __init__(self, variation: Variation) -> None:
        super().__init__(variation.region.builder)
        self.varying = variation.varying
        self.scalars: dict[Value, Array] = {}
        """For each tensor that is unpacked, an array of its elements."""

    def is_unpacked(self, old: Value) -> bool:
        return old in self.varying and _is_small(old)

    def value(self, old: Value) -> Value:
        if old not in self.scalars:
            return super().value(old)
        return tensor.reshape(tensor.stack([*self.scalars[old].flat]), shape=old.shape)

    def elements(self, old: Value) -> Array:
        if old in self.scalars:
            return self.scalars[old]
        whole = self.value(old)
        indices = np.ndindex(*map(typical, old.shape))
        return _shaped(
            [tensor.reshape(tensor.slice(whole, starts=at, sizes=[1] * old.rank), shape=[]) for at in indices], old
        )

    def hold(self, old: Value, scalars: Sequence[Value]) -> None:
        if old.rank:
            self.scalars[old] = _shaped(scalars, old)
        else:
            self.values[old] = scalars[0]

    def visit(self, op: Op) -> None:
        with self.builder.at(op.location):
            if scf.Loop.of(op) or scf.is_branch(op):
                self.control_flow(op)
            elif _cost(op) is not None and op.result in self.varying and any(x.rank for x in (*op.operands, op.result)):
                self.hold(op.result, self.compute(op))
            else:
                super().visit(op)

    def packed(self, given: Sequence[Value], receivers: Sequence[Value]) -> list[Value]:
        parts = (self.elements(x).flat if self.is_unpacked(to) else [self.value(x)] for x, to in zip(given, receivers))
        return list(itertools.chain.from_iterable(parts))

    def receive(self, receivers: Sequence[Value], like: Sequence[Value], packed: Sequence[Value]) -> None:
        rest = iter(packed)
        for receiver, model in zip(receivers, like, strict=True):
            if self.is_unpacked(model):
                self.hold(receiver, [*itertools.islice(rest, typical(model.type.leaf.count))])
            else:
                self.bind([receiver], [next(rest)])

    def control_flow(self, op: Op) -> None:
        loop = scf.Loop.of(op)
        # A carry that all running lanes share stays whole, even if the lanes stop with different values of it.
        passed = loop.carries if loop else op.results

        def body(region: Region, *arguments: Value) -> list[Value]:
            index = region.arguments[: len(region.arguments) - len(passed)]
            self.receive(region.arguments, [*index, *passed] if loop else (), arguments)
            for inner in region.ops:
                self.visit(inner)
            return (
                [*map(self.value, region.results)]
                if loop and region is not loop.body
                else self.packed(region.results, passed)
            )

        operands = [*map(self.value, loop.bounds), *self.packed(loop.initial, passed)] if loop else self.operands(op)
        results = self.builder.emit(op.definition, operands, op.attrs, [partial(body, each) for each in op.regions])
        self.receive(op.results, passed, results)

    def compute(self, op: Op) -> list[Value]:
        definition, shape = op.definition, tuple(map(typical, op.result.shape))
        if _moves_data(op):
            return self.moved(op)
        arrays = [self.elements(operand) for operand in op.operands]
        if isinstance(definition, tensor.Reduction):
            axes = op.attrs["axes"]
            rows = np.moveaxis(arrays[0], axes, range(-len(axes), 0)).reshape(typical(product(shape)), -1)
            return [reduce(tensor.COMBINERS[definition.combine], row) for row in rows]
        if definition is tensor.contract:
            (*words, kept), sizes = tensor.labels(op.attrs["spec"]), _label_sizes(op)
            order = [*kept, *(label for label in sizes if label not in kept)]
            points = (dict(zip(order, index)) for index in np.ndindex(*(sizes[label] for label in order)))
            terms = [
                tensor.mul(*(x[tuple(at[label] for label in word)] for x, word in zip(arrays, words))) for at in points
            ]
            return [reduce(tensor.add, run) for run in np.array(terms, object).reshape(typical(product(shape)), -1)]
        return [definition(*scalars, **op.attrs) for scalars in zip(*(np.broadcast_to(x, shape).flat for x in arrays))]

    def moved(self, op: Op) -> list[Value]:
        """The op's reference meaning, applied to the elements' numbers, shows where each one goes."""
        assert op.definition.evaluate
        data = op.operands[: 1 + op.definition.writes] if op.definition.locate else op.operands
        scalars: list[Value] = []
        numbers = []
        for elements in map(self.elements, data):
            numbers.append(len(scalars) + np.arange(elements.size).reshape(elements.shape))
            scalars += elements.flat
        indices = [x.constant for x in op.operands[len(data) :]]
        if not op.definition.writes or op.attrs["combine"] == "set":
            return [scalars[at] for at in np.ravel(op.definition.evaluate(*numbers, *indices, **op.attrs))]
        results, (target, values) = scalars[: numbers[0].size], numbers
        for number in values.flat:
            added = {**op.attrs, "combine": "add"}
            hits = op.definition.evaluate(np.zeros_like(target), (values == number).astype(int), *indices, **added)
            (at,) = np.flatnonzero(hits)
            results[at] = tensor.COMBINERS[op.attrs["combine"]](results[at], scalars[number])
        return results


def _shaped(scalars: Sequence[Value], like: Value) -> Array:
    return np.array(scalars, object).reshape([*map(typical, like.shape)])
