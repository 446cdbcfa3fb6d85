"""`RNN`, `GRU` and `LSTM`. The input's product is taken for all times at once, and a loop does the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tfc.dialects import linalg, nn, quant, tensor
from tfc.dialects.core import Value, i64
from tfc.frontends.onnx.nodes import Node, converts
from tfc.frontends.onnx.ops.arithmetic import ACTIVATIONS

Activation = Callable[[Value], Value]
Cell = Callable[..., Sequence[Value]]
"""`cell(sums, *states)` gives the next states, the hidden one first, from the input's share of the gates' sums."""

DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# The activations that take an alpha, and perhaps a beta, with the defaults.
PARAMETERS = {
    "Affine": (1.0, 0.0),
    "Elu": (1.0,),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    "ScaledTanh": (1.0, 1.0),
    "ThresholdedRelu": (1.0,),
}


def _activations(node: Node, directions: int) -> Iterator[Activation]:
    """Each takes its parameters from the front of the node's lists."""
    parameters = [iter(node.attr(f"activation_{name}", ())) for name in ("alpha", "beta")]
    known = {name.lower(): name for name in ACTIVATIONS}

    def activation(given: str) -> Activation:
        if (name := known.get(given.lower())) is None:
            node.refuse(f"the activation {given!r} is not supported")
        alpha, beta, *_ = [*map(next, parameters, PARAMETERS.get(name, ())), 0.0, 0.0]
        return lambda x: ACTIVATIONS[name](x, alpha, beta)

    return map(activation, node.attr("activations") or DEFAULT_ACTIVATIONS[node.op] * directions)


def _operand(node: Node, x: Value) -> Value:
    """ONNX Runtime's quantised LSTM rounds what it multiplies to 8 bits."""
    if not node.attr("rounds_operands"):
        return x
    scale, zero = quant.covering_range(x)
    return quant.dequantize(quant.quantize(x, scale, zero), scale, zero)


@dataclass(frozen=True)
class _Direction:
    """The parameters of one direction. `recurrence` is [width, gates * width]."""

    node: Node
    recurrence: Value
    input_bias: Value
    hidden_bias: Value
    peepholes: Value | None
    activations: Sequence[Activation]

    def clipping(self, activation: Activation) -> Activation:
        limit = self.node.attr("clip")
        return activation if limit is None else lambda x: activation(tensor.clamp(x, -limit, limit))

    def rnn(self) -> tuple[Value, Cell]:
        """The bias to add to the input's product, and the cell."""
        activation = self.clipping(self.activations[0])
        return self.input_bias + self.hidden_bias, lambda sums, hidden: [activation(sums + hidden @ self.recurrence)]

    def lstm(self) -> tuple[Value, Cell]:
        width, is_coupled = self.recurrence.shape[0], bool(self.node.attr("input_forget"))
        peepholes = nn.split_gates(self.peepholes, "iof", width) if self.peepholes else {}
        activations = [*map(self.clipping, self.activations[:2]), self.activations[2]]

        def cell(sums: Value, hidden: Value, state: Value) -> list[Value]:
            gates = nn.split_gates(sums + _operand(self.node, hidden) @ self.recurrence, "iofc", width)
            step = nn.lstm_step(gates, state, peepholes, activations, is_coupled=is_coupled)
            return [step.hidden, step.cell]

        return self.input_bias + self.hidden_bias, cell

    def gru(self) -> tuple[Value, Cell]:
        width, activations = self.recurrence.shape[0], [*map(self.clipping, self.activations)]
        w_gates, w_candidate = tensor.split(self.recurrence, 1, [2 * width, width])

        def reset_after_product(sums: Value, hidden: Value) -> list[Value]:
            own, fed = (nn.split_gates(x, "urc", width) for x in (hidden @ self.recurrence + self.hidden_bias, sums))
            gates = {name: fed[name] + own[name] for name in "ur"}
            return nn.gru_step(gates, hidden, lambda reset: fed["c"] + reset * own["c"], activations)[-1:]

        def reset_before_product(sums: Value, hidden: Value) -> list[Value]:
            gates, candidate = tensor.split(sums, 1, [2 * width, width])
            named = nn.split_gates(gates + hidden @ w_gates, "ur", width)
            return nn.gru_step(named, hidden, lambda reset: candidate + (reset * hidden) @ w_candidate, activations)[
                -1:
            ]

        if self.node.attr("linear_before_reset"):
            return self.input_bias, reset_after_product
        return self.input_bias + self.hidden_bias, reset_before_product


