"""Native programs as guests in a Python process: threads, signals, fork and memory."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.processes import linux_only, resident_bytes, run_python

import tfc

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
