"""Functions that a tracer could get wrong. Each is refused or guarded, and none has an effect."""

import math
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from formula_twin import evaluate, share_traced, traced

from restrap.tracing import Untraceable

X = np.random.default_rng(2).normal(size=12)
K = np.arange(12)

WORLD = """
import functools, math, random, time
import numpy as np
calls, seen, count, table, rng = [], {}, 0, np.zeros(3), np.random.default_rng(0)
class Spy:
    def __getattribute__(self, name): calls.append(name)
    def __call__(self, x): calls.append(x)
    def __radd__(self, x): calls.append(x)
spy = Spy()
def logged(x): calls.append(1); return x
def remembering(x, memory=calls): memory.append(1); return x
def counter():
    n = 0
    def tick(x):
        nonlocal n
        n += 1
        return x
    return tick
tick, cached = counter(), functools.lru_cache(logged)
"""
REFUSED = {
    "calls.append(1)": "outlives",
    "list.append(calls, 1)": "not traced",
    "alias = calls; alias += [1]": "outlives",
    "seen['a'] = 1": "outlives",
    "logged(x)": "outlives",
    "remembering(x)": "outlives",
    "list(map(logged, [1]))": "outlives",
    "cached(1)": "cached",
    "tick(x)": "enclosing",
    "global count; count += 1": "global",
    "logged.n = 1": "attribute",
    "table[0] = 1": "read-only",
    "np.add(table, 1, out=table)": "read-only",
    "table.setflags(write=True)": "setflags",
    "np.asarray(table).base.fill(1)": "base",
    "print(1)": "print",
    "spy(x)": "spy",
    "spy.anything": "spy",
    "1 + spy": "spy",
    "rng.normal()": "rng",
    "np.random.rand()": "rand",
    "random.random()": "random",
    "time.time()": "time",
    "import this": "imports",
    "isinstance(x, np.ndarray)": "isinstance",
    "type(x)": "type",
    "hasattr(x, 'values')": "hasattr",
    "x.dtype": "dtype",
    "x.__class__": "__class__",
    "(x.sum() > 0) is True": "identity",
    "logged == logged": "as a value",
    "f'{x.sum()}'": "plain",
    "{1: 2}.get(k.sum())": "plain",
    "[1] * len(x)": "list",
    "range(len(x))": "plain",
    "try: x[0]\n    except Exception: pass": "catches",
    "with np.errstate(all='raise'): pass": "trapped",
    "x[0]": "order",
    "x[1:]": "order",
    "x[k]": "order",
    "np.diff(x)": "order",
    "[v for v in x]": "order",
    "x.cumsum()": "cumsum",
    "x.sort()": "sort",
    "k /= 2": "does not fit",
    "x[:3] = 0": "order",
    "np.add(x, 1, out=np.arange(12.0))": "in place",
    "np.add(x, 1, where=k > 1)": "unset",
    "np.where(k > 1)[0].mean()": "order",
    "list(set(k))": "length",
    "np.unique(x)": "whole",
    "np.median(np.r_[x, x])": "needs rows",
    "import warnings; warnings.simplefilter('error')": "trapped",
    "np.abs(x, x)": "further arguments",
    "x.sum(initial=1)": "initial",
    "x.sum(axis=1)": "axis",
    "np.sum(np.cov(x, k), (0, 1))": "axis",
    "np.mean([x, x], axis=0, keepdims=True)": "stacked",
    "np.r_[x, x][:3]": "Joined",
    "(x[:, None] - x).mean()": "Pairs",
    "(x[:, None] - x > 1).mean()": "Pairs",
    "(x[:, None] > x).sum(axis=0)": "Pairs",
    "((x[:, None] > x) * (k[:, None] > k)).sum()": "Pairs",
    "(x[:, None] > x[:, None]).sum()": "further axes",
    "np.sign(np.subtract.outer(np.uint8(k), np.uint8(k))).sum()": "overflow",
    "x[k > 5] - x[k < 6]": "by position",
    "x * table": "does not match",
    "x.astype(np.float32)": "float32",
    "np.clip(np.int8(k), 0.1, np.float32(5))": "float32",
    "np.sqrt(k > 1)": "float16",
    "(k > 1) - (k > 2)": "TypeError",
    "~k": "Bitwise",
    "~(len(x) > 1)": "Bitwise",
    "k + 2**60": "too large",
    "x * 1j": "complex",
    "for _ in range(10**6): x = x + 1": "steps",
    "return x": "each row",
    "return None": "NoneType",
}


