"""The resamples themselves: the rows, or weights, that every statistic sees for a key."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Indices2, Ints, Key, empty, interpreted, kernel
from restrap.inputs.alignment import check_aligned
from restrap.inputs.arguments import MOST_REPLICATES, check_kept, flag, sizes_of, whole
from restrap.inputs.keys import key
from restrap.inputs.labels import is_by_sample, parts_of, read_labels
from restrap.inputs.missing import describe_missing
from restrap.inputs.weights import NUMERIC, read_numbers
from restrap.kernels.bernoulli import list_values
from restrap.kernels.designs import Design
from restrap.kernels.lists import copy_columns
from restrap.kernels.sinks import ListSink
from restrap.kernels.vector import convert, get, load, put, store
from restrap.parallel import Progress, check_progress, check_workers, in_process, run, thread_count
from restrap.parallel.compiled import Job, share
from restrap.schemes.base import Rows, Scheme, scheme_of
from restrap.schemes.bayesian import Bayesian, list_weights
from restrap.schemes.counts import Counts
from restrap.schemes.pairings import orders
from restrap.schemes.replacement import WithReplacement
from restrap.schemes.responses import Responses, ResponseScheme, Wild
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles, whole_tiles
from restrap.schemes.weighting import Weighting, WeightScheme

_SECONDS = 1e-9  # that one value takes, roughly
# The values in one task. Those that are copied on their way to the result should stay in cache.
_COPIED, _DIRECT = 1 << 16, 1 << 20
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
    if shape.regular:
        out = np.empty((count, shape.length), np.int32)
        values = _DIRECT if isinstance(sampler, WithReplacement) else _COPIED
        fill = partial(_list_rows, sampler, own)
        _assemble(fill, start, out, shape, values, workers, progress)
        parts = np.split(out, shape.sizes.cumsum()[:-1], axis=1) if groups > 1 else [out]
        parts = [
            part - offset if groups > 1 else part
            for part, offset in zip(parts, offsets, strict=False)
        ]
    else:
        lists = np.empty((count, groups), object)
        fill = partial(_list_ragged, sampler, own, offsets)
        _assemble(fill, start, lists, shape, _COPIED, workers, progress)
        parts = lists.T.tolist()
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
    dtype: Any = np.int64 if isinstance(scheme, Counts) else np.int32
    if isinstance(scheme, Wild):
        sampler, dtype = _responses(rows, scheme), np.float64
        fill = partial(_wild_weights, sampler, own)
    elif isinstance(scheme, Bayesian):
        sampler, dtype = scheme.weighting(rows), np.float64
        fill = partial(_list_shares, sampler, own)
    elif isinstance(scheme, WeightScheme):
        sampler = scheme.weighting(rows)
        fill = partial(_copy_weights, sampler, own)
    else:
        sampler = _sampler(rows, scheme, None, True)
        fill = partial(_count_rows, sampler, rows.edges(), own)
    out = np.empty((count, total), dtype)
    _assemble(fill, start, out, sampler.shape.regrouped([total]), _COPIED, workers, progress)
    return tuple(np.split(out, rows.edges()[1:-1], axis=1)) if np.ndim(n) else out


def _list_rows(sampler: Sampler, key: Key, start: int, out: Array) -> None:
    if isinstance(sampler, WithReplacement):
        sampler.list_into(key, start, True, out)
    else:
        _copy_rows(sampler, key, start, out)


@kernel
def _copy_rows(sampler: Sampler, key: Key, start: int, out: Indices2) -> None:
    listed, _ = sampler.rows(key, start, out.shape[0], True)
    for i in range(out.size):
        put(out, i, get(listed, i))


def _list_ragged(sampler: Sampler, key: Key, offsets: list[int], start: int, out: Array) -> None:
    listed, edges = sampler.rows(key, start, len(out), True)
    for i, (low, high) in enumerate(pairwise(edges.tolist())):
        r, g = divmod(i, len(offsets))
        out[r, g] = listed[low:high] - offsets[g] if g else listed[low:high]


def _copy_weights(sampler: Weighting, key: Key, start: int, out: Array) -> None:
    out[:] = sampler.weights(key, start, len(out))


def _list_shares(sampler: Weighting, key: Key, start: int, out: Array) -> None:
    list_weights(sampler, key, start, True, out)


@kernel
def _wild_weights(sampler: Responses, key: Key, start: int, out: Floats2) -> None:
    count, signs = out.shape[0], sampler.signs
    if signs and not sampler.clustered:
        first, width = whole_tiles(sampler.shape.tile, start, count)
        list_values(signs.bits(key, first, width), start - first, sampler.values, out)
    else:
        copy_columns(sampler.weights(sampler.values, key, start, count), 0, out.shape[1], out, 0)


@kernel
def _count_rows(sampler: Sampler, samples: Ints, key: Key, start: int, out: Indices2) -> None:
    """Sixteen replicates' counts lie side by side, as their draws do, so one sink lists both."""
    first, width = whole_tiles(sampler.shape.tile, start, out.shape[0])
    units, ends = empty((256, 16), np.int32), empty((width // 16, 16), np.int64)
    for g in range(samples.size - 1):
        counts, n = (
            sampler.counts(g, key, first, start + out.shape[0] - first, width),
            samples[g + 1] - samples[g],
        )
        for sheet in range(width // 16):
            sink = ListSink(out, ends[sheet], -1)
            for low in range(0, n, 256):
                some = units[: min(256, n - low)]
                for i in range(0, some.size, 16):
                    store(some, i, convert(load(counts[sheet], 16 * low + i, 16), np.int32))
                sink.absorb(some, first + 16 * sheet - start, g == 0 and low == 0, False)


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
    return scheme.redraw_for(rows, Design(True), 0)[0]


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


class _Ranges(Job):
    fill: Callable[[int, Array], None]
    start: int
    out: Any
    step: int

    @interpreted
    def task(self, number: int) -> None:
        low = number * self.step
        self.fill(self.start + low, self.out[low : low + self.step])


def _block(fill: Any, start: int, empty_rows: Array, low: int, high: int) -> Array:
    fill(start + low, out := np.empty_like(empty_rows, shape=(high - low, empty_rows.shape[1])))
    return out


def _assemble(
    fill: Callable[[int, Array], None],
    start: int,
    out: Array,
    shape: Shape,
    values: int,
    workers: Any,
    progress: bool | None,
) -> None:
    """Cut `out` into ranges of about so many `values`, and `fill` each from its first replicate."""
    check_workers(workers)
    check_progress(progress)
    count, step = len(out), rounded_to_tiles(shape.tile, values // shape.length)
    seconds = min(step, count) * shape.length * _SECONDS
    if in_process(workers) and count * shape.length <= values and not progress:
        fill(start, out)
        return
    if not in_process(workers):
        task = partial(_block, fill, start, out[:0].copy())
        for first, block in run(task, count, step, workers=workers, progress=progress):
            out[first : first + len(block)] = block
        return
    with closing(Progress(count, "replicates", progress)) as bar:
        job, ranges = _Ranges(fill, start, out, step), -(-count // step)
        share(job, ranges, thread_count(workers), seconds, lambda done: bar.reach(done * step))
