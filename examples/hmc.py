"""Samples the posterior of a Poisson regression with many chains of Hamiltonian Monte Carlo, in one native call.

One chain is written, and `vmap` runs them side by side. Each has its own key, so the result is the same on any number
of threads.
"""

import numpy as np

import tfc

CHAINS, WARM_UP, DRAWS, LEAPS = 32, 100, 200, 8
TARGET_ACCEPTANCE = 0.8


def energy(weights, x, counts):
    """Minus the logarithm of the posterior density, with a standard normal prior."""
    log_rates = x @ weights
    return weights @ weights / 2 - np.sum(counts * log_rates - np.exp(log_rates) - tfc.special.gammaln(counts + 1))


def transition(key, position, step, data):
    """The next position, and the chance with which its proposal was accepted."""

    def leap(_, state):
        position, momentum = state
        position = position + step / 2 * momentum
        momentum = momentum - step * tfc.grad(energy)(position, *data)
        return position + step / 2 * momentum, momentum

    def total_energy(position, momentum):
        return energy(position, *data) + momentum @ momentum / 2

    momentum_key, acceptance_key = tfc.random.split(key)
    start = position, tfc.random.normal(momentum_key, position.shape)
    end = tfc.fori_loop(0, LEAPS, leap, start)
    # A path that diverges ends in NaN, which `fmax` turns into a chance of 0.
    chance = np.fmax(np.exp(np.minimum(total_energy(*start) - total_energy(*end), 0)), 0)
    return np.where(tfc.random.bernoulli(acceptance_key, chance), end[0], position), chance


def chain(key, x, counts):
    def draw(state, number):
        position, step = state
        jitter_key, own_key = tfc.random.split(tfc.random.fold_in(key, number))
        jittered = step * tfc.random.uniform(jitter_key, minval=0.5, maxval=1.5)
        position, chance = transition(own_key, position, jittered, (x, counts))
        tuned = step * np.exp((chance - TARGET_ACCEPTANCE) / 3)
        return (position, np.where(number < WARM_UP, tuned, step)), position

    return tfc.scan(draw, (np.zeros(x.shape[1]), 0.01), np.arange(WARM_UP + DRAWS))[1][WARM_UP:]


def main():
    data_key, count_key, chain_key = tfc.random.split(tfc.random.key(0), 3)
    truth = np.array([0.8, -0.5, 0.3])
    x = tfc.random.normal(data_key, (200, len(truth)))
    counts = tfc.random.poisson(count_key, np.exp(x @ truth)).astype(float)

    samples = tfc.jit(tfc.vmap(chain, in_axes=(0, None, None)))(tfc.random.split(chain_key, CHAINS), x, counts)

    # Near 1 if the chains agree with each other.
    r_hat = np.sqrt(samples.var(axis=(0, 1)) / samples.var(axis=1).mean(axis=0))
    for true, column, agreement in zip(truth, samples.reshape(-1, len(truth)).T, r_hat):
        print(f"true {true:5.2f}  mean {column.mean():6.3f}  deviation {column.std():.3f}  r-hat {agreement:.3f}")


if __name__ == "__main__":
    main()
