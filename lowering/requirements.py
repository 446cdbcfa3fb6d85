"""What a pass needs of the function that it is given. A pass declares it with `needs`, and the pass manager checks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from tfc.dialects import ad, batch, func, tensor
from tfc.dialects.core import Function, Op

Pass = Callable[[Function], Function]


@dataclass(frozen=True)
class Requirement:
    """`offenders` finds the ops that stand in the way, and the pass `provider` deals with them."""

    provider: str
    offence: str
    offenders: Callable[[Function], Iterable[Op]]


def needs(*requirements: Requirement) -> Callable[[Pass], Pass]:
    def declare(run: Pass) -> Pass:
        vars(run)["requirements"] = requirements
        return run

    return declare


def requirements_of(run: Pass) -> tuple[Requirement, ...]:
    return getattr(run, "requirements", ())


def _where(offends: Callable[[Op], object]) -> Callable[[Function], Iterable[Op]]:
    return lambda function: filter(offends, function.body.walk())


def _derivatives_in_vmaps(function: Function) -> Iterator[Op]:
    mapped = (op.regions[0] for op in function.body.walk() if op.definition is batch.vmap_op)
    return (op for region in mapped for op in region.walk() if op.definition in ad.DERIVATIVES)


def _unchecked(function: Function) -> Iterator[Op]:
    ops = list(function.body.walk())
    blamed = {op.blame for op in ops if op.definition is tensor.assertion}
    fallible = (op for op in ops if not op.regions and (op.needs or (op.definition.guard and op.can_fail)))
    return (op for op in fallible if op.name not in blamed and not any(x.is_list for x in op.results))


def _computes_complex(op: Op) -> bool:
    is_boundary = op.definition in (tensor.to_pairs, tensor.from_pairs) or func.uses_variable(op)
    return not is_boundary and any(value.dtype.is_complex for value in (*op.operands, *op.results))


def _is_unfused(op: Op) -> bool:
    computes = isinstance(op.definition, tensor.Elementwise | tensor.Reduction) or op.definition is tensor.contract
    return computes and any(value.rank for value in op.operands)


INLINED = Requirement("inline", "a call", _where(lambda op: op.definition is func.call))
REAL = Requirement("split-complex", "complex arithmetic", _where(_computes_complex))
DIFFERENTIATED = Requirement(
    "differentiate", "a derivative", _where(lambda op: op.definition in (*ad.DERIVATIVES, *ad.CUSTOM, ad.stop))
)
LANES_DIFFERENTIATED = Requirement("differentiate", "a derivative inside a vmap", _derivatives_in_vmaps)
BATCHED = Requirement("batch", "a vmap", _where(lambda op: op.definition is batch.vmap_op))
EXPANDED = Requirement("expand", "a composite op", _where(lambda op: op.definition.expand))
CHECKED = Requirement("checks", "an op that can fail with no assertion before it", _unchecked)
FUSED = Requirement("fuse", "arithmetic on tensors outside a kernel", _where(_is_unfused))

PRIMITIVE = (INLINED, REAL, DIFFERENTIATED, BATCHED, EXPANDED)
"""Only primitives on real numbers are left, in loops and branches."""
