"""Data as users hold it, bad input under every verb, and what a call leaves alone."""

import copy
import functools
import pickle
from decimal import Decimal

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs

X = np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8])
Y = np.array([2.0, 7, 1, 8, 2, 8, 1, 8, 4, 5, 9, 0])
NORMAL = stats.norm(4, 2)
REFUSAL = (ValueError, TypeError)


def bootstrap(x=X, statistic=rs.mean, **options):
    return rs.bootstrap((x,), statistic, **options)


def permutation_test(x=X, statistic=rs.mean, **options):
    return rs.permutation_test((x, Y), rs.Difference(statistic), **options)


def monte_carlo_test(x=X, statistic=rs.mean, **options):
    return rs.monte_carlo_test(x, NORMAL, statistic, **options)


def coefficient_test(x=X, **options):
    return rs.coefficient_test((np.arange(len(x)) % 5, x), 1, **options)


def sample(x=X, statistic=rs.mean, size=2, **options):
    return rs.sample((x,), statistic, size, **options)


def jackknife(x=X, statistic=rs.mean, rng=None, **options):
    return rs.jackknife((x,), statistic, **options)


def simulate(statistic=rs.mean, size=5, **options):
    return rs.simulate(NORMAL, statistic, size, **options)


def coverage(statistic=rs.mean, size=5, **options):
    return rs.coverage(NORMAL, statistic, size, **{"truth": 4, "n_datasets": 20} | options)


def power(size=5, **options):
    return rs.power(lambda x: stats.norm.sf(x[0]), NORMAL, size, **{"n_resamples": 20} | options)


def indices(**options):
    return rs.indices(12, **{"n_resamples": 5} | options)


def weights(**options):
    return rs.weights(12, **{"n_resamples": 5} | options)


TESTS = [permutation_test, monte_carlo_test, coefficient_test]
OF_STATISTICS = [bootstrap, permutation_test, monte_carlo_test, sample, jackknife]
OF_DATA = [*OF_STATISTICS, coefficient_test]
KEEPING = [bootstrap, *TESTS, sample, simulate]
DRAWING = [*KEEPING, coverage, power, indices, weights]
BATCHED = [*OF_STATISTICS, simulate, power]


def replicates(result):
    fields = "bootstrap_distribution", "null_distribution", "sampling_distribution", "values"
    return next(getattr(result, field) for field in fields if hasattr(result, field))


def with_value(value):
    return [*X[:4], value, *X[5:]]


BAD_DATA = {
    "empty": ([], "empty"),
    "NaN": (with_value(np.nan), r"1 NaN value \(first at position 4\)"),
    "None": (with_value(None), "position 4"),
    "infinity": (with_value(-np.inf), r"infinity \(at position 4\)"),
    "text": (with_value("five"), "text"),
    "digits as text": (X.astype(str), "text"),
    "complex": (X + 1j, "complex"),
    "ragged": (with_value([1, 2]), "ragged"),
    "dates": (X.astype(int).astype("datetime64[D]"), "dates"),
    "objects": (with_value(object()), "position 4"),
    "integers that doubles blur": (2**60 + X.astype(int), ""),
    "too large an integer": (with_value(10**400), ""),
}


@pytest.mark.parametrize("verb", OF_DATA)
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data_is_named(verb, case):
    x, problem = BAD_DATA[case]
    with pytest.raises(REFUSAL, match=f"(data|population).*{problem}"):
        verb(x)


@pytest.mark.parametrize("verb", OF_STATISTICS)
def test_too_few_rows(verb):
    with pytest.raises(ValueError, match="(data|population).*1 row"):
        verb([1.0], rs.sd)


@pytest.mark.parametrize("verb", OF_DATA)
def test_a_series_is_called_by_its_name(verb):
    with pytest.raises(ValueError, match="^length holds 1 NaN"):
        verb(pd.Series(with_value(np.nan), name="length"))


