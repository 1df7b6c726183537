"""Turns what a log says was said into the history that its host would send.

As hosts do, it answers a call that was interrupted, and drops a result that has no call.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from turnfold.replay.logs import formats
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import Api

INTERRUPTED = "The call was interrupted."


class Said(NamedTuple):
    role: str  # user, assistant or system
    blocks: list[Json]  # in Anthropic's format; tool results are the user's


class Dialogue:
    """The messages that the host holds, under the keys by which its log later edits them."""

    def __init__(self) -> None:
        self._messages: dict[Hashable, Sequence[Said]] = {}
        self._history: _GrowingHistory | None = None  # none after an edit, until the next request
        self._items: dict[bytes, Item] = {}  # so that a rebuilt history is not counted again

    @property
    def order(self) -> list[Hashable]:
        return list(self._messages)

    def get(self, key: Hashable) -> Sequence[Said]:
        return self._messages.get(key, ())

    def put(self, key: Hashable, *said: Said) -> None:
        """Appends a message, or replaces the one that has this key."""
        if key in self._messages and self._messages[key] != said:
            self._history = None
        elif key not in self._messages and self._history:
            self._history.extend(said)
        self._messages[key] = said

    def keep(self, keys: Iterable[Hashable]) -> None:
        """Leaves only these messages, in this order."""
        self._messages = {key: self._messages[key] for key in keys if key in self._messages}
        self._history = None

    def request(self, api: Api) -> Sequence[Item]:
        """The history of a request made now; empty if nothing awaits a reply."""
        if not self._history or self._history.api is not api:
            self._history = _GrowingHistory(api, self._items)
            for said in self._messages.values():
                self._history.extend(said)
        return self._history.request()


class _GrowingHistory:
    """Only ever grows, so that all the calls made from it can share one list."""

    def __init__(self, api: Api, known: dict[bytes, Item]) -> None:
        self.api = api
        self._known = known
        self._items: list[Item] = []
        self._tools: dict[str, str] = {}  # the names of the open calls, by id
        self._results: dict[str, Json] = {}  # for the open calls, by id
        self._waiting: list[Said] = []  # what must come after the results
        self._awaits_reply = False

    def extend(self, messages: Iterable[Said]) -> None:
        for role, blocks in messages:
            if role == "assistant":
                self._reply(blocks)
                continue
            for block in blocks:
                if block["type"] == "tool_result" and block["tool_use_id"] in self._results:
                    self._results[block["tool_use_id"]] = block
            if words := [block for block in blocks if block["type"] != "tool_result"]:
                self._waiting.append(Said(role, words))

    def request(self) -> Sequence[Item]:
        self._settle()
        return self._items if self._awaits_reply else ()

    def _reply(self, blocks: list[Json]) -> None:
        self._settle()
        self._add("assistant", blocks)
        self._tools = {b["id"]: b["name"] for b in blocks if b["type"] == "tool_use"}
        self._results = {call: formats.tool_result(call, INTERRUPTED) for call in self._tools}

    def _settle(self) -> None:
        self._add("user", list(self._results.values()))
        for role, blocks in self._waiting:
            if role == "user":
                self._add(role, blocks)
        # A system message is valid only between the user's side and a reply.
        if self._awaits_reply:
            instructions = (said.blocks for said in self._waiting if said.role == "system")
            self._add("system", [block for blocks in instructions for block in blocks])
        self._results, self._waiting = {}, []

    def _add(self, role: str, blocks: list[Json]) -> None:
        for message in formats.written(self.api, role, blocks, self._tools) if blocks else ():
            item = Item.of(message)
            self._items.append(self._known.setdefault(item.raw, item))
            self._awaits_reply = role != "assistant"
