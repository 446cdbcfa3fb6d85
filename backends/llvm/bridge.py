"""The native half of a call from Python, which is compiled once in a process.

It reads the arrays' addresses and sizes, which is slow from Python, and releases the GIL. Python's signal handlers
cannot run until the call returns, so it also stands in for the handler of SIGINT, and raises the signal again after.
"""

from __future__ import annotations

import ctypes
import functools
import signal

from tfc.backends.llvm.code import NULL, Reg, Unit
from tfc.backends.llvm.jit import Library
from tfc.backends.llvm.runtime import heap
from tfc.backends.llvm.runtime.layout import WORD, Context, Field, Status, Tensor
from tfc.backends.llvm.runtime.routine import Steps, i32, routine
from tfc.backends.llvm.target import find_target

PYTHON_FUNCTIONS = ("PyTuple_GetItem", "PyEval_SaveThread", "PyEval_RestoreThread")
WATCHED = Reg("ptr", "@watched")
"""The context that the main thread is running."""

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
    TENSORS = Field(24, "ptr")  # The first of the pointers to the arguments and the results.


@routine("i32", "ptr", "ptr")
def call(code: Steps, frame: Reg, arrays: Reg) -> Reg:
    tensors = code.at(frame, Frame.TENSORS)

    def describe(index: Reg) -> None:
        array = code.external("ptr", "PyTuple_GetItem", arrays, index)
        tensor = code.load("ptr", code.offset(tensors, "ptr", index))
        rank = code.convert("zext", code.get(array, ArrayObject.RANK), "i64")
        code.put(tensor, Tensor.DATA, code.get(array, ArrayObject.DATA))
        code.copy(code.at(tensor, Tensor.SHAPE), code.get(array, ArrayObject.SHAPE), code.mul(rank, WORD))

    code.each(0, code.get(frame, Frame.ARGUMENTS), describe)
    state = code.external("ptr", "PyEval_SaveThread")
    status = code.call("i32", code.get(frame, Frame.FUNCTION), code.get(frame, Frame.CONTEXT), tensors)
    code.external("void", "PyEval_RestoreThread", state)
    return status


@routine("void", "i32")
def interrupt(code: Steps, number: Reg) -> None:
    context = code.load("ptr", WATCHED)
    with code.when(code.is_set(context)):
        code.publish(context, Context.STOP, int(Status.INTERRUPTED))


@routine("i32", "ptr", "ptr")
def call_interruptibly(code: Steps, frame: Reg, arrays: Reg) -> Reg:
    """For the main thread only."""
    if code.unit.target.system == "windows":
        return call(code, frame, arrays)
    context, number = code.get(frame, Frame.CONTEXT), i32(int(signal.SIGINT))
    ours, theirs = code.stack("i64", SIGACTION_WORDS), code.stack("i64", SIGACTION_WORDS)
    code.clear(ours, WORD * SIGACTION_WORDS)
    code.store(interrupt.define(code.unit), ours)
    code.store(context, WATCHED)
    code.external("i32", "sigaction", number, ours, theirs)
    with code.when(code.compare("eq", code.load("i64", theirs), IGNORE_SIGNAL)):
        code.external("i32", "sigaction", number, theirs, NULL)
    status = call(code, frame, arrays)
    code.external("i32", "sigaction", number, theirs, NULL)
    code.store(NULL, WATCHED)
    with code.when(code.is_set(code.update("xchg", context, Context.STOP, 0))):
        code.external("i32", "raise", number)
    return status


class Bridge:
    def __init__(self) -> None:
        unit = Unit(find_target())
        names = [each.define(unit).name[1:] for each in (call, call_interruptibly, heap.discard)]
        functions = (text.replace("define internal", "define") for text in unit.definitions.values())
        lines = [f"{WATCHED.name} = internal global ptr null", *functions, "attributes #1 = { nounwind }"]
        self._library = Library("\n".join(lines), names, PYTHON_FUNCTIONS)
        plain, interruptible, discard = map(self._library.address, names)
        call_type = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
        self.call = call_type(plain)
        self.call_interruptibly = call_type(interruptible)
        self.discard = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(discard)


@functools.cache
def bridge() -> Bridge:
    return Bridge()
