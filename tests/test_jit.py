"""`rs.jit` gives compiled code the numbers that the Python functions give."""

import subprocess
import sys
import warnings

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import restrap as rs

X, Y = np.random.default_rng(1).exponential(size=(2, 20)).round(1)
KEY = rs.key(1)


@numba.njit
def indices(n, n_resamples, seed):
    key = rs.jit.fold(rs.jit.key(seed), 3)
    out = np.empty((n_resamples, max(n, 0)), np.int32)
    rs.jit.indices_into(out, n, key)
    return rs.jit.indices(n, n_resamples, key), out


@numba.njit
def bootstrap(data, statistic, n_resamples, key):
    return rs.jit.estimate(data, statistic), rs.jit.bootstrap(data, statistic, n_resamples, key)


@numba.njit
def interval(x, n_resamples, key, level, method):
    return rs.jit.interval(x, rs.mean, n_resamples, key, level, method)


@numba.njit
def permutation(x, y, n_resamples, key, alternative):
    out = np.empty(n_resamples)
    filled = rs.jit.permutation_into(out, (x, y), rs.mean_difference, key)
    null = rs.jit.permutation((x, y), rs.mean_difference, n_resamples, key)
    return (
        null,
        out[:filled],
        rs.jit.pvalue((x, y), rs.mean_difference, n_resamples, key, alternative),
    )


@pytest.mark.parametrize("n", [1, 7, 300, 5000])
def test_indices(n):
    exact = rs.indices(n, 33, rng=rs.jit.fold(KEY, 3))
    for found in indices(n, 33, 1):
        assert_array_equal(found, exact, strict=True)


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (X, rs.mean),
        (np.tile(X, 300), rs.mean),
        (X, rs.Quantile(0.3)),
        ((X, Y[:9]), rs.Lift(rs.mean)),
        ((np.column_stack([X, X**2]), Y), rs.ols),
    ],
    ids=["mean", "long", "quantile", "two samples", "ols"],
)
def test_bootstrap(data, statistic):
    exact = rs.bootstrap(data, statistic, n_resamples=999, method="percentile", rng=KEY)
    for function in (bootstrap, bootstrap.py_func):
        estimate, replicates = function(data, statistic, 999, KEY)
        assert_array_equal(estimate, exact.estimate)
        assert_array_equal(replicates, exact.bootstrap_distribution, strict=True)


def test_filling_stays_within_the_callers_array():
    buffer = np.full(1001, -1.0)
    rs.jit.bootstrap_into(buffer[1:-1], X, rs.mean, KEY)
    assert_array_equal(buffer, [-1, *bootstrap(X, rs.mean, 999, KEY)[1], -1])


@pytest.mark.parametrize(
    "x", [np.repeat(X, 2)[::2], np.frombuffer(X.tobytes()), X.astype(np.float32), X > 1]
)
def test_other_kinds_of_array(x):
    exact = rs.bootstrap(x, rs.mean, rng=KEY).bootstrap_distribution
    assert_array_equal(rs.jit.bootstrap(x, rs.mean, 9999, KEY), exact)


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa", "normal", "studentized"])
def test_intervals(method):
    exact = rs.bootstrap(X, rs.mean, n_resamples=4999, confidence_level=0.9, method=method, rng=KEY)
    assert interval(X, 4999, KEY, 0.9, method) == exact.confidence_interval


def test_the_interval_of_two_samples():
    data, lift = (X, Y[:9]), rs.Lift(rs.mean)
    exact = rs.bootstrap(data, lift, rng=KEY).confidence_interval
    assert rs.jit.interval(data, lift, 9999, KEY) == exact


@pytest.mark.parametrize(
    ("statistic", "scheme"),
    [
        (np.ptp, None),
        (np.nanmean, None),
        (rs.mean, rs.Blocks()),
        (rs.median, rs.Counts()),
        (rs.mean, rs.Counts(np.arange(1, 21))),
        (rs.mean, rs.Bayesian()),
    ],
    ids=["ptp", "nanmean", "blocks", "found counts", "given counts", "bayesian"],
)
def test_plans_that_depend_on_the_values_are_made_for_each_data_set(statistic, scheme):
    for x in X, np.cumsum(Y - 1).round():
        options = {"n_resamples": 99, "scheme": scheme, "method": "percentile", "rng": KEY}
        exact = rs.bootstrap(x, statistic, **options).bootstrap_distribution
        assert_array_equal(rs.jit.bootstrap(x, statistic, 99, KEY, scheme), exact)


@pytest.mark.filterwarnings("ignore:.*replicates have no value")
@pytest.mark.parametrize("verb", [rs.jit.bootstrap, rs.jit.interval])
@pytest.mark.parametrize(
    ("statistic", "scheme", "good", "bad", "reason"),
    [
        (rs.auc, None, (np.arange(20.0) % 2, Y), (np.ones(20), Y), "only one class"),
        (rs.auc.of(1), None, (np.arange(20.0) % 2, Y), (np.arange(20.0) % 3, Y), "3 classes"),
        (
            rs.average_precision.of(1),
            None,
            (np.arange(20.0) % 2, Y),
            (np.ones(20), Y),
            "only one class",
        ),
        (rs.chi_square, None, (np.arange(20.0) % 2,) * 2, (np.arange(20.0),) * 2, "of its own"),
        (rs.ols, rs.Wild(), (X, Y), (np.eye(20)[0], Y), "leverage 1"),
        (rs.ols, None, (X, Y), (np.ones(20), Y), "rank-deficient"),
    ],
)
def test_bad_data_is_refused_after_good(verb, statistic, scheme, good, bad, reason):
    verb(good, statistic, 999, KEY, scheme=scheme)
    with pytest.raises(ValueError, match=reason):
        verb(bad, statistic, 999, KEY, scheme=scheme)


