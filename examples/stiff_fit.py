"""Fits the rates of Robertson's stiff reactions by Gauss-Newton steps, with Jacobians from forward mode.

`jacfwd` appears twice: in the implicit solver's Newton iterations, and around the whole solver, `while` loop and all.
"""

import numpy as np

import tfc

TIMES = np.geomspace(1e-4, 1e3, 80)
SCALES = np.array([1.0, 3e4, 1.0])  # The second species stays tiny.


def reactions(y, rates):
    slow, fast, back = rates[0] * y[0], rates[1] * y[1] ** 2, rates[2] * y[1] * y[2]
    return tfc.array([back - slow, slow - fast - back, fast])


def implicit_step(y, step, rates):
    """The backward Euler method, which is stable for steps a million times longer than the fastest reaction."""

    def defect(z):
        return z - y - step * reactions(z, rates)

    def newton(state):
        z, _ = state
        change = np.linalg.solve(tfc.jacfwd(defect)(z), defect(z))
        return z - change, np.max(np.abs(change) * SCALES)

    return tfc.while_loop(lambda state: state[1] > 1e-12, newton, (y, 1.0))[0]


def solve(log_rates):
    def observe(y, step):
        y = implicit_step(y, step, np.exp(log_rates))
        return y, y * SCALES

    return tfc.scan(observe, np.array([1.0, 0.0, 0.0]), np.diff(TIMES, prepend=0))[1]


@tfc.jit
def gauss_newton_step(log_rates, observed):
    def residuals(log_rates):
        misses = (solve(log_rates) - observed).ravel()
        return misses, misses

    jacobian, misses = tfc.jacfwd(residuals, has_aux=True)(log_rates)
    return log_rates - np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ misses), np.mean(misses**2)


def main():
    true_rates = np.array([0.04, 3e7, 1e4])
    observed = tfc.jit(solve)(np.log(true_rates)) + np.random.default_rng(0).normal(0, 1e-3, (len(TIMES), 3))
    log_rates = np.log([0.08, 1e7, 2e4])
    for step in range(7):
        log_rates, loss = gauss_newton_step(log_rates, observed)
        print(f"step {step}  loss {loss:.3e}")
    print("fitted", *(f"{rate:.3g}" for rate in np.exp(log_rates)), "true", *(f"{rate:.3g}" for rate in true_rates))


if __name__ == "__main__":
    main()
