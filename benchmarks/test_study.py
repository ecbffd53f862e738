"""What `study` adds to a trial."""

import itertools

import pytest

import restrap as rs


@pytest.mark.parametrize("n_outcomes", [2, 10])
def test_study_overhead(benchmark, report, tmp_path, n_outcomes):
    outcomes = {f"x{i}": 0.1 * i for i in range(n_outcomes)}
    paths = (tmp_path / f"{i}.sqlite" for i in itertools.count())

    def job():
        grid = {"n": range(40)}
        return rs.study(lambda rng, n: outcomes, grid, 1000, checkpoint=next(paths), workers=1)

    assert benchmark.pedantic(job, rounds=3).outcomes["x1"].shape == (40, 1000)
    if benchmark.enabled:
        title = f"study, a trial of {n_outcomes} outcomes, with a checkpoint"
        report.cost(title, benchmark.stats["min"] / 40_000 * 1e6, "µs", 30)
