"""The fingerprint of a trial: what it sees, and what it is blind to."""

import importlib
import itertools
import linecache
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from restrap.inputs.conditions import expand
from restrap.studies import study
from restrap.studies.fingerprint import changes
from restrap.studies.trials import PythonRunner

IMPORTS = """
import argparse, collections, dataclasses, enum, functools, logging, threading, typing
import numba, numpy as np, pandas as pd
from scipy import stats
GRID = {}
"""
CALL = "\ntrial = lambda rng: f()"

# In each, writing 2 for 1 at the "?" changes what the trial does.
SEEN = {
    "body": "def trial(rng): return ?",
    "global": "A = ?\ndef trial(rng): return A",
    "inner scope": "A = ?\ndef trial(rng): return [lambda: A for _ in 'x']",
    "closure": "trial = (lambda a: lambda rng: a)(?)",
    "default": "A = ?\ndef trial(rng, a=A): return a",
    "keyword default": "A = ?\ndef trial(rng, *, a=A): return a",
    "two lambdas on a line": "trial = [0, lambda rng: 5, lambda rng: 6][?]",
    "callee": "def f(): return ?" + CALL,
    "recursion": "def f(): return g()\ndef g(): return f() + ?" + CALL,
    "njit": "A = ?\n@numba.njit\ndef f(): return A" + CALL,
    "numba ufunc": "@numba.vectorize\ndef f(x): return x + ?" + CALL,
    "cache": "@functools.cache\ndef f(): return ?" + CALL,
    "np.vectorize": "f = np.vectorize(lambda x: ?)" + CALL,
    "decorator": "def by(k): return lambda g: lambda: k * g()\n@by(?)\ndef f(): return 1" + CALL,
    "partial": "trial = functools.partial(lambda rng, a: a, a=?)",
    "partial of a library": "f = functools.partial(np.quantile, q=0.?)" + CALL,
    "library function": "f = [0, np.mean, np.median][?]" + CALL,
    "library method": "f = stats.norm(0, ?).rvs" + CALL,
    "dict method": "f = {'a': ?}.get" + CALL,
    "method": "class C:\n a = 0\n def m(s, rng): return s.a\nc = C(); c.a = ?; trial = c.m",
    "sibling": "class C:\n def m(s, rng): return s.k()\n def k(s): return ?\ntrial = C().m",
    "callable": "class C:\n def __call__(s, rng): return s.a\ntrial = C(); trial.a = ?",
    "base class": "class B:\n a = ?\nclass f(B): pass" + CALL,
    "super": "class B:\n def m(s): return ?\nclass f(B):\n def m(s): return super().m()" + CALL,
    "property": "class C:\n @property\n def p(s): return ?\nf = C()" + CALL,
    "static method": "class f:\n @staticmethod\n def p(): return ?" + CALL,
    "class method": "class C:\n @classmethod\n def p(c): return c.a\n a = ?\nf = C.p" + CALL,
    "slots": "class C: __slots__ = 'a',\nc = C(); c.a = ?\ntrial = lambda rng: c.a",
    "asdict": "@dataclasses.dataclass\nclass C: a: int\nc = C(?)\n"
    "trial = lambda rng: dataclasses.asdict(c)",
    "named tuple": "class C(typing.NamedTuple): a: int\nf = C(?)" + CALL,
    "enum": "class E(enum.Enum): A = ?\ntrial = lambda rng: E.A.value",
    "enum's method": "class E(enum.IntEnum):\n A = 0\n def m(s): return ?\nf = [E.A]" + CALL,
    "function's attribute": "trial = lambda rng: trial.a\ntrial.a = ?",
    "private attribute": "class C(dict):\n def m(s): return s._a\nf = C(); f._a = ?" + CALL,
    "twin columns": "f = pd.DataFrame([[0, ?]], columns=['a', 'a'])" + CALL,
    "polars": "import polars\nf = polars.DataFrame({'a': [0] * 50 + [?] + [0] * 50})" + CALL,
    "interpolator": "from scipy.interpolate import interp1d\nf = interp1d([0, 3], [0, ?])" + CALL,
    "scheme": "import restrap\nf = restrap.Strata([1, 1, ?, 2, 2])" + CALL,
    "statistic": "import restrap\nf = restrap.Quantile(0.?)" + CALL,
    "compared": "import restrap\nf = restrap.Difference(lambda x: x.max() + ?)" + CALL,
    "formula": "import restrap\nf = restrap.Statistic('s', lambda x: x.mean() + ?)" + CALL,
    "arguments": "args = argparse.Namespace(a=?)\ntrial = lambda rng: args.a",
    "setting": "S = {'a': ?}\ntrial = lambda rng: S['a']",
    "settings": "S = {'a': ?}\ntrial = lambda rng: dict(**S)",
    "dict of functions": "f = {'a': [lambda: ?]}" + CALL,
    "set": "f = {'a', ?}" + CALL,
    "array": "f = np.zeros(5000); f[2500] = ?" + CALL,
    "frame": "f = pd.DataFrame({'x': np.zeros(500), 's': 'a'}); f.loc[250, 's'] = '?'" + CALL,
    "index": "f = pd.Series([0.5], ['?'])" + CALL,
    "covariance": "f = stats.multivariate_normal([0, 0], ?)" + CALL,
    "subclass of a library's": "class D(stats.rv_continuous):\n def _rvs(s): return ?\nf = D()"
    + CALL,
    "fraction": "import fractions\nf = fractions.Fraction(?, 3)" + CALL,
    "model": "from sklearn.linear_model import Ridge\nf = Ridge(?)" + CALL,
    "globals()": "def f(): return ?\nGRID = {'m': ['f']}\ntrial = lambda rng, m: globals()[m]()",
    "condition": "def f(): return ?\nGRID = {'m': [f]}\ntrial = lambda rng, m: m()",
    "condition in a list": "def f(): return ?\nGRID = {'m': [[f]]}\ntrial = lambda rng, m: 0",
}
UNSEEN = {
    "comment": "def trial(rng):\n # ?\n return 0",
    "docstring": "def trial(rng):\n '?'\n return 0",
    "annotation": "def trial(rng: '?') -> '?': return 0",
    "other global": "A = ?\ndef trial(rng): return 0",
    "module's name": "__name__ = 'm?'\ndef trial(rng):\n class C: pass",
    "shadowed global": "a = ?\ndef trial(rng):\n a = 0\n return lambda: a",
    "other setting": "S = {'a': 0, 'job': ?}\ntrial = lambda rng: S['a']",
    "other argument": "args = argparse.Namespace(a=0, job=?)\ntrial = lambda rng: args.a",
    "other field": "@dataclasses.dataclass\nclass C:\n a: int\n job: int\nc = C(0, ?)\n"
    "trial = lambda rng: c.a",
    "other method": "class C:\n def m(s, rng): return 0\n def plot(s): return ?\ntrial = C().m",
    "counter": "calls = ?\ndef trial(rng):\n global calls\n calls += 1",
    "lock": "f = threading.Lock(), threading.Event(), logging.getLogger('?')" + CALL,
    "mock": "import unittest.mock\nf = unittest.mock.Mock(name='?')" + CALL,
    "generator": "f = np.random.default_rng(?)" + CALL,
    "fitted model": "from sklearn.linear_model import Ridge\n"
    "f = Ridge().fit([[0], [1]], [0, ?])" + CALL,
    "one more condition": "def f(): 0\ndef g(): 0\nGRID = {'m': [f, g][-?:]}\n"
    "trial = lambda rng, m: m()",
}

