"""A 1024-cube matrix product on one thread, against the multiply-add peak of each instruction set that runs here.

python benchmarks/peak.py
"""

import ctypes

import llvmlite.binding as llvm
import numpy as np
from timing import seconds_per_call

import tfc
from tfc.backends.llvm.object.codegen import initialise
from tfc.backends.llvm.target import host_cpus, runnable_target

SIZE, CHAINS, TRIPS, ROUNDS = 1024, 12, 2_000_000, 9


def peak_loop(target):
    """Independent chains of multiply-adds that touch no memory."""
    lanes = target.isa.vector_bytes // 4
    type = f"<{lanes} x float>"
    chains = range(CHAINS)
    text = "\n".join(
        [
            f"declare {type} @llvm.fma.v{lanes}f32({type}, {type}, {type})",
            f'define void @spin(ptr %data) "min-legal-vector-width"="{32 * lanes}" {{',
            f"entry: %x = load {type}, ptr %data, align 4",
            "br label %loop",
            "loop: %i = phi i64 [0, %entry], [%next, %loop]",
            *(f"%a{n} = phi {type} [splat (float {n}.0), %entry], [%b{n}, %loop]" for n in chains),
            *(f"%b{n} = call {type} @llvm.fma.v{lanes}f32({type} %x, {type} %x, {type} %a{n})" for n in chains),
            "%next = add i64 %i, 1",
            f"%more = icmp ult i64 %next, {TRIPS}",
            "br i1 %more, label %loop, label %done",
            "done:",
            *(f"store volatile {type} %b{n}, ptr %data, align 4" for n in chains),
            "ret void }",
        ]
    )
    machine = llvm.Target.from_triple(target.triple).create_target_machine(cpu=target.cpu)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    return engine, lambda: spin((ctypes.c_float * lanes)()), 2 * lanes * CHAINS * TRIPS


def main():
    initialise()
    module = tfc.trace(lambda x, y: x @ y, inputs={"x": f"f32[N,{SIZE}]", "y": f"f32[{SIZE},{SIZE}]"})
    x, y = np.random.default_rng(0).random((2, SIZE, SIZE), np.float32)
    for cpu in host_cpus():
        if not (target := runnable_target(cpu)).isa.has_fma:
            continue
        _engine, spin, flops = peak_loop(target)
        program = tfc.compile(module, threads=1, cpu=cpu)
        rounds = [
            (seconds_per_call(spin, 0.1), seconds_per_call(lambda p=program: p(x, y), 0.1)) for _ in range(ROUNDS)
        ]
        peak, reached = np.array([flops, 2 * SIZE**3]) / np.min(rounds, axis=0) / 1e9
        print(f"{target.isa.name:8} peak {peak:.0f} GFLOP/s, matmul {reached:.0f} GFLOP/s: {reached / peak:.0%}")


if __name__ == "__main__":
    main()
