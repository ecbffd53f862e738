"""`study`: use it when the question needs a simulation that no other verb runs."""

import inspect
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from restrap.inputs.keys import key
from restrap.parallel import check_workers
from restrap.parallel.progress import check_progress
from restrap.studies.checkpoint import Checkpoint
from restrap.studies.conditions import Condition, describe, expand, identity
from restrap.studies.result import StudyResult
from restrap.studies.resume import resume
from restrap.studies.tally import Tally, remaining
from restrap.studies.trials import Design, Trial, run_trials


def study(
    trial: Trial,
    conditions: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    n_trials: int,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    rng: Any = None,
    workers: Any = None,
    progress: bool | None = None,
    keep: bool = True,
) -> StudyResult:
    """Run a trial many times under each of several conditions.

    Parameters
    ----------
    trial : callable
        ``trial(rng, **condition)`` returns a dict of numbers, its outcomes. It takes all its
        randomness from `rng`, a NumPy generator that depends only on the key, the condition's
        values and the trial's number. If it raises, the error is recorded and the study goes on.
    conditions : dict of lists, or list of dicts
        A grid, of which every combination is run, or the conditions one by one.
    n_trials : int
        Trials for each condition.
    checkpoint : path, optional
        An SQLite file that keeps finished trials. The same call resumes from it, and a call with
        more conditions or trials runs only the new ones.
    rng : Key, int, Generator or None, optional
        Fixes every trial. If omitted, the key is the checkpoint's, or else is fresh.
    workers : int, Executor or Dask Client, optional
        By default, a thread for each core. A trial that is mostly plain Python holds the GIL, and
        needs processes to use more than one core.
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
        If `checkpoint` is damaged, is from another study, or holds a trial that now comes out
        differently. The file is left as it is.
    OSError
        If `checkpoint` cannot be written, as on a full disk.

    Warns
    -----
    RuntimeWarning
        Once, if any trial raised.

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
    _check_trial(trial, cells)
    if isinstance(n_trials, bool) or not isinstance(n_trials, int | np.integer):
        raise TypeError(f"n_trials must be an integer, not {n_trials!r}.")
    n_trials = int(n_trials)
    if not 0 < n_trials * len(cells) < 2**63:
        raise ValueError(f"n_trials must be at least 1, and under 2**63 in all, not {n_trials}.")
    if not isinstance(keep, bool | np.bool_):
        raise TypeError(f"keep must be True or False, not {keep!r}.")
    check_workers(workers)
    check_progress(progress)
    tally = Tally(len(cells), n_trials, bool(keep))
    design = Design(trial, cells, [identity(cell) for cell in cells], key(rng))

    with ExitStack() as stack:
        file, done = None, []
        if checkpoint is not None:
            file = stack.enter_context(closing(Checkpoint(checkpoint)))
            if file.begin(design.key) != design.key and rng is not None:
                raise file.refusal("is from a study with another rng (omit rng to resume that one)")
            design = design._replace(key=file.key)
            done = resume(file, design, tally, workers, progress)
        arrivals = run_trials(design, remaining(done, len(cells), n_trials), workers, progress)
        for blocks in stack.enter_context(closing(arrivals)):
            if file:
                file.save(blocks, design.identities)
            for block in blocks:
                tally.add(block)

    result = StudyResult(design.key, cells, tally)
    for note in result._notes:
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return result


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
