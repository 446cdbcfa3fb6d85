"""Jacobians: a `vmap` over the basis of the arguments in forward mode, or over that of the outputs in reverse mode."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tfc.dialects import ad, batch, scf, tensor
from tfc.dialects.core import UNKNOWN, Size, TensorType, Value
from tfc.dialects.core.sizes import is_nonnegative
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, user_operation
from tfc.frontends.python.tracer import Tracer
from tfc.frontends.python.transforms.gradients import Call, Derivative
from tfc.frontends.python.transforms.products import pull_back, push_forward
from tfc.frontends.python.transforms.recording import Recording


def jacfwd(derivative: Derivative, /, *args: Any, **kwargs: Any) -> Any:
    return _jacobian(_Blocks.by_columns, derivative, args, kwargs)


def jacrev(derivative: Derivative, /, *args: Any, **kwargs: Any) -> Any:
    return _jacobian(_Blocks.by_rows, derivative, args, kwargs)


def jacobian(derivative: Derivative, /, *args: Any, **kwargs: Any) -> Any:
    return _jacobian(_Blocks.cheaper, derivative, args, kwargs)


def _jacobian(mode: Callable[[_Blocks], Sequence[Value]], derivative: Derivative, args: Any, kwargs: Any) -> Any:
    with user_operation():
        call = Call(derivative, args, kwargs)
        blocks = _Blocks(derivative, recording := Recording(call.run, call.leaves))
        found = map(Tracer, mode(blocks) if blocks.inputs and blocks.outputs else ())
        rows = [call.nest([*itertools.islice(found, len(blocks.inputs))]) for _ in blocks.outputs]
        nest = trees.unflatten(recording.structure, rows)
        return (nest, recording.aux(blocks.results)) if derivative.has_aux else nest


class _Blocks:
    """Each mode gives a block for each output and each input, output by output."""

    def __init__(self, derivative: Derivative, recording: Recording) -> None:
        self.derivative, self.recording = derivative, recording
        self.inputs = [operand.type.leaf for operand in recording.operands]
        self.outputs = [scf.seen_outside(output.type, recording.region).leaf for output in recording.outputs]
        self.results: Sequence[Value] = ()
        if derivative.has_aux or any(UNKNOWN in type.shape for type in self.outputs):
            self.results = recording.build(*recording.operands)
            self.outputs = [result.type.leaf for result in self.results[: len(self.outputs)]]
        for type in self.outputs:
            if not type.dtype.is_inexact:
                raise derivative.fault(f"the function returns {type}, and an integer or a bool has no gradient")
        if derivative.holomorphic and not all(type.dtype.is_complex for type in (*self.inputs, *self.outputs)):
            raise derivative.fault("with holomorphic=True, the arguments and the outputs must all be complex")

    def _require_real(self, types: Sequence[TensorType], subject: str, advice: str) -> None:
        for type in types:
            if type.dtype.is_complex and not self.derivative.holomorphic:
                raise self.derivative.fault(
                    f"{subject} {type}; {advice}, or pass holomorphic=True if it is holomorphic"
                )

    def by_columns(self) -> list[Value]:
        self._require_real(self.inputs, "the function takes", "use jacrev for a real output")
        recording = self.recording

        def column(*tangents: Value) -> Sequence[Value]:
            return push_forward(recording.build_outputs, recording.operands, tangents)[len(self.outputs) :]

        return [
            tensor.reshape(tensor.move_axis(part, 0, part.rank - 1), shape=output.shape + input.shape)
            for output, stack in zip(self.outputs, _over_basis(self.inputs, column))
            for input, part in zip(self.inputs, _cut(stack, self.inputs))
        ]

    def by_rows(self) -> list[Value]:
        self._require_real(self.outputs, "the function returns", "differentiate its `.real`, `.imag` or `abs`")
        stacks = _over_basis(self.outputs, lambda *seeds: pull_back(self.recording, seeds, self.derivative.remat))
        return [
            tensor.reshape(part, shape=output.shape + input.shape)
            for output, parts in zip(self.outputs, zip(*(_cut(stack, self.outputs) for stack in stacks)))
            for input, part in zip(self.inputs, parts)
        ]

    def cheaper(self) -> Sequence[Value]:
        """The mode with fewer lanes. Where only run time knows the sizes, it chooses by the same rule."""
        has_reverse_rule = any(op.definition is ad.custom_op for op in self.recording.region.walk())
        if has_reverse_rule or self.derivative.remat or any(type.dtype.is_complex for type in self.inputs):
            return self.by_rows()
        if any(type.dtype.is_complex for type in self.outputs):
            return self.by_columns()

        def by_columns() -> list[Value]:
            return [
                tensor.cast(x, dtype=type.dtype) for x, type in zip(self.by_columns(), itertools.cycle(self.inputs))
            ]

        saved = _count(self.outputs) - _count(self.inputs)
        if _count(self.outputs) == 1 or is_nonnegative(-1 - saved):
            return self.by_rows()
        return (
            by_columns()
            if is_nonnegative(saved)
            else scf.if_(current().builder.size(saved) >= 0, by_columns, self.by_rows)
        )


def _count(types: Sequence[TensorType]) -> Size:
    return sum((type.count for type in types), 0)


def _over_basis(types: Sequence[TensorType], body: Callable[..., Sequence[Value]]) -> Sequence[Value]:
    """Stacks what `body` gives for each way to put a single 1 among zeros of these types."""
    builder, count = current().builder, _count(types)

    def lane(index: Value) -> Sequence[Value]:
        starts = (_count(types[:at]) for at in range(len(types)))
        hits = (tensor.eq(tensor.arange(builder, type.count) + start, index) for type, start in zip(types, starts))
        return body(*(tensor.reshape(tensor.cast(x, dtype=t.dtype), shape=t.shape) for x, t in zip(hits, types)))

    if count == 1:
        return [tensor.expand_dims(result, 0) for result in lane(builder.size(0))]
    return batch.vmap(builder, count, [tensor.arange(builder, count)], lane)


def _cut(stack: Value, types: Sequence[TensorType]) -> list[Value]:
    """The lanes that belong to each of the types."""
    return [tensor.slice_axis(stack, 0, _count(types[:at]), type.count) for at, type in enumerate(types)]
