"""Version 1 TensorArrays and stacks. They live in the store; a flow value only orders the nodes that use them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

from tfc.dialects import lists, tensor
from tfc.dialects.core import UNKNOWN, Size, Value, as_size, f32, i32
from tfc.frontends.tensorflow.items import Atom, Item, Known
from tfc.frontends.tensorflow.state.sequences import NOTHING, TensorList
from tfc.frontends.tensorflow.state.store import History, StatefulNode, TensorArray, stateful


@dataclass(frozen=True)
class ArrayHandle(Atom):
    key: Hashable
    grows: bool
    sources: tuple[str, ...] = ()
    """For a gradient, its source's name; for a gradient of a gradient, both."""

    def __str__(self) -> str:
        return "a TensorArray"


@dataclass(frozen=True)
class StackHandle(Atom):
    key: Hashable

    def __str__(self) -> str:
        return "a stack"


@dataclass(frozen=True)
class _PushedArray:
    """A TensorArray on a stack. If a loop makes it anew on each trip, `trip` finds this one in its history."""

    handle: ArrayHandle
    trip: Value


def _versions(name: str) -> list[str]:
    return [f"TensorArray{name}{version}" for version in ("", "V2", "V3")]


def _shape_attribute(node: StatefulNode, name: str = "element_shape") -> Known:
    shape = node.attr(name, None)
    return NOTHING if shape is None else Known(tuple(UNKNOWN if size is None else size for size in shape))


def _flow(node: StatefulNode) -> Value:
    return node.builder.constant(0, f32)


class _Array:
    """The TensorArray behind a node's first input, or one of its gradients."""

    def __init__(self, node: StatefulNode) -> None:
        self.node, self.handle = node, node.item(0, ArrayHandle, "a TensorArray")
        if not isinstance(stored := node.state.store.get(self.handle.key), TensorArray):
            node.refuse("the TensorArray is used outside the loop that makes it")
        self.stored: TensorArray = stored
        self.elements = primal = stored.elements
        if self.handle.sources:
            slots = stored.gradients.get(self.handle.sources)
            self.elements = TensorList(
                primal.length, primal.dtype, primal.known_shape(), NOTHING, slots, None, primal.last_shape
            )

    def get(self, index: Size) -> Value:
        """A gradient that nothing has written is zeros, in the shape of the element that it belongs to."""
        is_ragged = self.handle.sources and self.stored.elements.slots and not self.elements.declared.is_complete
        element: Value = self.elements.get(
            index, Known(self.stored.elements.get(index).shape) if is_ragged else NOTHING
        )
        return element

    def write(self, target: TensorList, index: Size, element: Value) -> TensorList:
        if self.handle.sources:
            if target.slots:
                element = element + lists.get(target.slots, tensor.zeros_like(element), index=index)
            return target.set(index, element)
        if self.handle.grows:
            return target.set(index, element).grown(index + 1)
        target.check_index(index)
        return target.set(index, element)

    def keep(self, elements: TensorList) -> Value:
        """Stores the new elements, and gives the flow."""
        if self.handle.sources:
            stored = replace(self.stored, gradients={**self.stored.gradients, self.handle.sources: elements.slots})
        else:
            stored = replace(self.stored, elements=elements)
        self.node.state.store[self.handle.key] = stored
        return _flow(self.node)

    def scatter(self, indices: Value, rows: Value) -> Value:
        return self.keep(self.elements.scatter(indices, rows, self.write, self.handle.grows))


@stateful(*_versions(""), outputs=("handle", "flow"), is_result=False)
def _create(node: StatefulNode) -> Item:
    handle = ArrayHandle(("array", node.name), node.attr("dynamic_size", False))
    elements = TensorList.reserve(node.builder, node.size(0), node.attr("dtype"), _shape_attribute(node))
    node.state.store[handle.key] = TensorArray(elements, {})
    return [handle, _flow(node)]


