"""Data that is read in partitions gives what the same rows give in memory, or else an error.

The answers in memory are held to the weights and to NumPy in test_poisson.py.
"""

import itertools
import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import restrap as rs
from restrap.partitions import replicates, sources

N = 4000
CUTS = (1, 130, 130, 1700, 2999)


def make_log():
    rng = np.random.default_rng(1)
    x = np.sort(rng.normal(size=N))
    return pd.DataFrame(
        {
            "x": x,
            "y": 1 + 2 * x + rng.normal(size=N),
            "far": 1e9 + rng.normal(size=N),
            "visits": rng.poisson(3, N) + 1,
            "gappy": np.where(rng.random(N) < 0.3, np.nan, rng.exponential(size=N)),
            "w": rng.exponential(size=N),
            "arm": rng.choice(["A", "B", "C"], N),
            "half": np.where(np.arange(N) < N // 2, "early", "late"),
            "country": np.where(np.arange(N) == 3000, "tiny", rng.choice(["fr", "uk"], N)),
            "week": np.where(rng.random(N) < 0.05, np.nan, rng.integers(1, 3, N)),
            "user": [f"u{i}" for i in rng.integers(600, size=N)],
        }
    )


LOG = make_log()


def cut(frame, cuts=CUTS):
    edges = [0, *sorted(cuts), len(frame)]
    return [frame.iloc[low:high] for low, high in itertools.pairwise(edges)]


def in_dask(frame, cuts=CUTS):
    return dd.from_delayed([dask.delayed(part) for part in cut(frame, cuts)], meta=frame.iloc[:0])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(sources, "_BATCH_ROWS", 1100)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    for i, part in enumerate(cut(LOG)):
        part.to_parquet(folder / f"{i}.parquet", index=False)
    return folder


@pytest.fixture(params=["dask", "polars", "pyarrow"])
def log(request, files):
    readers = {"dask": dd.read_parquet, "polars": pl.scan_parquet, "pyarrow": ds.dataset}
    return readers[request.param](str(files))


def run(data, statistic, clusters=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        options = {"n_resamples": 70, "rng": 1, "scheme": rs.Poisson(clusters)} | options
        return rs.bootstrap(data, statistic, **options)


def assert_same(found, expected):
    slack = 1e-9 * np.nanmax(expected.standard_error)
    for name in ("estimate", "bootstrap_distribution", "confidence_interval"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-14, slack)
    exact = expected.to_frame().select_dtypes(exclude="float")
    pd.testing.assert_frame_equal(found.to_frame()[exact.columns], exact)
    assert (found.names, found.n_omitted) == (expected.names, expected.n_omitted)


def compare(lazy, statistic, frame=LOG, **options):
    assert_same(run(lazy, statistic, **options), run(frame, statistic, **options))


def variation(x):
    return x.std() / x.mean()


EXPERIMENT = {"columns": ["y", "visits"], "by": "arm", "control": "A", "within": "country"}
EVERY_LIBRARY = {
    "mean": (rs.mean, {"columns": "x"}),
    "clusters": (rs.ratio, {"columns": ["y", "visits"], "clusters": "user"}),
    "experiment": (rs.Lift(rs.mean), EXPERIMENT),
    "gaps": (rs.sd, {"columns": ["gappy", "y"], "within": "week", "nan_policy": "omit"}),
    "formula": (rs.OLS("y ~ x + arm + half + C(visits > 5) + np.log(w)"), {}),
}
CALLS = {
    "offset": (rs.var, {"columns": "far"}),
    "correlation": (rs.correlation, {"columns": ["x", "far"]}),
    "sum": (np.sum, {"columns": "visits"}),
    "several": ([rs.mean, rs.sd], {"columns": ["x", "y"]}),
    "two groups": (rs.welch_t, {"columns": "y", "by": "half", "order": ["late", "early"]}),
    "three groups": (rs.anova_f, {"columns": "y", "by": "arm", "clusters": "user"}),
    "each group": (rs.mean, {"columns": "y", "by": "arm", "within": ["half", "country"]}),
    "two columns": (rs.mean_difference, {"columns": ["y", "gappy"], "nan_policy": "omit"}),
    "paired": (
        rs.mean_difference,
        {"columns": ["y", "gappy"], "nan_policy": "omit", "paired": True},
    ),
    "order": (
        rs.mean,
        {"columns": ["gappy", "w"], "by": "arm", "order": ["C", "A"], "nan_policy": "omit"},
    ),
    "paired_t": (rs.paired_t, {"columns": ["y", "x"]}),
    "weights": (rs.Difference(rs.sd), {"columns": "y", "by": "half", "weights": "w"}),
    "clustered experiment": (rs.Difference(rs.mean), EXPERIMENT | {"clusters": "user"}),
    "traced": (variation, {"columns": "visits", "by": "arm"}),
    "skew": (stats.skew, {"columns": "w"}),
    "mask": (lambda x, y: y[x > 2.5].var(), {"columns": ["x", "y"]}),
    "traced dict": (lambda x: {"up": (x > 0).mean(), "n": len(x)}, {"columns": "x"}),
    "traced comparison": (rs.Lift(variation), {"columns": "w", "by": "half"}),
    "ols": (rs.ols, {"columns": [["x", "w"], "y"], "clusters": "user"}),
    "through the origin": (rs.OLS("y ~ x + w - 1"), {}),
    "weighted ols": (rs.OLS("y ~ x + gappy"), {"weights": "w", "nan_policy": "omit"}),
    "ols in groups": (rs.OLS("y ~ x + arm"), {"within": "country"}),
    "ols compared": (rs.Difference(rs.OLS("y ~ w + arm")), {"by": "half"}),
}


@pytest.fixture
def from_sums_alone(monkeypatch):
    monkeypatch.setattr(replicates, "MOST_GATHERED", 0)


@pytest.mark.parametrize(("statistic", "options"), EVERY_LIBRARY.values(), ids=EVERY_LIBRARY)
def test_every_library_gives_the_replicates_in_memory(log, statistic, options, from_sums_alone):
    compare(log, statistic, **options)


@pytest.mark.parametrize(("statistic", "options"), CALLS.values(), ids=CALLS)
def test_every_statistic_of_sums_merges(statistic, options, from_sums_alone):
    compare(pl.from_pandas(LOG).lazy(), statistic, **options)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, N), max_size=12), st.sampled_from([None, "user"]))
