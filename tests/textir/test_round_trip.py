import pickle

import numpy as np
import pytest
from support.irfiles import PROGRAMS

import tfc
from tfc.dialects import func, scf, tensor
from tfc.dialects.core import DTYPES, REGISTRY, UNKNOWN, Builder, Location, Module, TensorType, attributes, f32, i64
from tfc.dialects.core.types import float_limits
from tfc.driver import pipeline

ODD_NAMES = ["a/b:0", "a_b_0", "", "0", 'quote"\\', "new\nline", "é\u2028", "// x", "func", "\ud800"]


def round_trip(module):
    text = str(module)
    again = tfc.parse(text)
    assert str(again) == text
    return again


def constants(arrays):
    builder = Builder(fold=False)
    results = [builder.constant(array) for array in arrays]
    return Module({"main": builder.finish("main", [], [f"c{at}" for at in range(len(results))], results)})


def contents(arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_constants_keep_every_bit(dtype):
    random = np.random.default_rng(0)
    bits = random.integers(0, 2 if dtype.numpy.kind == "b" else 256, 640 * dtype.bytes, np.uint8).view(dtype.numpy)
    arrays = [bits, bits.reshape(32, 20).T, *bits.reshape(-1, 2, 8), bits[:1].reshape(()), bits[:0].reshape(3, 0, 2)]
    if dtype.is_float:
        limits = float_limits(dtype.numpy)
        special = np.array([np.inf, np.nan, 0, limits.max, limits.smallest_subnormal], dtype.numpy)
        payloads = (special[:2].view(f"u{dtype.bytes}") + 1).view(dtype.numpy)
        arrays += [special, -special, payloads]
    results = round_trip(constants(arrays)).entry().body.results
    assert contents(value.constant for value in results) == contents(arrays)


def test_an_f32_whose_shortest_digits_round_twice():
    array = np.array([0x15AE43FD, 0x15AE43FE], np.uint32).view(np.float32)
    assert round_trip(constants([array])).entry().body.results[0].constant.tobytes() == array.tobytes()


def test_a_large_constant_is_stored_once_at_the_end():
    weights = np.arange(1000, dtype=np.float32)
    lines = str(round_trip(constants([weights, weights]))).splitlines()
    assert [line for line in lines if len(line) > 120] == lines[-1:]


def test_any_name_survives():
    builder = Builder()
    results, variables = [], {name: np.full(40, at, np.float32) for at, name in enumerate(ODD_NAMES)}
    for name, value in [(name, builder.argument(TensorType(f32), name)) for name in ODD_NAMES]:
        builder.location = Location(node=name)
        results.append(value + func.read(builder, name, variables[name]))
    module = Module({"odd name": builder.finish("odd name", ODD_NAMES, ODD_NAMES, results)}, variables)
    again = pickle.loads(pickle.dumps(round_trip(module)))
    function = again.functions["odd name"]
    assert list(function.argument_names) == list(function.result_names) == list(again.variables) == ODD_NAMES
    assert [value.location.node for value in function.body.results] == ODD_NAMES
    assert contents(again.variables.values()) == contents(variables.values())


def test_nameless_sizes_are_spelt_by_their_values():
    builder = Builder()
    x, n = builder.argument(TensorType(f32, (UNKNOWN,))), builder.argument(TensorType(i64))
    (grown,) = scf.for_(builder.size(0), n, [x], lambda at, v: [tensor.concat(v, x, axis=0)])
    size = grown.shape[0] * tensor.arange(builder, n).shape[0] - 2 * x.shape[0] + 1
    module = Module({"main": builder.finish("main", ["x", "n"], ["size"], [builder.size(size)])})
    assert "{value = %n*dim(%1, 0) - 2*dim(%x, 0) + 1}" in str(module)
    assert tfc.compile(round_trip(module), "numpy")([1, 2], 3) == 3 * 8 - 4 + 1


def test_an_op_that_a_pass_shows_to_fail_still_parses():
    module = tfc.parse("""
        func @main(%x: f32[6]) -> f32[4] {
          %y = call @cut(%x)
          return %y
        }
        func @cut(%x: f32[N]) -> f32[4] {
          %y = tensor.reshape %x : f32[4]
          return %y
        }""")
    program = tfc.compile(round_trip(pipeline.run_passes(module, ["inline"])), "numpy")
    with pytest.raises(tfc.RunError, match="cannot reshape 6 elements into 4"):
        program(np.zeros(6))


def test_arrays_and_functions_are_attributes_only_where_the_text_has_a_form_for_them():
    special = (attributes.ARRAY.normalise, attributes.FUNCTION.normalise)
    users = [name for name, op in REGISTRY.items() for kind in op.attributes.values() if kind.normalise in special]
    assert sorted(users) == ["func.call", "tensor.constant"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.replace("\n", " // do { not\n"),
        lambda text: text.replace(" {\n", "\n{\n").replace("} do", "}\ndo").replace("} else", "}\nelse"),
        lambda text: text.replace(": f64[N], ", ": f64[N],\n").replace("[0]", "[\n0,\n]"),
        str.rstrip,
    ],
)
def test_layout_changes_nothing(save):
    for text in (path.read_text(encoding="utf-8") for path in PROGRAMS if path.stem in ("newton", "while_in_branch")):
        assert str(tfc.parse(save(text))) == str(tfc.parse(text))


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("tensor.reduce_sum %x {axes = [-1]}", "tensor.reduce_sum %x {axes = [1]} : f32[N]"),
        ("tensor.reduce_sum %x", "tensor.reduce_sum %x {axes = [0, 1]} : f32"),
        ("tensor.cast %x : i8[?,?]", "tensor.cast %x {dtype = i8} : i8[N,?]"),
        ("tensor.dim %x {axis = -1}", "tensor.size {value = dim(%x, 1)} : i64"),
        ("tensor.iota {count = 2*(N + 1) - N}", "tensor.iota {count = N + 2} : i64[N + 2]"),
        ("tensor.constant True : bool[2]", "tensor.constant [true, true] : bool[2]"),
        ("tensor.constant [+1, -.5E1, -Inf] : f16[3]", "tensor.constant [1.0, -5.0, -inf] : f16[3]"),
        ("tensor.neg %x : f32[N,3]", "tensor.expect %0 {axis = 1, size = 3} : f32[N,3]"),
        ("tensor.neg %x : f32[N,M]", "tensor.neg %x : f32[N,?]"),
    ],
)
def test_short_forms(short, full):
    assert f"%y = {full}\n" in str(round_trip(tfc.parse(f"func @main(%x: f32[N,?]) {{ %y = {short} }}")))
