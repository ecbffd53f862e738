"""Writing a run's figures and chart into the benchmarks page."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_START, _END = "<!-- figures: start -->", "<!-- figures: end -->"
_LIBRARIES = (
    *("restrap", "Numba", "NumPy", "SciPy", "arch", "dc_stat_think", "foostrap", "rapidstats"),
    *("wildboottest", "Dask"),
)


def _processor():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    flags = fields.get("flags", "").split()
    vectors = ", AVX-512" if "avx512f" in flags else ", AVX2" if "avx2" in flags else ""
    return f"{fields['model name']} (family {fields.get('cpu family')}{vectors})"


def _setting(hertz):
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return (
        f"Measured on {_processor()}, {os.cpu_count()} cores at {hertz / 1e9:.1f} GHz, "
        f"{platform.system()}.\nPython {platform.python_version()}, {versions}."
    )


def _markdown(table):
    header, *rows = table
    rule = ["---", *["--:"] * (len(header) - 1)]
    rows = [[title.replace("@njit", "`@njit`"), *cells] for title, *cells in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _chart(comparisons):
    """Plot each ratio against another library, and so leave out restrap against itself."""
    shown = [c for c in comparisons if (c.workload.target or 1) >= 1 and c.workload.id != "threads"]
    figure = Figure(figsize=(8.5, 1.1 + 0.25 * len(shown)), layout="constrained")
    ax, rows = figure.subplots(), range(len(shown))
    ratios = [c.ratio(c.baseline) for c in shown]
    ax.barh(rows, [r - 1 for r in ratios], 0.7, left=1, color="#8fb8de", label="over the baseline")
    targets = [(c.workload.target, i) for i, c in enumerate(shown) if c.workload.target]
    peers = [(c.ratio(c.peer), i) for i, c in enumerate(shown) if c.peer]
    for points, style, label in (targets, "k|", "target"), (peers, "C1o", "over other peers"):
        ax.plot([x for x, _ in points], [y for _, y in points], style, label=label)
    ax.set_yticks(rows, [c.workload.title for c in shown])
    labels = [
        f"{r:,.{int(r < 10)}f}x {c.baseline.name}" for r, c in zip(ratios, shown, strict=True)
    ]
    ax.secondary_yaxis("right").set_yticks(rows, labels)
    ax.set(xscale="log", ylim=(len(shown) - 0.4, -0.6), xlabel="restrap's speed-up, on one core")
    ax.xaxis.set_major_formatter("{x:,g}x")
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def write(report, page=PAGE):
    before, rest = page.read_text(encoding="utf-8").split(_START)
    chart = page.with_suffix(".svg")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "restrap", "font.size": 9}):
        _chart(report.comparisons).savefig(chart, metadata={"Date": None})
    parts = [f"![Speed-up on each workload]({chart.name})", _setting(report.hertz)]
    parts += map(_markdown, report.tables())
    figures = "\n\n".join([_START, *parts, _END])
    page.write_text(before + figures + rest.split(_END)[1], encoding="utf-8")
