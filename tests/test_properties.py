"""Every verb against the twin in exact fractions, on awkward shapes, dtypes, strides and sizes."""

from functools import partial

import naive
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs

# These runs are too short for an interval, and small samples have undefined replicates.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
COUNT = 5  # fewer than the arrangements of any test here, so that none is exact
seeds = st.integers(0, 2**128 - 1)
exponents = st.integers(-150, 146)

LAYOUTS = [
    lambda x: x,
    lambda x: np.repeat(x, 3)[::3],
    lambda x: x[::-1].copy()[::-1],
    lambda x: x.astype(x.dtype.newbyteorder()),
    lambda x: np.frombuffer(b" " + x.tobytes(), x.dtype, offset=1),  # unaligned and read-only
    lambda x: x.tolist(),
]


@st.composite
def columns(draw, n):
    """Draw a column as a user might hold it."""

    def some(elements):
        return np.array(draw(st.lists(elements, min_size=n, max_size=n)))

    kind = draw(st.sampled_from(["scaled", "offset", "mixed", "whole", "narrow", "bool"]))
    if kind == "scaled":
        x = some(st.integers(-999, 999)) * 10.0 ** draw(exponents)
    elif kind == "offset":
        x = (some(st.integers(-9, 9)) * 0.1 + 10.0 ** draw(st.integers(0, 12))) * draw(
            st.sampled_from([1, -1e-100, 1e100])
        )
    elif kind == "mixed":
        x = some(st.integers(-999, 999)) * 10.0 ** some(exponents)
    elif kind == "whole":
        limits = np.iinfo(draw(st.sampled_from(["int8", "uint8", "int16", "uint32", "int64"])))
        x = some(st.integers(max(limits.min, -(2**53)), min(limits.max, 2**53))).astype(
            limits.dtype
        )
    elif kind == "narrow":
        x = (some(st.integers(-999, 999)) / 7).astype(draw(st.sampled_from(["f2", "f4"])))
    else:
        x = some(st.booleans())
    return draw(st.sampled_from(LAYOUTS))(x)


@st.composite
def schemes(draw, n):
    labels = np.array(draw(st.permutations(range(n)))) % draw(st.integers(2, n))
    return draw(
        st.sampled_from(
            [
                None,
                rs.Strata(labels % (n - 1), singletons="fixed"),
                rs.Clusters(labels),
                *(rs.Blocks(labels.max(), kind) for kind in ("circular", "moving", "stationary")),
            ]
        )
    )


def largest(*columns):
    return max(abs(column).max() for column in columns)


def nothing(*columns):
    return 0


def one(*columns):
    return 1


