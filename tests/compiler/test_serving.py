"""Programs that many threads call, at many sizes."""

import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.processes import linux_only, resident_bytes

import tfc
from tfc.backends.llvm.host import executable
from tfc.backends.numpy import executable as reference

SCALE = """
variable @w: f32[3] = [1.0, 2.0, 3.0]

func @main(%x: f32[?,3], %y: f32[?,3]) -> (z: f32[?,3]) {
  %w = func.read {variable = "w", type = f32[3]}
  %stretched = tensor.broadcast %y {shape = [dim(%x, 0), 3]}
  %sum = tensor.add %x, %stretched
  %z = tensor.mul %sum, %w
  return %z
}
"""
ONE, TWO = np.ones((1, 3)), np.ones((2, 3))


def test_calls_that_only_read_variables_wait_for_nothing(backend, monkeypatch):
    """One call is held half way, while others run, set the weights, and reach the general version."""
    program = tfc.compile(tfc.parse(SCALE), backend)
    program.variables["w"] = [4, 5, 6]
    owner, name = (executable._Context, "run") if backend == "llvm" else (reference, "interpret")
    real, calls, started, resume = getattr(owner, name), itertools.count(), threading.Event(), threading.Event()

    def paused(*arguments):
        if not next(calls):
            started.set()
            assert resume.wait(60)
        return real(*arguments)

    monkeypatch.setattr(owner, name, paused)
    results = []
    slow = threading.Thread(target=lambda: results.append(program(ONE, ONE).tolist()))
    slow.start()
    started.wait()
    assert program(ONE, ONE).tolist() == [[8, 10, 12]] and program(TWO, ONE).tolist() == [[8, 10, 12]] * 2
    program.variables["w"] = [0, 1, 0]
    program.trim()
    assert program(ONE, ONE).tolist() == [[0, 2, 0]] and program(TWO, ONE).tolist() == [[0, 2, 0]] * 2
    resume.set()
    slow.join()
    assert results == [[[8, 10, 12]]]
    assert program(ONE, ONE).tolist() == [[0, 2, 0]] and program.variables["w"].tolist() == [0, 1, 0]


NORMED = """
variable @w: f32[512,300] = 0.5
variable @variance: f32[300] = 4.0
variable @picks: i64[2] = [0, 1]
variable @calls: i64 = 0

func @main(%x: f32[N,512]) -> (y: f32[N,300], picked: f32[2]) {
  %w = func.read {variable = "w", type = f32[512,300]}
  %variance = func.read {variable = "variance", type = f32[300]}
  %picks = func.read {variable = "picks", type = i64[2]}
  %deviation = tensor.sqrt %variance
  %largest = tensor.reduce_max %deviation {axes = [0]}
  %product = tensor.matmul %x, %w
  %normed = tensor.div %product, %deviation
  %y = tensor.add %normed, %largest
  %picked = tensor.gather %deviation, %picks
  // COUNT
  return %y, %picked
}
"""
COUNT = """%one = tensor.constant 1 : i64
  func.write %one {variable = "calls"}"""


@pytest.mark.parametrize("count", ["", COUNT], ids=["reading", "writing"])
def test_what_comes_from_the_weights_follows_them(count):
    program, x = tfc.compile(tfc.parse(NORMED.replace("// COUNT", count))), np.ones((3, 512), np.float32)
    assert program._executable.manifest.cached >= 3

    def answers(_=None):
        y, picked = program(x)
        found = [*np.unique(y).tolist(), *picked.tolist()]
        y[...] = picked[...] = -1  # Results are the caller's own.
        return found

    assert answers() == answers() == [130, 2, 2]
    program.variables["variance"] = np.full(300, 16.0)
    program.trim()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answers, range(9))) == [[68, 4, 4]] * 9
        program.variables["w"] = np.ones((512, 300))
        assert list(pool.map(answers, range(9))) == [[132, 4, 4]] * 9
    program.variables["picks"] = [0, 300]
    for _ in range(2):
        with pytest.raises(tfc.RunError, match="out of range"):
            answers()
    program.variables["picks"] = [0, 299]
    assert answers() == [132, 4, 4] and pickle.loads(pickle.dumps(program))(x)[1].tolist() == [4, 4]


@pytest.fixture(scope="module")
def layers():
    def network(x):
        wide = np.cumsum(x[:, None] * np.arange(8.0), 1)
        narrow = np.cumsum(wide.sum(1)[::-1].reshape(-1, 2), 1).reshape(-1)
        return np.cumsum(narrow.reshape(-1, 2), 1).reshape(-1)

    return network, tfc.compile(tfc.trace(network, {"x": "f64[N]"}), threads=1)


@linux_only
def test_memory_follows_the_largest_call_and_comes_back(layers):
    x, program = np.ones(16 * 30_000), layers[1]
    program(x[:2])
    program.trim()
    start = resident_bytes()
    program(x)
    needed = resident_bytes() - start
    program.trim()
    assert resident_bytes() - start < needed / 10
    for batch in range(1, 17):
        program(x[: batch * 30_000])
    assert resident_bytes() - start <= 1.5 * needed


def test_results_that_were_cut_from_the_arena_outlive_it(layers):
    network, program = layers
    inputs = [np.arange(float(size)) for size in (400_000, 70_000, 150_000, 70_000, 70_000)]
    results = list(map(program, inputs))
    program.trim()
    for x, result in zip(inputs, results):
        np.testing.assert_array_equal(result, network(x))
