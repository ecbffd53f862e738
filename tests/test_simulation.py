"""`coverage` and `power` against closed forms and independent simulations.

Each comparison of rates allows 4.5 standard errors, for a false-alarm rate of 7e-6.
"""

import functools
import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs

METHODS = ("percentile", "basic", "BCa", "normal", "studentized", "theory")


def assert_rate(found, exact, count, slack=0.0):
    assert np.all(abs(found - exact) < 4.5 * np.sqrt(exact * (1 - exact) / count) + slack)


def line(rng, size, slope=2.0):
    x = rng.normal(size=size)
    return x, 1 + slope * x + rng.normal(size=size)


@pytest.fixture(scope="module")
def exponential():
    return rs.coverage(
        stats.expon(), rs.mean, 20, truth=1, methods=METHODS, n_datasets=20_000, rng=1
    )


class TestCoverage:
    @pytest.mark.parametrize(
        ("method", "rate"),
        [("percentile", 0.905), ("basic", 0.886), ("BCa", 0.916), ("studentized", 0.947)],
    )
    def test_means_of_twenty_exponentials(self, exponential, method, rate):
        # The rates come from a NumPy simulation of as many data sets, which doubles the variance.
        assert_rate(exponential.coverage[method], rate, 10_000)
        assert exponential.too_low[method] > exponential.too_high[method]

    @pytest.mark.parametrize("method", METHODS)
    def test_the_shares_add_up(self, exponential, method):
        rate = exponential.coverage[method]
        assert rate + exponential.too_low[method] + exponential.too_high[method] == approx(1)
        assert exponential.n_undefined[method] == 0
        error = np.sqrt(rate * (1 - rate) / 20_000)
        assert exponential.monte_carlo_error[method] == approx(error, rel=1e-3)

    def test_the_result_prints_and_pickles(self, exponential):
        assert all(method in repr(exponential) for method in METHODS)
        assert len(exponential.to_frame()) == len(METHODS)
        assert pickle.loads(pickle.dumps(exponential)).coverage == exponential.coverage

    def test_the_t_interval_is_exact_for_normal_data(self):
        options = {"truth": 3, "methods": ["theory"], "confidence_level": 0.8, "rng": 1}
        result = rs.coverage(stats.norm(3, 2), rs.mean, 5, **options)
        assert_rate(result.coverage["theory"], 0.8, 10_000)
        assert_rate(result.too_low["theory"], 0.1, 10_000)
        width = stats.chi(4, scale=2 * stats.t.ppf(0.9, 4) / np.sqrt(5))
        assert result.width["theory"] == approx(width.mean(), abs=4.5 * width.std() / 100)

    def test_each_data_set_has_its_own_resamples(self):
        def fixed(rng, size):
            return np.arange(size) ** 0.5

        # Only the resamples vary, and the truth is set at the median of the lower limit.
        options = {"confidence_level": 0.5, "n_resamples": 999}
        lows = [
            rs.bootstrap(
                fixed(None, 20), rs.mean, method="percentile", rng=i, **options
            ).confidence_interval.low
            for i in range(1000)
        ]
        result = rs.coverage(
            fixed, rs.mean, 20, truth=np.median(lows), n_datasets=1000, rng=1, **options
        )
        assert_rate(result.too_high["percentile"], 0.5, 500)

    def test_a_population_supplies_its_truth(self):
        population = np.random.default_rng(1).gamma(2, size=40)
        rates = []
        for replace in (True, False):
            rows = rs.indices(40, 4000, size=20, replace=replace, rng=2)
            low, high = rs.bootstrap(
                (population[rows],), rs.mean, axis=1, rng=3
            ).confidence_interval
            exact = np.mean((low <= population.mean()) & (population.mean() <= high))
            result = rs.coverage(population, rs.mean, 20, replace=replace, n_datasets=4000, rng=1)
            assert_rate(result.coverage["BCa"], exact, 2000, slack=0.005)
            rates.append(result.coverage["BCa"])
        assert rates[1] > rates[0] + 0.03  # half the population leaves half the variance

    def test_functions_see_the_data_sets_and_resamples_of_built_ins(self):
        options = {"truth": 1, "methods": METHODS[:4], "n_datasets": 60, "rng": 1}
        exact = rs.coverage(stats.expon(), rs.mean, 20, **options)
        for function in (lambda x, axis: x.mean(axis), numba.njit(lambda x: x.mean())):
            found = rs.coverage(stats.expon(), function, 20, **options)
            assert found.coverage == exact.coverage
            assert found.width == approx(exact.width)

    def test_two_samples_have_welchs_interval(self):
        parents, methods = (stats.norm(1, 3), stats.norm(0, 1)), ("theory", "percentile")
        result = rs.coverage(parents, rs.mean_difference, (10, 40), truth=1, methods=methods, rng=1)
        assert_rate(result.coverage["theory"], 0.95, 10_000, slack=0.002)
        assert 0.89 < result.coverage["percentile"] < 0.93

    def test_regression_gives_a_rate_for_each_term(self):
        options = {"truth": [1, 2], "methods": ("theory", "percentile"), "n_datasets": 2000}
        result = rs.coverage(line, rs.ols, 30, scheme=rs.Wild(), rng=1, **options)
        assert np.shape(result.coverage["theory"]) == (2,)
        assert_rate(result.coverage["theory"], 0.95, 2000)
        assert_rate(result.coverage["percentile"], 0.935, 2000, slack=0.015)

    def test_a_scheme_is_followed(self):
        labels = np.arange(150) // 5

        def copies(rng, size):
            return rng.normal(size=30)[labels]

        options = {"truth": 0, "methods": ("percentile", "theory"), "n_datasets": 2000, "rng": 1}
        result = rs.coverage(copies, rs.mean, 150, scheme=rs.Clusters(labels), **options)
        assert_rate(result.coverage["percentile"], 2 * stats.t.cdf(1.96 * 0.983, 29) - 1, 2000)
        assert_rate(result.coverage["theory"], 0.95, 2000)  # the t interval of 30 cluster means

    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    def test_undefined_intervals_are_counted(self):
        def picky(x, axis):
            return np.where(x.min(axis) > 0, np.nan, x.mean(axis))

        options = {"truth": 0, "methods": ["basic"], "n_datasets": 400, "n_resamples": 99, "rng": 1}
        result = rs.coverage(stats.norm(), picky, 2, **options)
        assert_rate(result.n_undefined["basic"] / 400, 0.25, 400)

    def test_what_has_no_meaning_is_refused(self):
        with pytest.raises(ValueError, match="theory"):
            rs.coverage(stats.norm(), rs.median, 20, truth=0, methods=["theory"])
        with pytest.raises(ValueError, match="jackknife"):
            rs.coverage(stats.norm(), rs.mean, 20, truth=0, methods=["BCa"], scheme=rs.Blocks(2))


