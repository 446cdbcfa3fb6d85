import array
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import tfc

AFFINE = """
func @main(%x "in/x:0": f32[N], %w: f32[N], %bias: f32) -> (y: f32[N], total: f32) {
  %product = tensor.mul %x, %w loc("layer/mul")
  %y = tensor.add %product, %bias
  %total = tensor.reduce_sum %y
  return %y, %total
}
"""
COUNTER = """
variable @count : i64 = 5
variable @"tfc.random" : u64[2] = 0
func @main(%step: i64) -> (count: i64, random: u64[2]) {
  %random = func.read {variable = "tfc.random"} : u64[2]
  %before = func.read {variable = "count"} : i64
  %count = tensor.add %before, %step
  func.write %count {variable = "count"}
  return %count, %random
}
"""


@cache
def identity(type):
    return tfc.compile(tfc.parse(f"func @main(%x: {type}) -> {type} {{ return %x }}"), "numpy")


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


class TestArguments:
    @pytest.mark.parametrize(
        "given",
        [
            [1, 2],
            (1.0, 2),
            np.array([1.0, 2.0]),
            np.array([1, 2], np.uint64),
            np.array([1, 2], ">f4"),
            np.array([2, 0, 1], np.float32)[::-2],
            np.frombuffer(b"\0" + np.array([1, 2], np.float32).tobytes(), np.float32, offset=1),
            array.array("f", [1, 2]),
            b"\1\2",
            OnlyDLPack(np.array([1, 2], np.float32)),
        ],
        ids=lambda given: type(given).__name__,
    )
    def test_any_array_is_taken(self, given, backend):
        y, total = tfc.compile(tfc.parse(AFFINE), backend)(given, [10, 100], 0.5)
        np.testing.assert_array_equal(y, np.float32([10.5, 200.5]), strict=True)
        assert total == 211

    @pytest.mark.parametrize(
        ("type", "given"), [("u8[N]", [0, 255]), ("i32[N]", []), ("bool", True), ("bool", 1), ("u64", 2**64 - 1)]
    )
    def test_what_fits_converts(self, type, given):
        assert identity(type)(given).tolist() == given

    @pytest.mark.parametrize(
        ("type", "given", "found"),
        [
            ("i32", 1.0, "floats"),
            ("u8[N]", [1, -1], "-1, which does not fit"),
            ("i64", 2**63, "does not fit"),
            ("i64", 2**70, "do not fit"),
            ("f16", 100_000, "does not fit"),
            ("bool", 2, "does not fit"),
            ("f32", True, "bools"),
            ("f32", 1j, "complex"),
            ("f32", "1", "text"),
            ("f32", None, "None, not numbers"),
            ("f32[N]", 1.0, "a scalar"),
            ("f32[N,M]", [[1], [1, 2]], "not an array"),
            ("f32[N,N]", [[1, 2]], r"N is 1 .* \[1, 2\]"),
            ("f32[3]", [1, 2], r"\[2\]"),
        ],
    )
    def test_anything_else_is_refused_by_name(self, type, given, found):
        with pytest.raises(tfc.ArgumentError, match=f"'x' must be .*{found}"):
            identity(type)(given)

    def test_results_never_alias_arguments(self):
        x = np.ones(2, np.float32)
        assert not np.shares_memory(identity("f32[N]")(x), x)

    def test_names(self):
        program = tfc.compile(tfc.parse(AFFINE), "numpy")
        assert list(inspect.signature(program).parameters) == ["in_x_0", "w", "bias"]
        assert program(bias=1, w=[2], in_x_0=[3])[1] == program(**{"in/x:0": [3]}, w=[2], bias=1)[1] == 7
        assert repr(program) == "<tfc.Program @main(in/x:0: f32[N], w: f32[N], bias: f32) -> (y: f32[N], total: f32)>"

    @pytest.mark.parametrize(
        ("arguments", "named", "message"),
        [
            ([1], {}, "'w', 'bias' are missing"),
            ([1, 2, 3, 4], {}, "given 4 arguments"),
            ([1, 2], {"w": 2}, "'w' twice"),
            ([1, 2], {"biass": 2}, "did you mean 'bias'"),
        ],
    )
    def test_calls_that_do_not_bind(self, arguments, named, message):
        with pytest.raises(tfc.ArgumentError, match=message):
            tfc.compile(tfc.parse(AFFINE), "numpy")(*arguments, **named)


