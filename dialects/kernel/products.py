"""Matrix products and convolutions as one op, with the work that comes before and after the sums; and packing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Attrs,
    Body,
    Builder,
    CompileError,
    Module,
    Op,
    OpDef,
    Region,
    Size,
    TensorType,
    Type,
    Typing,
    Value,
    VerifyError,
    always,
    i8,
    i16,
    i32,
    i64,
    u8,
)
from tfc.dialects.core import product as product_of
from tfc.dialects.core.attributes import BOOL, DTYPE, INT, INTS, SIZE, SIZES
from tfc.dialects.core.sizes import divide_exactly, symbols
from tfc.dialects.kernel.nest import Axis, Nest
from tfc.dialects.kernel.ops import DOT, IN_PLACE, LOADS, load, load_packed, load_padded, make, yielded_scalars
from tfc.dialects.tensor import cast


def _build(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    index = TensorType(i64)
    return [
        builder.build_region([index] * len(attrs["extents"] + attrs["summed"]), bodies[0]),
        builder.build_region([*[index] * len(attrs["shape"]), TensorType(attrs["accumulator"])], bodies[1]),
    ]


def _product_rule(typing: Typing) -> list[Type]:
    attrs, (factors, epilogue) = typing.attrs, typing.regions
    extents, shape, rows, accumulator = attrs["extents"], attrs["shape"], attrs["rows"], attrs["accumulator"]
    typing.require(extents and attrs["summed"], "a product needs columns and a summed axis")
    typing.axes(rows, len(extents) - 1)
    typing.require(all(after == before + 1 for before, after in pairwise(rows)), "`rows` must be neighbours")
    fits = len(shape) > 1 and shape[-1] == extents[-1] and product_of(shape) == product_of(extents)
    typing.require(fits, "`shape` must have the columns of `extents`, and as many rows")
    found = [value.dtype for value in yielded_scalars(typing, factors, LOADS)]
    typing.require(found == [accumulator] * 2, f"the first region must yield two factors in {accumulator}")
    types: list[Type] = [TensorType(value.dtype, shape) for value in yielded_scalars(typing, epilogue)]
    if epilogue.results != epilogue.arguments[-1:]:
        is_plain = not typing.operands and rows[-1:] in ((), (len(extents) - 2,))
        typing.require(types and is_plain, "a product with an epilogue starts from zero, and its rows come last")
    typing.require(all(onto.dtype is accumulator for onto in typing.operands), f"x must be in {accumulator}")
    return [typing.tensor(0)] if typing.operands else types


def _verify_product(op: Op, module: Module, depth: int) -> None:
    if op.results[0].type.leaf.count != product_of(op.attrs["shape"]):
        raise VerifyError(f"x must have an element for each sum, found {op.results[0].type}")


product = OpDef(
    "kernel.product",
    "for each point of `extents`, the last of which is the columns, a sum over `summed` of the two factors that the "
    "first region yields, added to x if it is given; the second region, the epilogue, makes the results from an "
    "index into `shape` and its sum; the right factor is the same along `rows`, and the left one is the same along "
    "the columns unless it `slides`, as in a depthwise convolution",
    _product_rule,
    range(2),
    {
        "extents": SIZES,
        "summed": SIZES,
        "rows": INTS.optional(()),
        "slides": BOOL.optional(False),
        "accumulator": DTYPE,
        "shape": SIZES,
        **IN_PLACE,
    },
    verify=_verify_product,
    build_regions=_build,
    terminators=("kernel.yield", "kernel.yield"),
    can_fail=always,
    consumes=True,
)


def _as_make(op: Op, region: Region, attrs: Attrs, results: Sequence[Value]) -> Op:
    part = Op(make, (), make.normalise(attrs), [region], op.location)
    part.results = tuple(results)
    return part


def sums_of(op: Op) -> Op:
    """A product's first region, as the kernel that would make its sums alone."""
    extents, summed = op.attrs["extents"], op.attrs["summed"]
    attrs = {"extents": extents + summed, "reduced": range(len(extents), len(extents + summed)), "combine": [DOT]}
    sums = Value(TensorType(op.attrs["accumulator"], extents), op.results[0].region)
    return _as_make(op, op.regions[0], attrs, [sums])