@pytest.mark.parametrize("n", [4, 20], ids=["exact", "random"])
@pytest.mark.parametrize("alternative", ["default", "two-sided", "less", "greater"])
def test_permutation(n, alternative):
    x, y, side = X[:n] + 36, Y[:n] + 36, None if alternative == "default" else alternative
    exact = rs.permutation_test(
        (x, y), rs.mean_difference, n_resamples=999, alternative=side, rng=KEY
    )
    null, filled, pvalue = permutation(x, y, 999, KEY, alternative)
    assert_array_equal(null, exact.null_distribution)
    assert_array_equal(filled, null)
    assert pvalue == exact.pvalue


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: indices(0, 5, 1), "n"),
        (lambda: indices(5, 5, -1), "seed"),
        (lambda: rs.jit.indices(2**31, 1, KEY), "n"),
        (lambda: rs.jit.indices(5, -1, KEY), "n_resamples"),
        (lambda: bootstrap(X[:0], rs.mean, 9, KEY), "data"),
        (lambda: bootstrap(np.append(X, np.nan), rs.mean, 9, KEY), "data"),
        (lambda: bootstrap(np.append(X, np.inf), rs.mean, 9, KEY), "data"),
        (lambda: bootstrap(X, rs.mean, -1, KEY), "n_resamples"),
        (lambda: bootstrap(X, rs.mean, 2**62, KEY), "n_resamples"),
        (lambda: bootstrap((np.column_stack([X, X**2]), Y[1:]), rs.ols, 9, KEY), "data"),
        (lambda: bootstrap((np.ones((2, 4)), Y[:2]), rs.ols, 9, KEY), "data"),
        (lambda: interval(X, 0, KEY, 0.9, "BCa"), "n_resamples"),
        (lambda: interval(X, 99, KEY, 95.0, "BCa"), "confidence_level"),
        (lambda: interval(X, 99, KEY, 0.9, "t"), "method"),
        (lambda: permutation(X, Y[:0], 99, KEY, "less"), "data"),
        (lambda: permutation(X, Y, 99, KEY, "bigger"), "alternative"),
        (lambda: rs.jit.bootstrap((X, Y), rs.mean, 9, KEY), "data"),
        (lambda: rs.jit.bootstrap(X, np.cumsum, 9, KEY), "statistic"),
        (lambda: rs.jit.bootstrap(X, rs.welch_t, 9, KEY), "data"),
        (lambda: rs.jit.bootstrap_into(np.empty((1, 9)), (X, Y), rs.ols, KEY), "out"),
        (lambda: rs.jit.bootstrap_into(np.empty(18)[::2], X, rs.mean, KEY), "out"),
        (lambda: rs.jit.bootstrap_into(X, X, rs.mean, KEY), "out"),
    ],
)
def test_bad_arguments_raise(call, name):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        call()


USERS_MODULE = """
import numba, numpy as np, restrap as rs

@numba.njit(parallel=True, cache=True)
def replicates(table, key):
    out = np.empty((len(table), 99))
    for i in numba.prange(len(table)):
        rs.jit.bootstrap_into(out[i], table[i], rs.mean, rs.jit.fold(key, i))
    return out

table, key = np.random.default_rng(1).normal(size=(50, 20)), rs.key(1)
for i, found in enumerate(replicates(table, key)):
    own = rs.jit.fold(key, i)
    exact = rs.bootstrap(table[i], rs.mean, n_resamples=99, method="normal", rng=own)
    assert (found == exact.bootstrap_distribution).all()
print(sum(replicates.stats.cache_hits.values()))
"""


def test_prange_and_the_users_disk_cache(tmp_path):
    # In a process of its own, since Numba's threads would make later forks unsafe.
    (tmp_path / "user.py").write_text(USERS_MODULE)
    for hits in (0, 1):
        done = subprocess.run(
            [sys.executable, tmp_path / "user.py"], capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == (f"{hits}\n", "")


def test_an_inner_resample_of_positives_alone_keeps_its_class():
    labels, scores = np.r_[np.ones(8), 0, 0, 0], np.random.default_rng(1).normal(size=11)

    @numba.njit
    def interval(labels, scores, key):
        data = labels, scores
        return rs.jit.interval(data, rs.average_precision, 199, key, 0.8, method="studentized")

    options = {"n_resamples": 199, "confidence_level": 0.8, "method": "studentized", "rng": 1}
    with warnings.catch_warnings(action="ignore"):
        expected = rs.bootstrap((labels, scores), rs.average_precision, **options)
        assert interval(labels, scores, rs.key(1)) == tuple(expected.confidence_interval)


def test_float32_is_ranked_among_doubles_as_typed_at_every_call():
    for values in [1, 2, 3], [0.1, 0.2, 0.3], [0.7, 0.8, 0.9]:
        data = np.array(values, np.float32), np.array(values, float)
        assert rs.jit.estimate(data, rs.mann_whitney) == 4.5
