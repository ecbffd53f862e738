"""The schedulers: order, memory, errors, Ctrl-C, processes, Dask and progress.

Nothing is timed. A task that must still be running waits on an event that the test sets last.
"""

import importlib
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import loky
import numba
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_worker

import restrap as rs
from restrap.compiler import interpreted
from restrap.parallel import (
    check_workers,
    cores,
    in_process,
    progress,
    run,
    run_unordered,
    thread_count,
)
from restrap.parallel.compiled import Job, share
from restrap.studies import study

PATIENCE = 60
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork or POSIX signals")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Remove the machine's limits on threads, and filters that each worker would have to import."""
    warnings.filters[:] = [each for each in warnings.filters if each[2].__module__ == "builtins"]
    for name in "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


class Calls(Job):
    function: Callable

    @interpreted
    def task(self, number: int) -> None:
        self.function(number, number + 1)


def on_own_threads(task, total, count, seconds=1.0):
    share(Calls(task), total, count, seconds)


def script(code, **options):
    """Run a program in a new interpreter, and return what it wrote to stderr."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return done.stderr


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def python(task, total=1, workers=2):
    """The results of a task that counts as users' Python."""
    return [result for _, result in run(task, total, 1, workers=workers, python=True)]


def expected(total, step):
    return [(start, (start, min(start + step, total))) for start in range(0, total, step)]


# These are lambdas so that they travel by value, and no worker spends time on importing this file.
bounds = lambda start, stop: (start, stop)  # noqa: E731
place = lambda *_: (os.getpid(), threading.get_ident())  # noqa: E731
nests_in_one_thread = lambda *_: thread_count(None) == 1  # noqa: E731


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(("total", "step"), [(0, 4), (1, 4), (8, 4), (9, 4), (10_003, 7)])
def test_ranges_cover_the_run_in_order(count, total, step):
    with ThreadPoolExecutor(count) as pool:
        for workers in None, pool:
            assert list(run(bounds, total, step, workers=workers)) == expected(total, step)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_batches_that_run_out_of_time_lose_and_repeat_nothing(count):
    calls = []

    def uneven(start, stop):
        calls.append(start)
        if start % 301 == 0:
            time.sleep(0.025)
        return start, stop

    with ThreadPoolExecutor(count) as pool:
        assert list(run(uneven, 9001, 3, workers=pool if count > 1 else None)) == expected(9001, 3)
    assert sorted(calls) == list(range(0, 9001, 3))


@pytest.mark.parametrize(
    ("total", "count", "seconds", "inline"),
    [
        (8, 4, 1e-5, True),
        (1, 4, 0.01, True),
        (8, 1, 0.1, True),
        (8, 1, 1.0, False),
        (1, 4, 8.0, False),
        (8, 2, 0.1, False),
    ],
)
def test_which_jobs_stay_in_the_calling_thread(total, count, seconds, inline):
    places = []
    on_own_threads(lambda *_: places.append(place()), total, count, seconds)
    assert len(places) == total and (place() in places) == inline


def test_threads_run_at_once_and_end_with_the_run():
    barrier, used = threading.Barrier(3, timeout=PATIENCE), set()
    on_own_threads(lambda *_: (barrier.wait(), used.add(threading.current_thread())), 3, 3)
    assert [thread.is_alive() for thread in used] == [False] * 3


def test_look_ahead_is_bounded_behind_a_slow_range(threads):
    begun = []

    def task(start, stop):
        begun.append(start)
        if start == 0:
            time.sleep(0.2)
        return len(begun)

    assert next(run(task, 10**9, 1, workers=threads))[1] < 10_000


def test_unordered_reports_do_not_wait_for_a_slow_range():
    release = threading.Event()
    seen = []

    def task(start, stop):
        return start or release.wait(PATIENCE)

    with ThreadPoolExecutor(2) as pool:
        for reports in run_unordered(task, 50, workers=pool, progress=False, unit="", pace=0.01):
            seen += [result for report in reports for result in report.results]
            if len(seen) == 49:
                release.set()
    assert sorted(seen[:49]) == list(range(1, 50))
    assert seen[49] is True


