"""Runs an object file from Python."""

from __future__ import annotations

import ctypes
import mmap
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_int64, c_void_p
from typing import Any, TypeVar

import numpy as np

from tfc.backends.llvm.host.bridge import bridge, frame
from tfc.backends.llvm.host.jit import Library
from tfc.backends.llvm.object import bundle
from tfc.backends.llvm.object.manifest import Manifest, cached_parameter
from tfc.backends.llvm.object.services import ROUTINES
from tfc.backends.llvm.runtime.layout import WORD, Status, Tensor
from tfc.backends.llvm.target import why_not_here
from tfc.backends.signature import Parameter
from tfc.dialects.core import ArgumentError, Array, LoadError, RunError
from tfc.dialects.core.forking import after_fork
from tfc.dialects.core.weights import immutable

TENSOR_WORDS = Tensor.SIZE // WORD
SPARE_BLOCKS = 1
"""For each result, how many blocks of dead arrays may wait for the next call. Any more go back to the system."""

PROTOTYPES: dict[str, Callable[[int], Any]] = {
    "create": ctypes.PYFUNCTYPE(c_void_p, c_int),
    "destroy": ctypes.PYFUNCTYPE(None, c_void_p),
    "error": ctypes.PYFUNCTYPE(c_char_p, c_void_p),
    "tfc_call": int,
    "tfc_lend": ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_int64),
    "tfc_take_back": ctypes.PYFUNCTYPE(None, c_void_p, c_void_p),
    "get_variable": ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p),
    "set_variable": ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p),
    "tfc_share_variable": ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p),
    "tfc_trim": ctypes.CFUNCTYPE(None, c_void_p),
}
SINCE_VERSION_2 = ("tfc_share_variable", "tfc_trim")
NOTHING_SHARED: Mapping[str, Array] = {}
FIRST_CACHED = cached_parameter(0).name

Given = TypeVar("Given")
Made = TypeVar("Made")


class NativeExecutable:
    """Calls from several threads each get a context, unless the program writes a variable: then they take turns."""

    def __init__(self, image: bytes, threads: int | None = None, weights: Mapping[str, Array] = NOTHING_SHARED) -> None:
        """`weights` are the `immutable` values of the variables, for an object that was made without them."""
        self.manifest = manifest = Manifest.read(image)
        if reason := why_not_here(manifest.platform, manifest.cpu):
            raise LoadError(f"the object {reason}; compile it for this machine")
        self.signature = manifest.signature
        self._threads = min(threads or 0, 1 << 30)
        self._routines = _Routines(image, manifest)
        self._idle = [self._new_context()]
        self._variables = {variable.name: variable for variable in self.signature.variables}
        self._takes_turns = manifest.writes_variables and bool(self._variables)
        self._shares_cache = bool(manifest.cached) and not self._takes_turns and not manifest.guard_pages
        self._shared = weights
        """Where calls only read variables: those that have been set, then the cached values. It is never changed."""
        self._turn = threading.RLock()
        after_fork(self._recover_from_fork)

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        return self._with_context(self._run_and_share if self._shares_cache else _Context.run, arguments)

    def _run_and_share(self, context: _Context, arguments: Sequence[Array]) -> list[Array]:
        """What one context has computed from the weights serves all."""
        results, before = context.run(arguments), context.shared
        if FIRST_CACHED not in before:
            context.lend_cache()
            with self._turn:
                self._shared = context.shared if self._shared is before else self._shared
        return results

    def get_variable(self, name: str) -> Array:
        return self._with_context(_Context.read, self._variables[name])

    def set_variable(self, name: str, value: Array) -> None:
        if self._takes_turns:
            with self._turn:
                self._idle[0].assign("set_variable", name, value)
            return
        copy = immutable(value)
        with self._turn:
            self._shared = {key: array for key, array in self._shared.items() if key in self._variables} | {name: copy}

    def trim(self) -> None:
        """Keeps one idle context, for its threads and variables. Calls that are under way keep theirs."""
        del self._idle[1:]
        if "tfc_trim" in self._routines:
            self._with_context(_Context.trim, None)
        else:
            with self._turn:
                self._renew()

    def _new_context(self) -> _Context:
        return _Context(self._routines, self.manifest, self._threads)

    def _with_context(self, use: Callable[[_Context, Given], Made], given: Given) -> Made:
        if self._takes_turns:
            with self._turn:
                return use(self._idle[0], given)
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context()
        try:
            if context.shared is not self._shared:
                context.share(self._shared)
            return use(context, given)
        finally:
            self._idle.append(context)

    def _renew(self) -> None:
        """Replaces the idle contexts with one that has nothing but the variables."""
        context = self._new_context()
        for name in self._variables if self._takes_turns else ():
            context.assign("set_variable", name, self.get_variable(name))
        self._idle[:] = [context]

    def _recover_from_fork(self) -> None:
        """If another thread was in a call, the child has its turn held for ever and its context half changed."""
        if self._turn.acquire(blocking=False):
            self._turn.release()
            return
        self._turn = threading.RLock()
        if self._takes_turns:
            self._idle[0].destroy.detach()
            self._renew()


