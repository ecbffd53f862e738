"""Statistics as a careful SciPy or NumPy user would write them, over the last axis."""

import numpy as np


def mean(x, axis=-1):
    return x.mean(axis)


def sd(x, axis=-1):
    return x.std(axis, ddof=1)


def median(x, axis=-1):
    return np.median(x, axis)


def mean_difference(a, b, axis=-1):
    return a.mean(axis) - b.mean(axis)


def welch_t(a, b, axis=-1):
    variance = sum(x.var(axis, ddof=1) / x.shape[axis] for x in (a, b))
    return mean_difference(a, b, axis) / np.sqrt(variance)


def paired_t(x, axis=-1):
    return x.mean(axis) / sd(x, axis) * np.sqrt(x.shape[axis])


def anova_f(*groups, axis=-1):
    sizes = [x.shape[axis] for x in groups]
    grand = sum(x.sum(axis) for x in groups) / sum(sizes)
    between = sum(x.shape[axis] * (x.mean(axis) - grand) ** 2 for x in groups)
    within = sum(x.shape[axis] * x.var(axis) for x in groups)
    return between / (len(sizes) - 1) / (within / (sum(sizes) - len(sizes)))


def ratio(x, u, axis=-1):
    return x.sum(axis) / u.sum(axis)


def correlation(x, y, axis=-1):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def line(x, y, axis=-1):
    centre = x.mean(axis)
    x = x - centre[..., None]
    slope = np.vecdot(x, y) / np.vecdot(x, x)
    return np.stack([y.mean(axis) - slope * centre, slope])


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def solve_gram(gram):
    """Give the coefficients, terms first, from cross-products whose last column is y's."""
    return np.linalg.solve(gram[..., :-1, :-1], gram[..., :-1, -1:])[..., 0].T


def ols_of_rows(X, y):
    """Make OLS a statistic of row numbers, which is the way to give SciPy a matrix."""
    table = with_intercept(X, y)

    def ols(rows, axis=-1):
        drawn = table.take(rows.astype(np.intp, copy=False), axis=0)
        return solve_gram(drawn.mT @ drawn)

    return ols
