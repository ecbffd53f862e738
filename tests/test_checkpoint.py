"""Checkpoints: resuming after every kind of stop, and refusing files that do not fit."""

import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from restrap.inputs.keys import key
from restrap.studies import checkpoint, study

pytestmark = pytest.mark.filterwarnings("ignore:.*trials raised:RuntimeWarning")

GRID = {"scale": [1, 2.5], "tag": ["é"]}


def trial(rng, scale, tag):
    """Uses only PCG64's raw output, which NumPy keeps the same in every version."""
    digit = rng.bit_generator.random_raw() % 1000
    if digit % 10 == 0:
        raise ValueError("a round number")
    return {"x": scale * digit, "odd": digit % 2}


class Counted:
    def __init__(self, stop=None):
        self.calls = 0
        self.stop = stop

    def __call__(self, rng, **condition):
        self.calls += 1
        if self.calls == self.stop:
            raise KeyboardInterrupt
        return trial(rng, **condition)


def assert_same(result, unbroken):
    assert result.key == unbroken.key
    assert result.to_frame().equals(unbroken.to_frame())
    assert result.summary({"x": 0}).to_frame().equals(unbroken.summary({"x": 0}).to_frame())


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def stored(path):
    return sql(path, "SELECT total(n_trials) FROM blocks")[0][0]


def assert_refused(path, reason, function=trial, conditions=GRID, **options):
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{reason}"):
        study(function, conditions, 500, checkpoint=path, **options)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study #1?.sqlite"


@pytest.fixture
def finished(path):
    study(trial, GRID, 400, rng=1, checkpoint=path)
    return path


def test_a_finished_study_is_read_back_and_not_written(finished):
    before = finished.read_bytes()
    counted = Counted()
    assert_same(study(counted, GRID, 400, checkpoint=finished), study(trial, GRID, 400, rng=1))
    assert counted.calls <= 44
    assert finished.read_bytes() == before
    assert list(finished.parent.iterdir()) == [finished]


def test_more_and_fewer_conditions_and_trials(finished):
    wider = {"scale": [7, 2.5], "tag": ["é"]}
    for grid, n_trials, total in (wider, 450, 1300), (GRID, 33, 1300), (GRID, 500, 1450):
        result = study(trial, grid, n_trials, checkpoint=finished)
        assert_same(result, study(trial, grid, n_trials, rng=1))
        assert stored(finished) == total


def test_a_file_made_without_keeping_holds_every_trial(path):
    first = study(trial, GRID, 100, checkpoint=path, keep=False)
    assert_same(study(trial, GRID, 100, checkpoint=path), study(trial, GRID, 100, rng=first.key))


def test_an_empty_file_is_a_new_checkpoint(path):
    path.touch()
    study(trial, GRID, 10, checkpoint=path)
    assert stored(path) == 20


def test_missing_blocks_are_run_again(finished):
    sql(finished, "DELETE FROM blocks WHERE rowid % 2")
    assert_same(study(trial, GRID, 400, checkpoint=finished), study(trial, GRID, 400, rng=1))
    assert stored(finished) == 800


def test_resume_after_ctrl_c(path):
    with pytest.raises(KeyboardInterrupt):
        study(Counted(stop=25_000), GRID, 13_000, checkpoint=path, workers=1)
    assert 15_000 <= stored(path) < 25_000
    result = study(trial, GRID, 13_000, checkpoint=path, workers=2)
    assert_same(result, study(trial, GRID, 13_000, rng=result.key, workers=1))


def test_trials_are_saved_while_an_earlier_one_hangs(path, monkeypatch):
    release, first = threading.Event(), threading.Lock()
    save, saved = checkpoint.Checkpoint.save, []

    def watched(self, blocks, identities):
        save(self, blocks, identities)
        saved.extend(number for block in blocks for number in block.numbers)
        if len(saved) >= 99:
            release.set()

    def hanging(rng):
        return {"released": not first.acquire(blocking=False) or release.wait(30)}

    monkeypatch.setattr(checkpoint.Checkpoint, "save", watched)
    assert study(hanging, {}, 100, checkpoint=path, workers=2).outcomes["released"].all()


def child(path, setup):
    script = f"""
import os, resource, signal, sys, time
sys.path.insert(0, {str(Path(__file__).parent)!r})
from test_checkpoint import GRID, study, trial
{setup}
study(trial, GRID, 5000, rng=1, checkpoint={str(path)!r}, workers=1)
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_kill_9_loses_little_when_trials_turn_slow(path):
    setup = """
quick, calls = trial, []
def trial(rng, **condition):
    calls.append(1)
    if len(calls) > 1000:
        time.sleep(0.1)
    if len(calls) == 1012:
        os.kill(os.getpid(), signal.SIGKILL)
    return quick(rng, **condition)
