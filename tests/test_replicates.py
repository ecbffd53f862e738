"""Every statistic under every verb and scheme, held to the twin on restrap's own resamples."""

import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs
from restrap.kernels.replacement import _LONG as LONG  # longer samples are drawn in blocks

# These runs are too short for an interval, and small samples have undefined replicates.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
KEY = rs.key(20)


class Case(NamedTuple):
    statistic: Any
    twin: Callable
    samples: int = 1
    columns: int = 1
    predictors: int = 0  # if the first column is a matrix

    def make(self, *sizes):
        """Make samples, each a tuple of columns. One size is varied a little to serve them all."""
        sizes = sizes if len(sizes) > 1 else [sizes[0] + 3 * j for j in range(self.samples)]
        rng = np.random.default_rng(sizes)
        widths = [(self.predictors,) if self.predictors else (), ()][: self.columns]
        return [tuple(rng.gamma(3, size=(n, *width)) for width in widths) for n in sizes]


def regression(predictors):
    return Case(rs.ols, naive.ols, columns=2, predictors=predictors)


CASES = {
    "mean": Case(rs.mean, naive.mean),
    "var": Case(rs.var, naive.var),
    "sd": Case(rs.sd, naive.sd),
    "median": Case(rs.median, naive.median),
    "quantile": Case(rs.Quantile(0.83), partial(naive.quantile, q=0.83)),
    "minimum": Case(rs.Quantile(0), np.min),
    "maximum": Case(rs.Quantile(1), np.max),
    "trimmed mean": Case(rs.TrimmedMean(0.15), partial(naive.trimmed_mean, proportion=0.15)),
    "np.mean": Case(np.mean, np.mean),
    "np.sum": Case(np.sum, np.sum),
    "np.var": Case(np.var, np.var),
    "np.std": Case(np.std, np.std),
    "np.median": Case(np.median, np.median),
    "t of differences": Case(rs.paired_t, naive.paired_t),
    "paired_t": Case(rs.paired_t, naive.paired_t, columns=2),
    "correlation": Case(rs.correlation, naive.correlation, columns=2),
    "ratio": Case(rs.ratio, naive.ratio, columns=2),
    "ols": regression(0),
    "ols of 2": regression(2),
    "ols of 5": regression(5),
    "ols through 0": Case(rs.OLS(intercept=False), partial(naive.ols, intercept=False), 1, 2, 2),
    "mean_difference": Case(rs.mean_difference, naive.mean_difference, 2),
    "welch_t": Case(rs.welch_t, naive.welch_t, 2),
    "anova_f": Case(rs.anova_f, naive.anova_f, 3),
    "anova_f of 2": Case(rs.anova_f, naive.anova_f, 2),
    "difference of SDs": Case(rs.Difference(rs.sd), naive.difference(naive.sd), 2),
    "difference of medians": Case(rs.Difference(rs.median), naive.difference(naive.median), 2),
    "difference of fits": Case(rs.Difference(rs.ols), naive.difference(naive.ols), 2, 2, 2),
    "lift of means": Case(rs.Lift(rs.mean), naive.lift(naive.mean), 2),
    "lift of ratios": Case(rs.Lift(rs.ratio), naive.lift(naive.ratio), 2, 2),
}
COMPARISONS = [name for name, case in CASES.items() if case.samples > 1]
# Sums of 1, 2, 4 and 8 features, wide sums, and counts.
REDUCERS = ["mean", "sd", "ols", "correlation", "ols of 5", "median", "trimmed mean"]


def as_data(samples):
    if len(samples) == 1:
        return samples[0]
    return tuple(sample if len(sample) > 1 else sample[0] for sample in samples)


def sizes_of(samples):
    return tuple(len(sample[0]) for sample in samples)


def each(values):
    """Give one value for each sample, as restrap takes them."""
    return values[0] if len(values) == 1 else tuple(values)


def resamples(n, count, **options):
    rows = rs.indices(n, count, rng=KEY, **options)
    return list(zip(*(rows if isinstance(rows, tuple) else [rows]), strict=True))


