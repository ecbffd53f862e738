"""`Counts` and `Bayesian`: their laws, and that statistics see the weights of `rs.weights`."""

import functools
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import restrap as rs

ALARM = 1e-5  # the false-alarm rate of each test of a law
RNG = np.random.default_rng(5)
X, Y = RNG.lognormal(size=(2, 60))
COUNTS = np.concatenate([RNG.integers(0, 4, 40), RNG.integers(20, 300, 20)])


def replicates(*args, **options):
    options = {"n_resamples": 40, "rng": 3, "method": "percentile"} | options
    return rs.bootstrap(*args, confidence_level=0.5, **options).bootstrap_distribution


def fits(draws, law):
    """Give the p-value of a chi-square test on bins of about equal probability."""
    cuts = np.unique(law.ppf(np.linspace(0.002, 0.998, 60)))
    chances = np.diff(law.cdf(cuts), prepend=0, append=1)
    found = np.bincount(np.searchsorted(cuts, draws), minlength=chances.size)
    return stats.chisquare(found[chances > 0], chances[chances > 0] * draws.size).pvalue


@pytest.mark.parametrize(
    "counts", [(3, 500), (10, 30), (11, 10**6), (700, 40), (20, 20), (10**9, 3 * 10**11)]
)
def test_two_rows_are_binomial(counts):
    drawn = rs.weights(2, 200_000, scheme=rs.Counts(counts), rng=1)
    assert (drawn.sum(axis=1) == sum(counts)).all()
    assert fits(drawn[:, 0], stats.binom(sum(counts), counts[0] / sum(counts))) > ALARM


@pytest.mark.parametrize("counts", [(3, 1), (0, 5), (200, 55), (200, 56)])
def test_statistics_of_two_rows_see_their_counts(counts):
    x, scheme = np.array([[0.1, 7.0], [2.3, -1.0]]), rs.Counts(counts)
    drawn = [x.repeat(w, axis=0) for w in rs.weights(2, 40, scheme=scheme, rng=3).astype(int)]
    for statistic, plain in (rs.mean, np.mean), (rs.var, functools.partial(np.var, ddof=1)):
        expected = np.transpose([plain(own, axis=0) for own in drawn])
        np.testing.assert_allclose(
            replicates((x,), statistic, scheme=scheme), expected, 1e-13, 1e-25
        )


def test_calls_in_a_row_see_their_own_counts_and_values():
    counts = np.array([400, 100, 300])
    scheme = rs.Counts(counts)
    for x, first in ([1, 2, 4], 400), ([3, 5, 9], 400), ([5, 3, 9], 400), ([5, 3, 9], 40):
        counts[0], x = first, np.array(x, float)
        drawn = rs.weights(3, 99, scheme=scheme, rng=1).astype(int)
        for statistic in np.mean, np.median:
            found = rs.bootstrap(
                x, statistic, scheme=scheme, n_resamples=99, method="percentile", rng=1
            )
            assert found.estimate == pytest.approx(statistic(x.repeat(counts)))
            expected = [statistic(x.repeat(w)) for w in drawn]
            np.testing.assert_allclose(found.bootstrap_distribution, expected)


@pytest.mark.parametrize("offset", [1e9, 1e12])
@pytest.mark.parametrize("statistic", [rs.mean, rs.median, rs.TrimmedMean(0.1)], ids=str)
@pytest.mark.parametrize("given", ["counts", "distinct", "weights"])
def test_an_offset_only_shifts_bca(given, statistic, offset):
    """Eighths keep every digit beside the offset, so only the limits' own rounding is left."""
    x, times = np.round(8 * X) / 8, 1 + np.arange(60) % 4
    options = {"scheme": rs.Counts(times if given == "counts" else None)}
    options = {"weights": times} if given == "weights" else options
    near, far = (rs.bootstrap(x + step, statistic, rng=1, **options) for step in (0, offset))
    shifted = np.subtract(far.confidence_interval, offset)
    np.testing.assert_allclose(shifted, near.confidence_interval, 0, offset * 1e-15)


