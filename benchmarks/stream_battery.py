"""Put the random stream through dieharder, which must be on the PATH.

    python benchmarks/stream_battery.py [--orders tiles seeds] [--tests 0 200:3] [--psamples 500]

A good generator can still be seeded badly, so the words are read in five orders. Three of them
set the first words of neighbouring streams side by side, where a weak seeding would show.
"""

import argparse
import collections
import contextlib
import itertools
import subprocess
from typing import NamedTuple

import numba
import numpy as np

from restrap.kernels import stream
from restrap.kernels.vector import store

# dieharder's numbers, each with its tuple size if it takes one; all are rated Good. Quickest first.
TESTS = """100 15 8 11 0 204 4 9 10 205 206 209 12 101 202:2 202:3 202:4 202:5 3 1 16 207 208 102
13 200:1 200:2 200:3 200:4 203:0 203:1 203:3 201:2 201:3 201:4 201:5 2 203:7 203:15 17"""
LANES = 8
WORDS = 2**17  # in one write to the pipe


class Order(NamedTuple):
    varies: str  # what tells one stream from the next
    abreast: int  # how many streams take turns, word by word
    steps: int  # words from each lane before the next streams are seeded; 0 for never


ORDERS = {
    "kernels": Order("tile", 1, 128),
    "lanes": Order("tile", 1, 0),
    "tiles": Order("tile", 16, 4),
    "folds": Order("fold", 16, 4),
    "seeds": Order("seed", 16, 4),
}


@numba.njit
def run_on(state, out):
    generators = stream.resume(state)
    for at in range(0, out.size, LANES):
        word, generators = stream.advance(generators)
        store(out, at, word)
    stream.suspend(state, generators)


@numba.njit
def run_each(varies, first, out):
    """Fill each row of `out` from the start of a stream of its own."""
    state, by_fold, by_seed = np.empty(stream.STATE, np.uint64), varies == "fold", varies == "seed"
    for row in range(len(out)):
        number = first + row
        key = stream.Key(number if by_seed else 0, 0)  # what restrap.key makes of an integer
        if by_fold:
            key = stream.fold(key, number)
        stream.seed(key, stream.MEMBERS, 0 if by_fold or by_seed else number, state)
        run_on(state, out[row])


def words(order):
    """Yield arrays of 64-bit words without end."""
    if not order.steps:
        state, out = np.empty(stream.STATE, np.uint64), np.empty(WORDS, np.uint64)
        stream.seed(stream.Key(0, 0), stream.MEMBERS, 0, state)
        while True:
            run_on(state, out)
            yield out
    out = np.empty(WORDS, np.uint64).reshape(-1, order.steps * LANES)
    for first in itertools.count(0, len(out)):
        run_each(order.varies, first, out)
        yield out.reshape(-1, order.abreast, out.shape[1]).swapaxes(1, 2).ravel()


def dieharder(order, test, psamples):
    """Run one test from the start of the stream, and return its rows of results."""
    number, _, size = test.partition(":")
    command = ["dieharder", "-g", "200", "-d", number]
    command += ["-n", size] if size else []
    command += ["-p", psamples] if psamples else []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        with contextlib.suppress(BrokenPipeError):  # dieharder has read all that it needs
            for chunk in words(order):
                process.stdin.write(chunk)
        report = process.communicate()[0].decode()
    rows = [[cell.strip() for cell in line.split("|")] for line in report.splitlines()]
    rows = [row for row in rows if row[-1] in ("PASSED", "WEAK", "FAILED")]
    if not rows:
        raise SystemExit(f"{' '.join(command)} gave no result:\n{report}")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS))
    parser.add_argument("--tests", nargs="+", default=TESTS.split(), metavar="NUMBER[:TUPLE]")
    parser.add_argument("--psamples", help="repetitions of each test (default: dieharder's)")
    arguments = parser.parse_args()
    verdicts = {name: collections.Counter() for name in arguments.orders}
    for test, name in itertools.product(arguments.tests, arguments.orders):
        for title, size, _, _, pvalue, verdict in dieharder(ORDERS[name], test, arguments.psamples):
            print(f"{name:8} {test:7} {title:22} {size:>3} {pvalue} {verdict}", flush=True)
            verdicts[name][verdict] += 1
    for name, counts in verdicts.items():
        print(name, dict(counts))
    raise SystemExit(any(counts["FAILED"] for counts in verdicts.values()))


if __name__ == "__main__":
    main()
