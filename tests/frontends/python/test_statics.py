"""Values that Python calls equal, and a function may not, each get their own program."""

import dataclasses

import numpy as np
import pytest

import tfc


@dataclasses.dataclass(frozen=True)
class Options:
    scale: float


@pytest.mark.parametrize(
    "values",
    [
        [(2,), (2.0,), ((True,),), ((1,),)],
        [0.0, -0.0, np.float32(0), np.float32(-0.0), 0j, complex(0, -0.0)],
        [frozenset([1]), frozenset([1.0]), Options(1), Options(1.0)],
    ],
)
def test_static_arguments_that_are_equal_but_differ_compile_separately(values):
    seen = []
    jitted = tfc.jit(lambda x, option: seen.append(option) or x, static_argnums=1, backend="numpy")
    for value in values * 2:
        jitted(1.0, value)
    assert list(map(repr, seen)) == list(map(repr, values))


@dataclasses.dataclass(frozen=True)
class Scaled:
    x: object
    by: object = dataclasses.field(metadata={"static": True})


@pytest.mark.parametrize("compiled", [tfc.jit, tfc.script])
@pytest.mark.parametrize(
    "nest, use",
    [(Scaled, lambda nest: nest.x * nest.by), (lambda x, by: {by: x}, lambda nest: [x * by for by, x in nest.items()])],
)
def test_equal_static_fields_and_keys_have_their_own_programs(compiled, nest, use):
    jitted, x = compiled(use, backend="numpy"), np.int32([1])
    for by in (0, 0.0, -0.0):
        found, wanted = np.ravel(jitted(nest(x, by))), np.ravel(use(nest(x, by)))
        assert (found.dtype, found.tobytes()) == (wanted.dtype, wanted.tobytes())


def test_equal_static_arguments_are_told_apart_at_any_depth():
    deep = tfc.jit(lambda x, nest: x * nest.x.x, static_argnums=1, backend="numpy")
    assert [deep(np.int32(1), Scaled(Scaled(by, 0), 0)).dtype for by in (2, 2.0)] == [np.int32, np.float64]
    start = tfc.jit(lambda span: span.start, static_argnums=0, backend="numpy")
    assert [start(range(at, at)) for at in (2, 3)] == [2, 3]


@pytest.mark.parametrize("compiled", [tfc.jit, tfc.script])
def test_a_static_field_must_be_hashable(compiled):
    with pytest.raises(tfc.ArgumentError, match="the static field `by` in the argument `nest` must be hashable"):
        compiled(lambda nest: 0)([Scaled(1, [2])])


@pytest.mark.parametrize("pair", [(frozenset([0, 8]), frozenset([8, 0])), (np.ones(2), np.ones(2))])
def test_nests_with_the_same_static_fields_match(pair):
    assert tfc.tree.map(lambda x, y: x + y, *(Scaled(1, by) for by in pair)).x == 2
