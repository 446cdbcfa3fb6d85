"""The fused LSTM and GRU cells, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import Size, TensorType, Value, i64
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts

LSTM_OUTPUTS = ("i", "cs", "f", "o", "ci", "co", "h")
PEEPHOLE_GRADIENTS = ("wci_grad", "wcf_grad", "wco_grad")
BLOCK_GRADIENTS = ("x_grad", "cs_prev_grad", "h_prev_grad", "w_grad", *PEEPHOLE_GRADIENTS, "b_grad")


class _Form(NamedTuple):
    """How a version of the LSTM ops orders its gates, and the defaults of its attributes."""

    gate_order: str
    forget_bias: float
    cell_clip: float


V1, V2 = _Form("icfo", 1.0, 3.0), _Form("ifco", 0.0, 0.0)


def _beside(*parts: Value) -> Value:
    return tensor.concat(*parts, axis=parts[0].rank - 1)


def _lstm_step(node: Node, x: Value, cell: Value, hidden: Value, weights: Sequence[Value], form: _Form) -> list[Value]:
    w, peep_input, peep_forget, peep_output, bias = weights
    forget_bias, clip = node.attr("forget_bias", form.forget_bias), node.attr("cell_clip", form.cell_clip)
    gates = nn.split_gates(_beside(x, hidden) @ w + bias, form.gate_order, cell.shape[1])
    gates["f"] += forget_bias
    peepholes = {"i": peep_input, "f": peep_forget, "o": peep_output} if node.attr("use_peephole", False) else {}

    def limit(cell: Value) -> Value:
        return ad.with_slope_of(cell, tensor.clamp(cell, -clip, clip)) if clip > 0 else cell

    return list(nn.lstm_step(gates, cell, peepholes, limit=limit))


def _lstm_step_back(
    node: Node,
    old_cell: Value,
    peepholes: Sequence[Value],
    saved: Sequence[Value],
    d_cell: Value,
    d_hidden: Value,
    form: _Form,
) -> list[Value]:
    """The cotangents of the old cell and of the gates, and then of the peepholes."""
    admit, cell, keep, reveal, candidate, squashed = saved
    peeps = node.attr("use_peephole", False)
    d_gates = {"o": reveal * (1 - reveal) * d_hidden * squashed}
    d_cell = (1 - squashed * squashed) * d_hidden * reveal + d_cell
    if peeps:
        d_cell = d_cell + d_gates["o"] * peepholes[2]
    d_gates["c"] = (1 - candidate * candidate) * d_cell * admit
    d_gates["f"] = keep * (1 - keep) * d_cell * old_cell
    d_gates["i"] = admit * (1 - admit) * d_cell * candidate
    d_old, d_peepholes = d_cell * keep, list(map(tensor.zeros_like, peepholes))
    if peeps:
        d_old = d_old + d_gates["i"] * peepholes[0] + d_gates["f"] * peepholes[1]
        states = {"i": old_cell, "f": old_cell, "o": cell}
        d_peepholes = [tensor.reduce_sum(d_gates[name] * state, axes=[0]) for name, state in states.items()]
    return [d_old, _beside(*(d_gates[name] for name in form.gate_order)), *d_peepholes]


@converts("LSTMBlockCell", outputs=LSTM_OUTPUTS)
def _lstm_cell(node: Node) -> list[Value]:
    return _lstm_step(node, ranked(node, 0, 2), ranked(node, 1, 2), ranked(node, 2, 2), node.inputs[3:], V1)


@converts("LSTMBlockCellGrad", outputs=("cs_prev_grad", "dicfo", *PEEPHOLE_GRADIENTS))
def _lstm_cell_gradient(node: Node) -> list[Value]:
    d_cell, d_hidden = node.inputs[14:]
    return _lstm_step_back(node, ranked(node, 1, 2), node.inputs[4:7], node.inputs[8:14], d_cell, d_hidden, V1)


def _times(node: Node) -> tuple[Value, Size]:
    """How many times are used, and how many there are."""
    return tensor.cast(ranked(node, 0, 0), dtype=i64), ranked(node, 1, 3).shape[0]


@converts("BlockLSTM", outputs=LSTM_OUTPUTS, form=V1)
@converts("BlockLSTMV2", outputs=LSTM_OUTPUTS, form=V2)
def _lstm(node: Node, form: _Form) -> list[Value]:
    def step(time: Value, cell: Value, hidden: Value) -> tuple[list[Value], list[Value]]:
        results = _lstm_step(node, tensor.row(node.inputs[1], time), cell, hidden, node.inputs[4:], form)
        return [results[1], results[-1]], results

    state = [ranked(node, 2, 2), ranked(node, 3, 2)]
    return nn.sweep(*_times(node), state, [state[0].type.leaf] * len(LSTM_OUTPUTS), step)[1]


def _one_step_earlier(first: Value, later: Value) -> Value:
    return tensor.slice_axis(tensor.concat(tensor.expand_dims(first, 0), later, axis=0), 0, 0, later.shape[0])


@converts("BlockLSTMGrad", outputs=BLOCK_GRADIENTS, form=V1)
@converts("BlockLSTMGradV2", outputs=BLOCK_GRADIENTS, form=V2)
def _lstm_gradient(node: Node, form: _Form) -> list[Value]:
    x, cell, hidden, w = ranked(node, 1, 3), ranked(node, 2, 2), ranked(node, 3, 2), ranked(node, 4, 2)
    peepholes, saved, (hiddens, d_cells, d_hiddens) = node.inputs[5:8], node.inputs[9:15], node.inputs[15:]
    old_cells, (batch, width) = _one_step_earlier(cell, saved[1]), cell.shape
    w_input, w_hidden = tensor.slice_axis(w, 0, 0, x.shape[2]), tensor.slice_axis(w, 0, x.shape[2], width)

    def step(time: Value, d_cell: Value, d_hidden: Value, *totals: Value) -> tuple[list[Value], list[Value]]:
        old_cell, own_cell, own_hidden, *now = (
            tensor.row(all_, time) for all_ in (old_cells, d_cells, d_hiddens, *saved)
        )
        d_old, d_gates, *terms = _lstm_step_back(
            node, old_cell, peepholes, now, d_cell + own_cell, d_hidden + own_hidden, form
        )
        return [d_old, _through(d_gates, w_hidden), *map(tensor.add, totals, terms)], [d_gates]

    zeros = list(map(tensor.zeros_like, (cell, hidden, *peepholes)))
    gates = TensorType(x.dtype, (batch, 4 * width))
    (d_cell, d_hidden, *d_peepholes), (d_gates,) = nn.sweep(*_times(node), zeros, [gates], step, backwards=True)
    d_x = tensor.contract(d_gates, w_input, spec="tbg,ig->tbi")
    d_w = tensor.contract(_beside(x, _one_step_earlier(hidden, hiddens)), d_gates, spec="tbi,tbg->ig")
    return [d_x, d_cell, d_hidden, d_w, *d_peepholes, tensor.reduce_sum(d_gates, axes=[0, 1])]


def _through(cotangent: Value, w: Value) -> Value:
    return tensor.contract(cotangent, w, spec="bg,ig->bi")


@converts("GRUBlockCell", outputs=("r", "u", "c", "h"))
def _gru_cell(node: Node) -> list[Value]:
    x, hidden, (w_gates, w_candidate, b_gates, b_candidate) = ranked(node, 0, 2), ranked(node, 1, 2), node.inputs[2:]
    gates = nn.split_gates(_beside(x, hidden) @ w_gates + b_gates, "ru", hidden.shape[1])
    return nn.gru_step(gates, hidden, lambda reset: _beside(x, hidden * reset) @ w_candidate + b_candidate)


@converts("GRUBlockCellGrad", outputs=("d_x", "d_h_prev", "d_c_bar", "d_r_bar_u_bar"))
def _gru_cell_gradient(node: Node) -> list[Value]:
    x, hidden, (w_gates, w_candidate) = ranked(node, 0, 2), ranked(node, 1, 2), node.inputs[2:4]
    reset, update, candidate, d_hidden = node.inputs[6:]

    def back(cotangent: Value, w: Value) -> tuple[Value, Value]:
        both = _through(cotangent, w)
        return tensor.slice_axis(both, 1, 0, x.shape[1]), tensor.slice_axis(both, 1, x.shape[1], hidden.shape[1])

    d_candidate = d_hidden * (1 - update) * (1 - candidate * candidate)
    d_x, d_gated = back(d_candidate, w_candidate)
    d_gates = _beside(d_gated * hidden * reset * (1 - reset), d_hidden * (hidden - candidate) * update * (1 - update))
    more_x, more_hidden = back(d_gates, w_gates)
    return [d_x + more_x, more_hidden + d_gated * reset + d_hidden * update, d_candidate, d_gates]
