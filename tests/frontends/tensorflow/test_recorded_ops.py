"""TensorFlow's ops against what TensorFlow computed. `tools/record_tensorflow_ops.py` makes the recording."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tfc

CASES = defaultdict(dict)
for family in ("array", "nn"):
    for key, array in np.load(Path(__file__).parents[1] / "recorded" / f"{family}_ops.npz").items():
        CASES[f"{family}-{key.partition('/')[0]}"][key.partition("/")[2]] = array

BACKENDS = ["numpy"]


def named(case, *prefixes):
    return [name for name in case if name.startswith(prefixes)]


def load(case, outputs, folder):
    (folder / "graph.pb").write_bytes(case["graph"].tobytes())
    return tfc.load(folder / "graph.pb", inputs=named(case, "in"), outputs=outputs)


def check(module, case, names):
    for backend in BACKENDS:
        results = tfc.compile(module, backend=backend)(*(case[name] for name in named(case, "in")))
        results = results if isinstance(results, tuple) else (results,)
        for name, result in zip(names, results[-len(names) :], strict=True):
            tolerance = 1e-9 if case[name].dtype == np.float64 else 1e-5 if case[name].dtype.kind == "f" else 0
            np.testing.assert_allclose(result, case[name], tolerance, tolerance / 10, err_msg=name, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_values_and_tensorflows_own_gradient_graph(name, tmp_path):
    outputs = named(CASES[name], "out", "d_")
    check(load(CASES[name], outputs, tmp_path), CASES[name], outputs)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if named(case, "d_")])
def test_gradient(name, tmp_path):
    gradients = named(CASES[name], "d_")
    module = load(CASES[name], ["loss"], tmp_path)
    check(tfc.grad(module, of="loss", wrt=[each.removeprefix("d_") for each in gradients]), CASES[name], gradients)