BAD_OPTIONS = [
    (DRAWING, "n_resamples", [-1, 2.5, "9", None, np.nan, True, 10**30]),
    ([*KEEPING, coverage, power], "n_resamples", [0]),
    ([bootstrap, monte_carlo_test, sample, simulate], "n_resamples", [np.inf]),
    (DRAWING, "rng", [-1, 1.5, "seed"]),
    ([*KEEPING, jackknife, coverage, power], "workers", [0, 1.5, "all"]),
    ([*KEEPING, jackknife, coverage, power], "progress", ["yes"]),
    (KEEPING, "keep", ["no", None]),
    (BATCHED, "batch", [0, 1.5]),
    ([*BATCHED, coverage], "vectorized", ["yes"]),
    (OF_STATISTICS, "axis", [1, 0.5]),
    ([*OF_STATISTICS, simulate, coverage], "statistic", ["mean", None]),
    (OF_DATA, "nan_policy", ["ignore", True]),
    ([bootstrap, *TESTS], "alternative", ["bigger", 1]),
    ([bootstrap, coverage], "confidence_level", [95, 0, 1, np.nan, "high"]),
    ([bootstrap, sample, jackknife, coverage], "paired", ["yes"]),
    ([bootstrap, permutation_test, sample, jackknife], "order", [["a", "b"]]),
    ([bootstrap, permutation_test, coefficient_test, sample, indices], "scheme", [rs.Strata, 3]),
    ([sample, simulate, coverage, indices], "size", [0, -1, 2.5, 2**31, ()]),
    ([sample], "size", [(2, 3, 4)]),
    ([sample], "size", [13]),
    ([sample, indices], "replace", ["no"]),
    ([indices, weights], "start", [-1, 0.5]),
    ([bootstrap], "method", ["t", 1]),
    ([bootstrap], "bootstrap_result", [3]),
    ([permutation_test], "permutation_type", ["paired"]),
    ([coefficient_test], "value", [np.nan, "zero"]),
    ([coefficient_test], "model", [rs.mean, "y ~ x"]),
    ([coverage], "n_datasets", [0, 1.5]),
    ([coverage], "methods", [("exact",), ()]),
    ([coverage], "truth", [None, np.nan, [1, 2]]),
    ([power], "significance", [-0.1, 5]),
]


