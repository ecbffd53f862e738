"""The parents that the kernels draw, against their exact laws.

Each test of a law has a false-alarm rate of 1e-5. With 400,000 draws it would notice a fault that
misplaced 0.7% of the probability. `RESTRAP_DRAWS=20000000` brings that down to 0.1%.
"""

import functools
import gc
import hashlib
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import mpmath
import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import restrap as rs
from restrap.__main__ import kernels, main
from restrap.compiler import Kernel
from restrap.parents import discrete, pcg
from restrap.parents.compiled import Compiled
from restrap.parents.coupled import coupled
from restrap.parents.labels import label_of as label
from restrap.parents.reading import parent_of
from restrap.parents.seeded import Sampled
from restrap.studies.fingerprint import changes, fingerprint

DRAWS, FALSE_ALARM = int(os.environ.get("RESTRAP_DRAWS", 400_000)), 1e-5
TAIL = np.array([1e-4, 1e-3, 1e-2])
LEVELS = np.concatenate([TAIL, np.arange(1, 24) / 24, 1 - TAIL[::-1]])
PINS = Path(__file__).parent / "data" / "pinned_parents.json"
KEY = rs.key(11)
needs_new_interface = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="an older SciPy")


def wrapped(value):
    return parent_of(value, "parent")


def draws(value, count=DRAWS):
    parent = wrapped(value)
    assert not isinstance(parent, Sampled)
    return parent.generate(KEY, 0, count // 1000, 1000)


def assert_law(values, cdf, edges):
    """Compare the counts up to each edge with their probabilities."""
    edges = np.unique(edges)
    probabilities = np.diff(cdf(edges), prepend=0, append=1)
    counts = np.bincount(np.searchsorted(edges, values), minlength=probabilities.size)
    assert not counts[probabilities == 0].any()
    if (possible := probabilities > 0).sum() > 1:
        assert (
            stats.chisquare(counts[possible], probabilities[possible] * values.size)[1]
            > FALSE_ALARM
        )


def assert_normal(values):
    assert_law(values, stats.norm.cdf, stats.norm.ppf(LEVELS))


CLASSIC = [
    *(stats.gamma(a) for a in (0.001, 0.3, 1 - 1e-9, 1, 1 + 1e-9, 2.5, 40, 1e5)),
    stats.gamma(2, -3, 0.5),
    *(stats.chi2(df, scale=3) for df in (1, 2, 7)),
    *(stats.t(df, 1, 2) for df in (0.1, 1, 2, 2.5, 30, 1e12, np.inf)),
    *(stats.beta(a, b) for a, b in [(2, 5), (1, 1), (0.5, 0.5), (0.3, 4), (1, 0.2), (1e6, 3e6)]),
    *(stats.beta(a, b) for a, b in [(0.002, 0.001), (0.1, 0.8), (0.6, 0.7), (0.002, 1.5)]),
    stats.beta(3, 1e9, loc=0, scale=1e9),
    stats.laplace(-1, 3),
    *(stats.weibull_min(c, scale=2) for c in (0.02, 1, 1.5, 1e6)),
    *(stats.bernoulli(p) for p in (0, 1e-3, 0.5, 0.7, 1)),
    *(stats.binom(n, p) for n, p in [(0, 0.3), (7, 0.2), (40, 0.99), (10**4, 0.5), (10001, 0.5)]),
    *(stats.binom(n, p) for n, p in [(10**6, 0.997), (10**15, 2e-15), (10**12, 0.3), (5, 1)]),
    *(stats.poisson(mu) for mu in (0, 1e-3, 4.2, 2500, 2500.5, 1e5)),
    stats.poisson(3, loc=-5),
    stats.poisson(3, loc=0.5),
]


@pytest.mark.parametrize("law", CLASSIC, ids=label)
def test_a_classic_distribution_has_its_law(law):
    edges = law.ppf(LEVELS)
    if isinstance(law.dist, stats.rv_continuous):  # where doubles can tell the values apart
        edges = edges[(abs(edges) > 1e-300) & (abs(edges - law.support()[1]) > 1e-9)]
    assert_law(draws(law)[0], law.cdf, np.nan_to_num(edges, nan=law.support()[1]))


@pytest.mark.parametrize("law", [stats.gamma(1e22), stats.poisson(1e15)], ids=label)
def test_a_huge_shape_or_mean_gives_the_normal_limit(law):
    assert_normal((draws(law)[0] - law.mean()) / law.std())


@pytest.mark.parametrize("law", [stats.poisson(2501.3), stats.binom(10**4 + 9, 0.49)], ids=label)
def test_each_count_of_a_wide_law_has_its_probability(law):
    assert_law(draws(law)[0], law.cdf, np.arange(*law.ppf([1e-3, 1 - 1e-3])))


@pytest.mark.parametrize(("n", "p"), [(1, 0.25), (30, 1e-9), (9999, 0.5), (2.0**200, 2.0**-190)])
def test_a_table_holds_the_probabilities_to_rounding(n, p):
    table, least, _ = discrete.binomial(float(n), p)
    with mpmath.workdps(120):
        n, p, counts = mpmath.mpf(n), mpmath.mpf(p), range(int(least), 10**6)
        exact = [
            float(mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k))
            for k in counts[: table.cumulative.size]
        ]
    assert_allclose(table.cumulative, np.cumsum(exact), rtol=0, atol=1e-14)


