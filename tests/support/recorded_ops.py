"""Replays a case of `tools/tensorflow_oracle.py`: a `graph`, its arguments `inK`, and TensorFlow's results `outK`."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import tfc

RECORDINGS = Path(__file__).parents[1] / "frontends" / "recorded"
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6, "complex64": 1e-4, "complex128": 1e-6}


def read(family):
    cases = defaultdict(dict)
    for key, array in np.load(RECORDINGS / f"{family}_ops.npz").items():
        cases[key.partition("/")[0]][key.partition("/")[2]] = array
    return cases


def keep(cases):
    arrays = {f"{name}/{key}": array for name, case in (read("found") | cases).items() for key, array in case.items()}
    np.savez_compressed(RECORDINGS / "found_ops.npz", **arrays)


def named(case, *prefixes):
    return [name for name in case if name.startswith(prefixes)]


def load(case, outputs, folder):
    (folder / "graph.pb").write_bytes(case["graph"].tobytes())
    return tfc.load(folder / "graph.pb", inputs=named(case, "in"), outputs=outputs)


def run(module, case, backend):
    results = tfc.compile(module, backend)(*(case[name] for name in named(case, "in")))
    return results if isinstance(results, tuple) else (results,)


def check(case, folder, backend):
    """Types, shapes, NaNs and infinities agree exactly, and other floats to within the rounding of terms near 1."""
    outputs = named(case, "out")
    for name, found in zip(outputs, run(load(case, outputs, folder), case, backend), strict=True):
        wanted, tolerance = case[name], TOLERANCES.get(case[name].dtype.name, 0)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (
            f"{name} is {found.dtype}{found.shape}, and TensorFlow's is {wanted.dtype}{wanted.shape}"
        )
        with np.errstate(all="ignore"):
            agrees = np.isclose(found, wanted, tolerance, tolerance, equal_nan=True) if tolerance else found == wanted
        places = np.flatnonzero(~agrees)[:6]
        assert not places.size, f"{name} has {found.flat[places]} at {places}, and TensorFlow {wanted.flat[places]}"
