"""Traced NumPy against NumPy itself, for values, shapes and element types."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from support import numpy_list
from support.tracing import assert_same, counted

import tfc
from tfc.frontends.python.numpy import ufuncs

TABLE = Path(__file__).with_name("expressions.txt").read_text(encoding="utf-8")
LINES = {f"line{at}": line for at, line in enumerate(TABLE.splitlines(), 1) if line and not line.startswith("#")}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


def variables(rows, columns):
    random = np.random.default_rng(rows)
    return {
        "x": random.normal(size=(rows, columns)).astype(np.float32),
        "t": random.normal(size=(2, rows, columns)),
        "v": random.normal(size=columns),
        "w": random.normal(size=rows).astype(np.float32),
        "a": random.normal(size=(columns, columns)) + 9 * np.eye(columns),
        "i": random.integers(-3, 3, (rows, columns), np.int32),
        "u": random.integers(0, 255, (rows, columns), np.uint8),
        "b": random.random((rows, columns)) < 0.5,
        "s": 1.5,
        "k": 2,
        "z": (random.normal(size=(rows, columns)) + 1j * random.normal(size=(rows, columns))).astype(np.complex64),
        "c": 0.5 - 2j,
    }


class Plain:
    """What tfc's array makers stand for."""

    def __getattr__(self, name):
        return getattr(np, name)


def check(line, backend, shapes):
    code = compile(line.removeprefix("! "), "<expression>", "eval")
    function = counted(lambda given: eval(code, {"np": np, "math": math, "tfc": tfc, **given}))
    jitted = tfc.jit(function, backend=backend)
    for shape in shapes:
        given = variables(*shape)
        assert_same(jitted(given), eval(code, {"np": np, "math": math, "tfc": Plain(), **given}))
    return function.calls


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_an_expression_with_fixed_and_then_symbolic_sizes(line):
    traces = check(line, "numpy", [(3, 4), (5, 6), (4, 7)])
    assert (traces > 2) == line.startswith("!")


@pytest.mark.parametrize(
    "line", [line for line in LINES.values() if line.startswith(("x[b]", "z * c", "t[0", "np.linalg.solve"))]
)
def test_an_expression_in_native_code(line):
    check(line, "llvm", [(3, 4), (5, 6)])


def test_the_documented_list_is_current():
    page = numpy_list.PAGE.read_text(encoding="utf-8")
    assert page == numpy_list.current_page(), "run: python tests/support/numpy_list.py"


def samples(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 0.1, 1, -1, 0.5, -2.5, 3, 8, 1000, np.inf, -np.inf, np.nan], dtype)
    return np.array([1, 2, 3, 7, 70, -1, -5, 0]).astype(dtype)


UFUNCS = [getattr(np, name) for name in ufuncs.ELEMENTWISE | ufuncs.COMPARISONS | ufuncs.LOGIC]
DTYPES = list(map(np.dtype, ["?", "u1", "i4", "f2", "f4", "f8"]))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_on_every_kind_of_number(ufunc):
    mixed = [(DTYPES[1], DTYPES[2]), (DTYPES[2], DTYPES[4])] if ufunc.nin == 2 else []
    accepted, expected = [], []
    for dtypes in [*((dtype,) * ufunc.nin for dtype in DTYPES), *mixed]:
        operands = list(np.ix_(*map(np.arange, (len(samples(dtype)) for dtype in dtypes))))
        operands = [samples(dtype)[index] for dtype, index in zip(dtypes, operands)]
        if dtypes[-1].kind != "f" and ufunc.__name__ in "floor_divide remainder fmod divmod reciprocal power":
            operands[-1] = operands[-1][..., :5]  # These fail for 0, or for a negative exponent.
        try:
            expected.append(ufunc(*operands))
            accepted.append(operands)
        except TypeError:
            with pytest.raises(tfc.TraceError, match="does not take"):
                tfc.trace(lambda *xs: ufunc(*xs), operands)
    assert_same(tfc.jit(lambda cases: list(itertools.starmap(ufunc, cases)), backend="numpy")(accepted), expected)


def test_logarithms_are_exact_at_the_powers_of_their_base():
    exponents = np.arange(-20.0, 21)
    found = tfc.jit(lambda e: (np.log2(2**e), np.log10(10**e)), backend="numpy")(exponents)
    np.testing.assert_array_equal(found, [exponents, exponents])


INDICES = [
    1,
    (-1, 2),
    np.s_[1:, ::-2],
    np.s_[..., None, 0],
    [0, 2, 0],
    np.s_[:, [1, 1, -1]],
    np.s_[[0, 1, 0], :, [2, 2, 2]],
    np.s_[1:, [[0], [1]], [0, 3]],
    np.s_[0, ::2, [1, 3]],
    np.array([True, False, True]),
]


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_at_updates_a_copy(index):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 4, 5))
    values = random.normal(size=x[index].shape)
    ufuncs = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide, "max": np.maximum}
    expected = {name: x.copy() for name in ["set", *ufuncs]}
    expected["set"][index] = values
    for name, ufunc in ufuncs.items():
        ufunc.at(expected[name], index, values)

    def updates(x, values):
        return {name: getattr(x.at[index], name)(values) for name in expected}

    assert_same(tfc.jit(updates, backend="numpy")(x, values), expected)


def test_at_takes_traced_indices_and_masks(backend):
    def update(x, i):
        return x.at[i].set(7).at[x < 1].set(-1).at[x > 2].add(0.5).at[:i].min(0).at[i - 9].get(), x.at[x < 2].add(1)

    x = np.arange(9, dtype=np.float32)
    assert_same(tfc.jit(update, backend=backend)(x, 3), (np.float32(7.5), x + (x < 2)))


def test_augmented_assignment_keeps_an_arrays_type_and_leaves_the_argument():
    def accumulate(x):
        x += np.ones(2)
        return x

    x = np.zeros(2, np.float32)
    assert_same(tfc.jit(accumulate, backend="numpy")(x), np.ones(2, np.float32))
    assert not x.any()


@pytest.mark.parametrize(("function", "message"), [(np.linalg.inv, "singular"), (np.linalg.cholesky, "not positive")])
def test_a_matrix_with_no_factorisation_is_an_error(function, message):
    with pytest.raises(tfc.RunError, match=message):
        tfc.jit(lambda a: function(a), backend="numpy")(np.ones((2, 2)))
