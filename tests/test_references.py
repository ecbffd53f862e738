"""Worked examples, published analyses, and inputs that break other libraries.

Expected values are exact unless a margin is given. Each Monte Carlo comparison allows about five
standard errors, for a false-alarm rate below 1e-5.
"""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import restrap as rs

MALES = [96, 98, 112, 101, 101, 114, 104, 93, 95, 106]
FEMALES = [115, 104, 105, 101, 93, 121, 106, 77, 104, 94]
CATCH = [96, 98, 112, 101, 114, 106]
MANY = 1_000_000


def assert_interval(result, method, exact, digits):
    """The exact 95% limits lie between those at levels a Monte Carlo error to either side."""
    margin = 14 * np.sqrt(0.025 * 0.975 / result.n_resamples)
    inner, outer = (result.interval(0.95 + side * margin, method) for side in (-1, 1))
    slack = 10.0**-digits
    assert outer.low - slack <= exact[0] <= inner.low + slack
    assert inner.high - slack <= exact[1] <= outer.high + slack


def assert_spread(replicates, exact):
    error = exact * np.sqrt((stats.kurtosis(replicates) + 2) / (4 * replicates.size))
    assert replicates.std(ddof=1) == approx(exact, abs=5 * error)


def assert_average(replicates, exact):
    assert replicates.mean() == approx(exact, abs=5 * stats.sem(replicates))


def pvalue(data, alternative, statistic=rs.mean_difference, **options):
    return rs.permutation_test(data, statistic, alternative=alternative, rng=1, **options).pvalue


class TestPond:
    def test_three_of_each_sex(self):
        caught = rs.sample((MALES, FEMALES), rs.mean_difference, (3, 3), n_resamples=MANY, rng=1)
        assert caught.parameter == approx(0, abs=1e-12)
        assert_average(caught.sampling_distribution, 0)
        assert_spread(caught.sampling_distribution, np.sqrt(231 / 5))
        assert caught.standard_error == approx(caught.sampling_distribution.std(ddof=1))

    def test_bootstrap_of_the_mean(self):
        result = rs.bootstrap(CATCH, rs.mean, n_resamples=MANY, rng=1)
        assert result.estimate == 104.5
        assert_spread(result.bootstrap_distribution, np.sqrt(551 / 72))
        assert_interval(result, "percentile", (99.1667, 110), 4)

    def test_bootstrap_of_the_sd(self):
        result = rs.bootstrap(CATCH, rs.sd, n_resamples=MANY, rng=1)
        assert result.estimate == approx(7.422937, abs=1e-6)
        assert_interval(result, "percentile", (3.141125, 8.824209), 6)

    @pytest.mark.parametrize(
        ("alternative", "count"), [("less", 339), ("greater", 613), ("two-sided", 678)]
    )
    def test_permutation(self, alternative, count):
        fish = [96, 112, 101, 101, 114, 104], [115, 104, 105, 101, 93, 121]
        result = rs.permutation_test(fish, rs.mean_difference, alternative=alternative)
        assert result.statistic == approx(-11 / 6)
        assert (result.exact, result.n_resamples, result.monte_carlo_error) == (True, 924, 0)
        assert result.pvalue == approx(count / 924)


class TestIQ:
    def test_theory(self, shared_data):
        iq = shared_data("mathsIQ_60.csv")["IQ"]
        theory = rs.theory.normal_mean(iq)
        assert (theory.estimate, rs.sd(iq)) == approx((104.6, 11.366320), abs=1e-6)
        assert theory.standard_error == approx(1.467386, abs=1e-6)
        assert theory.pvalue(102.1, "greater") == approx(0.044218, abs=1e-6)
        assert theory.pvalue(100, "greater") == approx(0.000860, abs=1e-6)
        grid = np.linspace(95, 115, 201)
        likelihood = theory.likelihood(grid)
        assert (grid[likelihood.argmax()], likelihood.max()) == approx((104.6, 0.271873), abs=1e-6)

    def test_bootstrap(self, shared_data):
        result = rs.bootstrap(shared_data("mathsIQ_60.csv")["IQ"], rs.mean, n_resamples=MANY, rng=1)
        assert_spread(result.bootstrap_distribution, 1.455106)

    def test_simulation(self):
        result = rs.simulate(stats.norm(100, 15), rs.mean, 60, n_resamples=200_000, rng=1)
        assert_average(result.sampling_distribution, 100)
        assert_spread(result.sampling_distribution, 15 / np.sqrt(60))


