"""One table of cases through every way in, which must all give the same answers and warnings."""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import restrap as rs

_rng = np.random.default_rng(3)
TENTHS, NOISE = _rng.integers(0, 9, 12) / 10, _rng.normal(size=12)
LABELS = np.arange(12) // 2


@numba.njit
def midrange(x):
    return (x.max() + x.min()) / 2


@numba.njit
def gap(x, y):
    return x.mean() - y.mean()


INTERVALS = {
    "smooth": ((NOISE,), rs.mean, None, "BCa"),
    "ties": ((TENTHS,), rs.mean, None, "BCa"),
    "ties beside an outlier": ((np.r_[TENTHS, 1e12],), rs.median, None, "BCa"),
    "timestamps": ((TENTHS + 1.7e9,), rs.sd, None, "BCa"),
    "cancellation": ((np.r_[NOISE, 1e9],), rs.var, None, "basic"),
    "constant": ((np.full(12, 0.1),), rs.mean, None, "studentized"),
    "numpy": ((NOISE,), np.std, None, "normal"),
    "some undefined": ((np.r_[np.zeros(10), 1, 2], NOISE), rs.correlation, None, "percentile"),
    "regression": ((TENTHS, NOISE), rs.ols, None, "studentized"),
    "wild": ((TENTHS, NOISE), rs.ols, rs.Wild(), "studentized"),
    "clusters": ((NOISE, TENTHS + 1), rs.ratio, rs.Clusters(LABELS), "studentized"),
    "blocks": ((NOISE,), rs.sd, rs.Blocks(3), "percentile"),
    "inner bootstrap": ((NOISE,), rs.TrimmedMean(0.2), rs.Strata(LABELS % 2), "studentized"),
    "compiled": ((NOISE,), midrange, None, "BCa"),
}
TESTS = {
    "smooth": ((NOISE, NOISE[:9] + 1), rs.welch_t),
    "ties": ((TENTHS, TENTHS[:9]), rs.mean_difference),
    "ties beside an outlier": ((np.r_[TENTHS, 1e12], TENTHS[:9]), rs.mean_difference),
    "timestamps": ((TENTHS + 1.7e9, TENTHS[:9] + 1.7e9), rs.welch_t),
    "constant": ((np.full(12, 0.1), np.full(9, 0.1)), rs.mean_difference),
    "exact": ((TENTHS[:4], TENTHS[4:8]), rs.Difference(rs.median)),
    "proportional": ((TENTHS, 3 * TENTHS), rs.correlation),
    "pairs": ((TENTHS, TENTHS[::-1].copy()), rs.paired_t),
    "three groups": ((TENTHS[:4], TENTHS[4:8], TENTHS[8:]), rs.anova_f),
    "compiled": ((TENTHS, TENTHS[:9]), gap),
}
# The first data set of a study is resampled with this fold of the study's key.
KEY = rs.jit.fold(rs.jit.fold(rs.key(5), -2), 0)


def heard(call):
    """Give an answer, and whether it came with a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return np.ravel(call()).tolist(), bool(caught)


def assert_all_agree(ways):
    (answer, warned), *others = found = [heard(way) for way in ways.values()]
    for name, (other, _) in zip(list(ways)[1:], others, strict=True):
        assert_array_equal(other, answer, err_msg=name)
    assert dict(zip(ways, (w for _, w in found), strict=True)) == dict.fromkeys(ways, warned)


def from_python(call):
    def pooled():
        with ThreadPoolExecutor(2) as pool:
            return call(workers=pool, keep=False)

    return {
        "plain": call,
        "streamed": functools.partial(call, keep=False, workers=2, progress=True),
        "executor": pooled,
    }


@pytest.mark.parametrize("case", INTERVALS)
def test_intervals(case):
    data, statistic, scheme, method = INTERVALS[case]
    count = 199 if case == "inner bootstrap" else 4999  # more than an executor's run would keep

    def alone(**options):
        options |= {"scheme": scheme, "method": method, "n_resamples": count, "rng": KEY}
        return rs.bootstrap(data, statistic, **options).confidence_interval

    def in_coverage():
        options = {"scheme": scheme, "methods": [method], "n_resamples": count, "keep": True}
        study = rs.coverage(
            lambda rng, size: data, statistic, len(data[0]), truth=0, n_datasets=1, rng=5, **options
        )
        return study.intervals[method]

    def in_jit():
        return rs.jit.interval(data, statistic, count, KEY, 0.95, method, scheme)

    assert_all_agree(from_python(alone) | {"coverage": in_coverage, "jit": in_jit})


@pytest.mark.parametrize("case", TESTS)
def test_pvalues(case):
    data, statistic = TESTS[case]
    test = functools.partial(rs.permutation_test, statistic=statistic, n_resamples=4999)

    def in_power():
        parents = [lambda rng, size, x=x: x for x in data]
        sizes = [len(x) for x in data]
        return rs.power(test, parents, sizes, significance=0.5, n_resamples=1, rng=5).pvalues

    ways = from_python(lambda **options: test(data, rng=KEY, **options).pvalue)
    assert_all_agree(
        ways | {"power": in_power, "jit": lambda: rs.jit.pvalue(data, statistic, 4999, KEY)}
    )


def test_compiled_code_takes_schemes_reductions_and_functions():
    scheme = rs.Clusters(LABELS)

    @numba.njit
    def run(x, key):
        return (
            rs.jit.interval(x, np.mean, 999, key, scheme=scheme),
            rs.jit.interval(x, midrange, 999, key, method="basic"),
        )

    expected = (
        rs.bootstrap(NOISE, np.mean, n_resamples=999, scheme=scheme, rng=KEY),
        rs.bootstrap(NOISE, midrange, n_resamples=999, method="basic", rng=KEY),
    )
    assert run(NOISE, KEY) == tuple(each.confidence_interval for each in expected)
    with pytest.raises(ValueError, match="NaN"):
        run(np.r_[NOISE[1:], np.nan], KEY)
