"""Whether the CPU has the instructions that the program was compiled for."""

from __future__ import annotations

from tfc.backends.llvm.code import Reg, escape, word
from tfc.backends.llvm.runtime.routine import Steps, i32, routine
from tfc.backends.llvm.target import FEATURE_BITS

# LLVM assembles inline assembly only for the architecture that it runs on, so these two are given as machine code.
MACHINE_CODE = {
    # push rbx; mov eax, edi; xor ecx, ecx; cpuid; shl rbx, 32; lea rax, [rbx + rcx]; pop rbx; ret
    "@rt.cpuid": "53 89f8 31c9 0fa2 48c1e320 488d040b 5b c3",
    # xor ecx, ecx; xgetbv; ret
    "@rt.xgetbv": "31c9 0f01d0 c3",
}
SAVED_STATE = {"avx": 0x06, "avx512f": 0xE6}
"""The registers that the operating system must preserve, as bits of XCR0."""


@routine("i64")
def cpu_fits(code: Steps) -> Reg:
    """Each CPU that passes the test of one leaf has the next, so the highest leaf need not be asked for."""
    features = [feature for feature in FEATURE_BITS if code.unit.target.has(feature)]
    wanted: dict[int, int] = {}
    for leaf, bit in map(FEATURE_BITS.__getitem__, features):
        wanted[leaf] = wanted.get(leaf, 0) | 1 << bit
    for leaf, bits in wanted.items():
        _require(code, "@rt.cpuid", leaf, bits)
    for feature in features:
        if feature in SAVED_STATE:
            _require(code, "@rt.xgetbv", 0, SAVED_STATE[feature])
    return word(1)


def _require(code: Steps, probe: str, argument: int, bits: int) -> None:
    body = bytes.fromhex(MACHINE_CODE[probe])
    code.unit.definitions[probe] = (
        f"define internal x86_64_sysvcc i64 {probe}(i32) naked noinline optnone #1"
        f' prologue [{len(body)} x i8] c"{escape(body)}" {{ unreachable }}'
    )
    found = code.op("i64", f"call x86_64_sysvcc i64 {probe}({i32(argument)})")
    code.leave_if(code.compare("ne", code.binary("and", found, bits), bits), word(0))
