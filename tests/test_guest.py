"""restrap inside other programs: it changes nothing around it, and runs wherever they do."""

import ast
import gc
import graphlib
import multiprocessing
import shutil
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from processes import python

import restrap as rs
from restrap.statistics import remembered

PACKAGE = Path(rs.__file__).parent
X, Y = np.random.default_rng(1).normal(size=(2, 40))
# The public call that compiles least.
CHEAPEST = "import restrap as rs; print(rs.jit.fold(rs.key(1), 2))"


def cheapest_answer():
    return f"{rs.jit.fold(rs.key(1), 2)}\n"


def test_importing_loads_starts_and_compiles_nothing(tmp_path):
    script = """
import sys, threading
import numba
from numba.core import event

with event.install_recorder("numba:compile") as compiled:
    import restrap, restrap.jit, restrap.theory
assert not compiled.buffer
assert threading.active_count() == 1
heavy = {"pandas", "polars", "matplotlib", "dask", "distributed", "formulaic", "tqdm"}
print(*(heavy | {"scipy.stats", "scipy.special"}) & set(sys.modules), end="")
"""
    assert python("-c", script, NUMBA_CACHE_DIR=str(tmp_path)) == ""
    assert not list(tmp_path.rglob("*.nbc"))


def test_work_changes_no_global_state_and_prints_nothing():
    script = """
import logging, multiprocessing, os, pickle, random, signal, sys, threading, warnings
import numba, numpy as np

numba.njit(lambda x: x.sum())(np.ones(1))  # Numba's own first steps are not restrap's

def state():
    return {
        "generators": pickle.dumps((np.random.get_state(), random.getstate())),
        "numpy": (np.geterr(), np.get_printoptions()),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "environment": dict(os.environ),
        "signal": signal.getsignal(signal.SIGINT),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "streams": (sys.stdout, sys.stderr),
    }

before = state()
import restrap as rs

x = np.arange(40.0) ** 0.5
rs.bootstrap(x, rs.mean)
assert "scipy.special" not in sys.modules
rs.bootstrap(x, rs.mean, n_resamples=3_000_000, keep=False)
rs.permutation_test((x, -x), rs.mean_difference)
rs.simulate(lambda rng, size: rng.random(size), rs.mean, 5)
print(*(name for name, value in state().items() if value != before[name]), end="")
"""
    assert python("-c", script) == ""


@pytest.mark.filterwarnings("error")
def test_strict_numpy_error_settings_are_no_obstacle():
    with np.errstate(all="raise"):
        assert rs.bootstrap([7] * 6, rs.mean, rng=1).standard_error == 0
        assert rs.permutation_test(([1, 1, 1], [0, 0, 0]), rs.welch_t).pvalue == 0.1


def work(seed):
    options = {"n_resamples": 100_000, "workers": 2, "rng": seed}
    interval = rs.bootstrap(X, rs.mean, **options).confidence_interval
    return *interval, rs.permutation_test((X, Y), rs.mean_difference, **options).pvalue


def test_eight_threads_at_once():
    gate = threading.Barrier(8)

    def together(seed):
        gate.wait()
        return work(seed)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(together, range(32))) == list(map(work, range(32)))


def test_threads_that_ask_one_result_at_once():
    options = {"n_resamples": 20_000, "rng": 1}
    expected = rs.bootstrap(X, rs.median, method="studentized", **options).confidence_interval
    result = rs.bootstrap(X, rs.median, **options)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(result.interval, [0.95] * 4, ["studentized"] * 4)
        assert list(found) == [expected] * 4


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rs.bootstrap(x[:37], rs.mean, rng=1),
        lambda x: rs.bootstrap(x, rs.mean, rng=1).interval(method="studentized"),
        lambda x: rs.jackknife(x[:37], rs.mean),
        lambda x: rs.jackknife(x, lambda v: np.cumsum(v) @ X[: v.size]),
        lambda x: rs.permutation_test((x[:17], x[17:]), rs.welch_t, rng=1),
    ],
)
def test_nothing_outlives_a_result(call):
    x = X.copy()
    alive = weakref.ref(x)
    call(X[:-1].copy())  # so that the kernels are loaded, which leaves cycles
    remembered._memory.clear()
    gc.collect()
    gc.disable()
    try:
        call(x)
        del x
        assert alive() is None
        assert not any(type(each).__name__ == "Streamed" for each in gc.get_objects(0))
    finally:
        gc.enable()


def fresh_key(_):
    return rs.bootstrap(X, rs.mean).key


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    exact = list(map(work, range(4)))
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        assert pool.map_async(work, range(4)).get(300) == exact
        assert len(set(pool.map_async(fresh_key, range(4), 1).get(300))) == 4


