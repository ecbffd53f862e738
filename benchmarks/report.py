"""The figures of a run, as rows of text."""

from typing import Any, NamedTuple


class Time(NamedTuple):
    name: str
    seconds: float
    scaled: bool  # from a part of the job

    def __str__(self):
        return f"{self.name} {'~' * self.scaled}{duration(self.seconds)}"


class Comparison(NamedTuple):
    workload: Any
    seconds: float
    baseline: Time
    peer: Time | None

    def ratio(self, other):
        return other.seconds / self.seconds

    def misses(self):
        """Name the targets that were missed."""
        if self.ratio(self.baseline) < (self.workload.target or 0):
            yield "target"
        if self.peer and self.ratio(self.peer) < self.workload.peer_target:
            yield f"{self.workload.peer_target}x peer"


def figure(value):
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.2g}".rstrip(".")


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


class Report:
    def __init__(self):
        self.comparisons, self.costs, self.hertz = [], [], 0.0

    def cost(self, title, value, unit, limit):
        unit = unit if unit == "x" else f" {unit}"
        missed = "limit" if value > limit else ""
        self.costs.append([title, f"{figure(value)}{unit}", f"{limit}{unit}", missed])

    def tables(self):
        """Give the tables that have any rows, each with its header."""
        header = ["Workload", "Count", "restrap", "ns/draw", "Cycles", "Baseline", "Ratio"]
        speeds = [header + ["Target", "Fastest other peer", "Ratio", "Missed"]]
        speeds += [_row(comparison, self.hertz) for comparison in self.comparisons]
        costs = [["Cost", "Measured", "Limit", "Missed"], *self.costs]
        return [table for table in (speeds, costs) if len(table) > 1]


def _row(comparison, hertz):
    workload, seconds, baseline, peer = comparison
    each = seconds / workload.count / workload.draws
    return [
        workload.title,
        f"{workload.count:,}",
        duration(seconds),
        figure(each * 1e9),
        figure(each * hertz),
        str(baseline),
        _times(comparison.ratio(baseline)),
        f"{round(workload.target, 2):,}x" if workload.target else "",
        str(peer or ""),
        _times(comparison.ratio(peer)) if peer else "",
        ", ".join(comparison.misses()),
    ]


def _times(ratio):
    return f"{ratio:.2f}x" if ratio < 2 else f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x"


def aligned(table):
    """Lay a table out for a terminal."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for title, *cells in table:
        yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
