"""Designs that cannot answer the question, and the defaults that keep an answer right."""

import functools

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs

_rng = np.random.default_rng(8)
X, Y, Z = _rng.normal(size=(3, 24))
ROWS, FIRMS = np.arange(24), np.arange(24) // 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.bootstrap(X, rs.mean, scheme=rs.Blocks(24)), "one block"),
        (lambda: rs.bootstrap(X, rs.mean, scheme=rs.Blocks(30, "stationary")), "one block"),
        (lambda: rs.bootstrap(X, rs.mean, scheme=rs.Strata(ROWS, False)), "each stratum"),
        (
            lambda: rs.permutation_test(X, rs.welch_t, by=FIRMS % 2, scheme=rs.Strata(FIRMS)),
            "one arrangement",
        ),
        (
            lambda: rs.permutation_test((X, Y), rs.correlation, scheme=rs.Strata(ROWS)),
            "one arrangement",
        ),
        (lambda: rs.coefficient_test((X, Y), 0, scheme=rs.Residuals(False)), "level"),
        (
            lambda: rs.coefficient_test(
                (np.c_[np.ones(24), X], Y),
                0,
                scheme=rs.Residuals(False),
                model=rs.OLS(intercept=False),
            ),
            "level",
        ),
        (lambda: rs.permutation_test((np.c_[X, Z], Y), rs.ols), "coefficient_test"),
        (lambda: rs.bootstrap((X, Y), [rs.OLS("y ~ x"), rs.OLS("y ~ z")]), "a call of its own"),
    ],
)
def test_a_design_that_cannot_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_permuting_one_predictor_tests_the_slope_alone():
    intercept, slope = rs.permutation_test((X, Y), rs.ols, rng=1).pvalue
    assert np.isnan(intercept)
    assert slope == rs.permutation_test((X, Y), rs.correlation, rng=1).pvalue


@pytest.mark.parametrize("kind", [rs.Strata, rs.Clusters])
def test_a_result_with_other_labels_is_not_continued(kind):
    first = rs.bootstrap(X, rs.mean, scheme=kind(FIRMS), rng=1)
    with pytest.raises(ValueError, match="bootstrap_result"):
        rs.bootstrap(X, rs.mean, scheme=kind(ROWS % 6), bootstrap_result=first)


def test_a_forgotten_pairing_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="paired=True"):
        rs.bootstrap((X, X + Y / 9), lambda x, y: np.corrcoef(x, y)[0, 1], method="basic", rng=1)


def test_a_coefficient_survives_absent_levels_and_the_others_get_no_interval():
    dummies = FIRMS[:, None] == np.arange(1, 6)
    data, scheme = (np.c_[X, dummies], Y), rs.Clusters(FIRMS)
    with pytest.warns(RuntimeWarning, match="over half"):
        result = rs.bootstrap(data, rs.ols, scheme=scheme, method="percentile", rng=1)
    x, y = (v - v.reshape(6, 4).mean(axis=1)[FIRMS] for v in (X, Y))
    times = rs.weights(24, 9999, scheme=scheme, rng=1)
    assert_allclose(result.bootstrap_distribution[1], times @ (x * y) / (times @ x**2), atol=1e-9)
    # A dummy needs its own firm and the first one, which 42% of the resamples hold.
    assert np.isnan([result.standard_error[2:], result.confidence_interval.low[2:]]).all()


def test_a_stratum_of_one_is_held_fixed_and_changes_no_other():
    strata = np.r_[np.arange(23) // 3 % 7, 9]
    result = rs.bootstrap(X, np.sum, scheme=rs.Strata(strata, singletons="fixed"), rng=1)
    variance = sum(X[strata == s].var(ddof=1) * (strata == s).sum() for s in range(7))
    assert result.standard_error == pytest.approx(variance**0.5, rel=0.03)


def test_by_must_leave_groups_to_compare():
    with pytest.raises(ValueError, match="no row without a missing value"):
        rs.bootstrap(X * np.nan, lambda x, y: x.sum() - y.sum(), by=ROWS % 2, nan_policy="omit")
    with pytest.raises(ValueError, match="by gives 1 group"):
        rs.bootstrap((X, Y), rs.paired_t, by=ROWS * 0, pairs=ROWS)
    direction = rs.jackknife((X, Y), rs.paired_t, by=["a"] * 24).direction
    assert direction == "data[0] in group a - data[1] in group a"


def test_groups_say_what_to_do_about_the_weights_of_separate_samples():
    with pytest.raises(ValueError, match=r"weights must be one array.*by="):
        rs.bootstrap((X, Y), rs.mean_difference, weights=(ROWS, ROWS), within=ROWS % 2)


def test_cluster_labels_may_repeat_across_strata():
    strata, own = FIRMS // 3, FIRMS % 3
    repeated, unique = (rs.Clusters(labels, strata) for labels in (own, FIRMS))
    assert_array_equal(*(rs.weights(24, 50, scheme=s, rng=1) for s in (repeated, unique)))


def test_a_two_sided_coefficient_test_compares_sizes():
    result = rs.coefficient_test((X, Y**2), 1, scheme=rs.Wild("mammen"), n_resamples=999, rng=1)
    larger = abs(result.null_distribution) >= abs(result.statistic) * (1 - 1e-9)
    assert result.pvalue == (1 + larger.sum()) / 1000


def test_power_counts_a_pvalue_that_equals_the_level():
    test = functools.partial(rs.permutation_test, statistic=rs.welch_t, alternative="less")
    parents = stats.norm(), stats.norm(99)
    assert rs.power(test, parents, (3, 3), significance=0.05, n_resamples=20, rng=1).power == 1


@pytest.mark.parametrize(
    ("scheme", "covariance"),
    [
        (None, {}),
        (rs.Wild(), {"cov_type": "HC3"}),
        (rs.Wild(clusters=FIRMS), {"cov_type": "cluster", "cov_kwds": {"groups": FIRMS}}),
        (rs.Clusters(FIRMS), {"cov_type": "cluster", "cov_kwds": {"groups": FIRMS}}),
    ],
    ids=repr,
)
def test_theory_follows_the_scheme(scheme, covariance):
    options = {"truth": 0, "methods": ["theory"], "n_datasets": 1, "keep": True}
    result = rs.coverage(lambda rng, size: (X, Y), rs.ols, 24, scheme=scheme, **options)
    fit = sm.OLS(Y, sm.add_constant(X)).fit(use_t=True, **covariance)
    assert_allclose(result.intervals["theory"][..., 0], fit.conf_int().T)


@pytest.mark.parametrize(
    "bad",
    [
        {"name": 3},
        {"function": None},
        {"function": np.median},
        {"function": lambda x: x + 1},
        {"function": lambda x, y: x.mean()},
        {"samples": 0},
        {"columns": 1.5},
        {"least": -1},
        {"sums": "no"},
        {"permutation_type": "paired"},
        {"alternative": "bigger"},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_statistic_checks_its_arguments(bad):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(bad))} .*must"):
        rs.Statistic(**{"name": "own", "function": lambda x: x.mean()} | bad)(X)
