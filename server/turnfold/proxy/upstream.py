"""The servers that the proxy sends to."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import httpx2

from turnfold.service.peers import Address
from turnfold_core.routes.sigv4 import Signer
from turnfold_core.runtime.network import Clients

_SLICE_BYTES = 1 << 20
_FRAMING = ("content-length", "content-encoding")
_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("expect", "host", "http2-settings", "te", "trailer", "transfer-encoding", "upgrade"),
}


class Outbound(NamedTuple):
    method: str
    url: httpx2.URL
    headers: httpx2.Headers
    body: bytes
    signer: Signer | None = None
    ends: tuple[Address, Address] | None = None  # of the connection that it came on: theirs, ours


class Upstreams:
    def __init__(self) -> None:
        self._clients = Clients()

    async def send(self, outbound: Outbound) -> httpx2.Response:
        """Returns once the headers have come. The caller closes the response."""
        method, url, headers, body, signer, _ = outbound
        request = httpx2.Request(method, url, headers=headers, content=body)
        if signer:
            request.headers.update(await signer.headers(method, str(url), headers, body))
        if len(body) > _SLICE_BYTES:
            request.stream = _Slices(body)
        return await self._clients.for_url(url).send(request, stream=True)

    async def close(self) -> None:
        await self._clients.close()


class _Slices(httpx2.AsyncByteStream):
    """Written whole, a huge body would be copied twice while every other stream waits."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self._body), _SLICE_BYTES):
            yield self._body[start : start + _SLICE_BYTES]


def url_for(upstream: str, path: bytes, query: bytes) -> httpx2.URL:
    """Appends a request's path. A part that ends the upstream's and begins it is not doubled."""
    base = httpx2.URL(upstream)
    ours = base.raw_path.partition(b"?")[0].rstrip(b"/").split(b"/")[1:]
    theirs = path.split(b"/")[1:]
    shared = next(n for n in range(len(ours), -1, -1) if ours[len(ours) - n :] == theirs[:n])
    joined = b"/" + b"/".join([*ours, *theirs[shared:]])
    query = b"&".join(filter(None, [base.query, query]))
    return base.copy_with(raw_path=joined + b"?" + query if query else joined)


def end_to_end(headers: httpx2.Headers) -> httpx2.Headers:
    """Without the headers that concern only one connection."""
    named = {name.lower() for name in headers.get_list("connection", split_commas=True)}
    return _without(headers, {*_HOP_BY_HOP, *named})


def unframed(headers: httpx2.Headers) -> httpx2.Headers:
    """Without those that describe how a body travelled, for one that has been decoded."""
    return _without(headers, {*_FRAMING})


def _without(headers: httpx2.Headers, names: set[str]) -> httpx2.Headers:
    return httpx2.Headers([pair for pair in headers.raw if pair[0].decode().lower() not in names])
