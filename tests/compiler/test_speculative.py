"""A program that broadcasts at run time has a version for the calls that do not."""

import numpy as np
import pytest

import tfc
from tfc.driver import native

SOURCE = """
VARIABLE
func @main(%x: f32[N], %y: f32[M], %pair: f32[2]) -> (z: f32[?]) {
  %n = tensor.size {value = N}
  %m = tensor.size {value = M}
  %size = tensor.meet %n, %m
  %a = tensor.broadcast %x {shape = [%size]}
  %b = tensor.broadcast %y {shape = [%size]}
  %z = tensor.add %a, %b
  UPDATE
  return %z
}
"""

UPDATE = """
  %total = func.read {variable = "total", type = f32}
  %sum = tensor.reduce_sum %z {axes = [0]}
  %next = tensor.add %total, %sum
  func.write %next {variable = "total"}
"""

PAIR = np.zeros(2)


def test_the_general_version_is_compiled_once_a_call_needs_it(monkeypatch, tmp_path):
    compiled, assemble = [], native.assemble
    monkeypatch.setenv("TFC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(native, "assemble", lambda *given, **named: compiled.append(1) or assemble(*given, **named))
    program = tfc.compile(tfc.parse(SOURCE.replace("VARIABLE", "").replace("UPDATE", "")))
    assert [each.type for each in program.signature.arguments] == ["f32[N]", "f32[M]", "f32[2]"]
    assert program([1, 2], [3, 4], PAIR).tolist() == [4, 6]
    with pytest.raises(tfc.ArgumentError, match="'pair' must be f32"):
        program([1, 2], [3], [0])
    assert len(compiled) == 1
    assert program([1, 2], [3], PAIR).tolist() == program([3], [1, 2], PAIR).tolist() == [4, 5]
    with pytest.raises(tfc.RunError, match=r"tensor\.broadcast"):
        program([1, 2], [1, 2, 3], PAIR)
    assert len(compiled) == 2


def test_the_versions_share_their_variables():
    program = tfc.compile(tfc.parse(SOURCE.replace("VARIABLE", "variable @total: f32 = 0.0").replace("UPDATE", UPDATE)))
    for y in ([1, 1], [1], [1], [1, 1], [1]):
        program([1, 2], y, PAIR)
    assert program.variables["total"] == 25
    program.variables["total"] = 1
    program([1], [1], PAIR)
    assert program.variables["total"] == 3
