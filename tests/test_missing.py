"""A missing value never counts as a number."""

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs
from restrap.inputs.missing import by_gaps
from restrap.inputs.reading import read

FULL = np.random.default_rng(0).normal(5, 1, (3, 12))
X, Y, Z = MATRIX = np.where(np.eye(3, 12, 2) + np.eye(3, 12, 7), np.nan, FULL)
VERBS = {
    "bootstrap": lambda x, f, **kw: rs.bootstrap(x, f, n_resamples=999, rng=1, **kw).estimate,
    "jackknife": lambda x, f, **kw: rs.jackknife(x, f, **kw).estimate,
    "sample": lambda x, f, **kw: rs.sample(x, f, 6, n_resamples=9, rng=1, **kw).parameter,
    "monte carlo": lambda x, f, **kw: (
        rs.monte_carlo_test(x, stats.norm(), f, n_resamples=9, **kw).statistic
    ),
    "permutation": lambda x, f, **kw: (
        rs.permutation_test((x, np.zeros(3)), rs.Difference(f), **kw).statistic
    ),
}


def share(x):
    return (x > 5).mean()


def complete_correlation(a, b):
    both = ~np.isnan(a + b)
    return np.corrcoef(a[both], b[both])[0, 1]


@pytest.mark.parametrize("verb", VERBS)
def test_a_function_that_counts_gaps_needs_a_policy(verb):
    with pytest.raises(ValueError, match=r"2 NaN values \(first at position 2\).*propagate"):
        VERBS[verb](X, share)
    above = (X > 5).sum()
    assert VERBS[verb](X, share, nan_policy="omit") == approx(above / 10)
    assert VERBS[verb](X, share, nan_policy="propagate") == approx(above / 12)
    assert VERBS[verb](X, np.nanmean) == approx(np.nansum(X) / 10)


@pytest.mark.parametrize(
    ("data", "function", "options"),
    [
        ((X,), max, {}),
        ((X,), len, {}),
        ((X,), lambda x: np.nan_to_num(x).min(), {}),
        ((X,), lambda x: (np.nanmean(x), share(x)), {}),
        ((X,), numba.njit(share), {}),
        ((X, FULL[1]), lambda x, w: np.nansum(x * w) / w.sum(), {"paired": True}),
        ((X, Y), lambda a, b: (a > b)[~np.isnan(a)].mean(), {"paired": True}),
        ((MATRIX,), share, {"axis": 1}),
        ((MATRIX,), lambda x, axis: np.nan_to_num(x).min(axis), {"axis": 1}),
        ((MATRIX.T, FULL[0]), lambda m, y: share(m[:, 0]), {"paired": True}),
    ],
)
def test_ways_of_counting_a_gap(data, function, options):
    with pytest.raises(ValueError, match="not seen to ignore"):
        rs.jackknife(data, function, **options)


@pytest.mark.parametrize(
    ("data", "function", "options"),
    [
        ((X - np.nanmean(X),), np.nanmean, {}),
        ((X.astype(np.float32),), np.nanstd, {}),
        ((X,), lambda x: np.nanquantile(x, [0.2, 0.5]), {}),
        ((X,), numba.njit(lambda x: np.nanmean(x)), {}),
        ((X, FULL[1, :5]), lambda a, b: np.nanmean(a) - b.mean(), {}),
        ((X, FULL[1]), lambda a, b: np.nanmean(a) - b.mean(), {"paired": True}),
        ((X, Y), lambda a, b: np.nanmean(a) - np.nanmean(b), {"paired": True}),
        ((X, Y), lambda a, b: np.nanmean(a - b), {"paired": True}),
        ((X, Y), complete_correlation, {"paired": True}),
        ((MATRIX.T, FULL[0]), lambda m, y: np.nanmean(m.sum(axis=1) * y), {"paired": True}),
    ],
)
def test_ways_of_ignoring_a_gap(data, function, options):
    assert rs.jackknife(data, function, **options).estimate == approx(function(*data))


@pytest.mark.parametrize("vectorized", [True, False])
def test_many_variables_may_ignore_their_own_gaps(vectorized):
    found = rs.jackknife((MATRIX.T,), np.nanmean, vectorized=vectorized)
    assert_allclose(found.estimate, np.nansum(MATRIX, axis=1) / 10)
    found = rs.jackknife((MATRIX, MATRIX[::-1] ** 2), complete_correlation, paired=True, axis=1)
    assert found.estimate[0] == approx(pd.Series(X).corr(pd.Series(Z**2)))