@functools.cache
def made(name):
    return stats.make_distribution(getattr(stats, name))


NEW = {
    "gamma": lambda: made("gamma")(a=0.7),
    "reflected": lambda: 1 - 2 * made("chi2")(df=3),
    "t": lambda: (made("t")(df=4) + 1) / 3,
    "beta": lambda: made("beta")(a=2, b=0.5),
    "laplace": lambda: made("laplace")(),
    "weibull": lambda: made("weibull_min")(c=2),
    "scaled normal": lambda: 3 * stats.Normal(mu=1, sigma=2) - 4,
    "binomial": lambda: stats.Binomial(n=12, p=0.6),
    "poisson": lambda: made("poisson")(mu=2.5),
    "contaminated": lambda: stats.Mixture(
        [stats.Normal(), stats.Normal(mu=2, sigma=10)], weights=[0.99, 0.01]
    ),
    "mixed": lambda: stats.Mixture(
        [stats.Uniform(a=50, b=51), -made("gamma")(a=2), stats.Uniform(a=1, b=3), made("t")(df=3)],
        weights=[0.0, 0.3, 0.2, 0.5],
    ),
}


@needs_new_interface
@pytest.mark.parametrize("name", NEW)
def test_a_distribution_of_the_new_interface_has_its_law(name):
    law = NEW[name]()
    values = draws(law)[0]
    assert_law(values, law.cdf, np.quantile(law.sample(20_000, rng=1), LEVELS, method="lower"))
    assert_array_equal(
        pickle.loads(pickle.dumps(wrapped(law))).generate(KEY, 0, 1, 1000)[0], values[:1000]
    )


@needs_new_interface
def test_scipy_draws_what_the_kernels_do_not_know():
    class Doubled(type(stats.gamma)):
        def _rvs(self, a, size=None, random_state=None):
            return 2 * random_state.standard_gamma(a, size)

    folded = abs(stats.Normal())
    others = [folded, stats.Mixture([folded, stats.Normal()]), made("loggamma")(c=2) + 1]
    for law in [*others, Doubled(a=0)(2), stats.make_distribution(Doubled(a=0, name="g"))(a=2)]:
        assert isinstance(wrapped(law), Sampled)


@pytest.mark.parametrize("law", [stats.gamma(1.01), stats.t(1), stats.poisson(1e9)], ids=label)
def test_neighbouring_values_are_independent(law):
    scores = stats.norm.ppf(law.cdf(draws(law, 200_000)[0]))
    for lag in (1, 8, 16, 1000, 2000):
        for power in (1, 2):
            assert stats.pearsonr(scores[lag:] ** power, scores[:-lag] ** power)[1] > 1e-6


