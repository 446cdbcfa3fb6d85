"""Values, ops, regions, functions and modules. A `Builder` makes them; passes build new ones and change none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from tfc.dialects.core.diagnostics import NOWHERE, CompileError, Location, VerifyError, suggest
from tfc.dialects.core.sizes import UNKNOWN, Poly, Shape, Size, Symbol, symbols, typical
from tfc.dialects.core.types import Array, DType, ListType, TensorType, Type

if TYPE_CHECKING:
    from tfc.dialects.core.builder import Builder
    from tfc.dialects.core.definition import Need, OpDef

Attrs: TypeAlias = Mapping[str, Any]
Operand: TypeAlias = "Value | Poly | float"
"""What elementwise ops accept: numbers and sizes take the element type of the values beside them."""

REGISTRY: dict[str, OpDef] = {}


class Basics:
    """The ops that the core itself builds. It defines none: the dialect of arithmetic fills these in."""

    constant: ClassVar[OpDef]
    """Makes a value of an array."""
    size: ClassVar[OpDef]
    """Makes an i64 scalar of a size."""
    cast: ClassVar[OpDef]
    expect: ClassVar[OpDef]
    """Checks a size at run time."""
    operators: ClassVar[dict[str, OpDef]] = {}
    """What Python's operators on values build, by their signs."""


