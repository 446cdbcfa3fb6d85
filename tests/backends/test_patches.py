"""Sparse updates change a variable where it lies, and nobody can tell."""

import numpy as np
import pytest
from support import graphs
from support.c import each_machine, tfc_compile
from support.processes import linux_only, run_python

import tfc
from tfc.backends.llvm.host.executable import TENSOR_WORDS

HEAD = """
variable @table: f32[600,5] = 1

func @main(%rows: f32[N,5], %at: i64[N], %trips: i64, %fine: bool) -> (y: f32[?,?]) {
  %table = func.read {variable = "table"} : f32[600,5]
  %zero = tensor.constant 0 : i64
"""
SCATTER = '%new = tensor.scatter %table, %rows, %at {combine = "add"}'
LOOP = """%new = scf.for %i = %zero to %trips (%now = %table) {
    %old = tensor.gather %now, %at
    %product = tensor.mul %old, %rows
    %sum = tensor.add %product, %rows
    %next = tensor.scatter %now, %sum, %at
    scf.yield %next
  }"""
BRANCH = """%some = tensor.gt %trips, %zero
  %new = scf.if %some {
    %next = tensor.scatter %table, %rows, %at {combine = "max"}
    scf.yield %next
  } else {
    scf.yield %table
  }"""
COLUMN = """%part = tensor.slice %rows {starts = [0, 1], sizes = [N, 1]}
  %new = tensor.update %table, %part {starts = [%trips, 3], steps = [2, 1], combine = "add"}"""
WRITE = 'func.write %new {variable = "table"}'

IN_PLACE = {
    "scatter": [SCATTER, WRITE, "%y = tensor.gather %new, %at"],
    "loop": [LOOP, WRITE, "%y = tensor.neg %rows"],
    "branch": [BRANCH, WRITE, "%y = tensor.neg %rows"],
    "column": [COLUMN, WRITE, "%y = tensor.neg %new"],
    "changed after the write": [SCATTER, WRITE, "%y = tensor.scatter %new, %rows, %at"],
    "returned": [SCATTER, WRITE, "%y = tensor.reshape %new {shape = [5, 600]}"],
    "written twice": ['%y = tensor.neg %table\nfunc.write %y {variable = "table"}', SCATTER, WRITE],
}
COPIED = {
    "old value needed": [SCATTER, WRITE, "%y = tensor.sub %new, %table"],
    "old rows returned": [SCATTER, WRITE, "%y = tensor.slice %table {starts = [0, 0], sizes = [9, 5]}"],
    "replaced": [SCATTER, WRITE, '%y = tensor.neg %new\nfunc.write %y {variable = "table"}'],
}


def source(lines):
    return "\n".join([HEAD, *lines, 'tensor.assert %fine {message = "refused"}', "return %y", "}"])


def address(program, name="table"):
    tensor = np.zeros(TENSOR_WORDS, np.int64)
    getattr(program._executable, "_holder", program._executable)._idle[0].access("get_variable", name, tensor)
    return tensor[0]


def outcome(program, *arguments):
    try:
        return program(*arguments).tobytes(), program.variables["table"].tobytes()
    except tfc.RunError:
        return None, program.variables["table"].tobytes()


@pytest.mark.parametrize("case", [*IN_PLACE, *COPIED])
def test_results_and_failures_are_those_of_the_reference(case, monkeypatch):
    """The largest calls outgrow the journal, some of them in the middle of a loop."""
    monkeypatch.setenv("TFC_GUARD_PAGES", "1")
    module, numbers = tfc.parse(source((IN_PLACE | COPIED)[case])), np.random.default_rng(0)
    native, reference = tfc.compile(module), tfc.compile(module, backend="numpy")
    for _ in range(60):
        count, trips = numbers.choice([0, 1, 7, 40, 290]), numbers.choice([0, 1, 3, 20])
        rows = numbers.integers(-4, 4, (count, 5)).astype(np.float32) / 4
        arguments = rows, numbers.integers(0, 12, count), trips, numbers.random() < 0.6
        assert outcome(native, *arguments) == outcome(reference, *arguments)