@pytest.mark.parametrize(
    ("verb", "name", "values"),
    [(verb, name, values) for verbs, name, values in BAD_OPTIONS for verb in verbs],
)
def test_bad_options_are_named(verb, name, values):
    for value in values:
        with pytest.raises(REFUSAL, match=name):
            verb(**{name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.bootstrap(3.0, rs.mean), "data"),
        (lambda: rs.bootstrap({"x": X}, rs.mean), "data"),
        (lambda: rs.bootstrap([1.0], rs.mean), "1 row"),
        (lambda: rs.bootstrap((X, Y), rs.mean), "one sample"),
        (lambda: rs.bootstrap(X, rs.mean_difference), "two samples"),
        (lambda: rs.bootstrap((X, Y[1:]), rs.correlation), "same length"),
        (lambda: rs.bootstrap((X, Y[1:]), rs.mean_difference, paired=True), "same length"),
        (lambda: rs.bootstrap((np.ones((2, 5)), np.ones((3, 5))), rs.welch_t, axis=1), "broadcast"),
        (lambda: rs.bootstrap(X, rs.mean, rng=1, random_state=1), "random_state"),
        (lambda: rs.bootstrap(X, lambda x: "high"), "statistic"),
        (lambda: rs.bootstrap(X, lambda x: None), "statistic"),
        (lambda: rs.bootstrap(X, lambda x: x.mean() + 1j), "statistic"),
        (lambda: rs.bootstrap(X, np.unique, vectorized=False), "statistic"),
        (lambda: rs.bootstrap(X, lambda x, axis: x.mean()), "vectorized"),
        (lambda: rs.permutation_test(X, rs.mean), "data|permutation_type"),
        (lambda: rs.permutation_test((X, Y[1:]), rs.paired_t), "same length"),
        (
            lambda: rs.permutation_test((X, Y), rs.ols, permutation_type="independent"),
            "permutation_type",
        ),
        (lambda: rs.monte_carlo_test((X, Y), [NORMAL] * 3, rs.welch_t), "rvs"),
        (lambda: rs.monte_carlo_test(X, "normal", rs.mean), "rvs"),
        (lambda: rs.sample(X, rs.sd, 1), "size"),
        (lambda: rs.simulate(NORMAL, rs.sd, 1), "size"),
        (lambda: rs.simulate(X, rs.mean, 5), "parent"),
        (lambda: rs.simulate(stats.norm(0, -1), rs.mean, 5), "parent"),
        (lambda: rs.simulate(stats.norm([0, 1]), rs.mean, 5), "parent"),
        (lambda: rs.simulate(lambda rng, size: rng.random(size + 1), rs.mean, 5), "parent"),
        (lambda: rs.simulate(lambda rng, size: np.full(size, np.nan), rs.mean, 5), "parent"),
        (lambda: rs.simulate(NORMAL, rs.correlation, 5), "parent"),
        (lambda: rs.coefficient_test((X, Y), 2), "term"),
        (lambda: rs.coefficient_test((X, Y), "weight"), "term"),
        (lambda: rs.coefficient_test((X[:2], Y[:2]), 1), "fits exactly"),
        (lambda: rs.indices(0, 5), r"\bn\b"),
        (lambda: rs.indices(5, 5, size=6, replace=False), "size"),
        (lambda: rs.Quantile(50), "q"),
        (lambda: rs.TrimmedMean(0.5), "proportion"),
        (lambda: rs.Difference(rs.welch_t), "statistic"),
        (lambda: rs.Blocks(0), "length"),
        (lambda: rs.Blocks(2, "fixed"), "kind"),
        (lambda: rs.Wild("normal"), "weights"),
        (lambda: bootstrap().interval(95), "confidence_level"),
        (lambda: bootstrap().interval(0.9, "t"), "method"),
        (lambda: sample().quantile(2), r"\bq\b"),
        (lambda: coefficient_test().confidence_interval(95), "confidence_level"),
    ],
)
def test_other_bad_calls(call, message):
    with pytest.raises(REFUSAL, match=message):
        call()


@pytest.mark.parametrize(
    "verb",
    [
        functools.partial(rs.bootstrap, statistic=rs.ols),
        functools.partial(rs.permutation_test, statistic=rs.ols),
        functools.partial(rs.jackknife, statistic=rs.ols),
        functools.partial(rs.sample, statistic=rs.ols, size=8),
        functools.partial(rs.coefficient_test, term=1),
        rs.theory.ols_table,
    ],
)
def test_bad_designs(verb):
    with pytest.raises(ValueError, match="rank-deficient: twice"):
        verb((pd.DataFrame({"x": X, "twice": 2 * X + 0.1, "square": X**2}), Y))
    with pytest.raises(ValueError, match="12 rows.*11"):
        verb((X, Y[1:]))
    with pytest.raises(ValueError, match="limit is 500"):
        verb((np.zeros((600, 500)), np.zeros(600)))