@pytest.mark.parametrize("executor", [False, True])
@pytest.mark.parametrize("error", [ZeroDivisionError, pytest.param(KeyboardInterrupt, marks=posix)])
def test_errors_and_ctrl_c_do_not_wait_for_running_ranges(executor, error):
    release = threading.Event()
    ended = []

    def task(start, stop):
        if start == 1 and error is ZeroDivisionError:
            raise error
        if start == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(PATIENCE)
        ended.append(start)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(error):
            list(run(task, 1000, 1, workers=pool)) if executor else on_own_threads(task, 1000, 2)
        assert ended == []
        release.set()
    signal.signal(signal.SIGINT, handler)
    assert len(ended) <= 3


def test_eight_callers_at_once(threads):
    def call(step):
        seen = []
        on_own_threads(lambda number, _: seen.append(number), 100 * step, 2)
        assert sorted(seen) == list(range(100 * step))
        return list(run(bounds, 5000, step, workers=threads))

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(call, range(1, 9))) == [expected(5000, s) for s in range(1, 9)]


def test_nested_calls_default_to_one_thread(threads, monkeypatch):
    monkeypatch.setattr(cores, "_cpu_count", lambda second: 8)
    single = python(nests_in_one_thread, 2, None) + python(nests_in_one_thread, 2, threads)
    on_own_threads(lambda *_: single.append(nests_in_one_thread()), 2, 2)
    assert single == [True] * 6 and not nests_in_one_thread()


@pytest.mark.parametrize("executor", [False, True])
def test_threads_inherit_numpy_error_state(executor, threads):
    def task(*_):
        return np.ones(1) / 0

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        python(task, 4, threads) if executor else on_own_threads(task, 4, 2)


@pytest.mark.parametrize(
    ("numba_limit", "omp_limit", "threads"),
    [
        ("", "", 8),
        ("3", "", 3),
        ("", "2", 2),
        ("3", "5", 3),
        ("", "4,2", 4),
        ("0", "x", 8),
        ("99", "", 8),
    ],
)
def test_default_threads_respect_the_environment(monkeypatch, numba_limit, omp_limit, threads):
    monkeypatch.setattr(cores, "_cpu_count", lambda second: 8)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba_limit)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_limit)
    assert (thread_count(None), thread_count(np.int64(12))) == (threads, 12)
    barrier = threading.Barrier(threads, timeout=PATIENCE)
    on_own_threads(lambda *_: barrier.wait(), threads, thread_count(None))


def test_quotas_are_read_once_a_second(monkeypatch):
    quotas, seconds = iter([5, 3]), iter([-2.1, -2.9, -1.5])
    monkeypatch.setattr(loky, "cpu_count", lambda: next(quotas))
    monkeypatch.setattr(cores, "monotonic", lambda: next(seconds))
    assert [thread_count(None) for _ in range(3)] == [5, 5, 3]


def test_thread_executor_pickles_nothing():
    lock = threading.Lock()
    with ThreadPoolExecutor(2) as pool:
        assert not in_process(pool)
        assert [held for _, held in run(lambda *_: lock, 3, 1, workers=pool)] == [lock] * 3


@pytest.mark.parametrize(
    ("workers", "error"),
    [(0, ValueError), (-1, ValueError), (2.0, TypeError), (True, TypeError), (map, TypeError)],
)
def test_bad_workers(workers, error):
    with pytest.raises(error, match="workers"):
        check_workers(workers)
    with pytest.raises(error, match="workers"):
        study(lambda rng: {}, {}, 1, workers=workers)


