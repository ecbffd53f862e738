"""Recording each trial's warnings. `warnings.catch_warnings` would mix up those of two threads."""

import threading
import warnings
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

_LONGEST = 200  # characters of one warning, since every trial may give it
# Python shows a warning only the first time. As the last filter, this yields to the user's own.
_ALWAYS = "always", None, Warning, None, 0

# The warnings of this thread's trial, as the keys of a dict, or None outside a trial.
texts: ContextVar[dict[str, None] | None] = ContextVar("restrap_warnings", default=None)


class _Diversion:
    """Stands in for `warnings.showwarning` while any thread is inside it. Nested use is cheap."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.original: Any = None
        self.added_filter = False

    def __call__(self, message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        recorded = texts.get()
        if recorded is None:
            self.original(message, category, *where, **more)
        else:
            recorded[" ".join(f"{category.__name__}: {message}".split())[:_LONGEST]] = None

    def __enter__(self) -> None:
        with self.lock:
            self.n_users += 1
            if self.n_users == 1:
                self.added_filter = _ALWAYS not in warnings.filters
                warnings.simplefilter("always", append=True)
            if warnings.showwarning is not self:
                self.original, warnings.showwarning = warnings.showwarning, self

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                warnings.showwarning = self.original
                if self.added_filter:
                    with suppress(ValueError):  # the trial may have reset the filters
                        warnings.filters.remove(_ALWAYS)  # type: ignore[attr-defined]


diversion = _Diversion()