"""
    assert child(path, setup).returncode == -signal.SIGKILL
    assert 1007 <= stored(path) <= 1011
    result = study(trial, GRID, 5000, checkpoint=path, workers=1)
    assert_same(result, study(trial, GRID, 5000, rng=1, workers=1))


@pytest.mark.parametrize(
    ("size", "action"),
    [(5000, "SIG_IGN"), (90_000, "SIG_IGN"), (5000, "SIG_DFL"), (90_000, "SIG_DFL")],
)
def test_resume_after_a_write_that_fails_or_kills(path, size, action):
    """A limit on the size of files is a full disk, or with SIG_DFL a death in mid-commit."""
    setup = f"""
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
"""
    done = child(path, setup)
    if action == "SIG_IGN":
        assert f"OSError: checkpoint '{path}' could not be written" in done.stderr
    else:
        assert done.returncode == -signal.SIGXFSZ
    result = study(trial, GRID, 5000, rng=1, checkpoint=path, workers=1)
    assert_same(result, study(trial, GRID, 5000, rng=1, workers=1))


def test_another_study_is_refused(finished):
    assert_refused(finished, "another rng", rng=2)
    assert_refused(finished, "another study", conditions={"scale": [9], "tag": ["é"]})


@pytest.mark.parametrize(
    "changed",
    [
        lambda rng, scale, tag: trial(rng, scale * (1 + 1e-9), tag),
        lambda rng, scale, tag: trial(rng, min(scale, 2), tag),
        lambda rng, scale, tag: trial(rng, scale, tag) | {"new": 1},
        lambda rng, scale, tag: {"x": trial(rng, scale, tag)["x"]},
        lambda rng, scale, tag: 1 / 0,
    ],
)
def test_a_changed_trial_is_refused(finished, changed):
    assert_refused(finished, "trial has changed", changed)


def test_a_trial_that_no_longer_fails_is_refused(finished):
    def mended(rng, scale, tag):
        digit = rng.bit_generator.random_raw() % 1000
        return {"x": scale * digit, "odd": digit % 2}

    assert_refused(finished, "gave ValueError and now", mended)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("PRAGMA user_version = 2", "format version 2"),
        ("PRAGMA application_id = 5", "not a restrap checkpoint"),
        ("UPDATE study SET key_low = 2", "damaged"),
        ("DELETE FROM study", "damaged"),
        ("UPDATE blocks SET outcomes = zeroblob(length(outcomes))", "damaged"),
        ("UPDATE blocks SET first_trial = first_trial + 1", "damaged"),
        ("INSERT INTO blocks SELECT * FROM blocks", "damaged"),
        ("DROP TABLE blocks", "damaged"),
        ("CREATE TRIGGER t AFTER INSERT ON blocks BEGIN DELETE FROM study; END", "damaged"),
    ],
)
def test_an_edited_file_is_refused(finished, statement, reason):
    sql(finished, statement)
    assert_refused(finished, reason)


@pytest.mark.parametrize("size", [10, 100, 4096, -4096, -100])
def test_a_truncated_file_is_refused(finished, size):
    finished.write_bytes(finished.read_bytes()[:size])
    assert_refused(finished, "(damaged|not a restrap checkpoint)")


def test_a_flipped_byte_is_refused_or_harmless(path):
    unbroken = study(trial, GRID, 20, rng=1, checkpoint=path, workers=1)
    sound = path.read_bytes()
    refused = 0
    for position in [position for position, byte in enumerate(sound) if byte][::7]:
        damaged = bytearray(sound)
        damaged[position] ^= 0x91
        path.write_bytes(damaged)
        try:
            result = study(trial, GRID, 20, checkpoint=path, workers=1)
        except ValueError as error:
            assert str(path) in str(error)
            assert path.read_bytes() == damaged
            refused += 1
        else:
            assert_same(result, unbroken)
    assert refused > 50


def test_other_files_are_refused(path):
    sql(path, "CREATE TABLE notes (text)")
    assert_refused(path, "not a restrap checkpoint")
    path.write_text("n,mean\n1,2\n")
    assert_refused(path, "not a restrap checkpoint")
    for wrong in path.parent, path.parent / "absent" / "file":
        with pytest.raises(ValueError, match="checkpoint"):
            study(trial, GRID, 1, checkpoint=wrong)


def test_a_file_in_use_is_refused(finished):
    with closing(checkpoint.Checkpoint(finished)) as other:
        other.begin(key(1))
        assert_refused(finished, "in use")


def test_version_1_file(path):
    """The file is `study(trial, GRID, 30, rng=2024)`. It must stay readable, so never remake it."""
    shutil.copy(Path(__file__).parent / "data" / "study-v1.sqlite", path)
    counted = Counted()
    assert_same(study(counted, GRID, 30, checkpoint=path), study(trial, GRID, 30, rng=2024))
    assert counted.calls <= 4
    assert_same(study(trial, GRID, 40, checkpoint=path), study(trial, GRID, 40, rng=2024))