class TestLimits:
    @pytest.mark.parametrize("verb", KEEPING)
    def test_values_kept(self, verb):
        x = {} if verb is simulate else {"x": np.arange(100.0) ** 2}
        with pytest.raises(ValueError, match="n_resamples.*keep=False"):
            verb(n_resamples=2**31 + 1, **x)

    def test_every_variable_counts_towards_values_kept(self):
        with pytest.raises(ValueError, match="keep=False"):
            bootstrap(np.ones((5, 1000)), n_resamples=3_000_000)

    @pytest.mark.parametrize("verb", [indices, weights])
    def test_draws_kept(self, verb):
        with pytest.raises(ValueError, match="n_resamples"):
            verb(n_resamples=2**30)

    @pytest.mark.parametrize("verb", OF_STATISTICS)
    def test_rows(self, verb):
        with pytest.raises(ValueError, match="rows"):
            verb(np.broadcast_to(1.0, 2**31))

    @pytest.mark.parametrize("statistic", [rs.mean_difference, rs.paired_t, rs.correlation])
    @pytest.mark.parametrize("n", [41, 5000])
    def test_arrangements(self, statistic, n):
        data = np.arange(n), np.arange(n) ** 2
        with pytest.raises(ValueError, match="n_resamples.*every arrangement"):
            rs.permutation_test(data, statistic, n_resamples=np.inf, keep=False)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


HOLDERS = {
    "list": np.ndarray.tolist,
    "decimals": lambda x: [Decimal(value) for value in x],
    **{
        dtype: functools.partial(np.asarray, dtype=dtype)
        for dtype in ["int8", "uint8", "int64", "uint64", "f2", "f4", ">f8", "longdouble", "O"]
    },
    "strided": lambda x: np.repeat(x, 3)[::3],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), offset=1),
    "read-only": read_only,
    "masked": np.ma.array,
    "pandas": lambda x: pd.Series(x, index=range(50, 62)),
    "pandas nullable": lambda x: pd.Series(x, dtype="Int32"),
    "polars": pl.Series,
}


@pytest.mark.parametrize("verb", OF_DATA)
@pytest.mark.parametrize("holder", HOLDERS)
def test_how_data_is_held_changes_nothing(verb, holder):
    found, exact = verb(HOLDERS[holder](X), rng=1), verb(X, rng=1)
    assert_array_equal(replicates(found), replicates(exact), strict=True)
    assert replicates(found).dtype == np.float64


@pytest.mark.parametrize("verb", OF_DATA)
def test_booleans_are_zeros_and_ones(verb):
    assert_array_equal(replicates(verb(X > 3, rng=1)), replicates(verb((X > 3) * 1.0, rng=1)))


@pytest.mark.parametrize("holder", [*HOLDERS.values(), tuple])
def test_a_bare_sample_needs_no_tuple(holder):
    found = rs.bootstrap(holder(X), rs.mean, rng=1)
    assert_array_equal(replicates(found), replicates(bootstrap(rng=1)))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
@pytest.mark.parametrize("verb", [bootstrap, sample, jackknife])
def test_a_function_gets_the_datas_own_type(verb, dtype):
    seen = set()
    verb((X - 1).astype(dtype), lambda x, axis: seen.add(x.dtype) or x.mean(axis), rng=1)
    assert seen == {np.dtype(dtype)}


def test_large_integers_reach_a_function_whole():
    found = bootstrap(2**62 + X.astype(int), lambda x, axis: (x - 2**62).mean(axis), rng=1)
    assert_allclose(replicates(found), replicates(bootstrap(rng=1)))


def test_quantiles_survive_an_infinity():
    found, exact = (bootstrap(with_value(v), rs.median, rng=1) for v in (np.inf, 1e6))
    assert found.confidence_interval == exact.confidence_interval


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_come_from_frames(frame):
    data = frame({"dose": X, "gain": Y})
    assert rs.bootstrap((data,), rs.mean, rng=1).names == ["dose", "gain"]
    assert rs.bootstrap(data, rs.ols, rng=1).names == ["Intercept", "dose"]
    assert rs.permutation_test(data, rs.welch_t, rng=1).direction == "dose - gain"


# Tenths whose ties a plain cast from float32 loses, and the exact p-value from whole numbers
TENTHS = np.array([[372, 361, 362, 363, 362], [372, 373, 368, 360, 361]])
GREATER = {"alternative": "greater", "n_resamples": np.inf}


