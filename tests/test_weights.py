"""Sampling weights, and the automatic block length."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from arch.bootstrap import optimal_block_length
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

import restrap as rs

RNG = np.random.default_rng(8)
X, Y, W = RNG.lognormal(size=(3, 40))
W[[3, 17]] = 0
ARM = np.arange(40) % 2


def quantile(x, w, q):
    return float(np.quantile(x, q, weights=w, method="inverted_cdf"))


def trimmed(x, w, p):
    order = np.argsort(x)
    shares = np.clip(np.append(0, w[order].cumsum()) / w.sum(), p, 1 - p)
    return np.average(x[order], weights=np.diff(shares))


def variance(x, w):
    n = np.count_nonzero(w)
    return float(np.cov(x, aweights=w, ddof=0)) * n / (n - 1)


def correlation(x, y, w):
    (a, b), (_, c) = np.cov(x, y, aweights=w)
    return b / np.sqrt(a * c)


def ranks(x, w):
    return np.sign(x[:, None] - x) @ w


def auc(y, score, w):
    wins = (np.sign(score[y, None] - score[~y]) + 1) / 2
    return w[y] @ wins @ w[~y] / (w[y].sum() * w[~y].sum())


DEFINITIONS = [
    (rs.mean, (X,), lambda x, w: np.average(x, weights=w)),
    (rs.var, (X,), variance),
    (rs.sd, (X,), lambda x, w: variance(x, w) ** 0.5),
    (np.var, (X,), lambda x, w: float(np.cov(x, aweights=w, ddof=0))),
    (rs.median, (X,), lambda x, w: quantile(x, w, 0.5)),
    (rs.Quantile([0.1, 1]), (X,), lambda x, w: [quantile(x, w, 0.1), x[w > 0].max()]),
    (rs.TrimmedMean(0.15), (X,), lambda x, w: trimmed(x, w, 0.15)),
    ([rs.median, rs.var], (X,), lambda x, w: [quantile(x, w, 0.5), variance(x, w)]),
    (rs.ratio, (X, Y), lambda x, y, w: x @ w / (y @ w)),
    (rs.correlation, (X, Y), correlation),
    (rs.spearman, (X, Y), lambda x, y, w: correlation(ranks(x, w), ranks(y, w), w)),
    (rs.auc, (X > 1, Y), auc),
    (np.average, (X,), lambda x, w: np.average(x, weights=w)),
]


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1, 1e200])
@pytest.mark.parametrize(("statistic", "data", "definition"), DEFINITIONS)
def test_definitions(statistic, data, definition, scale):
    def of(rows):
        return definition(*(column[rows] for column in data), W[rows])

    options = {"n_resamples": 30, "rng": 2, "method": "normal"}
    result = rs.bootstrap(data, statistic, weights=W * scale, **options)
    assert result.estimate == pytest.approx(of(slice(None)), rel=1e-10)
    expected = np.transpose([of(rows) for rows in rs.indices(40, 30, rng=2)])
    assert result.bootstrap_distribution == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("statistic", "data", "definition"), DEFINITIONS)
def test_leaving_out_clusters(statistic, data, definition):
    clusters = np.arange(40) % 9
    result = rs.jackknife(data, statistic, weights=W, scheme=rs.Clusters(clusters))
    kept = [clusters != c for c in range(9)]
    values = np.transpose([definition(*(c[rows] for c in data), W[rows]) for rows in kept])
    assert result.standard_error == pytest.approx(values.std(axis=-1) * 8**0.5, rel=1e-9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), min_size=1, max_size=12),
    st.sampled_from([0, 0.125, 0.25, 0.5, 0.75, 1]),
    st.sampled_from([1, 0.1, 1 / 3, 7e9]),
)
def test_a_quantile_is_that_of_the_repeated_rows_at_any_scale(rows, q, scale):
    x, w = np.transpose([*rows, (0, 1)])
    expected = np.quantile(x.repeat(w), q, method="averaged_inverted_cdf")
    assert rs.Quantile(q)(x, weights=w * scale) == expected


@pytest.mark.parametrize(
    ("statistic", "compare"),
    [
        (rs.mean_difference, lambda x, u, y, v: x @ u / u.sum() - y @ v / v.sum()),
        (rs.Lift(rs.median), lambda x, u, y, v: quantile(x, u, 0.5) / quantile(y, v, 0.5) - 1),
        (rs.Difference(rs.var), lambda x, u, y, v: variance(x, u) - variance(y, v)),
        (rs.ks, lambda x, u, y, v: abs(ranks_of(x, u) - ranks_of(y, v)).max()),
    ],
)
def test_weights_move_with_their_rows(statistic, compare):
    def of(first, second):
        return compare(X[first], W[first], X[second], W[second])

    a, b = np.flatnonzero(ARM == 0), np.flatnonzero(ARM == 1)
    result = rs.bootstrap(X, statistic, by=ARM, weights=W, n_resamples=30, rng=2, method="normal")
    drawn = zip(*rs.indices((20, 20), 30, rng=2), strict=True)
    assert result.bootstrap_distribution == pytest.approx([of(a[i], b[j]) for i, j in drawn])
    test = rs.permutation_test(
        (X[:20], X[20:]), statistic, weights=(W[:20], W[20:]), n_resamples=30, rng=2
    )
    drawn = zip(*rs.indices(40, 30, size=(20, 20), replace=False, rng=2), strict=True)
    assert test.null_distribution == pytest.approx([of(i, j) for i, j in drawn])


def ranks_of(x, w):
    return (x <= X[:, None]) @ w / w.sum()


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, lambda w: np.repeat(w, 2)[::2]])
def test_gaps_in_weights_and_in_variables(hold):
    w, matrix = W.copy(), np.column_stack([X, Y])
    w[5] = matrix[9, 1] = np.nan
    kept = ~np.isnan(matrix.T * w)
    expected = [quantile(x[rows], w[rows], 0.5) for x, rows in zip(matrix.T, kept, strict=True)]
    assert rs.median(matrix, weights=hold(w), nan_policy="omit") == pytest.approx(expected)


@pytest.mark.parametrize("scheme", [None, rs.Counts(), rs.Bayesian(), rs.Blocks()], ids=str)
@pytest.mark.parametrize("weights", [None, "w"])
def test_each_group_is_as_if_alone(scheme, weights):
    frame = pd.DataFrame({"x": X.round(), "w": W.round() + 1, "g": ARM})
    options = {"columns": "x", "weights": weights, "scheme": scheme, "n_resamples": 999}
    together = rs.bootstrap(frame, rs.mean, within="g", rng=1, **options)
    for g in range(2):
        own = frame[frame.g == g]
        alone = rs.bootstrap(own, rs.mean, within="g", rng=1, **options)
        assert together.estimate[g] == pytest.approx(np.average(own.x, weights=weights and own.w))
        assert together.standard_error[g] == alone.standard_error[0]


@pytest.mark.parametrize("psus", [2, 3, 6])
def test_a_survey_agrees_with_taylor_linearisation(psus):
    rng, n = np.random.default_rng(psus), 40 * psus * 10
    psu, stratum = np.arange(n) // 10 % psus, np.arange(n) // (10 * psus)
    y = stratum / 10 + rng.normal(size=n // 10).repeat(10) + rng.normal(size=n)
    u, w = rng.uniform(1, 3, n), rng.uniform(1, 9, n) * (1 + stratum % 3)
    for data, statistic, below in [((y,), rs.mean, np.ones(n)), ((y, u), rs.ratio, u)]:
        residuals = w * (y - below * (w @ y) / (w @ below)) / (w @ below)
        totals = residuals.reshape(40, psus, 10).sum(axis=2)
        taylor = np.sqrt(psus * totals.var(axis=1, ddof=1).sum())
        options = {"weights": w, "scheme": rs.Clusters(psu, strata=stratum)}
        result = rs.bootstrap(data, statistic, n_resamples=40_000, rng=1, **options)
        assert result.standard_error == pytest.approx(taylor, rel=0.02)  # over 5 Monte Carlo errors
        low, high = result.confidence_interval
        assert high - low == pytest.approx(2 * stats.norm.ppf(0.975) * taylor, rel=0.08)
        jackknifed = rs.jackknife(data, statistic, **options).standard_error
        assert jackknifed == pytest.approx(taylor, rel=0.02)


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(1200) % 7])
def test_a_regression_in_a_survey_has_an_interval_as_wide_as_its_error(weights):
    x, y = np.random.default_rng(1).normal(size=(2, 1200))
    design = rs.Clusters(np.arange(1200) // 5, strata=np.arange(1200) // 15)
    result = rs.bootstrap((x, y), rs.ols, weights=weights, scheme=design, n_resamples=2999, rng=1)
    low, high = result.confidence_interval
    assert high - low == pytest.approx(3.92 * result.standard_error, rel=0.12)


def spoiled(value):
    return np.where(np.arange(40) == 7, value, W)


@pytest.mark.parametrize(
    ("data", "statistic", "weights", "message"),
    [
        (X, rs.mean, spoiled(-1), "not negative, but holds -1 at position 7"),
        (X, rs.mean, spoiled(np.inf), "weights must be finite"),
        (X, rs.mean, spoiled(np.nan), "weights holds 1 NaN value"),
        (X, rs.mean, W * 0, "weights are all zero"),
        (X, rs.mean, W[:5], "5 values for 40 rows"),
        (X, rs.mean, 2.0, "one number for each row"),
        (pd.Series(X), rs.mean, pd.Series(W)[::-1], "different indexes"),
        (X, np.sum, W, "no standard weighted form"),
        ((X, Y), rs.welch_t, (W, W), "no standard weighted form"),
        ((X, Y), rs.Lift(np.average), (W, W), "one function of both samples"),
        (X, lambda x: x.mean(), W, "no argument called weights"),
    ],
)
def test_refusals(data, statistic, weights, message):
    with pytest.raises(ValueError, match=message):
        rs.bootstrap(data, statistic, weights=weights)


@pytest.mark.parametrize(
    ("statistic", "kind"), [(rs.correlation, "pairings"), (rs.mean, "samples")]
)
def test_tests_that_take_rows_apart_refuse_weights(statistic, kind):
    with pytest.raises(ValueError, match="whole rows"):
        rs.permutation_test(
            (X, Y)[: statistic.columns], statistic, weights=W, permutation_type=kind
        )


@pytest.mark.parametrize("n", [30, 200, 3000])
@pytest.mark.parametrize("phi", [-0.6, 0, 0.5, 0.9, 0.999])
def test_the_block_length_is_that_of_arch(n, phi):
    x = signal.lfilter([1], [1, -phi], np.random.default_rng(n).normal(size=n))
    stationary, circular = optimal_block_length(x).iloc[0]
    for kind, length in ("stationary", max(stationary, 1)), ("circular", int(np.ceil(circular))):
        found = rs.bootstrap(x, rs.mean, scheme=rs.Blocks(kind=kind), n_resamples=99, rng=1)
        assert str(rs.Blocks(length, kind)) in str(found)
        wanted = rs.bootstrap(x, rs.mean, scheme=rs.Blocks(length, kind), n_resamples=99, rng=1)
        assert (found.bootstrap_distribution == wanted.bootstrap_distribution).all()


@pytest.mark.parametrize("scheme", [rs.Blocks(), rs.Counts(ARM + 1), rs.Counts(), rs.Bayesian()])
def test_a_run_goes_on(scheme):
    first = rs.bootstrap(X, rs.mean, scheme=scheme, n_resamples=300, rng=1)
    more = rs.bootstrap(X, rs.mean, scheme=scheme, n_resamples=300, rng=1, bootstrap_result=first)
    whole = rs.bootstrap(X, rs.mean, scheme=scheme, n_resamples=600, rng=1)
    assert (more.bootstrap_distribution == whole.bootstrap_distribution).all()
    with pytest.raises(ValueError, match="other data"):
        rs.bootstrap(Y, rs.mean, scheme=scheme, bootstrap_result=first)


def test_blocks_without_data_need_a_length():
    with pytest.raises(ValueError, match="give it a length"):
        rs.indices(50, 3, scheme=rs.Blocks())


@pytest.mark.parametrize("scale", [1e-30, 1e200])
def test_each_sample_may_have_weights_of_its_own_scale(scale):
    expected = [
        correlation(ranks(X[own], W[own]), ranks(Y[own], W[own]), W[own])
        for own in (ARM == 0, ARM == 1)
    ]
    result = rs.jackknife((X, Y), rs.Difference(rs.spearman), by=ARM, weights=W * scale**ARM)
    assert result.estimate == pytest.approx(expected[0] - expected[1])
