"""Times NumPy's functions under `tfc.jit` against NumPy itself, over sizes, layouts and types, to find cliffs.

    OPENBLAS_NUM_THREADS=1 python benchmarks/sweep.py [WORD...] [--sides 100 1000] [--types f32] [--layouts C T]

Both run on one thread, and a time is the least CPU time of interleaved calls, so a busy machine disturbs it little.
Exits with 1 if a result is wrong or over its limit.
"""

import argparse
import sys
import time
import timeit

import numpy as np
import scipy.special

import tfc

LIMIT, PRODUCT_LIMIT = 4, 1.25
CALL_SECONDS = 20e-6
"""What any call may cost, on top of its limit."""

TYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32}
LAYOUTS = {
    "C": lambda x: x,
    "T": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "narrow": lambda x: x.reshape(-1, 4),
    "wide": lambda x: x.reshape(4, -1),
}
"""Each is applied to both square arguments, inside the function that is timed."""

MATH = "exp log sin tan arcsin arctan sinh arcsinh tanh sqrt cbrt log2 log10 exp2 rint"
ON_FLOATS = {
    **{name: lambda x, y, name=name: getattr(np, name)(x) for name in MATH.split()},
    **{name: getattr(np, name) for name in ("arctan2", "hypot", "logaddexp", "power")},
    **{name: lambda x, y, name=name: getattr(scipy.special, name)(x) for name in ("gammaln", "ndtri", "erfc")},
    "var": lambda x, y: x.var(axis=0),
    "interp": lambda x, y: np.interp(x, np.linspace(0, 1, 50), np.arange(50.0)),
    "histogram": lambda x, y: np.histogram(x, 50, (0, 1))[0],
    "rfft": lambda x, y: np.fft.rfft(x),
}
ON_ALL = {
    "add": np.add,
    "add row": lambda x, y: x + y[0],
    "add column": lambda x, y: x + y[:, :1],
    "remainder": np.remainder,
    "floor_divide": np.floor_divide,
    "where": lambda x, y: np.where(x > y, x, 0),
    **{
        f"{name} axis={axis}": lambda x, y, name=name, axis=axis: getattr(np, name)(x, axis=axis)
        for name in ("sum", "max", "argmax", "cumsum")
        for axis in (None, 0, 1)
    },
    "any": lambda x, y: (x < 0).any(axis=1),
    "copy": lambda x, y: x.copy(),
    "head of reversed": lambda x, y: x[::-1][:5].copy(),
    "every other": lambda x, y: x[::2, ::2].copy(),
    "diagonal": lambda x, y: np.diagonal(x).copy(),
    "concatenate": lambda x, y: np.concatenate([x, y], axis=1),
    "stack": lambda x, y: np.stack([x, y], axis=-1),
    "roll": lambda x, y: np.roll(x, 3, axis=1),
    "pad": lambda x, y: np.pad(x, 1),
    "repeat": lambda x, y: np.repeat(x, 2, axis=1),
    "tile": lambda x, y: np.tile(x, (1, 2)),
    "tril": lambda x, y: np.tril(x),
    "diff": lambda x, y: np.diff(x),
    "take rows": lambda x, y: x[(y[:, 0] > 0.5) * 3],
    "mask": lambda x, y: x[x > y],
    "nonzero": lambda x, y: np.nonzero(x > y)[1],
    "bincount": lambda x, y: np.bincount((x * 9).astype(int).ravel()),
    "sort": lambda x, y: np.sort(x),
}
PRODUCTS = {
    "product of matrices": lambda x, y: x @ y.T if x.shape[0] <= x.shape[1] else x.T @ y,
    "product with a column": lambda x, y: x @ y[0],
    "product with a row": lambda x, y: y[:, 0] @ x,
    "product of rows": lambda x, y: np.einsum("ij,ij->i", x, y),
}


def least_seconds(calls, repeats):
    rounds = [[timeit.timeit(call, timer=time.process_time, number=1) for call in calls] for _ in range(repeats)]
    return np.min(rounds, axis=0)


def compare(function, layout, arrays, repeats):
    """NumPy's time, tfc's, and whether they agree."""

    def laid_out(x, y):
        return function(layout(x), layout(y))

    compiled = tfc.jit(laid_out, threads=1)
    wanted = laid_out(*arrays)
    agrees = np.allclose(compiled(*arrays), wanted, rtol=1e-2, atol=1e-5 * np.abs(wanted).max())
    return *least_seconds([lambda: laid_out(*arrays), lambda: compiled(*arrays)], repeats), agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the cases whose names have one of these")
    parser.add_argument("--sides", nargs="+", type=int, default=[30, 250, 1000], help="even numbers")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()

    faults = 0
    print(f"{'':24} {'type':4} {'side':>5} {'layout':8} {'NumPy ms':>9} {'tfc ms':>9} {'ratio':>6}")
    for type_name in options.types:
        is_float = type_name.startswith("f")
        cases = ON_ALL | (ON_FLOATS | PRODUCTS if is_float else {})
        names = [name for name in cases if any(word in name for word in options.words or [""])]
        for side in options.sides:
            numbers = np.random.default_rng(0).uniform(0.01, 0.99, (2, side, side)) * (1 if is_float else 1000)
            arrays = list(numbers.astype(TYPES[type_name]))
            for name, layout in ((name, layout) for name in names for layout in options.layouts):
                theirs, ours, agrees = compare(cases[name], LAYOUTS[layout], arrays, options.repeats)
                is_slow = ours > (PRODUCT_LIMIT if name in PRODUCTS else LIMIT) * theirs + CALL_SECONDS
                verdict = "WRONG" if not agrees else "SLOW" if is_slow else ""
                faults += bool(verdict)
                times = f"{theirs * 1e3:9.3f} {ours * 1e3:9.3f} {ours / theirs:6.2f}"
                print(f"{name:24} {type_name:4} {side:5} {layout:8} {times} {verdict}", flush=True)
    print(f"{faults} wrong or slow")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
