"""`np.random` and `random` under `tfc.script`."""

import random

import numpy as np
import pytest
from scipy import stats
from support.fits import assert_fits

import tfc

RNG = np.random.default_rng(0)
N = 20_000
FITS = [
    ("random", (), stats.uniform()),
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("lognormal", (0, 0.5), stats.lognorm(0.5)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (), stats.logistic()),
    ("gumbel", (), stats.gumbel_r()),
    ("exponential", (2,), stats.expon(0, 2)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("standard_cauchy", (), stats.cauchy()),
    ("triangular", (0, 1, 4), stats.triang(0.25, 0, 4)),
    ("beta", (0.5, 3), stats.beta(0.5, 3)),
    ("standard_t", (4,), stats.t(4)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("negative_binomial", (3, 0.2), stats.nbinom(3, 0.2)),
    *(("binomial", given, stats.binom(*given)) for given in [(7, 0.8), (21, 0.5), (10**6, 0.9)]),
    ("integers", (-3, 9), stats.randint(-3, 9)),
    ("choice", (7,), stats.randint(0, 7)),
]


def scripted(function, **options):
    return tfc.script(function, backend="numpy", **options)


def assert_distinct(numbers):
    assert len(np.unique(numbers)) == np.size(numbers)


def walk(n):
    steps, count = np.zeros(n), 0
    while count < n:
        if np.random.rand() < 0.5:
            steps[count] = RNG.normal()
            count += 1
    return steps


@pytest.mark.parametrize(("name", "parameters", "distribution"), FITS, ids=[row[0] for row in FITS])
def test_each_distribution_fits(name, parameters, distribution):
    assert_fits(scripted(lambda rng: getattr(rng, name)(*parameters, size=N))(RNG), distribution)


def test_scalar_draws_fit_far_into_the_tails_and_depend_on_the_seed_alone():
    program = tfc.script(walk, seed=3, threads=2)
    steps = program(1_000_000)
    assert_fits(steps[:100_000], stats.norm())
    assert_fits(abs(steps[abs(steps) > 3]), stats.truncnorm(3, np.inf))
    assert abs(np.mean(steps**2) - 1) < 0.005
    np.testing.assert_allclose(scripted(walk, seed=3)(20), steps[:20], 1e-13)
    assert_distinct([steps[:20], program(20), scripted(walk, seed=4)(20)])


def test_new_sizes_and_new_generators_give_new_numbers():
    @scripted
    def noise(x, rng):
        np.random.seed(0)
        return x + rng.random(len(x)) + np.random.default_rng(0).random() + np.random.RandomState(1).randn(1)

    assert_distinct([noise(np.zeros(n), np.random.default_rng(0))[0] for n in (1, 2, 3, 3, 1)])


def test_each_lane_and_trip_of_other_code_gets_its_own_numbers():
    draw = scripted(lambda x: x + np.random.rand())

    def nested(x):
        rows = np.zeros((2, 4, 3))
        for row in rows:
            row[0] = tfc.vmap(draw)(x)
            row[1] = tfc.vmap(lambda y: y + random.random())(x)
            row[2] = tfc.scan(lambda carry, y: (carry, draw(y)), 0, x)[1]
            row[3] = tfc.grad(lambda y: y @ np.random.rand(3))(x)
        return rows

    program = tfc.jit(tfc.vmap(scripted(nested)), backend="numpy")
    assert_distinct([program(np.zeros((2, 3))) for _ in range(2)])
    with pytest.raises(tfc.TraceError, match="same random numbers"):
        tfc.while_loop(lambda x: x < 3, draw, 0.0)


def test_a_gradient_sees_the_numbers_that_its_value_did():
    def total(scale):
        result = 0.0
        for _ in range(5):
            result += np.random.normal(0, scale) + RNG.exponential(scale, 2).sum()
        return result

    value, slope = tfc.jit(tfc.value_and_grad(tfc.script(total)))(2.0)
    np.testing.assert_allclose(value, 2 * slope)


def test_shuffles_and_samples_keep_their_items():
    @scripted
    def deal(x):
        cards = [1, 2, 3, 4, 5, 6, 7, 8]
        random.shuffle(cards)
        np.random.shuffle(x[1:])
        picks = RNG.choice(4, 3, replace=False, p=np.array([0.5, 0, 0.25, 0.25]))
        return cards, random.sample(range(9), 9), picks, random.choices([4, 5], [0, 2], k=3), RNG.permuted(x, axis=0)

    x = np.arange(20)
    results = deal(x)
    assert x[0] == 0 and x.tolist() != sorted(x) == [*range(20)]
    assert [sorted(each) for each in results] == [[*range(1, 9)], [*range(9)], [0, 2, 3], [5, 5, 5], [*range(20)]]


def test_the_standard_module_keeps_its_ranges():
    @scripted
    def draw(own):
        return [(own.randint(1, 3), random.randrange(9, 2, -3), random.choice((2.5, 4.0))) for _ in range(40)]

    assert [set(column) for column in zip(*draw(random.Random()))] == [{1, 2, 3}, {3, 6, 9}, {2.5, 4}]


def test_vectors_have_their_moments():
    cov, alpha = np.array([[2.0, 1], [1, 0.5]]), np.array([1, 2, 5.0])
    normal, shares = scripted(lambda: (RNG.multivariate_normal([1, 2], cov, N), RNG.dirichlet(alpha, N)))()
    np.testing.assert_allclose(np.cov(normal.T), cov, 0.05)
    np.testing.assert_allclose(shares.mean(axis=0), alpha / 8, 0.03)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda n: np.random.randint(n), "low >= high"),
        (lambda n: RNG.integers(n, 300, dtype=np.uint8), "beyond uint8"),
        (lambda n: RNG.normal(0, n - 1), "scale < 0"),
        (lambda n: RNG.choice(2, p=[0.5, n]), "do not sum to 1"),
        (lambda n: RNG.normal(width=n), "np.random.normal cannot be traced with these arguments"),
        (lambda n: RNG.zipf(2), "cannot be compiled"),
        (lambda n: stats.norm.rvs(), "cannot be compiled"),
    ],
)
def test_bad_arguments_are_named(call, complaint):
    with pytest.raises(tfc.Error, match=complaint):
        scripted(call)(0)
