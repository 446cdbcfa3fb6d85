"""Takes a program from each front end through everything that tfc does with one, and holds it against plain NumPy."""

import json
import linecache
import pickle
import re
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from support import c, graphs, onnx_models

import tfc
from tfc.backends.llvm.target import host_cpus
from tfc.cli import main
from tfc.dialects import func
from tfc.frontends.python.context import current
from tfc.frontends.python.tracer import Tracer


def grown(x):
    """What the first five programs compute. Its trips depend on the data."""
    size = np.sum(x * x)
    while size < 10:
        size += np.sqrt(size)
    return size * x


TEXT = """
func @main(%x: f32[N]) -> (result: f32[N]) {
  %squares = tensor.mul %x, %x
  %start = tensor.reduce_sum %squares
  %limit = tensor.constant 10 : f32
  %size = scf.while (%now = %start) {
    %small = tensor.lt %now, %limit
    scf.condition %small
  } do {
    %root = tensor.sqrt %now
    %next = tensor.add %now, %root
    scf.yield %next
  }
  %result = tensor.mul %size, %x
  return %result
}
"""
TENSORFLOW = [
    graphs.placeholder("x", [-1]),
    graphs.const("axis", 0),
    graphs.const("limit", 10.0),
    graphs.node("squares", "Square", "x"),
    graphs.node("start", "Sum", "squares", "axis"),
    graphs.loop(
        "grow",
        "start",
        "limit",
        graphs.node("grow/root", "Sqrt", "grow/now"),
        graphs.node("grow/next", "AddV2", "grow/now", "grow/root"),
    ),
    graphs.node("result", "Mul", "grow/exit", "x"),
]
ONNX = """
grown (float[N] x) => (float[N] result) {
  limit = Constant <value = float {10}> ()
  start = ReduceSumSquare <keepdims = 0> (x)
  small = Less(start, limit)
  size = Loop("", small, start) <body = trip (int64 i, bool go, float now) => (bool again, float next) {
    root = Sqrt(now)
    next = Add(now, root)
    again = Less(next, limit)
  }>
  result = Mul(size, x)
}
"""


@tfc.jit
def traced(x):
    return tfc.while_loop(lambda size: size < 10, lambda size: size + np.sqrt(size), np.sum(x * x)) * x


@tfc.script
def scripted(x):
    size, result = np.float32(0), np.empty_like(x)
    for element in x:
        size += element * element
    while size < 10:
        size += np.sqrt(size)
    for i in range(len(x)):
        result[i] = size * x[i]
    return result


@tfc.script
def orbit(x):
    points = [x]
    for _ in range(len(x)):
        points.append(points[-1] * x + 1j)
    return np.stack(points).sum(axis=0).imag


WEIGHTS = np.random.default_rng(0).integers(-128, 128, (21, 19), np.int8)
QUANTISED = """
dense (float[N, 21] x) => (float[N, 19] result) {
  q = QuantizeLinear(x, scale, zero)
  left = DequantizeLinear(q, scale, zero)
  right = DequantizeLinear(weights, scale)
  result = MatMul(left, right)
}
"""


def dense(x):
    return np.clip(np.rint(x * 64), -100, 155) @ WEIGHTS / 64**2


@dataclass(frozen=True)
class Case:
    source: Any
    """A compiled function, or the contents of a file with the extension `suffix`."""
    suffix: str = ""
    meaning: Any = grown
    type: str = "f32[N]"
    x: Any = (0.5, -0.25, 1.0)
    is_smooth: bool = True


CASES = {
    "text": Case(TEXT, ".ir"),
    "tensorflow": Case("".join(TENSORFLOW), ".pbtxt"),
    "onnx": Case(onnx_models.model(ONNX), ".onnx"),
    "jit": Case(traced),
    "script": Case(scripted),
    "complex": Case(orbit, meaning=orbit.py_func, type="c64[N]", x=(0.5 - 0.25j, 1 + 0.125j, 0.75j)),
    "int8": Case(
        onnx_models.model(QUANTISED, scale=np.float32(1 / 64), zero=np.uint8(100), weights=WEIGHTS),
        ".onnx",
        dense,
        "f32[N,21]",
        np.random.default_rng(1).normal(size=(5, 21)),
        is_smooth=False,
    ),
}
SMOOTH = [name for name, case in CASES.items() if case.is_smooth]


