"""Measure on two threads what would keep a run from using many. A pattern picks the runs.

Threads wait for one another whenever the caller works alone, or one of them needs the GIL. So this
prints the caller's share of the CPU time, and how often a run waits for a thread that hogs the
GIL. With a share of s, 64 cores can give at most 1 / (s + (1 - s) / 64) times one.
"""

import re
import resource
import sys
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from timing import best

import restrap as rs

SWITCH = 0.004  # seconds that it costs to take the GIL from the hog
SLEEPS = 2  # for each taking: until the switch interval ends, and then until the hog lets go
MOST_SERIAL, MOST_TAKINGS = 0.015, 0.15  # a share, and takings of the GIL in a millisecond
_rng = np.random.default_rng(0)
X, (x, y) = _rng.normal(size=(1000, 4)), _rng.normal(size=(2, 1000))
LABELS = np.arange(1000) // 10
PANEL = pd.DataFrame({"x": x, "y": y, "firm": LABELS, "year": np.arange(1000) % 10})
_rows = np.arange(120_000)
SEGMENTS = pd.DataFrame({"x": _rng.normal(size=_rows.size), "segment": _rows // 40})
ARMS = SEGMENTS.assign(segment=_rows // 12_000, arm=_rows // 5 % 3, user=_rows // 5)
_EXPERIMENT = {"columns": "x", "within": "segment", "by": "arm", "control": 0}


def boot(data, statistic, count, **options):
    return partial(rs.bootstrap, data, statistic, n_resamples=count, method="percentile", **options)


def call(verb, data, subject, count, **options):
    return partial(verb, data, subject, n_resamples=count, **options)


RUNS = {
    "traced": boot((x, y), lambda a, b: a.mean() / b.std(), 1_000_000),
    "ranks": boot((y > 0, x), rs.auc, 600_000),
    "rank test": call(rs.permutation_test, (x, y), rs.mann_whitney, 2_000_000),
    "groups": boot(SEGMENTS, rs.mean, 19_999, columns="x", within="segment"),
    "experiment": boot(ARMS, rs.mean_difference, 99_999, scheme=rs.Clusters("user"), **_EXPERIMENT),
    "group tests": call(rs.permutation_test, ARMS, rs.welch_t, 49_999, **_EXPERIMENT),
    "weights": boot(x, rs.mean, 2_000_000, weights=abs(y)),
    "weighted median": boot(x, rs.median, 1_000_000, weights=abs(y)),
    "counts": boot(x[:100], rs.mean, 600_000, scheme=rs.Counts(np.full(100, 5000))),
    "counted median": boot(x, rs.median, 600_000, scheme=rs.Counts()),
    "Bayesian": boot(x, rs.mean, 600_000, scheme=rs.Bayesian()),
    "Bayesian OLS": boot((X, y), rs.ols, 300_000, scheme=rs.Bayesian()),
    "Poisson": boot(x, rs.mean, 1_500_000, scheme=rs.Poisson()),
    "WLS": boot((X, y), rs.ols, 500_000, weights=abs(x)),
    "GLM": boot((X, y > 0), rs.GLM(), 30_000),
    "absorbed": boot(PANEL, rs.OLS("y ~ x | firm + year"), 1_500_000, scheme=rs.Clusters(LABELS)),
    "joint test": call(rs.coefficient_test, (X, y), [1, 2], 500_000),
    "gamma": partial(rs.simulate, stats.gamma(2), rs.mean, 60, n_resamples=2_000_000),
    "Linear": call(rs.simulate, rs.Linear(stats.norm(), [1, 2], 1), rs.ols, 1_000_000, size=60),
}


def hog(stop):
    while not stop.is_set():
        pass


def sleeps():
    """Ask Linux. Timing the delay would also count the CPU that the hog takes from the run."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def measure(run):
    one, two = (partial(run, rng=1, workers=count) for count in (1, 2))
    alone, paired = best(one, rounds=3), best(two, rounds=1)
    caller, process = time.thread_time(), time.process_time()
    paired = min(paired, best(two, rounds=1))
    share = (time.thread_time() - caller) / (time.process_time() - process)
    threading.Thread(target=hog, args=(stop := threading.Event(),)).start()
    before = sleeps()
    one()
    takings = (sleeps() - before) / SLEEPS
    stop.set()
    return share, takings / (1000 * alone), alone / paired


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH)
    print("run               caller's share  GIL takings a ms  two threads over one")
    short = []
    for name in filter(re.compile("".join(sys.argv[1:])).search, RUNS):
        share, takings, gain = measure(RUNS[name])
        print(f"{name:18}{share:14.1%}{takings:18.2f}{gain:22.2f}", flush=True)
        short += [name] * (share > MOST_SERIAL or takings > MOST_TAKINGS)
    sys.exit(f"These could not use 64 cores: {', '.join(short)}." if short else 0)
