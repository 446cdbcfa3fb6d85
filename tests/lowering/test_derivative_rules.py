"""Every op has a meaning and a derivative. Each derivative matches finite differences to second order, and is the same
in both modes. Each op batches as a plain loop would."""

from functools import partial

import numpy as np
import pytest
from support.gradients import build, check_gradients, lower
from support.transforms import check_batching, check_modes_agree

from tfc.dialects import ad, linalg, lists, signal, sorting, tensor
from tfc.dialects.core import REGISTRY, c128, f64
from tfc.driver.pipeline import REFERENCE

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.1, 0.9, (2, 3, 4))
TYPES = ("f64[N,4]", "f64[N,4]")
WINDOWS = {"axes": [1], "counts": [2], "sizes": [2], "steps": [1], "dilations": [2]}
PADDED = {**WINDOWS, "counts": [3], "before": [1], "after": [0]}
COMBINES = ("set", "add", "mul", "max", "min")

# Their gradients are tested with control flow, or they are made only after differentiation.
STRUCTURAL = ("ad.", "batch.", "scf.", "func.", "kernel.", "buffer.")
# These are tested to second order with the factorisations.
SPECTRAL = {"linalg.rough"} | {name for name in REGISTRY if name.startswith(("linalg.eigh", "linalg.svd"))}
WITHOUT_FLOAT_RESULT = {"tensor.assert", "tensor.argsort", "list.length", "list.has"}
# Its derivative is that of a quantile, and not of its own arithmetic. test_random.py checks it.
BY_QUANTILE = {"random.log_gamma"}
SPLIT_FIRST = {"tensor.complex", "tensor.to_pairs", "tensor.from_pairs"}


def indices(x):
    return x.builder.constant(np.array([2, 0, 2, 3]))


def update(combine, x, y):
    return tensor.update(x, tensor.slice_axis(y, 1, 0, 2), starts=[0, 3], steps=[1, -2], combine=combine)


def scatter(combine, x, y):
    return tensor.scatter(x, y, indices(x), axis=1, combine=combine)


def listed(change):
    return lambda x, y: lists.stack(change(lists.unstack(x), tensor.row(y, 1)), shape=x.shape)


def image(x):
    return tensor.expand_dims(x, 2)


def system(solve, dtype):
    def body(x, y):
        a, b = (tensor.slice(each, starts=[0, 0], sizes=[2, 2]) for each in (x, y))
        a, b = (tensor.complex(a, b), tensor.complex(b, a * a)) if dtype is c128 else (a, b)
        return tensor.abs_(solve(a + linalg.identity_like(a), b))

    return body


def special_function(name, x, y):
    return REGISTRY[name](*[x, y][: REGISTRY[name].arity])


