"""LSP's framing: headers, a blank line, and as many bytes as Content-Length says."""

import re
from collections.abc import Callable
from io import BufferedReader

FRAME_LIMIT = 128 << 20
_HOPELESS_LENGTH = 4 * FRAME_LIMIT  # not worth reading past
_HEADER_LIMIT = 8192
_SKIPPED_AT_ONCE = 1 << 20
_HEADER = re.compile(rb"([\w-]+):([^\n]*)\n")


class FramingError(Exception):
    pass


class Oversize(FramingError):
    """The frame is skipped, and the next one can be read."""


class LostFraming(FramingError):
    """Where the next frame begins can no longer be known."""


def framed(pieces: list[bytes]) -> bytes:
    return b"".join([b"Content-Length: %d\r\n\r\n" % sum(map(len, pieces)), *pieces])


def begins(stream: BufferedReader) -> bool:
    """Waits for a frame, past any stray line breaks. False at the end of the stream."""
    while (first := stream.peek(1)[:1]) in (b"\r", b"\n"):
        stream.read(1)
    return bool(first)


def read_frame(stream: BufferedReader, deliver: Callable[[bytes | Oversize], object]) -> None:
    """An oversize frame is refused from its header, and never held."""
    length = _length(stream)
    if length <= FRAME_LIMIT:
        deliver(_content(stream, length))
        return
    refusal = f"a frame of {length} bytes is past the limit of {FRAME_LIMIT >> 20} MB"
    if length > _HOPELESS_LENGTH:
        raise LostFraming(refusal)
    deliver(Oversize(refusal))
    for at in range(0, length, _SKIPPED_AT_ONCE):
        _content(stream, min(_SKIPPED_AT_ONCE, length - at))


def _length(stream: BufferedReader) -> int:
    lengths, room = set(), _HEADER_LIMIT
    while (line := stream.readline(room)) not in (b"\r\n", b"\n"):
        if not (header := _HEADER.fullmatch(line)):
            raise LostFraming("a frame must begin with a Content-Length header and a blank line")
        room -= len(line)
        if header[1].lower() == b"content-length":
            lengths.add(header[2].strip())
    match list(lengths):
        case [digits] if digits.isdigit() and len(digits) < 20:
            return int(digits)
    raise LostFraming("a frame needs one Content-Length, and it must be a number")


def _content(stream: BufferedReader, length: int) -> bytes:
    content = stream.read(length)
    if len(content) < length:
        raise LostFraming("the input ended inside a frame")
    return content
