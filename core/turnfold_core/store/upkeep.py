"""Work on the store that no request waits for. It all runs in a worker thread, in short steps."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from turnfold_core.runtime.background import Background
from turnfold_core.runtime.log import log
from turnfold_core.store.connections import LOG_BYTES
from turnfold_core.store.database import Database, StoreBusy
from turnfold_core.store.expiry import Expiry
from turnfold_core.store.originals import Originals

_AFTER_WRITE_SECONDS = 0.5
_BETWEEN_STEPS_SECONDS = 0.03  # lets a writer that is waiting for the store have its turn
_DAY_SECONDS = 86400
_WHEN_BUSY_SECONDS = 60


class Upkeep:
    def __init__(
        self, database: Database, originals: Originals, expiry: Expiry, background: Background
    ) -> None:
        self._database = database
        self._originals = originals
        self._expiry = expiry
        self._background = background
        self._is_due = False

    def after_write(self) -> None:
        if not self._is_due and self._database.path:
            self._is_due = True
            self._background.start(self._tidy_soon())

    async def index(self) -> None:
        while self._originals.is_index_behind():
            await self._database.off_loop(self._originals.index_some)
            if self._originals.is_index_behind():
                await asyncio.sleep(_BETWEEN_STEPS_SECONDS)

    async def expire(self) -> None:
        steps: Iterator[bool] = self._expiry.steps()
        while await self._database.off_loop(partial(next, steps, False)):
            await asyncio.sleep(_BETWEEN_STEPS_SECONDS)

    async def expire_daily(self) -> None:
        while True:
            try:
                await self.expire()
            except StoreBusy:
                await asyncio.sleep(_WHEN_BUSY_SECONDS)
                continue
            except sqlite3.DatabaseError as error:
                log.warning("Old sessions could not be cleared from the store: %s", error)
            await asyncio.sleep(_DAY_SECONDS)

    async def _tidy_soon(self) -> None:
        """Indexes new originals, and moves the write-ahead log into the file once it is large."""
        try:
            await asyncio.sleep(_AFTER_WRITE_SECONDS)
            with suppress(StoreBusy, FileNotFoundError):
                if Path(f"{self._database.path}-wal").stat().st_size > LOG_BYTES:
                    checkpoint = partial(self._database.rows, "PRAGMA wal_checkpoint(PASSIVE)")
                    await self._database.off_loop(checkpoint)
                await self.index()
        finally:
            self._is_due = False
