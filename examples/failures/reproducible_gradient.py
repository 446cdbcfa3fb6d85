"""Batch norm's gradient, on every instruction set that this CPU has.

In TensorFlow 1 it failed at random in AVX builds, because the C++ compiler miscompiled it. Here `tfc check` holds each
pass and each instruction set against the NumPy reference, and each thread count must give the same bits.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfc

gradient = tfc.grad(lambda x, scale: np.sum(np.sin(tfc.nn.batch_norm(x, scale))), argnums=(0, 1))
module = tfc.trace(gradient, inputs={"x": "f32[B,5,5,19]", "scale": "f32[19]"})

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "batch_norm.ir")
    path.write_text(str(module), encoding="utf-8")
    subprocess.run([sys.executable, "-m", "tfc", "check", path], check=True)
