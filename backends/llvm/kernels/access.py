"""Vector loads and stores: contiguous or scattered, whole or under a mask."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.backends.llvm.code import Code, Int, Reg, literal, mangle, vector, word


def lane_numbers(lanes: int) -> Reg:
    return Reg(vector("i64", lanes), f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>")


def first_lanes(code: Code, count: Int, lanes: int) -> Reg:
    """A mask of the first `count` lanes, for a count from 0 to `lanes`, which is at most 64."""
    if lanes == 8:
        # LLVM may spill an 8-bit mask as 16 bits without clearing the rest. A comparison leaves them clear.
        return code.compare("slt", lane_numbers(lanes), code.splat(word(count), lanes))
    wide = "i64" if lanes < 64 else "i128"
    bits = code.binary("sub", code.binary("shl", literal(wide, 1), code.convert("zext", word(count), wide)), 1)
    narrow = code.convert("trunc", bits, f"i{lanes}")
    return code.op(vector("i1", lanes), f"bitcast {narrow} to {vector('i1', lanes)}")


def load(code: Code, type: str, address: Reg, mask: Reg | None) -> Reg:
    """Reads from one address, or from a vector of them. Lanes that are masked off read as 0."""
    if not address.lanes and mask is None:
        return code.load(type, address)
    name = f"llvm.masked.{'gather' if address.lanes else 'load'}.{mangle(type)}.{mangle(address.type)}"
    return code.external(type, name, address, mask or literal(address.type_like("i1"), 1), Reg(type, "zeroinitializer"))


def load_spaced(code: Code, type: str, first: Reg, stride: int, count: Int | None) -> Reg:
    """Reads elements that are a small stride apart, or that run backwards, by whole vectors and shuffles.

    It reads nothing outside the span of the lanes, or of the first `count` of them.
    """
    shape = Reg(type, "")
    lanes, element = shape.lanes, shape.element
    if stride == -1:
        backwards = range(lanes - 1, -1, -1)
        mask = None if count is None else code.shuffle(forwards := first_lanes(code, count, lanes), forwards, backwards)
        loaded = load(code, type, code.offset(first, element, 1 - lanes), mask)
        return code.shuffle(loaded, loaded, backwards)
    gathered, places = Reg(type, "zeroinitializer"), range(0, lanes * stride, stride)
    for start in (min(start, places[-1] + 1 - lanes) for start in range(0, places[-1] + 1, lanes)):
        left = None if count is None else code.sub(code.mul(code.sub(count, 1), stride), start - 1)
        mask = None if left is None else first_lanes(code, code.max(code.min(left, lanes), 0), lanes)
        picks = [lanes + place - start if 0 <= place - start < lanes else lane for lane, place in enumerate(places)]
        gathered = code.shuffle(gathered, load(code, type, code.offset(first, element, start), mask), picks)
    return gathered


def store(code: Code, value: Reg, address: Reg, mask: Reg | None) -> None:
    if not address.lanes and mask is None:
        code.store(value, address)
        return
    name = f"llvm.masked.{'scatter' if address.lanes else 'store'}.{mangle(value.type)}.{mangle(address.type)}"
    code.external("void", name, value, address, mask or literal(address.type_like("i1"), 1))


def prefetch(code: Code, address: Reg, is_urgent: bool = True) -> None:
    """Asks for a cache line that is about to be written, or else read later from L2. Any address is harmless."""
    writes, locality, is_data = (1, 3, 1) if is_urgent else (0, 2, 1)
    code.external("void", "llvm.prefetch.p0", address, *(literal("i32", flag) for flag in (writes, locality, is_data)))


def transpose(code: Code, rows: Sequence[Reg]) -> Sequence[Reg]:
    """Interleaving the first half of the rows with the second, log2(n) times over, transposes a square."""
    half = len(rows) // 2
    patterns = [[start + lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [code.shuffle(rows[at], rows[at + half], pattern) for at in range(half) for pattern in patterns]
    return rows
