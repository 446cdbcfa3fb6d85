"""Runs the examples that need the `dask` and `mpi` extras, on this machine's loopback."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples" / "distributed"
LOOPBACK = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-iface", "lo"]


def run(*command):
    environment = {**os.environ, "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not find_spec("distributed"), reason="the dask extra is not installed")
def test_inference_on_dask():
    assert "1024 sequences classified" in run(sys.executable, EXAMPLES / "dask_inference.py")


@pytest.mark.skipif(not find_spec("mpi4py"), reason="the mpi extra is not installed")
def test_training_under_mpi_matches_one_process():
    mpiexec = Path(sys.executable).with_name("mpiexec")
    printed = run(mpiexec, *LOOPBACK, "-n", "2", sys.executable, EXAMPLES / "mpi_training.py")
    first, last, difference = map(float, re.findall(r"\d\.\d+(?:e[-+]\d+)?", printed))
    assert printed.startswith("2 ranks")
    assert last < first / 4
    assert difference < 1e-4
