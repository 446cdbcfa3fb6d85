"""Compiled programs, called from C on each machine."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.c import AARCH64, EXAMPLE, HOST, Machine, each_machine, run, tfc_compile

import tfc

NEWTON = """
func @main(%x: f32[N]) -> (root: f32[N], slope: f32[N]) {
  %root, %slope = ad.grad (%a = %x) {
    %r = scf.while (%guess = %a) {
      %square = tensor.mul %guess, %guess
      %diff = tensor.sub %square, %a
      %error = tensor.abs %diff
      %worst = tensor.reduce_max %error {axes = [0]} : f32
      %tolerance = tensor.constant 1e-4 : f32
      %again = tensor.gt %worst, %tolerance
      scf.condition %again
    } do {
      %ratio = tensor.div %a, %guess
      %sum = tensor.add %guess, %ratio
      %half = tensor.constant 0.5 : f32
      %next = tensor.mul %sum, %half
      scf.yield %next
    }
    ad.yield %r
  }
  return %root, %slope
}
"""

NEWTON_CALLER = """
#include <stdio.h>
#include "graph.h"

int main(void) {
    graph_context *context = graph_create(0); /* threads; 0 is one for each core */
    tfc_tensor x = {.data = (float[]){4, 9}, .shape = {2}}, root, slope;
    if (graph_main(context, &x, &root, &slope) != 0) /* arguments, then results */
        puts(graph_error(context));
    else
        printf("%.3f %.3f\\n", ((float *)root.data)[1], ((float *)slope.data)[0]);
    graph_destroy(context);
    return 0;
}
"""

TRAINING = """
variable @scale: f32[4] = [1.0, 0.5, 2.0, 1.5]
variable @mean: f32[4] = [0.0, 0.0, 0.0, 0.0]

func @main(%x: f32[B,16,4]) -> (loss: f32) {
  %scale = func.read {variable = "scale", type = f32[4]}
  %count = tensor.size {value = 16*B}
  %n = tensor.cast %count {dtype = f32}
  %sum = tensor.reduce_sum %x {axes = [0, 1]}
  %mean = tensor.div %sum, %n
  %loss, %d_scale = ad.grad (%s = %scale) {
    %centred = tensor.sub %x, %mean
    %squares = tensor.mul %centred, %centred
    %total = tensor.reduce_sum %squares {axes = [0, 1]}
    %variance = tensor.div %total, %n
    %deviation = tensor.sqrt %variance
    %normal = tensor.div %centred, %deviation
    %scaled = tensor.mul %normal, %s
    %y = tensor.tanh %scaled
    %errors = tensor.mul %y, %y
    %all = tensor.reduce_sum %errors {axes = [0, 1, 2]}
    %average = tensor.div %all, %n
    ad.yield %average
  }
  %next = tensor.sub %scale, %d_scale
  func.write %next {variable = "scale"}
  func.write %mean {variable = "mean"}
  return %loss
}
"""

TRAINING_CALLER = """
#include <stdio.h>
#include "step.h"

static float batch[3000 * 16 * 4];

int main(void) {
    step_context *context = step_create(3);
    tfc_tensor x = {batch, {3000, 16, 4}}, loss, scale;
    for (int i = 0; i < 3000 * 16 * 4; i++)
        batch[i] = (float)(i % 23) / 4;
    for (int i = 0; i < 3; i++, x.shape[0] /= 7) {
        if (step_main(context, &x, &loss) || step_get_variable(context, "scale", &scale))
            return 1;
        printf("%.7f %.7f\\n", *(float *)loss.data, ((float *)scale.data)[2]);
    }
    step_destroy(context);
    return 0;
}
"""

CHECKED = """
variable @total: i64[2] = [10, 20]

func @main(%a: i64[N,2], %b: i64[N,2]) -> (q: i64[N,2]) {
  %total = func.read {variable = "total", type = i64[2]}
  %sum = tensor.reduce_sum %a {axes = [0]}
  %next = tensor.add %total, %sum
  func.write %next {variable = "total"}
  %q = tensor.floordiv %a, %b
  return %q
}
"""

CHECKED_CALLER = """
#include <stdio.h>
#include "graph.h"

static graph_context *context;
static void show(int status) { printf("%d %s\\n", status, graph_error(context)); }
static void print(const tfc_tensor *t) { printf("%d %d\\n", (int)((int64_t *)t->data)[0], (int)t->shape[0]); }