def agree(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def agree_in_any_order(actual, expected):
    agree(np.sort(actual), np.sort(expected))


def enough(samples):
    """Choose a number of replicates that goes past the end of a tile."""
    n = sum(sizes_of(samples))
    return 270 if n < 16 else 70 if n < 64 else 19


def shuffled(labels):
    return np.random.default_rng(len(labels)).permutation(labels)


def strata(n):
    return shuffled(np.minimum(np.arange(n) % 7 // 2, 2))


def clusters(n, sample=0):
    """Label clusters of 1, 2 and 3 rows."""
    return shuffled(np.repeat(np.arange(n), np.arange(n) % 3 + 1)[:n]) + 10**6 * sample


def per_sample(label, sizes):
    return each([label(n) for n in sizes])


def separate_clusters(sizes):
    return each([clusters(n, j) for j, n in enumerate(sizes)])


SCHEMES = {
    "rows": lambda sizes: None,
    "bootknife": lambda sizes: rs.Strata(per_sample(strata, sizes)),
    "textbook strata": lambda sizes: rs.Strata(per_sample(strata, sizes), small_sample=False),
    "clusters": lambda sizes: rs.Clusters(separate_clusters(sizes)),
    "shared clusters": lambda sizes: rs.Clusters(per_sample(clusters, sizes)),
    "clusters within strata": lambda sizes: rs.Clusters(
        separate_clusters(sizes), per_sample(lambda n: clusters(n) % 2, sizes)
    ),
    "circular blocks": lambda sizes: rs.Blocks(4),
    "moving blocks": lambda sizes: rs.Blocks(3, "moving"),
    "stationary blocks": lambda sizes: rs.Blocks(2.5, "stationary"),
}


# The bootstrap


def bootstrap(data, statistic, count, **options):
    return rs.bootstrap(data, statistic, n_resamples=count, method="percentile", rng=KEY, **options)


def check_bootstrap(case, samples, scheme=None, count=None, **options):
    count, sizes = count or enough(samples), sizes_of(samples)
    result = bootstrap(as_data(samples), case.statistic, count, scheme=scheme, **options)
    rows = resamples(each(sizes), count, scheme=scheme)
    agree(result.estimate, naive.evaluate(case.twin, samples, list(map(np.arange, sizes))))
    agree(result.bootstrap_distribution, naive.replicates(case.twin, samples, rows))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", CASES)
def test_bootstrap(name, scheme):
    for n in (29, 300):
        samples = CASES[name].make(n)
        check_bootstrap(CASES[name], samples, SCHEMES[scheme](sizes_of(samples)), count=35)


# Where the draws to a word change, and the lanes of a tile; the end of the buffer; blocks of rows.
SIZES = [2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 63, 64, 65, 128, 129, 244, 245, 256, 257, 513]
LARGE_SIZES = [2048, 2049, LONG, LONG + 1, LONG + 2047, LONG + 2048]


@pytest.mark.parametrize("name", REDUCERS)
def test_bootstrap_at_each_threshold(name):
    for n in SIZES + LARGE_SIZES:
        if n > 2 * CASES[name].predictors:
            check_bootstrap(CASES[name], CASES[name].make(n))


@pytest.mark.parametrize("scheme", list(SCHEMES)[1:])
@pytest.mark.parametrize("name", ["sd", "ols of 5", "median"])
def test_schemes_with_enough_units_for_blocks_of_them(name, scheme):
    n = 5 * LONG // 2 + 1
    check_bootstrap(CASES[name], CASES[name].make(n), SCHEMES[scheme]((n,)), count=2)


@pytest.mark.parametrize(
    ("n", "scheme"),
    [
        (600, rs.Strata(np.arange(600) // 2)),
        (600, rs.Strata(np.arange(600) % 599, singletons="fixed")),
        (LONG + 2, rs.Strata(np.zeros(LONG + 2))),
        (LONG + 1, rs.Strata(np.zeros(LONG + 1))),
        (400, rs.Clusters(np.arange(400))),
        (400, rs.Clusters(np.arange(400) < 2)),
        (20, rs.Blocks(1)),
        (20, rs.Blocks(19)),
        (20, rs.Blocks(19, "moving")),
        (20, rs.Blocks(1, "stationary")),
        (20, rs.Blocks(19, "stationary")),
        (400, rs.Blocks(8)),
        (400, rs.Blocks(9)),
        (300, rs.Blocks(150, "moving")),
    ],
    ids=repr,
)
def test_schemes_at_their_extremes(n, scheme):
    for name in ("sd", "ols of 5", "median"):
        check_bootstrap(CASES[name], CASES[name].make(n), scheme)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 700), (LONG + 1, 5)])
@pytest.mark.parametrize("name", ["welch_t", "difference of medians", "lift of ratios"])
def test_bootstrap_of_unlike_samples(name, sizes):
    check_bootstrap(CASES[name], CASES[name].make(*sizes), count=270 if sizes[0] < 9 else 19)


@pytest.mark.parametrize("name", ["welch_t", "difference of medians"])
@pytest.mark.parametrize("scheme", ["rows", "bootknife", "clusters", "stationary blocks"])
def test_paired_samples_share_their_rows(name, scheme):
    case, samples, scheme = CASES[name], CASES[name].make(30, 30), SCHEMES[scheme]((30,))
    result = bootstrap(as_data(samples), case.statistic, 70, scheme=scheme, paired=True)
    rows = [own * 2 for own in resamples(30, 70, scheme=scheme)]
    agree(result.bootstrap_distribution, naive.replicates(case.twin, samples, rows))


@pytest.mark.parametrize("scheme", ["rows", "bootknife", "clusters", "circular blocks"])
def test_a_regression_with_too_many_features_to_store(scheme):
    case, n = regression(40), 5000  # 901 features a row, and 2**22 values are stored at most
    check_bootstrap(case, case.make(n), SCHEMES[scheme]((n,)), count=3)


def test_features_that_are_not_stored_under_the_other_verbs():
    case, fits = regression(40), CASES["difference of fits"]._replace(predictors=40)
    samples = case.make(5000)
    for size, replace in itertools.product((300, 1000), (False, True)):
        check_sample(case, samples, [size], count=3, replace=replace)
    for sizes in [(2500, 2500), (300, 4700)]:
        check_permutation(fits, fits.make(*sizes), 3)
    check_bootstrap(fits, fits.make(300, 4700), count=3)
    kept = [[np.delete(np.arange(5000), row)] for row in range(0, 5000, 999)]
    values = rs.jackknife(as_data(samples), rs.ols).values
    agree(values[:, ::999], naive.replicates(naive.ols, samples, kept))


@pytest.mark.parametrize("name", ["sd", "median", "ols of 2"])
def test_the_last_replicates_of_a_long_run(name):
    case, count = CASES[name], 150_001
    samples = case.make(12)
    values = bootstrap(as_data(samples), case.statistic, count).bootstrap_distribution
    rows = rs.indices(12, count, rng=KEY)[::1000, None]
    agree(values[..., ::1000], naive.replicates(case.twin, samples, rows))


@pytest.mark.parametrize("name", ["mean", "var", "median", "quantile", "trimmed mean", "ols"])
def test_whole_numbers_with_ties(name):
    for n in (6, 50):
        samples = [tuple(np.floor(column) for column in CASES[name].make(n)[0])]
        check_bootstrap(CASES[name], samples)


def test_quantiles_of_infinite_values():
    x = np.array([-np.inf, 1, 2, 3, 4, np.inf, np.inf])
    rows = rs.indices(7, 300, rng=KEY)
    assert_array_equal(bootstrap(x, rs.median, 300).bootstrap_distribution, np.sort(x[rows])[:, 3])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_count_the_indices(scheme):
    for n in (29, LONG + 1):
        own = SCHEMES[scheme]((n,))
        counts = [np.bincount(rows, minlength=n) for rows in rs.indices(n, 20, scheme=own, rng=KEY)]
        assert_array_equal(rs.weights(n, 20, scheme=own, rng=KEY), counts)


# Redrawn responses

RESPONSES = {
    "residuals": lambda n: rs.Residuals(),
    "permuted residuals": lambda n: rs.Residuals(replace=False),
    **{kind: lambda n, kind=kind: rs.Wild(kind) for kind in naive.WILD},
    **{f"{kind} by cluster": lambda n, k=kind: rs.Wild(k, clusters(n)) for kind in naive.WILD},
}


def responses(name, design, y, count):
    scheme = RESPONSES[name](len(y))
    if "residuals" in name:
        rows = rs.indices(len(y), count, scheme=scheme, rng=KEY)
        return naive.residual_responses(design, y, rows, replace=name == "residuals")
    weights = rs.weights(len(y), count, scheme=scheme, rng=KEY)
    return naive.wild_responses(design, y, weights, clustered="cluster" in name)


@pytest.mark.parametrize("scheme", [name for name in RESPONSES if "permuted" not in name])
@pytest.mark.parametrize("name", ["ols", "ols of 5", "ols through 0"])
def test_bootstrap_of_responses(name, scheme):
    for n in (9, 64, 65, 129, 513, 2048, 2049, LONG + 1):
        case, count = CASES[name], 270 if n == 9 else 18
        [(x, y)] = case.make(n)
        result = bootstrap((x, y), case.statistic, count, scheme=RESPONSES[scheme](n))
        redrawn = responses(scheme, naive.design_matrix(x, name != "ols through 0"), y, count)
        agree(result.bootstrap_distribution.T, [case.twin(x, own) for own in redrawn])


@pytest.mark.parametrize("scheme", RESPONSES)
@pytest.mark.parametrize(("n", "term"), [(30, 0), (30, 2), (2049, 1), (4200, 1)])
def test_coefficient_test(n, term, scheme):
    term = term or int("permuted" in scheme)  # which cannot test an intercept
    [(x, y)], value = regression(2).make(n), 0.25
    design, by = naive.design_matrix(x), clusters(n) if "cluster" in scheme else None
    held = value * design[:, term]
    redrawn = held + responses(scheme, np.delete(design, term, 1), y - held, 18)
    result = rs.coefficient_test(
        (x, y), term, value=value, scheme=RESPONSES[scheme](n), n_resamples=18, rng=KEY
    )
    agree(result.statistic, naive.robust_t(x, y, term, value, by))
    agree(result.null_distribution, [naive.robust_t(x, own, term, value, by) for own in redrawn])


# Permutation tests


def permute(data, statistic, count, **options):
    result = rs.permutation_test(data, statistic, n_resamples=count, rng=KEY, **options)
    assert result.exact == (count == np.inf)
    return result.null_distribution.T


def check_permutation(case, samples, count=None, **options):
    count, sizes = count or enough(samples), sizes_of(samples)
    rows = resamples(sum(sizes), count, size=sizes, replace=False)
    expected = naive.replicates(case.twin, naive.pooled(samples), rows)
    agree(permute(as_data(samples), case.statistic, count, **options), expected)


# The ends of a word of coins and of a window of weights; coins against Fisher-Yates; sparse picks.
TWO_GROUPS = [(6, 7), (32, 32), (33, 32), (64, 64), (65, 64), (5, 35), (5, 36), (36, 5)]
TWO_GROUPS += [(2100, 2000), (5, 4571), (5, 4572), (70000, 5)]
THREE_GROUPS = [(4, 4, 4), (20, 3, 4), (3, 20, 4), (3, 4, 20), (2, 2, 300), (3, 70000, 4)]


@pytest.mark.parametrize("name", COMPARISONS)
def test_permuting_groups(name):
    for sizes in TWO_GROUPS if CASES[name].samples == 2 else THREE_GROUPS:
        count = 3 if sum(sizes) > 4200 else None
        check_permutation(CASES[name], CASES[name].make(*sizes), count)


@pytest.mark.parametrize("name", COMPARISONS)
def test_permuting_groups_exactly(name):
    case = CASES[name]
    for sizes in [(4, 4), (4, 6), (6, 4)] if case.samples == 2 else [(2, 3, 2)]:
        samples = case.make(*sizes)
        expected = naive.replicates(case.twin, naive.pooled(samples), naive.deals(sizes))
        agree_in_any_order(permute(as_data(samples), case.statistic, np.inf), expected)


@pytest.mark.parametrize("scheme", ["bootknife", "clusters", "clusters within strata"])
@pytest.mark.parametrize("name", COMPARISONS)
def test_permuting_under_a_scheme(name, scheme):
    case = CASES[name]
    for sizes in [(20, 23, 17), (200, 12, 30)]:
        samples = case.make(*sizes[: case.samples])
        own, sizes = SCHEMES[scheme](sizes_of(samples)), sizes_of(samples)
        rows = resamples(sum(sizes), 40, size=sizes, replace=False, scheme=own)
        expected = naive.replicates(case.twin, naive.pooled(samples), rows)
        agree(permute(as_data(samples), case.statistic, 40, scheme=own), expected)


@pytest.mark.parametrize("name", ["mean_difference", "welch_t", "difference of medians", "anova_f"])
@pytest.mark.parametrize("scheme", ["strata", "clusters", "both"])
def test_permuting_exactly_under_a_scheme(name, scheme):
    case = CASES[name]
    sizes = (6, 5, 3)[: case.samples]
    layers = np.array([0, 1, 1, 0, 0, 2, 1, 1, 0, 1, 1, 0, 0, 0])[: sum(sizes)]
    units = np.array([0, 1, 1, 2, 0, 3, 4, 4, 5, 6, 6, 7, 7, 7])[: sum(sizes)]
    samples, split = case.make(*sizes), partial(np.split, indices_or_sections=np.cumsum(sizes)[:-1])
    own = rs.Clusters(tuple(split(units)), tuple(split(layers)) if scheme == "both" else None)
    if scheme == "strata":
        own, units = rs.Strata(tuple(split(layers))), np.arange(sum(sizes))
    groups = np.repeat(range(len(sizes)), sizes)
    deals = naive.deals_of_units(groups, layers * (scheme != "clusters"), units)
    expected = naive.replicates(case.twin, naive.pooled(samples), deals)
    agree_in_any_order(permute(as_data(samples), case.statistic, np.inf, scheme=own), expected)


def flipped(case, samples, signs):
    """Flip the signs of one column, or swap two."""
    columns = [column for sample in samples for column in sample]
    if len(columns) == 1:
        return np.array([case.twin(columns[0] * own) for own in signs]).T
    x, y = columns
    swapped = [(np.where(own < 0, y, x), np.where(own < 0, x, y)) for own in signs]
    return np.array([case.twin(*pair) for pair in swapped]).T


FLIPPED = ["mean", "sd", "median", "trimmed mean", "np.sum", "t of differences", "paired_t"]
FLIPPED += ["mean_difference", "welch_t", "difference of medians", "lift of means"]
FLIPPED += ["correlation", "ratio"]


@pytest.mark.parametrize("name", FLIPPED)
def test_flipping(name):
    case = CASES[name]
    for n in (3, 7, 9, 64, 65, 128, 129, 2100):
        samples, count = case.make(*[n] * case.samples), np.inf if n < 9 else 270 if n == 9 else 19
        values = permute(as_data(samples), case.statistic, count, permutation_type="samples")
        if count == np.inf:
            signs = np.array(list(itertools.product((1, -1), repeat=n)))
            agree_in_any_order(values, flipped(case, samples, signs))
        else:
            agree(values, flipped(case, samples, rs.weights(n, count, scheme=rs.Wild(), rng=KEY)))


@pytest.mark.parametrize("name", FLIPPED)
def test_flipping_whole_clusters(name):
    case = CASES[name]
    for n, count in [(9, np.inf), (140, 19)]:
        samples, labels = case.make(*[n] * case.samples), clusters(n)
        options = {"permutation_type": "samples", "scheme": rs.Clusters(labels)}
        values = permute(as_data(samples), case.statistic, count, **options)
        if count == np.inf:
            signs = np.array(list(itertools.product((1, -1), repeat=labels.max() + 1)))[:, labels]
            agree_in_any_order(values, flipped(case, samples, signs))
        else:
            signs = rs.weights(n, count, scheme=rs.Wild(clusters=labels), rng=KEY)
            agree(values, flipped(case, samples, signs))


def test_swapping_among_three_samples():
    x = np.array(as_data(CASES["anova_f"].make(3, 3, 3)))
    swaps = itertools.product(itertools.permutations(range(3)), repeat=3)
    expected = [naive.anova_f(*np.take_along_axis(x, np.transpose(swap), 0)) for swap in swaps]
    agree_in_any_order(permute(tuple(x), rs.anova_f, np.inf, permutation_type="samples"), expected)
    run = partial(permute, as_data(CASES["anova_f"].make(30, 30, 30)), permutation_type="samples")
    agree(run(rs.anova_f, 70), run(naive.anova_f, 70))


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("name", ["correlation", "ols"])
def test_pairings(name, stratified):
    case = CASES[name]
    for n in (5, 12, 128, 129, 2048, 2049):
        [(x, y)], labels = case.make(n), np.arange(n) % 2 * stratified
        scheme, count = rs.Strata(labels) if stratified else None, np.inf if n == 5 else 19
        values = permute((x, y), case.statistic, count, permutation_type="pairings", scheme=scheme)
        if n == 5:
            expected = [case.twin(x, y[order]) for order in naive.orders(labels)]
            agree_in_any_order(values, np.transpose(expected))
        else:
            orders = rs.indices(n, count, replace=False, scheme=scheme, rng=KEY)
            agree(values.T, [case.twin(x, y[order]) for order in orders])


# Samples, simulations and the jackknife


def check_sample(case, samples, sizes, count=None, **options):
    count = count or enough(samples)
    result = rs.sample(
        as_data(samples), case.statistic, each(sizes), n_resamples=count, rng=KEY, **options
    )
    options = {"replace": False} | options
    rows = resamples(each(sizes_of(samples)), count, size=each(sizes), **options)
    agree(result.sampling_distribution, naive.replicates(case.twin, samples, rows))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("scheme", ["rows", "textbook strata"])
@pytest.mark.parametrize("name", CASES)
def test_sample(name, scheme, replace):
    for n, size in [(40, 14), (400, 14), (400, 390)]:
        case, samples = CASES[name], CASES[name].make(n)
        sizes, own = [size + j for j in range(case.samples)], SCHEMES[scheme](sizes_of(samples))
        check_sample(case, samples, sizes, scheme=own, replace=replace)


@pytest.mark.parametrize("name", REDUCERS)
def test_sample_at_each_threshold(name):
    case = CASES[name]
    for n, size in [(96, 12), (97, 12), (96, 84), (97, 85), (96, 95), (96, 96), (66305, 12)]:
        check_sample(case, case.make(n), [size])
    for n, size in [(96, 12), (97, 12), (12, 96), (12, 97), (12, 5000)]:
        check_sample(case, case.make(n), [size], replace=True)
    for size in (LONG // 4, LONG // 4 + 1):
        check_sample(case, case.make(LONG + 4), [size], replace=True)


def data_sets(parents, sizes, count):
    """Find the simulated data, as (replicates x all their columns end to end)."""
    result = rs.simulate(parents, lambda *c: np.concatenate(c), sizes, n_resamples=count, rng=KEY)
    return result.sampling_distribution.T


def two_columns(rng, size):
    x = rng.normal(size=size)
    return x + 5, x + rng.gamma(9, size=size)


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].predictors])
def test_simulate(name):
    case, families = CASES[name], [stats.lognorm(0.5), stats.uniform(1, 2), stats.gamma(3)]
    parents = each(families[: case.samples] if case.columns == 1 else [two_columns] * case.samples)
    for n in (3, 30, 1025):
        sizes, count = [n + j for j in range(case.samples)], 270 if n == 3 else 5
        edges = np.repeat(sizes, case.columns).cumsum()[:-1]
        expected = [case.twin(*np.split(d, edges)) for d in data_sets(parents, each(sizes), count)]
        result = rs.simulate(parents, case.statistic, each(sizes), n_resamples=count, rng=KEY)
        agree(result.sampling_distribution.T, expected)


