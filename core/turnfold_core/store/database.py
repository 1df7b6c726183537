"""The SQLite connection: how it keeps off the event loop, and what happens when it fails.

A write is made at once if the store is free. Otherwise it joins a queue, which is tried again
until it is empty, so a busy store neither stalls the loop nor loses anything. Reads never wait for
a writer. Long work runs in a worker thread, with a connection of its own.

A corrupt file is set aside, never deleted. A newer format is left untouched. When the disk
refuses a write, work goes on in memory with a copy of what can still be read.
"""

import asyncio
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from xxhash import xxh3_64_hexdigest

from turnfold_core.protocol import UserError
from turnfold_core.runtime.log import log
from turnfold_core.store import connections
from turnfold_core.store.connections import BUSY, CORRUPT, UNAVAILABLE, code_of, inode_of

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

_LOOP_PATIENCE_MS = 3  # outlasts another sidecar's usual write
_RETRY_SECONDS = 0.02
_BRIEF_SECONDS = 0.2


class StoreBusy(UserError):
    def __init__(self) -> None:
        super().__init__("another process is holding turnfold's store; try again")


class _Worker(threading.local):
    """What a worker thread has while it runs a job."""

    is_at_work = False
    connection: sqlite3.Connection | None = None  # none for a store in memory


class Database:
    """Without `on_loop`, as in a command that serves no requests, a write simply blocks."""

    def __init__(
        self,
        path: Path | None,
        project: str,
        warn: Callable[[str], None],
        *,
        read_only: bool,
        on_loop: bool = False,
    ) -> None:
        self.project = storable(project)
        self.path = path  # none once in memory
        self.problem: str | None = None
        self.generation = 0  # counts connections, since row ids mean nothing across them
        self.after_write: Callable[[], None] = lambda: None
        self.after_delay: Callable[[], None] = lambda: None  # the queue has been written
        self._warn = warn
        self.is_read_only = read_only
        self._inode = 0
        self._worker = _Worker()
        self._shared = threading.RLock()  # workers use the one connection of a store in memory
        self._queue: deque[Work[object]] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._busy_since: float | None = None
        self._on_loop = on_loop
        self._written_to: set[str] = set()  # sessions, by key
        self._open(may_set_aside=True)

    def session_key(self, session_id: str) -> str:
        return xxh3_64_hexdigest(f"{self.project}\0{session_id}".encode(errors="surrogatepass"))

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self.run(lambda connection: connection.execute(sql, values).fetchall())

    def write(self, session_id: str, work: Callable[[sqlite3.Connection, str], object]) -> None:
        """A `change` on a session's behalf, which counts as its use. `work` is given its key.

        Once a session has been forgotten, here or by another process, what was under way for it is
        not written. That lasts until `admit`.
        """
        key, now = self.session_key(session_id), time.time()

        def on_behalf(connection: sqlite3.Connection) -> None:
            sql = "UPDATE sessions SET used_at = ? WHERE key = ?"
            if not connection.execute(sql, (now, key)).rowcount:
                if key in self._written_to:
                    return
                sql = "INSERT INTO sessions (key, project, id, used_at) VALUES (?, ?, ?, ?)"
                connection.execute(sql, (key, self.project, storable(session_id), now))
            work(connection, key)
            self._written_to.add(key)

        self.change(on_behalf)

    def admit(self, session_id: str) -> None:
        """Says that a host has sent a session's history afresh, so that it may be stored again."""
        self._written_to.discard(self.session_key(session_id))

    def change(self, work: Work[object]) -> None:
        """One transaction: now if the store is free, and else as soon as it is."""
        if self._worker.is_at_work or not self._on_loop or self._is_in_transaction():
            self.transact(work)
            return
        if not self._queue:
            with suppress(StoreBusy):
                self.transact(work)
                return
        self._queue.append(work)
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())

    async def commit(self, work: Callable[[], T], *, off_loop: bool = False) -> T:
        """Makes the store calls in `work` as one transaction, which is on disk on return.

        Raises `StoreBusy` once the store has been held for too long. `work` may run twice.
        """
        atomically = partial(self.transact, lambda _: work())
        while True:
            try:
                result = await self.off_loop(atomically) if off_loop else atomically()
            except StoreBusy:
                if not self._patience():
                    raise
            else:
                self.after_write()
                return result
            await asyncio.sleep(_RETRY_SECONDS)

    async def off_loop(self, work: Callable[[], T]) -> T:
        """Runs `work` in a worker thread, where it may use the store."""
        self.follow_file()
        path, generation = self.path, self.generation
        try:
            return await asyncio.to_thread(self._as_worker, path, work)
        except sqlite3.DatabaseError as error:
            if not path or code_of(error) not in (*CORRUPT, *UNAVAILABLE):
                raise
            if generation == self.generation:
                self._recover(error, may_set_aside=True)
            return await self.off_loop(work)

    async def flushed(self, seconds: float | None = None) -> None:
        """Waits for the queue, by default however long that takes."""
        if self._queue and self._draining:
            await asyncio.wait([self._draining], timeout=seconds)

    async def settled(self) -> None:
        """Waits briefly for the queue, so that reads see it, unless the store's holder is stuck."""
        if seconds := min(self._patience(), _BRIEF_SECONDS):
            await self.flushed(seconds)

    def transact(self, work: Work[T]) -> T:
        """Raises `StoreBusy` unless the transaction can be made now."""

        def atomically(connection: sqlite3.Connection) -> T:
            if connection.in_transaction:
                return work(connection)
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                self._busy_since = None
                return work(connection)

        if self._worker.is_at_work or self._is_in_transaction():
            return self.run(atomically)
        self.follow_file()
        result = self.run(atomically)
        self.after_write()
        return result

    def run(self, work: Work[T]) -> T:
        # Only the outermost call on the loop can recover, since that starts `work` again.
        may_recover = not self._worker.is_at_work and not self._is_in_transaction()
        began = time.monotonic()
        try:
            if self._worker.connection:
                return work(self._worker.connection)
            with self._shared:
                return work(self._connection)
        except sqlite3.DatabaseError as error:
            if code_of(error) in BUSY:
                self._busy_since = self._busy_since or began
                raise StoreBusy from error
            if not self.path or not may_recover or code_of(error) not in (*CORRUPT, *UNAVAILABLE):
                raise
            self._recover(error, may_set_aside=True)
            return self.run(work)

    def vacuum(self) -> None:
        """Rewrites the file, which gives space back and leaves no scrap of a deleted row."""
        self.rows("VACUUM")
        if self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreBusy

    def close(self) -> None:
        if self._draining:
            self._draining.cancel()
        with self._shared:
            self._connection.close()

    def _is_in_transaction(self) -> bool:
        with self._shared:
            return self._connection.in_transaction

    def _patience(self) -> float:
        """It is spent only once on each holder, so a stuck one does not slow every request."""
        waited = time.monotonic() - self._busy_since if self._busy_since else 0
        return max(0, connections.PATIENCE_SECONDS - waited)

    async def _drain(self) -> None:
        while self._queue:
            try:
                self.transact(self._queue[0])
            except StoreBusy:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            except Exception:
                log.exception("A write to the store failed")
            self._queue.popleft()
            await asyncio.sleep(0)
        self.after_delay()

    def _as_worker(self, path: Path | None, work: Callable[[], T]) -> T:
        self._worker.is_at_work = True
        try:
            if not path:
                return work()
            with closing(connections.connect(f"{path.as_uri()}?mode=rw")) as own:
                self._worker.connection = own
                return work()
        finally:
            self._worker.is_at_work, self._worker.connection = False, None

    def follow_file(self) -> None:
        """What is written to a file that was set aside or deleted would be lost."""
        if self.path and not self.is_read_only and inode_of(self.path) != self._inode:
            self._open(may_set_aside=True)

    def _open(self, *, may_set_aside: bool) -> None:
        self.generation += 1
        self._written_to.clear()
        try:
            if not self.path or (self.is_read_only and not self.path.exists()):
                self._connection = connections.in_memory()
            elif self.is_read_only:
                self._connection = connections.for_reading(self.path)
            else:
                self._connection = self._writer(self.path)
        except (sqlite3.DatabaseError, OSError, UserError) as error:
            self._recover(error, may_set_aside=may_set_aside)

    def _writer(self, path: Path) -> sqlite3.Connection:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with connections.lock(path):
            if not path.exists():
                path.touch(mode=0o600)
            self._inode = inode_of(path)
            connection = connections.for_writing(path)
        if self._on_loop:
            connection.execute(f"PRAGMA busy_timeout = {_LOOP_PATIENCE_MS}")
            connection.execute("PRAGMA wal_autocheckpoint = 0")  # it syncs, so `upkeep` does it
        return connection

    def _recover(self, error: Exception, *, may_set_aside: bool) -> None:
        assert self.path
        path = self.path
        if self.is_read_only:
            raise UserError(f"{path} cannot be read: {error}") from error
        if code_of(error) in CORRUPT and may_set_aside:
            with suppress(OSError):
                if aside := connections.set_aside(path, self._inode):
                    self._warn(
                        f"The store was corrupt. It is kept as {aside}, and a new one has begun."
                    )
            return self._open(may_set_aside=False)
        self.path = None
        self.problem = f"{path} cannot be used ({error}), so nothing new is kept past this process"
        self._warn(self.problem)
        self._open(may_set_aside=False)
        with suppress(sqlite3.DatabaseError, UserError):
            self._connection = connections.working_copy(connections.for_reading(path))
        return None


def storable(text: str) -> str:
    """SQLite takes no lone surrogates."""
    return text.encode(errors="backslashreplace").decode()
