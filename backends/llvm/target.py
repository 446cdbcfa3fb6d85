"""The machine that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class InstructionSet:
    """What kernels need to know of a CPU."""

    name: str
    vector_bytes: int
    registers: int
    has_fma: bool
    masked_bytes: int
    """The narrowest element that a masked load or store handles well; 0 if there are none."""


AVX512 = InstructionSet("avx512", vector_bytes=64, registers=32, has_fma=True, masked_bytes=1)
AVX2 = InstructionSet("avx2", vector_bytes=32, registers=16, has_fma=True, masked_bytes=4)
SSE2 = InstructionSet("sse2", vector_bytes=16, registers=16, has_fma=False, masked_bytes=0)
NEON = InstructionSet("neon", vector_bytes=16, registers=32, has_fma=True, masked_bytes=0)


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    isa: InstructionSet
