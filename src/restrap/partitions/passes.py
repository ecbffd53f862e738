"""The passes after the census. Each finds one thing for every sample, and merges it."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Arena, Array, Floats2, Floats3, Key, kernel
from restrap.kernels.labels import number_keys
from restrap.parallel.compiled import Job, share
from restrap.partitions.features import Summation
from restrap.partitions.readers import Reader
from restrap.partitions.sources import Source
from restrap.partitions.streams import Layout, Partition, Stream
from restrap.partitions.tables import Table, part_of
from restrap.schemes.features import Features
from restrap.schemes.poisson import by_label, by_position
from restrap.schemes.sampler import Sampler, Sums

_TILE = 64  # replicates that a thread takes at a time
_STRETCH_VALUES = 1 << 21  # features that are held at once
_DRAW = 5e-10  # seconds, roughly


@dataclasses.dataclass
class Sample:
    """One sample of one analysis."""

    source: int
    stream: Stream
    reader: Reader
    number: int  # among the samples of its analysis
    key: Key
    summation: Summation | None
    # For `Summaries`: some replicates, or -1 for the data, each with its function of the rows.
    wanted: Sequence[tuple[int, Callable[[int, Array], Any]]] = ()


class Stretch(NamedTuple):
    """Consecutive rows of a stream."""

    partition: Partition
    rows: Array
    first: int  # the position in the stream of the first
    threads: int

    def clusters(self) -> Array | None:
        """Give the fingerprint of each row's cluster."""
        if self.partition.layout.clusters is None:
            return None
        return part_of(self.partition.fingerprints, self.rows)

    def sampler(self) -> Sampler:
        return sampler_of(self.rows.size, self.first, self.clusters())


def sampler_of(rows: int, first: int, clusters: Array | None) -> Sampler:
    if clusters is None:
        return by_position(rows, first)
    firsts = number_keys(clusters, owners := np.empty(rows, np.int64))
    return by_label(owners, clusters[firsts])


class Pass:
    unit = "read"

    def find(self, samples: Sequence[Sample], stretch: Stretch) -> list[Any]:
        """Summarise a stretch for each of some samples, which share their weights.

        Summaries of consecutive stretches merge by ``+``.
        """
        raise NotImplementedError

    def run(self, sources: Sequence[tuple[Source, Layout]], samples: Sequence[Sample]) -> list[Any]:
        found: dict[int, Any] = {}
        for number, (source, layout) in enumerate(sources):
            wanted: dict[Stream, dict[int, Sample]] = defaultdict(dict)
            for i, sample in enumerate(samples):
                if sample.source == number:
                    wanted[sample.stream][i] = sample
            if wanted:
                task = functools.partial(self._visit, layout, dict(wanted))
                found |= source.fold(task, self.unit)
        return [found[i] for i in range(len(samples))]

    def _visit(
        self,
        layout: Layout,
        wanted: dict[Stream, dict[int, Sample]],
        table: Table,
        starts: Counter[Stream],
        threads: int,
    ) -> tuple["_Findings", Counter[Stream]]:
        partition, counts = Partition(layout, table), Counter[Stream]()
        found = _Findings()
        alike: dict[Any, tuple[Stretch, dict[int, Sample]]] = {}  # samples that share their weights
        for stream, rows, _ in partition.streams():
            counts[stream] = rows.size
            for i, sample in wanted.get(stream, {}).items() if rows.size else ():
                stretch = Stretch(partition, rows, starts[stream], threads)
                _, samples = alike.setdefault((id(rows), stretch.first, sample.key), (stretch, {}))
                samples[i] = sample
        for stretch, samples in alike.values():
            found.update(zip(samples, self.find(list(samples.values()), stretch), strict=True))
        return found, counts


class _Findings(dict[int, Any]):
    def __add__(self, later: "_Findings") -> "_Findings":
        return _Findings(self | later | {i: self[i] + later[i] for i in self.keys() & later})


@kernel
def _tabulate(sampler: Sampler, features: Features) -> Sums:
    return sampler.tabulate(features)


class _Tiles(Job):
    sums: Sums
    memory: Any  # all that they point to, which must outlive the threads
    key: Key
    out: Floats3  # tiles x features and size x replicates

    @kernel
    def task(self, number: int) -> None:
        self.sums.add(self.key, number * _TILE, _TILE, self.out[number : number + 1])


@dataclasses.dataclass
class Totals(Pass):
    """Finds each feature's sum and then the size (rows), in the data and each replicate."""

    count: int
    unit = "resampled"

    def find(self, samples: Sequence[Sample], stretch: Stretch) -> list[Array]:
        summations: list[Any] = [sample.summation for sample in samples]
        tables = [sample.reader.read(stretch.partition, stretch.rows) for sample in samples]
        widths = [own.width(s.number) for own, s in zip(summations, samples, strict=True)]
        totals = np.zeros((sum(widths) + 1, 1 + self.count))
        step = max(_STRETCH_VALUES // len(totals), 1024)
        for low in range(0, stretch.rows.size, step):
            span = slice(low, low + step)
            part = stretch._replace(rows=stretch.rows[span], first=stretch.first + low)
            parts = [
                own.describe(sample.number, np.ascontiguousarray(table[:, span]))
                for own, sample, table in zip(summations, samples, tables, strict=True)
            ]
            features = np.vstack(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])
            with np.errstate(all="ignore"):
                totals[:, 0] += np.append(features.sum(axis=1), part.rows.size)
                totals[:, 1:] += self._resample(features, part, samples[0].key)
        sums = np.split(totals[:-1], np.cumsum(widths)[:-1])
        return [np.vstack([own, totals[-1]]) for own in sums]

    def _resample(self, features: Array, stretch: Stretch, key: Key) -> Array:
        sampler = stretch.sampler()
        out = np.empty((-(-self.count // _TILE), len(features) + 1, _TILE))
        own, memory = Features(features, False, None, features), Arena()
        job = _Tiles(_tabulate(sampler, own, arena=memory), (memory, sampler, own), key, out)  # type: ignore[call-arg]
        share(job, len(out), stretch.threads, _TILE * sampler.shape.draws * _DRAW)
        return np.hstack(list(out))[:, : self.count]


@kernel
def _resample(sampler: Sampler, table: Floats2, key: Key, replicate: int) -> Floats2:
    return sampler.resample(table, key, replicate, 1, False)[0]


class Summaries(Pass):
    """Writes out each resample that a sample wants, and finds a summary that adds up."""

    def find(self, samples: Sequence[Sample], stretch: Stretch) -> list[Any]:
        sampler = functools.cache(stretch.sampler)

        def summaries(sample: Sample) -> Iterator[Any]:
            table = sample.reader.read(stretch.partition, stretch.rows)
            for r, summarise in sample.wanted:
                rows = table if r < 0 else _resample(sampler(), table, sample.key, r)
                yield summarise(sample.number, rows)

        return [np.fromiter(summaries(sample), object) for sample in samples]


class Gathering(Pass):
    """Finds the rows themselves: for each stretch, its table and each row's cluster."""

    def find(self, samples: Sequence[Sample], stretch: Stretch) -> list[Any]:
        prints = stretch.clusters()
        return [[(s.reader.read(stretch.partition, stretch.rows), prints)] for s in samples]
