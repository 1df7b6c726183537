"""One HTTP request to a model in the sidecar's terms, and back. No I/O happens here."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, cast

import httpx2

from turnfold_client import types as t

# The first match wins. What precedes it is the base URL.
_ENDINGS = {
    "openai-completions": r"/chat/completions$",
    "openai-codex-responses": r"(?<=/codex)/responses$",
    "openai-responses": r"/responses$",
    "anthropic-messages": r"/v1/messages$",
    "google-generative-ai": r"/models/(?P<model>[^/]+):(?:generateContent|streamGenerateContent)$",
}
_FRAMING = ("content-length", "content-encoding", "transfer-encoding")
REFUSED = 400  # the one status that the sidecar may answer with a repaired request


def target_of(method: str, url: httpx2.URL) -> t.Json | None:
    """None unless this is a request to a model."""
    if method != "POST":
        return None
    for api, ending in _ENDINGS.items():
        if found := re.search(ending, url.path):
            base = f"{url.scheme}://{url.netloc.decode()}{url.path[: found.start()]}"
            return {"api": api, "baseUrl": base, **found.groupdict()}
    return None


def unframed(headers: httpx2.Headers) -> httpx2.Headers:
    """Without those that describe how the old body travelled."""
    return httpx2.Headers([(k, v) for k, v in headers.raw if k.decode().lower() not in _FRAMING])


@dataclass
class Exchange:
    original: httpx2.Request
    about: t.Json  # the session and the target
    request_id: str = ""  # empty after failing open

    @classmethod
    def of(cls, request: httpx2.Request, about: t.Json) -> Self | None:
        target = target_of(request.method, request.url)
        if not target or "content-encoding" in request.headers:
            return None
        return cls(request, {**target, "headers": dict(unframed(request.headers)), **about})

    def question(self) -> t.TransformRequestParams:
        return cast(t.TransformRequestParams, {**self.about, "body": self.original.content})

    def request(self, result: t.TransformRequestResult) -> httpx2.Request:
        self.request_id = result["requestId"]
        original, headers = self.original, unframed(self.original.headers)
        headers.update(result["headers"])
        content = cast(bytes, result["body"]) if result["changed"] else original.content
        return httpx2.Request(
            "POST", original.url, headers=headers, content=content, extensions=original.extensions
        )

    def refusal(self, reply: bytes) -> t.OnResponseParams:
        """With the whole request, which a sidecar that never saw it needs for a repair."""
        return cast(t.OnResponseParams, {**self.question(), **self.outcome(REFUSED, reply)})

    def outcome(self, status: int, reply: bytes = b"") -> t.OnResponseParams:
        report: t.OnResponseParams = {"status": status}
        if self.request_id:
            report["requestId"] = self.request_id
        if status >= REFUSED:
            report["error"] = reply.decode(errors="replace")
        elif status:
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
