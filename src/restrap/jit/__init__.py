"""Resampling from inside ``@njit`` code, with the numbers that Python gets for the same key.

`data` is a 1-D array or a tuple of arrays, of which a regression's first may be 2-D. `statistic`
is a built-in, one of NumPy's reductions or your own ``@njit`` function. It and the `scheme` may be
named as globals or passed as arguments. Replicates lie along the last axis, and a statistic with
several values has a row of them for each. The functions also work from Python.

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