def test_counts_are_multinomial():
    drawn, total = rs.weights(60, 30_000, scheme=rs.Counts(COUNTS), rng=1), COUNTS.sum()
    assert (drawn.sum(axis=1) == total).all()
    assert not drawn[:, COUNTS == 0].any()
    for rows in [*np.flatnonzero(COUNTS)[:, None], np.arange(0, 60, 2), np.arange(20, 45)]:
        law = stats.binom(total, COUNTS[rows].sum() / total)
        assert fits(drawn[:, rows].sum(axis=1), law) > ALARM / 10


def test_a_small_multinomial_has_its_whole_law():
    drawn = rs.weights(3, 50_000, scheme=rs.Counts([1, 2, 1]), rng=1)
    outcomes, found = np.unique(drawn, axis=0, return_counts=True)
    expected = stats.multinomial(4, [0.25, 0.5, 0.25]).pmf(outcomes) * len(drawn)
    assert stats.chisquare(found, expected).pvalue > ALARM


def test_light_rows_are_equally_likely():
    """Sixteen bits favour half of 510 positions over the rest, unless some draws are rejected."""
    scheme, starts = rs.Counts(np.ones(510, int)), range(0, 60_000, 5000)
    drawn = sum(rs.weights(510, 5000, scheme=scheme, rng=1, start=s).sum(axis=0) for s in starts)
    assert drawn.sum() == 510 * 60_000
    assert stats.chisquare(drawn).pvalue > ALARM


def test_bayesian_weights_are_dirichlet():
    drawn = rs.weights(150, 20_000, scheme=rs.Bayesian(), rng=1)
    for rows in ([0], [149], range(0, 150, 2), range(100, 140)):
        law = stats.beta(len(rows), 150 - len(rows))
        assert stats.kstest(drawn[:, rows].sum(axis=1), law.cdf).pvalue > ALARM
    shared = rs.weights(5, 20_000, scheme=rs.Bayesian(list("abacb")), rng=1)
    assert (shared[:, 0] == shared[:, 2]).all()
    share = shared[:, 0] / shared[:, [0, 1, 3]].sum(axis=1)
    assert stats.kstest(share, stats.beta(1, 2).cdf).pvalue > ALARM


def test_pinned_draws():
    counts = rs.weights(4, 2, scheme=rs.Counts([1000, 50, 1, 2]), rng=1)
    assert counts.tolist() == [[1001, 48, 2, 2], [988, 62, 1, 2]]
    assert rs.weights(3, 1, scheme=rs.Bayesian(), rng=1)[0] == pytest.approx(
        [0.06529606, 0.38050663, 0.55419731]
    )


@pytest.mark.parametrize("scheme", [rs.Counts(COUNTS), rs.Bayesian()], ids=str)
@pytest.mark.parametrize("statistic", [rs.sd, rs.median], ids=str)
def test_a_replicate_depends_only_on_its_number(scheme, statistic):
    whole = rs.weights(60, 600, scheme=scheme, rng=1)
    assert (rs.weights(60, 300, scheme=scheme, rng=1, start=37) == whole[37:337]).all()
    data, options = np.sort(X), {"scheme": scheme, "rng": 1}
    long = rs.bootstrap(data, statistic, n_resamples=3000, workers=2, **options)
    assert (replicates(data, statistic, **options) == long.bootstrap_distribution[:40]).all()
    summary = rs.bootstrap(data, statistic, n_resamples=3000, keep=False, **options)
    assert summary.confidence_interval == long.confidence_interval
    assert pickle.loads(pickle.dumps(long)).interval(0.9) == long.interval(0.9)


ONE_SAMPLE = [
    (rs.mean, np.mean),
    (np.sum, np.sum),
    (rs.sd, lambda x: x.std(ddof=1)),
    (rs.median, np.median),
    (rs.Quantile(0.99), lambda x: np.quantile(x, 0.99)),
    (rs.Quantile(0.013), lambda x: np.quantile(x, 0.013)),
    (rs.Quantile(1), np.max),
    (rs.TrimmedMean(0.1), lambda x: stats.trim_mean(x, 0.1)),
    (lambda x: x.mean() / x.std(), lambda x: x.mean() / x.std()),
    (lambda x: math.fsum(x), np.sum),  # noqa: PLW0108
]


def acceleration(*jackknives):
    influences = [(v.size - 1) / v.size * (v.mean() - v) for v in jackknives]
    influences = np.concatenate(influences)
    return (influences**3).sum() / (6 * (influences**2).sum() ** 1.5) if np.ptp(influences) else 0


