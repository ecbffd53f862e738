"""The driver: order, memory, errors, Ctrl-C, processes, Dask and progress.

Nothing is timed. A task that must still be running waits on an event that the test sets last.
"""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from distributed import Client, LocalCluster

from restrap.parallel import check_workers, in_process, progress, run, run_unordered
from restrap.studies import study

PATIENCE = 30


def bounds(start, stop):
    return start, stop


def expected(total, step):
    return [(start, (start, min(start + step, total))) for start in range(0, total, step)]


def thread_of(start, stop):
    return threading.get_ident()


def nests_in_one_thread(start, stop):
    return {thread for _, thread in run(thread_of, 8, 1)} == {threading.get_ident()}


@pytest.mark.parametrize("workers", [None, 1, 3, np.int64(2)])
@pytest.mark.parametrize("seconds", [None, 1e-6, 1e6])
@pytest.mark.parametrize(("total", "step"), [(0, 4), (1, 4), (8, 4), (9, 4), (10_003, 7)])
def test_ranges_cover_the_run_in_order(workers, seconds, total, step):
    assert list(run(bounds, total, step, workers=workers, seconds=seconds)) == expected(total, step)


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_shifts_that_run_out_of_time_lose_and_repeat_nothing(workers):
    calls = []

    def uneven(start, stop):
        calls.append(start)
        if start % 301 == 0:
            time.sleep(0.025)
        return start, stop

    assert list(run(uneven, 9001, 3, workers=workers)) == expected(9001, 3)
    assert sorted(calls) == list(range(0, 9001, 3))


@pytest.mark.parametrize(
    ("total", "workers", "seconds", "inline"),
    [
        (8, 4, 1e-4, True),
        (1, 4, 0.01, True),
        (8, 1, None, True),
        (8, 1, 0.8, True),
        (8, 1, 8.0, False),
        (1, 4, 8.0, False),
        (8, 2, None, False),
    ],
)
def test_which_jobs_stay_in_the_calling_thread(total, workers, seconds, inline):
    threads = {thread for _, thread in run(thread_of, total, 1, workers=workers, seconds=seconds)}
    assert (threading.get_ident() in threads) == inline


def test_threads_run_at_once_and_end_with_the_run():
    barrier = threading.Barrier(3, timeout=PATIENCE)
    used = run(lambda *_: (barrier.wait(), threading.current_thread())[1], 3, 1, workers=3)
    assert [thread.is_alive() for thread in {thread for _, thread in used}] == [False] * 3


def test_look_ahead_is_bounded_behind_a_slow_range():
    begun = []

    def task(start, stop):
        begun.append(start)
        if start == 0:
            time.sleep(0.2)
        return len(begun)

    assert next(run(task, 10**9, 1, workers=2))[1] < 10_000


def test_unordered_reports_do_not_wait_for_a_slow_range():
    release = threading.Event()
    seen = []

    def task(start, stop):
        return start or release.wait(PATIENCE)

    for reports in run_unordered(task, 50, workers=2, progress=False, unit="", pace=0.01):
        seen += [result for report in reports for result in report.results]
        if len(seen) == 49:
            release.set()
    assert sorted(seen[:49]) == list(range(1, 50))
    assert seen[49] is True


@pytest.mark.parametrize("executor", [False, True])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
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
            list(run(task, 1000, 1, workers=pool if executor else 2))
        assert ended == []
        release.set()
    signal.signal(signal.SIGINT, handler)
    assert len(ended) <= 3


def test_eight_callers_at_once():
    with ThreadPoolExecutor(8) as callers:
        runs = callers.map(lambda step: list(run(bounds, 5000, step, workers=2)), range(1, 9))
        assert list(runs) == [expected(5000, step) for step in range(1, 9)]


@pytest.mark.parametrize("workers", [1, 2])
def test_nested_calls_default_to_one_thread(workers):
    assert all(single for _, single in run(nests_in_one_thread, 4, 1, workers=workers))


def test_threads_inherit_numpy_error_state():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(run(lambda *_: np.ones(1) / 0, 4, 1, workers=2))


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
        run(bounds, 1, 1, workers=workers, seconds=0)


def check_processes(workers):
    """What every pool of processes must do."""
    assert list(run(bounds, 1003, 7, workers=workers)) == expected(1003, 7)
    assert all(single for _, single in run(nests_in_one_thread, 4, 1, workers=workers))
    double = numba.njit(lambda x: 2 * x)
    assert list(run(lambda start, _: double(start), 2, 1, workers=workers)) == [(0, 0), (1, 2)]
    with pytest.raises(ZeroDivisionError):
        list(run(lambda start, _: 1 / (start - 5), 10, 1, workers=workers))
    lock = threading.Lock()
    with pytest.raises(TypeError, match="workers.*pickle"):
        list(run(lambda *_: lock.locked(), 3, 1, workers=workers))

    def trial(rng, n):
        return {"mean": rng.normal(size=n).mean()}

    here, there = (study(trial, {"n": [2, 9]}, 300, rng=1, workers=w) for w in (1, workers))
    assert there.to_frame().equals(here.to_frame())
    assert there.summary(0).to_frame().equals(here.summary(0).to_frame())


class CountingPool(ProcessPoolExecutor):
    parcels = submissions = 0

    def submit(self, function, *args):
        self.submissions += 1
        self.parcels += any(isinstance(arg, bytes) for arg in args)
        return super().submit(function, *args)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools(method):
    assert list(run(bounds, 9, 2, workers=2)) == expected(9, 2)  # threads have come and gone
    with CountingPool(2, multiprocessing.get_context(method)) as pool:
        threaded = run(lambda *_: list(run(bounds, 9, 2, workers=2)), 1, 1, workers=pool)
        assert list(threaded) == [(0, expected(9, 2))]
        check_processes(pool)

        pool.parcels = pool.submissions = 0
        data = np.arange(100_000)
        sums = run(lambda start, stop: data[start:stop].sum(), len(data), 10, workers=pool)
        assert sum(part for _, part in sums) == data.sum()
        assert pool.submissions < 1000
        assert pool.parcels <= 4  # one each, unless a worker that has it takes another's


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_dask(client):
    check_processes(client)


@pytest.mark.parametrize("victims", [1, 2])
def test_dask_outlives_killed_workers(client, victims):
    client.wait_for_workers(2)
    doomed = list(client.run(os.getpid).values())[:victims]
    results = []
    for result in run(lambda *span: time.sleep(0.02) or span, 120, 1, workers=client):
        results.append(result)
        if len(results) == 5:
            for pid in doomed:
                os.kill(pid, signal.SIGKILL)
    assert results == expected(120, 1)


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
def test_when_a_bar_shows(monkeypatch, screen, wanted, long, shown):
    monkeypatch.setattr(sys, "stderr", screen())
    monkeypatch.setattr(progress, "_PATIENCE", 0 if long else 1e9)

    def task(start, stop):
        return list(run(bounds, 4, 1, unit="inner"))

    list(run(task, 50, 1, progress=wanted, workers=2, unit="outer"))
    text = sys.stderr.getvalue()
    assert ("outer/s" in text) if shown else text == ""
    assert "inner" not in text


def test_a_run_leaves_nothing_behind():
    script = """
import multiprocessing, sys, threading
from restrap.parallel import run
list(run(max, 100, 1, workers=2))
assert not {"tqdm", "dask", "distributed"} & set(sys.modules)
list(run(max, 100, 1, workers=2, progress=True))
assert threading.active_count() == 1
assert multiprocessing.get_start_method(allow_none=True) is None
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "100/100" in done.stderr
