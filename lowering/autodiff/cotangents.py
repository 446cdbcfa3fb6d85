"""Sums the contributions to each value's cotangent.

The cotangent of a partial read is a write into zeros. It is held back as a *patch* and made on the running sum
instead, so that reading a row costs that row and not the whole tensor.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Op, Size, Type, Value


@dataclass
class Sum:
    """`dense`, if there is one, plus each of `patches`. A patch may see the value under another shape."""

    dense: Value | None = None
    patches: list[Op] = field(default_factory=list)

    def add(self, term: Value) -> None:
        if term.op and _is_patch(term.op):
            self.patches.append(term.op)
        else:
            self.dense = term if self.dense is None else _plus(self.dense, term)

    def is_sparse(self, type: Type) -> bool:
        """Whether it is only patches, once those that tile the value have been joined."""
        if joined := _joined(self.patches, type):
            self.dense, self.patches = joined if self.dense is None else self.dense + joined, []
        return self.dense is None

    def total(self, type: Type) -> Value:
        """The sum, which must have a term."""
        total = lists.zero(self.patches[0].result.builder, type) if self.is_sparse(type) else self.dense
        assert total
        cleared = total.made_by(tensor.update)
        for patch in sorted(self.patches, key=lambda patch: not (cleared and _clears(cleared, patch))):
            total = _patched(total, patch)
        return total


def _is_patch(op: Op) -> bool:
    if op.definition is lists.set_:
        return op.operands[0].made_by(lists.empty_op) is not None
    if not op.definition.writes or op.attrs["combine"] != "add":
        return False
    spread = op.operands[0].made_by(tensor.broadcast)
    return tensor.is_zero(spread.operands[0] if spread else op.operands[0])


def _patched(total: Value, patch: Op) -> Value:
    if total.is_list:
        return _add_at(total, patch.operands[1], patch.attrs["index"])
    seen = tensor.reshape(total, shape=patch.result.shape)
    if (cleared := seen.made_by(tensor.update)) and _clears(cleared, patch):
        return tensor.reshape(tensor.update(cleared.operands[0], patch.operands[1], **cleared.attrs), shape=total.shape)
    return tensor.reshape(patch.definition(seen, *patch.operands[1:], **patch.attrs), shape=total.shape)


def _clears(write: Op, patch: Op) -> bool:
    """Whether the write has just put zeros where the patch adds, as the reverse of `x[i] = f(x[i])` does."""
    if patch.definition is not tensor.update:
        return False
    is_same_part = {**patch.attrs, "combine": "set"} == write.attrs and patch.operands[1].shape == write.operands[
        1
    ].shape
    return is_same_part and tensor.is_zero(write.operands[1])


def _plus(first: Value, second: Value) -> Value:
    if not first.is_list:
        return second + tensor.expect_shape(first, second.shape) if first.shape != second.shape else first + second

    def add_slot(at: Value, total: Value) -> list[Value]:
        def added() -> list[Value]:
            return [_add_at(total, lists.get(second, index=at), at)]

        return list(scf.if_(lists.has(second, index=at), added, lambda: [total]))

    return scf.for_(first.builder.size(0), lists.length(second), [first], add_slot)[0]


def _add_at(total: Value, element: Value, index: Size | Value) -> Value:
    def added() -> list[Value]:
        return [_plus(lists.get(total, index=index), element)]

    if not total.made_by(lists.empty_op):
        (element,) = scf.if_(lists.has(total, index=index), added, lambda: [element])
    return lists.set_(total, element, index=index)


def _joined(patches: list[Op], type: Type) -> Value | None:
    """Slices that tile a tensor along one axis, as one concatenation."""
    shape = type.leaf.shape
    if not all(p.definition is tensor.update and p.result.type == type and not p.needs for p in patches):
        return None
    axes = {axis for patch in patches for axis, size in enumerate(patch.operands[1].shape) if size != shape[axis]}
    if len(axes) != 1 or any(set(patch.attrs["steps"]) - {1} for patch in patches):
        return None
    (axis,) = axes
    parts: dict[Size, Value] = {}
    for patch in patches:
        start, part = patch.attrs["starts"][axis], patch.operands[1]
        if start in parts and parts[start].shape != part.shape:
            return None
        parts[start] = parts[start] + part if start in parts else part
    end: Size = 0
    ordered = []
    while end in parts:
        ordered.append(parts.pop(end))
        end += ordered[-1].shape[axis]
    return tensor.concat(*ordered, axis=axis) if not parts and end == shape[axis] else None
