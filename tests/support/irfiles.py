"""Reads the tests that are files of IR. In tests/programs, comments give calls and their answers:

    // run: x=[4,9] -> root=[2,3]
    // run: @power x=2 n=3 -> y=8
    // run: i=7 -> error: out of range

Values are written as on the command line, without spaces. A file's calls go to one program, in order, so they see
its variables change. Gradients are tested too wherever there are f64 arguments and results.

In tests/generated are programs on which tfc once went wrong. `// check: rough 7 A=3` stands for random arguments (see
support/generator.py), on which every pass and native code must agree with the reference.

In tests/invalid, `// -----` separates programs. `// error:` ends the line that is refused, and `// note:` the other
line that the diagnostic points at.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from tfc.cli.values import read_assignments

TESTS = Path(__file__).parent.parent
PROGRAMS = sorted(TESTS.glob("programs/*.ir"))
INVALID = sorted(TESTS.glob("invalid/*.ir"))


@dataclass
class Call:
    entry: str | None
    arguments: dict
    results: dict
    error: str | None


def read_calls(path):
    calls = []
    for line in re.findall(r"^// run:(.*)", path.read_text(encoding="utf-8"), re.MULTILINE):
        given, _, answer = map(str.strip, line.partition("->"))
        words = given.split()
        entry = words.pop(0)[1:] if given.startswith("@") else None
        error = answer.removeprefix("error:").strip() if answer.startswith("error:") else None
        calls.append(Call(entry, read_assignments(words), {} if error else read_assignments(answer.split()), error))
    return calls


def split_programs(path):
    """Each program of the file, padded so that its lines keep their numbers."""
    start = 0
    for text in path.read_text(encoding="utf-8").split("// -----"):
        yield "\n" * start + text
        start += text.count("\n")


def marked(text, marker):
    """The number of each line with this marker, and what follows the marker."""
    lines = enumerate(text.split("\n"), 1)
    return [(number, line.partition(f"// {marker}: ")[2]) for number, line in lines if f"// {marker}: " in line]


def call(program, arguments):
    """A program's results by name."""
    results = program(**arguments)
    names = [result.name for result in program.signature.results]
    return dict(zip(names, results if isinstance(results, tuple) else [results]))
