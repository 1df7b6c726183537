"""JSON-RPC messages in LSP's framing. A request body crosses in either direction as its bytes."""

import asyncio
import json
import re
from typing import NamedTuple

from turnfold_client.errors import SidecarError
from turnfold_client.types import Json

FRAME_LIMIT = 128 << 20

_LENGTH = re.compile(rb"(?im)^content-length: *(\d+)")
_BODY = re.compile(r'"body"\s*:\s*(?=\{)')
_LONGEST_INTEGER = 4300  # Python refuses to convert more digits
_decoder = json.JSONDecoder(
    parse_int=lambda digits: int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)
)


class ReceivedFrame(NamedTuple):
    message: Json
    body_text: str | None  # of the message's first `body` member, as it was written


def encode(message: Json) -> bytes:
    """Bytes under `params.body` are taken to be JSON text, and are not parsed."""
    params = dict(message.get("params", {}))
    if isinstance(params.get("body"), bytes):
        body, envelope = params.pop("body"), {k: v for k, v in message.items() if k != "params"}
        rest = b"," + _dump(params)[1:] if params else b"}"
        pieces = [_dump(envelope)[:-1], b',"params":{"body":', body, rest, b"}"]
    else:
        pieces = [_dump(message)]
    if (length := sum(map(len, pieces))) > FRAME_LIMIT:
        raise SidecarError(f"a frame of {length} bytes is past the limit of {FRAME_LIMIT >> 20} MB")
    return b"".join([b"Content-Length: %d\r\n\r\n" % length, *pieces])


async def read(stream: asyncio.StreamReader) -> ReceivedFrame:
    """Raises `EOFError` at the end of the stream, and `ValueError` for anything but a message."""
    if not (length := _LENGTH.search(await stream.readuntil(b"\r\n\r\n"))):
        raise ValueError("a frame has no Content-Length")
    text = (await stream.readexactly(int(length[1]))).decode()
    if not (key := _BODY.search(text)):
        return ReceivedFrame(_decoder.decode(text), None)
    body, end = _decoder.raw_decode(text, key.end())
    # NaN is never in real JSON, so it can hold the body's place and spare a second parse.
    message = json.loads(f"{text[: key.end()]}NaN{text[end:]}", parse_constant=lambda _: body)
    return ReceivedFrame(message, text[key.end() : end])


def _dump(value: Json) -> bytes:
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise SidecarError(f"the params cannot be written as JSON: {error}") from None