_cells = itertools.count()


def fingerprint(source, readable=True):
    """Run source as a notebook does, or with `readable` false as ``python -c`` does."""
    name, space = f"<cell {next(_cells)}>", {"__name__": "__main__"}
    source = IMPORTS + source + "\n"
    if readable:
        linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), space)
    return PythonRunner(space["trial"], expand(space["GRID"]), None).fingerprint()


@pytest.mark.parametrize("readable", [True, False])
@pytest.mark.parametrize("case", [*SEEN, *UNSEEN])
def test_what_counts_as_a_change(case, readable):
    source = (SEEN | UNSEEN)[case]
    if "sklearn" in source:
        pytest.importorskip("sklearn")
    one, again, two = (fingerprint(source.replace("?", digit), readable) for digit in "112")
    assert one == again
    assert bool(changes(one, two)) == (case in SEEN)


@pytest.mark.parametrize("readable", [True, False])
def test_layout_is_no_change(readable):
    terse = "def trial(rng):\n try: return {'a':np.mean([1,rng])}\n except OSError: pass"
    ample = '''

def trial(
    rng,
):
    """Now explained."""
    try:
        return {
            "a": np.mean(  # the mean
                [1, (rng)],
            ),
        }
    except OSError:
        pass
'''
    assert not changes(fingerprint(terse), fingerprint(ample, readable))


