"""What a call of a scripted function does for its caller, alone and under the transforms."""

import linecache
import pickle
import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
from click.testing import CliRunner
from support import c
from support.scripts import assert_same, check

import tfc
from tfc.cli import main

SCALE, TABLE = 2.0, np.array([1.0, 2.0])
HEAT = c.EXAMPLE.parent / "heat.py"


def script(function, **options):
    return tfc.script(function, backend="numpy", **options)


@tfc.script
def shift(source, target, amount=1):
    for i in range(1, len(target)):
        target[i] = source[i - 1] + amount
    return target


def relax(u, source, tolerance):
    while True:
        change = 0.0
        for i in range(1, len(u) - 1):
            new = 0.5 * (u[i - 1] + u[i + 1] + source[i])
            change = max(change, abs(new - u[i]))
            u[i] = new
        if change < tolerance:
            return np.sum(u**2)


def test_writes_reach_strided_arrays_and_a_returned_argument_is_itself():
    whole = np.zeros((4, 3))
    column = whole[::-1, 1]
    assert shift(np.arange(4.0), column) is column
    assert whole[:, 1].tolist() == [3, 2, 1, 0] and whole.sum() == 6


def test_one_array_given_twice_is_one_and_any_other_overlap_is_refused():
    x = np.zeros(4)
    assert shift(x, x[:]).tolist() == [0, 1, 2, 3]
    with pytest.raises(tfc.ArgumentError, match="writes to `target`, which shares memory with `source`"):
        shift(x[1:], x[:-1])
    assert shift(x[::2], x[1::2]).tolist() == [1, 1]


def test_an_array_that_cannot_be_written_is_refused_only_if_it_would_change():
    x = np.broadcast_to(0.0, 4)
    shift(np.zeros(4), x, 0)
    with pytest.raises(tfc.ArgumentError, match="must be a writable array"):
        shift(np.zeros(4), x)


def test_a_reshape_of_a_fortran_array_is_a_copy_as_in_numpy():
    def f(A):
        A.ravel()[0] = 1
        A[0, 1] = 2

    check(f, (np.zeros((2, 3), order="F"),), (np.zeros((2, 3)),))


def test_numbers_are_run_time_values_and_other_objects_are_static(monkeypatch):
    def f(x, count, rate, mode, is_negated, function=None):
        y = function(x) if function else x * count * rate if mode == "scale" else x
        return -y if is_negated else y, count + 1, mode

    compiled, real = [], tfc.api.compile
    monkeypatch.setattr(tfc.api, "compile", lambda *args, **options: compiled.append(1) or real(*args, **options))
    check(f, *[(np.ones(size, np.float32), size, size / 2, "scale", True) for size in (2, 3, 4, 5)])
    assert len(compiled) == 2
    check(f, (np.ones(2), 1, 1.0, "keep", False), (np.ones(2), 1, 1.0, "keep", False, np.sin))
    assert type(script(f)(np.ones(2), 1, 1.0, "keep", False)[1]) is int


def test_nests_and_long_lists_as_arguments():
    @dataclass
    class Settings:
        rate: float
        state: np.ndarray
        name: str = "a"

    def f(settings, pair, numbers):
        settings.state += settings.rate * pair["w"][1]
        return sum(v * v for v in numbers), numbers[-1]

    check(f, (Settings(0.5, np.ones(2)), {"w": (1, 2.0)}, list(range(50))))


def test_globals_may_change_between_calls(monkeypatch):
    def f(x):
        TABLE[0] += 1
        return x * SCALE + TABLE[1]

    module, compiled = sys.modules[__name__], script(f)
    monkeypatch.setattr(module, "TABLE", np.array([1.0, 2.0]))
    assert compiled(1.0) == 4
    TABLE[1] = 5
    monkeypatch.setattr(module, "SCALE", 3.0)
    assert compiled(1.0) == 8 and TABLE[0] == 3
    slope = tfc.grad(script(lambda x: x * TABLE[1]))
    assert slope(1.0) == 5
    TABLE[1] = 6
    assert slope(1.0) == 6


def test_methods_are_followed():
    class Rod:
        def __init__(self):
            self.u, self.rate = np.ones(3), 0.5

        def cool(self):
            self.u *= self.rate

        @script
        def run(self, steps):
            for _ in range(steps):
                self.cool()

    rod = Rod()
    rod.run(2)
    rod.rate = 2
    rod.run(1)
    assert rod.u.tolist() == [0.5] * 3


def test_numba_functions_are_followed():
    numba = types.ModuleType("numba")
    numba.prange = type("prange", (), {"__module__": "numba.misc.special"})
    dispatcher = type("CPUDispatcher", (), {"__module__": "numba.core.registry", "__call__": None})()
    dispatcher.py_func = lambda x, i: x[i] * 2

    def f(x):
        for i in numba.prange(len(x)):
            x[i] = dispatcher(x, i)
        return x

    assert script(f)(np.ones(2)).tolist() == [2, 2]


def test_scipy_and_tfc_can_be_called():
    def cube(v):
        for _ in range(2):
            v[0] *= v[1]
        return v[0]

    def f(A, x):
        shift(x, x)
        slope = tfc.grad(cube)(x) + tfc.vmap(lambda v: v * x[0] if v > 2 else v)(x)
        return scipy.linalg.solve_triangular(A, x), slope, tfc.fori_loop(0, 3, lambda i, v: v + x[i], 0.0)

    found = script(f)(2 * np.eye(3), np.ones(3))
    assert_same(found, (np.array([0.5, 1, 1.5]), np.array([5.0, 6, 3]), 6.0))