def check_jackknife(case, samples, scheme, **options):
    sizes = sizes_of(samples)
    units = [np.arange(n) + 10**6 * j for j, n in enumerate(sizes)]
    if "clusters" in scheme:
        units = [clusters(n, j * (scheme != "shared clusters")) for j, n in enumerate(sizes)]
    result = rs.jackknife(
        as_data(samples), case.statistic, scheme=SCHEMES[scheme](sizes), **options
    )
    expected = naive.replicates(case.twin, samples, naive.leave_outs(units))
    (agree if scheme == "rows" else agree_in_any_order)(result.values, expected)


@pytest.mark.parametrize("scheme", [name for name in SCHEMES if "blocks" not in name])
@pytest.mark.parametrize("name", CASES)
def test_jackknife(name, scheme):
    for n in (20, 21):
        check_jackknife(CASES[name], CASES[name].make(n), scheme)


@pytest.mark.parametrize("name", REDUCERS)
def test_jackknife_of_few_rows_and_of_many(name):
    for n in (3, 4, 8, 600):
        if n > CASES[name].predictors + 2:
            check_jackknife(CASES[name], CASES[name].make(n), "rows")


# Many variables


@pytest.mark.parametrize("variables", [1, 2, 3, 4, 5, 8, 9, 130])
@pytest.mark.parametrize(
    "name",
    ["mean", "sd", "median", "paired_t", "correlation", "welch_t", "anova_f", "lift of means"],
)
def test_each_variable_gets_what_it_would_alone(name, variables):
    case, rng, n = CASES[name], np.random.default_rng(variables), 21
    data = tuple(rng.gamma(3, size=(case.samples * case.columns, variables, n)))
    schemes = [SCHEMES[scheme]((n,) * case.samples) for scheme in SCHEMES]
    size = each([9] * case.samples)
    runs = [
        *(
            lambda *a, s=s, **k: bootstrap(*a, 40, scheme=s, **k).bootstrap_distribution
            for s in schemes
        ),
        lambda *a, **k: rs.sample(*a, size, n_resamples=40, rng=KEY, **k).sampling_distribution,
        lambda *a, **k: rs.jackknife(*a, **k).values,
        partial(permute, count=40, permutation_type="samples"),
    ]
    if len(data) > 1:  # with its default kind of permutation
        runs.append(partial(permute, count=40))
    for run in runs:
        together = run(data, case.statistic, axis=1)
        for v in {0, variables - 1}:
            agree(together[v], run(tuple(column[v] for column in data), case.statistic))