@pytest.mark.parametrize("case", IN_PLACE)
def test_a_small_update_moves_nothing(case):
    program, arguments = tfc.compile(tfc.parse(source(IN_PLACE[case]))), (np.full((3, 5), 2), [4, 9, 4], 2, True)
    program.variables["table"] = np.zeros((600, 5))
    before = address(program)
    program(*arguments)
    assert address(program) == before
    assert program.variables["table"].any()


@pytest.mark.parametrize("op", ["ScatterSub", "SparseApplyAdagrad"])
def test_tensorflows_sparse_updates_move_nothing(op, tmp_path):
    inputs = {"ScatterSub": ("at", "rows"), "SparseApplyAdagrad": ("squares", "rate", "rows", "at")}[op]
    path = graphs.write(
        tmp_path,
        *(graphs.variable(name, [500, 8]) for name in ("table", "squares")),
        graphs.const("ones", 1.0, shape=[500, 8]),
        *(graphs.node(f"{name}/init", "Assign", name, "ones") for name in ("table", "squares")),
        graphs.const("rate", 0.5),
        graphs.placeholder("rows", [-1, 8]),
        graphs.placeholder("at", [-1], "DT_INT32"),
        graphs.node("step", op, "table", *inputs),
    )
    options = {"inputs": ["rows", "at"], "outputs": ["rate"], "init": ["table/init", "squares/init"]}
    module = tfc.load(path, targets=["step"], **options)
    programs, places = [tfc.compile(module, backend=backend) for backend in ("llvm", "numpy")], set()
    for _ in range(3):
        for program in programs:
            program(np.ones((3, 8)), [4, 9, 4])
        places.add(address(programs[0]))
    assert len(places) == 1
    np.testing.assert_array_equal(*(program.variables["table"] for program in programs))


@linux_only
def test_a_child_of_fork_sees_none_of_an_unfinished_call():
    """The loop writes one row, and then runs for ever."""
    endless = f"""{SCATTER}
  {WRITE}
  %y = scf.for %i = %zero to %trips (%v = %rows) {{
    %next = tensor.tanh %v
    scf.yield %next
  }}"""
    script = f"""
import os, threading, time, numpy as np, tfc
program = tfc.compile(tfc.parse({source([endless])!r}))
program(np.ones((1, 5)), [0], 0, True)
threading.Thread(target=program, args=(np.ones((1, 5)), [0], 2**62, True), daemon=True).start()
time.sleep(0.2)
if not os.fork():
    print(program.variables["table"][0, 0], flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(script).stdout == "2.0\n"


FROM_C = r"""
#include <stdio.h>
#include "graph.h"

int main(void) {
    graph_context *context = graph_create(1);
    tfc_tensor rows = {(float[]){1, 1, 1, 1, 1}, {1, 5}}, at = {(int64_t[]){0}, {1}}, table, y;
    tfc_tensor trips = {(int64_t[]){0}, {0}}, yes = {(char[]){1}, {0}}, no = {(char[]){0}, {0}};
    for (int call = 0; call < 4; call++) {
        int status = graph_main(context, &rows, &at, &trips, call == 2 ? &no : &yes, &y);
        graph_get_variable(context, "table", &table);
        printf("%d:%g ", status, *(float *)table.data);
    }
    rows.data = table.data;
    graph_main(context, &rows, &at, &trips, &yes, &y);
    printf("%g", *(float *)y.data);
    graph_destroy(context);
    return 0;
}
"""


@each_machine
def test_from_c_a_failure_is_undone_and_the_variable_can_be_an_argument(machine, tmp_path):
    lines = [SCATTER, WRITE, "%updated = tensor.gather %new, %at", "%y = tensor.sub %updated, %rows"]
    (tmp_path / "graph.ir").write_text(source(lines))
    tfc_compile(tmp_path / "graph.ir", "-o", tmp_path / "graph.o", *machine.options)
    assert machine.run(tmp_path, FROM_C, "graph.o") == "0:2 0:3 2:3 0:4 4"
