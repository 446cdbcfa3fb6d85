"""Builds functions from Python callbacks, runs them on the reference, and checks their gradients numerically."""

import numpy as np

from tfc.backends.numpy.interpreter import interpret
from tfc.dialects import ad, tensor
from tfc.dialects.core import Builder, Module, Value, parse_type, verify
from tfc.driver.pipeline import NATIVE, REFERENCE, run_passes

OPTIMISED = (*NATIVE[: NATIVE.index("defer-products") + 1], "expand", "simplify")
STEP = 1e-6


def build(body, *types, variables=()):
    builder = Builder()
    results = body(*[builder.argument(parse_type(type)) for type in types])
    results = [results] if isinstance(results, Value) else list(results)
    arguments, names = [f"x{at}" for at in range(len(types))], [f"y{at}" for at in range(len(results))]
    module = Module({"main": builder.finish("main", arguments, names, results)}, dict(variables))
    verify(module)
    return module


def lower(module, passes=REFERENCE):
    function = run_passes(module, passes).entry()
    return lambda *arguments: interpret(function, [np.asarray(x) for x in arguments], dict(module.variables))


def ops_in(region, definition):
    return [op for op in region.walk() if op.definition is definition]


def total(x):
    return tensor.reduce_sum(x, axes=range(x.rank))


def gradient(body, remat=False):
    """The function that gives `body`'s first result, then its gradient for each float argument."""

    def differentiated(*arguments):
        floats = [x for x in arguments if x.dtype.is_float]

        def inner(*renamed):
            given = dict(zip(floats, renamed))
            results = body(*[given.get(x, x) for x in arguments])
            return [results if isinstance(results, Value) else results[0]]

        return ad.grad(floats, inner, remat)

    return differentiated


def check_gradients(body, types, *cases, order=2, remat=False, pipelines=(REFERENCE, OPTIMISED)):
    """Holds each order against finite differences of the one below, along a random direction."""
    random = np.random.default_rng(0)
    for _ in range(order):
        plain = lower(build(body, *types))
        module = build(gradient(body, remat), *types)
        programs = [lower(module, passes) for passes in pipelines]
        for case in cases:
            arguments = [np.asarray(x) for x in case]
            moves = {at: random.normal(size=x.shape) for at, x in enumerate(arguments) if x.dtype.kind == "f"}
            above, below = (
                plain(*[x + step * moves[at] if at in moves else x for at, x in enumerate(arguments)])[0].sum()
                for step in (STEP, -STEP)
            )
            for program in programs:
                value, *slopes = program(*arguments)
                np.testing.assert_allclose(value, plain(*arguments)[0], rtol=1e-11, atol=1e-12, equal_nan=False)
                assert [slope.shape for slope in slopes] == [move.shape for move in moves.values()]
                found = sum((slope * move).sum() for slope, move in zip(slopes, moves.values()))
                np.testing.assert_allclose(found, (above - below) / (2 * STEP), rtol=1e-5, atol=1e-6, equal_nan=False)
        # The next order's finite differences run this gradient through the reference pipeline again.
        body, pipelines = _scalar_of_gradient(body, remat), pipelines[-1:]


def _scalar_of_gradient(body, remat):
    def scalar(*arguments):
        _, *slopes = gradient(body, remat)(*arguments)
        return sum(total(tensor.sin(slope + at)) for at, slope in enumerate(slopes))

    return scalar