@pytest.mark.parametrize("values", [X, np.sort(X)], ids=["unsorted", "sorted"])
@pytest.mark.parametrize(("statistic", "plain"), ONE_SAMPLE)
def test_counts_act_as_repeated_rows(statistic, plain, values):
    counts = COUNTS // (5 if values[0] == values.min() else 30) + COUNTS % 3  # many, if sorted
    scheme, repeated = rs.Counts(counts), values.repeat(counts)
    result = rs.bootstrap(values, statistic, scheme=scheme, n_resamples=200, rng=3, method="normal")
    assert result.estimate == pytest.approx(plain(repeated), rel=1e-12)
    expected = [plain(values.repeat(w)) for w in rs.weights(60, 200, scheme=scheme, rng=3)]
    assert result.bootstrap_distribution == pytest.approx(expected, rel=1e-11)
    left_out = np.array([plain(np.delete(repeated, i)) for i in range(repeated.size)])
    assert result.acceleration == pytest.approx(acceleration(left_out), abs=1e-8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 1500), st.floats(0, 1), st.sampled_from([2, 9, 400]))
def test_descending_the_tree_finds_the_quantile_of_all_the_draws(seed, n, q, most):
    counts = np.random.default_rng(seed).integers(0, most, n) + (np.arange(n) < 2)
    values, scheme = np.arange(n) ** 1.5, rs.Counts(counts)
    drawn = rs.weights(n, 8, scheme=scheme, rng=seed)
    found = replicates(values, rs.Quantile(q), scheme=scheme, n_resamples=8, rng=seed)
    assert found == pytest.approx([np.quantile(values.repeat(w), q) for w in drawn])


@pytest.mark.parametrize("inner", [rs.mean, rs.median, rs.TrimmedMean(0.2)], ids=str)
def test_counts_of_two_samples(inner):
    x, y = X.round(1), Y[:45].round(1)
    (u, m), (v, n) = (np.unique(each, return_counts=True) for each in (x, y))
    result = rs.bootstrap((x, y), rs.Lift(inner), scheme=rs.Counts(), n_resamples=2000, rng=3)
    drawn = zip(*rs.weights((u.size, v.size), 40, scheme=rs.Counts((m, n)), rng=3), strict=True)
    expected = [inner(u.repeat(a)) / inner(v.repeat(b)) - 1 for a, b in drawn]
    assert result.bootstrap_distribution[:40] == pytest.approx(expected)
    plain = rs.bootstrap((x, y), rs.Lift(inner), n_resamples=2000, rng=3)
    assert result.estimate == pytest.approx(plain.estimate)
    assert result.acceleration == pytest.approx(plain.acceleration, abs=1e-9)


@pytest.mark.parametrize(
    ("statistic", "paired"),
    [
        (rs.correlation, None),
        (rs.paired_t, None),
        (rs.ols, None),
        (rs.Difference(rs.median), True),
        (lambda x, y: math.fsum(x * y), True),
    ],
)
def test_counts_of_whole_rows(statistic, paired):
    x, y = np.ceil(X).astype(int), np.ceil(2 * Y).astype(int)
    rows, counts = np.unique([x, y], axis=1, return_counts=True)
    options = {"paired": paired, "n_resamples": 40, "rng": 3, "method": "normal"}
    result = rs.bootstrap((x, y), statistic, scheme=rs.Counts(), **options)
    drawn = rs.weights(counts.size, 40, scheme=rs.Counts(counts), rng=3)
    expected = np.transpose([statistic(*rows.repeat(w, axis=1)) for w in drawn])
    assert result.bootstrap_distribution == pytest.approx(expected)
    plain = rs.bootstrap((x, y), statistic, **options)
    assert result.estimate == pytest.approx(plain.estimate)
    assert result.acceleration == pytest.approx(plain.acceleration, abs=1e-9)


def test_a_costly_jackknife_of_many_rows_leaves_out_groups():
    x = np.random.default_rng(1).exponential(size=2500)
    options = {"scheme": rs.Counts(), "n_resamples": 10, "method": "normal", "rng": 1}
    found = rs.bootstrap(x, np.ndarray.mean, trace=False, **options).acceleration
    assert found == pytest.approx(stats.skew(x) / 300, abs=0.003)  # 0.4 / 500 is its error


