"""Builds a history from Anthropic's blocks, in that format or as Chat Completions.

As hosts do, it answers a call that was interrupted, and drops a result that has no call.
"""

from collections.abc import Iterator

from turnfold.replay.recording import Recording, Route
from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker
from turnfold_core.formats.anthropic import Anthropic
from turnfold_core.formats.base import LIFETIMES
from turnfold_core.formats.chat import Chat

ANTHROPIC, CHAT = Anthropic(), Chat()
INTERRUPTED = "The call was interrupted."


def cache_marker(*, for_an_hour: bool) -> Marker:
    lifetime = "1h" if for_an_hour else "5m"
    return Marker("cache_control", {"type": "ephemeral", "ttl": lifetime}, LIFETIMES[lifetime])


class Dialogue:
    def __init__(self, *, as_chat: bool = False) -> None:
        self.as_chat = as_chat
        self._items: list[Item] = []
        self._results: dict[str, Json] = {}  # by the id of an open call
        self._said: list[list[Json]] = []
        self._awaits_reply = False

    def user(self, blocks: list[Json]) -> bool:
        """Takes tool results and the user's words, and says whether there were any words."""
        for block in blocks:
            if block["type"] == "tool_result" and block["tool_use_id"] in self._results:
                self._results[block["tool_use_id"]] = block
        if words := [block for block in blocks if block["type"] != "tool_result"]:
            self._said.append(words)
        return bool(words)

    def assistant(self, blocks: list[Json]) -> None:
        self._settle()
        if blocks:
            self._add("assistant", blocks)
        self._results = {
            block["id"]: {"type": "tool_result", "tool_use_id": block["id"], "content": INTERRUPTED}
            for block in blocks
            if block["type"] == "tool_use"
        }

    def call(self, recording: Recording, route: Route, reported_tokens: int) -> None:
        self._settle()
        if self._awaits_reply:
            recording.add_call(route, self._items, reported_tokens)

    def _settle(self) -> None:
        for blocks in filter(None, [list(self._results.values()), *self._said]):
            self._add("user", blocks)
        self._results, self._said = {}, []

    def _add(self, role: str, blocks: list[Json]) -> None:
        messages = _as_chat(role, blocks) if self.as_chat else [{"role": role, "content": blocks}]
        self._items += map(Item.of, messages)
        self._awaits_reply = role == "user"


def _as_chat(role: str, blocks: list[Json]) -> Iterator[Json]:
    def of_type(kind: str) -> list[Json]:
        return [block for block in blocks if block["type"] == kind]

    if results := of_type("tool_result"):
        for block in results:
            yield {
                "role": "tool",
                "tool_call_id": block["tool_use_id"],
                "content": block["content"],
            }
        return
    content = [block for block in blocks if block["type"] not in ("thinking", "tool_use")]
    message: Json = {"role": role, "content": content}
    if thinking := of_type("thinking"):
        message["reasoning_content"] = "\n".join(block["thinking"] for block in thinking)
    if calls := of_type("tool_use"):
        message["tool_calls"] = [_chat_call(block) for block in calls]
    yield message


def _chat_call(block: Json) -> Json:
    function = {"name": block["name"], "arguments": jsontext.encode(block["input"]).decode()}
    return {"id": block["id"], "type": "function", "function": function}