@pytest.mark.parametrize(("statement", "reason"), REFUSED.items())
def test_refusals_leave_no_mark(statement, reason, capsys):
    world = {}
    exec(f"{WORLD}\ndef function(x, k):\n    {statement}\n    return x.mean()", world)
    x = X.copy()
    with pytest.raises(Untraceable) as refusal:
        traced(world["function"], (x, K))
    assert reason in refusal.value.reason
    assert not (world["calls"] or world["seen"] or world["count"] or world["table"].any())
    assert world["rng"].normal() == np.random.default_rng(0).normal()
    assert np.array_equal(x, X) and not capsys.readouterr().out


def test_a_refusal_names_the_innermost_line():
    def noisy(x):
        centre = x.mean()
        return centre + random.random()

    def guarded(x):
        try:
            return x.mean()
        except ValueError:
            return 0

    for inner, source in [(noisy, "return centre + random.random()"), (guarded, "except Value")]:
        with pytest.raises(Untraceable) as refusal:
            traced(lambda x, inner=inner: inner(x), (X,))
        assert refusal.value.file == __file__ and refusal.value.source.startswith(source)
        assert f"line {refusal.value.line}" in str(refusal.value)


def test_rows_of_different_samples_are_not_matched():
    with pytest.raises(Untraceable, match="different samples"):
        traced(lambda x, y: (x - y).mean(), (X, X), paired=False)


@pytest.mark.parametrize("data", [np.array(["a", "b"]), np.array([2**60, 1]), X.astype("f4")])
def test_data_that_float64_would_change(data):
    with pytest.raises(Untraceable):
        traced(np.mean, (data,))


def test_float32_is_compared_in_its_own_precision():
    x = np.array([0.1, 0.2, 0.1, 0.3], np.float32)
    assert share_traced(lambda x: (np.mean(x > 0.1), x.astype(float).mean()), (x,)) == 1


def rare_branch(x):
    if x.max() < 1.5:
        print("an effect in a branch that the data do not take")
        return 0.0
    return x.mean()


def quiet(x):
    with np.errstate(divide="ignore"):
        from math import sqrt

        import numpy

        return sqrt(numpy.mean(x))


