"""`study`: its random numbers, its summaries and its messages."""

import hashlib
import pickle
import struct
import threading
import time
import warnings
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import stats

from restrap.studies import study

GRID = {"n": [3, 10], "mu": [0, 0.5, 2]}


def normal(rng, n, mu):
    x = rng.normal(mu, size=n)
    return {"mean": x.mean(), "positive": x[0] > 0}


def uniform(rng, **condition):
    return {"u": rng.random()}


def fragile(rng, p):
    u = rng.random()
    if u < p:
        raise ArithmeticError("<b>unlucky</b>")
    return {"u": u}


def test_grid_order_and_frame():
    result = study(normal, GRID, 4, rng=1)
    assert result.conditions == [{"n": n, "mu": mu} for n in GRID["n"] for mu in GRID["mu"]]
    frame = result.to_frame()
    assert list(frame) == ["n", "mu", "trial", "mean", "positive", "error"]
    assert len(frame) == 24
    assert frame["error"].isna().all()
    for row in frame.itertuples():
        condition = {"n": row.n, "mu": row.mu}
        again = normal(result.generator(condition, row.trial), **condition)
        assert again == {"mean": row.mean, "positive": row.positive}


def test_a_trial_depends_only_on_key_condition_and_number():
    whole = study(normal, GRID, 50, rng=1)
    part = study(normal, [{"mu": 2.0, "n": np.int8(10)}, {"n": 3, "mu": 0.5}], 20, rng=whole.key)
    assert_array_equal(part.outcomes["mean"], whole.outcomes["mean"][[5, 1], :20])


def test_the_generator_is_the_documented_one():
    stem = hashlib.sha256(struct.pack("<qq", 7, 0) + b'{"a":1,"b":"x"}').digest()
    digest = hashlib.sha256(stem + struct.pack("<Q", 3)).digest()

    class Words(np.random.bit_generator.ISeedSequence):
        def generate_state(self, n_words, dtype):
            return np.array(struct.unpack("<4Q", digest), dtype)

    result = study(uniform, [{"b": "x", "a": 1.0}], 4, rng=7)
    assert result.outcomes["u"][0, 3] == np.random.Generator(np.random.PCG64(Words())).random()


def test_trials_are_uniform_and_independent():
    """Three checks, each with a false-alarm rate under 1e-6."""
    u = study(uniform, {"a": [0, 1]}, 5000, rng=1, workers=1).outcomes["u"]
    assert stats.kstest(u.ravel(), "uniform").pvalue > 1e-6
    assert abs(np.corrcoef(u)[0, 1]) < 5 / 5000**0.5
    assert abs(np.corrcoef(u[0, 1:], u[0, :-1])[0, 1]) < 5 / 5000**0.5


def test_omitted_rng_is_fresh():
    first, second = (study(uniform, {}, 3).outcomes["u"] for _ in range(2))
    assert not (first == second).any()


def test_the_generator_spawns_pickles_and_serves_scipy():
    def trial(rng):
        a, b = rng.spawn(2)
        copy = pickle.loads(pickle.dumps(rng))
        assert copy.random() == rng.random()
        draws = a.random(), b.random(), stats.qmc.Sobol(1, seed=rng).random(1).item()
        return dict(zip("abc", draws, strict=True))

    first, second = (np.ravel(list(study(trial, {}, 3, rng=1).outcomes.values())) for _ in "12")
    assert_array_equal(first, second)
    assert len(set(first)) == 9


def test_conditions_may_hold_functions_distributions_and_arrays():
    def grid():
        long = np.zeros(5000)
        arrays = [long, np.where(np.arange(5000) == 2500, 1, long)]
        parents = [stats.norm(), stats.norm(scale=2), stats.expon()]
        return {"f": [np.mean, np.median], "parent": parents, "x": arrays}

    first, second = (study(uniform, grid(), 1, rng=1) for _ in range(2))
    assert_array_equal(first.outcomes["u"], second.outcomes["u"])
    assert len(np.unique(first.outcomes["u"])) == 12
    assert set(first.to_frame()["parent"]) == {"norm()", "norm(scale=2)", "expon()"}


