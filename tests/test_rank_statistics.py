"""The statistics of ranks and classes, against SciPy, scikit-learn and exact fractions."""

import functools
import itertools
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import restrap as rs

rng = np.random.default_rng(8)
A, B, C = (rng.normal(shift, 1, n).round(1) for shift, n in [(0, 30), (0.5, 41), (0.2, 17)])
LABELS = (rng.random(60) < 0.4).astype(int)
SCORES = (LABELS + rng.normal(size=60)).round(1)
GRADES = rng.integers(3, size=60)
TEXT = np.where(LABELS, "yes", "no")


def pearson(x, y):
    return stats.chi2_contingency(stats.contingency.crosstab(x, y).count, correction=False)[0]


def d_from_t(x, y):
    return stats.ttest_ind(x, y)[0] * np.sqrt(1 / len(x) + 1 / len(y))


PEERS = [
    (rs.spearman, (GRADES, SCORES), lambda x, y: stats.spearmanr(x, y)[0]),
    (rs.auc, (LABELS, SCORES), metrics.roc_auc_score),
    (rs.average_precision, (LABELS, SCORES), metrics.average_precision_score),
    (rs.chi_square, (LABELS, GRADES), pearson),
    (rs.mann_whitney, (A, B), lambda x, y: stats.mannwhitneyu(x, y)[0]),
    (rs.kruskal, (A, B, C), lambda *groups: stats.kruskal(*groups)[0]),
    (rs.ks, (A, B), lambda x, y: stats.ks_2samp(x, y, method="asymp")[0]),
    (rs.cohens_d, (A, B), d_from_t),
]


@pytest.mark.parametrize(("statistic", "data", "peer"), PEERS, ids=lambda each: str(each)[:17])
def test_replicates_and_intervals_are_the_peers(statistic, data, peer):
    options = {"n_resamples": 50, "rng": 1, "confidence_level": 0.5}
    want = rs.bootstrap(data, peer, paired=statistic.columns > 1, trace=False, **options)
    got = rs.bootstrap(data, pickle.loads(pickle.dumps(statistic)), **options)
    assert statistic(*data) == pytest.approx(peer(*data), rel=1e-12)
    np.testing.assert_allclose(got.bootstrap_distribution, want.bootstrap_distribution, atol=1e-11)
    np.testing.assert_allclose(got.confidence_interval, want.confidence_interval, atol=1e-10)
    streamed = rs.bootstrap(data, statistic, keep=False, **options)
    assert streamed.confidence_interval == got.confidence_interval


def midranks(values):
    return [Fraction(sum(2 * (v < x) + (v == x) for v in values) + 1, 2) for x in values]


def exact_u(x, y):
    return sum(Fraction(2 * (a > b) + (a == b), 2) for a in x for b in y)


def exact_ks(x, y):
    shares = [[Fraction(sum(v <= t for v in s), len(s)) for s in (x, y)] for t in x + y]
    return max(abs(first - second) for first, second in shares)


def exact_between(x, y):
    ranks = midranks(x + y)
    return sum(ranks[: len(x)]) ** 2 / len(x) + sum(ranks[len(x) :]) ** 2 / len(y)


def exact_products(x, y):
    return sum(a * b for a, b in zip(midranks(x), midranks(y), strict=True))


def exact_precision(labels, scores):
    rows = list(zip(labels, scores, strict=True))
    above = [[hit for hit, s in rows if s >= score] for label, score in rows if label]
    return sum(Fraction(sum(hits), len(hits)) for hits in above)


def exact_table(x, y):
    rows = list(zip(x, y, strict=True))
    return sum(Fraction(rows.count((a, b)), x.count(a) * y.count(b)) for a, b in rows)


def check_tails(data, statistic, observed, values):
    for alternative, sign in ("greater", 1), ("less", -1):
        found = rs.permutation_test(data, statistic, alternative=alternative, n_resamples=np.inf)
        share = np.mean([sign * value >= sign * observed for value in values])
        assert found.pvalue == pytest.approx(share, rel=1e-12)


