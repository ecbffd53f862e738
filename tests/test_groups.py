"""Many metrics, arms and segments in one call: each row is what its own rows would give alone."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs

plt.switch_backend("agg")
METHODS = ["percentile", "basic", "BCa", "normal", "studentized"]
EXPERIMENT = {"columns": ["spend", "visits"], "by": "arm", "control": "B", "rng": 1}


def experiment(n=480, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "spend": rng.exponential(size=n),
            "visits": rng.poisson(3, n) + 1,
            "arm": rng.choice(list("ABC"), n),
            "country": rng.choice(["DE", "$FR$"], n),
            "week": rng.integers(1, 3, n),
            "user": rng.integers(0, 60, n),
            "half": rng.integers(0, 2, n),
            "weight": rng.uniform(1, 3, n),
        },
        index=rng.permutation(n),
    )


FRAME = experiment()


def rows_of(result, frame):
    """Give each row of the tidy table, its key, and the data of its segment."""
    for (_, row), key in zip(result.to_frame().iterrows(), result.keys, strict=True):
        segment = [frame[name] == row[name] for name in result.groups if name != "arm"]
        yield row, key, frame[np.all([frame.arm == frame.arm, *segment], axis=0)]


def summary(result):
    return [result.estimate, result.standard_error, *result.confidence_interval]


SCHEMES = {
    "rows": lambda _: None,
    "strata": lambda column: rs.Strata(column("half")),
    "clusters": lambda column: rs.Clusters(column("user")),
    "survey": lambda column: rs.Clusters(column("user"), strata=column("half")),
    "blocks": lambda _: rs.Blocks(3),
    "counts": lambda column: rs.Counts(column("visits")),
    "bayesian": lambda column: rs.Bayesian(column("user")),
    "poisson": lambda column: rs.Poisson(column("user")),
}


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_each_row_is_its_arm_against_the_control_alone(scheme):
    options = {"n_resamples": 999, "within": ["country", "week"], "scheme": scheme(str)}
    result = rs.bootstrap(FRAME, rs.Lift(rs.mean), **EXPERIMENT, **options)
    table = result.to_frame()
    assert list(table)[:4] == ["country", "week", "arm", "name"]
    assert len(table) == len(table.drop_duplicates(["country", "week", "arm", "name"])) == 16
    for (row, key, own), values in zip(
        rows_of(result, FRAME), result.bootstrap_distribution, strict=True
    ):
        own = own[own.arm.isin([row.arm, "B"])]
        means = own.groupby("arm")[row["name"]].mean()
        if not isinstance(options["scheme"], rs.Counts):
            assert row.estimate == pytest.approx(means[row.arm] / means["B"] - 1)
        alone = rs.bootstrap(
            own[row["name"]],
            rs.Lift(rs.mean),
            by=own.arm,
            order=[row.arm, "B"],
            scheme=scheme(own.get),
            n_resamples=999,
            rng=key,
        )
        assert_allclose(
            [row.estimate, row.standard_error, row.low, row.high], summary(alone), 1e-11
        )
        assert_allclose(values, alone.bootstrap_distribution, 0, 1e-13)


@pytest.mark.parametrize("name", ["strata", "clusters", "survey", "bayesian", "poisson"])
def test_groups_of_one_size_whose_labels_match_or_differ(name):
    rows, shuffled = np.arange(96), np.random.default_rng(0).permutation(48) % 8
    users = np.append(rows[:48] // 2, shuffled)
    frame = FRAME[:96].assign(store=rows // 16, user=users, half=users // 2 % 2)
    options = {"columns": "spend", "n_resamples": 99, "method": "percentile"}
    options["scheme"] = SCHEMES[name](str)
    result = rs.bootstrap(frame, rs.mean, within="store", rng=1, **options)
    for store, own in frame.groupby("store"):
        alone = rs.bootstrap(own, rs.mean, rng=result.keys[store], **options)
        assert [values[store] for values in summary(result)] == summary(alone)


def test_a_called_function_may_fail_or_change_its_kind_of_value_in_some_groups():
    def lowest(x):
        if x.size == 7:
            raise ValueError("seven")
        return np.sort(x)[: 1 + (x.size == 6)]

    x, sizes = FRAME.spend.to_numpy()[:38], [8, 6, 7, 9, 8]
    options = {"n_resamples": 99, "method": "percentile", "trace": False}
    with pytest.warns(RuntimeWarning, match="seven"):
        result = rs.bootstrap(x, lowest, within=np.arange(5).repeat(sizes), rng=1, **options)
    assert result.groups["within"].tolist() == [0, 1, 1, 2, 3, 4]
    alone = rs.bootstrap(x[30:], lowest, rng=result.keys[-1], **options)
    assert_array_equal(np.array(summary(result))[:, -1:], summary(alone))


@pytest.mark.parametrize("dtype", ["category", "string[pyarrow]", "Int64"])
def test_long_labels_in_a_bare_pandas_array(dtype):
    codes = np.arange(24_000) % 4
    labels = pd.array(np.array(["3", None, "1", "2"])[codes], dtype)
    options = {"n_resamples": 99, "method": "percentile", "nan_policy": "omit"}
    result = rs.bootstrap(codes, rs.mean, within=labels, **options)
    assert_array_equal(result.estimate, [2, 3, 0])
    order = [labels[0], labels[2]]
    assert rs.bootstrap(codes, rs.mean_difference, by=labels, order=order, **options).estimate == -2


@pytest.mark.parametrize("statistic", [rs.mean, rs.median, lambda x: np.sort(x)[len(x) // 3]])
def test_a_statistic_of_one_sample_is_of_each_group(statistic):
    options = {"n_resamples": 199, "method": "percentile"}
    result = rs.bootstrap(FRAME.spend, statistic, by=FRAME.arm, order=["C", "A"], rng=1, **options)
    assert result.groups["arm"].tolist() == ["C", "A"]
    for i, arm in enumerate("CA"):
        alone = rs.bootstrap(
            FRAME.spend[FRAME.arm == arm], statistic, rng=result.keys[i], **options
        )
        assert [values[i] for values in summary(result)] == summary(alone)


def same_as_alone(result, row, data, statistic, **options):
    """Check a group against a call of its own, or its reason against that call's error."""
    try:
        alone = rs.bootstrap(data, statistic, rng=result.keys[row][0], **options)
    except ValueError as error:
        assert result.reasons[row][0].split()[1:] == str(error).split()[1:]  # after the name
    else:
        assert_array_equal(
            [own[row] for own in summary(result)], np.reshape(summary(alone), (4, -1))
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("statistic", "columns", "scheme"),
    [
        (rs.ols, ["visits", "spend"], "rows"),
        (rs.ols, ["visits", "spend"], "clusters"),
        (rs.auc, ["half", "spend"], "rows"),
        (rs.auc, ["visits", "spend"], "rows"),
        (rs.median, ["spend"], "strata"),
        (rs.sd, ["spend"], "flat"),
        (rs.sd, ["visits"], "distinct"),
        (lambda x: x.std() / x.mean(), ["spend"], "survey"),
        (lambda x: x.std() / x.mean(), ["spend"], "blocks"),
    ],
)
def test_groups_of_a_few_rows_get_the_answer_or_the_error_of_their_own(statistic, columns, scheme):
    frame = experiment(150).assign(shop=np.random.default_rng(1).geometric(0.1, 150))
    frame["user"] %= 4
    make = (SCHEMES | {"flat": lambda _: rs.Bayesian(), "distinct": lambda _: rs.Counts()})[scheme]
    options = {"n_resamples": 99, "columns": columns, "scheme": make(str)}
    result = rs.bootstrap(frame, statistic, within="shop", rng=1, **options)
    for shop, own in frame.groupby("shop"):
        row = np.flatnonzero(result.groups["shop"] == shop)
        same_as_alone(result, slice(row[0], row[-1] + 1), own, statistic, **options)