def t_power(n, effect, level):
    return stats.nct.sf(stats.t.isf(level, 2 * n - 2), 2 * n - 2, effect * np.sqrt(n / 2))


class TestPower:
    PARENTS = stats.norm(0.8), stats.norm()
    PERMUTATION = functools.partial(
        rs.permutation_test, statistic=rs.mean_difference, alternative="greater", n_resamples=999
    )

    @pytest.mark.parametrize("nested", [True, False])
    def test_a_grid_of_sizes_has_the_power_of_the_t_test(self, nested):
        def t_test(x, y, axis):
            return stats.ttest_ind(x, y, axis=axis, alternative="greater").pvalue

        sizes, test = np.array([10, 20]), self.PERMUTATION if nested else t_test
        result = rs.power(test, self.PARENTS, (sizes, sizes), significance=0.05, rng=1)
        assert result.pvalues.shape == (2, 10_000)
        assert_rate(result.power, t_power(sizes, 0.8, 0.05), 10_000, slack=0.005)
        error = np.sqrt(result.power * (1 - result.power) / 10_000)
        assert_allclose(result.monte_carlo_error, error, rtol=1e-3)

    @pytest.mark.parametrize(("sizes", "n_resamples"), [((20, 20), 9), ((2, 3), np.inf)])
    def test_null_pvalues_are_uniform(self, sizes, n_resamples):
        test = functools.partial(self.PERMUTATION, n_resamples=n_resamples)
        result = rs.power(test, [stats.expon()] * 2, sizes, significance=0.5, rng=1)
        found, counts = np.unique(result.pvalues, return_counts=True)
        assert_allclose(found, np.arange(1, 11) / 10)
        assert stats.chisquare(counts).pvalue > 1e-5

    def test_each_data_set_has_its_own_permutations(self):
        x, y = np.random.default_rng(1).normal(size=(2, 20))
        parents = (lambda rng, size: x), (lambda rng, size: y)
        result = rs.power(self.PERMUTATION, parents, (20, 20), n_resamples=2000, rng=1)
        exact = self.PERMUTATION((x, y), n_resamples=4_000_000, rng=2).pvalue
        assert_rate(result.pvalues.mean(), exact, 1_300_000, slack=0.001)
        assert result.pvalues.std() == approx(np.sqrt(exact * (1 - exact) / 999), rel=0.08)

    @pytest.mark.parametrize(
        "statistic", [rs.mean_difference, lambda x, y, axis: x.mean(axis) - y.mean(axis)]
    )
    def test_nested_tests_count_ties(self, statistic):
        x, y = np.array([37, 36.9, 37.2, 37]), np.array([36.5, 36.9, 37, 36.8])
        parents = (lambda rng, size: x), (lambda rng, size: y)
        test = functools.partial(self.PERMUTATION, statistic=statistic)
        result = rs.power(test, parents, (4, 4), significance=0.5, n_resamples=5, rng=1)
        assert_allclose(result.pvalues, 7 / 70)

    def test_a_test_that_can_never_reject_is_pointed_out(self):
        test = functools.partial(self.PERMUTATION, n_resamples=19)
        with pytest.warns(RuntimeWarning, match="at least 99"):
            assert rs.power(test, self.PARENTS, (20, 20), n_resamples=50, rng=1).power == 0

    def test_a_longer_run_begins_with_the_shorter(self):
        short, long = (
            rs.power(self.PERMUTATION, self.PARENTS, (20, 20), n_resamples=n, batch=b, rng=1)
            for n, b in [(300, 7), (1000, None)]
        )
        assert_array_equal(short.pvalues, long.pvalues[:300])

    def test_coefficients_over_a_grid_of_slopes(self):
        test = functools.partial(rs.coefficient_test, term=1, n_resamples=199)
        options = {"significance": 0.05, "n_resamples": 2000, "rng": 1}
        result = rs.power(test, line, 60, kwargs={"slope": [0, 0.3]}, **options)
        assert_rate(result.power[0], 0.05, 2000, slack=0.005)
        assert_rate(result.power[1], 0.58, 2000, slack=0.04)  # the classical t test has 0.62

    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    def test_data_sets_without_a_pvalue_are_counted(self):
        def coins(rng, size):
            return rng.integers(0, 2, size)

        result = rs.power(self.PERMUTATION, [coins] * 2, (2, 2), rng=1)
        assert result.n_undefined == 0
        test = functools.partial(rs.permutation_test, statistic=rs.welch_t)
        result = rs.power(test, [coins] * 2, (2, 2), rng=1)
        assert result.n_undefined == np.isnan(result.pvalues).sum()
        assert_rate(result.n_undefined / 10_000, 1 / 8, 10_000)

    def test_a_data_set_without_a_pvalue_does_not_reject(self):
        def test(x, axis):
            return np.where(x[..., 0] < 0.3, np.nan, x[..., 1])

        with pytest.warns(RuntimeWarning, match="count as no rejection"):
            result = rs.power(test, stats.uniform(), 2, significance=0.5, rng=1)
        assert_rate(result.power, 0.7 * 0.5, 10_000)