def test_the_multivariate_normal_has_its_law():
    units = np.array([1e-4, 1, 30])
    cov = np.array([[1, 0.9, -0.3], [0.9, 1, -0.2], [-0.3, -0.2, 1]]) * np.outer(units, units)
    law = stats.multivariate_normal([1, 2, 3], cov, allow_singular=True)
    white = np.linalg.solve(np.linalg.cholesky(cov), draws(law) - law.mean[:, None])
    for direction in [*np.eye(3), np.array([0.6, 0, 0.8]), np.array([2, -2, 1]) / 3]:
        assert_normal(direction @ white)
    assert_law((white**2).sum(axis=0), stats.chi2(3).cdf, stats.chi2(3).ppf(LEVELS))


@given(st.integers(0, 2**32), st.integers(1, 7), st.integers(0, 8))
def test_any_covariance_is_reproduced_even_a_singular_one(seed, width, rank):
    root = np.random.default_rng(seed).integers(-3, 4, (width, rank)) / 10
    law = stats.multivariate_normal(np.ones(width), root @ root.T, allow_singular=True)
    parent = wrapped(law)
    assert_allclose(parent.factor @ parent.factor.T, law.cov, atol=1e-13)
    centred = parent.generate(KEY, 0, 1, 45) - 1
    assert_allclose(root @ np.linalg.pinv(root, 1e-10) @ centred, centred, atol=1e-6)


DESIGN = np.column_stack([np.arange(12.0), np.arange(12) % 3])
PINNED = {
    "gamma": stats.gamma(2.5),
    "small gamma": stats.chi2(1),
    "t": stats.t(5),
    "heavy t": stats.t(1),
    "beta": stats.beta(2, 0.5),
    "small beta": stats.beta(0.2, 0.5),
    "laplace": stats.laplace(),
    "weibull": stats.weibull_min(1.5),
    "bernoulli": stats.bernoulli(0.3),
    "binomial": stats.binom(50, 0.8),
    "wide binomial": stats.binom(10**6, 0.3),
    "poisson": stats.poisson(4),
    "wide poisson": stats.poisson(1e5),
    "multivariate": stats.multivariate_normal([0, 1], [[2, 1], [1, 3]]),
    "fixed": rs.Linear(DESIGN, [1, 2, -0.3], 0.5),
    "random": rs.Linear([stats.uniform(), stats.bernoulli(0.5)], [1, 2, -0.3], stats.t(4)),
}
if hasattr(stats, "Mixture"):
    PINNED["mixture"] = stats.Mixture([stats.Normal(), stats.Uniform(a=1, b=2)])


def pins():
    drawn = {name: wrapped(law).generate(KEY, 100, 200, 12) for name, law in PINNED.items()}
    drawn["coupled sizes"] = coupled(wrapped(stats.norm()), "parent").generate(KEY, 100, 20, 40)
    return {name: hashlib.sha256(each).hexdigest()[:16] for name, each in drawn.items()}


def test_a_seed_draws_the_pinned_data_sets():
    assert pins().items() <= json.loads(PINS.read_text()).items()


def test_a_cpu_without_wide_vectors_draws_them_too():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    child = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert child.returncode == 0, child.stderr.decode()
    assert json.loads(child.stdout) == pins()


@pytest.mark.parametrize("name", PINNED)
@given(start=st.integers(0, 300), count=st.integers(1, 150), size=st.sampled_from([1, 12, 1031]))
def test_a_data_set_depends_only_on_the_key_and_its_number(name, start, count, size):
    size = 12 if name == "fixed" else size
    start, count = (start % 4, count % 3 + 1) if size > 1000 else (start, count)
    parent = wrapped(PINNED[name])
    whole = parent.generate(KEY, 0, start + count + 2, size)
    part = pickle.loads(pickle.dumps(parent)).generate(KEY, start, count, size)
    assert_array_equal(part, whole[:, start * size : (start + count) * size])


