"""Estimates and replicates on hard data, against the same resamples in exact fractions."""

import itertools
from functools import partial

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import restrap as rs

# These runs are too short for an interval, and some have undefined replicates.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
KEY = rs.key(30)


def bootstrap(data, statistic, count, **options):
    return rs.bootstrap(data, statistic, n_resamples=count, method="percentile", rng=KEY, **options)


def exactly(twin, columns, resamples):
    return naive.replicates(twin, [tuple(map(naive.exact, columns))], ([r] for r in resamples))


def by_qr(x, y):
    q, r = np.linalg.qr(naive.design_matrix(x))
    return linalg.solve_triangular(r, q.T @ y)


def digits(values, truth):
    """Count the correct digits of each replicate's worst coefficient."""
    return -np.log10(np.maximum(abs(values / truth - 1).max(axis=0), 1e-16))


def assert_as_good_as_qr(values, x, y, resamples):
    """Allow half a digit less than Householder QR typically, and one less in the worst case."""
    truth = exactly(naive.ols, (x, y), resamples)
    assert_array_equal(np.isnan(values), np.isnan(truth))
    defined = np.flatnonzero(~np.isnan(truth[0]))
    peer = np.transpose([by_qr(x[resamples[r]], y[resamples[r]]) for r in defined])
    ours, theirs = digits(values[:, defined], truth[:, defined]), digits(peer, truth[:, defined])
    assert np.median(ours) > np.median(theirs) - 0.5
    assert ours.min() > theirs.min() - 1


CERTIFIED = {  # by NIST's Statistical Reference Datasets
    "Longley": [
        -3482258.63459582,
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
    ],
    "Pontius": [6.73565789473684e-4, 7.32059160401003e-7, -3.16081871345029e-15],
}


@pytest.fixture(params=["Longley", "Pontius", "polynomial"])
def problem(request, shared_data):
    if request.param == "polynomial":  # of degree 10, with a condition number near 1e10
        x = np.linspace(1, 3.4, 40)
        return np.vander(x, 11, increasing=True)[:, 1:], np.sin(4 * x) + np.cos(400 * x) / 100
    return nist(shared_data, request.param)


def nist(shared_data, name):
    frame = shared_data(name).astype(float)
    x = frame.drop(columns="y").to_numpy()
    return np.hstack([x, x**2]) if name == "Pontius" else x, frame["y"].to_numpy()


@pytest.mark.parametrize("name", CERTIFIED)
def test_certified_coefficients(shared_data, name):
    assert_allclose(rs.ols(*nist(shared_data, name)), CERTIFIED[name], rtol=1e-11)


def test_bootstrap_of_an_ill_conditioned_regression(problem):
    x, y = problem
    count = 60 if x.shape[1] < 10 else 8
    result = bootstrap(problem, rs.ols, count)
    assert_as_good_as_qr(result.estimate[:, None], x, y, [np.arange(len(y))])
    assert_as_good_as_qr(result.bootstrap_distribution, x, y, rs.indices(len(y), count, rng=KEY))


def test_jackknife_of_an_ill_conditioned_regression(problem):
    x, y = problem
    kept = [rows for (rows,) in naive.leave_outs([np.arange(len(y))])]
    assert_as_good_as_qr(rs.jackknife(problem, rs.ols).values[:, ::5], x, y, kept[::5])


@pytest.mark.parametrize("name", CERTIFIED)
def test_responses_of_an_ill_conditioned_regression(shared_data, name):
    x, y = nist(shared_data, name)
    scheme, (design, response) = rs.Wild(clusters=np.arange(len(y))), map(naive.exact, (x, y))
    fitted = naive.design_matrix(design) @ naive.ols(design, response)
    signs = naive.exact(rs.weights(len(y), 10, scheme=scheme, rng=KEY))
    truth = [naive.ols(design, fitted + (response - fitted) * own) for own in signs]
    values = bootstrap((x, y), rs.ols, 10, scheme=scheme).bootstrap_distribution
    assert_allclose(values.T, np.array(truth, float), rtol=1e-10)


def test_numacc3(shared_data):
    y = shared_data("NumAcc3")["y"].to_numpy()
    assert_allclose([rs.mean(y), rs.sd(y)], [1000000.2, 0.1], rtol=1e-9)
    rows = [np.arange(len(y)), *rs.indices(len(y), 8, rng=KEY)]
    for statistic, twin, rtol in [(rs.mean, naive.mean, 3e-16), (rs.sd, naive.sd, 1e-14)]:
        result = bootstrap(y, statistic, 8)
        values = [result.estimate, *result.bootstrap_distribution]
        assert_allclose(values, exactly(twin, [y], rows), rtol=rtol)


