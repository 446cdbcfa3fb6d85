"""The memory and time of a long while loop's gradient, with and without `remat`.

    python benchmarks/remat.py [--trips 100000] [--size 4096]

Each is measured in a process of its own. The memory is how far the call raises the peak resident size above the
size after a call of one trip. It is read from /proc, so this runs on Linux.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tfc

REPEATS = 3


def settle(x, duration):
    """Damped pendulums, stepped until the time is up. The loop is given no bound."""

    def step(state):
        t, y = state
        return t + 1, y + 1e-5 * (np.sin(y) * x - y)

    return np.sum(tfc.while_loop(lambda state: state[0] < duration, step, (0.0, x))[1])


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure(remat, trips, size):
    gradient, x = tfc.jit(tfc.grad(settle, remat=remat)), np.linspace(0.5, 2, size, dtype=np.float32)
    gradient(x, 1.0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the compiler's peak.
    before, seconds = megabytes("VmRSS"), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = gradient(x, float(trips))
        seconds.append(time.perf_counter() - start)
    return result, megabytes("VmHWM") - before, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trips", type=int, default=100_000)
    parser.add_argument("--size", type=int, default=4096)
    options = parser.parse_args()
    results, best = [], []
    for remat in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            result, memory, seconds = pool.submit(measure, remat, options.trips, options.size).result()
        print(f"remat={remat!s:5}  adds {memory:7.1f} MB  first call {seconds[0]:.2f} s  best {min(seconds):.2f} s")
        results.append(result)
        best.append(min(seconds))
    print(f"remat takes {best[1] / best[0]:.2f} times as long; the gradients differ by {np.ptp(results, 0).max():.1e}")


if __name__ == "__main__":
    main()
