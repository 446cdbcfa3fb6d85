"""What a context holds, under scripts of allocations."""

import ctypes

import numpy as np
import pytest
from support.bodies import Body, fail

from tfc.backends.llvm.runtime.layout import Block, Context
from tfc.dialects.core import RunError

MB = 1 << 20


def scripted(threads):
    """A positive element allocates so many bytes, and -1 - i frees what element i allocated. It runs in `k` tasks."""
    body = Body()
    body.result()

    def task(code, worker, inputs, number):
        x, n = code.load("ptr", code.offset(inputs, "i64", 1)), code.load("i64", code.offset(inputs, "i64", 2))
        held = code.stack("ptr", 4096)

        def ends(index):
            data = code.offset(code.load("ptr", code.offset(held, "ptr", index)), "i8", Block.SIZE)
            return data, code.offset(data, "i8", code.sub(code.load("i64", code.offset(x, "i64", index)), 8))

        def step(index):
            size = code.load("i64", code.offset(x, "i64", index))
            with code.when(code.is_zero(size)):
                code.leave(fail(code, worker, "told to fail"))
            with code.when(code.compare("sgt", size, 0)):
                code.store(code.call("ptr", "@rt.allocate", worker, size), code.offset(held, "ptr", index))
                for end in ends(index):
                    code.store(code.address(end), end)
            with code.when(code.compare("slt", size, 0)):
                earlier = code.sub(-1, size)
                for end in ends(earlier):
                    with code.when(code.compare("ne", code.load("i64", end), code.address(end))):
                        code.leave(fail(code, worker, "block {} was overwritten", earlier))
                code.call("void", "@rt.free", worker, code.load("ptr", code.offset(held, "ptr", earlier)))

        code.each(0, n, step)

    body.parallel(task, body.inputs, body.k)
    return body.load_program(threads)


@pytest.fixture(scope="module")
def serial():
    return scripted(1)


def run(program, script, tasks=1):
    """The bytes that the context holds afterwards."""
    program.run([np.array(script, np.int64), np.array(tasks)])
    return held(program)


def held(program):
    return ctypes.c_int64.from_address(program._idle[0].handle + Context.POOLED.offset).value


def alone(program, script):
    program.trim()
    return run(program, script)


def network(seed, batch, unit):
    """Layers of assorted widths, each of which keeps its input or an earlier one for a while; and their peak."""
    random, script, live, peak = np.random.default_rng(seed), [], [], 0
    for width in random.choice([1, 2, 3, 6, 8, 12, 24, 48], 60):
        live.append(len(script))
        script.append(int(width) * batch * unit)
        peak = max(peak, sum(script[at] for at in live))
        while len(live) > random.integers(1, 4):
            script.append(-1 - live.pop(random.integers(len(live) - 1)))
    return script + [-1 - at for at in live], peak


@pytest.mark.parametrize("unit", [64, 4096, 40_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_context_holds_little_more_than_its_largest_call_needed(serial, seed, unit):
    batches = [*range(1, 17), *np.random.default_rng(seed).integers(1, 17, 30).tolist()]
    needed = {batch: alone(serial, network(seed, batch, unit)[0]) for batch in range(1, 17)}
    serial.trim()
    for count, batch in enumerate(batches, 1):
        assert run(serial, network(seed, batch, unit)[0]) <= 1.5 * max(map(needed.get, batches[:count]))


@pytest.mark.parametrize("seed", range(8))
def test_large_blocks_share_memory_across_sizes_and_soon_settle(serial, seed):
    script, peak = network(seed, 1, MB // 2)
    assert alone(serial, script) <= 1.6 * peak
    sizes = [run(serial, script) for _ in range(8)]
    assert len(set(sizes[3:])) == 1 and sizes[-1] <= 1.6 * peak


def test_a_tape_of_small_blocks_makes_way_for_one_of_large_ones(serial):
    def tape(size):
        count = 40 * MB // size
        return [size] * count + [-1 - at for at in reversed(range(count))]

    serial.trim()
    assert all(run(serial, tape(size)) <= 60 * MB for size in (100_000, MB, 300_000, 10 * MB, 50_000))


def test_trimming_and_failing_leave_only_the_result(serial):
    script = network(0, 4, 40_000)[0]
    assert run(serial, script) > 10 * MB
    serial.trim()
    assert held(serial) < 2000
    with pytest.raises(RunError, match="told to fail"):
        run(serial, [*script[:50], 0])
    assert held(serial) < 2000 and run(serial, script) > 10 * MB


def test_threads_share_the_arena():
    program = scripted(4)
    for seed in range(20):
        script, peak = network(seed % 3, 1, 100_000)
        assert run(program, script, tasks=16) < 12 * peak
