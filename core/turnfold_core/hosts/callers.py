"""Who sent a request that arrived over HTTP, where no hook is there to say."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from xxhash import xxh3_64_hexdigest

from turnfold_core.conversation.body import Body, Item
from turnfold_core.hosts import HOSTS
from turnfold_core.hosts.base import Host, Requests

_ANY_AGENTS_SESSION_HEADERS = ("thread-id", "session-id", "x-session-id")
# Agents name an MCP tool after its server. Some list the server alone, as a namespace.
_RECALL_TOOL = re.compile(rb"\bmcp(__?)turnfold(?:\1recall)?\b")
_TYPE_BYTES = 64  # an item states its type first
_LONGEST_NOTE = 1 << 18  # anything longer is a file or an image, and not worth searching


@dataclass(frozen=True)
class Caller:
    host: Host | None
    headers: Mapping[str, str]  # with lower-case names
    body: Body

    @classmethod
    def of(cls, headers: Mapping[str, str], body: Body) -> Self:
        known = (host for host in HOSTS if _has_any(headers, host.requests.signature))
        return cls(next(known, None), headers, body)

    @property
    def session_id(self) -> str | None:
        """As its headers have it. A subagent gives its parent's."""
        names = (self._requests.session_header, *_ANY_AGENTS_SESSION_HEADERS)
        return next(filter(None, map(self.headers.get, names)), None)

    @property
    def subagent_id(self) -> str | None:
        if (tool := self._requests.subagent_tool) and self._declares(f'"{tool}"'.encode()):
            return self.opening_id
        own = self.headers.get(self._requests.subagent_header)
        return own if own != self.session_id else None

    @property
    def opening_id(self) -> str | None:
        """Tells apart the chats of an agent that names no session. None for any other agent."""
        if self._requests.session_header or not self.host or not self.body.history:
            return None
        return xxh3_64_hexdigest(self.body.history[0].raw)

    @property
    def is_side(self) -> bool:
        requests = self._requests
        if requests.turns_have_tools and not any(map(_has_entries, self._declarations())):
            return True
        prompts = _texts(self.body.history[-1:], requests.side_prompts)
        is_side_prompt = any(text.startswith(requests.side_prompts) for text in prompts)
        return is_side_prompt or _has_any(self.headers, requests.side_headers)

    @property
    def folder(self) -> str | None:
        """Where the agent is working. A system message outranks text that may be a file's."""
        label, pattern = self._requests.folder_label, self._requests.folder
        if not pattern:
            return None
        system = self.body.members.get("system")
        items = sorted(
            self.body.history, key=lambda item: b'"system"' not in item.raw[:_TYPE_BYTES]
        )
        texts = _texts([system, *items] if isinstance(system, Item) else items, [label])
        found = (re.search(pattern, text) for text in texts)
        return next((match["folder"] for match in found if match), None)

    @property
    def recall_tool(self) -> str | None:
        """The name under which this very request offers the model `turnfold mcp`'s tool."""
        for declared in self._declarations():
            if b"turnfold" in declared and (found := _RECALL_TOOL.search(declared)):
                return "mcp{0}turnfold{0}recall".format(found[1].decode())
        return None

    @property
    def _requests(self) -> Requests:
        return self.host.requests if self.host else Requests()

    def _declarations(self) -> Iterator[bytes]:
        if isinstance(tools := self.body.members.get("tools"), Item):
            yield tools.raw
        if kind := self._requests.tools_item.encode():
            yield from (item.raw for item in self.body.history if kind in item.raw[:_TYPE_BYTES])

    def _declares(self, name: bytes) -> bool:
        return any(name in declared for declared in self._declarations())


def _has_any(headers: Mapping[str, str], patterns: Mapping[str, str]) -> bool:
    return any(name in headers and re.search(patterns[name], headers[name]) for name in patterns)


def _has_entries(declared: bytes) -> bool:
    return b'"name"' in declared


def _texts(items: Sequence[Item], labels: Sequence[str]) -> Iterator[str]:
    """The strings of those items that hold one of the labels. Only they are parsed."""
    for item in items:
        if len(item.raw) < _LONGEST_NOTE and any(label.encode() in item.raw for label in labels):
            yield from _strings(item.value())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)