def check_processes(workers):
    """What every pool of processes must do."""
    assert not in_process(workers, python=True)
    assert os.getpid() not in {pid for pid, _ in python(place, 4, workers)}
    assert list(run(bounds, 1003, 7, workers=workers, python=True)) == expected(1003, 7)
    assert all(python(nests_in_one_thread, 4, workers))
    assert all(python(lambda *_: in_process(2, python=True), 1, workers))
    double = numba.njit(lambda x: 2 * x)
    assert python(lambda start, _: double(start + 3), 1, workers) == [6]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        python(lambda *_: np.ones(1) / 0, 1, workers)
    lock = threading.Lock()
    with pytest.raises(TypeError, match="workers.*pickle"):
        python(lambda *_: lock.locked(), 3, workers)

    def trial(rng, n):
        return {"mean": rng.normal(size=n).mean()}

    here, there = (study(trial, {"n": [2, 9]}, 300, rng=1, workers=w) for w in (1, workers))
    assert there.to_frame().equals(here.to_frame())
    with pytest.raises(ZeroDivisionError):
        python(lambda start, _: 1 / (start - 5), 10, workers)


@pytest.mark.parametrize("workers", [None, 1])
def test_python_stays_in_the_calling_thread(workers):
    assert in_process(workers, python=True)
    places = run(place, 8, 1, workers=workers, python=True)
    assert {at for _, at in places} == {place()}


@pytest.mark.parametrize("workers", [None, 2])
def test_unordered_runs_are_python(workers):
    arrivals = run_unordered(place, 8, workers=workers, progress=False, unit="", pace=0.01)
    places = {at for reports in arrivals for report in reports for at in report.results}
    assert places == {place()} if workers is None else os.getpid() not in dict(places)


def test_a_number_of_processes():
    check_processes(2)


def meeting(folder, count):
    """A task that gives its process's id, once `count` processes have each begun a range."""

    def task(*_):
        (folder / str(os.getpid())).touch()
        for _ in range(100 * PATIENCE):
            if len(os.listdir(folder)) >= count:
                return os.getpid()
            time.sleep(0.01)
        raise TimeoutError

    return task


def test_processes_run_at_once_and_serve_the_next_run(tmp_path):
    pids = set(python(meeting(tmp_path, 2), 2))
    assert len(pids) == 2
    assert set(dict(python(place, 8))) <= pids


def test_two_callers_have_processes_of_their_own(tmp_path):
    python(place)  # leaves idle workers for the two to compete for
    with ThreadPoolExecutor(2) as callers:
        first, second = callers.map(python, [meeting(tmp_path, 4)] * 2, [2, 2])
    assert len({*first, *second}) == 4


def test_processes_share_out_the_cores(monkeypatch):
    monkeypatch.setattr(cores, "_cpu_count", lambda second: 8)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    names = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"]
    assert python(lambda *_: [os.environ[name] for name in names]) == [["4", "4", "4", "1"]]


def test_processes_never_hold_old_code_or_surroundings(tmp_path, monkeypatch):
    python(place)
    source = tmp_path / "edited_module.py"
    source.write_text("def task(*_): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited_module")
    assert python(module.task) == [1]
    source.write_text("def task(*_): return 200")
    assert python(importlib.reload(module).task, 4) == [200] * 4
    del sys.modules["edited_module"]
    monkeypatch.chdir(tmp_path)
    assert python(lambda *_: os.path.exists(source.name)) == [True]
    monkeypatch.setenv("A_SETTING", "new")
    assert python(lambda *_: os.environ.get("A_SETTING")) == ["new"]


def test_processes_follow_the_callers_warning_filters():
    def task(*_):
        warnings.warn("careful", UserWarning, stacklevel=1)

    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("ignore")
        python(task, 4)
        assert log == []
        warnings.simplefilter("default")
        python(task, 4)
        assert [(str(w.message), w.category) for w in log] == [("careful", UserWarning)]
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="careful"):
            python(task)


def test_dead_processes_spoil_no_later_run():
    with pytest.raises(BrokenExecutor):
        python(lambda *_: os._exit(1))
    [(pid, _)] = python(place)
    psutil.Process(pid).kill()
    wait_until(lambda: not psutil.pid_exists(pid))
    assert python(bounds) == [(0, 1)]