# Users' functions


def order_and_size(x):
    """Depend on the order of the rows, return several values, and then spoil the argument."""
    first, by_place = x[0], 0.0
    for i in range(len(x)):
        by_place += i * x[i]
        x[i] = -1
    return np.array([first * 1.0, by_place, len(x) * 1.0])


def order_of_two(x, y):
    value = 0.0
    for i in range(len(x)):
        value += (i + 1) * x[i]
        x[i] = 0
    for i in range(len(y)):
        value -= (i + 2) * y[i] ** 2
        y[i] = 0
    return value


def of_a_matrix(x, y):
    return x[0, 0] + 2 * x[-1, 1] * y[-1] + x.shape[0] * y[0]


compiled = cache(numba.njit)


@pytest.fixture(params=["plain", "njit"])
def own(request):
    """Give a function as it is, or compiled."""
    return compiled if request.param == "njit" else lambda function: function


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_function_sees_the_rows_of_indices_in_order(own, scheme):
    for case in [
        Case(own(order_and_size), order_and_size),
        Case(own(order_of_two), order_of_two, 2),
    ]:
        for n, count in [(15, 70), (LONG + 1, 2)]:
            samples = case.make(n)
            check_bootstrap(case, samples, SCHEMES[scheme](sizes_of(samples)), count)
            assert_array_equal(samples[0], case.make(n)[0])


