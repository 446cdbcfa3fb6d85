"""What the loop passes ask about values: who uses them, and how sizes move from trip to trip."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tfc.dialects import func, scf, tensor
from tfc.dialects.core import Function, Op, Region, Size, Symbol, Value, as_size, i32, i64
from tfc.dialects.core.sizes import as_symbol, from_terms, is_nonnegative, substitute, symbols, terms
from tfc.lowering.liveness import reach

MAX_PROOF_DEPTH = 6


def loops_in(region: Region) -> Iterator[scf.Loop]:
    return (loop for op in region.walk() if (loop := scf.Loop.of(op)))


def later_versions(region: Region) -> dict[Value, list[Value]]:
    """For each tensor, those that are the same tensor one step on: written in part, reshaped, carried or yielded."""
    found: dict[Value, list[Value]] = defaultdict(list)
    for op in region.walk():
        pairs: list[tuple[Value, Value]] = []
        if loop := scf.Loop.of(op):
            for heirs in (op.results, *map(loop.carries_in, op.regions)):
                pairs += [*zip(loop.initial, heirs), *zip(loop.yields, heirs)]
        elif scf.is_branch(op):
            pairs += [pair for branch in op.regions for pair in zip(branch.results, op.results)]
        elif op.definition.writes or op.definition in (tensor.reshape, tensor.expect):
            pairs.append((op.operands[0], op.result))
        for earlier, later in pairs:
            found[earlier].append(later)
    return found


def journaled(body: Region) -> set[Value]:
    """The versions of the variables, in a function that writes any."""
    is_stateful = any(op.definition is func.write_op for op in body.ops)
    variables = [op.result for op in body.ops if op.definition is func.read_op and is_stateful]
    return reach(variables, later_versions(body)) if variables else set()


def index_of(loop: scf.Loop) -> Symbol | None:
    """The index of a `for` loop, if it is wide enough for its arithmetic to be followed."""
    if loop.bounds and loop.bounds[0].dtype in (i32, i64):
        return as_symbol(as_size(loop.body.arguments[0]))
    return None


def is_outside(size: Size, region: Region) -> bool:
    """Whether a size that is visible in the region is settled before it."""
    return all(symbol.value.region.depth < region.depth for symbol in symbols(size))


def slope(size: Size, symbol: Symbol) -> int | None:
    """How much the size grows when the symbol grows by 1, if that is a number."""
    if any(symbol in monomial and len(monomial) > 1 for monomial in terms(size)):
        return None
    return terms(size).get((symbol,), 0)


def coefficient(size: Size, symbol: Symbol) -> Size | None:
    """How much the size grows when the symbol grows by 1, if that does not depend on the symbol."""
    found = {monomial: factor for monomial, factor in terms(size).items() if symbol in monomial}
    if any(monomial.count(symbol) > 1 for monomial in found):
        return None
    return from_terms(
        {tuple(each for each in monomial if each is not symbol): factor for monomial, factor in found.items()}
    )


def stride(size: Size, loop: scf.Loop) -> int | None:
    """How much the size grows in each trip, if that is a number."""
    index = index_of(loop)
    if index is None or (step := slope(size, index)) is None:
        return None
    return step if is_outside(size - step * index.size, loop.body) else None


def replaced(size: Size, symbol: Symbol, by: Size) -> Size:
    found: Size = substitute(size, lambda other: by if other is symbol else other.size)
    return found


class Uses:
    """`of[value]` has an op for each time that it uses the value, and a region for each time that it is yielded."""

    def __init__(self, function: Function) -> None:
        self.of: dict[Value, list[Op | Region]] = defaultdict(list)
        regions = [function.body]
        for op in function.body.walk():
            regions += op.regions
            for value in (*op.operands, *op.size_inputs()):
                self.of[value].append(op)
        for region in regions:
            for value in region.results:
                self.of[value].append(region)

    def sole(self, value: Value) -> Op | None:
        """The one op that uses the value, if it is in the same region and has one result."""
        user = self.of[value][0] if len(self.of[value]) == 1 else None
        if not isinstance(user, Op) or user.regions or len(user.results) != 1:
            return None
        return user if user.result.region is value.region else None

    def last_write(self, loop: scf.Loop, position: int) -> Op | None:
        """The op that makes a carry's next value from its current one, if nothing else sees that value."""
        yielded = loop.yields[position]
        op = yielded.op
        if op and op.operands[:1] == (loop.carries[position],) and self.of[yielded] == [loop.body]:
            return op
        return None


class Ranges:
    """Proves facts about sizes from the bounds of the loops that they are used in."""

    def __init__(self, loops: Iterable[scf.Loop] = ()) -> None:
        self.bounds: dict[Symbol, tuple[Size, Size]] = {}
        for loop in loops:
            if index_of(loop):
                self.add(loop.body.arguments[0], *loop.bounds)

    def add(self, index: Value, start: Value, stop: Value) -> None:
        if symbol := as_symbol(as_size(index)):
            self.bounds[symbol] = as_size(start), as_size(stop) - 1

    def is_within(self, index: Size, count: Size) -> bool:
        return self.is_nonnegative(index) and self.is_nonnegative(count - 1 - index)

    def is_nonnegative(self, size: Size, depth: int = 0) -> bool:
        if is_nonnegative(size):
            return True
        scalars = [symbol for symbol in symbols(size) if symbol.axis is None]
        if not scalars or depth == MAX_PROOF_DEPTH:
            return False
        latest = max(scalars, key=lambda symbol: (symbol.value.region.depth, symbol.serial))
        step = slope(size, latest)
        limits = self._limits(latest, lower=step > 0) if step else ()
        return any(self.is_nonnegative(replaced(size, latest, limit), depth + 1) for limit in limits)

    def _limits(self, symbol: Symbol, lower: bool) -> list[Size]:
        if symbol in self.bounds:
            return [self.bounds[symbol][0 if lower else 1]]
        extreme = symbol.value.made_by(tensor.maximum if lower else tensor.minimum)
        return (
            [as_size(operand) for operand in extreme.operands] if extreme and symbol.value.dtype in (i32, i64) else []
        )
