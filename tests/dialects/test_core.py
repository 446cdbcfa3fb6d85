"""Sizes, the builder, and the verifier's rules that no text can break."""

import pytest

from tfc.dialects import func, scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Builder,
    Module,
    Symbol,
    TensorType,
    VerifyError,
    as_size,
    f64,
    parse_type,
    verify,
)
from tfc.dialects.core.sizes import divide_exactly, is_nonnegative, substitute


def arguments(*types, **options):
    builder = Builder(**options)
    return [builder.argument(parse_type(type), f"x{at}") for at, type in enumerate(types)]


def finish(*results):
    builder = results[0].builder
    names = [value.name for value in builder.region.arguments]
    return Module({"main": builder.finish("main", names, ["y"] * len(results), results)})


class TestSizes:
    def test_equal_polynomials_are_equal_however_they_were_made(self):
        n, m = arguments("f32[N,M]")[0].shape
        assert (n + m) * (n - m) == n * n - m * m
        assert hash(n * m + 1) == hash(1 + m * n)
        assert (n + 3) - n == 3

    def test_spelling(self):
        n, m, unknown = arguments("f32[N,M,?]")[0].shape
        assert str(1 - n + 2 * m * n) == "2*M*N - N + 1"
        assert str(n + unknown) == "?"

    def test_exact_division(self):
        n, m = arguments("f32[N,M]")[0].shape
        assert divide_exactly(4 * n * m + 2 * n, 2 * n) == 2 * m + 1
        assert divide_exactly(n + 1, n) is divide_exactly(n, 2) is divide_exactly(n, 0) is None

    def test_an_axis_is_never_negative_but_a_scalar_may_be(self):
        x, count = arguments("f32[N]", "i64")
        assert is_nonnegative(2 * x.shape[0] + 1)
        assert not is_nonnegative(x.shape[0] - 1)
        assert not is_nonnegative(as_size(count))

    def test_substitution(self):
        n = Symbol(name="N").size
        assert substitute(n * n - n + 2, lambda symbol: 5) == 22


class TestBuilder:
    def test_equal_ops_are_built_once_only_when_folding(self):
        (x,), (y,) = arguments("f32"), arguments("f32", fold=False)
        assert x * 2 is x * 2
        assert y * 2 is not y * 2

    def test_constants_fold_unless_they_would_fail(self):
        seven = Builder().constant(7)
        assert (seven // 2).constant == 3
        assert (seven // 0).made_by(tensor.floordiv)

    def test_zero_and_minus_zero_are_different_constants(self):
        builder = Builder()
        assert builder.constant(0.0) is not builder.constant(-0.0)

    def test_shape_arithmetic_folds_to_symbols(self):
        (x,) = arguments("f32[N,4]")
        count = x.builder.size(x.shape[0]) * 4
        assert str(tensor.reshape(x, shape=[count]).type) == "f32[4*N]"

    def test_unknown_sizes_that_meet_are_checked(self):
        x, y = arguments("f32[?]", "f32[N]")
        total = x + y
        assert total.type == y.type
        assert total.op.operands[0].made_by(tensor.expect)

    def test_an_evident_conflict_is_an_error_only_when_strict(self):
        x, y = arguments("f32[N]", "f32[M]")
        with pytest.raises(VerifyError, match="must agree"):
            x + y
        x, y = arguments("f32[N]", "f32[M]", strict=False)
        assert (x + y).op.operands[1].made_by(tensor.expect)

    def test_only_the_sizes_that_a_trip_changes_become_unknown(self):
        x, n = arguments("f32[N,3]", "i64")
        (grown,) = scf.for_(n, n, [x], lambda at, v: [tensor.concat(v, v, axis=1)])
        assert str(grown.type) == "f32[N,?]"
        assert grown.shape[1] != UNKNOWN

    def test_a_value_cannot_leave_its_region(self):
        x, condition = arguments("f32[N]", "bool")
        inside = []
        scf.if_(condition, lambda: inside.append(-x) or [], list)
        with pytest.raises(VerifyError, match="outside the region"):
            inside[0] + x


class TestVerifier:
    def test_a_use_before_its_definition(self):
        module = finish(tensor.exp(-arguments("f32")[0]))
        module.entry().body.ops.reverse()
        with pytest.raises(VerifyError, match="where it is not defined"):
            verify(module)

    def test_a_second_definition(self):
        module = finish(-arguments("f32")[0])
        module.entry().body.ops *= 2
        with pytest.raises(VerifyError, match="defined twice"):
            verify(module)

    def test_a_size_whose_value_is_gone(self):
        (n,) = arguments("i64")
        module = finish(tensor.arange(n.builder, n // 2))
        module.entry().body.ops[:-1] = []
        with pytest.raises(VerifyError, match="where it is not defined"):
            verify(module)

    def test_a_result_of_the_wrong_type(self):
        result = -arguments("f32")[0]
        result.type = TensorType(f64)
        with pytest.raises(VerifyError, match=r"should be \[f32\], found \[f64\]"):
            verify(finish(result))

    def test_a_callee_of_another_module(self):
        callee, (x,) = finish(*arguments("f32")).entry(), arguments("f32")
        with pytest.raises(VerifyError, match="not a function of this module"):
            verify(finish(*x.builder.emit(func.call, [x], {"callee": callee})))