@pytest.mark.parametrize(
    ("function", "data", "special"),
    [
        (rare_branch, [1.0, 2.0], [1.0, 1.0]),
        (quiet, [-1.0, 5.0], [-1.0, -1.0]),
        (lambda x: min(5.0, math.log(x.sum())), [0.0, 2.0], [0.0, 0.0]),
        (lambda x: min(5.0, 1 / float(x.sum())), [0.0, 2.0], [0.0, 0.0]),
        (lambda x: np.fmax(x[x > 1].min(), 0), [0.0, 2.0], [0.0, 0.0]),
        (lambda x: x[x > 1].var(ddof=2), [2.0, 3, 5, 0], [2.0, 0, 0, 0]),
        (lambda x: np.median(np.sqrt(x)), [1.0, 2, 3], [-1.0, 2, 3]),
        (lambda x: (x * x).sum(), np.int8([1, 11]), [1, 12]),
        (lambda x: (x - 1).mean(), np.uint8([1, 2]), [0, 2]),
        (lambda x: x.sum() ** 3 % 10, [1, 2], [10**7, 1]),
        (lambda x: x.astype(np.uint8).sum(), [1.5, 2.0], [1.5, 256.0]),
        (lambda x: (x & 1).sum(), [0, 1], [0, 3]),
        (lambda x: len(np.unique(x)), [0, 1], [0, 0]),
        (lambda x: len(np.unique(x)), [0, 1], [0, 1, 2]),
        (lambda x: round(float(x.max()), 2), [0.1, 0.2], [0.1, 2.675]),
        (lambda x: (7 // x).sum(), [1, 2], [0, 2]),
        (lambda x: (x // 0.1).sum(), [0.55, 0.25], [1.0, 0.25]),
        (lambda x: np.mean(x > x.mean()), [0.1, 0.2, 0.4], [0.1, 0.2, 0.3]),
        (lambda x: np.mean(x - x.mean() > 0), [0.1, 0.2, 0.4], [0.1, 0.2, 0.3]),
        (lambda x: np.sign(x.sum()), [0.1, 0.2, 0.3], [0.1, 0.2, -0.3]),
        (lambda x: np.signbit(x).sum(), [1.0, -1.0], [1.0, -0.0]),
        (lambda x: np.cov(x, aweights=x), [1.0, 2.0, 3.0], [1.0, 2.0, -0.5]),
        (lambda x: np.tanh(x.sum()) > 0, [0.1, 0.2, 0.3], [0.1, 0.2, -0.3]),
        (lambda x: 1 / x.sum() > 0, [0.1, 0.2, 0.3], [0.1, 0.2, -0.3]),
        (lambda x: np.quantile(x, 0.9) > 0, [-0.9, 0.2], [-0.9, 0.1]),
        (lambda x: np.median(x) > 0.15, [0.1, 0.3], [0.1, 0.2]),
        (lambda x: np.floor(np.log10(x)).sum(), [5.0, 50.0], [5.0, 1000.0]),
        (lambda x: np.sum(x**3 > 0.001), [0.5, 0.05], [0.5, 0.1]),
        (lambda x: 1.0 if x.std() == 0 else x.mean(), [0.1, 0.2, 0.3], [0.1, 0.1, 0.1]),
    ],
)
def test_a_special_resample_fails_a_guard(function, data, special):
    data = np.asarray(data)
    assert share_traced(function, (data,), count=1) == 1
    assert not evaluate(traced(function, (data,)).guards, {(0, 0): special}).all()


def test_a_branch_is_taken_as_the_data_take_it():
    stats = pytest.importorskip("scipy.stats")
    for number in [np.var, np.median, stats.skew, lambda x: stats.wilcoxon(x)[0]]:
        for cut in number(X) + np.array([-1e-6, 1e-6]):

            def function(x, number=number, cut=cut):
                return 1 if number(x) > cut else 2

            assert share_traced(function, (X,), count=1) == 1


def test_values_are_read_again_at_each_trace():
    world = {"SETTINGS": {"scale": 2}, "np": np}
    function = eval("lambda x: np.mean(x) * SETTINGS['scale']", world)
    assert share_traced(function, (X,)) == 1
    world["SETTINGS"]["scale"] = 3
    assert share_traced(function, (X,)) == 1


def test_a_replaced_library_function_is_not_taken_for_the_original(monkeypatch):
    monkeypatch.setattr(np, "median", lambda x: x.max())
    assert share_traced(lambda x: np.median(x), (X,)) == 1


def test_large_offsets():
    def function(x, k):
        return x.std(), np.corrcoef(x, k)[0, 1], np.polyfit(k, x, 1)[0], (x - x.mean()).var()

    assert share_traced(function, (1e8 + X, K), tolerance=1e-6) == 1


def test_tracing_imports_neither_library():
    script = """
import sys, numpy as np
from restrap.tracing import Untraceable, trace
def importing(x):
    from scipy import stats
    return stats.skew(x)
trace(np.mean, [(0, 0, np.ones(3))], {})
try:
    trace(importing, [(0, 0, np.ones(3))], {})
except Untraceable:
    sys.exit(bool({"scipy.stats", "sklearn", "pandas"} & set(sys.modules)))
sys.exit(2)
"""
    assert subprocess.run([sys.executable, "-c", script], env=os.environ).returncode == 0
