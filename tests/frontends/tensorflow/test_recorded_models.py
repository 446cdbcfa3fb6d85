import numpy as np
import pytest
from support import recorded_models

import tfc


def check(name, folder, backend):
    program = tfc.compile(tfc.load(**recorded_models.unpack(name, folder)), backend=backend)
    for arguments, expected in recorded_models.calls(name):
        results = program(*arguments)
        for got, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", recorded_models.NAMES)
def test_gives_tensorflows_results(name, tmp_path):
    check(name, tmp_path, "numpy")


@pytest.mark.parametrize("name", ["arrays_made_inside_a_loop_v1", "saved_model"])
def test_gives_them_natively(name, tmp_path):
    check(name, tmp_path, "llvm")
