"""What it takes to define an op. Everything that the compiler knows about an op is in its one `OpDef`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tfc.dialects.core.attributes import REQUIRED, Kind
from tfc.dialects.core.diagnostics import VerifyError, suggest
from tfc.dialects.core.ir import REGISTRY, Attrs, Module, Op, Region, Value
from tfc.dialects.core.questions import Batching, Link, by_index_map, linear_in
from tfc.dialects.core.sizes import Poly, Shape, Size, is_nonnegative, is_spelt, symbols
from tfc.dialects.core.types import ListType, TensorType, Type, bf16, f32

if TYPE_CHECKING:
    from tfc.dialects.core.builder import Builder

Body: TypeAlias = Callable[..., Sequence[Value]]
"""Builds a region's ops from its arguments and returns what it yields. A loop may call it more than once."""

Tangents: TypeAlias = Sequence[Value | None]
"""A tangent or cotangent for each of some values, with None for zero."""

Reader: TypeAlias = Callable[[Value, Shape], Size]
"""Reads one element of an integer tensor, for use as an index."""


@dataclass(frozen=True, slots=True)
class Need:
    """A run-time condition on sizes: all of `nonnegative` are at least 0, or else one of `unless_zero` is 0.

    `message` has a `{}` for each of `shown`.
    """

    message: str
    shown: Shape = ()
    nonnegative: Shape = (-1,)
    unless_zero: Shape = ()

    @property
    def always_holds(self) -> bool:
        return 0 in self.unless_zero or all(map(is_nonnegative, self.nonnegative))

    @property
    def never_holds(self) -> bool:
        return (
            not self.always_holds
            and all(isinstance(size, int) for size in self.unless_zero)
            and any(isinstance(size, int) and size < 0 for size in self.nonnegative)
        )


class SizeConflict(VerifyError):
    """An operand's size is not evidently the one needed. The builder may settle it with a run-time check."""

    def __init__(self, message: str, operand: int, axis: int, wanted: Size, found: Size) -> None:
        super().__init__(message)
        self.operand, self.axis, self.wanted = operand, axis, wanted
        self.is_evident = is_spelt(wanted) and is_spelt(found)


class Typing:
    """What a type rule sees of an op, and where it records the run-time conditions that the op needs."""

    def __init__(self, op: Op) -> None:
        self.operands, self.attrs, self.regions = op.operands, op.attrs, op.regions
        self.needs: list[Need] = []

    def tensor(self, index: int) -> TensorType:
        type = self.operands[index].type
        if not isinstance(type, TensorType):
            raise VerifyError(f"operand {index + 1} must be a tensor, found {type}")
        return type

    def list(self, index: int) -> ListType:
        type = self.operands[index].type
        if not isinstance(type, ListType):
            raise VerifyError(f"operand {index + 1} must be a list, found {type}")
        return type

    def require(self, condition: object, message: str) -> None:
        if not condition:
            found = " and ".join(str(operand.type) for operand in self.operands[:4])
            raise VerifyError(f"{message}, found {found}" if found else message)

    def axes(self, axes: Sequence[int], rank: int) -> None:
        valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
        if not valid:
            self.require(False, f"axes {[*axes]} must be distinct and from 0 to below the rank {rank}")

    def same_dtype(self, *indices: int) -> None:
        first = self.tensor(indices[0]).dtype
        for index in indices[1:]:
            self.require(self.tensor(index).dtype is first, "element types must agree")

    def expect(self, index: int, axis: int, wanted: Size) -> None:
        """Operand `index` must have this size along `axis`."""
        found = self.tensor(index).shape[axis]
        if found != wanted:
            types = " and ".join(str(operand.type) for operand in self.operands[:4])
            raise SizeConflict(f"sizes {wanted} and {found} must agree, in {types}", index, axis, wanted, found)

    def agree(self, places: Sequence[tuple[int, int]]) -> Size:
        """The one size that all these (operand, axis) places must have: the best known among them."""
        sizes = [self.tensor(index).shape[axis] for index, axis in places]
        if any(size != sizes[0] for size in sizes):
            best = min(sizes, key=_vagueness)
            for index, axis in places:
                self.expect(index, axis, best)
        return sizes[0]

    def need(self, message: str, *shown: Size, nonnegative: Iterable[Size] = (-1,), unless_zero: Shape = ()) -> None:
        need = Need(message, shown, tuple(nonnegative), unless_zero)
        if not need.always_holds:
            self.needs.append(need)

    def shape(self, sizes: Shape) -> Shape:
        """Sizes from an attribute, for a result: none may be negative."""
        for size in sizes:
            if not (isinstance(size, Poly) and any(size in operand.shape for operand in self.operands)):
                self.need("the size {} is negative", size, nonnegative=[size])
        return tuple(max(size, 0) if isinstance(size, int) else size for size in sizes)


def _vagueness(size: Size) -> tuple[bool, int]:
    return not is_spelt(size), max((symbol.value.region.depth for symbol in symbols(size)), default=-1)


_nonlinear = linear_in()


def never(op: Op) -> bool:
    return False


def always(op: Op) -> bool:
    return True


