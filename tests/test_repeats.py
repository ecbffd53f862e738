"""A call that repeats another's arguments gives what it would give alone."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import restrap as rs

CALLED = {"trace": False}
CALLS = {
    "mean": (rs.bootstrap, rs.mean, [9], {}),
    "two samples": (rs.bootstrap, rs.mean_difference, [9, 5], {"method": "studentized"}),
    "matched": (rs.bootstrap, rs.mean_difference, [9, 9], {"paired": True}),
    "columns": (rs.bootstrap, rs.correlation, [9, 9], {"confidence_level": 0.8}),
    "samples of columns": (rs.bootstrap, rs.Difference(rs.ratio), [9] * 4, {}),
    "permutation": (rs.permutation_test, rs.welch_t, [9, 5], {"alternative": "less"}),
    "three groups": (rs.permutation_test, rs.anova_f, [4, 5, 6], {}),
    "pairings": (rs.permutation_test, rs.correlation, [9, 9], {}),
    "sign flips": (rs.permutation_test, rs.paired_t, [9, 9], {}),
    "line": (rs.bootstrap, rs.ols, [9, 9], {"method": "basic"}),
    "traced": (rs.bootstrap, lambda x: {"cv": x.std() / x.mean(), "mean": x.mean()}, [19], {}),
    "traced pairs": (rs.bootstrap, lambda x, y: (x / y).mean(), [9, 9], {"paired": True}),
    "traced test": (rs.permutation_test, lambda x, y: x.var() / y.var(), [9, 5], {}),
    "called": (rs.bootstrap, lambda x: x.cumsum().mean(), [19], {"method": "basic"}),
    "called pairs": (rs.bootstrap, lambda x, y: (x / y).mean(), [9, 9], CALLED | {"paired": True}),
    "called test": (rs.permutation_test, lambda x, y: x[0] - y.mean(), [9, 5], {}),
}


@pytest.mark.parametrize(("verb", "statistic", "sizes", "options"), CALLS.values(), ids=CALLS)
def test_arrays_give_what_lists_give_every_time(verb, statistic, sizes, options):
    rng, results = np.random.default_rng(1), []
    for _ in range(3):
        arrays = tuple(rng.uniform(1, 2, 2 * n)[::2] for n in sizes)
        for data in arrays, [list(x) for x in arrays]:
            results.append(verb(data, statistic, n_resamples=299, rng=2, **options))
        arrays[0][:] = 0  # which no result may see
    for found, expected in zip(results[::2], results[1::2], strict=True):
        assert str(found) == str(expected)
        assert found.to_frame().equals(expected.to_frame())


def test_what_was_refused_or_omitted_is_not_taken_for_granted():
    clean, gappy = np.arange(9.0) ** 2, np.append(np.arange(8.0), np.nan)
    options = {"n_resamples": 99, "method": "normal", "rng": 1}
    for x in gappy, clean, gappy:
        found = rs.bootstrap(x, rs.mean, nan_policy="omit", **options)
        assert_array_equal(found.estimate, np.nanmean(x))
    rs.bootstrap(clean, rs.mean, **options)
    with pytest.raises(ValueError, match="NaN"):
        rs.bootstrap(gappy, rs.mean, **options)
    with pytest.raises(TypeError, match="axis"):
        rs.bootstrap(clean, rs.mean, axis=False, **options)


def test_a_repeated_regression_is_checked_again():
    y = np.arange(9.0) ** 2
    rs.jackknife((np.arange(9.0), y), rs.ols)
    with pytest.raises(ValueError, match="rank-deficient"):
        rs.jackknife((np.ones(9), y), rs.ols)


def test_a_repeated_function_sees_its_variables_and_branches_as_they_are_now():
    def scaled(x):
        return x.mean() * factor

    def folded(x):
        return x.mean() if x.mean() > 0 else x.min()

    x = np.arange(1.0, 10)
    for factor, sign in (2.0, 1), (2.0, 1), (2.0 + 1e-10, -1), (3.0, -1), (3.0, 1):  # noqa: B007
        for function in scaled, folded:
            found = rs.jackknife(sign * x, function)
            assert found.traced
            assert found.estimate == function(sign * x)
            expected = [function(sign * np.delete(x, i)) for i in range(9)]
            np.testing.assert_allclose(found.values, expected, 1e-14)


def test_a_repeated_function_may_change_its_names_shape_and_way_of_running():
    def changing(x):
        return finish(x)

    x = np.arange(1.0, 10)
    steps = [
        (lambda x: x[0], ["changing"], False),
        (lambda x: x.mean(), ["changing"], True),
        (lambda x: x[:2], ["changing[0]", "changing[1]"], False),
    ]
    for finish, names, traced in steps:  # noqa: B007
        for _ in range(2):
            found = rs.jackknife(x, changing)
            assert (found.names, found.traced) == (names, traced)
            expected = [changing(np.delete(x, i)) for i in range(9)]
            np.testing.assert_allclose(found.values.T, expected)


def _by_length(x):
    first = x[0]
    return x[:2] if x.max() < 10 else x[:3] if x.max() < 100 else dict.fromkeys("abc", first)


def test_the_data_may_change_what_a_called_function_returns():
    for offset, last in (0, "_by_length[1]"), (10, "_by_length[2]"), (100, "c"):
        for _ in range(2):
            assert rs.jackknife(np.arange(5.0) + offset, _by_length, **CALLED).names[-1] == last


def test_a_called_function_may_be_redefined_without_its_axis():
    def spread(x, axis):
        return np.ptp(x, axis) * scale

    x, scale = np.arange(5.0) ** 2, 2
    for code in spread.__code__, (lambda x: x.sum() * scale).__code__:
        spread.__code__ = code
        found = rs.jackknife(x, spread, **CALLED)
    assert_array_equal(found.values, 2 * (x.sum() - x))


def test_monte_carlo_tests_in_a_row_judge_their_own_data():
    ours, twin = np.random.default_rng(1), np.random.default_rng(1)
    for power, alternative in (1, "less"), (2, "less"), (0, "less"), (0, "greater"):
        x, options = np.linspace(0, 1, 7) ** power, {"n_resamples": 19, "alternative": alternative}
        found = rs.monte_carlo_test(x, ours.random, _peak, **options)
        below = (_peak(twin.random((19, 7)), -1) <= _peak(x, -1)).sum()
        assert found.statistic == _peak(x, -1)
        assert found.pvalue == (1 + (below if alternative == "less" else 19 - below)) / 20


def test_a_function_that_once_ignored_gaps_in_the_draws_is_judged_again():
    def gappy(size):
        return np.resize([1.0, np.nan, 2, 4], size)

    def middle(x, axis):
        return average(x, axis)

    x, average = np.arange(4.0), np.nanmean
    found = rs.monte_carlo_test(x, gappy, middle, n_resamples=9, **CALLED)
    assert_array_equal(found.null_distribution, 7 / 3)
    average = np.mean
    with pytest.raises(ValueError, match="rvs returned missing values"):
        rs.monte_carlo_test(x, gappy, middle, n_resamples=9, **CALLED)


def _peak(x, axis):
    return np.ptp(x.cumsum(axis), axis)


def test_monte_carlo_tests_in_a_row_draw_from_their_own_generators():
    x = np.arange(7.0)
    for seed, size, count in (1, 7, 19), (2, 7, 19), (2, 5, 19), (2, 5, 29):
        ours, twin = np.random.default_rng(seed), np.random.default_rng(seed)
        for name in "normal", "normal", "random":
            found = rs.monte_carlo_test(x[:size], getattr(ours, name), _peak, n_resamples=count)
            expected = _peak(getattr(twin, name)(size=(count, size)), -1)
            np.testing.assert_array_equal(found.null_distribution, expected)


@pytest.mark.parametrize("body", ["x.mean() + k", "x[0] + k", "x[x > 0].mean() * ONE + k"])
@pytest.mark.parametrize("part", ["__code__", "__defaults__"])
def test_redefining_a_function_changes_neither_its_twin_nor_what_it_was(body, part):
    world, x = {"ONE": np.ones(())}, np.array([-3.0, -2, -1, 4])
    first, twin, other = (
        eval(f"lambda x, k={k}: {body} + {more}", world) for k, more in [(1, 0), (1, 0), (2, 5)]
    )

    def check(function):
        expected = [function(np.delete(x, i)) for i in range(4)]
        np.testing.assert_allclose(rs.jackknife(x, function).values, expected)

    with warnings.catch_warnings(action="ignore"):
        check(first)
        setattr(first, part, getattr(other, part))
        for function in twin, first, twin:
            check(function)


def test_a_redefined_source_of_data_does_not_replace_its_twin():
    first, twin = (lambda size, k=1: np.full(size, float(k)) for _ in range(2))
    for source in first, twin:
        found = rs.monte_carlo_test(np.arange(3.0), source, _first, n_resamples=9)
        assert_array_equal(found.null_distribution, 1)
        first.__defaults__ = (2,)


def _first(x):
    return x[0]