def test_an_executor_takes_many_small_groups_at_a_time():
    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            self.tasks = getattr(self, "tasks", 0) + 1
            return super().submit(*arguments)

    x, shops = FRAME.spend, np.arange(len(FRAME)) % 70
    with Counting(2) as pool:
        found = rs.bootstrap(x, rs.mean, within=shops, rng=1, workers=pool)
    assert 1 <= pool.tasks < 20
    assert_array_equal(summary(found), summary(rs.bootstrap(x, rs.mean, within=shops, rng=1)))


def test_exact_tests_agree_with_scipy_in_groups_of_any_size():
    frame = experiment(44, seed=3)
    result = rs.permutation_test(
        frame, rs.mean_difference, within="week", **EXPERIMENT, n_resamples=np.inf
    )
    assert result.exact
    for row, _, own in rows_of(result, frame):
        samples = [own[row["name"]][own.arm == arm] for arm in (row.arm, "B")]
        expected = stats.permutation_test(
            samples, lambda x, y, axis: x.mean(axis) - y.mean(axis), n_resamples=np.inf
        )
        assert row.pvalue == pytest.approx(expected.pvalue)
    assert (result.adjusted_pvalue >= np.minimum(4 * result.pvalue, 1) - 1e-12).all()
    assert (result.adjusted_pvalue <= 8 * result.pvalue + 0.2).all()