@pytest.mark.parametrize("law", [stats.bernoulli(0.4), stats.binom(5, 0.7), stats.poisson(2)])
def test_a_function_gets_counts_as_integers(law):
    def total(x):
        return np.bincount(x) @ np.arange(x.max() + 1)  # which floats could not do

    expected = rs.simulate(law, rs.mean, 8, n_resamples=50, rng=1).sampling_distribution * 8
    found = rs.simulate(law, total, 8, n_resamples=50, rng=1)
    assert_array_equal(found.sampling_distribution, expected)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (stats.gamma(0), "invalid"),
        (stats.t(np.nan), "invalid"),
        (stats.beta(1, np.inf), "invalid"),
        (stats.laplace(0, -1), "invalid"),
        (stats.binom(2.5, 0.5), "invalid"),
        (stats.bernoulli(1.1), "invalid"),
        (stats.poisson(-1), "invalid"),
        (stats.poisson([1, 2]), "arrays"),
        (stats.t(0.001), "infinit"),
        (stats.weibull_min(1e-3), "infinit"),
        (stats.multivariate_normal([0, 0], [[1, 0.5], [0.1, 1]]), "symmetric"),
        (stats.multivariate_normal([0, np.nan]), "invalid"),
    ],
)
def test_bad_parameters_are_refused(law, message):
    with pytest.raises(ValueError, match=f"parent.*{message}"):
        rs.simulate(law, rs.mean, 5, rng=1)


def test_columns_that_the_data_lacks_are_refused():
    x = np.arange(5.0)
    with pytest.raises(ValueError, match="columns"):
        rs.monte_carlo_test((x, x**2), stats.gamma(2), rs.correlation)
    for parent in (PINNED["multivariate"], PINNED["random"]):
        with pytest.raises(ValueError, match="columns"):
            rs.monte_carlo_test(x, parent, rs.mean)


def test_labels_are_readable_and_tell_parents_apart():
    assert label(stats.gamma(2, 0, 3)) == label(stats.gamma(np.float64(2), scale=3.0, loc=0))
    assert label(stats.gamma(2, scale=3)) == "gamma(a=2, scale=3)"
    assert label(stats.cauchy) == "cauchy()"
    assert label(functools.partial(line, slope=0.1)) == "line(slope=0.1)"
    parents = [
        *CLASSIC,
        *(stats.rv_discrete(values=([0, k], [0.5, 0.5])) for k in (1, 2)),
        *(stats.rv_histogram(([1, k], [0, 1, 2])) for k in (1, 2)),
        *(stats.multivariate_t([0, 0], df=k) for k in (1, 2)),
        *(rs.Linear(np.arange(2000) == k, [0, 1], 1) for k in (1000, 1001)),
        rs.Linear(pd.DataFrame({"a": DESIGN[:, 0], "b": DESIGN[:, 1] > 0}), [0, 1, 2], 1),
    ]
    labels = list(map(label, parents))
    assert len(set(labels)) == len(labels)
    assert labels == [label(pickle.loads(pickle.dumps(each))) for each in parents]
    assert max(map(len, labels)) < 100


