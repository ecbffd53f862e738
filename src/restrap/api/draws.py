"""The resamples themselves: the rows, or weights, that every statistic sees for a key."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Array, Indices2, Key, kernel
from restrap.inputs.alignment import check_aligned
from restrap.inputs.arguments import MOST_REPLICATES, check_kept, flag, sizes_of, whole
from restrap.inputs.keys import key
from restrap.inputs.labels import is_by_sample, parts_of, read_labels
from restrap.inputs.missing import describe_missing
from restrap.inputs.weights import NUMERIC, read_numbers
from restrap.kernels.lists import tally_lists
from restrap.parallel import run
from restrap.schemes.base import Rows, Scheme, scheme_of
from restrap.schemes.bayesian import Bayesian
from restrap.schemes.counts import Counts
from restrap.schemes.pairings import orders
from restrap.schemes.replacement import WithReplacement
from restrap.schemes.responses import ResponseScheme, Wild
from restrap.schemes.sampler import Sampler
from restrap.schemes.weighting import Weighting, WeightScheme

_AT_ONCE = 1 << 27  # values that one call of a kernel may write before Ctrl-C must be heard
_ADVICE = "Draw them in parts, with start."


def indices(
    n: Any,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    size: Any = None,
    replace: bool = True,
    start: int = 0,
    rng: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> Any:
    """Give the rows of each resample, as the other functions draw them for the same key.

    Parameters
    ----------
    n : int, or one for each sample
    n_resamples : int
    scheme : Scheme, optional
        Under `Residuals`, a row's index is that of the residual it gets.
    size : int, or one for each sample, optional
        The rows drawn; by default `n`. Without replacement, one `n` and several sizes give
        disjoint groups: those of `permutation_test`, if they add up to `n`.
    replace : bool
    start : int
        The number of the first resample.
    rng, workers, progress
        As for `bootstrap`.

    Returns
    -------
    ndarray of int32
        One row for each resample, or a list of arrays if clusters make their lengths differ.
        Several samples or groups give a tuple.

    Examples
    --------
    >>> x = np.array([3.0, 5.0, 10.0])
    >>> means = rs.bootstrap(x, rs.mean, rng=7).bootstrap_distribution
    >>> np.allclose(x[rs.indices(3, 9999, rng=7)].mean(axis=1), means)
    True
    """
    scheme, replace, own = scheme_of(scheme), flag(replace, "replace"), key(rng)
    count, start = _range(n_resamples, start)
    units, sizes = sizes_of(n, "n"), None if size is None else sizes_of(size, "size")
    check_kept(count * sum(sizes or units), "n_resamples", _ADVICE)
    grouped = sizes is not None and len(sizes) > len(units) == 1
    if sizes and grouped and not replace:
        sampler, offsets = _groups(units[0], sizes, scheme), [0] * len(sizes)
    else:
        rows = _rows(units * len(sizes) if sizes and grouped else units, scheme)
        sampler, offsets = _sampler(rows, scheme, sizes, replace), rows.edges()[:-1].tolist()
    shape, groups = sampler.shape, sampler.shape.sizes.size

    def draw(low: int, high: int) -> Any:
        listed, edges = _list(sampler, own, start + low, high - low)
        return listed.reshape(high - low, -1) if shape.regular else np.split(listed, edges[1:-1])

    if shape.regular:
        drawn = _assemble(draw, count, shape, np.int32, workers, progress)
        parts = np.split(drawn, shape.sizes.cumsum()[:-1], axis=1) if groups > 1 else [drawn]
        parts = [
            part - offset if groups > 1 else part
            for part, offset in zip(parts, offsets, strict=False)
        ]
    else:
        ranges = run(draw, count, _step(shape), workers=workers, progress=progress)
        lists = [each for _, some in ranges for each in some]
        parts = [[each - offset for each in lists[g::groups]] for g, offset in enumerate(offsets)]  # type: ignore[misc]
    return tuple(parts) if len(parts) > 1 or np.ndim(n) else parts[0]


def weights(
    n: Any,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    start: int = 0,
    rng: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> Any:
    """Give how often each resample draws each row, or the row's weight if the scheme gives one.

    The weights of ``Wild()`` are also the sign flips of ``permutation_type="samples"``.

    Parameters
    ----------
    n, n_resamples, scheme, start, rng, workers, progress
        As for `indices`.

    Returns
    -------
    ndarray
        Of shape (n_resamples, n): int32 counts (int64 under `Counts`), or float64 weights. Those of
        `Bayesian` add up to 1. Several samples give a tuple.

    Examples
    --------
    >>> rs.weights(5, 3, rng=1).sum(axis=1)
    array([5, 5, 5])
    """
    scheme, own, units = scheme_of(scheme), key(rng), sizes_of(n, "n")
    (count, start), total = _range(n_resamples, start), sum(units)
    check_kept(count * total, "n_resamples", _ADVICE)
    rows = _rows(units, scheme)
    wild = isinstance(scheme, Wild)
    dtype: Any = np.int64 if isinstance(scheme, Counts) else np.int32
    if wild or isinstance(scheme, Bayesian):
        dtype = np.float64
    if isinstance(scheme, WeightScheme):
        sampler: Any = scheme.weighting(rows)
    else:
        sampler = _responses(rows, scheme) if wild else _sampler(rows, scheme, None, True)

    def draw(low: int, high: int) -> Array:
        if wild:
            return sampler.weights(sampler.values, own, start + low, high - low)
        if isinstance(sampler, Weighting):
            own_weights = sampler.weights(own, start + low, high - low)
            if dtype is np.float64:
                return own_weights / np.repeat(units, units)
            return own_weights.astype(dtype)
        return _count_rows(sampler, own, start + low, high - low, total)

    shape = sampler.shape.regrouped([total])
    drawn = _assemble(draw, count, shape, dtype, workers, progress, 1 << 20)
    return tuple(np.split(drawn, rows.edges()[1:-1], axis=1)) if np.ndim(n) else drawn


def _list(sampler: Sampler, key: Key, start: int, count: int) -> tuple[Array, Any]:
    if not isinstance(sampler, WithReplacement):
        return sampler.rows(key, start, count, True)
    sampler.list_into(key, start, True, out := np.empty((count, sampler.shape.length), np.int32))
    return out, None


@kernel
def _count_rows(sampler: Sampler, key: Key, start: int, count: int, units: int) -> Indices2:
    listed, edges = sampler.rows(key, start, count, False)
    return tally_lists(listed, edges, count, units)


def _range(n_resamples: Any, start: Any) -> tuple[int, int]:
    count = whole(n_resamples, "n_resamples")
    return count, whole(start, "start", 0, MOST_REPLICATES - count)


def _rows(sizes: tuple[int, ...], scheme: Scheme) -> Rows:
    rows = Rows(sizes)
    for name, given in scheme.labels().items():
        if name in NUMERIC:
            rows.labels[name] = read_numbers(given, name, sizes)
        else:
            rows.labels[name], rows.label_values[name] = read_labels(given, name, sizes)
        missing = ~(np.concatenate(rows.labels[name]) >= 0)
        if missing.any():
            raise ValueError(describe_missing(name, missing, "missing label", None))
    for parts in zip(*map(parts_of, scheme.labels().values()), strict=True):
        check_aligned([(part, -1) for part in parts])
    return rows


def _responses(rows: Rows, scheme: Any) -> Any:
    if len(rows.sizes) > 1:
        raise ValueError(
            f"scheme {scheme} is for one regression, but n has {len(rows.sizes)} entries."
        )
    return scheme.redraw(rows, True, 0)[0]


def _sampler(rows: Rows, scheme: Scheme, sizes: tuple[int, ...] | None, replace: bool) -> Any:
    whole_size = sizes is None or sizes == rows.sizes
    if isinstance(scheme, Wild | WeightScheme):
        raise ValueError(f"scheme {type(scheme).__name__} draws no rows. Use weights.")
    if replace and whole_size:
        if isinstance(scheme, ResponseScheme):
            return _responses(rows, scheme).positions
        if sizes is None or not rows.labels.get("strata") or "clusters" in rows.labels:
            return scheme.bootstrap(rows)
    if not replace and sizes is None and len(rows.sizes) == 1:
        return orders(rows.sizes[0], scheme.pairing_strata(rows), 0)[0]
    return scheme.sample(rows, rows.sample_sizes(sizes or rows.sizes, replace, 1), replace)


def _groups(n: int, sizes: tuple[int, ...], scheme: Scheme) -> Any:
    if sum(sizes) > n:
        raise ValueError(f"size adds up to {sum(sizes):,}, but n is only {n:,}. Pass replace=True.")
    sizes = (*sizes, n - sum(sizes)) if sum(sizes) < n else sizes
    if all(is_by_sample(given) for given in scheme.labels().values()):
        return scheme.permutation(_rows(sizes, scheme), 0)[0]
    pooled = _rows((n,), scheme)
    labels = {
        name: np.split(codes[0], np.cumsum(sizes)[:-1]) for name, codes in pooled.labels.items()
    }
    return scheme.permutation(Rows(sizes, False, labels, pooled.label_values), 0)[0]


def _step(shape: Any) -> int:
    return max((1 << 18) // shape.length // shape.tile, 1) * shape.tile


def _assemble(
    draw: Callable[[int, int], Array],
    count: int,
    shape: Any,
    dtype: Any,
    workers: Any,
    progress: bool | None,
    at_once: int = _AT_ONCE,
) -> Array:
    """Join the ranges; or, as writing memory is most of the work, draw a quick job whole."""
    values = count * shape.length
    step = count if values <= at_once else _step(shape)
    ranges = run(draw, count, step, workers=workers, progress=progress, seconds=values * 1e-9)
    if step >= count:
        return list(ranges)[0][1]
    out = np.empty((count, shape.length), dtype)
    for first, block in ranges:
        out[first : first + len(block)] = block
    return out