class Subject:
    """A case as a file for the commands, as a module, and as a function for the transforms."""

    def __init__(self, name, folder):
        self.name, self.case = name, CASES[name]
        source, path = self.case.source, folder / f"{name}{self.case.suffix}"
        self.x = np.asarray(self.case.x, np.complex64 if self.case.type.startswith("c") else np.float32)
        self.direction = np.roll(self.x, 1)
        np.save(folder / f"{name}.npy", self.x)
        self.argument = f"x={folder / name}.npy"
        if callable(source):
            self.function, self.module = source, tfc.trace(source, {"x": self.case.type})
            self.words = [f"{__file__}:{source.__name__}", "--inputs", f"x={self.case.type}"]
        else:
            path.write_text(source) if isinstance(source, str) else onnx.save(source, path)
            self.function, self.module, self.words = self.inlined, tfc.load(path), [path]
        if self.case.is_smooth:
            self.words += ["--grad", "result"]

    def inlined(self, x):
        return Tracer(func.inline(current().builder, self.module.entry(), [x.value])[0])

    def command(self, name, *words):
        result = CliRunner().invoke(main, list(map(str, [name, *self.words, *words])))
        assert result.exit_code == 0, result.output
        return result.stdout

    def value(self, x):
        return self.case.meaning(x.astype(np.result_type(x, np.float64)))

    def tangent(self):
        step = np.float64(1e-6) * self.direction
        return (self.value(self.x + step) - self.value(self.x - step)) / 2e-6

    def assert_results(self, result, gradient=None):
        assert_close(result, self.value(self.x))
        if self.case.is_smooth:
            assert_close(np.sum(gradient * self.direction).real, self.tangent().sum())


def assert_close(found, wanted):
    assert np.shape(found) == np.shape(wanted)
    np.testing.assert_allclose(found, wanted, rtol=2e-5)


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    return {name: Subject(name, folder) for name in CASES}


@pytest.fixture(params=CASES)
def subject(request, subjects):
    return subjects[request.param]


def test_running_printing_and_pickling(subject, backend):
    text = str(subject.module)
    assert str(tfc.parse(text)) == text == str(pickle.loads(pickle.dumps(subject.module)))
    program = pickle.loads(pickle.dumps(tfc.compile(tfc.parse(text), backend)))
    for x in (subject.x, subject.x[:2]):
        assert_close(program(x), subject.value(x))


@pytest.mark.parametrize("subject", SMOOTH, indirect=True)
def test_derivatives(subject, backend):
    both = tfc.jvp(tfc.grad(subject.module), of=["result"])
    result, gradient, tangent = tfc.compile(tfc.parse(str(both)), backend)(subject.x, subject.direction)
    subject.assert_results(result, gradient)
    assert_close(tangent, subject.tangent())


def test_vmap(subject, backend):
    lanes = np.stack([subject.x, subject.x * 4, subject.x * 1.5])
    mapped = tfc.trace(tfc.vmap(subject.function), {"x": subject.case.type.replace("[", "[L,")})
    assert_close(tfc.compile(tfc.parse(str(mapped)), backend)(lanes), [subject.value(x) for x in lanes])


def test_check(subject):
    findings = json.loads(subject.command("check", subject.argument, "--cpu", host_cpus()[0], "--json"))["findings"]
    assert {finding["verdict"] for finding in findings} == {"agrees"}
    assert any("gradient" in finding["subject"] for finding in findings) == subject.case.is_smooth


def test_show(subject, tmp_path):
    tables = json.loads(subject.command("show", "--json", "-o", tmp_path / "passes.html"))
    assert [row["name"] for row in tables["inputs"]] == ["x"]
    assert bool(tables["loops"]) == subject.case.is_smooth
    assert '"name":"own"' in (tmp_path / "passes.html").read_text(encoding="utf-8")


