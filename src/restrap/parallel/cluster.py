"""A pool on a Dask cluster, whose workers may come and go."""

import itertools
from time import monotonic
from typing import Any

import dask.config
from distributed import KilledWorker, LocalCluster

from restrap.parallel.batches import Batch, Report
from restrap.parallel.pools import Pool
from restrap.parallel.remote import RemoteTask, serve

_RECOUNT = 0.5  # seconds between counts of the cluster's threads
# An adaptive cluster grows only while it sees over 5 s of work for each thread, or 25 batches. The
# queue deepens gradually, so that a short run is not cut into many small batches.
_DEEPEST = 64  # batches for each thread
_DEEPENING = 4  # further batches for each thread with each second
_SMALL = 1 << 17  # bytes of a task that is quicker sent with each batch than on a trip of its own


class Cluster(Pool):
    """Every batch of a large task depends on one Dask task, whose result is its pickle.

    Unlike scattered data, that can wait for a first worker, and Dask makes it again if it is lost.
    """

    pace = 0.2

    def __init__(self, task: RemoteTask, client: Any) -> None:
        super().__init__()
        self.task, self.client, self.eager = task, client, not task.settings.python
        # Results need not pass through the scheduler if the workers are sure to be in reach.
        self.direct = isinstance(client.cluster, LocalCluster) or None
        self.numbers = itertools.count()
        self.retried: set[Batch] = set()
        self.began = monotonic()
        self._recount()
        self.upload: Any = None
        if len(task.payload) > _SMALL:
            self._upload()

    def _recount(self) -> None:
        self.counted = monotonic()
        self.count = max(1, sum(self.client.nthreads().values()))
        depth = 2 + int(_DEEPENING * (self.counted - self.began))
        self.slots = self.count * min(depth, _DEEPEST)

    def _upload(self) -> None:
        # Dask's warning about a large graph advises scattering, which users cannot do here.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            self.upload = self.client.submit(bytes, self.task.payload, pure=False)

    def submit(self, batch: Batch) -> None:
        # Keys that share a first part form a group. Dask hands a large group to whichever workers
        # are idle, where it would send lone tasks to the worker that has their data.
        settings, payload = self.task.settings, self.upload or self.task.payload
        key = f"restrap-{settings.token}", next(self.numbers)
        self._watch(self.client.submit(serve, settings, payload, batch, key=key), batch)

    def _report(self, future: Any, batch: Batch) -> Report | None:
        try:
            return self.task.receive(self.client.gather(future, direct=self.direct))
        except KilledWorker as error:
            # Dask blames every task that a dying worker held, so a batch gets a second chance.
            if batch in self.retried:
                raise RuntimeError(
                    f"{2 * (error.allowed_failures + 1)} Dask workers died while they held the "
                    "same batch of work. It probably crashes them or exhausts their memory: see "
                    "their logs, or leave workers out to run it in this process."
                ) from error
        self.retried.add(batch)
        if self.upload and self.upload.status == "error":
            self._upload()
        self.submit(batch)
        return None

    def collect(self, timeout: float) -> list[Report]:
        if monotonic() - self.counted > _RECOUNT:
            self._recount()
        return super().collect(timeout)

    def close(self) -> None:
        if futures := [*self.batches, *filter(None, [self.upload])]:
            self.client.cancel(futures)
