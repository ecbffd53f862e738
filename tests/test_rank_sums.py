"""Formulas in ranks and masks, on every path of the engine, against the plain evaluator."""

import formula_twin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restrap as rs
from restrap.estimators.expanded import plan_of
from restrap.formulas import ranks
from restrap.formulas.classical import Subset
from restrap.formulas.expressions import column, where
from restrap.formulas.summed import Resampling
from restrap.kernels.positions import TRIMMED
from restrap.kernels.selection import sorting_order


def both(formula, samples, columns):
    """Give a formula as a built-in, and as a function that the plain evaluator computes."""
    places = [(g, c) for g in range(samples) for c in range(columns)]
    value = formula(*(column(c, g) for g, c in places))

    def function(*arrays):
        return formula_twin.evaluate([value], dict(zip(places, arrays, strict=True)))[0]

    kind = "pairings" if columns > 1 else "independent"
    return rs.Statistic("f", formula, samples, columns, sums=False, permutation_type=kind), function


def tied(seed, *sizes):
    rng = np.random.default_rng(seed)
    return tuple(rng.integers(-4, 9, n) / 2 for n in sizes)


OF_ROWS = {
    "spearman": ranks.spearman,
    "auc": lambda x, y: ranks.auc(x > 1, y),
    "weighted auc": lambda x, y: ranks.auc(x > 1, y, abs(x) / 3),
    "average precision": lambda x, y: ranks.average_precision(x > 1, y),
    "weighted precision": lambda x, y: ranks.average_precision(x > 1, y, abs(x + y) / 3),
    "strictly below": lambda x, y: np.sqrt(
        (ranks.rank_sum(y, y, x > 1) + 2) / (ranks.rank_sum(y, y, x < 3) + 3)
    ).sum(),
    "crossed": lambda x, y: (ranks.rank_sum(x, y, x) * ranks.rank_sum(y, x, y, True) * x).sum(),
    "subsets": lambda x, y: ranks.mann_whitney(Subset(y, x > 1), Subset(y, x < 0)),
    "ks of subsets": lambda x, y: ranks.ks(Subset(y, x > 1), Subset(y, x <= 1)),
    "masked median": lambda x, y: (
        Subset(y, x > 1).l_statistic(0.5) - Subset(x, x < 4).l_statistic(1)
    ),
    "masked trimming": lambda x, y: (
        Subset(y, x > 0).l_statistic(0.2, TRIMMED) + ranks.auc(x > 1, y)
    ),
    "sum and median": lambda x, y: x.sum() + x.quantile(0.5) + (x * ranks.rank_sum(x, x)).sum(),
    "mean of a subset": lambda x, y: Subset(y, x > 1).mean() + x.cov(y) + (x * x * y).mean(),
    "least rank": lambda x, y: Subset(ranks.midranks(x).values - y, y > 0).l_statistic(0),
    "median rank": lambda x, y: (ranks.midranks(x).values * y).quantile(0.5),
    "gaps": lambda x, y: (ranks.rank_sum(where(x, x, np.nan), where(y, y, np.nan)) * y).mean(),
}
OF_SAMPLES = {
    "mann_whitney": ranks.mann_whitney,
    "reversed": lambda x, y: ranks.mann_whitney(y, x),
    "kruskal": ranks.kruskal,
    "ks": ranks.ks,
    "ks less": lambda x, y: ranks.ks(x, y, "less"),
    "masks": lambda x, y: ranks.mann_whitney(Subset(x, x > 0), Subset(y, y > 0)),
    "unlike keys": lambda x, y: ranks.mann_whitney(x + 1, y),
    "masked medians": lambda x, y: Subset(x, x > 0).l_statistic(0.5) - y.quantile(0),
}


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-10, atol=1e-10)


def schemes(*sizes):
    def labels(count):
        found = tuple(np.arange(n) % count + count * g for g, n in enumerate(sizes))
        return found if len(sizes) > 1 else found[0]

    return [None, rs.Strata(labels(2)), rs.Clusters(labels(9))]


