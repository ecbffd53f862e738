"""Each job by the quickest call of the other libraries that can do it.

foostrap and dc_stat_think divide a variance by n, which at n = 1,000 is within Monte Carlo error.
"""

import arch.bootstrap
import dc_stat_think as dcst
import formulas
import numba
import numpy as np
import rapidstats
from foostrap import foostrap
from wildboottest.wildboottest import WildboottestCL
from with_numpy import interval, pvalue

_FOOSTRAP = {"mean": "mean", "sd": "std", "median": "quantile"}
_COMPILED_BY_DCST = {"mean": np.mean, "sd": np.std, "median": np.median}
_ARCH = {
    "circular": arch.bootstrap.CircularBlockBootstrap,
    "moving": arch.bootstrap.MovingBlockBootstrap,
    "stationary": arch.bootstrap.StationaryBootstrap,
}


@numba.njit
def _seed_numba(seed):
    np.random.seed(seed)  # noqa: NPY002


def foostrap_bootstrap(x, name, method, count):
    options = {"boot_samples": count, "ci_method": method, "random_state": 1, "parallel": False}
    return foostrap(x, statistic=_FOOSTRAP[name], **options).ci


def rapidstats_mean(x, method, count):
    return rapidstats.Bootstrap(count, method=method, seed=1, n_jobs=1).mean(x)[::2]


def dcst_bootstrap(x, name, count):
    _seed_numba(1)
    return interval(dcst.draw_bs_reps(x, _COMPILED_BY_DCST[name], count))


def dcst_line(x, y, count):
    _seed_numba(1)
    return interval(np.array(dcst.draw_bs_pairs_linreg(x, y, count)[::-1]))


def dcst_permutation(a, b, count):
    _seed_numba(1)
    return pvalue(dcst.draw_perm_reps(a, b, dcst.diff_of_means, count), a.mean() - b.mean())


def arch_bootstrap(x, statistic, method, count):
    resampler = arch.bootstrap.IIDBootstrap(x, seed=1)
    return resampler.conf_int(statistic, count, method.lower()).ravel()


def arch_blocks(x, length, kind, count):
    return _ARCH[kind](length, x, seed=1).conf_int(formulas.mean, count, "percentile").ravel()


def wildboottest_clusters(X, y, clusters, count):
    """Test the last term through the class, which skips statsmodels and pandas."""
    X = formulas.with_intercept(X)
    test = WildboottestCL(X, y, clusters, np.eye(X.shape[1])[-1], count, seed=1, parallel=False)
    test.get_scores("11", impose_null=True)
    test.get_weights("rademacher")
    for step in test.get_numer, test.get_denom, test.get_tboot, test.get_vcov, test.get_tstat:
        step()
    test.get_pvalue("equal-tailed")
    return test.pvalue
