"""The general tensor algorithms against NumPy, on unknown sizes, with every composite expanded."""

import itertools

import numpy as np
import pytest

from tfc.backends.numpy.interpreter import interpret
from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import UNKNOWN, Builder, DType, Module, RunError, TensorType, VerifyError, parse_type, verify
from tfc.lowering.expand import expand_all

RANDOM = np.random.default_rng(0)
AWKWARD = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1, 1, -2, 3], np.float32)


def build(body, *examples):
    builder = Builder()
    types = [TensorType(DType.of(x.dtype), tuple(1 if n == 1 else UNKNOWN for n in x.shape)) for x in examples]
    result = body(*map(builder.argument, types))
    function = expand_all(builder.finish("main", [f"x{i}" for i in range(len(types))], ["y"], [result]))
    verify(Module({"main": function}))
    return lambda *arrays: interpret(function, [np.asarray(x) for x in arrays], {})[0]


def run(body, *arrays):
    return build(body, *arrays)(*arrays)


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii", [(3, 3, 3)]),
        ("...ij,...jk->...ki", [(5, 1, 2, 3), (4, 3, 2)]),
        ("ab,bc,cd,e->da", [(2, 3), (3, 4), (4, 5), (2,)]),
        ("i,j->ji", [(2,), (3,)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        (",i...->...", [(), (2, 3)]),
    ],
)
def test_einsum(spec, shapes):
    arrays = [RANDOM.normal(size=shape) for shape in shapes]
    np.testing.assert_allclose(run(lambda *xs: tensor.einsum(spec, *xs), *arrays), np.einsum(spec, *arrays))


@pytest.mark.parametrize("spec", ["ijk", "i", "ij->k", "i.j", "ij,jk", "...j->j"])
def test_einsum_refuses(spec):
    with pytest.raises(VerifyError, match="einsum"):
        run(lambda x: tensor.einsum(spec, x), np.ones((2, 2)))


BOUNDS = [None, -9, -2, -1, 0, 1, 3, 2**63 - 1]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_clamp_as_pythons_do(step):
    example = np.arange(2)
    fed = build(lambda x, *bounds: tensor.subscript(x, [slice(*bounds)]), example, *[np.int64(0)] * 3)
    for start, stop in itertools.product(BOUNDS, BOUNDS):
        item = slice(start, stop, step)
        fixed = build(lambda x, item=item: tensor.subscript(x, [item]), example)
        for x in map(np.arange, (0, 1, 5)):
            assert fixed(x).tolist() == x[item].tolist()
            assert None in (start, stop) or fed(x, start, stop, step).tolist() == x[item].tolist()


def test_common_slices_keep_their_sizes():
    x = Builder().argument(parse_type("f32[B,T,4]"))
    assert str(tensor.subscript(x, [slice(None, None, -1), -1, None, slice(1, 3)]).type) == "f32[B,1,2]"
    assert tensor.subscript(x, [slice(0, x.shape[0])]) is x
    assert tensor.subscript(x, [slice(1, None)]).shape == tensor.subscript(x, [slice(-1)]).shape


def test_each_coordinate_is_checked():
    x, rows = np.arange(6).reshape(2, 3), np.array([0, 1])
    gather = build(lambda x, *at: tensor.gather_nd(x, at), x, rows, rows)
    assert gather(x, rows, [2, 0]).tolist() == [2, 3]
    with pytest.raises(RunError, match="out of range for the size 3"):
        gather(x, rows, [3, 0])


@pytest.mark.parametrize("size", [0, 1, 2, 7, 16, 37])
def test_sorting_and_searching(size):
    x = RANDOM.choice(AWKWARD, (2, size))
    np.testing.assert_array_equal(run(sorting.argsort, x), np.argsort(x, kind="stable"))
    for side in ("left", "right"):
        found = run(lambda *xs, side=side: sorting.searchsorted(*xs, side), np.sort(x[0]), AWKWARD)
        np.testing.assert_array_equal(found, np.searchsorted(np.sort(x[0]), AWKWARD, side))
    whole = RANDOM.integers(-3, 4, size)
    for count in (size // 2, size):
        found = run(lambda x, count=count: sorting.top_indices(x, count), whole)
        np.testing.assert_array_equal(found, np.argsort(-whole, kind="stable")[:count])
    firsts, groups = (run(lambda x, at=at: sorting.unique(x)[at], whole) for at in (0, 1))
    assert whole[firsts].tolist() == list(dict.fromkeys(whole.tolist()))
    np.testing.assert_array_equal(whole[firsts][groups], whole)


@pytest.mark.parametrize(
    ("body", "reference"),
    [
        (lambda x: scans.cumsum(x, axis=1), lambda x: np.cumsum(x, 1)),
        (lambda x: scans.cumprod(x, axis=0), lambda x: np.cumprod(x, 0)),
        (lambda x: scans.nonzero(tensor.flatten(x) > 0), lambda x: np.flatnonzero(x > 0)),
        (lambda x: tensor.argmax(x, 1), lambda x: np.argmax(x, 1)),
        (lambda x: tensor.argmin(x, 0), lambda x: np.argmin(x, 0)),
        (lambda x: tensor.mean(x, [0]), lambda x: np.mean(x, 0)),
        (lambda x: tensor.tile(x, [2, 3]), lambda x: np.tile(x, [2, 3])),
        (lambda x: tensor.one_hot(tensor.argmax(x, 1), 3), lambda x: np.eye(3, dtype=bool)[np.argmax(x, 1)]),
    ],
)
def test_against_numpy(body, reference):
    x = AWKWARD.reshape(3, 3)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(body, x), reference(x), rtol=1e-6, strict=True)