def test_summary_matches_numpy():
    result = study(normal, GRID, 400, rng=1)
    summary = result.summary({"mean": "mu", "positive": lambda mu, n: stats.norm.cdf(mu)})
    mu = np.tile(GRID["mu"], 2)
    for name, truth in ("mean", mu), ("positive", stats.norm.cdf(mu)):
        values = result.outcomes[name]
        squares = (values - truth[:, None]) ** 2
        rmse = np.sqrt(squares.mean(axis=1))
        assert_allclose(summary.mean[name], values.mean(axis=1))
        assert_allclose(summary.monte_carlo_error[name], stats.sem(values, axis=1))
        assert_allclose(summary.bias[name], values.mean(axis=1) - truth)
        assert_allclose(summary.rmse[name], rmse)
        assert_allclose(summary.rmse_error[name], stats.sem(squares, axis=1) / 2 / rmse, atol=1e-15)
    frame = summary.to_frame().set_index(["n", "mu", "outcome"])
    assert frame.loc[(10, 0.5, "positive"), "rmse"] == summary.rmse["positive"][4]


@pytest.mark.parametrize(("offset", "scale"), [(2.0**50, 1), (0, 2.0**900), (0, 2.0**-900)])
def test_summary_survives_offsets_and_extreme_scales(offset, scale):
    def summary(offset, scale):
        result = study(lambda rng: {"x": offset + scale * rng.integers(9)}, {}, 200, rng=1)
        return result.summary(offset)

    plain, hard = summary(0, 1), summary(offset, scale)
    for field in "bias", "monte_carlo_error", "rmse", "rmse_error":
        assert getattr(hard, field)["x"] == scale * getattr(plain, field)["x"]


@pytest.mark.parametrize(
    ("values", "n", "mean", "error", "rmse"),
    [
        ([1, np.nan, 7], 2, 4, 3, 5),
        ([3], 1, 3, np.nan, 3),
        ([0, 0], 2, 0, 0, 0),
        ([np.nan], 0, np.nan, np.nan, np.nan),
        ([1, -np.inf], 2, -np.inf, np.nan, np.inf),
        ([np.inf, -np.inf], 2, np.nan, np.nan, np.inf),
    ],
)
def test_summary_by_hand(values, n, mean, error, rmse):
    supply = iter(values)
    summary = study(lambda rng: {"x": next(supply)}, {}, len(values), workers=1).summary(0)
    row = summary.to_frame().loc[0, ["n_values", "mean", "monte_carlo_error", "rmse"]]
    assert_array_equal(row.to_numpy(float), [n, mean, error, rmse])
    assert "RMSE" in repr(summary)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("keep", [True, False])
def test_threads_and_keep_change_no_bit(workers, keep):
    def trial(rng, a):
        u = rng.random()
        return {"u": u} if u < 0.9 else {"rare" if u < 0.95 else "rarer": u, "u": -u}

    plain = study(trial, {"a": [1, 2]}, 2000, rng=1, workers=1)
    with ThreadPoolExecutor(workers) as threads:
        other = study(trial, {"a": [1, 2]}, 2000, rng=1, workers=threads, keep=keep)
    assert other.summary({"u": 0.5}).to_frame().equals(plain.summary({"u": 0.5}).to_frame())
    assert_array_equal(np.isnan(plain.outcomes["rarer"]), plain.outcomes["u"] > -0.95)
    if keep:
        assert other.to_frame().equals(plain.to_frame())
    else:
        assert other.outcomes is None
        with pytest.raises(ValueError, match="keep=False"):
            other.to_frame()


@pytest.mark.parametrize("keep", [True, False])
def test_errors_are_recorded_and_counted(keep):
    grid = {"p": [0, 0.3, 1]}
    u = study(uniform, grid, 200, rng=1).outcomes["u"]
    failed = u < np.c_[grid["p"]]
    with pytest.warns(RuntimeWarning, match=f"{failed.sum()} of 600 trials raised") as caught:
        result = study(fragile, grid, 200, rng=1, keep=keep)
    assert len(caught) == 1
    assert_array_equal(result.summary().n_errors, failed.sum(axis=1))
    assert_allclose(result.summary().mean["u"], [u[0].mean(), u[1, ~failed[1]].mean(), np.nan])
    assert "ArithmeticError: <b>unlucky</b>" in repr(result)
    assert "<b>unlucky" not in result._repr_html_()
    if keep:
        assert_array_equal(result.to_frame()["error"].notna(), failed.ravel())
    else:
        assert list(result.errors) == [(1, failed[1].argmax()), (2, 0)]


