"""One warning for all the groups that have no answer, or a doubtful one."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from restrap.analysis import diagnostics
from restrap.analysis.answers import (
    COUNT,
    FLAGS,
    LOST,
    MOSTLY_UNDEFINED,
    NEEDED,
    NO_ESTIMATE,
    SOME_UNDEFINED,
)
from restrap.compiler import Array

_MOST_NAMED = 10  # groups in a warning, for each cause
_MOST_CAUSES = 5


def flagged(answers: Array, wanted: int, counts: Array, name: str) -> Iterator[tuple[Array, str]]:
    """Give the rows that have each of some flags, and the words for it.

    `counts` are the rows' numbers of replicates, and `name` is the statistic's.
    """
    if not answers[:, FLAGS].any():
        return
    flags = np.nan_to_num(answers[:, FLAGS]).astype(np.int64)
    flags[flags & NO_ESTIMATE > 0] = NO_ESTIMATE
    mostly = flags & MOSTLY_UNDEFINED > 0
    flags[mostly] &= MOSTLY_UNDEFINED | SOME_UNDEFINED
    bits = [1 << bit for bit in range(int(flags.max()).bit_length())]
    cases = [(bit, ~mostly & (flags & bit & wanted > 0)) for bit in bits]
    if wanted & MOSTLY_UNDEFINED:
        cases += [(own, flags == own) for own in np.unique(flags[mostly]).tolist()]
    for flag, found in cases:
        if (rows := np.flatnonzero(found)).size:
            own, start = answers[rows], "Up to " * (rows.size > 1)
            undefined, lost = (
                f"{start}{number.max():,.0f} of {counts.max():,}"
                for number in (counts[rows] - own[:, COUNT], own[:, LOST])
            )
            yield rows, diagnostics.describe(flag, name, undefined, own[:, NEEDED].max(), lost)[0]


def warn_of_groups(causes: Mapping[str, list[int]], title: Callable[[int], str]) -> None:
    """Warn of each cause, naming the first of its rows."""
    lines = []
    for text, rows in causes.items():
        names = list(dict.fromkeys(map(title, rows)))
        if (more := len(names) - _MOST_NAMED) > 0:
            names[_MOST_NAMED:] = [f"and {more:,} more"]
        lines.append(f"{'; '.join(names)}: {text}")
    if (more := len(lines) - _MOST_CAUSES) > 0:  # keep the last, which are about the intervals
        first = _MOST_CAUSES // 2
        lines[first : first + more] = [f"And {more:,} more, which to_frame() gives under reason."]
    if lines:
        diagnostics.warn("\n".join(["Some groups have no answer, or a doubtful one.", *lines]))
