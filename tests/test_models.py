"""Absorbed effects, weights, GLMs and joint tests, against refits by NumPy and statsmodels."""

import pickle
from fractions import Fraction

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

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
    "states": lambda frame: rs.Clusters(frame.state),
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


@pytest.mark.parametrize("clusters", ["state", "year", "firm"])
def test_studentized_cluster_intervals_equal_those_of_dummies(clusters):
    """The three take their errors from clusters' sums, from sweeps, and as a panel."""
    frame = panel(firms=30, years=24, kept=0.7) if clusters == "firm" else panel(kept=1)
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


@pytest.mark.parametrize(("n", "extras"), [(150, True), (400, False)])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_glm_replicates_equal_statsmodels_refits(family, n, extras):
    X, y, offset, w = outcomes(family, n)
    data, weights = ((X, y, offset), w) if extras else ((X, y), None)
    result = rs.bootstrap(data, rs.GLM(family=family, offset=extras), weights=weights, **QUICK)
    found = np.column_stack([result.estimate, result.bootstrap_distribution])
    for own, rows in zip(found.T, [slice(None), *rs.indices(n, 40, rng=result.key)], strict=True):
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


def test_glms_of_counted_rows_equal_those_of_their_weights():
    x, y, counts = [0, 0, 1, 1], [0, 1, 0, 1], [40_000, 900, 3_000_000, 2]
    result = rs.bootstrap((x, y), rs.GLM(), scheme=rs.Counts(counts), **QUICK)
    a, b, c, d = rs.weights(4, 40, scheme=rs.Counts(counts), rng=result.key).T
    close(result.estimate[1], np.log(2 * 40_000 / (900 * 3_000_000)))
    close(result.bootstrap_distribution[1], np.where(d, np.log(a * d / (b * c)), np.nan))


def test_a_glm_formula_takes_an_offset_from_either_kind_of_frame():
    X, y, offset, _ = outcomes("poisson")
    columns = {"y": y, "x": X[:, 0], "days at risk": np.exp(offset)}
    model = rs.GLM("y ~ .", "poisson", offset="log(`days at risk`)")
    for frame in pd.DataFrame(columns), pl.DataFrame(columns):
        close(model(frame), glm("poisson", X[:, 0], y, offset=offset).fit(tol=1e-12).params)


@pytest.mark.parametrize("model", [model_of(FACTORS[2]), rs.GLM("I(y > 8) ~ x + z")], ids=str)
def test_no_replicate_depends_on_its_neighbours_or_the_workers(model):
    frame, options = panel(firms=60), {"rng": 1, "method": "BCa"}
    whole = rs.bootstrap(frame, model, n_resamples=75, workers=2, **options)
    first = rs.bootstrap(frame, model, n_resamples=21, workers=1, keep=False, **options)
    first = pickle.loads(pickle.dumps(first))
    more = rs.bootstrap(frame, model, n_resamples=54, bootstrap_result=first, **options)
    np.testing.assert_array_equal(more.bootstrap_distribution, whole.bootstrap_distribution)
    close(rs.jackknife(frame, model).values[:, 5], model(frame.drop(5)))


def test_models_compare_two_groups():
    frame = panel(firms=40).assign(arm=lambda frame: frame.firm % 2)
    for model in model_of(FACTORS[2]), model_of([]), rs.GLM("I(y > 8) ~ x"):
        options = {"weights": "w", "scheme": rs.Clusters("firm"), "n_resamples": 40, "rng": 1}
        result = rs.bootstrap(frame, rs.Difference(model), by="arm", **options)
        first, second = (rs.bootstrap(part, model, **options) for _, part in frame.groupby("arm"))
        close(result.estimate, first.estimate - second.estimate)
        errors = np.hypot(first.standard_error, second.standard_error)
        np.testing.assert_allclose(result.standard_error, errors, rtol=0.5)


@pytest.fixture(scope="module")
def grunfeld():
    return sm.datasets.grunfeld.load_pandas().data