@pytest.mark.parametrize("paired", [False, True])
def test_a_costly_jackknife_misses_no_extreme_row(paired):
    x, y = np.random.default_rng(1).normal(size=(2, 4000)).round(4)
    x[:2], y[5] = (400, 300), 200
    options = {"paired": paired, "n_resamples": 10, "method": "normal", "rng": 1}
    expected = rs.bootstrap((x, y), rs.mean_difference, **options).acceleration
    found = rs.bootstrap(
        (x, y), lambda a, b: a.mean() - b.mean(), scheme=rs.Counts(), trace=False, **options
    )
    assert found.acceleration == pytest.approx(expected, rel=0.03)


def test_a_regression_of_very_unequal_counts():
    X3 = np.column_stack([X, X**2, np.sin(Y)])
    scheme = rs.Counts(counts := np.r_[10**10, 10**7, COUNTS[2:]])
    design = np.column_stack([np.ones(60), X3])
    roots = np.sqrt(rs.weights(counts.size, 40, scheme=scheme, rng=3))
    expected = [np.linalg.lstsq(design * root[:, None], Y * root)[0] for root in roots]
    assert replicates((X3, Y), rs.ols, scheme=scheme) == pytest.approx(np.transpose(expected), 1e-8)


def test_one_row_can_stand_for_a_whole_sample():
    scheme = rs.Counts([100, 90, 10])
    found = replicates([0, 0, 1], rs.mean_difference, by=list("abb"), scheme=scheme)
    drawn = rs.weights((1, 2), 40, scheme=rs.Counts(([100], [90, 10])), rng=3)[1]
    assert found == pytest.approx(-drawn[:, 1] / 100)


def test_sums_that_cancel_are_redone_from_the_counts():
    counts = [10**12, 3]
    ones = rs.weights(2, 40, scheme=rs.Counts(counts), rng=3)[:, 1]
    expected = ones * (sum(counts) - ones) / sum(counts) / (sum(counts) - 1)
    found = replicates([0, 1], rs.var, scheme=rs.Counts(counts))
    assert found == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("clusters", [None, np.arange(60) % 7])
@pytest.mark.parametrize("weights", [None, Y])
@pytest.mark.parametrize(
    ("statistic", "weighted"),
    [
        (rs.mean, lambda x, w: np.average(x, weights=w)),
        (rs.var, lambda x, w: np.cov(x, aweights=w, ddof=0) * 60 / 59),
        (rs.Quantile(0.3), lambda x, w: np.quantile(x, 0.3, weights=w, method="inverted_cdf")),
        (np.average, lambda x, w: np.average(x, weights=w)),
        (lambda x, weights: x @ weights / weights.sum(), lambda x, w: np.average(x, weights=w)),
    ],
)
def test_a_bayesian_replicate_is_the_weighted_statistic(statistic, weighted, weights, clusters):
    scheme = rs.Bayesian(clusters)
    drawn = rs.weights(60, 40, scheme=scheme, rng=3) * (1 if weights is None else weights)
    found = replicates(X, statistic, scheme=scheme, weights=weights)
    assert found == pytest.approx(np.array([weighted(X, w) for w in drawn]))


@pytest.mark.parametrize("weights", [None, Y])
@pytest.mark.parametrize("statistic", [rs.auc, rs.average_precision, rs.spearman], ids=str)
def test_a_bayesian_replicate_of_ranks_is_their_weighted_statistic(statistic, weights):
    data, scheme = (COUNTS % 2, X.round(1)), rs.Bayesian(np.arange(60) % 23)
    drawn = rs.weights(60, 40, scheme=scheme, rng=3) * (1 if weights is None else weights)
    expected = np.array([statistic(*data, weights=w) for w in drawn])
    assert replicates(data, statistic, scheme=scheme, weights=weights) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", [rs.mann_whitney, rs.ks, rs.kruskal], ids=str)
def test_counts_of_ranked_samples(statistic):
    samples, counts = (X[:35].round(1), Y[35:].round(1)), (COUNTS[:35], COUNTS[35:])
    drawn = zip(*rs.weights((35, 25), 40, scheme=rs.Counts(counts), rng=3), strict=True)
    expected = np.array([statistic(*map(np.repeat, samples, own)) for own in drawn])
    assert replicates(samples, statistic, scheme=rs.Counts(counts)) == pytest.approx(expected)