def epilogue_of(op: Op) -> Op | None:
    """A product's second region as a kernel, whose body also takes the sum. None if it does nothing."""
    region = op.regions[1]
    if region.results == region.arguments[-1:]:
        return None
    return _as_make(op, region, {"extents": op.attrs["shape"], "combine": ["set"] * len(op.results)}, op.results)


@dataclass(frozen=True)
class Factor:
    """One side of a product: a load whose offset moves by a fixed stride along each axis, and then its prologue."""

    value: Value
    load: Op
    strides: dict[Axis, Size]
    nest: Nest
    """The ops that make the value."""

    @staticmethod
    def of(nest: Nest, value: Value) -> Factor | None:
        nest = nest.leading_to(value)
        if not nest.loads:
            return None
        # The others are such as scales, which change along fewer axes.
        main = max(nest.loads, key=lambda op: (len(nest.dependence[op.result]), -op.result.dtype.bytes))
        sizes = [main.attrs["at"], *main.attrs.get("index", ())]
        if any(symbol.value.op and symbol.value.region is nest.body for size in sizes for symbol in symbols(size)):
            return None
        strides = [[nest.stride(size, axis.symbol) for axis in nest.axes] for size in sizes]
        if any(stride is None for each in strides for stride in each):
            return None
        return Factor(value, main, {axis: stride or 0 for axis, stride in zip(nest.axes, strides[0])}, nest)

    @property
    def is_direct(self) -> bool:
        """Whether the prologue is at most a cast, which a tile can make as it loads."""
        return self.load.result in (self.value, *(op.operands[0] for op in [self.value.made_by(cast)] if op))

    @property
    def tensor(self) -> Value:
        return self.load.operands[0]

    @property
    def offset(self) -> Size:
        offset: Size = self.load.attrs["at"]
        return offset

    @property
    def bounds(self) -> list[tuple[Size, Size]]:
        """Each coordinate of a padded load, with the size that it must stay below."""
        return [*zip(self.load.attrs["index"], self.load.attrs["sizes"])] if self.is_padded else []

    @property
    def is_plain(self) -> bool:
        return self.load.definition is load

    @property
    def is_padded(self) -> bool:
        return self.load.definition is load_padded

    @property
    def is_packed(self) -> bool:
        return self.load.definition is load_packed

    def is_bounded_along(self, axis: Axis) -> bool:
        return any(axis.symbol in symbols(coordinate) for coordinate, _ in self.bounds)

    def varies_along(self, axis: Axis) -> bool:
        return axis.symbol in self.nest.dependence[self.value]