def test_an_error_frees_data_that_was_on_its_way():
    data = np.ones(5_000_000)
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        python(lambda *_: data.size / 0, 3, workers=3)
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_a_daemon_runs_python_itself(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert python(place) == [place()]


@posix
def test_ctrl_c_kills_busy_processes_and_no_others():
    code = """
import multiprocessing, os, signal, time
from restrap.parallel import run
signal.signal(signal.SIGINT, signal.default_int_handler)
def task(start, stop):
    assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(1000)
import loky
theirs = loky.get_reusable_executor(1)
pid = theirs.submit(os.getpid).result()
try:
    list(run(task, 1, 1, workers=2, python=True))
except KeyboardInterrupt:
    assert [child.pid for child in multiprocessing.active_children()] == [pid]
assert loky.get_reusable_executor(1).submit(os.getpid).result() == pid
assert list(run(max, 1, 1, workers=2, python=True)) == [(0, 1)]
"""
    assert script(code) == ""


@posix
def test_a_forked_child_starts_its_own_processes_and_exits():
    script("""
import multiprocessing, os
from restrap.parallel import run
def check():
    assert list(run(lambda *_: os.getppid(), 1, 1, workers=2, python=True)) == [(0, os.getpid())]
def child():
    check()
    assert not multiprocessing.active_children()
check()
process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
assert process.exitcode == 0
check()
""")


def test_an_unguarded_script_runs_once_and_leaves_joblib_alone(tmp_path):
    (tmp_path / "unguarded.py").write_text("""
import joblib, multiprocessing, os, sys
from restrap.parallel import run
print("once", file=sys.stderr)
def job():
    return list(run(lambda *_: os.getppid(), 1, 1, workers=2, python=True)) == [(0, os.getpid())]
theirs = multiprocessing.get_context("loky")
assert job()
assert multiprocessing.get_context("loky") is theirs
assert joblib.Parallel(2)([joblib.delayed(job)()]) == [True]
""")
    code = "import runpy; runpy.run_path('unguarded.py', run_name='__main__')"
    assert script(code, cwd=tmp_path) == "once\n"


class CountingPool(ProcessPoolExecutor):
    payloads = submissions = 0

    def submit(self, function, *args):
        self.submissions += 1
        self.payloads += any(isinstance(arg, bytes) for arg in args)
        return super().submit(function, *args)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix), "spawn"])
def test_process_pools(method):
    def threaded(*_):
        return rs.bootstrap(np.arange(1000.0), rs.mean, n_resamples=50_000, rng=1, workers=2).bias

    bias = threaded()  # so threads have come and gone
    with CountingPool(2, multiprocessing.get_context(method)) as pool:
        if method == "fork":  # whose children inherit what those threads left behind
            assert python(threaded, 1, pool) == [bias]
        check_processes(pool)

        pool.payloads = pool.submissions = 0
        data = np.arange(100_000)
        sums = run(lambda start, stop: data[start:stop].sum(), len(data), 10, workers=pool)
        assert sum(part for _, part in sums) == data.sum()
        assert 1 < pool.submissions < 1000
        assert 1 <= pool.payloads <= 4  # one each, unless a worker that has it takes another's

        pool.submissions = 0
        blocks = run(lambda start, _: np.full(100_000, start), 30, 1, workers=pool)
        assert [block[-1] for _, block in blocks] == list(range(30))
        assert pool.submissions >= 15  # no reply goes on once it holds a megabyte