def exact_pvalue(samples, statistic, kind="independent"):
    return stats.permutation_test(samples, statistic, permutation_type=kind, **GREATER).pvalue


@pytest.mark.parametrize(
    "holder",
    [
        lambda x: pd.DataFrame({"short": x, "long": x.astype(float)}),
        lambda x: pd.DataFrame({"short": x, "count": range(5)}),
        lambda x: pd.DataFrame({"short": x, "same": x}, dtype="Float32"),
        lambda x: pl.DataFrame({"short": x, "long": x.astype(float)}),
        lambda x: [*x, None],
    ],
)
def test_float32_keeps_its_ties_beside_other_types(holder):
    samples = tuple(map(holder, np.float32(TENTHS / 10)))
    found = rs.permutation_test(samples, rs.mean_difference, nan_policy="omit", **GREATER)
    assert np.ravel(found.pvalue)[0] == approx(exact_pvalue(TENTHS, lambda x, y: x.sum()))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_short_weights_split_a_median_as_they_were_typed(dtype):
    weights = np.array([1, 2, 3])
    found = rs.median([1, 2, 9], weights=(weights / 10).astype(dtype))
    assert found == approx(rs.median([1, 2, 9], weights=weights), rel=1e-12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("column", "message"),
    [(2**60 + np.arange(12), "integers beyond"), (np.arange(12).astype("M8[ms]"), "dates")],
)
def test_each_column_of_a_mixed_frame_is_checked(frame, column, message):
    with pytest.raises(REFUSAL, match=f"column 'when' of data holds {message}"):
        bootstrap(frame({"x": X, "when": column}), rs.sd)


def test_columns_may_share_a_name():
    frame = pd.DataFrame(np.c_[X, Y], columns=["score", "score"])
    found = rs.permutation_test(frame, rs.welch_t, rng=1).statistic
    assert found == approx(stats.ttest_ind(X, Y, equal_var=False).statistic)
    found = rs.bootstrap((frame, frame + 1), rs.Difference(rs.ratio), rng=1).estimate
    assert found == approx(X.sum() / Y.sum() - (X + 1).sum() / (Y + 1).sum())


def test_names_and_labels_may_be_of_any_kind():
    frame = pd.DataFrame({0.5: X, 1.5: Y, "arm": [0, 1] * 6})
    found = rs.bootstrap(frame, rs.ratio, by="arm", rng=1).estimate
    assert_allclose(found, [X[g::2].sum() / Y[g::2].sum() for g in range(2)])
    words = pd.Series(X, ["columns", *"abcdefghijk"])
    assert rs.bootstrap(words, rs.mean, rng=1).estimate == approx(X.mean())


def test_any_sequence_holds_samples_or_rows():
    found = rs.permutation_test({"x": X, "y": Y}.values(), rs.mean_difference, rng=1)
    assert found.statistic == approx(X.mean() - Y.mean())
    found = rs.bootstrap((range(12), Y), rs.ols, within=[0] * 12, rng=1)
    assert_allclose(found.estimate, np.polyfit(range(12), Y, 1)[::-1])


def test_a_long_arrow_dictionary_gives_labels():
    pa = pytest.importorskip("pyarrow")
    arm = pd.arrays.ArrowExtensionArray(pa.array(["b", "a"] * 1200).dictionary_encode())
    assert rs.jackknife(np.arange(2400), rs.mean_difference, by=pd.Series(arm)).estimate == 1
    with pytest.raises(TypeError, match="data is an Arrow table"):
        rs.bootstrap(pa.table({"x": X}), rs.mean, columns="x")


def test_durations_beside_a_gap_are_not_numbers():
    with pytest.raises(TypeError, match="timedelta64"):
        bootstrap([np.timedelta64(1, "D"), np.timedelta64(1, "s"), None], nan_policy="omit")


