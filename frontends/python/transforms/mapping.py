"""`vmap` of a Python function, as a `batch.vmap` region."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tfc.dialects import batch, tensor
from tfc.dialects.core import Size, Value
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, refuse, user_operation
from tfc.frontends.python.functions import parameter_names
from tfc.frontends.python.operands import lift, to_size, traced
from tfc.frontends.python.tracer import Tracer


@dataclass(frozen=True)
class Mapped:
    function: Callable[..., Any]
    in_axes: Any
    out_axes: Any
    axis_size: Any

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        with user_operation() as builder:
            names = [*parameter_names(self.function, len(args)), *kwargs]
            nests = [_Nest(*each) for each in zip(names, (*args, *kwargs.values()), self._axes(len(args), len(kwargs)))]
            stacks = {place: stack for nest in nests for place, stack in nest.stacks()}
            count = self._count(stacks)

            @cache
            def lane_number() -> Value:
                with builder.outside(region.depth - 1):
                    stacks["the lane's number"] = numbers = tensor.arange(builder, count)
                with builder.outside(region.depth):
                    return builder.argument(batch.lane_type(numbers))

            with builder.nested() as region:
                current().repeats[region] = lane_number
                rows = iter([Tracer(builder.argument(batch.lane_type(stack))) for stack in stacks.values()])
                given = [nest.in_one_lane(rows) for nest in nests]
                returned = self.function(*given[: len(args)], **dict(zip(kwargs, given[len(args) :])))
                output = _Nest("result", returned, self.out_axes, "out_axes")
                leaves = [traced(leaf) for leaf in output.leaves]
                region.results = [leaf.value for leaf in leaves]
            attrs = {"count": count, "shared": tuple(at for at, axis in enumerate(output.axes) if axis is None)}
            results = builder.attach(batch.vmap_op, [*stacks.values()], attrs, [region])
            placed = (
                Tracer(x, leaf.weak) if axis is None else Tracer(tensor.move_axis(x, 0, output.axis(at, x)))
                for at, (x, leaf, axis) in enumerate(zip(results, leaves, output.axes))
            )
            return trees.unflatten(output.structure, placed)

    def _axes(self, positional: int, named: int) -> list[Any]:
        """Arguments that come by keyword are mapped along their first axis."""
        axes = self.in_axes if isinstance(self.in_axes, tuple | list) else [self.in_axes] * positional
        if len(axes) != positional:
            raise refuse(f"`in_axes` has {len(axes)} entries, but {positional} arguments came by position")
        return [*axes, *[0] * named]

    def _count(self, stacks: dict[str, Value]) -> Size:
        sizes = {f"`{place}`": stack.shape[0] for place, stack in stacks.items()}
        sizes |= {} if self.axis_size is None else {"`axis_size`": to_size(self.axis_size)}
        if not sizes:
            raise refuse("vmap has nothing to map: give some argument an axis in `in_axes`, or pass `axis_size`")
        numbers = {size for size in sizes.values() if isinstance(size, int)}
        if len(numbers) > 1:
            found = ", ".join(f"{size} for {place}" for place, size in sizes.items())
            raise refuse(f"the axes that vmap maps must have one size, found {found}")
        return numbers.pop() if numbers else next(iter(sizes.values()))


class _Nest:
    """An argument or the result, with the axis of lanes in each leaf, or None."""

    def __init__(self, name: str, tree: Any, axes: Any, option: str = "in_axes") -> None:
        self.option = option
        self.leaves, self.structure = trees.flatten(tree)
        self.tree, self.places = tree, [trees.spell(name, path) for path in trees.paths(self.structure)]
        try:
            self.axes = trees.spread_prefix(axes, self.structure)
        except trees.Mismatch as error:
            place = trees.spell(name, error.path)
            message = f"`{place}` is {error.wanted}, but `{option}` has {error.found} for it"
            raise refuse(f"{message}; give an axis, None, or a nest of the same form") from None
        for axis in self.axes:
            if axis is not None and (isinstance(axis, bool | Tracer) or not hasattr(axis, "__index__")):
                raise refuse(f"`{option}` must hold integers and None, found {axis!r:.60}")

    def axis(self, position: int, stack: Value) -> int:
        axis = operator.index(self.axes[position])
        if not -stack.rank <= axis < stack.rank:
            advice = "; give None for what all lanes share" if self.option == "in_axes" else ""
            raise refuse(
                f"`{self.option}` has the axis {axis} for `{self.places[position]}`, which is {stack.type}{advice}"
            )
        return axis % stack.rank

    def stacks(self) -> Iterator[tuple[str, Value]]:
        for at, leaf in enumerate(self.leaves):
            if self.axes[at] is not None:
                value = lift(leaf)
                yield self.places[at], tensor.move_axis(value, self.axis(at, value), 0)

    def in_one_lane(self, rows: Iterator[Tracer]) -> Any:
        """A shared array is traced too, so that a lane can index it. Any other shared object stays as it is."""

        def shared(leaf: Any) -> Any:
            return (
                traced(leaf) if isinstance(leaf, np.ndarray) and leaf.ndim and leaf.dtype.kind not in "OSUMm" else leaf
            )

        leaves = [shared(leaf) if axis is None else next(rows) for leaf, axis in zip(self.leaves, self.axes)]
        return self.tree if all(map(operator.is_, leaves, self.leaves)) else trees.unflatten(self.structure, leaves)