@dataclass(eq=False, repr=False)
class OpDef:
    """An op's definition. Calling it builds the op: `tensor.reshape(x, shape=[n, 4])`."""

    name: str
    summary: str
    rule: Callable[[Typing], Type | Sequence[Type]]
    """The result types. The builder, the parser and the verifier all use this."""
    arity: int | range = 1
    attributes: Mapping[str, Kind] = field(default_factory=dict)

    evaluate: Callable[..., Any] | None = None
    """The reference meaning: `evaluate(*arrays, **attributes)`. It raises `RunError` for bad data."""
    expand: Callable[..., Value | Sequence[Value]] | None = None
    """For a composite op, `expand(*operands, **attributes)` builds it from simpler ones."""
    vjp: Callable[[Op, Any, int], Value | None] | None = None
    """`vjp(op, cotangent, position)` is the cotangent of that operand, or None for zero. An op with several results
    gets a tuple of cotangents, with None for zero."""
    jvp: Callable[[Op, Tangents], Value | Tangents | None] | None = None
    """`jvp(op, tangents)` is the tangent of each result, with None for zero. An op gives this or `vjp`, whichever is
    easier to write: each is linear, and the other mode transposes it."""
    linear: Callable[[Op], Sequence[Sequence[int]]] = _nonlinear
    """The groups of operands that it is linear in, each group taken together while the other operands stay fixed."""
    batch: Callable[[Batching], Value | Sequence[Value] | None] | None = None
    """Builds the results for many lanes at once, each with a leading lane axis. If there is no rule, or it gives
    None, the op's expansion is batched, or else the op runs in a loop over the lanes."""
    links: Callable[[Op], Iterable[Link]] = by_index_map
    """Which of its axes move together. An axis that is in no link is needed whole."""
    fold: Callable[[Op], Value | None] | None = None
    """An equal, simpler value for an op that is about to be built."""
    symbolic: Callable[..., Any] | None = None
    """Like `evaluate`, on arrays of sizes."""
    locate: Callable[[Op, Shape, Reader], Shape] | None = None
    """The index map of an op that moves data: to an index into operand 0, from one into the result of an op that
    reads it, or into operand 1 of an op that `writes` over it."""
    guard: Callable[[Op], None] | None = None
    """Builds assertions that fail exactly where `evaluate` would, so that kernels need not."""
    verify: Callable[[Op, Module, int], None] | None = None
    """`verify(op, module, depth)` checks what the type rule cannot see."""
    blame: Callable[[Op], str] = lambda op: ""
    """The name that its failures are reported under, if that is not its own."""

    can_fail: Callable[[Op], bool] = never
    """Whether the data, as opposed to the sizes, can make it fail."""
    is_nonnegative: Callable[[Op], bool] = never
    """Whether its result, an integer scalar, is evidently not negative."""
    has_effects: bool = False
    is_constant: bool = False
    copies_bits: bool = False
    """It does no arithmetic on its operands' elements, although it has no index map."""
    is_unique: bool = False
    """Two equal ops are kept apart, since each is about to be written in place."""
    consumes: bool = False
    """It takes over its operands' references to their memory, so that it can write in it or hand it on."""
    writes: bool = False
    """The result is operand 0 with operand 1 merged in, as the attribute `combine` says."""

    build_regions: Callable[[Builder, Sequence[Value], Attrs, Sequence[Body]], Sequence[Region]] | None = None
    terminators: tuple[str, ...] = ()
    """How each region ends in the text form. The last stands for any further regions."""

    def __post_init__(self) -> None:
        if REGISTRY.setdefault(self.name, self) is not self:
            raise VerifyError(f"there is already an op named '{self.name}'; choose another name")

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *operands: Any, **attrs: Any) -> Value:
        builder: Builder = operands[0].builder
        (result,) = builder.emit(self, operands, attrs)
        return result

    @property
    def has_derivative(self) -> bool:
        return bool(self.vjp or self.jvp)

    def compute(self, op: Op, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Calls `evaluate`. Much of NumPy lacks bf16, so arithmetic on that is done in f32 and rounded."""
        assert self.evaluate
        values = (*op.operands, *op.results)
        if (
            self.locate
            or self.copies_bits
            or all(x.dtype is not bf16 for x in values)
            or any(x.is_list for x in values)
            # `tfc check` holds all floats as f64, to take finite differences.
            or any(x.dtype is bf16 and given.dtype == np.float64 for x, given in zip(op.operands, operands))
        ):
            return self.evaluate(*operands, **attrs)
        found = self.evaluate(*(x.astype(f32.numpy) if x.dtype == bf16.numpy else x for x in operands), **attrs)
        pairs = zip(op.results, found if len(op.results) > 1 else [found])
        rounded = [np.asarray(array).astype(bf16.numpy) if result.dtype is bf16 else array for result, array in pairs]
        return rounded[0] if len(rounded) == 1 else rounded

    def normalise(self, attrs: Attrs) -> Attrs:
        """Checks the attributes, and fills in the defaults."""
        for name in attrs:
            if name not in self.attributes:
                raise VerifyError(f"there is no attribute '{name}'{suggest(name, self.attributes)}")
        normal = {}
        for name, kind in self.attributes.items():
            if name not in attrs and kind.default is REQUIRED:
                raise VerifyError(f"the attribute '{name}' is missing; it is {kind.description}")
            try:
                normal[name] = kind.normalise(attrs[name]) if name in attrs else kind.default
            except TypeError:
                raise VerifyError(f"the attribute '{name}' must be {kind.description}, found {attrs[name]}") from None
        return normal

    def infer(self, op: Op) -> tuple[Sequence[Type], Sequence[Need]]:
        counts = self.arity if isinstance(self.arity, range) else range(self.arity, self.arity + 1)
        if len(op.operands) not in counts:
            wanted = counts[0] if len(op.operands) < counts[0] else counts[-1]
            bound = "" if len(counts) == 1 else "at least " if wanted == counts[0] else "at most "
            raise VerifyError(f"expected {bound}{wanted} operand{'s' * (wanted != 1)}, found {len(op.operands)}")
        typing = Typing(op)
        types = self.rule(typing)
        return [types] if isinstance(types, (TensorType, ListType)) else types, typing.needs


def at_least(count: int) -> range:
    return range(count, 2**31)
