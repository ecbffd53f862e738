"""Users' statistics and parents give their own numbers, however they are written."""

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs


def test_each_compiled_statistic_runs_its_own_code():
    options = {"methods": ["percentile"], "n_datasets": 300, "rng": 1}
    for compiled, plain, truth in (
        (numba.njit(lambda x: x.mean()), np.mean, 0),
        (numba.njit(lambda x: x.std()), np.std, 1),
    ):
        found, expected = (
            rs.coverage(stats.norm(), f, 20, truth=truth, **options) for f in (compiled, plain)
        )
        assert found.coverage == expected.coverage


X = np.random.default_rng(0).normal(5, 1, 12)
FEW = {"n_resamples": 50, "rng": 1}
DRAWN = {
    "simulate": lambda parent, f: rs.simulate(parent, f, 12, **FEW).sampling_distribution,
    "monte carlo": lambda parent, f: rs.monte_carlo_test(X, parent, f, **FEW).null_distribution,
    "power": lambda parent, f: rs.power(f, parent, 12, **FEW).pvalues,
}


def refilling(function, holder=np.array):
    """Wrap a function so that it returns the same object whenever the shape allows."""
    buffers = {}

    def refill(*arguments, **keywords):
        values = np.array(function(*arguments, **keywords))
        out = buffers.setdefault(values.shape, holder(values))
        out[:] = values
        return out

    return refill


def ends(x, axis=-1):
    return np.stack([x.min(axis), x.max(axis)])


@pytest.mark.parametrize("holder", [np.array, list])
@pytest.mark.parametrize("verb", DRAWN)
def test_a_parent_may_refill_one_buffer(verb, holder):
    refill = refilling(lambda rng, size: rng.random(size), holder)
    found = DRAWN[verb](lambda rng, size: refill(rng, size), lambda x: x.mean())
    assert_array_equal(found, DRAWN[verb](lambda rng, size: rng.random(size), lambda x: x.mean()))


def test_scipy_style_parents_may_share_a_buffer():
    refill = refilling(np.random.default_rng(1).normal)
    rvs = [lambda size: refill(size=size)] * 2
    result = rs.monte_carlo_test((X, X), rvs, rs.mean_difference, n_resamples=50)
    assert np.unique(result.null_distribution).size == 50


@pytest.mark.parametrize(
    ("vectorized", "holder"), [(False, np.array), (False, list), (True, np.array)]
)
def test_a_statistic_may_refill_one_buffer(vectorized, holder):
    f, options = refilling(ends, holder), {"vectorized": vectorized, "batch": 2}
    resamples = X[rs.indices(12, 50, rng=1)]
    found = rs.sample(X, f, 12, replace=True, **options, **FEW).sampling_distribution
    assert_array_equal(found, ends(resamples))
    assert_allclose(rs.jackknife((X, X / 2), rs.Lift(f), **options).estimate, 1)
    found = rs.power(f, stats.uniform(), 5, **options, **FEW).pvalues
    assert_array_equal(
        found, ends(rs.simulate(stats.uniform(), lambda x: x, 5, **FEW).sampling_distribution, 0)
    )


def test_a_masked_value_is_undefined():
    def above_five(x):
        return np.ma.masked_less(x, 5).mean()

    with pytest.warns(Warning):
        assert np.isnan(rs.jackknife(([6, 7, 8], [1, 2]), rs.Difference(above_five)).estimate)


@pytest.mark.parametrize("verb", DRAWN)
def test_one_data_set_does_not_decide_the_dtype(verb):
    calls = iter(range(1000))

    def parent(rng, size):
        return np.full(size, 0.25 if next(calls) else 0)

    assert set(DRAWN[verb](parent, lambda x: x.mean())[1:]) == {0.25}