CASES = [
    ("linalg.solve", system(linalg.solve, f64)),
    ("linalg.solve_split", system(linalg.solve, c128)),
    ("linalg.solve_triangular", system(partial(linalg.solve_triangular, lower=False), f64)),
    ("linalg.solve_triangular_split", system(partial(linalg.solve_triangular, lower=True, transposed=True), c128)),
    ("signal.fft", lambda x, y: signal.from_half_spectrum(signal.spectrum(x * y, 1, 5), 0, 3)),
    ("tensor.sort", lambda x, y: sorting.sort(x)[0] * y),
    *((name, partial(special_function, name)) for name in REGISTRY if name.startswith("special.")),
    ("tensor.root", lambda x, y: tensor.root(x * y)),
    ("tensor.select", lambda x, y: tensor.select(x > y, x * x, y)),
    ("tensor.expect", lambda x, y: tensor.expect(x, axis=0, size=3)),
    ("tensor.slice", lambda x, y: tensor.slice_axis(x, 1, 3, 2, -2) * tensor.slice_axis(x, 1, 1, 2)),
    ("tensor.slice", lambda x, y: tensor.slice_axis(x, 1, 2, 2) * tensor.slice_axis(x, 1, 0, 2)),
    *(("tensor.update", partial(update, combine)) for combine in COMBINES),
    *(("tensor.scatter", partial(scatter, combine)) for combine in COMBINES),
    ("tensor.scatter", lambda x, y: tensor.scatter(x, y, tensor.broadcast_to(indices(x), x.shape), axis=1, batch=1)),
    ("tensor.scatter", lambda x, y: tensor.scatter(x, tensor.row(y, 0), x.builder.size(1))),
    ("tensor.gather", lambda x, y: tensor.gather(x, indices(x), axis=1)),
    ("tensor.window", lambda x, y: tensor.window(x, **WINDOWS)),
    ("tensor.unwindow", lambda x, y: tensor.unwindow(x, tensor.reshape(y, shape=[y.shape[0], 2, 2]), **WINDOWS)),
    ("tensor.broadcast", lambda x, y: tensor.broadcast(tensor.slice_axis(x, 0, 1, x.shape[0] - 2), shape=[2, 3, 4])),
    ("tensor.reshape", lambda x, y: tensor.row(tensor.reshape(x, shape=[2, 6]), 1)),
    ("tensor.transpose", lambda x, y: tensor.transpose(tensor.stack([x, y]), axes=[1, 2, 0])),
    ("tensor.concat", lambda x, y: tensor.concat(x, y, x, axis=0)),
    ("tensor.contract", lambda x, y: tensor.contract(x, y, spec="ki,kj->ji")),
    ("tensor.cumsum", lambda x, y: REGISTRY["tensor.cumsum"](x, axis=1)),
    ("tensor.reduce_prod", lambda x, y: tensor.reduce_prod(x - X[0, 0], axes=[0, 1]) * 1e3),
    *((f"tensor.reduce_{name}", None) for name in ("sum", "prod", "max", "min")),
    *((f"nn.{name}", None) for name in ("softmax", "log_softmax", "logsumexp")),
    ("nn.max_pool", lambda x, y: REGISTRY["nn.max_pool"](image(x), **PADDED)),
    ("nn.conv", lambda x, y: REGISTRY["nn.conv"](image(x), tensor.reshape(y, shape=[2, 1, 6]), **PADDED)),
    ("list.unstack", listed(lambda rows, row: rows)),
    ("list.stack", listed(lambda rows, row: lists.set_(lists.empty(row.builder, row.type), row, index=1))),
    ("list.set", listed(lambda rows, row: lists.set_(rows, row, index=0))),
    ("list.clear", listed(lambda rows, row: lists.clear(rows, index=0))),
    ("list.resize", listed(lambda rows, row: lists.resize(rows, length=2))),
    ("list.get", lambda x, y: lists.get(lists.unstack(x), tensor.row(y, 0), index=1)),
]
ELEMENTWISE = [
    definition
    for definition in REGISTRY.values()
    if isinstance(definition, tensor.Elementwise) and definition.partials and "f" in definition.kinds
    if definition.vjp or any(definition.partials)
]


def check(body, *arguments):
    check_gradients(lambda x, y: tensor.sin(body(x, y)), TYPES, arguments, pipelines=[REFERENCE])
    check_modes_agree(body, TYPES, arguments)
    check_batching(body, TYPES, arguments)


@pytest.mark.parametrize("definition", ELEMENTWISE, ids=str)
def test_elementwise_rules(definition):
    shifted = X + 1 if definition is tensor.acosh else X
    check(lambda x, y: definition(*[x, tensor.row(y, 0)][: definition.arity]), shifted, Y)


@pytest.mark.parametrize(("name", "body"), CASES, ids=[name for name, _ in CASES])
def test_other_rules(name, body):
    check(body or (lambda x, y: REGISTRY[name](x * y, axes=[0])), X, Y)


def test_a_cast_passes_the_cotangent_in_its_operands_type():
    def body(x):
        return ad.grad([x], lambda a: [tensor.cast(a, dtype=f64) * 3])[1]

    np.testing.assert_array_equal(lower(build(body, "f32"))(np.float32(1))[0], np.float32(3), strict=True)


def test_no_op_lacks_a_meaning_a_derivative_or_a_test():
    tested = {*(name for name, _ in CASES), *map(str, ELEMENTWISE), "tensor.cast", *BY_QUANTILE, *SPECTRAL}
    faults = []
    for name, definition in REGISTRY.items():
        if name.startswith(STRUCTURAL):
            continue
        if not (definition.evaluate or definition.expand):
            faults.append(f"{name} has no meaning")
        if name in WITHOUT_FLOAT_RESULT | SPLIT_FIRST or definition.arity == 0:
            continue
        if not (definition.vjp or definition.expand or getattr(definition, "partials", ())):
            faults.append(f"{name} has no derivative")
        if definition.vjp and name not in tested:
            faults.append(f"the derivative of {name} is not tested")
    assert not faults
