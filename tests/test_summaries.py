"""The standard error and the quantiles of replicates that are awkward to summarise."""

import statistics
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import restrap as rs
from restrap.kernels.selection import quantile

SHAPES = {
    "plain": lambda v: v,
    "far from the estimate": lambda v: v + 1e5,
    "an outlier first": lambda v: np.r_[1e7, v[1:]],
    "tiny": lambda v: v * 1e-170,
    "huge": lambda v: v * 1e170,
    "tied": lambda v: v.round(),
    "sorted": np.sort,
    "with gaps": lambda v: np.where(np.arange(v.size) % 7 == 3, np.nan, v),
}


@pytest.mark.parametrize("count", [9, 511, 513, 2049, 20_003])
@pytest.mark.parametrize("shape", SHAPES)
def test_summaries_are_those_of_the_replicates(shape, count):
    values = SHAPES[shape](np.random.default_rng(count).normal(size=count))
    earlier = SimpleNamespace(bootstrap_distribution=values)
    with warnings.catch_warnings(action="ignore"):
        result = rs.bootstrap(
            [-1, 1], rs.mean, n_resamples=0, method="percentile", bootstrap_result=earlier
        )
    defined = values[~np.isnan(values)]
    assert_allclose(result.standard_error, statistics.stdev(defined.tolist()), 1e-13)
    assert_allclose(result.confidence_interval, np.quantile(defined, [0.025, 0.975]), 1e-12)


X, Y = np.random.default_rng(1).normal(size=(2, 16))
LATER = {  # a run whose function reads `setting`, and a question that draws its replicates again
    "parent": (
        lambda f, **more: rs.simulate(lambda rng, n: f(rng.normal(size=n)), rs.mean, 5, **more),
        lambda result: result.quantile(0.3),
    ),
    "simulate": (
        lambda f, **more: rs.simulate(stats.norm(), lambda x: f(x)[0], 5, **more),
        lambda result: result.quantile(0.3),
    ),
    "sample": (
        lambda f, **more: rs.sample(X, lambda x: f(x)[0], 5, **more),
        lambda result: result.quantile(0.3),
    ),
    "permutation": (
        lambda f, **more: rs.permutation_test((X, Y), lambda x, y: (f(x) - y)[:2], **more),
        lambda result: result.adjusted_pvalue,
    ),
    "sign flips": (
        lambda f, **more: rs.permutation_test(
            (X,), lambda x: f(x)[:2], permutation_type="samples", **more
        ),
        lambda result: result.adjusted_pvalue,
    ),
    "Monte Carlo": (
        lambda f, **more: rs.monte_carlo_test(X, stats.norm(), lambda x: f(x)[:2], **more),
        lambda result: result.adjusted_pvalue,
    ),
}


@pytest.mark.parametrize("name", LATER)
def test_replicates_are_not_drawn_again_from_a_function_that_has_changed(name):
    (run, ask), setting = LATER[name], 1

    def function(x):
        return x + setting * x[::-1]

    options = {"n_resamples": 4200, "trace": False, "rng": 1}
    with ThreadPoolExecutor(1) as workers:  # so that even a short run is not kept
        lean = run(function, keep=False, workers=workers, **options)
    expected, setting = ask(run(function, **options)), 2
    with pytest.raises(ValueError, match="no longer gives"):
        ask(lean)
    assert lean.histogram()[0].sum() > 0  # which was counted as the replicates passed
    setting = 1
    assert_allclose(ask(lean), expected, rtol=0)


ARRANGED = {
    "shuffled": lambda x: x,
    "tied": np.round,
    "sorted": np.sort,
    "reversed": lambda x: -np.sort(x),
    "gaps": lambda x: np.where(np.arange(x.size) % 3 == 1, np.nan, x),
    "infinite": lambda x: np.where(abs(x) > 1.5, x * np.inf, x),
}


@pytest.mark.parametrize("n", [1, 2, 17, 33, 64, 65, 200, 999, 2047, 2048, 5000])
@pytest.mark.parametrize("arranged", ARRANGED.values(), ids=ARRANGED)
def test_selection_finds_every_rank(n, arranged):
    x = arranged(np.random.default_rng(n).normal(size=n))
    ordered = np.sort(x[~np.isnan(x)])
    found = np.array([quantile(x, ordered.size, float(rank)) for rank in range(ordered.size)])
    np.testing.assert_array_equal(found, ordered)
    for rank in np.flatnonzero(np.isfinite(ordered[:-1]) & np.isfinite(ordered[1:])):
        halfway = quantile(x, ordered.size, rank + 0.5)
        assert abs(halfway - (ordered[rank] + ordered[rank + 1]) / 2) < 1e-15
