"""bf16 from Python, on the command line, and under `tfc check`."""

import subprocess
import sys

import numpy as np
from click.testing import CliRunner
from ml_dtypes import bfloat16

import tfc
from tfc.cli import main

LAYER = """
variable @w: bf16[2,3] = [[0.1, -2.0, 3.0], [0.5, 1e30, -1e-30]]

func @main(%x: bf16[N,2]) -> (y: bf16[N,3], total: bf16) {
  %w = func.read {variable = "w", type = bf16[2,3]}
  %product = tensor.matmul %x, %w
  %y = tensor.tanh %product
  %total = tensor.reduce_sum %y {axes = [0, 1]}
  return %y, %total
}
"""


def test_sums_are_kept_in_f32(backend):
    """In bf16 itself, a sum of ones would stop at 256."""
    program = tfc.compile(tfc.parse(LAYER), backend)
    program.variables["w"] = [[10.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    y, total = program(np.ones((8192, 2)))
    assert y.dtype == total.dtype == program.variables["w"].dtype == bfloat16
    assert y.tolist() == [[1, 0, 0]] * 8192 and total == 8192


def test_traced_numpy_gives_what_ml_dtypes_does(backend):
    def function(x, s):
        return (
            x * s + 1,
            x / (x + 3),
            np.where(x > 0, x, 0.5),
            np.sqrt(abs(x)),
            x @ x,
            x + np.float32(1),
            x.max(),
            x // 2,
        )

    x = np.linspace(-2, 2, 9).astype(bfloat16)
    for found, wanted in zip(tfc.jit(function, backend=backend)(x, 0.3), function(x, 0.3), strict=True):
        assert found.dtype == wanted.dtype and found.tolist() == wanted.tolist()
    slope = tfc.jit(tfc.grad(lambda x: np.sum(x * x)), backend=backend)(x)
    assert slope.dtype == bfloat16 and slope.tolist() == (2 * x).tolist()


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "layer.ir").write_text(LAYER)
    np.save("x.npy", np.array([[0, 1]], bfloat16))

    def run(*words):
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.output
        return result.output

    assert "0.462891" in run("run", "layer.ir", "x=[[0,1]]", "--backend", "numpy")
    run("run", "layer.ir", "x=x.npy", "--backend", "numpy", "-o", "out.npz")
    assert np.load("out.npz")["y"].tolist() == [[0.462890625, 1, float(bfloat16(-1e-30))]]
    assert "differs" not in run("check", "layer.ir", "--grad", "total", "--cpu", "native")


def test_ml_dtypes_is_imported_only_when_a_program_needs_it():
    script = """
import sys, numpy, tfc, tfc.cli
assert tfc.jit(lambda x: (x @ x).sum() + 0.5)(numpy.eye(2)) == 2.5 and "ml_dtypes" not in sys.modules
source = "func @main(%x: bf16[N]) -> (y: bf16[N]) {\\n%y = tensor.add %x, %x\\nreturn %y\\n}"
y = tfc.compile(tfc.parse(source))([1.5])
assert y.dtype.name == "bfloat16" and y.tolist() == [3]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
