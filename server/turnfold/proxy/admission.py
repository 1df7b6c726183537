"""Which requests the proxy takes, and their bodies."""

import gzip
import re
import zlib
from collections.abc import Callable
from http import HTTPStatus
from io import BytesIO

import zstandard
from starlette.exceptions import HTTPException
from starlette.requests import Request

BODY_LIMIT = 128 << 20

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


def check(request: Request) -> None:
    """A web page can reach loopback directly, or under its own name by DNS rebinding."""
    if not _OWN_HOST.fullmatch(request.headers.get("host", "")):
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "the Host header must name 127.0.0.1 or localhost"
        )
    if any(name in request.headers for name in _BROWSER_HEADERS):
        raise HTTPException(HTTPStatus.FORBIDDEN, "requests from web pages are refused")
    if "websocket" in request.headers.get("upgrade", "").lower():
        # On this status Codex falls back to HTTP at once.
        raise HTTPException(HTTPStatus.UPGRADE_REQUIRED, "WebSockets are not served; use HTTP")
    if not request.scope["raw_path"].startswith(b"/"):
        raise HTTPException(HTTPStatus.BAD_REQUEST, "ask for a path; this is not a forward proxy")
    _check_size(int(request.headers.get("content-length", 0)))


async def read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        _check_size(size := size + len(chunk))
    return b"".join(chunks)


def decompressed(body: bytes, encoding: str) -> bytes | None:
    """None for an unknown encoding, which is the upstream's to judge."""
    if not (decompress := _DECOMPRESSORS.get(encoding.lower())):
        return body if encoding.lower() == "identity" else None
    try:
        plain = decompress(body, BODY_LIMIT + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the body is not valid {encoding}") from None
    _check_size(len(plain))
    return plain


def _check_size(size: int) -> None:
    if size > BODY_LIMIT:
        limit = f"the body is past the limit of {BODY_LIMIT >> 20} MB"
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
