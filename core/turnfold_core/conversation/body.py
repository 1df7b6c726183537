"""A request body held as its original bytes, with the history split into items.

Hosts resend the same history on every call. The reader remembers which item followed which, so a
known item costs one byte comparison and is never parsed again.
"""

import asyncio
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.jsontext import Encoded, Json, Scanner
from turnfold_core.conversation.memo import Memos
from turnfold_core.conversation.recent import Recent

T = TypeVar("T")

HISTORY_FIELDS = frozenset({"messages", "input", "contents"})
_OPENING_ITEMS = 6
_SLACK_BYTES = 1 << 19
_OFF_LOOP_BYTES = 1 << 20  # a body of this size takes up to 20 ms to scan
_FIELD_VARIANTS = 64  # how many system prompts, tool lists and the like are recognised at sight
_COMMA = re.compile(rb"[ \t\r\n]*,[ \t\r\n]*")


@dataclass(slots=True, eq=False)
class Item(Encoded):
    """One JSON value as it was written, and whatever has been worked out from it."""

    raw: bytes
    memos: Memos = field(default_factory=dict)
    follower: "Item | None" = None  # the item that came next last time

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(jsontext.encode(value))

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
    # In bytes, of the text that it was read from. Both are 0 once it has been edited.
    size: int = field(default=0, compare=False)
    new_bytes: int = field(default=0, compare=False)  # that its reader had not seen before

    @classmethod
    def of(cls, value: Json) -> "Body":
        return BodyReader().read(jsontext.encode(value))

    @property
    def history(self) -> Sequence[Item]:
        """The items of its list of messages, whatever the format calls that."""
        members = self.members.values()
        return next((member.items for member in members if isinstance(member, History)), ())

    def all_items(self) -> list[Item]:
        items: list[Item] = []
        for member in self.members.values():
            items += member.items if isinstance(member, History) else [member]
        return items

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
    """Reads bodies, sharing one `Item` among all the requests that hold the same bytes.

    Several threads may read at once. At worst, one of them parses an item that was known.
    """

    def __init__(self) -> None:
        self._items: dict[bytes, Item] = {}
        self._size = 0
        self._room = _SLACK_BYTES
        self._fields: dict[str, tuple[Item, ...]] = {}  # the latest values of each, newest first
        self._recent: Recent[tuple[Item, ...], list[Item]] = Recent()  # by how the history opens
        self._remembering = threading.Lock()

    async def read_off_loop(self, data: bytes) -> Body:
        """As `read`, in a worker thread if the body is large."""
        if len(data) < _OFF_LOOP_BYTES:
            return self.read(data)
        return await asyncio.to_thread(self.read, data)

    def read(self, data: bytes) -> Body:
        scanner = Scanner(data)
        body = self.scan(scanner)
        scanner.finish()
        return body

    def scan(self, scanner: Scanner) -> Body:
        members: dict[str, Item | History] = {}
        start, known_bytes, fields = scanner.at, self._size, {}
        for key in scanner.members():
            if scanner.peek() == "[" and key in HISTORY_FIELDS:
                members[key] = self._history(scanner)
                continue
            known = self._fields.get(key, ())
            members[key] = item = self._item(scanner, known)
            fields[key] = known if item in known else (item, *known[: _FIELD_VARIANTS - 1])
        self._fields = fields
        body = Body(members, scanner.at - start, max(0, self._size - known_bytes))
        with self._remembering:
            self._remember(body)
        return body

    def _history(self, scanner: Scanner) -> History:
        items: list[Item] = []
        data = scanner.data
        for _ in scanner.elements():
            item = self._item(scanner, ())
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

    def _item(self, scanner: Scanner, likely: Iterable[Item]) -> Item:
        for known in likely:
            # A number may be the start of a longer one; anything that closes itself cannot.
            if known.raw[0] in b'{["' and scanner.data.startswith(known.raw, scanner.at):
                scanner.at += len(known.raw)
                return known
        raw = scanner.raw()
        if (item := self._items.get(raw)) is None:
            item = self._items[raw] = Item(raw)
            self._size += len(raw)
        return item

    def _remember(self, body: Body) -> None:
        """Lets go of items that none of the recent conversations holds."""
        self._recent.use(tuple(body.history[:_OPENING_ITEMS]), body.all_items(), body.size)
        if self._size > self._room:
            known = list(self._items.values())
            held = self._recent.newest_first()
            self._items = {item.raw: item for items in held for item in items}
            self._fields = {
                key: tuple(item for item in items if item.raw in self._items)
                for key, items in self._fields.items()
            }
            for item in known:
                if item.follower and item.follower.raw not in self._items:
                    item.follower = None
                if item.raw not in self._items:
                    item.memos.clear()  # it refers back to the item, and would await a collection
            self._size = sum(map(len, list(self._items)))
            self._room = _SLACK_BYTES + self._size * 5 // 4
