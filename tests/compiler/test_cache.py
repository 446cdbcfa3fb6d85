"""The cache of compiled objects."""

import os

import numpy as np
import pytest

import tfc
from tfc.dialects.core.weights import immutable
from tfc.driver import cache, native

SOURCE = """
variable @w: f32[2] = [1.0, 2.0]

func @main(%x: f32[N,2], %y: f32[N,2]) -> (z: f32[N,2]) {
  %w = func.read {variable = "w", type = f32[2]}
  %k = tensor.constant 0.0 : f32
  %a = tensor.mul %x, %w
  %b = tensor.add %a, %k
  %z = tensor.sub %b, %y
  return %z
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def answer():
    return tfc.compile(tfc.parse(SOURCE))([[3, 3]], [[1, 1]]).tolist()


def test_a_second_compile_runs_no_pass(folder, monkeypatch):
    assert answer() == [[2, 5]]
    monkeypatch.delattr(native, "assemble")
    assert answer() == [[2, 5]]


def test_whatever_changes_the_object_changes_the_key():
    edits = [
        ("", ""),
        ("2.0]", "2.5]"),
        ("0.0", "-0.0"),
        ("%b, %y", "%y, %b"),
        ("mul", "div"),
        ("N", "M"),
        ("N", "3"),
        ("f32", "f64"),
        ("(z:", "(other:"),
        ("%y", "%other"),
        ("return %z", "return %b"),
        ("  %k =", "\n  %k ="),
    ]
    keys = [cache.key(tfc.parse(SOURCE.replace(*edit))) for edit in edits]
    assert len({*keys, cache.key(tfc.parse(SOURCE), "an option")}) == len(edits) + 1
    assert cache.key(tfc.parse(SOURCE)) == keys[0]


def test_a_damaged_entry_is_rebuilt(folder):
    answer()
    (entry,) = folder.iterdir()
    intact = entry.read_bytes()
    for damaged in (b"", intact[:-100], intact[:100] + bytes(100) + intact[200:]):
        entry.write_bytes(damaged)
        assert answer() == [[2, 5]] and entry.read_bytes() == intact


def test_an_unusable_folder_is_no_error(folder):
    folder.write_text("a file in the way")
    assert answer() == [[2, 5]]


def test_the_entries_used_longest_ago_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 350)
    folder.mkdir()
    (folder / "mine.o").write_bytes(bytes(1000))
    for age, letter in enumerate("abc"):
        cache.write(letter * 64, bytes(100))
        os.utime(folder / f"{letter * 64}.o", (age, age))
    cache.read("a" * 64)
    cache.write("d" * 64, bytes(100))
    assert sorted(path.name[0] for path in folder.iterdir()) == ["a", "c", "d", "m"]


def test_arrays_keep_their_values_in_any_layout(folder):
    module = tfc.parse(SOURCE)
    module.variables["w"] = np.arange(6, dtype=np.float32)[4::-3]
    assert tfc.compile(module)([[1, 1]], [[0, 0]]).tolist() == [[4, 1]]


def test_one_entry_serves_any_weights_and_each_program_keeps_its_own(folder):
    module, programs = tfc.parse(SOURCE), []
    weights = module.variables["w"] = np.zeros(2, np.float32)
    for scale in (3, 4):
        weights[...] = scale
        programs.append(tfc.compile(module))
    weights[...] = 5
    programs[0].trim()
    assert [program([[1, 2]], [[0, 0]]).tolist() for program in programs] == [[[3, 6]], [[4, 8]]]
    assert programs[1].variables["w"].tolist() == [4, 4] and len([*folder.iterdir()]) == 1


def test_weights_are_copied_only_if_they_could_change():
    source = np.arange(6.0).astype(">f8")
    fixed = immutable(source)
    assert fixed.tolist() == source.tolist() and fixed.dtype.isnative and immutable(fixed) is fixed
    view = np.empty(64)[:]
    view = view[-view.ctypes.data % 64 // 8 :]
    view.flags.writeable = False
    assert not np.shares_memory(immutable(view), view)
