"""Each job in plain NumPy, in batches, with the short cuts that an expert would take."""

import formulas
import numpy as np


def interval(replicates):
    """Give the percentile interval, having paid for the standard error as restrap does."""
    replicates.std(-1, ddof=1)
    return np.quantile(replicates, [0.025, 0.975], axis=-1)


def pvalue(replicates, observed):
    observed = np.expand_dims(observed, -1)
    smaller = np.minimum((replicates <= observed).sum(-1), (replicates >= observed).sum(-1))
    return np.minimum(2 * (smaller + 1) / (replicates.shape[-1] + 1), 1)


def _batched(draw, count, batch):
    rng = np.random.default_rng(1)
    parts = [draw(rng, min(batch, count - done)) for done in range(0, count, batch)]
    return np.concatenate(parts, axis=-1)


def indices(n, count):
    return np.random.default_rng(1).integers(n, size=(count, n), dtype=np.int32)


def bootstrap(columns, statistic, count, batch):
    def draw(rng, size):
        rows = rng.integers(len(columns[0]), size=(size, len(columns[0])))
        return statistic(*(column.take(rows) for column in columns))

    return interval(_batched(draw, count, batch))


def regression(X, y, count, batch):
    """Multiply the counts of drawn rows by each row's cross-products."""
    table = formulas.with_intercept(X, y)
    n, width = table.shape
    upper = np.triu_indices(width)
    products = table[:, upper[0]] * table[:, upper[1]]

    def draw(rng, size):
        rows = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        counts = np.bincount(rows.ravel(), minlength=size * n).reshape(size, n)
        gram = np.empty((size, width, width))
        gram[:, *upper] = gram[:, *upper[::-1]] = counts.astype(float) @ products
        return formulas.solve_gram(gram)

    return interval(_batched(draw, count, batch))


def permutation(a, b, count, batch):
    """Test the first group's sum, which orders splits as the mean difference does."""
    pooled = np.concatenate([a, b], axis=-1)
    first = (np.arange(pooled.shape[-1]) < a.shape[-1]).astype(float)

    def draw(rng, size):
        return pooled @ rng.permuted(np.broadcast_to(first, (size, first.size)), axis=1).T

    return pvalue(_batched(draw, count, batch), a.sum(-1))


def sign_flips(x, count, batch):
    def draw(rng, size):
        octets = rng.integers(256, size=(size, (x.size + 7) // 8), dtype=np.uint8)
        return np.unpackbits(octets, axis=1, count=x.size) @ x

    return pvalue(_batched(draw, count, batch), x.sum())


def normal_means(n, count, batch):
    means = _batched(lambda rng, size: rng.standard_normal((size, n)).mean(1), count, batch)
    return interval(means)


def circular_blocks(x, length, count, batch):
    """Draw the means of whole blocks; `length` divides the number of rows."""
    means = np.convolve(np.append(x, x[: length - 1]), np.full(length, 1 / length), "valid")

    def draw(rng, size):
        return means.take(rng.integers(x.size, size=(size, x.size // length))).mean(1)

    return interval(_batched(draw, count, batch))


def lift(arms, count, batch):
    """Compare two arms' ratios. An arm holds each user's revenue and visits as a complex number."""

    def draw(rng, size):
        a, b = (arm.take(rng.integers(arm.size, size=(size, arm.size))).sum(1) for arm in arms)
        return (a.real / a.imag) / (b.real / b.imag) - 1

    return interval(_batched(draw, count, batch))


def wild_clusters(X, y, clusters, count, batch):
    """Test the last term by the restricted wild bootstrap, from the clusters' scores."""
    X, members = formulas.with_intercept(X), np.eye(clusters.max() + 1)[clusters]
    residuals = y - X[:, :-1] @ np.linalg.lstsq(X[:, :-1], y)[0]
    solver = np.linalg.pinv(X)
    shifts = (solver * residuals) @ members
    scores = np.diag(shifts[-1]) - shifts.T @ ((X.T * solver[-1]) @ members)

    def t(signs):
        each = signs @ scores
        return signs @ shifts[-1] / np.sqrt(np.vecdot(each, each))

    def draw(rng, size):
        return t(2.0 * rng.integers(2, size=(size, len(scores)), dtype=bool) - 1)

    return pvalue(_batched(draw, count, batch), t(np.ones(len(scores))))
