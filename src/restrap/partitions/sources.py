"""Passes over data that its own library reads, a partition at a time."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from restrap.inputs.extras import require
from restrap.parallel import Progress, in_process, thread_count
from restrap.parallel.workers import is_client
from restrap.partitions.tables import Table, length, of_pandas

_BATCH_ROWS = 1 << 19
_BATCH_VALUES = 1 << 22
_FAN_IN = 8  # summaries that one Dask task merges
_CHANGED = (
    "data gave different rows when it was read again. It is read more than once, so it must not "
    "change meanwhile, or depend on chance. Write it to files first."
)
_MISALIGNED = (
    "data and its labels must hold the same rows in the same partitions. Put them in one frame, "
    "and name its columns."
)


S = TypeVar(
    "S", bound=Any
)  # a summary. Those of consecutive rows merge by +, which changes neither
# Given a partition, how many rows of each stream came before it, and the threads that it may use;
# gives a summary, and how many rows of each stream it held.
Task = Callable[[Table, Counter[Any], int], tuple[S, Counter[Any]]]


class Source:
    """Some columns of the same rows."""

    def __init__(self, workers: Any, progress: bool | None) -> None:
        self.workers, self.progress = workers, progress
        self.counts = Counter[Any]()  # the rows of each stream, after the first pass
        self.each: list[Counter[Any]] = []  # the same for each partition, if those are fixed

    def first_pass(self, task: Task[S]) -> S:
        """Count the streams anew. Every later pass must find the same rows in them."""
        self.counts, self.each = Counter(), []
        return self.fold(task, "counted")

    def fold(self, task: Task[S], unit: str) -> S:
        """Summarise every partition, and merge the summaries in order."""
        raise NotImplementedError


class Batches(Source):
    """A polars ``LazyFrame`` or a pyarrow dataset, which streams through this process."""

    def __init__(self, data: Any, names: list[Any], workers: Any, progress: bool | None) -> None:
        super().__init__(workers, progress)
        if not in_process(workers):
            raise ValueError(
                "workers must be a number of threads for data that streams through this process. "
                "To use a cluster, read the files with Dask."
            )
        self.data, self.names, self.rows = data, names, 0

    def _tables(self) -> Iterator[Table]:
        size = min(_BATCH_ROWS, _BATCH_VALUES // len(self.names))
        if hasattr(self.data, "collect_batches"):
            for frame in self.data.select(self.names).collect_batches(chunk_size=size):
                yield frame.to_dict()
            return
        pandas, arrow = require("pandas", "frame"), sys.modules["pyarrow"]
        # Otherwise a null would turn a batch of long identifiers into doubles.
        types = {arrow.int64(): pandas.Int64Dtype(), arrow.uint64(): pandas.UInt64Dtype()}
        batches = self.data.to_batches(self.names, batch_size=size, **_frugally(self.data))
        for some in _gathered(batches, size):
            yield {
                name: of_pandas(own.to_pandas(types_mapper=types.get if own.null_count else None))
                for name, own in zip(
                    self.names, arrow.Table.from_batches(some).columns, strict=True
                )
            }

    def fold(self, task: Task[S], unit: str) -> S:
        total, threads, counts = None, thread_count(self.workers), Counter[Any]()
        with closing(Progress(self.rows, f"rows {unit}", self.progress)) as bar:
            for table in filter(length, self._tables()):
                summary, own = task(table, counts, threads)
                total = summary if total is None else total + summary
                counts.update(own)
                bar.advance(length(table))
        if total is None:
            raise ValueError("data has no rows.")
        if self.counts and self.counts != counts:
            raise ValueError(_CHANGED)
        self.counts, self.rows = counts, bar.done
        return total


def _gathered(batches: Iterator[Any], most: int) -> Iterator[list[Any]]:
    """Put short batches together, up to so many rows, since each table has a fixed cost."""
    held: list[Any] = []
    rows = 0
    for batch in batches:
        if held and rows + len(batch) > most:
            yield held
            held, rows = [], 0
        held.append(batch)
        rows += len(batch)
    if held:
        yield held


def _frugally(dataset: Any) -> dict[str, Any]:
    """Give the options under which pyarrow does not read whole files ahead of a slow consumer."""
    options: dict[str, Any] = {"use_threads": False, "batch_readahead": 1, "fragment_readahead": 1}
    own: Any = getattr(getattr(dataset, "format", None), "default_fragment_scan_options", None)
    if getattr(own, "pre_buffer", False) and not getattr(own, "decryption_config", None):
        options["fragment_scan_options"] = type(own)(pre_buffer=False)
    return options


class Graph(Source):
    """Dask's frames, series and arrays, which are reduced where they lie."""

    def __init__(
        self, join: Callable[..., Table], partitions: list[Any], workers: Any, progress: bool | None
    ) -> None:
        """Each of the `partitions` is some delayed values, of which `join` makes a table."""
        super().__init__(workers, progress)
        self.join, self.partitions = join, partitions

    def fold(self, task: Task[S], unit: str) -> S:
        summarise, merge = map(sys.modules["dask"].delayed, (_summarise, _merge))
        shared, before, leaves = sys.modules["dask"].delayed(_Opaque(task)), Counter[Any](), []
        for i, parts in enumerate(self.partitions):
            own = self.each[i] if self.each else Counter()
            starts = _Opaque(Counter({stream: before[stream] for stream in own}))
            leaves.append(summarise(shared, starts, self.join, *parts))
            before.update(own)
        level = leaves
        while len(level) > 1:
            level = [merge(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        with closing(Progress(len(leaves), f"partitions {unit}", self.progress)) as bar:
            total, each = self._compute(level[0], leaves, bar)
        if total is None:
            raise ValueError("data has no rows.")
        if self.each and each != self.each:
            raise ValueError(_CHANGED)
        self.each, self.counts = each, Counter()
        for own in each:
            self.counts.update(own)
        return total

    def _compute(self, root: Any, leaves: list[Any], bar: Progress) -> Any:
        """Run on Dask's scheduler, and advance the bar as each of the `leaves` is done."""
        dask, workers = sys.modules["dask"], self.workers
        options = {"num_workers": workers} if in_process(workers) else {"scheduler": workers}
        get = dask.base.get_scheduler(scheduler=options.get("scheduler"), collections=[root])
        client: Any = getattr(get, "__self__", None)
        if is_client(client):  # A future of a leaf itself would keep its summary in memory.
            futures = client.compute([root, *map(dask.delayed(len), leaves)])
            try:
                for future in sys.modules["distributed"].as_completed(futures[1:]):
                    future.result()
                    bar.advance(1)
                return futures[0].result()
            finally:
                client.cancel(futures)
        keys = {each.key for each in leaves}
        callbacks = require("dask.callbacks", "dask")
        with callbacks.Callback(posttask=lambda key, *_: bar.advance(key in keys)):
            return root.compute(optimize_graph=False, **({} if workers is None else options))


class _Opaque:
    """Keeps Dask from looking inside a value for keys, and from changing its type."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _summarise(task: _Opaque, starts: _Opaque, join: Any, *parts: Any) -> tuple[Any, list[Any]]:
    """Give a summary, or None if there are no rows, and a list of each partition's counts."""
    table = join(*parts)
    summary, counts = task.value(table, starts.value, 1) if length(table) else (None, Counter())
    return summary, [counts]


def _merge(*found: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
    summaries = [summary for summary, _ in found if summary is not None] or [None]
    return sum(summaries[1:], summaries[0]), [own for _, counts in found for own in counts]


def _of_frame(frame: Any) -> Table:
    return {name: of_pandas(column) for name, column in frame.items()}


def _of_columns(*columns: Any) -> Table:
    indexes = [column.index for column in columns if hasattr(column, "index")]
    if len(set(map(len, columns))) > 1 or not all(own.equals(indexes[0]) for own in indexes[1:]):
        raise ValueError(_MISALIGNED)
    return {
        i: column.reset_index(drop=True) if hasattr(column, "index") else column
        for i, column in enumerate(columns)
    }


def column_names(frame: Any) -> list[Any]:
    if hasattr(type(frame), "collect_schema"):
        return frame.collect_schema().names()
    return list(frame.schema.names if hasattr(type(frame), "to_batches") else frame.columns)


def from_frame(frame: Any, names: list[Any], workers: Any, progress: bool | None) -> Source:
    if not hasattr(type(frame), "to_delayed"):
        return Batches(frame, names, workers, progress)
    frame = frame[names] if len(names) < len(frame.columns) else frame  # Dask is slow to select
    return Graph(_of_frame, list(zip(frame.to_delayed())), workers, progress)


def from_columns(columns: list[Any], workers: Any, progress: bool | None) -> Source:
    """Join Dask series or arrays of the same rows. Their names in a table are their positions."""
    if not all(hasattr(type(column), "to_delayed") for column in columns):
        raise TypeError(
            "data and its labels must all be Dask series or arrays, if any is. Or else pass one "
            "frame, and name its columns."
        )
    if not any(hasattr(column, "chunks") for column in columns):
        if len({column.npartitions for column in columns}) > 1:
            raise ValueError(_MISALIGNED)
        # As one expression, or else Dask's optimiser might regroup each column's partitions apart
        options = {"meta": (None, object), "align_dataframes": False, "enforce_metadata": False}
        tables = columns[0].map_partitions(_of_columns, *columns[1:], **options)
        return Graph(dict, list(zip(tables.to_delayed())), workers, progress)
    known = [c for c in columns if hasattr(c, "chunks") and not np.isnan(c.shape[0])]
    if len(known) == len(columns):
        if len({column.shape[0] for column in columns}) > 1:
            raise ValueError(_MISALIGNED)
        columns = [column.rechunk({0: columns[0].chunks[0]}) for column in columns]
    whole_rows = [
        c.rechunk(dict.fromkeys(range(1, c.ndim), -1)) if hasattr(c, "chunks") and c.ndim > 1 else c
        for c in columns
    ]
    parts = [c.to_delayed().ravel() if hasattr(c, "chunks") else c.to_delayed() for c in whole_rows]
    if len(set(map(len, parts))) > 1:
        raise ValueError(_MISALIGNED)
    return Graph(_of_columns, list(zip(*parts, strict=True)), workers, progress)
