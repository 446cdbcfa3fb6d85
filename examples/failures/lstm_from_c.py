"""A Keras LSTM graph, called from C.

TensorFlow 1 crashed in shape inference while it loaded one. Here import gives a program or a diagnostic, and the
program links into plain C. The graph and the C source are in examples/c.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import tfc

SOURCES = Path(__file__).resolve().parents[1] / "c"

try:
    tfc.load(SOURCES / "lstm.pb", inputs={"x": "f32[B,4]", "h": "f32[B,8]", "c": "f32[B,8]"}, outputs=["scores"])
except tfc.Error as error:
    print(f"A sequence of the wrong rank is refused:\n{error}", flush=True)

with tempfile.TemporaryDirectory() as folder:
    names = ["--inputs", "x=f32[B,T,4],h=f32[B,8],c=f32[B,8]", "--outputs", "scores,next_h,next_c"]
    for command in (
        [sys.executable, "-m", "tfc", "compile", SOURCES / "lstm.pb", *names, "-o", "lstm.o"],
        ["cc", "-I.", SOURCES / "classify.c", "lstm.o", "-lm", "-pthread", "-o", "classify"],
        [Path(folder, "classify")],
    ):
        subprocess.run(command, cwd=folder, check=True)
