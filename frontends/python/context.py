"""The trace in progress, and the line of the user's code that it has reached."""

from __future__ import annotations

import inspect
import itertools
import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

import numpy as np

from tfc.dialects import func, random, tensor
from tfc.dialects.core import (
    Array,
    Builder,
    DType,
    Location,
    Region,
    Size,
    Symbol,
    TraceError,
    Value,
    VerifyError,
)
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import as_symbol, is_nonnegative, substitute, symbols, terms

LIBRARIES = ("tfc", "numpy", "scipy", "contextlib")

ALTERNATIVES: dict[str, str] = {}
"""What to write in place of a function of SciPy's, by its name. `tfc.frontends.python.scipy` fills it."""


class Trace:
    """One run of a Python function on traced values."""

    def __init__(self, strict: bool = True, order: int = 0) -> None:
        self.builder = Builder(strict=strict, follows_i32=False)
        self.order = order
        """How many times the code being traced may yet be differentiated."""
        self._needed: set[Symbol] = set()
        self.refusal: TraceError | None = None
        """The latest refusal to give Python a number, which NumPy may have swallowed."""
        self.guards: list[Callable[[], bool]] = []
        """Each says whether something that a scripted function read from outside is still as it was."""
        self.place: Location | None = None
        """Where a scripted function has got to, which Python's own stack does not show."""
        self.loop_starts: dict[Symbol, Size] = {}
        self.loop_path = [0]
        """For the function and each loop body being traced in it, how many loops it has begun."""
        self.settled: dict[tuple[Any, ...], Any] = {}
        """What each loop's carries came to, for when a loop around it is traced again."""
        self.repeats: dict[Region, Callable[[], Value] | None] = {}
        """The regions that run many times, each with a way to get the number of its lane or trip, if it has one."""
        self.seeds = 0
        """How many streams of random numbers have been started."""
        self._captured: dict[tuple[Any, ...], Array] = {}
        self._locations: dict[tuple[CodeType, int], Location] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        except (TypeError, ValueError, IndexError) as error:
            if self.refusal and _was_raised_at(error, self.refusal.location):
                raise self.refusal from None
            raise
        finally:
            _current.reset(token)
            self._captured.clear()

    @contextmanager
    def differentiated(self, times: int) -> Iterator[None]:
        self.order += times
        try:
            yield
        finally:
            self.order -= times

    @contextmanager
    def lenient(self) -> Iterator[None]:
        """Leaves sizes that are declared to differ to be compared at run time."""
        before, self.builder.strict = self.builder.strict, False
        try:
            yield
        finally:
            self.builder.strict = before

    def here(self) -> Location:
        if self.place:
            return self.place
        frame = _user_frame()
        key = (frame.f_code, frame.f_lasti)
        if key not in self._locations:
            self._locations[key] = _locate(frame)
        return self._locations[key]

    def capture(self, array: Array) -> Value:
        """A constant copy of the array as it is now. Equal arrays share one."""
        dtype = DType.of(array.dtype).numpy
        data = array.astype(dtype, copy=False).tobytes()
        copy = self._captured.setdefault((dtype, array.shape, data), np.frombuffer(data, dtype).reshape(array.shape))
        return self.builder.constant(copy)

    def random_state(self) -> Value:
        with self.builder.outside(0):
            return func.read(self.builder, func.RANDOM_STATE, np.zeros(2, np.uint64))

    def new_seed(self) -> Value:
        """A u64 that differs from call to call of the program, and from every other that this gives."""
        self.seeds += 1
        with self.builder.outside(0):
            seed, calls = (tensor.row(self.random_state(), position) for position in (0, 1))
            return random.threefry(random.threefry(seed, calls), self.seeds)

    def is_nonnegative(self, size: Size) -> bool:
        """Whether `size >= 0` is evident, given that no loop's index is below its start."""
        if any(factor < 0 for monomial, factor in terms(size).items() if monomial):
            return False
        lowest = {symbol: self.loop_starts.get(symbol, symbol.size) for symbol in symbols(size)}
        return all(map(is_nonnegative, lowest.values())) and is_nonnegative(substitute(size, lowest.__getitem__))

    def need_sizes_behind(self, value: Value) -> bool:
        """Records the arguments' symbols that `value` is computed from, unless it also depends on data."""
        arguments = self.builder.open_regions[0].arguments
        given = {symbol for argument in arguments for symbol in argument.bound_symbols()}
        found, seen, pending = set(), {value}, [value]
        while pending:
            op = pending.pop().op
            if op is None or op.regions:
                return False
            used = {symbol for size in sizes_in(tuple(op.attrs.values())) for symbol in symbols(size)}
            found |= used & given
            sources = {*op.operands, *(symbol.value for symbol in used - given)} - seen
            seen |= sources
            pending += sources
        self._needed |= found
        return bool(found)

    def needed_axes(self) -> set[int]:
        """The sizes that Python has asked for as numbers, counting through the axes of all the arguments."""
        sizes = (size for argument in self.builder.open_regions[0].arguments for size in argument.shape)
        return {position for position, size in enumerate(sizes) if as_symbol(size) in self._needed}


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
active = _current.get


