"""What `study` adds to a trial, and what the driver adds to a run."""

import itertools
import timeit

import numba
import pytest
from distributed import Client, LocalCluster

from restrap.driver import run
from restrap.studies import study


@pytest.mark.benchmark(group="study: 40,000 trials that do nothing")
@pytest.mark.parametrize("n_outcomes", [2, 10])
@pytest.mark.parametrize("checkpoint", [False, True])
def test_time_added_to_a_trial(benchmark, tmp_path, checkpoint, n_outcomes):
    outcomes = {f"x{i}": 0.1 * i for i in range(n_outcomes)}
    paths = (tmp_path / f"{i}.sqlite" if checkpoint else None for i in itertools.count())

    def job():
        grid = {"n": range(40)}
        return study(lambda rng, n: outcomes, grid, 1000, checkpoint=next(paths), workers=1)

    assert benchmark.pedantic(job, rounds=3).outcomes["x1"].shape == (40, 1000)


@pytest.fixture(scope="module")
def spin():
    """A task that keeps a core busy without the GIL, and the steps it takes in a second."""

    @numba.njit(nogil=True)
    def task(start, stop):
        total = 0.0
        for i in range(start, stop):
            total = 0.999 * total + i
        return total

    return task, int(1e7 / min(timeit.repeat(lambda: task(0, 10**7), number=1, repeat=4)))


def count_ranges(task, n_ranges, step, workers):
    return sum(1 for _ in run(task, n_ranges * step, step, workers=workers, progress=False))


@pytest.mark.benchmark(group="driver: half a second of work in ranges of 0.5 ms")
@pytest.mark.parametrize("threads", [1, 2])
def test_threads(benchmark, spin, threads):
    task, rate = spin
    assert benchmark.pedantic(count_ranges, (task, 1000, rate // 2000, threads), rounds=3) == 1000


@pytest.fixture(params=["threads", "dask"])
def two_workers(request):
    if request.param == "threads":
        yield 2
        return
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.benchmark(group="driver: ten seconds of work on two workers")
def test_dask_against_threads(benchmark, spin, two_workers):
    task, rate = spin
    count_ranges(task, 50, rate // 200, two_workers)  # workers import and compile
    job = task, 2000, rate // 200, two_workers
    assert benchmark.pedantic(count_ranges, job, rounds=1) == 2000
