"""The formulas for complex numbers, against NumPy's own and against the derivatives of holomorphic functions."""

import cmath

import numpy as np
import pytest
from support.gradients import build, lower

from tfc.check import Checker, Verdict
from tfc.check.inputs import complete_arguments
from tfc.dialects import ad, tensor
from tfc.dialects.core import DType, c64, c128
from tfc.lowering.complex.functions import FUNCTIONS

SPLIT = ("split-complex", "differentiate", "expand", "simplify")
UNARY = [*(op for op in FUNCTIONS if op.arity == 1), tensor.abs_, tensor.sign]
PARTS = [0.0, -0.0, 1e-9, 0.3, -0.7, 1.0, -1.0, 2.5, -4.0, 30.0]


def grid(parts, dtype):
    return np.array([complex(x, y) for x in parts for y in parts], dtype)


def assert_near(found, wanted, epsilons=8):
    """Within so many roundings of the number's magnitude, and the same where it is not finite."""
    assert found.dtype == wanted.dtype
    finite = np.isfinite(wanted)
    limits = np.finfo(wanted.dtype)
    error = np.abs(found[finite] - wanted[finite])
    wrong = ~(error <= epsilons * limits.eps * np.abs(wanted[finite]) + limits.tiny)
    assert not wrong.any(), (np.flatnonzero(finite)[wrong], found[finite][wrong], wanted[finite][wrong])
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(found[~finite]), part(wanted[~finite]), rtol=1e-6)


def split(body, *arguments):
    types = [f"{DType.of(x.dtype)}{list(x.shape) if x.ndim else ''}" for x in arguments]
    return lower(build(body, *types), SPLIT)(*arguments)


@pytest.mark.parametrize("op", UNARY, ids=str)
def test_functions_on_the_axes_and_both_sides_of_each_cut(op):
    for dtype in (np.complex64, np.complex128):
        z = grid([part for part in PARTS if part != 1e-9] if op is tensor.log1p else PARTS, dtype)
        with np.errstate(all="ignore"):
            assert_near(split(op, z)[0], op.evaluate(z))


def test_log1p_keeps_a_small_number():
    assert_near(split(tensor.log1p, np.array([1e-20 + 3e-20j]))[0], np.array([1e-20 + 3e-20j]))


@pytest.mark.parametrize("op", [tensor.abs_, tensor.sqrt, tensor.log, tensor.tanh], ids=str)
def test_no_square_overflows_or_vanishes(op):
    for z in (grid([1e-30, -3e-25, 2e30, -1e37], np.complex64), grid([1e-300, -3e-170, 2e160, -1e307], np.complex128)):
        assert_near(split(op, z)[0], op.evaluate(z))


def test_infinities():
    z = np.array([complex(np.inf, 0), complex(-np.inf, 1), complex(1, -np.inf), complex(np.nan, np.inf)])
    for op in (tensor.abs_, tensor.sqrt, tensor.log):
        assert_near(split(op, z)[0], op.evaluate(z))
    z = np.array([complex(np.inf, 0), complex(-np.inf, 1), 710 + 0.8j, 1e4])
    with np.errstate(all="ignore"):
        assert_near(split(tensor.exp, z)[0], np.exp(z))


def test_quotients_and_powers():
    z, w = grid(PARTS[:8], complex)[:, None], grid(PARTS[:8], complex)
    with np.errstate(all="ignore"):
        assert_near(split(tensor.div, z, w)[0], z / w)
        assert_near(split(tensor.div, z * 1e300, w * 1e300)[0], (z * 1e300) / (w * 1e300))
        assert_near(split(tensor.pow_, z, w)[0], z**w, 200)
    assert split(lambda z: tensor.pow_(z, -3), np.array(2j))[0] == 0.125j


@pytest.mark.parametrize("op", [op for op in FUNCTIONS if op.arity == 1], ids=str)
def test_first_and_second_derivatives_are_the_holomorphic_ones(op):
    on_cut = {tensor.sqrt: [0, -0.5], tensor.log: [0, -0.5], tensor.acosh: [0, 0.5, -0.5]}.get(op, [])
    z = np.array([w for w in (0, 0.5, -0.5, 0.5j, -0.5j, 1.5 + 2j, -3 - 0.25j, 0.5 + 0.5j) if w not in on_cut])

    def slope(w):
        return ad.grad([w], lambda v: [op(v)])[1]

    first, second = split(lambda w: ad.grad([w], lambda v: [slope(v)]), z)
    # Cauchy's formula, on a small circle.
    turns = np.exp(2j * np.pi * np.arange(16) / 16)
    around = op.evaluate(z[:, None] + 0.03 * turns)
    np.testing.assert_allclose(first, (around / turns).mean(1) / 0.03, atol=1e-12)
    np.testing.assert_allclose(second, 2 * (around / turns**2).mean(1) / 0.03**2, atol=1e-10)


def test_gradients_of_real_results_are_conjugated():
    z = np.array([3 + 4j, 0])
    np.testing.assert_allclose(split(lambda z: ad.grad([z], lambda w: [tensor.abs_(w)]), z)[1], [0.6 - 0.8j, 0])
    assert split(lambda z: ad.grad([z], lambda w: [tensor.imag(w)]), z)[1].tolist() == [-1j, -1j]


def test_a_custom_rule_sees_cotangents_in_the_same_convention():
    def body(z):
        def inner(w):
            (square,) = ad.custom([w * w], [w], lambda cotangent: [cotangent * 2 * w])
            return [tensor.sin(square)]

        return ad.grad([z], inner)[1]

    z = 0.3 + 0.8j
    assert split(body, np.array(z))[0] == pytest.approx(cmath.cos(z * z) * 2 * z)


def test_products_into_repeated_places():
    z, factors, at = np.array([1j, 2, 3]), np.array([1j, 2 + 1j, 1j]), np.array([0, 2, 0])
    assert split(lambda *xs: tensor.scatter(*xs, combine="mul"), z, factors, at)[0].tolist() == [-1j, 2, 6 + 3j]
    scaled = split(lambda z, w: tensor.update(z, w, starts=[1], combine="mul"), z, factors[:2])
    assert scaled[0].tolist() == [1j, 2j, 6 + 3j]


def test_check_takes_complex_programs():
    def body(a, z):
        def loss(w):
            mixed = a @ tensor.cast(w * w, dtype=c128)
            return [tensor.abs_(tensor.cast(tensor.sqrt(mixed) / mixed, dtype=c64))]

        return [*ad.grad([z], loss), a * a - a]

    module = build(body, "c128[N,N]", "c64[N]")
    findings = list(Checker(module, cpus=["native"]).findings(complete_arguments(module, "main", {})))
    assert [str(each) for each in findings if each.verdict is not Verdict.AGREES] == []
    assert sum("the gradient for" in each.subject for each in findings) == 2
