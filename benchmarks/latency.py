"""The cost of a call of a tiny program, and the time from a new process's start to its first result, beside JAX's.

python benchmarks/latency.py PYTHON_WITH_JAX
"""

import json
import os
import sys
import tempfile
import time

from timing import ask, seconds_per_call

ROUNDS = 5


def measure(engine):
    start = time.perf_counter()
    import numpy as np

    if engine == "jax":
        import jax as library
        import jax.numpy as xp

        loop = library.lax.fori_loop
    else:
        import tfc as library

        xp, loop = np, library.fori_loop
    x = np.ones(4, np.float32)
    np.asarray(library.jit(library.grad(lambda x: xp.sum(loop(0, 10, lambda _, v: xp.tanh(v * x), x))))(x))
    first = time.perf_counter() - start
    tiny = library.jit(lambda x: x * 2 + 1)
    print(json.dumps([first, seconds_per_call(lambda: np.asarray(tiny(x)))]))


def main(peer):
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TFC_CACHE_DIR": cache}
        for engine, python in (("jax", peer), ("tfc", sys.executable)):
            _, *warm = [ask(python, __file__, "--measure", engine, env=environment) for _ in range(ROUNDS + 1)]
            first, call = map(min, zip(*warm))
            print(f"{engine}: first result of a second process {first:.2f} s, tiny call {call * 1e6:.1f} us")


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1] == "--measure" else main(sys.argv[1])
