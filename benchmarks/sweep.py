"""Look for cliffs: time every verb, statistic and scheme at sizes that nothing was tuned to.

A draw is one resampled value: a row counts once for each of its columns, and under a statistic of
sums a block or a cluster counts as one row. SciPy is timed at one good batch size, and on part of a
long job (marked ~).
"""

import argparse
import re
import sys
import warnings

import one_core  # noqa: F401
from report import duration, figure
from sweep_cases import cases
from timing import affordable, best, timed

_SECONDS, _LONGEST = 0.02, 0.3
_SCIPY_SECONDS = 0.08
_SCIPY_BATCH, _SCIPY_MOST = 2**16, 1_100_000  # values at a time, and in a replicate
_FIXED_COST = 0.001  # the time of a shorter call says little about its draws


def time_restrap(job):
    """Give a count of replicates and its seconds."""
    job.ours(min(job.count or 16, 99))  # compile
    count = job.count
    if not count:  # take longer where preparing the data would be most of the time
        seconds = min(max(_SECONDS, 8 * best(job.ours, 2, rounds=2)), _LONGEST)
        count = affordable(job.ours, 10**7, seconds)
    seconds = timed(job.ours, count)[0]
    rounds = 1 if seconds > 0.1 else min(3 + int(_SECONDS / seconds), 50)
    return count, min(seconds, best(job.ours, count, rounds=rounds))


def time_scipy(job, count):
    def call(part):
        return job.scipy(part, max(_SCIPY_BATCH // job.draws, 1))

    part = affordable(call, count, _SCIPY_SECONDS, least=8)
    seconds = timed(call, part)[0]
    if seconds < _SCIPY_SECONDS / 2:
        seconds = min(seconds, best(call, part, rounds=3))
    if part == count:
        return seconds, False
    each = max(seconds - best(call, 2, rounds=1), 0) / (part - 2)  # leave fixed costs unscaled
    return seconds + each * (count - part), True


def measure(name, job, with_scipy):
    """Give a line of the table, the cost of a draw and the ratio, or None for either of those."""
    count, seconds = time_restrap(job)
    cost, ratio = seconds / count / job.draws * 1e9, None
    line = f"{name:<58}{count:>12,}{duration(seconds):>9}{figure(cost):>9}"
    if with_scipy and job.scipy and job.draws <= _SCIPY_MOST:
        theirs, scaled = time_scipy(job, count)
        ratio = theirs / seconds
        line += f"{'~' * scaled + figure(ratio):>9}x"
    return line, cost if seconds > _FIXED_COST else None, ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--no-scipy", action="store_true", help="time restrap alone")
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    options = parser.parse_args()
    chosen = [(name, build) for name, build in cases() if re.search(options.pattern, name)]
    if not chosen:
        parser.error(f"no case matches {options.pattern!r}; --list names them")
    if options.list:
        print(*(name for name, _ in chosen), sep="\n")
        return
    warnings.simplefilter("ignore", RuntimeWarning)  # few replicates and tiny samples are meant
    print(f"{'case':<58}{'replicates':>12}{'time':>9}{'ns/draw':>9}{'vs SciPy':>10}")
    rows, failures = [], []
    for name, build in chosen:
        try:
            rows.append(measure(name, build(), not options.no_scipy))
            print(rows[-1][0], flush=True)
        except Exception as error:
            failures.append(name)
            print(f"{name:<58}{error!r:.200}", flush=True)
    costs = sorted((-cost, line) for line, cost, _ in rows if cost)
    ratios = sorted((ratio, line) for line, _, ratio in rows if ratio)
    for title, ranked in ("costs per draw, of calls over 1 ms", costs), ("ratios", ratios):
        if ranked:
            print(f"\nThe ten worst {title}", *(line for _, line in ranked[:10]), sep="\n")
    if failures:
        sys.exit("\n".join(["\nThese cases failed:", *failures]))


if __name__ == "__main__":
    main()
