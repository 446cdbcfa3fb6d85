"""What a scripted function can change, kept region by region.

A place is a variable, or a cell, which holds an array's value or a container's items. Each open region has a frame with
the contents that it has given to places. Dropping a frame undoes a region, and `flow/joins.py` merges frames.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from tfc.dialects import tensor
from tfc.dialects.core import Location, Region, Size, TensorType, TraceError, Value
from tfc.frontends.python.context import Trace, refuse

tick = itertools.count(1).__next__
"""A clock, which tells whether something was written after a given moment of the trace."""


class Unreachable(Exception):
    """The code being traced is certain to fail here, so nothing after it runs."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.location = state().trace.here()


class NeedsConstant(TraceError):
    """Only a number that is known while tracing will do. Unrolling a loop may give one."""


class NeedsAliases(Exception):
    """These joins copied an object that is then written to. The trace starts again, and they follow its identity."""

    def __init__(self, sites: frozenset[Hashable]) -> None:
        self.sites = sites


@dataclass(eq=False)
class Frame:
    region: Region
    depth: int
    is_loop: bool = False
    is_sealed: bool = False
    """Whether the region belongs to other code, such as `tfc.grad`, and so cannot hand changes back."""
    contents: dict[Place, Any] = field(default_factory=dict)
    carried: dict[Place, tuple[Value, Value]] = field(default_factory=dict)
    """For each outer array that a loop's body touches, its value before the loop and its carry."""
    stream: Cell | None = None
    """The state of the random numbers, in the first frame and in a sealed one."""


class Surroundings(Protocol):
    def read(self, get: Callable[[], Any], key: Any = None) -> Any:
        """Takes in a global, a closed-over variable, or an attribute of an object from outside."""


class State:
    """One trace of a scripted function. `entry.py` says how functions are called."""

    def __init__(self, trace: Trace, exact_sites: set[Hashable], surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.trace, self.builder = trace, trace.builder
        self.frames = [Frame(self.builder.region, 0)]
        self.exact_sites = exact_sites
        self.path: tuple[Hashable, ...] = ()
        """The calls and unrolled trips that led here. A loop that is traced again has the same path."""
        self.hints: dict[Hashable, Any] = {}
        """The types that each loop's numbers settled on when it was last traced."""
        self.calls: list[Any] = []
        """The functions that are running, outermost first."""
        self.seed: Value | None = None
        """Where its random numbers start, once it is known to draw any."""

    def follow(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Runs the source of a plain Python function."""
        raise NotImplementedError

    def call_back(self, function: Followed, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Runs a function for other code, which gives and takes plain values."""
        raise NotImplementedError

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[Frame]:
        self.frames.append(frame)
        try:
            yield frame
        finally:
            self.frames.pop()

    @contextmanager
    def nested(self, is_loop: bool = False) -> Iterator[Frame]:
        """Traces into a new region. Sizes that clash there fail only if it runs."""
        was_strict, self.builder.strict = self.builder.strict, False
        try:
            with self.builder.nested() as region, self.inside(Frame(region, len(self.frames), is_loop)) as frame:
                if is_loop:
                    self.trace.repeats[region] = None
                yield frame
        finally:
            self.builder.strict = was_strict

    @contextmanager
    def reopened(self, frame: Frame) -> Iterator[None]:
        if frame is self.frames[-1]:
            yield
        else:
            with self.builder.nested(frame.region), self.inside(frame):
                yield

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """For places that exist from the start, however deep they are first met."""
        frames, self.frames = self.frames, self.frames[:1]
        try:
            with self.builder.outside(frames[0].region.depth):
                yield
        finally:
            self.frames = frames

    @contextmanager
    def along(self, step: Hashable) -> Iterator[None]:
        before, self.path = self.path, (*self.path, step)
        try:
            yield
        finally:
            self.path = before

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


class Followed:
    """A function whose source is run here. Other code, such as `tfc.grad`, may call it while its maker runs."""

    def __init__(self) -> None:
        self.maker = state()

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.maker.call_back(self, args, kwargs)


_current: ContextVar[State] = ContextVar("script")
state = _current.get


def running_state() -> State | None:
    return _current.get(None)


def fail(message: str, *shown: Value | Size) -> NoReturn:
    """Makes the program fail if it gets here."""
    tensor.assert_(state().builder.constant(False), message, *shown)
    raise Unreachable(message)


class Place:
    def __init__(self, content: Any) -> None:
        frame = state().frames[-1]
        self.depth, self.created_at = frame.depth, tick()
        self.written_at = 0
        frame.contents[self] = content

    def _home(self) -> Frame:
        for frame in reversed(state().frames):
            if self in frame.contents:
                return frame
        raise refuse("this was made inside a loop or a branch, and is used outside it; make it before")

    def peek(self) -> Any:
        """The content, only to see what kind it is."""
        return self._home().contents[self]

    def load(self) -> Any:
        return self.peek()

    def store(self, content: Any) -> None:
        frames = state().frames
        if any(frame.is_sealed for frame in frames[self.depth + 1 :]):
            raise refuse(
                "a function given to one of tfc's transforms or loops cannot change what it closes over; "
                "pass that as an argument and return the new value"
            )
        frames[-1].contents[self] = content


class Variable(Place):
    def __init__(self, name: str, content: Any) -> None:
        super().__init__(content)
        self.name = name


class Cell(Place):
    """One mutable object. An array's cell has a `type`, which its values keep."""

    def __init__(self, content: Any, type: TensorType | None = None, read_only: str = "") -> None:
        super().__init__(content)
        self.type = content.type.leaf if isinstance(content, Value) else type
        self.first = content
        self.read_only = read_only
        """Why it cannot be written, if so."""
        self.copied_at: frozenset[Hashable] = frozenset()
        """The joins that took it, or gave it, as a copy of what may be the same object."""
        self.listed_at: Location | None = None
        """Where a run-time list took a copy of it."""
        self.resized_at = self.rearranged_at = self.written_through_at = 0
        """When this list last changed its length, had an item leave its slot, and had one changed in place."""
        self.is_row_major = True

    @property
    def root(self) -> Cell:
        """The cell that a write to this one ends up in."""
        return self

    def load(self) -> Any:
        """An array becomes a carry of each loop that first touches it. Those that are not written are dropped later."""
        home, builder = self._home(), state().builder
        content = home.contents[self]
        if isinstance(content, Value) and not self.read_only:
            for frame in state().frames[home.depth + 1 :]:
                if frame.is_loop:
                    with builder.outside(frame.region.depth):
                        frame.carried[self] = content, builder.argument(content.type)
                    content = frame.contents[self] = frame.carried[self][1]
        return content

    def load_to_write(self) -> Any:
        """The content, for a caller that is about to store a changed one."""
        return self.load()

    def store(self, content: Any) -> None:
        self.require_writable()
        self.load()
        super().store(content)
        self.written_at = tick()

    def require_writable(self) -> None:
        if self.read_only:
            raise refuse(self.read_only)
        if self.copied_at:
            raise NeedsAliases(self.copied_at)
        if self.listed_at:
            message = "this changes an object that a list of run-time length also holds; give that list a `.copy()`"
            raise refuse(message, ("it goes into the list here", self.listed_at))
