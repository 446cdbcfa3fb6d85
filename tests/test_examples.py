"""Runs the examples as scripts, and checks what they print."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(capfd, own_names):
    def run(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "factor"), [("ode_fit", 1000), ("heat", 1000), ("stiff_fit", 10_000), ("lstm", 2), ("newton", 50)]
)
def test_the_loss_falls(run, name, factor):
    losses = list(map(float, re.findall(r"loss (\S+)", run(name))))
    assert losses[-1] < losses[0] / factor


def test_the_chains_agree_and_find_the_weights(run):
    rows = re.findall(r"true +(\S+) +mean +(\S+) +deviation (\S+) +r-hat (\S+)", run("hmc"))
    assert len(rows) == 3
    for true, mean, deviation, r_hat in (map(float, row) for row in rows):
        assert abs(mean - true) < 3 * deviation < 0.25
        assert r_hat < 1.05


def test_the_extension_replaces_what_overflows(run):
    assert re.search(r"written .* inf\].*\nwith the pass .*1.0+e\+03\] \[0.2689\d* 0.5 +1. +\]", run("extension"))


def test_the_attack_works_at_each_batch_size(run):
    found = re.findall(r"fooled on (\d+) of (\d+) images.* 0.20", run("adversarial"))
    assert len(found) == 3
    assert all(int(fooled) > int(batch) / 2 for fooled, batch in found)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gradient_in_loop", r"batch of 8: .* to 0.34.*\nbatch of 50: .* to 0.34"),
        ("broken_pass", "the pass 'skip-loops' broke the IR.*outside the region"),
        ("branch_types", r"branch_types.py:\d+.*branch 0 gives f32\[B,28,28,3\].*branch 2 gives f32;"),
        ("reproducible_gradient", r"ok: \d+ agree, 0 inconclusive"),
        pytest.param(
            "lstm_from_c",
            r"(?s)is refused.*batch of 3:.*in steps:",
            marks=pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed"),
        ),
    ],
)
def test_a_failure_of_tensorflow(run, name, expected):
    assert re.search(expected, run(f"failures/{name}"))


@pytest.mark.skipif(not shutil.which("cc") or not shutil.which("make"), reason="cc or make is not installed")
def test_the_gradient_of_an_onnx_loop_is_called_from_c(tmp_path):
    shutil.copytree(EXAMPLES / "onnx", tmp_path / "onnx")
    made = subprocess.run(["make", "run", f"TFC={sys.executable} -m tfc"], cwd=tmp_path / "onnx", capture_output=True)
    assert made.returncode == 0, made.stderr
    losses = list(map(float, re.findall(rb"loss (\S+)\n", made.stdout)))
    assert losses[-1] < losses[0] / 1000
