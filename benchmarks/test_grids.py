"""What a grid, a checkpoint and an interval of one's own add to `coverage`."""

import itertools
import time

import numba
import pytest
from scipy import stats

import restrap as rs


@numba.njit
def extremes(x):
    return x.min(), x.max()


def run(size=20, methods=("BCa",), n_datasets=10_000, **options):
    options |= {"truth": 1, "methods": methods, "n_datasets": n_datasets, "rng": 1, "workers": 1}
    return rs.coverage(stats.expon(), rs.mean, size, **options)


@pytest.mark.parametrize("addition", ["ten cells", "a checkpoint", "an njit interval"])
def test_coverage_overhead(benchmark, report, tmp_path, addition):
    paths = (tmp_path / f"{i}.sqlite" for i in itertools.count())
    levels = rs.Vary([0.9 + i / 200 for i in range(10)])
    job = {
        "ten cells": lambda: run(confidence_level=levels, n_datasets=1000),
        "a checkpoint": lambda: run(checkpoint=next(paths)),
        "an njit interval": lambda: run(methods=["BCa", extremes]),
    }[addition]
    result = benchmark.pedantic(job, rounds=3, warmup_rounds=1)
    assert result.coverage["BCa"].mean() == pytest.approx(0.9, abs=0.05)
    if benchmark.enabled:
        began = time.perf_counter()
        run()
        ratio = benchmark.stats["min"] / (time.perf_counter() - began)
        report.cost(f"coverage of BCa with {addition}, over the plain call", ratio, "x", 1.3)
