"""Absorbed effects, weights, GLMs and joint tests, against refits by NumPy and statsmodels."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import restrap as rs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
QUICK = {"method": "percentile", "rng": 1, "n_resamples": 40}


def panel(seed=0, firms=24, years=6, kept=0.8):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    x = rng.normal(size=firm.size) + rng.normal(size=firms)[firm] + year / 3
    z, w = rng.normal(size=firm.size), rng.uniform(0.2, 3, firm.size)
    y = x - z / 2 + 5 * rng.normal(size=firms)[firm] + year**2 + rng.normal(size=firm.size) * abs(x)
    frame = pd.DataFrame(dict(firm=firm, year=year, state=firm % 8, x=x, z=z, y=y, w=w))
    frame["shift"] = rng.integers(3, size=firm.size)
    keep = (rng.random(firm.size) < kept) | (year < 3)
    return frame[keep].sample(frac=1, random_state=seed).reset_index(drop=True)


def dummies(frame, factors):
    columns = [pd.get_dummies(frame[name]).to_numpy(float) for name in factors]
    return np.column_stack([frame.x, frame.z, *(columns or [np.ones(len(frame))])])


def refit(X, y, w):
    """The first two coefficients, or NaN for one that the rows do not determine."""
    X = X * np.sqrt(w)[:, None]
    inverse = np.linalg.pinv(X, 1e-10)
    return np.where(np.diag(inverse @ X) > 1 - 1e-8, inverse @ (y * np.sqrt(w)), np.nan)[:2]


def model_of(factors):
    return rs.OLS("y ~ x + z" + f" | {' + '.join(factors)}" * bool(factors))


def close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


FACTORS = [(), ("firm",), ("firm", "year"), ("year", "shift", "firm", "state")]
ROW_SCHEMES = {
    "rows": lambda frame: None,
    "firms": lambda frame: rs.Clusters(frame.firm),
    "years": lambda frame: rs.Clusters(frame.year),
    "strata": lambda frame: rs.Strata(frame.state),
    "blocks": lambda frame: rs.Blocks(5),
    "poisson": lambda frame: rs.Poisson(),
    "bayesian": lambda frame: rs.Bayesian(frame.state),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("scheme", ROW_SCHEMES)
def test_a_replicate_is_the_refit_of_its_rows_with_dummies(scheme, factors, weighted):
    frame = panel()
    scheme, w = ROW_SCHEMES[scheme](frame), frame.w.to_numpy() ** weighted
    options = {"scheme": scheme, "weights": frame.w if weighted else None}
    result = rs.bootstrap(frame, model_of(factors), **options, **QUICK)
    X, y = dummies(frame, factors), frame.y.to_numpy()
    times = rs.weights(len(frame), 40, scheme=scheme, rng=result.key)
    close(result.estimate[-2:], refit(X, y, w))
    close(result.bootstrap_distribution[-2:].T, [refit(X, y, w * each) for each in times])


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(4, 9), st.sampled_from(["rows", "firms"]))
def test_a_coefficient_is_undefined_only_if_the_resample_does_not_determine_it(seed, firms, scheme):
    frame = panel(seed, firms, 5, 0.5)
    frame["x"] = 1.0 * ((frame.firm == 0) | (frame.firm == 1) & (frame.year >= 2))
    scheme, X = ROW_SCHEMES[scheme](frame), dummies(frame, FACTORS[2])
    result = rs.bootstrap(frame, model_of(FACTORS[2]), scheme=scheme, **QUICK)
    times = rs.weights(len(frame), 40, scheme=scheme, rng=result.key)
    close(result.bootstrap_distribution.T, [refit(X, frame.y, each) for each in times], 1e-7)


def test_two_large_factors_are_absorbed_by_iteration():
    rng = np.random.default_rng(3)
    frame = panel(firms=100, years=5, kept=1)
    frame["worker"] = (frame.firm + rng.integers(6, size=500)) % 90
    X, model = dummies(frame, ["firm", "worker"]), model_of(["firm", "worker"])
    result = rs.bootstrap(frame, model, **QUICK | {"n_resamples": 6})
    times = rs.weights(500, 6, rng=result.key)
    close(result.bootstrap_distribution.T, [refit(X, frame.y, each) for each in times], 1e-8)


def wild_statistics(X, y, w, R, value, signs, clusters):
    """Refit the restricted model's resamples, and give t or F for the data and for each."""
    X, y = X * np.sqrt(w)[:, None], y * np.sqrt(w)
    inverse = np.linalg.pinv(X, 1e-10)
    A, hat = R @ inverse[: R.shape[1]], X @ inverse
    pull = A.T @ np.linalg.inv(A @ A.T)
    residuals = y - hat @ y + pull @ (A @ y - value)
    scale = 1 if clusters is not None else 1 - np.diag(hat - pull @ A)
    found = []
    for response in [y, *(y - residuals + residuals / scale * signs)]:
        scores = A * (response - hat @ response)
        if clusters is None:
            scores = scores / (1 - np.diag(hat))
        else:
            scores = scores @ pd.get_dummies(clusters).to_numpy(float)
        gap = A @ response - value
        wald = gap @ np.linalg.solve(scores @ scores.T, gap) / len(R)
        found.append(wald if len(R) > 1 else np.sign(gap[0]) * np.sqrt(wald))
    return np.array(found)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("clusters", [None, "firm", "state", "year"])
