"""Under every verb and scheme, a traced function gives what calling it gives."""

import concurrent.futures
import functools
import gc
import itertools
import pickle
import threading
import time
import types
import warnings
import weakref
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from processes import python
from scipy import stats
from test_tracing import composed

import restrap as rs
from restrap.estimators.called import Called
from restrap.kernels.positions import KINDS, position

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

rng = np.random.default_rng(3)
X, Y, Z = rng.normal(1, 1, (3, 24))
K = rng.integers(-3, 6, size=24)
LABELS = np.arange(24) // 3
SCALE = 2.0
FIELDS = ("bootstrap_distribution", "null_distribution", "sampling_distribution", "values")


def compare(verb, *arguments, traced=True, **options):
    """Run both ways, compare all that they share, and give the traced result."""
    options = options if verb is rs.jackknife else {"n_resamples": 60, "rng": 1} | options
    got, want = (verb(*arguments, trace=trace, **options) for trace in (traced, False))
    assert not want.traced
    for field in (*FIELDS, "estimate", "statistic", "pvalue", "confidence_interval"):
        held = options.get("keep", True) or field not in FIELDS
        if held and not callable(getattr(want, field, len)):
            np.testing.assert_allclose(getattr(got, field), getattr(want, field), 1e-9, 1e-11)
    return got


def effect(a, b):
    return (a.mean() - b.mean()) / np.sqrt(a.var() + b.var())


def branching(a, b):
    return a.std() if np.median(a) > np.median(b) else -b.max()


def paired_gap(a, b):
    return np.mean(a - b) / np.std(a - b), np.median(a * b**2)


def along(a, b, axis):
    return np.quantile(a, [0.25, 0.5, 0.9], axis=axis) / np.mean(b * b, axis=axis)


@pytest.mark.parametrize("function", [effect, branching, paired_gap, along])
@pytest.mark.parametrize(
    "scheme",
    [None, rs.Strata(LABELS % 2), rs.Clusters(LABELS), rs.Blocks(4), rs.Poisson()],
    ids=str,
)
def test_bootstrap(function, scheme):
    for method in {None, "BCa" if scheme and scheme.has_jackknife else None}:
        compare(rs.bootstrap, (X, Y), function, paired=True, scheme=scheme, method=method)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x / x.var()).max(),
        lambda x: np.mean(abs(x) ** x.mean()),
        lambda x: np.arctan2(x, x.mean()).sum(),
    ],
)
def test_resamples_that_are_computed_side_by_side_keep_their_own_numbers(function):
    compare(rs.bootstrap, 3 * X, function)


def test_fishers_z_of_resamples_that_lie_on_a_line():
    def z(x, y):
        return np.arctanh(np.corrcoef(x, y)[0, 1])

    compare(rs.bootstrap, (X[:4], Y[:4]), z, paired=True, method="percentile")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.sign(x[:, None] - y).mean(),
        lambda x, y, axis: (x[..., None] >= y[..., None, :]).sum(axis=(-2, -1)),
        lambda x, y: stats.rankdata(np.concatenate([x, y]))[len(x) :].sum(),
    ],
)
def test_rank_statistics_written_by_hand(function):
    compare(rs.bootstrap, (K, Y[:15].round()), function)
    compare(rs.permutation_test, (K, Y[:15].round()), function)


def test_an_array_that_is_assigned_to_has_the_type_of_what_a_parent_draws():
    def capped(x):
        x[x > 2] = 2.5
        return x.mean()

    def stored(x):
        ends = np.array([x.min(), x.max()])
        ends[0] = x.mean()
        return ends.sum()

    filled, inverted = lambda x: x @ np.full_like(x, 1.5), lambda x: np.reciprocal(x + 9).sum()
    for function in capped, stored, filled, inverted:
        compare(rs.monte_carlo_test, X, stats.poisson(3), function)


def test_a_tail_whose_cut_lies_a_hair_below_a_whole_rank():
    def shortfall(x):
        return x[x <= np.quantile(x, 1 - 0.9)].mean()

    compare(rs.sample, X + 1, shortfall, 21, n_resamples=300)