class TestLinear:
    def test_least_squares_has_its_exact_law_on_a_fixed_design(self):
        model = rs.Linear(DESIGN, [1, 2, -0.3], 0.5)
        fits = rs.simulate(model, rs.ols, 12, n_resamples=50_000, rng=1).sampling_distribution
        full = np.column_stack([np.ones(12), DESIGN])
        errors = 0.5 * np.sqrt(np.diag(np.linalg.inv(full.T @ full)))
        for scores in ((fits.T - model.coefficients) / errors).T:
            assert_normal(scores)

    def test_predictors_and_errors_have_their_laws_and_are_independent(self):
        law = stats.gamma(3)
        first, second, y = draws(rs.Linear([law, law], [1, 2, -3], law))
        columns = np.array([first, second, y - 1 - 2 * first + 3 * second])
        for column in columns:
            assert_law(column, law.cdf, law.ppf(LEVELS))
        assert_allclose(np.corrcoef(columns), np.eye(3), atol=5 / np.sqrt(DRAWS))

    @pytest.mark.parametrize(
        "X",
        [
            DESIGN.tolist(),
            DESIGN.astype(np.float32, order="F"),
            pl.DataFrame(DESIGN),
            PINNED["multivariate"],
            [stats.cauchy(), stats.poisson(2)],
            lambda rng, size: rng.normal(size=(size, 2)),
            lambda rng, size: (rng.random(size), rng.integers(0, 9, size)),
        ],
    )
    def test_without_errors_every_fit_is_the_model(self, X):
        model = rs.Linear(X, [1, 2, -3], 0)

        def fit(X, y):
            return np.linalg.lstsq(np.column_stack([np.ones(12), X]), y)[0]

        for statistic in (rs.ols, fit):
            fits = rs.simulate(model, statistic, 12, n_resamples=40, rng=1).sampling_distribution
            assert_allclose(fits.T, np.tile([1, 2, -3], (40, 1)), atol=1e-9)
        assert_allclose(fit(*model.rvs(12, np.random.default_rng(1))), [1, 2, -3], atol=1e-9)

    def test_the_classical_interval_covers_exactly(self):
        model = rs.Linear(stats.expon(), [1, 2], stats.norm(0, 3))
        result = rs.coverage(model, rs.ols, 6, truth=[1, 2], methods=["theory"], rng=1)
        assert_allclose(result.coverage["theory"], 0.95, atol=0.01)

    def test_names_are_kept_and_never_matched_by_position(self):
        frame = pd.DataFrame(DESIGN, columns=["dose", "site"])
        model = rs.Linear(frame, pd.Series({"Intercept": 1, "dose": 2, "site": 3}), 1)
        assert "dose" in repr(rs.simulate(model, rs.ols, 12, n_resamples=9, rng=1))
        with pytest.raises(ValueError, match="slopes for"):
            rs.Linear(frame, pd.Series({"Intercept": 1, "site": 3, "dose": 2}), 1)
        with pytest.raises(ValueError, match="columns"):
            rs.monte_carlo_test((frame[["site", "dose"]], model.rvs()[1]), model, rs.ols)

    def test_it_keeps_its_own_copy_of_x(self):
        model = rs.Linear(x := np.arange(4.0), [0, 1], 0)
        x += 1
        model.rvs()[0][:] = 9
        assert_array_equal(pickle.loads(pickle.dumps(model)).rvs(), [np.arange(4.0)] * 2)

    def test_a_fingerprint_sees_the_code_of_its_functions(self):
        def of(errors):
            return fingerprint({"trial": line, "parent": rs.Linear(DESIGN, [1, 2, 3], errors)})

        first = of(lambda rng, size: rng.normal(size=size))
        assert not changes(first, of(lambda rng, size: rng.normal(size=size)))
        assert changes(first, of(lambda rng, size: rng.laplace(size=size)))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ((DESIGN, [2, 3], 1), "coefficients has 2 values, but needs 3"),
            ((lambda rng, size: rng.random((size, 2)), [2, 3], 1), "needs 3"),
            ((DESIGN, [1, np.nan, 3], 1), "coefficients holds missing"),
            ((DESIGN, 2, 1), "coefficients must be a list"),
            (([1, None, 3], [1, 2], 1), "X holds missing"),
            ((3, [1, 2], 1), "X must be"),
            ((DESIGN, [1, 2, 3], -1), "errors must be"),
            ((DESIGN, [1, 2, 3], PINNED["multivariate"]), "errors must be a parent of one"),
            ((DESIGN, [1, 2, 3], stats.t(-1)), "errors has invalid"),
            ((DESIGN[:9], [1, 2, 3], 1), "9 rows, not of 12"),
            ((DESIGN, [1, 1e308, 3], 1), "infinite"),
        ],
    )
    def test_a_bad_model_is_refused(self, arguments, message):
        with pytest.raises(ValueError, match=message):
            rs.simulate(rs.Linear(*arguments), rs.ols, 12, rng=1)


def line(rng, size, slope=2.0):
    x = rng.random(size) + rng.integers(0, 9, size, dtype=np.int32)  # 64 and 32 bits at a time
    return x, slope * x + rng.standard_normal(size)


@numba.njit
def compiled_line(rng, size):
    x = rng.random(size) + rng.integers(0, 9, size, dtype=np.int32)
    if size == 5 and x[0] < 0.01:
        raise ZeroDivisionError("the parent's own")
    y = 2 * x + rng.standard_normal(size)
    y[0] = np.nan if size == 7 and x[0] < 0.01 else y[0]
    return x, y[1:] if size == 9 and x[0] < 0.01 else y


