"""`study`: use it when the question needs a simulation that no other verb runs."""

import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from restrap.inputs.conditions import Condition, describe, expand
from restrap.parallel import check_workers
from restrap.studies import seeds
from restrap.studies.plan import Plan, shard_of
from restrap.studies.result import StudyResult
from restrap.studies.running import NoSuccess, run_plan
from restrap.studies.tally import StudyTally
from restrap.studies.trials import PythonRunner, Trial


def study(
    trial: Trial,
    conditions: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    n_trials: int,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    shard: tuple[int, int] | None = None,
    rng: Any = None,
    workers: Any = None,
    progress: bool | None = None,
    keep: bool = True,
) -> StudyResult:
    """Run a trial many times under each of several conditions.

    Parameters
    ----------
    trial : callable
        ``trial(rng, **condition)`` returns a dict of outcomes: numbers, None, short arrays, or a
        dict of those for each method. It takes all its randomness from `rng`, a NumPy generator
        that depends only on the key, the condition's values and the trial's number. Errors and
        warnings are recorded, and the study goes on unless its first trials all raise.
    conditions : dict of lists, list of dicts, or data frame
        A grid, of which every combination is run, or the conditions one by one.
    n_trials : int
        Trials for each condition.
    checkpoint : path, optional
        An SQLite file that keeps finished trials. The same call resumes from it, and a call with
        more conditions or trials runs only the new ones.
    version : str or int, optional
        A label that the checkpoint has not seen vouches that its trials are still right although
        `trial` has changed. Those that raised are run again. A further change needs a new label.
    shard : (int, int), optional
        ``(i, n)`` runs share `i` of every condition, counted from 0, for a job array of `n` jobs.
        It needs `rng`, and a `checkpoint` of its own. `load_study` merges the files.
    rng : Key, int, Generator or None, optional
        Fixes every trial. If omitted, the key is the checkpoint's, or else is fresh.
    workers : int, Executor or Dask Client, optional
        By default, trials run in the calling thread. A number runs them on that many processes.
    progress : bool, optional
        Whether to show a bar. By default, only for long work on a terminal or in a notebook.
    keep : bool, optional
        If False, keep only what `StudyResult.summary` needs, in constant memory.

    Returns
    -------
    StudyResult
        The same, bit for bit, whatever the workers and however often the run was resumed.

    Raises
    ------
    ValueError
        If `checkpoint` is damaged, is in use, is from another study, or was made before `trial`
        changed. The file is left as it is.
    OSError
        If `checkpoint` cannot be written, as on a full disk, or cannot be locked.

    Warns
    -----
    RuntimeWarning
        Once if any trial raised, and once if any gave a warning.

    Examples
    --------
    How far does the sample SD fall short of the true one?

    >>> def trial(rng, n):
    ...     return {"sd": rng.normal(size=n).std(ddof=1)}
    >>> result = rs.study(trial, {"n": [2, 50]}, 2000, rng=1)
    >>> bias = result.summary(truth={"sd": 1}).bias["sd"]
    >>> np.allclose(bias, [-0.202, -0.005], atol=0.06)
    True
    """
    cells = expand(conditions)
    _check_trial(trial, list(cells.values()))
    if isinstance(n_trials, bool) or not isinstance(n_trials, int | np.integer):
        raise TypeError(f"n_trials must be an integer, not {n_trials!r}.")
    if not 0 < int(n_trials) * len(cells) < 2**63:
        raise ValueError(f"n_trials must be at least 1, and under 2**63 in all, not {n_trials}.")
    check_workers(workers)
    plan = Plan(cells, int(n_trials), shard_of(shard))
    runner, tally = PythonRunner(trial, cells, workers), StudyTally(len(cells), plan.n_trials, keep)
    try:
        key = run_plan(
            runner, plan, tally, checkpoint=checkpoint, version=version, rng=rng, progress=progress
        )
    except NoSuccess as error:
        stop = error.args
    else:
        return StudyResult(key, plan, tally, plan.shard.note())
    # Only the error's text came back from the worker. Running the trial here gives a traceback.
    message, key, identity, number = stop
    try:
        trial(seeds.generator(seeds.stem(key, identity), number), **cells[identity])
    except Exception as error:
        error.add_note(message)
        raise
    raise RuntimeError(message)


def _check_trial(trial: Any, conditions: list[Condition]) -> None:
    if not callable(trial):
        raise TypeError(f"trial must be a function, not {type(trial).__name__}.")
    try:
        signature = inspect.signature(trial, follow_wrapped=False)
    except ValueError:  # functions of extension modules may have none
        return
    for condition in conditions:
        try:
            signature.bind(None, **condition)
        except TypeError as error:
            raise TypeError(
                f"trial cannot be called as trial(rng, **condition) for {describe(condition)}: "
                f"{error}."
            ) from None