@stateful(*_versions("Grad"), outputs=("grad_handle", "flow_out"), is_result=False)
def _gradient(node: StatefulNode) -> Item:
    handle = node.item(0, ArrayHandle, "a TensorArray")
    return [ArrayHandle(handle.key, False, (*handle.sources, node.attr("source"))), _flow(node)]


@stateful(*_versions("Size"), is_result=False)
def _size(node: StatefulNode) -> Item:
    return tensor.cast(_Array(node).elements.length, dtype=i32)


@stateful(*_versions("Read"))
def _read(node: StatefulNode) -> Item:
    array = _Array(node)
    return array.get(node.size(1)) if array.handle.sources else array.elements.read(node.size(1))


@stateful(*_versions("Write"), is_result=False)
def _write(node: StatefulNode) -> Item:
    array = _Array(node)
    return array.keep(array.write(array.elements, node.size(1), node.tensor(2)))


@stateful(*_versions("Gather"))
def _gather(node: StatefulNode) -> Item:
    return _Array(node).elements.gather(node.tensor(1), _shape_attribute(node))


@stateful("TensorArrayPack")
def _pack(node: StatefulNode) -> Item:
    elements = _Array(node).elements
    return elements.stack(elements.count, _shape_attribute(node))


@stateful(*_versions("Scatter"), is_result=False)
def _scatter(node: StatefulNode) -> Item:
    return _Array(node).scatter(node.tensor(1), node.tensor(2))


@stateful("TensorArrayUnpack", is_result=False)
def _unpack(node: StatefulNode) -> Item:
    return _Array(node).scatter(tensor.arange(node.builder, node.tensor(1).shape[0]), node.tensor(1))


@stateful(*_versions("Concat"), outputs=("value", "lengths"))
def _concat(node: StatefulNode) -> Item:
    array, rest = _Array(node), _shape_attribute(node, "element_shape_except0").sizes
    hint = NOTHING if rest is None else Known((UNKNOWN, *rest))
    return array.elements.concat(lambda index: array.get(as_size(index)), hint)


@stateful(*_versions("Split"), is_result=False)
def _split(node: StatefulNode) -> Item:
    array = _Array(node)
    return array.keep(array.elements.split(node.tensor(1), node.tensor(2), array.write))


@stateful(*_versions("Close"), "StackClose", "StackCloseV2", is_result=False)
def _close(node: StatefulNode) -> Item:
    return []


@stateful("Stack", "StackV2", is_result=False)
def _create_stack(node: StatefulNode) -> Item:
    handle = StackHandle(("stack", node.name))
    node.state.store[handle.key] = TensorList.reserve(node.builder, 0, node.attr("elem_type"))
    return handle


def _stack(node: StatefulNode) -> tuple[Hashable, TensorList]:
    key = node.item(0, StackHandle, "a stack").key
    if not isinstance(stack := node.state.store.get(key), TensorList):
        node.refuse("the stack is used outside the loop that makes it")
    return key, stack


@stateful("StackPush", "StackPushV2", advances=True, is_result=False)
def _push(node: StatefulNode) -> Item:
    (key, stack), store = _stack(node), node.state.store
    element = pushed = node.item(1, object, "a tensor")
    if isinstance(element, ArrayHandle):
        history = store.setdefault(History(element.key), TensorList.reserve(node.builder, 0, "resource"))
        pushed = _PushedArray(element, history.length)
    store[key] = stack.push(pushed)
    return element


@stateful("StackPop", "StackPopV2", advances=True, is_result=False)
def _pop(node: StatefulNode) -> Item:
    (key, stack), store = _stack(node), node.state.store
    store[key], element = stack.pop()
    if not isinstance(element, _PushedArray):
        return element
    if element.handle.key in store:
        return element.handle
    # Its gradients last for this trip of the reverse loop, however many stacks hold the handle.
    handle = replace(element.handle, key=("popped", element.handle.key))
    gradients = store[handle.key].gradients if handle.key in store else {}
    store[handle.key] = TensorArray(store[History(element.handle.key)].get(as_size(element.trip)), gradients)
    return handle