def test_tests_of_all_the_arms_use_those_that_a_segment_has():
    frame = FRAME[(FRAME.arm != "C") | (FRAME.week == 1)]
    result = rs.permutation_test(frame, rs.anova_f, columns="spend", by="arm", within="week")
    for row, _, own in rows_of(result, frame):
        expected = stats.f_oneway(*(x for _, x in own.groupby("arm").spend))
        assert row.statistic == pytest.approx(expected.statistic)
    assert_allclose(result.adjusted_pvalue, np.minimum(2 * result.pvalue, 1))


@settings(max_examples=15)
@given(st.lists(st.integers(2, 30), min_size=2, max_size=6), st.integers(0, 2**32))
def test_other_groups_change_nothing(sizes, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)) * 7 - 9, sizes))
    x, kept = rng.normal(size=labels.size), labels != -9
    options = {"n_resamples": 199, "method": "percentile", "rng": seed}
    whole = rs.bootstrap(x, rs.mean, within=labels, **options)
    fewer = rs.bootstrap(x[kept], rs.mean, by=labels[kept], workers=1, keep=False, **options)
    assert_array_equal(np.array(summary(whole))[:, 1:], summary(fewer))
    assert len(set(whole.keys)) == len(sizes)


def test_a_key_does_not_depend_on_how_the_labels_are_held():
    days = [datetime.date(2024, 1, 1 + i % 2) for i in range(20)]
    numbers, text = [i % 2 for i in range(20)], ["ab"[i % 2] for i in range(20)]
    forms = [
        [days, pl.Series(days), pd.Series(pd.to_datetime(days)), np.array(days, "M8[ns]")],
        [numbers, np.array(numbers, float), pd.Series(numbers, dtype="Int8"), pl.Series(numbers)],
        [text, pd.Series(text, dtype="category"), pl.Series(text, dtype=pl.Enum(["a", "b"]))],
    ]
    for same in forms:
        found = [rs.bootstrap(np.arange(20), rs.mean, within=w, rng=1).keys for w in same]
        assert all(keys == found[0] for keys in found)


def test_polars_pickles_and_workers_give_the_same_table():
    def run(frame, **more):
        scheme = rs.Clusters("user")
        return rs.bootstrap(
            frame,
            rs.Lift(rs.mean),
            within="country",
            scheme=scheme,
            n_resamples=199,
            **EXPERIMENT,
            **more,
        )

    expected = run(FRAME)
    with ThreadPoolExecutor(2) as pool:
        others = [run(pl.from_pandas(FRAME)), run(FRAME, workers=pool), run(FRAME, keep=False)]
    for result in others:
        again = pickle.loads(pickle.dumps(result))
        pd.testing.assert_frame_equal(again.to_frame(), expected.to_frame(), check_exact=True)
        assert_array_equal(again.interval(0.8), expected.interval(0.8))