@pytest.mark.parametrize("function", [effect, branching, along])
def test_the_other_verbs(function):
    compare(rs.bootstrap, (X, K[:15]), function)
    compare(rs.jackknife, (X, Y[:15]), function)
    compare(rs.sample, (X, Y), function, 7)
    for parents in [
        (stats.norm(), stats.expon()),
        (stats.poisson(3), lambda rng, n: rng.random(n)),
    ]:
        compare(rs.simulate, parents, function, (9, 12))
        compare(rs.monte_carlo_test, (K, Y), parents, function)


@pytest.mark.parametrize("count", [60, np.inf])
@pytest.mark.parametrize(
    ("kind", "samples", "function"),
    [
        ("independent", 2, effect),
        ("independent", 2, branching),
        ("independent", 2, along),
        ("samples", 1, lambda d: d.mean() / d.std()),
        ("samples", 2, effect),
        ("samples", 2, paired_gap),
        ("samples", 2, lambda a, b: stats.wilcoxon(a, b).statistic),
        ("samples", 3, lambda a, b, c: np.mean(a * b - c)),
        ("pairings", 1, lambda a: (a * a).sum()),
        ("pairings", 2, paired_gap),
        ("pairings", 2, lambda a, b: stats.spearmanr(a, b).statistic),
        ("pairings", 3, lambda a, b, c: np.mean(a * b * c)),
    ],
)
def test_permutation_types(kind, samples, function, count):
    n = 24 if count == 60 else 3 if samples == 3 or kind == "pairings" else 4
    data = (X[:n], Y[:n], Z[:n])[:samples]
    compare(rs.permutation_test, data, function, permutation_type=kind, n_resamples=count)


@pytest.mark.parametrize(
    ("kind", "scheme"),
    [
        ("samples", rs.Clusters(LABELS)),
        ("pairings", rs.Strata(LABELS % 3)),
    ],
)
def test_matched_samples_under_a_scheme(kind, scheme):
    compare(rs.permutation_test, (X, K), paired_gap, permutation_type=kind, scheme=scheme)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: max(a.mean(), np.mean(1 / a)),
        lambda a: 0.0 if np.sum(1 / a) > 7 else a.mean(),
        lambda a: a.mean() if np.sum(1 / a) > 7 else 0.0,
        lambda a: np.mean(a > np.mean(1 / a)),
    ],
)
def test_an_infinite_row_that_a_comparison_hides(function):
    data = np.array([0, 0.5, 0.7, 2, 3, 0.2, 0.4, 1]), np.array([1.5, 0.3, 0.9, 4, 5, 0.6, 0.1, 8])
    compare(rs.bootstrap, data[:1], function, method="percentile", traced=None)
    for kind in ("independent", "samples"):
        for samples in (data, data[::-1]):
            first = lambda a, b: function(a)  # noqa: E731
            compare(rs.permutation_test, samples, first, permutation_type=kind, traced=None)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, axis: np.stack([a.mean(axis), np.std(b, axis, correction=1)]),
        lambda a, b: np.stack([np.quantile(c, [0.1, 0.5, 0.7]) for c in (a, b)], axis=-1),
        lambda a, b: np.hstack([np.polyfit(a, b, 1), np.linalg.norm(a), np.vdot(a, b)]),
        lambda a, b: np.corrcoef(np.vstack([a, b]))[0, 1] + np.cov(np.stack([a, b]))[0, 1],
        lambda a, b: np.std(b - np.polyval(np.polyfit(a, b, 2), a)),
        lambda a, b: np.squeeze(np.atleast_1d(a.reshape(-1).mean())) + np.squeeze(b).max(),
        lambda a, b: np.mean(np.heaviside(a.round() - 1, 0.3) * stats.zscore(b, ddof=1)),
        lambda a, b: (
            rs.auc(a > 1, b) - rs.average_precision(a > 1, a * b) + rs.chi_square(a > 1, b > 1)
        ),
    ],
)
def test_further_spellings(function):
    compare(rs.bootstrap, (X, Y), function, paired=True, n_resamples=20, method="basic")


def test_what_a_first_call_imports_is_traced():
    script = """
import numpy as np, restrap as rs
def importing(a):
    from scipy.stats import skew
    return skew(a)
for function in importing, lambda a: rs.sd(a):
    rs.jackknife(np.arange(9.0) ** 2, function, trace=True)
"""
    python("-c", script)


def test_a_column_that_is_both_summed_and_sorted():
    for verb in (rs.bootstrap, rs.permutation_test):
        compare(verb, (X, Y), lambda a, b: (np.median(b), np.sum(b)))


