"""What a call costs when there is next to nothing to draw."""

import numba
import numpy as np
import pytest

import restrap as rs

X = np.random.default_rng(0).standard_normal(20)
ERROR = X.std() / np.sqrt(X.size)


@pytest.mark.parametrize("method", ["percentile", "BCa"])
def test_call_overhead(benchmark, report, method):
    def call():
        return rs.bootstrap((X,), rs.mean, n_resamples=999, method=method, rng=1)

    result = benchmark.pedantic(call, rounds=2000, warmup_rounds=1)
    assert result.standard_error == pytest.approx(ERROR, rel=0.15)
    if benchmark.enabled:
        title = f"bootstrap, n = 20, 999 replicates, {method}"
        report.cost(title, benchmark.stats["min"] * 1e6, "µs", 100)


@numba.njit
def one_replicate_a_call(x, calls):
    key, out = rs.jit.key(1), np.empty(calls)
    for i in range(calls):
        out[i] = rs.jit.bootstrap(x, rs.mean, 1, rs.jit.fold(key, i))[0]
    return out


def test_jit_overhead(benchmark, report):
    calls = 20_000
    means = benchmark.pedantic(one_replicate_a_call, (X, calls), rounds=5, warmup_rounds=1)
    assert means.std() == pytest.approx(ERROR, rel=0.03)
    if benchmark.enabled:
        title = "rs.jit.bootstrap, n = 20, 1 replicate (a whole tile is drawn)"
        report.cost(title, benchmark.stats["min"] / calls * 1e6, "µs", 2)