def test_any_partitioning_gives_the_weighted_mean(cuts, clusters):
    scheme = rs.Poisson(clusters and LOG[clusters])
    weights = rs.weights(N, 70, scheme=scheme, rng=1)
    found = run(in_dask(LOG[["y", "user"]], cuts), rs.mean, clusters, columns="y")
    expected = weights @ LOG["y"].to_numpy() / weights.sum(axis=1)
    np.testing.assert_allclose(found.bootstrap_distribution, expected, rtol=1e-13)


def test_dask_arrays_and_series():
    x, y, w = (LOG[name].to_numpy() for name in "xyw")
    matrix, users, frame = np.column_stack([x, w]), np.arange(N) % 300, in_dask(LOG)
    lazy = da.from_array
    for found, expected in [
        (run(lazy(x, 700), rs.sd), run(x, rs.sd)),
        (run((lazy(matrix, (900, 1)),), rs.sd), run((matrix,), rs.sd)),
        (run((lazy(matrix, 900),), variation), run((matrix,), variation)),
        (run((lazy(matrix, 900), lazy(y, 1500)), rs.ols), run((matrix, y), rs.ols)),
        (run((lazy(x, 900), lazy(y[:999], 400)), rs.welch_t), run((x, y[:999]), rs.welch_t)),
        (run(lazy(y, 900), rs.mean, lazy(users, 500)), run(y, rs.mean, users)),
        (run(frame.y, rs.mean, by=frame.arm), run(LOG.y, rs.mean, by=LOG.arm)),
    ]:
        assert_same(found, expected)


def test_series_from_the_same_files_stay_aligned(tmp_path):
    for i, part in enumerate(cut(LOG, range(400, N, 400))):
        part.to_parquet(tmp_path / f"{i}.parquet", index=False)
    found, expected = (
        run((frame[["x", "w"]], frame.y), rs.ols, frame.user)
        for frame in (dd.read_parquet(tmp_path), LOG)
    )
    assert_same(found, expected)


