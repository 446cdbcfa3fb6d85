"""Prints each math function's worst error in ulps. From tests/: python -m tools.measure [STRIDE [FUNCTION...]]

Besides millions of random arguments it tries every STRIDE-th f32; a stride of 1 takes minutes for each function.
"""

import sys

import numpy as np
from support import ulps
from support.lanes import TARGETS, Loops

from tfc.dialects import tensor
from tfc.dialects.core import f32, f64

BATCH = 2**16


def batches(op, dtype, stride):
    rng = np.random.default_rng(0)
    for _ in range(4 if op in (tensor.erf, tensor.erfc) and dtype is f64 else 40):
        yield ulps.arguments(op, dtype, 10_000, rng)
    if dtype is f32 and len(op.partials) == 1:
        for start in range(0, 2**32, BATCH * stride):
            yield [np.arange(start, start + BATCH * stride, stride).astype(np.uint32).view(np.float32)]


def measure(op, dtype, stride):
    case = (64 // dtype.bytes, op, (dtype,) * len(op.partials), dtype)
    loops = [Loops(target, [case]) for target in TARGETS]
    worst = [(0, [])] * len(loops)
    for operands in batches(op, dtype, stride):
        errors = ulps.errors(op, np.stack([loop.run(case, *operands) for loop in loops]), *operands)
        latest = [(float(row.max()), [float(x[row.argmax()]) for x in operands]) for row in errors]
        worst = list(map(max, worst, latest))
    return [f"{target.isa.name} {error:.2f} at {place}" for target, (error, place) in zip(TARGETS, worst)]


if __name__ == "__main__":
    stride, *names = sys.argv[1:] or ["257"]
    for op in ulps.BOUNDS:
        if not names or op.name.removeprefix("tensor.") in names:
            for dtype in (f32, f64):
                print(op.name, dtype, *measure(op, dtype, int(stride)), sep="  ", flush=True)