int main(void) {
    int64_t numbers[] = {6, 8}, ones[] = {2, 1}, zeros[] = {0, 0};
    tfc_tensor a = {numbers, {1, 2}}, b = {ones, {1, 2}}, q, total;
    context = graph_create(2);
    show(graph_main(context, &a, &b, &q));
    show(graph_main(context, &(tfc_tensor){numbers, {1, 3}}, &b, &q));
    show(graph_main(context, &a, &(tfc_tensor){ones, {5, 2}}, &q));
    show(graph_main(context, &(tfc_tensor){numbers, {-1, 2}}, &b, &q));
    show(graph_main(context, &(tfc_tensor){numbers, {INT64_MAX, 2}}, &b, &q));
    show(graph_main(context, &(tfc_tensor){NULL, {1, 2}}, &b, &q));
    show(graph_main(context, &a, NULL, &q));
    show(graph_main(context, &a, &b, NULL));
    show(graph_main(context, &a, &(tfc_tensor){zeros, {1, 2}}, &q));
    print(&q);
    show(graph_main(context, &q, &b, &q));
    print(&q);
    show(graph_main(context, &(tfc_tensor){NULL, {0, 2}}, &(tfc_tensor){NULL, {0, 2}}, &q));
    show(graph_get_variable(context, "total", &total));
    print(&total);
    show(graph_get_variable(context, "missing", &total));
    show(graph_set_variable(context, "total", &(tfc_tensor){ones, {3}}));
    show(graph_set_variable(context, "total", &(tfc_tensor){ones, {2}}));
    graph_get_variable(context, "total", &total);
    print(&total);
    graph_destroy(context);
    context = NULL;
    show(graph_main(context, &a, &b, &q));
    graph_destroy(context);
    return 0;
}
"""

CHECKED_OUTPUT = """\
0
1 argument 'a': expected i64[N,2], found size 3 on axis 1
1 argument 'b': expected i64[N,2], found size 5 on axis 0, but N is 1 in argument 'a'
1 argument 'a': the size -1 on axis 0 is negative or too large
1 argument 'a': the size 9223372036854775807 on axis 0 is negative or too large
1 argument 'a': expected i64[N,2], found a null pointer
1 argument 'b': expected i64[N,2], found a null pointer
1 result 'q': expected i64[N,2], found a null pointer
2 {failure}
3 1
0
1 1
0
0
19 2
1 no variable has that name; the header lists them
1 variable 'total': expected i64[2], found size 3 on axis 0
0
2 2
1 the context is a null pointer
"""


def build(folder, text, output, machine=HOST):
    source = folder / "source.ir"
    source.write_text(text)
    tfc_compile(source, "-o", folder / output, *machine.options)
    return source


@pytest.mark.parametrize("output", ["graph.o", "libgraph.a", "libgraph.so"])
def test_each_kind_of_output_links(tmp_path, output):
    build(tmp_path, NEWTON, output)
    assert HOST.run(tmp_path, NEWTON_CALLER, tmp_path / output) == "3.000 0.250\n"


@each_machine
def test_bad_calls_are_reported_and_change_nothing(tmp_path, machine):
    source = build(tmp_path, CHECKED, "graph.o", machine)
    with pytest.raises(tfc.RunError) as reference:
        tfc.compile(tfc.load(source), "numpy")([[1, 1]], [[0, 0]])
    printed = machine.run(tmp_path, CHECKED_CALLER, "graph.o")
    expected = CHECKED_OUTPUT.format(failure=str(reference.value).splitlines()[0])
    assert [line.strip() for line in printed.splitlines()] == expected.splitlines()


@each_machine
def test_a_batch_norm_training_step(tmp_path, machine):
    reference = tfc.compile(tfc.load(build(tmp_path, TRAINING, "step.o", machine)), "numpy")
    batch = (np.arange(3000 * 16 * 4) % 23 / 4).reshape(-1, 16, 4)
    expected = [(reference(batch[:rows]), reference.variables["scale"][2]) for rows in (3000, 428, 61)]
    np.testing.assert_allclose(
        np.loadtxt(machine.run(tmp_path, TRAINING_CALLER, "step.o").splitlines()), expected, 1e-4
    )


@each_machine
def test_the_example_runs_a_keras_lstm(tmp_path, machine):
    folder = shutil.copytree(EXAMPLE, tmp_path / "c")
    settings = {
        "TFC": f"{sys.executable} -m tfc",
        "TFCFLAGS": " ".join(machine.options),
        "CC": " ".join(machine.compiler),
    }
    run(machine.compiler[0], "--version")
    run("make", "-B", "LDLIBS=-lm", *(f"{name}={value}" for name, value in settings.items()), cwd=folder)
    (program,) = (path for path in folder.glob("classify*") if path.suffix != ".c")
    printed = [line.partition(":")[2] for line in run(*machine.runner, program).splitlines()]

    reference = tfc.compile(tfc.load(folder / "lstm.pb", inputs=["x", "h", "c"], outputs=["scores"]), "numpy")
    scores = reference(((np.arange(60) % 7 - 3) / 2).reshape(3, 5, 4), np.zeros((3, 8)), np.zeros((3, 8)))
    np.testing.assert_allclose(np.loadtxt(printed), scores[[0, 0, 1, 2, 0]], atol=1e-5)


STEADY_CALLER = """
#include <stdio.h>
#include "step.h"

