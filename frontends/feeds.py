"""What the importers of models share: the types of the values that are fed, and the wording of refusals."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfc.dialects.core import NOWHERE, UNKNOWN, Array, DType, LoadError, Location, TensorType, VerifyError, parse_type
from tfc.dialects.core.types import number_kind

Types: TypeAlias = Mapping[str, str | TensorType | None]


class Declared(NamedTuple):
    """What the graph says of a tensor's type."""

    dtype: DType | str | None = None
    shape: tuple[int | None, ...] | None = None

    @property
    def type(self) -> TensorType | None:
        if not isinstance(self.dtype, DType) or self.shape is None:
            return None
        return TensorType(self.dtype, tuple(UNKNOWN if size is None else size for size in self.shape))

    @property
    def bytes(self) -> int:
        return math.prod(size or 0 for size in self.shape or ()) * (
            self.dtype.bytes if isinstance(self.dtype, DType) else 0
        )

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype or '?'}[...]"
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype or '?'}[{sizes}]" if sizes else str(self.dtype or "?")


def input_type(name: str, declared: Declared, given: str | TensorType | None, rank: int | None) -> TensorType | None:
    """The type from the graph and the caller together, or None while its rank or element type is open."""
    if isinstance(declared.dtype, str):
        message = f"the input '{name}' has the element type {declared.dtype}, which is not supported"
        raise LoadError(f"{message}; feed a tensor that comes after it instead")
    if given is None:
        return (
            Declared(declared.dtype, (None,) * rank) if declared.shape is None and rank is not None else declared
        ).type
    if not isinstance(given, str | TensorType):
        raise LoadError(f"the type of the input '{name}' must be text such as 'f32[B,28]', found {given!r}")
    type = parse_type(given) if isinstance(given, str) else given
    _check_fit(f"the input '{name}'", declared, type)
    pairs = zip(type.shape, declared.shape or [None] * type.rank)
    return type.with_shape(tuple(own if known is None else known for own, known in pairs))


def rank_is_needed(
    declared: Mapping[str, Declared], types: Mapping[str, TensorType | None], location: Location = NOWHERE
) -> LoadError:
    unknown = [name for name, type in types.items() if type is None]
    example = {name: str(type or f"{declared[name].dtype or 'f32'}[?,?]") for name, type in types.items()}
    return LoadError(
        f"the graph does not give the rank of the input {' or '.join(map(repr, unknown))}; "
        f"give its type, with ? or a number for each axis and no brackets for a scalar: inputs={example}",
        location,
    )


def untyped_constant(name: str, location: Location = NOWHERE) -> LoadError:
    message = f"the graph does not give the element type of the constant '{name}'"
    return LoadError(f"{message}; give a NumPy value, such as np.float32(...)", location)


def _check_fit(subject: str, declared: Declared, type: TensorType) -> None:
    shape = (None,) * type.rank if declared.shape is None else declared.shape
    differ = any(isinstance(own, int) and known not in (None, own) for own, known in zip(type.shape, shape))
    if differ or len(shape) != type.rank or declared.dtype not in (None, type.dtype):
        raise LoadError(f"{subject} is given as {type}, but the graph has it as {declared}")


def _keeps_meaning(array: Array, converted: Array) -> bool:
    given, kind = number_kind(array.dtype), number_kind(converted.dtype)
    return kind == "c" or (kind == "f" and given != "c") or (given not in "fc" and np.array_equal(array, converted))


def frozen(name: str, declared: Declared, given: Any) -> Array:
    """A copy of a value from `constants`, in the graph's element type. Floats convert, and integers that fit."""
    try:
        array = np.array(given)
    except (ValueError, TypeError):
        array = np.array(None)
    dtype = declared.dtype.numpy if isinstance(declared.dtype, DType) else array.dtype.newbyteorder("=")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C") if number_kind(array.dtype) in "fiubc" else None
    if converted is None or not _keeps_meaning(array, converted):
        raise LoadError(f"the constant '{name}' must be an array of {declared}, found {array.dtype} values")
    _check_fit(f"the constant '{name}'", declared, TensorType(DType.of(dtype), array.shape))
    return converted


def describe_unsupported(
    found: Mapping[str, Sequence[str]], kept: Sequence[str], feeds: Sequence[str], advice: Sequence[str] = ()
) -> str:
    """`found` has the nodes that use each op. Feeding `feeds`, beside the inputs `kept`, would make them needless."""
    lines = [f"the model needs {len(found)} op{'s' * (len(found) > 1)} that tfc does not support:"]
    for op, nodes in found.items():
        lines.append(f"  {op}, at the node '{nodes[0]}'" + f" and {len(nodes) - 1} more" * (len(nodes) > 1))
    lines += advice
    if feeds:
        lines.append(f"to do without, feed {' and '.join(map(repr, feeds))} instead: inputs={[*kept, *feeds]}")
    return "\n".join(lines)


@contextmanager
def in_file(path: Path | None) -> Iterator[None]:
    """Makes each refusal a `LoadError` that names the file."""
    try:
        yield
    except (LoadError, VerifyError) as error:
        location = error.location if error.location.file else Location(str(path or ""), node=error.location.node)
        if isinstance(error, LoadError):
            error.location = location
            raise
        raise LoadError(error.message, location, error.notes) from error.__cause__
