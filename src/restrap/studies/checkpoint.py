"""The SQLite file that holds a study's finished trials. See docs/checkpoint-format.md."""

import contextlib
import hashlib
import json
import os
import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from restrap.kernels.stream import Key
from restrap.studies.trials import Block

VERSION = 1
_APPLICATION = b"rstp"
_SCHEMA = [
    "CREATE TABLE study (key_low INTEGER, key_high INTEGER, checksum BLOB)",
    "CREATE TABLE blocks (condition TEXT, first_trial INTEGER, n_trials INTEGER, names TEXT, "
    "outcomes BLOB, errors TEXT, checksum BLOB)",
]


def _checksum(*fields: Any) -> bytes:
    parts = (field if isinstance(field, bytes) else str(field).encode() for field in fields)
    return hashlib.sha256(b"".join(struct.pack("<Q", len(part)) + part for part in parts)).digest()


class Checkpoint:
    """An open file, locked against other runs. Only `begin` and `save` write to it."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {type(path).__name__}.")
        self.path = Path(path)
        self._check_header()
        with self._explained():
            self.database = sqlite3.connect(self.path.absolute(), timeout=1, isolation_level=None)

    def close(self) -> None:
        self.database.close()

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"checkpoint '{self.path}' {reason}. It was left as it is: choose another path, or "
            "delete it to start again."
        )

    def _check_header(self) -> None:
        """Look before SQLite does, since it may repair the journal of a file that it opens."""
        if not self.path.parent.is_dir():
            raise ValueError(f"checkpoint '{self.path}' is in a folder that does not exist.")
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise ValueError(f"checkpoint '{self.path}' must be a regular file.")
        with self.path.open("rb") as file:
            header = file.read(100)
        if not header:
            return
        if not header.startswith(b"SQLite format 3\0") or header[68:72] != _APPLICATION:
            raise self.refusal("is not a restrap checkpoint")
        version = int.from_bytes(header[60:64])
        if version != VERSION:
            raise self.refusal(f"has format version {version}, and this restrap reads {VERSION}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes
            raise self.refusal("is damaged (its tables cannot be read)") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ValueError(f"checkpoint '{self.path}' is in use by another run.") from error
            disk = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
            if code in (*disk, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise OSError(
                    f"checkpoint '{self.path}' could not be written ({error}). What it holds is "
                    "safe: once there is room and permission, the same call resumes."
                ) from error
            raise self.refusal(f"is damaged ({error})") from error

    def begin(self, key: Key) -> Key:
        """Lock and check the file, and return its key. A new file is given `key`."""
        execute = self.database.execute
        with self._explained(), self.database:
            execute("PRAGMA locking_mode = EXCLUSIVE")
            execute("BEGIN EXCLUSIVE")
            schema = [sql for (sql,) in execute("SELECT sql FROM sqlite_master")]
            if not schema and execute("PRAGMA application_id").fetchone() == (0,):
                execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}")
                execute(f"PRAGMA user_version = {VERSION}")
                for statement in _SCHEMA:
                    execute(statement)
                execute("INSERT INTO study VALUES (?, ?, ?)", (*key, _checksum(*key)))
            elif schema != _SCHEMA:  # so no stored trigger or view ever runs
                raise self.refusal("is damaged (its tables are not those of a checkpoint)")
            if execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise self.refusal("is damaged (it fails SQLite's own check)")
            rows = execute("SELECT * FROM study").fetchall()
            if len(rows) != 1 or rows[0][2] != _checksum(*rows[0][:2]):
                raise self.refusal("is damaged (its key fails its checksum)")
        self.key = Key(*rows[0][:2])
        return self.key

    def blocks(self, identities: list[str]) -> Iterator[Block]:
        """Check every stored block, and yield those of these conditions, each in order."""
        positions = {identity: position for position, identity in enumerate(identities)}
        reached: dict[str, int] = {}
        execute = self.database.execute
        with self._explained():
            order = execute("SELECT rowid FROM blocks ORDER BY first_trial").fetchall()
            for rowid in order:
                row = execute("SELECT * FROM blocks WHERE rowid = ?", rowid).fetchone()
                if row is None or row[-1] != _checksum(*self.key, *row[:-1]):
                    raise self.refusal("is damaged (a block of trials fails its checksum)")
                identity, first, count, names, outcomes, errors, _ = row
                try:
                    if first < reached.get(identity, 0):
                        raise ValueError("a trial is stored twice")
                    reached[identity] = first + count
                    names = json.loads(names)
                    values = np.frombuffer(outcomes, "<f8").reshape(count, len(names))
                    errors = dict(json.loads(errors))
                except (TypeError, ValueError) as error:
                    raise self.refusal(f"is damaged ({error})") from error
                if identity in positions:
                    yield Block(positions[identity], first, names, values, errors)
        if reached and not reached.keys() & positions.keys():
            raise self.refusal("is from another study: none of its trials is of these conditions")

    def save(self, blocks: list[Block], identities: list[str]) -> None:
        """Add blocks in one transaction."""
        with self._explained(), self.database:
            self.database.execute("BEGIN")
            for block in blocks:
                row = (
                    identities[block.condition],
                    block.first,
                    len(block.values),
                    json.dumps(block.names),
                    block.values.astype("<f8").tobytes(),
                    json.dumps(list(block.errors.items())),
                )
                self.database.execute(
                    "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (*row, _checksum(*self.key, *row)),
                )