def test_a_grid_of_power_shows_one_bar(capsys):
    options = {"kwargs": {"popmean": 0}, "n_resamples": 50, "progress": True, "rng": 1}
    rs.power(stats.ttest_1samp, stats.norm(), [5, 6, 7], **options)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and "150/150" in shown


def test_a_row_that_is_fitted_exactly_leaves_the_nested_test_undefined():
    def parent(rng, size):
        return np.column_stack([rng.normal(size=size), np.arange(size) == 0]), rng.normal(size=size)

    test = functools.partial(rs.coefficient_test, term=1, n_resamples=99)
    with pytest.warns(RuntimeWarning, match="20 of 20 p-values"):
        result = rs.power(test, parent, 30, significance=0.05, n_resamples=20, rng=1)
    assert np.isnan(result.pvalues).all()


def mixed_columns(rng, size):
    return rng.normal(0, 1, (size, 2)), rng.integers(0, 9, size)


def one_column(rng, size):
    return rng.random(2 * size)[::2]


@pytest.mark.parametrize(("parent", "statistic"), [(mixed_columns, rs.ols), (one_column, rs.sd)])
def test_a_compiled_parent_draws_what_it_does_uncompiled(parent, statistic):
    plain, compiled = (rs.simulate(f, statistic, 9, rng=1) for f in (parent, numba.njit(parent)))
    assert_allclose(compiled.sampling_distribution, plain.sampling_distribution, atol=1e-9)


def test_a_compiled_parent_that_changes_its_size_is_refused():
    parent = numba.njit(lambda rng, size: rng.random(size + int(rng.random() < 0.001)))
    with pytest.raises(ValueError, match="parent must return 9 rows"):
        rs.simulate(parent, rs.mean, 9, rng=1)


def test_a_parent_may_give_a_matrix_of_variables():
    matrix = np.random.default_rng(1).normal(size=(12, 3))

    def parent(rng, size):
        return matrix

    found = rs.simulate(parent, rs.sd, 12, n_resamples=2).sampling_distribution
    np.testing.assert_allclose(found.T, [matrix.std(axis=0, ddof=1)] * 2)
    found = rs.coverage(parent, rs.mean, 12, truth=0, methods="theory", n_datasets=2).bias
    np.testing.assert_allclose(found, matrix.mean(axis=0))
    with pytest.raises(ValueError, match="parent must give vectors"):
        rs.simulate(lambda rng, size: (matrix, matrix), rs.correlation, 12)
