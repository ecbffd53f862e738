"""Warnings, which point at the user's line however deep in restrap they arise."""

import sys
import warnings


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("restrap."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def warn_undefined(undefined: int, count: int, what: str = "replicates") -> None:
    if undefined:
        warn(f"{undefined:,} of {count:,} {what} have no value (NaN), and are left out.")


def warn_too_few(needed: float) -> None:
    if needed:
        least = f"at least {needed:.0f}" if needed < 1e15 else "more than can be drawn"
        warn(
            f"n_resamples is too small: the interval ends beyond the replicates. It needs {least}."
        )
