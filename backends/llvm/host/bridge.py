"""The native half of a call from Python, which is compiled once in a process.

It reads and makes arrays, which is slow from Python, and releases the GIL. Python's signal handlers cannot run until
the call returns, so it also stands in for the handler of SIGINT, and raises the signal again afterwards.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import signal
import struct
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_void_p, py_object

from tfc.backends.llvm.code import NULL, Int, Reg, Unit
from tfc.backends.llvm.host.jit import Library
from tfc.backends.llvm.object.codegen import compile_text
from tfc.backends.llvm.runtime import blocks
from tfc.backends.llvm.runtime.layout import WORD, Context, Field, Status, Tensor
from tfc.backends.llvm.runtime.routine import Steps, i32, routine
from tfc.backends.llvm.target import find_target
from tfc.backends.signature import Parameter
from tfc.dialects.core.forking import after_fork

LEND_BYTES = 1 << 15
"""A result this large is handed to NumPy where it lies. A smaller one is quicker to copy."""

NUMPY_EMPTY = 184
"""The place of `PyArray_Empty` in the table of NumPy's C functions."""

WATCHED = Reg("ptr", "@watched")
"""The context that the main thread is running."""
DISPLACED = Reg("ptr", "@displaced")
"""What SIGINT did before that call."""

SIGACTION_WORDS = 32
"""More than any system's `struct sigaction` has. The handler comes first."""
IGNORE_SIGNAL = 1


class ArrayObject:
    """The start of NumPy's `PyArrayObject`, which is part of its stable ABI."""

    DATA = Field(object.__basicsize__, "ptr")
    RANK = Field(DATA.offset + 8, "i32")
    SHAPE = Field(DATA.offset + 16, "ptr")


class Frame:
    """What stays the same from call to call."""

    FUNCTION = Field(0, "ptr")
    CONTEXT = Field(8, "ptr")
    ARGUMENTS = Field(16)
    RESULTS = Field(24)
    COPY_LIMIT = Field(32)
    TENSORS = Field(40, "ptr")  # A pointer to the tensor of each argument and result. Their `Form`s come next.


class Form:
    DTYPE = Field(0, "ptr")
    RANK = Field(8)
    ELEMENT_BYTES = Field(16)
    SIZE = 24


def frame(function: int, context: int, tensors: Sequence[int], results: Sequence[Parameter], lends: bool) -> bytes:
    forms = [word for each in results for word in (id(each.dtype.numpy), len(each.shape), each.dtype.bytes)]
    counts = (len(tensors) - len(results), len(results))
    words = [function, context, *counts, LEND_BYTES if lends else sys.maxsize, *tensors, *forms]
    return struct.pack(f"{len(words)}Q", *words)


def _tensor(code: Steps, frame: Reg, index: Int) -> Reg:
    return code.load("ptr", code.offset(code.at(frame, Frame.TENSORS), "ptr", index))


@routine("i32", "ptr", "ptr")
def run(code: Steps, frame: Reg, arrays: Reg) -> Reg:
    def describe(index: Reg) -> None:
        array, tensor = code.external("ptr", "PyTuple_GetItem", arrays, index), _tensor(code, frame, index)
        rank = code.convert("zext", code.get(array, ArrayObject.RANK), "i64")
        code.put(tensor, Tensor.DATA, code.get(array, ArrayObject.DATA))
        code.copy(code.at(tensor, Tensor.SHAPE), code.get(array, ArrayObject.SHAPE), code.mul(rank, WORD))

    code.each(0, code.get(frame, Frame.ARGUMENTS), describe)
    state = code.external("ptr", "PyEval_SaveThread")
    context, tensors = code.get(frame, Frame.CONTEXT), code.at(frame, Frame.TENSORS)
    status = code.call("i32", code.get(frame, Frame.FUNCTION), context, tensors)
    code.external("void", "PyEval_RestoreThread", state)
    return status


@routine("ptr", "ptr", "ptr", "i64")
def result(code: Steps, tensor: Reg, form: Reg, limit: Reg) -> Reg:
    """A copy of it as an array, or None if it is too large to copy. Null if Python has no memory."""
    shape, rank, dtype = code.at(tensor, Tensor.SHAPE), code.get(form, Form.RANK), code.get(form, Form.DTYPE)

    def multiply(axis: Reg, size: Reg) -> list[Reg]:
        return [code.binary("mul", size, code.load("i64", code.offset(shape, "i64", axis)))]

    (size,) = code.loop(0, rank, multiply, [code.get(form, Form.ELEMENT_BYTES)])
    with code.when(code.compare("uge", size, limit)):
        code.leave(code.external("ptr", "Py_NewRef", Reg("ptr", f"inttoptr (i64 {id(None)} to ptr)")))
    code.external("void", "Py_IncRef", dtype)
    array = code.external("ptr", "PyArray_Empty", code.convert("trunc", rank, "i32"), shape, dtype, i32(0))
    with code.when(code.is_set(array)):
        code.copy(code.get(array, ArrayObject.DATA), code.get(tensor, Tensor.DATA), size)
    return array


