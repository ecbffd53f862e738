"""Cuts a run into ranges, and owns threads, executors, Dask, progress and Ctrl-C."""

from restrap.driver.progress import Progress, Share, check_progress
from restrap.driver.schedule import run, run_unordered
from restrap.driver.workers import check_workers, in_process

__all__ = [
    "Progress",
    "Share",
    "check_progress",
    "check_workers",
    "in_process",
    "run",
    "run_unordered",
]
