"""Models, each as a share of the time that a peer would take for the same replicates."""

from functools import partial
from time import process_time
from timeit import timeit

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
import with_numpy
from timing import best

import restrap as rs

RNG = np.random.default_rng(0)
COUNT, SOME = 9999, 100  # a slow peer is timed on only some of the replicates

X = RNG.normal(size=(800, 5))
Y = 1.0 * (RNG.logistic(size=800) < X @ [0.5, -0.3, 0.2, 0, 0.1])
DESIGN = sm.add_constant(X)
PRODUCTS = (DESIGN[:, :, None] * DESIGN[:, None]).reshape(800, -1)

PANEL = pd.DataFrame(RNG.normal(size=(5000, 2)), columns=["x", "y"])
PANEL["firm"], PANEL["year"] = np.divmod(np.arange(5000), 10)
PANEL = PANEL[RNG.random(5000) < 0.9].reset_index(drop=True)
FEWER = PANEL[PANEL.firm < 200]  # pyfixest's wild test writes out the dummies, which is slow
LONG = pd.DataFrame(RNG.normal(size=(40_000, 2)), columns=["x", "y"])
LONG["firm"], LONG["year"] = np.divmod(np.arange(40_000), 20)
LONG = LONG[RNG.random(40_000) < 0.9].reset_index(drop=True)
FORMULA = "y ~ x | firm + year"


def statsmodels_loop():
    for rows in RNG.integers(800, size=(SOME, 800)):
        sm.GLM(Y[rows], DESIGN[rows], sm.families.Binomial()).fit()


def batched_newton(start):
    draws = RNG.integers(800, size=(SOME, 800))
    times = np.array([np.bincount(rows, minlength=800) for rows in draws])
    fits, step = np.tile(start, (SOME, 1)), np.inf
    while np.max(np.abs(step)) > 1e-7:
        means = 1 / (1 + np.exp(-fits @ DESIGN.T))
        hessians = ((times * means * (1 - means)) @ PRODUCTS).reshape(SOME, 6, 6)
        step = np.linalg.solve(hessians, ((times * (Y - means)) @ DESIGN)[..., None])[..., 0]
        fits += step


def pyfixest_wild():
    pyfixest.feols(FORMULA, FEWER, vcov={"CRV1": "firm"}).wildboottest(COUNT, param="x", seed=1)


def beside_numpy(X, wanted):
    """Compare least squares with NumPy's product of counts and cross-products."""
    y = RNG.normal(size=len(X))
    own = partial(rs.bootstrap, (X, y), rs.ols, method="percentile", rng=1, workers=1)
    return own, partial(with_numpy.regression, X, y, 1000, 250), 1000, wanted


OUTLYING = RNG.normal(size=(1000, 10))
OUTLYING[0, 0] = 1e9
logistic = partial(rs.bootstrap, (X, Y), rs.GLM(), method="percentile", rng=1, workers=1)
absorbed = {"rng": 1, "workers": 1}

# restrap's call, the peer's, the replicates in the peer's, and the speed-up wanted
CASES = {
    "logistic, 800 x 5, over a loop of statsmodels": (logistic, statsmodels_loop, SOME, 40),
    "logistic, 800 x 5, over batched NumPy": (
        logistic,
        partial(batched_newton, sm.GLM(Y, DESIGN, sm.families.Binomial()).fit().params),
        SOME,
        4,
    ),
    "cluster bootstrap, 500 firms x 10 years, over a loop of pyfixest": (
        partial(rs.bootstrap, PANEL, rs.OLS(FORMULA), scheme=rs.Clusters("firm"), **absorbed),
        partial(pyfixest.feols, FORMULA, PANEL),
        1,
        100,
    ),
    "cluster bootstrap by year, 2,000 firms x 20 years, over a loop of pyfixest": (
        partial(rs.bootstrap, LONG, rs.OLS(FORMULA), scheme=rs.Clusters("year"), **absorbed),
        partial(pyfixest.feols, FORMULA, LONG),
        1,
        100,
    ),
    "OLS, 1,000 x 10 with an outlier, over NumPy": beside_numpy(OUTLYING, 2),
    "OLS, 333 x 100, over NumPy": beside_numpy(RNG.normal(size=(333, 100)), 2),
    "wild cluster test, 200 firms x 10 years, over pyfixest": (
        partial(
            rs.coefficient_test,
            FEWER,
            "x",
            model=rs.OLS(FORMULA),
            scheme=rs.Wild(clusters="firm"),
            **absorbed,
        ),
        pyfixest_wild,
        COUNT,
        10,
    ),
}


@pytest.mark.parametrize("title", CASES)
def test_regression(benchmark, report, title):
    own, peer, replicates, wanted = CASES[title]
    assert benchmark.pedantic(own, rounds=3, warmup_rounds=1).n_resamples == COUNT
    if benchmark.enabled:
        seconds = best(peer, rounds=1 if replicates == COUNT else 3) * COUNT / replicates
        report.cost(title, 100 * benchmark.stats["min"] / seconds, "%", 100 / wanted)


ROWS = np.arange(3000)
# the rows, the units that are drawn, and the scheme
DRAWS = {
    "200 rows": (200, 200, None),
    "3,000 rows": (3000, 3000, None),
    "3,000 rows in 10 strata": (3000, 3000, rs.Strata(ROWS % 10)),
    "10 clusters": (3000, 10, rs.Clusters(ROWS % 10)),
    "100 clusters": (3000, 100, rs.Clusters(ROWS % 100)),
    "100 clusters in 50 strata": (3000, 100, rs.Clusters(ROWS % 100, ROWS % 50)),
    "1,000 clusters": (3000, 1000, rs.Clusters(ROWS % 1000)),
}


@pytest.mark.parametrize("draws", DRAWS)
@pytest.mark.parametrize("predictors", [1, 5, 20, 50])
def test_the_cost_of_studentizing(benchmark, report, predictors, draws):
    n, units, scheme = DRAWS[draws]
    data = RNG.normal(size=(n, predictors)), RNG.normal(size=n)
    count = min(COUNT, 10**9 // (units * (predictors + 6) ** 2))
    call = partial(rs.bootstrap, data, rs.ols, scheme=scheme, n_resamples=count, rng=1, workers=1)
    calls = [partial(call, method=method) for method in ("studentized", "percentile")]
    assert benchmark.pedantic(calls[0], warmup_rounds=1).n_resamples == count
    if benchmark.enabled:  # the two take turns, so that a busy machine slows both alike
        times = [[timeit(each, timer=process_time, number=1) for each in calls] for _ in range(7)]
        ratio = np.divide(*np.min(times, axis=0))
        title = f"studentized over percentile, OLS of {predictors} predictor(s), {draws}"
        report.cost(title, ratio, "x", 4)
