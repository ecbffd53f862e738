"""`load_study`: use it to read checkpoints without their trial, and to merge shards."""

import functools
import glob
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from restrap.studies import lock
from restrap.studies.blocks import Sink
from restrap.studies.checkpoint import Header, Revision, opened
from restrap.studies.conduct import read_into
from restrap.studies.fingerprint import changes
from restrap.studies.plan import Plan
from restrap.studies.rates import GridTally, differ, restored
from restrap.studies.result import StudyResult
from restrap.studies.resume import listed
from restrap.studies.tally import Tally

_MOST_LISTED = 20


def load_study(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, keep: bool = True
) -> Any:
    """Read a study from its checkpoint, or from those of its shards. It may still be running.

    Parameters
    ----------
    paths : path, or list of paths
        Files, or patterns such as ``"shards/*.sqlite"``.
    keep : bool, optional
        If False, keep only what the summaries need, in constant memory.

    Returns
    -------
    StudyResult, CoverageResult or PowerResult
        What one unsharded call of `study`, `coverage` or `power` returns, once every trial has
        been run. Until then, `n_missing` counts the others. A function or an object among the
        conditions is its label.

    Raises
    ------
    ValueError
        If a file is damaged, or the files are not different shards of one study.

    Warns
    -----
    RuntimeWarning
        If trials are missing, with the shards that they belong to, and as `study` does.

    Examples
    --------
    >>> def trial(rng, n):
    ...     return {"largest": rng.random(n).max()}
    >>> for i in range(2):
    ...     _ = rs.study(trial, {"n": [5]}, 20, shard=(i, 2), checkpoint=f"job-{i}.sqlite", rng=1)
    >>> merged = rs.load_study("job-*.sqlite")
    >>> merged.to_frame().equals(rs.study(trial, {"n": [5]}, 20, rng=1).to_frame())
    True
    """
    headers = {}
    for path in _files(paths):
        with opened(path, write=False) as file:
            if file.format and file.header.plan.conditions:  # or else its job has only just begun
                headers[path] = file.header
    if not headers:
        raise ValueError("paths holds only empty files: no study has begun to write to them.")
    _check_one_study(headers)
    plans = sorted((header.plan for header in headers.values()), key=lambda plan: plan.shard)
    plan = functools.reduce(Plan.extended, plans)
    shape = len(plan.conditions), plan.n_trials
    tally: Tally | GridTally
    if plan.is_grid():
        cells = list(map(restored, plan.conditions.values()))
        tally = GridTally(cells.__getitem__, *shape, keep)
    else:
        tally = Tally(*shape, keep)
    unfinished = []
    for path, header in headers.items():
        with opened(path, write=False) as file:
            if plan._replace(shard=header.plan.shard).remaining(read_into(tally, file, plan)):
                unfinished.append(header.plan.shard.number)

    gaps, key = _gaps(plans, sorted(unfinished), tally), next(iter(headers.values())).key
    if isinstance(tally, GridTally):
        if gaps:
            warnings.warn(gaps, RuntimeWarning, stacklevel=2)
        return tally.result(key, gaps)
    result = StudyResult(key, plan, tally, gaps)
    for note in result._notes:
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return result


def _files(paths: Any) -> list[Path]:
    single = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    files = {}
    for path in [paths] if single else paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"paths must be a path or a list of paths, but it holds {path!r}.")
        name = os.fspath(path)
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name))
        if not matches:
            raise FileNotFoundError(f"paths holds '{name}', which matches no file.")
        for match in matches:
            if not match.endswith((lock.SUFFIX, "-journal")):
                files[Path(match).resolve()] = Path(match)
    if not files:
        raise ValueError("paths names no checkpoint.")
    return list(files.values())


def _check_one_study(headers: dict[Path, Header]) -> None:
    # After a repair, the file with the longest history knows the trials of all the others.
    chief = max(headers, key=lambda path: len(headers[path].revisions))
    key, plan, revisions = headers[chief]
    holders: dict[int, Path] = {}
    for path, other in headers.items():
        shard = other.plan.shard
        if other.key != key:
            reason = "their rng differs"
        elif other.plan.conditions.keys().isdisjoint(plan.conditions):
            reason = "they have no condition in common"
        elif differ(plan.conditions, other.plan.conditions):
            reason = "their statistics, methods, truths or levels differ"
        elif shard.n_shards != plan.shard.n_shards:
            reason = f"they hold {plan.shard} and {shard}"
        elif changed := _changes(revisions, other.revisions):
            reason = (
                f"their trials differ (at {listed(changed)}). If that changes no outcome, say so "
                "by running every shard once more with the same new version="
            )
        elif (twin := holders.setdefault(shard.number, path)) != path:
            raise ValueError(f"paths holds '{twin}' and '{path}', which are both {shard}.")
        else:
            continue
        raise ValueError(f"paths holds '{chief}' and '{path}', of different studies: {reason}.")


def _changes(history: list[Revision], other: list[Revision]) -> list[str]:
    """How another file's trial differs, unless it is in this history or both were vouched for."""
    version, fingerprint = other[-1]
    if len(other) > 1 and version is not None and version == history[-1].version:
        return []
    return min((changes(each.fingerprint, fingerprint) for each in reversed(history)), key=len)


def _gaps(plans: list[Plan], unfinished: list[int], tally: Sink) -> str:
    total = tally.shape[0] * tally.shape[1]
    n_missing, n_shards = total - tally.n_finished.sum(), plans[0].shard.n_shards
    if not n_missing:
        return ""
    text = f"{n_missing:,} of {total:,} trials have not been run."
    absent = sorted(set(range(n_shards)) - {plan.shard.number for plan in plans})
    for what, numbers in ("with no file", absent), ("that are unfinished", unfinished):
        if numbers and n_shards > 1:
            more = f" and {len(numbers) - _MOST_LISTED} more" * (len(numbers) > _MOST_LISTED)
            text += f" Shards {what}: {','.join(map(str, numbers[:_MOST_LISTED]))}{more}."
    return text
