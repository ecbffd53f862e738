"""Resampling from inside ``@njit`` code, with the numbers that Python gets for the same key.

`data` is a 1-D array or a tuple of arrays, of which a regression's first may be 2-D. `statistic`
is a built-in, named as a global or passed as an argument. Replicates lie along the last axis, and
a regression has a row of them for each term. The functions also work from Python.

A function of yours with ``cache=True`` keeps the restrap that it was compiled with.

Examples
--------
>>> from numba import njit
>>> @njit
... def standard_error(x, key):
...     return rs.jit.bootstrap(x, rs.mean, 999, key).std()
>>> round(standard_error(np.arange(20.0), rs.key(1)), 0)
1.0
"""

from restrap.jit.functions import (
    bootstrap,
    bootstrap_into,
    estimate,
    fold,
    indices,
    indices_into,
    interval,
    key,
    permutation,
    permutation_into,
    pvalue,
)

__all__ = [
    "bootstrap",
    "bootstrap_into",
    "estimate",
    "fold",
    "indices",
    "indices_into",
    "interval",
    "key",
    "permutation",
    "permutation_into",
    "pvalue",
]
