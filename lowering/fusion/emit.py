"""Builds the kernels of a `Plan`. The function must have been through `separate_checks`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.dialects import kernel, tensor
from tfc.dialects.core import Builder, Function, Op, Region, Rewriter, Shape, Size, TensorType, Value, as_size, i64
from tfc.dialects.core.sizes import terms
from tfc.dialects.tensor.contraction import labels
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering.fusion.demand import is_elementwise, is_view
from tfc.lowering.fusion.plan import Plan, Step
from tfc.lowering.requirements import CHECKED, PRIMITIVE, needs

Point = Callable[["_Elements", Shape], Sequence[Value]]
"""Builds what a kernel yields at one index."""


@needs(*PRIMITIVE, CHECKED)
def fuse(function: Function) -> Function:
    """Replaces tensor ops with fused kernels. It must follow `checks`."""
    return _Fuser(Plan(function.body)).function(function)


class _Fuser(Rewriter):
    def __init__(self, plan: Plan) -> None:
        # Elements become scalars here, and an index that has wrapped round must be the one that its guard saw.
        super().__init__(Builder(strict=False, follows_i32=False))
        self.plan = plan

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        self.bind(region.arguments, arguments)
        for step in self.plan.steps[region]:
            if step.extents is not None:
                with self.builder.at(step.members[-1].location):
                    self.cluster(step, self.shape(step.extents))
            for op in step.after if step.extents is not None else [*step.members, *step.after]:
                self.visit(op)
        return [self.value(result) for result in region.results]

    def shape(self, shape: Shape) -> Shape:
        return tuple(map(self.size, shape))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if product := self.plan.accumulations.get(op):
            with self.builder.at(product.location):
                return [self.contract(product, next(value for value in op.operands if value.op is not product))]
        if op in self.plan.demands.aliases:
            start = self.size(self.plan.demands.aliases[op])
            return [kernel.view(self.value(op.operands[0]), at=start, shape=self.shape(op.result.shape))]
        if is_view(op):
            return [_Elements(self).compute(op, ())]
        if op.definition is tensor.contract:
            return [self.contract(op, None)]
        if op.definition is tensor.concat:
            return [self.concat(op)]
        return [self.write(op)] if op.definition.writes else self.copy(op)

    def body(self, point: Point) -> Callable[..., Sequence[Value]]:
        return lambda *index: point(_Elements(self), tuple(map(as_size, index)))

    def cluster(self, step: Step, extents: Shape) -> None:
        stored = [op for op in step.members if op.result in self.plan.stored]
        if not stored:
            return  # Only their sizes were used.

        # A result whose axes are all of size 1 needs one kept, or it would be a scalar with no memory to view.
        lead = int(any(op.result.rank and op.result.type.leaf.count == 1 for op in stored))

        def point(elements: _Elements, index: Shape) -> list[Value]:
            yielded, index = {}, index[lead:]
            for op in step.members:
                if isinstance(op.definition, tensor.Reduction):
                    yielded[op] = elements.read(op.operands[0], _with_zeros(index, op.operands[0].shape))
                else:
                    yielded[op] = elements.members[op.result] = elements.compute(
                        op, _with_zeros(index, op.result.shape)
                    )
            return [yielded[op] for op in stored]

        combine = [op.definition.combine if isinstance(op.definition, tensor.Reduction) else "set" for op in stored]
        attrs = {
            "extents": (1,) * lead + extents,
            "reduced": [lead + axis for axis in step.reduced or ()],
            "combine": combine,
        }
        for op, result in zip(stored, self.builder.emit(kernel.make, (), attrs, [self.body(point)])):
            shape = self.shape(op.result.shape)
            self.bind([op.result], [kernel.view(result, shape=shape) if shape else kernel.load(result, at=0)])

    def contract(self, op: Op, onto: Value | None) -> Value:
        *words, kept = labels(op.attrs["spec"])
        sizes = {label: size for word, side in zip(words, op.operands) for label, size in zip(word, side.shape)}
        order = [*kept, *(label for label in sizes if label not in kept)]
        extents = self.shape(tuple(sizes[label] for label in order))

        def factors(elements: _Elements, index: Shape) -> list[Value]:
            at = dict(zip(order, index))
            return [elements.read(side, tuple(at[label] for label in word)) for word, side in zip(words, op.operands)]

        if onto is not None:
            return self.update(self.value(onto), extents, kernel.DOT, factors, lambda _, index: index[: len(kept)])
        attrs = {"extents": extents, "reduced": range(len(kept), len(order)), "combine": [kernel.DOT]}
        return self.builder.emit(kernel.make, (), attrs, [self.body(factors)])[0]

    def concat(self, op: Op) -> Value:
        type = TensorType(op.result.dtype, self.shape(op.result.shape))
        (joined,), axis = self.builder.emit(kernel.allocate, (), {"type": type}), op.attrs["axis"]
        start: Size = 0
        for part in op.operands:
            joined = self.insert(joined, part, axis, start)
            start += self.size(part.shape[axis])
        return joined

    def insert(self, target: Value, part: Value, axis: int, start: Size) -> Value:
        def locate(elements: _Elements, index: Shape) -> Shape:
            return (*index[:axis], index[axis] + start, *index[axis + 1 :])

        return self.update(target, self.shape(part.shape), "set", lambda e, index: [e.read(part, index)], locate)

    def write(self, op: Op) -> Value:
        target, values = op.operands[:2]
        return self.update(
            self.value(target),
            self.shape(values.shape),
            op.attrs["combine"],
            lambda elements, index: [elements.read(values, index)],
            lambda elements, index: elements.locate(op, index),
        )

    def update(
        self, target: Value, extents: Shape, combine: str, point: Point, locate: Callable[[_Elements, Shape], Shape]
    ) -> Value:
        with self.builder.nested() as region:
            index = tuple(as_size(self.builder.argument(TensorType(i64))) for _ in extents)
            elements = _Elements(self)
            place = locate(elements, index)
            region.results = [*point(elements, index), self.builder.size(flat_index(place, target.shape))]
        movers = [_sole_mover(size, region) for size in place]
        disjoint = tuple(axis for axis, at in enumerate(index) if at in movers)
        attrs = kernel.update.normalise({"extents": extents, "combine": combine, "disjoint": disjoint})
        return self.builder.attach(kernel.update, [target], attrs, [region])[0]


def _sole_mover(coordinate: Size, kernel_body: Region) -> Size | None:
    """The one index that moves the coordinate, if it does so by a number: then its points never meet."""
    moving = [term for term in terms(coordinate) if any(symbol.value.region is kernel_body for symbol in term)]
    return moving[0][0].size if [len(term) for term in moving] == [1] else None


def _with_zeros(index: Shape, shape: Shape) -> Shape:
    """An index into `shape`, from one that leaves out the axes of size 1."""
    remaining = iter(index)
    return tuple(0 if size == 1 else next(remaining) for size in shape)


class _Elements:
    """Builds single elements of the old function's tensors, inside one kernel."""

    def __init__(self, fuser: _Fuser) -> None:
        self.fuser = fuser
        self.members: dict[Value, Value] = {}
        self.known: dict[tuple[Value, Shape], Value] = {}

    def read(self, value: Value, index: Shape) -> Value:
        if value in self.members:
            return self.members[value]
        if (value, index) not in self.known:
            if value.op and value in self.fuser.plan.inlined:
                element = self.compute(value.op, index)
            else:
                element = kernel.load(self.fuser.value(value), at=flat_index(index, self.fuser.shape(value.shape)))
            self.known[value, index] = element
        return self.known[value, index]

    def compute(self, op: Op, index: Shape) -> Value:
        builder = self.fuser.builder
        if op.definition is tensor.iota:
            return builder.size(index[0])
        if fill := self.fuser.plan.demands.paddings.get(op):
            return self.padded(op, index, fill)
        if not is_elementwise(op):
            return self.read(op.operands[0], self.locate(op, index))
        with builder.at(op.location):
            operands = []
            for operand in op.operands:
                own = zip(index[len(index) - operand.rank :], operand.shape)
                operands.append(self.read(operand, tuple(0 if size == 1 else at for at, size in own)))
            return builder.emit(op.definition, operands, op.attrs)[0]

    def padded(self, op: Op, index: Shape, fill: Value) -> Value:
        fuser, image = self.fuser, op.operands[1]
        shape, inner = (
            fuser.shape(image.shape),
            tuple(at - fuser.size(start) for at, start in zip(index, op.attrs["starts"])),
        )
        margins = [axis for axis, size in enumerate(op.result.shape) if size != image.shape[axis]]
        return kernel.load_padded(
            fuser.value(image),
            self.read(fill, (0,) * fill.rank),
            at=flat_index(inner, shape),
            index=[inner[axis] for axis in margins],
            sizes=[shape[axis] for axis in margins],
        )

    def locate(self, op: Op, index: Shape) -> Shape:
        """Applies the op's index map, with its sizes in the new function's terms."""
        assert op.definition.locate
        fuser, region = self.fuser, self.fuser.builder.region
        stand_ins = {
            Value(old.type.with_shape(fuser.shape(old.shape)), region): old for old in (*op.operands, op.result)
        }
        *operands, result = stand_ins
        translated = Op(op.definition, operands, fuser.attrs(op))
        translated.results = (result,)
        return op.definition.locate(translated, index, lambda value, at: as_size(self.read(stand_ins[value], at)))
