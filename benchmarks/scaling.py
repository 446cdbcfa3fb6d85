"""What ten times the ops, the trips or the batch costs in compile time, run time and memory.

python benchmarks/scaling.py
"""

import json
import os
import resource
import sys
import tempfile
import time

import numpy as np
from timing import ask, seconds_per_call

import tfc

WIDTH, ROUNDS = 64, 3
BASE = {"ops": 10, "trips": 20, "batch": 32}


def measure(ops, trips, batch):
    def step(h, w):
        for layer in range(ops):
            # A small step keeps the gradient from vanishing into subnormals, which some CPUs are slow on.
            h = h + np.tanh(h @ w + layer / ops) / (ops * trips)
        return h

    def loss(w, h, count):
        return np.sum(tfc.fori_loop(0, count, lambda _, h: step(h, w), h))

    def peak_megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    tfc.jit(lambda x: x + 1)(1.0)  # Loads the compiler, which is no part of what is measured.
    before, start = peak_megabytes(), time.perf_counter()
    types = {"w": f"f32[{WIDTH},{WIDTH}]", "h": f"f32[B,{WIDTH}]", "count": "i64"}
    program = tfc.compile(tfc.trace(tfc.grad(loss), inputs=types))
    compiled = time.perf_counter() - start
    w, h = (np.random.default_rng(0).normal(size=(rows, WIDTH)).astype(np.float32) / 8 for rows in (WIDTH, batch))
    print(json.dumps([compiled, seconds_per_call(lambda: program(w, h, trips)), peak_megabytes() - before]))


def main():
    def run(sizes):
        with tempfile.TemporaryDirectory() as cache:
            return np.array(ask(sys.executable, __file__, *sizes.values(), env={**os.environ, "TFC_CACHE_DIR": cache}))

    cases = [BASE, *({**BASE, name: 10 * size} for name, size in BASE.items())]
    base, *larger = np.min([[run(sizes) for sizes in cases] for _ in range(ROUNDS)], axis=0)
    print("{}: compile {:.2f} s, run {:.5f} s, {:.0f} MB".format(BASE, *base))
    for name, figures in zip(BASE, larger):
        print("10x {:6} compile {:.1f}x, run {:.1f}x, memory {:.1f}x".format(name, *figures / base))


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
