"""A slow, plain twin of every statistic and scheme. It imports nothing from restrap.

A statistic takes arrays of floats, or arrays of fractions from `exact`, on which it rounds only at
the end. A law is a dict from each possible resample, a tuple of rows, to its probability.
"""

import collections
import itertools
import math
from fractions import Fraction

import numpy as np

# Statistics


def exact(values):
    values = np.asarray(values)
    return np.array([Fraction(v) for v in values.ravel().tolist()], object).reshape(values.shape)


def rounded(value):
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _divide(top, bottom):
    if bottom == 0:
        return math.nan if top == 0 or top != top else math.inf if top > 0 else -math.inf
    return top / bottom


def _root(value):
    """Take the root of a fraction that may be beyond the range of floats."""
    if not isinstance(value, Fraction):
        return math.sqrt(value)
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return Fraction(math.sqrt(value / Fraction(4) ** half)) * Fraction(2) ** half


def _deviations(x):
    x = x - x[0]  # so that equal values give exactly zero
    return x - x.sum() / len(x)


def total(x):
    return x.sum()


def mean(x):
    return x[0] + (x - x[0]).sum() / len(x)


def var(x, ddof=1):
    return _divide((_deviations(x) ** 2).sum(), len(x) - ddof)


def sd(x, ddof=1):
    return _root(var(x, ddof))


def quantile(x, q):
    x, (low, part) = np.sort(x), divmod((len(x) - 1) * q, 1)
    below, above = x[int(low)], x[int(low) + (part > 0)]
    return below if below == above else below + (above - below) * Fraction(part)


def median(x):
    return quantile(x, 0.5)


def trimmed_mean(x, proportion):
    cut = int(proportion * len(x))
    return mean(np.sort(x)[cut : len(x) - cut])


def mean_difference(x, y):
    return mean(x) - mean(y)


def welch_t(x, y):
    return _divide(mean(x) - mean(y), _root(var(x) / len(x) + var(y) / len(y)))


def paired_t(x, y=0):
    return _divide(mean(x - y), _root(var(x - y) / len(x)))


def anova_f(*groups):
    pooled = np.concatenate(groups)
    between = sum(len(g) * (mean(g) - mean(pooled)) ** 2 for g in groups)
    within = sum((_deviations(g) ** 2).sum() for g in groups)
    return _divide(between / (len(groups) - 1), _divide(within, len(pooled) - len(groups)))


def correlation(x, y):
    x, y = _deviations(x), _deviations(y)
    return _divide((x * y).sum(), _root((x * x).sum() * (y * y).sum()))


def ratio(x, u):
    return _divide(x.sum(), u.sum())


