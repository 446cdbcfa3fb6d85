"""`tfc check` names faults that are planted, and raises no alarm for rounding."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from support.irfiles import TESTS

import tfc
from tfc.backends.llvm.emit import elementwise
from tfc.backends.llvm.target import host_cpus
from tfc.check import Checker, Verdict
from tfc.cli import main
from tfc.dialects import scf, tensor
from tfc.dialects.core import Rewriter, bf16, i64
from tfc.driver.pipeline import PASSES

RECURRENCE = """
func @main(%x: f32[N], %w: f32[N,N]) -> (y: f32[N]) {
  %y = scf.for %i = 0 to 3 (%h = %x) {
    %z = tensor.matmul %h, %w
    %total = tensor.reduce_sum %z {axes = [0]}
    %centred = tensor.sub %z, %total
    %next = tensor.tanh %centred
    scf.yield %next
  }
  return %y
}
"""
ARGUMENTS = [np.random.default_rng(0).normal(size=shape).astype(np.float32) / 20 for shape in ([19], [19, 19])]


def last_finding(module, arguments=ARGUMENTS, **passes):
    return list(Checker(module, passes=PASSES | passes, cpus=host_cpus()[:1]).findings(arguments))[-1]


def replacing(definition, build):
    class Replacer(Rewriter):
        def rewrite(self, op):
            return build(*self.operands(op)) if op.definition is definition else self.copy(op)

    return lambda function: Replacer().function(function)


@pytest.mark.parametrize("name", ["simplify", "expand"])
def test_a_slightly_wrong_pass_is_named(name):
    wrong = replacing(tensor.tanh, lambda x: [tensor.tanh(x) * 1.001])
    finding = last_finding(tfc.parse(RECURRENCE), **{name: wrong})
    assert finding.verdict is Verdict.DIFFERS
    assert f"'{name}'" in finding.subject
    assert "'y'[" in finding.detail


def test_a_pass_that_moves_a_value_across_a_region_is_named():
    def hoist(function):
        function = Rewriter().function(function)
        loop = next(op for op in function.body.ops if op.definition is scf.for_op)
        function.body.ops.insert(0, loop.regions[0].ops.pop())
        return function

    finding = last_finding(tfc.parse(RECURRENCE), checks=hoist)
    assert finding.verdict is Verdict.DIFFERS
    assert "the pass 'checks' broke the IR" in finding.detail


def test_a_pass_that_drops_an_assertion_is_named():
    module = tfc.parse("func @main(%x: bool) -> (y: bool) {\n tensor.assert %x\n return %x\n}")
    finding = last_finding(module, [np.array(False)], simplify=replacing(tensor.assertion, lambda x: []))
    assert "'simplify', differs: it gives results where the reference fails" in str(finding)


FAILS_AHEAD_OF_A_LOOP = """
func @main(%x: f32[N], %at: i64) -> (y: f32[1]) {
  %step = tensor.slice %x {starts = [%at], sizes = [1]}
  %first = tensor.slice %x {starts = [0], sizes = [1]}
  %zero = tensor.constant 0 : i64
  %one = tensor.constant 1 : i64
  %trips = tensor.constant TRIPS : i64
  %count, %y = scf.while (%i = %zero, %total = %first) {
    %more = tensor.lt %i, %trips
    scf.condition %more
  } do {
    %next = tensor.add %i, %one
    %sum = tensor.add %total, %step
    scf.yield %next, %sum
  }
  return %y
}
"""
OUT_OF_RANGE = [np.float32([1, 2]), np.array(7)]


def test_a_pass_may_drop_a_failure_that_only_a_loop_of_no_trips_needs():
    module, arguments = tfc.parse(FAILS_AHEAD_OF_A_LOOP.replace("TRIPS", "0")), OUT_OF_RANGE
    assert last_finding(module, arguments).verdict is Verdict.AGREES
    wrong = replacing(tensor.slice, lambda x: [x.builder.constant(np.float32([3]))])
    assert "'count-trips', differs: 'y'[0] is 3.0" in str(last_finding(module, arguments, **{"count-trips": wrong}))


def test_a_pass_that_drops_a_needed_failure_is_named():
    module, arguments = tfc.parse(FAILS_AHEAD_OF_A_LOOP.replace("TRIPS", "1")), OUT_OF_RANGE
    wrong = replacing(tensor.slice, lambda x: [x.builder.constant(np.float32([3]))])
    finding = last_finding(module, arguments, **{"count-trips": wrong})
    assert "'count-trips', differs: it gives results where the reference fails" in str(finding)


def with_an_unneeded_failure(ending):
    """The ending may use %y, which is x's first element, %count, and %step, which fails."""
    return tfc.parse(FAILS_AHEAD_OF_A_LOOP.replace("TRIPS", "0").replace("return %y", ending))


