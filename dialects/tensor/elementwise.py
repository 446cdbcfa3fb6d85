"""The machinery of elementwise ops: one type rule with NumPy's broadcasting, and one way to define them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tfc.dialects.core import Array, Batching, DType, Link, Op, OpDef, Operand, Shape, TensorType, Typing, Value, bool_
from tfc.dialects.tensor import lanes

FLOAT, INTEGER, NUMBER, BITS, ANY = "f", "iu", "fiu", "iub", "fiub"
COMPLEX = "c"
"""None of the others includes it: an op that takes complex numbers adds it to its kinds."""
_KIND_NAMES = {
    FLOAT: "floats",
    INTEGER: "integers",
    NUMBER: "real numbers",
    BITS: "integers or bools",
    ANY: "real numbers or bools",
    COMPLEX: "complex numbers",
    FLOAT + COMPLEX: "floats or complex numbers",
}


def _links(op: Op) -> Iterator[Link]:
    for back in range(1, op.result.rank + 1):
        sharing = [value for value in (*op.operands, op.result) if value.rank >= back and value.shape[-back] != 1]
        yield Link([(value, value.rank - back) for value in sharing])


@dataclass(eq=False, repr=False)
class Elementwise(OpDef):
    """An op whose result at each index depends on its operands at that index alone."""

    batch: Callable[[Batching], Value | Sequence[Value] | None] | None = lanes.elementwise
    links: Callable[[Op], Iterable[Link]] = _links
    kinds: str = ANY
    """The NumPy kinds of element type that it takes."""
    partials: Sequence[Callable[..., Operand] | None] = ()
    """For each operand, `partial(*operands, result)` is the derivative, or None where that is zero."""
    cost: int = 1
    """Roughly how many vector instructions it takes."""
    conditions: int = 0
    """How many leading operands are bools whatever the type of the rest."""
    is_stepwise: bool = False
    """It is constant between jumps."""
    has_kinks: bool = False
    """Its slope jumps where an operand starts or ceases to be the result."""

    def __call__(self, *operands: Any, **attrs: Any) -> Value:
        typed = [operand for operand in operands[self.conditions :] if isinstance(operand, Value)]
        builder = (typed or operands)[0].builder
        dtype = typed[0].dtype if typed else None
        values = [item if isinstance(item, Value) else builder.constant(item, dtype) for item in operands]
        return builder.emit(self, values, attrs)[0]


def broadcast_shape(typing: Typing) -> Shape:
    shapes = [typing.tensor(index).shape for index in range(len(typing.operands))]
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    sizes = []
    for back in range(max(map(len, shapes)), 0, -1):
        places = [
            (at, len(shape) - back) for at, shape in enumerate(shapes) if len(shape) >= back and shape[-back] != 1
        ]
        sizes.append(typing.agree(places) if places else 1)
    return tuple(sizes)


def _rule(kinds: str, result: DType | None, is_real: bool, typing: Typing) -> TensorType:
    typing.same_dtype(*range(len(typing.operands)))
    dtype = typing.tensor(0).dtype
    typing.require(dtype.kind in kinds, f"operands must be {_KIND_NAMES.get(kinds, 'numbers')}")
    return TensorType(result or (dtype.real if is_real else dtype), broadcast_shape(typing))


def define(
    name: str,
    summary: str,
    kinds: str,
    evaluate: Callable[..., Any],
    *partials: Callable[..., Operand] | None,
    compares: bool = False,
    is_real: bool = False,
    **more: Any,
) -> Elementwise:
    """An op with one operand for each of `partials`, all of one element type. With `is_real`, no result is complex."""
    rule = partial(_rule, kinds, bool_ if compares else None, is_real)
    return Elementwise(
        f"tensor.{name}", summary, rule, len(partials), evaluate=evaluate, kinds=kinds, partials=partials, **more
    )


def uniform(value: Value) -> Array | None:
    """The one number that fills `value`, if it is evident."""
    while value.op and value.op.definition.locate and not value.op.definition.writes and not value.op.can_fail:
        value = value.op.operands[0]
    array = value.constant
    if array is None or not array.size:
        return None
    first = array[(0,) * array.ndim + (...,)]
    if (
        first.tobytes() != array[(-1,) * array.ndim + (...,)].tobytes()
        or array.tobytes() != first.tobytes() * array.size
    ):
        return None
    return first


def is_zero(value: Value) -> bool:
    return not value.is_list and (number := uniform(value)) is not None and bool(number == 0)
