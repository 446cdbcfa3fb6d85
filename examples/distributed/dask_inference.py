"""Batch inference on a Dask cluster. The program pickles, and each worker compiles it for its own CPU.

Install with `pip install '.[dask]'`. For a real cluster, give `Client` its scheduler's address.
"""

from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import tfc

MODEL = Path(__file__).parent.parent / "c" / "lstm.pb"
FEATURES, STATE = 4, 8


def classify(sequences, program):
    state = np.zeros((len(sequences), STATE), np.float32)
    scores, _, _ = program(x=sequences, h=state, c=state)
    return scores


def main():
    program = tfc.compile(tfc.load(MODEL), threads=1)
    random = np.random.default_rng(0)
    batches = [random.standard_normal((64, steps, FEATURES), np.float32) for steps in range(10, 26)]

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        # Each worker gets the program once, however many batches it serves.
        (shared,) = client.scatter([program], broadcast=True)
        scores = client.gather(client.map(classify, batches, program=shared))

    for batch, found in zip(batches, scores):
        np.testing.assert_array_equal(found, classify(batch, program))
    print(f"{sum(map(len, scores))} sequences classified on 2 workers, with the same bits as in one process")


if __name__ == "__main__":
    main()
