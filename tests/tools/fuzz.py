"""Checks generated programs until one goes wrong. From tests/: python -m tools.fuzz [COUNT [SEED]]

A failure is shrunk, and printed as a file for tests/generated. Should native code crash, the program that was running
is in the file that this names at the start.
"""

import faulthandler
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, assume, given, seed, settings
from support.generator import programs
from support.properties import assert_properties

from tfc.backends.llvm.target import host_cpus

HANG_SECONDS = 300
OUTCOMES = {".": "agreed", "!": "failed alike", "?": "were inconclusive"}


def fuzz(count=20_000, first_seed=0):
    latest, letters, held = Path(tempfile.mkdtemp()) / "latest.ir", Counter(), set()
    print(f"// The program being checked is {latest}", flush=True)

    @seed(first_seed)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs)
    def holds(program):
        text = str(program)
        assume(hash(text) not in held)  # Different recipes can make the same program.
        latest.write_text(text, encoding="utf-8")
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        is_eager, cpu = divmod(len(text) % (2 * len(host_cpus())), len(host_cpus()))
        letters.update(assert_properties(program, [host_cpus()[cpu]], is_eager))
        held.add(hash(text))

    try:
        holds()
    except Exception:
        print(latest.read_text(encoding="utf-8"), flush=True)  # Hypothesis runs the smallest failure last.
        raise
    calls = ", ".join(f"{letters[letter]} {outcome}" for letter, outcome in OUTCOMES.items())
    print(f"// {len(held)} different programs; of their calls, {calls}")


if __name__ == "__main__":
    faulthandler.enable()
    fuzz(*map(int, sys.argv[1:]))