def test_an_outside_array_is_traced_only_where_rows_keep_their_places():
    for function in (lambda k: np.corrcoef(k, Y)[0, 1], lambda k: Y[k > 0].mean() + Z @ k):
        compare(rs.permutation_test, (K,), function, permutation_type="pairings")
        assert not rs.bootstrap((K,), function, n_resamples=50, method="basic").traced
    compare(rs.permutation_test, (X, K), lambda x, k: Y @ (x * k), permutation_type="pairings")


@pytest.mark.parametrize("function", [effect, branching, along])
def test_many_variables(function):
    a, b = rng.normal(size=(2, 12, 2, 3))
    a[:, 1, 1] = b[:, 1, 1] = 0  # whose values the function itself must give
    compare(rs.bootstrap, (a, b), function, method="percentile")
    compare(rs.permutation_test, (a, b), function, traced=None if function is along else True)
    wide = rng.normal(size=(2, 8, 140))
    compare(rs.permutation_test, tuple(wide), effect, permutation_type="samples", n_resamples=9)


def test_a_function_that_mixes_variables_is_called():
    def centred(a, axis):
        return a.mean(axis=axis) - a.mean()

    assert not rs.bootstrap((np.c_[X, Y],), centred, n_resamples=50, method="basic").traced


def test_a_comparison_of_a_function():
    for comparison in (rs.Difference, rs.Lift):
        statistic = comparison(lambda a: {"rms": np.sqrt(np.mean(a**2)), "top": a.max()})
        assert compare(rs.bootstrap, (X, Y[:9]), statistic).names == ["rms", "top"]
        compare(rs.permutation_test, (X, K), statistic)


def test_executors_pickles_and_runs_that_keep_nothing():
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        result = compare(rs.bootstrap, (X, Y), branching, keep=False, workers=pool)
    restored = pickle.loads(pickle.dumps(result))
    assert restored.traced
    assert restored.interval(method="percentile") == result.interval(method="percentile")


def test_coverage_and_power():
    def root_mean_square(a):
        return np.sqrt(np.mean(a**2)) if a.min() < 0 else 1.0

    got, want = (
        rs.coverage(
            stats.norm(1),
            root_mean_square,
            size=8,
            truth=1.4,
            n_datasets=6,
            n_resamples=50,
            rng=1,
            trace=trace,
            keep=True,
        )
        for trace in (None, False)
    )
    for method, limits in want.intervals.items():
        np.testing.assert_allclose(got.intervals[method], limits, 1e-9)
    got, want = (
        rs.power(
            functools.partial(rs.permutation_test, statistic=effect, n_resamples=39, trace=trace),
            (stats.poisson(2), stats.poisson(3)),
            (7, 7),
            significance=0.05,
            n_resamples=12,
            keep=True,
            rng=1,
        )
        for trace in (True, False)
    )
    np.testing.assert_array_equal(got.pvalues, want.pvalues)


def test_simulated_values_that_the_trace_has_not_seen_go_to_the_function():
    def sometimes_gappy(rng, n):
        return np.where(rng.random(n) < 0.02, np.nan, rng.random(n))

    compare(rs.simulate, sometimes_gappy, lambda a: np.median(a), 5, nan_policy="propagate")
    with pytest.raises(ValueError, match="missing values"):
        rs.simulate(sometimes_gappy, lambda a: np.mean(a > 0.5), 5, rng=1)
    odd = lambda k: (k % 2).sum()  # noqa: E731
    compare(rs.monte_carlo_test, (K,), (lambda rng, n: 2**60 + rng.integers(9, size=n),), odd)
    compare(rs.monte_carlo_test, (K,), (stats.norm(),), lambda k: np.mean(k.astype(int)))


def test_a_parent_keeps_its_own_type_where_the_data_have_a_narrower_one():
    data = np.array([1, 2, 3], np.uint8)
    compare(rs.monte_carlo_test, (data,), (stats.poisson(20),), lambda k: np.mean(k * k))


