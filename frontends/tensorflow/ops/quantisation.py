"""Fake quantisation, which models trained for integer hardware keep: floats rounded to a grid that holds zero."""

from __future__ import annotations

from tfc.dialects import ad, tensor
from tfc.dialects.core import Value, f32
from tfc.frontends.tensorflow.ops.layers import round_half_up, with_slope_of
from tfc.frontends.tensorflow.ops.registry import Node, converts


class _Grid:
    """The levels from about `given_low` to about `given_high`, moved so that one of them is exactly zero."""

    def __init__(self, node: Node) -> None:
        stated = [node.builder.constant(node.attr(name, bound), f32) for name, bound in (("min", -6), ("max", 6))]
        bounds: list[Value] = stated if "Args" in node.op else [*node.inputs[-2:]]
        self.given_low, self.given_high = bounds
        bits = node.attr("num_bits", 8)
        if not 2 <= bits <= 16:
            node.refuse(f"the attribute 'num_bits' must be from 2 to 16, found {bits}")
        first, last = int(node.attr("narrow_range", False)), 2**bits - 1
        low, high = ad.stop(self.given_low), ad.stop(self.given_high)
        self.is_unset = tensor.eq(low, 0) & tensor.eq(high, 0)
        self.step, self.density = (high - low) / (last - first), (last - first) / (high - low)
        zero = round_half_up(tensor.minimum(tensor.maximum(first - low / self.step, first), last))
        self.low, self.high = (first - zero) * self.step, (last - zero) * self.step


@converts("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _quantise(node: Node) -> Value:
    x, grid = node.inputs[0], _Grid(node)
    shifted = tensor.minimum(tensor.maximum(x, grid.low), grid.high) - grid.low
    zero = tensor.floor(-grid.low * grid.density + 0.5)
    rounded = tensor.floor(shifted * grid.density - zero + 0.5) * grid.step
    clipped = tensor.select(x < grid.low, grid.given_low, tensor.select(x > grid.high, grid.given_high, x))
    return with_slope_of(clipped, tensor.select(grid.is_unset, 0, rounded))


@converts("FakeQuantWithMinMaxArgsGradient", outputs=("backprops",))
@converts(
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    outputs=("backprops_wrt_input", "backprop_wrt_min", "backprop_wrt_max"),
)
def _quantise_gradients(node: Node) -> list[Value]:
    (cotangent, x), grid = node.inputs[:2], _Grid(node)
    sides = x < grid.low, x > grid.high
    bounds = [tensor.sum_to(tensor.select(side, cotangent, 0), grid.low.shape) for side in sides]
    return [tensor.select(sides[0] | sides[1], 0, cotangent), *([] if "Args" in node.op else bounds)]