def test_random_state_may_be_numpys_module():
    assert bootstrap(random_state=np.random).key != bootstrap(random_state=np.random).key


def test_series_are_not_paired_across_different_indexes():
    x, y = pd.Series(X), pd.Series(Y)[::-1]
    for call in (
        lambda: rs.bootstrap((x, y), rs.correlation),
        lambda: rs.bootstrap((x, y), rs.mean_difference, paired=True),
        lambda: rs.permutation_test((x, y), rs.paired_t),
        lambda: rs.permutation_test((x, y), rs.mean_difference, permutation_type="samples"),
        lambda: rs.coefficient_test((x, y), 1),
        lambda: rs.bootstrap(x, rs.mean_difference, by=y > 4),
        lambda: rs.bootstrap(x, rs.mean, scheme=rs.Clusters(y)),
    ):
        with pytest.raises(ValueError, match="indexes"):
            call()
    assert rs.bootstrap((x, y), rs.mean_difference).estimate == approx(X.mean() - Y.mean())


class TestLongData:
    VALUES, GROUPS = np.column_stack([Y, X]).ravel(), ["treated", "control"] * 12

    @pytest.mark.parametrize(
        "verb",
        [rs.bootstrap, rs.permutation_test, functools.partial(rs.sample, size=(3, 4))],
    )
    @pytest.mark.parametrize("holder", [list, np.array, pd.Categorical, pl.Series])
    def test_groups_are_sorted_unless_ordered(self, verb, holder):
        options = {"by": holder(self.GROUPS), "rng": 1}
        for order, data, direction in [
            (None, (X, Y), "control - treated"),
            (["treated", "control"], (Y, X), "treated - control"),
        ]:
            found = verb(self.VALUES, rs.mean_difference, order=order, **options)
            assert found.direction == direction
            assert direction in repr(found)
            assert_array_equal(replicates(found), replicates(verb(data, rs.mean_difference, rng=1)))

    def test_any_number_of_groups(self):
        result = rs.permutation_test(self.VALUES, rs.anova_f, by=np.arange(24) % 3, rng=1)
        assert result.statistic == approx(stats.f_oneway(*self.VALUES.reshape(8, 3).T).statistic)

    def test_many_variables(self):
        table = np.column_stack([self.VALUES, self.VALUES**2])
        result = rs.jackknife((table,), rs.mean_difference, by=self.GROUPS)
        assert_allclose(result.estimate, [np.mean(X - Y), np.mean(X**2 - Y**2)])

    @pytest.mark.parametrize(
        ("options", "name"),
        [
            ({"by": GROUPS[1:]}, "by"),
            ({"by": "arm"}, "by"),
            ({"by": ["control"] * 24}, "by"),
            ({"by": np.arange(24) % 3}, "by"),
            ({"by": [None, *GROUPS[1:]]}, "by"),
            ({"by": GROUPS, "order": ["control"]}, "order"),
            ({"by": GROUPS, "order": ["control", "placebo"]}, "order"),
            ({"by": GROUPS, "order": ["control", "treated", "control"]}, "order"),
            ({"by": GROUPS, "order": 1}, "order"),
        ],
    )
    def test_bad_groups(self, options, name):
        with pytest.raises(REFUSAL, match=rf"\b{name}\b"):
            rs.permutation_test(self.VALUES, rs.mean_difference, **options)


