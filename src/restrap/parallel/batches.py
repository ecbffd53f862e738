"""A batch is the consecutive ranges that one worker runs before it reports back."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from time import perf_counter
from typing import Any, NamedTuple

Task = Callable[[int, int], Any]

# True while a task runs. Calls that it makes then default to one thread and show no bar.
nested: ContextVar[bool] = ContextVar("restrap_nested", default=False)


def as_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call with `nested` set, in a copy of the context so that no Ctrl-C can leave it set."""
    context = copy_context()
    context.run(nested.set, True)
    return context.run(function, *arguments)


class Batch(NamedTuple):
    span: range  # its step is the length of one range
    limit: float  # seconds after which no further range is begun
    room: float  # likewise, bytes of arrays among the results


class Report(NamedTuple):
    span: range
    results: list[Any]  # one for each of the first ranges of the span, and at least one
    seconds: float
    nbytes: int


def work(task: Task, batch: Batch) -> Report:
    """Run a batch's ranges until they, its time or its room run out."""
    span, limit, room = batch
    results, nbytes = [], 0
    began = perf_counter()
    for start in span:
        results.append(as_task(task, start, min(start + span.step, span.stop)))
        nbytes += getattr(results[-1], "nbytes", 0)
        if perf_counter() - began > limit or nbytes > room:
            break
    return Report(span, results, perf_counter() - began, nbytes)
