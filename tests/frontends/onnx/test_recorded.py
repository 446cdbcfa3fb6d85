"""Exported models and single nodes against what ONNX Runtime computed. `tools/record_onnx.py` makes the recording."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from support import onnx_ops

import tfc

RECORDED = np.load(Path(__file__).parents[1] / "recorded" / "onnx.npz")
NAMES = sorted({key.partition("/")[0] for key in RECORDED})


def listed(prefix):
    return [RECORDED[f"{prefix}/{at}"] for at in range(sum(key.startswith(f"{prefix}/") for key in RECORDED))]


def check(name, backend):
    program = tfc.compile(tfc.load(onnx.ModelProto.FromString(RECORDED[f"{name}/model"].tobytes())), backend)
    for run in sorted({key.split("/")[1] for key in RECORDED if key.startswith(f"{name}/")} - {"model"}):
        results = program(*listed(f"{name}/{run}/in"))
        results = results if isinstance(results, tuple) else [results]
        for found, expected in zip(results, listed(f"{name}/{run}/out"), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference(name):
    check(name, "numpy")


def test_native_code_with_its_channels_last():
    check("shufflenet", "llvm")


def test_the_table_of_ops_is_current():
    assert onnx_ops.PAGE.read_text(encoding="utf-8") == onnx_ops.current_page(), "run: python tests/support/onnx_ops.py"
