"""LSP frames on stdio. Each direction has a thread, so a slow host never stalls the event loop."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, BufferedWriter, FileIO

FRAME_LIMIT = 128 << 20
_HOPELESS_LENGTH = 4 * FRAME_LIMIT  # not worth reading past
_HEADER_LIMIT = 8192
_WAITING_FRAMES = 4
_BACKLOG_LIMIT = 256 << 20
_PIPE_BYTES = 1 << 20


class LostFraming(Exception):
    """Where the next frame begins can no longer be known."""


class Oversize(Exception):
    pass


class Transport:
    """Takes over the process's standard input and output. Stray prints go to standard error."""

    def __init__(self) -> None:
        self._input = BufferedReader(FileIO(os.dup(0)))
        self._output = BufferedWriter(FileIO(os.dup(1), "w"))
        os.dup2(2, 1)
        for stream in (self._input, self._output):
            _widen(stream.fileno())
        self._room = threading.Semaphore(_WAITING_FRAMES)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # bytes; each has one writer
        self._received = 0
        self._is_mid_frame = False
        self._progress = (0, 0)

    def start(self, deliver: Callable[[bytes | Exception], None], end: Callable[[], None]) -> None:
        """Both callbacks run on other threads. Call `taken` once for each delivery."""
        self._end = end
        threading.Thread(target=self._read, args=(deliver,), daemon=True).start()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def taken(self) -> None:
        self._room.release()

    def send(self, pieces: list[bytes]) -> None:
        frame = b"".join([b"Content-Length: %d\r\n\r\n" % sum(map(len, pieces)), *pieces])
        if self._queued - self._written > _BACKLOG_LIMIT:
            return self._end()  # the host has stopped reading
        self._queued += len(frame)
        return self._outbox.put(frame)

    def is_stalled(self) -> bool:
        """Whether a frame has been stuck half read since this was last asked."""
        before, self._progress = self._progress, (self._received, self._is_mid_frame)
        return self._is_mid_frame and before == self._progress

    def close(self, seconds: float) -> None:
        self._outbox.put(None)
        self._writer.join(seconds)

    def _read(self, deliver: Callable[[bytes | Exception], None]) -> None:
        try:
            while self._room.acquire() and self._input.peek(1):
                self._is_mid_frame = True
                if (length := self._length()) is None:
                    break
                if length <= FRAME_LIMIT:
                    frame = self._content(length)
                    self._is_mid_frame = False
                    deliver(frame)
                    del frame
                    continue
                refusal = f"a frame of {length} bytes is past the limit of {FRAME_LIMIT >> 20} MB"
                if length > _HOPELESS_LENGTH:
                    raise LostFraming(refusal)
                deliver(Oversize(refusal))
                for at in range(0, length, _PIPE_BYTES):
                    self._content(min(_PIPE_BYTES, length - at))
                self._is_mid_frame = False
        except LostFraming as error:
            deliver(error)
        except OSError:
            pass
        self._end()

    def _length(self) -> int | None:
        """None at the end of the input."""
        length, room = None, _HEADER_LIMIT
        while line := self._input.readline(room):
            room -= len(line)
            self._received += len(line)
            name, colon, value = line.strip().partition(b":")
            if not name and length is not None:
                return length
            if name.lower() == b"content-length" and value.strip().isdigit() and len(value) < 20:
                length = int(value)
            elif not room or (name and not (colon and name.replace(b"-", b"").isalnum())):
                raise LostFraming("a frame must begin with a Content-Length header")
            elif name.lower() == b"content-length" or (not name and room < _HEADER_LIMIT - 8):
                raise LostFraming("a frame's Content-Length is missing or not a number")
            elif not name:
                self._is_mid_frame = False  # a stray line break between frames
                self._input.peek(1)
                self._is_mid_frame, room = True, _HEADER_LIMIT
        return None

    def _content(self, length: int) -> bytes:
        content = self._input.read(length)
        self._received += length
        if len(content) < length:
            raise LostFraming("the input ended inside a frame")
        return content

    def _write(self) -> None:
        try:
            while (frame := self._outbox.get()) is not None:
                self._output.write(frame)
                self._output.flush()
                self._written += len(frame)
                del frame
        except OSError:
            self._end()


def _widen(pipe: int) -> None:
    """A larger pipe carries a whole request without waking the other side for each 64 KB."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
