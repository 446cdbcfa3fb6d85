"""Generated programs: a few seeded ones, and those that once went wrong. tools/fuzz.py is the long mode."""

import math
import re

import pytest
from hypothesis import HealthCheck, given, seed, settings
from support.generator import MAX_ELEMENTS, Maker, Program, call_line, is_affordable, programs
from support.irfiles import TESTS
from support.properties import assert_properties

import tfc
from tfc.backends.llvm.target import host_cpus
from tfc.dialects.core import Symbol


@seed(0)
@settings(max_examples=12, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(program=programs)
def test_generated_programs_keep_their_meaning(program):
    cpus = host_cpus()
    assert_properties(program, [cpus[len(str(program)) % len(cpus)]], is_eager=True)


def test_a_call_is_bounded_where_a_size_from_data_is_subtracted():
    maker = Maker(0)
    a, b, c = maker.symbols
    maker.spaces.append((a + b + c - 3 * Symbol().size, a, b))
    line = call_line(maker, maker.module([]), [100], "plain")
    sizes = [int(size) for size in re.findall(r"=(\d+)", line)]
    assert sum(sizes) * math.prod(sizes[:2]) <= MAX_ELEMENTS


def test_a_call_is_left_out_if_sizes_from_data_make_it_huge():
    def cube(x):
        kept = x[x == x]
        return kept[:, None, None] * kept[:, None] * kept

    module = tfc.trace(cube, inputs={"x": "f32[A]"})
    assert is_affordable(module, "plain 1 A=50")
    assert not is_affordable(module, "plain 1 A=5000")


@pytest.mark.parametrize(("index", "expected"), [(9, True), (2**24, False), (2**60, True)])
def test_a_call_is_left_out_if_an_index_makes_a_list_huge(index, expected):
    module = tfc.parse(f"""
    func @main(%x: f32) -> (n: i64) {{
      %empty = list.empty {{element = f32}}
      %grown = list.set %empty, %x {{index = {index}}}
      %n = list.length %grown
      return %n
    }}""")
    assert is_affordable(module, "plain 1") is expected


@pytest.mark.parametrize("path", sorted(TESTS.glob("generated/*.ir")), ids=lambda path: path.stem)
def test_program_that_once_went_wrong(path):
    calls = re.findall(r"^// check: (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    assert calls
    assert_properties(Program(tfc.load(path), calls), host_cpus()[:1])
    assert_properties(Program(tfc.load(path), calls), host_cpus()[1:], is_eager=True)
