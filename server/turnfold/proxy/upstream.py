"""The one server that the proxy sends to."""

import httpx2

from turnfold_core.protocol import UserError
from turnfold_core.runtime.urls import is_loopback

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 60  # a step's tools often run for longer than httpx2 would keep a connection
_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("expect", "host", "http2-settings", "te", "trailer", "transfer-encoding", "upgrade"),
}


class Upstream:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise UserError(f"the upstream is not a URL: {error}") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise UserError("the upstream must be an http:// or https:// URL")
        if self._url.userinfo:
            raise UserError("the upstream cannot hold a password: the agent's own key is sent on")
        self._segments = self._url.raw_path.partition(b"?")[0].rstrip(b"/").split(b"/")[1:]

    def __str__(self) -> str:
        """Without the query, which may hold a key."""
        return str(self._url.copy_with(query=None, fragment=None))

    def is_own_port(self, port: int) -> bool:
        return self._url.host in ("127.0.0.1", "localhost") and self._url.port == port

    def url_for(self, path: bytes, query: bytes) -> httpx2.URL:
        """Appends a request's path. A part that ends ours and begins it is not doubled."""
        ours, theirs = self._segments, path.split(b"/")[1:]
        shared = next(n for n in range(len(ours), -1, -1) if ours[len(ours) - n :] == theirs[:n])
        joined = b"/" + b"/".join([*ours, *theirs[shared:]])
        query = b"&".join(filter(None, [self._url.query, query]))
        return self._url.copy_with(raw_path=joined + b"?" + query if query else joined)

    def client(self) -> httpx2.AsyncClient:
        """A model may think for a long time, so only the caller decides when to give up."""
        return httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
            trust_env=not is_loopback(str(self)),
        )


def end_to_end(headers: httpx2.Headers) -> list[tuple[bytes, bytes]]:
    """Without the headers that concern only one connection."""
    named = {name.lower() for name in headers.get_list("connection", split_commas=True)}
    dropped = _HOP_BY_HOP | named
    return [(name, value) for name, value in headers.raw if name.decode().lower() not in dropped]