def test_bayesian_regression():
    expected = [
        np.polyfit(X, Y, 1, w=w**0.5)[::-1] for w in rs.weights(60, 40, scheme=rs.Bayesian(), rng=3)
    ]
    assert replicates((X, Y), rs.ols, scheme=rs.Bayesian()) == pytest.approx(np.transpose(expected))


@pytest.mark.parametrize("weights", [None, Y])
@pytest.mark.parametrize("clusters", [None, np.arange(60) % 7])
@pytest.mark.parametrize(
    "model", [rs.OLS("y ~ x + z"), rs.OLS("y ~ x + z | g"), rs.GLM("k ~ x + z", "poisson")], ids=str
)
def test_a_bayesian_replicate_of_a_model_is_its_weighted_fit(model, clusters, weights):
    frame = pd.DataFrame({"x": X, "z": np.cos(Y), "y": Y, "g": np.arange(60) % 4, "k": COUNTS % 5})
    scheme = rs.Bayesian(clusters)
    drawn = rs.weights(60, 20, scheme=scheme, rng=3) * (1 if weights is None else weights)
    found = replicates(frame, model, scheme=scheme, weights=weights, n_resamples=20)
    assert (
        pytest.approx(np.array([model(frame, weights=w) for w in drawn[14:18]]))
        == found[:, 14:18].T
    )


def test_bayesian_samples_and_variables():
    x, y = np.column_stack([X, Y]), np.column_stack([Y, X**2])[:45]
    u, v = rs.weights((60, 45), 40, scheme=rs.Bayesian(), rng=3)
    found = replicates((x, y), rs.mean_difference, scheme=rs.Bayesian())
    assert found == pytest.approx((u @ x - v @ y).T)


def test_counts_travel_with_their_rows():
    values, arm = np.array([0, 1, np.nan, 0, 1]), list("aaabb")
    scheme = rs.Counts([900, 100, 7, 800, 200])
    result = rs.bootstrap(values, rs.mean_difference, by=arm, scheme=scheme, nan_policy="omit")
    assert result.estimate == pytest.approx(-0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replicates([1, 2], rs.mean, scheme=rs.Counts([1.5, 2])), "counts must be whole"),
        (lambda: replicates([1, 2], rs.mean, scheme=rs.Counts([-1, 2])), "not negative"),
        (lambda: replicates([1, 2], rs.mean, scheme=rs.Counts([0, 0])), "adds up to 0|has 0 row"),
        (lambda: replicates([1, 2], rs.mean, scheme=rs.Counts([1, 2, 3])), "3 values for 2 rows"),
        (lambda: replicates([1, 2], sum, scheme=rs.Counts([10**10, 2]), trace=False), "too many"),
        (lambda: replicates(X, lambda x: x.mean(), scheme=rs.Bayesian()), "called weights"),
        (lambda: replicates((X, Y), rs.welch_t, scheme=rs.Bayesian()), "no standard weighted"),
        (lambda: replicates(X, rs.mean, scheme=rs.Bayesian(), method="BCa"), "needs a jackknife"),
        (lambda: replicates(X, rs.mean, scheme=rs.Counts(), method="studentized"), "cannot go"),
        (lambda: rs.weights(3, 2, scheme=rs.Counts()), "takes its counts from the data"),
        (lambda: rs.indices(3, 2, scheme=rs.Bayesian()), "Use weights"),
        (lambda: rs.jackknife(X, rs.mean, scheme=rs.Counts(COUNTS)), "only for bootstrap"),
        (lambda: rs.permutation_test((X, Y), rs.mean_difference, scheme=rs.Counts()), "permute"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_row_whose_absence_leaves_no_value_still_counts_in_the_acceleration():
    hit, score, counts = [1, 0, 0, 0], [3, 1, 2, 4], [1, 3, 5, 2]
    samples = [(hit, score), ([1, 1, 0, 0], [1, 5, 2, 0])]
    repeated = [tuple(np.repeat(each, counts) for each in sample) for sample in samples]
    with warnings.catch_warnings(action="ignore"):
        counted = rs.bootstrap(samples, rs.Difference(rs.auc), scheme=rs.Counts((counts, counts)))
        plain = rs.bootstrap(repeated, rs.Difference(rs.auc))
        assert counted.acceleration == pytest.approx(plain.acceleration)