class TestState:
    def test_variables_are_read_set_and_saved(self, backend):
        module = tfc.parse(COUNTER)
        program = tfc.compile(module, backend)
        program(2)
        program.variables["count"][...] = 0
        assert dict(program.variables) == {"count": 7}
        program.variables["count"] = 20
        assert tfc.compile(tfc.parse(str(program.to_module())), "numpy")(1)[0] == 21
        assert module.variables["count"] == 5
        with pytest.raises(tfc.ArgumentError, match="the variable 'count' must be i64"):
            program.variables["count"] = [1, 2]

    def test_a_pickle_has_the_state_and_goes_its_own_way(self, backend):
        program = tfc.compile(tfc.parse(COUNTER), backend, seed=-1)
        program(2)
        count, random = pickle.loads(pickle.dumps(program))(1)
        assert (count, random.tolist()) == (8, [2**64 - 1, 0])
        assert program.variables["count"] == 7

    def test_threads_lose_no_update(self, backend):
        program = tfc.compile(tfc.parse(COUNTER), backend)
        with ThreadPoolExecutor(4) as pool:
            counts = [int(count) for count, _ in pool.map(program, [1] * 200)]
        assert sorted(counts) == list(range(6, 206))


class TestLoad:
    @pytest.fixture
    def path(self, tmp_path):
        (tmp_path / "AFFINE.IR").write_text(AFFINE, encoding="utf-8-sig", newline="\r\n")
        return tmp_path / "AFFINE.IR"

    def described(self, module):
        return repr(module).removeprefix("<tfc.Module @main").removesuffix(">")

    def test_inputs_come_first_and_their_types_spread(self, path):
        module = tfc.load(str(path), inputs={"w": "f32[3]"}, outputs=["y"])
        assert self.described(module) == "(w: f32[3], in/x:0: f32[3], bias: f32) -> (y: f32[3])"

    def test_constants_are_frozen(self, path):
        w = np.float32([2, 3])
        module = tfc.load(path, constants={"w": w, "bias": 1}, outputs="total")
        w[:] = 0
        assert self.described(module) == "(in/x:0: f32[2]) -> (total: f32)"
        assert tfc.compile(module, "numpy")([1, 10]) == 34

    def test_inner_values_are_fed_and_returned(self, path):
        assert tfc.compile(tfc.load(path, inputs=["layer/mul"], outputs=["total"]), "numpy")([1, 2], 10) == 23
        assert tfc.compile(tfc.load(path, outputs=["product"]), "numpy")([2], [3], 0) == 6

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"outputs": ["totl"]}, "did you mean 'total'"),
            ({"inputs": {"w": "f64[?]"}}, r"is f32\[N\], but it is given as f64"),
            ({"inputs": {"w": "f32[2]"}, "constants": {"in/x:0": [1]}}, "needs the size 1"),
            ({"inputs": ["w"], "constants": {"w": [1]}}, "both"),
            ({"init": ["init"]}, "only to TensorFlow"),
            ({"outputs": [1]}, "list of names"),
        ],
    )
    def test_options_that_do_not_fit(self, path, options, message):
        with pytest.raises(tfc.Error, match=message):
            tfc.load(path, **options)

    def test_files_that_cannot_be_read(self, path):
        with pytest.raises(tfc.LoadError, match=r"no such file; did you mean 'AFFINE\.IR'"):
            tfc.load(path.with_name("AFINE.IR"))
        path.write_text(AFFINE, encoding="utf-16")
        with pytest.raises(tfc.ParseError, match="must be UTF-8"):
            tfc.load(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"backend": "nunpy"}, "did you mean 'numpy'"), ({"entry": "mian"}, "'main'"), ({"threads": -1}, "threads")],
)
def test_compile_options_that_do_not_fit(options, message):
    with pytest.raises(tfc.CompileError, match=message):
        tfc.compile(tfc.parse(AFFINE), **options)


def test_text_is_not_a_module():
    with pytest.raises(tfc.ArgumentError, match="takes a module"):
        tfc.compile(AFFINE)


def test_grad_adds_results_and_leaves_the_module():
    module = tfc.parse(AFFINE)
    *_, d_w, d_bias = tfc.compile(tfc.grad(module, of="total", wrt=["w", "bias"]), "numpy")([1, 2], [3, 4], 5)
    assert (d_w.tolist(), d_bias) == ([1, 2], 2)
    assert module.entry().result_names == ("y", "total")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tfc.load(AFFINE), "tfc.parse reads text IR"),
        (lambda: tfc.load("model.pb", inputs={"x": np.float32}), "maps names to types as text"),
        (lambda: tfc.load("model.pb", checkpoint=3), "`checkpoint` is a path; found an int"),
        (lambda: tfc.load(None), "takes a path or an onnx.ModelProto; found None"),
        (lambda: tfc.grad(tfc.parse(AFFINE), argnums=0), "a module takes of, wrt, remat, entry; found 'argnums'"),
        (lambda: tfc.grad(np.sum, wrt="x"), "a function takes argnums, has_aux, holomorphic, remat; found 'wrt'"),
    ],
)
def test_a_misused_option_says_what_it_takes(mistake, message):
    with pytest.raises(tfc.Error, match=message):
        mistake()


def test_every_public_name_has_a_docstring():
    assert [name for name in tfc.__all__ if not getattr(tfc, name).__doc__] == []
