"""Each job as restrap does it: the whole public call, on one thread unless told otherwise."""

from functools import partial

import restrap as rs

_FIXED = {"rng": 1, "workers": 1, "progress": False}


def call(verb, *arguments, **options):
    return verb(*arguments, **_FIXED | options)


def bootstrap(data, statistic, count, method="percentile", **options):
    result = call(rs.bootstrap, data, statistic, n_resamples=count, method=method, **options)
    _ = result.standard_error
    return result.confidence_interval


def permutation(data, statistic, count, **options):
    return call(rs.permutation_test, data, statistic, n_resamples=count, **options).pvalue


def coefficient(data, term, count, **options):
    return call(rs.coefficient_test, data, term, n_resamples=count, **options).pvalue


def simulate(parent, statistic, size, count):
    result = call(rs.simulate, parent, statistic, size, n_resamples=count)
    _ = result.standard_error
    return result.quantile([0.025, 0.975])


def coverage(parent, statistic, size, truth, n_resamples, count):
    options = {"truth": truth, "methods": ["BCa"], "n_resamples": n_resamples, "n_datasets": count}
    return call(rs.coverage, parent, statistic, size, **options).coverage["BCa"]


def power(parents, statistic, sizes, n_resamples, count):
    test = partial(rs.permutation_test, statistic=statistic, n_resamples=n_resamples)
    return call(rs.power, test, parents, sizes, significance=0.05, n_resamples=count).power