def test_small_groups_get_reasons_and_one_warning():
    x, labels = np.arange(43.0), ["big"] * 20 + ["lone", "flat", "flat"] + ["large"] * 20
    x[21:23] = 0
    with pytest.warns(RuntimeWarning) as caught:
        result = rs.bootstrap((x + 1, x), rs.correlation, within=labels, method="percentile", rng=1)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert all(name in str(caught[0].message) for name in ("lone", "flat"))
    assert "big" not in str(caught[0].message)
    table = result.to_frame().set_index("within")
    assert table.estimate.isna().to_dict() == {"big": 0, "flat": 1, "large": 0, "lone": 1}
    assert "at least 2" in table.reason["lone"]
    assert "no value" in table.reason["flat"]
    assert table.reason["big"] == ""
    assert np.isnan(result.bootstrap_distribution[3]).all()
    assert np.isnan([result.pvalue(0)[3], result.interval(0.9).low[3]]).all()


def test_a_segment_without_the_control_says_so():
    frame = FRAME[(FRAME.arm != "B") | (FRAME.week == 1)]
    with pytest.warns(RuntimeWarning, match="week=2, arm=A.*group B has no rows"):
        result = rs.permutation_test(frame, rs.welch_t, within="week", **EXPERIMENT)
    assert_array_equal(np.isnan(result.pvalue), result.groups["week"] == 2)


def test_each_metric_omits_its_own_gaps():
    frame = FRAME.assign(
        spend=FRAME.spend.where(FRAME.user > 5), arm=FRAME.arm.where(FRAME.user < 58)
    )
    options = {"columns": ["visits", "spend"], "by": "arm", "n_resamples": 999, "rng": 1}
    result = rs.bootstrap(frame, rs.mean, nan_policy="omit", **options)
    assert_allclose(
        result.estimate, frame.groupby("arm")[["visits", "spend"]].mean().values.ravel()
    )
    assert result.n_omitted == (frame.spend.isna() | frame.arm.isna()).sum()
    with pytest.raises(ValueError, match="spend holds .* NaN"):
        rs.bootstrap(frame.dropna(subset="arm"), rs.mean, **options)
    with pytest.raises(ValueError, match="In arm=A.*NaN"):
        rs.bootstrap(frame.dropna(subset="arm"), lambda x: np.sort(x)[-1], **options)
    with pytest.raises(ValueError, match="'arm' holds .* missing label"):
        rs.bootstrap(frame.dropna(subset="spend"), rs.mean, **options)


def test_weights_and_metrics_of_several_columns():
    columns = {"per visit": ("spend", "visits"), "inverse": ("visits", "spend")}
    result = rs.bootstrap(FRAME, rs.ratio, columns=columns, by="arm", weights="weight", rng=1)
    sums = FRAME[["spend", "visits"]].mul(FRAME.weight, axis=0).groupby(FRAME.arm).sum()
    assert result.names == [*columns] * 3
    assert_allclose(result.estimate[::2], sums.spend / sums.visits)
    assert_allclose(result.estimate[1::2], sums.visits / sums.spend)


def test_pairs_are_matched_by_name_in_each_segment():
    wide = np.random.default_rng(1).normal(size=(2, 3, 7))  # site, dose, subject
    site, dose, who = (each.ravel() for each in np.indices(wide.shape))
    frame = pl.DataFrame({"y": wide.ravel(), "site": site, "dose": dose, "who": who}).sample(
        fraction=1, shuffle=True, seed=1
    )
    result = rs.permutation_test(
        frame, rs.paired_t, by="dose", control=0, pairs="who", within="site"
    )
    expected = stats.ttest_rel(wide[:, 1:], wide[:, :1], axis=-1).statistic
    assert_allclose(result.statistic, expected.ravel())
    with pytest.raises(ValueError, match="pairs must say"):
        rs.permutation_test(frame, rs.paired_t, columns="y", by="dose", control=0)


def test_regressions_keep_their_own_terms():
    frame = FRAME[(FRAME.arm != "C") | (FRAME.week == 1)]
    model, scheme = rs.OLS("spend ~ visits + arm"), rs.Wild(clusters="user")
    result = rs.bootstrap(frame, model, within="week", scheme=scheme, n_resamples=199, rng=1)
    terms = ["Intercept", "visits", "arm[T.B]", "arm[T.C]"]
    assert result.names == terms + terms[:3]
    own = frame[frame.week == 2]
    design = np.column_stack([np.ones(len(own)), own.visits, own.arm == "B"])
    assert_allclose(result.estimate[4:], np.linalg.lstsq(design, own.spend)[0])


