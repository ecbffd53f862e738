"""The standard error and the quantiles of replicates that are awkward to summarise."""

import statistics
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import restrap as rs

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
