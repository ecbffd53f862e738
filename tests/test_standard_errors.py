"""Closed-form standard errors, against numerical derivatives and statsmodels; and users' own."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import restrap as rs

_rng = np.random.default_rng(5)
X, U = _rng.exponential(size=30), _rng.uniform(1, 3, 30)
CLUSTERS = _rng.permutation(np.repeat(np.arange(10), [1, 2, 2, 3, 3, 3, 3, 4, 4, 5]))
OPTIONS = {"method": "studentized", "n_resamples": 99, "confidence_level": 0.8, "rng": 1}


def covariance(w, x, y):
    return w @ ((x - w @ x / w.sum()) * (y - w @ y / w.sum())) / (w.sum() - 1)


OF_WEIGHTS = {
    "mean": (rs.mean, (X,), lambda w, x: w @ x / w.sum()),
    "var": (rs.var, (X,), lambda w, x: covariance(w, x, x)),
    "sd": (rs.sd, (X,), lambda w, x: covariance(w, x, x) ** 0.5),
    "ratio": (rs.ratio, (X, U), lambda w, x, u: (w @ x) / (w @ u)),
    "paired_t": (rs.paired_t, (X,), lambda w, x: w @ x / (w.sum() * covariance(w, x, x)) ** 0.5),
    "correlation": (
        rs.correlation,
        (X, U),
        lambda w, x, u: covariance(w, x, u) / (covariance(w, x, x) * covariance(w, u, u)) ** 0.5,
    ),
}


def linearised(function, data, units, times):
    """Give the value and the error when unit u is drawn ``times[u]`` times, by complex steps."""
    weights = times[units]
    influence = [function(weights + 1e-30j * (units == u), *data).imag * 1e30 for u in set(units)]
    return function(weights, *data), np.repeat(influence, times).std(ddof=1) * times.sum() ** 0.5


def studentized(observed, replicates):
    (estimate, error), (values, errors) = observed, np.moveaxis(np.array(replicates), 1, 0)
    pivots = np.sort((values - estimate) / errors, axis=0)
    return estimate - error * pivots[89], estimate - error * pivots[9]  # the 90th and 10th of 99


@pytest.mark.parametrize("units", [np.arange(30), CLUSTERS], ids=["rows", "clusters"])
@pytest.mark.parametrize("name", OF_WEIGHTS)
def test_the_error_of_a_formula_is_that_of_its_influence(name, units):
    statistic, data, function = OF_WEIGHTS[name]
    scheme = rs.Clusters(units) if units is CLUSTERS else None
    times = rs.weights(30, 99, scheme=scheme, rng=1)[:, np.unique(units, return_index=True)[1]]
    each = [linearised(function, data, units, own) for own in [np.ones_like(times[0]), *times]]
    found = rs.bootstrap(data, statistic, scheme=scheme, **OPTIONS).confidence_interval
    assert_allclose(found, studentized(each[0], each[1:]), rtol=1e-9)


def test_regression_by_cluster_has_the_cluster_robust_error():
    def fitted(times):
        drawn = [np.flatnonzero(c == CLUSTERS) for c in np.repeat(np.arange(10), times)]
        rows, groups = np.concatenate(drawn), np.repeat(np.arange(10), list(map(len, drawn)))
        fit = sm.OLS(X[rows], sm.add_constant(U[rows])).fit(
            cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
        )
        return fit.params, fit.bse

    scheme = rs.Clusters(CLUSTERS)
    times = rs.weights(30, 99, scheme=scheme, rng=1)[:, np.unique(CLUSTERS, return_index=True)[1]]
    found = rs.bootstrap((U, X), rs.ols, scheme=scheme, **OPTIONS).confidence_interval
    assert_allclose(found, studentized(fitted(1), list(map(fitted, times))), rtol=1e-8)


def test_a_users_own_error_is_used_and_makes_the_interval_studentized():
    def error(x):
        return stats.iqr(x) / np.sqrt(x.size)

    options = OPTIONS | {"method": None}
    result = rs.bootstrap(X, rs.median, standard_error=error, **options)
    each = [(np.median(x), error(x)) for x in [X, *X[rs.indices(30, 99, rng=1)]]]
    assert result.method == "studentized"
    assert_allclose(result.confidence_interval, studentized(each[0], each[1:]))
    with pytest.raises(ValueError, match="standard_error"):
        rs.bootstrap(X, rs.median, standard_error=lambda x: x[:2])


@pytest.mark.parametrize("scale", [1.0, 1e-160, 1e160])
@pytest.mark.parametrize("gap", [1.0, 1e-5], ids=["apart", "nearly proportional"])
def test_errors_keep_their_digits_where_products_cancel_or_leave_the_range(scale, gap):
    top, times = 3 * U + gap * X, rs.weights(30, 99, rng=1)

    def ratio_and_error(w):
        ratio = w @ top / (w @ U)
        return ratio, np.repeat(top - ratio * U, w).std(ddof=1) * 30**0.5 / (w @ U)

    observed = ratio_and_error(np.ones(30, int))
    expected = np.array(studentized(observed, list(map(ratio_and_error, times))))
    found = rs.bootstrap((top * scale, U * scale), rs.ratio, **OPTIONS).confidence_interval
    assert_allclose(found - observed[0], expected - observed[0], rtol=1e-7)


def exact_moments(times, weights, x, y):
    """Give the means, and the variances and covariance with their influences, as fractions."""
    w = times * weights
    dx, dy = (own - w @ own / w.sum() for own in (x, y))
    products = np.array([dx * dx, dy * dy, dx * dy])
    moments = products @ w / w.sum()
    return moments, (products - moments[:, None]) * weights / w.sum()


def exact_sd(times, weights, x, y):
    (variance, *_), (moved, *_), n = *exact_moments(times, weights, x, y), int(times.sum())
    size = max(abs(x[times > 0]))  # which keeps the variance within the range of doubles
    value = float(variance / size**2 * n / (n - 1)) ** 0.5 * float(size)
    return value, (moved / variance - Fraction(1, n * (n - 1))) / 2


def exact_correlation(times, weights, x, y):
    (xx, yy, xy), moved = exact_moments(times, weights, x, y)
    value = float(xy * xy / (xx * yy)) ** 0.5 * (1 if xy > 0 else -1)
    return value, moved[2] / xy - moved[0] / xx / 2 - moved[1] / yy / 2


FIVE = np.arange(15) // 3
FAR_APART = {
    "levels": (X[:15] + 1e7 * (FIVE % 2), np.ones(15), FIVE),
    "faint weights": (X[:15] + 1e8 * (FIVE > 0), np.where(FIVE > 0, 1e-20, 1), FIVE),
    "outlier": (X[:15] + 1e100 * (np.arange(15) == 4), np.ones(15), FIVE),
    "outlier by row": (X[:15] + 1e100 * (np.arange(15) == 4), np.ones(15), np.arange(15)),
}


@pytest.mark.parametrize("name", FAR_APART)
@pytest.mark.parametrize("exact", [exact_sd, exact_correlation])
def test_errors_are_right_in_resamples_that_lie_far_from_the_datas_centre(exact, name):
    x, weights, units = FAR_APART[name]
    fractions = [np.array(list(map(Fraction, own))) for own in (weights, x, U[:15])]

    def value_and_error(times):
        value, relative = exact(times.astype(object), *fractions)
        drawn = np.repeat(
            [relative[units == u].sum() for u in set(units)], times[np.diff(units, prepend=-1) > 0]
        )
        variance = ((drawn - drawn.mean()) ** 2).sum() * drawn.size / (drawn.size - 1)
        return value, abs(value) * float(variance) ** 0.5

    scheme = rs.Clusters(units) if units is FIVE else None
    estimate, error = value_and_error(np.ones(15, int))
    values, errors = np.transpose([*map(value_and_error, rs.weights(15, 99, scheme=scheme, rng=1))])
    pivots = np.sort((values - estimate) / errors)
    data, statistic = (x, rs.sd) if exact is exact_sd else ((x, U[:15]), rs.correlation)
    given = weights if name == "faint weights" else None
    result = rs.bootstrap(data, statistic, scheme=scheme, weights=given, **OPTIONS)
    for tail in 1, 3, 10, 30:
        found = result.interval(confidence_level=1 - tail / 50)
        assert_allclose(found, estimate - error * pivots[[-tail, tail - 1]], rtol=1e-8)


def test_the_error_of_two_samples_is_welchs():
    def difference(x, y):
        return x.mean() - y.mean(), np.hypot(stats.sem(x), stats.sem(y))

    rows = zip(*rs.indices((30, 12), 99, rng=1), strict=True)
    expected = studentized(difference(X, U[:12]), [difference(X[i], U[j]) for i, j in rows])
    found = rs.bootstrap((X, U[:12]), rs.mean_difference, **OPTIONS).confidence_interval
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("strata", [2, 4, 10])
def test_strata_of_two_clusters_keep_the_level(strata):
    """Student's t on as many degrees of freedom is exact here. The margin is five errors."""
    cluster = np.arange(4 * strata) // 2
    scheme = rs.Clusters(cluster, strata=cluster // 2)
    options = {"truth": 0, "scheme": scheme, "n_datasets": 3000, "n_resamples": 999, "rng": 1}
    found = rs.coverage(stats.norm(), rs.mean, cluster.size, **options)
    assert found.coverage["studentized"] == pytest.approx(0.95, abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [0, 1e-8, 1e-7])
@pytest.mark.parametrize("scheme", [None, rs.Clusters(CLUSTERS)], ids=["rows", "clusters"])
def test_a_correlation_within_rounding_of_one_has_limits_there(scheme, noise):
    for slope in np.arange(1, 9) / 7:
        data = X, slope * X + 1 + slope * noise * U
        found = rs.bootstrap(data, rs.correlation, scheme=scheme, **OPTIONS).confidence_interval
        assert_allclose(found, 1, rtol=1e-13)


@pytest.mark.parametrize("offset", [0, 1e9 + 0.1])
def test_an_unbounded_interval_says_why(offset):
    rare = np.isin(np.arange(400), [3, 55, 56]) + offset
    with pytest.warns(RuntimeWarning, match="no limit"):
        result = rs.bootstrap(rare, rs.mean, scheme=rs.Clusters(np.arange(400) // 10), rng=1)
    assert result.confidence_interval.high == np.inf


def test_the_jackknife_holds_a_lone_unit_fixed_only_when_told_to():
    strata = np.r_[np.arange(29) % 2, 9]
    for scheme in rs.Strata(strata), rs.Clusters(np.arange(30), strata):
        with pytest.raises(ValueError, match="in stratum 9"):
            rs.jackknife(X, np.sum, scheme=scheme)
    with pytest.raises(ValueError, match="only one cluster"):
        rs.jackknife(X, rs.mean_difference, by=CLUSTERS == 9, scheme=rs.Clusters(CLUSTERS))
    result = rs.jackknife(X, np.sum, scheme=rs.Strata(strata, singletons="fixed"))
    variance = sum(X[strata == s].var(ddof=1) * (strata == s).sum() for s in range(2))
    assert result.standard_error == pytest.approx(variance**0.5, rel=0.1)


@pytest.mark.parametrize("gap", [1e4, 1e7, 1e10])
@pytest.mark.parametrize("size", [1, 2], ids=["rows", "clusters"])
def test_the_levels_of_strata_cost_the_error_no_digits(size, gap):
    strata = np.arange(30) // 10
    scheme = rs.Clusters(np.arange(30) // size, strata=strata) if size > 1 else rs.Strata(strata)
    near, far = (
        rs.bootstrap(X + step * strata, rs.mean, scheme=scheme, **OPTIONS).confidence_interval
        for step in (0, gap)
    )
    assert_allclose(np.subtract(far, gap), near, rtol=0, atol=gap * 1e-14)


@pytest.mark.parametrize("gap", [1e7, 1e10])
@pytest.mark.parametrize("size", [1, 2], ids=["rows", "clusters"])
def test_levels_that_a_regression_leaves_out_cost_its_errors_no_digits(size, gap):
    strata = np.arange(30) // 10
    scheme = rs.Clusters(np.arange(30) // size, strata=strata) if size > 1 else rs.Strata(strata)
    near, far = (
        rs.bootstrap((strata == 1, X + step * (strata - 1)), rs.ols, scheme=scheme, **OPTIONS)
        for step in (0, gap)
    )
    assert_allclose(far.confidence_interval, near.confidence_interval, rtol=0, atol=gap * 1e-14)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    "slope",
    [
        lambda x, y: np.polyfit(x, y, 1)[0],
        lambda x, y: ((x - x.mean()) * (y - y.mean())).mean() / x.var(),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_line_through_two_points_has_no_error(slope, offset):
    """A third of the resamples of four rows hold two points, and their slopes lie on both sides."""
    for seed in range(10):
        data = np.random.default_rng(seed).normal(offset, 1, (2, 4))
        with pytest.warns(RuntimeWarning, match="no limit"):
            found = rs.bootstrap(tuple(data), slope, paired=True, method="studentized", rng=1)
        assert found.confidence_interval == (-np.inf, np.inf)
