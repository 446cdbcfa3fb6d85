"""The generated runtime, under hand-written bodies."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.bodies import Body, fail
from support.processes import linux_only, resident_bytes, run_python, thread_count

from tfc.backends.llvm.code import Code, Unit
from tfc.backends.llvm.runtime import quota
from tfc.backends.llvm.runtime.layout import Block
from tfc.dialects.core import CompileError, RunError

LARGE = 100_000


def call(program, x, k=0):
    return program.run([np.asarray(x, np.int64), np.array(k)])[0]


def counting(threads):
    """Adds 1 to each element, `k` times, in a task of its own. A task fails at a negative element."""
    body = Body()
    y = body.result()
    body.copy(y, body.x, body.mul(body.n, 8))

    def task(code, worker, data, index):
        place = code.offset(data, "i64", index)
        value = code.load("i64", place)
        scratch = code.call("ptr", "@rt.allocate", worker, 1000)
        with code.when(code.compare("slt", value, 0)):
            code.leave(fail(code, worker, "element {} is {} {}", index, value))
        code.call("void", "@rt.free", worker, scratch)
        code.store(code.add(value, code.call("i64", "@rt.threads", worker)), place)

    body.each(0, body.k, lambda _: body.parallel(task, y, body.n))
    return body.load_program(threads)


@pytest.fixture(scope="module", params=[1, 2, 5])
def counter(request):
    return counting(request.param)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7, 1000])
def test_each_task_runs_once(counter, count):
    np.testing.assert_array_equal(call(counter, np.arange(count), 300), np.arange(count) + 300)


def test_the_lowest_failing_index_is_reported(counter):
    for first in np.random.default_rng(0).integers(0, 5000, 100):
        x = np.zeros(5000, np.int64)
        x[first:] = -(2**63)
        with pytest.raises(RunError, match=rf"^element {first} is -9223372036854775808 {{}}$"):
            call(counter, x, 1)
    assert call(counter, [1, 2], 1).tolist() == [2, 3]


def test_sleeping_workers_do_not_hold_up_a_call(counter):
    for _ in range(10):
        assert call(counter, np.zeros(50), 2).tolist() == [2] * 50
        threading.Event().wait(0.002)


def test_calls_from_several_threads(counter):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda start: call(counter, np.full(5000, start), 3), range(40)))
    assert [set(result.tolist()) for result in results] == [{start + 3} for start in range(40)]


def test_large_results_are_lent_and_come_back():
    program = counting(1)
    first, second = (call(program, np.full(LARGE, start)) for start in (1, 2))
    assert not first.flags.owndata and first.flags.writeable and not np.shares_memory(first, second)
    address = first.ctypes.data
    del first
    assert call(program, np.zeros(LARGE)).ctypes.data == address
    del program
    gc.collect()
    assert (second == 2).all()


def test_blocks_are_aligned_and_not_much_larger_than_asked():
    body = Body()
    y = body.result()

    def measure(index):
        block = body.allocate(body.load("i64", body.offset(body.x, "i64", index)))
        misalignment = body.rem(body.address(block), 64)
        body.store(body.add(body.get(block, Block.CAPACITY), misalignment), body.offset(y, "i64", index))
        body.call("void", "@rt.free", body.worker, block)

    body.each(0, body.n, measure)
    program, sizes = body.load_program(), np.array([*range(3000), *np.geomspace(3000, 1e7, 500).astype(int)])
    capacities = call(program, sizes)
    assert not (capacities % 64).any() and (capacities >= sizes).all() and (capacities <= 1.25 * sizes + 64).all()
    for size in (-1, 2**46, 2**62):
        with pytest.raises(RunError, match=f"no room for {size} bytes"):
            call(program, [size])


@linux_only
def test_a_failure_leaks_nothing():
    body = Body()
    body.each(0, body.k, lambda _: body.clear(body.offset(body.allocate(100), "i8", Block.SIZE), 100))
    body.leave(fail(body, body.worker, "x" * 10_000))
    program, used = body.load_program(), []
    for _ in range(6):
        with pytest.raises(RunError, match=r"^x{4000,4095}$"):
            call(program, [], 200_000)
        used.append(resident_bytes())
    assert used[-1] - used[0] < 10 << 20


@linux_only
def test_threads_start_late_and_end_with_the_program():
    gc.collect()
    before = thread_count()
    program = counting(4)
    call(program, [1], 1)
    assert thread_count() <= before
    call(program, [1, 2], 1)
    started = thread_count()
    assert started > before
    del program
    assert thread_count() <= started - 2  # The last that was joined may linger in /proc.


@linux_only
def test_pool_threads_leave_signals_to_the_callers():
    def blocked(thread):
        mask = int(Path(f"/proc/self/task/{thread}/status").read_text().partition("SigBlk:")[2].split()[0], 16)
        return [number for number in (signal.SIGINT, signal.SIGTERM, signal.SIGSEGV) if mask >> number - 1 & 1]

    before, program = set(os.listdir("/proc/self/task")), counting(2)
    call(program, [1, 2], 1)
    (thread,) = set(os.listdir("/proc/self/task")) - before
    while signal.SIGSEGV in blocked(thread):  # A thread starts with everything blocked.
        os.sched_yield()
    assert blocked(thread) == [signal.SIGINT, signal.SIGTERM] and blocked(threading.get_native_id()) == []


def reporting(report, threads):
    body = Body()
    body.store(report(body), body.result())
    return body.load_program(threads)


def test_the_most_threads_allowed_are_all_there():
    assert call(reporting(lambda body: body.call("i64", "@rt.threads", body.worker), 1024), [0])[0] == 1024


@linux_only
@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "250000 100000\n", "cpu.max": "9000 1000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, quota.UNLIMITED),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n0::/\n",
            {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"},
            4,
        ),
        ("1:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, quota.UNLIMITED),
    ],
)
def test_the_default_number_of_threads_keeps_to_a_cpu_quota(membership, files, cores, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(quota, "MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.setattr(quota, "MOUNT", str(tmp_path))
    body = Body()
    y = body.result()
    body.store(quota.cpu_quota(body), y)
    body.store(body.call("i64", "@rt.threads", body.worker), body.offset(y, "i64", 1))
    assert call(body.load_program(0), [0, 0]).tolist() == [cores, min(cores, len(os.sched_getaffinity(0)))]


def test_invalid_text_is_an_error():
    body = Body()
    broken = Code(Unit(body.unit.target))
    broken.do("ret i32 0")
    body.unit.add(broken)
    with pytest.raises(CompileError, match="invalid LLVM"):
        body.load_program()


STRAY = """
import sys, numpy as np
from support.bodies import Body
body = Body()
y = body.result()
body.copy(y, body.x, body.mul(body.n, 8))
{access}
program = body.load_program(guard_pages=True)
print(program.run([np.arange({count}), np.array(0)])[0][-1], flush=True)
for _ in range(2):
    program.run([np.arange({count}), np.array({count})])
"""


@linux_only
@pytest.mark.parametrize(
    ("access", "count", "fault"),
    [
        ("body.store(7, body.offset(y, 'i64', body.k))", 8, signal.SIGSEGV),
        ("body.store(7, body.offset(y, 'i64', body.k))", 5, (signal.SIGILL, signal.SIGTRAP)),
        ("body.store(body.load('i64', body.offset(body.x, 'i64', body.k)), y)", 5, signal.SIGSEGV),
    ],
    ids=["past-a-block", "into-its-padding", "past-an-argument"],
)
def test_guard_pages_catch_a_stray_access(access, count, fault):
    done = run_python(STRAY.format(access=access, count=count))
    assert done.stdout == f"{count - 1}\n" and -done.returncode in np.atleast_1d(fault)
