"""Which requests the proxy takes, and their bodies."""

import asyncio
import gzip
import re
import zlib
from collections.abc import Callable
from http import HTTPStatus
from io import BytesIO

import zstandard
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request

# Agents resend every screenshot, about 0.6 MB each, for as long as reported usage stays low.
BODY_LIMIT = 1024 << 20
_WARNING_SHARE = 0.75
_LARGE_BYTES = 1 << 20

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# Not Sec-Fetch-Mode, which Node's fetch sends too.
_BROWSER_HEADERS = ("origin", "sec-fetch-site")
_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": lambda data, most: gzip.GzipFile(fileobj=BytesIO(data)).read(most),
    "deflate": lambda data, most: zlib.decompressobj().decompress(data, most),
    "zstd": lambda data, most: (
        zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(most)
    ),
}


def check(request: HTTPConnection) -> None:
    """A web page can reach loopback directly, or under its own name by DNS rebinding."""
    if not _OWN_HOST.fullmatch(request.headers.get("host", "")):
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "the Host header must name 127.0.0.1 or localhost"
        )
    if any(name in request.headers for name in _BROWSER_HEADERS):
        raise HTTPException(HTTPStatus.FORBIDDEN, "requests from web pages are refused")
    if not request.scope["raw_path"].startswith(b"/"):
        raise HTTPException(HTTPStatus.BAD_REQUEST, "ask for a path; this is not a forward proxy")
    _check_size(int(request.headers.get("content-length", 0)))


async def read_body(request: Request) -> bytes:
    body = BytesIO()  # grows in place, where joining chunks would need twice the memory
    async for chunk in request.stream():
        body.write(chunk)
        _check_size(body.tell())
    return body.getvalue()


def size_warning(size: int) -> str | None:
    if size < BODY_LIMIT * _WARNING_SHARE:
        return None
    return (
        f"The agent's history is {size >> 20:,} MB, and the proxy refuses one past"
        f" {BODY_LIMIT >> 20:,} MB. Compact it soon."
    )


async def off_loop_if_large(size: int, work: Callable[[], bytes]) -> bytes:
    return await asyncio.to_thread(work) if size > _LARGE_BYTES else work()


async def decompressed(body: bytes, encoding: str) -> bytes | None:
    """None for an unknown encoding, which is the upstream's to judge."""
    if not (decompress := _DECOMPRESSORS.get(encoding.lower())):
        return body if encoding.lower() == "identity" else None
    try:
        plain = await asyncio.to_thread(decompress, body, BODY_LIMIT + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the body is not valid {encoding}") from None
    _check_size(len(plain))
    return plain


def _check_size(size: int) -> None:
    if size > BODY_LIMIT:
        limit = f"the body is past the limit of {BODY_LIMIT >> 20:,} MB; start a new session"
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
