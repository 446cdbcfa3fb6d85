"""The verifiers of groups and ownership, and that `tfc check` names the pass which breaks either."""

import numpy as np
import pytest

import tfc
from tfc.backends.llvm.target import host_cpus
from tfc.check import Checker, Verdict
from tfc.dialects import kernel
from tfc.dialects.core import Builder, Rewriter
from tfc.driver import pipeline
from tfc.lowering.memory.verifier import verify_ownership

RECURRENCE = """
func @main(%x: f32[M,8], %w: f32[8,8]) -> (y: f32[M,8], first: f32[M,8]) {
  %first = tensor.exp %x
  %y = scf.for %i = 0 to 20 (%h = %first) {
    %z = tensor.matmul %h, %w
    %next = nn.softmax %z {axes = [1]}
    scf.yield %next
  }
  return %y, %first
}
"""
ARGUMENTS = [np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in ([3, 8], [8, 8])]


def lowered():
    return str(pipeline.run_passes(tfc.parse(RECURRENCE), pipeline.NATIVE))


def followed_by(name, definition, rewrite):
    class Breaker(Rewriter):
        def rewrite(self, op):
            return rewrite(self, op) if op.definition is definition else self.copy(op)

    return {name: lambda function: Breaker(Builder(fold=False)).function(pipeline.PASSES[name](function))}


def turned(rewriter, pack):
    return [kernel.pack(*rewriter.operands(pack), **{**rewriter.attrs(pack), "strides": pack.attrs["strides"][::-1]})]


def cut_too_fine(rewriter, group):
    return rewriter.builder.emit(
        kernel.group, (), {"rows": 8 * rewriter.size(group.attrs["rows"])}, rewriter.bodies(group)
    )


@pytest.mark.parametrize(
    ("name", "definition", "rewrite", "detail"),
    [
        ("pack", kernel.pack, turned, "'y'[0, 0] is"),
        ("group", kernel.group, cut_too_fine, "kernel 1 cannot be cut into"),
        ("own", kernel.share, Rewriter.operands, "%first is used after its reference has been given up"),
        ("own", kernel.release, lambda rewriter, op: [], "is never released"),
    ],
)
def test_a_wrong_stage_is_named(name, definition, rewrite, detail):
    passes = pipeline.PASSES | followed_by(name, definition, rewrite)
    *_, finding = Checker(tfc.parse(RECURRENCE), passes=passes, cpus=host_cpus()[:1]).findings(ARGUMENTS)
    assert finding.verdict is Verdict.DIFFERS
    assert f"'{name}'" in finding.subject and detail in finding.detail


def test_the_whole_pipeline_packs_before_the_loop_groups_inside_it_and_can_run_again():
    before, _, inside = lowered().partition("scf.for")
    assert "kernel.pack" in before and "kernel.pack" not in inside
    assert "kernel.group" in inside and "reuses" in inside
    for found, wanted in zip(
        *(
            tfc.compile(tfc.parse(text), backend)(*ARGUMENTS)
            for text, backend in [(lowered(), "llvm"), (RECURRENCE, "numpy")]
        )
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("buffer.release %a\n %x = kernel.load %a {at = 0}", "is used after its reference has been given up"),
        ("scf.if %flag { buffer.release %a }", "is given up in only some of the branches"),
        ("scf.for %i = 0 to 2 { buffer.release %a }", "has no reference to give up here"),
    ],
)
def test_broken_ownership_is_refused(body, message):
    module = tfc.parse(f"func @main(%flag: bool) {{\n %a = buffer.allocate : f32[4]\n {body}\n}}")
    with pytest.raises(tfc.VerifyError, match=message):
        verify_ownership(module.entry())