def _operator(sign: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(value: Value, other: Operand) -> Value:
        return Basics.operators[sign](other, value) if swapped else Basics.operators[sign](value, other)

    return apply


class Value:
    """An SSA value: an op's result or a region's argument. Operators build ops at its builder's current place."""

    __slots__ = ("elements", "name", "op", "region", "type")
    __array_ufunc__ = None

    def __init__(self, type: Type, region: Region, op: Op | None = None, name: str = "") -> None:
        if isinstance(type, TensorType) and UNKNOWN in type.shape:
            sizes = (Symbol(self, axis).size if size == UNKNOWN else size for axis, size in enumerate(type.shape))
            type = type.with_shape(tuple(sizes))
        self.type = type
        self.region = region
        self.op = op
        self.name = name
        # The elements of a small integer tensor, as sizes. This is how shape arithmetic folds to symbols.
        # They lead back to values, and the garbage collector never finds a cycle that goes through a NumPy array.
        self.elements: tuple[Size, ...] | None = None

    def __repr__(self) -> str:
        return f"<%{self.name or (self.op.name if self.op else 'argument')}: {self.type}>"

    @property
    def builder(self) -> Builder:
        return self.region.builder

    @property
    def is_list(self) -> bool:
        return isinstance(self.type, ListType)

    @property
    def dtype(self) -> DType:
        return self.type.leaf.dtype

    @property
    def shape(self) -> Shape:
        return self.type.leaf.shape

    @property
    def rank(self) -> int:
        return len(self.type.leaf.shape)

    @property
    def constant(self) -> Array | None:
        """The value itself, if it is a constant."""
        return self.op.attrs["value"] if self.op and self.op.definition.is_constant else None

    @property
    def content(self) -> Array | None:
        """A new array of the `elements`, in the value's shape."""
        return None if self.elements is None else np.array(self.elements, object).reshape([*map(typical, self.shape)])

    @property
    def location(self) -> Location:
        return self.op.location if self.op else self.region.location

    def made_by(self, definition: OpDef) -> Op | None:
        return self.op if self.op and self.op.definition is definition else None

    def bound_symbols(self) -> list[Symbol]:
        """The symbols that take their meaning from this value's shape."""
        found = (symbol for size in self.shape if size != UNKNOWN for symbol in symbols(size))
        return [symbol for symbol in dict.fromkeys(found) if symbol.value is self]

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __floordiv__, __mod__ = _operator("//"), _operator("%")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __matmul__ = _operator("@")

    def __neg__(self) -> Value:
        return Basics.operators["-x"](self)

    def __invert__(self) -> Value:
        return Basics.operators["~x"](self)


class Op:
    """One operation. Sizes among its attributes use the values that bind their symbols, as operands are used."""

    __slots__ = (
        "_binders",
        "_inputs",
        "attrs",
        "definition",
        "has_effects",
        "location",
        "needs",
        "operands",
        "regions",
        "results",
    )

    def __init__(
        self,
        definition: OpDef,
        operands: Sequence[Value],
        attrs: Attrs,
        regions: Sequence[Region] = (),
        location: Location = NOWHERE,
    ) -> None:
        self.definition = definition
        self.operands = tuple(operands)
        self.attrs = attrs
        self.regions = tuple(regions)
        self.location = location
        self.results: tuple[Value, ...] = ()
        self.needs: Sequence[Need] = ()
        self.has_effects: bool = definition.has_effects or any(op.has_effects for inner in regions for op in inner.ops)
        self._inputs: tuple[Value, ...] | None = None
        self._binders: list[Value] | None = None

    def __repr__(self) -> str:
        return f"<{self.name} {list(self.operands)} -> {list(self.results)}>"

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def blame(self) -> str:
        """The name that its failures are reported under."""
        return self.definition.blame(self) or self.name

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def can_fail(self) -> bool:
        """Whether running it where the program would not have could raise an error, or never end."""
        return (
            bool(self.needs)
            or self.definition.can_fail(self)
            or any(op.can_fail for region in self.regions for op in region.ops)
        )

    def use(self, values: Mapping[Value, Value]) -> None:
        """Swaps operands for others of the same types. Only for a front end, in a region that it is still building."""
        self.operands = tuple(values.get(operand, operand) for operand in self.operands)
        self._inputs = None

    def size_inputs(self) -> list[Value]:
        """The values that bind the symbols in its attributes."""
        if self._binders is None:
            sizes = sizes_in(tuple(self.attrs.values())) if self.attrs else ()
            self._binders = [symbol.value for size in sizes for symbol in symbols(size)]
        return self._binders

    @property
    def inputs(self) -> tuple[Value, ...]:
        """Everything it uses from outside: operands, the binders of its sizes, and what its regions capture."""
        if self._inputs is None:
            used = [*self.operands, *self.size_inputs()]
            for region in self.regions:
                used += region.captures()
            self._inputs = tuple(dict.fromkeys(used))
        return self._inputs


def sizes_in(attribute: object) -> Iterator[Poly]:
    if isinstance(attribute, Poly):
        if attribute != UNKNOWN:
            yield attribute
    elif isinstance(attribute, tuple):
        for item in attribute:
            if type(item) is not int:
                yield from sizes_in(item)
    elif isinstance(attribute, (TensorType, ListType)):
        yield from sizes_in(attribute.leaf.shape)


class Region:
    """A straight run of ops. It sees the values of the regions around it, and hands back `results`."""

    __slots__ = ("arguments", "builder", "depth", "end", "location", "ops", "results")

    def __init__(self, builder: Builder, depth: int, location: Location) -> None:
        self.builder = builder
        self.depth = depth
        self.location = location
        self.end = location
        self.arguments: list[Value] = []
        self.ops: list[Op] = []
        self.results: list[Value] = []

    def captures(self) -> list[Value]:
        used = [*(value for op in self.ops for value in op.inputs), *self.results]
        return [value for value in dict.fromkeys(used) if value.region is not self]

    def walk(self) -> Iterator[Op]:
        """Every op, nested ones too, each before those inside it."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(frozen=True, eq=False)
class Function:
    """Callers know the arguments and results by `argument_names` and `result_names`, which may be any text."""

    name: str
    body: Region
    argument_names: tuple[str, ...]
    result_names: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.result_names) != len(self.body.results):
            message = f"@{self.name} declares {len(self.result_names)} results but returns {len(self.body.results)}"
            raise VerifyError(message, self.body.end)


@dataclass(eq=False, repr=False)
class Module:
    """Functions, callees before their callers, and the initial values of the variables that they share."""

    functions: dict[str, Function]
    variables: dict[str, Array] = field(default_factory=dict)
    unused_inputs: tuple[str, ...] = ()
    """Inputs of the source model that are no arguments. A caller may still give them by name."""

    # The text form lives in a layer above this one, and installs itself here.
    printer: ClassVar[Callable[[Module], str]]
    parser: ClassVar[Callable[[str], Module]]

    def entry(self, name: str | None = None) -> Function:
        """The named function; by default `@main`, or the only one."""
        if name is None and len(self.functions) == 1:
            return next(iter(self.functions.values()))
        name = "main" if name is None else name.removeprefix("@")
        if name not in self.functions:
            hint = suggest(name, self.functions) or f"; choose an entry among: {', '.join(self.functions)}"
            raise CompileError(f"the module has no function @{name}{hint}")
        return self.functions[name]

    def __str__(self) -> str:
        return Module.printer(self)

    def __repr__(self) -> str:
        return f"<tfc.Module {', '.join(map(_describe, self.functions.values()))}>"

    def __reduce__(self) -> tuple[Callable[[str], Module], tuple[str]]:
        return Module.parser, (str(self),)


def _describe(function: Function) -> str:
    def listed(names: Sequence[str], values: Sequence[Value]) -> str:
        return ", ".join(f"{name}: {value.type}" for name, value in zip(names, values))

    arguments = listed(function.argument_names, function.body.arguments)
    return f"@{function.name}({arguments}) -> ({listed(function.result_names, function.body.results)})"


def map_attribute(attribute: Any, change: Callable[[Size], Any]) -> Any:
    """The attribute with `change` applied to each symbolic size in it."""
    if isinstance(attribute, Poly):
        return attribute if attribute == UNKNOWN else change(attribute)
    if isinstance(attribute, tuple):
        return tuple([item if type(item) is int else map_attribute(item, change) for item in attribute])
    if isinstance(attribute, (TensorType, ListType)):
        return attribute.with_shape(map_attribute(attribute.leaf.shape, change))
    return attribute