@pytest.mark.parametrize("name", ["simplify", "count-trips"])
def test_a_pass_that_is_wrong_before_or_as_a_failure_is_dropped_is_named(name):
    module = with_an_unneeded_failure("%z = tensor.tanh %y\n return %z")
    wrong = replacing(tensor.tanh, lambda x: [tensor.tanh(x) * 1.001])
    finding = last_finding(module, OUT_OF_RANGE, **{name: lambda function: wrong(PASSES[name](function))})
    assert f"'{name}', differs: 'y'[0] is 0.762" in str(finding)


def test_rounding_is_allowed_for_once_a_failure_is_dropped():
    module = with_an_unneeded_failure("%z = tensor.tanh %y\n return %z")
    rounds_up = replacing(tensor.tanh, lambda x: [tensor.tanh(x) * (1 + 1e-6)])
    assert last_finding(module, OUT_OF_RANGE, expand=rounds_up).verdict is Verdict.AGREES


def test_a_pass_that_fails_anew_once_a_failure_is_dropped_is_named():
    module = with_an_unneeded_failure("%z = tensor.tanh %y\n return %z")
    wrong = replacing(tensor.tanh, lambda x: [x + tensor.row(x, tensor.cast(tensor.row(x, 0), dtype=i64) + 5)])
    assert "'expand', differs: it fails where" in str(last_finding(module, OUT_OF_RANGE, expand=wrong))


def test_a_long_loop_may_follow_a_dropped_failure():
    module = with_an_unneeded_failure("""
      %limit = tensor.constant 3000.0 : f32
      %z = scf.while (%v = %y) {
        %greatest = tensor.reduce_max %v {axes = [0]}
        %below = tensor.lt %greatest, %limit
        scf.condition %below
      } do {
        %larger = tensor.add %v, %y
        scf.yield %larger
      }
      return %z""")
    assert last_finding(module, OUT_OF_RANGE).verdict is Verdict.AGREES


def test_a_pass_may_drop_a_failure_on_the_side_of_a_select_that_it_finds_is_not_taken():
    module = with_an_unneeded_failure("%ran = tensor.gt %count, %zero\n %z = tensor.select %ran, %step, %y\n return %z")
    assert last_finding(module, OUT_OF_RANGE).verdict is Verdict.AGREES


def test_a_wrong_kernel_is_named_by_its_line(monkeypatch):
    right = elementwise.ROUNDED_OPS[tensor.tanh]
    monkeypatch.setitem(elementwise.ROUNDED_OPS, tensor.tanh, lambda x: right(x) * 1.001)
    finding = last_finding(tfc.parse(RECURRENCE))
    assert finding.subject == f"{host_cpus()[0]} code"
    assert "the first wrong kernel" in finding.detail
    assert "tanh) at " in finding.detail
    assert "7:" in finding.detail.partition("tanh) at ")[2]


def test_a_wrong_derivative_is_named(monkeypatch):
    module = tfc.grad(tfc.parse(RECURRENCE), "y", ["w"])
    assert last_finding(module).verdict is Verdict.AGREES
    monkeypatch.setattr(tensor.tanh, "partials", [lambda x, z: 1 - z])
    finding = last_finding(module)
    assert finding.verdict is Verdict.DIFFERS
    assert finding.subject.startswith("the gradient for %w")


def test_a_gradient_in_bfloat16_is_held_against_wide_differences():
    module = tfc.grad(tfc.trace(lambda x: np.tanh(x).sum(), ["bf16[5]"]))
    findings = Checker(module, cpus=host_cpus()[:1]).findings([np.linspace(-1, 1, 5).astype(bf16.numpy)])
    assert [each.verdict for each in findings if "the gradient" in each.subject] == [Verdict.AGREES]


def test_kinks_that_cancel_raise_no_alarm():
    module = tfc.trace(tfc.grad(lambda x: np.sum(2 * tfc.nn.relu(x) - abs(x))), inputs={"x": "f32[N]"})
    assert last_finding(module, [np.float32([0, 1, -2])]).verdict is Verdict.AGREES