class _Routines(dict[str, Any]):
    """An object's exports, which keep its code and its arrays in memory."""

    def __init__(self, image: bytes, manifest: Manifest) -> None:
        names = [name for name in PROTOTYPES if manifest.signature.variables or not name.endswith("variable")]
        names = [name for name in names if manifest.version > 1 or name not in SINCE_VERSION_2]
        symbols = [f"{manifest.prefix}_{name}" if manifest.prefix else ROUTINES[name].name[1:] for name in names]
        objects, self.arrays = ([image], {}) if manifest.prefix else bundle.unpack(image)
        self.library = Library(objects, symbols, [(name, array.ctypes.data) for name, array in self.arrays.items()])
        super().__init__((name, PROTOTYPES[name](self.library.address(at))) for name, at in zip(names, symbols))


class _Context:
    """A native context, and the tensors through which it is called."""

    def __init__(self, routines: _Routines, manifest: Manifest, threads: int) -> None:
        self.routines, self.manifest, self.bridge = routines, manifest, bridge()
        self.handle = routines["create"](threads)
        if not self.handle:
            raise RunError("out of memory")
        self.returned: list[int] = []
        self.shared = NOTHING_SHARED
        self.loans: dict[str, Array] = {}
        self.destroy = weakref.finalize(self, _destroy, routines, self.handle, self.returned)
        self.destroy.atexit = False

        self.argument_count, self.results = len(manifest.signature.arguments), manifest.signature.results
        self.tensors = np.zeros((self.argument_count + len(self.results), TENSOR_WORDS), np.int64)
        addresses = [tensor.ctypes.data for tensor in self.tensors]
        self.frame = frame(routines["tfc_call"], self.handle, addresses, self.results, lends=not manifest.guard_pages)

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        arrays = tuple(map(_guarded, arguments) if self.manifest.guard_pages else arguments)
        if len(arrays) != self.argument_count:
            raise ArgumentError(f"expected {self.argument_count} arguments, found {len(arrays)}")
        if self.returned:
            self.take_back()
        watch = self.manifest.polls and threading.get_ident() == threading.main_thread().ident
        # After a signal whose handler raises nothing, the call starts again. It has changed nothing yet.
        while isinstance(answer := self.bridge.call(self.frame, arrays, watch), int):
            if answer == Status.BAD_ARGUMENT:
                self.manifest.signature.check_sizes(arrays)  # It words the error as the reference does.
            if answer != Status.INTERRUPTED:
                raise self.failure(answer)
        return [self.lend(index) if copy is None else copy for index, copy in enumerate(answer)]

    def lend(self, result: int) -> Array:
        return _Loan(self, result, self.tensors[self.argument_count + result], self.results[result]).array()

    def take_back(self) -> None:
        while self.returned:
            self.routines["tfc_take_back"](self.handle, self.returned.pop())

    def trim(self, _: None) -> None:
        self.take_back()
        self.routines["tfc_trim"](self.handle)

    def read(self, variable: Parameter) -> Array:
        tensor = np.zeros(TENSOR_WORDS, np.int64)
        self.access("get_variable", variable.name, tensor)
        return _View(tensor, variable).array().copy()

    def share(self, values: Mapping[str, Array]) -> None:
        """Holding on to the arrays keeps them alive for as long as this context reads them."""
        changed = {name: value for name, value in values.items() if value is not self.shared.get(name)}
        for name, value in changed.items():
            self.assign("tfc_share_variable", name, value)
        self.shared, self.loans = values, {}

    def lend_cache(self) -> None:
        """Turns the cached values, which a call has just computed, into shared arrays."""
        tensor, count = np.zeros(TENSOR_WORDS, np.int64), self.manifest.cached
        for number in reversed(range(count)):
            # Ctrl-C may stop this at any point. What has been lent stays held, and the next call lends the rest.
            if (parameter := cached_parameter(number)).name not in self.loans:
                self.access("get_variable", parameter.name, tensor)
                self.loans[parameter.name] = _Loan(self, number - count, tensor, parameter).array()
        self.shared = {**self.shared, **self.loans}

    def assign(self, routine: str, name: str, value: Array) -> None:
        self.access(routine, name, np.array([value.ctypes.data, *value.shape], np.int64))

    def access(self, routine: str, name: str, tensor: Array) -> None:
        key = name.encode(errors="replace").replace(b"\0", b" ")
        if status := self.routines[routine](self.handle, key, tensor.ctypes.data):
            raise self.failure(status)

    def failure(self, status: int) -> Exception:
        message = bytes(self.routines["error"](self.handle)).decode(errors="replace")
        return ArgumentError(message) if status == Status.BAD_ARGUMENT else RunError(message)


