"""`Vary`, users' own intervals, data sets of any size, and checkpoints of `coverage` and `power`.

Each comparison of rates allows 4.5 standard errors, for a false-alarm rate of 7e-6.
"""

import dataclasses
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import special, stats

import restrap as rs
from restrap import Vary
from restrap.analysis.datasets import dataset_keys

FEW = {"n_datasets": 60, "n_resamples": 199, "rng": 1}
PARENTS = {"normal": stats.norm(2), "skewed": stats.gamma(3)}
PERMUTATION = partial(rs.permutation_test, statistic=rs.welch_t, n_resamples=99)
pytestmark = pytest.mark.filterwarnings("ignore:In .* data sets:RuntimeWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    plt.close("all")


def assert_rate(found, exact, count):
    assert np.all(abs(found - exact) < 4.5 * np.sqrt(exact * (1 - exact) / count))


def assert_same(a, b):
    assert type(a) is type(b) and repr(a) == repr(b)
    assert a.to_frame().equals(b.to_frame())


def mean_of(parent):
    return parent.mean()


def normal(rng, size, shift=0.0):
    return rng.normal(shift, size=size)


def dropouts(rng, size):
    x = rng.normal(size=size)
    return x[rng.random(size) < 0.7]


def student(x, confidence_level):
    margin = special.stdtrit(len(x) - 1, (1 + confidence_level) / 2) * x.std(ddof=1) / len(x) ** 0.5
    return x.mean() - margin, x.mean() + margin


def extremes(x):
    return x.min(), x.max()


def grid(**changes):
    options = {"parent": Vary(PARENTS), "statistic": rs.mean, "size": Vary([8, 15])}
    return rs.coverage(**options | {"truth": mean_of, "keep": True} | FEW | changes)


class TestVary:
    def test_each_cell_is_the_call_for_it_alone(self):
        sizes, levels = [8, 15], [0.8, 0.9, 0.5]
        result = grid(confidence_level=Vary(levels))
        assert result.coverage["BCa"].shape == (2, 2, 3)
        assert result.conditions[1] == {"parent": "normal", "size": 8, "confidence_level": 0.9}
        for i, j, k in np.ndindex(2, 2, 3):
            parent = list(PARENTS.values())[i]
            alone = grid(parent=parent, size=sizes[j], confidence_level=levels[k], truth=2 + i)
            assert_array_equal(result.intervals["BCa"][:, i, j, k], alone.intervals["BCa"])
            assert result.coverage["BCa"][i, j, k] == alone.coverage["BCa"]
            assert result.bias[i, j, k] == alone.bias
        assert_same(pickle.loads(pickle.dumps(result)), result)

    def test_statistics_and_schemes_may_differ_in_shape_and_methods(self):
        def truth(parent, statistic):
            return 0 if statistic is rs.mean else [0, 1]

        def both(x, axis):
            return np.array([x.mean(axis), x.std(axis)])

        schemes = Vary({"rows": None, "blocks": rs.Blocks(2)})
        result = grid(
            parent=normal, statistic=Vary([rs.mean, both]), size=12, truth=truth, scheme=schemes
        )
        assert_array_equal(result.truth, [[[0, np.nan]] * 2, [[0, 1]] * 2])
        assert np.isnan(result.coverage["BCa"][:, 1]).all()
        frame = result.to_frame()
        assert len(frame.query("method == 'percentile'")) == 6
        assert frame.coverage.notna().all() and list(frame)[:2] == ["statistic", "scheme"]
        assert result.plot() is not None

    def test_tests_see_the_same_data_sets(self):
        def first(x, y):
            return special.ndtr(x[0])

        def complement(x, y, axis):
            return special.ndtr(-x[..., 0])

        n, rvs = Vary([5, 9]), (normal, stats.norm())
        result = rs.power(Vary([first, complement]), rvs, (n, n), n_resamples=50, rng=1)
        assert result.conditions[1] == {"test": "first", "n_observations": 9}
        assert_allclose(result.pvalues.sum(axis=0), np.ones((2, 50)))

    def test_each_row_shows_its_own_level_of_significance(self):
        levels = Vary([[0.1, 0.2], [0.3, 0.4]])
        result = rs.power(min, stats.uniform(), 2, significance=levels, n_resamples=50, rng=1)
        frame = result.to_frame()
        assert frame.significance.tolist() == [0.1, 0.3, 0.2, 0.4]
        assert frame.power.tolist() == [np.mean(result.pvalues[0] <= p) for p in frame.significance]

    def test_a_vary_may_be_nested_and_joined_with_arrays(self):
        test = partial(PERMUTATION, statistic=Vary([rs.welch_t, rs.mean_difference]))
        options = {"significance": [0.05, 0.2], "n_resamples": 40, "rng": 1}
        rvs, sizes = (normal, stats.norm()), ([6, 7, 6], 9)
        result = rs.power(test, rvs, sizes, kwargs={"shift": Vary([0, 1])}, **options)
        assert result.power.shape == (2, 2, 2, 3)
        alone = rs.power(PERMUTATION, rvs, sizes, kwargs={"shift": 1}, **options)
        assert_array_equal(result.power[:, 0, 1], alone.power)
        frame = result.to_frame().query("statistic == 'welch_t' and shift == 1")
        assert_array_equal(frame.power, alone.power.ravel())

    @pytest.mark.parametrize(
        ("call", "match"),
        [
            (lambda: Vary([]), "empty"),
            (lambda: Vary("BCa"), "list or a dict"),
            (lambda: Vary([Vary([1])]), "another Vary"),
            (lambda: grid(size=Vary([5, 5])), "size holds 5 twice"),
            (lambda: grid(rng=Vary([1, 2])), "rng cannot"),
            (lambda: grid(size=Vary([5, 0])), r"(?s)size must.*parent=normal, size=0"),
            (lambda: grid(truth=lambda parent: None), "truth"),
            (lambda: grid(methods=[lambda x: 1.0]), r"methods\[0\].*low, high"),
            (lambda: grid(methods=[lambda x: (1, 0)]), "low above"),
            (lambda: grid(methods=[lambda x: stats.shapiro(x)]), "low, high"),
            (lambda: grid(shard=(0, 2), checkpoint="a.db", rng=None), "shard needs rng"),
            (lambda: grid(parent=lambda rng, size: rng.random(3), truth=0), "parent"),
            (lambda: grid(keep=False).zip_plot(), "keep=True"),
        ],
    )
    def test_bad_input(self, call, match):
        with pytest.raises((TypeError, ValueError), match=match):
            call()


class TestOwnMethods:
    def test_they_agree_with_theory_and_with_scipy(self):
        methods = {"t": "theory", "own": student, "SciPy": lambda x: stats.ttest_1samp(x, 0)}
        limits = grid(methods=methods, confidence_level=0.9, n_datasets=10).intervals
        assert_allclose(limits["own"], limits["t"])
        assert_allclose(limits["SciPy"], limits["t"])

    def test_the_range_covers_the_median_as_theory_says(self):
        methods = {"plain": extremes, "compiled": numba.njit(extremes)}
        options = {"truth": 0, "methods": methods, "n_datasets": 3000, "rng": 1, "keep": True}
        result = rs.coverage(stats.norm(), rs.median, 4, **options)
        assert_rate(result.coverage["plain"], 1 - 2 / 2**4, 3000)
        assert_array_equal(result.intervals["plain"], result.intervals["compiled"])

    def test_a_regression_gets_its_arrays_and_its_level(self):
        def rows(rng, size):
            return rng.normal(size=(size, 2)), rng.normal(size=size)

        def corners(X, y, confidence_level):
            low = np.array([X[0, 1], X[1, 0], y[2]])
            return low, low + confidence_level

        def estimates(X, y):
            return (rs.ols(X, y),) * 2

        methods = {"a": corners, "b": numba.njit(corners), "c": estimates, "d": "theory"}
        result = grid(parent=rows, statistic=rs.ols, size=9, truth=0, methods=methods)
        assert_array_equal(result.intervals["a"], result.intervals["b"])
        assert_allclose(result.width["b"], [0.95] * 3)
        assert_allclose(result.intervals["c"][0], result.estimates)
        assert_allclose(result.intervals["d"].mean(axis=0), result.estimates)

    def test_one_method_cannot_disturb_another(self):
        def spoiler(x, rng):
            x[:] = 0
            return (rng.random(),) * 2

        alone, both = grid(methods=[extremes, "BCa"]), grid(methods=[spoiler, extremes, "BCa"])
        for method in alone.intervals:
            assert_array_equal(alone.intervals[method], both.intervals[method])
        assert np.unique(both.intervals["spoiler"][0, 0, 0]).size == 60

    def test_bias_and_empirical_se(self):
        def largest(x, axis):
            return x.max(axis)

        options = {"truth": 1, "methods": [extremes], "n_datasets": 2000, "keep": True, "rng": 1}
        result, law = rs.coverage(stats.uniform(), largest, 4, **options), stats.beta(4, 1)
        assert result.bias == approx(law.mean() - 1, abs=4.5 * result.bias_mc_error)
        assert result.empirical_se == approx(law.std(), rel=0.08)
        assert result.empirical_se == approx(result.estimates.std(ddof=1), rel=1e-12)
        assert result.bias_mc_error == approx(stats.sem(result.estimates), rel=1e-12)


def counts_and_values(rng, size):
    return rng.poisson(3, size) + rng.random(size).round(1)


@pytest.mark.parametrize(
    ("scheme", "statistic", "parent", "size"),
    [
        (rs.Counts(), rs.median, counts_and_values, 30),
        (rs.Counts(), rs.mean_difference, (stats.poisson(3), stats.poisson(2)), (20, 30)),
        (rs.Counts(np.arange(1, 13)), rs.Quantile(0.3), normal, 12),
        (rs.Bayesian(), rs.ols, rs.Linear(stats.norm(), [0, 0], stats.norm()), 20),
        (rs.Bayesian(), lambda x, weights: (x * weights).sum() / weights.sum(), normal, 20),
        (rs.Bayesian(), lambda x, weights: np.average(x, weights=weights), np.arange(50.0), 20),
        (rs.Blocks(), rs.mean, lambda rng, size: rng.normal(size=size).cumsum(), 80),
    ],
)
def test_a_scheme_that_reads_the_data_gives_each_data_set_its_own_bootstrap(
    scheme, statistic, parent, size
):
    def alone(*samples):
        key = rs.jit.fold(dataset_keys(rs.key(1)), len(seen))
        seen.append(samples)
        return rs.bootstrap(samples, statistic, method="percentile", rng=key, **options)

    seen, options = [], {"scheme": scheme, "n_resamples": 199}
    settings = {"truth": 0, "methods": ["percentile", alone], "n_datasets": 4}
    limits = grid(parent=parent, statistic=statistic, size=size, **settings, **options).intervals
    assert_allclose(limits["percentile"], limits["alone"])
    assert len({np.sum(samples[-1] ** 2) for samples in seen}) == 4


class TestSizesThatVary:
    @pytest.mark.parametrize("wrap", [lambda f: f, numba.njit])
    def test_the_t_interval_stays_exact(self, wrap):
        def parent(rng, size):
            return rng.normal(0, 1, rng.integers(0, size))

        options = {"methods": ["theory", student], "n_datasets": 1500, "size": 8, "truth": 0}
        with pytest.warns(RuntimeWarning, match="intervals have no value"):
            result = grid(parent=wrap(parent), **options)
        assert_rate(result.n_undefined["theory"] / 1500, 2 / 8, 1500)
        assert_rate(result.coverage["theory"], 0.95, 1100)
        assert_allclose(result.intervals["theory"], result.intervals["student"])

    def test_a_rare_odd_size_leaves_the_other_data_sets_alone(self):
        def rarely(rng, size, limit=2.8):
            x = rng.normal(size=size)
            return x[1:] if x[0] > limit else x

        options = {"size": 9, "truth": 0, "n_datasets": 2500}
        odd, even = (grid(parent=p, **options) for p in (rarely, partial(rarely, limit=99)))
        differs = (odd.intervals["BCa"] != even.intervals["BCa"]).any(axis=0)
        assert 0 < differs.sum() < 20
        assert_array_equal(differs, odd.estimates != even.estimates)

    @pytest.mark.parametrize("test", [PERMUTATION, stats.ttest_ind])
    def test_power_keeps_its_level(self, test):
        options = {"significance": 0.2, "n_resamples": 1000, "rng": 1}
        assert_rate(rs.power(test, (dropouts, stats.norm()), 20, **options).power, 0.2, 1000)

    def test_one_parent_may_share_its_rows_among_groups(self):
        def allocated(rng, size):
            return tuple(np.split(rng.normal(size=size), [rng.integers(1, size)]))

        def share(x, y, axis):
            return np.full(x.shape[:-1], x.shape[axis] / (x.shape[axis] + y.shape[axis]))

        result = rs.power(share, allocated, 5, significance=0.4, n_resamples=500, rng=1)
        assert_rate(result.power, 0.5, 500)


class TestCheckpoints:
    @settings(max_examples=5)
    @given(
        st.integers(1, 5), st.integers(1, 70), st.sampled_from([stats.expon(), normal, dropouts])
    )
    def test_shards_merge_to_the_whole(self, tmp_path_factory, n, count, parent):
        folder = tmp_path_factory.mktemp("shards")
        options = {"parent": parent, "size": Vary([14, 18]), "truth": 0, "n_datasets": count}
        options["methods"] = ["BCa", extremes]
        for i in range(n):
            grid(shard=(i, n), checkpoint=folder / f"{i}.db", **options)
        merged, whole = rs.load_study(folder / "*.db"), grid(**options)
        assert_same(merged, whole)
        assert_array_equal(merged.intervals["BCa"], whole.intervals["BCa"])

    @pytest.mark.parametrize("parent", [normal, stats.norm(), dropouts])
    def test_a_shard_skips_the_long_data_sets_of_others(self, parent):
        def counted(rng, size):
            calls.append(size)
            return parent(rng, size)

        calls, options = [], {"size": 20_000, "truth": 0, "methods": "theory", "n_datasets": 12}
        options["parent"] = counted if callable(parent) else parent
        whole = grid(**options).estimates
        calls.clear()
        share = grid(shard=(0, 4), checkpoint="0.db", **options).estimates
        ran = ~np.isnan(share)
        assert ran.sum() == 3 and (share[ran] == whole[ran]).all()
        assert parent is not normal or len(calls) == 1 + 3  # the first is an example

    def test_shards_of_power_say_what_is_missing(self):
        tests = Vary({"t": stats.ttest_ind, "permutation": PERMUTATION})
        options = {"significance": [0.05, 0.1], "n_resamples": 90, "rng": 1}
        job = partial(rs.power, tests, (normal, stats.norm(1)), ([5, 8], 7), **options)
        assert (job(shard=(0, 2), checkpoint="0.db").n_missing == 45).all()
        with pytest.warns(RuntimeWarning, match="180 of 360.*no file: 1"):
            assert (rs.load_study("*.db").n_undefined == 0).all()
        job(shard=(1, 2), checkpoint="1.db")
        assert_same(rs.load_study("*.db", keep=False), job())
        assert_array_equal(rs.load_study("*.db").pvalues, job().pvalues)

    def test_an_interrupted_grid_resumes_and_grows(self):
        calls = []

        def counted(x):
            calls.append(len(x))
            if len(calls) == 100:
                raise KeyboardInterrupt
            return extremes(x)

        with pytest.raises(KeyboardInterrupt):
            grid(methods=[counted], checkpoint="a.db")
        before = len(calls)
        grid(methods=[counted], checkpoint="a.db", rng=None)
        assert len(calls) - before <= 240 - 40
        more = {"methods": [counted], "size": Vary([5, 8, 15]), "n_datasets": 70, "truth": 2.5}
        assert_same(grid(checkpoint="a.db", **more), grid(**more))
        assert_same(rs.load_study("a.db"), grid(**more))
        grid(checkpoint="a.db", **more | {"size": Vary([8, 20])})
        assert rs.load_study("a.db").coverage["counted"].shape == (8,)

    @pytest.mark.parametrize(
        "change",
        [
            {"statistic": rs.median},
            {"n_resamples": 299},
            {"confidence_level": 0.9},
            {"methods": ["basic"]},
            {"parent": Vary(PARENTS | {"skewed": stats.gamma(4)})},
        ],
    )
    def test_a_changed_argument_is_refused(self, change):
        grid(checkpoint="a.db")
        with pytest.raises(ValueError, match=f"argument changed .at {next(iter(change))}"):
            grid(checkpoint="a.db", **change)

    def test_a_significance_that_changes_the_test_is_named(self):
        job = partial(
            rs.power, rs.welch_t, [stats.norm()] * 2, 12, n_resamples=5, checkpoint="a.db"
        )
        job(significance=0.05), job(significance=0.1)
        with pytest.raises(ValueError, match="argument changed .at significance"):
            job(significance=0.01)

    def test_a_stored_grid_still_opens_and_resumes(self):
        """The file is this call with 10 data sets. It must stay readable, so never remake it."""
        shutil.copy(Path(__file__).parent / "data" / "grid-v2.sqlite", "a.db")
        schemes = Vary({"rows": None, "strata": rs.Strata(np.arange(12) % 2)})
        options = {"size": 12, "scheme": schemes, "methods": "BCa", "truth": 2}
        stored = rs.load_study("a.db").intervals["BCa"]
        resumed = grid(checkpoint="a.db", n_datasets=15, **options).intervals["BCa"]
        assert_array_equal(resumed[..., :10], stored)
        assert_allclose(resumed, grid(n_datasets=15, **options).intervals["BCa"], 1e-12)

    def test_other_studies_are_refused(self):
        grid(checkpoint="0.db", shard=(0, 2)), grid(checkpoint="1.db", shard=(1, 2), truth=0)
        with pytest.raises(ValueError, match="truths"):
            rs.load_study("*.db")
        rs.study(lambda rng: {"x": 1}, {}, 2, checkpoint="study.sqlite", rng=1)
        with pytest.raises(ValueError, match="another kind"):
            grid(checkpoint="study.sqlite")

    def test_workers_change_nothing(self):
        options = {"methods": ["BCa", extremes], "parent": Vary([normal, dropouts]), "truth": 0}
        options["size"] = 20
        with ThreadPoolExecutor(2) as threads:
            assert_same(grid(workers=threads, **options), grid(**options))
        assert_same(grid(workers=3, n_datasets=500), grid(workers=1, n_datasets=500, keep=False))


class TestPlots:
    def test_each_panel_has_its_own_nominal_level(self):
        result = grid(confidence_level=Vary([0.8, 0.9]))
        panels = result.plot(x="size", row="parent", col="confidence_level")
        assert [ax.lines[-1].get_ydata()[0] for ax in panels[1]] == [0.8, 0.9]
        assert_array_equal(
            panels[1, 0].containers[1][0].get_ydata(), result.coverage["BCa"][1, :, 0]
        )
        assert result.zip_plot({"size": 8, "method": "BCa"}).shape == (4, 1)

    @pytest.mark.parametrize("measure", ["too_low", "width", "bias", "empirical_se"])
    def test_other_measures(self, measure):
        result = grid()
        values = getattr(result, measure)
        values = values["percentile"] if isinstance(values, dict) else values
        panels = result.plot(measure=measure)
        assert_array_equal(panels[0, 1].containers[0][0].get_ydata(), values[1])

    def test_long_labels_that_begin_alike_stay_apart(self):
        tests = Vary([partial(PERMUTATION, n_resamples=count) for count in (199, 299)])
        result = rs.power(tests, [stats.norm()] * 2, Vary([8, 9, 10]), n_resamples=5, rng=1)
        labels = [text.get_text() for text in result.plot().get_legend().get_texts()]
        assert [label[-4:] for label in labels] == ["199)", "299)"]

    def test_power_runs_along_the_size(self):
        tests = Vary([stats.ttest_ind, stats.ranksums])
        result = rs.power(tests, (stats.norm(1), stats.norm()), Vary([5, 9]), n_resamples=50, rng=1)
        ax = result.plot()
        assert ax.get_xlabel() == "n_observations"
        assert_array_equal([line[0].get_ydata() for line in ax.containers], result.power)


def test_a_grid_warns_once_and_names_a_cell():
    with pytest.warns(RuntimeWarning) as caught:
        grid(n_resamples=9, methods="percentile")
    (text,) = (str(each.message) for each in caught)
    assert "60 of 60 data sets" in text and "(parent=normal, size=8), and 3 more" in text


@pytest.mark.parametrize(
    "test",
    [lambda x: stats.ttest_1samp(x, 0).pvalue < 0.05, lambda x: stats.ttest_1samp(x, 0).statistic],
    ids=["a decision", "a statistic"],
)
def test_what_is_no_pvalue_is_refused(test):
    with pytest.raises((TypeError, ValueError), match="test must return a p-value"):
        rs.power(test, stats.norm(-3), 10, n_resamples=5, rng=1)


def test_a_test_may_be_an_object_with_no_hash():
    @dataclasses.dataclass
    class Constant:
        pvalue: float

        def __call__(self, x):
            return self.pvalue

    assert rs.power(Constant(0.001), stats.norm(), 5, n_resamples=9, rng=1).power == 1
