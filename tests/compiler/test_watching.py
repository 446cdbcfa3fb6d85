"""The progress line, and the figures of `tfc profile`."""

import itertools
import json
import time

import numpy as np
import pytest
from click.testing import CliRunner

import tfc
from tfc.cli import main
from tfc.dialects.kernel import TIMINGS
from tfc.driver import activity, pipeline, profile

SOURCE = "func @main(%x: f32[N]) -> (y: f32[N]) {\n%y = tensor.neg %x\nreturn %y\n}"


def test_each_stage_of_a_compile_is_announced(tmp_path, monkeypatch):
    monkeypatch.setenv("TFC_CACHE_DIR", str(tmp_path))
    seen = []
    with activity.watching(seen.append):
        tfc.compile(tfc.parse(SOURCE))
    activity.announce("too late")
    assert [stage.partition(", ")[2] for stage in seen if stage.startswith("pass")] == [*pipeline.NATIVE]
    assert seen[0] == "looking in the cache" and seen[-2:] == ["generating code", "saving and loading the code"]


@pytest.mark.parametrize(("running", "expected"), [(1000, [10, 30]), (20, [5, 15])])
def test_interruptions_do_not_count_against_a_kernel(monkeypatch, running, expected):
    tables = np.ones((3, 2, len(TIMINGS)), np.int64)
    tables[..., profile.NANOSECONDS] = [[10, 900], [800, 700], [600, 30]]
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", itertools.count().__next__)
        patch.setattr(time, "thread_time_ns", itertools.count(0, 3 * running).__next__)
        best = profile.undisturbed(iter(tables).__next__, seconds=3)
    assert best[:, profile.NANOSECONDS].tolist() == expected


def test_profile_takes_seconds():
    def run(seconds):
        return CliRunner().invoke(main, ["profile", "-", "x=[1,2]", "--json", "--seconds", seconds], SOURCE)

    assert [kernel["runs"] for kernel in json.loads(run("0").stdout)["kernels"]] == [1]
    assert [run(seconds).exit_code for seconds in ("-1", "nan", "inf")] == [2, 2, 2]
