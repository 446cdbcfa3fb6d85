"""`tfc.extend`, and what passes declare that they need."""

import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from support.tracing import assert_same

import tfc
from tfc import extend
from tfc.cli import main
from tfc.dialects.core import REGISTRY
from tfc.driver.pipeline import PASSES
from tfc.extend import tensor

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.array([0.5, -2.0, 3.0])

pytestmark = pytest.mark.usefixtures("own_names")


def tfc_command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_an_op_takes_its_types_and_failures_from_its_expansion():
    @extend.composite("test.join")
    def join(x, y, *, gain=1.5):
        return tensor.concat(x, y * gain, axis=0), tensor.reduce_sum(x * y, axes=[0])

    module = tfc.trace(lambda x, y: join(x, y, gain=-1e-3), ["f64[N]", "f64[M]"])
    assert "test.join %x, %y {gain = -0.001} : f64[M + N], f64" in str(module).replace("2*N", "M + N")
    assert_same(tfc.compile(tfc.parse(str(module)), "numpy")(X, X), (np.r_[X, X * -1e-3], X @ X))
    assert_same(tfc.vmap(tfc.grad(lambda x: join(x, X)[1]))(np.eye(3)), np.tile(X, (3, 1)))
    with pytest.raises(tfc.TraceError, match=r"test_extend.py:\d+.* test.join: expected the size"):
        join(X, X[:2])


def test_one_rule_serves_both_modes_under_vmap():
    @extend.composite("test.round", vjp=lambda op, cotangent, position: cotangent * op.operands[0])
    def rounded(x):
        return tensor.round_(x)

    assert_same(tfc.jvp(tfc.vmap(rounded), (X,), (X,)), (X.round(), X * X))
    assert_same(tfc.grad(lambda x: tfc.vmap(rounded)(x).sum())(X), X)


@pytest.mark.parametrize("changed", ["expansion", "derivative", "pass"])
def test_the_cache_never_returns_code_from_an_older_definition(changed):
    def run(factor):
        factors = {"expansion": 1, "derivative": 1, "pass": 1, changed: factor}

        class Scale(extend.Rewriter):
            def rewrite(self, op):
                return [x * factors["pass"] for x in self.copy(op)] if op.name == "test.scale" else self.copy(op)

        with mock.patch.dict(REGISTRY):
            define = extend.composite("test.scale", jvp=lambda op, tangents: tangents[0] * factors["derivative"])
            module = tfc.grad(tfc.trace(define(lambda x: x * factors["expansion"]), ["f64"]))
            return max(tfc.compile(module, passes=[Scale])(1.0))

    assert [run(2), run(3)] == [2, 3]


def test_a_program_pickles_without_its_passes():
    module = tfc.trace(np.negative, ["f64[N]"])

    class DropNegation(extend.Rewriter):
        def rewrite(self, op):
            return self.operands(op) if op.definition is tensor.neg else self.copy(op)

    program = tfc.compile(module, "numpy", passes=[DropNegation, "simplify", lambda function: function])
    assert_same(pickle.loads(pickle.dumps(program))(X), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: extend.composite("tensor.add")(lambda x: x), "already an op named 'tensor.add'"),
        (lambda: extend.composite("plain"), "a dialect and an op"),
        (lambda: extend.composite("test.op")(lambda x, y=1: x), "and then its attributes"),
        (lambda: extend.composite("test.op")(lambda x, *, y=len: x), "the default of `y`"),
        (lambda: extend.composite("test.op")(lambda x: None)(X), "must return tensors"),
        (lambda: extend.register_pass("fuse")(extend.Rewriter), "already a pass named 'fuse'"),
        (lambda: tfc.compile(tfc.trace(abs, ["f32"]), passes=["fuze"]), "no pass 'fuze'"),
        (lambda: tfc.compile(tfc.trace(abs, ["f32"]), passes=[3]), "a pass is"),
        (lambda: tfc.compile(tfc.trace(abs, ["f32"]), passes=[lambda function: None]), "must return a Function"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(tfc.Error, match=message):
        call()


def test_a_plugin_adds_to_the_command_line():
    result = tfc_command(
        "opt", EXAMPLES / "softplus.ir", "--passes=form-softplus", "--plugin", EXAMPLES / "extension.py"
    )
    assert "demo.softplus %x" in result.output
    assert "form-softplus" in PASSES


def test_a_plugin_that_fails_is_reported_at_its_line(tmp_path):
    (plugin := tmp_path / "broken.py").write_text("import tfc\n1 / 0\n")
    result = tfc_command("opt", "--plugin", plugin, "--list")
    assert result.exit_code == 1
    assert "broken.py:2" in result.output
    assert "ZeroDivisionError" in result.output


def test_opt_says_what_a_pass_is_missing(tmp_path):
    (tmp_path / "read.ir").write_text(str(tfc.trace(lambda x: x[3], ["f32[N]"])))
    result = tfc_command("opt", EXAMPLES / "repeat.ir", "--passes", "fuse")
    assert result.exit_code == 1
    assert "repeat.ir:4" in result.output
    assert "'fuse' cannot take a derivative, such as this ad.grad; run 'differentiate' first" in result.output
    assert "run 'checks' first" in tfc_command("opt", tmp_path / "read.ir", "--passes", "fuse").output