class Product:
    """The parts of a `kernel.product`, by name."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.nest = nest = Nest(sums_of(op), as_written=True)
        left, right = (Factor.of(nest, value) for value in nest.stores[0].values)
        if not (left and right and left.is_direct):
            raise CompileError(
                f"{op.name}: each factor must be a load with a fixed stride along each axis", op.location
            )
        self.left, self.right = left, right
        *kept, self.column = nest.axes[: len(op.attrs["extents"])]
        self.summed = nest.axes[len(kept) + 1 :]
        self.rows = [kept[axis] for axis in op.attrs["rows"]]
        self.outer = kept[: min(op.attrs["rows"], default=len(kept))]
        """The axes before the rows. These and the `inner` ones, after the rows, are a batch of products."""
        self.inner = kept[len(self.outer) + len(self.rows) :]
        self.slides: bool = op.attrs["slides"]

    @property
    def is_paired(self) -> bool:
        """Whether both factors are integers of 16 bits or fewer, of which one instruction multiplies and adds two."""
        left, right, last = self.left, self.right, self.summed[-1]
        is_short = left.tensor.dtype is i16 and right.is_direct and right.tensor.dtype in (i8, u8, i16)
        is_even = left.strides[last] == 1 and divide_exactly(last.extent, 2) is not None
        return self.op.attrs["accumulator"] is i32 and is_short and is_even and not self.slides

    @property
    def depth(self) -> Size:
        return product_of(axis.extent for axis in self.summed)

    @property
    def height(self) -> Size:
        return product_of(axis.extent for axis in self.rows)


def sliding_steps(nest: Nest, left: Factor, along: Axis, window: Axis) -> tuple[int, int] | None:
    """How many places the left factor moves for a step of the output, and for a step of the window. One is 1."""
    sizes = [left.offset, *(coordinate for coordinate, _ in left.bounds)]
    pairs = [(nest.stride(size, along.symbol) or 0, nest.stride(size, window.symbol) or 0) for size in sizes]
    for many in range(1, MAX_SLIDING_STEP + 1):
        for steps in ((many, 1), (1, many)):
            if all(output * steps[1] == tap * steps[0] for output, tap in pairs):
                return steps
    return None


MAX_SLIDING_STEP = 64


def _pack_rule(typing: Typing) -> Type:
    source, (*summed, columns), width = typing.tensor(0), typing.attrs["extents"] or [0], typing.attrs["width"]
    typing.require(summed and len(typing.attrs["strides"]) == len(summed) + 1, "each axis needs an extent and a stride")
    typing.require(width > 0, "the width must be positive")
    typing.require(not typing.attrs["pairs"] or divide_exactly(summed[-1], 2) is not None, "pairs need an even depth")
    strips = max(-(-columns // width), 0) if isinstance(columns, int) else UNKNOWN
    depth = max(depth, 0) if isinstance(depth := product_of(summed), int) else UNKNOWN
    return source.with_shape((strips, depth, width))


def _pack(x: Array, at: int, extents: Sequence[int], strides: Sequence[int], width: int, pairs: bool) -> Array:
    reaches = [(extent - 1) * stride for extent, stride in zip(extents, strides)]
    lowest, highest = (at + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    depth, columns = max(math.prod(extents[:-1]), 0), max(extents[-1], 0)
    if min(extents) <= 0 or lowest < 0 or highest >= x.size or depth * columns > x.size:
        return np.zeros((min(-(-columns // width), x.size), min(depth, x.size), width), x.dtype)
    flat = np.ascontiguousarray(x).reshape(-1)
    matrix = np.lib.stride_tricks.as_strided(flat[at:], extents, [stride * x.itemsize for stride in strides])
    matrix = matrix.reshape(depth, columns)
    padded = np.pad(matrix, [(0, 0), (0, -columns % width)]) if columns % width else matrix
    strips = padded.reshape(depth // (1 + pairs), 1 + pairs, -1, width).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(strips).reshape(-1, depth, width)


def _fold_pack(op: Op) -> Value | None:
    """Unlike other constants, this one may be much larger than its operand."""
    array = op.operands[0].constant
    if array is None or op.size_inputs():
        return None
    packed = _pack(array, **op.attrs)
    return op.result.builder.constant(packed) if packed.shape == op.result.shape else None


pack = OpDef(
    "kernel.pack",
    "a product's right operand as strips of `width` columns, with zeros after the last, and with "
    "`pairs` each two rows interleaved; the operand lies in x from "
    "`at`, with a stride for each of `extents`, the last of which is the columns; it cannot fail, so it may leave a "
    "loop, and if the operand is not all in x its result must not be read",
    _pack_rule,
    1,
    {"at": SIZE.optional(0), "extents": SIZES, "strides": SIZES, "width": INT, "pairs": BOOL.optional(False)},
    evaluate=_pack,
    copies_bits=True,
    fold=_fold_pack,
)
