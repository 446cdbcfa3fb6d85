"""Whether the CPU has the instructions that the program was compiled for, and its floating-point mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from tfc.backends.llvm.code import Reg, escape, word
from tfc.backends.llvm.features import CPUID_BITS
from tfc.backends.llvm.runtime.routine import Steps, i32, routine
from tfc.backends.llvm.runtime.system import system

# LLVM assembles inline assembly only for the architecture that it runs on, so these two are given as machine code.
# Each takes two numbers and a place for EAX, EBX and ECX. They leave the stack alone, and so need no unwind table.
MACHINE_CODE = {
    # mov r8, rdx; mov r9, rbx; mov eax, edi; mov ecx, esi; cpuid
    # mov [r8], eax; mov [r8 + 4], ebx; mov [r8 + 8], ecx; mov rbx, r9; ret
    "@rt.cpuid": "4989d0 4989d9 89f8 89f1 0fa2 418900 41895804 41894808 4c89cb c3",
    # mov r8, rdx; xor ecx, ecx; xgetbv; mov [r8], eax; ret
    "@rt.xgetbv": "4989d0 31c9 0f01d0 418900 c3",
}
SAVED_STATE = {"avx": 0x06, "avx512f": 0xE6}
"""The registers that the operating system must preserve, as bits of XCR0."""

DEFAULT_MXCSR, MXCSR_CONTROLS = 0x1F80, 0xFFC0


@routine("i64")
def cpu_fits(code: Steps) -> Reg:
    """Each CPU that passes the test of one leaf has the next, so the highest leaf need not be asked for."""
    target = code.unit.target
    # F16C's instructions are encoded as AVX's are.
    features = [name for name in CPUID_BITS if target.has(name) or (name in ("xsave", "avx") and target.has("f16c"))]
    wanted: dict[tuple[int, int], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for leaf, register, bit in map(CPUID_BITS.__getitem__, features):
        wanted[leaf][register] |= 1 << bit
    for leaf, bits in wanted.items():
        _require(code, "@rt.cpuid", leaf, bits)
    for name in dict.fromkeys([*features, *target.options]):
        if (is_present := system(code).has_feature(name)) is not None:
            code.leave_if(code.is_zero(is_present), word(0))
        elif name in SAVED_STATE:
            _require(code, "@rt.xgetbv", (0, 0), {0: SAVED_STATE[name]})
    return word(1)


def _require(code: Steps, probe: str, arguments: tuple[int, int], wanted: dict[int, int]) -> None:
    body, registers = bytes.fromhex(MACHINE_CODE[probe]), code.stack("i32", 3)
    code.unit.definitions[probe] = (
        f"define internal x86_64_sysvcc void {probe}(i32, i32, ptr) naked noinline optnone #1"
        f' prologue [{len(body)} x i8] c"{escape(body)}" {{ unreachable }}'
    )
    code.do(f"call x86_64_sysvcc void {probe}({i32(arguments[0])}, {i32(arguments[1])}, {registers})")
    for register, bits in wanted.items():
        found = code.convert("zext", code.load("i32", code.offset(registers, "i32", register)), "i64")
        code.leave_if(code.compare("ne", code.binary("and", found, bits), bits), word(0))


@contextmanager
def default_float_mode(code: Steps) -> Iterator[None]:
    """Inside, the CPU rounds to nearest, keeps subnormals and traps nothing. Threads that start there inherit that."""
    if code.unit.target.architecture == "x86_64":
        place = code.stack("i32")
        code.external("void", "llvm.x86.sse.stmxcsr", place)
        callers, default = code.load("i32", place), i32(DEFAULT_MXCSR)
        differs = code.compare("ne", code.binary("and", callers, MXCSR_CONTROLS), default)
    else:
        callers, default = code.external("i64", "llvm.aarch64.get.fpcr"), word(0)
        differs = code.is_set(callers)
    with code.when(differs):
        _set_mode(code, default)
    yield
    with code.when(differs):
        _set_mode(code, callers)


def _set_mode(code: Steps, mode: Reg) -> None:
    if code.unit.target.architecture == "x86_64":
        place = code.stack("i32")
        code.store(mode, place)
        code.external("void", "llvm.x86.sse.ldmxcsr", place)
    else:
        code.external("void", "llvm.aarch64.set.fpcr", mode)
