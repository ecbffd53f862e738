"""Cuts a run into ranges, and owns threads, processes, executors, Dask, progress and Ctrl-C."""

from restrap.parallel.progress import Progress, Share, check_progress
from restrap.parallel.schedule import run, run_unordered
from restrap.parallel.workers import check_workers, in_process, thread_count

__all__ = [
    "Progress",
    "Share",
    "check_progress",
    "check_workers",
    "in_process",
    "run",
    "run_unordered",
    "thread_count",
]
