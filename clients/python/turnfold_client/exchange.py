"""One HTTP request to a model in the sidecar's terms, and back. No I/O happens here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import httpx2

from turnfold_client import types as t

_FRAMING = ("content-length", "content-encoding", "transfer-encoding")


def posted_url(request: httpx2.Request) -> str | None:
    """Without its query and login, which may hold a key. None if no body there could be read."""
    if request.method != "POST" or "content-encoding" in request.headers:
        return None
    return str(request.url.copy_with(query=None, fragment=None, userinfo=b""))


def unframed(headers: httpx2.Headers) -> httpx2.Headers:
    """Without those that describe how the old body travelled."""
    return httpx2.Headers([(k, v) for k, v in headers.raw if k.decode().lower() not in _FRAMING])


@dataclass
class HttpExchange:
    original: httpx2.Request
    about: t.Json  # the session, and what the request does not tell of its target
    request_id: str = ""  # empty after failing open

    def question(self) -> t.TransformRequestParams:
        request = self.original
        # The sidecar signs for AWS again after an edit, and a signature covers the query.
        is_signed = request.headers.get("authorization", "").startswith("AWS4-")
        url = str(request.url) if is_signed else posted_url(request)
        target = {"url": url, "headers": dict(unframed(request.headers))}
        return cast(t.TransformRequestParams, {**target, **self.about, "body": request.content})

    def request(self, result: t.TransformRequestResult) -> httpx2.Request:
        self.request_id = result["requestId"]
        original, headers = self.original, unframed(self.original.headers)
        headers.update(result["headers"])
        content = cast(bytes, result["body"]) if result["changed"] else original.content
        return httpx2.Request(
            "POST", original.url, headers=headers, content=content, extensions=original.extensions
        )

    def refusal(self, status: int, reply: bytes) -> t.OnResponseParams:
        """With the whole request, which a sidecar that never saw it needs for a repair."""
        return cast(t.OnResponseParams, {**self.question(), **self.outcome(status, reply)})

    def outcome(self, status: int, reply: bytes = b"") -> t.OnResponseParams:
        report: t.OnResponseParams = {"status": status}
        if self.request_id:
            report["requestId"] = self.request_id
        if status >= httpx2.codes.BAD_REQUEST:
            report["error"] = reply.decode(errors="replace")
        elif status or reply:
            report["reply"] = reply.decode(errors="replace")
        return report

    @contextmanager
    def reporting_failure(self, report: Callable[[t.OnResponseParams], None]) -> Iterator[None]:
        """Tells the sidecar of a request that failed, or was abandoned, before any response."""
        try:
            yield
        except BaseException:
            if self.request_id:
                report(self.outcome(0))
            raise
