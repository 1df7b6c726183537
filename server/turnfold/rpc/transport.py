"""Frames on stdio. Each direction has a thread, so a slow host never stalls the event loop."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, BufferedWriter, FileIO
from typing import Any

from turnfold.rpc.framing import FramingError, LostFraming, begins, framed, read_frame

_WAITING_FRAMES = 4
_BACKLOG_LIMIT = 256 << 20
_PIPE_BYTES = 1 << 20


class _CountedInput(FileIO):
    reads = 0

    def readinto(self, buffer: Any, /) -> int:
        size = super().readinto(buffer)
        self.reads += 1
        return size or 0


class StdioTransport:
    """Takes over the process's standard input and output. Stray prints go to standard error."""

    def __init__(self) -> None:
        self._source = _CountedInput(os.dup(0))
        self._output = BufferedWriter(FileIO(os.dup(1), "w"))
        os.dup2(2, 1)
        for stream in (self._source, self._output):
            _widen(stream.fileno())
        self._room = threading.Semaphore(_WAITING_FRAMES)
        self._outbox: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # bytes; each has one writer
        self._is_mid_frame = False
        self._reads_seen = 0

    def start(
        self, deliver: Callable[[bytes | FramingError], object], end: Callable[[], object]
    ) -> None:
        """Both callbacks run on other threads. Call `taken` once for each delivery."""
        self._end = end
        threading.Thread(target=self._read, args=(deliver,), daemon=True).start()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def taken(self) -> None:
        self._room.release()

    def send(self, pieces: list[bytes]) -> None:
        if self._queued - self._written > _BACKLOG_LIMIT:
            self._end()  # the host has stopped reading
            return
        self._queued += sum(map(len, pieces))
        self._outbox.put(pieces)

    def is_stalled(self) -> bool:
        """Whether a frame is half read, and nothing has come since this was last asked."""
        seen, self._reads_seen = self._reads_seen, self._source.reads
        return self._is_mid_frame and seen == self._reads_seen

    def close(self, seconds: float) -> None:
        self._outbox.put(None)
        self._writer.join(seconds)

    def _read(self, deliver: Callable[[bytes | FramingError], object]) -> None:
        stream: BufferedReader = BufferedReader(self._source)

        def delivered(frame: bytes | FramingError) -> None:
            self._is_mid_frame = not isinstance(frame, bytes)  # parsing a large one is no stall
            deliver(frame)

        try:
            while self._room.acquire() and begins(stream):
                self._is_mid_frame = True
                read_frame(stream, delivered)
                self._is_mid_frame = False
        except LostFraming as error:
            deliver(error)
        finally:
            self._end()

    def _write(self) -> None:
        try:
            while (pieces := self._outbox.get()) is not None:
                self._output.write(framed(pieces))
                self._output.flush()
                self._written += sum(map(len, pieces))
                del pieces
        except OSError:
            self._end()


def _widen(pipe: int) -> None:
    """A larger pipe carries a whole request without waking the other side for each 64 KB."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
