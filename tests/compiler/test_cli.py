import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from support.irfiles import TESTS

import tfc
from tfc.cli import main
from tfc.driver import pipeline


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("newton", "branch_in_loop", "special_values"):
        shutil.copy(TESTS / "programs" / f"{name}.ir", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def invoke(command, status=0, **options):
    result = CliRunner().invoke(main, command, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    assert "internal error" not in result.stderr
    assert "\x1b" not in result.output
    return result


def test_run_prints_results_by_name(backend):
    printed = invoke(f"run branch_in_loop.ir x=-1.5 n=2 limit=9 --grad y --wrt x --backend {backend}").stdout
    assert printed == "y = 2.25\nd_x = -3.0\n"


def test_run_reads_and_saves_arrays():
    np.save("x.npy", [4.0, 9.0])
    np.savez("all.npz", x=[4, 9])
    for argument in ("x=x.npy", "x=all.npz", "all.npz", "'x=[4, 9.]'"):
        assert invoke(f"run newton.ir {argument} -o out.npz --backend numpy").stdout == ""
        with np.load("out.npz") as saved:
            assert saved.files == ["root", "slope"]
            assert saved["root"] == pytest.approx([2, 3])


def test_json_is_strict():
    printed = invoke("run special_values.ir x=[-1,nan] --json --backend numpy").stdout
    assert json.loads(printed) == {"times": ["-inf", "nan"], "plus": [-1, "nan"]}


def test_a_compiled_object_runs_and_its_options_are_fixed():
    invoke("compile newton.ir")
    assert invoke("run newton.o x=[1]").stdout == "root = [1.0]\nslope = [1.0]\n"
    assert "already compiled" in invoke("run newton.o x=[1] --grad root", 2).stderr
    assert "not source" in invoke("verify newton.o", 1).stderr


def test_opt_feeds_the_next_command():
    result = invoke("opt newton.ir --passes differentiate,simplify --time --print-after-all")
    assert "ad.grad" not in result.stdout
    assert "// after differentiate" in result.stderr
    assert result.stderr.count(" ms ") == 2
    assert invoke("run - x=[1] --backend numpy", input=result.stdout).stdout.startswith("root = [1.0]")


def test_opt_lists_its_passes():
    listed = invoke("opt --list").stdout
    assert all(f"  {name} " in listed for name in pipeline.PASSES)


def test_import_takes_the_options_of_load():
    invoke("import branch_in_loop.ir --inputs 'n=i64,x' --constants limit=2 -o out.ir")
    assert tfc.load("out.ir").entry().argument_names == ("n", "x")
    assert "%x: f32[B]" in invoke("import newton.ir --inputs 'x=f32[B]' --outputs root").stdout


def test_an_imported_model_has_no_dead_ops_and_runs_as_the_original():
    shutil.copy(TESTS.parent / "examples" / "c" / "lstm.pb", "lstm.pb")
    np.savez("inputs.npz", x=np.linspace(0, 1, 12).reshape(1, 3, 4), h=np.zeros((1, 8)), c=np.ones((1, 8)))
    text = invoke("import lstm.pb").stdout
    assert "transpose/perm" not in text
    original = invoke("run lstm.pb inputs.npz --backend numpy").stdout
    assert invoke("run - inputs.npz --backend numpy", input=text).stdout == original


def test_verify_quotes_the_line():
    assert invoke("verify newton.ir").output == ""
    assert invoke("verify -", 1, input="func @main(%x: f32) {\n  %y = tensor.neg %z // \x1b[2J\n}").stderr == (
        "error: <stdin>:2:19: %z is not defined\n    %y = tensor.neg %z // ?[2J\n                    ^\n"
    )


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run newtom.ir", 1, "did you mean 'newton.ir'"),
        ("run newton.ir", 1, "'x' is missing"),
        ("run newton.ir x=[4,", 1, "the value of 'x'"),
        ("run newton.ir x=[[4]]", 1, "'x' must be f32[N]"),
        ("run newton.ir x=none.npy", 1, "no such file"),
        ("run newton.ir x=pickled.npy", 1, "pickles are never read"),
        ("run newton.ir x=cut.npy", 1, "cannot read cut.npy"),
        ("run newton.ir x=[4] -o nowhere/out.npz", 1, "cannot write"),
        ("run newton.ir x=[4] --grad rot", 1, "did you mean 'root'"),
        ("run newton.ir x=[4] -o out.npy", 2, "2 results"),
        ("run newton.ir x=[4] x=[9]", 2, "twice"),
        ("run newton.ir [4]", 2, "NAME=VALUE"),
        ("run newton.ir --wrt x", 2, "need --grad"),
        ("run newton.ir --thread 2", 2, "--threads"),
    ],
)
def test_failures_leave_no_file(folder, command, status, message):
    np.save("pickled.npy", np.array([{}]))
    (folder / "cut.npy").write_bytes((folder / "pickled.npy").read_bytes()[:20])
    before = sorted(folder.iterdir())
    assert message in invoke(f"{command} --backend numpy", status).stderr
    assert sorted(folder.iterdir()) == before


def test_every_command_has_examples_and_completes():
    words = {"_TFC_COMPLETE": "bash_complete", "COMP_WORDS": "tfc ", "COMP_CWORD": "1"}
    completions = invoke("", env=words).stdout
    for name in main.commands:
        assert f"tfc {name} " in invoke(f"{name} --help").stdout.partition("Examples:")[2]
        assert name in completions
    assert invoke("--version").stdout.startswith("tfc 0.")


def test_help_loads_neither_llvm_nor_protobuf():
    command = [sys.executable, "-X", "importtime", "-m", "tfc", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imported
    assert "llvmlite" not in imported
    assert "protobuf" not in imported


@pytest.mark.parametrize("command", ["import", "opt", "compile --emit ir"])
def test_an_output_never_replaces_the_source(command, folder):
    source = (folder / "newton.ir").read_bytes()
    assert "would overwrite the source" in invoke(f"{command} newton.ir -o {folder}/newton.ir", 2).stderr
    assert (folder / "newton.ir").read_bytes() == source


def test_a_library_is_not_taken_for_text(folder):
    (folder / "libnewton.so").write_bytes(b"\x7fELF\xff")
    assert "is a library for C" in invoke("run libnewton.so x=[4]", 1).stderr


def test_a_list_that_the_shell_split_needs_quotes():
    assert "put quotes round" in invoke("run newton.ir x=[4, 9]", 1).stderr


def test_help_cuts_no_summary_short():
    assert "..." not in invoke("--help", terminal_width=80).stdout.partition("Commands:")[2]