def test_the_variance_of_close_values_far_from_zero():
    x, rows = 1e9 + np.arange(3), rs.indices(3, 300, rng=KEY)
    values = bootstrap(x, rs.var, 300).bootstrap_distribution
    assert_allclose(values, exactly(naive.var, [x], rows), rtol=3e-16)


@pytest.mark.parametrize("x", [[0.1, 0.7, 0.3], [1e9 + 0.1, 1e9 + 0.2, 3.3], [1e-200, 1.1, 1e200]])
def test_equal_rows_have_no_spread_at_all(x):
    rows = rs.indices(3, 300, rng=KEY)
    values = bootstrap(x, rs.sd, 300).bootstrap_distribution
    assert_array_equal(values == 0, np.ptp(rows, axis=1) == 0)


@pytest.mark.parametrize("n", [2, 13, 256, 1001])
@pytest.mark.parametrize("name", ["sd", "median"])
def test_neighbouring_variables_may_differ_in_scale_and_offset(name, n):
    """Short variables are computed sixteen at a time, and must not feel each other."""
    x = noise(n)
    kinds = [x * 2.0**power for power in (-1000, -520, -60, 0, 60, 520, 950)]
    kinds += [x + 1e15, 1e-200 * (-1.0) ** np.arange(n), 0 * x, 0 * x + 0.1, 0 * x + 1e-300]
    statistic, table = getattr(rs, name), np.transpose(2 * kinds)
    values = bootstrap((table,), statistic, 1).estimate
    for own, value in zip(kinds, values, strict=False):
        unit = 2.0 ** np.frexp(abs(own).max())[1]
        assert value == statistic(own)
        assert_allclose(value / unit, float(getattr(naive, name)(naive.exact(own / unit))), 4e-16)


def noise(n, seed=0):
    return np.random.default_rng(seed).gamma(3, size=n)


def with_outliers(x, *outliers):
    x = x.copy()
    x[3 : 3 + len(outliers)] = outliers
    return x


