"""Taking up a checkpoint: its trials count only if `trial` still gives what they hold."""

import math
from collections import Counter, defaultdict
from contextlib import closing
from time import perf_counter
from typing import Any

from restrap.studies.checkpoint import Checkpoint
from restrap.studies.conditions import describe
from restrap.studies.tally import Tally
from restrap.studies.trials import Block, Design, Stretch, run_trials

# One trial that returns 0 or 1 says little, so quick trials are compared in further rounds.
_ROUNDS = slice(1, 4), slice(4, 16), slice(16, 64)
_SECONDS = 0.25  # after which no further round begins
_SHARE = 20  # beyond its first trial, at most one in this many of a condition's is run again
_ROUNDING = 1e-12  # another machine's maths library may differ in the last bits

Witnesses = dict[tuple[int, int], dict[str, float] | str]


def _finding(block: Block, number: int) -> dict[str, float] | str:
    """What a trial gave: its values, or its error's class, as messages may hold addresses."""
    if number in block.errors:
        return block.errors[number].partition(":")[0]
    row = zip(block.names, block.values[number - block.first].tolist(), strict=True)
    return {name: value for name, value in row if not math.isnan(value)}


def _agree(then: dict[str, float] | str, now: dict[str, float] | str) -> bool:
    if isinstance(then, str) or isinstance(now, str):
        return then == now
    return then.keys() == now.keys() and all(
        math.isclose(then[name], now[name], rel_tol=_ROUNDING) for name in then
    )


def resume(
    file: Checkpoint, design: Design, tally: Tally, workers: Any, progress: bool | None
) -> list[Stretch]:
    """Add the stored trials that this call asks for to the tally, and return which they are."""
    n_trials = tally.shape[1]
    done = []
    stored: Counter[int] = Counter()
    samples: dict[int, Witnesses] = defaultdict(dict)
    kinds: dict[tuple[int, bool], Witnesses] = {}  # each condition's first success and failure
    for block in file.blocks(design.identities):
        condition = block.condition
        stored[condition] += len(block.numbers)
        for number in block.numbers[: _ROUNDS[-1].stop - len(samples[condition])]:
            samples[condition][condition, number] = _finding(block, number)
        success = next((number for number in block.numbers if number not in block.errors), None)
        for failed, first in (False, success), (True, min(block.errors, default=None)):
            if first is not None and (condition, failed) not in kinds:
                kinds[condition, failed] = {(condition, first): _finding(block, first)}
        if block.first < n_trials:
            wanted = block.before(n_trials)
            tally.add(wanted)
            done.append((condition, wanted.numbers))

    began = perf_counter()
    witnesses = {place: then for kind in kinds.values() for place, then in kind.items()}
    _compare(file, design, witnesses, workers, progress)
    for further in _ROUNDS:
        if perf_counter() - began > _SECONDS:
            break
        witnesses = {
            place: then
            for condition, sample in samples.items()
            for place, then in list(sample.items())[: stored[condition] // _SHARE][further]
        }
        _compare(file, design, witnesses, workers, progress)
    return done


def _compare(
    file: Checkpoint, design: Design, witnesses: Witnesses, workers: Any, progress: bool | None
) -> None:
    stretches = [(condition, range(number, number + 1)) for condition, number in witnesses]
    automatic = False if progress is False else None  # a forced bar is for the study itself
    with closing(run_trials(design, stretches, workers, automatic)) as arrivals:
        for block in (block for blocks in arrivals for block in blocks):
            then, now = witnesses[block.condition, block.first], _finding(block, block.first)
            if not _agree(then, now):
                raise file.refusal(
                    "is from another study, or trial has changed or does not take all its "
                    f"randomness from rng: trial {block.first} of "
                    f"{describe(design.conditions[block.condition])} gave {then} and now "
                    f"gives {block.errors.get(block.first, now)}"
                )
