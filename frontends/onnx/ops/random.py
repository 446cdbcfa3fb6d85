"""Random numbers and dropout. They follow the program's seed, and are not ONNX Runtime's own sequence."""

from __future__ import annotations

from tfc.dialects import nn, tensor
from tfc.dialects.core import Value, bool_, f32, f64, i32
from tfc.frontends.onnx.nodes import Node, converts, settled


def _key(node: Node) -> Value:
    return node.scope.draw_key(node.attr("seed"))


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _draw(node: Node, like: Value | None = None) -> Value:
    shape = like.shape if like else tuple(node.attr("shape"))
    dtype = node.element_type("dtype", like.dtype if like else f32)
    wide = f64 if dtype is f64 else f32
    if node.op.startswith("RandomNormal"):
        drawn = nn.random_normal(_key(node), shape, wide) * node.attr("scale") + node.attr("mean")
    else:
        drawn = nn.random_uniform(_key(node), shape, wide) * (node.attr("high") - node.attr("low")) + node.attr("low")
    return tensor.cast(drawn, dtype=dtype)


@converts("Bernoulli")
def _bernoulli(node: Node, chances: Value) -> Value:
    wide = f64 if chances.dtype is f64 else f32
    is_hit = nn.random_uniform(_key(node), chances.shape, wide) < tensor.cast(chances, dtype=wide)
    return tensor.cast(is_hit, dtype=node.element_type("dtype", chances.dtype))


@converts("Multinomial")
def _multinomial(node: Node, logits: Value) -> Value:
    node.require_rank(logits, 2)
    return tensor.cast(
        nn.multinomial(_key(node), logits, node.attr("sample_size")), dtype=node.element_type("dtype", i32)
    )


@converts("Dropout", widens=True)
def _dropout(node: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    if training is None or settled(training).constant == 0:
        return [x, tensor.full(node.builder, x.shape, 1, bool_ if node.version >= 10 else x.dtype)]
    share = tensor.cast(node.scalar(ratio), dtype=f32) if ratio else node.builder.constant(0.5, f32)
    share = tensor.select(node.scalar(training), share, 0)
    is_kept = nn.random_uniform(_key(node), x.shape) >= share
    return [tensor.select(is_kept, x / tensor.cast(1 - share, dtype=x.dtype), 0), is_kept]