N = 14
HARD = {
    "an offset": lambda x: x + 1e12,
    "an outlier": lambda x: with_outliers(x, 1e18),
    "a modest outlier": lambda x: with_outliers(x, 1e5),
    "outliers of two sizes": lambda x: with_outliers(x, 1e100, 1e30),
    "an outlier over lesser ones": lambda x: with_outliers(x, 1e18, 9e14, 9e14),
    "an outlier far over lesser ones": lambda x: with_outliers(x, 1e100, 5e86, 5e86),
    "an offset and a zero": lambda x: with_outliers(x + 1e9, 0),
    "mostly huge": lambda x: np.where(np.arange(len(x)) % 5 < 3, x * 1e15, x),
    "tiny": lambda x: x * 1e-150,
    "huge": lambda x: x * 1e150,
}
OF_ONE_SAMPLE = {
    "mean": (rs.mean, naive.mean, 1),
    "sum": (np.sum, naive.total, 1),
    "var": (rs.var, naive.var, 1),
    "median": (rs.median, naive.median, 1),
    "trimmed mean": (rs.TrimmedMean(0.1), partial(naive.trimmed_mean, proportion=0.1), 1),
    "t": (rs.paired_t, naive.paired_t, 1),
    "ratio": (rs.ratio, naive.ratio, 2),
    "correlation": (rs.correlation, naive.correlation, 2),
}
SCHEMES = [
    None,
    rs.Strata(np.arange(N) % 2),
    rs.Clusters(np.arange(N) // 2),
    rs.Blocks(3),
    rs.Blocks(3, "stationary"),
]


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("name", OF_ONE_SAMPLE)
def test_rows_that_are_not_drawn_cost_no_digits(name, kind):
    statistic, twin, width = OF_ONE_SAMPLE[name]
    data = (HARD[kind](noise(N)), noise(N, 1))[:width]

    def check(values, resamples):
        atol = 1e-12 * (name == "correlation")
        assert_allclose(values, exactly(twin, data, resamples), rtol=1e-11, atol=atol)

    for scheme in SCHEMES:
        values = bootstrap(data, statistic, 12, scheme=scheme).bootstrap_distribution
        check(values, rs.indices(N, 12, scheme=scheme, rng=KEY))
    for size in (2, 6, 11, 13):
        values = rs.sample(data, statistic, size, n_resamples=20, rng=KEY).sampling_distribution
        check(values, rs.indices(N, 20, size=size, replace=False, rng=KEY))
    check(rs.jackknife(data, statistic).values, [r for (r,) in naive.leave_outs([np.arange(N)])])


OF_TWO_SAMPLES = {
    "mean_difference": (rs.mean_difference, naive.mean_difference),
    "welch_t": (rs.welch_t, naive.welch_t),
    "anova_f": (rs.anova_f, naive.anova_f),
    "lift of means": (rs.Lift(rs.mean), naive.lift(naive.mean)),
    "lift of SDs": (rs.Lift(rs.sd), naive.lift(naive.sd)),
}


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("name", OF_TWO_SAMPLES)
def test_a_group_loses_no_digits_to_the_other(name, kind):
    statistic, twin = OF_TWO_SAMPLES[name]
    check = partial(assert_allclose, rtol=1e-10, atol=1e-14 * ("lift" in name))
    if (name, kind) == ("mean_difference", "an offset and a zero"):  # no centre suits every row
        check = partial(check, atol=8 * np.spacing(1e9))
    for m, n in [(7, 7), (2, 20), (2, 5)]:
        x = HARD[kind](noise(m + n))
        data, pool = (x[:m], x[m:]), [(naive.exact(x),)] * 2
        result = rs.permutation_test(data, statistic, n_resamples=25, rng=KEY)
        if result.exact:
            truth = naive.replicates(twin, pool, naive.deals((m, n)))
            check(np.sort(result.null_distribution), np.sort(truth))
        else:
            groups = rs.indices(m + n, 25, size=(m, n), replace=False, rng=KEY)
            check(result.null_distribution, naive.replicates(twin, pool, zip(*groups, strict=True)))
        first, second = rs.indices((m, n), 12, rng=KEY)
        truth = naive.replicates(twin, pool, zip(first, second + m, strict=True))
        check(bootstrap(data, statistic, 12).bootstrap_distribution, truth)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("name", OF_TWO_SAMPLES)
def test_swapping_pairs_loses_no_digits(name, kind):
    (statistic, twin), x = OF_TWO_SAMPLES[name], HARD[kind](noise(16))
    result = rs.permutation_test(
        (x[:8], x[8:]), statistic, permutation_type="samples", n_resamples=25, rng=KEY
    )
    first = np.arange(8) + 8 * (rs.weights(8, 25, scheme=rs.Wild(), rng=KEY) < 0)
    truth = naive.replicates(twin, [(naive.exact(x),)] * 2, ((r, r ^ 8) for r in first))
    assert_allclose(result.null_distribution, truth, rtol=1e-10, atol=1e-14 * ("lift" in name))


@pytest.mark.parametrize("offset", [1e3, 1e6, -1e6, 1e12])
@pytest.mark.parametrize("name", ["var", "t"])
def test_flipping_every_sign_loses_no_digits(name, offset):
    (statistic, twin, _), x = OF_ONE_SAMPLE[name], noise(5) + offset
    values = rs.permutation_test(x, statistic, permutation_type="samples").null_distribution
    rows = np.arange(5) + np.array(list(itertools.product((0, 5), repeat=5)))
    assert_allclose(np.sort(values), np.sort(exactly(twin, [np.r_[x, -x]], rows)), rtol=1e-11)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("column", ["predictor", "response"])
def test_a_regression_loses_no_digits_to_rows_that_are_not_drawn(column, kind):
    x, y = noise(N), noise(N, 1)
    data = (HARD[kind](x), y) if column == "predictor" else (x, HARD[kind](y))

    def check(values, resamples):
        assert_allclose(values, exactly(naive.ols, data, resamples), rtol=1e-9)

    for scheme in SCHEMES:
        values = bootstrap(data, rs.ols, 12, scheme=scheme).bootstrap_distribution
        check(values, rs.indices(N, 12, scheme=scheme, rng=KEY))
    values = rs.sample(data, rs.ols, 11, n_resamples=20, rng=KEY).sampling_distribution
    check(values, rs.indices(N, 20, size=11, replace=False, rng=KEY))
    check(rs.jackknife(data, rs.ols).values, [r for (r,) in naive.leave_outs([np.arange(N)])])


def test_a_long_sum_keeps_its_digits():
    x = 0.1 + noise(300_000) * 1e-3
    truth = [naive.mean(x[rows]) for rows in rs.indices(len(x), 3, rng=KEY)]
    assert_allclose(bootstrap(x, rs.mean, 3).bootstrap_distribution, truth, rtol=1e-14)


@pytest.mark.parametrize(
    "x",
    [
        [0, 0, 0, 1],
        [0.1, 0.1, 0.1, 0.7],
        [1e9 + 0.1, 1e9 + 0.1, 1e9 + 0.3, 1e9 + 0.7],
        [[0.1, 0], [0.7, 0], [0.3, 0], [0.9, 1], [1.3, 0], [0.2, 0]],
        [[0.1, 0.3], [0.7, 1.9], [0.3, 0.2], [0.9, 1.1]],
    ],
    ids=["whole", "decimal", "offset", "a rare dummy", "barely enough rows"],
)
def test_exactly_the_singular_resamples_are_undefined(x):
    x, y = np.array(x, float), noise(len(x))
    with pytest.warns(RuntimeWarning, match="undefined|no value"):
        result = bootstrap((x, y), rs.ols, 300)
    truth = exactly(naive.ols, (x, y), rs.indices(len(y), 300, rng=KEY))
    assert_allclose(result.bootstrap_distribution, truth, rtol=1e-9)
    assert np.all(result.n_undefined == np.isnan(truth).sum(axis=1))


def test_a_nearly_singular_resample_is_solved():
    x, y = np.array([1, 1 + 1e-9, 1 + 3e-9, 1 - 2e-9, 5]), noise(5)
    truth = exactly(naive.ols, (x, y), rs.indices(5, 200, rng=KEY))
    assert_allclose(bootstrap((x, y), rs.ols, 200).bootstrap_distribution, truth, rtol=1e-9)


def test_a_perfect_correlation_stays_within_its_range():
    for sign, x in itertools.product((1, -1), (noise(9), noise(9) + 1e6)):
        values = sign * bootstrap((x, sign * 0.3 * x), rs.correlation, 500).bootstrap_distribution
        assert 1 - 1e-12 < values.min() <= values.max() <= 1


def test_a_t_statistic_of_repeated_zeros_is_undefined():
    x = np.array([0.0, 0.1, 0.7])
    with pytest.warns(RuntimeWarning, match="no value"):
        result = rs.bootstrap(x, rs.paired_t, method="percentile", rng=1)
    only_zeros = (rs.indices(3, 9999, rng=1) == 0).all(axis=1)
    assert np.array_equal(np.isnan(result.bootstrap_distribution), only_zeros)


@pytest.mark.parametrize("n", [3, 7, 49, 1023])
def test_the_mean_of_whole_numbers_is_correctly_rounded(n):
    x = np.random.default_rng(n).integers(-(10**9), 10**9, n)
    x[::2] = np.abs(x[::2]) % 2  # so that no centre is taken out
    found = rs.bootstrap(x, rs.mean, n_resamples=999, method="percentile", rng=1)
    assert np.array_equal(found.bootstrap_distribution, x[rs.indices(n, 999, rng=1)].sum(1) / n)


@pytest.mark.parametrize("variables", [3, 8, 13])
@pytest.mark.parametrize("n", [5, 64, 131])
def test_many_variables_sum_the_subsets_that_one_does(variables, n):
    x = np.random.default_rng(n).integers(-99, 99, (2 * n + 1, variables))
    options = {"n_resamples": 99, "rng": 1}
    together = rs.permutation_test((x[:n], x[n:]), rs.mean_difference, **options)
    alone = [rs.permutation_test((v[:n], v[n:]), rs.mean_difference, **options) for v in x.T]
    found = together.null_distribution.T
    assert np.array_equal(found, [each.null_distribution for each in alone])


SHORT = [rs.mean, rs.sd, rs.median, rs.Quantile([0, 0.3, 1]), rs.TrimmedMean(0.2), rs.paired_t]


@pytest.mark.parametrize("statistic", SHORT, ids=str)
def test_short_samples_give_the_same_bits_side_by_side_as_alone(statistic):
    rng = np.random.default_rng(4)
    for n in [*range(2, 36), 63, 64, 65, 128, 129]:
        x = rng.standard_cauchy((n, 19)) * 10.0 ** rng.integers(-9, 9, (n, 19))
        x[: n // 2, 3] = x[0, 3]
        if not statistic.sums:
            x[0, 5], x[1, 6] = np.inf, -np.inf
        alone = np.transpose([statistic(column) for column in x.T])
        assert statistic(x).tobytes() == alone.tobytes(), n


@pytest.mark.parametrize("counts", [(3, 4), (1, 400), (6, 7)])
def test_constant_resamples_have_no_spread(counts):
    """They are redone, whether they come in runs or far apart."""
    scheme, total = rs.Counts(counts), sum(counts)
    drawn = rs.weights(2, 20_000, scheme=scheme, rng=3)
    expected = 0.6 * np.sqrt(drawn.prod(axis=1) / total / (total - 1))
    result = rs.bootstrap(
        [0.1, 0.7], rs.sd, scheme=scheme, n_resamples=20_000, method="percentile", rng=3
    )
    assert (expected == 0).any()
    np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_column_has_no_correlation_however_it_is_weighted(weighted):
    data, times = ([0.1, 0.7, 0.1, 0.1], [0.3, 0.9, 1.3, 0.2]), [3, 1, 3, 1]
    scheme = None if weighted else rs.Counts(times)
    constant = rs.weights(4, 300, scheme=scheme, rng=3)[:, 1] == 0
    options = {"weights": [0.3, 1.1, 0.7, 1.9]} if weighted else {"scheme": scheme}
    with pytest.warns(RuntimeWarning):
        result = rs.bootstrap(
            data,
            rs.correlation,
            paired=True,
            n_resamples=300,
            method="percentile",
            rng=3,
            **options,
        )
    assert np.isnan(result.bootstrap_distribution[constant]).all()