# From pyfixest 0.60.0: feols("invest ~ value + capital | firm + year", data, vcov={"CRV1": ...}).
@pytest.mark.parametrize(
    ("singleton", "clusters", "weights", "estimate", "error"),
    [
        (False, "firm", None, 0.1166811321, 0.0114754775),
        (False, "year", "capital", 0.1413270725, 0.0204684562),
        (True, "firm", None, 0.1172935808, 0.0126373457),
        (True, "year", None, 0.1172935808, 0.0197397953),
    ],
)
def test_grunfeld_matches_pyfixest(grunfeld, singleton, clusters, weights, estimate, error):
    frame = grunfeld[(grunfeld.firm != "IBM") | (grunfeld.year == 1940)] if singleton else grunfeld
    options = {"model": rs.OLS("invest ~ value + capital | firm + year"), "weights": weights}
    for own in frame, pl.DataFrame(frame.to_dict("list")):
        result = rs.coefficient_test(own, "value", scheme=rs.Wild(clusters=clusters), **options)
        close([result.estimate, result.standard_error], [estimate, error], 1e-7)


def test_grunfeld_matches_statsmodels(grunfeld):
    written = sm.formula.ols("invest ~ C(firm) + C(year) + value + capital", grunfeld).fit()
    table = rs.theory.ols_table(grunfeld, rs.OLS("invest ~ value + capital | firm + year"))
    close([table.estimate, table.standard_error], [written.params[-2:], written.bse[-2:]])
    assert table.degrees_of_freedom == written.df_resid
    formula = "invest ~ C(firm) + value"
    fit = sm.formula.wls(formula, grunfeld, weights=1 / grunfeld.value).fit(cov_type="HC3")
    result = rs.coefficient_test(
        grunfeld, "firm", model=rs.OLS(formula), weights=1 / grunfeld.value
    )
    close(result.statistic, fit.f_test(np.eye(12)[1:-1]).fvalue)
    close([result.estimate, result.standard_error], [fit.params[1:-1], fit.bse[1:-1]])


def test_petersen_matches_statsmodels(shared_data):
    frame = shared_data("petersen_cl")
    options = {"scheme": rs.Wild(clusters="firm"), "n_resamples": 99}
    result = rs.coefficient_test(frame, "x", model=rs.OLS("y ~ x | year"), **options)
    fit = sm.formula.ols("y ~ x + C(year)", frame).fit("pinv", "cluster", {"groups": frame.firm})
    close([result.estimate, result.standard_error], [fit.params.x, fit.bse.x])


def test_a_panel_may_have_more_levels_than_a_model_may_have_terms():
    frame = panel(firms=3000, years=4, kept=1)
    frame.loc[::7, "firm"] = np.nan
    within = frame[["x", "y"]].sub(frame.groupby("firm")[["x", "y"]].transform("mean")).dropna()
    slope = rs.OLS("y ~ x | C(firm)")(frame, nan_policy="omit")
    close(slope, within.x @ within.y / (within.x @ within.x))


@pytest.mark.parametrize("factors", FACTORS[::2])
def test_rows_of_no_weight_change_no_test(factors):
    frame = panel().assign(w=lambda frame: frame.w * (frame.firm > 2))
    options = {"model": model_of(factors), "weights": "w", "scheme": rs.Wild(clusters="firm")}
    found = [rs.coefficient_test(own, "x", **options) for own in (frame, frame[frame.w > 0])]
    close(*(each.statistic for each in found))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_absorbed_intervals_follow_the_scale_of_the_response(scale):
    """Two distinct years leave no score at all, so that one limit is infinite."""
    frame, options = panel(), {"scheme": rs.Clusters("year"), "n_resamples": 99, "rng": 1}
    plain, scaled = (
        np.array(rs.bootstrap(own, model_of(FACTORS[2]), **options).confidence_interval)
        for own in (frame, frame.assign(y=frame.y * scale))
    )
    close(scaled / scale, plain)
    assert np.isinf(plain[1, 0])


