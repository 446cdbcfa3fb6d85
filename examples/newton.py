"""Steers a pendulum by Newton's method. Each step is solved from Hessian-vector products through the simulation."""

import numpy as np

import tfc

DT = 0.05


def loss(torques):
    """How far the pendulum ends from resting at one radian, plus the effort spent."""

    def swing(state, torque):
        angle, speed = state
        speed = speed + DT * (torque - np.sin(angle))
        return (angle + DT * speed, speed), None

    (angle, speed), _ = tfc.scan(swing, (0.0, 0.0), torques)
    return (angle - 1) ** 2 + speed**2 + 1e-3 * np.sum(torques**2)


def conjugate_gradients(multiply, b):
    """Solves `multiply(x) = b`."""

    def improve(state):
        count, x, residual, direction = state
        product = multiply(direction)
        length = residual @ residual / (direction @ product)
        remaining = residual - length * product
        direction_kept = remaining @ remaining / (residual @ residual)
        return count + 1, x + length * direction, remaining, remaining + direction_kept * direction

    def is_unfinished(state):
        count, _, residual, _ = state
        return (count < b.size) & (np.linalg.norm(residual) > 1e-3 * np.linalg.norm(b))

    return tfc.while_loop(is_unfinished, improve, (0, np.zeros_like(b), b, b))[1]


@tfc.jit
def newton_step(torques):
    def hessian_times(vector):
        return tfc.grad(lambda u: tfc.grad(loss)(u) @ vector)(torques)

    value, gradient = tfc.value_and_grad(loss)(torques)
    return torques - conjugate_gradients(hessian_times, gradient), value, np.linalg.norm(gradient)


def main():
    torques = np.zeros(60)
    for step in range(5):
        torques, value, slope = newton_step(torques)
        print(f"step {step}  loss {value:.6f}  gradient {slope:.1e}")


if __name__ == "__main__":
    main()