def test_a_function_under_the_other_verbs(own):
    one, two = Case(own(order_and_size), order_and_size), Case(own(order_of_two), order_of_two, 2)
    for sizes in [(6, 7), (40, 30), (3, 50), (50, 3)]:
        check_permutation(two, two.make(*sizes))
    for size, replace in itertools.product((3, 20, 39, 40), (False, True)):
        check_sample(one, one.make(40), [size], replace=replace)
    for case, scheme in itertools.product((one, two), ("rows", "bootknife", "clusters")):
        check_jackknife(case, case.make(14), scheme)
    for case in (one, two):
        samples = case.make(*[20] * case.samples)
        values = permute(as_data(samples), case.statistic, 70, permutation_type="samples")
        agree(values, flipped(case, samples, rs.weights(20, 70, scheme=rs.Wild(), rng=KEY)))
    result = rs.simulate(stats.norm(), one.statistic, 9, n_resamples=70, rng=KEY)
    expected = [order_and_size(x.copy()) for x in data_sets(stats.norm(), 9, 70)]
    agree(result.sampling_distribution.T, expected)


def test_a_function_of_pairings_sees_every_order_of_every_sample(own):
    x, y = as_data(Case(None, None, 2).make(3, 3))
    orders = [list(order) for order in itertools.permutations(range(3))]
    expected = [order_of_two(x[a], y[b]) for a in orders for b in orders]
    values = permute((x, y), own(order_of_two), np.inf, permutation_type="pairings")
    agree_in_any_order(values, expected)


