"""Weights, `Counts` and `Bayesian`, each as a share of the time of what it replaces."""

from functools import partial

import numpy as np
import pytest
from foostrap import foostrap
from timing import best

import restrap as rs

RNG = np.random.default_rng(0)
X, W = RNG.lognormal(size=(2, 1000))
COUNTS = RNG.poisson(10_000 * W[:50])
CONVERSIONS = (RNG.random(200_000) < 0.05) * 1.0
REVENUE = np.where(RNG.random(200_000) < 0.03, RNG.lognormal(size=200_000), 0)

bootstrap = partial(rs.bootstrap, rng=1, workers=1)
sparse = partial(bootstrap, statistic=rs.mean, scheme=rs.Counts(), method="percentile")
peer = partial(foostrap, boot_samples=9999, ci_method="percentile", parallel=False)

CASES = {
    "weighted mean, n = 1,000, over a plain one": (
        lambda: bootstrap(X, rs.mean, weights=W),
        lambda: bootstrap(X, rs.mean),
        2,
    ),
    "Counts, mean of 50 values, over NumPy's multinomial": (
        lambda: bootstrap(X[:50], rs.mean, scheme=rs.Counts(COUNTS)),
        lambda: RNG.multinomial(COUNTS.sum(), COUNTS / COUNTS.sum(), 9999) @ X[:50],
        0.5,
    ),
    "Counts(), 5% of 200,000 convert, over foostrap": (
        lambda: sparse(CONVERSIONS),
        lambda: peer(CONVERSIONS),
        0.5,
    ),
    "Counts(), 97% of 200,000 are zero, over foostrap": (
        lambda: sparse(REVENUE),
        lambda: peer(REVENUE),
        0.5,
    ),
    "Bayesian, mean of 1,000, over NumPy's dirichlet": (
        lambda: bootstrap(X, rs.mean, scheme=rs.Bayesian()),
        lambda: RNG.dirichlet(np.ones(1000), 9999) @ X,
        0.25,
    ),
}


def compare(benchmark, report, title, own, other, limit):
    assert benchmark.pedantic(own, rounds=5, warmup_rounds=1).standard_error > 0
    if benchmark.enabled:
        report.cost(title, benchmark.stats["min"] / best(other, rounds=3), "x", limit)


@pytest.mark.parametrize("title", CASES)
def test_weights(benchmark, report, title):
    compare(benchmark, report, title, *CASES[title])


def test_long_quantile(benchmark, report):
    x = RNG.lognormal(size=10**7)
    own = partial(bootstrap, x, rs.Quantile(0.99), scheme=rs.Counts())
    title = "Counts(), p99 of ten million, over sorting them"
    compare(benchmark, report, title, own, partial(np.sort, x), 2)
