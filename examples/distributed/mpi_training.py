"""Data-parallel training of an LSTM: each rank takes a share of the batch, and the gradients are summed.

Install with `pip install '.[mpi]'`, and run `mpiexec -n 2 python examples/distributed/mpi_training.py`.
"""

import numpy as np
from mpi4py import MPI

import tfc

STEPS, BATCH, FEATURES, STATE = 12, 64, 3, 16
UPDATES, RATE = 100, 0.5


def loss(weights, x, target):
    """This share's part of the whole batch's mean squared error."""

    def step(state, row):
        h, c = state
        gates = np.concatenate([row, h], axis=1) @ weights["cell"] + weights["bias"]
        keep, write, read, candidate = np.split(gates, 4, axis=1)
        c = tfc.nn.sigmoid(keep) * c + tfc.nn.sigmoid(write) * np.tanh(candidate)
        return (tfc.nn.sigmoid(read) * np.tanh(c), c), None

    zeros = tfc.zeros((x.shape[1], STATE), np.float32)
    (h, _), _ = tfc.scan(step, (zeros, zeros), x)
    return np.sum((h @ weights["out"] - target) ** 2) / BATCH


loss_and_gradients = tfc.jit(tfc.value_and_grad(loss), threads=1)


def train(world):
    """Learns the mean of a sequence's first feature. Every rank draws the same numbers, and keeps its own rows."""
    random = np.random.default_rng(0)
    shapes = {"cell": (FEATURES + STATE, 4 * STATE), "bias": 4 * STATE, "out": STATE}
    weights = {name: 0.3 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    errors = []
    for _ in range(UPDATES):
        x = random.standard_normal((STEPS, BATCH, FEATURES), np.float32)[:, world.rank :: world.size]
        error, gradients = loss_and_gradients(weights, x, x[:, :, 0].mean(axis=0))
        errors.append(world.allreduce(float(error)))
        for name, gradient in gradients.items():
            world.Allreduce(MPI.IN_PLACE, gradient)
            weights[name] -= RATE * gradient
    return weights, errors


def main():
    weights, errors = train(MPI.COMM_WORLD)
    if MPI.COMM_WORLD.rank == 0:
        alone, _ = train(MPI.COMM_SELF)
        difference = max(np.abs(weights[name] - alone[name]).max() for name in weights)
        print(f"{MPI.COMM_WORLD.size} ranks: the loss fell from {errors[0]:.4f} to {errors[-1]:.4f}")
        print(f"the weights differ from one process's by at most {difference:.1e}")


if __name__ == "__main__":
    main()
