"""Exact tests against exact fractions of the data as typed, where rounding is at its worst."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import restrap as rs


def mean(x):
    return sum(x) / len(x)


def variance(x):
    return sum((value - mean(x)) ** 2 for value in x) / (len(x) - 1)


def median(x):
    return mean(sorted(x)[(len(x) - 1) // 2 : len(x) // 2 + 1])


def signed_square(top, bottom):
    """Order values of top / sqrt(bottom) without a root."""
    return top * abs(top) / bottom if bottom else top * np.inf if top else None


def welch(x, y):
    return signed_square(mean(x) - mean(y), variance(x) / len(x) + variance(y) / len(y))


def correlation(x, y):
    products = sum((a - mean(x)) * (b - mean(y)) for a, b in zip(x, y, strict=True))
    return signed_square(products, variance(x) * variance(y))


def splits(x, y):
    pooled = x + y
    for chosen in itertools.combinations(range(len(pooled)), len(x)):
        yield [pooled[i] for i in chosen], [v for i, v in enumerate(pooled) if i not in chosen]


def swaps(x, y):
    for flags in itertools.product((1, -1), repeat=len(x)):
        yield zip(*((a, b)[::s] for a, b, s in zip(x, y, flags, strict=True)), strict=True)


def orders(x, y):
    return ((x, order) for order in itertools.permutations(y))


def paired(x, y):
    differences = [a - b for a, b in zip(x, y, strict=True)]
    return signed_square(mean(differences), variance(differences))


def pairs_won(x, y):
    return sum(2 * (a > b) + (a == b) for a in x for b in y)


STATISTICS = {
    "means": (rs.mean_difference, lambda x, y: mean(x) - mean(y), splits),
    "welch": (rs.welch_t, welch, splits),
    "medians": (rs.Difference(rs.median), lambda x, y: median(x) - median(y), splits),
    "variances": (rs.Difference(rs.var), lambda x, y: variance(x) - variance(y), splits),
    "lift": (rs.Lift(rs.mean), lambda x, y: mean(x) / mean(y), splits),
    "ratio of variances": (rs.Lift(rs.var), lambda x, y: variance(x) / variance(y), splits),
    "pairs won": (rs.mann_whitney, pairs_won, splits),
    "paired": (rs.paired_t, paired, swaps),
    "correlation": (rs.correlation, correlation, orders),
}
KINDS = {  # an offset, an outlier, and the dtype
    "tenths": (0, 0, np.float64),
    "timestamps": (1_700_000_000, 0, np.float64),
    "outlier": (0, 10**9, np.float64),
    "vast outlier": (0, 10**14, np.float64),
    "float32": (100, 0, np.float32),
    "float32 with an outlier": (0, 10**5, np.float32),
}


FUNCTIONS = {  # each with a twin that puts the arrangements in the same order
    "ranks": (lambda x, y: stats.mannwhitneyu(x, y)[0] / 7, pairs_won),
    "ranks and sums": (
        lambda x, y: rs.mann_whitney(x, y) * 0.1 + x.mean() - y.mean(),
        lambda x, y: Fraction(pairs_won(x, y), 20) + mean(x) - mean(y),
    ),
    "logarithms": (lambda x, y: np.log(x.var() / y.var()), lambda x, y: variance(x) / variance(y)),
    "lost digits": (
        lambda x, y: np.sum(x + 300) - np.sum(y + 300),
        lambda x, y: sum(x),
    ),
    "a geometric mean": (lambda x, y: np.exp(np.log(x).mean()), lambda x, y: math.prod(x)),
    "an irrational constant": (lambda x, y: np.median(x) * np.sqrt(252), lambda x, y: median(x)),
    "a branch": (
        lambda x, y: x.mean() - y.mean() if x.max() > y.max() else y.mean() - x.mean(),
        lambda x, y: (mean(x) - mean(y)) * (1 if max(x) > max(y) else -1),
    ),
}


@pytest.mark.parametrize(("offset", "outlier"), [(0, 0), (1000, 0), (0, 10**9)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_the_same_ties_traced_or_called(name, offset, outlier):
    function, exactly = FUNCTIONS[name]
    typed = [offset + Fraction(value, 10) for value in (1, 4, 6, 3, 2, 6, 3, 8)]
    typed[2] += outlier
    values = [exactly(*each) for each in splits(typed[:4], typed[4:])]
    data = np.array(typed, float).reshape(2, 4)
    for trace, (side, sign) in itertools.product((True, False), [("less", 1), ("greater", -1)]):
        found = rs.permutation_test(tuple(data), function, alternative=side, trace=trace)
        assert found.pvalue == pytest.approx(mean([sign * (v - values[0]) <= 0 for v in values]))


@pytest.mark.filterwarnings("ignore:.*no value")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", STATISTICS)
def test_no_tie_is_missed_or_false(name, kind):
    (statistic, exactly, arrangements), (offset, outlier, dtype) = STATISTICS[name], KINDS[kind]
    for seed in range(4):
        tenths = np.random.default_rng(seed).integers(1, 9, 10).tolist()
        typed = [offset + Fraction(value, 10) for value in tenths]
        typed[3 * seed] += outlier
        x, y = typed[:5], typed[5:]
        observed = exactly(x, y)
        values = [v for each in arrangements(x, y) if (v := exactly(*each)) is not None]
        data = tuple(np.array([float(value) for value in each], dtype) for each in (x, y))
        for side, count in (
            ("less", sum(value <= observed for value in values)),
            ("greater", sum(value >= observed for value in values)),
        ):
            found = rs.permutation_test(data, statistic, alternative=side, n_resamples=np.inf)
            assert found.pvalue == pytest.approx(count / len(values), abs=1e-9), (seed, side)


def test_a_float32_column_does_not_blur_a_double_one_beside_it():
    rng = np.random.default_rng(1)
    dose = np.float32(rng.integers(1, 9, 30) / 10)
    seconds = 1.7e9 + rng.normal(0, 3e4, 30)
    options = {"permutation_type": "pairings", "alternative": "less", "n_resamples": 9999, "rng": 1}
    result = rs.permutation_test(
        (dose, seconds), lambda x, t: np.corrcoef(x, t)[0, 1], trace=False, **options
    )
    assert result.pvalue == ((result.null_distribution <= result.statistic).sum() + 1) / 10000


def test_doubles_keep_their_last_digits_beside_a_float32_column():
    dose, fine = np.float32([0.1, 0.2, 0.3, 0.4]), 1000 + np.arange(4) * 1e-5
    result = rs.permutation_test((dose, fine), rs.correlation, alternative="greater")
    assert result.pvalue == 1 / 24


def test_a_function_that_rounds_whole_float32_numbers_keeps_their_ties():
    def correlation(x, y):
        x, y = x - x.mean(), y - y.mean()
        return (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())

    x, y = np.array([5.0, 1, 0, 3, 1]), np.float32([101, 103, 100, 103, 100])
    result = rs.permutation_test(
        (x, y),
        correlation,
        permutation_type="pairings",
        alternative="less",
        n_resamples=np.inf,
        trace=False,
    )
    products = [x @ order for order in itertools.permutations(y)]
    assert result.pvalue == pytest.approx(np.mean(products <= x @ y))


def assert_exact(statistic, exactly, x, y, dtypes=(float, float), **options):
    data = tuple(np.array(each, dtype) for each, dtype in zip((x, y), dtypes, strict=True))
    values = [exactly(*each) for each in splits(*([Fraction(str(v)) for v in s] for s in (x, y)))]
    for side, sign in ("less", 1), ("greater", -1):
        found = rs.permutation_test(data, statistic, alternative=side, **options)
        assert found.pvalue == pytest.approx(mean([sign * (v - values[0]) <= 0 for v in values]))


@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f2", "f8"), ("f2", "f4")])
def test_samples_of_different_dtypes_tie_as_typed(dtypes):
    x, y = [0.1, 0.2, 0.1, 0.7], [0.4, 0.2, 0.7, 0.5]
    assert_exact(rs.mann_whitney, pairs_won, x, y, dtypes)
    assert_exact(*STATISTICS["means"][:2], [0.04, 0.05, 0.05], [0.06, 0.01, 0.04], dtypes)
    for trace in (True, False) if "f8" in dtypes else ():
        assert_exact(lambda a, b: stats.mannwhitneyu(a, b)[0], pairs_won, x, y, dtypes, trace=trace)


def test_a_float32_sample_does_not_blur_doubles_with_an_outlier():
    x, y = [0.4, 0.7, 0.8], [0.7, 0.5, 10000000000.6]
    assert_exact(*STATISTICS["means"][:2], x, y, ("f4", "f8"))


def roots_apart(x, y):
    return math.isqrt(int(variance(x) * 10**160)) - math.isqrt(int(variance(y) * 10**160))


def one_way(x, y):
    return (mean(x) - mean(y)) ** 2 / (variance(x) * (len(x) - 1) + variance(y) * (len(y) - 1))


@pytest.mark.parametrize(
    ("statistic", "exactly", "x", "y"),
    [
        (rs.welch_t, welch, [0.4, 0.8, 0.1], [0.3, 0.6, -1e11, 1e11]),
        (rs.Difference(rs.sd), roots_apart, [0.6, 0.4, 1000.4, 0.1], [0.5, 0.7, -999.3, 0.4]),
        (rs.Difference(rs.sd), roots_apart, [1, 1e11, 3], [-1e11, 4, 6]),
        (rs.anova_f, one_way, [0.03, 0.03, 0.06, 100000.06], [0.07, 0.06, 0.02, 100000.03]),
        (rs.anova_f, one_way, [0.8, 100000000000.6, -99999999999.8, 0.6], [0.5, 0.8, 0.8, 0.1]),
    ],
)
def test_outliers_that_cancel(statistic, exactly, x, y):
    assert_exact(statistic, exactly, x, y)
