"""A request body held as its original bytes, with the history split into items.

Hosts resend the same history on every call. The reader remembers which item followed which, so a
known item costs one byte comparison and is never parsed again.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Encoded, Json, Scanner
from turnfold_core.conversation.memo import Memos

T = TypeVar("T")

HISTORY_FIELDS = frozenset({"messages", "input", "contents"})
_CONVERSATIONS = 6  # that may take turns without being read again
_OPENING_ITEMS = 6
_SLACK_BYTES = 1 << 19
_COMMA = re.compile(rb"[ \t\r\n]*,[ \t\r\n]*")


@dataclass(slots=True, eq=False)
class Item(Encoded):
    """One JSON value as it was written, and whatever has been worked out from it."""

    raw: bytes
    derived: dict[str, Any] = field(default_factory=dict)
    memos: Memos = field(default_factory=dict)
    follower: "Item | None" = None  # the item that came next last time

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(jsontext.encode(value))

    def derive(self, slot: str, inputs: object, work: Callable[[], T]) -> T:
        """The result of `work`, which runs again only when `inputs` differ from last time's."""
        known = self.derived.get(slot)
        if known is None or known[0] != inputs:
            known = self.derived[slot] = (inputs, work())
        result: T = known[1]
        return result

    def value(self) -> Any:
        """A fresh copy, safe to edit."""
        return jsontext.decode(self.raw)

    def pieces(self) -> list[bytes]:
        return [self.raw]


@dataclass(frozen=True, slots=True)
class History(Encoded):
    items: Sequence[Item]

    def pieces(self) -> list[bytes]:
        parts = [b","] * (2 * len(self.items) - 1)
        parts[::2] = [item.raw for item in self.items]
        return [b"[", *parts, b"]"]


@dataclass(frozen=True, slots=True)
class Body(Encoded):
    """A JSON object whose members keep their order and their bytes."""

    members: Mapping[str, Item | History]

    @classmethod
    def of(cls, value: Json) -> "Body":
        return BodyReader().read(jsontext.encode(value))

    def get(self, key: str) -> Any:
        member = self.members.get(key)
        return None if member is None else jsontext.decode(jsontext.encode(member))

    def with_values(self, values: Json) -> "Body":
        return Body({**self.members, **{key: Item.of(value) for key, value in values.items()}})

    def with_history(self, key: str, items: Sequence[Item]) -> "Body":
        return Body({**self.members, key: History(items)})

    def without(self, *keys: str) -> "Body":
        return Body({key: member for key, member in self.members.items() if key not in keys})

    def value(self) -> Json:
        value: Json = jsontext.decode(jsontext.encode(self))
        return value

    def pieces(self) -> list[bytes]:
        return jsontext.pieces(self.members)


class BodyReader:
    """Reads bodies, sharing one `Item` among all the requests that hold the same bytes."""

    def __init__(self) -> None:
        self._items: dict[bytes, Item] = {}
        self._size = 0
        self._room = _SLACK_BYTES
        self._last: dict[str, Item] = {}
        self._recent: dict[tuple[Item, ...], list[Item]] = {}  # by how the history opens

    def read(self, data: bytes) -> Body:
        scanner = Scanner(data)
        body = self.scan(scanner)
        scanner.finish()
        return body

    def scan(self, scanner: Scanner) -> Body:
        members: dict[str, Item | History] = {}
        for key in scanner.members():
            if scanner.peek() == "[" and key in HISTORY_FIELDS:
                members[key] = self._history(scanner)
            else:
                members[key] = self._item(scanner, self._last.get(key))
        self._last = {key: item for key, item in members.items() if isinstance(item, Item)}
        self._remember(members.values())
        return Body(members)

    def _history(self, scanner: Scanner) -> History:
        items: list[Item] = []
        data = scanner.data
        for _ in scanner.elements():
            item = self._item(scanner, None)
            if items:
                items[-1].follower = item if item.raw.startswith(b"{") else None
            items.append(item)
            at = scanner.at
            gap = comma[0] if (comma := _COMMA.match(data, at)) else b","
            while (
                (follower := item.follower)
                and data.startswith(follower.raw, at + len(gap))
                and data.startswith(gap, at)
            ):
                at += len(gap) + len(follower.raw)
                items.append(item := follower)
            scanner.at = at
        return History(items)

    def _item(self, scanner: Scanner, expected: Item | None) -> Item:
        # A number may be the start of a longer one; anything that closes itself cannot.
        if (
            expected
            and expected.raw[0] in b'{["'
            and scanner.data.startswith(expected.raw, scanner.at)
        ):
            scanner.at += len(expected.raw)
            return expected
        raw = scanner.raw()
        if (item := self._items.get(raw)) is None:
            item = self._items[raw] = Item(raw)
            self._size += len(raw)
        return item

    def _remember(self, members: Collection[Item | History]) -> None:
        """Lets go of items that none of the last few conversations holds."""
        history = next((member.items for member in members if isinstance(member, History)), ())
        opening = tuple(history[:_OPENING_ITEMS])
        self._recent.pop(opening, None)
        self._recent[opening] = [*history, *self._last.values()]
        if len(self._recent) > _CONVERSATIONS:
            del self._recent[next(iter(self._recent))]
        if self._size > self._room:
            known = self._items
            self._items = {item.raw: item for items in self._recent.values() for item in items}
            for item in known.values():
                if item.follower and item.follower.raw not in self._items:
                    item.follower = None
                if item.raw not in self._items:
                    item.memos.clear()
                    item.derived.clear()  # it refers back to the item, and would await a collection
            self._size = sum(map(len, self._items))
            self._room = _SLACK_BYTES + self._size * 5 // 4
