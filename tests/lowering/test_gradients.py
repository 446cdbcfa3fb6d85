"""Zeros that stay zeros, custom rules, what gets taped, and `tfc.grad` on a module."""

import numpy as np
import pytest
from support.gradients import build, gradient, lower, ops_in, total

import tfc
from tfc.dialects import ad, func, lists, scf, tensor
from tfc.dialects.core import GradientError
from tfc.driver.pipeline import REFERENCE, run_passes


def repeat(count, initial, body):
    return scf.for_(count.builder.size(0), count, initial, body)


def slope(body):
    return lambda *arguments: gradient(body)(*arguments)[1]


def taped(body, *types, remat=False):
    lowered = run_passes(build(gradient(body, remat), *types), REFERENCE).entry().body
    return sorted(str(op.operands[1].type) for op in ops_in(lowered, lists.set_))


def guarded_by_select(x):
    return tensor.select(x > 0, tensor.sqrt(x) * x, 0)


def guarded_by_branch(x):
    power = tensor.sqrt(x) * x
    return scf.if_(x > 0, lambda: [power], lambda: [x * 0])[0]


@pytest.mark.parametrize("body", [guarded_by_select, guarded_by_branch])
def test_the_unchosen_side_adds_nothing_at_any_order(body):
    for expected in (3.0, 0.375, -0.046875):
        body = slope(body)
        program = lower(build(body, "f64"))
        assert [program(x)[0] for x in (-1.0, 0.0, 4.0)] == [0, 0, expected]


def test_what_the_last_trip_leaves_unused_adds_nothing():
    def body(x, n):
        return repeat(n, [x, x], lambda i, a, b: [a - b, tensor.sqrt(a - b)])[0]

    assert lower(build(slope(body), "f64", "i64"))(1.0, 1) == [0]


def test_stops_and_custom_rules_outlast_an_inner_gradient():
    def doubled(x):
        return ad.custom([x], [x], lambda cotangent: [2 * cotangent])[0]

    assert lower(build(slope(slope(lambda x: x * x * ad.stop(x))), "f64"))(5.0) == [10]
    assert lower(build(slope(slope(lambda x: doubled(x) * doubled(x))), "f64"))(5.0) == [8]


def test_a_custom_rule_in_a_loop_sees_its_own_trips_residuals():
    def trip(i, a):
        residual = tensor.exp(a)
        return ad.custom([a + 1], [a], lambda cotangent: [cotangent * residual])

    module = build(slope(lambda x, n: repeat(n, [x], trip)[0]), "f64[N]", "i64")
    np.testing.assert_allclose(lower(tfc.parse(str(module)))([0.5], 3)[0], np.exp([0.5 + 1.5 + 2.5]))


def test_invariants_and_cheap_values_are_not_taped():
    def body(x, w, n):
        return repeat(n, [x], lambda i, a: [tensor.tanh((2 * a + 1) @ tensor.exp(w @ w))])[0]

    assert taped(body, "f32[N]", "f32[N,N]", "i64") == ["f32[N]", "f32[N]"]


def test_a_buffer_is_taped_by_the_row_and_never_for_its_shape():
    def rows(x, n):
        return repeat(n, [x], lambda i, a: [tensor.update_row(a, i + 1, tensor.row(a, i) * tensor.row(a, 0))])[0]

    def growing(x, n):
        return repeat(n, [x], lambda i, a: [tensor.concat(a, x, axis=0)])[0]

    assert taped(rows, "f32[T,80]", "i64") == ["f32[1,80]", "f32[1,80]"]
    assert taped(growing, "f32[N]", "i64") == ["i64"]


def test_remat_holds_a_square_root_of_the_trips(monkeypatch):
    lengths, store = [], lists.set_.evaluate
    monkeypatch.setattr(lists.set_, "evaluate", lambda *given, index: lengths.append(index) or store(*given, index))
    body = gradient(lambda x, n: repeat(n, [x], lambda i, a: [tensor.sin(a)])[0], remat=True)
    lower(build(body, "f64[N]", "i64"))([1.0], 450)
    assert max(lengths) <= 30


def test_a_module_gains_named_gradients_and_keeps_its_effects():
    weight = np.array([2.0, 3.0])

    def body(x, n):
        held = func.read(x.builder, "w", weight)
        tensor.assert_(n > 0, "positive")
        func.write("w", held + 1)
        return [n, total(x * x * held)]

    module = build(body, "f64[2]", "i64", variables={"w": weight})
    assert tfc.grad(tfc.grad(module, of="y1"), of="d_x0").entry().result_names == ("y0", "y1", "d_x0", "d_d_x0")
    program = tfc.compile(tfc.grad(module, of="y1", wrt=["x0", "w"]), backend="numpy")
    assert [result.tolist() for result in program([1.0, 2.0], 1)] == [1, 14, [4, 12], [1, 4]]
    assert program.variables["w"].tolist() == [3, 4]
    with pytest.raises(tfc.Error, match="positive"):
        program([1.0, 2.0], 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"of": "y1"}, "an integer or bool has no gradient"),
        ({"wrt": ["x1"]}, "an integer or bool has no gradient"),
        ({"of": "y00"}, "did you mean 'y0'"),
        ({"wrt": ["loss"]}, "choose among: x0, x1"),
        ({"wrt": ["x0", "x0"]}, "twice"),
    ],
)
def test_a_gradient_that_does_not_exist_is_refused(options, message):
    with pytest.raises(GradientError, match=message):
        tfc.grad(build(lambda x, n: [x, n], "f32", "i64"), **options)
