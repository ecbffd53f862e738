"""A slow, plain evaluator of expressions, and the check that a trace gives a function's values."""

import math
import warnings

import numpy as np

from restrap.kernels.positions import KINDS
from restrap.tracing import trace


def evaluate(roots, columns, fixed=()):
    """`columns` maps (sample, column) to an array."""
    done = {}

    def value(e):
        if e not in done:
            done[e] = np.asarray(compute(e, *map(value, e.operands)), float)
        return done[e]

    def compute(e, *args):
        match e.operation:
            case "constant":
                return e.detail
            case "column" if e.sample < 0:  # of all the samples together
                return np.concatenate([x for (_, c), x in columns.items() if c == e.detail])
            case "column":
                return columns[e.sample, e.detail]
            case "fixed":
                return fixed[e.detail]
            case "size":
                return next(len(c) for (sample, _), c in columns.items() if sample == e.detail)
            case "sum":
                assert args[0].ndim == 1
                return args[0][::-1].sum()  # in another order than the function's, as the engine
            case "mean" | "scatter":
                *xs, w = np.broadcast_arrays(*args)
                xs, w = [x[w != 0] for x in xs], w[w != 0]
                if not len(w):
                    return np.nan
                xs = [x.astype(np.longdouble) for x in xs]
                means = [x[0] if np.all(x == x[0]) else (w * x).sum() / w.sum() for x in xs]
                if e.operation == "mean":
                    return means[0]
                return w.sum() * (w * (xs[0] - means[0]) * (xs[1] - means[1])).sum()
            case "l_statistic":
                x = np.sort(args[0] if len(args) == 1 else args[0][args[1] != 0])
                fraction, kind = e.detail
                cut = int(fraction * len(x))
                if not len(x):
                    return np.nan
                if KINDS[kind] == "trimmed":
                    return x[cut : len(x) - cut].mean()
                return np.quantile(x, fraction, method=KINDS[kind])
            case "rank_sum":
                x, y, w = args
                return ((y <= x[:, None] if e.detail else y < x[:, None]) * w).sum(axis=1)
            case "erfc":
                return math.erfc(args[0])
        return getattr(np, e.operation)(*args)

    with np.errstate(all="ignore"):
        return np.array([value(root) for root in roots])


def places(data, paired):
    return [(0, i) if paired else (i, 0) for i in range(len(data))]


def traced(function, data, paired=True, **keywords):
    arguments = [(*place, x) for place, x in zip(places(data, paired), data, strict=True)]
    return trace(function, arguments, keywords)


def share_traced(function, data, paired=True, count=12, tolerance=1e-9, **keywords):
    """Compare on the data and on resamples. Give the share that the formulas could answer."""
    found, rng, answered = traced(function, data, paired, **keywords), np.random.default_rng(5), 0
    for replicate in range(count):
        fewer = 0 if found.fixed else replicate % 2  # as in a jackknife, sizes may change
        rows = [rng.integers(len(x), size=len(x) - fewer) for x in data]
        sample = [x[rows[0 if paired else i]] if replicate else x for i, x in enumerate(data)]
        columns = dict(zip(places(data, paired), sample, strict=True))
        guards = evaluate(found.guards, columns, found.fixed)
        got = evaluate(found.values, columns, found.fixed).reshape(found.shape)
        assert set(guards) <= {0, 1}
        if guards.all() and np.isfinite(got).all():
            with warnings.catch_warnings(action="ignore"):
                want = function(*(each.copy() for each in sample), **keywords)
            want = np.asarray(list(want.values()) if isinstance(want, dict) else want)
            assert want.shape == found.shape
            assert replicate or want.dtype == found.dtype
            np.testing.assert_allclose(got, want.astype(float), rtol=tolerance, atol=tolerance)
            answered += 1
    return answered / count
