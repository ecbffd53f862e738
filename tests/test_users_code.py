"""Users' statistics and parents give their own numbers, however they are written."""

import numba
import numpy as np
from scipy import stats

import restrap as rs


def test_each_compiled_statistic_runs_its_own_code():
    options = {"methods": ["percentile"], "n_datasets": 300, "rng": 1}
    for compiled, plain, truth in (
        (numba.njit(lambda x: x.mean()), np.mean, 0),
        (numba.njit(lambda x: x.std()), np.std, 1),
    ):
        found, expected = (
            rs.coverage(stats.norm(), f, 20, truth=truth, **options) for f in (compiled, plain)
        )
        assert found.coverage == expected.coverage
