"""Makes up the arguments that a user did not give."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tfc.backends.signature import Signature
from tfc.check.runs import Run
from tfc.dialects.core import ArgumentError, Array, Module, Size, Value

MAX_TRIPS = 10_000
MAX_ELEMENTS = 2**28
ATTEMPTS = [
    # The size of each unknown axis, and the ranges of floats and of integers.
    (5, (-1, 1), (0, 3)),
    (5, (0.25, 1), (1, 1)),
    (32, (0.25, 1), (0, 0)),
    (1, (0.25, 1), (1, 1)),
]


def complete_arguments(module: Module, entry: str, given: Mapping[str, Array], seed: int = 0) -> list[Array]:
    """The first attempt on which the program ends with finite results, or else the first on which it ends well."""
    function, random = module.entry(entry), np.random.default_rng(seed)
    parameters = dict(zip(function.argument_names, function.body.arguments))
    missing = [name for name in parameters if name not in given]
    known = {size: found for name, array in given.items() for size, found in zip(parameters[name].shape, array.shape)}

    def generate(value: Value, unknown: Size, floats: tuple[float, float], integers: tuple[int, int]) -> Array:
        shape = [size if isinstance(size, int) else known.get(size, unknown) for size in value.shape]
        if np.prod(shape, dtype=float) > MAX_ELEMENTS:
            raise ArgumentError(f"an argument of type {value.type} is too large to make up; give it, as NAME=FILE.npy")
        if value.dtype.is_complex:
            numbers = random.uniform(*floats, shape) + 1j * random.uniform(*floats, shape)
        elif value.dtype.is_float:
            numbers = random.uniform(*floats, shape)
        else:
            numbers = random.integers(*integers, shape, endpoint=True)
        return np.asarray(numbers).astype(value.dtype.numpy)

    runnable, errors = [], []
    for attempt in ATTEMPTS:
        arguments = [given[name] if name in given else generate(value, *attempt) for name, value in parameters.items()]
        Signature.of(module, function).check_sizes(arguments)
        if not missing:
            return arguments
        outcome = Run(module, MAX_TRIPS).call(entry, arguments)
        if outcome.error is not None:
            errors.append(outcome.error)
        elif all(np.isfinite(array).all() for array in outcome.arrays):
            return arguments
        else:
            runnable.append(arguments)
    if not runnable:
        raise ArgumentError(f"made-up arguments do not suit the program ({errors[0]}); give {', '.join(missing)}")
    return runnable[0]
