"""A conversation together with the body that it was read from, and the way back to a body."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from turnfold_core.conversation import tokens
from turnfold_core.conversation.body import Body, History, Item
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Attachment, Marker, Message, Role, State, spelled_out
from turnfold_core.formats.base import WRONG_SHAPE, Api, Unreadable, is_deferred, loaded, markers_in

_TOOL_NAME = re.compile(r'"(?:tool_)?name":"([^"]+)"')


@dataclass(frozen=True)
class Request(Conversation):
    api: Api
    body: Body
    preamble: Sequence[Message]  # the leading system messages
    fixed_markers: Sequence[Marker]
    flaw: str | None = None  # why one of the messages could not be read

    @classmethod
    def read(cls, api: Api, body: Body) -> "Request":
        history = body.members.get(api.history_field)
        if not isinstance(history, History):
            raise Unreadable(f"the body has no list of {api.history_field}")
        try:
            if api.holds_history(body):
                raise Unreadable("the provider holds part of the history")
            fixed = [
                _measured(field)
                for name in api.fixed_fields
                if isinstance(field := body.members.get(name), Item)
            ]
        except WRONG_SHAPE as error:
            raise Unreadable(
                f"the body is not valid {api.name} ({type(error).__name__})"
            ) from error
        flaws = []

        def read(at: int, item: Item) -> Message:
            """A message that cannot be read is passed through, and costs no earlier view."""
            try:
                return api.read(item)
            except WRONG_SHAPE as error:
                flaws.append(
                    f"{api.history_field}[{at}] is not valid {api.name} ({type(error).__name__})"
                )
                return Message.of(item, Role.STATE, [api.attachment({"unreadable": item.value()})])

        known = api.already_read(history.items)
        messages = [message or read(at, history.items[at]) for at, message in enumerate(known)]
        preamble = list(takewhile(_is_instruction, messages))
        fixed += [_Size(message.tokens, message.markers, {}) for message in preamble]
        return cls(
            messages[len(preamble) :],
            sum(size.tokens + _loaded_since(size.deferred, messages) for size in fixed),
            api,
            body,
            preamble,
            [marker for size in fixed for marker in size.markers],
            next(iter(flaws), None),
        )

    def with_messages(self, messages: Sequence[Message]) -> "Request":
        return replace(self, messages=messages)

    def extended(self, *items: Json) -> "Request":
        return self.with_messages([*self.messages, *(self.api.read(Item.of(i)) for i in items)])

    def with_instruction(self, text: str) -> "Request":
        """Adds `text` to the system prompt, unless it is there."""
        fields = (self.api.history_field, *self.api.fixed_fields)
        bare = self.with_messages([]).to_body().members
        before = Body({field: bare[field] for field in fields if field in bare}).value()
        if text in spelled_out(before):
            return self
        after = self.api.with_instruction(before, text)
        changes = Body.of({key: value for key, value in after.items() if value != before.get(key)})
        body = Body({**bare, **changes.members})
        return Request.read(self.api, body).with_messages(self.messages)

    @cached_property
    def markers(self) -> list[Marker]:
        """In the order that the provider reads them."""
        inside = [marker for message in self.messages for marker in message.markers]
        return [*self.fixed_markers, *inside, *self.api.body_markers(self.body)]

    @cached_property
    def size_in_bytes(self) -> int:
        fields = [member for member in self.body.members.values() if isinstance(member, Item)]
        items = [message.item for message in (*self.preamble, *self.messages)]
        return sum([len(item.raw) for item in (*fields, *items)]) + len(items)

    @property
    def most_bytes(self) -> int:
        """A quick upper bound on `size_in_bytes`, for a request whose messages have not grown."""
        return self.body.size or self.size_in_bytes

    def to_body(self) -> Body:
        items = [message.item for message in self.preamble]
        items += self._joined() if self.api.roles_alternate else [m.item for m in self.messages]
        return self.body.with_history(self.api.history_field, items)

    def _joined(self) -> Iterator[Item]:
        """Merges each of our messages with the user messages beside it."""
        run: list[Message] = []
        for message in self.messages:
            if run and not (message.role is Role.USER and (message.ours or run[-1].ours)):
                yield self._merged(run)
                run = []
            if message.role is Role.USER:
                run.append(message)
            else:
                yield message.item
        if run:
            yield self._merged(run)

    def _merged(self, run: list[Message]) -> Item:
        return run[0].item if len(run) == 1 else _as_one(run[0], run[1:], self.api)


class _Size(NamedTuple):
    tokens: int
    markers: tuple[Marker, ...]
    deferred: dict[str, int]  # what each tool will cost once it is loaded, by name


@memoized
def _as_one(first: Message, rest: list[Message], api: Api) -> Item:
    return Item.of(api.joined([message.item.value() for message in (first, *rest)]))


def _is_instruction(message: Message) -> bool:
    return message.role is Role.STATE and not message.is_checkpoint


@memoized
def _measured(field: Item) -> _Size:
    value = field.value()
    deferred = filter(is_deferred, value if isinstance(value, list) else ())
    return _Size(
        tokens.count(spelled_out(loaded(value))),
        tuple(markers_in(value)),
        {tool.get("name", ""): tokens.count(spelled_out(tool)) for tool in deferred},
    )


def _loaded_since(deferred: dict[str, int], messages: Sequence[Message]) -> int:
    """Anthropic loads a deferred tool where a message refers to it."""
    holders = (m for m in messages if m.pinned or m.state is State.TOOL_CHANGE) if deferred else ()
    names = {name for message in holders for name in _tool_references(message)}
    return sum(deferred.get(name, 0) for name in names)


@memoized
def _tool_references(message: Message) -> list[str]:
    blocks = [part.text for part in message.parts if type(part) is Attachment]
    return _TOOL_NAME.findall("".join(block for block in blocks if "tool_reference" in block))