def test_equal_numbers_in_different_places_are_no_kink(monkeypatch):
    module = tfc.trace(tfc.grad(lambda x: np.sum(np.tanh(np.maximum(x, np.float32([0, 2]))))), inputs={"x": "f32[2]"})
    monkeypatch.setattr(tensor.tanh, "partials", [lambda x, z: 1 - z])
    assert last_finding(module, [np.float32([1, 1])]).verdict is Verdict.DIFFERS


def test_a_predicate_that_rounding_flips_is_inconclusive():
    module = tfc.parse("""
    func @main(%x: f32[N], %limit: f32) -> (y: f32) {
      %total = tensor.reduce_sum %x {axes = [0]}
      %over = tensor.gt %total, %limit
      %y = scf.if %over {
        scf.yield %total
      } else {
        %opposite = tensor.neg %total
        scf.yield %opposite
      }
      return %y
    }""")
    x = np.full(100, 0.1, np.float32)
    rounds_up = replacing(tensor.reduce_sum, lambda x: [tensor.reduce_sum(x, axes=[0]) * (1 + 2e-7)])
    assert last_finding(module, [x, np.array(9, np.float32)], expand=rounds_up).verdict is Verdict.AGREES
    findings = list(Checker(module, passes=PASSES | {"expand": rounds_up}).findings([x, np.array(10, np.float32)]))
    assert Verdict.DIFFERS not in [finding.verdict for finding in findings]
    assert any("'expand', is inconclusive: rounding flips tensor.gt at" in str(finding) for finding in findings)


def test_an_index_that_rounding_moves_is_inconclusive():
    """The sum is in doubt by thousands, so no probe lands on the element that the pass picks."""

    def mark(x):
        return tfc.arange(5000) == np.sum(x).astype(np.int64) % 5000

    rounds_up = replacing(tensor.reduce_sum, lambda x: [tensor.reduce_sum(x, axes=[0]) + 37])
    checker = Checker(tfc.trace(mark, inputs={"x": "f32[N]"}), passes=PASSES | {"expand": rounds_up})
    findings = list(checker.findings([np.float32([1e9, -1e9, 1e9, -1e9])]))
    assert any("'expand', is inconclusive: rounding flips tensor.cast" in str(finding) for finding in findings)


def test_indices_that_rounding_moves_are_inconclusive():
    def pick(x, table):
        return table[np.sum(x, axis=1).astype(np.int64) % 5000]

    rounds_up = replacing(tensor.reduce_sum, lambda x: [tensor.reduce_sum(x, axes=[1]) + 37])
    module = tfc.trace(pick, inputs={"x": "f32[N,4]", "table": "f32[5000]"})
    arguments = [np.float32([[1e9, -1e9, 1e9, -1e9]]), np.float32(np.arange(5000) == 37)]
    findings = Checker(module, passes=PASSES | {"expand": rounds_up}).findings(arguments)
    assert any("'expand', is inconclusive: rounding flips tensor.cast" in str(finding) for finding in findings)


def test_a_flipped_scalar_excuses_only_what_depends_on_it():
    def both(x):
        return tfc.arange(5000) == np.sum(x).astype(np.int64) % 5000, np.tanh(x / 1e9)

    rounds_up = replacing(tensor.reduce_sum, lambda x: [tensor.reduce_sum(x, axes=[0]) + 37])
    wrong = replacing(tensor.tanh, lambda x: [tensor.tanh(x) * 1.001])
    module, arguments = tfc.trace(both, inputs={"x": "f32[N]"}), [np.float32([1e9, -1e9, 1e9, -1e9])]
    assert last_finding(module, arguments, expand=rounds_up).verdict is not Verdict.DIFFERS
    finding = last_finding(module, arguments, expand=lambda function: wrong(rounds_up(function)))
    assert f"'expand', differs: '{module.entry().result_names[1]}'[0] is" in str(finding)


