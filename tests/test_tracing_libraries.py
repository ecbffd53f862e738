"""Each rule for SciPy and scikit-learn is held to the installed function, over its keywords."""

import itertools

import numpy as np
import pytest
from formula_twin import evaluate, share_traced, traced
from scipy import stats

from restrap.formulas import ranks
from restrap.formulas.expressions import column, walk
from restrap.tracing import Untraceable, scipy_rules, sklearn_rules

rng = np.random.default_rng(3)
A, B, C = rng.integers(1, 9, size=(3, 24)) / 2  # with many ties
GAPS = [np.where(rng.random(24) < 0.15, np.nan, each) for each in (A, B, C)]
TRUTH, GUESS = rng.integers(2, size=(2, 24))
GRADE, RATED = np.array([-1, 2, 3, 7])[rng.integers(4, size=(2, 24))]
SCORE, WEIGHT = rng.integers(0, 11, size=24) / 10, rng.random(24) + 0.1


def combinations(**options):
    return [dict(zip(options, v, strict=True)) for v in itertools.product(*options.values())]


SIDES, BOTH = ["two-sided", "less", "greater"], [True, False]
SCIPY = {  # the number of samples, whether they are paired, and the keywords
    "pearsonr": (2, True, combinations(alternative=SIDES)),
    "pointbiserialr": (2, True, [{}]),
    "spearmanr": (2, True, combinations(alternative=SIDES)),
    "linregress": (2, True, [{}]),
    "ttest_ind": (2, False, combinations(equal_var=BOTH)),
    "ttest_rel": (2, True, [{}]),
    "ttest_1samp": (1, True, [{"popmean": 2}]),
    "f_oneway": (3, False, combinations(equal_var=BOTH)),
    "mannwhitneyu": (2, False, combinations(alternative=SIDES, use_continuity=BOTH)),
    "wilcoxon": (
        2,
        True,
        combinations(
            alternative=SIDES, zero_method=["wilcox", "pratt", "zsplit"], method=["asymptotic"]
        ),
    ),
    "kruskal": (3, False, [{}]),
    "ks_2samp": (2, False, combinations(alternative=SIDES, method=["auto", "asymp"])),
    "skew": (1, True, combinations(bias=BOTH, keepdims=BOTH)),
    "kurtosis": (1, True, combinations(bias=BOTH, fisher=BOTH)),
    "sem": (1, True, combinations(ddof=[0, 1, 2])),
    "variation": (1, True, combinations(ddof=[0, 1])),
    "gmean": (1, True, [{}]),
    "hmean": (1, True, [{}]),
    "trim_mean": (1, True, combinations(proportiontocut=[0, 0.1, 0.25, 0.4])),
    "moment": (1, True, combinations(order=[2, 3, 4])),
    "median_abs_deviation": (1, True, combinations(scale=[1, "normal"])),
    "rankdata": (1, True, [{"method": "average"}]),
    "zscore": (1, True, combinations(ddof=[0, 1])),
    "iqr": (1, True, combinations(rng=[(25, 75), (90, 20)], scale=[1, 2.0, "normal"])),
}


def statistic(name, keywords):
    function = getattr(stats, name)

    def fields(*samples):
        result = function(*samples, **keywords)
        if name == "linregress":
            slope, intercept, r, _, error = result
            return slope, intercept, r, error, result.intercept_stderr
        if name in ("zscore", "rankdata"):
            return np.nanmax(result * samples[0])
        return result.statistic if has_fields else result

    has_fields = list(SCIPY).index(name) <= list(SCIPY).index("ks_2samp")
    return fields


@pytest.mark.parametrize("name", scipy_rules.RULES)
def test_scipy(name):
    count, paired, options = SCIPY[name]
    data = [A, B, C] if paired else [A, B[:17], C[:9]]
    for keywords in options:
        assert share_traced(statistic(name, keywords), data[:count], paired, 4) == 1
    axis = {"spearmanr": {"axis": 0}, "pointbiserialr": {}}.get(name, {"axis": -1})
    plain = statistic(name, options[-1] | axis)
    assert share_traced(plain, [(2 * x).astype(int) for x in data[:count]], paired, 3) == 1
    # Tiny samples are often constant, or all tied. NaN spreads unless it is omitted.
    share_traced(plain, [np.array([0.1, 0.1, 0.3, 0.1]), B[:4], C[:4]][:count], paired, 16)
    assert share_traced(plain, GAPS[:count], paired, 1) == 0
    if name not in ("pearsonr", "pointbiserialr", "rankdata"):
        omitting = statistic(name, options[-1] | {"nan_policy": "omit"})
        assert share_traced(omitting, GAPS[:count], paired, 4) == 1


@pytest.mark.parametrize("name", [name for name in SCIPY if not SCIPY[name][1]])
def test_groups_may_be_subsets_of_one_sample(name):
    test = statistic(name, {})
    assert share_traced(lambda x, g: test(x[g == 0], x[g == 1]), (A - 2, TRUTH), count=6) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: stats.kurtosis(x, 0, False, False, "omit"),
        lambda x, y: stats.mannwhitneyu(x, y, True, "less", 0)[0],
        lambda x, y: stats.rankdata(np.r_[x, y])[: len(x)].sum(),
        lambda x, y: stats.rankdata(np.r_[x, y[y > 1], x])[len(x) : len(x) + len(y[y > 1])].var(),
    ],
)
def test_arguments_by_position_and_ranks_of_joined_samples(function):
    assert share_traced(function, (A, B[:17]), paired=False) == 1


