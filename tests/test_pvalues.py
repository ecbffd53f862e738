"""P-values against exact rational arithmetic and SciPy. Ties are ties in the data as typed."""

import itertools
from fractions import Fraction

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import restrap as rs


# Each exact statistic takes whole numbers, and rises and falls with the statistic of its name.
def mean(x):
    return Fraction(sum(x), len(x))


def median(x):
    return mean(sorted(x)[(len(x) - 1) // 2 : len(x) // 2 + 1])


def covariance(x, y):
    n = len(x)
    return Fraction(
        n * sum(a * b for a, b in zip(x, y, strict=True)) - sum(x) * sum(y), n * (n - 1)
    )


def signed_square(top, variance):
    return top * abs(top) / variance if variance else float(top) * np.inf


def gap(x, y):
    return mean(x) - mean(y)


def welch(x, y):
    return signed_square(gap(x, y), covariance(x, x) / len(x) + covariance(y, y) / len(y))


def median_gap(x, y):
    return median(x) - median(y)


def variance_gap(x, y):
    return covariance(x, x) - covariance(y, y)


def between(*groups):
    return sum(len(group) * mean(group) ** 2 for group in groups)


def plain_gap(x, y):
    return x.mean() - y.mean()


def vectorized_gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def vectorized_welch(x, y, axis):
    errors = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    with np.errstate(all="ignore"):
        return vectorized_gap(x, y, axis) / np.sqrt(errors)


def vectorized_correlation(x, y, axis):
    return stats.pearsonr(x, y, axis=axis).statistic


compiled_gap = numba.njit(plain_gap)


def splits(*groups):
    pooled = [value for group in groups for value in group]
    if len(groups) == 1:
        yield (pooled,)
        return
    for chosen in itertools.combinations(range(len(pooled)), len(groups[0])):
        rest = iter(value for i, value in enumerate(pooled) if i not in chosen)
        for others in splits(*([next(rest) for _ in group] for group in groups[1:])):
            yield [pooled[i] for i in chosen], *others


def swaps(x, y):
    for pairs in itertools.product(*([(a, b), (b, a)] for a, b in zip(x, y, strict=True))):
        yield tuple(zip(*pairs, strict=True))


def pairings(x, y):
    return ((x, order) for order in itertools.permutations(y))


def splits_of_halves(x, y):
    for (a, b), (c, d) in itertools.product(splits(x[:2], y[:3]), splits(x[2:], y[3:])):
        yield a + c, b + d


def tail_shares(exact, arrangements, whole):
    observed, values = exact(*whole), [exact(*each) for each in arrangements(*whole)]
    return [np.mean([v <= observed for v in values]), np.mean([v >= observed for v in values])]


def tails(data, statistic, **options):
    sides = ("less", "greater")
    return [rs.permutation_test(data, statistic, alternative=s, **options).pvalue for s in sides]


def small_samples(sizes, count=12):
    rng = np.random.default_rng(5)
    while count:
        samples = [rng.integers(0, 9, size) for size in sizes]
        if all(np.ptp(sample) for sample in samples):
            count -= 1
            yield samples


TYPINGS = {
    "whole": lambda k: k,
    "tenths": lambda k: k / 10,
    "temperatures": lambda k: (365 + k) / 10,
    "negative": lambda k: (k - 100_004) / 100,
    "1e6": lambda k: (10**7 + k) / 10,
    "1e9": lambda k: (10**10 + k) / 10,
    "whole 1e12": lambda k: 10**12 + k,
    "float32": lambda k: ((365 + k) / 10).astype(np.float32),
    "tiny": lambda k: k * 1e-61,
    "huge": lambda k: k * 1e59,
}
SAMPLES, PAIRINGS = {"permutation_type": "samples"}, {"permutation_type": "pairings"}
HALVES = {"scheme": rs.Strata(([0, 0, 1, 1], [0, 0, 0, 1, 1]))}
DESIGNS = {
    "mean_difference": (rs.mean_difference, gap, splits, (4, 5), {}),
    "welch_t": (rs.welch_t, welch, splits, (4, 5), {}),
    "medians": (rs.Difference(rs.median), median_gap, splits, (4, 5), {}),
    "variances": (rs.Difference(rs.var), variance_gap, splits, (4, 5), {}),
    "anova_f": (rs.anova_f, between, splits, (2, 3, 2), {}),
    "plain": (plain_gap, gap, splits, (4, 4), {}),
    "vectorized": (vectorized_gap, gap, splits, (4, 5), {}),
    "vectorized welch": (vectorized_welch, welch, splits, (4, 5), {}),
    "compiled": (compiled_gap, gap, splits, (4, 5), {}),
    "swapped means": (rs.mean_difference, gap, swaps, (7, 7), SAMPLES),
    "swapped function": (vectorized_gap, gap, swaps, (7, 7), SAMPLES),
    "paired_t": (rs.paired_t, gap, swaps, (7, 7), {}),
    "correlation": (rs.correlation, covariance, pairings, (5, 5), {}),
    "slope": (rs.ols, covariance, pairings, (5, 5), {}),
    "paired function": (vectorized_correlation, covariance, pairings, (4, 4), PAIRINGS),
    "strata": (rs.mean_difference, gap, splits_of_halves, (4, 5), HALVES),
    "strata function": (vectorized_gap, gap, splits_of_halves, (4, 5), HALVES),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_ties_are_those_of_exact_arithmetic(design):
    statistic, exact, arrangements, sizes, options = DESIGNS[design]
    wrong = []
    for whole in small_samples(sizes):
        shares = tail_shares(exact, arrangements, [sample.tolist() for sample in whole])
        for name, typed in TYPINGS.items():
            found = tails([typed(sample) for sample in whole], statistic, **options)
            if [np.ravel(p)[-1] for p in found] != approx(shares):
                wrong.append((name, whole, found, shares))
    assert not wrong


@pytest.mark.parametrize("statistic", [rs.mean, rs.paired_t, lambda x, axis: x.mean(axis)])
@pytest.mark.parametrize("typing", ["whole", "tenths", "tiny", "huge"])
def test_ties_among_sign_flips(statistic, typing):
    for (x,) in small_samples([8]):
        shares = tail_shares(gap, swaps, [x.tolist(), [4] * 8])
        assert tails((TYPINGS[typing](x - 4),), statistic, **SAMPLES) == approx(shares)


@pytest.mark.parametrize("statistic", [rs.mean_difference, vectorized_gap, compiled_gap])
@pytest.mark.parametrize("outlier", [10**4, 10**7, 10**10])
@pytest.mark.parametrize("divisor", [1, 10])
def test_an_outlier_makes_no_false_ties(statistic, outlier, divisor):
    for x, y in small_samples((4, 5), 5):
        x[0] = outlier
        shares = tail_shares(gap, splits, [x.tolist(), y.tolist()])
        assert tails((x / divisor, y / divisor), statistic) == approx(shares)


@pytest.mark.parametrize("offset", [10**13, 10**15])
def test_whole_numbers_have_no_rounding(offset):
    for x, y in small_samples((4, 5), 5):
        shares = tail_shares(gap, splits, [x.tolist(), y.tolist()])
        assert tails((x + offset, y + offset), rs.mean_difference) == approx(shares)


@pytest.mark.parametrize("statistic", [rs.mean_difference, vectorized_gap, compiled_gap])
def test_a_difference_in_the_tenth_digit_is_no_tie(statistic):
    for x, y in small_samples((4, 5), 5):
        x, y = x * 10**10 + np.arange(4), y * 10**10
        shares = tail_shares(gap, splits, [x.tolist(), y.tolist()])
        assert tails((x / 10**10, y / 10**10), statistic) == approx(shares)


@pytest.mark.parametrize("statistic", [rs.mean_difference, vectorized_gap, compiled_gap])
@pytest.mark.parametrize("typing", TYPINGS)
@pytest.mark.parametrize("sizes", [(30, 30), (7, 400), (600, 500)])
def test_ties_among_random_permutations(statistic, typing, sizes):
    pooled = np.random.default_rng(2).integers(0, 4, sum(sizes))
    sums = pooled[rs.indices(pooled.size, 499, size=sizes[0], replace=False, rng=1)].sum(axis=1)
    observed = pooled[: sizes[0]].sum()
    shares = [(1 + (sums <= observed).sum()) / 500, (1 + (sums >= observed).sum()) / 500]
    data = np.split(TYPINGS[typing](pooled), sizes[:1])
    assert tails(data, statistic, n_resamples=499, rng=1) == approx(shares)


@pytest.mark.parametrize(
    "statistic", [rs.mean_difference, rs.Difference(rs.sd), vectorized_gap, compiled_gap]
)
@pytest.mark.parametrize("value", [0, 3, 0.1, 1e9 + 0.7])
def test_constant_data_is_all_ties(statistic, value):
    assert tails(([value] * 3, [value] * 7), statistic) == [1, 1]


@pytest.mark.parametrize("statistic", [rs.mean_difference, rs.welch_t, plain_gap])
@pytest.mark.parametrize("typing", ["tenths", "temperatures", "1e6", "float32"])
def test_clusters_with_equal_means_are_all_ties(statistic, typing):
    labels = np.arange(20) // 2
    options = {"by": labels < 5, "scheme": rs.Clusters(labels)}
    for gaps in np.random.default_rng(1).integers(1, 30, (5, 10)):
        y = TYPINGS[typing](np.column_stack([33 - gaps, 33 + gaps]).ravel())
        assert tails(y, statistic, **options) == [1, 1]


@pytest.mark.parametrize("statistic", [rs.welch_t, rs.anova_f, rs.correlation, rs.paired_t])
def test_an_undefined_statistic_has_no_pvalue(statistic):
    with pytest.warns(RuntimeWarning, match="no value"):
        result = rs.permutation_test(([0.1] * 4, [0.1] * 4), statistic)
    assert np.isnan([result.statistic, result.pvalue, result.adjusted_pvalue]).all()


def test_undefined_replicates_leave_the_denominator():
    def picky(x, y):
        return np.nan if 9 in x else x.sum()

    with pytest.warns(RuntimeWarning):
        result = rs.permutation_test(([1, 2], [3, 4, 9]), picky, alternative="less")
    assert (result.n_undefined, result.pvalue) == (4, approx(1 / 6))


@pytest.mark.parametrize(
    "statistic",
    [rs.mean_difference, rs.welch_t, rs.anova_f, rs.paired_t, rs.correlation, vectorized_welch]
    + [rs.Difference(rs.median), rs.Difference(rs.TrimmedMean(0.1)), rs.Difference(rs.sd)],
)
@pytest.mark.parametrize("tied", [False, True])
def test_shifting_and_rescaling_change_no_pvalue(statistic, tied):
    data = np.random.default_rng(3).normal(size=(2, 25)).round(1 if tied else 4)
    changes = [(0, 1), (273.15, 1), (32, 1.8), (-1e5, 1), (0, 1e-100), (0, 3e100), (0, 1 / 3)]
    found = [tails(tuple(a + b * data), statistic, n_resamples=1999, rng=1) for a, b in changes]
    assert found == [found[0]] * len(changes)


def test_monte_carlo_pvalues_count_the_observed_data():
    data = tuple(np.random.default_rng(4).normal(size=(2, 20)))
    for side, sign in [("greater", 1), ("less", -1)]:
        result = rs.permutation_test(data, rs.welch_t, alternative=side, n_resamples=999, rng=1)
        p = (1 + np.sum(sign * result.null_distribution >= sign * result.statistic)) / 1000
        assert (result.pvalue, result.exact, result.alternative) == (approx(p), False, side)
        assert result.monte_carlo_error == approx(np.sqrt(p * (1 - p) / 999), rel=0.01)
    both = rs.permutation_test(data, rs.welch_t, n_resamples=999, rng=1)
    smaller = min(tails(data, rs.welch_t, n_resamples=999, rng=1))
    assert both.pvalue == approx(2 * smaller)
    assert both.monte_carlo_error == approx(2 * np.sqrt(smaller * (1 - smaller) / 999), rel=0.01)


@pytest.mark.parametrize(("n_resamples", "exact"), [(69, False), (70, True), (np.inf, True)])
def test_a_test_is_exact_once_it_can_cover_every_arrangement(n_resamples, exact):
    data = [1, 5, 2, 8], [3, 9, 7, 6]
    result = rs.permutation_test(data, rs.mean_difference, n_resamples=n_resamples, rng=1)
    assert (result.exact, result.null_distribution.size) == (exact, min(n_resamples, 70))


def test_each_test_states_its_own_null_hypothesis():
    data, kinds = ([1, 5, 2, 8], [3, 9, 7, 6]), ["independent", "samples", "pairings"]
    texts = [
        rs.permutation_test(data, plain_gap, permutation_type=k).null_hypothesis for k in kinds
    ]
    assert len(set(texts)) == 3
    assert "distribution" in texts[0]


def two_values(x, y, axis):
    return np.stack([vectorized_gap(x, y, axis), (x * x).sum(axis) - y.max(axis)], axis=-1)


def unordered(x, y, z, axis):
    return y.sum(axis) + 2 * z.max(axis) - x.min(axis)


def row_by_row(x, y, z, axis):
    return (x * y + y * z * z).sum(axis)


class TestAgainstSciPy:
    @staticmethod
    def compare(data, ours, theirs, **options):
        found = rs.permutation_test(data, ours, **options)
        exact = stats.permutation_test(data, theirs, **options)
        assert_allclose(found.statistic, exact.statistic, strict=True)
        assert_allclose(found.pvalue, exact.pvalue, strict=True)
        nulls = [np.sort(result.null_distribution, axis=0) for result in (found, exact)]
        assert_allclose(*nulls, atol=1e-12, strict=True)

    @pytest.mark.parametrize(
        "statistic", [rs.mean_difference, vectorized_gap, plain_gap, compiled_gap]
    )
    @pytest.mark.parametrize(
        ("shapes", "axis", "kind"),
        [
            ([(4, 3), (5, 3)], 0, "independent"),
            ([(2, 4, 1), (1, 3, 3)], 1, "independent"),
            ([(2, 3, 4), (4,)], -1, "independent"),
            ([(1, 4), (1, 3)], 1, "independent"),
            ([(2, 5, 3), (2, 5, 1)], -2, "samples"),
        ],
    )
    def test_many_dimensions(self, statistic, shapes, axis, kind):
        data = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes)]
        self.compare(data, statistic, vectorized_gap, axis=axis, permutation_type=kind)

    @pytest.mark.parametrize("kind", ["independent", "samples", "pairings"])
    @pytest.mark.parametrize("shape", [(3,), (2, 3)])
    @pytest.mark.parametrize("batch", [None, 2])
    def test_three_samples(self, kind, shape, batch):
        data = tuple(np.random.default_rng(1).integers(0, 99, (3, *shape)).astype(float))
        statistic = unordered if kind == "independent" else row_by_row
        self.compare(data, statistic, statistic, axis=-1, permutation_type=kind, batch=batch)

    def test_one_sample_in_every_order(self):
        def trend(x, axis):
            return x @ np.arange(5.0)

        self.compare(([3.0, 1, 4, 1, 5],), trend, trend, **PAIRINGS)

    @pytest.mark.parametrize("shape", [(4,), (3, 4)])
    def test_several_values(self, shape):
        data = tuple(np.random.default_rng(1).normal(size=(2, *shape)))
        self.compare(data, two_values, two_values, axis=-1)

    def test_rank_tests(self):
        x, y = np.random.default_rng(1).normal(size=(2, 9))
        ranks = stats.rankdata([*x, *y])
        found = rs.permutation_test((ranks[:9], ranks[9:]), rs.mean_difference, n_resamples=np.inf)
        assert found.pvalue == approx(stats.mannwhitneyu(x, y, method="exact").pvalue)
        signed = rs.permutation_test(np.sign(x) * stats.rankdata(abs(x)), rs.mean, **SAMPLES)
        assert signed.pvalue == approx(stats.wilcoxon(x, method="exact").pvalue)

    def test_fishers_exact_test(self):
        data = [1] * 7 + [0] * 3, [1] * 2 + [0] * 7
        exact = [stats.fisher_exact([[7, 3], [2, 7]], side).pvalue for side in ("less", "greater")]
        assert tails(data, rs.mean_difference, n_resamples=np.inf) == approx(exact)


class TestMonteCarlo:
    """Five standard errors each, for a false-alarm rate of 6e-7."""

    X, Y = np.random.default_rng(6).normal(0.3, 1, (2, 12))

    @staticmethod
    def assert_near(result, exact):
        error = np.sqrt(exact * (1 - exact) / result.n_resamples)
        assert np.all(abs(result.pvalue - exact) < 5 * error + 1 / result.n_resamples)

    @pytest.mark.parametrize(
        "parent",
        [stats.norm(), stats.Normal(), stats.t(1e9), lambda rng, size: rng.normal(size=size)],
    )
    def test_parents_give_the_t_test_reproducibly(self, parent):
        first, again = (
            rs.monte_carlo_test(self.X, parent, rs.paired_t, alternative="greater", rng=1, batch=b)
            for b in (None, 7)
        )
        self.assert_near(first, stats.ttest_1samp(self.X, 0, alternative="greater").pvalue)
        assert_array_equal(first.null_distribution, again.null_distribution)
        assert not first.exact

    def test_one_parent_for_each_sample(self):
        parents = stats.norm(1, 2), stats.norm(0, 1)
        data = self.X, self.Y[:5]
        result = rs.monte_carlo_test(data, parents, rs.mean_difference, alternative="less", rng=1)
        self.assert_near(result, stats.norm.cdf(result.statistic, 1, np.sqrt(4 / 12 + 1 / 5)))

    def test_anova_looks_at_its_upper_tail(self):
        data = self.X, self.Y[:5], self.Y[5:]
        result = rs.monte_carlo_test(data, [stats.norm()] * 3, rs.anova_f, rng=1)
        self.assert_near(result, stats.f_oneway(*data).pvalue)

    @pytest.mark.parametrize("statistic", [rs.mean, lambda x, axis: x.mean(axis)])
    def test_ties_of_a_discrete_parent(self, statistic):
        def tenths(rng, size):
            return 36.6 + 0.1 * (rng.random(size) < 0.5)

        x = 36.6 + 0.1 * (np.arange(10) < 7)
        result = rs.monte_carlo_test(x, tenths, statistic, alternative="greater", rng=1)
        self.assert_near(result, stats.binom.sf(6, 10, 0.5))

    @pytest.mark.parametrize("statistic", [rs.mean, lambda x, axis: x.mean(axis)])
    def test_shapes_are_scipys(self, statistic):
        data, rvs = self.X.reshape(2, 3, 2), np.random.default_rng(1).normal
        found = rs.monte_carlo_test(data, rvs, statistic, axis=1, alternative="less")
        theirs = stats.monte_carlo_test(data, rvs, np.mean, axis=1, n_resamples=9999)
        assert found.null_distribution.shape == theirs.null_distribution.shape
        assert_allclose(found.statistic, theirs.statistic, strict=True)
        self.assert_near(found, stats.norm.cdf(theirs.statistic * np.sqrt(3)))

    def test_a_seed_cannot_reach_a_scipy_style_sampler(self):
        with pytest.raises((ValueError, TypeError), match="rng"):
            rs.monte_carlo_test(self.X, np.random.default_rng(1).normal, rs.mean, rng=1)


class TestMaxT:
    @staticmethod
    def groups(seed, variables=8, shift=0.0):
        x, y = np.random.default_rng(seed).normal(size=(2, variables, 12))
        x[0] += shift
        return x, y

    @pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
    def test_it_is_westfall_and_youngs(self, alternative):
        # A t statistic is on a common scale already, so rescaling it moves p only slightly.
        options = {"axis": 1, "alternative": alternative, "rng": 1}
        result = rs.permutation_test(self.groups(1, shift=1.2), rs.welch_t, **options)
        score = {"two-sided": np.abs, "less": np.negative, "greater": np.positive}[alternative]
        largest = score(result.null_distribution).max(axis=1, keepdims=True)
        exact = (1 + (largest >= score(result.statistic)).sum(axis=0)) / 10_000
        assert_allclose(result.adjusted_pvalue, exact, atol=0.06)
        assert (result.pvalue <= result.adjusted_pvalue).all()
        assert (result.adjusted_pvalue <= 1).all()

    @pytest.mark.parametrize("statistic", [rs.mean_difference, vectorized_gap])
    def test_the_units_of_a_variable_do_not_matter(self, statistic):
        x, y = self.groups(2, shift=1.5)
        units = 10.0 ** np.arange(-8, 8, 2)[:, None]
        plain, scaled = (
            rs.permutation_test((x * u, y * u), statistic, axis=1, rng=1) for u in (1, units)
        )
        assert_allclose(scaled.adjusted_pvalue, plain.adjusted_pvalue)

    def test_copies_and_constants_cost_nothing(self):
        x, y = (np.round(g[:1], 1) for g in self.groups(3, shift=0.7))
        data = [np.vstack([g, g + 36, 3 * g, 0 * g + 0.1]) for g in (x, y)]
        result = rs.permutation_test(data, rs.mean_difference, axis=1, alternative="greater", rng=1)
        assert_allclose(result.adjusted_pvalue, [result.pvalue[0]] * 3 + [1])

    def test_one_variable_needs_no_adjustment(self):
        result = rs.permutation_test([g[0] for g in self.groups(4)], rs.welch_t, rng=1)
        assert result.adjusted_pvalue == result.pvalue

    def test_it_holds_the_familywise_level(self):
        options = {"axis": 1, "n_resamples": 199}
        smallest = [
            rs.permutation_test(
                self.groups(i, 30), rs.mean_difference, rng=i, **options
            ).adjusted_pvalue.min()
            for i in range(600)
        ]
        low, high = stats.binom.interval(1 - 1e-5, 600, 0.1)
        assert low <= np.sum(np.array(smallest) <= 0.1) <= high


def ratio_gap(a, b, c, d, axis):
    return a.sum(axis) / b.sum(axis) - c.sum(axis) / d.sum(axis)


@pytest.mark.parametrize("rows", [4, 12, 40])
@pytest.mark.parametrize(
    "statistic",
    [rs.Lift(rs.ratio), rs.Difference(rs.ratio), rs.Difference(rs.ols), ratio_gap],
    ids=["lift", "difference", "slopes", "plain"],
)
def test_proportional_columns_are_all_ties(statistic, rows):
    for seed in range(10):
        visits = np.random.default_rng(seed).permutation(99)[:rows] + 1
        data, arm = (visits * 3 / 10, visits), np.arange(rows) % 2
        assert np.all(rs.permutation_test(data, statistic, by=arm, rng=1).pvalue == 1)


def test_nearly_proportional_columns_are_not_ties():
    visits, arm = np.arange(1.0, 13), np.arange(12) < 6
    revenue = visits * (0.3 + 1e-9 * arm)
    options = {"by": arm, "alternative": "less"}
    assert rs.permutation_test((revenue, visits), rs.Lift(rs.ratio), **options).pvalue == 1 / 924


@pytest.mark.parametrize("outlier", [10**6, 10**10])
def test_an_outlier_makes_no_false_ties_in_welchs_t(outlier):
    def signed_square(a, b):
        means = [sum(group) / 5 for group in (a, b)]
        squares = sum((v - m) ** 2 for group, m in zip((a, b), means, strict=True) for v in group)
        return (means[0] - means[1]) * abs(means[0] - means[1]) / squares

    for seed in range(5):
        tenths = np.random.default_rng(seed).integers(1, 99, 9).tolist()
        z = [Fraction(outlier), *(Fraction(k, 10) for k in tenths)]
        splits = [
            signed_square([z[i] for i in first], [z[i] for i in range(10) if i not in first])
            for first in itertools.combinations(range(10), 5)
        ]
        x = np.array(z, float)
        result = rs.permutation_test((x[:5], x[5:]), rs.welch_t, alternative="greater")
        assert result.pvalue == sum(value >= splits[0] for value in splits) / 252
