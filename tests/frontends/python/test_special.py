"""`tfc.special`, against mpmath and SciPy."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from support.special import ROWS, worst_errors

import tfc

UFUNCS = [name for name in tfc.special.__all__ if isinstance(getattr(scipy.special, name), np.ufunc)]
EDGES = np.array([-np.inf, -40.5, -2, -1, -0.5, -0.0, 0, 1e-30, 0.3, 0.5, 1, 2, 11, 1e30, np.inf, np.nan])
TABLE = np.array([[1.0, -np.inf, 700], [-3, 0.5, 2], [-np.inf, -np.inf, -np.inf]])
SLOPES = {
    "gammaln": [-2.3, 0.01, 1, 4.5, 300],
    "digamma": [-2.3, 0.01, 1, 4.5, 300],
    "erfinv": [-0.99, 0, 0.4],
    "ndtri": [0.001, 0.5, 0.9],
    "log_ndtr": [-30, -1, 0, 2, 9],
    "log_expit": [-30, 0, 4],
    "i0e": [-20, -0.3, 2, 50],
    "i1e": [-20, -0.3, 1e-5, 2, 50],
}


def test_errors_stay_within_the_documented_bounds():
    assert not {row: error for row, error in worst_errors(25).items() if not error <= ROWS[row][-1]}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", UFUNCS)
def test_edges_are_those_of_scipy_whose_ufuncs_trace(name, dtype):
    theirs = getattr(scipy.special, name)
    points = EDGES[(EDGES > 0) | np.isnan(EDGES)] if name == "betaln" else EDGES
    points = points[1:] if name == "gammaln" else points  # At -inf SciPy gives -inf, and C gives inf.
    operands = [grid.astype(dtype) for grid in np.meshgrid(*[points] * theirs.nin)]
    found, wanted = getattr(tfc.special, name)(*operands), theirs(*operands)
    np.testing.assert_array_equal(tfc.jit(theirs, backend="numpy")(*operands), found, strict=True)
    if name == "betaln":  # SciPy gives NaN for some of the limits.
        found, wanted = found[:-3, :-3], wanted[:-3, :-3]
    np.testing.assert_allclose(found, wanted, 100 * np.finfo(dtype).eps, np.finfo(dtype).tiny, strict=True)


@pytest.mark.parametrize("name", SLOPES)
def test_first_and_second_derivatives(name):
    truth, points = next(row[0] for key, row in ROWS.items() if key[0] == name), np.array(SLOPES[name], float)
    slope = tfc.grad(getattr(tfc.special, name))
    found = tfc.vmap(lambda x: tfc.jvp(slope, (x,), (1.0,)))(points)
    with mp.workdps(50):
        wanted = [[float(mp.diff(truth, x, order, h=1e-12)) for x in points] for order in (1, 2)]
    np.testing.assert_allclose(found, wanted, 1e-9, 1e-20)


def test_derivatives_of_two_arguments():
    psi = scipy.special.digamma
    np.testing.assert_allclose(tfc.grad(tfc.special.betaln, (0, 1))(2.0, 30.0), psi([2, 30]) - psi(32))
    np.testing.assert_allclose(tfc.grad(tfc.special.xlog1py, (0, 1))(0.0, 1.0), [np.log(2), 0])
    assert tfc.grad(tfc.special.xlog1py, 1)(0.0, -1.0) == 0
    assert tfc.grad(tfc.special.i1e)(0.0) == 0.5


@pytest.mark.parametrize(
    "options",
    [{}, {"axis": 1, "keepdims": True}, {"axis": 0, "b": [1, 2, 0]}, {"axis": 1, "b": [-9, 1, 0], "return_sign": True}],
)
def test_logsumexp(options):
    wanted = scipy.special.logsumexp(TABLE[:2], **options)
    np.testing.assert_allclose(tfc.special.logsumexp(TABLE[:2], **options), wanted, strict=True)
    assert tfc.special.logsumexp(TABLE[2]) == -np.inf


def test_softmax_takes_the_whole_array_by_default():
    np.testing.assert_allclose(tfc.special.softmax(TABLE / 100), scipy.special.softmax(TABLE / 100))


def test_scipys_other_functions_compile_under_script_and_name_their_counterparts_under_jit():
    def total(x):
        return scipy.special.logsumexp(x) + scipy.special.gammaln(x[2])

    np.testing.assert_allclose(tfc.script(total, backend="numpy")(TABLE[1]), total(TABLE[1]))
    with pytest.raises(tfc.TraceError, match=r"use tfc\.special\.logsumexp"):
        tfc.jit(total)(TABLE[1])