def test_schemes_that_give_weights():
    options = {"method": "percentile"}
    for scheme in (rs.Counts(), rs.Counts(LABELS + 1)):
        compare(rs.bootstrap, (K,), lambda k: k.std() * (len(k) > 30) + k.mean(), scheme=scheme)
    weighted = lambda a, weights: np.average(a * a, weights=weights)  # noqa: E731
    compare(rs.bootstrap, (X,), weighted, scheme=rs.Bayesian(), **options)
    compare(rs.bootstrap, (X,), weighted, weights=LABELS + 1, **options)


@pytest.mark.parametrize("function", [effect, branching, paired_gap, along])
def test_counted_rows(function):
    compare(rs.bootstrap, (X, Y), function, paired=True, scheme=rs.Counts(LABELS))


def test_counts_that_are_too_many_to_write_out():
    scheme = rs.Counts([950_000_000, 50_000_000])
    got, want = (
        rs.bootstrap([0, 1], statistic, scheme=scheme, n_resamples=200, rng=1)
        for statistic in (lambda a: np.mean(a > 0), rs.mean)
    )
    np.testing.assert_allclose(got.confidence_interval, want.confidence_interval, 1e-9)
    with pytest.raises(ValueError, match="too many to write out"):
        rs.bootstrap([0, 1], lambda a: a.mean() if a.mean() > 0.05 else a.std(), scheme=scheme)


@pytest.mark.parametrize(
    "function",
    [
        lambda *g: stats.kruskal(*g)[0],
        lambda *g: stats.kruskal(*g[:2])[0] + rs.kruskal(*g[1:]) + rs.kruskal(*g[:2]),
        lambda a, b, c: stats.kruskal(a, -b, c)[0] + rs.kruskal(a, c, b),
        lambda *g: max(stats.kruskal(*[a[a > 0] for a in g])[0], 1) if rs.kruskal(*g) > 0.1 else 0,
    ],
)
def test_ranks_among_all_samples_or_some(function):
    data = X.round(1), Y[:20].round(1), K[:15] / 2
    compare(rs.permutation_test, data, function, n_resamples=9)
    compare(rs.bootstrap, data, function, n_resamples=9, method="basic")
    compare(rs.bootstrap, data, function, n_resamples=9, method="basic", scheme=rs.Counts())


def test_groups_of_a_frame():
    frame = pytest.importorskip("pandas").DataFrame({"x": X, "k": K, "site": LABELS % 3})
    compare(rs.bootstrap, frame, branching, columns=["x", "k"], paired=True, within="site")


def test_pooled_samples_share_a_type():
    compare(rs.permutation_test, (K, X), lambda a, b: a.astype(int).mean() - b.mean())