CELLS = {"RNN": _Direction.rnn, "GRU": _Direction.gru, "LSTM": _Direction.lstm}


def _run(cell: Cell, sums: Value, states: Sequence[Value], lengths: Value | None, backwards: bool) -> list[Value]:
    """The hidden state at each time, then the last states. Past its end a sequence gives zeros and keeps its state."""

    def step(time: Value, *old: Value) -> tuple[Sequence[Value], Sequence[Value]]:
        new = cell(tensor.row(sums, time), *old)
        if lengths is None:
            return new, new[:1]
        is_live = tensor.expand_dims(time < lengths, 1)
        return [tensor.select(is_live, *pair) for pair in zip(new, old)], [tensor.select(is_live, new[0], 0)]

    builder, times = sums.builder, sums.shape[0]
    if times == 1:
        last, (row,) = step(builder.size(0), *states)
        hiddens = tensor.expand_dims(row, 0)
    else:
        last, (hiddens,) = nn.sweep(builder.size(times), times, states, [states[0].type.leaf], step, backwards)
    if lengths:  # As in ONNX Runtime, an empty sequence ends in zeros.
        last = [tensor.select(tensor.expand_dims(lengths > 0, 1), state, 0) for state in last]
    return [hiddens, *last]


@converts(*CELLS, widens=True)
def _recurrent_layer(
    node: Node,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value]:
    def time_first(x: Value) -> Value:
        return tensor.move_axis(x, 1, 0) if node.attr("layout") else x

    node.require_rank(x, 3)
    builder, x, directions = node.builder, time_first(x), DIRECTIONS[node.option("direction", *DIRECTIONS)]
    (times, batch, _), (_, gated, width) = x.shape, recurrence.shape
    shape, activations = [len(directions), batch, width], _activations(node, len(directions))
    initial = [
        tensor.expect_shape(time_first(state), shape) if state else tensor.full(builder, shape, 0, x.dtype)
        for state in ([hidden, cell] if node.op == "LSTM" else [hidden])
    ]
    if lengths:
        lengths = tensor.expect_shape(tensor.cast(lengths, dtype=i64), [batch])
        tensor.assert_(
            tensor.all_((lengths >= 0) & (lengths <= times)), "a sequence's length must be from 0 to {}", times
        )
    biases, results = bias or tensor.full(builder, [len(directions), 2 * gated], 0, x.dtype), []
    for at, backwards in enumerate(directions):
        input_bias, hidden_bias = tensor.split(tensor.row(biases, at), 0, [gated, gated])
        own = [next(activations) for _ in DEFAULT_ACTIVATIONS[node.op]]
        matrix, peeps = linalg.transposed(tensor.row(recurrence, at)), peepholes and tensor.row(peepholes, at)
        offset, step = CELLS[node.op](_Direction(node, matrix, input_bias, hidden_bias, peeps, own))
        sums = _operand(node, x) @ linalg.transposed(tensor.row(weights, at)) + offset
        results.append(_run(step, sums, [tensor.row(state, at) for state in initial], lengths, backwards))
    hiddens, *last = zip(*results)
    stacked = tensor.stack(hiddens, 1)
    return [
        tensor.move_axis(stacked, 2, 0) if node.attr("layout") else stacked,
        *(time_first(tensor.stack(states)) for states in last),
    ]
