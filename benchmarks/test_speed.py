"""Time each workload beside its peers, once they are seen to agree."""

import inspect
import math

import pytest
from report import Comparison, Time
from timing import affordable, at_best_batch, best, rounds_for, timed
from workloads import WORKLOADS

_PATIENCE = 0.25  # seconds; a peer that needs longer does part of the job, and is scaled


@pytest.fixture
def dask_client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster:  # noqa: SIM117
        with Client(cluster, set_as_default=False) as client:
            yield client


def time_peer(name, call, workload, expected):
    if "batch" in inspect.signature(call).parameters:
        call = at_best_batch(call, workload.count, workload.draws)
    count, huge = workload.count, workload.draws > 10**6
    call(2 if huge else 199)  # compile
    if not workload.whole:
        count = affordable(call, count, _PATIENCE, least=8 if huge else 32)
    seconds, answer = timed(call, count)
    try:
        workload.agree(expected, answer, math.sqrt(1 / workload.count + 1 / count))
    except AssertionError:
        pytest.fail(f"restrap gave {expected}, but {name} gave {answer} from {count} replicates.")
    if (rounds := rounds_for(seconds)) > 1:
        seconds = min(seconds, best(call, count, rounds=rounds - 1))
    return Time(name, seconds * workload.count / count, scaled=count < workload.count)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.id)
def test_speed(benchmark, report, request, workload):
    peers = workload.contenders(*map(request.getfixturevalue, workload.fixtures))
    ours = peers.pop("restrap")
    ours(workload.count)  # compile
    seconds, answer = timed(ours, workload.count)
    benchmark.pedantic(ours, (workload.count,), rounds=rounds_for(seconds))
    baseline, *others = times = [time_peer(*peer, workload, answer) for peer in peers.items()]
    benchmark.extra_info.update({time.name: time.seconds for time in times})
    if benchmark.enabled:
        fastest = min(others, key=lambda time: time.seconds, default=None)
        report.comparisons.append(Comparison(workload, benchmark.stats["min"], baseline, fastest))