@settings(max_examples=40)
@given(composed(False, 2))
def test_randomly_composed_functions(source):
    function = eval(f"lambda x, y, k, b, s: float({source})")
    data = X, Y.round(1), K, K > 1, (40 * K).astype(np.uint8)
    options = {"paired": True, "method": "percentile", "n_resamples": 20}
    try:
        rs.bootstrap(data, function, trace=False, rng=1, **options)
    except (ArithmeticError, TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            rs.bootstrap(data, function, rng=1, **options)
    else:
        compare(rs.bootstrap, data, function, traced=None, **options)


@pytest.mark.parametrize(
    "typed",
    [
        ["1000000000.1", "1000000000.5", "1000000000.2", "1000000000.4", "1000000000.3"],
        ["1", "5", "1.00000000000001", "9", "1.00000000000002"],
    ],
    ids=["ties", "near misses"],
)
def test_ties_are_those_of_the_data_as_typed(typed):
    exact, data = list(map(Fraction, typed)), np.array(typed, float)
    sums = [sum(pair) for pair in itertools.combinations(exact, 2)]
    result = rs.permutation_test(
        (data[:2], data[2:]), lambda a, b: a.mean() - b.mean(), alternative="less", trace=True
    )
    assert result.pvalue == sum(each <= sums[0] for each in sums) / len(sums)


def test_a_guarded_statistic_that_no_permutation_changes_is_all_ties():
    data = 1000 + (K % 6) / 10, 1000 + LABELS / 10
    result = rs.permutation_test(
        data, lambda a, b: stats.ttest_ind(a, b)[0], permutation_type="pairings", rng=1
    )
    assert result.traced
    assert result.pvalue == 1


def test_resamples_of_one_class_get_what_the_library_gives():
    metrics = pytest.importorskip("sklearn.metrics")
    truth, score = np.array([1, 0, 0, 0, 0, 0, 1]), np.abs(X[:7]).round() / 4
    options = {"paired": True, "n_resamples": 25, "method": "percentile"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compare(rs.bootstrap, (truth, score), metrics.average_precision_score, **options)
        compare(rs.bootstrap, (truth, (score > 0) * 1), metrics.recall_score, **options)


def test_whole_numbers_are_not_all_ties_for_a_called_function():
    groups = np.array([0, 0, 0, 1]), np.array([1, 1, 1, 0])
    result = rs.permutation_test(groups, lambda a, b: a.sum(), alternative="less", trace=False)
    assert result.pvalue == pytest.approx(17 / 70)


def test_the_standard_error_has_the_closed_form_of_the_built_in():
    got, want = (
        rs.bootstrap(
            (X, Y + 5),
            statistic,
            paired=True,
            scheme=rs.Clusters(LABELS),
            method="studentized",
            rng=1,
        )
        for statistic in (lambda a, b: a.sum() / b.sum(), rs.ratio)
    )
    np.testing.assert_allclose(got.confidence_interval, want.confidence_interval, 1e-9)
    compare(rs.bootstrap, (X, Y), branching, method="studentized", n_resamples=8)


def test_globals_are_read_at_each_call(monkeypatch):
    def scaled(a):
        return a.mean() * SCALE

    for scale in (2.0, 3.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert compare(rs.bootstrap, (X,), scaled).estimate == pytest.approx(scale * X.mean())


def test_nothing_that_a_function_reads_is_remembered(monkeypatch):
    # Each change shows only in a tail, which the check on two resamples would not meet.
    world = {"np": np, "settings": types.ModuleType("settings"), "table": [0]}
    source = """
def helper(a, by=0): return by
def of_module(a): return a.mean() + (a.mean() > 1.2) * settings.by
def of_list(a): return a.mean() + (a.mean() > 1.2) * table[0]
def of_helper(a): return a.mean() + (a.mean() > 1.2) * helper(a)
def of_built_in(a): return a.mean() + (a.mean() > 1.2) * abs(-1)
"""
    exec(source, world)
    for by in (0, 5):
        world["settings"].by, world["table"][0], world["helper"].__defaults__ = by, by, (by,)
        for name in ("of_module", "of_list", "of_helper", "of_built_in"):
            compare(rs.bootstrap, (X - X.mean() + 0.8,), world[name], n_resamples=200)
        world["abs"] = lambda number: 7


def test_neither_a_trace_nor_its_failure_outlives_what_a_closure_or_a_partial_holds():
    def tail(a, levels):
        return a.mean() + (a.mean() > 1.2) * sum(levels) * by + step(a).max()

    levels, data = [0], (X - X.mean() + 0.8,)
    for function in (lambda a: tail(a, levels)), functools.partial(tail, levels=levels):
        for by, step, level in [(1, np.cumsum, 0), (1, np.abs, 0), (1, np.abs, 2), (3, np.abs, 2)]:  # noqa: B007
            levels[:] = [level]
            found = compare(rs.bootstrap, data, function, traced=None, n_resamples=200)
            assert found.traced == (step is np.abs)


def test_large_values_that_a_function_holds_are_not_kept_alive():
    def run(held):
        rs.bootstrap((X,), lambda a: a.mean() + held.size, n_resamples=50, rng=1)
        rs.bootstrap((X,), lambda a: a[0] + held.size, n_resamples=50, rng=1)
        return weakref.ref(held)

    reference = run(np.zeros(1000))
    gc.collect()
    assert reference() is None


def test_a_wrong_rule_is_caught_by_the_check(monkeypatch):
    from restrap.tracing import ufuncs

    monkeypatch.setitem(ufuncs.FORMULAS, "tanh", lambda x: x)
    with pytest.raises(ValueError, match="does not give the function's values"):
        rs.bootstrap((X,), lambda a: np.tanh(a).mean(), trace=True)


def test_the_function_never_runs_on_two_threads_at_once(monkeypatch):
    alone, evaluate = threading.Lock(), Called.evaluate_own

    def watched(*arguments):
        assert alone.acquire(blocking=False)
        time.sleep(0.002)
        alone.release()
        evaluate(*arguments)

    monkeypatch.setattr(Called, "evaluate_own", watched)
    data = rng.normal(size=20_000)
    function = lambda a: a.mean() if a.mean() < 0.01 + 0 * a.max() else 0.0  # noqa: E731
    assert rs.bootstrap(
        (data - data.mean(),), function, n_resamples=400, method="basic", workers=4
    ).traced


def test_insisting_names_the_reason_and_the_line():
    def ordered(a):
        return np.cumsum(a).max()

    with pytest.raises(ValueError, match=r"(?s)ordered.*numpy.cumsum.*line \d+.*return np.cumsum"):
        rs.bootstrap((X,), ordered, trace=True)


def test_bca_of_a_called_function_leaves_out_groups_of_many_rows():
    data, sizes = np.sort(rng.lognormal(size=6000)), []

    def mean(a):
        sizes.append(a.size)
        return a.mean()

    for scheme in (None, rs.Strata(data > 3)):
        sizes.clear()
        got, want = (
            rs.bootstrap((data,), f, n_resamples=400, scheme=scheme, rng=1) for f in (mean, rs.mean)
        )
        assert len(sizes) < 1200
        # The acceleration is about 0.01, and its standard deviation a tenth of that.
        np.testing.assert_allclose(got._outcome.accelerations(), want._outcome.accelerations(), 0.4)


@pytest.mark.parametrize(
    "moment",
    [
        lambda x: np.mean((x - x.sum() / len(x)) ** 3),
        lambda x: np.mean((x - np.median(x)) * (x.max() - x)),
        lambda x: np.mean((x / x.mean() - 1) ** 3) * x.mean() ** 3,
        lambda x: np.var(x - x.mean() + (x * x / np.median(x) - x.min())),
    ],
)
def test_differences_keep_their_digits_in_resamples_without_the_outlier(moment):
    for row in range(0, 12, 3):
        x = (1e4 + X[:12]) * np.where(np.arange(12) == row, 2, 1)
        found = rs.bootstrap(x, moment, n_resamples=64, method="basic", trace=True, rng=1)
        expected = [moment(x[rows]) for rows in rs.indices(12, 64, rng=1)]
        np.testing.assert_allclose(found.bootstrap_distribution, expected, 1e-9, 1e-9)


def test_errors_keep_their_digits_in_pairings_that_match_two_outliers():
    x, y = X[:8].copy(), Y[:8].copy()
    x[3] = y[3] = 1e7
    options = {"permutation_type": "pairings", "alternative": "less", "n_resamples": 60, "rng": 1}
    got, want = (
        rs.permutation_test((x, y), lambda a, b: np.mean((a - b) ** 2), trace=trace, **options)
        for trace in (True, False)
    )
    np.testing.assert_allclose(got.null_distribution, want.null_distribution, 1e-9)
    assert got.pvalue == (1 + np.sum(want.null_distribution <= want.statistic)) / 61


METHODS = [method for method in KINDS if method != "trimmed"]


@pytest.mark.parametrize("method", METHODS)
def test_the_rank_of_a_quantile_is_rounded_as_numpy_rounds_it(method):
    levels = np.r_[np.arange(101) / 100, np.arange(7) / 6]
    for n in *range(1, 102), 1000:
        expected = np.quantile(np.arange(n), levels, method=method)
        np.testing.assert_allclose(position(levels, KINDS.index(method), n), expected, 1e-15, 1e-15)


@pytest.mark.parametrize("method", METHODS)
def test_quantiles_by_every_method(method):
    def gaps(x, y):
        first = np.quantile(x, [0, 0.25, 0.5, 0.7, 1], method=method)
        return first - np.percentile(y[y > 0], 30, method=method)

    def spread_and_tail(x):
        tail = x[x >= np.quantile(x, 0.7, method=method)]
        return stats.iqr(x, interpolation=method), tail.mean()

    for scheme in None, rs.Clusters(LABELS), rs.Poisson(), rs.Counts(K + 4):
        compare(rs.bootstrap, (X, Y), gaps, paired=True, scheme=scheme)
    for kind in "independent", "samples", "pairings":
        compare(rs.permutation_test, (K, Y), gaps, permutation_type=kind)
    compare(rs.permutation_test, (X[:3], Y), gaps)
    compare(rs.jackknife, (X, Y[:11]), gaps)
    compare(rs.bootstrap, X[:10], spread_and_tail)
    compare(rs.bootstrap, K[:11], spread_and_tail)
