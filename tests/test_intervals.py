"""Intervals and jackknives against textbook formulas on the same replicates, and `rs.theory`."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs

METHODS = ["percentile", "basic", "BCa", "normal", "studentized"]
_rng = np.random.default_rng(11)
X, U, Y = _rng.exponential(size=24), _rng.uniform(1, 3, 24), _rng.gamma(2, size=17)
PREDICTORS = _rng.normal(size=(24, 2))
RESPONSE = PREDICTORS @ [1, -2] + X * U
STRATA = _rng.permutation(np.repeat([0, 1, 2], [5, 8, 11]))
CLUSTERS = _rng.permutation(np.repeat(np.arange(8), [1, 2, 2, 3, 3, 4, 4, 5]))
B = 1999


def least_squares(x, y):
    return np.linalg.lstsq(sm.add_constant(x), y)[0]


def hc3(x, y):
    design = sm.add_constant(x)
    influence = np.linalg.pinv(design)
    residuals, leverage = y - design @ influence @ y, (design * influence.T).sum(axis=1)
    return np.sqrt(influence**2 @ (residuals / (1 - leverage)) ** 2)


def ratio_error(x, u):
    return np.sqrt(np.sum((x - x.sum() / u.sum() * u) ** 2) * x.size / (x.size - 1)) / u.sum()


def acceleration_of(jackknife):
    scores = jackknife.mean(axis=0) - jackknife
    return (scores**3).sum(axis=0) / (6 * (scores**2).sum(axis=0) ** 1.5)


def left_out(function, columns, units):
    return np.array([function(*(c[units != u] for c in columns)) for u in np.unique(units)])


def limit(method, p, replicates, estimate, acceleration=None, errors=None, error=None):
    """The confidence limit that lies above the truth with probability p."""
    if method == "percentile":
        return np.quantile(replicates, p)
    if method == "basic":
        return 2 * estimate - np.quantile(replicates, 1 - p)
    if method == "normal":
        return stats.norm.ppf(p, 2 * estimate - replicates.mean(), replicates.std(ddof=1))
    if method == "studentized":
        pivots = (replicates - estimate) / errors
        return estimate - error * np.quantile(pivots, 1 - p, method="weibull")
    tied = np.isclose(replicates, estimate, rtol=1e-13, atol=0)
    bias = stats.norm.ppf(np.where(tied, 0.5, replicates < estimate).mean())
    z = bias + stats.norm.ppf(p)
    return np.quantile(replicates, stats.norm.cdf(bias + z / (1 - acceleration * z)))


ROWS = {
    "mean": (rs.mean, (X,), np.mean, stats.sem),
    "sum": (np.sum, (X,), np.sum, lambda x: stats.sem(x) * x.size),
    "sd": (rs.sd, (X,), stats.tstd, None),
    "median": (rs.median, (X,), np.median, None),
    "trimmed": (rs.TrimmedMean(0.2), (X,), lambda x: stats.trim_mean(x, 0.2), None),
    "ratio": (rs.ratio, (X, U), lambda x, u: x.sum() / u.sum(), ratio_error),
    "correlation": (rs.correlation, (X, U), lambda x, u: np.corrcoef(x, u)[0, 1], None),
    "ols": (rs.ols, (PREDICTORS, RESPONSE), least_squares, hc3),
    "function": (lambda x: np.log(x).mean(), (X,), lambda x: np.log(x).mean(), None),
}


@pytest.mark.parametrize("case", ROWS)
def test_intervals_follow_their_formulas(case):
    statistic, data, plain, closed_form = ROWS[case]
    result = rs.bootstrap(data, statistic, n_resamples=B, rng=1)
    parts = [result.bootstrap_distribution.reshape(-1, B), np.ravel(plain(*data))]
    parts.append(np.ravel(acceleration_of(left_out(plain, data, np.arange(24)))))
    if closed_form:
        errors = [closed_form(*(c[rows] for c in data)) for rows in rs.indices(24, B, rng=1)]
        parts += [np.reshape(errors, (B, -1)).T, np.ravel(closed_form(*data))]
    assert_allclose(np.ravel(result.acceleration), parts[2], atol=1e-10)
    assert_allclose(np.ravel(result.standard_error), parts[0].std(axis=1, ddof=1))
    assert_allclose(np.ravel(result.bias), parts[0].mean(axis=1) - parts[1], atol=1e-12)
    for method in METHODS if closed_form else METHODS[:-1]:
        for level in (0.5, 0.9):
            ends = (1 - level) / 2, (1 + level) / 2
            exact = [[limit(method, p, *each) for each in zip(*parts, strict=True)] for p in ends]
            found = np.reshape(result.interval(level, method), (2, -1))
            assert_allclose(found, exact, rtol=1e-8, err_msg=method)


@pytest.mark.parametrize("method", METHODS)
def test_the_interval_asked_for_is_the_one_computed_later(method):
    first = rs.bootstrap(X, rs.mean, method=method, confidence_level=0.8, rng=1)
    assert (first.method, first.confidence_level) == (method, 0.8)
    assert first.confidence_interval == first.interval(0.8)
    assert first.confidence_interval == rs.bootstrap(X, rs.mean, rng=1).interval(0.8, method)


@pytest.mark.parametrize("method", METHODS)
def test_one_sided_intervals(method):
    result = rs.bootstrap(X, rs.mean, method=method, confidence_level=0.9, rng=1)
    low, high = result.confidence_interval
    for alternative, exact in [("less", (-np.inf, high)), ("greater", (low, np.inf))]:
        assert result.interval(0.95, alternative=alternative) == approx(exact)
        direct = rs.bootstrap(X, rs.mean, method=method, alternative=alternative, rng=1)
        assert direct.confidence_interval == approx(exact)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-150), (0, -1e150)])
def test_intervals_move_with_the_data(method, shift, scale):
    plain, moved = (rs.bootstrap(x, rs.mean, method=method, rng=1) for x in (X, shift + scale * X))
    back = np.sort((np.array(moved.confidence_interval) - shift) / scale)
    assert_allclose(back, plain.confidence_interval, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [7, 0.1])
def test_constant_data_gives_a_point(method, value):
    with warnings.catch_warnings(action="ignore"):
        result = rs.bootstrap([value] * 6, rs.mean, method=method, rng=1)
    assert result.confidence_interval == (value, value)
    assert (result.standard_error, result.bias) == (0, 0)


@pytest.mark.parametrize("method", METHODS)
def test_many_variables_are_each_as_alone(method):
    table = np.stack([X, U, RESPONSE, X * U, -X, U**2]).reshape(2, 3, 24)
    together = rs.bootstrap((table,), rs.mean, axis=-1, method=method, rng=1)
    alone = [rs.bootstrap(x, rs.mean, method=method, rng=1) for x in table.reshape(6, 24)]
    exact = np.transpose([each.confidence_interval for each in alone]).reshape(2, 2, 3)
    assert_allclose(together.confidence_interval, exact, rtol=1e-9)


@pytest.mark.parametrize(
    ("statistic", "plain", "data"),
    [
        (rs.mean_difference, lambda x, y: x.mean() - y.mean(), (X, Y)),
        (rs.Lift(rs.mean), lambda x, y: x.mean() / y.mean() - 1, (X, Y)),
        (rs.Difference(rs.sd), lambda x, y: stats.tstd(x) - stats.tstd(y), (X, Y)),
        (rs.anova_f, lambda *groups: stats.f_oneway(*groups).statistic, (X, Y, U)),
        (None, lambda x, y, u: x.mean() * y.std() / u.mean(), (X, Y, U)),
    ],
)
def test_bca_of_several_samples_is_scipys(statistic, plain, data):
    result = rs.bootstrap(data, statistic or plain, confidence_level=0.8, n_resamples=B, rng=1)
    theirs = stats.bootstrap(
        data, plain, n_resamples=0, bootstrap_result=result, confidence_level=0.8
    )
    assert_allclose(result.confidence_interval, theirs.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize("statistic", [rs.mean, lambda x, axis: x.mean(axis)])
@pytest.mark.parametrize("offset", [0, 370, 10**9])
def test_bca_counts_ties_as_typed(statistic, offset):
    tenths = np.array([1, 2, 2, 3, 3, 3, 4, 7, 9, 2])
    sums = tenths[rs.indices(10, B, rng=1)].sum(axis=1)
    acceleration = acceleration_of(left_out(np.sum, [tenths], np.arange(10)))
    result = rs.bootstrap((tenths + offset) / 10, statistic, n_resamples=B, rng=1)
    for level in np.linspace(0.1, 0.9, 9):
        exact = [
            limit("BCa", (1 + s * level) / 2, sums, tenths.sum(), acceleration) for s in (-1, 1)
        ]
        assert_allclose(np.array(result.interval(level)) * 100 - offset * 10, exact, atol=0.01)


class TestStudentized:
    def test_a_difference_of_means_uses_welchs_error(self):
        result = rs.bootstrap((X, Y), rs.mean_difference, method="studentized", rng=1)
        first, second = rs.indices((24, 17), 9999, rng=1)
        errors = np.hypot(stats.sem(X[first], axis=1), stats.sem(Y[second], axis=1))
        parts = result.bootstrap_distribution, result.estimate, None, errors
        error = np.hypot(stats.sem(X), stats.sem(Y))
        exact = [limit("studentized", p, *parts, error) for p in (0.025, 0.975)]
        assert_allclose(result.confidence_interval, exact)

    def test_the_inner_bootstrap_comes_near_the_closed_form(self):
        # An inner bootstrap's noise moves a limit by about 3% of the width; this allows 15%.
        options = {"method": "studentized", "n_resamples": 999, "confidence_level": 0.9, "rng": 1}
        exact = rs.bootstrap(X, rs.mean, **options).confidence_interval
        for statistic in (rs.TrimmedMean(0), lambda x, axis: x.mean(axis)):
            found = rs.bootstrap(X, statistic, **options).confidence_interval
            assert_allclose(found, exact, atol=0.15 * (exact.high - exact.low))

    @pytest.mark.parametrize(
        "scheme", [None, rs.Strata(STRATA), rs.Clusters(CLUSTERS), rs.Blocks(3)], ids=repr
    )
    def test_built_ins_and_functions_share_their_inner_resamples(self, scheme):
        options = {"method": "studentized", "n_resamples": 39, "confidence_level": 0.8, "rng": 1}
        built_in, function = (
            rs.bootstrap(X, statistic, scheme=scheme, **options).confidence_interval
            for statistic in (rs.TrimmedMean(0.2), lambda x: stats.trim_mean(x.tolist(), 0.2))
        )
        assert_allclose(built_in, function, rtol=1e-8)

    def test_an_exact_ratio_gives_a_point(self):
        with warnings.catch_warnings(action="ignore"):
            result = rs.bootstrap((0.3 * X, X), rs.ratio, method="studentized", rng=1)
        assert result.confidence_interval == approx((0.3, 0.3))

    def test_errors_follow_the_clusters(self):
        # Clusters of copies tell no more than their first rows do. The margin is as above.
        options = {"method": "studentized", "n_resamples": 999, "confidence_level": 0.9, "rng": 1}
        exact = rs.bootstrap(X, rs.mean, **options).confidence_interval
        scheme = rs.Clusters(np.repeat(np.arange(24), 5))
        found = rs.bootstrap(np.repeat(X, 5), rs.mean, scheme=scheme, **options)
        assert_allclose(found.confidence_interval, exact, atol=0.15 * (exact.high - exact.low))

    @pytest.mark.parametrize("clusters", [None, CLUSTERS])
    def test_wild_errors_are_robust_ones(self, clusters):
        scheme, design = rs.Wild(clusters=clusters), sm.add_constant(PREDICTORS)
        covariance = {"cov_type": "HC3"}
        fit = sm.OLS(RESPONSE, design).fit()
        residuals = fit.resid / (1 - fit.get_influence().hat_matrix_diag)
        if clusters is not None:
            covariance = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
            residuals = fit.resid
        responses = fit.fittedvalues + residuals * rs.weights(24, 199, scheme=scheme, rng=1)
        fits = [sm.OLS(y, design).fit(**covariance) for y in [RESPONSE, *responses]]
        pivots = [(each.params - fit.params) / each.bse for each in fits[1:]]
        exact = fit.params - fits[0].bse * np.quantile(pivots, [0.9, 0.1], axis=0, method="weibull")
        result = rs.bootstrap((PREDICTORS, RESPONSE), rs.ols, scheme=scheme, n_resamples=199, rng=1)
        assert_allclose(result.interval(0.8, "studentized"), exact, rtol=1e-8)


class TestJackknife:
    @pytest.mark.parametrize("case", ROWS)
    @pytest.mark.parametrize("clustered", [False, True])
    def test_values_bias_and_error(self, case, clustered):
        statistic, data, plain, _ = ROWS[case]
        values = left_out(plain, data, CLUSTERS if clustered else np.arange(24)).T
        scheme, n = rs.Clusters(CLUSTERS) if clustered else None, values.shape[-1]
        result = rs.jackknife(data, statistic, scheme=scheme)
        assert_allclose(result.estimate, plain(*data))
        assert_allclose(result.values, values)
        assert_allclose(result.bias, (n - 1) * (values.mean(axis=-1) - plain(*data)), atol=1e-11)
        assert_allclose(result.standard_error, np.sqrt((n - 1) * values.var(axis=-1)))

    def test_it_removes_the_bias_of_the_plug_in_variance(self):
        result = rs.jackknife(X, np.var)
        assert result.estimate - result.bias == approx(X.var(ddof=1))

    def test_two_samples_give_welchs_error(self):
        result = rs.jackknife((X, Y), rs.mean_difference)
        assert result.values.shape == (41,)
        assert result.standard_error == approx(np.hypot(stats.sem(X), stats.sem(Y)))

    def test_strata_give_the_survey_error(self):
        parts = [np.mean(h == STRATA) * stats.sem(X[h == STRATA]) for h in range(3)]
        result = rs.jackknife(X, rs.mean, scheme=rs.Strata(STRATA))
        assert result.standard_error == approx(np.linalg.norm(parts))

    def test_rows_beside_a_huge_outlier_keep_their_digits(self):
        x = np.append(X, 1e15)
        assert rs.jackknife(x, rs.mean).values[-1] == approx(X.mean(), rel=1e-12)
        assert rs.jackknife(x, rs.sd).values[-1] == approx(stats.tstd(X), rel=1e-12)

    @pytest.mark.parametrize("statistic", [rs.sd, lambda x: x.std(ddof=1)])
    def test_acceleration_follows_the_scheme(self, statistic):
        def found(scheme):
            return rs.bootstrap(X, statistic, scheme=scheme, n_resamples=B, rng=1).acceleration

        def within(values, strata):
            means = np.bincount(strata, values) / np.bincount(strata)
            return acceleration_of(values - means[strata])

        rows, clusters = (left_out(stats.tstd, [X], units) for units in (np.arange(24), CLUSTERS))
        assert found(rs.Strata(STRATA)) == approx(within(rows, STRATA))
        assert found(rs.Clusters(CLUSTERS)) == approx(acceleration_of(clusters))
        nested = within(clusters, np.arange(8) // 5)
        assert found(rs.Clusters(CLUSTERS, CLUSTERS // 5)) == approx(nested)


class TestExtending:
    @pytest.mark.parametrize("method", METHODS)
    @pytest.mark.parametrize("case", ["mean", "ols"])
    def test_the_same_key_continues_the_stream(self, case, method):
        statistic, data, *_ = ROWS[case]
        options = {"method": method, "rng": 1}
        first = rs.bootstrap(data, statistic, n_resamples=1237, **options)
        before = first.bootstrap_distribution.copy()
        both = rs.bootstrap(data, statistic, n_resamples=763, bootstrap_result=first, **options)
        whole = rs.bootstrap(data, statistic, n_resamples=2000, **options)
        assert both.n_resamples == 2000
        assert_array_equal(both.bootstrap_distribution, whole.bootstrap_distribution)
        assert_array_equal(first.bootstrap_distribution, before)
        assert_allclose(both.confidence_interval, whole.confidence_interval)
        assert_allclose(both.standard_error, whole.standard_error)

    def test_changing_keys_repeats_no_replicate(self):
        result = None
        for seed in (1, 2, 1, 2):
            result = rs.bootstrap(X, rs.mean, n_resamples=1000, rng=seed, bootstrap_result=result)
        assert np.unique(result.bootstrap_distribution).size == 4000

    def test_studentizing_keeps_each_replicate_with_its_error(self):
        first = rs.bootstrap(X, rs.mean, n_resamples=1000, rng=1)
        both = rs.bootstrap(X, rs.mean, n_resamples=1000, rng=2, bootstrap_result=first)
        known = X[np.vstack([rs.indices(24, 2000, rng=seed) for seed in (1, 2)])]
        nearest = abs(both.bootstrap_distribution[:, None] - known.mean(axis=1)).argmin(axis=1)
        parts = both.bootstrap_distribution, X.mean(), None, stats.sem(known[nearest], axis=1)
        exact = [limit("studentized", p, *parts, stats.sem(X)) for p in (0.025, 0.975)]
        assert_allclose(both.interval(0.95, "studentized"), exact)

    def test_no_new_replicates_changes_only_the_interval(self):
        first = rs.bootstrap(X, rs.mean, rng=1)
        again = rs.bootstrap(X, rs.mean, n_resamples=0, bootstrap_result=first, method="basic")
        assert again.confidence_interval == first.interval(0.95, "basic")

    def test_scipys_result_can_be_extended(self):
        first = stats.bootstrap((X,), np.mean, n_resamples=1000, rng=1)
        both = rs.bootstrap((X,), np.mean, n_resamples=1000, bootstrap_result=first, rng=1)
        assert_array_equal(both.bootstrap_distribution[:1000], first.bootstrap_distribution)
        assert both.standard_error == approx(both.bootstrap_distribution.std(ddof=1))

    def test_a_result_of_another_shape_is_refused(self):
        first = rs.bootstrap((PREDICTORS, RESPONSE), rs.ols, rng=1)
        with pytest.raises(ValueError, match="bootstrap_result"):
            rs.bootstrap(X, rs.mean, bootstrap_result=first)


class TestWarnings:
    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("method", METHODS)
    def test_an_ordinary_call_gives_none(self, method):
        low, high = rs.bootstrap(X, rs.mean, method=method, rng=1).confidence_interval
        assert low < X.mean() < high

    @pytest.mark.parametrize("method", ["percentile", "basic", "BCa", "studentized"])
    def test_too_few_replicates_says_how_many_are_needed(self, method):
        with pytest.warns(RuntimeWarning, match=r"\d,?\d{3}") as caught:
            rs.bootstrap(X, rs.mean, n_resamples=99, confidence_level=0.999, method=method, rng=1)
        assert [warning.filename for warning in caught] == [__file__]

    def test_undefined_replicates_are_counted_and_left_out(self):
        def picky(x):
            return np.nan if x[0] > max(X[0], np.quantile(X, 0.7)) else x.mean()

        with pytest.warns(RuntimeWarning) as caught:
            result = rs.bootstrap(X, picky, method="percentile", n_resamples=B, rng=1)
        replicates = result.bootstrap_distribution
        assert [warning.filename for warning in caught] == [__file__]
        assert result.n_undefined == np.isnan(replicates).sum() > 0
        assert result.standard_error == approx(np.nanstd(replicates, ddof=1))
        assert result.confidence_interval == approx(np.nanquantile(replicates, [0.025, 0.975]))

    def test_bca_is_undefined_when_every_replicate_is_on_one_side(self):
        with pytest.warns(RuntimeWarning, match="BCa"):
            result = rs.bootstrap(X, lambda x: np.unique(x).size, n_resamples=999, rng=1)
        assert np.isnan(result.confidence_interval).all()

    def test_infinite_replicates_are_ordered_like_any_others(self):
        with warnings.catch_warnings(action="ignore"):
            result = rs.bootstrap(([1, 2, 3], [0, 0, 1]), rs.ratio, method="percentile", rng=1)
        assert result.confidence_interval == (3, np.inf)


class TestTheory:
    @pytest.mark.parametrize("sigma", [None, 2.5])
    def test_normal_mean(self, sigma):
        theory = rs.theory.normal_mean(X, sigma=sigma)
        law = stats.norm(X.mean(), sigma / np.sqrt(24) if sigma else stats.sem(X))
        assert (theory.estimate, theory.standard_error) == approx((law.mean(), law.std()))
        assert theory.interval(0.9) == approx(law.interval(0.9))
        assert_allclose(theory.likelihood(U), law.pdf(U))
        for mu in (-3, 0.9, 4):
            assert theory.pvalue(mu, "greater") == approx(law.cdf(mu), rel=1e-9, abs=0)
            assert theory.pvalue(mu, "less") == approx(law.sf(mu), rel=1e-9, abs=0)
            assert theory.pvalue(mu) == approx(2 * min(law.cdf(mu), law.sf(mu)), rel=1e-9, abs=0)

    @pytest.mark.parametrize("intercept", [True, False])
    @pytest.mark.parametrize("x", [U, PREDICTORS, PREDICTORS * [1e-4, 1e4]])
    def test_ols_table(self, x, intercept):
        table = rs.theory.ols_table((x, RESPONSE), model=rs.OLS(intercept=intercept))
        fit = sm.OLS(RESPONSE, sm.add_constant(x) if intercept else x).fit()
        found = table.estimate, table.standard_error, table.statistic, table.pvalue
        assert_allclose(found, [fit.params, fit.bse, fit.tvalues, fit.pvalues], rtol=1e-6)
        assert len(table.to_frame()) == len(table.names) == fit.params.size

    @pytest.mark.parametrize(
        ("call", "name"),
        [
            (lambda: rs.theory.normal_mean([1.0]), "x"),
            (lambda: rs.theory.normal_mean([1, np.nan, 2]), "NaN"),
            (lambda: rs.theory.normal_mean(X, sigma=-1), "sigma"),
            (lambda: rs.theory.normal_mean(X).interval(95), "confidence_level"),
            (lambda: rs.theory.normal_mean(X).pvalue(0, "bigger"), "alternative"),
            (lambda: rs.theory.ols_table(([1, 2], [3, 5])), "rows"),
            (lambda: rs.theory.ols_table((np.ones(24), X)), "rank"),
            (lambda: rs.theory.ols_table((U, X), model=rs.ratio), "model"),
        ],
    )
    def test_bad_input(self, call, name):
        with pytest.raises((ValueError, TypeError), match=name):
            call()


@pytest.mark.parametrize("n_resamples", [999, 300_000])
def test_editing_the_replicates_changes_no_later_answer(n_resamples):
    x = np.sqrt(np.arange(9.0))
    result = rs.bootstrap(x, rs.mean, n_resamples=n_resamples, rng=1)
    result.bootstrap_distribution.sort()
    result.bootstrap_distribution[::2] = np.nan
    assert np.isnan(result.bootstrap_distribution[0])
    for method in "percentile", "studentized":
        alone = rs.bootstrap(x, rs.mean, n_resamples=n_resamples, method=method, rng=1)
        assert result.interval(0.95, method) == alone.confidence_interval


def test_replicates_too_many_to_copy_are_read_only(monkeypatch):
    monkeypatch.setattr("restrap.results.base._MOST_COPIED", 100)
    result = rs.permutation_test((np.arange(9.0), np.ones(9)), rs.welch_t, n_resamples=101, rng=1)
    with pytest.raises(ValueError, match="read-only"):
        result.null_distribution.sort()


def test_a_function_that_has_changed_since_the_run():
    x, power = np.random.default_rng(1).exponential(size=20), 1

    def run(method):
        return rs.bootstrap(
            x, lambda v: np.mean(v**power), n_resamples=999, method=method, trace=False, rng=1
        )

    bca, basic = run("BCa"), run("basic")
    power = 3
    assert bca.interval() == bca.confidence_interval
    assert basic.interval() == basic.confidence_interval
    for ask in (
        lambda: basic.interval(0.8, "BCa"),
        lambda: basic.acceleration,
        lambda: basic.transform(np.exp, confidence_level=0.8),
    ):
        with pytest.raises(ValueError, match="no longer gives"):
            ask()


def test_a_random_function_is_not_taken_for_one_that_has_changed():
    rng = np.random.default_rng(1)
    result = rs.bootstrap(
        rng.normal(size=30), lambda v: v.mean() + rng.normal(0, 0.01), method="basic", rng=1
    )
    assert result.interval(method="BCa") == pytest.approx(result.confidence_interval, abs=0.1)


def test_a_transform_of_groups_keeps_the_order_of_their_rows():
    x, by = np.random.default_rng(1).normal(size=(20, 3)), np.arange(20) % 2
    result = rs.bootstrap((x,), [rs.mean, rs.sd], by=by, n_resamples=999, method="basic", rng=1)
    found = result.transform(np.negative, method="basic")
    assert found.names == [f"negative({t}[{j}])" for j in range(3) for t in ("mean", "sd")] * 2
    np.testing.assert_array_equal(found.bootstrap_distribution, -result.bootstrap_distribution)


def test_a_frame_that_has_changed_since_the_run():
    frame = pd.DataFrame(np.random.default_rng(1).exponential(size=(12, 2)), columns=["x", "y"])
    options = {"n_resamples": 99, "confidence_level": 0.5, "rng": 1}
    basic, bca = (
        rs.bootstrap(frame, lambda d: d.x.mean(), method=method, **options)
        for method in ("basic", "BCa")
    )
    frame["x"] = 0.0
    assert basic.interval(0.5, "BCa") == bca.confidence_interval


def test_going_on_from_several_values_of_many_variables_that_were_not_kept(monkeypatch):
    monkeypatch.setattr("restrap.analysis.streaming._ALWAYS_KEPT", 100)
    x = np.random.default_rng(1).normal(size=(20, 3))

    def run(count, **more):
        return rs.bootstrap(
            (x,), [rs.mean, rs.sd], n_resamples=count, method="basic", rng=1, **more
        )

    found = run(1000, bootstrap_result=run(50_000, keep=False))
    np.testing.assert_array_equal(found.bootstrap_distribution, run(51_000).bootstrap_distribution)