def test_labels_may_change_type_between_partitions(tmp_path):
    labels = pl.Series([None, *range(1, N)]) % 500
    frame = pl.DataFrame({"y": LOG["y"].to_numpy(), "user": labels, "arm": labels % 2})
    frame.write_parquet(tmp_path / "log.parquet")
    for lazy in frame.lazy(), ds.dataset(tmp_path):
        options = {"columns": "y", "by": "arm", "clusters": "user", "nan_policy": "omit"}
        found, expected = run(lazy, rs.mean, **options), run(frame, rs.mean, **options)
        np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution)


def test_first_rows_that_are_unlike_the_rest_cost_no_digits(from_sums_alone):
    frame = LOG.assign(y=np.where(np.arange(N) < 300, 0, LOG["far"]), rare=np.arange(N) >= N - 25)
    compare(in_dask(frame), rs.var, frame, columns="y", within="half")
    compare(in_dask(frame), rs.OLS("w ~ far + rare"), frame)


def _outlying():
    return LOG.assign(y=np.where(np.arange(N) == 5, 1e200, LOG["y"]))


def _branching(x):
    return x.mean() if x.mean() > 0 else 2 * x.mean()


_APART = LOG.assign(y=LOG["y"] + 1e9 * (LOG["x"] > 1), side=(LOG["x"] // 1).clip(-2, 1))
HARD = {
    "outlier": (_outlying(), rs.sd, {"columns": "y"}),
    "clusters apart": (_APART, rs.correlation, {"columns": ["y", "w"], "clusters": "side"}),
    "predictor apart": (_APART, rs.OLS("w ~ y"), {"clusters": "side", "weights": "visits"}),
    "rare level": (LOG, rs.OLS("y ~ x + country"), {}),
    "rare base level": (LOG, rs.OLS("y ~ x + C(country, contr.treatment('tiny'))"), {}),
    "two arms": (_outlying(), rs.Lift(rs.sd), {"columns": "y", "by": "half"}),
}


@pytest.mark.parametrize(("frame", "statistic", "options"), HARD.values(), ids=HARD)
def test_sums_that_fail_are_redone_without_loading(frame, statistic, options, from_sums_alone):
    found, expected = run(in_dask(frame), statistic, **options), run(frame, statistic, **options)
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution, 1e-6)


def test_another_branch_needs_the_rows(monkeypatch):
    options = {"columns": "x", "clusters": "user"}
    found, expected = run(in_dask(LOG), _branching, **options), run(LOG, _branching, **options)
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution, 1e-9)
    monkeypatch.setattr(replicates, "MOST_GATHERED", 100)
    with pytest.raises(ValueError, match="needs all the rows at once for"):
        run(in_dask(LOG), _branching, **options)


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        (rs.mean, {"scheme": None}, r"scheme=rs\.Poisson\(\)"),
        (rs.mean, {"scheme": rs.Clusters("user")}, r"scheme=rs\.Poisson\(\)"),
        (rs.median, {}, "median needs all its rows"),
        (lambda x: sorted(x)[5], {}, "needs all its rows"),
        (np.max, {}, "needs all its rows"),
        (rs.mean, {"method": "studentized"}, "needs each resample's rows"),
        (rs.mean, {"standard_error": stats.sem}, "standard_error does not go"),
        (rs.mean, {"columns": "nope"}, "columns names 'nope'"),
        (rs.mean, {"by": np.arange(N)}, "by must name columns"),
        (rs.mean, {"columns": "gappy"}, "gappy holds missing values"),
        (rs.mean, {"columns": "arm"}, "arm holds text"),
        (rs.mean, {"weights": "x"}, "weights must be finite and not negative"),
        (rs.OLS("y ~ x | user"), {"columns": None}, "needs all its rows"),
        (rs.GLM("visits ~ x", "poisson"), {"columns": None}, "needs all its rows"),
        (rs.spearman, {"columns": ["x", "y"]}, "needs all its rows"),
        (rs.OLS("y ~ np.arange(len(x))"), {"columns": None}, "depends on other rows"),
        (rs.mean, {"by": ["arm", "half"]}, "by must name one column"),
        (rs.OLS("y ~ center(x)"), {"columns": None}, "depends on other rows"),
        (rs.OLS("y ~ x + I(3 * x)"), {"columns": None}, "rank-deficient"),
    ],
)
def test_errors_say_what_to_use(statistic, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(pl.from_pandas(LOG).lazy(), statistic, **{"columns": "y"} | options)


def test_other_functions_refuse_it(log):
    with pytest.raises(TypeError, match=r"scheme=rs\.Poisson\(\)"):
        rs.jackknife(log, rs.mean, columns="y")
    with pytest.raises(TypeError, match=r"scheme=rs\.Poisson\(\)"):
        rs.permutation_test((da.arange(9), da.arange(9)), rs.mean_difference)


def test_data_that_is_empty_infinite_or_changing_is_refused():
    lazy, sizes = pl.from_pandas(LOG).lazy(), itertools.count(1000)
    with pytest.raises(ValueError, match="no rows"):
        run(lazy.filter(pl.col("x") > 99), rs.mean, columns="x")
    with pytest.raises(ValueError, match="an infinity"):
        run(lazy.select(1 / (pl.int_range(N) - 3210)), rs.mean)
    changing = dd.from_map(lambda _: LOG[: next(sizes)], [0], meta=LOG[:0])
    with pytest.raises(ValueError, match="different rows"):
        run(changing, rs.mean, columns="x")
    with pytest.raises(ValueError, match="same rows in the same partitions"):
        run(in_dask(LOG).y, rs.mean, by=in_dask(LOG, (5, 6, 7, 8, 9)).arm)


def test_a_result_stands_without_its_data(log):
    expected = run(LOG, rs.sd, columns="y")
    result = pickle.loads(pickle.dumps(run(log, rs.sd, columns="y", keep=False, workers=2)))
    np.testing.assert_allclose(result.interval(0.8, "basic"), expected.interval(0.8, "basic"))
    assert result.bootstrap_distribution is None
    with pytest.raises(ValueError, match="needs each resample's rows"):
        result.interval(method="studentized")


def test_progress(log, capsys):
    run(log, rs.mean, columns="y", progress=True)
    assert "100%" in capsys.readouterr().err.rpartition("counted")[2]


def test_dask_data_is_reduced_on_its_cluster(capsys):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=False, **local) as cluster, Client(cluster) as client:
        frame = client.persist(in_dask(LOG))
        compare(frame, rs.Lift(variation), **EXPERIMENT, clusters="user", progress=True)
        assert_same(run(frame, rs.OLS("y ~ x"), workers=client), run(LOG, rs.OLS("y ~ x")))
        assert any("summarise" in name for name in cluster.scheduler.task_prefixes)
    assert "partitions resampled" in capsys.readouterr().err


def test_too_many_sums_are_refused():
    data, model = pl.from_pandas(LOG).lazy(), rs.OLS("y ~ x + w + C(visits)")
    with pytest.raises(ValueError, match="sums for each. Use fewer resamples"):
        rs.bootstrap(data, model, scheme=rs.Poisson(), n_resamples=10**8, keep=False)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        (rs.mean, {"columns": "y", "weights": "w"}),
        (rs.ols, {"columns": (["w", "x"], "y")}),
        (rs.OLS("y ~ w + I(w**2)"), {}),
    ],
)
def test_decimals_in_float32_are_read_in_partitions(statistic, options):
    frame = LOG.assign(w=np.float32(LOG.w.round(1)))
    frame.loc[2500, "w"] = np.float32(1 / 3)  # so that only some partitions hold just decimals
    options = {"scheme": rs.Poisson(), "n_resamples": 99, "rng": 1, **options}
    found, expected = (rs.bootstrap(each, statistic, **options) for each in (in_dask(frame), frame))
    assert np.allclose(found.bootstrap_distribution, expected.bootstrap_distribution, 1e-5)