def test_factors_can_be_crossed():
    frame = panel(firms=40).assign(cell=lambda frame: frame.state * 10 + frame.year)
    close(
        model_of(["firm", "state:year"])(frame),
        refit(dummies(frame, ["firm", "cell"]), frame.y, np.ones(len(frame))),
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_joint_tests_keep_their_level(clustered):
    """Each case fails about one seed in 500. The variances grow with the predictors tested."""
    rng, clusters, pvalues = np.random.default_rng(4), np.arange(120) // 6, []
    scheme = rs.Wild(clusters=clusters if clustered else None)
    for _ in range(1000):
        X = rng.normal(size=(120, 3)) + clustered * rng.normal(size=(20, 3))[clusters]
        errors = rng.normal(size=120) + clustered * rng.normal(size=20)[clusters]
        y = X[:, 2] + errors * np.hypot(X[:, 0], X[:, 1])
        pvalues.append(
            rs.coefficient_test((X, y), [1, 2], scheme=scheme, n_resamples=99, rng=rng).pvalue
        )
    assert 0.028 < np.mean(np.array(pvalues) <= 0.05) < 0.076


def test_every_way_to_name_a_combination_agrees():
    frame, model = panel(), rs.OLS("y ~ x + z + C(shift, contr.sum)")

    def test(term):
        return rs.coefficient_test(frame, term, model=model, n_resamples=99, rng=1)

    same = [test(term) for term in ("x - 2*z", {"x": 1, 2: -2}, np.array([[0, 1, -2, 0, 0]]))]
    assert {(each.term, each.pvalue) for each in same} == {("x - 2 * z", same[0].pvalue)}
    close(test("shift").statistic, test([{3: 1, 4: 1}, 4]).statistic)
    low, _ = same[0].confidence_interval(0.9)
    options = {"model": model, "n_resamples": 99, "rng": 1}
    near = [rs.coefficient_test(frame, "x - 2*z", value=low + e, **options) for e in (-1e-5, 1e-5)]
    assert near[0].pvalue <= 0.1 < near[1].pvalue


@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal", "studentized"])
@pytest.mark.parametrize("clustered", [False, True])
def test_a_transform_is_the_bootstrap_of_the_composed_function(method, clustered):
    frame = panel(firms=8, years=4)
    X, y = frame[["x", "z"]].to_numpy(), frame.y.to_numpy()
    options = {
        "n_resamples": 30,
        "rng": 1,
        "scheme": rs.Clusters(frame.firm) if clustered else None,
    }

    def product(X, y):
        return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0][:2].prod()

    expected = rs.bootstrap((X, y), product, paired=True, method=method, **options)
    result = rs.bootstrap(frame, model_of([]), keep=False, **options).transform(
        lambda b: b["x"] * b[2]
    )
    close(result.estimate, expected.estimate)
    close(pickle.loads(pickle.dumps(result)).interval(method=method), expected.confidence_interval)


@pytest.mark.parametrize("scheme", [rs.Wild(), rs.Clusters("firm"), rs.Bayesian()], ids=str)
def test_a_transform_of_absorbed_coefficients_has_a_studentized_interval(scheme):
    options = {"scheme": scheme, "weights": "w", "n_resamples": 39, "rng": 1}
    method = "percentile" if isinstance(scheme, rs.Bayesian) else "studentized"
    found = [
        rs.bootstrap(panel(), rs.OLS(formula), **options).transform(lambda b: b["x"] / b["z"])
        for formula in ("y ~ x + z | state", "y ~ x + z + C(state)")
    ]
    close(*(each.interval(method=method) for each in found))


def test_transforms_keep_names_variables_and_groups():
    frame = panel()
    means = rs.bootstrap((frame[["x", "y"]],), rs.mean, **QUICK)
    result = means.transform(lambda m: {"ratio": m["y"] / m["x"], "sum": m.sum()})
    x, y = means.bootstrap_distribution
    assert result.names == ["ratio", "sum"] and "ratio" in repr(result)
    close(result.bootstrap_distribution, [y / x, x + y])
    close(result.transform(np.negative).estimate, -result.estimate)
    fits = rs.bootstrap(frame, rs.OLS("y ~ x"), within="shift", **QUICK)
    slopes = fits.transform(lambda b: 2 * b["x"], method="percentile")
    close(slopes.confidence_interval, 2 * np.array(fits.confidence_interval)[:, 1::2])
    assert list(slopes.to_frame()["shift"]) == [0, 1, 2]


def fit(formula, **options):
    return lambda frame: rs.bootstrap(frame, rs.OLS(formula), **options)


