"""The standard `random` module, written in the Python that `tfc.script` compiles. These are followed, not called."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = [
    "betavariate",
    "choice",
    "choices",
    "expovariate",
    "gammavariate",
    "gauss",
    "getrandbits",
    "lognormvariate",
    "normalvariate",
    "paretovariate",
    "randint",
    "random",
    "randrange",
    "sample",
    "shuffle",
    "triangular",
    "uniform",
    "weibullvariate",
]


def random() -> Any:
    return np.random.random()


def uniform(a: float, b: float) -> Any:
    return np.random.uniform(a, b)


def triangular(low: float = 0.0, high: float = 1.0, mode: float | None = None) -> Any:
    return np.random.triangular(low, (low + high) / 2 if mode is None else mode, high)


def gauss(mu: float = 0.0, sigma: float = 1.0) -> Any:
    return mu + sigma * np.random.randn()


normalvariate = gauss


def lognormvariate(mu: float, sigma: float) -> Any:
    return np.random.lognormal(mu, abs(sigma))


def expovariate(lambd: float = 1.0) -> Any:
    return np.random.standard_exponential() / lambd


def gammavariate(alpha: float, beta: float) -> Any:
    return np.random.gamma(alpha, beta)


def betavariate(alpha: float, beta: float) -> Any:
    return np.random.beta(alpha, beta)


def paretovariate(alpha: float) -> Any:
    return 1 + np.random.pareto(alpha)


def weibullvariate(alpha: float, beta: float) -> Any:
    return alpha * np.random.weibull(beta)


def getrandbits(k: int) -> Any:
    return np.random.randint(1 << k)


def randint(a: int, b: int) -> Any:
    return np.random.randint(a, b + 1)


def randrange(start: int, stop: int | None = None, step: int = 1) -> Any:
    if stop is None:
        return np.random.randint(start)
    return start + step * np.random.randint(-((start - stop) // step))


def choice(seq: Any) -> Any:
    return seq[np.random.randint(len(seq))]


def choices(population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> Any:
    chances = weights if cum_weights is None else np.diff(np.array(cum_weights), prepend=0)
    if chances is not None:
        chances = np.array(chances) / np.sum(np.array(chances))
    return [population[at] for at in np.random.choice(len(population), k, p=chances)]


def sample(population: Any, k: int) -> Any:
    return [population[at] for at in np.random.choice(len(population), k, replace=False)]


def shuffle(x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = np.random.randint(last + 1)
        x[last], x[other] = x[other], x[last]
