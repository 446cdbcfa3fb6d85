"""Sums of products: the primitive `contract`, and `matmul` on top of it."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator

import numpy as np

from tfc.dialects.core import Array, Link, Op, OpDef, TensorType, Typing, Value, bool_, linear_in
from tfc.dialects.core.attributes import TEXT
from tfc.dialects.tensor import lanes, layout


def labels(spec: str) -> list[str]:
    """The axis labels of the two operands and of the result."""
    return re.split(",|->", spec)


def _contract_rule(typing: Typing) -> TensorType:
    spec = typing.attrs["spec"]
    typing.require(re.fullmatch("[a-zA-Z]*,[a-zA-Z]*->[a-zA-Z]*", spec), f'"{spec}" must be like "ij,jk->ik"')
    left, right, result = words = labels(spec)
    typing.same_dtype(0, 1)
    typing.require(typing.tensor(0).dtype is not bool_, "the operands must hold numbers")
    typing.require([len(left), len(right)] == [typing.tensor(side).rank for side in (0, 1)], f'ranks must fit "{spec}"')
    sizes = {}
    for label in dict.fromkeys(left + right + result):
        counts = [word.count(label) for word in words]
        typing.require(max(counts) == 1 < sum(counts), f'"{label}" must be once each in two or three parts of "{spec}"')
        sizes[label] = typing.agree([(side, words[side].index(label)) for side in (0, 1) if counts[side]])
    return typing.tensor(0).with_shape(tuple(sizes[label] for label in result))


def _contract(x: Array, y: Array, spec: str) -> Array:
    wide = np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype
    return np.asarray(np.einsum(spec, x.astype(wide), y.astype(wide), optimize=True)).astype(x.dtype)


def _fold_contract(op: Op) -> Value | None:
    """A tensor times a scalar, as in a dot product's gradient, fuses better as an elementwise op."""
    left, right, result = labels(op.attrs["spec"])
    return op.operands[0] * op.operands[1] if "" in (left, right) and left + right == result else None


def _contract_vjp(op: Op, cotangent: Value, position: int) -> Value:
    left, right, result = labels(op.attrs["spec"])
    if position:
        return contract(op.operands[0], cotangent, spec=f"{left},{result}->{right}")
    return contract(cotangent, op.operands[1], spec=f"{result},{right}->{left}")


def _contract_links(op: Op) -> Iterator[Link]:
    words = labels(op.attrs["spec"])
    for label in dict.fromkeys("".join(words)):
        found = [(value, word.find(label)) for value, word in zip((*op.operands, op.result), words)]
        if op.operands[0] is not op.operands[1] or found[0] == found[1]:
            yield Link([place for place in found if place[1] >= 0], is_summed=label not in words[2])


contract = OpDef(
    "tensor.contract",
    'a sum of products of two tensors, written as for einsum: `spec = "ij,jk->ik"`',
    _contract_rule,
    2,
    {"spec": TEXT},
    evaluate=_contract,
    vjp=_contract_vjp,
    fold=_fold_contract,
    linear=linear_in([0], [1]),
    batch=lanes.contract,
    links=_contract_links,
)


def _matmul_rule(typing: Typing) -> TensorType:
    left, right = types = typing.tensor(0), typing.tensor(1)
    typing.same_dtype(0, 1)
    typing.require(
        left.rank and right.rank and left.dtype is not bool_, "the operands must be vectors or matrices of numbers"
    )
    typing.agree([(0, left.rank - 1), (1, max(right.rank - 2, 0))])
    batch = []
    for back in range(max(left.rank, right.rank), 2, -1):
        places = [(side, t.rank - back) for side, t in enumerate(types) if t.rank >= back and t.shape[-back] != 1]
        batch.append(typing.agree(places) if places else 1)
    return left.with_shape((*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.rank > 1 else ())))


def _expand_matmul(x: Value, y: Value) -> Value:
    batch = string.ascii_uppercase[: max(x.rank, y.rank, 2) - 2]
    rows, columns = "i" * (x.rank > 1), "j" * (y.rank > 1)
    words = [batch[len(batch) + 2 - side.rank :] + tail for side, tail in ((x, rows + "k"), (y, "k" + columns))]
    sizes = [dict(zip(word, side.shape)) for word, side in zip(words, (x, y))]
    sides = []
    for side, own, other in zip((x, y), sizes, reversed(sizes)):
        stretched = [label for label in own if label in batch and own[label] == 1 != other.get(label, 1)]
        kept = {label: size for label, size in own.items() if label not in stretched}
        sides.append(("".join(kept), layout.reshape(side, shape=kept.values())))
    (left, x), (right, y) = sides
    return contract(x, y, spec=f"{left},{right}->{batch}{rows}{columns}")


matmul = OpDef("tensor.matmul", "the matrix product, as NumPy's `@`", _matmul_rule, 2, expand=_expand_matmul)