# With each statistic, the size of what it adds up: its error is small beside that or its value.
of_one_sample = st.sampled_from(
    [
        (rs.mean, naive.mean, largest),
        (np.sum, naive.total, largest),
        (rs.var, naive.var, nothing),
        (rs.sd, naive.sd, nothing),
        (rs.median, naive.median, lambda x: naive.median(abs(x)) + abs(np.sort(x)[len(x) // 2])),
        (rs.Quantile(0.9), partial(naive.quantile, q=0.9), largest),
        (rs.TrimmedMean(0.2), partial(naive.trimmed_mean, proportion=0.2), largest),
        (rs.paired_t, naive.paired_t, one),
    ]
)
of_two_samples = st.sampled_from(
    [
        (rs.mean_difference, naive.mean_difference, largest),
        (rs.welch_t, naive.welch_t, one),
        (rs.anova_f, naive.anova_f, one),
        (rs.Difference(rs.median), naive.difference(naive.median), largest),
        (rs.Difference(rs.sd), naive.difference(naive.sd), largest),
    ]
)


def check(values, case, samples, resamples):
    _, twin, scale = case
    samples, resamples = [tuple(map(naive.exact, sample)) for sample in samples], list(resamples)
    truth = naive.replicates(twin, samples, resamples)
    allowed = 1e-10 * (abs(truth) + naive.replicates(scale, samples, resamples)) + 1e-320
    finite = np.isfinite(truth)
    assert_array_equal(values[~finite], truth[~finite])
    assert (abs(values - truth) <= allowed)[finite].all(), (values, truth)


def has_value(case, *columns):
    return not np.isnan(naive.rounded(case[1](*map(naive.exact, columns))))


def bootstrap(data, statistic, **options):
    result = rs.bootstrap(data, statistic, n_resamples=COUNT, method="percentile", **options)
    return result.bootstrap_distribution


def permute(data, statistic, **options):
    return rs.permutation_test(data, statistic, n_resamples=COUNT, **options).null_distribution


@given(st.data(), st.integers(2, 20), of_one_sample, seeds)
def test_bootstrap(data, n, case, seed):
    x, scheme = data.draw(columns(n)), data.draw(schemes(n))
    assume(has_value(case, x))
    before, rows = np.array(x), rs.indices(n, COUNT, scheme=scheme, rng=seed)
    check(bootstrap((x,), case[0], scheme=scheme, rng=seed), case, [(x,)], ([r] for r in rows))
    assert_array_equal(x, before)


@given(st.data(), st.integers(2, 9), st.integers(2, 20), of_two_samples, seeds)
def test_two_samples(data, m, n, case, seed):
    x, y = data.draw(columns(m)), data.draw(columns(n))
    assume(has_value(case, x, y))
    rows = zip(*rs.indices((m, n), COUNT, rng=seed), strict=True)
    check(bootstrap((x, y), case[0], rng=seed), case, [(x,), (y,)], rows)
    groups = zip(*rs.indices(m + n, COUNT, size=(m, n), replace=False, rng=seed), strict=True)
    pool = naive.pooled([(naive.exact(x),), (naive.exact(y),)])
    check(permute((x, y), case[0], rng=seed), case, pool, groups)


@given(st.data(), st.integers(3, 20), of_one_sample, seeds)
def test_sign_flips(data, n, case, seed):
    x = data.draw(columns(n))
    assume(has_value(case, x))
    rows = np.arange(n) + n * (rs.weights(n, COUNT, scheme=rs.Wild(), rng=seed) < 0)
    values = permute((x,), case[0], permutation_type="samples", rng=seed)
    check(values, case, [(np.r_[naive.exact(x), -naive.exact(x)],)], rows[:, None])


@given(st.data(), st.integers(3, 20), seeds)
def test_correlation(data, n, seed):
    case, x, y = (rs.correlation, naive.correlation, one), *data.draw(st.tuples(*[columns(n)] * 2))
    assume(has_value(case, x, y))
    scheme = data.draw(schemes(n))
    rows = ([r] for r in rs.indices(n, COUNT, scheme=scheme, rng=seed))
    check(bootstrap((x, y), rs.correlation, scheme=scheme, rng=seed), case, [(x, y)], rows)
    rows = ([np.arange(n), order] for order in rs.indices(n, COUNT, replace=False, rng=seed))
    check(permute((x, y), rs.correlation, rng=seed), case, [(x,), (y,)], rows)


@given(st.data(), st.integers(2, 30), of_one_sample, st.booleans(), seeds)
def test_sample(data, n, case, replace, seed):
    x, size = data.draw(columns(n)), data.draw(st.integers(2, 40 if replace else n))
    assume(has_value(case, x))
    result = rs.sample((x,), case[0], size, replace=replace, n_resamples=COUNT, rng=seed)
    rows = rs.indices(n, COUNT, size=size, replace=replace, rng=seed)
    check(result.sampling_distribution, case, [(x,)], rows[:, None])


@given(st.data(), st.integers(3, 12), of_one_sample)
def test_jackknife(data, n, case):
    x = data.draw(columns(n))
    assume(has_value(case, x))
    check(rs.jackknife((x,), case[0]).values, case, [(x,)], naive.leave_outs([np.arange(n)]))


@given(st.integers(2, 20), of_one_sample, st.integers(-9, 9), exponents, seeds)
def test_simulate(size, case, shift, exponent, seed):
    parent = stats.norm(shift * 10.0**exponent, 10.0**exponent)
    run = partial(rs.simulate, parent, size=size, n_resamples=COUNT, rng=seed)
    drawn = run(lambda x: x).sampling_distribution.T
    rows = np.arange(drawn.size).reshape(COUNT, 1, size)
    check(run(case[0]).sampling_distribution, case, [(drawn.ravel(),)], rows)


@given(st.data(), st.integers(1, 3), st.booleans(), st.sampled_from("CF"), seeds)
def test_regression_in_any_units(data, predictors, intercept, order, seed):
    n = data.draw(st.integers(predictors + 2, 16))
    table = np.random.default_rng(seed).integers(-5, 6, (n, predictors + 1)) * 1.0
    twin = partial(naive.ols, intercept=intercept)
    assume(twin(naive.exact(table[:, :-1]), naive.exact(table[:, -1])).dtype == object)
    units = 2.0 ** np.array([data.draw(st.integers(-490, 490)) for _ in table.T])
    x, y = np.array(table[:, :-1] * units[:-1], order=order), (table * units)[:, -1]
    scheme = data.draw(schemes(n))
    values = bootstrap((x, y), rs.OLS(intercept=intercept), scheme=scheme, rng=seed)
    rows = ([r] for r in rs.indices(n, COUNT, scheme=scheme, rng=seed))
    truth = naive.replicates(twin, [(naive.exact(table[:, :-1]), naive.exact(table[:, -1]))], rows)
    per_term = np.r_[1, units[:-1]][1 - intercept :] / units[-1]
    assert_allclose(values * per_term[:, None], truth, rtol=1e-9, atol=1e-9)


@given(st.lists(st.integers(2, 4), min_size=2, max_size=4), st.data(), of_one_sample, seeds)
def test_any_axis_of_any_shape(shape, data, case, seed):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape).transpose(data.draw(st.permutations(range(len(shape)))))
    values = bootstrap((x,), case[0], axis=axis, rng=seed)
    slices, rows = np.moveaxis(x, axis, -1), rs.indices(x.shape[axis], COUNT, rng=seed)
    assert values.shape == (*slices.shape[:-1], COUNT)
    for place in [(0,) * (x.ndim - 1), tuple(rng.integers(slices.shape[:-1]))]:
        check(values[place], case, [(slices[place],)], rows[:, None])
