"""What the benchmarks share."""

import json
import statistics
import subprocess
import time


def seconds_per_call(call, seconds=0.5):
    """The median over calls, after one to warm up."""
    call()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ask(*command, **options):
    """Runs a process, and reads the JSON on the last line that it prints."""
    finished = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    if finished.returncode:
        raise SystemExit(finished.stderr)
    return json.loads(finished.stdout.splitlines()[-1])
