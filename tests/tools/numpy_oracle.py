"""Holds traced NumPy against NumPy for some time. From tests/: python -m tools.numpy_oracle [SECONDS [SEED [TEXT]]]

TEXT keeps to the rows that contain it. The first find of each row is printed, and any find makes the exit status 1.
"""

import contextlib
import faulthandler
import itertools
import os
import sys
import threading
import time
from collections import Counter

from support.oracle.checks import Find, check_derivatives, check_values
from support.oracle.rows import ROWS

# Native code takes far longer to compile, so it gets one case in so many.
NATIVE_SHARE = 40
# Most calls after the first few need no new program, and so cost little.
CALLS = 16
MAX_CASE_SECONDS = 120


@contextlib.contextmanager
def watched(case):
    """A case that hangs ends the run, with its name and where it stands."""

    def give_up():
        print(f"{case}: still running after {MAX_CASE_SECONDS} s", flush=True)
        faulthandler.dump_traceback()
        os._exit(1)

    timer = threading.Timer(MAX_CASE_SECONDS, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def run(seconds=600, first_seed=0, text=""):
    rows = [row for row in ROWS if text in row.expression]
    end, counts, failed = time.monotonic() + float(seconds), Counter(), set()
    for number in itertools.count():
        if time.monotonic() > end:
            break
        lap, position = divmod(number, len(rows))
        check = check_derivatives if lap % 4 == 3 else check_values
        backend = "numpy" if (lap + position + 1) % NATIVE_SHARE else "llvm"
        row, seed = rows[position], int(first_seed) * 10**7 + number
        if (row, check) in failed:
            continue
        try:
            with watched(f"{check.__name__} on {backend}: {row.expression}, seed {seed}"):
                counts[check] += check(row, seed, CALLS, backend)
        except Find as find:
            failed.add((row, check))
            print(f"{check.__name__} on {backend}: {find}\n", flush=True)
    agreed = f"{counts[check_values]} calls and {counts[check_derivatives]} pairs of derivatives agreed"
    print(f"{number} cases of {len(rows)} rows: {agreed}; {len(failed)} finds")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
