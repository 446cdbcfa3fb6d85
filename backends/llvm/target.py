"""The machine that code is generated for."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import llvmlite.binding as llvm

from tfc.backends.llvm.features import CPUID_BITS, OPTIONS, host_features
from tfc.dialects.core import CompileError, forking, suggest

# llvmlite lets one thread at a time into LLVM. A child must inherit neither its lock held nor LLVM half way through.
forking.hold_during_fork(llvm.ffi.lib._lock._lock)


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


TRIPLES = {
    "x86_64-linux": "x86_64-unknown-linux-gnu",
    "aarch64-linux": "aarch64-unknown-linux-gnu",
    "x86_64-windows": "x86_64-w64-windows-gnu",
    "x86_64-macos": "x86_64-apple-macosx11.0",
    "aarch64-macos": "arm64-apple-macosx11.0",
}
ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
SYSTEMS = {"linux": "linux", "windows": "windows", "mingw": "windows", "macos": "macos", "darwin": "macos"}


@dataclass(frozen=True)
class Level:
    """A set of instructions. Code for a named CPU is tuned for it, and keeps to its level and its `OPTIONS`."""

    cpu: str
    alias: str
    isa: InstructionSet
    features: tuple[str, ...]
    models: tuple[str, ...]


def _level(cpu: str, alias: str, isa: InstructionSet, last_feature: str, models: str) -> Level:
    features = tuple(CPUID_BITS)
    count = features.index(last_feature) + 1 if last_feature else 0
    return Level(cpu, alias, isa, features[:count], tuple(models.split()))


LEVELS = {
    "x86_64": (
        _level("x86-64", "sse2", SSE2, "", "generic k8 core2"),
        _level(
            "x86-64-v2", "sse4.2", SSE2, "sahf", "nehalem westmere sandybridge ivybridge silvermont goldmont tremont"
        ),
        _level(
            "x86-64-v3",
            "avx2",
            AVX2,
            "bmi2",
            "haswell broadwell skylake alderlake raptorlake meteorlake arrowlake lunarlake sierraforest "
            "znver1 znver2 znver3",
        ),
        _level(
            "x86-64-v4",
            "avx512",
            AVX512,
            "avx512vl",
            "skylake-avx512 cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake "
            "sapphirerapids emeraldrapids graniterapids znver4 znver5",
        ),
    ),
    "aarch64": (
        _level(
            "generic",
            "neon",
            NEON,
            "",
            "cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a76 cortex-a78 cortex-x1 ampere1 "
            "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 apple-m1 apple-m2 apple-m3 apple-m4",
        ),
    ),
}
"""For each architecture, from the oldest to the newest."""

FOREIGN_CPUS = {"x86_64": "avx2", "aarch64": "neon"}
"""What code for another machine assumes unless it is told."""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    isa: InstructionSet
    tune: str = "generic"
    options: tuple[str, ...] = ()
    """The features that it has beyond its level, `cpu`."""

    @property
    def instructions(self) -> str:
        """All that a machine needs to run the code, as `cpu=` spells it."""
        return "+".join([self.cpu, *self.options])

    @property
    def platform(self) -> str:
        return _platform(self.triple)

    @property
    def architecture(self) -> str:
        return self.platform.split("-")[0]

    @property
    def system(self) -> str:
        return self.platform.split("-")[1]

    def has(self, feature: str) -> bool:
        """Whether code may use a feature, by LLVM's name for it: one of its level's, or an option."""
        return f"+{feature}" in self.features.split(",")


def find_target(target: str | None = None, cpu: str | None = None) -> Target:
    """By default this machine. Names are checked here, since LLVM ends the process on one that it does not know."""
    platform = host_platform() if target is None else _platform(target)
    architecture = platform.split("-")[0]
    if cpu is None:
        cpu = "native" if platform == host_platform() else FOREIGN_CPUS[architecture]
    levels = LEVELS[architecture]
    named = {name: level for level in levels for name in (level.alias, level.cpu, *level.models)}
    model, *asked = str(cpu).split("+")
    if model == "native" and host_platform().startswith(architecture):
        level, model, present = _host_levels()[-1], llvm.get_host_cpu_name(), host_features(host_platform())
    elif model in named:
        level, present = named[model], {name for name, option in OPTIONS.items() if model in option.models.split()}
    else:
        hint = suggest(model, named) or f"; choose among {', '.join(level.alias for level in levels)}"
        raise CompileError(f"unknown CPU {cpu!r} for {architecture}{hint}")
    allowed = [name for name, option in OPTIONS.items() if level.alias in option.levels]
    for name in asked:
        if name not in (*allowed, *level.features):
            hint = f"; it may add {', '.join(allowed)}" if allowed else ""
            raise CompileError(f"{name!r} is not a feature that {level.alias} can add{hint}")
    options = tuple(name for name in allowed if name in present or name in asked)
    features = ",".join(f"+{feature}" for feature in (*level.features, *options))
    tune = model if model in level.models else "generic"
    return Target(TRIPLES[platform], level.cpu, features, level.isa, tune, options)


def runnable_target(cpu: str | None = None) -> Target:
    target = find_target(cpu=cpu)
    if reason := why_not_here(target.platform, target.instructions):
        raise CompileError(f"cpu={cpu!r} {reason}")
    return target


def host_cpus() -> list[str]:
    """A `cpu=` name for each instruction set that this machine can run, the best first."""
    names, best = [level.isa.name for level in reversed(_host_levels())], find_target()
    return list(dict.fromkeys(["+".join([_host_levels()[-1].alias, *best.options])] * bool(best.options) + names))


def why_not_here(platform: str, instructions: str) -> str | None:
    """What stops this machine from running code for that platform and those instructions, if anything does."""
    cpu, *options = instructions.split("+")
    if platform != host_platform():
        return f"is for {platform}, but this machine is {host_platform()}"
    if cpu not in (level.cpu for level in _host_levels()):
        return f"needs the instructions of {cpu}, but this CPU has only those of {_host_levels()[-1].cpu}"
    if lacking := [name for name in options if name not in host_features(platform)]:
        return f"needs the instructions of {' and '.join(lacking)}, which this CPU lacks"
    return None


@functools.cache
def host_platform() -> str:
    return _platform(llvm.get_process_triple())


@functools.cache
def _host_levels() -> list[Level]:
    levels = LEVELS[host_platform().split("-")[0]]
    return [level for level in levels if host_features(host_platform()).issuperset(level.features)]


def _platform(triple: str) -> str:
    """The key of `TRIPLES` for any usual spelling of a target."""
    first, *rest = triple.lower().replace("x86-64", "x86_64").split("-")
    systems = [system for prefix, system in SYSTEMS.items() if any(part.startswith(prefix) for part in rest)]
    platform = f"{ARCHITECTURES.get(first)}-{systems[0] if systems else None}"
    if platform not in TRIPLES:
        raise CompileError(f"unknown target {triple!r}; choose among {', '.join(TRIPLES)}")
    return platform
