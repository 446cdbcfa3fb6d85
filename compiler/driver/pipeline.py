"""The passes, their order, and the manager that verifies after each."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence

from tfc.dialects import func
from tfc.dialects.core import ArgumentError, CompileError, Function, Module, Rewriter, VerifyError, suggest, verify
from tfc.dialects.core.diagnostics import kind_of
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.driver.activity import announce
from tfc.lowering import loops, networks, schedule
from tfc.lowering.autodiff import differentiate, push_tangents
from tfc.lowering.batching import batch_lanes
from tfc.lowering.complex import split_complex
from tfc.lowering.expand import expand_all, expand_underived, expand_unevaluated, inline_calls
from tfc.lowering.fusion import fuse, separate_checks, shape_contractions
from tfc.lowering.intervals import decide_comparisons
from tfc.lowering.memory.ownership import own
from tfc.lowering.memory.unsharing import make_unique
from tfc.lowering.memory.verifier import verify_ownership
from tfc.lowering.raising.driver import raise_loops
from tfc.lowering.raising.sharing import share_trips
from tfc.lowering.requirements import Pass, requirements_of
from tfc.lowering.scalar.accumulating import accumulate_in_place
from tfc.lowering.scalar.hoisting import hoist_checks
from tfc.lowering.scalar.powers import multiply_powers
from tfc.lowering.scalar.proving import prove_ranges
from tfc.lowering.scalar.scalarising import scalarise
from tfc.lowering.scalar.unrolling import unroll_loops
from tfc.lowering.simplify import simplify

__all__ = ["NATIVE", "PASSES", "REFERENCE", "Pass", "as_pass", "lower", "run_own_passes", "run_passes", "stages"]

PASSES: dict[str, Pass] = {
    "inline": inline_calls,
    "simplify": simplify,
    "decide-comparisons": decide_comparisons,
    "split-complex": split_complex,
    "integer-products": networks.form_integer_products,
    "layout": networks.choose_layout,
    "differentiate": differentiate,
    "push-tangents": push_tangents,
    "batch": batch_lanes,
    "count-trips": loops.count_trips,
    "bypass-writes": loops.bypass_writes,
    "lists-to-rows": loops.lists_to_rows,
    "hoist": loops.hoist_invariants,
    "batch-projections": loops.batch_projections,
    "narrow-contractions": loops.narrow_contractions,
    "defer-products": loops.defer_products,
    "expand-underived": expand_underived,
    "expand-unevaluated": expand_unevaluated,
    "expand": expand_all,
    "shard": loops.shard_loops,
    "skip-fills": loops.skip_fills,
    "shape-contractions": shape_contractions,
    "checks": separate_checks,
    "unroll": unroll_loops,
    "prove-ranges": prove_ranges,
    "accumulate": accumulate_in_place,
    "hoist-checks": hoist_checks,
    "raise": raise_loops,
    "share-trips": share_trips,
    "multiply-powers": multiply_powers,
    "scalarise": scalarise,
    "fuse": fuse,
    "make-unique": make_unique,
    "form-products": schedule.form_products,
    "pack": schedule.pack_operands,
    "cache": schedule.cache_weights,
    "group": schedule.group_kernels,
    "own": own,
    "unschedule": schedule.unschedule,
}

REFERENCE = ("inline", "simplify", "differentiate", "batch", "expand-unevaluated", "simplify")
"""What the NumPy backend needs."""

NATIVE = (
    *("inline", "unschedule", "split-complex", "integer-products", "expand-underived"),
    *("decide-comparisons", "simplify", "layout"),
    # Loops are optimised on both sides of differentiation: what leaves a loop first has its gradient outside it too.
    *("count-trips", "unroll", "prove-ranges", "accumulate", "hoist-checks"),
    *("bypass-writes", "lists-to-rows", "hoist", "raise", "batch-projections"),
    "differentiate",
    *("bypass-writes", "lists-to-rows", "narrow-contractions", "hoist", "batch-projections", "defer-products"),
    *("batch", "hoist"),
    *("expand", "simplify", "unroll", "prove-ranges", "multiply-powers", "shard", "skip-fills", "shape-contractions"),
    *("checks", "hoist-checks", "share-trips", "scalarise", "fuse", "make-unique"),
    *("form-products", "pack", "cache", "group", "own"),
)
"""What the LLVM backend needs."""


def stages(
    module: Module,
    names: Sequence[str],
    entry: str | None = None,
    passes: Mapping[str, Pass] = PASSES,
    verifies: bool = True,
) -> Iterator[tuple[str, Module]]:
    """Runs passes on the entry function, and gives each one's name with the module that it made."""
    for name in names:
        if name not in passes:
            raise CompileError(f"there is no pass '{name}'{suggest(name, passes)}")
    function = module.entry(entry)
    for position, name in enumerate(names):
        announce(f"pass {position + 1} of {len(names)}, {name}")
        _check_requirements(name, passes[name], function, names[:position])
        try:
            before, function = function, passes[name](function)
            if not isinstance(function, Function):
                raise CompileError(f"the pass '{name}' must return a Function, found {kind_of(function)}")
            module = _with_callees(function, module)
            if verifies and function is not before:
                verify(module)
            if name == "own":
                verify_ownership(function)
        except VerifyError as error:
            raise CompileError(
                f"the pass '{name}' broke the IR: {error.message}", error.location, error.notes
            ) from error
        yield name, module


@in_default_float_mode
def run_passes(module: Module, names: Sequence[str], entry: str | None = None) -> Module:
    for _, result in stages(module, names, entry):
        module = result
    return module


@in_default_float_mode
def lower(module: Module, entry: str | None = None) -> Module:
    """Runs `NATIVE`, and verifies only the end. If that is broken, a second run finds the pass that broke it."""
    lowered = module
    for _, result in stages(module, NATIVE, entry, verifies=False):
        lowered = result
    try:
        verify(lowered)
    except VerifyError:
        return run_passes(module, NATIVE, entry)
    return lowered


def as_pass(given: object) -> Pass:
    """A pass from a function, or from a subclass of `Rewriter`."""
    if isinstance(given, type) and issubclass(given, Rewriter):
        return functools.update_wrapper(lambda function: given().function(function), given, updated=())
    if not callable(given):
        raise ArgumentError(f"a pass is a subclass of Rewriter, a function or a name; found {kind_of(given)}")
    return given


@in_default_float_mode
def run_own_passes(module: Module, given: Sequence[object], entry: str | None = None) -> Module:
    """Runs a user's passes. Calls are inlined first, so that they see the whole program."""
    for each in ("inline", *given):
        name = each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)
        *_, (_, module) = stages(module, [name], entry, PASSES if isinstance(each, str) else {name: as_pass(each)})
    return module


def _check_requirements(name: str, run: Pass, function: Function, earlier: Sequence[str]) -> None:
    unsure = [each for each in requirements_of(run) if each.provider not in earlier]
    if unmet := [(each, op) for each in unsure if (op := next(iter(each.offenders(function)), None))]:
        first, op = unmet[0]
        providers = ",".join(each.provider for each, _ in unmet)
        message = f"the pass '{name}' cannot take {first.offence}, such as this {op.name}; run '{providers}' first"
        raise CompileError(message, op.location)


def _with_callees(function: Function, module: Module) -> Module:
    """Other functions stay for as long as the entry calls any."""
    calls = any(op.definition is func.call for op in function.body.walk())
    others = {name: other for name, other in module.functions.items() if calls and name != function.name}
    return Module({**others, function.name: function}, module.variables, module.unused_inputs)
