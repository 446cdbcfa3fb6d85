"""Batch inference on Dask. A model and a scripted function pickle, and each worker compiles them for its own CPU.

Install with `pip install '.[dask]'`. For a real cluster, give `Client` its scheduler's address.
"""

from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import tfc

MODEL = Path(__file__).parent.parent / "c" / "lstm.pb"
FEATURES, STATE = 4, 8


def smooth(sequences, rate):
    """A moving average along time, in plain loops."""
    smoothed = sequences.copy()
    for sequence in smoothed:
        for step in range(1, len(sequence)):
            sequence[step] += (1 - rate) * (sequence[step - 1] - sequence[step])
    return smoothed


def classify(sequences, prepare, program):
    state = np.zeros((len(sequences), STATE), np.float32)
    scores, _, _ = program(x=prepare(sequences, 0.8), h=state, c=state)
    return scores


def main():
    program = tfc.compile(tfc.load(MODEL), threads=1)
    prepare = tfc.script(smooth, inputs={"sequences": "f32[B,T,4]"}, threads=1)
    random = np.random.default_rng(0)
    batches = [random.standard_normal((64, steps, FEATURES), np.float32) for steps in range(10, 26)]

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        # Each worker gets the two once, however many batches it serves.
        shared = client.scatter([prepare, program], broadcast=True)
        scores = client.gather([client.submit(classify, batch, *shared) for batch in batches])

    for batch, found in zip(batches, scores):
        np.testing.assert_array_equal(found, classify(batch, prepare, program))
    print(f"{sum(map(len, scores))} sequences classified on 2 workers, with the same bits as in one process")


if __name__ == "__main__":
    main()