@pytest.mark.parametrize(("term", "R"), [("x - 2 * z", [[1, -2]]), (["x", "z"], [[1, 0], [0, 1]])])
def test_wild_tests_equal_refits_with_dummies(term, R, clusters, factors, weighted):
    frame = panel()
    labels, w = clusters and frame[clusters], frame.w.to_numpy() ** weighted
    scheme, value = rs.Wild("webb", labels), np.array([0.8, -0.3])[: len(R)]
    options = {"scheme": scheme, "weights": frame.w if weighted else None, "n_resamples": 20}
    result = rs.coefficient_test(
        frame, term, value=value, model=model_of(factors), **options, rng=2
    )
    signs = rs.weights(len(frame), 20, scheme=scheme, rng=result.key)
    X, y = dummies(frame, factors), frame.y.to_numpy()
    expected = wild_statistics(X, y, w, np.array(R), value, signs, labels)
    correction = result.statistic / expected[0] if clusters else 1
    close([result.statistic, *result.null_distribution], expected * correction, 1e-8)
    assert result.pvalue == np.mean(abs(expected) >= abs(expected[0]))


@pytest.mark.parametrize("method", ["percentile", "studentized"])
@pytest.mark.parametrize("scheme", [rs.Wild(), rs.Residuals(), None], ids=str)
def test_redrawn_responses_give_what_dummies_give(scheme, method):
    frame = panel()
    options = QUICK | {"scheme": scheme or rs.Wild(clusters=frame.state), "method": method}
    absorbed = rs.bootstrap(frame, model_of(["firm", "year"]), **options)
    written = rs.bootstrap(frame, rs.OLS("y ~ C(firm) + C(year) + x + z"), **options)
    close(absorbed.bootstrap_distribution, written.bootstrap_distribution[-2:])
    close(absorbed.confidence_interval, np.array(written.confidence_interval)[:, -2:])


@pytest.mark.parametrize("clusters", ["state", "year"])
def test_studentized_cluster_intervals_equal_those_of_dummies(clusters):
    frame = panel(kept=1)
    options = {"scheme": rs.Clusters(frame[clusters]), "weights": frame.w, "n_resamples": 99}
    absorbed = rs.bootstrap(frame, model_of(["firm", "year"]), **options, rng=1)
    written = rs.bootstrap(frame, rs.OLS("y ~ C(firm) + C(year) + x + z"), **options, rng=1)
    assert absorbed.method == "studentized"
    close(absorbed.confidence_interval, np.array(written.confidence_interval)[:, -2:], 1e-7)


