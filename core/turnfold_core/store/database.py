"""The SQLite connection, and what happens when it fails.

A corrupt file is set aside, never deleted. A newer format is left untouched. When the disk
refuses a write, work goes on in memory with a copy of what can still be read.
"""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from xxhash import xxh3_64_hexdigest

from turnfold_core.protocol import UserError
from turnfold_core.store.migrations import MIGRATIONS

T = TypeVar("T")

_BUSY_MS = 2000
_STILL_BUSY_MS = 10  # once a wait has failed, so that a stuck process does not slow every request
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
_UNAVAILABLE = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)
_WORKING_TABLES = (
    "sessions",
    "marks",
    "pauses",
    "usage",
    "forms",
    "views",
    "checkpoints",
    "retired_checkpoints",
    "traces",
)


class StoreBusy(UserError):
    def __init__(self) -> None:
        super().__init__("another process is holding turnfold's store; try again")


class Database:
    def __init__(
        self, path: Path | None, project: str, warn: Callable[[str], None], *, read_only: bool
    ) -> None:
        self.project = storable(project)
        self.path = path  # none once in memory
        self.problem: str | None = None
        self.generation = 0  # counts connections, since row ids mean nothing across them
        self._warn = warn
        self._read_only = read_only
        self._inode = 0
        self._was_busy = False
        self._open(may_set_aside=True)

    def session_key(self, session_id: str) -> str:
        return xxh3_64_hexdigest(f"{self.project}\0{session_id}".encode(errors="surrogatepass"))

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self.run(lambda connection: connection.execute(sql, values).fetchall())

    def write(self, session_id: str, work: Callable[[sqlite3.Connection, str], T]) -> T:
        """One transaction on a session's behalf. `work` is given the session's key."""
        key = self.session_key(session_id)

        def on_behalf(connection: sqlite3.Connection) -> T:
            connection.execute(
                "INSERT INTO sessions (key, project, id, used_at) VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET used_at = excluded.used_at",
                (key, self.project, storable(session_id), time.time()),
            )
            return work(connection, key)

        return self.transact(on_behalf)

    def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def atomically(connection: sqlite3.Connection) -> T:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if self._was_busy:
                    self._set_busy(False)
                return work(connection)

        # What is written to a file that was set aside or deleted would be lost.
        if self.path and not self._read_only and _inode(self.path) != self._inode:
            self._open(may_set_aside=True)
        return self.run(atomically)

    def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return work(self._connection)
        except sqlite3.DatabaseError as error:
            if _code(error) in _BUSY:
                self._set_busy(True)
                raise StoreBusy from error
            if not self.path or _code(error) not in (*_CORRUPT, *_UNAVAILABLE):
                raise
            self._recover(error, may_set_aside=True)
            return self.run(work)

    def close(self) -> None:
        self._connection.close()

    def _set_busy(self, is_busy: bool) -> None:
        self._was_busy = is_busy
        self._connection.execute(f"PRAGMA busy_timeout = {_STILL_BUSY_MS if is_busy else _BUSY_MS}")

    def _open(self, *, may_set_aside: bool) -> None:
        self.generation += 1
        try:
            if not self.path or (self._read_only and not self.path.exists()):
                self._connection = _migrated(_connect(":memory:"))
            elif self._read_only:
                self._connection = _reader(self.path)
            else:
                self._connection = self._writer(self.path)
        except (sqlite3.DatabaseError, OSError, UserError) as error:
            self._recover(error, may_set_aside=may_set_aside)

    def _writer(self, path: Path) -> sqlite3.Connection:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _lock(path):
            if not path.exists():
                path.touch(mode=0o600)
            self._inode = _inode(path)
            connection = _connect(path.as_uri())
            _version(connection)
            connection.execute("PRAGMA journal_mode = WAL")
            return _migrated(connection)

    def _recover(self, error: Exception, *, may_set_aside: bool) -> None:
        assert self.path
        path = self.path
        if self._read_only:
            raise UserError(f"{path} cannot be read: {error}") from error
        if _code(error) in _CORRUPT and may_set_aside:
            with suppress(OSError):
                self._set_aside(path)
            return self._open(may_set_aside=False)
        self.path = None
        self.problem = f"{path} cannot be used ({error}), so nothing new is kept past this process"
        self._warn(self.problem)
        self._open(may_set_aside=False)
        with suppress(sqlite3.DatabaseError, UserError):
            _copy_working_tables(_reader(path), self._connection)
        return None

    def _set_aside(self, path: Path) -> None:
        aside = path.with_name(f"{path.name}.corrupt-{time.time_ns()}")
        with _lock(path):
            if _inode(path) != self._inode:
                return  # another sidecar has done it
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        self._warn(f"The store was corrupt. It is kept as {aside}, and a new one has begun.")


def storable(text: str) -> str:
    """SQLite takes no lone surrogates."""
    return text.encode(errors="backslashreplace").decode()


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return 0


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=10, mode=0o600)


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_MS / 1000, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    # NORMAL loses no commit when a process is killed, and spares each request an fsync.
    for pragma in ("foreign_keys = ON", "synchronous = NORMAL", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


def _reader(path: Path) -> sqlite3.Connection:
    try:
        connection = _connect(f"{path.as_uri()}?mode=ro")
    except sqlite3.OperationalError:
        # With no writer running, a reader would have to create the write-ahead log's index.
        connection = _connect(f"{path.as_uri()}?immutable=1")
    return connection if _version(connection) else _migrated(_connect(":memory:"))


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise UserError("a newer turnfold wrote it")
    return version


def _migrated(connection: sqlite3.Connection) -> sqlite3.Connection:
    applied = _version(connection)
    for version, script in enumerate(list(MIGRATIONS.values())[applied:], applied + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT")
    return connection


def _copy_working_tables(source: sqlite3.Connection, copy: sqlite3.Connection) -> None:
    source.execute("BEGIN")
    for table in _WORKING_TABLES:
        rows = source.execute(f"SELECT * FROM {table}")
        slots = ", ".join("?" * len(rows.description))
        copy.executemany(f"INSERT INTO {table} VALUES ({slots})", rows)
    source.close()
