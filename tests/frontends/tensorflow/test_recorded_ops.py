"""TensorFlow's ops against what TensorFlow computed.

`tools/record_tensorflow_ops.py` records the written cases, and `tools/tensorflow_oracle.py` those that it found.
"""

import numpy as np
import pytest
from support import recorded_ops
from support.recorded_ops import load, named, read

import tfc

CASES = {
    f"{family}-{name}": case
    for family in ("array", "nn", "edge", "linalg", "type")
    for name, case in read(family).items()
}
FOUND = read("found")
BACKENDS = ["numpy"]


def check(module, case, names):
    for backend in BACKENDS:
        results = recorded_ops.run(module, case, backend)
        for name, result in zip(names, results[-len(names) :], strict=True):
            tolerance = {"d": 1e-9, "D": 1e-9, "e": 1e-5, "f": 1e-5, "F": 1e-5}.get(case[name].dtype.char, 0)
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


@pytest.mark.parametrize("name", FOUND)
def test_what_the_oracle_found(name, tmp_path):
    recorded_ops.check(FOUND[name], tmp_path, "numpy")
