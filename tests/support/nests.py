"""Random nests of loops over the elements of three matrices, with every kind of dependence between their trips.

python tests/support/nests.py FIRST_SEED COUNT      is the long mode
"""

import random
import sys

import numpy as np

import tfc

INPUTS = {"a": "f64[N,N]", "b": "f64[N,N]", "c": "f64[N,N]"}


class Nest:
    """Each part is a function of the state, which is the matrices and a total, and of the loops' indices."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_math, self.is_tidy = self.random.random() < 0.5, self.random.random() < 0.6
        self.body = self.loop(0)

    def __call__(self, a, b, c):
        a, b, c, total = self.body((a, b, c, a.sum() * 0), ())
        return total + (a * b).sum() + (b * c).sum() + (c * c).sum()

    def index(self, depth, axis):
        pick, roll = self.random.choice, self.random.random()
        which = max(depth - 2 + axis, 0) if self.is_tidy and roll < 0.85 else self.random.randrange(depth)
        offset = pick([0, 0, 0, -1, 1]) if roll < 0.97 else pick([-2, 2, -3])
        return (lambda at: offset) if 0.85 < roll < 0.9 else (lambda at: at[which] + offset)

    def place(self, depth):
        array, row, column = self.random.randrange(3), self.index(depth, 0), self.index(depth, 1)
        return array, lambda at: (row(at), column(at))

    def term(self, depth, size=2):
        roll = self.random.random()
        if not size or roll < 0.2:
            array, where = self.place(depth)
            return lambda state, at: state[array][where(at)]
        if roll < 0.27:
            (left, first), (right, second) = self.place(depth), self.place(depth)
            return lambda s, at: 0.1 * np.dot(s[left][first(at)[0], : at[-1]], s[right][: at[-1], second(at)[1]])
        if roll < 0.3:
            return lambda state, at: 0.1 * at[-1] + np.tanh(state[3])
        x, y = self.term(depth, size - 1), self.term(depth, size - 1)
        ways = [lambda x, y: 0.5 * (x + y), lambda x, y: 0.3 * x * y, lambda x, y: np.where(x > y, y, x - 0.1)]
        way = self.random.choice([*ways, *[lambda x, y: np.sin(x - y)] * 2 * self.has_math])
        return lambda state, at: way(x(state, at), y(state, at))

    def statement(self, depth, may_nest=True):
        roll = self.random.random()
        if roll < [0, 0.7, 0.25, 0][depth] and may_nest:
            return self.loop(depth)
        roll, term, (array, where) = self.random.random(), self.term(depth), self.place(depth)

        def written(state, new):
            return (*state[:array], new, *state[array + 1 :])

        if roll < 0.15 and may_nest:
            then, otherwise = self.statement(depth, roll < 0.03), self.statement(depth, False)
            test = self.random.choice(
                [lambda s, at: term(s, at) > 0.1, lambda s, at: at[0] == 1, lambda s, at: at[-1] > 2]
            )
            return lambda s, at: tfc.cond(
                test(s, at), lambda: then(s, at), lambda: otherwise(s, at) if roll < 0.08 else s
            )
        if roll < 0.3:
            return lambda state, at: (*state[:3], state[3] + term(state, at))
        if roll < 0.4:
            other, shift = self.random.randrange(3), self.random.choice([0, 0, 1])

            def write_row(state, at):
                row, end = where(at)[0], at[-1]
                part = 0.5 * state[array][row, :end] - 0.1 * term(state, at) * state[other][at[0], shift : end + shift]
                return written(state, state[array].at[row, :end].set(part))

            return write_row
        if roll < 0.65:
            return lambda s, at: written(s, s[array].at[where(at)].set(s[array][where(at)] - 0.1 * term(s, at)))
        return lambda state, at: written(state, state[array].at[where(at)].set(term(state, at)))

    def loop(self, depth):
        pick, is_plain = self.random.choice, not depth or self.random.random() < 0.7
        start = (
            pick([lambda n, at: 1] * 6 + [lambda n, at: 0])
            if is_plain
            else pick([lambda n, at: 1, lambda n, at: at[-1] + 1])
        )
        stop = (lambda n, at: n - 1) if is_plain else pick([lambda n, at: at[-1], lambda n, at: n - 1, lambda n, at: 3])
        is_reversed = self.random.random() < 0.15
        statements = [self.statement(depth + 1) for _ in range(pick([1, 1, 1, 2, 2, 3]))]

        def run(state, at):
            n = state[0].shape[0]
            first, end = start(n, at), stop(n, at)

            def trip(index, state):
                for statement in statements:
                    state = statement(state, (*at, first + end - 1 - index if is_reversed else index))
                return state

            return tfc.fori_loop(first, end, trip, state)

        return run


def outcome(program, arguments):
    try:
        results = program(*arguments)
    except tfc.RunError:
        return None
    return np.concatenate([np.ravel(result) for result in (results if isinstance(results, tuple) else [results])])


def assert_agrees(seed, sizes=(0, 2, 3, 7)):
    """Holds the native value, or for an odd seed the gradient, against the reference backend's."""
    nest = Nest(seed)
    function = tfc.value_and_grad(nest, (0, 1, 2), remat=seed % 8 == 1) if seed % 2 else nest
    module = tfc.trace(function, inputs=INPUTS)
    native, reference = tfc.compile(module, threads=2), tfc.compile(module, backend="numpy")
    for size in sizes:
        arguments = list(np.random.default_rng(seed).uniform(-1, 1, (3, size, size)))
        found, expected = outcome(native, arguments), outcome(reference, arguments)
        assert (found is None) == (expected is None), f"seed {seed}, size {size}: only one backend fails"
        if expected is not None:
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10, err_msg=f"seed {seed}, size {size}")
    if seed % 2 and expected is not None:
        # Both backends share the derivatives, so those are held against differences too.
        value, step = tfc.jit(nest, backend="numpy"), 1e-6 * np.random.default_rng(0).standard_normal((3, size, size))
        slope = (value(*(arguments + step)) - value(*(arguments - step))) / 2
        np.testing.assert_allclose(found[1:] @ step.ravel(), slope, rtol=1e-4, atol=1e-10, err_msg=f"seed {seed}")


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        try:
            assert_agrees(number)
        except Exception as error:
            print(number, type(error).__name__, str(error)[:400], flush=True)