static int allocations;
static float batch[3000 * 16 * 4];
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) { allocations++; return __real_malloc(size); }

int main(void) {
    step_context *context = step_create(1);
    tfc_tensor x = {batch, {3000, 16, 4}}, loss;
    for (int i = 0; i < 20; i++) {
        if (i == 2)
            printf("%d ", allocations > 0), allocations = 0;
        step_main(context, &x, &loss);
    }
    printf("%d\\n", allocations);
    step_destroy(context);
    return 0;
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a GNU linker")
def test_steady_calls_allocate_nothing(tmp_path):
    build(tmp_path, TRAINING, "step.o")
    assert HOST.run(tmp_path, STEADY_CALLER, "step.o", "-Wl,--wrap=malloc") == "1 0\n"


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("compiled_for", "emulated", "runs"),
    [
        ("avx2", "Nehalem", False),
        ("avx512", "Haswell", False),
        ("avx2", "Haswell", True),
        ("sse2", "qemu64", True),
        ("avx2+avxvnni", "Haswell", False),
        ("sse4.2+f16c", "IvyBridge", True),
        ("sse4.2+f16c", "SandyBridge", False),
    ],
)
def test_an_older_cpu_gets_an_error(tmp_path, compiled_for, emulated, runs):
    machine = Machine(("--cpu", compiled_for), runner=("qemu-x86_64", "-cpu", emulated))
    build(tmp_path, NEWTON, "graph.o", machine)
    printed = machine.run(tmp_path, NEWTON_CALLER, "graph.o")
    assert printed.startswith("3.000 0.250" if runs else "this CPU lacks instructions of x86-64-v")


@pytest.mark.toolchain
def test_an_arm_cpu_without_an_optional_feature_gets_an_error(tmp_path):
    build(tmp_path, NEWTON, "graph.o", replace(AARCH64, options=(*AARCH64.options, "--cpu", "neon+dotprod")))
    assert AARCH64.run(tmp_path, NEWTON_CALLER, "graph.o") == "3.000 0.250\n"
    assert "lacks instructions of generic+dotprod" in run("qemu-aarch64", "-cpu", "cortex-a53", tmp_path / "main.exe")


HALVE = """
func @main(%z: c64[N]) -> (half: c64[N]) {
  %factor = tensor.constant 0.5j : c64
  %half = tensor.mul %z, %factor
  return %half
}
"""

HALVE_CALLER = """
#include <fenv.h>
#include <stdio.h>
#include "graph.h"

enum { COUNT = 200000 };
static union { float number; uint32_t bits; } z[2 * COUNT];

int main(void) {
    graph_context *context = graph_create(2);
    tfc_tensor x = {z, {COUNT}}, half;
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        z[2 * i].bits = 0x00800001; /* Its half is a tie between two subnormals. */
    fesetround(FE_UPWARD);
    for (int call = 0; call < 2; call++) {
        wrong += graph_main(context, &x, &half);
        graph_trim(context);
        for (int i = 0; i < COUNT; i++)
            wrong += ((uint32_t *)half.data)[2 * i] != 0 || ((uint32_t *)half.data)[2 * i + 1] != 0x00400000;
    }
    printf("%d %d", wrong, fegetround() == FE_UPWARD);
    graph_destroy(context);
    graph_trim(NULL);
    return 0;
}
"""


@each_machine
def test_complex_results_ignore_the_callers_rounding_and_outlast_a_trim(tmp_path, machine):
    build(tmp_path, HALVE, "graph.o", machine)
    assert machine.run(tmp_path, HALVE_CALLER, "graph.o") == "0 1"


FILL = """
func @main(%n: i64) -> (y: f32[?]) {
  %one = tensor.constant 1.0 : f32
  %y = tensor.broadcast %one {shape = [%n]}
  return %y
}
"""

FILL_CALLER = """
#include <stdio.h>
#include "graph.h"

int main(void) {
    int64_t counts[] = {INT64_C(1) << 43, INT64_C(1) << 62, 5};
    graph_context *context = graph_create(1);
    for (int i = 0; i < 3; i++) {
        tfc_tensor n = {counts + i, {0}}, y;
        printf("%d ", graph_main(context, &n, &y));
    }
    graph_destroy(context);
    return 0;
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems promise memory that they do not have")
def test_a_failed_allocation_leaves_the_context_usable(tmp_path):
    build(tmp_path, FILL, "graph.o")
    assert HOST.run(tmp_path, FILL_CALLER, "graph.o") == "3 3 0 "
