"""Schemes and regression tests against arch, wildboottest, statsmodels and simulation.

A simulated rate must lie within 4.5 standard errors (a false-alarm rate of 7e-6) of a range that
allows for the method's known small-sample error.
"""

import itertools

import arch.bootstrap
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import signal, stats
from wildboottest.wildboottest import WildboottestCL

import restrap as rs


def panel(seed, clusters=10, slope=0.0):
    """Unequal clusters, in no order, that share part of their predictor and of their error."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(clusters), 3 + np.arange(clusters) % 5))
    x = rng.normal(size=(labels.size, 2)) + rng.normal(size=(clusters, 2))[labels]
    errors = rng.normal(size=labels.size) + rng.normal(size=clusters)[labels]
    return x, 1 + x @ [slope, 2] + errors, labels


def series(seed, n):
    return signal.lfilter([1], [1, -0.5], np.random.default_rng(seed).normal(size=n + 50))[50:]


def assert_rate(hits, low, high):
    error = 4.5 * np.sqrt(max(low * (1 - low), high * (1 - high)) / len(hits))
    assert low - error < np.mean(hits) < high + error


def covers(result, truth, term=()):
    low, high = (np.asarray(limit)[term] for limit in result.confidence_interval)
    return low <= truth <= high


X, Y, LABELS = panel(1, slope=0.3)
DESIGN, N = sm.add_constant(X), len(Y)
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": LABELS}}


class TestPeers:
    @pytest.mark.parametrize(
        ("kind", "peer"),
        [
            ("circular", arch.bootstrap.CircularBlockBootstrap),
            ("moving", arch.bootstrap.MovingBlockBootstrap),
            ("stationary", arch.bootstrap.StationaryBootstrap),
        ],
    )
    @pytest.mark.parametrize("statistic", [np.mean, np.std])
    def test_blocks_have_archs_distribution(self, kind, peer, statistic):
        x = series(1, 75) + np.linspace(0, 2, 75) ** 3  # with edges that matter
        theirs = peer(8, x, seed=1).apply(statistic, 4000).ravel()
        ours = rs.bootstrap(x, statistic, scheme=rs.Blocks(8, kind), n_resamples=50_000, rng=1)
        assert stats.ks_2samp(ours.bootstrap_distribution, theirs).pvalue > 1e-5

    @staticmethod
    def wildboottest(x, y, labels, weights):
        peer = WildboottestCL(
            sm.add_constant(x), y, labels, np.array([0.0, 1, 0]), 9999, seed=1, parallel=False
        )
        peer.get_scores(bootstrap_type="11", impose_null=True)
        peer.get_weights(weights_type=weights)
        for step in ("numer", "denom", "tboot", "vcov", "tstat"):
            getattr(peer, f"get_{step}")()
        return peer

    def test_enumerated_clusters_are_wildboottests(self):
        peer = self.wildboottest(X, Y, LABELS, "rademacher")
        result = rs.coefficient_test((X, Y), 1, scheme=rs.Wild(clusters=LABELS))
        assert result.exact
        assert_allclose(result.statistic, peer.t_stat)
        assert_allclose(np.sort(result.null_distribution), np.sort(peer.t_boot), atol=1e-9)

    @pytest.mark.parametrize("weights", ["rademacher", "mammen", "webb"])
    def test_random_weights_have_wildboottests_distribution(self, weights):
        x, y, labels = panel(2, 25)
        result = rs.coefficient_test((x, y), 1, scheme=rs.Wild(weights, labels), rng=1)
        theirs = self.wildboottest(x, y, labels, weights).t_boot
        assert stats.ks_2samp(result.null_distribution, theirs).pvalue > 1e-5

    @pytest.mark.parametrize(
        ("scheme", "covariance"),
        [
            (rs.Wild(), {"cov_type": "HC3"}),
            (rs.Wild("mammen"), {"cov_type": "HC3"}),
            (rs.Wild("webb"), {"cov_type": "HC3"}),
            (
                rs.Wild(clusters=LABELS),
                {"cov_type": "cluster", "cov_kwds": {"groups": LABELS, "use_correction": False}},
            ),
        ],
        ids=repr,
    )
    def test_wild_standard_errors_are_the_sandwiches(self, scheme, covariance):
        result = rs.bootstrap((X, Y), rs.ols, scheme=scheme, n_resamples=200_000, rng=1)
        fit = sm.OLS(Y, DESIGN).fit(**covariance)
        assert_allclose(result.standard_error, fit.bse, rtol=0.008)  # five standard errors
        assert (abs(result.bias) < 5 * fit.bse / np.sqrt(200_000)).all()

    def test_residual_standard_errors_are_the_classical_ones(self):
        fit = sm.OLS(Y, DESIGN).fit()
        spread = np.std(fit.resid / np.sqrt(1 - fit.get_influence().hat_matrix_diag))
        result = rs.bootstrap((X, Y), rs.ols, scheme=rs.Residuals(), n_resamples=200_000, rng=1)
        assert_allclose(result.standard_error, fit.bse * spread / np.sqrt(fit.scale), rtol=0.008)

    @pytest.mark.parametrize("small_sample", [True, False])
    def test_stratified_standard_errors_are_the_survey_ones(self, small_sample):
        parts = [Y[h == LABELS] for h in range(10)]
        exact = np.sqrt(sum(y.size * y.var(ddof=int(small_sample)) for y in parts)) / N
        scheme = rs.Strata(LABELS, small_sample)
        result = rs.bootstrap(Y, rs.mean, scheme=scheme, n_resamples=200_000, rng=1)
        assert result.standard_error == approx(exact, rel=0.008)

    def test_stratified_sampling_has_the_finite_population_correction(self):
        labels, y = np.repeat([0, 1, 2], [10, 15, 25]), Y[:50]
        exact = np.sqrt(sum(np.sum(labels == h) * y[labels == h].var(ddof=1) for h in range(3)) * 4)
        result = rs.sample(y, rs.mean, 10, scheme=rs.Strata(labels), n_resamples=200_000, rng=1)
        assert result.standard_error == approx(exact / 50, rel=0.008)


class TestCoefficientTest:
    @pytest.mark.parametrize("term", [0, 1, 2])
    @pytest.mark.parametrize("clustered", [False, True])
    def test_replicates_are_refits_of_the_restricted_model(self, term, clustered):
        covariance = CLUSTERED if clustered else {"cov_type": "HC3"}
        scheme = rs.Wild(clusters=LABELS if clustered else None)
        result = rs.coefficient_test((X, Y), term, value=0.4, scheme=scheme, n_resamples=40, rng=1)
        fit = sm.OLS(Y, DESIGN).fit(**covariance)
        assert (result.estimate, result.standard_error) == approx((fit.params[term], fit.bse[term]))
        assert result.statistic == approx((fit.params[term] - 0.4) / fit.bse[term])
        null = sm.OLS(Y - 0.4 * DESIGN[:, term], np.delete(DESIGN, term, 1)).fit()
        residuals = null.resid / (1 if clustered else 1 - null.get_influence().hat_matrix_diag)
        weights = rs.weights(N, 40, scheme=scheme, rng=1)
        refits = [sm.OLS(residuals * w, DESIGN).fit(**covariance).tvalues[term] for w in weights]
        assert_allclose(result.null_distribution, refits, rtol=1e-8)

    def test_freedman_lane_enumerates_the_orders_of_the_residuals(self):
        x, y, design = X[:5], Y[:5], DESIGN[:5]
        residuals = sm.OLS(y, design[:, [0, 2]]).fit().resid
        orders = map(np.array, itertools.permutations(residuals))
        exact = np.array([sm.OLS(e, design).fit(cov_type="HC3").tvalues[1] for e in orders])
        result = rs.coefficient_test((x, y), 1, scheme=rs.Residuals(False), alternative="less")
        assert_allclose(np.sort(result.null_distribution), np.sort(exact), rtol=1e-8)
        assert (result.exact, result.pvalue) == (True, approx(np.mean(exact <= exact[0])))

    @pytest.mark.parametrize(
        "scheme",
        [
            None,
            rs.Wild(clusters=LABELS),
            rs.Wild("webb", LABELS),
            rs.Residuals(),
            rs.Residuals(False),
        ],
        ids=repr,
    )
    @pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
    def test_the_interval_inverts_the_test(self, scheme, alternative):
        def test(value):
            options = {"scheme": scheme, "alternative": alternative, "n_resamples": 1999, "rng": 1}
            return rs.coefficient_test((X, Y), 1, value=value, **options)

        result = test(0)
        low, high = result.confidence_interval(0.9)
        assert (low == -np.inf, high == np.inf) == (alternative == "less", alternative == "greater")
        for limit, outward in [(low, -1), (high, 1)]:
            if np.isfinite(limit):
                step = 1e-3 * outward * result.standard_error
                assert test(limit + step).pvalue <= 0.1 + 1e-12 < test(limit - step).pvalue + 2e-12
        assert test(50).confidence_interval(0.9) == approx((low, high), rel=1e-4)

    def test_too_few_clusters_exclude_no_value(self):
        result = rs.coefficient_test((X, Y), 1, scheme=rs.Wild(clusters=LABELS % 4))
        assert result.confidence_interval(0.95) == (-np.inf, np.inf)

    @pytest.mark.parametrize("scheme", [None, rs.Wild(clusters=LABELS % 5), rs.Residuals(False)])
    def test_units_and_nuisance_terms_change_no_pvalue(self, scheme):
        variants = [(X, Y), (X * [1e-9, 1e9], Y * 1e40), (X + 1e5, Y + 1e6), (X, Y + 1e3 * X[:, 1])]
        found = [rs.coefficient_test(data, 1, scheme=scheme, rng=1).pvalue for data in variants]
        assert found == [found[0]] * 4

    def test_a_lone_intercept_free_predictor(self):
        result = rs.coefficient_test((X[:, 0], Y), 0, model=rs.OLS(intercept=False), rng=1)
        assert result.statistic == approx(sm.OLS(Y, X[:, 0]).fit(cov_type="HC3").tvalues[0])

    def test_a_row_that_is_fitted_exactly_is_refused(self):
        with pytest.raises(ValueError, match="leverage"):
            rs.coefficient_test((np.column_stack([X, np.arange(N) == 3]), Y), 1)

    def test_a_perfect_fit_under_the_null_has_no_pvalue(self):
        with pytest.warns(RuntimeWarning, match="no value"):
            assert np.isnan(rs.coefficient_test((X, 1 + 2 * X[:, 1]), 1).pvalue)


class TestLevels:
    @staticmethod
    def rejections(test):
        return [test(seed).pvalue <= 0.1 for seed in range(800)]

    def test_wild_under_unequal_variances(self):
        def test(seed):
            x, other, noise = np.random.default_rng(seed).normal(size=(3, 40))
            data = np.column_stack([x, x + other]), x + other + abs(x) * noise
            return rs.coefficient_test(data, 1, n_resamples=199, rng=seed)

        assert_rate(self.rejections(test), 0.09, 0.12)

    def test_wild_clusters(self):
        def test(seed):
            x, y, labels = panel(seed, 12)
            scheme = rs.Wild(clusters=labels)
            return rs.coefficient_test((x, y), 1, scheme=scheme, n_resamples=199, rng=seed)

        assert_rate(self.rejections(test), 0.09, 0.12)

    def test_freedman_lane_under_skewed_errors(self):
        def test(seed):
            y = 3 * X[:, 1] + np.random.default_rng(seed).exponential(size=N)
            scheme = rs.Residuals(replace=False)
            return rs.coefficient_test((X, y), 1, scheme=scheme, n_resamples=199, rng=seed)

        assert_rate(self.rejections(test), 0.1, 0.1)

    def test_permuting_whole_clusters(self):
        def test(seed):
            _, y, labels = panel(seed, 14)
            options = {"by": labels < 6, "scheme": rs.Clusters(labels), "n_resamples": 199}
            return rs.permutation_test(y, rs.mean_difference, rng=seed, **options)

        assert_rate(self.rejections(test), 0.09, 0.1)

    def test_permuting_within_confounded_strata(self):
        strata = np.arange(60) // 20
        treated = np.arange(60) % 20 < 4 + 6 * strata

        def test(seed):
            y = np.random.default_rng(seed).normal(3 * strata)
            options = {"by": treated, "scheme": rs.Strata(strata), "n_resamples": 199}
            return rs.permutation_test(y, rs.mean_difference, rng=seed, **options)

        assert_rate(self.rejections(test), 0.1, 0.1)

    @pytest.mark.parametrize(
        ("statistic", "low", "high"), [(rs.mean_difference, 0.22, 0.25), (rs.welch_t, 0.08, 0.1)]
    )
    def test_welch_errs_less_under_unequal_spreads(self, statistic, low, high):
        rng = np.random.default_rng(1)
        data = rng.normal(0, 3, (2000, 10)), rng.normal(0, 1, (2000, 40))
        assert_rate(rs.permutation_test(data, statistic, axis=1, rng=1).pvalue <= 0.05, low, high)


class TestCoverage:
    OPTIONS = {"n_resamples": 499, "method": "percentile"}

    @pytest.mark.parametrize(
        ("small_sample", "low", "high"), [(True, 0.93, 0.95), (False, 0.81, 0.84)]
    )
    def test_fifty_strata_of_two(self, small_sample, low, high):
        labels = np.arange(100) // 2
        x = np.random.default_rng(1).normal(labels, size=(2000, 100))
        scheme = rs.Strata(labels, small_sample)
        result = rs.bootstrap((x,), rs.mean, axis=1, scheme=scheme, method="percentile", rng=1)
        below, above = result.confidence_interval
        assert_rate((below <= 24.5) & (above >= 24.5), low, high)

    def test_clusters(self):
        def hit(seed):
            x, y, labels = panel(seed, 60)
            result = rs.bootstrap(
                (x, y), rs.ols, scheme=rs.Clusters(labels), rng=seed, **self.OPTIONS
            )
            return covers(result, 2, 2)

        assert_rate([hit(seed) for seed in range(500)], 0.92, 0.95)

    @pytest.mark.parametrize("kind", ["circular", "moving", "stationary"])
    def test_blocks(self, kind):
        def hit(seed):
            scheme = rs.Blocks(20, kind)
            return covers(
                rs.bootstrap(series(seed, 1000), rs.mean, scheme=scheme, rng=seed, **self.OPTIONS),
                0,
            )

        assert_rate([hit(seed) for seed in range(500)], 0.92, 0.95)

    @pytest.mark.parametrize(("scheme", "power"), [(rs.Residuals(), 0), (rs.Wild(), 1)], ids=repr)
    def test_regression_errors(self, scheme, power):
        def hit(seed):
            x, noise = np.random.default_rng(seed).normal(size=(2, 80))
            data = x, 2 * x + abs(x) ** power * noise
            return covers(rs.bootstrap(data, rs.ols, scheme=scheme, rng=seed, **self.OPTIONS), 2, 1)

        assert_rate([hit(seed) for seed in range(500)], 0.92, 0.95)


class TestClusters:
    REVENUE, VISITS = np.exp(X[:, 0] / 2), 1 + np.arange(N) % 3

    @pytest.mark.parametrize("arm", [LABELS % 2, np.arange(N) % 2], ids=["nested", "spanning"])
    def test_an_ab_test_is_one_call(self, arm):
        def lift(revenue, visits, other_revenue, other_visits):
            return revenue.sum() / visits.sum() / (other_revenue.sum() / other_visits.sum()) - 1

        data = self.REVENUE, self.VISITS
        options = {"by": arm, "scheme": rs.Clusters(LABELS), "n_resamples": 999, "rng": 1}
        built_in, plain = (
            rs.bootstrap(data, s, method="BCa", **options) for s in (rs.Lift(rs.ratio), lift)
        )
        assert built_in.estimate == approx(lift(*(c[arm == g] for g in (0, 1) for c in data)))
        assert_allclose(built_in.bootstrap_distribution, plain.bootstrap_distribution, atol=1e-12)
        assert_allclose(built_in.confidence_interval, plain.confidence_interval)

    def test_a_cluster_that_spans_groups_is_drawn_whole(self):
        both = np.concatenate([Y, Y + 1])
        options = {"by": np.repeat([1, 0], N), "scheme": rs.Clusters(np.tile(LABELS, 2))}
        result = rs.bootstrap(both, rs.mean_difference, method="percentile", rng=1, **options)
        assert_allclose(result.bootstrap_distribution, 1)

    @pytest.mark.parametrize("statistic", [rs.mean_difference, lambda x, y: x.mean() - y.mean()])
    @pytest.mark.parametrize("stratified", [False, True])
    def test_exact_permutation_of_clusters(self, statistic, stratified):
        picks = itertools.combinations(range(10), 4)
        masks = [np.isin(LABELS, p) for p in picks if not stratified or sum(c % 2 for c in p) == 2]
        exact = np.array([Y[mask].mean() - Y[~mask].mean() for mask in masks])
        scheme = rs.Clusters(LABELS, LABELS % 2 if stratified else None)
        result = rs.permutation_test(
            Y, statistic, by=LABELS >= 4, scheme=scheme, alternative="less"
        )
        assert_allclose(np.sort(result.null_distribution), np.sort(exact), atol=1e-12)
        assert (result.exact, result.pvalue) == (True, approx(np.mean(exact <= exact[0])))


def test_pairings_are_permuted_within_strata():
    x, y, labels = X[:7, 0], Y[:7], np.array(list("abababa"))
    orders = [o for o in map(list, itertools.permutations(range(7))) if (labels[o] == labels).all()]
    exact = [np.corrcoef(x, y[order])[0, 1] for order in orders]
    result = rs.permutation_test((x, y), rs.correlation, scheme=rs.Strata(labels))
    assert_allclose(np.sort(result.null_distribution), np.sort(exact), atol=1e-12)


@pytest.mark.parametrize("scheme", [rs.Wild(), rs.Wild(clusters=LABELS), rs.Residuals()], ids=repr)
def test_a_users_regression_sees_the_same_responses(scheme):
    def fit(x, y):
        return np.linalg.lstsq(sm.add_constant(x), y)[0]

    built_in, plain = (
        rs.bootstrap((X, Y), statistic, paired=True, scheme=scheme, n_resamples=199, rng=1)
        for statistic in (rs.ols, fit)
    )
    assert_allclose(plain.bootstrap_distribution, built_in.bootstrap_distribution, atol=1e-10)


@pytest.mark.parametrize(
    ("scheme", "method"),
    [
        (None, "BCa"),
        (rs.Strata(LABELS), "BCa"),
        (rs.Clusters(LABELS), "studentized"),
        (rs.Blocks(4), "percentile"),
        (rs.Wild(), "studentized"),
        (rs.Residuals(), "studentized"),
    ],
    ids=repr,
)
def test_each_scheme_has_its_default_interval(scheme, method):
    result = rs.bootstrap((X, Y), rs.ols, scheme=scheme, rng=1)
    assert result.method == method
    assert method in repr(result)


class TestFormulas:
    COLUMNS = {"y": Y, "x": X[:, 0], "z": X[:, 1], "kind": np.array(list("cab"))[np.arange(N) % 3]}

    @pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
    def frame(self, request):
        return request.param

    @pytest.mark.parametrize(
        "formula",
        [
            "y ~ x",
            "y ~ x + C(kind)",
            "y ~ x * z",
            "y ~ x + kind - 1",
            "np.exp(z) ~ I(x ** 2)",
            "y ~ 1",
        ],
    )
    def test_fits_are_statsmodels(self, frame, formula):
        fit = smf.ols(formula, pd.DataFrame(self.COLUMNS)).fit()
        result = rs.bootstrap(frame(self.COLUMNS), rs.OLS(formula), rng=1)
        assert dict(zip(result.names, result.estimate, strict=True)) == approx(dict(fit.params))
        table = rs.theory.ols_table(frame(self.COLUMNS), model=rs.OLS(formula))
        assert dict(zip(table.names, table.pvalue, strict=True)) == approx(dict(fit.pvalues))

    def test_a_term_is_a_name_or_a_position(self, frame):
        data, model = frame(self.COLUMNS), rs.OLS("y ~ x + z")
        results = [
            rs.coefficient_test(data, "x", model=model, rng=1),
            rs.coefficient_test(data, 1, model=model, rng=1),
            rs.coefficient_test((data[["x", "z"]], data["y"]), "x", rng=1),
        ]
        exact = rs.coefficient_test((X, Y), 1, rng=1).pvalue
        assert [(result.term, result.pvalue) for result in results] == [("x", exact)] * 3

    @pytest.mark.parametrize("column", ["y", "x", "kind"])
    def test_missing_rows_leave_with_their_labels(self, frame, column):
        holed = self.COLUMNS | {column: [None, *self.COLUMNS[column][1:].tolist()]}
        model = rs.OLS("y ~ x + C(kind)")
        with pytest.raises(ValueError, match="nan_policy"):
            rs.bootstrap(frame(holed), model)
        found = rs.bootstrap(
            frame(holed), model, scheme=rs.Clusters(LABELS), nan_policy="omit", rng=1
        )
        exact = rs.bootstrap(frame(self.COLUMNS)[1:], model, scheme=rs.Clusters(LABELS[1:]), rng=1)
        assert found.n_omitted == 1
        assert_array_equal(found.bootstrap_distribution, exact.bootstrap_distribution)

    @pytest.mark.parametrize(
        "formula", ["y ~ absent", "x + z", "y ~ (x", "kind ~ x", "y ~ x | absent"]
    )
    def test_bad_formulas(self, frame, formula):
        with pytest.raises(ValueError, match="formula"):
            rs.bootstrap(frame(self.COLUMNS), rs.OLS(formula))


WORDS = [f"site {label}" for label in LABELS]
KINDS_OF_LABEL = {
    "list": LABELS.tolist(),
    "tuple": tuple(WORDS),
    "negative and sparse": LABELS * 10**15 - 7,
    "uint8": LABELS.astype(np.uint8),
    "floats": LABELS / 3,
    "text": np.array(WORDS),
    "bytes": np.array(WORDS, "S"),
    "dates": np.datetime64("2020-01-01") + LABELS,
    "pandas text": pd.Series(WORDS),
    "pandas nullable": pd.Series(LABELS, dtype="Int64"),
    "pandas categorical": pd.Categorical(WORDS, ["unused", *sorted(set(WORDS))]),
    "polars text": pl.Series(WORDS),
    "polars categorical": pl.Series(WORDS, dtype=pl.Categorical),
}


@pytest.mark.parametrize("kind", KINDS_OF_LABEL)
@pytest.mark.parametrize("scheme", [rs.Strata, rs.Clusters, lambda c: rs.Wild(clusters=c)])
def test_labels_of_every_kind(scheme, kind):
    found, exact = (
        rs.bootstrap((X, Y), rs.ols, scheme=scheme(labels), n_resamples=999, rng=1)
        for labels in (KINDS_OF_LABEL[kind], LABELS)
    )
    assert_array_equal(found.bootstrap_distribution, exact.bootstrap_distribution)


@pytest.mark.parametrize(
    "labels",
    [
        [None, *WORDS[1:]],
        [np.nan, *WORDS[1:]],
        np.append(np.nan, LABELS[1:]),
        np.ma.array(LABELS, mask=np.arange(N) == 0),
        pd.Categorical([None, *WORDS[1:]]),
        pd.Series([None, *LABELS[1:]], dtype="Int64"),
        pl.Series([None, *WORDS[1:]]),
    ],
)
@pytest.mark.parametrize("scheme", [rs.Strata, rs.Clusters])
def test_a_missing_label_is_a_missing_value(scheme, labels):
    with pytest.raises(ValueError, match="missing label.*position 0"):
        rs.bootstrap(Y, rs.mean, scheme=scheme(labels))
    found = rs.bootstrap(Y, rs.mean, scheme=scheme(labels), nan_policy="omit", rng=1)
    exact = rs.bootstrap(Y[1:], rs.mean, scheme=scheme(LABELS[1:]), rng=1)
    assert (found.n_omitted, found.confidence_interval) == (1, exact.confidence_interval)


TWO, ROWS = (Y, X[:, 0]), np.arange(N)


@pytest.mark.parametrize(
    ("verb", "arguments", "scheme", "options", "reason"),
    [
        (rs.bootstrap, (Y, rs.mean), rs.Wild(), {}, "regression|ols"),
        (rs.bootstrap, (Y, rs.mean), rs.Residuals(), {}, "regression|ols"),
        (rs.bootstrap, (Y, lambda x: x.mean()), rs.Wild(), {}, "regression|ols"),
        (rs.bootstrap, (Y, rs.mean), rs.Blocks(3), {"method": "BCa"}, "jackknife"),
        (rs.bootstrap, ((X, Y), rs.ols), rs.Wild(), {"method": "BCa"}, "jackknife"),
        (rs.bootstrap, (Y, rs.mean), rs.Blocks(N + 1), {}, "length"),
        (rs.bootstrap, (Y, rs.mean), rs.Strata(ROWS == 0), {}, "only one row"),
        (rs.bootstrap, (Y, rs.mean), rs.Clusters(0 * ROWS), {}, "only one cluster"),
        (rs.bootstrap, (Y, rs.mean), rs.Clusters(LABELS[1:]), {}, "clusters has"),
        (rs.bootstrap, (TWO, rs.mean_difference), rs.Strata(LABELS), {}, "tuple"),
        (rs.bootstrap, (Y, rs.mean), rs.Strata([1, "a"] * (N // 2)), {}, "one kind"),
        (rs.bootstrap, (Y, rs.mean), "clusters", {}, "scheme"),
        (rs.jackknife, (Y, rs.mean), rs.Blocks(3), {}, "jackknife"),
        (rs.sample, (Y, rs.mean, 5), rs.Clusters(LABELS), {}, "scheme"),
        (rs.sample, (Y, rs.mean, 5), rs.Strata(LABELS), {}, "size"),
        (rs.permutation_test, (TWO, rs.welch_t), rs.Blocks(3), {}, "scheme"),
        (rs.permutation_test, ((X, Y), rs.ols), rs.Wild(), {}, "coefficient_test"),
        (rs.permutation_test, (TWO, rs.correlation), rs.Clusters(LABELS), {}, "scheme"),
        (rs.permutation_test, (TWO, rs.paired_t), rs.Blocks(3), {}, "scheme"),
        (rs.permutation_test, (Y, rs.welch_t), rs.Clusters(LABELS), {"by": ROWS % 2}, "group"),
        (rs.coefficient_test, ((X, Y), 1), rs.Clusters(LABELS), {}, "Wild"),
        (rs.coefficient_test, ((X, Y), 1), rs.Blocks(3), {}, "Wild"),
        (rs.coefficient_test, ((X, Y), 1), rs.Wild(clusters=0 * ROWS), {}, "only one cluster"),
    ],
)
def test_what_has_no_meaning_is_refused(verb, arguments, scheme, options, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        verb(*arguments, scheme=scheme, **options)
