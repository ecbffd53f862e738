"""The cases of the sweep. Each is named by its verb, statistic, size and whatever else it sets."""

import functools
import itertools
import math
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import formulas
import numba
import numpy as np
import with_restrap
import with_scipy
from scipy import stats

import restrap as rs

_COUNTABLE = 100_000  # with more rows, SciPy spends seconds on counting the arrangements


class Job(NamedTuple):
    ours: Callable  # of a count of replicates
    draws: int  # in a replicate
    scipy: Callable | None = None  # of a count and a batch
    count: int | None = None  # or as many as suit


@numba.njit
def compiled_mean(x):
    return x.mean()


# For each: restrap's, SciPy's, and the columns of a sample.
STATISTICS = {
    "mean": (rs.mean, formulas.mean, 1),
    "sd": (rs.sd, formulas.sd, 1),
    "var": (rs.var, lambda x, axis: x.var(axis, ddof=1), 1),
    "median": (rs.median, formulas.median, 1),
    "quantile": (rs.Quantile(0.9), lambda x, axis: np.quantile(x, 0.9, axis), 1),
    "trimmed": (rs.TrimmedMean(0.1), lambda x, axis: stats.trim_mean(x, 0.1, axis), 1),
    "paired_t": (rs.paired_t, formulas.paired_t, 1),
    "njit": (compiled_mean, formulas.mean, 1),
    "callable": (lambda x, axis: x[..., 1:].mean(axis), lambda x, axis: x[..., 1:].mean(axis), 1),
    "traced": (stats.skew, stats.skew, 1),
    "spearman": (
        rs.spearman,
        lambda *xy, axis: formulas.correlation(*stats.rankdata(xy, axis=-1)),
        2,
    ),
    "mann_whitney": (rs.mann_whitney, lambda a, b, axis: stats.mannwhitneyu(a, b, axis=axis)[0], 1),
    "ratio": (rs.ratio, formulas.ratio, 2),
    "correlation": (rs.correlation, formulas.correlation, 2),
    "line": (rs.ols, formulas.line, 2),
    "difference": (rs.mean_difference, formulas.mean_difference, 1),
    "welch_t": (rs.welch_t, formulas.welch_t, 1),
    "anova_f": (rs.anova_f, formulas.anova_f, 1),
    "medians": (
        rs.Difference(rs.median),
        lambda a, b, axis: np.median(a, axis) - np.median(b, axis),
        1,
    ),
    "lift": (rs.Lift(rs.mean), lambda a, b, axis: a.mean(axis) / b.mean(axis) - 1, 1),
}

DATA = {
    "normal": lambda rng, n: rng.normal(10, 1, n),
    "tied": lambda rng, n: rng.integers(1, 6, n) / 10,
    "sorted": lambda rng, n: np.sort(rng.normal(10, 1, n)),
    "binary": lambda rng, n: rng.permutation(np.arange(n) % 20 == 0).astype(float),
    "skewed": lambda rng, n: rng.lognormal(0, 3, n),
    "outlier": lambda rng, n: np.append(rng.normal(10, 1, n - 1), 1e12),
}