def test_profile(subject):
    kernels = json.loads(subject.command("profile", subject.argument, "--json"))["kernels"]
    assert any(kernel["runs"] for kernel in kernels)
    assert all(kernel["source"] for kernel in kernels)


CALL = """
{{
    float data[] = {{{data}}};
    tfc_tensor x = {{data, {{{shape}}}}}, results[2];
    {name}_context *context = {name}_create(2);
    if ({name}_main(context, &x, {results})) return 1;
    {prints}
    {name}_destroy(context);
}}
"""
PRINT = 'for (int i = 0; i < {count}; i++) {{ printf("%.9g ", ((float *)results[{at}].data)[i]); }} puts("");'


@c.each_machine
def test_c_library(subjects, machine, tmp_path):
    """One C program calls them all. Other machines take only the element types that have code of their own."""
    chosen = [subjects[name] for name in (CASES if machine is c.HOST else ["complex", "int8"])]
    calls = []
    for each in chosen:
        each.command("compile", *machine.options, "-o", tmp_path / f"{each.name}_case.o")
        floats = each.x.view(np.float32).ravel()
        counts = [each.value(each.x).size, floats.size][: 1 + each.case.is_smooth]
        calls.append(
            CALL.format(
                name=f"{each.name}_case",
                data=", ".join(map(repr, floats.tolist())),
                shape=", ".join(map(str, each.x.shape)),
                results=", ".join(f"&results[{at}]" for at in range(len(counts))),
                prints="\n".join(PRINT.format(count=count, at=at) for at, count in enumerate(counts)),
            )
        )
    headers = "".join(f'#include "{each.name}_case.h"\n' for each in chosen)
    source = f"#include <stdio.h>\n{headers}int main(void) {{{''.join(calls)} return 0; }}\n"
    printed = machine.run(tmp_path, source, *(f"{each.name}_case.o" for each in chosen))
    rows = (np.array(line.split(), np.float32) for line in printed.splitlines())
    for each in chosen:
        result = next(rows).reshape(each.value(each.x).shape)
        each.assert_results(result, next(rows).view(each.x.dtype) if each.case.is_smooth else None)


def test_check_follows_a_gradient_through_a_models_weights():
    model, cpu = c.EXAMPLE.parent / "onnx" / "settle.onnx", host_cpus()[0]
    result = CliRunner().invoke(main, ["check", str(model), "--grad", "loss", "--wrt", "read.bias", "--cpu", cpu])
    assert result.exit_code == 0, result.output
    assert re.search("the gradient for .* agrees", result.stdout)


def test_a_scripted_function_takes_its_source_to_where_there_is_none(monkeypatch):
    text = "def half(x):\n    return x / 2\n\ndef halve(x):\n    return half(x) if x > 1 else x\n"
    names = {"__name__": "__main__"}
    exec(compile(text, "<cell>", "exec"), names)
    with monkeypatch.context() as notebook:
        notebook.setitem(linecache.cache, "<cell>", (len(text), None, text.splitlines(True), "<cell>"))
        sent = cloudpickle.dumps(tfc.script(names["halve"], backend="numpy"))
    assert [pickle.loads(sent)(x) for x in (1.0, 3.0)] == [1.0, 1.5]


def test_check_follows_a_gradient_that_captures_a_complex_list():
    text = """
    func @main(%z: c128[N], %x: f64) -> (slope: f64) {
      %items = list.unstack %z
      %y, %slope = ad.grad (%a = %x) {
        %item = list.get %items {index = 1}
        %number = tensor.complex %a, %a
        %product = tensor.mul %item, %number
        %size = tensor.abs %product
        ad.yield %size
      }
      return %slope
    }"""
    result = CliRunner().invoke(main, ["check", "-", "--cpu", host_cpus()[0], "--json"], input=text)
    assert result.exit_code == 0, result.output
    verdicts = [row["verdict"] for row in json.loads(result.stdout)["findings"] if "gradient" in row["subject"]]
    assert verdicts == ["agrees"]
