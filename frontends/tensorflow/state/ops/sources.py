"""Constants, and ops that hand their inputs on, check them, or only order other nodes."""

from __future__ import annotations

import numpy as np

from tfc.dialects import ad, tensor
from tfc.dialects.core import Array, Builder, DType, LoadError, Value, i32, i64
from tfc.dialects.core.builder import MAX_FOLDED_GROWTH
from tfc.frontends.tensorflow.items import Item, Text, Unreachable, map_values
from tfc.frontends.tensorflow.state.store import StatefulNode, stateful

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


class UnfedPlaceholder(LoadError):
    """A placeholder is needed, but is neither an input nor a constant."""


def constant(builder: Builder, array: Array) -> Item:
    """An array as an item. One that repeats a single value stays a single value, however large its shape."""
    if array.dtype == object:
        return Text(array.flat[0]) if array.size == 1 else Text()
    if array.size > MAX_FOLDED_GROWTH and not any(array.strides):
        return tensor.full(builder, array.shape, array.flat[0], DType.of(array.dtype))
    return builder.constant(np.asarray(array, order="C"))


@stateful("Const", "HostConst", is_result=False)
def _constant(node: StatefulNode) -> Item:
    return constant(node.builder, node.attr("value"))


@stateful(*PLACEHOLDERS, is_result=False)
def _placeholder(node: StatefulNode) -> Item:
    raise UnfedPlaceholder("this placeholder needs a value", node.builder.location)


@stateful("Identity", "RefIdentity", forwards=True)
@stateful("Print", forwards=True, used_inputs=1)
def _identity(node: StatefulNode) -> Item:
    """TensorFlow shares a variable's memory with such a copy, so a reference stays one."""
    if len(node.inputs) != 1:
        node.refuse(f"expected 1 input, found {len(node.inputs)}")
    return [node.inputs[0]]


@stateful("IdentityN", forwards=True)
def _identities(node: StatefulNode) -> Item:
    return list(node.inputs)


@stateful("Snapshot", "DeepCopy", "Copy", "CopyHost", "GuaranteeConst", "DebugIdentityV2")
@stateful("PlaceholderWithDefault", is_result=False)
def _copy(node: StatefulNode) -> Item:
    return node.item(0, object, "a tensor")


@stateful("StopGradient")
def _stop_gradient(node: StatefulNode) -> Item:
    return map_values(lambda x: ad.stop(x) if x.dtype.is_inexact else x, node.item(0, object, "a tensor"))


@stateful("PreventGradient")
def _prevent_gradient(node: StatefulNode) -> Item:
    """It marks derivatives that TensorFlow lacks, and tfc has them."""
    return node.tensor(0)


@stateful("NoOp", "ControlTrigger", "DisableCopyOnRead", forwards=True, is_result=False)
@stateful("PrintV2", is_result=False, used_inputs=0)
def _nothing(node: StatefulNode) -> Item:
    return []


@stateful("FakeParam")
def _absent(node: StatefulNode) -> Item:
    return [None]


@stateful("Switch", "RefSwitch", outputs=("output_false", "output_true"), forwards=True)
@stateful("_SwitchN", forwards=True)
def _switch(node: StatefulNode) -> Item:
    """The schedule has put whatever uses an output in the branch where that output is alive."""
    return [node.inputs[0]] * (node.attr("num_outs") if node.op == "_SwitchN" else 2)


@stateful("Merge", "RefMerge", outputs=("output", "value_index"), forwards=True)
def _merge(node: StatefulNode) -> Item:
    """The schedule has left only the input that is alive on this path, if there is one."""
    if not node.inputs:
        raise Unreachable(f"'{node.name}' has no value, since the branch that computes it is not taken")
    return [node.state.dereference(node.inputs[0]), node.builder.constant(node.attr("alive"), i32)]


@stateful("AsString", "StringFormat", "StringJoin", "ReduceJoin")
def _text(node: StatefulNode) -> Item:
    known = [item.text for item in node.inputs if isinstance(item, Text)]
    return Text(node.attr("template", node.attr("separator", "").join(known)).replace("{}", "...") or "...")


@stateful("Assert", checks=True, is_result=False)
def _assert(node: StatefulNode) -> Item:
    words, shown = [], []
    for item in node.inputs[1:]:
        if isinstance(item, Value) and item.dtype.is_integer and not item.rank:
            words.append("{}")
            shown.append(tensor.cast(item, dtype=i64))
        else:
            words.append(item.text.replace("{}", "{ }").strip() if isinstance(item, Text) else "...")
    holds = tensor.reshape(node.tensor(0), shape=[])
    tensor.assert_(holds, " ".join(["assertion failed:", *filter(None, words)]), *shown)
    return []


@stateful("CheckNumerics", "CheckNumericsV2")
def _check_numerics(node: StatefulNode) -> Item:
    x = node.tensor(0)
    tensor.assert_(tensor.all_(tensor.abs_(x) < np.inf), f"{node.attr('message', '')}: found a NaN or an infinity")
    return x
