"""Holds the imported ops against TensorFlow itself, on random cases, for a fixed time.

    python tests/tools/tensorflow_oracle.py --python TF_VENV/bin/python --seconds 600 [--ops 'Segment|Pool'] [--keep]

`--python` has TensorFlow, and runs `tensorflow_cases.py` once for all the cases. `--keep` adds the smallest find of
each op to the recorded cases, which the tests replay. The exit status is 1 if there was a find.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import recorded_ops

import tfc


def cases(python, seed, ops):
    """TensorFlow's process writes into a pipe, and so works only as far ahead as is read."""
    reading, writing = os.pipe()
    command = [python, str(Path(__file__).with_name("tensorflow_cases.py")), f"/dev/fd/{writing}", str(seed), ops]
    settings = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    with subprocess.Popen(command, env=os.environ | settings, pass_fds=[writing]), open(reading, "rb") as stream:
        os.close(writing)
        while stream.peek(1):
            yield pickle.load(stream)
    sys.exit("TensorFlow's process ended early")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", required=True)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ops", default="", help="a regular expression for the ops to try")
    parser.add_argument("--backend", default="numpy")
    parser.add_argument("--keep", action="store_true")
    options = parser.parse_args()
    tried, failed, refused, finds, start = Counter(), Counter(), {}, {}, None
    with tempfile.TemporaryDirectory() as scratch:
        stream = cases(options.python, options.seed, options.ops)
        for op, about, case in stream:
            start = start or time.monotonic()
            tried[op] += 1
            try:
                recorded_ops.check(case, Path(scratch), options.backend)
            except tfc.LoadError as error:
                refused.setdefault(op, f"{about}\n  {error.message}")
            except Exception as error:
                failed[op] += 1
                size = sum(case[name].size for name in recorded_ops.named(case, "in", "out"))
                if op not in finds or size < finds[op][0]:
                    finds[op] = size, f"{about}\n  {type(error).__name__}: {error}", case
            if time.monotonic() > start + options.seconds:
                break
        stream.close()
    for op, text in sorted(refused.items()):
        print(f"refused {op}: {text}")
    for op, (_, text, _) in sorted(finds.items()):
        print(f"FIND {op}, {failed[op]} of {tried[op]}: {text}")
    print(f"{tried.total()} cases of {len(tried)} ops, {failed.total()} finds in {len(finds)} ops")
    if options.keep:
        recorded_ops.keep({f"{op}_{options.seed}": case for op, (_, _, case) in finds.items()})
    return bool(finds)


if __name__ == "__main__":
    sys.exit(main())
