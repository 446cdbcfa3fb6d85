"""A gradient inside a while loop, through batch norm, with an unknown batch size.

In TensorFlow 1 this ended in "mismatched parent frames". Here a loop and a gradient are both regions, which nest.
"""

import numpy as np

import tfc


def energy(x):
    return np.mean(np.tanh(tfc.nn.batch_norm(x)) ** 2)


@tfc.jit(inputs={"x": "f32[B,4]"})
def descend(x):
    def step(state):
        count, x = state
        return count + 1, x - tfc.grad(energy)(x)

    count, lowered = tfc.while_loop(lambda state: (energy(state[1]) > 0.35) & (state[0] < 1000), step, (0, x))
    return count, energy(x), energy(lowered)


for batch in (8, 50):
    count, before, after = descend(np.random.default_rng(0).normal(size=(batch, 4)))
    print(f"batch of {batch}: the energy fell from {before:.3f} to {after:.3f} in {count} trips")
