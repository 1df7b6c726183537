"""Work that happens off the request path."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from turnfold_core.runtime.log import log

T = TypeVar("T")

# Long enough for a reply to be on its way before chores take the interpreter.
_DELAY_SECONDS = 0.001


class Chores:
    """Small jobs that run in order, just after the current reply has gone out."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], object]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chore: Callable[[], object]) -> None:
        self._waiting.append(chore)
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_DELAY_SECONDS, self.run)

    def run(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting:
            try:
                self._waiting.popleft()()
            except Exception:
                log.exception("A background chore failed")
        self._timer = None


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._chores = Chores()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def later(self, chore: Callable[[], object]) -> None:
        """Runs `chore` just after the current reply."""
        self._chores.add(chore)

    def run_chores(self) -> None:
        self._chores.run()

    async def close(self) -> None:
        while self._tasks:  # a last chore may start a task
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            self._chores.run()
        self._chores.run()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