def difference(statistic):
    """Compare two samples, whose columns are the first and second half of the arguments."""
    return lambda *a: statistic(*a[: len(a) // 2]) - statistic(*a[len(a) // 2 :])


def lift(statistic):
    return lambda *a: _divide(statistic(*a[: len(a) // 2]), statistic(*a[len(a) // 2 :])) - 1


def design_matrix(x, intercept=True):
    x = x.reshape(len(x), -1)
    return np.column_stack([x[:, 0] * 0 + 1, x]) if intercept else x


def ols(x, y, intercept=True):
    """Give the coefficients, with NaN for those that a singular design leaves open."""
    design = design_matrix(x, intercept)
    if design.dtype == object:
        return _eliminate(np.column_stack([design.T @ design, design.T @ y]))
    coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-11)
    free = np.linalg.svd(design)[2][rank:] if rank < design.shape[1] else np.zeros((1, 1))
    return np.where(abs(free).max(axis=0) > 1e-8, np.nan, coefficients)


def _eliminate(system):
    """Solve normal equations in fractions, where a zero pivot can only mean singularity."""
    free = []
    for j in range(len(system)):
        if system[j, j] == 0:
            free.append(j)
            continue
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    if not free:
        return system[:, -1]
    settled = [j not in free and not any(row[free]) for j, row in enumerate(system)]
    return np.where(settled, system[:, -1].astype(float), np.nan)


def robust_t(x, y, term, value=0, clusters=None):
    """Give a term's t statistic with the HC3 standard error, or with CR1 for clusters."""
    design, coefficients = design_matrix(x), ols(x, y)
    (n, terms), scores = design.shape, np.linalg.pinv(design)[term] * (y - design @ coefficients)
    if clusters is None:
        variance = ((scores / (1 - _leverages(design))) ** 2).sum()
    else:
        sums = np.array([scores[rows].sum() for rows in members(clusters)])
        variance = (sums**2).sum() * len(sums) / (len(sums) - 1) * (n - 1) / (n - terms)
    return (coefficients[term] - value) / math.sqrt(variance)


# From rows to replicates


def evaluate(statistic, samples, rows):
    """Compute a statistic of some rows of each sample. A sample is a tuple of columns."""
    value = statistic(*(c[own] for sample, own in zip(samples, rows, strict=True) for c in sample))
    return [rounded(v) for v in value] if np.ndim(value) else rounded(value)


def replicates(statistic, samples, resamples):
    """Evaluate each resample, which lists rows for each sample. Replicates come last."""
    with np.errstate(all="ignore"):
        return np.array([evaluate(statistic, samples, rows) for rows in resamples]).T


def pooled(samples):
    """Let every group take its rows from all the samples, end to end."""
    return [tuple(np.concatenate(column) for column in zip(*samples, strict=True))] * len(samples)


def members(labels):
    return [np.flatnonzero(np.asarray(labels) == label) for label in np.unique(labels)]


def leave_outs(units):
    """List the jackknife's resamples, given each row's unit in each sample."""
    every = np.unique(np.concatenate(units))
    return [[np.flatnonzero(own != unit) for own in units] for unit in every]


def deals(sizes, rows=None):
    """Yield every way to deal rows into groups of some sizes."""
    rows = range(sum(sizes)) if rows is None else rows
    if not sizes:
        yield []
        return
    for first in itertools.combinations(rows, sizes[0]):
        for others in deals(sizes[1:], [row for row in rows if row not in first]):
            yield [list(first), *others]


def deals_of_units(groups, strata, units):
    """Yield every deal of whole units within strata, given the three labels of each row."""
    groups, units, choices = np.asarray(groups), np.asarray(units), []
    for rows in members(strata):
        quota = [len(set(units[rows][groups[rows] == g])) for g in np.unique(groups)]
        choices.append(list(deals(quota, sorted(set(units[rows])))))
    for choice in itertools.product(*choices):
        yield [np.flatnonzero(np.isin(units, sum(own, []))) for own in zip(*choice, strict=True)]


def orders(strata):
    """Yield every order of the rows that keeps each within its stratum."""
    places = members(strata)
    for choice in itertools.product(*map(itertools.permutations, places)):
        yield np.concatenate(choice)[np.argsort(np.concatenate(places))]


# Responses. `weights` and `rows` have one replicate to a row, and so has the result.


def _leverages(design):
    return (np.linalg.qr(design)[0] ** 2).sum(axis=1)


def _residuals(design, y):
    return y - design @ np.linalg.lstsq(design, y, rcond=None)[0]


def wild_responses(design, y, weights, clustered=False):
    residuals = _residuals(design, y)
    return y - residuals + weights * residuals / (1 if clustered else 1 - _leverages(design))


def residual_responses(design, y, rows, replace=True):
    residuals = pool = _residuals(design, y)
    if replace:
        pool = _deviations(residuals / np.sqrt(1 - _leverages(design)))
    return y - residuals + pool[rows]


# Laws

ROOT_5 = math.sqrt(5)
WILD = {
    "rademacher": {-1.0: 1 / 2, 1.0: 1 / 2},
    "mammen": {(1 - ROOT_5) / 2: (5 + ROOT_5) / 10, (1 + ROOT_5) / 2: (5 - ROOT_5) / 10},
    "webb": {math.copysign(math.sqrt(abs(k) / 2), k): 1 / 6 for k in (-3, -2, -1, 1, 2, 3)},
}


def law_of(weighted):
    law = collections.Counter()
    for outcome, chance in weighted:
        law[tuple(outcome)] += chance
    return law


def equally(outcomes):
    outcomes = list(outcomes)
    return law_of((outcome, 1 / len(outcomes)) for outcome in outcomes)


def image(law, function):
    return law_of((function(outcome), chance) for outcome, chance in law.items())


def jointly(*laws):
    """Join independent resamples end to end."""
    return law_of(
        (sum((outcome for outcome, _ in parts), ()), math.prod(chance for _, chance in parts))
        for parts in itertools.product(*(law.items() for law in laws))
    )


def with_replacement(rows, size):
    return equally(itertools.product(rows, repeat=size))


def without_replacement(rows, size):
    return equally(itertools.permutations(rows, size))


def bootknife(rows):
    kept = itertools.combinations(rows, len(rows) - 1)
    return equally(o for some in kept for o in itertools.product(some, repeat=len(rows)))


def stratified(labels, small_sample=True):
    """Give each row's place a row of the same stratum."""
    strata = members(labels)
    laws = [bootknife(s) if small_sample else with_replacement(s, len(s)) for s in strata]
    return image(jointly(*laws), lambda rows: np.array(rows)[np.argsort(np.concatenate(strata))])


def clustered(labels, strata=None):
    clusters = members(labels)
    if strata is None:
        law = with_replacement(range(len(clusters)), len(clusters))
    else:
        law = stratified([strata[rows[0]] for rows in clusters])
    return image(law, lambda drawn: np.concatenate([clusters[c] for c in drawn]))


def blocks(n, length, wraps):
    origins = with_replacement(range(n if wraps else n - length + 1), math.ceil(n / length))
    return image(origins, lambda firsts: [(f + i) % n for f in firsts for i in range(length)][:n])


def stationary_blocks(n, length):
    def step(row, after):
        return 1 / length / n + (1 - 1 / length) * (after == (row + 1) % n)

    paths = itertools.product(range(n), repeat=n)
    return {path: math.prod(map(step, path, path[1:])) / n for path in paths}


def watched(n, size, count):
    """Say which of `count` given rows a sample without replacement holds, as ones and zeros."""
    patterns = itertools.product((0, 1), repeat=count)
    return {
        held: math.perm(size, sum(held))
        * math.perm(n - size, count - sum(held))
        / math.perm(n, count)
        for held in patterns
    }