def _answer(code: Steps, frame: Reg, status: Reg) -> Reg:
    """A list with each `result`, or else the status."""
    with code.when(code.is_set(status)):
        code.leave(code.external("ptr", "PyLong_FromLongLong", code.convert("zext", status, "i64")))
    first, count = code.get(frame, Frame.ARGUMENTS), code.get(frame, Frame.RESULTS)
    forms = code.offset(code.at(frame, Frame.TENSORS), "ptr", code.add(first, count))
    results = code.external("ptr", "PyList_New", count)
    code.leave_if(code.is_zero(results), NULL)

    def fill(index: Reg) -> None:
        tensor, form = _tensor(code, frame, code.add(first, index)), code.item(forms, Form.SIZE, index)
        item = result(code, tensor, form, code.get(frame, Frame.COPY_LIMIT))
        with code.when(code.is_zero(item)):
            code.external("void", "Py_DecRef", results)
            code.leave(NULL)
        code.external("i32", "PyList_SetItem", results, index, item)

    code.each(0, count, fill)
    return results


@routine("void", "i32")
def interrupt(code: Steps, number: Reg) -> None:
    context = code.load("ptr", WATCHED)
    with code.when(code.is_set(context)):
        code.publish(context, Context.STOP, int(Status.INTERRUPTED))


@routine("void")
def unwatch(code: Steps) -> None:
    """Ends a watch, as a child of `fork` must too if another thread forked during one."""
    if code.unit.target.system != "windows":
        with code.when(code.is_set(code.load("ptr", WATCHED))):
            code.external("i32", "sigaction", i32(int(signal.SIGINT)), DISPLACED, NULL)
            code.store(NULL, WATCHED)


def _run_interruptibly(code: Steps, frame: Reg, arrays: Reg) -> Reg:
    context, number = code.get(frame, Frame.CONTEXT), i32(int(signal.SIGINT))
    ours = code.stack("i64", SIGACTION_WORDS)
    code.clear(ours, WORD * SIGACTION_WORDS)
    code.store(interrupt.define(code.unit), ours)
    code.store(context, WATCHED)
    code.external("i32", "sigaction", number, ours, DISPLACED)
    with code.when(code.compare("eq", code.load("i64", DISPLACED), IGNORE_SIGNAL)):
        unwatch(code)
    status = run(code, frame, arrays)
    unwatch(code)
    with code.when(code.is_set(code.update("xchg", context, Context.STOP, 0))):
        code.external("i32", "raise", number)
    return status


@routine("ptr", "ptr", "ptr", "i32")
def call(code: Steps, frame: Reg, arrays: Reg, watch: Reg) -> Reg:
    """Only the main thread may `watch` for SIGINT."""
    watched = run if code.unit.target.system == "windows" else _run_interruptibly
    (status,) = code.choose(
        code.is_set(watch), lambda: [watched(code, frame, arrays)], lambda: [run(code, frame, arrays)]
    )
    return _answer(code, frame, status)


class Bridge:
    def __init__(self) -> None:
        unit = Unit(find_target())
        exports = [each.define(unit).name[1:] for each in (call, blocks.discard, unwatch)]
        imports = [(name[1:], _python_function(name[1:])) for name in unit.definitions if name.startswith("@Py")]
        functions = (text.replace("define internal", "define") for text in unit.definitions.values())
        lines = [
            f"{WATCHED.name} = internal global ptr null",
            f"{DISPLACED.name} = internal global [{SIGACTION_WORDS} x i64] zeroinitializer",
            *functions,
        ]
        self._library = Library([compile_text(lines, unit.target, is_optimised=False)], exports, imports)
        call_address, discard_address, unwatch_address = map(self._library.address, exports)
        self.call = ctypes.PYFUNCTYPE(py_object, c_char_p, py_object, c_int)(call_address)
        self.discard = ctypes.PYFUNCTYPE(None, c_void_p)(discard_address)
        self._unwatch = ctypes.PYFUNCTYPE(None)(unwatch_address)
        after_fork(self._recover_from_fork)

    def _recover_from_fork(self) -> None:
        self._unwatch()


def _python_function(name: str) -> int:
    if name != "PyArray_Empty":
        return int.from_bytes(ctypes.pythonapi[name], sys.byteorder)
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(c_void_p), py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(unwrap(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API, None)[NUMPY_EMPTY])


@functools.cache
def bridge() -> Bridge:
    return Bridge()
