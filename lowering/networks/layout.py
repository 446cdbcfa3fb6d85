"""Keeps the channels last from one convolution to the next.

Convolutions take their channels last, so a channels-first graph has a transpose on each side of each. The pass moves
each transpose forwards, past every op that can as well work on the other order, until it meets its inverse and both
fold away. Those that are left are at the edges of the graph, and those of constants fold as they are built.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tfc.dialects import nn, tensor
from tfc.dialects.core import Attrs, Function, Op, OpDef, Rewriter, Shape, Value
from tfc.lowering.simplify import simplify

Item = TypeVar("Item")

Rule = Callable[[OpDef, Sequence[Value], Attrs], Value | None]
"""Builds an op's result by way of operands with their channels last, or declines."""


def choose_layout(function: Function) -> Function:
    """Moves the transposes between channels-first and channels-last tensors to the edges and into constants."""
    ops = list(function.body.walk())
    has_windows = any(op.definition in (nn.conv, tensor.unwindow) for op in ops)
    if not has_windows or not any(op.definition is tensor.transpose and _is_held_last(op.result) for op in ops):
        return function
    return simplify(_Sinker().function(function))


class _Sinker(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        operands, rule = self.operands(op), _rule_of(op.definition)
        if rule and any(map(_is_held_last, operands)) and (result := rule(op.definition, operands, self.attrs(op))):
            return [result]
        return self.copy(op)


def _is_held_last(x: Value) -> bool:
    """Whether it is the channels-first view of a tensor with its channels last."""
    made = x.made_by(tensor.transpose)
    return made is not None and x.rank > 2 and [*made.attrs["axes"]] == [0, x.rank - 1, *range(1, x.rank - 1)]


def _reordered(items: Sequence[Item]) -> list[Item]:
    return [*items[:1], *items[2:], *items[1:2]]


def _new_axis(axis: int, rank: int) -> int:
    return _reordered(range(rank)).index(axis)


def _last(x: Value, rank: int) -> Value:
    """`x` with its channels last, as it broadcasts against a tensor of that rank."""
    if not x.rank:
        return x
    if made := x.made_by(tensor.broadcast):
        return tensor.broadcast_to(_last(made.operands[0], rank), _reordered(_ranked(x.shape, rank)))
    return tensor.transpose(tensor.reshape(x, shape=_ranked(x.shape, rank)), axes=_reordered(range(rank)))


def _ranked(shape: Shape, rank: int) -> Shape:
    return (*[1] * (rank - len(shape)), *shape)


def _first(x: Value) -> Value:
    return tensor.move_axis(x, x.rank - 1, 1) if x.rank > 2 else x


def _same_rank(definition: OpDef, operands: Sequence[Value], attrs: Attrs) -> Value | None:
    """For an op whose result has its operands' axes. Its attributes name axes, or have an item for each."""
    rank = max(x.rank for x in operands)
    if any(x.rank < rank and _is_held_last(x) for x in operands):
        return None
    changes: dict[str, Any] = {
        name: change(attrs[name], rank) for name, change in SAME_RANK.get(definition, {}).items()
    }
    return _first(definition(*(_last(x, rank) for x in operands), **{**attrs, **changes}))


def _reduction(definition: OpDef, operands: Sequence[Value], attrs: Attrs) -> Value:
    (x,), axes = operands, attrs["axes"]
    reduced = definition(_last(x, x.rank), axes=_new_axes(axes, x.rank))
    kept = [axis for axis in _reordered(range(x.rank)) if axis not in axes]
    return tensor.transpose(reduced, axes=[*map(kept.index, sorted(kept))])


def _reshape(definition: OpDef, operands: Sequence[Value], attrs: Attrs) -> Value | None:
    """One that only regroups the axes of space."""
    (x,), shape = operands, attrs["shape"]
    return _first(tensor.reshape(_last(x, x.rank), shape=_reordered(shape))) if shape[:2] == x.shape[:2] else None


def _gather(definition: OpDef, operands: Sequence[Value], attrs: Attrs) -> Value | None:
    x, indices = operands
    if attrs["batch"] or indices.rank != 1:
        return None
    return _first(tensor.gather(_last(x, x.rank), indices, axis=_new_axis(attrs["axis"], x.rank)))


def _new_axes(axes: Sequence[int], rank: int) -> list[int]:
    return sorted(_new_axis(axis, rank) for axis in axes)


def _per_axis(items: Sequence[Any], rank: int) -> list[Any]:
    return _reordered(items)


def _broadcast(definition: OpDef, operands: Sequence[Value], attrs: Attrs) -> Value | None:
    return _same_rank(definition, operands, attrs) if len(attrs["shape"]) == operands[0].rank else None


SAME_RANK: dict[OpDef, dict[str, Callable[[Any, int], Any]]] = {
    nn.log_softmax: {"axes": _new_axes},
    nn.softmax: {"axes": _new_axes},
    tensor.broadcast: {"shape": _per_axis},
    tensor.concat: {"axis": _new_axis},
    tensor.expect: {"axis": _new_axis},
    tensor.slice: {"starts": _per_axis, "sizes": _per_axis, "steps": _per_axis},
    tensor.update: {"starts": _per_axis, "steps": _per_axis},
}
"""How the attributes of each such op change."""

RULES: dict[OpDef, Rule] = {
    **dict.fromkeys(SAME_RANK, _same_rank),
    tensor.broadcast: _broadcast,
    tensor.gather: _gather,
    tensor.reshape: _reshape,
}


def _rule_of(definition: OpDef) -> Rule | None:
    if isinstance(definition, tensor.Elementwise):
        return _same_rank
    return _reduction if isinstance(definition, tensor.Reduction) else RULES.get(definition)