def test_each_column_of_a_parent_keeps_its_dtype():
    def parent(rng, size):
        return np.arange(size) / 2, np.arange(size) > 1

    found = rs.simulate(parent, lambda x, chosen: x[chosen].mean(), 4, **FEW)
    assert set(found.sampling_distribution) == {1.25}


def test_frames_from_parents_are_not_matched_by_position():
    def parent_of(*orders):
        def parent(rng, size):
            names = list(orders[rng.integers(len(orders))])
            return pd.DataFrame(rng.random((size, 2)), columns=names)

        return parent

    frame = pd.DataFrame({"x": X, "y": X**2})
    for call in (
        lambda: rs.simulate(parent_of("xy", "yx"), rs.ratio, 5, **FEW),
        lambda: rs.simulate([parent_of("xy"), parent_of("yx")], rs.Lift(rs.ratio), 5, **FEW),
        lambda: rs.monte_carlo_test((frame.x, frame.y), parent_of("yx"), rs.ratio, **FEW),
        lambda: rs.monte_carlo_test(frame, parent_of("yx"), rs.OLS("y ~ x"), **FEW),
    ):
        with pytest.raises(ValueError, match="same columns in the same order"):
            call()
    with pytest.raises(TypeError, match="parent"):
        rs.simulate(parent_of("yx"), rs.OLS("y ~ x"), 5, **FEW)


def test_coverage_does_not_round_to_the_first_data_set():
    calls = iter(range(1000))

    def parent(rng, size):
        return rng.uniform(0.2, 0.3, size) if next(calls) else np.arange(size)

    options = {"methods": ["percentile"], "n_datasets": 5, "n_resamples": 99, "keep": True}
    result = rs.coverage(parent, lambda x, axis: x.mean(axis), 8, truth=0.25, rng=1, **options)
    assert_allclose(result.intervals["percentile"], 0.25, atol=0.05)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_function_under_counts_never_sees_the_distinct_rows_alone(compiled):
    def fourth(x):
        if x.size < 12:
            raise ValueError("too few rows")
        return np.sort(x)[3]

    function = numba.njit(fourth) if compiled else fourth
    options = {"scheme": rs.Counts([3, 9]), "method": "percentile", "n_resamples": 99, "rng": 1}
    found = rs.bootstrap([1.0, 2.0], function, **options)
    times = rs.weights(2, 99, scheme=options["scheme"], rng=1)
    assert found.estimate == 2
    assert found.bootstrap_distribution.tolist() == np.where(times[:, 0] > 3, 1, 2).tolist()


def test_each_rvs_keeps_its_own_dtype():
    def modal_share(k, x):
        return np.bincount(k).max() / x.size

    rng = np.random.default_rng(1)
    drawn = rng.integers(4, size=(99, 9))
    rvs = lambda size: drawn.copy(), rng.normal
    found = rs.monte_carlo_test((np.arange(9) % 4, X), rvs, modal_share, n_resamples=99)
    assert found.null_distribution.tolist() == [modal_share(k, X) for k in drawn]


@pytest.mark.parametrize("viewed", [False, True])
def test_a_statistic_cannot_change_what_rvs_still_holds(viewed):
    pool = np.random.default_rng(1).normal(size=(50, X.size))
    before = pool.copy()

    def least(x, axis):
        x.sort(axis)
        return x[..., 0]

    rs.monte_carlo_test(X, lambda size: pool[:] if viewed else pool, least, n_resamples=50)
    np.testing.assert_array_equal(pool, before)


def test_long_integers_reach_a_function_whole_when_by_splits_them():
    def gap(a, b):
        return (a - 2**60).sum() - (b - 2**60).sum()

    x, by = np.arange(20) + 2**60, np.arange(20) % 2
    assert rs.jackknife(x, gap, by=by).estimate == -10


def test_sizes_in_a_dict_are_not_read_as_its_keys():
    with pytest.raises(TypeError, match="n_observations"):
        rs.power(rs.welch_t, [np.random.default_rng(1).normal] * 2, {5: 30, 6: 40})