class TestPokemon:
    def test_small_samples_bias_the_slope(self, shared_data):
        frame = shared_data("pokemon.csv")
        result = rs.sample((frame.weight_kg, frame.height_m), rs.ols, 15, n_resamples=MANY, rng=1)
        assert result.names == ["Intercept", "weight_kg"]
        assert result.parameter == approx([0.775612595, 0.006509202], abs=1e-9)
        assert (abs(result.mean - [0.67693, 0.008978]) < [0.0016, 0.00004]).all()
        assert result.standard_error == approx([0.2510, 0.006246], rel=0.02)
        assert result.bias[1] / result.parameter[1] == approx(0.38, abs=0.01)

    def test_a_true_linear_model_does_not(self):
        def parent(rng, size):
            weight = rng.exponential(60, size)
            return weight, 0.8 + 0.0065 * weight + rng.normal(0, 0.5, size)

        result = rs.simulate(parent, rs.ols, 15, n_resamples=20_000, rng=1)
        for replicates, truth in zip(result.sampling_distribution, [0.8, 0.0065], strict=True):
            assert_average(replicates, truth)


class TestPublished:
    def test_aircondit(self, shared_data):
        hours = shared_data("aircondit.csv")["hours"]
        result = rs.bootstrap(hours, rs.mean, n_resamples=MANY, rng=1)
        assert_spread(result.bootstrap_distribution, 37.65255)
        assert_interval(result, "normal", (34.286, 181.881), 3)
        assert_interval(result, "basic", (25, 169.417), 3)
        assert_interval(result, "percentile", (46.75, 191.167), 3)
        assert_interval(result, "BCa", (56.917, 226.0), 3)
        assert_interval(result, "studentized", (47.079, 292.044), 3)

    def test_city(self, shared_data):
        city = shared_data("city.csv")
        result = rs.bootstrap((city.x, city.u), rs.ratio, n_resamples=MANY, rng=1)
        assert result.bias == approx(0.03947, abs=5 * result.standard_error / np.sqrt(MANY))
        assert result.acceleration == approx(-0.0112032, abs=1e-7)
        assert_interval(result, "percentile", (1.2511, 2.1070), 4)
        assert_interval(result, "BCa", (1.2468, 2.0888), 4)
        assert_interval(result, "studentized", (1.2454, 2.0954), 4)

    def test_sleep(self, shared_data):
        sleep = shared_data("sleep.csv")
        exact = {"by": sleep.group, "n_resamples": np.inf}
        assert pvalue(sleep.extra, "two-sided", **exact) == approx(15048 / 184756)
        assert pvalue(sleep.extra, "two-sided", scheme=rs.Strata(sleep.ID), **exact) == 4 / 1024
        pairs = [sleep.extra[sleep.group == group].to_numpy() for group in (1, 2)]
        assert pvalue(pairs, "two-sided", rs.paired_t) == 4 / 1024
        assert pvalue(pairs, "two-sided", permutation_type="samples") == 4 / 1024

    @pytest.mark.parametrize(("kind", "exact"), [("circular", 0.132178), ("moving", 0.128696)])
    def test_lynx(self, shared_data, kind, exact):
        logs = np.log(shared_data("lynx.csv").trappings)
        result = rs.bootstrap(logs, rs.mean, scheme=rs.Blocks(20, kind), n_resamples=MANY, rng=1)
        assert_spread(result.bootstrap_distribution, exact)

    @pytest.mark.parametrize("wild", [True, False])
    def test_petersen(self, shared_data, wild):
        panel = shared_data("petersen_cl.csv")
        scheme = rs.Wild(clusters=panel.firm) if wild else rs.Clusters(panel.firm)
        result = rs.bootstrap((panel.x, panel.y), rs.ols, scheme=scheme, n_resamples=200_000, rng=1)
        assert result.estimate[1] == approx(1.034833, abs=1e-6)
        assert_spread(result.bootstrap_distribution[1], 0.050540 if wild else 0.05055)

    def test_longley(self, shared_data):
        frame = shared_data("Longley.csv")
        certified = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683]
        certified += [-1.03322686717359, -0.0511041056535807, 1829.15146461355]
        assert rs.ols(frame.drop(columns="y"), frame.y) == approx(certified, rel=1e-10, abs=0)

    def test_pontius(self, shared_data):
        frame = shared_data("Pontius.csv")
        certified = [6.73565789473684e-4, 7.32059160401003e-7, -3.16081871345029e-15]
        powers = np.column_stack([frame.x, frame.x**2])
        assert rs.ols(powers, frame.y) == approx(certified, rel=1e-11, abs=0)

    def test_numacc3(self, shared_data):
        y = shared_data("NumAcc3.csv").y
        assert rs.mean(y) == approx(1000000.2, rel=1e-15)
        assert rs.sd(y) == approx(0.1, rel=1e-9)