@pytest.mark.parametrize("name", ["correlation", "ratio", "paired_t", "welch_t"])
def test_a_function_of_pairings_sees_the_pairs_of_a_built_in(name):
    run = partial(permute, as_data(CASES["correlation"].make(30)), permutation_type="pairings")
    agree(run(CASES[name].twin, 70), run(CASES[name].statistic, 70))


@pytest.mark.parametrize("scheme", ["residuals", "mammen", "webb by cluster"])
def test_a_function_of_redrawn_responses(own, scheme):
    [(x, y)], options = regression(3).make(20), {"scheme": RESPONSES[scheme](20), "paired": True}
    values = bootstrap((x, y), own(of_a_matrix), 70, **options).bootstrap_distribution
    agree(values, [of_a_matrix(x, new) for new in responses(scheme, naive.design_matrix(x), y, 70)])


@pytest.mark.parametrize("scheme", ["rows", "clusters", "moving blocks"])
def test_a_function_of_whole_rows(own, scheme):
    case = Case(own(of_a_matrix), of_a_matrix, columns=2, predictors=3)
    check_bootstrap(case, case.make(20), SCHEMES[scheme]((20,)), paired=True)


@pytest.mark.parametrize("compare", ["Difference", "Lift"])
def test_comparing_a_function(own, compare):
    def twin(x, y):
        first, second = order_and_size(x), order_and_size(y)
        return first - second if compare == "Difference" else first / second - 1

    case = Case(getattr(rs, compare)(own(order_and_size)), twin, 2)
    check_bootstrap(case, case.make(12))
    check_permutation(case, case.make(12))
    check_jackknife(case, case.make(12), "rows")


