"""The features of a CPU, by LLVM's names, and where each system reports them."""

from __future__ import annotations

import ctypes
import functools
from typing import NamedTuple

import llvmlite.binding as llvm


class Option(NamedTuple):
    """A feature that some CPUs of a level have and others lack. No option implies another."""

    levels: tuple[str, ...]
    models: str
    """The named CPUs that have it."""


_XEONS = "sapphirerapids emeraldrapids graniterapids"
_NEOVERSE = "ampere1 neoverse-n2 neoverse-v1 neoverse-v2"
OPTIONS = {
    "f16c": Option(("sse4.2",), "ivybridge"),  # The levels above have it anyway.
    "avxvnni": Option(
        ("avx2", "avx512"), f"alderlake raptorlake meteorlake arrowlake lunarlake sierraforest znver5 {_XEONS}"
    ),
    "avx512vnni": Option(
        ("avx512",), f"cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake znver4 znver5 {_XEONS}"
    ),
    "avx512bf16": Option(("avx512",), f"cooperlake znver4 znver5 {_XEONS}"),
    "dotprod": Option(
        ("neon",), f"cortex-a76 cortex-a78 cortex-x1 neoverse-n1 apple-m1 apple-m2 apple-m3 apple-m4 {_NEOVERSE}"
    ),
    "i8mm": Option(("neon",), f"apple-m2 apple-m3 apple-m4 {_NEOVERSE}"),
    "bf16": Option(("neon",), f"apple-m2 apple-m3 apple-m4 {_NEOVERSE}"),
}

BASIC, EXTENDED, STRUCTURED, STRUCTURED_1 = (1, 0), (0x80000001, 0), (7, 0), (7, 1)
EAX, EBX, ECX = range(3)
CPUID_BITS = {
    "sse3": (BASIC, ECX, 0),
    "ssse3": (BASIC, ECX, 9),
    "cx16": (BASIC, ECX, 13),
    "sse4.1": (BASIC, ECX, 19),
    "sse4.2": (BASIC, ECX, 20),
    "popcnt": (BASIC, ECX, 23),
    "sahf": (EXTENDED, ECX, 0),
    "fma": (BASIC, ECX, 12),
    "movbe": (BASIC, ECX, 22),
    "xsave": (BASIC, ECX, 27),
    "avx": (BASIC, ECX, 28),
    "f16c": (BASIC, ECX, 29),
    "lzcnt": (EXTENDED, ECX, 5),
    "bmi": (STRUCTURED, EBX, 3),
    "avx2": (STRUCTURED, EBX, 5),
    "bmi2": (STRUCTURED, EBX, 8),
    "avx512f": (STRUCTURED, EBX, 16),
    "avx512dq": (STRUCTURED, EBX, 17),
    "avx512cd": (STRUCTURED, EBX, 28),
    "avx512bw": (STRUCTURED, EBX, 30),
    "avx512vl": (STRUCTURED, EBX, 31),
    "avx512vnni": (STRUCTURED, ECX, 11),
    "avxvnni": (STRUCTURED_1, EAX, 4),
    "avx512bf16": (STRUCTURED_1, EAX, 5),
}
"""The leaf and subleaf, register and bit of each x86 feature: in the order that the levels add them, then options."""

AT_HWCAP, AT_HWCAP2 = 16, 26
HARDWARE_CAPABILITIES = {"dotprod": (AT_HWCAP, 20), "i8mm": (AT_HWCAP2, 13), "bf16": (AT_HWCAP2, 14)}
"""The entry of Linux's auxiliary vector, and the bit, of each Arm feature."""

SYSCTL_NAMES = {
    "avx512f": "hw.optional.avx512f",
    "dotprod": "hw.optional.arm.FEAT_DotProd",
    "i8mm": "hw.optional.arm.FEAT_I8MM",
    "bf16": "hw.optional.arm.FEAT_BF16",
}
"""What macOS calls them. It turns AVX-512's registers on at a thread's first use, so the CPU cannot say."""


@functools.cache
def host_features(platform: str) -> set[str]:
    """The features of this machine, whose platform is given. LLVM does not look for Arm's options."""
    if platform.startswith("x86_64"):
        return {name for name, is_present in llvm.get_host_cpu_features().items() if is_present}
    library = ctypes.CDLL(None)
    if platform.endswith("macos"):
        return {name for name, key in SYSCTL_NAMES.items() if _sysctl(library, key)}
    read = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", library))
    return {name for name, (entry, bit) in HARDWARE_CAPABILITIES.items() if read(entry) >> bit & 1}


def _sysctl(library: ctypes.CDLL, key: str) -> int:
    answer, size = ctypes.c_int64(0), ctypes.c_size_t(8)
    library.sysctlbyname(key.encode(), ctypes.byref(answer), ctypes.byref(size), None, ctypes.c_size_t(0))
    return answer.value
