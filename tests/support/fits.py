"""Holds samples against a distribution of SciPy's."""

import numpy as np
import scipy.stats


def assert_fits(samples, distribution, label=""):
    """Kolmogorov and Smirnov's test. Each jump of a discrete distribution is spread evenly, to make it continuous."""
    samples = np.ravel(samples)
    levels = distribution.cdf(samples)
    if hasattr(distribution, "pmf"):
        assert (distribution.pmf(samples) > 0).all(), label
        levels -= np.random.default_rng(0).random(len(samples)) * (levels - distribution.cdf(samples - 1))
    assert scipy.stats.kstest(levels, "uniform").pvalue > 1e-4, label
    assert abs(np.corrcoef(levels[1:], levels[:-1])[0, 1]) < 4.5 / np.sqrt(len(samples)), label