def test_a_function_of_many_variables(own):
    x = np.random.default_rng(0).normal(size=(2, 4, 11))
    values = bootstrap((x,), own(order_and_size), 30, axis=-1).bootstrap_distribution
    expected = np.apply_along_axis(order_and_size, -1, x[..., rs.indices(11, 30, rng=KEY)])
    agree(values, np.moveaxis(expected, -1, 0))


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_reaches_the_caller(own, workers):
    def picky(x):  # local, so that a worker need not import this file
        if x[0] == x[1]:
            raise ArithmeticError("the first two rows are equal")
        return x[0]

    with pytest.raises(ArithmeticError, match="first two rows"):
        bootstrap(np.arange(500.0), own(picky), 50_000, workers=workers)


@pytest.mark.parametrize("batch", [None, 1, 7])
def test_a_vectorized_function_that_sorts_its_argument(batch):
    def second_smallest(x, axis):
        x.sort(axis=axis)
        return np.take(x, 1, axis)

    case = Case(second_smallest, lambda x: np.sort(x)[1])
    samples = case.make(20)
    for scheme in ("rows", "clusters"):
        check_bootstrap(case, samples, SCHEMES[scheme]((20,)), batch=batch)
        check_jackknife(case, samples, scheme, batch=batch)
    assert_array_equal(samples, case.make(20))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "uint64", "float32"])
