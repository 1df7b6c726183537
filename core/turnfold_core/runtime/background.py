"""Work that happens off the request path."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from turnfold_core.runtime.host import log
from turnfold_core.store.database import StoreBusy

T = TypeVar("T")

# Long enough for a reply to be on its way before chores take the interpreter.
_DELAY_SECONDS = 0.003


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._chores: deque[Callable[[], object]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._idle: asyncio.TimerHandle | None = None

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def later(self, chore: Callable[[], object]) -> None:
        """Runs `chore` just after the current reply."""
        self._chores.append(chore)
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_DELAY_SECONDS, self.catch_up)

    def when_idle(self, chore: Callable[[], object]) -> None:
        """Runs `chore` soon, unless a newer one replaces it. For work that only saves time."""
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(2 * _DELAY_SECONDS, chore)

    def catch_up(self) -> None:
        """Runs the waiting chores now, for a caller that is about to read what they write."""
        if self._timer:
            self._timer.cancel()
        while self._chores:
            try:
                self._chores.popleft()()
            except StoreBusy:
                pass  # chores keep figures and indexes, which a later one brings up to date
            except Exception:
                log.exception("A background chore failed")
        self._timer = None

    async def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.catch_up()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
