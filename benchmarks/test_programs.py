"""SciPy programs with only the import changed: the same replicates, and what share of the time."""

from inspect import signature

import numpy as np
import pytest
from programs import PROGRAMS
from scipy import stats
from timing import best

import restrap as rs

RESAMPLES = 9999
FEW, MORE = 20, 120  # SciPy's time for the whole run is scaled from these

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_program(benchmark, report, program):
    def run(library, count, **options):
        verb = getattr(library, program.verb)
        return verb(
            program.data, program.statistic, n_resamples=count, rng=1, **program.options, **options
        )

    quick = {"method": "percentile"} if program.verb == "bootstrap" else {}
    field = "bootstrap_distribution" if quick else "null_distribution"
    got, want = (getattr(run(rs, FEW, trace=trace, **quick), field) for trace in (True, False))
    np.testing.assert_allclose(got, want, 1e-9, 1e-9 * want.std())
    benchmark.pedantic(lambda: run(rs, RESAMPLES, workers=1), rounds=5, warmup_rounds=1)
    if benchmark.enabled:
        few, more = (best(lambda n=n: run(stats, n, **quick), rounds=3) for n in (FEW, MORE))
        scipy = few + (more - few) / (MORE - FEW) * (RESAMPLES - FEW)  # and no jackknife
        if "axis" in signature(program.statistic).parameters:  # too quick to scale from a part
            scipy = best(lambda: run(stats, RESAMPLES, **quick), rounds=3)
        share = 100 * benchmark.stats["min"] / scipy
        report.cost(f"{program.name}, unchanged", share, "% of SciPy's time", 10)