def test_rounding_behind_a_tie_raises_no_alarm():
    """Every probe breaks the tie, after which the result is exactly 0 in all of them."""

    def residue(x):
        y = np.tanh(x)
        return np.where(np.sum(y, axis=1, keepdims=True) == y, y * 0.1 / y - 0.1, 0)

    rounds_up = replacing(tensor.tanh, lambda x: [tensor.tanh(x) * (1 + 1e-7)])
    module, x = tfc.trace(residue, inputs={"x": "f32[N,M]"}), np.random.default_rng(0).random((99, 1), np.float32)
    assert last_finding(module, [x], expand=rounds_up).verdict is not Verdict.DIFFERS


def test_a_step_at_the_peak_of_a_function_is_inconclusive():
    """The sum is in doubt by 0.1, so the probes go past the narrow range in which the cosine rounds to 1."""
    module = tfc.trace(lambda x: np.floor(np.cos(np.sum(x, axis=1) - 1)), inputs={"x": "f32[N,3]"})
    rounds_down = replacing(tensor.reduce_sum, lambda x: [tensor.reduce_sum(x, axes=[1]) - 0.002])
    findings = Checker(module, passes=PASSES | {"expand": rounds_down}).findings([np.float32([[2e5, -2e5, 1.002]])])
    assert any("'expand', is inconclusive: rounding flips tensor.floor" in str(finding) for finding in findings)


def test_rounding_is_allowed_for_where_the_moves_of_a_probe_cancel():
    """Two sums move each element, and for a few elements they move it opposite ways in several probes running."""
    module = tfc.trace(lambda x: np.sin(np.sum(np.sum(x, axis=2), axis=1)), inputs={"x": "f32[N,K,M]"})
    one_ulp_more = replacing(tensor.sin, lambda x: [tensor.sin(x + 2)])
    x = np.arange(2e7, 2.002e7, 2, np.float32).reshape(-1, 1, 1)
    assert last_finding(module, [x], expand=one_ulp_more).verdict is Verdict.AGREES


def test_a_product_of_equal_terms_raises_no_alarm():
    module = tfc.trace(lambda a, b: a @ b, inputs={"a": "f32[M,K]", "b": "f32[K,N]"})
    rows = np.random.default_rng(0).normal(size=(40, 1)).astype(np.float32).repeat(512, axis=1)
    assert last_finding(module, [rows, rows.T.copy()]).verdict is Verdict.AGREES
    wrong = replacing(tensor.contract, lambda a, b: [tensor.contract(a, b, spec="ik,kj->ij") * 1.0001])
    assert last_finding(module, [rows, rows.T.copy()], checks=wrong).verdict is Verdict.DIFFERS


def test_a_sum_that_overflows_in_some_order_is_inconclusive():
    """An order that loses the last term gives 50, and so a number, but no probe comes upon that order."""
    module = tfc.trace(lambda x: np.sqrt(1 - abs(np.sum(x) - 50)), inputs={"x": "f32[N]"})
    passes = PASSES | {"expand": replacing(tensor.reduce_sum, lambda x: [tensor.row(x, 0)])}

    def findings(large):
        return list(Checker(module, passes=passes).findings([np.float32([50, large, large, -large, -large, -9])]))

    assert any("is inconclusive: tensor.reduce_sum may overflow" in str(finding) for finding in findings(3e38))
    assert findings(3)[-1].verdict is Verdict.DIFFERS


def test_the_command_makes_up_arguments_on_which_loops_end():
    result = CliRunner().invoke(main, ["check", str(TESTS / "programs/newton.ir"), "--json"])
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert report["made_up"] == {"x": "f32[5]"}
    assert {finding["verdict"] for finding in report["findings"]} == {"agrees"}
    assert {f"{cpu} code on 2 threads" for cpu in host_cpus()} < {finding["subject"] for finding in report["findings"]}


def test_the_command_exits_with_1_for_a_difference(monkeypatch):
    monkeypatch.setitem(elementwise.ROUNDED_OPS, tensor.mul, lambda x, y: x * y * 1.00001)
    result = CliRunner().invoke(main, ["check", str(TESTS / "programs/branch_in_loop.ir"), "x=3", "n=2", "limit=2"])
    assert result.exit_code == 1
    assert "code differs" in result.stderr


@pytest.mark.parametrize(("word", "message"), [("y=1", "has no argument 'y'"), ("x=[1,2,3]", "'x' must be f32[2]")])
def test_the_command_refuses_arguments_that_do_not_fit(word, message):
    result = CliRunner().invoke(main, ["check", str(TESTS / "programs/variables.ir"), word])
    assert result.exit_code == 1
    assert message in result.stderr
