"""Running a plan to its end, with any runner: resume, run what is left, save and tally."""

import math
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn
from restrap.compiler import Key
from restrap.inputs.conditions import describe
from restrap.inputs.keys import key as key_of
from restrap.parallel import check_progress
from restrap.studies.checkpoints.file import Checkpoint, Revision, opened
from restrap.studies.checkpoints.resume import reconcile, record_state
from restrap.studies.chunks import Chunk, Runner, Stretch, Tally
from restrap.studies.plan import Plan

# A study stops if so many first trials all raise. If one trial in ten works, 0.5% of studies do.
_PILOT = 50


class NoSuccess(RuntimeError):
    """The first trials all raised. It holds a message, the key, an identity and a number."""


def run_plan(
    runner: Runner,
    plan: Plan,
    tally: Tally,
    *,
    checkpoint: Any = None,
    version: Any = None,
    rng: Any,
    progress: bool | None,
) -> Key:
    """Add every trial of a plan to a tally, whether it is stored or must be run. Give the key.

    The keywords are those of `study`.
    """
    _check(plan, checkpoint, version, rng)
    check_progress(progress)
    key, identities = key_of(rng), list(plan.conditions)
    with ExitStack() as stack:
        file, done = None, []
        if checkpoint is not None:
            file = stack.enter_context(opened(checkpoint, write=True))
            if file.format:
                if rng is not None and key != file.header.key:
                    reason = "is from a study with another rng (omit rng to resume that one)"
                    raise file.refusal(reason)
                key = file.header.key
            revision = Revision(None if version is None else str(version), runner.fingerprint())
            for note in reconcile(file, runner, plan, key, revision, progress):
                warn(note)
            done = read_into(tally, file, plan)
            stack.callback(_record_state_if_possible, file, runner, revision)
        arrivals = _run(runner, plan, key, plan.remaining(done), tally, progress)
        for count, chunks in enumerate(stack.enter_context(closing(arrivals))):
            if file:
                file.save(chunks, identities)
                if not count:  # and not only at the end, which a killed run never reaches
                    record_state(file, runner, revision)
            for chunk in chunks:
                tally.add(chunk)
    return key


def _check(plan: Plan, checkpoint: Any, version: Any, rng: Any) -> None:
    if isinstance(version, bool) or not isinstance(version, str | int | np.integer | None):
        raise TypeError(f"version must be a string or an integer, not {version!r}.")
    if plan.shard.n_shards > 1:
        if rng is None:
            raise ValueError("shard needs rng: give every shard the same seed, such as rng=1.")
        if checkpoint is None:
            raise ValueError("shard needs checkpoint: give each shard a file of its own.")


def _record_state_if_possible(file: Checkpoint, runner: Runner, revision: Revision) -> None:
    with suppress(OSError):  # a full disk, which has stopped the study with its own error
        record_state(file, runner, revision)


def read_into(tally: Tally, file: Checkpoint, plan: Plan) -> list[Stretch]:
    """Add the stored trials that a plan asks for to a tally, and return which they are."""
    done = []
    for _, chunk in file.chunks(plan):
        if chunk.condition >= 0 and chunk.numbers.start < plan.n_trials:
            wanted = chunk.before(plan.n_trials)
            tally.add(wanted)
            done.append((wanted.condition, wanted.numbers))
    return done


def _run(
    runner: Runner,
    plan: Plan,
    key: Key,
    stretches: list[Stretch],
    tally: Tally,
    progress: bool | None,
) -> Generator[list[Chunk], None, None]:
    """Run the stretches, a few trials of each first, and stop if those all raise."""
    each = 0 if tally.has_worked() else math.ceil(_PILOT / max(len(stretches), 1))
    pilot = [(condition, numbers[:each]) for condition, numbers in stretches if each]
    rest = [(condition, numbers[each:]) for condition, numbers in stretches if numbers[each:]]
    awaited = {(condition, number) for condition, numbers in pilot for number in numbers}
    errors: dict[tuple[int, int], str] = {}
    with closing(runner.run(key, pilot + rest, progress)) as arrivals:
        for chunks in arrivals:
            yield chunks
            failed = (((b.condition, n), text) for b in chunks for n, text in b.errors.items())
            errors.update((place, text) for place, text in failed if place in awaited)
            if awaited and len(errors) == len(awaited):
                (condition, number), text = min(errors.items())
                identity = list(plan.conditions)[condition]
                message = (
                    f"The study stopped, since its first {len(errors):,} trials all raised. Trial "
                    f"{number} of {describe(plan.conditions[identity])} gave {text:.200}"
                )
                raise NoSuccess(message, key, identity, number)