# For each, from a sample's size: the scheme, and the units that a replicate draws.
SCHEMES = {
    None: lambda n: (None, n),
    "strata-few": lambda n: (rs.Strata(np.arange(n) % 3), n),
    "strata-many": lambda n: (rs.Strata(np.arange(n) % (n // 3)), n),
    "clusters": lambda n: (rs.Clusters(np.arange(n) // 7), -(-n // 7)),
    "circular": lambda n: (rs.Blocks(7), -(-n // 7)),
    "moving": lambda n: (rs.Blocks(7, "moving"), -(-n // 7)),
    "stationary": lambda n: (rs.Blocks(7, "stationary"), -(-n // 7)),
    "counts": lambda n: (rs.Counts(), n),
    "bayesian": lambda n: (rs.Bayesian(), n),
    "poisson": lambda n: (rs.Poisson(), n),
    "residuals": lambda n: (rs.Residuals(), n),
    "shuffled": lambda n: (rs.Residuals(replace=False), n),
    "wild": lambda n: (rs.Wild(), n),
    "mammen": lambda n: (rs.Wild("mammen"), n),
    "webb": lambda n: (rs.Wild("webb"), n),
    "wild-clusters": lambda n: (rs.Wild(clusters=np.arange(n) // 7), -(-n // 7)),
}

PARENTS = {
    "normal": stats.norm(),
    "uniform": stats.uniform(),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(1),
    "gamma": stats.gamma(2),
    "t": stats.t(3),
    "beta": stats.beta(0.5, 2),
    "poisson": stats.poisson(30),
}


@functools.cache
def _workers(kind):
    if kind == "process":
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return ThreadPoolExecutor(1) if kind == "thread" else 1


def _prepare(statistic, n, data="normal"):
    """Give both statistics and the arrays; `n` is a size, or a tuple of one for each sample."""
    (ours, theirs, columns), rng = STATISTICS[statistic], np.random.default_rng(0)
    sizes = n if isinstance(n, tuple) else (n,) * columns
    return ours, theirs, tuple(DATA[data](rng, size) for size in sizes)


def _regression(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, 0] + rng.standard_normal(n)


def _size(arrays):
    return sum(array.size for array in arrays)


def bootstrap(statistic, n, data="normal", scheme=None, count=None, executor=None, **options):
    ours, theirs, arrays = _prepare(statistic, n, data)
    call = partial(with_restrap.bootstrap, arrays, ours, workers=_workers(executor), **options)
    if scheme:
        design, units = SCHEMES[scheme](n)
        units = n if statistic in ("median", "njit") else units
        return Job(partial(call, scheme=design), units * len(arrays))
    method, paired = options.get("method", "percentile"), STATISTICS[statistic][2] > 1
    scipy = partial(with_scipy.bootstrap, arrays, theirs, method=method, paired=paired)
    can = method == "percentile" or (method == "BCa" and count and n < 2000)  # BCa costs it n**2
    inner = 100 if (statistic, method) == ("median", "studentized") else 0
    return Job(call, _size(arrays) * (1 + inner), scipy if can else None, count)


def ols(p, n, scheme=None):
    (X, y), (design, units) = _regression(n, p), SCHEMES[scheme](n)
    scipy = partial(with_scipy.bootstrap, (np.arange(n),), formulas.ols_of_rows(X, y))
    call = partial(with_restrap.bootstrap, (X, y), rs.ols, scheme=design)
    return Job(call, units * (p + 1), None if scheme else scipy)


def coefficient(p, n, scheme):
    design, units = SCHEMES[scheme](n)
    call = partial(with_restrap.coefficient, _regression(n, p), p, scheme=design)
    return Job(call, units * (p + 1))


def permutation(statistic, n, data="normal", scheme=None, count=None, executor=None, **options):
    ours, theirs, arrays = _prepare(statistic, n, data)
    call = partial(with_restrap.permutation, arrays, ours, workers=_workers(executor), **options)
    if scheme == "strata":
        labels = tuple(np.arange(size) % 7 for size in n)
        return Job(partial(call, scheme=rs.Strata(labels)), sum(n))
    if scheme == "clusters":
        labels = tuple(np.arange(size) // 3 * len(n) + g for g, size in enumerate(n))
        return Job(partial(call, scheme=rs.Clusters(labels)), sum(n) // 3)
    ways = math.comb(sum(n), n[0]) if len(n) == 2 and min(n) < 20 else math.inf
    scipy = partial(with_scipy.permutation, arrays, theirs)
    return Job(
        call, sum(n), scipy if sum(n) < _COUNTABLE else None, ways if ways < 10**7 else count
    )


def flips(statistic, n, data="normal"):
    ours, theirs, arrays = _prepare(statistic, n, data)
    call = partial(with_restrap.permutation, arrays, ours, permutation_type="samples")
    scipy = partial(with_scipy.permutation, arrays, theirs, permutation_type="samples")
    scipy = scipy if n < 1000 else None  # it loops over rows for each batch, so needs huge ones
    return Job(call, n, scipy, 2**n if n < 24 else None)


def pairings(statistic, n):
    ours, theirs, (x, y) = _prepare(statistic, n)

    def of_y(y, axis):
        return theirs(x, y)

    scipy = partial(with_scipy.permutation, (y,), of_y, permutation_type="pairings")
    call = partial(with_restrap.permutation, (x, y), ours)
    return Job(call, n, scipy if n < _COUNTABLE else None, math.factorial(n) if n < 11 else None)


def wide(variables, n):
    arrays = tuple(np.random.default_rng(0).standard_normal((2, variables, n)))
    call = partial(with_restrap.permutation, arrays, rs.mean_difference, axis=1)
    scipy = partial(with_scipy.permutation, arrays, formulas.mean_difference, axis=1)
    return Job(call, _size(arrays), scipy)


def _counted(verb, *arguments, **options):
    return lambda count: with_restrap.call(verb, *arguments, n_resamples=count, **options)


def sample(statistic, n, size, replace=False):
    ours, _, arrays = _prepare(statistic, n)
    return Job(_counted(rs.sample, arrays, ours, size, replace=replace), size * len(arrays))


def simulate(statistic, n, parent):
    return Job(_counted(rs.simulate, PARENTS[parent], STATISTICS[statistic][0], n), n)


def monte_carlo(statistic, n):
    ours, theirs, (x,) = _prepare(statistic, n)
    call = _counted(rs.monte_carlo_test, x, PARENTS["normal"], ours)
    return Job(call, n, partial(with_scipy.monte_carlo, x, theirs))


def jackknife(statistic, n):
    """Count the whole jackknife as one replicate, since it should cost a few passes."""
    ours, _, arrays = _prepare(statistic, n)
    return Job(lambda _: rs.jackknife(arrays, ours, workers=1), _size(arrays), count=1)


def draw(function, n, scheme=None, **options):
    call = partial(getattr(rs, function), n, scheme=SCHEMES[scheme](n)[0], rng=1, **options)
    return Job(call, n)


def coverage(statistic, n):
    call = partial(with_restrap.coverage, PARENTS["exponential"], STATISTICS[statistic][0])
    return Job(
        partial(call, n, 1, 999), 999 * n, lambda count, _: with_scipy.coverage(n, 999, count)
    )


def power(statistic, n):
    ours, theirs, _ = STATISTICS[statistic]
    call = partial(with_restrap.power, (stats.norm(0.5), stats.norm()), ours, (n, n), 999)
    return Job(call, 999 * 2 * n, lambda count, _: with_scipy.power(theirs, n, 0.5, 999, count))


@numba.njit
def _compiled_interval(data, statistic, count):
    return rs.jit.interval(data, statistic, count, rs.jit.key(1), 0.95, "percentile")


@numba.njit
def _compiled_pvalue(data, statistic, count):
    return rs.jit.pvalue(data, statistic, count, rs.jit.key(1))


def jit(statistic, n):
    ours, _, arrays = _prepare(statistic, n)
    if isinstance(n, tuple):
        return permutation(statistic, n)._replace(ours=partial(_compiled_pvalue, arrays, ours))
    return bootstrap(statistic, n)._replace(ours=partial(_compiled_interval, arrays[0], ours))


# Where the kernels change method. Draws with replacement pack 3 rows to a word up to n = 16, look
# tuples up in a table up to 64, pack 2 up to 2,048, and go block by block above 8,192.
_REPLACEMENT = [2, 3, 7, 16, 17, 64, 65, 333, 2048, 2049, 8192, 8193, 30_011, 300_007, 1_000_003]
# Coins come in words of 64, and split groups no more unequal than 1 to 7. A shuffle stores only
# what has moved if there are more than 65,536 rows and 64 for each step.
_SPLITS = [(2, 2), (3, 5), (9, 10), (3, 300), (17, 19), (32, 32), (32, 33), (333, 334)]
_SPLITS += [(100, 700), (100, 701), (3, 30_000), (30_000, 3), (100, 71_836), (100, 71_837)]
_SPLITS += [(30_011, 30_013), (50_000, 500_000), (500_001, 500_003)]
_ODD = [7, 333, 30_011]
_ODD_SPLITS = [(17, 19), (333, 334), (100, 701), (3, 30_000), (30_011, 30_013)]
_AWKWARD = [kind for kind in DATA if kind != "normal"]
_OF_ROWS = ["strata-few", "strata-many", "clusters", "circular", "moving", "stationary"]
_WILD = ["wild", "mammen", "webb", "wild-clusters"]
_COUNTS = [99, 999, 9999, 1_000_003]

# A verb, and lists of its arguments: the first two by position. Every combination is a case.
GRID = [
    (bootstrap, ["mean", "sd", "median"], [*_REPLACEMENT, 10_000_019], {}),
    (bootstrap, ["line"], _REPLACEMENT[2:], {}),
    (bootstrap, ["var", "quantile", "trimmed", "paired_t", "ratio", "correlation"], _ODD, {}),
    (bootstrap, ["njit", "callable"], [*_ODD, 8192, 8193, 1_000_003], {}),
    (bootstrap, ["difference", "welch_t", "medians", "lift"], [(17, 19), (3, 30_000)], {}),
    (bootstrap, ["mean", "sd", "median", "line"], [21, 3001], {"data": _AWKWARD}),
    (bootstrap, ["mean", "median"], [21, 333], {"count": _COUNTS[:3], "method": ["BCa"]}),
    (bootstrap, ["mean", "sd", "median", "line"], [21], {"count": _COUNTS}),
    (bootstrap, ["mean"], [7], {"count": [10**8], "keep": [True, False]}),
    (bootstrap, ["mean"], [21], {"data": ["binary"], "count": [10**7], "keep": [True, False]}),
    (bootstrap, ["mean", "median", "line"], [333, 30_011], {"method": ["BCa", "studentized"]}),
    (bootstrap, ["mean", "median", "line", "njit"], [47, 30_011], {"scheme": _OF_ROWS}),
    (bootstrap, ["sd"], [333], {"scheme": _OF_ROWS, "data": ["normal", "outlier"]}),
    (bootstrap, ["mean", "median"], [21, 30_011], {"executor": ["thread", "process"]}),
    (bootstrap, ["traced", "spearman"], [47, 333, 30_011], {"data": ["normal", "tied"]}),
    (bootstrap, ["mean", "median"], _ODD, {"scheme": ["counts", "bayesian", "poisson"]}),
    (permutation, ["mann_whitney"], _ODD_SPLITS, {}),
    # More than 8 features go by counts, and more than 2**22 values are not stored.
    (ols, [1, 2, 3, 5, 10, 30, 100], [333, 10_007], {}),
    (ols, [10], [47, 50_021, 70_001, 300_007], {}),
    (ols, [3], [333, 30_011], {"scheme": ["residuals", *_WILD]}),
    (ols, [10], [3001], {"scheme": _OF_ROWS}),
    (coefficient, [3], [333, 30_011], {"scheme": ["shuffled", *_WILD]}),
    (coefficient, [1, 30], [2048, 2049], {"scheme": ["wild"]}),  # weights go 2,048 at a time
    (permutation, ["difference"], _SPLITS, {}),
    (permutation, ["welch_t", "medians", "lift"], [(9, 10), *_ODD_SPLITS], {}),
    (permutation, ["anova_f"], [(7, 8, 9), (333, 334, 335), (3, 3, 30_000), (21,) * 10], {}),
    (permutation, ["difference", "welch_t"], [(17, 19), (333, 334)], {"data": _AWKWARD}),
    (permutation, ["difference"], [(17, 19)], {"count": _COUNTS}),
    (permutation, ["difference"], [(17, 19)], {"count": [10**8], "keep": [False]}),
    (permutation, ["difference", "medians"], [(333, 334)], {"scheme": ["strata", "clusters"]}),
    (permutation, ["difference"], [(333, 334)], {"executor": ["thread", "process"]}),
    (flips, ["mean", "paired_t", "median"], [3, 17, 64, 65, 30_011], {}),
    (flips, ["mean"], [333], {"data": _AWKWARD}),
    (pairings, ["correlation"], [4, 9, 21, 2048, 2049, 300_007], {}),
    (wide, [2, 9, 101, 3001], [19, 333], {}),
    (sample, ["mean", "median", "line"], [1025, 100_003], {"size": [15, 500]}),
    # Resamples of under an eighth of the rows are listed, not counted.
    (sample, ["median"], [8000], {"size": [999, 1000], "replace": [False, True]}),
    # A long sample is drawn block by block only if a quarter of it is drawn.
    (sample, ["mean"], [1_000_000], {"size": [15, 249_999, 250_000], "replace": [True]}),
    (simulate, ["mean"], [2, 333], {"parent": list(PARENTS)}),
    (simulate, ["sd", "median", "njit"], _ODD, {"parent": ["normal"]}),
    (monte_carlo, ["mean", "median"], _ODD, {}),
    (jackknife, ["mean", "sd", "median", "trimmed", "line"], [333, 300_007], {}),
    (draw, ["indices"], [7, 2048, 2049, 8192, 8193, 300_007], {"replace": [True, False]}),
    (draw, ["indices"], [333], {"scheme": _OF_ROWS}),
    (draw, ["weights"], _ODD, {"scheme": [None, "wild"]}),
    (coverage, ["mean"], [5, 65, 333], {}),
    (power, ["difference"], [9, 333], {}),
    (jit, ["mean", "median"], [2, 17, 65, 2049, 8193, 300_007], {}),
    (jit, ["difference"], [(9, 10), *_ODD_SPLITS], {}),
]


def cases():
    """Yield each case's name, and a function that builds its `Job`."""
    for verb, subjects, sizes, options in GRID:
        for subject, n, *values in itertools.product(subjects, sizes, *options.values()):
            chosen = dict(zip(options, values, strict=True))
            lead = {ols: "p=", coefficient: "p=", wide: "variables="}.get(verb, "")
            size = "+".join(map(str, n)) if isinstance(n, tuple) else n
            words = [f"{name}={value}" for name, value in chosen.items() if value is not None]
            name = " ".join([verb.__name__, f"{lead}{subject}", f"n={size}", *words])
            yield name, partial(verb, subject, n, **chosen)
