"""Print the manual's table of how often each scheme's 95% intervals hold the truth."""

import warnings

import numpy as np

import restrap as rs

METHODS = ["percentile", "BCa", "studentized"]


def skewed(rng, size):
    return rng.exponential(size=size) - 1


def clustered(count, equal):
    sizes = np.full(count, 10) if equal else np.ceil(np.geomspace(1, 8, count) ** 2 / 2).astype(int)
    if not equal:
        sizes[-max(count // 25, 1) :] *= 4
    labels = np.repeat(np.arange(count), sizes)

    def parent(rng, size):
        return skewed(rng, count)[labels] + rng.normal(size=size)

    title = f"`Clusters`, mean, {count} of {'equal' if equal else 'skewed'} sizes"
    return title, parent, rs.mean, labels.size, rs.Clusters(labels)


def line(spread):
    def parent(rng, size):
        x = rng.normal(size=size)
        return x, spread(x) * rng.normal(size=size)

    return parent


def series(rng, size):
    return np.convolve(rng.normal(size=size + 30), 0.5 ** np.arange(31), "valid")


def designs():
    for n in (20, 200):
        yield f"None, mean of {n}", skewed, rs.mean, n, None
        yield f"`Strata`, mean of {n} in 4", skewed, rs.mean, n, rs.Strata(np.arange(n) % 4)
    yield from (clustered(count, equal) for equal in (True, False) for count in (10, 50, 200))
    for n in (20, 200):
        yield f"`Residuals`, slope of {n}", line(np.ones_like), rs.ols, n, rs.Residuals()
        yield f"`Wild`, slope of {n}", line(abs), rs.ols, n, rs.Wild()
    for count in (10, 50):
        scheme = rs.Wild(clusters=np.arange(5 * count) // 5)
        yield f"`Wild`, slope, {count} clusters", line(abs), rs.ols, 5 * count, scheme
    yield "`Blocks(10)`, mean of 200", series, rs.mean, 200, rs.Blocks(10)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Scheme and data |", " | ".join(METHODS), "|\n|---|--:|--:|--:|")
    for title, parent, statistic, size, scheme in designs():
        methods = [m for m in METHODS if m != "BCa" or scheme is None or scheme.has_jackknife]
        methods = methods[:1] if isinstance(scheme, rs.Blocks) else methods
        options = {"methods": methods, "scheme": scheme, "n_datasets": 4000, "rng": 1}
        rates = rs.coverage(parent, statistic, size, truth=0, **options).coverage
        cells = [f"{np.ravel(rates[m])[-1]:.3f}" if m in rates else "" for m in METHODS]
        print(f"| {title} |", " | ".join(cells), "|", flush=True)