# 0.1 + 0.2 is not 0.3, here or in SciPy. The outlier must not blur the other values.
POOLS = [
    [0.3, 0.1 + 0.2, 0.1, 0.7, 0.3, 0.1, 0.9, 0.7, 0.2, 0.3],
    [1e300, 1e-9, 2e-9, -np.inf, 3e-9, 1e-9, 0.0, np.inf, -0.0, 4e-9],
]


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    ("statistic", "exact"),
    [(rs.mann_whitney, exact_u), (rs.ks, exact_ks), (rs.kruskal, exact_between)],
    ids=["mann_whitney", "ks", "kruskal"],
)
def test_exact_ties_between_groups(statistic, exact, pool):
    values = [
        exact([pool[i] for i in chosen], [v for i, v in enumerate(pool) if i not in chosen])
        for chosen in itertools.combinations(range(10), 4)
    ]
    check_tails((pool[:4], pool[4:]), statistic, values[0], values)


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize(
    ("statistic", "x", "exact"),
    [
        (rs.spearman, [1, 2, 2, 3, 5, 4], exact_products),
        (rs.auc, [1, 0, 0, 1, 0, 1], exact_products),
        (rs.average_precision, [1, 0, 0, 1, 0, 1], exact_precision),
        (rs.chi_square, [1, 2, 0, 1, 2, 1], exact_table),
    ],
    ids=["spearman", "auc", "average_precision", "chi_square"],
)
def test_exact_ties_between_pairings(statistic, x, exact, pool):
    values = [exact(x, list(y)) for y in itertools.permutations(pool[:6])]
    check_tails((x, pool[:6]), statistic, values[0], values)


@pytest.mark.parametrize("statistic", [rs.spearman, rs.auc, rs.average_precision])
def test_whole_weights_are_repeated_rows(statistic):
    times = GRADES
    repeated = statistic(LABELS.repeat(times), SCORES.repeat(times))
    found = rs.bootstrap((LABELS, SCORES), statistic, weights=times / 7, n_resamples=99, rng=1)
    assert found.estimate == pytest.approx(repeated, rel=1e-12)


@pytest.mark.parametrize(
    "labels",
    [
        TEXT,
        TEXT.tolist(),
        pd.Series(TEXT),
        pd.Series(TEXT, dtype="category"),
        pd.Series(pd.Categorical(np.where(LABELS, "high", "low"), ["low", "high"], ordered=True)),
        pl.Series("ill", TEXT),
        LABELS == 1,
        LABELS + 1,
        2.0 * LABELS - 1,
        LABELS - 1,
    ],
)
@pytest.mark.parametrize("statistic", [rs.auc, rs.average_precision, rs.chi_square], ids=str)
def test_labels_of_any_kind(statistic, labels):
    other = GRADES if statistic is rs.chi_square else SCORES
    got, want = (
        rs.permutation_test((each, other), statistic, n_resamples=99, rng=1)
        for each in (labels, LABELS)
    )
    np.testing.assert_allclose(got.null_distribution, want.null_distribution, rtol=1e-13)


def test_the_positive_class_can_be_named_and_is_shown():
    area = metrics.roc_auc_score(LABELS, SCORES)
    assert rs.auc.of("no")(TEXT, SCORES) == pytest.approx(1 - area)
    assert rs.auc.of(0)(LABELS, SCORES) == pytest.approx(1 - area)
    frame = pd.DataFrame({"ill": TEXT, "risk": SCORES})
    assert "'yes'" in str(rs.bootstrap(frame, rs.auc, n_resamples=99, rng=1))
    both = rs.bootstrap(frame, [rs.auc, rs.average_precision], n_resamples=99, rng=1)
    assert both.estimate[0] == pytest.approx(area)


def test_missing_text_is_refused_or_omitted():
    labels = [None, *TEXT[1:].tolist()]
    with pytest.raises(ValueError, match="nan_policy"):
        rs.auc(labels, SCORES)
    assert rs.auc(labels, SCORES, nan_policy="omit") == rs.auc(LABELS[1:], SCORES[1:])


