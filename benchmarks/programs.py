"""Statistics as people write them for `scipy.stats`, to be run unchanged under restrap."""

import math
from collections import namedtuple
from functools import partial

import numpy as np
import scipy.stats
from scipy import stats
from sklearn import metrics

rng = np.random.default_rng(11)
control, low, high = (rng.lognormal(shift, 0.5, n) for shift, n in [(0, 45), (0.1, 70), (0.3, 55)])
before = rng.normal(120, 12, 150).round()
after = before + rng.normal(-2, 6, 150).round()
returns = rng.standard_t(5, 750) / 100
arm = rng.integers(2, size=800)
converted = rng.random(800) < 0.2 + 0.05 * arm
risk = np.clip(0.2 + 0.2 * converted + rng.normal(0, 0.15, 800), 0.01, 0.99)
grade = rng.integers(4, size=600)
rated = np.where(rng.random(600) < 0.7, grade, rng.integers(4, size=600))
SETTINGS = {"days": 252, "tail": 5}

Program = namedtuple("Program", "name verb data statistic options")
Line = namedtuple("Line", "slope intercept")


def welch(a, b, axis=-1):
    error = a.var(axis=axis, ddof=1) / a.shape[axis] + b.var(axis=axis, ddof=1) / b.shape[axis]
    return (a.mean(axis=axis) - b.mean(axis=axis)) / np.sqrt(error)


def hedges_g(a, b):
    df = a.size + b.size - 2
    pooled = math.sqrt(sum((len(g) - 1) * g.std(ddof=1) ** 2 for g in (a, b)) / df)
    if pooled == 0:
        return 0.0
    return (1 - 3 / (4 * df - 1)) * float(np.mean(a) - np.mean(b)) / pooled


def between_groups(*groups):
    grand = sum(g.sum() for g in groups) / sum(len(g) for g in groups)
    return np.sum([len(g) * (g.mean() - grand) ** 2 for g in groups])


def sortino(r):
    r = np.asarray(r, dtype=float)
    downside = np.sqrt(np.mean(np.minimum(r, 0) ** 2))
    return r.mean() / downside * SETTINGS["days"] ** 0.5


def shortfall(r):
    return -r[r <= np.percentile(r, SETTINGS["tail"])].mean()


def odds_ratio(treated, event):
    treated = treated.astype(bool)
    a, b = np.sum(treated & event), np.sum(treated & ~event)
    c, d = np.count_nonzero(~treated & event), np.count_nonzero(~treated & ~event)
    return math.log((a * d) / (b * c))


def agreement(first, second):
    gap = second - first
    bias, reach = gap.mean(), 1.96 * gap.std(ddof=1)
    return bias - reach, bias, bias + reach


def concordance(x, y):
    c = np.cov(x, y, bias=True)
    return 2 * c[0, 1] / (c[0][0] + c[1][1] + (x.mean() - y.mean()) ** 2)


def line(x, y):
    fit = scipy.stats.linregress(x, y)
    return Line(fit.slope, fit.intercept)


def youden(cut):
    def index(truth, score):
        called = (score >= cut).astype(int)
        sensitivity = metrics.recall_score(truth, called)
        return sensitivity + metrics.recall_score(truth, called, pos_label=0) - 1

    return index


def signed_ranks(x, y):
    from scipy.stats import wilcoxon

    statistic, _ = wilcoxon(x, y, alternative="greater")
    return statistic


def boot(name, data, statistic, **options):
    return Program(f"bootstrap {name}", "bootstrap", data, statistic, options)


def permute(name, data, statistic, **options):
    return Program(f"permute {name}", "permutation_test", data, statistic, options)


PROGRAMS = [
    permute("Welch's t by hand", (control, high), welch),
    permute("sum of squares between groups", (control, low, high), between_groups),
    permute("kruskal", (control, low, high), lambda *g: stats.kruskal(*g)[0]),
    permute(
        "trimmed means",
        (control, high),
        lambda a, b: stats.trim_mean(a, 0.2) - stats.trim_mean(b, proportiontocut=0.2),
    ),
    permute("wilcoxon", (before, after), signed_ranks, permutation_type="samples"),
    permute(
        "labels against fixed scores",
        (arm,),
        lambda g: risk[g == 1].mean() - risk[g == 0].mean(),
        permutation_type="pairings",
    ),
    boot("Hedges' g", (control, high), hedges_g),
    boot("Sortino ratio", (returns,), sortino),
    boot("expected shortfall", (returns,), shortfall),
    boot("quartiles", (low,), partial(np.percentile, q=[25, 50, 75])),
    boot("excess kurtosis", (returns,), partial(stats.kurtosis, bias=False)),
    boot("log odds ratio", (arm, converted), odds_ratio, paired=True),
    boot("limits of agreement", (before, after), agreement, paired=True),
    boot("concordance", (before, after), concordance, paired=True),
    boot("linregress", (before, after), line, paired=True),
    boot("R squared", (before, after), metrics.r2_score, paired=True),
    boot("Youden's index", (converted, risk), youden(0.3), paired=True),
    boot("Gini", (converted, risk), lambda y, p: 2 * metrics.roc_auc_score(y, p) - 1, paired=True),
    boot("log loss", (converted, risk), metrics.log_loss, paired=True),
    boot(
        "weighted kappa",
        (grade, rated),
        partial(metrics.cohen_kappa_score, weights="quadratic"),
        paired=True,
    ),
]
