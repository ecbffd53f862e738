"""The memory and the cost of a draw for Parquet files that are read in partitions."""

import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 100_000_000
ROWS_IN_A_FILE = 1_000_000
RESAMPLES = 999
IN_MEMORY = 2_000_000  # rows, for the draw that the cost is set against

READERS = {
    "Dask": "from dask.dataframe import read_parquet as read",
    "polars": "from polars import scan_parquet as read",
    "pyarrow": "from pyarrow.dataset import dataset as read",
}
SCRIPT = """
import pathlib, re, time, numpy as np, restrap as rs
{reader}
def nanoseconds(data, rows, **options):
    began = time.process_time()
    result = rs.bootstrap(data, rs.mean, n_resamples={count}, rng=1, workers=1, **options)
    spent = time.process_time() - began
    assert abs(result.standard_error * rows**0.5 - 1) < 0.15
    return spent / rows / {count} * 1e9
def megabytes():
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search("VmHWM:(.*)kB", status)[1]) * 1024 / 1e6
poisson = dict(scheme=rs.Poisson(), columns="spend")
nanoseconds(read({first!r}), 10_000, **poisson)
pathlib.Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
before = megabytes()
partitioned = nanoseconds(read({folder!r}), {rows}, **poisson)
added = megabytes() - before
x = np.random.default_rng(0).exponential(size={held})
costs = [
    [nanoseconds(x[:n], n, scheme=scheme, method="percentile") for n in (20_000, x.size)][1]
    for scheme in (rs.Poisson(), None)
]
print(added, partitioned, *costs)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parquet"), np.random.default_rng(0)
    (folder / "log").mkdir()
    pq.write_table(pa.table({"spend": rng.exponential(size=10_000)}), folder / "first.parquet")
    for i in range(ROWS // ROWS_IN_A_FILE):
        spend = rng.exponential(size=ROWS_IN_A_FILE)
        pq.write_table(pa.table({"spend": spend}), folder / "log" / f"{i}.parquet")
    yield {"first": str(folder / "first.parquet"), "folder": str(folder / "log")}
    shutil.rmtree(folder)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("library", READERS)
def test_partitioned_mean(benchmark, request, report, library):
    if not benchmark.enabled:
        pytest.skip("writes large files, and takes minutes")
    sizes = {"rows": ROWS, "held": IN_MEMORY, "count": RESAMPLES}
    script = SCRIPT.format(reader=READERS[library], **sizes, **request.getfixturevalue("files"))
    printed = benchmark.pedantic(subprocess.check_output, ([sys.executable, "-c", script],))
    added, partitioned, poisson, default = map(float, printed.split())
    title = f"mean of {ROWS:,} Parquet rows through {library}"
    report.cost(f"{title}: added memory", added, "MB", 500)
    report.cost(f"{title}: a draw, over Poisson in memory", partitioned / poisson, "x", 2)
    report.cost(f"{title}: a draw, over the default scheme", partitioned / default, "x", 2)