def outcomes(family, n=150, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n, 3)) * [1, 100, 0.01] + [0, 2000, 0], rng.normal(size=n) / 2
    mean = np.exp(X[:, 0] - 30 * X[:, 2] + offset)
    y = rng.poisson(mean) if family == "poisson" else rng.random(n) < mean / (1 + mean)
    return X, y, offset, rng.uniform(0.2, 3, n)


def glm(family, X, y, **options):
    own = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    return sm.GLM(1.0 * y, np.column_stack([np.ones(len(y)), X]), own, **options)


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_glm_replicates_equal_statsmodels_refits(family, extras):
    X, y, offset, w = outcomes(family)
    data, weights = ((X, y, offset), w) if extras else ((X, y), None)
    result = rs.bootstrap(data, rs.GLM(family=family, offset=extras), weights=weights, **QUICK)
    found = np.column_stack([result.estimate, result.bootstrap_distribution])
    for own, rows in zip(found.T, [slice(None), *rs.indices(150, 40, rng=result.key)], strict=True):
        options = {"offset": offset[rows], "var_weights": w[rows]} if extras else {}
        close(own, glm(family, X[rows], y[rows], **options).fit(tol=1e-12).params, 1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_studentized_glm_interval_uses_cluster_robust_errors(family):
    (X, y, _, _), clusters = outcomes(family), np.arange(150) // 5
    scheme = rs.Clusters(clusters)
    result = rs.bootstrap((X, y), rs.GLM(family=family), scheme=scheme, n_resamples=39, rng=1)

    def robust(rows):
        fit = glm(family, X[rows], y[rows]).fit(cov_type="cluster", cov_kwds={"groups": clusters})
        return fit.params, fit.bse

    (estimate, error), pivots = robust(np.arange(150)), []
    for times in rs.weights(150, 39, scheme=scheme, rng=result.key):
        drawn = np.repeat(np.arange(30), times[::5].astype(int))
        values, errors = robust((5 * drawn[:, None] + np.arange(5)).ravel())
        pivots.append((values - estimate) / errors)
    close(result.confidence_interval, estimate - error * np.sort(pivots, axis=0)[[-1, 0]], 1e-5)


@given(
    st.lists(st.integers(1, 4), min_size=4, max_size=4), st.sampled_from(["binomial", "poisson"])
)
def test_a_table_with_an_empty_cell_is_undefined_and_any_other_has_its_ratio(cells, family):
    x, y = np.repeat([0, 0, 1, 1], cells), np.repeat([0, 1, 0, 1], cells)
    result = rs.bootstrap((x, y), rs.GLM(family=family), **QUICK)
    times = rs.weights(len(x), 40, rng=result.key)
    a, b, c, d = np.add.reduceat(times, np.cumsum([0, *cells[:3]]), axis=1).T
    expected = np.log(d * a / (b * c) if family == "binomial" else d * (a + b) / (b * (c + d)))
    close(
        result.bootstrap_distribution[1], np.where(np.isfinite(expected), expected, np.nan), 1e-11
    )
    assert result.n_undefined[1] == np.sum(~np.isfinite(expected))


def test_glm_coefficients_survive_an_absent_level():
    X, y, _, _ = outcomes("poisson")
    X, y = np.column_stack([X[:, 0], np.arange(150) == 0]), np.append(3, y[1:])
    result = rs.bootstrap((X, y), rs.GLM(family="poisson"), **QUICK)
    rows = rs.indices(150, 40, rng=result.key)
    absent = ~(rows == 0).any(axis=1)
    assert list(result.n_undefined) == [0, 0, absent.sum()] and absent.any()
    own = rows[absent][0]
    close(
        result.bootstrap_distribution[:2, absent][:, 0],
        glm("poisson", X[own, 0], y[own]).fit().params,
        1e-7,
    )