def test_weighted_means_of_scipy():
    for mean in (stats.gmean, stats.hmean):
        assert share_traced(lambda x, w, mean=mean: mean(x, weights=w), (A, WEIGHT)) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: stats.pearsonr(x, y).pvalue,
        lambda x, y: 1 if stats.pearsonr(x, y)[1] < 0.05 else 0,
        lambda x, y: stats.pearsonr(x, y),
        lambda x, y: stats.ttest_ind(x, y, trim=0.2)[0],
        lambda x, y: stats.ks_2samp(x, "norm")[0],
        lambda x, y: stats.spearmanr(x - x.mean(), y)[0],
        lambda x, y: stats.wilcoxon(np.log(x), np.log(y))[0],
        lambda x, y: stats.kendalltau(x, y)[0],
    ],
)
def test_what_is_not_understood_is_refused(function):
    with pytest.raises(Untraceable):
        traced(function, (A, B))


def test_chi_square_ignores_absent_classes():
    formula = ranks.chi_square(column(0), column(1), [0, 1], [-1, 2, 3, 5, 7])
    table = stats.contingency.crosstab(TRUTH, GRADE).count
    want = stats.chi2_contingency(table, correction=False).statistic
    assert evaluate([formula], {(0, 0): TRUTH, (0, 1): GRADE}) == pytest.approx(want)


def test_pooled_ranks_have_one_shape():
    groups = [column(0, sample) for sample in range(3)]
    parts = walk([ranks.kruskal(*groups)])
    for x, inclusive in itertools.product(groups, BOTH):
        first, second, third = (ranks.rank_sum(x, y, inclusive=inclusive) for y in groups)
        assert first + second + third in set(parts)


TWO, MANY, SCORED = (TRUTH, GUESS), (GRADE, RATED), (TRUTH, SCORE)
AVERAGES = combinations(average=["micro", "macro", "weighted", None], zero_division=["warn", 0, 1])
F_SCORES = [
    (TWO, combinations(pos_label=[0, 1], zero_division=["warn", 1.0, np.nan])),
    (MANY, [*AVERAGES, *combinations(average=["micro", "weighted", None], labels=[[7, 2]])]),
]
SKLEARN = {
    "accuracy_score": [(MANY, combinations(normalize=BOTH))],
    "balanced_accuracy_score": [(MANY, combinations(adjusted=BOTH))],
    **dict.fromkeys(["precision_score", "recall_score", "f1_score"], F_SCORES),
    "fbeta_score": [(TWO, combinations(beta=[0, 0.5, 2]))],
    "cohen_kappa_score": [(MANY, combinations(weights=[None, "linear", "quadratic"]))],
    "confusion_matrix": [
        (MANY, combinations(labels=[None, [-1, 2, 3, 7]])),
        (TWO, combinations(normalize=["true", "pred", "all"])),
    ],
    "matthews_corrcoef": [(TWO, [{}]), (MANY, [{}])],
    "roc_auc_score": [(SCORED, [{}]), ((3.0 - 2 * TRUTH, SCORE.astype("f4")), [{"average": None}])],
    "average_precision_score": [(SCORED, combinations(pos_label=[0, 1]))],
    "log_loss": [(SCORED, combinations(normalize=BOTH, labels=[None, [0, 1]]))],
    "brier_score_loss": [
        (SCORED, combinations(pos_label=[None, 0], scale_by_half=["auto", False])),
        ((TRUTH + 1, SCORE), [{}]),
    ],
    "mean_absolute_percentage_error": [((A, B), [{"multioutput": "uniform_average"}])],
    **dict.fromkeys(
        ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error", "r2_score"],
        [((A, B), [{}]), ((TRUTH.astype("u1"), GUESS.astype("u1")), [{}])],
    ),
}


@pytest.mark.parametrize("name", sklearn_rules.RULES)
def test_sklearn(name):
    metric = getattr(pytest.importorskip("sklearn.metrics"), name)
    for data, options in SKLEARN[name]:
        for keywords in options:

            def plain(t, p, keywords=keywords):
                return metric(t, p, **keywords)

            def weighted_subset(t, p, w, keywords=keywords):
                return metric(t[w > 0.2], p[w > 0.2], sample_weight=w[w > 0.2], **keywords)

            assert share_traced(plain, data, count=3) > 0.5
            assert share_traced(weighted_subset, (*data, WEIGHT), count=2) > 0
            # With a row or two of each class, most resamples lack one.
            rows = [*np.unique(data[0], return_index=True)[1], 5]
            share_traced(plain, [each[rows] for each in data], count=8)


def test_a_class_that_the_data_lack_fails_a_guard():
    metrics = pytest.importorskip("sklearn.metrics")
    guards = traced(metrics.f1_score, TWO).guards
    assert evaluate(guards, {(0, 0): TRUTH, (0, 1): GUESS}).all()
    assert not evaluate(guards, {(0, 0): [*TRUTH, 2], (0, 1): [*GUESS, 1]}).all()
