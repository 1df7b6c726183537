"""Opening the store's file, and the SQLite errors that say what is wrong with it."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from turnfold_core.protocol import UserError
from turnfold_core.store.migrations import MIGRATIONS

CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
UNAVAILABLE = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)
PATIENCE_SECONDS = 2.0  # for another process to let go of the store
LOG_BYTES = 4 << 20  # past this, the write-ahead log is emptied into the file

# A process can carry on without these, and they are most of the file.
_BULKY_TABLES = ("calls", "originals")


def code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def inode_of(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return 0


def connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = lambda data: data.decode(errors="replace")
    # NORMAL loses no commit when a process is killed, and spares each request an fsync.
    for pragma in ("foreign_keys = ON", "synchronous = NORMAL", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
    return connection


def in_memory() -> sqlite3.Connection:
    return _migrated(connect(":memory:"))


def for_reading(path: Path) -> sqlite3.Connection:
    try:
        connection = connect(f"{path.as_uri()}?mode=ro")
    except sqlite3.OperationalError:
        # With no writer running, a reader would have to create the write-ahead log's index.
        connection = connect(f"{path.as_uri()}?immutable=1")
    return connection if _version(connection) else in_memory()


def for_writing(path: Path) -> sqlite3.Connection:
    """Call it under `lock`, on a file that exists."""
    connection = connect(path.as_uri())
    _version(connection)  # a newer format must not be touched at all
    connection.execute("PRAGMA journal_mode = WAL")
    return _migrated(connection)


def lock(path: Path) -> FileLock:
    """Held while the file is created, migrated or set aside."""
    return FileLock(path.with_suffix(".lock"), timeout=10, mode=0o600)


def set_aside(path: Path, inode: int) -> Path | None:
    """Where the file is now; none if another sidecar has moved it already."""
    aside = path.with_name(f"{path.name}.corrupt-{time.time_ns()}")
    with lock(path):
        if inode_of(path) != inode:
            return None
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def working_copy(source: sqlite3.Connection) -> sqlite3.Connection:
    """Copies into memory what a process needs to carry on, and brings it to today's format."""
    copy = _migrated(connect(":memory:"), _version(source))
    source.execute("BEGIN")
    tables = source.execute(
        "SELECT name FROM sqlite_schema WHERE type = 'table'"
        " AND name NOT LIKE 'words%' AND name NOT LIKE 'sqlite%' ORDER BY name != 'sessions'"
    ).fetchall()
    for table in (name for (name,) in tables if name not in _BULKY_TABLES):
        rows = source.execute(f"SELECT * FROM {table}")
        columns = [column[0] for column in rows.description]
        if set(columns) - {row[1] for row in copy.execute(f"PRAGMA table_info({table})")}:
            continue  # a migration has reshaped it
        slots = ", ".join("?" * len(columns))
        copy.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({slots})", rows)
    source.close()
    return _migrated(copy)


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise UserError("a newer turnfold wrote it")
    return version


def _migrated(connection: sqlite3.Connection, to: int | None = None) -> sqlite3.Connection:
    applied = _version(connection)
    for version, migration in enumerate(list(MIGRATIONS.values())[applied:to], applied + 1):
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {migration.script}")
            for convert in migration.conversions:
                convert(connection)
            connection.execute(f"PRAGMA user_version = {version}")
    return connection
