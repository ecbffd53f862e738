"""The baselines: each job as SciPy does it."""

import numpy as np
from scipy import stats


def bootstrap(data, statistic, count, batch, method="percentile", **options):
    options |= {"n_resamples": count, "batch": batch, "method": method, "rng": 1}
    return stats.bootstrap(data, statistic, **options).confidence_interval


def permutation(data, statistic, count, batch, **options):
    options |= {"n_resamples": count, "batch": batch, "rng": 1}
    return stats.permutation_test(data, statistic, **options).pvalue


def monte_carlo(x, statistic, count, batch):
    rvs = np.random.default_rng(1).standard_normal
    return stats.monte_carlo_test(x, rvs, statistic, n_resamples=count, batch=batch).pvalue


def coverage(n, n_resamples, count):
    """Loop over `count` exponential data sets, and see how often BCa covers the mean."""
    rng, hits = np.random.default_rng(1), 0
    for _ in range(count):
        result = stats.bootstrap(
            (rng.exponential(size=n),), np.mean, n_resamples=n_resamples, rng=rng
        )
        hits += result.confidence_interval.low <= 1 <= result.confidence_interval.high
    return hits / count


def power(statistic, n, shift, n_resamples, count):
    """Loop over `count` pairs of normal samples, and see how often a 5% test rejects."""
    rng, hits = np.random.default_rng(1), 0
    for _ in range(count):
        data = rng.normal(shift, size=n), rng.normal(size=n)
        result = stats.permutation_test(data, statistic, n_resamples=n_resamples, rng=rng)
        hits += result.pvalue <= 0.05
    return hits / count
