"""The Poisson bootstrap in memory: its law, its addressing, and the statistics under it."""

import datetime
import decimal
import pickle
import warnings

import mpmath
import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import restrap as rs
from restrap.kernels import poisson

FALSE_ALARM = 1e-6  # of each statistical assertion
SCHEMES = {"rows": lambda n: rs.Poisson(), "clusters": lambda n: rs.Poisson(np.arange(n))}
either = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


def replicates(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return rs.bootstrap(*arguments, rng=3, **options).bootstrap_distribution


@either
def test_weights_follow_the_poisson_law(scheme):
    weights = rs.weights(2000, 4000, scheme=scheme(2000), rng=1)
    expected = np.append(stats.poisson.pmf(range(8), 1), stats.poisson.sf(7, 1)) * weights.size
    found = np.bincount(np.minimum(weights, 8).ravel())
    assert stats.chisquare(found, expected).pvalue > FALSE_ALARM


@either
def test_weights_are_independent(scheme):
    weights = np.minimum(rs.weights(1024, 1024, scheme=scheme(1024), rng=2), 3)
    for axis in (0, 1):
        for lag in (1, 2, 4, 8, 16, 128):
            pairs = np.moveaxis(weights, axis, 0).reshape(-1, 2, lag, 1024)
            table = np.bincount((4 * pairs[:, 0] + pairs[:, 1]).ravel()).reshape(4, 4)
            assert stats.chi2_contingency(table).pvalue > FALSE_ALARM


@pytest.mark.parametrize("k", range(8))
def test_a_fraction_on_a_step_is_split_as_the_law_says(k):
    with mpmath.workdps(50):
        step = sum(mpmath.exp(-1) / mpmath.factorial(j) for j in range(k + 1)) * 2**16
        high, below = int(step), float(step % 1)
    found = np.array([poisson.refined(rs.key(1), unit, 5, high) for unit in range(2000)])
    assert found.min() == k
    assert stats.binomtest(int((found == k).sum()), found.size, below).pvalue > FALSE_ALARM


def test_a_weight_depends_on_its_position_and_replicate_alone():
    whole = rs.weights(700, 100, scheme=rs.Poisson(), rng=4)
    part = rs.weights(131, 50, scheme=rs.Poisson(), start=37, rng=4, workers=2)
    assert np.array_equal(part, whole[37:87, :131])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 5), min_size=1, max_size=200))
def test_a_weight_depends_on_its_label_alone(others):
    def weights(labels):
        return rs.weights(len(labels), 40, scheme=rs.Poisson(labels), rng=5)

    assert np.array_equal(weights([*others, 7, -9])[:, -2:], weights([7, -9]))


