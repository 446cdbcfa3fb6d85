"""The geometry that convolution and pooling share: where each window lies on a padded tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tfc.dialects import tensor
from tfc.dialects.core import Builder, Shape, Size, Typing, Value, VerifyError
from tfc.dialects.core.attributes import INTS, SIZES

Padding: TypeAlias = str | Sequence[tuple[Size, Size]]
""""SAME", "VALID", or a (before, after) margin for each axis."""

ATTRIBUTES = {
    "axes": INTS,
    "counts": SIZES,
    "sizes": SIZES,
    "steps": INTS,
    "dilations": INTS,
    "before": SIZES,
    "after": SIZES,
}


@dataclass(frozen=True)
class Windows:
    """The attributes of `tensor.window`, and the margins that are added first. Each has an item for each of `axes`."""

    axes: tuple[int, ...]
    counts: Shape
    sizes: Shape
    steps: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    after: Shape

    @staticmethod
    def over(
        builder: Builder,
        shape: Shape,
        axes: Sequence[int],
        sizes: Sequence[Size],
        steps: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Padding = "VALID",
    ) -> Windows:
        """As many windows as fit on a tensor of that shape."""
        ones = [1] * len(axes)
        steps, dilations = ones if steps is None else steps, ones if dilations is None else dilations
        if isinstance(padding, str) and padding not in ("SAME", "VALID"):
            raise VerifyError(f"the padding must be SAME, VALID or a pair of margins for each axis, found {padding!r}")
        margins: Sequence[Any] = [padding] * len(axes) if isinstance(padding, str) else padding
        for name, items in {
            "window sizes": sizes,
            "strides": steps,
            "dilations": dilations,
            "margins": margins,
        }.items():
            if len(items) != len(axes):
                raise VerifyError(f"expected {len(axes)} {name}, found {len(items)}")
            if any(isinstance(item, int) and item < 1 for item in items):
                raise VerifyError(f"{name} must be positive, found {list(items)}")
        fits = [
            _fit(builder, shape[axis], (size - 1) * dilation + 1, step, margin)
            for axis, size, step, dilation, margin in zip(axes, sizes, steps, dilations, margins)
        ]
        counts, before, after = (tuple(fit[part] for fit in fits) for part in range(3))
        return Windows(tuple(axes), counts, tuple(sizes), tuple(steps), tuple(dilations), before, after)

    @staticmethod
    def checked(typing: Typing) -> Windows:
        """The windows in an op's attributes, for its type rule."""
        attrs = {name: typing.attrs[name] for name in ATTRIBUTES}
        typing.axes(attrs["axes"], typing.tensor(0).rank)
        typing.require(len(set(map(len, attrs.values()))) == 1, "the attributes must be of one length")
        typing.require(min((*attrs["steps"], *attrs["dilations"], 1)) > 0, "steps and dilations must be positive")
        return Windows(**{**attrs, "counts": typing.shape(attrs["counts"])})

    def rounded_up(self, builder: Builder, shape: Shape) -> Windows:
        """With a last window that overhangs the margin, wherever one would start before the tensor ends."""
        counts, after = [], []
        for axis, size, step, dilation, first, last in zip(
            self.axes, self.sizes, self.steps, self.dilations, self.before, self.after
        ):
            end, span = first + shape[axis], (size - 1) * dilation + 1
            count = tensor.compute_size(builder, tensor.floordiv, end + last - span + 2 * step - 1, step)
            started = tensor.compute_size(builder, tensor.floordiv, end + step - 1, step)
            counts.append(tensor.compute_size(builder, tensor.minimum, count, started))
            after.append(tensor.compute_size(builder, tensor.maximum, (counts[-1] - 1) * step + span - end, last))
        return replace(self, counts=tuple(counts), after=tuple(after))

    @property
    def is_padded(self) -> bool:
        return any(margin != 0 for margin in (*self.before, *self.after))

    def inner_axes(self, rank: int) -> range:
        """The axes that run through a window, after reading a tensor of that rank."""
        return range(rank, rank + len(self.axes))

    def spread(self, items: Sequence[Any], others: Sequence[Any]) -> tuple[Any, ...]:
        """`others`, with `items` in place of those at the windows' axes."""
        placed = dict(zip(self.axes, items, strict=True))
        return tuple(placed.get(axis, other) for axis, other in enumerate(others))

    def pad(self, x: Value, fill: float = 0) -> Value:
        return tensor.pad(x, self.spread(list(zip(self.before, self.after)), [(0, 0)] * x.rank), fill)

    def slide(self, padded: Value) -> Value:
        return tensor.window(padded, **self._sliding())

    def read(self, x: Value, fill: float = 0) -> Value:
        return self.slide(self.pad(x, fill))

    def add_back(self, values: Value, shape: Shape) -> Value:
        """The transpose of `read`: the tensor of that shape that holds the sum of the values read from each place."""
        padded = [before + shape[axis] + after for axis, before, after in zip(self.axes, self.before, self.after)]
        zeros = tensor.full(values.builder, self.spread(padded, shape), 0, values.dtype)
        sums = tensor.unwindow(zeros, values, **self._sliding())
        return tensor.slice(sums, starts=self.spread(self.before, [0] * len(shape)), sizes=shape)

    def _sliding(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in tensor.window.attributes}


def _fit(builder: Builder, whole: Size, span: Size, step: int, margin: str | tuple[Size, Size]) -> Shape:
    """The number of windows along one axis, and the margins before and after it."""
    if margin == "SAME":
        count = tensor.compute_size(builder, tensor.floordiv, whole + step - 1, step)
        missing = tensor.compute_size(builder, tensor.maximum, (count - 1) * step + span - whole, 0) if span != 1 else 0
        before = tensor.compute_size(builder, tensor.floordiv, missing, 2)
        return count, before, missing - before
    before, after = (0, 0) if isinstance(margin, str) else margin
    if any(isinstance(width, int) and width < 0 for width in (before, after)):
        raise VerifyError(f"a margin cannot be negative, found {before} and {after}")
    padded = before + whole + after
    count = tensor.compute_size(builder, tensor.floordiv, padded - span + step, step)
    if isinstance(count, int) and count < 0:
        raise VerifyError(f"a window that spans {span} does not fit in the size {padded}")
    return count, before, after