class _View:
    """A native tensor, as NumPy can take it."""

    def __init__(self, tensor: Array, parameter: Parameter) -> None:
        data, *shape = tensor[: 1 + len(parameter.shape)].tolist()
        self.__array_interface__ = {"data": (data, False), "shape": tuple(shape), "typestr": parameter.dtype.numpy.str}
        self.dtype = parameter.dtype.numpy

    def array(self) -> Array:
        """The interface cannot name bfloat16."""
        array = np.asarray(self)
        return array if array.dtype == self.dtype else array.view(self.dtype)


class _Loan(_View):
    """The base of an array whose memory is a block of the runtime's, which goes back when the array dies."""

    block = 0

    def __init__(self, context: _Context, result: int, tensor: Array, parameter: Parameter) -> None:
        super().__init__(tensor, parameter)
        self.lender, self.bridge = weakref.ref(context), context.bridge
        self.block = context.routines["tfc_lend"](context.handle, result)

    def __del__(self) -> None:
        if not self.block:
            return
        context = self.lender()
        if context and len(context.returned) < SPARE_BLOCKS * len(context.results):
            context.returned.append(self.block)
        else:
            self.bridge.discard(self.block)


def _destroy(routines: _Routines, handle: int, returned: list[int]) -> None:
    for block in returned:
        routines["tfc_take_back"](handle, block)
    routines["destroy"](handle)


def _guarded(array: Array) -> Array:
    """A read-only copy that ends where a page that cannot be touched begins, and has another before it."""
    page = mmap.PAGESIZE
    end = page + array.nbytes + -array.nbytes % page
    memory = mmap.mmap(-1, end + page)
    copy = np.ndarray(array.shape, array.dtype, memory, end - array.nbytes)
    copy[...] = array
    start, protect = np.frombuffer(memory).ctypes.data, ctypes.CDLL(None).mprotect
    protect(c_void_p(start), ctypes.c_size_t(len(memory)), 0)
    protect(c_void_p(start + page), ctypes.c_size_t(end - page), mmap.PROT_READ)
    return copy
