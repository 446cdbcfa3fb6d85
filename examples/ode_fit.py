"""Fits a predator-prey model to data, through an ODE solver whose number of steps depends on the parameters."""

import numpy as np

import tfc

TOLERANCE = 1e-6


def slope(y, rates):
    prey, predators = y
    return tfc.array([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])


def advance(y, duration, rates):
    """The Bogacki-Shampine method, which tries a shorter step whenever its error is too large."""

    def attempt(state):
        t, step, y = state
        step = np.minimum(step, duration - t)
        k1 = slope(y, rates)
        k2 = slope(y + step / 2 * k1, rates)
        k3 = slope(y + step * 3 / 4 * k2, rates)
        proposal = y + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
        error = np.linalg.norm(step * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposal, rates)) / 72) / TOLERANCE
        next_step = tfc.stop_gradient(step * np.clip(0.9 * error ** (-1 / 3), 0.2, 5))
        return tfc.cond(error <= 1, lambda: (t + step, next_step, proposal), lambda: (t, next_step, y))

    return tfc.while_loop(lambda state: state[0] < duration, attempt, (0.0, 0.1, y))[2]


def solve(rates, times):
    def observe(y, duration):
        y = advance(y, duration, rates)
        return y, y

    return tfc.scan(observe, np.array([2.0, 1.0]), np.diff(times, prepend=0))[1]


def loss(rates, times, observed):
    return np.mean((solve(rates, times) - observed) ** 2)


def main():
    true_rates, times = np.array([1.1, 0.9, 0.6, 1.0]), np.linspace(0.25, 5, 20)
    observed = tfc.jit(solve)(true_rates, times) + np.random.default_rng(0).normal(0, 0.01, (20, 2))
    loss_and_gradient = tfc.jit(tfc.value_and_grad(loss))
    rates, velocity = np.array([0.8, 0.8, 0.8, 0.8]), 0
    for step in range(1001):
        value, gradient = loss_and_gradient(rates, times, observed)
        velocity = 0.9 * velocity - 0.01 * gradient
        rates = rates + velocity
        if step % 200 == 0:
            print(f"step {step:4}  loss {value:.6f}")
    print("fitted", rates.round(2), "true", true_rates)


if __name__ == "__main__":
    main()
