"""Run a copy of a function on stand-ins, and read its result as expressions."""

import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from restrap.formulas.expressions import Expression, column
from restrap.tracing.array_rules import asarray
from restrap.tracing.copies import BUILTINS, NUMPY_FUNCTION, Labelled, admit
from restrap.tracing.recording import Reads, Recording, Untraceable, current, insist
from restrap.tracing.standins import Numbers, Opaque, Rows, is_real


class Trace(NamedTuple):
    """A function as formulas, which hold for the replicates in which no guard is 0."""

    values: list[Expression]  # the result, flattened
    shape: tuple[int, ...]
    dtype: np.dtype
    names: tuple[Any, ...] | None  # of the entries along the first axis
    guards: list[Expression]
    rowwise: list[Expression]  # the guards that hold for any sample of rows that each pass them
    branches: list[Expression]  # the truth values that chose between formulas
    assigns: bool  # whether they would differ for whole numbers of another type
    fixed: list[np.ndarray]  # the array of each "fixed" expression, by its index
    reads: Reads


def trace(
    function: Callable[..., Any],
    arguments: Sequence[tuple[int, int, np.ndarray]],
    keywords: Mapping[str, Any],
) -> Trace:
    """Give the formulas of a function, or raise `Untraceable`. It has no side effects meanwhile.

    Each of `arguments` is a sample's number, a column's number, and that column's data.
    """
    recording = Recording(1 + max(sample for sample, _, _ in arguments))
    token = current.set(recording)
    try:
        columns = [_stand_in(recording, *argument) for argument in arguments]
        named = type(function) in (FunctionType, BuiltinFunctionType, NUMPY_FUNCTION)
        name = function.__name__ if named else type(function).__name__
        with np.errstate(all="ignore"):
            result, names = _entries(admit(function, name)(*columns, **keywords))
        return Trace(
            [cell.expression for cell in result.parts],
            result.shape,
            result.type,
            names,
            *recording.guards(),
            recording.branches,
            recording.assigns,
            recording.fixed,
            recording.reads,
        )
    except Exception as error:
        # Whether the fault is the function's or a rule's, calling the function will settle it.
        failure = _located(error, function)
        failure.reads = None if failure.premature else recording.reads
        raise failure.detached() from error  # a local that held the traceback would make a cycle
    finally:
        current.reset(token)


def _stand_in(recording: Recording, sample: int, position: int, data: np.ndarray) -> Opaque:
    if type(data) is not np.ndarray or data.ndim != 1 or not is_real(data.dtype):
        return Opaque("Only one-dimensional arrays of real numbers are traced.")
    return Rows(recording.add(column(position, sample), data), data.dtype)


def _entries(result: Any) -> tuple[Numbers, tuple[Any, ...] | None]:
    names = None
    if isinstance(result, Labelled):
        result = result.entries
    if isinstance(result, dict):
        names, result = tuple(result), [_entries(each)[0] for each in result.values()]
        if len({each.shape for each in result}) > 1:
            names, result = None, [cell for each in result for cell in each.parts]
    elif isinstance(result, tuple):
        names = vars(type(result)).get("_fields")
    result = asarray(result)
    insist(isinstance(result, Numbers), "The function returns a value for each row.")
    return result, names


def _located(error: Exception, function: Any) -> Untraceable:
    """Name the last line of the user's code that ran, or else where the function begins."""
    if isinstance(error, Untraceable):
        found = error.detached()
    elif keyword := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
        found = Untraceable(f"The keyword `{keyword[1]}` is not traced here.")
    else:
        found = Untraceable(f"A step is not traced ({type(error).__name__}: {error}).")
    if found.file is None:
        if type(function) is FunctionType:
            found.file, found.line = function.__code__.co_filename, function.__code__.co_firstlineno
        for frame, number in traceback.walk_tb(error.__traceback__):
            if frame.f_builtins is BUILTINS:
                found.file, found.line = frame.f_code.co_filename, number
    return found
