"""Runs single elementwise ops as native loops over vectors of a chosen length."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

from tfc.backends.llvm.code import Code, Unit, vector
from tfc.backends.llvm.emit import elementwise
from tfc.backends.llvm.target import AVX2, AVX512, NEON, SSE2, Target
from tfc.dialects.core import DType
from tfc.dialects.core.types import float_limits

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_HAS = llvm.get_host_cpu_features()
TARGETS = [
    Target(llvm.get_process_triple(), cpu, "", isa)
    for cpu, isa, feature in [("x86-64-v4", AVX512, "avx512vl"), ("x86-64-v3", AVX2, "avx2"), ("x86-64", SSE2, "sse2")]
    if _HAS.get(feature)
] or [Target(llvm.get_process_triple(), "generic", "", NEON)]


def _loop(unit, lanes, definition, dtypes, result_dtype):
    code = Code(unit)
    count, output, *inputs = code.parameter("i64"), *(code.parameter("ptr") for _ in range(len(dtypes) + 1))

    def read(pointer, dtype, index):
        element = elementwise.memory_type(dtype)
        stored = code.load(vector(element, lanes), code.offset(pointer, element, index))
        return elementwise.from_memory(code, stored, dtype)

    def trip(index):
        operands = [read(pointer, dtype, index) for pointer, dtype in zip(inputs, dtypes)]
        result = elementwise.emit_elementwise(code, definition, operands, dtypes[-1], result_dtype)
        stored = elementwise.to_memory(code, result, result_dtype)
        code.store(stored, code.offset(output, stored.element, index))

    code.loop(0, count, trip, step=lanes or 1)
    code.do("ret void")
    return code


class Loops:
    """One native function for each case: (lanes, definition, operand dtypes, result dtype)."""

    def __init__(self, target, cases):
        unit = Unit(target)
        self.names = {case: f"case{number}" for number, case in enumerate(cases)}
        for case, name in self.names.items():
            unit.add(_loop(unit, *case), f"@{name}")
        text = "\n".join(unit.definitions.values()).replace("internal void @case", "void @case")
        module = llvm.parse_assembly(text + f'\nattributes #0 = {{ nounwind "target-cpu"="{target.cpu}" }}')
        module.verify()
        machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, jit=True)
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
        passes.getModulePassManager().run(module, passes)
        self.module, self.machine = module, machine
        self.engine = llvm.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()

    def run(self, case, *operands):
        lanes, result_dtype, count = case[0], case[3], len(operands[0])
        padded = [np.concatenate([operand, np.zeros(lanes, operand.dtype)]) for operand in operands]
        output = np.empty(count + lanes, DType(result_dtype).numpy)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(operands) + 1))
        function = signature(self.engine.get_function_address(self.names[case]))
        function(count, *(array.ctypes.data for array in [output, *padded]))
        return output[:count]


def edge_values(dtype):
    """The numbers of a type at which ops tend to go wrong."""
    if not dtype.is_float:
        if not dtype.is_integer:
            return np.array([False, True])
        low, high = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
        near = [0, 1, -1, 2, -2, 3, 7, -7, 100, dtype.bits - 1, dtype.bits, 2049, 65519, 65520, 2**24 + 1, 2**53 + 1]
        return np.array([n for n in [*near, low, low + 1, high - 1, high] if low <= n <= high], dtype.numpy)
    info = float_limits(dtype.numpy)
    sizes = [0, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7, 127.5, 128, 255.9, 256, 1e3, 65504, 65519.99, 65520, np.inf, np.nan]
    sizes += [info.smallest_subnormal, info.tiny, info.max, 1 - info.epsneg, 1 + info.eps, 1 / info.eps - 0.5]
    sizes += [2.0**31, 2.0**32, 2.0**63, 2.0**64, 1 + 2.0**-11 + 2.0**-40, 2.0**-25, 2.0**-25 + 2.0**-70]
    with np.errstate(over="ignore"):
        sizes = np.array(sizes, np.float64).astype(dtype.numpy)
    return np.concatenate([sizes, -sizes])


def same_bits(first, second):
    """Whether each pair of elements is the same number; any NaN serves for another."""
    unsigned = f"u{first.itemsize}"
    return (first.view(unsigned) == second.view(unsigned)) | ((first != first) & (second != second))
