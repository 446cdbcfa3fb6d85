"""The functions that users call. LLVM and protobuf load only when one of them needs to."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfc import textir
from tfc.backends.numpy.executable import NumpyExecutable
from tfc.backends.signature import Executable
from tfc.dialects import core
from tfc.dialects.core import ArgumentError, CompileError, LoadError, Module, suggest
from tfc.dialects.core.diagnostics import kind_of
from tfc.dialects.core.forking import no_fork
from tfc.dialects.func import RANDOM_STATE
from tfc.driver.files import read_bytes
from tfc.driver.freezing import freeze_variables
from tfc.driver.loading import Names, is_onnx_model, load_module
from tfc.driver.pipeline import REFERENCE, run_own_passes, run_passes
from tfc.program import Program

if TYPE_CHECKING:
    from onnx import ModelProto

BACKENDS = ("llvm", "numpy")
MAX_THREADS = 1024


def parse(text: str, filename: str = "<text>") -> Module:
    """Parses and verifies text IR. `filename` is what errors call the text. `str(module)` prints it again."""
    require(text, str, "parse takes text IR as a str; tfc.load reads a file")
    return textir.parse(text, filename)


def load(
    path: str | os.PathLike[str] | ModelProto,
    *,
    inputs: Names | Mapping[str, str | None] | None = None,
    outputs: Names | None = None,
    constants: Mapping[str, Any] | None = None,
    signature: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    init: Names | None = None,
    targets: Names | None = None,
    freeze: bool = False,
    ignore_custom_gradients: bool = False,
) -> Module:
    """Reads text IR (`.ir`), a GraphDef (`.pb`, `.pbtxt`), a `.meta` graph, a SavedModel folder or ONNX.

    An ONNX model is a file whose name ends in `.onnx`, or an `onnx.ModelProto`.

    Args:
        inputs: the tensors to feed, as names or as a mapping from names to types such as `"f32[B,?,28]"`.
        outputs: the tensors to return. Left out, inputs and outputs are worked out from the graph.
        constants: arrays to freeze in place of these inputs.
        signature: which of a SavedModel's signatures to import.
        checkpoint: where the values of the variables are.
        init: nodes that run once, now.
        targets: nodes that run on each call, such as a training step.
        freeze: make constants of the variables that the program never writes.
        ignore_custom_gradients: differentiate TensorFlow's ops themselves, whatever rules the model names.
    """
    if not is_onnx_model(path):
        require(path, str | os.PathLike, "load takes a path or an onnx.ModelProto")
    require(checkpoint, str | os.PathLike | None, "`checkpoint` is a path")
    require(signature, str | None, "`signature` is the name of a signature")
    if isinstance(path, str) and "\n" in path and not os.path.exists(path):
        raise LoadError("load takes a path, found several lines of text; tfc.parse reads text IR from a str")
    module = load_module(
        Path(path) if isinstance(path, str | os.PathLike) else path,
        inputs=inputs,
        outputs=outputs,
        constants=constants,
        signature=signature,
        checkpoint=checkpoint,
        init=init,
        targets=targets,
        ignore_custom_gradients=ignore_custom_gradients,
    )
    return freeze_variables(module) if freeze else module


def verify(module: Module) -> None:
    """Raises `VerifyError` at the first rule of types or scopes that the module breaks."""
    require_module(module, "verify")
    core.verify(module)


def compile(
    module: Module,
    backend: str = "llvm",
    *,
    entry: str | None = None,
    threads: int | None = None,
    cpu: str | None = None,
    seed: int | None = None,
    passes: Sequence[Any] = (),
) -> Program:
    """Compiles a module into a program that serves every size and trip count.

    Args:
        backend: `"llvm"` for native code, or `"numpy"` for the reference interpreter.
        entry: the function to compile. By default it is `@main`, or the only one.
        threads: how many threads a call may use. By default, or with 0, one for each core.
        cpu: the CPU to generate code for, by LLVM's name. By default it is this machine's.
        seed: where the numbers of random ops start. They are the same on both backends.
        passes: passes of your own, to run before the backend's. See `tfc.extend`.
    """
    require_module(module, "compile")
    if backend not in BACKENDS:
        hint = suggest(str(backend), BACKENDS) or f"; choose {' or '.join(map(repr, BACKENDS))}"
        raise CompileError(f"there is no backend {backend!r}{hint}")
    require(entry, str | None, "`entry` is the name of a function")
    require(cpu, str | None, "`cpu` is the name of a CPU")
    require(passes, list | tuple, "`passes` is a list of passes")
    module = run_own_passes(module, passes, entry) if passes else module
    build = partial(_build, module, backend, module.entry(entry).name, _thread_count(threads), cpu)
    return Program(partial(_seeded, build, _seed(seed)), module)


def load_compiled(path: str | os.PathLike[str], *, threads: int | None = None, seed: int | None = None) -> Program:
    """Loads an object file that `tfc compile` wrote. `threads` and `seed` are as for `compile`."""
    require(path, str | os.PathLike, "load_compiled takes a path")
    path = Path(path)
    return Program(partial(_seeded, _CompiledFile(path, read_bytes(path), _thread_count(threads)), _seed(seed)))


def _build(module: Module, backend: str, entry: str, threads: int, cpu: str | None) -> Executable:
    if backend == "numpy":
        return NumpyExecutable(run_passes(module, REFERENCE, entry), entry)
    with no_fork:
        from tfc.driver.native import compile_native

    return compile_native(module, entry, threads, cpu)


class _CompiledFile:
    """Loads an object file. It keeps the contents, for a pickled program that lands where the file is not."""

    def __init__(self, path: Path | None, contents: bytes, threads: int) -> None:
        self.path, self.contents, self.threads = path, contents, threads

    def __reduce__(self) -> tuple[Any, ...]:
        return _CompiledFile, (None, self.contents, self.threads)

    def __call__(self) -> Executable:
        with no_fork:
            from tfc.driver import native

        if self.path:
            return native.load_compiled(self.path, self.threads)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pickled.o")
            path.write_bytes(self.contents)
            return native.load_compiled(path, self.threads)


def _seeded(build: Callable[[], Executable], seed: int | None) -> Executable:
    executable = build()
    if seed is not None and any(variable.name == RANDOM_STATE for variable in executable.signature.variables):
        state = executable.get_variable(RANDOM_STATE)
        if state.dtype != np.uint64 or state.shape != (2,):
            raise LoadError(f"the variable '{RANDOM_STATE}' is the state of the random ops, and must be u64[2]")
        executable.set_variable(RANDOM_STATE, np.array([seed, 0], np.uint64))
    return executable


def _seed(seed: int | None) -> int | None:
    require(seed, int | np.integer | None, "`seed` is an integer")
    return None if seed is None else int(seed) % 2**64


def _thread_count(threads: int | None) -> int:
    if not isinstance(threads, int | np.integer | None) or not 0 <= (threads or 0) <= MAX_THREADS:
        raise CompileError(f"threads must be from 1 to {MAX_THREADS}, or 0 for one for each core; found {threads!r}")
    return int(threads or 0)


def require_module(given: object, function: str) -> None:
    require(given, Module, f"{function} takes a module, which tfc.load, tfc.parse and tfc.trace make")


def require(given: object, kind: Any, expected: str) -> None:
    if not isinstance(given, kind):
        raise ArgumentError(f"{expected}; found {kind_of(given)}")
