import pytest

import tfc
from tfc.dialects.core import Rewriter
from tfc.driver import pipeline


def simplified(body):
    module = tfc.parse(f"func @main(%x: f32[N], %n: i64, %c: bool) -> f32[N] {{\n{body}\n}}")
    return pipeline.run_passes(module, ["simplify"]).entry().body


def names(region):
    return [op.name for op in region.walk()]


def test_simplify_merges_equal_ops_and_drops_unused_ones():
    body = simplified("""
        %a = tensor.exp %x
        %b = tensor.exp %x
        %unused = tensor.log %x
        %y = tensor.add %a, %b
        return %y""")
    assert names(body) == ["tensor.exp", "tensor.add"]


def test_simplify_drops_dead_and_unchanging_carries():
    body = simplified("""
        %y, %z, %w = scf.for %i = 0 to %n (%live = %x, %dead = %x, %same = %x) {
          %a = tensor.mul %live, %same
          %b = tensor.exp %dead
          scf.yield %a, %b, %same
        }
        return %y""")
    assert names(body) == ["tensor.constant", "scf.for", "tensor.mul"]
    assert len(body.ops[-1].results) == 1


def test_simplify_takes_a_decided_branch_and_drops_an_empty_loop():
    body = simplified("""
        %true = tensor.constant true : bool
        %y = scf.if %true {
          %z = scf.for %i = %n to %n (%v = %x) {
            %a = tensor.exp %v
            scf.yield %a
          }
          scf.yield %z
        } else {
          %b = tensor.log %x
          scf.yield %b
        }
        return %y""")
    assert names(body) == []


def test_simplify_keeps_an_assertion_in_a_branch():
    assert names(simplified("scf.if %c { tensor.assert %c }\nreturn %x")) == ["scf.if", "tensor.assert"]


def test_the_pass_that_breaks_the_ir_is_named():
    def sink(function):
        function = Rewriter().function(function)
        first, branch = function.body.ops
        branch.regions[0].ops.insert(0, first)
        function.body.ops.remove(first)
        return function

    module = tfc.parse("func @main(%x: f32, %c: bool) -> f32 {\n%y = tensor.exp %x\nscf.if %c {}\nreturn %y\n}")
    passes = {**pipeline.PASSES, "sink": sink}
    with pytest.raises(tfc.CompileError, match="the pass 'sink' broke the IR: %y is used outside the region"):
        list(pipeline.stages(module, ["inline", "sink", "simplify"], passes=passes))


def test_an_unknown_pass():
    with pytest.raises(tfc.CompileError, match="did you mean 'simplify'"):
        pipeline.run_passes(tfc.parse("func @main() {}"), ["simplfy"])