def test_names_alone_give_the_plain_result():
    two = FRAME[FRAME.arm != "B"]
    options = {"order": ["C", "A"], "n_resamples": 999, "rng": 1}
    named = rs.bootstrap(FRAME, rs.mean_difference, columns="spend", by="arm", **options)
    assert summary(named) == summary(
        rs.bootstrap(two.spend, rs.mean_difference, by=two.arm, **options)
    )
    jackknife = rs.jackknife(FRAME, rs.mean, columns=["spend", "visits"], scheme=rs.Strata("half"))
    assert_allclose(jackknife.estimate, FRAME[["spend", "visits"]].mean())
    assert rs.sample(FRAME, rs.mean, 5, columns="spend").parameter == pytest.approx(
        FRAME.spend.mean()
    )


def test_a_function_gets_as_many_columns_as_it_takes():
    def gap(x, y):
        return np.sort(x - y)[3] if len(x) == len(y) else x.max() - y.max()

    options = {"columns": ["spend", "visits"], "n_resamples": 99, "method": "normal", "rng": 1}
    paired = rs.bootstrap(
        (FRAME.spend, FRAME.visits), gap, paired=True, **options | {"columns": None}
    )
    assert summary(rs.bootstrap(FRAME, gap, **options)) == summary(paired)
    each = rs.bootstrap(FRAME, gap, by="arm", **options)
    assert_allclose(each.estimate, [gap(g.spend, g.visits) for _, g in FRAME.groupby("arm")])
    tops = FRAME.groupby("arm")[["spend", "visits"]].max()
    compared = rs.bootstrap(FRAME, gap, by="arm", control="A", **options)
    assert_allclose(compared.estimate, (tops.iloc[1:] - tops.iloc[0]).values.ravel())
    with pytest.raises(ValueError, match="could be"):
        rs.bootstrap(FRAME, gap, by="week", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"columns": ["spend", "spent"]}, "columns names 'spent'"),
        ({"columns": []}, "columns is empty"),
        ({"columns": ["spend", "spend"]}, "twice"),
        ({"columns": "country"}, "country holds text"),
        ({"by": "group"}, "by names 'group'"),
        ({"by": None}, "by is not given"),
        ({"control": "Z"}, "control has 'Z'"),
        ({"order": ["A", "Z"]}, "order must list"),
        ({"order": ["B"]}, "no group to compare"),
        ({"within": ["week", "day"]}, "within names 'day'"),
        ({"within": "arm"}, "both"),
        ({"within": np.arange(3)}, "3 labels for 480 rows"),
        ({"within": FRAME.week.sort_index()}, "different indexes"),
        ({"weights": -FRAME.weight}, "not negative"),
        ({"scheme": rs.Clusters("firm")}, "clusters names 'firm'"),
        ({"statistic": rs.mean}, "control needs"),
        ({"data": FRAME.values}, "must be a pandas or polars frame"),
        ({"data": FRAME.replace({"spend": {FRAME.spend.max(): np.inf}})}, "infinity"),
        ({"bootstrap_result": 1}, "bootstrap_result"),
        ({"control": None}, "3 group"),
    ],
)
def test_mistakes_are_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rs.bootstrap(**{"data": FRAME, "statistic": rs.Lift(rs.mean), **EXPERIMENT, **change})


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("method", METHODS)
def test_the_pvalue_of_a_limit_is_its_level(method, alternative):
    data = (FRAME[["spend", "weight"]][:30],)
    result = rs.bootstrap(data, rs.mean, method=method, alternative=alternative, rng=1)
    for alpha in (0.01, 0.05, 0.4):
        for limit in result.interval(1 - alpha, alternative=alternative):
            if np.isfinite(limit).all():
                assert_allclose(result.pvalue(limit), alpha, 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_pvalues_agree_with_intervals_whose_replicates_tie(method):
    result = rs.bootstrap(FRAME.visits[:16], rs.mean, method=method, rng=1)
    low, high = result.confidence_interval
    for null in np.arange(40, 90) / 16:
        assert (result.pvalue(null) >= 0.05) == (low <= null <= high)
    assert rs.bootstrap([2, 2, 2], rs.mean, method="percentile").pvalue(2) == 1


def test_pvalues_and_bands_do_not_depend_on_keep():
    data = (FRAME[["spend", "weight"]][:6],)
    kept, lean = (
        rs.bootstrap(data, rs.mean, n_resamples=1_100_000, keep=keep, rng=1)
        for keep in (True, False)
    )
    assert_array_equal(kept.pvalue([0.5, 2]), lean.pvalue({"weight": 2, "spend": 0.5}))
    assert_array_equal(kept.interval(simultaneous=True), lean.interval(simultaneous=True))
    with pytest.raises(ValueError, match="null must be"):
        kept.pvalue([1, 2, 3])


@pytest.mark.parametrize("correlation", [0, 0.9, 1])
def test_a_band_has_the_width_that_normal_theory_gives(correlation):
    rng = np.random.default_rng(2)
    mix = np.sqrt([correlation, 1 - correlation])

    def draw(n):
        return mix[0] * rng.normal(size=(n, 1)) + mix[1] * rng.normal(size=(n, 8))

    result = rs.bootstrap((draw(500),), rs.mean, n_resamples=20_000, method="percentile", rng=1)
    low, high = result.interval(simultaneous=True)
    expected = np.quantile(abs(draw(100_000)).max(axis=1), 0.95)  # 2.73, 2.32 and 1.96
    assert np.mean((high - low) / 2 / result.standard_error) == pytest.approx(expected, abs=0.06)
    values = result.bootstrap_distribution.T
    assert ((values >= low) & (values <= high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.004)


def test_separate_groups_share_the_level_equally():
    result = rs.bootstrap(FRAME, rs.mean, columns="spend", by="arm", rng=1)
    assert_allclose(result.interval(0.94, simultaneous=True), result.interval(0.98))


def test_a_forest_has_one_legend_that_covers_nothing():
    result = rs.bootstrap(FRAME, rs.Lift(rs.mean), within=["country", "week"], **EXPERIMENT)
    grid = result.plot()
    grid[0].figure.canvas.draw()
    (box,) = [ax.get_legend() for ax in grid if ax.get_legend()]
    assert [text.get_text() for text in box.get_texts()] == ["A", "C"]
    assert not any(box.get_window_extent().overlaps(ax.get_window_extent()) for ax in grid)
    assert grid[0].get_yticklabels()[0].get_text() == r"\$FR\$, 1"
    table = result.to_frame().query("name == 'visits' and arm == 'C'")
    assert_allclose(np.array(grid[1].collections[1].get_segments())[..., 0], table[["low", "high"]])
    plt.close("all")


def test_a_curve_is_drawn_as_a_band():
    result = rs.bootstrap((np.random.default_rng(0).normal(size=(40, 30)),), rs.mean, rng=1)
    ax = result.plot(x=np.arange(30) / 2, simultaneous=True)
    assert_array_equal(ax.lines[0].get_xydata().T, [np.arange(30) / 2, result.estimate])
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(heights) == set(np.ravel(result.interval(simultaneous=True)))
    with pytest.raises(ValueError, match="x must hold"):
        result.plot(x=[1, 2])
    plt.close("all")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.std() / x.mean(),
        lambda x: x.mean() if x.mean() > 3 else x.max(),
        lambda x: float(x.sum()) / float(x.max()),
    ],
)
def test_a_traced_function_gives_each_group_what_it_gives_alone(function):
    x, labels = np.random.default_rng(0).poisson(3, 240) + 1.0, np.arange(240) // 20
    options = {"n_resamples": 199, "method": "percentile"}
    result = rs.bootstrap(x, function, within=labels, rng=1, **options)
    assert result.traced
    for g, key in enumerate(result.keys):
        alone = rs.bootstrap(x[labels == g], function, rng=key, **options)
        assert [values[g] for values in summary(result)] == summary(alone)