def test_a_plain_function_gets_the_dtype_of_the_data(dtype):
    whole = np.dtype(dtype).kind in "iu"
    x = (
        np.iinfo(dtype).max - np.arange(9, dtype=dtype)
        if whole
        else (np.arange(9) / 7).astype(dtype)
    )
    seen = []

    def record(sample):
        seen.append(sample.copy())
        return 0

    bootstrap(x, record, 20)
    assert {sample.dtype for sample in seen} == {x.dtype}
    assert_array_equal(seen[-20:], x[rs.indices(9, 20, rng=KEY)])


def test_a_compiled_function_gets_whole_numbers_exactly():
    x = 2**62 + np.arange(9)
    values = bootstrap(x, numba.njit(lambda sample: sample[0] & 15), 20).bootstrap_distribution
    assert_array_equal(values, rs.indices(9, 20, rng=KEY)[:, 0])


@pytest.mark.parametrize(
    "function",
    [numba.njit(lambda x: np.dot(x, x)), numba.njit("f8(f8[:])")(lambda x: (x * x).sum())],
    ids=["needs floats", "has a signature"],
)
def test_a_compiled_function_of_floats_takes_integers(function):
    x = np.array([3, 1, 4, 1, 5, 9])
    result = rs.bootstrap(x, function, n_resamples=50, rng=KEY)
    assert_array_equal(result.bootstrap_distribution, (x[rs.indices(6, 50, rng=KEY)] ** 2).sum(1))


def test_a_compiled_function_with_an_axis_gets_batches():
    x, last = np.arange(6.0), numba.njit(lambda x, axis: x[..., axis])
    result = rs.bootstrap(x, last, n_resamples=50, rng=KEY)
    assert_array_equal(result.bootstrap_distribution, x[rs.indices(6, 50, rng=KEY)][:, -1])
