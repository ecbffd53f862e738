"""The workloads, and who can do each.

A contender is a function of a count of replicates, and of a `batch` if it has one to tune. Each
workload's come in a dict: restrap first, then the baseline of the target, then the other peers.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import formulas
import numba
import numpy as np
import with_numpy
import with_peers
import with_restrap
import with_scipy
from agreement import same_exactly, same_interval, same_pvalue, same_rows, same_share
from scipy import stats

import restrap as rs


class Workload(NamedTuple):
    id: str
    title: str
    contenders: Callable[..., dict[str, Callable]]
    count: int  # replicates, or data sets
    draws: int  # in each of them
    target: float | None  # the least wanted of the baseline's time over restrap's
    agree: Callable = same_interval
    peer_target: float = 2
    whole: bool = False  # whether others must do it all, as their time is not proportional to it
    fixtures: tuple[str, ...] = ()  # passed to `contenders`


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def one_sample(name, n, method="percentile"):
    x, formula = 10 + normal(n), getattr(formulas, name)
    contenders = {
        "restrap": partial(with_restrap.bootstrap, (x,), getattr(rs, name), method=method),
        "SciPy": partial(with_scipy.bootstrap, (x,), formula, method=method),
        "foostrap": partial(with_peers.foostrap_bootstrap, x, name, method),
        "arch": partial(with_peers.arch_bootstrap, x, formula, method),
    }
    if name == "mean":
        contenders["rapidstats"] = partial(with_peers.rapidstats_mean, x, method)
    if method == "percentile":
        contenders["NumPy"] = partial(with_numpy.bootstrap, (x,), formula)
        contenders["dc_stat_think"] = partial(with_peers.dcst_bootstrap, x, name)
    return contenders


def line(n):
    x = normal(n)
    y = x + normal(n, seed=1)
    return {
        "restrap": partial(with_restrap.bootstrap, (x, y), rs.ols),
        "SciPy": partial(with_scipy.bootstrap, (x, y), formulas.line, paired=True),
        "NumPy": partial(with_numpy.regression, x, y),
        "dc_stat_think": partial(with_peers.dcst_line, x, y),
    }


def regression(n, predictors):
    X = normal(n, predictors)
    y = X.sum(1) + normal(n, seed=1)
    return {
        "restrap": partial(with_restrap.bootstrap, (X, y), rs.ols),
        "SciPy": partial(with_scipy.bootstrap, (np.arange(n),), formulas.ols_of_rows(X, y)),
        "NumPy": partial(with_numpy.regression, X, y),
    }


def two_groups(*shape, random=True, statistic=rs.mean_difference):
    a, b = normal(*shape), normal(*shape, seed=1)
    contenders = {
        "restrap": partial(
            with_restrap.permutation, (a, b), statistic, axis=a.ndim - 1, trace=False
        ),
        "SciPy": partial(with_scipy.permutation, (a, b), formulas.mean_difference, axis=-1),
    }
    if random and statistic is rs.mean_difference:
        contenders["NumPy"] = partial(with_numpy.permutation, a, b)
        if a.ndim == 1:
            contenders["dc_stat_think"] = partial(with_peers.dcst_permutation, a, b)
    return contenders


def several_groups(k, n):
    groups, greater = tuple(normal(k, n)), {"alternative": "greater"}
    return {
        "restrap": partial(with_restrap.permutation, groups, rs.anova_f, **greater),
        "SciPy": partial(with_scipy.permutation, groups, formulas.anova_f, **greater),
    }


def pairings(n):
    """SciPy is given only the sample that moves, which halves its shuffling."""
    (x, y), kind = normal(2, n), {"permutation_type": "pairings"}
    return {
        "restrap": partial(with_restrap.permutation, (x, y), rs.correlation, **kind),
        "SciPy": partial(with_scipy.permutation, (y,), partial(formulas.correlation, x), **kind),
    }


def sign_flips(n):
    x, flips = normal(n), {"permutation_type": "samples"}
    return {
        "restrap": partial(with_restrap.permutation, (x,), rs.mean, **flips),
        "SciPy": partial(with_scipy.permutation, (x,), formulas.mean, **flips),
        "NumPy": partial(with_numpy.sign_flips, x),
    }


def indices(n):
    return {"restrap": partial(rs.indices, n, rng=1), "NumPy": partial(with_numpy.indices, n)}


def normal_means(n):
    return {
        "restrap": partial(with_restrap.simulate, stats.norm(), rs.mean, n),
        "NumPy": partial(with_numpy.normal_means, n),
    }


@numba.njit
def compiled_mean(x):
    return x.mean()


def scalar_mean(x):
    return x.mean()


def own_function(n, ours, theirs):
    x = 10 + normal(n)
    return {
        "restrap": partial(with_restrap.bootstrap, (x,), ours, trace=False),
        "SciPy": partial(with_scipy.bootstrap, (x,), theirs),
    }


def blocks(n, length, kind):
    x = 100 + np.convolve(normal(n + 4), np.ones(5), "valid")
    contenders = {
        "restrap": partial(with_restrap.bootstrap, (x,), rs.mean, scheme=rs.Blocks(length, kind)),
        "arch": partial(with_peers.arch_blocks, x, length, kind),
    }
    if kind == "circular":
        contenders["NumPy"] = partial(with_numpy.circular_blocks, x, length)
    return contenders


def wild_clusters(n, n_clusters):
    clusters, X = np.arange(n) % n_clusters, normal(n, 3)
    y = X[:, 0] + normal(n_clusters, seed=1)[clusters] + normal(n, seed=2)
    return {
        "restrap": partial(with_restrap.coefficient, (X, y), 3, scheme=rs.Wild(clusters=clusters)),
        "wildboottest": partial(with_peers.wildboottest_clusters, X, y, clusters),
        "NumPy": partial(with_numpy.wild_clusters, X, y, clusters),
    }


def ab_test(n, n_users):
    rng = np.random.default_rng(0)
    user, visits = rng.integers(n_users, size=n), 1.0 + rng.poisson(2, n)
    revenue = visits * rng.exponential(size=n)
    totals = np.bincount(user, revenue) + 1j * np.bincount(user, visits)
    options = {"by": user % 2, "scheme": rs.Clusters(user), "method": None}
    return {
        "restrap": partial(with_restrap.bootstrap, (revenue, visits), rs.Lift(rs.ratio), **options),
        "NumPy": partial(with_numpy.lift, (totals[::2].copy(), totals[1::2].copy())),
    }


def coverage(n):
    return {
        "restrap": partial(with_restrap.coverage, stats.expon(), rs.mean, n, 1.0, 999),
        "SciPy loop": partial(with_scipy.coverage, n, 999),
    }


def power(n):
    parents = stats.norm(0.6), stats.norm()
    return {
        "restrap": partial(with_restrap.power, parents, rs.mean_difference, (n, n), 999),
        "SciPy loop": partial(with_scipy.power, formulas.mean_difference, n, 0.6, 999),
    }


def against_itself(n, baseline, changes, **options):
    """Bootstrap a mean with and without some `changes` to the options."""
    plain = partial(with_restrap.bootstrap, (10 + normal(n),), rs.mean, **options)
    return {"restrap": partial(plain, **changes), baseline: plain}


def strata(n, n_strata):
    return against_itself(n, "no strata", {"scheme": rs.Strata(np.arange(n) % n_strata)})


def studentized(statistic, columns, **options):
    plain = partial(with_restrap.bootstrap, tuple(normal(columns, 1000)), statistic, **options)
    return {"restrap": partial(plain, method="studentized"), "percentile": plain}


def summaries(n, method):
    return against_itself(n, "keep=True", {"keep": False}, method=method)


def two_threads(n):
    return against_itself(n, "1 thread", {"workers": 2})


def two_dask_workers(n, client):
    return against_itself(n, "2 threads", {"workers": client}, workers=2)


_MEAN = {"peer_target": 5}
_ROUGHLY = partial(same_interval, slack=0.15)
_EXACTLY = {"agree": same_exactly, "whole": True}

# fmt: off
WORKLOADS = [
    Workload("mean-15", "mean, n = 15",
             partial(one_sample, "mean", 15), 2_000_000, 15, 20, **_MEAN),
    Workload("mean-1k", "mean, n = 1,000",
             partial(one_sample, "mean", 1000), 99_999, 1000, 12, **_MEAN),
    Workload("mean-100k", "mean, n = 100,000",
             partial(one_sample, "mean", 100_000), 9999, 100_000, 15, **_MEAN),
    Workload("mean-5m", "mean, n = 5 million",
             partial(one_sample, "mean", 5_000_000), 999, 5_000_000, 50, **_MEAN),
    Workload("sd", "SD, n = 1,000",
             partial(one_sample, "sd", 1000), 99_999, 1000, 12),
    Workload("median", "median, n = 1,000",
             partial(one_sample, "median", 1000), 99_999, 1000, 20, _ROUGHLY),
    Workload("ols-line", "OLS, n = 1,000, 1 predictor",
             partial(line, 1000), 99_999, 1000, 20),
    Workload("ols-10", "OLS, n = 1,000, 10 predictors",
             partial(regression, 1000, 10), 9999, 1000, 8),
    Workload("default", "default call (BCa), mean, n = 30",
             partial(one_sample, "mean", 30, "BCa"), 9999, 30, 18, **_MEAN),
    Workload("small", "small call, mean, n = 24",
             partial(one_sample, "mean", 24), 999, 24, 10, peer_target=4),
    Workload("perm-50", "permutation, 50 + 50",
             partial(two_groups, 50), 999_999, 100, 80, same_pvalue),
    Workload("perm-1k", "permutation, 1,000 + 1,000",
             partial(two_groups, 1000), 99_999, 2000, 60, same_pvalue),
    Workload("perm-exact", "exact permutation, 12 + 12",
             partial(two_groups, 12, random=False), math.comb(24, 12), 24, 1000, **_EXACTLY),
    Workload("perm-wide", "permutation, 10,000 variables, 20 + 20",
             partial(two_groups, 10_000, 20), 999, 400_000, 20, same_pvalue),
    Workload("perm-3-groups", "permutation, 3 groups of 300",
             partial(several_groups, 3, 300), 9999, 900, 30, same_pvalue),
    Workload("perm-10-groups", "permutation, 10 groups of 20",
             partial(several_groups, 10, 20), 99_999, 200, 30, same_pvalue),
    Workload("pairings-20", "pairings, correlation, n = 20",
             partial(pairings, 20), 999_999, 20, 30, same_pvalue),
    Workload("pairings-1k", "pairings, correlation, n = 1,000",
             partial(pairings, 1000), 9999, 1000, 30, same_pvalue),
    Workload("flips", "sign flips, 100 pairs",
             partial(sign_flips, 100), 999_999, 100, 500, same_pvalue),
    Workload("indices", "indices, n = 1,000",
             partial(indices, 1000), 999, 1000, 4, same_rows),
    Workload("simulate", "simulate, mean of 60 normals",
             partial(normal_means, 60), 999_999, 60, 4),
    Workload("own-njit", "@njit mean, n = 1,000",
             partial(own_function, 1000, compiled_mean, formulas.mean), 9999, 1000, 3),
    Workload("own-vectorized", "vectorized mean, n = 1,000",
             partial(own_function, 1000, formulas.mean, formulas.mean), 9999, 1000, 3),
    Workload("own-scalar", "non-vectorized mean, n = 30",
             partial(own_function, 30, scalar_mean, scalar_mean), 9999, 30, 1),
    Workload("own-perm", "vectorized permutation, 50 + 50",
             partial(two_groups, 50, statistic=formulas.mean_difference), 9999, 100, 1,
             same_pvalue),
    Workload("circular", "circular blocks of 20, n = 1,000",
             partial(blocks, 1000, 20, "circular"), 99_999, 50, 500),
    Workload("moving", "moving blocks of 20, n = 1,000",
             partial(blocks, 1000, 20, "moving"), 99_999, 50, 500),
    Workload("stationary", "stationary blocks of 20, n = 1,000",
             partial(blocks, 1000, 20, "stationary"), 99_999, 50, 150),
    Workload("wild", "wild test, 50 clusters, n = 1,000",
             partial(wild_clusters, 1000, 50), 99_999, 50, 30, same_pvalue, whole=True),
    Workload("ab-test", "A/B lift, 5 million rows, 100,000 users",
             partial(ab_test, 5_000_000, 100_000), 9999, 100_000, None),
    Workload("coverage", "coverage of BCa, n = 20, 999 resamples",
             partial(coverage, 20), 10_000, 20 * 999, 80, same_share),
    Workload("power", "power, 20 + 20, 999 resamples",
             partial(power, 20), 10_000, 40 * 999, 100, same_share),
    Workload("strata-few", "5 strata, n = 1,000",
             partial(strata, 1000, 5), 99_999, 1000, 1 / 2, _ROUGHLY, whole=True),
    Workload("strata-many", "500 strata, n = 1,000",
             partial(strata, 1000, 500), 99_999, 1000, 1 / 2, _ROUGHLY, whole=True),
    Workload("studentized-mean", "studentized mean, n = 1,000",
             partial(studentized, rs.mean, 1), 9999, 1000, 1 / 4, _ROUGHLY, whole=True),
    Workload("studentized-correlation", "studentized correlation, 50 clusters",
             partial(studentized, rs.correlation, 2, scheme=rs.Clusters(np.arange(1000) // 20)),
             99_999, 50, 1 / 4, _ROUGHLY, whole=True),
    Workload("keep-percentile", "keep=False, n = 15",
             partial(summaries, 15, "percentile"), 20_000_000, 15, 1 / 1.3, **_EXACTLY),
    Workload("keep-bca", "keep=False, BCa, n = 100",
             partial(summaries, 100, "BCa"), 4_000_000, 100, 1 / 1.3, **_EXACTLY),
    Workload("threads", "2 threads, mean, n = 1,000",
             partial(two_threads, 1000), 2_000_000, 1000, 1.8, **_EXACTLY),
    Workload("dask", "2 Dask workers, mean, n = 8,000",
             partial(two_dask_workers, 8000), 5_000_000, 8000, 0.85, **_EXACTLY,
             fixtures=("dask_client",)),
]
# fmt: on