def test_a_function_that_fails_in_one_group_does_not_stop_the_others():
    x, labels = np.append(np.arange(40.0) + 1, np.zeros(20)), np.arange(60) // 20
    with pytest.warns(RuntimeWarning, match="within=2: .*division"):
        result = rs.bootstrap(x, lambda x: float(x.sum()) / float(x.max()), within=labels, rng=1)
    assert_allclose(result.estimate, [210 / 20, 610 / 40, np.nan])


def test_a_transform_takes_the_metrics_of_each_group():
    lifts = rs.bootstrap(FRAME, rs.Lift(rs.mean), **EXPERIMENT, n_resamples=999)
    table = lifts.transform(lambda lift: lift["spend"] - lift["visits"]).to_frame()
    assert_allclose(table.estimate, lifts.estimate[::2] - lifts.estimate[1::2])
    assert table.arm.tolist() == ["A", "C"]
    assert set(table.direction) == {"arm relative to B"}


def test_a_repeated_small_call_reads_its_own_data():
    x, y = np.random.default_rng(0).normal(size=(2, 17))
    first, second = (rs.bootstrap(each, rs.mean, rng=1) for each in (x, y))
    expected = rs.bootstrap(y.tolist(), rs.mean, rng=1)
    y[0] = np.nan
    assert summary(second) == summary(expected) != summary(first)
    assert second.interval(0.8, "studentized") == expected.interval(0.8, "studentized")
    with pytest.raises(ValueError, match="NaN"):
        rs.bootstrap(y, rs.mean)


