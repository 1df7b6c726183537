"""What tests script and inspect, and the few helpers that every format shares."""

import hashlib
import json
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json | str = field(default_factory=dict)  # Responses: text calls a free-form tool
    namespace: str | None = None  # Responses


@dataclass(frozen=True)
class Usage:
    """Token counts. `input` includes the cached ones; each format reports it in its own way."""

    input: int
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Reply:
    """A model's answer in no particular format, and how it misbehaves on the wire."""

    text: str = "ok"
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    # Anthropic: a web search that the server runs. Beside `calls`, its result opens the next reply.
    search: str | None = None
    stop: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage | None = None
    timings: Json | None = None  # llama.cpp's, on Chat
    delay: float = 0
    compactions: int = 1  # how many items or blocks answer a compaction request
    chunk_bytes: int | None = None
    cut: int | None = None  # send only events[:cut], or half of a JSON body, and hang up
    clean_cut: bool = False  # end the HTTP message properly after the cut
    hold: threading.Event | None = None  # wait after the first event, or before a JSON reply
    item_events: bool = True  # Responses: False leaves the output to the final event
    failed: bool = False  # end with the format's in-band error, such as response.failed


@dataclass(frozen=True)
class Failure:
    """A raw HTTP answer. On a model endpoint, a string or None gets the format's error shape."""

    status: int
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Request:
    """One received request. `api` is None outside the model endpoints."""

    method: str
    path: str
    headers: dict[str, str]
    body: Any
    query: dict[str, str] = field(default_factory=dict)
    raw: bytes = field(default=b"", repr=False)
    api: str | None = None
    model: str = ""
    status: int | None = None
    refusal: str | None = None
    disconnected: bool = False
    tokens: int = 0  # what the model reads, by the provider's own count
    seen: Any = field(default=None, repr=False)  # the body after the server's own edits
    applied_edits: list[Json] = field(default_factory=list)
    usage: Usage | None = None  # what the reply reported

    @property
    def streamed(self) -> bool:
        return self.path.endswith(":streamGenerateContent") or self.body.get("stream") is True

    @property
    def betas(self) -> list[str]:
        return [beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",")]


@dataclass(kw_only=True)
class Rules:
    """The ways in which one provider differs from another."""

    context_window: int | None = None
    overflow_wording: str | None = None  # a key of overflow.WORDINGS; None is the format's own
    tokenizer: Callable[[str], int] = lambda text: len(text) // 4
    token_ratio: float = 1  # multiplies what the tokenizer counts
    max_bytes: int | None = None  # a larger body gets a 413
    # What becomes of `clear_tool_uses`. With "miss-cache" it works, but nothing is read from cache.
    clearing: Literal["apply", "refuse", "ignore", "miss-cache"] = "apply"
    strict_template: bool = False
    reject_unknown_fields: bool = False
    require_reasoning_content: bool = False
    bind_thinking: bool | None = None  # None decides by the model's name
    inject_context_management: bool = False
    account: str = "default"  # compactions are valid only for the account that made them
    trusted_blobs: Collection[str] = ()  # compactions from recorded sessions


class Refused(Exception):
    """A request that the real provider would not serve."""

    def __init__(self, message: str, code: str | None = None, status: int = 400, body: Any = None):
        super().__init__(message)
        self.message, self.code, self.status, self.body = message, code, status, body


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def halves(text: str) -> list[str]:
    """Stream deltas: more than one, so that a reader has to join them."""
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {encode(data).decode()}\n\n"


def encode(data: Any) -> bytes:
    """JSON as UTF-8, with lone surrogates left as escapes."""
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")
