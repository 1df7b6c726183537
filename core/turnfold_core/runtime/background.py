"""Work that happens off the request path."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from turnfold_core.runtime.log import log

T = TypeVar("T")

# Long enough for a reply to be on its way before chores take the interpreter.
_DELAY_SECONDS = 0.001


class Chores:
    """Small jobs that run in order, just after the current reply has gone out.

    With `spacing`, those that come within so many seconds of the last run wait for each other.
    """

    def __init__(self, spacing: float = 0) -> None:
        self._spacing = spacing
        self._last_run = 0.0
        self._waiting: deque[Callable[[], object]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chore: Callable[[], object]) -> None:
        self._waiting.append(chore)
        if not self._timer:
            delay = max(_DELAY_SECONDS, self._last_run + self._spacing - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(delay, self.run)

    def run(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting:
            self._last_run = time.monotonic()
            try:
                self._waiting.popleft()()
            except Exception:
                log.exception("A background chore failed")
        self._timer = None


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._chores = Chores()
        self._is_closed = False

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        if self._is_closed:
            task.cancel()
        return task

    def later(self, chore: Callable[[], object]) -> None:
        """Runs `chore` just after the current reply."""
        self._chores.add(chore)

    def run_chores(self) -> None:
        self._chores.run()

    async def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._chores.run()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
