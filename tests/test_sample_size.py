"""`sample_size` against the closed forms of the z and t tests."""

import math
import pickle
from functools import partial

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import special, stats

import restrap as rs

HALF = stats.norm(0.5), stats.norm()


def z_test(x, axis):
    return special.ndtr(-x.sum(axis) / x.shape[axis] ** 0.5)


def z_size(effect, power, significance):
    return ((special.ndtri(power) - special.ndtri(significance)) / effect) ** 2


def test_half_an_sd_needs_64_a_group():
    result = rs.sample_size(rs.welch_t, HALF, n_datasets=5000, rng=1)
    low, high = result.confidence_interval
    assert abs(result.size - 64) <= 2 and result.sizes == (result.size,) * 2
    assert low <= result.size <= high <= low + 5
    assert result.curve[result.size - 1] < 0.8 <= result.power
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    matplotlib.use("agg")
    assert result.plot().get_xlabel() == "size"
    plt.close("all")


@settings(max_examples=10)
@given(st.floats(0.2, 1.5), st.floats(0.5, 0.95), st.floats(0.005, 0.1), st.integers(0, 99))
def test_the_z_test(effect, power, significance, seed):
    result = rs.sample_size(
        z_test, stats.norm(effect), power, significance, n_datasets=2000, rng=seed
    )
    exact = max(z_size(effect, power, significance), 2)
    assert abs(result.size - exact) <= 1 + 5 * result.monte_carlo_error


def test_the_reported_error_is_the_spread_over_seeds():
    results = [rs.sample_size(z_test, stats.norm(0.3), n_datasets=500, rng=i) for i in range(60)]
    exact = math.ceil(z_size(0.3, 0.8, 0.05))
    assert (
        sum(r.confidence_interval.low <= exact <= r.confidence_interval.high for r in results) > 48
    )
    ratio = np.mean([r.monte_carlo_error for r in results]) / np.std([r.size for r in results])
    assert 0.6 < ratio < 1.6


@pytest.mark.parametrize("parent", [stats.norm(0.4), lambda rng, size: rng.normal(0.4, size=size)])
def test_a_larger_data_set_begins_with_the_smaller(parent):
    seen = {}

    def test(x, axis):
        seen.setdefault(x.shape[axis], x[:3].copy())
        return z_test(x, axis)

    rs.sample_size(test, parent, n_datasets=200, rng=1)
    assert len(seen) > 3
    for size, rows in seen.items():
        assert_array_equal(rows, seen[max(seen)][:, :size])
    assert np.unique(rows).size == rows.size


def test_a_design_is_drawn_whole():
    def design(rng, size):
        return np.arange(size) * 1.0

    def test(x, y):
        assert_array_equal(np.ravel(x), np.arange(len(y)))
        return float(len(y) < 40)

    assert rs.sample_size(test, rs.Linear(design, [0, 1], 1), n_datasets=20, rng=1).size == 40


def test_unequal_groups():
    # By the noncentral t distribution, 48 and 96 are the first to reach 0.8.
    result = rs.sample_size(stats.ttest_ind, HALF, allocation=(1, 2), rng=1)
    assert abs(result.size - 48) <= 2 and result.sizes == (result.size, 2 * result.size)


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"parents": stats.norm(), "max_size": 100}, "max_size=100 gives a power of only"),
        ({"power": 80}, "power"),
        ({"significance": 0}, "significance"),
        ({"allocation": (1, 2)}, "allocation"),
        ({"min_size": 9, "max_size": 8}, "max_size"),
        ({"parents": 3}, "parents"),
        ({"test": lambda x: [0.1, 0.2]}, "one p-value"),
        (
            {
                "test": partial(rs.permutation_test, statistic=rs.welch_t, n_resamples=9),
                "parents": HALF,
            },
            "n_resamples of at least 39",
        ),
    ],
)
def test_bad_input(changes, match):
    with pytest.raises((TypeError, ValueError), match=match):
        rs.sample_size(**{"test": z_test, "parents": stats.norm(1), "rng": 1} | changes)
