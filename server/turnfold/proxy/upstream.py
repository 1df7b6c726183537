"""The servers that the proxy sends to."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

import httpx

from turnfold.service.network import CERTIFICATE_VARIABLES
from turnfold_core.runtime.urls import is_loopback

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 60  # a step's tools often run for longer than httpx would keep a connection
_SLICE_BYTES = 1 << 20
_FRAMING = ("content-length", "content-encoding")
_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("expect", "host", "http2-settings", "te", "trailer", "transfer-encoding", "upgrade"),
}


class Outbound(NamedTuple):
    method: str
    url: httpx.URL
    headers: httpx.Headers
    body: bytes


class Upstreams:
    def __init__(self) -> None:
        self._clients: dict[tuple[bool, str], httpx.AsyncClient] = {}

    async def send(self, outbound: Outbound) -> httpx.Response:
        """Returns once the headers have come. The caller closes the response."""
        method, url, headers, body = outbound
        request = httpx.Request(method, url, headers=headers, content=body)
        if len(body) > _SLICE_BYTES:
            request.stream = _Slices(body)
        return await self._client(url).send(request, stream=True)

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    def _client(self, url: httpx.URL) -> httpx.AsyncClient:
        """A model may think for a long time, so only the agent decides when to give up."""
        is_remote = not is_loopback(str(url))
        if (kind := (is_remote, url.scheme)) not in self._clients:
            self._clients[kind] = httpx.AsyncClient(
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
                trust_env=is_remote,
                verify=_trusted(url.scheme),
            )
        return self._clients[kind]


class _Slices(httpx.AsyncByteStream):
    """Written whole, a huge body would be copied twice while every other stream waits."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self._body), _SLICE_BYTES):
            yield self._body[start : start + _SLICE_BYTES]


def _trusted(scheme: str) -> ssl.SSLContext:
    """Whatever the agent would have trusted: the usual roots, the system's and a company's own."""
    if scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the roots takes a while
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    for file in filter(None, map(os.environ.get, CERTIFICATE_VARIABLES)):
        with suppress(OSError):
            context.load_verify_locations(file)
    return context


def url_for(upstream: str, path: bytes, query: bytes) -> httpx.URL:
    """Appends a request's path. A part that ends the upstream's and begins it is not doubled."""
    base = httpx.URL(upstream)
    ours = base.raw_path.partition(b"?")[0].rstrip(b"/").split(b"/")[1:]
    theirs = path.split(b"/")[1:]
    shared = next(n for n in range(len(ours), -1, -1) if ours[len(ours) - n :] == theirs[:n])
    joined = b"/" + b"/".join([*ours, *theirs[shared:]])
    query = b"&".join(filter(None, [base.query, query]))
    return base.copy_with(raw_path=joined + b"?" + query if query else joined)


def end_to_end(headers: httpx.Headers) -> httpx.Headers:
    """Without the headers that concern only one connection."""
    named = {name.lower() for name in headers.get_list("connection", split_commas=True)}
    return _without(headers, {*_HOP_BY_HOP, *named})


def unframed(headers: httpx.Headers) -> httpx.Headers:
    """Without those that describe how a body travelled, for one that has been decoded."""
    return _without(headers, {*_FRAMING})


def _without(headers: httpx.Headers, names: set[str]) -> httpx.Headers:
    return httpx.Headers([pair for pair in headers.raw if pair[0].decode().lower() not in names])
