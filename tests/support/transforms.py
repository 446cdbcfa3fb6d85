"""Holds `vmap` against a plain loop over the lanes, and forward mode against reverse mode."""

from functools import partial

import numpy as np
from support.gradients import build, lower, total

from tfc.dialects import ad, batch, tensor
from tfc.dialects.core import Value

LANES = 3


def _listed(body):
    def listed(*arguments):
        results = body(*arguments)
        return [results] if isinstance(results, Value) else results

    return listed


def _with_some(body, arguments, positions, *replacements):
    given = dict(zip(positions, replacements))
    return _listed(body)(*(given.get(at, argument) for at, argument in enumerate(arguments)))


def check_batching(body, types, arguments):
    """Batches all the arguments, and then each alone. The lanes hold slightly different floats."""
    plain, everything = lower(build(body, *types)), tuple(range(len(types)))
    for mapped in dict.fromkeys([everything, *((at,) for at in everything)]):

        def batched(*values, mapped=mapped):
            stacks = [values[at] for at in mapped]
            return batch.vmap(values[0].builder, stacks[0].shape[0], stacks, partial(_with_some, body, values, mapped))

        def lane(number, mapped=mapped):
            return [
                x * (1 + number / 64) if at in mapped and x.dtype.kind == "f" else x for at, x in enumerate(arguments)
            ]

        lanes = [lane(number) for number in range(LANES)]
        stacked = [type.replace("[", "[L,") if "[" in type else f"{type}[L]" for type in types]
        program = lower(build(batched, *(stacked[at] if at in mapped else types[at] for at in everything)))
        found = program(*(np.stack(column) if at in mapped else column[0] for at, column in enumerate(zip(*lanes))))
        for got, wanted in zip(found, zip(*(plain(*each) for each in lanes)), strict=True):
            np.testing.assert_allclose(got, np.stack(wanted), rtol=1e-10, atol=1e-12, equal_nan=False, strict=True)


def check_modes_agree(body, types, arguments):
    """w . (J v) from forward mode is (w J) . v from reverse mode, for each float argument alone."""
    random = np.random.default_rng(0)
    weights = random.normal(size=lower(build(body, *types))(*arguments)[0].shape)
    floats = [at for at, x in enumerate(arguments) if x.dtype.kind == "f"]
    moves = [random.normal(size=arguments[at].shape) for at in floats]

    def both(*values):
        given, tangents, products = values[: len(types)], values[len(types) :], []
        for at, tangent in zip(floats, tangents):

            def weighted(x, at=at):
                result = tensor.expect_shape(_with_some(body, given, [at], x)[0], weights.shape)
                return [result * x.builder.constant(weights)]

            products += [
                total(ad.jvp([given[at]], [tangent], weighted)[1]),
                total(ad.grad([given[at]], weighted)[1] * tangent),
            ]
        return products

    products = lower(build(both, *types, *(types[at] for at in floats)))(*arguments, *moves)
    np.testing.assert_allclose(products[::2], products[1::2], rtol=1e-9, atol=1e-12, equal_nan=False)