def compare_resamples(data, built_in, function, **paired):
    options = {"n_resamples": 40, "rng": 3, "method": "percentile"}
    for scheme in [*schemes(*map(len, data[:1] if paired else data)), rs.Blocks(3), rs.Poisson()]:
        got = rs.bootstrap(data, built_in, scheme=scheme, **options)
        want = rs.bootstrap(data, function, scheme=scheme, **options, **paired)
        assert_same(got.bootstrap_distribution, want.bootstrap_distribution)
    for scheme in schemes(*map(len, data[:1] if paired else data)):
        got = rs.jackknife(data, built_in, scheme=scheme)
        assert_same(got.values, rs.jackknife(data, function, scheme=scheme, **paired).values)


def compare_tests(data, built_in, function, **options):
    got, want = (
        rs.permutation_test(data, each, n_resamples=99, rng=2, alternative="less", **options)
        for each in (built_in, function)
    )
    assert_same(got.null_distribution, want.null_distribution)
    assert got.pvalue == want.pvalue


@pytest.mark.parametrize("name", OF_ROWS)
def test_formulas_of_paired_rows(name):
    data, (built_in, function) = tied(1, 37, 37), both(OF_ROWS[name], 1, 2)
    compare_resamples(data, built_in, function, paired=True)
    got = rs.permutation_test(data, built_in, n_resamples=99, rng=2, alternative="less")
    want = rs.permutation_test(
        data[1:],
        lambda y: function(data[0], y),
        permutation_type="pairings",
        n_resamples=99,
        rng=2,
        alternative="less",
    )
    assert_same(got.null_distribution, want.null_distribution)
    assert got.pvalue == want.pvalue


@pytest.mark.parametrize("name", OF_SAMPLES)
def test_formulas_of_two_samples(name):
    data, statistics = tied(2, 21, 34), both(OF_SAMPLES[name], 2, 1)
    compare_resamples(data, *statistics)
    compare_tests(data, *statistics)
    compare_tests(data, *statistics, scheme=schemes(21, 34)[2])
    compare_tests(data, *statistics, scheme=rs.Strata((np.arange(21) % 2, np.arange(34) % 2)))
    compare_tests(tied(3, 25, 25), *statistics, permutation_type="samples")
    compare_tests(tied(4, 4, 4), *statistics)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: ranks.signed_rank_sums(x)[0],
        lambda x: ranks.signed_rank_sums(x, "zsplit")[1],
        lambda x: ranks.signed_rank_sums(x - 1)[0],  # whose magnitudes do change with the sign
        lambda x: (ranks.midranks(x).values * x).sum(),
    ],
)
def test_ranks_under_sign_flips(formula):
    for scheme in None, rs.Clusters(np.arange(30) % 11):
        compare_tests(tied(5, 30), *both(formula, 1, 1), permutation_type="samples", scheme=scheme)


@pytest.mark.parametrize("n", [1, 15, 16, 17, 33, 100, 1000, 20_000])
def test_sorting_puts_nan_last(n):
    values = np.random.default_rng(n).choice([np.nan, np.inf, -np.inf, *range(n // 3)], n)
    order = np.empty(n, np.int32)
    assert sorting_order(values, order) == np.count_nonzero(values == values)
    np.testing.assert_array_equal(values[order], np.sort(values))
    np.testing.assert_array_equal(np.sort(order), np.arange(n))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.integers(3, 300), st.sampled_from(sorted(OF_ROWS)))
def test_any_size_matches_the_rows_drawn(seed, n, name):
    (x, y), (built_in, function) = tied(seed, n, n), both(OF_ROWS[name], 1, 2)
    x[:2], y[:2] = (2, -1), (1, 2)
    matrices = np.column_stack([x, x]), np.column_stack([y, abs(y)])
    got = rs.bootstrap(matrices, built_in, n_resamples=19, rng=seed, method="percentile")
    want = [[function(x[i], v[i]) for i in rs.indices(n, 19, rng=seed)] for v in (y, abs(y))]
    assert_same(got.bootstrap_distribution, want)


def test_all_the_groups_of_a_bootstrap_are_ranked_in_one_order():
    formula = ranks.kruskal(*(column(0, g) for g in range(6)), samples=6)
    plan = plan_of((formula,), 1, Resampling(6, pooled=False, regular=True))
    assert (len(plan.scans.orders), len(plan.scans.ranks)) == (1, 12)
