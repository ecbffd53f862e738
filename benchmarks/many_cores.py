"""Measure on two threads what would keep a run from using many.

Threads wait for one another whenever the caller works alone, or one of them needs the GIL. So this
prints the caller's share of the CPU time, and how long a run is delayed by a thread that hogs the
GIL. With a share of s, 64 cores can give at most 1 / (s + (1 - s) / 64) times one.
"""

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
_rng = np.random.default_rng(0)
X, (x, y) = _rng.normal(size=(1000, 4)), _rng.normal(size=(2, 1000))
LABELS = np.arange(1000) // 10
PANEL = pd.DataFrame({"x": x, "y": y, "firm": LABELS, "year": np.arange(1000) % 10})
SEGMENTS = pd.DataFrame({"x": _rng.normal(size=120_000), "segment": np.arange(120_000) // 40})


def boot(data, statistic, count, **options):
    return partial(rs.bootstrap, data, statistic, n_resamples=count, method="percentile", **options)


RUNS = {
    "traced": boot((x, y), lambda a, b: a.mean() / b.std(), 1_000_000),
    "ranks": boot((y > 0, x), rs.auc, 600_000),
    "groups": boot(SEGMENTS, rs.mean, 19_999, columns="x", within="segment"),
    "weights": boot(x, rs.mean, 2_000_000, weights=abs(y)),
    "counts": boot(x[:100], rs.mean, 600_000, scheme=rs.Counts(np.full(100, 5000))),
    "Bayesian": boot(x, rs.mean, 600_000, scheme=rs.Bayesian()),
    "Poisson": boot(x, rs.mean, 1_500_000, scheme=rs.Poisson()),
    "GLM": boot((X, y > 0), rs.GLM(), 30_000),
    "absorbed": boot(PANEL, rs.OLS("y ~ x | firm + year"), 500_000, scheme=rs.Clusters(LABELS)),
    "gamma": partial(rs.simulate, stats.gamma(2), rs.mean, 60, n_resamples=2_000_000),
}


def hog(stop):
    while not stop.is_set():
        pass


def measure(run):
    alone = best(partial(run, rng=1, workers=1), rounds=3)
    caller, process = time.thread_time(), time.process_time()
    two = best(partial(run, rng=1, workers=2), rounds=1)
    share = (time.thread_time() - caller) / (time.process_time() - process)
    threading.Thread(target=hog, args=(stop := threading.Event(),)).start()
    delay = best(partial(run, rng=1, workers=1), rounds=1) - alone
    stop.set()
    return share, max(delay, 0) / SWITCH / (1000 * alone), alone / two


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH)
    print("run         caller's share  GIL takings a ms  two threads over one")
    for name, run in RUNS.items():
        print("{:12}{:14.1%}{:18.2f}{:22.2f}".format(name, *measure(run)), flush=True)