def test_a_permutation_may_move_a_gap_to_a_sample_that_counts_it():
    with pytest.raises(ValueError, match="not seen to ignore"):
        rs.permutation_test((X, FULL[1]), lambda a, b: np.nanmean(a) - share(b))


def test_built_ins_and_labels_never_propagate():
    with pytest.raises(ValueError, match="built in"):
        rs.jackknife(X, rs.median, nan_policy="propagate")
    with pytest.raises(ValueError, match="missing label"):
        rs.jackknife(X, share, scheme=rs.Clusters(Y), nan_policy="propagate")


def test_masks_count_inside_lists():
    row = np.ma.masked_equal([-999, 1, 2, 3], -999)
    for data in list(row), [row, row], [[row], [row]], [list(row)]:
        assert_allclose(rs.jackknife((data,), rs.mean, axis=-1, nan_policy="omit").estimate, 2)


@pytest.mark.parametrize("holder", [list, pl.Series, lambda x: pd.Series(x, dtype="Int64")])
def test_a_gap_does_not_blur_long_integers_unseen(holder):
    with pytest.raises(ValueError, match="blur"):
        rs.jackknife(holder([None, 2**60, 2**60 + 1, 2**60 + 5]), rs.sd, nan_policy="omit")


@pytest.mark.parametrize("hide", [np.ma.array, lambda x, mask: np.where(mask, np.nan, x)])
def test_gaps_from_a_parent(hide):
    def parent(rng, size):
        x = np.full(size, 6.0)
        return hide(x, mask=(np.arange(size) == 0) & (rng.random() < 0.1))

    options = {"n_resamples": 200, "rng": 1}
    for call in (
        lambda **kw: rs.simulate(parent, share, 4, **kw).sampling_distribution,
        lambda **kw: rs.monte_carlo_test(FULL[0, :4], parent, share, **kw).null_distribution,
        lambda **kw: rs.power(share, parent, 4, **kw).pvalues,
    ):
        with pytest.raises(ValueError, match="returned missing values"):
            call(**options)
        assert set(call(nan_policy="propagate", **options)) == {0.75, 1}
    assert set(rs.simulate(parent, np.nanmean, 4, **options).sampling_distribution) == {6}
    with pytest.raises(ValueError, match="returned missing values"):
        rs.simulate(parent, np.nanmean, 4, nan_policy="raise", **options)


class TestEachVariablesOwnGaps:
    def test_only_rows_that_no_variable_can_use_are_dropped(self):
        frame = pd.DataFrame({"a": [1, None, None, 4, 5], "b": [6, None, 8, 9, 10]})
        frame["c"] = -frame.a
        data = read([frame], 1, labels={"strata": [0, 1, 2, 3, None]}, nan_policy="omit")
        assert (data.gappy, data.sizes, data.n_omitted) == (True, (3,), 2)
        (outer, first), (inner, second) = by_gaps(data)
        assert (list(outer), first.variable_names, first.n_omitted) == ([0, 2], ["a", "c"], 3)
        assert (list(inner), second.variables, second.n_omitted) == ([1], (1,), 2)
        assert_array_equal(first.table(), [[1, 4], [-1, -4]])
        assert [list(part.labels["strata"][0]) for part in (first, second)] == [[0, 3], [0, 2, 3]]

    def test_shared_gaps_leave_nothing_to_do(self):
        assert not read([np.array([X, X])], 1, axis=1, nan_policy="omit").gappy

    @pytest.mark.parametrize("paired", [False, True])
    @given(arrays(bool, (2, 2, 3, 5)))
    def test_each_variable_keeps_its_complete_rows(self, paired, gaps):
        values = np.where(gaps, np.nan, np.arange(60.0).reshape(gaps.shape))
        data = read(list(values), 1, axis=-1, paired=paired, nan_policy="omit")
        values, gaps, seen = values.reshape(2, 6, 5), gaps.reshape(2, 6, 5), []
        for positions, part in by_gaps(data):
            for row, position in enumerate(positions):
                own = gaps[:, position]
                lost = [own.any(axis=0)] * 2 if paired else own
                for g in range(2):
                    assert_array_equal(part.samples[g][0][row], values[g, position][~lost[g]])
                assert part.n_omitted == np.sum(lost) // (1 + paired)
                seen.append(position)
        assert sorted(seen) == list(range(6))
