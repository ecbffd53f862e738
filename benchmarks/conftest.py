"""Collect the figures of a run, print them, and on request write them into the docs."""

import one_core  # noqa: F401
import pytest
from report import Report, aligned
from timing import clock_rate

_REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser):
    text = "rewrite the figures and the chart of docs/benchmarks.md from this run"
    parser.addoption("--write-docs", action="store_true", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.stash[_REPORT] = Report()
    option = config.option
    # pytest-benchmark's own table would only repeat restrap's times.
    option.benchmark_quiet = not (option.benchmark_verbose or option.benchmark_compare)


@pytest.fixture
def report(pytestconfig):
    report = pytestconfig.stash[_REPORT]
    report.hertz = max(report.hertz, clock_rate())  # the best, as the times are
    return report


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    report = config.stash[_REPORT]
    if not (report.comparisons or report.costs):
        return
    terminalreporter.section(f"at {report.hertz / 1e9:.1f} GHz; ~ is scaled from part of the job")
    terminalreporter.line("\n\n".join("\n".join(aligned(t)) for t in report.tables()))
    if not config.getoption("write_docs", False):
        return
    if exitstatus or not report.comparisons:
        terminalreporter.line("The docs were left alone: the run failed, or timed no workload.")
        return
    import page

    page.write(report)
    terminalreporter.line(f"Wrote {page.PAGE} and its chart.")
