"""An engine for each project that is in use. Each holds open files and its recent histories."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from turnfold_core.conversation.jsontext import Json
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, Status
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.runtime.masking import printable
from turnfold_core.settings.schema import BUILTIN

_DEFAULTS = {"compress": {"model": BUILTIN}}
_KEPT = 16  # macOS lets a process have 256 open files
_IDLE_SECONDS = 3600


class _Terminal(Callbacks):
    def __init__(self) -> None:
        self._line = ""

    def inform(self, text: str) -> None:
        super().inform(printable(text))

    def warn(self, text: str) -> None:
        super().warn(printable(text))

    def status_changed(self, status: Status) -> None:
        if status.text != self._line:
            self._line = status.text
            self.inform(status.text)


@dataclass
class _OpenEngine:
    engine: Engine
    users: int = 0
    used_at: float = 0

    @property
    def is_idle(self) -> bool:
        return not self.users and not self.engine.is_keeping_warm


class Engines:
    def __init__(self, settings: Json | None) -> None:
        self._options = InitializationOptions(settings=settings, defaults=_DEFAULTS)
        self._open: dict[Path, _OpenEngine] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def is_keeping_warm(self) -> bool:
        return any(opened.engine.is_keeping_warm for opened in self._open.values())

    @contextmanager
    def using(self, root: Path) -> Iterator[Engine]:
        """The project's engine. One that was closed starts again from the store."""
        if root not in self._open:
            self._open[root] = _OpenEngine(Engine(root, self._options, _Terminal()))
            self._open[root].engine.start()
        opened = self._open[root]
        opened.users += 1
        try:
            yield opened.engine
        finally:
            opened.users -= 1
            opened.used_at = time.monotonic()
            self._close_idle()

    async def close(self) -> None:
        await asyncio.gather(*self._closing)
        while self._open:
            await self._open.popitem()[1].engine.close()

    def _close_idle(self) -> None:
        newest_first = sorted(self._open.items(), key=lambda pair: -pair[1].used_at)
        for n, (root, opened) in enumerate(newest_first):
            is_stale = time.monotonic() - opened.used_at > _IDLE_SECONDS
            if opened.is_idle and (n >= _KEPT or is_stale):
                self._closing.add(task := asyncio.create_task(self._open.pop(root).engine.close()))
                task.add_done_callback(self._closing.discard)
