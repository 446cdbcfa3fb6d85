"""Runs the .ir files of this folder, which say what a pass must make of a program, in the manner of LLVM's FileCheck.

    // RUN: tfc opt --passes checks,fuse
    // CHECK: kernel.make
    // CHECK-NOT: kernel.make

`// -----` separates programs. A RUN line holds until the next. Without `--passes` it runs all that compile does.
The printed result must also parse back, and agree with the program as written on made-up arguments.
"""

import io
import re
from pathlib import Path

import pytest
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import Options
from filecheck.parser import Parser, pattern_for_opts
from support.irfiles import split_programs

import tfc
from tfc.check.inputs import complete_arguments
from tfc.check.rounding import Allowance, Verdict
from tfc.check.runs import Run
from tfc.driver import pipeline

RUN = re.compile(r"^// RUN: tfc opt(?: --passes (\S+))?$", re.MULTILINE)


def cases():
    for path in sorted(Path(__file__).parent.glob("*.ir")):
        passes = None
        for text in split_programs(path):
            if run := RUN.search(text):
                passes = run[1].split(",") if run[1] else pipeline.NATIVE
            assert passes, f"{path} must start with a line like // RUN: tfc opt --passes simplify"
            name = re.findall(r"^func @(\w+)", text, re.MULTILINE)[-1]
            yield pytest.param(path, text, name, passes, id=f"{path.stem}:{name}")


def matches(path, checks, output):
    options = Options(str(path))
    directives = Parser(options, io.StringIO(checks), *pattern_for_opts(options))
    return Matcher(options, FInput("the output", output), directives).run() == 0


@pytest.mark.parametrize(("path", "text", "entry", "passes"), list(cases()))
def test_pass(path, text, entry, passes):
    written = tfc.parse(text)
    output = str(pipeline.run_passes(written, passes, entry))
    assert matches(path, text, output), output

    parsed = tfc.parse(output)
    assert str(parsed) == output
    arguments = complete_arguments(written, entry, {})
    allowance = Allowance(written, entry, arguments, Run(written).call(entry, arguments))
    finding = allowance.judge("the output", Run(parsed).call(entry, arguments))
    assert finding.verdict is not Verdict.DIFFERS, str(finding)


def test_a_line_that_is_missing_or_unwanted_fails():
    assert matches("", "// CHECK: a\n// CHECK-NOT: c", "a\nb\n")
    assert not matches("", "// CHECK: c", "a\nb\n")
    assert not matches("", "// CHECK: a\n// CHECK-NOT: b", "a\nb\nc\n")