def test_areas_are_compared_between_groups():
    want = rs.auc(LABELS[:30], SCORES[:30]) - rs.auc(LABELS[30:], SCORES[30:])
    difference = rs.Difference(rs.auc)
    assert difference((TEXT[:30], SCORES[:30]), (TEXT[30:], SCORES[30:])) == pytest.approx(want)
    found = rs.permutation_test((LABELS + 1, SCORES), difference, by=np.arange(60) // 30, rng=1)
    assert found.statistic == pytest.approx(want)


@pytest.mark.parametrize(
    ("statistic", "data", "message"),
    [
        (rs.auc, (SCORES, LABELS), "two classes, and then the scores"),
        (rs.auc, (["a"] * 60, SCORES), "only one class"),
        (rs.average_precision, (0 * LABELS, SCORES), "only one class"),
        (rs.auc.of("ill"), (TEXT, SCORES), "not the positive class"),
        (rs.auc, (TEXT,), "takes one sample of 2 columns"),
        (rs.auc, (TEXT[1:], SCORES), "same length"),
        (rs.auc, (pd.Series(TEXT)[::-1], pd.Series(SCORES)), "index|label"),
        (rs.chi_square, ([10, 20, 3], [30, 5, 9]), "not a table of counts"),
        (rs.chi_square, (SCORES, SCORES), "at most 400 cells"),
    ],
)
def test_refusals(statistic, data, message):
    with pytest.raises(ValueError, match=message):
        statistic(*data)


def test_several_quantiles_share_their_resamples():
    levels, options = [0.1, 0.5, 0.9], {"n_resamples": 99, "rng": 1, "method": "percentile"}
    found = rs.bootstrap(B, rs.Quantile(levels), **options)
    want = np.quantile(B[rs.indices(len(B), 99, rng=1)], levels, axis=1)
    np.testing.assert_allclose(found.bootstrap_distribution, want, atol=1e-14)
    matrix = np.column_stack([A, -A])
    np.testing.assert_allclose(rs.Quantile(levels)(matrix), np.quantile(matrix, levels, axis=0))
    assert rs.Quantile([0.5])(A).shape == (1,)
    for bad in [], [0.5, 2], [[0.5]]:
        with pytest.raises((ValueError, TypeError), match="q "):
            rs.Quantile(bad)


@pytest.mark.parametrize("statistic", [rs.spearman, rs.auc], ids=str)
@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_ties_of_many_rows_are_settled_precisely(statistic, alternative):
    """A low row and a high one cancel in the ranks, though the high is 0.3 but for its last bit."""
    steps = np.repeat([-1, 0, 1], [50, 5900, 50])
    x, y = np.arange(6000) % 111 == 0, np.array([0.1, 0.3, 0.1 + 0.2])[steps + 1]
    options = {"alternative": alternative, "n_resamples": 99, "rng": 1}
    want = rs.permutation_test((x, steps), rs.correlation, **options)
    assert np.isclose(want.null_distribution, want.statistic).sum() > 5
    assert rs.permutation_test((x, y), statistic, **options).pvalue == want.pvalue


def test_long_samples_are_scanned_in_stretches():
    generator = np.random.default_rng(4)
    labels, scores = generator.random(3000) < 0.3, generator.normal(size=3000).round(2)
    for statistic, _, peer in PEERS[:3]:
        found = rs.bootstrap((labels, scores), statistic, n_resamples=41, rng=1, method="basic")
        rows = rs.indices(3000, 41, rng=1)[-1]
        assert found.bootstrap_distribution[-1] == pytest.approx(peer(labels[rows], scores[rows]))
        left_out = rs.jackknife((labels, scores), statistic).values[-1]
        assert left_out == pytest.approx(peer(labels[:-1], scores[:-1]), rel=1e-10)


def shifting_classes(rng, n):
    """Each data set has its own few classes in one column, and one or two in the other."""
    return rng.integers(2, size=n) + rng.integers(3), rng.poisson(rng.choice([0.3, 2]), n) * 0.5


def last_class_area(labels, scores):
    above = scores[labels == labels.max(), None] - scores[labels != labels.max()]
    return (np.sign(above).mean() + 1) / 2 if above.size else np.nan


def pearson_by_hand(x, y):
    seen = (x == np.unique(x)[:, None]) @ (1.0 * (y[:, None] == np.unique(y)))
    expected = np.outer(seen.sum(1), seen.sum(0)) / len(x)
    return ((seen - expected) ** 2 / expected).sum()


OF_CLASSES = {
    "chi_square": (rs.chi_square, pearson_by_hand),
    "auc": (rs.auc, last_class_area),
    "listed": (
        [rs.auc, rs.chi_square],
        lambda *d: (last_class_area(*d), pearson_by_hand(*d)),
    ),
    "beside a function": (
        [rs.auc, rs.chi_square, lambda x, y: x.mean()],
        lambda *d: (last_class_area(*d), pearson_by_hand(*d), d[0].mean()),
    ),
    "traced": (
        lambda x, y: metrics.f1_score(x, (y > 0) + 1, average="macro"),
        lambda x, y: metrics.f1_score(x[:], (y > 0) + 1, average="macro"),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OF_CLASSES)
def test_each_data_set_has_its_own_classes(name):
    def answers(statistic):
        drawn = rs.simulate(shifting_classes, statistic, 6, n_resamples=30, rng=1)
        data = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 1, 0, 1])
        options = {"alternative": "greater", "n_resamples": 30, "rng": 1}
        tested = rs.monte_carlo_test(data, shifting_classes, statistic, **options)
        options = {"truth": 0.5, "n_datasets": 5, "n_resamples": 12, "keep": True, "rng": 1}
        covered = rs.coverage(shifting_classes, statistic, 9, methods=["percentile"], **options)
        options = {"permutation_type": "pairings", "alternative": "greater", "n_resamples": 19}
        test = functools.partial(rs.permutation_test, statistic=statistic, **options)
        powered = rs.power(test, shifting_classes, 9, significance=0.1, n_resamples=5, rng=1)
        return (
            drawn.sampling_distribution,
            tested.null_distribution,
            covered.intervals["percentile"],
            powered.pvalues,
        )

    for got, want in zip(*map(answers, OF_CLASSES[name]), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)