def test_inside_joblib_workers():
    job = joblib.delayed(rs.bootstrap)
    try:
        # With max_nbytes=0 the data arrives as a read-only memory map.
        results = joblib.Parallel(2, max_nbytes=0)(job(X, rs.mean, rng=seed) for seed in range(4))
    finally:
        joblib.externals.loky.get_reusable_executor().shutdown()
    for seed, result in enumerate(results):
        exact = rs.bootstrap(X, rs.mean, rng=seed)
        assert_array_equal(result.bootstrap_distribution, exact.bootstrap_distribution)
        assert result.interval(0.5) == exact.interval(0.5)


def test_no_module_imports_one_that_imports_it():
    imports = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        found = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        imports[name] = {n.module for n in found}
        imports[name] |= {f"{n.module}.{each.name}" for n in found for each in n.names}
    assert "restrap.analysis.runs" in imports["restrap.analysis.bootstrap"]
    graphlib.TopologicalSorter(imports).prepare()


def test_a_read_only_install_on_a_cold_cache(tmp_path):
    # A file where a folder should be stops even a user whom permissions do not.
    copy = shutil.copytree(PACKAGE, tmp_path / "restrap", ignore=lambda *_: ["__pycache__"])
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = str(copy / "__pycache__")
    before = set(tmp_path.rglob("*"))
    environment = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    assert python("-c", CHEAPEST, cwd=tmp_path, **environment) == cheapest_answer()
    assert set(tmp_path.rglob("*")) == before


def test_several_processes_on_one_cold_cache(tmp_path):
    def run(_):
        return python("-c", CHEAPEST, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(run, range(3))) == {cheapest_answer()}
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    assert saved
    assert run(8) == cheapest_answer()
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")} == saved


USERS_SCRIPT = """
from typing import assert_type

import numpy as np
import restrap as rs

x = np.arange(9.0)
result = rs.bootstrap(x, rs.Quantile(0.2), scheme=rs.Blocks(2), rng=rs.key(1))
assert_type(result, rs.BootstrapResult)
assert_type(result.n_resamples, int)
assert_type(result.method, str)
low, high = result.interval(0.9, "basic")
print(result.confidence_interval.low, result.standard_error + 1)
test = rs.permutation_test((x, x), lambda a, b: a.mean() - b.mean(), n_resamples=np.inf)
assert_type(test, rs.PermutationTestResult)
assert_type(test.exact, bool)
assert_type(rs.coefficient_test((x, x), "x"), rs.CoefficientTestResult)
assert_type(rs.sample(x, np.mean, 3), rs.SamplingResult)
assert_type(rs.jackknife(x, rs.sd), rs.JackknifeResult)
print(rs.theory.normal_mean(x).interval(), rs.jit.key(1))
print(result.null_distribution)  # type: ignore[attr-defined]
rs.bootstrap(x, rs.mean, resamples=9)  # type: ignore[call-arg]
rs.bootstrap(x, rs.mean, method="bogus")  # type: ignore[arg-type]
rs.permutation_test(x, rs.mean, alternative="bogus")  # type: ignore[arg-type]
rs.jit.interval(x, rs.mean, 99, rs.key(1), method="bogus")  # type: ignore[arg-type]
rs.theory.normal_mean(x, nan_policy="bogus")  # type: ignore[arg-type]
rs.coverage(x, rs.mean, 5, methods="bogus")  # type: ignore[arg-type]
rs.coverage(x, rs.mean, 5, methods=["BCa", "theory", min]).plot(measure="width")
"""


def test_a_users_script_checks_under_mypy(tmp_path):
    assert (PACKAGE / "py.typed").exists()
    (tmp_path / "analysis.py").write_text(USERS_SCRIPT)
    # Reading the other libraries would take most of the time, and the script uses none of them.
    skipped = "dask distributed formulaic llvmlite matplotlib numba pandas polars pyarrow scipy"
    section = ",".join(f"{name}.*" for name in skipped.split())
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{section}]\nfollow_imports = skip\n")
    arguments = ["-m", "mypy", "--strict", "--no-warn-unused-configs", "analysis.py"]
    assert "Success" in python(*arguments, cwd=tmp_path, PYTHONPATH=str(PACKAGE.parent))


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib", "plot", lambda frame: rs.bootstrap(X, rs.mean).plot()),
        ("pandas", "frame", lambda frame: rs.bootstrap(X, rs.mean).to_frame()),
        ("formulaic", "formula", lambda frame: rs.bootstrap(frame, rs.OLS("y ~ x"))),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, call):
    frame = pd.DataFrame({"x": X, "y": Y})
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf"restrap\[{extra}\]"):
        call(frame)