class TestMissingValues:
    HOLED = np.array(with_value(np.nan))

    @pytest.mark.parametrize("verb", OF_STATISTICS)
    def test_omitting_is_removing(self, verb):
        found, exact = verb(self.HOLED, nan_policy="omit", rng=1), verb(np.delete(X, 4), rng=1)
        assert (found.n_omitted, exact.n_omitted) == (1, 0)
        assert_array_equal(replicates(found), replicates(exact))

    @pytest.mark.parametrize(
        ("verb", "second"),
        [
            (rs.bootstrap, rs.correlation),
            (rs.permutation_test, rs.paired_t),
            (rs.permutation_test, rs.correlation),
            (rs.coefficient_test, 1),
        ],
    )
    def test_whole_rows_are_omitted(self, verb, second):
        found = verb((self.HOLED, np.append(np.nan, Y[1:])), second, nan_policy="omit", rng=1)
        exact = verb((np.delete(X, [0, 4]), np.delete(Y, [0, 4])), second, rng=1)
        assert found.n_omitted == 2
        assert_array_equal(replicates(found), replicates(exact))

    def test_a_function_may_deal_with_them_itself(self):
        result = bootstrap(self.HOLED, np.nanmean, rng=1)
        exact = np.nanmean(self.HOLED[rs.indices(12, 9999, rng=1)], axis=1)
        assert_allclose(replicates(result), exact)
        with pytest.raises(ValueError, match="NaN"):
            bootstrap(self.HOLED, np.nanmean, nan_policy="raise")
        with pytest.raises(ValueError, match="NaN"):
            bootstrap(self.HOLED, lambda x: x.mean())

    @pytest.mark.parametrize("verb", OF_DATA)
    def test_nothing_left(self, verb):
        with pytest.raises(ValueError, match="data|population"):
            verb(np.full(12, np.nan), nan_policy="omit")


def vandal(x):
    value = x.mean()
    x[:] = 0
    return value


compiled_vandal = numba.njit(vandal)


@pytest.mark.parametrize("verb", OF_STATISTICS)
@pytest.mark.parametrize(
    ("statistic", "twin"), [(rs.median, np.median), (vandal, rs.mean), (compiled_vandal, rs.mean)]
)
def test_the_callers_arrays_never_change(verb, statistic, twin):
    x = X.copy()
    result = verb(x, statistic, rng=1)
    assert_array_equal(x, X)
    assert x.flags.writeable
    assert_allclose(replicates(result), replicates(verb(X, twin, rng=1)), atol=1e-12)


def test_a_result_outlives_changes_to_its_data():
    x, labels = X.copy(), np.arange(12) % 6
    results = [
        bootstrap(data, scheme=rs.Clusters(own), method="percentile", n_resamples=999, rng=1)
        for data, own in [(x, labels), (X, labels.copy())]
    ]
    x[:], labels[:] = 0, 0
    for method in ("BCa", "studentized"):
        assert results[0].interval(0.8, method) == results[1].interval(0.8, method)


@pytest.mark.parametrize("verb", KEEPING)
def test_a_results_key_repeats_it(verb):
    options = {"n_resamples": 999}
    first, other = verb(**options), verb(**options)
    assert_array_equal(replicates(verb(rng=first.key, **options)), replicates(first))
    assert not np.array_equal(replicates(other), replicates(first))


@pytest.mark.parametrize("verb", [*KEEPING, jackknife, power])
def test_results_pickle(verb):
    result = verb(rng=1)
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert repr(twin) == repr(result)
        assert twin.to_frame().equals(result.to_frame())


@pytest.mark.parametrize(
    "statistic", [rs.mean, rs.Quantile(0.4), lambda x: x.mean(), compiled_vandal]
)
@pytest.mark.parametrize("keep", [True, False])
def test_an_unpickled_result_gives_new_intervals(statistic, keep):
    result = bootstrap(statistic=statistic, method="basic", n_resamples=999, keep=keep, rng=1)
    assert pickle.loads(pickle.dumps(result)).interval(0.8, "BCa") == result.interval(0.8, "BCa")


def test_groups_within_strata_take_labels_with_any_index():
    labels = pd.Series(list("abababab"), index=range(10, 18))
    options = {"size": (4, 4), "replace": False, "rng": 1}
    given, plain = (
        rs.indices(8, 5, scheme=rs.Strata(s), **options) for s in (labels, list(labels))
    )
    assert np.array_equal(given, plain)