@pytest.mark.parametrize("dtype", ["str", "category", pl.String, pl.Categorical])
def test_long_columns_of_text_are_numbered_as_lists_are(dtype):
    labels = np.random.default_rng(0).choice(np.array(["b", "a\0", "a", "", None]), 3000).tolist()
    column = (pd if isinstance(dtype, str) else pl).Series(labels, dtype=dtype)
    found, expected = (
        rs.bootstrap(np.arange(3000), rs.mean, by=by, nan_policy="omit", n_resamples=199, rng=1)
        for by in (column, labels)
    )
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_each_group_chooses_its_own_block_length():
    rng = np.random.default_rng(0)
    series = {"smooth": np.convolve(rng.normal(size=219), np.ones(20), "valid")}
    series["rough"] = rng.normal(size=200)
    x, labels = np.concatenate(list(series.values())), np.repeat(list(series), 200)
    result = rs.bootstrap(x, rs.mean, within=labels, scheme=rs.Blocks(), rng=1)
    for name, key, error in zip(
        result.groups["within"], result.keys, result.standard_error, strict=True
    ):
        assert (
            error == rs.bootstrap(series[name], rs.mean, scheme=rs.Blocks(), rng=key).standard_error
        )


def test_labels_may_be_bins_or_share_a_name_with_a_column_of_the_result():
    frame = FRAME.assign(low=pd.cut(FRAME.weight, [1, 2, 3]), name=FRAME.country)
    options = {"columns": ["spend", "visits"], "within": "name", "by": "low", "rng": 1}
    result = rs.bootstrap(frame, rs.mean_difference, control=pd.Interval(1, 2), **options)
    assert list(result.to_frame())[:3] == ["name_", "low_", "name"]
    assert_array_equal(result.pvalue({"visits": 1, "spend": 0}), result.pvalue([0, 1, 0, 1]))
    assert len(result.plot(plt.subplots()[1]).get_yticklabels()) == 4
    test = rs.permutation_test(frame, rs.mean_difference, **options)
    assert_array_equal(test.plot()[1].lines[0].get_xdata(), test.pvalue[1::2])
    plt.close("all")


