"""The optimisers' updates. Each rule serves reference and resource variables, and dense and sparse gradients."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Value
from tfc.frontends.tensorflow.items import Item
from tfc.frontends.tensorflow.ops.registry import Node
from tfc.frontends.tensorflow.state.ops.variables import current, update
from tfc.frontends.tensorflow.state.store import StatefulNode, stateful

Rule = Callable[..., Sequence[Value]]


def _optimiser(name: str, variables: int, *, sparse: bool = True, references: bool = True) -> Callable[[Rule], Rule]:
    """Registers `rule(node, *inputs)`, which gives new values for its first inputs. Indices come after `grad`."""

    def register(rule: Rule) -> Rule:
        parameters = list(inspect.signature(rule).parameters)[1:]

        def convert(node: StatefulNode, is_sparse: bool) -> Item:
            if len(node.inputs) != len(parameters) + is_sparse:
                node.refuse(f"expected {len(parameters) + is_sparse} inputs, found {len(node.inputs)}")
            old = [current(node, position) for position in range(variables)]
            others = [node.tensor(position) for position in range(variables, len(node.inputs))]
            at = parameters.index("grad") - variables
            new = _by_rows(node, rule, old, others, at) if is_sparse else rule(node, *old, *others)
            return [update(node, value, position) for position, value in enumerate(new)][:1]

        kinds = ("Resource", "") if references else ("Resource",)
        stateful(*(f"{kind}Apply{name}" for kind in kinds), writes=True, is_sparse=False)(convert)
        if sparse:
            stateful(*(f"{kind}SparseApply{name}" for kind in kinds), writes=True, is_sparse=True)(convert)
        return rule

    return register


def _by_rows(node: Node, rule: Rule, old: Sequence[Value], others: Sequence[Value], at: int) -> Sequence[Value]:
    """One row after another, as TensorFlow does it, so that a repeated index is updated twice."""
    gradient, indices = others[at : at + 2]
    if indices.rank != 1 or not gradient.rank:
        node.refuse(f"expected rows and a vector of their indices, found {gradient.type} and {indices.type}")
    gradient = tensor.expect_shape(gradient, indices.shape)

    def step(position: Value, *wholes: Value) -> list[Value]:
        index = tensor.row(indices, position)
        rows = [tensor.row(whole, index) for whole in wholes]
        new = rule(node, *rows, *others[:at], tensor.row(gradient, position), *others[at + 2 :])
        return [tensor.update_row(whole, index, row) for whole, row in zip(wholes, new)]

    return scf.for_(node.builder.size(0), node.builder.size(indices.shape[0]), old, step)


def _towards(average: Value, sample: Value, decay: Value) -> Value:
    return average + (sample - average) * (1 - decay)


@_optimiser("GradientDescent", 1, sparse=False)
def _descend(node: Node, x: Value, rate: Value, grad: Value) -> Sequence[Value]:
    return [x - grad * rate]


@_optimiser("Momentum", 2)
def _momentum(node: Node, x: Value, total: Value, rate: Value, grad: Value, momentum: Value) -> Sequence[Value]:
    total = total * momentum + grad
    return x - (grad * rate + total * momentum * rate if node.attr("use_nesterov", False) else total * rate), total


@_optimiser("KerasMomentum", 2, references=False)
def _keras_momentum(node: Node, x: Value, speed: Value, rate: Value, grad: Value, momentum: Value) -> Sequence[Value]:
    speed = speed * momentum - grad * rate
    return x + (speed * momentum - grad * rate if node.attr("use_nesterov", False) else speed), speed


@_optimiser("AdagradV2", 2)
def _adagrad_v2(node: Node, x: Value, squares: Value, rate: Value, epsilon: Value, grad: Value) -> Sequence[Value]:
    squares = squares + grad * grad if node.attr("update_slots", True) else squares
    return x - grad * rate / (tensor.sqrt(squares) + epsilon), squares


@_optimiser("Adagrad", 2)
def _adagrad(node: Node, x: Value, squares: Value, rate: Value, grad: Value) -> Sequence[Value]:
    return _adagrad_v2(node, x, squares, rate, node.builder.constant(-0.0, x.dtype), grad)


@_optimiser("Adadelta", 3)
def _adadelta(
    node: Node, x: Value, squares: Value, steps: Value, rate: Value, decay: Value, epsilon: Value, grad: Value
) -> Sequence[Value]:
    squares = _towards(squares, grad * grad, decay)
    step = tensor.sqrt(steps + epsilon) / tensor.sqrt(squares + epsilon) * grad
    return x - step * rate, squares, _towards(steps, step * step, decay)


@_optimiser("RMSProp", 3)
def _rms_prop(
    node: Node,
    x: Value,
    squares: Value,
    speed: Value,
    rate: Value,
    decay: Value,
    momentum: Value,
    epsilon: Value,
    grad: Value,
) -> Sequence[Value]:
    squares = _towards(squares, grad * grad, decay)
    speed = speed * momentum + grad * rate / tensor.sqrt(squares + epsilon)
    return x - speed, squares, speed


@_optimiser("CenteredRMSProp", 4)
def _centred_rms_prop(
    node: Node,
    x: Value,
    mean: Value,
    squares: Value,
    speed: Value,
    rate: Value,
    decay: Value,
    momentum: Value,
    epsilon: Value,
    grad: Value,
) -> Sequence[Value]:
    mean, squares = _towards(mean, grad, decay), _towards(squares, grad * grad, decay)
    speed = speed * momentum + grad * rate / tensor.sqrt(squares - mean * mean + epsilon)
    return x - speed, mean, squares, speed


@_optimiser("Ftrl", 3)
def _ftrl(
    node: Node, x: Value, squares: Value, linear: Value, grad: Value, rate: Value, l1: Value, l2: Value, power: Value
) -> Sequence[Value]:
    if node.attr("multiply_linear_by_lr", False):
        node.refuse("the attribute 'multiply_linear_by_lr' is not supported")
    before, after = tensor.pow_(squares, -power), tensor.pow_(squares + grad * grad, -power)
    linear = linear + (grad - (after - before) / rate * x)
    shrunk = (l1 * tensor.sign(linear) - linear) / (after / rate + 2 * l2)
    return tensor.select(tensor.abs_(linear) > l1, shrunk, 0), squares + grad * grad, linear


@_optimiser("Adam", 3, sparse=False)
def _adam(
    node: Node,
    x: Value,
    mean: Value,
    squares: Value,
    beta1_power: Value,
    beta2_power: Value,
    rate: Value,
    beta1: Value,
    beta2: Value,
    epsilon: Value,
    grad: Value,
) -> Sequence[Value]:
    rate = rate * tensor.sqrt(1 - beta2_power) / (1 - beta1_power)
    mean, squares = _towards(mean, grad, beta1), _towards(squares, grad * grad, beta2)
    step = grad * (1 - beta1) + beta1 * mean if node.attr("use_nesterov", False) else mean
    return x - step * rate / (tensor.sqrt(squares) + epsilon), mean, squares


@_optimiser("AdamWithAmsgrad", 4, sparse=False, references=False)
def _amsgrad(
    node: Node,
    x: Value,
    mean: Value,
    squares: Value,
    peak: Value,
    beta1_power: Value,
    beta2_power: Value,
    rate: Value,
    beta1: Value,
    beta2: Value,
    epsilon: Value,
    grad: Value,
) -> Sequence[Value]:
    rate = rate * tensor.sqrt(1 - beta2_power) / (1 - beta1_power)
    mean, squares = _towards(mean, grad, beta1), _towards(squares, grad * grad, beta2)
    peak = tensor.maximum(peak, squares)
    return x - mean * rate / (tensor.sqrt(peak) + epsilon), mean, squares, peak


@_optimiser("AdaMax", 3, sparse=False)
def _adamax(
    node: Node,
    x: Value,
    mean: Value,
    peak: Value,
    beta1_power: Value,
    rate: Value,
    beta1: Value,
    beta2: Value,
    epsilon: Value,
    grad: Value,
) -> Sequence[Value]:
    mean, peak = _towards(mean, grad, beta1), tensor.maximum(beta2 * peak, tensor.abs_(grad))
    return x - rate / (1 - beta1_power) * (mean / (peak + epsilon)), mean, peak