def test_the_change_is_named():
    source = "LEVEL = ?\ndef analyse(): return LEVEL\ntrial = lambda rng: analyse()"
    one, two = (fingerprint(source.replace("?", digit)) for digit in "12")
    assert changes(one, two) == ["trial > analyse > LEVEL"]


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        (tmp_path / "my_package").mkdir(exist_ok=True)
        (tmp_path / "my_package" / "methods.py").write_text(text)
        importlib.invalidate_caches()
        for name in "my_package", "my_package.methods":
            sys.modules.pop(name, None)

    yield write
    write("")


@pytest.mark.parametrize(
    "source",
    [
        "import my_package.methods\ntrial = lambda rng: my_package.methods.f()",
        "from my_package.methods import f" + CALL,
        "from my_package import methods as m\ntrial = lambda rng: m.A",
        "def trial(rng):\n from my_package import methods\n return methods.f()",
        "def trial(rng):\n import my_package.methods as m\n return m.f()",
        "from my_package import methods\nGRID = {'m': ['f']}\n"
        "trial = lambda rng, m: getattr(methods, m)()",
    ],
)
def test_the_users_modules_are_followed(write_module, source):
    found = []
    for read, unread in (1, 1), (1, 2), (2, 1):
        write_module(f"A = {read}\nB = {unread}\ndef f(): return A")
        found.append(fingerprint(source))
    assert not changes(found[0], found[1])
    assert changes(found[0], found[2])


def test_a_file_edited_after_its_import_is_not_the_code_that_runs(write_module):
    write_module("def trial(rng): return 1")
    old = importlib.import_module("my_package.methods").trial
    write_module("def trial(rng): return 22")
    stale = PythonRunner(old, expand({}), None).fingerprint()
    assert changes(stale, fingerprint("from my_package.methods import trial"))


def test_a_checkpoint_moves_between_a_script_and_the_command_line(tmp_path):
    source = """
import sys, restrap
NAMES = {"a", "b", "c", "d"}
def trial(rng):
    return {name: float(name in {"a", "x", "y"}) for name in NAMES}
restrap.study(trial, {}, 3, checkpoint=sys.argv[1])
"""
    (tmp_path / "script.py").write_text(source)
    for seed, start in enumerate([["script.py"], ["-c", source]]):
        environment = os.environ | {"PYTHONHASHSEED": str(seed)}
        command = [sys.executable, *start, "study.sqlite"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)


def stateful(level):
    calls, counts, cache, buffer = [], {"n": 0, "level": level}, {}, np.empty(2)
    ticks, lock = itertools.count(), threading.Lock()

    def trial(rng):
        with lock:
            buffer[:] = rng.random(2)
            calls.append({"rng": rng, "tick": next(ticks)})
            counts.update(n=counts["n"] + 1)
            cache[buffer[0]] = 0
            return {"rare": buffer[1] < counts["level"]}

    return trial


def test_state_is_no_change_but_a_constant_beside_it_is(tmp_path):
    path, trial = tmp_path / "study.sqlite", stateful(1e-9)
    study(trial, {}, 7)
    for n_trials, each in enumerate([trial, trial, stateful(1e-9)], 3):
        study(each, {}, n_trials, checkpoint=path)
    with pytest.raises(ValueError, match=r"at trial > counts > \['level'\]\)"):
        study(stateful(2e-9), {}, 9, checkpoint=path)


def test_state_that_only_workers_changed_is_no_change(tmp_path):
    buffer = np.zeros(2)

    def trial(rng):
        return {"u": rng.random(out=buffer)[0]}

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        first = study(trial, {}, 3, checkpoint=tmp_path / "study.sqlite", workers=pool)
        trial(first.generator({}, 0))
        study(trial, {}, 4, checkpoint=tmp_path / "study.sqlite", workers=pool)


def test_a_function_that_joins_the_conditions_later_is_watched_too(tmp_path):
    def method(name, level):
        def function(u):
            return u < level

        function.__name__ = name
        return function

    def run(*methods):
        path = tmp_path / "study.sqlite"
        study(lambda rng, f: {"x": f(rng.random())}, {"f": methods}, 3, checkpoint=path)

    run(method("a", 0))
    run(method("b", 0), method("a", 0))
    run(method("a", 0))
    with pytest.raises(ValueError, match=r'"b"} > level'):
        run(method("a", 0), method("b", 1e-9))
