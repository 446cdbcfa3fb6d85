"""Finds a rod's conductivity from thermometer readings, through a simulation in plain loops.

The same function compiles to a C library, with its gradient:

    tfc compile examples/heat.py:misfit --inputs 'u=f64[N],conductivity=f64[N],readings=f64[T,N]' \
        --grad result --wrt conductivity -o libheat.so
"""

import numpy as np

import tfc

STEPS_BETWEEN_READINGS = 10


def step(old, new, conductivity):
    for i in range(1, len(old) - 1):
        left = 0.5 * (conductivity[i - 1] + conductivity[i]) * (old[i - 1] - old[i])
        right = 0.5 * (conductivity[i + 1] + conductivity[i]) * (old[i + 1] - old[i])
        new[i] = old[i] + left + right


@tfc.script
def simulate(u, conductivity, readings):
    """Lets heat flow along `u`, in place, and fills a row of `readings` now and then."""
    old, new = u, u.copy()
    for row in readings:
        for _ in range(STEPS_BETWEEN_READINGS):
            step(old, new, conductivity)
            old, new = new, old
        row[:] = old
    u[:] = old


@tfc.script
def misfit(u, conductivity, readings):
    predicted = np.empty_like(readings)
    simulate(u, conductivity, predicted)
    return np.sum((predicted - readings) ** 2)


def main():
    x = np.linspace(0, 1, 24)
    start, true_conductivity = np.sin(3 * np.pi * x) + x, 0.1 + 0.15 * np.exp(-20 * (x - 0.6) ** 2)
    readings = np.empty((12, len(x)))
    simulate(start.copy(), true_conductivity, readings)

    loss_and_gradient = tfc.value_and_grad(misfit, argnums=1)
    conductivity, velocity = np.full_like(x, 0.15), 0
    for count in range(2001):
        loss, gradient = loss_and_gradient(start, conductivity, readings)
        velocity = 0.95 * velocity - 0.002 * gradient
        conductivity = np.clip(conductivity + velocity, 0.01, 0.45)
        if count % 400 == 0:
            print(f"step {count:4}  loss {loss:.8f}")
    print("largest error in the conductivity:", np.abs(conductivity - true_conductivity).max().round(3))


if __name__ == "__main__":
    main()
