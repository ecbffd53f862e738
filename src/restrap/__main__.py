"""`python -m restrap`: two worked examples at ten million replicates, with their rates."""

import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import restrap as rs

REPLICATES = 10_000_000
# Lengths of fish in a pond, from Iain R. Moodie's lectures at Lund University.
MALES = [96, 98, 112, 101, 101, 114, 104, 93, 95, 106]
FEMALES = [115, 104, 105, 101, 93, 121, 106, 77, 104, 94]


@numba.njit
def line(rng: np.random.Generator, size: int) -> tuple[Any, Any]:
    x = rng.uniform(0, 10, size)
    return x, 1 + 2 * x + rng.normal(0, 3, size)


def show(question: str, verb: Callable[..., Any], *arguments: Any) -> None:
    print(f"\n{question}", flush=True)
    verb(*arguments, n_resamples=300_000, rng=0)  # compiles, the first time ever
    began = time.perf_counter()
    result = verb(*arguments, n_resamples=REPLICATES, rng=1)
    seconds = time.perf_counter() - began
    print(result)
    print(f"{seconds:.3g} s, or {result.n_resamples / seconds:,.0f} replicates a second.")


def main() -> None:
    print(f"restrap {rs.__version__}. The first run compiles its kernels; later ones do not.")
    pond, catch = (MALES, FEMALES), ([96, 112, 101, 101, 114, 104], FEMALES[:6])
    show(
        "Catch 3 males and 3 females: how do their means differ?",
        rs.sample,
        pond,
        rs.mean_difference,
        3,
    )
    show("From 6 fish, how sure is the mean?", rs.bootstrap, [96, 98, 112, 101, 114, 106], rs.mean)
    show(
        "Could chance alone part 6 males and 6 females?",
        rs.permutation_test,
        catch,
        rs.mean_difference,
    )
    show("How does a fit to 15 points of y = 1 + 2x + noise vary?", rs.simulate, line, rs.ols, 15)


if __name__ == "__main__":
    main()
