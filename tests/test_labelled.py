"""Labelled data is matched by its labels or refused, and a comparison says which way it runs."""

import functools
import itertools

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs

RNG = np.random.default_rng(0)
BEFORE = RNG.normal(50, 10, 8)
AFTER = BEFORE + RNG.normal(2, 1, 8)
LONG = pd.DataFrame(
    {"y": np.r_[AFTER, BEFORE], "when": np.repeat(["after", "before"], 8), "who": np.r_[0:8, 0:8]}
)
SHUFFLED = LONG.sample(frac=1, random_state=1)
PAIRED_T = stats.ttest_rel(AFTER, BEFORE).statistic
A, B = (pd.DataFrame(RNG.normal([170, 70], 8, (9, 2)), columns=["tall", "heavy"]) for _ in "ab")


def mean_change(a, b):
    return (a - b).mean()


class TestLongPairs:
    @given(st.permutations(range(16)), st.sampled_from(["index", "pandas", "polars", "lists"]))
    def test_the_order_of_the_rows_does_not_matter(self, rows, holder):
        long = LONG.iloc[rows]
        if holder == "index":
            long = long.set_index("who")
        elif holder != "pandas":
            long = long.to_dict("list")
            long = pl.DataFrame(long) if holder == "polars" else long
        pairs = None if holder == "index" else long["who"]
        result = rs.permutation_test(long["y"], rs.paired_t, by=long["when"], pairs=pairs)
        assert (result.statistic, result.direction) == (approx(PAIRED_T), "after - before")

    @pytest.mark.parametrize("statistic", [rs.mean_difference, mean_change])
    def test_pairs_are_resampled_whole(self, statistic):
        long, changes = SHUFFLED, AFTER - BEFORE
        options = {"by": long.when, "pairs": long.who}
        error = rs.jackknife(long.y, statistic, **options).standard_error
        assert error == approx(stats.sem(changes))
        changes = changes[long.who[long.when == "after"]]
        result = rs.bootstrap(long.y, statistic, rng=1, **options)
        assert_allclose(result.bootstrap_distribution, changes[rs.indices(8, 9999, rng=1)].mean(1))
        drawn = rs.sample(long.y, statistic, 1, n_resamples=99, rng=1, **options)
        assert set(drawn.sampling_distribution.round(9)) == set(changes.round(9))
        flipped = np.array(list(itertools.product([1, -1], repeat=8))) @ changes
        exact = 2 * np.mean(flipped >= flipped[0])
        assert rs.permutation_test(long.y, statistic, **options).pvalue == approx(exact)

    def test_several_columns_and_variables(self):
        long = SHUFFLED.assign(visits=SHUFFLED.who + 1.0)
        options = {"by": long.when, "pairs": long.who}
        found = rs.jackknife(long[["y", "visits"]], rs.Difference(rs.ratio), **options)
        changes = AFTER - BEFORE
        left_out = (changes.sum() - changes) / (36 - np.arange(1, 9))
        assert_allclose(np.sort(found.values), np.sort(left_out))
        wide = pd.DataFrame({"once": long.y, "minus": -long.y})
        for data, axis in (wide, 0), (wide.T, 1):
            found = rs.jackknife((data,), rs.paired_t, axis=axis, **options)
            assert found.names == ["once", "minus"]
            assert_allclose(found.estimate, [PAIRED_T, -PAIRED_T])

    def test_arrays_pair_in_their_order(self):
        y, when = LONG.y.to_numpy(), list(LONG.when)
        assert rs.jackknife(y, rs.paired_t, by=when).estimate == approx(PAIRED_T)
        for gappy in [None, *when[1:-1], None], ["before", *when[1:]]:
            with pytest.raises(ValueError, match="pairs="):
                rs.jackknife(y, rs.paired_t, by=gappy, nan_policy="omit")

    @pytest.mark.parametrize("long", [SHUFFLED, pl.DataFrame(SHUFFLED.to_dict("list"))])
    @pytest.mark.parametrize("nan_policy", [None, "omit"])
    def test_frames_that_do_not_say_who_is_who(self, long, nan_policy):
        with pytest.raises(ValueError, match="pairs="):
            rs.permutation_test(long["y"], rs.paired_t, by=long["when"], nan_policy=nan_policy)

    @pytest.mark.parametrize("column", [None, "y", "when", "who"])
    def test_an_incomplete_pair(self, column):
        long = SHUFFLED.drop(3)
        if column:
            long = SHUFFLED.assign(**{column: SHUFFLED[column].where(SHUFFLED.index != 3)})
        call = functools.partial(rs.jackknife, long.y, rs.paired_t, by=long.when, pairs=long.who)
        with pytest.raises(ValueError, match="omit"):
            call()
        found, exact = call(nan_policy="omit"), stats.ttest_1samp(np.delete(AFTER - BEFORE, 3), 0)
        assert (found.estimate, found.n_omitted) == (approx(exact.statistic), 1)

    def test_a_schemes_labels_follow_their_pairs(self):
        long = SHUFFLED
        scheme = rs.Clusters(long.who // 2)
        found = rs.jackknife(
            long.y, rs.mean_difference, by=long.when, pairs=long.who, scheme=scheme
        )
        assert found.standard_error == approx(stats.sem((AFTER - BEFORE).reshape(4, 2).mean(1)))

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"pairs": LONG.who // 2}, "2 rows labelled 0 in group after"),
            ({"by": None}, "needs by"),
            ({"permutation_type": "independent"}, "independent"),
            ({"scheme": rs.Clusters(LONG.when)}, "clusters differs"),
            ({"by": LONG.index // 4, "pairs": LONG.index % 4}, "4 array"),
        ],
    )
    def test_bad_pairs(self, options, message):
        with pytest.raises(ValueError, match=message):
            rs.permutation_test(
                LONG.y, rs.paired_t, **{"by": LONG.when, "pairs": LONG.who} | options
            )


class TestTwoFrames:
    @pytest.mark.parametrize("first", [pd.DataFrame, pl.DataFrame])
    @pytest.mark.parametrize("second", [pd.DataFrame, pl.DataFrame])
    def test_columns_are_matched_by_name(self, first, second):
        frames = first(A.to_dict("list")), second(B[["heavy", "tall"]].to_dict("list"))
        found = rs.jackknife(frames, rs.mean_difference)
        assert dict(zip(found.names, found.estimate, strict=True)) == approx(
            dict(A.mean() - B.mean())
        )
        exact = A.tall.sum() / A.heavy.sum() - B.tall.sum() / B.heavy.sum()
        assert rs.Difference(rs.ratio)(*frames) == approx(exact)

    def test_variables_along_the_index(self):
        assert_allclose(rs.mean_difference(A.T, B.T[::-1], axis=1), A.mean() - B.mean())

    def test_predictors_are_matched_by_name(self):
        found = rs.Difference(rs.ols)((A, 2 * A.tall), (B[["heavy", "tall"]], 3 * B.heavy))
        assert_allclose(found, [0, 2, -3], atol=1e-9)

    def test_one_column_is_broadcast(self):
        assert_allclose(rs.correlation(A, B[["tall"]]), A.corrwith(B.tall))

    @pytest.mark.parametrize("names", [["tall", "old"], ["tall", "tall"]])
    @pytest.mark.parametrize("statistic", [rs.mean_difference, rs.Difference(rs.ratio)])
    def test_other_names_are_refused(self, names, statistic):
        with pytest.raises(ValueError, match=r"data\[1\] has the labels.*to_numpy"):
            statistic(A, B.set_axis(names, axis=1))


def test_rows_are_checked_on_either_axis():
    groups = pd.Series(np.arange(9) % 2)
    exact = A[groups == 0].mean() - A[groups == 1].mean()
    assert_allclose(rs.jackknife((A.T,), rs.mean_difference, by=groups, axis=1).estimate, exact)
    for call in (
        lambda: rs.jackknife((A.T,), rs.mean_difference, by=groups[::-1], axis=1),
        lambda: rs.jackknife((A,), rs.mean_difference, by=groups[::-1], axis=-2),
        lambda: rs.jackknife((A.T,), rs.mean, scheme=rs.Clusters(groups[::-1]), axis=-1),
        lambda: rs.correlation(A.T, B[::-1].T, axis=1),
        lambda: rs.correlation(A.T, B.tall[::-1], axis=1),
        lambda: rs.mean([A.tall, A.heavy[::-1]], axis=0),
        lambda: rs.mean([A.tall, A.heavy[::-1]], axis=1),
        lambda: rs.indices(9, 5, scheme=rs.Clusters(pd.Series(range(9)), strata=groups[::-1])),
    ):
        with pytest.raises(ValueError, match="indexes"):
            call()


@pytest.mark.parametrize("holder", [dict, pd.Series])
def test_sizes_are_matched_to_groups(holder):
    call = functools.partial(rs.sample, LONG.y, lambda a, b: len(a), by=LONG.when, n_resamples=5)
    assert call(holder({"before": 2, "after": 5})).mean == 5
    with pytest.raises(ValueError, match="size has the labels"):
        call(holder({"before": 2, "during": 5}))


def test_multipliers_and_null_values_are_matched_to_the_terms():
    def test(term, value=0):
        return rs.coefficient_test((A, B.tall), term, value=value, n_resamples=9).statistic

    joint = test(["tall", "heavy"], [1, 0])
    for holder in (dict, pd.Series):
        assert test(["tall", "heavy"], holder({"heavy": 0, "tall": 1})) == joint
        assert test(holder({"heavy": 2, "tall": 1})) == test([[0, 1, 2]])
        assert test([holder({"heavy": 2, "tall": 1, "Intercept": 0})]) == test([[0, 1, 2]])
        with pytest.raises(ValueError, match="value has the labels"):
            test("tall", holder({"heavy": 1}))
    for holder in (pd.DataFrame, pl.DataFrame):
        rows = holder({"heavy": [0, 1], "tall": [1, 0], "Intercept": [0, 0]})
        assert test(rows, [1, 0]) == joint
    assert test(pd.DataFrame(np.eye(3)[1:]), pd.Series([1, 0])) == joint
    assert test(pd.Series(["tall", "heavy"]), [1, 0]) == test(pd.Series([1, 2]), [1, 0]) == joint
    named = pd.DataFrame(np.eye(2), ["first", "second"], ["tall", "heavy"])
    assert test(named, {"heavy": 0, "tall": 1}) == joint


@pytest.mark.parametrize("holder", [dict, pd.Series])
@pytest.mark.parametrize("statistic", [rs.ols, lambda a, b: {"Intercept": a.std(), "x": b.std()}])
def test_named_standard_errors_must_be_those_of_the_values(holder, statistic):
    def interval(errors):
        data, options = (BEFORE, AFTER), {"paired": True, "n_resamples": 99, "rng": 1}
        return rs.bootstrap(data, statistic, standard_error=errors, **options).confidence_interval

    named = interval(lambda a, b: holder({"Intercept": a.var(), "x": b.std()}))
    assert_allclose(named, interval(lambda a, b: [a.var(), b.std()]))
    with pytest.raises(ValueError, match="standard_error names its values"):
        interval(lambda a, b: holder({"x": b.std(), "Intercept": a.var()}))


def test_a_truth_is_matched_to_the_values():
    options = {"methods": ["percentile"], "n_datasets": 2, "n_resamples": 99, "rng": 1}
    call = functools.partial(rs.coverage, (A,), lambda x, axis: x.mean(axis), 5, **options)
    for truth in pd.Series({"heavy": 1, "tall": 2}), {"heavy": 1, "tall": 2}, pd.Series([2, 1]):
        assert_array_equal(call(truth=truth).truth, [2, 1])
    with pytest.raises(ValueError, match="truth has the labels"):
        call(truth=pd.Series({"const": 1, "tall": 2}))


@pytest.mark.parametrize("frame", [A, pl.DataFrame(A.to_dict("list"))])
def test_a_function_of_a_frame_must_say_whether_rows_are_whole(frame):
    for verb in rs.bootstrap, rs.jackknife, rs.sample, rs.coverage:
        with pytest.raises(ValueError, match="paired must be stated"):
            verb(frame, mean_change, *[3] * (verb in (rs.sample, rs.coverage)))
    with pytest.raises(ValueError, match="permutation_type must be stated"):
        rs.permutation_test(frame, mean_change)
    whole, apart = (
        rs.jackknife(frame, lambda a, b: a.mean() - b.mean(), paired=paired).standard_error
        for paired in (True, False)
    )
    assert (whole, apart) == approx((stats.sem(A.tall - A.heavy), np.hypot(*stats.sem(A))))


def test_a_matrix_is_no_set_of_groups():
    matrix = RNG.normal(size=(6, 3))
    for verb in rs.bootstrap, rs.permutation_test, rs.jackknife:
        with pytest.raises(ValueError, match=r"tuple\(matrix.T\)"):
            verb(matrix, rs.anova_f)
    for groups in tuple(matrix.T), matrix.T.tolist(), pd.DataFrame(matrix):
        assert rs.jackknife(groups, rs.anova_f).estimate == approx(stats.f_oneway(*matrix.T)[0])


ORDERED = [
    lambda labels, levels: pd.Categorical(labels, levels, ordered=True),
    lambda labels, levels: pd.Series(labels, dtype=pd.CategoricalDtype(levels, ordered=True)),
    lambda labels, levels: pl.Series(labels, dtype=pl.Enum(levels)),
]


@pytest.mark.parametrize("holder", ORDERED)
def test_ordered_labels_keep_their_order(holder):
    labels = holder(["post", "pre", None, "pre", "post"], ["pre", "unused", "post"])
    call = functools.partial(rs.jackknife, [7, 1, 50, 3, 9], nan_policy="omit")
    found = call(rs.mean_difference, by=labels)
    assert (found.estimate, found.direction) == (-6, "pre - post")
    assert call(rs.mean_difference, by=labels, order=["post", "pre"]).estimate == 6
    assert_allclose(call(rs.mean, scheme=rs.Clusters(labels)).values, [8, 2])


@pytest.mark.parametrize(
    "holder",
    [
        list,
        pl.Series,
        pd.Categorical,
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: [np.nan, *ids[1:]],
        lambda ids: [np.ma.masked, *ids[1:]],
        lambda ids: np.ma.masked_equal([0, *ids[1:]], 0),
    ],
)
def test_long_ids_stay_distinct_beside_a_gap(holder):
    ids = holder([None, 2**60 + 1, 2**60 + 1, 2**60 + 2, 2**60 + 2])
    call = functools.partial(rs.jackknife, [50, 1, 3, 7, 9], nan_policy="omit")
    assert_allclose(call(rs.mean, scheme=rs.Clusters(ids)).values, [8, 2])
    assert call(rs.mean_difference, by=ids).direction == f"{2**60 + 1} - {2**60 + 2}"


@pytest.mark.parametrize(
    "verb", [rs.bootstrap, rs.permutation_test, rs.jackknife, functools.partial(rs.sample, size=3)]
)
@pytest.mark.parametrize(
    ("statistic", "direction"),
    [
        (rs.Lift(rs.mean), "after relative to before"),
        (rs.Lift(lambda x, axis: x.mean(axis)), "after relative to before"),
        (rs.Difference(lambda x, axis: x.mean(axis)), "after - before"),
        (lambda a, b, axis: b.mean(axis) - a.mean(axis), "after, before"),
    ],
)
def test_the_direction_is_in_the_frame_and_the_plot(verb, statistic, direction):
    matplotlib.use("agg")
    result = verb(LONG.y, statistic, by=LONG.when)
    assert list(result.to_frame()["direction"]) == [direction]
    assert direction in result.plot().get_xlabel()
    plt.close("all")


def test_paired_columns_have_a_direction():
    assert list(rs.jackknife(A, rs.paired_t).to_frame()["direction"]) == ["tall - heavy"]