def wild(term, formula="y ~ x + z", **options):
    return lambda frame: rs.coefficient_test(frame, term, model=rs.OLS(formula), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (fit("y ~ x | plant"), "absorbs 'plant', which is not a column"),
        (fit("y ~ x + I(state / 3) | firm"), r"I\(state / 3\) is constant.*absorbed effects"),
        (fit("y ~ x + I(x + year + firm / 7) | firm + year"), "rank-deficient: I"),
        (fit("y ~ 1 | firm"), "no predictors"),
        (fit("y ~ x | firm | year"), "one numeric response"),
        (fit("y ~ x", weights="w", scheme=rs.Residuals()), "weights cannot go with"),
        (lambda frame: rs.GLM("y ~ x")(frame), "y holds .* must be from 0 to 1"),
        (lambda frame: rs.GLM("z ~ x", "poisson")(frame), "must be 0 or more"),
        (lambda frame: rs.GLM("I(x > 1) ~ x")(frame), "separated"),
        (lambda frame: rs.GLM("I(shift * year) ~ C(shift)", "poisson")(frame), "separated"),
        (lambda frame: rs.GLM("shift ~ x + I(2 * x)", "poisson")(frame), "rank-deficient"),
        (lambda frame: rs.GLM("y ~ x | firm"), "only OLS"),
        (lambda frame: rs.GLM(family="gamma"), "family"),
        (lambda frame: rs.bootstrap(frame, rs.GLM("I(z > 0) ~ x"), scheme=rs.Wild()), "is for ols"),
        (lambda frame: rs.coefficient_test(frame, "x", model=rs.GLM("I(z > 0) ~ x")), "no errors"),
        (lambda frame: rs.permutation_test(frame, rs.GLM("I(z > 0) ~ x")), "Permuting the resp"),
        (lambda frame: rs.permutation_test(frame, rs.OLS("y ~ x | firm")), "Permuting the resp"),
        (wild([]), "term is empty"),
        (wild(["x", "z", "x + z"]), "follows from the others"),
        (wild("x + q"), "name one of"),
        (wild([[1, 2]]), "2 multipliers for 3 terms"),
        (wild(["x", "z"], value=[1, 2, 3]), "value has 3 entries"),
        (wild(["x", "z"], alternative="less"), "two-sided"),
        (wild([0, 1, 2], scheme=rs.Wild(clusters="shift")), "3 clusters"),
        (wild([0, 1], scheme=rs.Residuals(replace=False)), "sets the level"),
        (wild("shift", "y ~ 0 + C(shift)", scheme=rs.Residuals(False)), "sets the level"),
        (lambda frame: wild(["x", "z"])(frame).confidence_interval(), "joint test"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(panel())


def least_squares(X, y, times):
    """Solve exactly, with NaN for the coefficient of a column that is all zeros."""
    X, drawn = np.column_stack([np.ones(len(y)), X, y]), times > 0
    used = np.append(X[drawn, :-1].any(axis=0), True)
    exact = np.vectorize(Fraction)(X[drawn][:, used])
    system, out = (
        (exact.T * times[drawn].astype(int).astype(object) @ exact)[:-1],
        used[:-1] * np.nan,
    )
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    out[used[:-1]] = system[:, -1]
    return out


@pytest.mark.parametrize("size", [1e5, 1e12, 1e200])
@pytest.mark.parametrize("scheme", [None, rs.Clusters(np.arange(40) // 2), rs.Blocks(3)], ids=str)
def test_outliers_and_rare_levels_cost_no_digits(scheme, size):
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(40, 5)) + [0, 100, 0, 0, 0], rng.normal(size=40)
    X[3, 0], X[9, 1], X[:, 2] = size, -size, np.arange(40) == 20
    X[:, 4] = X[:, 3] + X[:, 4] / 100
    result = rs.bootstrap((X, y), rs.ols, scheme=scheme, **QUICK | {"n_resamples": 16})
    expected = [least_squares(X, y, each) for each in rs.weights(40, 16, scheme=scheme, rng=1)]
    assert 0 < result.n_undefined[3] < 16
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected, rtol=1e-9)


@pytest.mark.parametrize("scheme", ["rows", "strata", "poisson"])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_predictors_give_the_refit_of_each_resample(scheme, weighted):
    frame = panel(firms=50, kept=1)
    scheme, w = ROW_SCHEMES[scheme](frame), frame.w.to_numpy() ** weighted
    X = np.column_stack([np.random.default_rng(0).normal(size=(300, 44)), np.ones(300)])
    options = QUICK | {"scheme": scheme, "weights": w if weighted else None, "n_resamples": 19}
    result = rs.bootstrap((X[:, :-1], frame.y.to_numpy()), rs.ols, **options)
    for own, times in zip(
        result.bootstrap_distribution.T, rs.weights(300, 19, scheme=scheme, rng=1), strict=True
    ):
        roots = np.sqrt(w * times)
        close(np.roll(own, -1), np.linalg.lstsq(X * roots[:, None], frame.y * roots)[0])


def test_clusters_whose_sums_are_too_many_to_hold_go_by_rows():
    rng, clusters = np.random.default_rng(0), np.arange(18_000) // 2
    X, y, scheme = rng.normal(size=(18_000, 30)), rng.normal(size=18_000), rs.Clusters(clusters)
    options = {"n_resamples": 3, "confidence_level": 0.5, "scheme": scheme, "rng": 1}

    def robust(drawn):
        rows = (2 * drawn[:, None] + [0, 1]).ravel()
        fit = sm.OLS(y[rows], sm.add_constant(X[rows])).fit("qr", "cluster", {"groups": clusters})
        return fit.params, fit.bse

    (estimate, error), pivots = robust(np.arange(9000)), []
    for times in rs.weights(18_000, 3, scheme=scheme, rng=1):
        values, errors = robust(np.repeat(np.arange(9000), times[::2].astype(int)))
        pivots.append((values - estimate) / errors)
    found = rs.bootstrap((X, y), rs.ols, **options).confidence_interval
    close(found, estimate - error * np.sort(pivots, axis=0)[[-1, 0]])


@pytest.mark.parametrize("model", ["y ~ x + z", "y ~ x + z | year"])
def test_robust_errors_of_resamples_that_lack_an_outlier(model):
    frame = panel(firms=12, kept=1).sort_values("firm", ignore_index=True)
    frame.loc[0, ["x", "z"]] = 1e7, 1e7
    scheme, X = rs.Clusters(frame.firm), dummies(frame, ["year"] * ("|" in model))

    def robust(drawn):
        rows = (6 * drawn[:, None] + np.arange(6)).ravel()
        fit = sm.OLS(frame.y.to_numpy()[rows], X[rows]).fit()
        influences = (fit.model.pinv_wexog[:2] * fit.resid).reshape(2, 12, 6).sum(axis=2)
        return fit.params[:2], np.hypot.reduce(influences, axis=1)

    (estimate, error), pivots = robust(np.arange(12)), []
    for times in rs.weights(72, 19, scheme=scheme, rng=1):
        values, errors = robust(np.repeat(np.arange(12), times[::6].astype(int)))
        pivots.append((values - estimate) / errors)
    result = rs.bootstrap(frame, rs.OLS(model), scheme=scheme, n_resamples=19, rng=1)
    for level, ranks in (0.9, [-1, 0]), (0.5, [-5, 4]):
        expected = estimate - error * np.sort(pivots, axis=0)[ranks]
        close(np.array(result.interval(level))[:, -2:], expected, 1e-5)


def test_predictors_that_coincide_far_from_zero_leave_the_intercept():
    x, y = 1e6 + np.random.default_rng(0).normal(size=12), np.arange(12.0)
    result = rs.bootstrap((np.column_stack([x, x / 3 + (y == 0)]), y), rs.ols, **QUICK)
    absent = np.count_nonzero(rs.weights(12, 40, rng=1)[:, 0] == 0)
    assert list(result.n_undefined) == [0, absent, absent]


@pytest.mark.parametrize("size", [1e7, 1e11, 1e100])
def test_an_outlier_that_the_other_rows_predict_is_no_separation(size):
    X, y, _, _ = outcomes("binomial")
    X[0, 0], y[0] = size, 1
    result = rs.bootstrap((X, y), rs.GLM(), **QUICK | {"n_resamples": 8})
    found = np.column_stack([result.estimate, result.bootstrap_distribution])
    for own, rows in zip(found.T, [np.arange(150), *rs.indices(150, 8, rng=1)], strict=True):
        close(own, glm("binomial", X[rows[rows > 0]], y[rows[rows > 0]]).fit().params, 1e-7)


@pytest.mark.parametrize("size", [1e13, 1e100])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_an_outlier_against_the_trend_is_no_separation(family, size):
    """Its slope is all but 0, and leaves the outlier the mean that balances the others' score."""
    X, y, _, _ = outcomes(family)
    X[0, 0], y[0] = size, 0
    result = rs.bootstrap((X, y), rs.GLM(family=family), **QUICK | {"n_resamples": 8})
    found = np.column_stack([result.estimate, result.bootstrap_distribution])
    for own, rows in zip(found.T, [np.arange(150), *rs.indices(150, 8, rng=1)], strict=True):
        rest, times = rows[rows > 0], np.sum(rows == 0)
        fit = glm(family, X[rest, min(times, 1) :], y[rest]).fit(tol=1e-12)
        if times:
            predictor = np.log(fit.resid_response @ X[rest, 0] / (times * size))
            close(own[1] * size + np.delete(own, 1) @ [1, *X[0, 1:]], predictor, 1e-7)
        close(np.delete(own, 1) if times else own, fit.params, 1e-7)


@pytest.mark.parametrize("scheme", ["rows", "years"])
def test_an_outlying_response_costs_absorbed_resamples_that_lack_it_no_digits(scheme):
    frame = panel()
    frame.loc[0, "y"], scheme = 1e15, ROW_SCHEMES[scheme](frame)
    result = rs.bootstrap(frame, model_of(FACTORS[2]), scheme=scheme, **QUICK)
    times, X = rs.weights(len(frame), 40, scheme=scheme, rng=1), dummies(frame, FACTORS[2])
    lacking = times[:, 0] == 0
    expected = [refit(X, frame.y.to_numpy(), each) for each in times[lacking]]
    close(result.bootstrap_distribution.T[lacking], expected)


def test_a_resample_of_a_line_that_fits_a_row_exactly_has_no_error():
    x, y = 1.0 * (np.arange(30) < 3), np.random.default_rng(0).normal(size=30)
    rare = rs.weights(30, 999, rng=1)[:, :3].sum(axis=1)
    with pytest.warns(RuntimeWarning, match="have no standard error") as caught:
        rs.bootstrap((x, y), rs.ols, method="studentized", n_resamples=999, rng=1)
    assert any(f"{np.sum(rare == 1)} of 999" in str(each.message) for each in caught)


def test_a_line_in_clusters_of_one_row_has_the_interval_of_equal_weights():
    frame = panel()
    options = {"scheme": rs.Clusters(frame.z.rank()), "n_resamples": 99, "rng": 1}
    found = [rs.bootstrap(frame, rs.OLS("y ~ x"), weights=w, **options) for w in (None, frame.w**0)]
    close(*(each.confidence_interval for each in found))


@pytest.mark.parametrize("rows", [1, 7])
def test_resamples_whose_scores_all_vanish_make_a_limit_infinite(rows):
    """More than one in forty hold just two of the clusters, which the line then fits."""
    clusters, rng = np.arange(5 * rows) // rows, np.random.default_rng(0)
    data = rng.normal(size=5)[clusters], rng.normal(size=5 * rows)
    scheme = rs.Clusters(clusters) if rows > 1 else None
    with pytest.warns(RuntimeWarning, match="has no limit"):
        result = rs.bootstrap(data, rs.ols, method="studentized", scheme=scheme, rng=1)
    limits = abs(np.array(result.confidence_interval))
    assert np.isinf(limits).any() and (np.isinf(limits) | (limits < 1e6)).all()


def hc3(X, y, w, strata):
    """Give coefficients and their errors, from influences that are centred within any strata."""
    Q, R = np.linalg.qr(X * np.sqrt(w)[:, None])
    y = y * np.sqrt(w)
    influences = np.linalg.solve(R, Q.T) * (y - Q @ (Q.T @ y)) / (1 - (Q * Q).sum(axis=1))
    variances = (influences**2).sum(axis=1)
    if strata is not None:
        parts = [influences[:, strata == each] for each in np.unique(strata)]
        variances = sum(own.var(axis=1, ddof=1) * own.shape[1] for own in parts)
    return np.linalg.solve(R, Q.T @ y), np.sqrt(variances)


@pytest.mark.parametrize("kind", ["plain", "weighted", "collinear", "quiet group", "strata"])
@pytest.mark.parametrize(
    ("n", "predictors"), [(99, 1), (99, 2), (199, 4), (1111, 8), (2111, 11), (222, 41)]
)
def test_studentized_intervals_by_row_use_hc3(n, predictors, kind):
    rng = np.random.default_rng(6)
    X, w = rng.normal(size=(n, predictors)), rng.uniform(0.2, 3, n) ** (kind == "weighted")
    y, strata = X[:, 0] * (1 + rng.normal(size=n)), np.arange(n) % 7 if kind == "strata" else None
    if kind == "collinear":
        X = 10 + X[:, :1] + X / 1000
    if kind == "quiet group":  # the intercept's variance is 1e-12 of the others'
        X[:, 0] = X[:, 0] > 0
        X, y = X * X[:, :1], y * np.where(X[:, 0], 1, 1e-6)
    scheme = None if strata is None else rs.Strata(strata, small_sample=False)
    options = {"scheme": scheme, "weights": w if kind == "weighted" else None, "n_resamples": 19}
    result = rs.bootstrap((X, y), rs.ols, method="studentized", **options, rng=1)
    design = np.column_stack([np.ones(n), X])
    (estimate, error), pivots = hc3(design, y, w, strata), []
    for rows in rs.indices(n, 19, scheme=scheme, rng=1):
        values, errors = hc3(design[rows], y[rows], w[rows], scheme and strata[rows])
        pivots.append((values - estimate) / errors)
    for level, ranks in (0.9, [-1, 0]), (0.5, [-5, 4]):
        found = (estimate - np.array(result.interval(level))) / error
        close(found, np.sort(pivots, axis=0)[ranks], 1e-6)


@pytest.mark.parametrize(("predictors", "size"), [(2, 1e5), (4, 3e4), (9, 1e3)])
def test_hc3_errors_of_resamples_that_lack_some_of_the_outlying_rows(predictors, size):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(60, predictors)), rng.normal(size=60), np.ones(60)
    X[[0, 7, 11]] *= size
    design, rows = np.column_stack([w, X]), rs.indices(60, 39, rng=1)
    estimate, error = hc3(design, y, w, None)
    values, errors = np.stack([hc3(design[own], y[own], w, None) for own in rows], axis=1)
    pivots = np.sort((values - estimate) / errors, axis=0)
    result = rs.bootstrap((X, y), rs.ols, method="studentized", n_resamples=39, rng=1)
    for rank in range(1, 20):
        found = (estimate - np.array(result.interval(1 - rank / 20))) / error
        np.testing.assert_allclose(found, pivots[[-rank, rank - 1]], 1e-3)


def in_pairs(X, y, times, size):
    """Give exact coefficients and errors, for units of `size` rows in strata of two units."""
    X, y, times = naive.exact(X), naive.exact(y), times.astype(int).astype(object)
    gram = X.T * times @ X
    inverse = np.array([naive.ols(gram, each, False) for each in naive.exact(np.eye(len(gram)))])
    coefficients = inverse @ (X.T * times @ y)
    residuals = (y - X @ coefficients) / (
        1 - (X @ inverse * X).sum(axis=1) * (times * (size == 1) > 0)
    )
    influences = (X @ inverse * residuals[:, None]).reshape(-1, 2, size, len(gram)).sum(axis=2)
    variances = ((influences[:, 0] - influences[:, 1]) ** 2).sum(axis=0)
    return coefficients.astype(float), variances.astype(float) ** 0.5


@pytest.mark.parametrize(("size", "outlier"), [(1, 1e3), (3, 1e6), (3, 1e9)])
def test_strata_of_two_score_the_outliers_that_a_resample_lacks(size, outlier):
    rng, units = np.random.default_rng(0), np.arange(36) // size
    X, y = rng.normal(size=(36, 2)), rng.normal(size=36)
    X[[0, 7, 11]] *= outlier
    scheme, design = rs.Clusters(units, strata=units // 2), naive.design_matrix(X)
    times = [np.ones(36), *rs.weights(36, 9, scheme=scheme, rng=1)]
    values, errors = np.stack([in_pairs(design, y, each, size) for each in times], axis=1)
    levels, freedom = (np.arange(1, 10) * 610 % 987 + 0.5) / 987, 18 // size
    noise = np.sqrt(stats.chi2.isf(levels, freedom) / freedom)[:, None]
    pivots = np.sort((values[1:] - values[0]) / (errors[1:] * noise), axis=0)
    result = rs.bootstrap((X, y), rs.ols, scheme=scheme, n_resamples=9, rng=1)
    for rank in range(1, 5):
        found = (values[0] - np.array(result.interval(1 - rank / 5))) / errors[0]
        np.testing.assert_allclose(found, pivots[[-rank, rank - 1]], 1e-4, 1e-9)


def test_a_glm_that_fits_each_drawn_cluster_has_no_error():
    """Three distinct clusters leave no score, and over one resample in forty has just three."""
    rng, clusters = np.random.default_rng(0), np.arange(360) // 60
    X, y = rng.normal(size=(6, 2))[clusters], 1.0 * (rng.random(360) < 0.4)
    options = {"scheme": rs.Clusters(clusters), "n_resamples": 199, "rng": 1}
    result = rs.bootstrap((X, y), rs.GLM(family="poisson"), **options)
    assert np.isinf(result.confidence_interval).all()


@pytest.mark.parametrize("scheme", ["rows", "strata", "firms"])
@pytest.mark.parametrize("predictors", [1, 2, 4, 30])
def test_studentizing_changes_no_bit_of_a_replicate(predictors, scheme):
    frame = panel(firms=50, kept=1)
    X = np.random.default_rng(0).normal(size=(300, predictors))
    X[:2] *= 1e4  # so that some are refitted from their rows
    options = QUICK | {"scheme": ROW_SCHEMES[scheme](frame), "data": (X, frame.y.to_numpy())}
    plain = rs.bootstrap(statistic=rs.ols, **options)
    for workers in 1, 2:
        more = {"method": "studentized", "workers": workers, "progress": workers > 1}
        found = rs.bootstrap(statistic=rs.ols, **options | more)
        np.testing.assert_array_equal(found.bootstrap_distribution, plain.bootstrap_distribution)
        np.testing.assert_array_equal(
            found.confidence_interval, plain.interval(method="studentized")
        )


@pytest.mark.parametrize("scheme", [None, rs.Clusters(np.arange(30) // 3), rs.Wild()], ids=str)
def test_a_perfect_fit_has_a_studentized_interval_of_one_point(scheme):
    X = np.round(4 * np.random.default_rng(0).normal(size=(30, 2)))
    options = {"method": "studentized", "scheme": scheme, "n_resamples": 999, "rng": 1}
    result = rs.bootstrap((X, 3 + X.sum(axis=1)), rs.ols, **options)
    close(result.confidence_interval, [[3, 1, 1]] * 2)


@pytest.mark.parametrize("term", [1, [1, 2]])
def test_a_dummy_for_each_cluster_leaves_no_error_and_no_evidence(term):
    clusters, y = np.arange(70) // 7, np.random.default_rng(3).normal(size=70)
    X, scheme = 1.0 * (clusters[:, None] == np.arange(1, 10)), rs.Wild("webb", clusters)
    result = rs.coefficient_test((X, y), term, scheme=scheme, n_resamples=99, rng=1)
    assert np.isinf(result.statistic) and result.pvalue == 1 and not np.any(result.standard_error)


def test_absorbed_effects_in_strata_of_two_keep_the_errors_of_their_dummies():
    frame = panel(firms=12, kept=1).sort_values("firm", ignore_index=True)
    frame.loc[0, ["x", "z"]] *= 1e9
    options = {"scheme": rs.Clusters(frame.firm, frame.firm // 2), "n_resamples": 39, "rng": 1}
    absorbed = rs.bootstrap(frame, model_of(["year"]), **options)
    written = rs.bootstrap(frame, rs.OLS("y ~ C(year) + x + z"), **options)
    for level in 0.9, 0.5:
        close(absorbed.interval(level), np.array(written.interval(level))[:, -2:], 1e-5)


def test_a_resample_of_one_cluster_has_no_error_however_collinear():
    rng, clusters = np.random.default_rng(0), np.arange(600) // 300
    X, y = rng.normal(size=(600, 3)), rng.normal(size=600)
    X[:300, 1] = X[:300, 0] + X[:300, 1] / 300
    result = rs.bootstrap((X, y), rs.ols, scheme=rs.Clusters(clusters), n_resamples=99, rng=1)
    limits = abs(np.array(result.confidence_interval))
    assert (np.isinf(limits) | (limits < 1e4)).all()
