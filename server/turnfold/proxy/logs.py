"""The proxy's log, which stays small however often one thing goes wrong."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TextIO

_QUIET_SECONDS = 60
_FILE_BYTES = 1 << 20


class _Handler(logging.StreamHandler[TextIO]):
    """Writes to stderr, which a keeper has pointed at `file`."""

    def __init__(self, file: Path | None) -> None:
        super().__init__()
        self._file = file
        self._said: dict[str, float] = {}  # when each recent complaint was written

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and self._is_repeated(record.getMessage()):
            return
        # Emptied and not rotated, since the keeper and later proxies write to this very file.
        with suppress(OSError):
            if self._file and self._file.stat().st_size > _FILE_BYTES:
                os.truncate(self._file, 0)
        super().emit(record)

    def _is_repeated(self, message: str) -> bool:
        now = time.monotonic()
        self._said = {text: at for text, at in self._said.items() if now - at < _QUIET_SECONDS}
        if message in self._said:
            return True
        self._said[message] = now
        return False


def start(file: Path | None) -> None:
    logging.basicConfig(format="%(message)s", handlers=[_Handler(file)])