@pytest.mark.parametrize(
    "other", [rs.median, lambda x: np.sort(x)[[len(x) // 2, ~(len(x) // 2)]].mean()]
)
def test_several_statistics_of_several_metrics(other):
    options = {"columns": ["spend", "weight"], "by": "arm", "n_resamples": 99, "method": "normal"}
    table = rs.bootstrap(FRAME, {"mean": rs.mean, "median": other}, **options, rng=1).to_frame()
    expected = FRAME.groupby("arm")[["spend", "weight"]].agg(["mean", "median"])
    assert len(table) == expected.size
    for row in table.itertuples():
        assert row.estimate == pytest.approx(expected.loc[row.arm, (row.metric, row.name)])


@pytest.mark.parametrize("other", ["float32", "float64", "int64"])
def test_a_metric_keeps_its_ties_beside_others(other):
    frame = pd.DataFrame({"dose": [0.1, 0.5, 0.2, 0.4], "pulse": range(4), "arm": list("AABB")})
    frame = frame.astype({"dose": "float32", "pulse": other})
    for side in "less", "greater":
        result = rs.permutation_test(frame, rs.mean_difference, by="arm", alternative=side)
        assert result.pvalue[0] == pytest.approx(4 / 6)


def test_a_formula_in_groups_of_a_polars_frame_that_holds_dates():
    frame = FRAME[["spend", "weight", "arm"]].assign(day=pd.to_datetime(FRAME.week, unit="D"))
    result = rs.bootstrap(pl.from_pandas(frame), rs.OLS("spend ~ weight"), within="day", rng=1)
    fits = [np.polyfit(own.weight, own.spend, 1)[::-1] for _, own in frame.groupby("day")]
    assert_allclose(result.estimate, np.ravel(fits))


@pytest.mark.parametrize("within", [None, np.zeros(6)])
def test_order_means_the_same_with_and_without_segments(within):
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[ns]").repeat(2)
    order = [datetime.date(2020, 1, 2), datetime.date(2020, 1, 1)]
    options = {"by": days, "within": within, "nan_policy": "omit", "rng": 1}
    values = [1, 2, 5, 9, np.nan, 3]
    result = rs.permutation_test(values, rs.mean_difference, order=order, **options)
    assert (result.statistic, result.n_omitted) == (5.5, 0)
    assert result.direction == "2020-01-02 - 2020-01-01"
    with pytest.raises(TypeError, match="order must be a sequence"):
        rs.permutation_test(values, rs.mean_difference, order=set(order), **options)


def test_subjects_of_unlisted_groups_are_not_counted_as_omitted():
    options = {"by": list("AAABBBC"), "pairs": [1, 2, 3, 1, 2, 3, 4], "order": ["B", "A"]}
    assert rs.jackknife([1, 2, 4, 2, 5, 6, 0], rs.paired_t, **options).n_omitted == 0


def test_the_gaps_of_a_control_count_once():
    frame = FRAME.assign(spend=FRAME.spend.where(FRAME.user > 2))
    options = {"by": "arm", "control": "B", "nan_policy": "omit", "n_resamples": 999, "rng": 1}
    lines = rs.bootstrap(frame, rs.Difference(rs.ols), columns=["visits", "spend"], **options)
    means = rs.bootstrap(frame, rs.mean_difference, columns=[(["visits", "spend"],)], **options)
    assert lines.n_omitted == means.n_omitted == frame.spend.isna().sum()


def test_a_result_does_not_see_later_changes_to_the_labels():
    strata, options = FRAME.half.to_numpy(copy=True), {"n_resamples": 999, "rng": 1}
    expected = rs.bootstrap(FRAME.spend, rs.mean, scheme=rs.Strata(strata), **options)
    result = rs.bootstrap(FRAME.spend, rs.mean, scheme=rs.Strata(strata), method="basic", **options)
    strata.sort()
    assert_allclose(result.interval(method="BCa"), expected.confidence_interval, 1e-14)


def test_the_jackknife_lists_clusters_by_label_whatever_their_strata():
    result = rs.jackknife([1, 2, 3, 7], rs.mean, scheme=rs.Clusters([1, 2, 3, 4], [2, 2, 1, 1]))
    assert_allclose(result.values, np.array([12, 11, 10, 6]) / 3)


@pytest.mark.parametrize("scheme", [rs.Strata([1, 2, 3]), rs.Clusters([1, 1, 1])])
def test_the_jackknife_refuses_a_design_that_shows_no_variance(scheme):
    with pytest.raises(ValueError, match="shows no variance"):
        rs.jackknife([1, 2, 6], rs.mean, scheme=scheme)