def local_cluster(**options):
    """A cluster on which Dask gives a task up when a second worker dies with it."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    options = {"threads_per_worker": 1, "scheduler_kwargs": scheduler} | options
    return LocalCluster(host="127.0.0.1", protocol="tcp://", dashboard_address=None, **options)


@pytest.fixture(scope="module")
def client():
    with local_cluster(n_workers=1) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_dask(client):
    check_processes(client)


@pytest.fixture
def die(client, tmp_path_factory):
    """Kills a worker once its nanny has seen it start. One that dies sooner is not replaced."""
    started, over = tmp_path_factory.mktemp("started"), threading.Event()

    def watch():
        (nanny,) = client.cluster.workers.values()
        while not over.wait(0.01):
            if nanny.process.status.name == "running":
                (started / str(nanny.process.pid)).touch()

    def die(*_):
        while not (started / str(os.getpid())).exists():
            time.sleep(0.01)
        os._exit(1)

    threading.Thread(target=watch).start()
    yield die
    over.set()


def test_dask_outlives_repeated_deaths(client, die, tmp_path):
    def task(start, stop):
        if start == 3 and (deaths := len(os.listdir(tmp_path))) < 3:
            (tmp_path / str(deaths)).touch()
            die()
        return start

    assert python(task, 9, client) == list(range(9))
    assert len(os.listdir(tmp_path)) == 3


def test_dask_gives_up_a_task_that_always_kills(client, die):
    with pytest.raises(RuntimeError, match="4 Dask workers died"):
        python(die, 1, client)


def test_dask_may_start_with_no_workers_and_grows_with_the_work():
    with local_cluster(n_workers=0, processes=False) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1s")
        threads = set()
        for _, at in run(lambda *_: time.sleep(0.2) or place(), 5 * PATIENCE, 1, workers=client):
            threads.add(at)
            if len(threads) == 2:
                break
        assert len(threads) == 2


@pytest.mark.filterwarnings("error:Sending large graph")
def test_dask_sends_data_once_to_each_worker_that_joins():
    data = np.ones(2_000_000)

    def task(*_):
        time.sleep(0.1)
        return get_worker().address, data.size

    with local_cluster(n_workers=1, processes=False) as cluster, Client(cluster) as client:
        addresses = []
        for start, (address, _) in run(task, 10 * PATIENCE, 1, workers=client):
            if start == 0:
                cluster.scale(3)
            addresses.append(address)
            if len(set(addresses[:-10])) == 3:
                break
        assert len(set(addresses)) == 3
        logs = [worker.transfer_incoming_log for worker in cluster.workers.values()]
        received = sum(transfer["total"] for log in logs for transfer in log)
        assert round(received / data.nbytes) == 2
        wait_until(lambda: not cluster.scheduler.tasks)


def test_the_threads_of_a_dask_worker_share_no_python():
    owners = set()

    def task(*_):
        owners.add(threading.get_ident())
        time.sleep(0.05)
        return frozenset(owners)

    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False}
    with local_cluster(**options) as cluster, Client(cluster) as client:
        assert [len(seen) for seen in set(python(task, 12, client))] == [1, 1]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "wanted", "long", "shown"),
    [
        (Terminal, None, True, True),
        (Terminal, None, False, False),
        (Terminal, False, True, False),
        (io.StringIO, None, True, False),
        (io.StringIO, True, False, True),
    ],
)
def test_when_a_bar_shows(monkeypatch, threads, screen, wanted, long, shown):
    monkeypatch.setattr(sys, "stderr", screen())
    monkeypatch.setattr(progress, "_PATIENCE", 0 if long else 1e9)

    def task(start, stop):
        return list(run(bounds, 4, 1, unit="inner"))

    list(run(task, 50, 1, progress=wanted, workers=threads, unit="outer"))
    text = sys.stderr.getvalue()
    assert ("outer/s" in text) if shown else text == ""
    assert "inner" not in text


@pytest.mark.parametrize("wanted", [None, True])
@pytest.mark.parametrize("logger", [False, True])
def test_stderr_may_be_a_logger_or_none(monkeypatch, logger, wanted):
    lines = []
    stream = types.SimpleNamespace(write=lines.append, flush=lambda: None)
    monkeypatch.setattr(sys, "stderr", stream if logger else None)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("A_SETTING", f"{logger} {wanted}")  # so that new workers start
    assert list(run(bounds, 9, 1, workers=2, progress=wanted, python=True)) == expected(9, 1)
    assert ("9/9" in "".join(lines)) == bool(logger and wanted)


def test_a_run_leaves_nothing_behind():
    code = """
import multiprocessing, os, sys, threading, warnings
import numpy
before = dict(os.environ), list(warnings.filters)
from restrap.parallel import run
list(run(max, 100, 1, python=True))
assert not {"tqdm", "dask", "distributed", "loky"} & set(sys.modules)
list(run(max, 100, 1, progress=True))
assert threading.active_count() == 1
list(run(max, 100, 1, workers=2, python=True))
assert multiprocessing.get_start_method(allow_none=True) is None
assert (dict(os.environ), warnings.filters) == before
"""
    assert "100/100" in script(code)
