"""Complex inputs, which are pairs of real ones."""

from __future__ import annotations

from tfc.frontends.tensorflow.ops.registry import Complex, Node


def pair(node: Node, position: int) -> Complex:
    z = node.inputs[position]
    if not isinstance(z, Complex):
        node.refuse(f"input {position} must be complex")
    return z