@pytest.mark.parametrize("n_trials", [5, 10**9])
def test_a_study_whose_first_trials_all_raise_stops_with_that_error(n_trials):
    with pytest.raises(ArithmeticError, match=r"(?s)unlucky.*Trial 0 of \(p=1\)") as caught:
        study(fragile, {"p": [1, 2]}, n_trials, keep=False)
    assert caught.traceback[-1].name == "fragile"


def test_a_condition_that_always_fails_may_come_first():
    with pytest.warns(RuntimeWarning, match="200 of 400"):
        assert study(fragile, {"p": [1, 0]}, 200).n_errors.tolist() == [200, 0]


def test_an_error_that_only_workers_meet_is_still_told():
    def trial(rng):
        return {"x": 1 / (threading.current_thread() is threading.main_thread())}

    with ThreadPoolExecutor(1) as thread, pytest.raises(RuntimeError, match="ZeroDivisionError"):
        study(trial, {}, 5, workers=thread)


def noisy(rng, p):
    u = rng.random()
    for _ in range(2 * (u < p)):
        np.log(np.zeros(1))
        time.sleep(0)  # lets another thread in
    return {"u": u}


@pytest.mark.filterwarnings("ignore:.*trials gave")
@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("keep", [True, False])
def test_warnings_are_counted_by_condition(threads, keep):
    grid = {"p": [0, 0.3, 1]}
    warned = study(uniform, grid, 300, rng=1).outcomes["u"] < np.c_[grid["p"]]
    before = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(3) as pool:
        result = study(noisy, grid, 300, rng=1, keep=keep, workers=pool if threads else None)
    assert (warnings.filters, warnings.showwarning) == before
    assert_array_equal(result.summary().to_frame()["n_warnings"], warned.sum(axis=1))
    assert result.warnings[2, 0] == "RuntimeWarning: divide by zero encountered in log"
    if keep:
        assert_array_equal(result.to_frame()["warning"].notna(), warned.ravel())


def test_warnings_are_given_once_and_obey_filters():
    with pytest.warns(RuntimeWarning, match="9 of 9 trials gave warnings") as caught:
        study(noisy, {"p": [1]}, 9)
    assert len(caught) == 1
    with warnings.catch_warnings(action="ignore"):
        assert not study(noisy, {"p": [1]}, 9).warnings


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_conditions_may_be_a_frame(library):
    frame = pytest.importorskip(library).DataFrame({"n": [3, 10], "mu": [0.5, 2.0]})
    rows = [{"n": 3, "mu": 0.5}, {"n": 10, "mu": 2.0}]
    assert (
        study(normal, frame, 4, rng=1).to_frame().equals(study(normal, rows, 4, rng=1).to_frame())
    )


def test_outcomes_may_be_arrays_dicts_or_none():
    buffer, pair = np.zeros(2), namedtuple("Pair", "low high")

    def trial(rng, k):
        buffer[:] = k, -k
        return {
            "b": buffer if k else None,
            "none": None,
            "m": {"x": Fraction(k, 2), "grid": [[k], (np.ma.masked,)]} if k else None,
            "ends": pair(k, np.array(k + 1)),
            "s": pd.Series({"p": 1, "q": 2})[:: 1 if k else -1],
        }

    outcomes = study(trial, {"k": [0, 1, 3]}, 1).outcomes
    nan = np.nan
    expected = {
        "b[0]": [nan, 1, 3],
        "b[1]": [nan, -1, -3],
        "none": [nan] * 3,
        "m.x": [nan, 0.5, 1.5],
        "m.grid[0][0]": [nan, 1, 3],
        "m.grid[1][0]": [nan] * 3,
        "ends.low": [0, 1, 3],
        "ends.high": [1, 2, 4],
        "s[p]": [1] * 3,
        "s[q]": [2] * 3,
    }
    assert_equal({name: values.ravel() for name, values in outcomes.items()}, expected)


@pytest.mark.parametrize("error", [MemoryError(), OSError(28, "No space left on device")])
def test_faults_of_the_machine_stop_the_study(error):
    def trial(rng):
        raise error

    with pytest.raises(type(error)):
        study(trial, {}, 5)


