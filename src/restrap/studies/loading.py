"""`load_study`: use it to read checkpoints without their trial, and to merge shards."""

import functools
import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from restrap.analysis.diagnostics import warn
from restrap.results.cells import Cell
from restrap.studies.checkpoints import lock
from restrap.studies.checkpoints.file import Header, Revision, opened
from restrap.studies.fingerprint import changes, listed
from restrap.studies.plan import Plan
from restrap.studies.rates import GridTally
from restrap.studies.result import StudyResult
from restrap.studies.running import read_into
from restrap.studies.tally import StudyTally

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
    cells = _cells(plan)
    tally = (
        GridTally(list(cells.values()).__getitem__, *shape, keep)
        if cells
        else StudyTally(*shape, keep)
    )
    unfinished = []
    for path, header in headers.items():
        with opened(path, write=False) as file:
            if plan._replace(shard=header.plan.shard).remaining(read_into(tally, file, plan)):
                unfinished.append(header.plan.shard.number)

    key = next(iter(headers.values())).key
    gaps = _gaps(plans, sorted(unfinished), shape[0] * shape[1], int(tally.n_finished.sum()))
    if gaps:
        warn(gaps)
    if isinstance(tally, GridTally):
        return tally.result(key, gaps)
    return StudyResult(key, plan, tally, gaps)


def _cells(plan: Plan) -> dict[str, Cell]:
    """The cells of a stored grid by their identities, or nothing for any other study."""
    conditions = plan.conditions.items() if plan.cells else ()
    return {name: Cell.from_json(condition, plan.cells[name]) for name, condition in conditions}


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
    fullest = max(headers, key=lambda path: len(headers[path].revisions))
    key, plan, revisions = headers[fullest]
    cells = _cells(plan)
    holders: dict[int, Path] = {}
    for path, other in headers.items():
        shard = other.plan.shard
        if other.key != key:
            reason = "their rng differs"
        elif other.plan.conditions.keys().isdisjoint(plan.conditions):
            reason = "they have no condition in common"
        elif bool(cells) != bool(other.plan.cells):
            reason = "they are of different kinds"
        elif any(cell != cells.get(name, cell) for name, cell in _cells(other.plan).items()):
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
        raise ValueError(f"paths holds '{fullest}' and '{path}', of different studies: {reason}.")


def _changes(history: list[Revision], other: list[Revision]) -> list[str]:
    """How another file's trial differs, unless it is in this history or both were vouched for."""
    version, fingerprint = other[-1]
    if len(other) > 1 and version is not None and version == history[-1].version:
        return []
    return min((changes(each.fingerprint, fingerprint) for each in reversed(history)), key=len)


def _gaps(plans: list[Plan], unfinished: list[int], total: int, n_finished: int) -> str:
    """Say how many trials are missing, and which jobs to submit."""
    if n_finished == total:
        return ""
    text = f"{total - n_finished:,} of {total:,} trials have not been run."
    n_shards = plans[0].shard.n_shards
    absent = sorted(set(range(n_shards)) - {plan.shard.number for plan in plans})
    for what, numbers in ("with no file", absent), ("that are unfinished", unfinished):
        if numbers and n_shards > 1:
            shown, rest = ",".join(map(str, numbers[:_MOST_LISTED])), numbers[_MOST_LISTED:]
            text += f" Shards {what}: {shown}" + (f" and {len(rest)} more." if rest else ".")
    return text