class TestCompiled:
    @given(st.tuples(*[st.integers(-(2**63), 2**63 - 1)] * 2))
    def test_the_generator_is_seeded_as_numpys_is(self, halves):
        pcg.seed_pcg(rs.Key(*halves), state := np.empty(pcg.STATE_WORDS, np.uint64))
        words = state.tolist()
        expected = np.random.PCG64DXSM([half % 2**64 for half in halves]).state["state"]
        assert {"state": words[0] << 64 | words[1], "inc": words[2] << 64 | words[3]} == expected

    @pytest.mark.parametrize(
        ("start", "count", "size"), [(0, 1, 3), (1000, 1100, 11), (3, 2, 40_001)]
    )
    def test_it_draws_what_the_plain_function_does(self, start, count, size):
        expected = wrapped(line).generate(KEY, start, count, size)
        parent = wrapped(compiled_line)
        parent.draw(KEY, start, count, size, out := np.empty_like(expected))
        assert_array_equal(out, expected)
        assert_array_equal(parent.generate(KEY, start, count, size), expected)

    def test_it_does_not_return_to_python(self, monkeypatch):
        calls, original = [], Compiled._draw
        monkeypatch.setattr(Compiled, "_draw", lambda *a: calls.append(a[2]) or original(*a))
        rs.simulate(compiled_line, rs.ols, 11, n_resamples=20_000, rng=1, workers=2)
        assert sum(calls) <= 1

    @pytest.mark.parametrize(
        ("size", "error", "message"),
        [(5, ZeroDivisionError, "own"), (7, ValueError, "parent.*NaN"), (9, ValueError, "9 rows")],
    )
    def test_its_faults_are_reported(self, size, error, message):
        with pytest.raises(error, match=message):
            rs.simulate(compiled_line, rs.ols, size, n_resamples=50_000, rng=1, workers=2)

    def test_keywords_reach_it_without_a_compilation_for_each_value(self):
        @numba.njit
        def shifted(rng, size, shift, steps=3, flip=False):
            x = rng.random(size)
            for i in range(size):
                x[i] = (-x[i] if flip else x[i]) + shift * (1 << steps)
            return x

        loops = set()
        for keywords in ({"shift": 0.1, "flip": True}, {"shift": -2.0, "steps": 1, "flip": False}):
            parent = wrapped(functools.partial(shifted, **keywords))
            parent.draw(KEY, 3, 5, 4, out := np.empty((1, 20)))
            plain = wrapped(functools.partial(shifted.py_func, **keywords))
            assert_array_equal(out, plain.generate(KEY, 3, 5, 4))
            loops.add(parent.loop)
        assert len(loops) == 1
        assert not isinstance(wrapped(functools.partial(shifted, shift=np.ones(2))), Compiled)

    def test_an_objmode_block_gets_a_real_generator(self):
        @numba.njit
        def escaping(rng, size):
            with numba.objmode(x="float64[:]"):
                x = rng.vonmises(0, 1, size)
            return x

        plain, found = (
            rs.simulate(parent, rs.mean, 4, n_resamples=30, rng=1).sampling_distribution
            for parent in (lambda rng, size: rng.vonmises(0, 1, size), escaping)
        )
        assert_array_equal(found, plain)


def test_the_compile_command_loads_every_kernel(monkeypatch, capsys):
    assert list(kernels())  # which imports them all
    gc.unfreeze()  # or `get_objects` would pass over them
    expected = {each for each in gc.get_objects() if type(each) is Kernel and each.compiled}
    loaded = set()
    monkeypatch.setattr(Kernel, "load", lambda kernel: loaded.add(kernel))
    monkeypatch.setattr(sys, "argv", ["restrap", "compile"])
    main()
    assert loaded == {each for each in expected if each.name.startswith("restrap.")}
    assert f"{len(loaded)} kernels" in capsys.readouterr().out


if __name__ == "__main__":
    print(json.dumps(pins(), indent=2))