@pytest.mark.parametrize("name", ["chi_square", "auc"])
def test_compiled_code_finds_the_classes_at_each_call(name):
    statistic, by_hand = OF_CLASSES[name]
    for shift in 0, 1:
        data = LABELS + shift, GRADES * (1 + shift) + LABELS * shift
        assert rs.jit.estimate(data, statistic) == pytest.approx(by_hand(*data))


@pytest.mark.filterwarnings("ignore")
def test_the_standard_error_of_a_table_allows_other_classes_too():
    def parent(rng, n):
        return rng.integers(2, size=n), rng.integers(rng.choice([2, 5]), size=n)

    def interval(*data):
        return rs.bootstrap(data, rs.chi_square, method="studentized", rng=1).confidence_interval

    options = {"truth": 1, "n_datasets": 6, "n_resamples": 9999, "keep": True, "rng": 1}
    found = rs.coverage(parent, rs.chi_square, 200, methods=["studentized", interval], **options)
    assert np.isfinite(found.intervals["studentized"]).all()
    lows = (found.intervals[name][0] for name in ("studentized", "interval"))
    np.testing.assert_allclose(*lows, atol=0.7)  # their resamples differ


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_spearman_is_exactly_one_for_equal_ranks_and_undefined_for_a_constant(scale):
    x, weights = np.random.default_rng(1).random((2, 150))
    assert rs.spearman(x, x**3) == rs.spearman(x, x, weights=weights * scale) == 1
    assert np.isnan(rs.spearman(np.ones(150), x, weights=weights * scale))