def numpy_welch(x, y):
    with np.errstate(all="ignore"):
        return (x.mean() - y.mean()) / np.sqrt(x.var(ddof=1) / x.size + y.var(ddof=1) / y.size)


class TestAwkwardInputs:
    @pytest.mark.parametrize(
        ("x", "y", "statistic", "alternative", "exact"),
        [
            ([2, 2, 3], [1, 2, 2], rs.mean_difference, "greater", 6 / 20),
            ([37, 36.9, 37.2, 37], [36.5, 36.9, 37, 36.8], rs.mean_difference, "greater", 7 / 70),
            ([0.1, 0.5], [0.2, 0.4], rs.mean_difference, "less", 4 / 6),
            ([1, 1, 1], [0, 0, 0], rs.welch_t, "greater", 1 / 20),
            ([1, 1, 1, 0], [0, 0, 0, 1], rs.welch_t, "greater", 17 / 70),
            ([0.1, 0.7, 0.7], [0.1, 0.1, 0.7], numpy_welch, "greater", 10 / 20),
        ],
        ids=["ties", "hidden ties", "zero", "infinite", "infinite replicates", "false ties"],
    )
    def test_exact_pvalues(self, x, y, statistic, alternative, exact):
        assert pvalue((x, y), alternative, statistic) == approx(exact)

    def test_no_pvalue_is_zero(self):
        assert pvalue((np.arange(101, 113), np.arange(1, 13)), "greater", n_resamples=99) == 0.01

    @pytest.mark.parametrize(
        "x",
        [
            [1, np.nan, 4],
            [1, None, 4],
            np.ma.array([1, 99, 4], mask=[0, 1, 0]),
            pd.Series([1, None, 4], dtype="Int64"),
            pl.Series([1, None, 4]),
        ],
        ids=["NaN", "None", "masked", "pandas", "polars"],
    )
    def test_missing_values(self, x):
        with pytest.raises(ValueError, match="position 1.*nan_policy"):
            pvalue((x, [2, 3, 5]), "two-sided")
        assert pvalue((x, [2, 3, 5]), "two-sided", nan_policy="omit") == approx(4 / 5)

    @pytest.mark.parametrize("scale", [1, 0.1])
    def test_ties_in_bca(self, scale):
        result = rs.bootstrap([scale] * 7 + [0] * 23, rs.mean, n_resamples=100_000, rng=1)
        assert result.confidence_interval == approx((0.1 * scale, 0.4 * scale))

    @pytest.mark.parametrize("statistic", [rs.mean, lambda x: x.mean()])
    def test_integers_do_not_wrap(self, statistic):
        x = np.array([1, 2, 3], np.uint8)
        assert pvalue((x,), "greater", statistic, permutation_type="samples") == 1 / 8

    def test_a_flat_jackknife(self):
        assert rs.bootstrap([1, 3, 3, 3, 8], rs.median, rng=1).confidence_interval == (1, 8)
        assert rs.bootstrap([7] * 6, rs.mean, rng=1).confidence_interval == (7, 7)

    def test_bca_takes_linear_memory(self):
        x = np.arange(50_000) % 10 == 0
        rs.bootstrap(x, rs.mean, n_resamples=999, rng=1)  # compiling takes memory too
        tracemalloc.start()
        try:
            result = rs.bootstrap(x, rs.mean, n_resamples=999, rng=1)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert result.acceleration == approx(4 / (9 * np.sqrt(x.size)))
        assert peak < 50 * 8 * x.size

    def test_cancellation(self):
        result = rs.bootstrap(1e9 + np.arange(3), rs.var, method="percentile", rng=1)
        equal = np.ptp(rs.indices(3, 9999, rng=1), axis=1) == 0
        assert_average(result.bootstrap_distribution, 2 / 3)
        assert (result.bootstrap_distribution[equal] == 0).all()
        assert (result.bootstrap_distribution[~equal] > 0.33).all()

    def test_singular_resamples(self):
        data = [0, 0, 0, 1], [1, 2, 3, 7]
        with pytest.warns(RuntimeWarning) as caught:
            result = rs.bootstrap(data, rs.ols, method="percentile", n_resamples=100_000, rng=1)
        slopes = result.bootstrap_distribution[1]
        assert len(caught) == 1
        assert result.n_undefined[1] == np.isnan(slopes).sum()
        assert_average(np.isnan(result.bootstrap_distribution[0]), 1 / 256)  # no row has x = 0
        assert_average(np.isnan(slopes), 82 / 256)
        assert_average(slopes[~np.isnan(slopes)], 5)
        assert [limit[1] for limit in result.confidence_interval] == approx([4, 6])

    def test_extending_with_the_same_seed_gives_new_replicates(self):
        x = np.random.default_rng(1).normal(size=30)
        first = rs.bootstrap(x, rs.mean, n_resamples=1000, rng=7)
        both = rs.bootstrap(x, rs.mean, n_resamples=1000, rng=7, bootstrap_result=first)
        assert np.unique(both.bootstrap_distribution).size == 2000

    @pytest.mark.parametrize(("kind", "exact"), [("moving", 6 / 5), ("circular", 2)])
    def test_block_edges(self, kind, exact):
        result = rs.bootstrap([0, 0, 0, 0, 0, 12], rs.mean, scheme=rs.Blocks(2, kind), rng=1)
        assert_average(result.bootstrap_distribution, exact)

    def test_few_clusters(self):
        data = [0, 1, 1, 3, 2, 5, 4, 7], [1, 2, 4, 3, 5, 9, 6, 11]
        result = rs.coefficient_test(data, 1, scheme=rs.Wild(clusters=np.arange(8) // 2))
        assert (result.pvalue, result.exact) == (2 / 16, True)

    def test_misread_arguments_are_named(self):
        with pytest.raises(ValueError, match="confidence_level"):
            rs.bootstrap(CATCH, rs.mean, confidence_level=95)
        with pytest.raises(ValueError, match="data"):
            rs.permutation_test((CATCH, MALES), numpy_welch, permutation_type="pairings")
        with pytest.raises(ValueError, match="rvs"):
            rs.monte_carlo_test(CATCH, lambda size: np.zeros(3), rs.mean)
        with pytest.raises((ValueError, TypeError), match="kwargs.*shift|shift.*kwargs"):
            rs.power(lambda x: 0.5, lambda size: np.zeros(size), 5, kwargs={"shift": 1})

    def test_power_passes_kwargs_to_a_plain_test(self):
        def test(x, answer=1.0):
            return answer

        result = rs.power(
            test, lambda size: np.zeros(size), 5, kwargs={"answer": [0.001, 0.5]}, n_resamples=20
        )
        assert result.power.tolist() == [1, 0]
