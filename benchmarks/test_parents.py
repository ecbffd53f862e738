"""Drawing from the parents in the kernels, against NumPy's generator."""

import time
import timeit

import numpy as np
import pytest
from scipy import stats

import restrap as rs
from restrap.parents.reading import parent_of

COUNT, SIZE, TARGET = 64, 1000, 3
ROWS, RNG, COV = COUNT * SIZE, np.random.default_rng(0), np.eye(3) + 1


def numpys(name, *parameters, **options):
    return lambda: getattr(RNG, name)(*parameters, size=ROWS, **options)


def contaminated():
    wide = RNG.random(ROWS) < 0.1
    return RNG.normal(0, np.where(wide, 3.0, 1.0))


def line():
    x = RNG.uniform(0, 10, ROWS)
    return x, 1 + 2 * x + RNG.normal(0, 3, ROWS)


CASES = {
    "gamma(2)": (stats.gamma(2), numpys("gamma", 2)),
    "chi2(1)": (stats.chi2(1), numpys("chisquare", 1)),
    "t(5)": (stats.t(5), numpys("standard_t", 5)),
    "beta(2, 3)": (stats.beta(2, 3), numpys("beta", 2, 3)),
    "beta(0.5, 0.5)": (stats.beta(0.5, 0.5), numpys("beta", 0.5, 0.5)),
    "laplace()": (stats.laplace(), numpys("laplace")),
    "weibull_min(1.5)": (stats.weibull_min(1.5), numpys("weibull", 1.5)),
    "bernoulli(0.3)": (stats.bernoulli(0.3), numpys("binomial", 1, 0.3)),
    "binom(20, 0.3)": (stats.binom(20, 0.3), numpys("binomial", 20, 0.3)),
    "poisson(3)": (stats.poisson(3), numpys("poisson", 3)),
    "poisson(1e6)": (stats.poisson(1e6), numpys("poisson", 1e6)),
    "Mixture of two normals": (
        stats.Mixture([stats.Normal(), stats.Normal(sigma=3)], weights=[0.9, 0.1]),
        contaminated,
    ),
    "Normal in three dimensions": (
        stats.multivariate_normal(np.zeros(3), COV),
        numpys("multivariate_normal", np.zeros(3), COV, method="cholesky"),
    ),
    "Linear in one uniform": (rs.Linear(stats.uniform(0, 10), [1, 2], 3), line),
}


def nanoseconds(call):
    return min(timeit.repeat(call, number=1, repeat=15, timer=time.process_time)) / ROWS * 1e9


@pytest.mark.parametrize("title", CASES)
def test_parent(benchmark, report, title):
    distribution, peer = CASES[title]
    parent, key = parent_of(distribution, "parent"), rs.key(1)
    out = parent.generate(key, 0, COUNT, SIZE).astype(np.float64)
    expected = np.asarray(peer())
    assert out.mean() == pytest.approx(expected.mean(), abs=0.05 * expected.std())

    def draw():
        parent.draw(key, 0, COUNT, SIZE, out)

    benchmark.pedantic(draw, rounds=3)
    if benchmark.enabled:
        limit = round(nanoseconds(peer) / TARGET, 1)
        report.cost(f"{title}, a row, within a third of NumPy", nanoseconds(draw), "ns", limit)
