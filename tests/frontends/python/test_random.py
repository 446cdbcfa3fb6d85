"""`tfc.random`, against JAX's recorded numbers and SciPy's distributions."""

import json

import numpy as np
import pytest
from scipy import special, stats
from support.fits import assert_fits
from support.random_calls import CALLS, CHANCES, RECORD

import tfc
from tfc import random

KEY = np.array([0, 42], np.uint32)
COUNT = (20_000,)
TOLERANCES = {"float64": 1e-13, "float32": 1e-6, "float16": 2e-3, "bfloat16": 1e-2}
WEIGHTED = stats.rv_discrete(values=(range(5), CHANCES))

FITS = {
    "uniform": (lambda k: random.uniform(k, COUNT, np.float32, -1, 3), stats.uniform(-1, 4)),
    "normal": (lambda k: random.normal(k, COUNT), stats.norm()),
    "normal f32": (lambda k: random.normal(k, COUNT, np.float32), stats.norm()),
    "exponential": (lambda k: random.exponential(k, COUNT), stats.expon()),
    "bernoulli": (lambda k: random.bernoulli(k, 0.3, COUNT) * 1, stats.bernoulli(0.3)),
    "randint": (lambda k: random.randint(k, COUNT, -3, 9), stats.randint(-3, 9)),
    "categorical": (lambda k: random.categorical(k, np.log(CHANCES + 1e-300), shape=COUNT), WEIGHTED),
    "choice": (lambda k: random.choice(k, 5, COUNT, p=CHANCES), WEIGHTED),
    "permutation": (
        lambda k: tfc.vmap(lambda own: random.permutation(own, 5)[2])(random.split(k, 2000)),
        stats.randint(0, 5),
    ),
    **{f"gamma {a}": (lambda k, a=a: random.gamma(k, a, COUNT), stats.gamma(a)) for a in (0.05, 0.9, 1, 7.5, 1e9)},
    **{f"poisson {m}": (lambda k, m=m: random.poisson(k, m, COUNT), stats.poisson(m)) for m in (0.3, 9.9, 10, 80, 1e6)},
}


def assert_is_recorded(results):
    recorded = json.loads(RECORD.read_text(encoding="utf-8"))
    for name, result in results.items():
        found, (dtype, wanted) = np.asarray(result), recorded[name]
        assert (str(found.dtype), found.shape) == (dtype, np.shape(wanted)), name
        if dtype in TOLERANCES:
            np.testing.assert_allclose(found.astype(float), wanted, TOLERANCES[dtype], err_msg=name)
        else:
            assert found.tolist() == wanted, name


def test_the_numbers_are_those_of_jax_outside_jit():
    assert_is_recorded({name: call(random, random.key(42)) for name, call in CALLS.items()})


def test_the_numbers_are_those_of_jax_in_native_code():
    names = ["split shape", "fold_in", "bits uint8", "uniform scalar", "normal float32", "normal tails", "randint"]
    assert_is_recorded(tfc.jit(lambda key: {name: CALLS[name](random, key) for name in names})(KEY))


@pytest.mark.parametrize("name", FITS)
def test_each_distribution_fits(name):
    draw, distribution = FITS[name]
    assert_fits(draw(KEY), distribution)


def test_lanes_draw_what_a_loop_would_at_any_size():
    def draw(key, a):
        return random.gamma(key, a), random.poisson(key, a), random.uniform(key, a.shape)

    program = tfc.jit(tfc.vmap(draw), inputs=["u32[N,2]", "f64[N,M]"])
    keys, shapes = random.split(KEY, 3), np.array([[0.5, 30], [2, 11], [400, 0.1]])
    for found, wanted in zip(program(keys, shapes), zip(*map(draw, keys, shapes))):
        np.testing.assert_allclose(found, wanted, 1e-12)
    assert program(keys[:0], shapes[:0])[0].shape == (0, 2)


def test_a_scripted_loop_splits_its_key():
    def walk(key, steps):
        position = 0.0
        for _ in range(steps):
            key, own = random.split(key)
            position += random.normal(own)
        return position

    np.testing.assert_allclose(tfc.script(walk)(KEY, 4), walk(KEY, 4), 1e-13)


def test_a_gamma_variate_keeps_its_quantile_as_its_shape_moves():
    shapes = np.repeat([0.01, 0.4, 3, 200, 2e5], 4)
    x, slopes = tfc.jvp(lambda a: random.gamma(KEY, a), (shapes,), (np.ones(20),))
    moved = [special.gammaincinv(shapes * (1 + step), special.gammainc(shapes, x)) for step in (1e-6, -1e-6)]
    np.testing.assert_allclose(slopes, (moved[0] - moved[1]) / (2e-6 * shapes), 1e-6)
    np.testing.assert_allclose(tfc.grad(lambda a: random.gamma(KEY, a).sum())(shapes), slopes, 1e-9)


def test_bounds_have_gradients():
    np.testing.assert_allclose(tfc.grad(lambda top: random.uniform(KEY, maxval=top))(3.0), random.uniform(KEY))


def test_parameters_out_of_range_end():
    odd = np.array([0, -1, np.nan, np.inf])
    np.testing.assert_array_equal(random.gamma(KEY, odd), [0, np.nan, np.nan, np.inf])
    np.testing.assert_array_equal(random.poisson(KEY, odd), [0, -1, -1, -1])


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: random.normal(7), "key.seed. makes one"),
        (lambda: random.normal(random.split(KEY)), "use tfc.vmap"),
        (lambda: random.key(1.5), "must be one integer"),
        (lambda: random.uniform(KEY, (2,), int), "must be a float type"),
        (lambda: random.uniform(KEY, (2,), 0.5), "must be an element type"),
        (lambda: random.normal(KEY, (-1,)), "negative"),
        (lambda: random.gamma(KEY, np.ones(3), (2,)), "does not broadcast"),
        (lambda: random.choice(KEY, 3, (4,), replace=False), "cannot draw 4 of 3"),
        (lambda: random.choice(KEY, 0), "nothing to choose"),
        (lambda: random.choice(KEY, 2, p=np.array([2, -1.0])), "a chance is negative"),
        (lambda: random.choice(KEY, 2, p=CHANCES), "one chance for each"),
    ],
)
def test_bad_arguments_are_named(call, complaint):
    with pytest.raises(tfc.Error, match=complaint):
        call()