def test_clashing_names_keep_every_column():
    result = study(lambda rng, trial: {"trial": 5, "error": 6}, {"trial": [4]}, 1)
    row = {"trial": 4, "trial_": 0, "trial__": 5, "error": 6, "error_": None}
    assert result.to_frame().to_dict("records") == [row]


def test_results_pickle_and_escape_text():
    result = study(lambda rng, tag: {"<i>": rng.random()}, {"tag": ["<script>"]}, 5)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_frame().equals(result.to_frame())
    assert repr(copy) == repr(result)
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<i>" not in result._repr_html_()


def test_plot_draws_a_line_for_each_level():
    result = study(normal, GRID, 20, rng=1)
    ax = Figure().subplots()
    assert result.plot(ax, outcome="mean") is ax
    assert ax.get_xlabel() == "mu"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["n=3", "n=10"]
    drawn = [bars.lines[0].get_ydata() for bars in ax.containers]
    assert_array_equal(np.ravel(drawn), result.summary().mean["mean"])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"trial": 3}, TypeError, "trial must be a function"),
        ({"trial": normal}, TypeError, "trial cannot be called"),
        ({"trial": lambda rng, a: 1.0}, TypeError, "trial must return a dict"),
        ({"trial": lambda rng, a: {"x": "1"}}, TypeError, "trial must return a dict"),
        ({"trial": lambda rng, a: {"x": np.ones(2000)}}, TypeError, "'x' holds 2,000 values"),
        ({"trial": lambda rng, a: {"x": ["1"]}}, TypeError, r"'x\[0\]' is '1'"),
        ({"trial": lambda rng, a: {"x": 10**400}}, TypeError, "'x' is 1000"),
        ({"trial": lambda rng, a: {"x.y": 1, "x": {"y": 2}}}, TypeError, "two outcomes"),
        ({"trial": lambda rng, a: None}, TypeError, "it returned None"),
        ({"conditions": pd.DataFrame([[1, 2]], columns=["a", "a"])}, ValueError, "two columns"),
        ({"version": 1.5}, TypeError, "version"),
        ({"shard": 3}, TypeError, "shard must be a pair"),
        ({"shard": (4, 4)}, ValueError, "i counts from 0 to 3"),
        ({"shard": ("1", 4)}, TypeError, "i in shard"),
        ({"shard": (0, 4)}, ValueError, "shard needs rng"),
        ({"shard": (0, 4), "rng": 1}, ValueError, "shard needs checkpoint"),
        ({"trial": lambda rng, a: {"x": np.complex128(1j)}}, TypeError, "trial must return a dict"),
        ({"trial": lambda rng, a: {1: 1}}, TypeError, "trial must return a dict"),
        ({"conditions": {"a": 1}}, TypeError, r"conditions\['a'\] must be a list"),
        ({"conditions": {"a": "abc"}}, TypeError, r"conditions\['a'\] must be a list"),
        ({"conditions": {"a": []}}, ValueError, r"conditions\['a'\] is empty"),
        ({"conditions": []}, ValueError, "conditions is empty"),
        ({"conditions": [1]}, TypeError, "conditions must be"),
        ({"conditions": {"a": [1, 1.0]}}, ValueError, "conditions 0 and 1"),
        ({"conditions": {"a": [lambda: 0]}}, TypeError, "conditions holds <lambda>"),
        ({"conditions": {"a": [object()]}}, TypeError, "conditions holds <object"),
        ({"n_trials": 0}, ValueError, "n_trials"),
        ({"n_trials": 2.5}, TypeError, "n_trials"),
        ({"n_trials": 10**10}, ValueError, "keep=False"),
        ({"keep": "no"}, TypeError, "keep"),
        ({"progress": "no"}, TypeError, "progress"),
        ({"workers": 0}, ValueError, "workers"),
        ({"rng": "seed"}, TypeError, "rng"),
        ({"checkpoint": 3}, TypeError, "checkpoint"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        study(**{"trial": uniform, "conditions": {"a": [1]}, "n_trials": 2} | change)


@pytest.mark.parametrize(
    "truth", [0, {"other": 0}, {"mean": "sigma"}, {"mean": np.nan}, {"mean": [1, 2]}]
)
def test_bad_truth(truth):
    with pytest.raises((TypeError, ValueError), match="truth"):
        study(normal, GRID, 2).summary(truth)
