"""Native programs as guests in a Python process: threads, signals, fork and memory."""

import ctypes
import gc
import platform
import sys
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from llvmlite.binding import ffi
from support.processes import linux_only, resident_bytes, run_python

import tfc
from tfc.backends.llvm.target import find_target
from tfc.driver.native import assemble

SOURCE = """
variable @calls: i64 = 0

func @main(%x: f32[N], %n: i64) -> (y: f32[N], calls: i64) {
  %one = tensor.constant 1 : i64
  %y = scf.for %i = %one to %n (%v = %x) {
    %next = tensor.tanh %v
    scf.yield %next
  }
  %before = func.read {variable = "calls", type = i64}
  %calls = tensor.add %before, %one
  func.write %calls {variable = "calls"}
  return %y, %calls
}
"""

PRELUDE = f"""
import os, signal, threading, time, numpy as np, tfc
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
program = tfc.compile(tfc.parse({SOURCE!r}), threads=2)
x, FOREVER = np.ones(300_000, np.float32), 2**62
expected = program(x, 3)[0]
"""


def printed_by(script):
    done = run_python(PRELUDE + script)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.split()


def test_threads_take_turns_with_variables():
    program = tfc.compile(tfc.parse(SOURCE))
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: int(program(np.ones(1000), 20)[1]), range(200))
    assert sorted(counts) == list(range(1, 201))


@linux_only
def test_ctrl_c_stops_a_loop_and_leaves_the_program_usable():
    """The signal comes from a Python thread, which could not run if the call held the GIL."""
    script = """
for _ in range(2):
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        program(x, FOREVER)
    except KeyboardInterrupt:
        y, calls = program(x, 3)
        print(np.array_equal(y, expected), calls)
"""
    assert printed_by(script) == ["True", "2", "True", "3"]


@linux_only
def test_a_handler_that_raises_nothing_lets_the_call_go_on():
    script = """
def handle(*_):
    print("handled")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()

signal.signal(signal.SIGINT, handle)
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    program(x, FOREVER)
except KeyboardInterrupt:
    print("stopped")
"""
    assert printed_by(script) == ["handled", "stopped"]


@linux_only
def test_a_child_of_fork_gets_threads_of_its_own():
    """The workers are spinning, then asleep, and at last busy with another thread's call that outlasts the process."""
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)

def fork():
    global program
    if not os.fork():
        print(np.array_equal(program(x, 3)[0], expected), len(os.listdir("/proc/self/task")), flush=True)
        del program
        os._exit(0)
    assert os.wait()[1] == 0

fork()
time.sleep(0.05)
fork()
threading.Thread(target=program, args=(x, FOREVER), daemon=True).start()
for _ in range(5):
    time.sleep(0.02)
    fork()
"""
    assert printed_by(script) == ["True", "2"] * 7


@linux_only
def test_a_child_that_forks_while_another_thread_compiles_or_calls():
    """It compiles the function that the other thread was tracing, and then it takes Ctrl-C."""
    script = """
import warnings
from llvmlite.binding import ffi
warnings.simplefilter("ignore", DeprecationWarning)
parent, inside, forked = os.getpid(), threading.Event(), threading.Event()

@tfc.jit
def double(x):
    if os.getpid() == parent:
        with ffi.lib._lock:
            inside.set()
            time.sleep(0.2)
        forked.wait()
    return 2 * x

def fork():
    inside.wait()
    if not os.fork():
        signal.alarm(60)
        print(double(2.0), flush=True)
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        os._exit(0)
    forked.set()
    os.wait()
    os.kill(parent, signal.SIGINT)

threading.Thread(target=fork).start()
threading.Timer(0.1, double, [1.0]).start()
try:
    program(x, FOREVER)
except KeyboardInterrupt:
    print("stopped")
"""
    assert printed_by(script) == ["4.0", "interrupted", "stopped"]


SUBNORMALS = """
func @main(%x: f32[N]) -> (run: f32[N], folded: f32) {
  %half = tensor.constant 0.5 : f32
  %run = tensor.mul %x, %half
  %tiny = tensor.constant 3e-39 : f32
  %folded = tensor.add %tiny, %tiny
  return %run, %folded
}
"""
FLUSH_BITS = {"x86_64": (28, 0x8040), "aarch64": (0, 1 << 24)}
"""Where `fenv_t` has the control register, and its bits that flush subnormals to zero."""


@linux_only
def test_a_caller_who_flushes_subnormals_changes_no_result(backend):
    def compute():
        module = tfc.parse(SUBNORMALS)
        results = tfc.compile(module, backend, threads=2)(np.full(300_000, 3e-39))
        traced = tfc.jit(lambda x: x * 1e-40, backend=backend)(np.float32(1))
        scale = tfc.jit(lambda x, by: x * by, static_argnums=1, backend="numpy")
        scaled = [scale(1.0, by) for by in (0.0, 1e-310)]
        return [str(module), *(result.tobytes() for result in (*results, traced, *scaled))]

    library, (place, bits) = ctypes.CDLL(None), FLUSH_BITS[platform.machine()]
    usual, flushing = (ctypes.c_uint32 * 16)(), (ctypes.c_uint32 * 16)()
    library.fegetenv(usual), library.fegetenv(flushing)
    flushing[place // 4] |= bits
    try:
        library.fesetenv(flushing)
        found, still_flushes = compute(), sys.float_info.min / 2 == 0
    finally:
        library.fesetenv(usual)
    tiny = np.float32(3e-39)
    wanted = [np.full(300_000, tiny / 2), tiny + tiny, np.float32(1e-40), *np.array([0, 1e-310])]
    assert still_flushes and found == [str(tfc.parse(SUBNORMALS)), *(array.tobytes() for array in wanted)]


def test_each_pass_manager_is_disposed_of(monkeypatch):
    calls, functions = Counter(), ffi.lib._fntab
    names = ["LLVMPY_RunNewModulePassManager", "LLVMPY_DisposeNewModulePassManger"]

    def counted(name, function):
        return lambda *arguments: (calls.update([name]), function(*arguments))[1]

    for name in names:
        monkeypatch.setitem(functions, name, counted(name, getattr(ffi.lib, name)))
    assemble(tfc.parse(SOURCE), None, find_target()).image()
    assert calls[names[0]] == calls[names[1]] > 0


@linux_only
def test_discarded_programs_and_results_give_their_memory_back():
    module, x, used = tfc.parse(SOURCE), np.ones(1_000_000, np.float32), []
    for _ in range(25):
        program = tfc.compile(module, threads=2)
        results = [program(x, 2) for _ in range(4)]
        del results[:2], program
        used.append(resident_bytes())
    assert used[-1] - used[4] < 40 << 20


def test_a_discarded_module_lets_go_of_its_weights():
    """A run-time size and the value that it stands for refer to each other."""
    module = tfc.trace(lambda n: tfc.take(np.arange(1000.0), tfc.arange(n)), inputs={"n": "i64"})
    (constant,) = [op.attrs["value"] for op in module.entry().body.ops if op.results and op.result.shape == (1000,)]
    watched = weakref.ref(constant)
    del module, constant
    gc.collect()
    assert watched() is None


def test_guard_pages_change_no_result(monkeypatch):
    x = np.linspace(0, 1, 100_001, dtype=np.float32)
    plain = tfc.compile(tfc.parse(SOURCE))(x, 4)[0]
    monkeypatch.setenv("TFC_GUARD_PAGES", "1")
    guarded = tfc.compile(tfc.parse(SOURCE))
    np.testing.assert_array_equal(guarded(x, 4)[0], plain)
    assert guarded([], 4)[1] == 2
