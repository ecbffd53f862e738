"""The one progress bar of a run."""

import functools
import sys
import threading
from time import perf_counter
from typing import Any

import numpy as np

from restrap.parallel.batches import nested

_PATIENCE = 1.0  # seconds before a bar that nobody asked for appears


def check_progress(progress: Any) -> None:
    """Refuse anything but True, False and None."""
    if progress is not None and not isinstance(progress, bool | np.bool_):
        raise TypeError(f"progress must be True, False or None, not {progress!r}.")


@functools.cache
def _bar_class() -> Any:
    """A tqdm without its monitor thread, or its process lock, which fixes the start method."""
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})


def _watched() -> bool:
    """Whether this is a notebook or a terminal. A logger in place of stderr has no `isatty`."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class Progress:
    """Counts finished work, and draws it once the run has proved long."""

    def __init__(self, total: int, unit: str, wanted: bool | None) -> None:
        self.total = total
        self.unit = unit
        self.automatic = wanted is None
        self.due = sys.stderr is not None and (not nested.get() if self.automatic else bool(wanted))
        self.began = perf_counter()
        self.done = 0
        self.bar: Any = None
        self.advance(0)

    def advance(self, count: int) -> None:
        self.done += count
        if self.bar is not None:
            self.bar.update(count)
        elif self.due and not self.automatic:
            self._show()
        elif self.due and perf_counter() - self.began > _PATIENCE and self.done < self.total:
            self.due = False
            if _watched():
                self._show()

    def reach(self, done: int) -> None:
        self.advance(min(done, self.total) - self.done)

    def _show(self) -> None:
        self.bar = _bar_class()(
            total=self.total,
            initial=self.done,
            unit=f" {self.unit}",
            unit_scale=self.total >= 10_000,
            miniters=0,
            leave=not self.automatic,
        )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