def test_the_transforms_work_on_copies():
    u, source, scripted = np.linspace(0, 1, 5), np.full(5, 0.1), tfc.script(relax)
    value, gradient = tfc.jit(tfc.value_and_grad(scripted, argnums=1))(u, source, 1e-13)
    steps = 1e-4 * np.eye(5)
    slopes = [(relax(u.copy(), source + h, 1e-13) - relax(u.copy(), source - h, 1e-13)) / 2e-4 for h in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6)
    mapped = tfc.vmap(scripted, (None, 0, None))(u, np.stack([source, 2 * source]), 1e-13)
    np.testing.assert_allclose(mapped, [value, relax(u.copy(), 2 * source, 1e-13)])
    assert u.tolist() == [0, 0.25, 0.5, 0.75, 1]


def tangled(x):
    table, old, new = np.full(len(x) + 1, np.inf), x, x * 0
    table[0] = 0
    for i in range(len(x)):
        if old[i] > 0:
            table[i + 1] = min(table[i] + np.sqrt(old[i]), table[i + 1])
        else:
            table[i + 1] = table[i] - old[i]
        new[:] = old * old[0]
        old, new = new, old
        if table[i + 1] > 4:
            return table[i + 1] * x[1]
        if table[i + 1] > 3:
            break
    return table[i] + x.sum()


@pytest.mark.parametrize("remat", [False, True])
def test_gradients_go_through_swaps_exits_and_infinities(remat):
    slope = tfc.grad(tfc.script(tangled), remat=remat)
    for x in np.array([[1.1, -0.4, 0.3, 0.2], [1.2, 9.0, -1, 2], [0.9, -2.6, 1, 1]]):
        slopes = [(tangled(x + h) - tangled(x - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
        np.testing.assert_allclose(slope(x), slopes, rtol=1e-6, atol=1e-8)


def test_in_a_module_each_written_argument_is_a_result():
    module = tfc.trace(tfc.script(relax), {"u": "f64[N]", "source": "f64[N]", "tolerance": "f64"})
    u = np.array([0.0, 0, 1])
    assert module.entry().result_names == ("result", "u_out")
    assert_same(tfc.compile(tfc.parse(str(module)), "numpy")(u, np.zeros(3), 1e-9), (1.25, np.array([0, 0.5, 1])))


def test_it_pickles():
    assert pickle.loads(pickle.dumps(script(relax)))(np.array([0.0, 0, 1]), np.zeros(3), 1e-9) == 1.25


def test_a_notebooks_cell_has_source(monkeypatch):
    text, names = "def f(x):\n    return x + 1 if x else 7\n", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(text), None, text.splitlines(True), "<cell 1>"))
    exec(compile(text, "<cell 1>", "exec"), names)
    assert script(names["f"])(0) == 7


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_python_file_is_a_source_for_the_commands(tmp_path, encode):
    (file := tmp_path / "Rod.PY").write_bytes(encode(HEAT.read_text()))
    arguments = ["old=[1.0,2,4]", "new=[0.0,0,0]", "conductivity=[1.0,1,1]"]

    def tfc_(*words):
        return CliRunner().invoke(main, list(map(str, words))).output

    assert tfc_("run", f"{file}:step", *arguments) == "new_out = [0.0, 3.0, 0.0]\n"
    np.savez(tmp_path / "long.npz", old=np.ones(999), new=np.ones(999), conductivity=np.ones(999))
    assert "Rod.PY:" in tfc_("profile", f"{file}:step", tmp_path / "long.npz")
    assert "did you mean 'step'" in tfc_("show", f"{file}:stap")
    assert "needs a type for old, new, conductivity" in tfc_("opt", f"{file}:step")


@c.each_machine
def test_a_function_and_its_gradient_link_into_c(machine, tmp_path):
    inputs = "u=f64[N],conductivity=f64[N],readings=f64[T,N]"
    options = ["--inputs", inputs, "--grad", "result", "--wrt", "conductivity", *machine.options]
    c.tfc_compile(f"{HEAT}:misfit", *options, "-o", tmp_path / "heat.o")
    printed = machine.run(
        tmp_path,
        """
        #include <stdio.h>
        #include "heat.h"
        int main(void) {
            double start[] = {0, 1, 3, 0}, rates[] = {0.1, 0.2, 0.3, 0.1}, seen[8] = {0};
            tfc_tensor u = {start, {4}}, k = {rates, {4}}, readings = {seen, {2, 4}}, loss, last, slope;
            heat_context *context = heat_create(1);
            if (heat_main(context, &u, &k, &readings, &loss, &last, &slope)) return 1;
            printf("%.17g %.17g %.17g", *(double *)loss.data, ((double *)last.data)[1], ((double *)slope.data)[2]);
            heat_destroy(context);
            return 0;
        }
        """,
        "heat.o",
    )

    def in_cpython(change):
        names = {"__name__": "heat"}
        exec(HEAT.read_text().replace("@tfc.script", ""), names)
        u = np.array([0.0, 1, 3, 0])
        return names["misfit"](u, np.array([0.1, 0.2, 0.3 + change, 0.1]), np.zeros((2, 4))), u[1]

    slope = (in_cpython(1e-6)[0] - in_cpython(-1e-6)[0]) / 2e-6
    np.testing.assert_allclose(list(map(float, printed.split())), [*in_cpython(0), slope], rtol=1e-6)