@pytest.mark.parametrize(
    "ways",
    [
        ([1, 2], [1.0, 2.0], np.array([1, 2], np.uint8), [decimal.Decimal(1), decimal.Decimal(2)]),
        (["a", "b"], pd.Series(["a", "b"]), pd.Categorical(["a", "b"], ["b", "a"], ordered=True)),
        (
            [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
            np.array(["2024-01-01", "2024-01-02"], "M8[ns]"),
            pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"], utc=True)),
        ),
    ],
)
def test_it_does_not_matter_how_labels_are_held(ways):
    first, *others = (rs.weights(2, 50, scheme=rs.Poisson(way), rng=6) for way in ways)
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(first[:, 0], first[:, 1])


def test_the_draws_are_pinned():
    assert rs.weights(6, 2, scheme=rs.Poisson(), rng=1).tolist() == [
        [2, 0, 0, 2, 0, 2],
        [0, 1, 1, 1, 1, 1],
    ]
    labelled = rs.weights(3, 4, scheme=rs.Poisson(["a", "b", "c"]), rng=1)
    assert labelled.tolist() == [[2, 0, 0], [1, 2, 1], [3, 3, 3], [1, 5, 0]]


@numba.njit
def _compiled_range(x):
    return x.max() - x.min()


@pytest.mark.parametrize("n", [3, 300])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize(
    ("statistic", "peer"),
    [
        (rs.mean, np.mean),
        (rs.sd, lambda x: np.std(x, ddof=1) if x.size > 1 else np.nan),
        (rs.median, np.median),
        (rs.TrimmedMean(0.2), lambda x: stats.trim_mean(x, 0.2)),
        (lambda x: sorted(x)[-1], np.max),
        (lambda x, axis: np.sort(x, axis).take(0, axis), np.min),
        (lambda x: x.max() / x.mean(), lambda x: x.max() / x.mean()),
        (_compiled_range, np.ptp),
    ],
)
def test_every_statistic_sees_the_weights(statistic, peer, clustered, n):
    x = np.random.default_rng(n).normal(1e3, 1, n)
    scheme = rs.Poisson(np.arange(n) // 2 if clustered else None)
    weights = rs.weights(n, 90, scheme=scheme, rng=3)
    expected = [peer(x.repeat(own)) if own.any() else np.nan for own in weights]
    found = replicates(x, statistic, scheme=scheme, n_resamples=90)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-11)


def test_samples_are_independent_unless_clusters_span_them():
    x, y = np.random.default_rng(1).normal(size=(2, 200))
    for scheme, shared in (rs.Poisson(), False), (rs.Poisson((range(200), range(200))), True):
        u, v = rs.weights((200, 200), 50, scheme=scheme, rng=3)
        assert np.array_equal(u, v) == shared
        found = replicates((x, y), rs.mean_difference, scheme=scheme, n_resamples=50)
        np.testing.assert_allclose(found, u @ x / u.sum(1) - v @ y / v.sum(1), atol=1e-14)


def test_least_squares_is_the_weighted_fit():
    data = np.random.default_rng(2).normal(size=(400, 4))
    design = np.column_stack([np.ones(400), data[:, :3]])
    roots = np.sqrt(rs.weights(400, 20, scheme=rs.Poisson(), rng=3))
    expected = [np.linalg.lstsq(design * own[:, None], data[:, 3] * own)[0] for own in roots]
    found = replicates((data[:, :3], data[:, 3]), rs.ols, scheme=rs.Poisson(), n_resamples=20)
    np.testing.assert_allclose(found.T, expected, atol=1e-13)


def test_indices_list_the_weights_in_random_order():
    listed = rs.indices(50, 20, scheme=rs.Poisson(), start=5, rng=1)
    weights = rs.weights(50, 20, scheme=rs.Poisson(), start=5, rng=1)
    assert np.array_equal([np.bincount(own, minlength=50) for own in listed], weights)
    assert all((np.diff(own) < 0).any() for own in listed)


@either
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_studentized_interval_survives_empty_resamples(scheme):
    for n in (3, 200):
        x = np.random.default_rng(3).normal(size=n)
        result = rs.bootstrap(x, rs.mean, scheme=scheme(n), n_resamples=499, rng=1)
        found = result.interval(method="studentized")
    error = stats.sem(x)
    np.testing.assert_allclose(found, x.mean() + np.array([-1.97, 1.97]) * error, atol=0.7 * error)


def test_a_result_is_the_same_unkept_threaded_or_pickled():
    x = np.random.default_rng(4).exponential(size=3000)
    kept = rs.bootstrap(x, rs.var, scheme=rs.Poisson(), n_resamples=999, rng=1, workers=1)
    unkept = rs.bootstrap(x, rs.var, scheme=rs.Poisson(), n_resamples=999, rng=1, keep=False)
    assert pickle.loads(pickle.dumps(unkept)).interval(0.9) == kept.interval(0.9)


def test_one_cluster_is_refused():
    with pytest.raises(ValueError, match="only one cluster"):
        rs.bootstrap([1, 2, 3], rs.mean, scheme=rs.Poisson([7, 7, 7]))
