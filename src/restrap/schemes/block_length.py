"""The block length of Politis and White (2004), as corrected by Patton, Politis and White (2009).

The tuning constants, and the scaling of the autocorrelations, are those of the package arch.
"""

import math

import numpy as np

from restrap.compiler import Array


def longest_block(n: int) -> int:
    return math.ceil(min(3 * math.sqrt(n), n / 3))


def block_length(series: Array, stationary: bool) -> float:
    """Estimate the length that minimises the mean squared error of the variance of the mean."""
    n, known = series.size, np.isfinite(series)
    values = series[known].astype(np.float64)
    if not values.size or values.min() == values.max():
        return 1.0
    values /= abs(values).max()
    deviations = np.zeros(n)
    deviations[known] = values - values.mean()

    def product(first: Array, second: Array) -> float:
        return float(np.einsum("i,i", first, second))

    run = max(5, int(math.log10(n)))  # of negligible autocorrelations, which ends the search
    most, negligible = min(math.ceil(math.sqrt(n)) + run, n - 1), 2 * math.sqrt(math.log10(n) / n)
    covariances: list[float] = []
    lags, quiet, searching = most, 0, True
    while (lag := len(covariances)) <= lags:
        covariances.append(product(deviations[lag:], deviations[: n - lag]))
        if searching:
            later, earlier = deviations[lag + 1 :], deviations[: n - lag - 1]
            scale = math.sqrt(product(later, later) * product(earlier, earlier))
            quiet = quiet + 1 if abs(covariances[lag]) < negligible * scale else 0
            if quiet == run:
                lags, searching = (
                    min(2 * max(lag + 1 - run, 1), most) if lag < most else most,
                    False,
                )
    k = np.arange(1, lags + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - k / lags)) * covariances[1 : lags + 1]
    bias, spectrum = (k * tapered).sum(), covariances[0] + tapered.sum()
    if not spectrum:
        return float(longest_block(n))
    constant = 1 if stationary else 1.5
    return min(float(constant * (bias / spectrum) ** 2 * n) ** (1 / 3), longest_block(n))
