"""Recurrent cells, and the loop that runs one over a sequence. States are [batch, width]."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import (
    Size,
    TensorType,
    Value,
)

Activation = Callable[[Value], Value]
Step = Callable[..., tuple[Sequence[Value], Sequence[Value]]]
"""`step(time, *carries)` gives the next carries, and the rows to keep."""


def split_gates(joined: Value, names: str, width: Size) -> dict[str, Value]:
    """The blocks of the last axis, each under its letter in `names`."""
    return dict(zip(names, tensor.split(joined, joined.rank - 1, [width] * len(names))))


class LstmStep(NamedTuple):
    admit: Value
    cell: Value
    keep: Value
    reveal: Value
    candidate: Value
    squashed: Value
    hidden: Value


def lstm_step(
    gates: Mapping[str, Value],
    cell: Value,
    peepholes: Mapping[str, Value],
    activations: Sequence[Activation] = (tensor.sigmoid, tensor.tanh, tensor.tanh),
    limit: Activation = lambda cell: cell,
    is_coupled: bool = False,
) -> LstmStep:
    """`gates` has the sums for the input "i", forget "f" and output "o" gates, and for the candidate "c".

    The activations are those of the gates, the candidate and the cell. Coupled gates keep what they do not admit.
    """

    def gate(name: str, state: Value) -> Value:
        return activations[0](gates[name] + state * peepholes[name] if peepholes else gates[name])

    admit, candidate = gate("i", cell), activations[1](gates["c"])
    keep = 1 - admit if is_coupled else gate("f", cell)
    cell = limit(candidate * admit + cell * keep)
    reveal, squashed = gate("o", cell), activations[2](cell)
    return LstmStep(admit, cell, keep, reveal, candidate, squashed, squashed * reveal)


def gru_step(
    gates: Mapping[str, Value],
    hidden: Value,
    candidate_sum: Activation,
    activations: Sequence[Activation] = (tensor.sigmoid, tensor.tanh),
) -> list[Value]:
    """The reset gate, the update gate, the candidate and the next state, from the sums for the gates "r" and "u".

    `candidate_sum(reset)` says where the reset gate applies, in which the frameworks differ.
    """
    reset, update = activations[0](gates["r"]), activations[0](gates["u"])
    candidate = activations[1](candidate_sum(reset))
    return [reset, update, candidate, update * (hidden - candidate) + candidate]


def sweep(
    steps: Value,
    length: Size,
    carries: Sequence[Value],
    rows: Sequence[TensorType],
    step: Step,
    backwards: bool = False,
) -> tuple[Sequence[Value], list[Value]]:
    """Runs the first `steps` of `length` times. The rows are stacked, with zeros for unused times."""
    builder, count = steps.builder, len(carries)

    def trip(index: Value, *state: Value) -> list[Value]:
        time = steps - 1 - index if backwards else index
        following, made = step(time, *state[:count])
        return [
            *(tensor.expect_shape(value, first.shape) for value, first in zip(following, carries)),
            *(
                lists.set_(so_far, tensor.expect_shape(row, type.shape), index=time)
                for so_far, row, type in zip(state[count:], made, rows)
            ),
        ]

    last = scf.for_(builder.size(0), steps, [*carries, *(lists.empty(builder, type, length) for type in rows)], trip)
    return last[:count], [lists.stack(made, shape=[length, *type.shape]) for made, type in zip(last[count:], rows)]