def current() -> Trace:
    trace = active()
    assert trace is not None, "only code that runs inside a trace asks for it"
    return trace


@contextmanager
def user_operation() -> Iterator[Builder]:
    """Gives the ops built inside it the user's line, and words a broken type rule as a failure to trace that line."""
    trace = current()
    try:
        with trace.builder.at(trace.here()):
            yield trace.builder
    except VerifyError as error:
        raise TraceError(error.message, trace.here(), error.notes) from None


def here() -> Location:
    trace = active()
    return trace.here() if trace else _locate(_user_frame())


def refuse(message: str, *notes: tuple[str, Location]) -> TraceError:
    return TraceError(message, here(), notes)


def _scipy_names(frame: FrameType) -> list[str]:
    """The public names that a frame of SciPy's may stand for: its own, or those of the functions that it wraps."""
    wrapped = (frame.f_locals.get(name) for name in frame.f_code.co_freevars)
    known = [(each.__module__, each.__name__) for each in wrapped if inspect.isfunction(each)]
    known.append((str(frame.f_globals.get("__name__")), frame.f_code.co_name))
    names = (".".join([*module.split(".")[:2], name]) for module, name in known)
    return [name for name in names if name.startswith("scipy.") and "._" not in name]


def scipy_complaint() -> str | None:
    """If the user's line is calling a function of SciPy's: that it cannot be traced, and what can."""
    user, frame, name = _user_frame(), inspect.currentframe(), None
    while frame and frame is not user:
        if str(frame.f_globals.get("__name__")).startswith("scipy."):
            name = next(iter(_scipy_names(frame)), name)
        frame = frame.f_back
    advice = f"use {ALTERNATIVES[name]}" if name in ALTERNATIVES else "write it with NumPy's functions"
    return name and f"{name} cannot be traced; {advice}"


def definition_of(function: Any) -> Location:
    """Where a function of the user's is written."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return here()
    text = linecache.getline(code.co_filename, code.co_firstlineno).rstrip()
    return Location(code.co_filename, code.co_firstlineno, text=text)


def _user_frame() -> FrameType:
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in LIBRARIES:
        frame = frame.f_back
    return frame


def _locate(frame: FrameType) -> Location:
    file = frame.f_code.co_filename
    # There is a position for each two bytes of code.
    _, _, offset, _ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    text = linecache.getline(file, frame.f_lineno, frame.f_globals).rstrip()
    column = 0 if offset is None else len(text.encode()[:offset].decode(errors="ignore")) + 1
    return Location(file, frame.f_lineno, column if text else 0, text)


def _was_raised_at(error: Exception, location: Location) -> bool:
    entry = error.__traceback__
    while entry and (entry.tb_frame.f_code.co_filename, entry.tb_lineno) != (location.file, location.line):
        entry = entry.tb_next
    return entry is not None
