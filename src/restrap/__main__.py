"""`python -m restrap` runs worked examples, and `python -m restrap compile` fills the cache."""

import argparse
import importlib
import pkgutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import restrap as rs
from restrap.compiler import Kernel

# Lengths of fish in a pond, from Iain R. Moodie's lectures at Lund University.
MALES = [96, 98, 112, 101, 101, 114, 104, 93, 95, 106]
FEMALES = [115, 104, 105, 101, 93, 121, 106, 77, 104, 94]


def show(question: str, count: int, verb: Callable[..., Any], *arguments: Any) -> None:
    print(f"\n{question}", flush=True)
    verb(*arguments, n_resamples=count // 30, rng=0)  # so that loading the kernels is not timed
    began = time.perf_counter()
    result = verb(*arguments, n_resamples=count, rng=1)
    seconds = time.perf_counter() - began
    print(result)
    print(f"{seconds:.3g} s, or {result.n_resamples / seconds:,.0f} replicates a second.")


def demonstrate() -> None:
    print(f"restrap {rs.__version__}. The first run compiles its kernels; later ones do not.")
    question = "Catch 3 males and 3 females: how do their means differ?"
    show(question, 10_000_000, rs.sample, (MALES, FEMALES), rs.mean_difference, 3)
    question = "From 6 fish, how sure is the mean?"
    show(question, 10_000_000, rs.bootstrap, [96, 98, 112, 101, 114, 106], rs.mean)
    question = "Could chance alone part 6 males and 6 females?"
    catch = [96, 112, 101, 101, 114, 104], FEMALES[:6]
    show(question, 10_000_000, rs.permutation_test, catch, rs.mean_difference)
    question = "How does a fit to 15 points of y = 1 + 2x + noise vary?"
    show(question, 1_000_000, rs.simulate, rs.Linear(np.arange(15), [1, 2], 3), rs.ols, 15)


def kernels() -> Iterator[Kernel]:
    """Find every compiled function and method, in the module that defines it."""
    for found in pkgutil.walk_packages(rs.__path__, "restrap."):
        try:
            members = list(vars(importlib.import_module(found.name)).values())
        except ImportError as error:
            if (error.name or "").startswith("restrap"):
                raise
            continue  # it serves an optional package that is not installed
        members += [m for each in members if isinstance(each, type) for m in vars(each).values()]
        for member in members:
            if isinstance(member, Kernel) and member.compiled and member.__module__ == found.name:
                yield member


def compile_all() -> None:
    from tqdm import tqdm

    began, found = time.perf_counter(), list(dict.fromkeys(kernels()))
    for kernel in tqdm(found, unit="kernel", leave=False, disable=None):
        kernel.load()
    print(
        f"{len(found)} kernels are ready for this CPU, after {time.perf_counter() - began:.1f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m restrap", description="Run some worked examples.")
    parser.add_argument(
        "command", nargs="?", choices=["compile"], help="instead, compile and cache every kernel"
    )
    if parser.parse_args().command:
        compile_all()
    else:
        demonstrate()


if __name__ == "__main__":
    main()
