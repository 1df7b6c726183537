"""A conversation together with the body that it was read from, and the way back to a body."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from turnfold_core.conversation import tokens
from turnfold_core.conversation.body import Body, History, Item
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker, Message, Role, spelled_out
from turnfold_core.formats.base import WRONG_SHAPE, Api, Unreadable, attachment, markers_in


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
            fixed = [_measured(body.members.get(field)) for field in api.fixed_fields]
        except WRONG_SHAPE as error:
            raise Unreadable(
                f"the body is not valid {api.name} ({type(error).__name__})"
            ) from error
        name, flaws = api.name, []

        def read(at: int, item: Item) -> Message:
            """A message that cannot be read is passed through, and costs no earlier view."""
            try:
                return api.read(item)
            except WRONG_SHAPE as error:
                flaws.append(
                    f"{api.history_field}[{at}] is not valid {name} ({type(error).__name__})"
                )
                return Message.of(item, Role.STATE, [attachment({"unreadable": item.value()})])

        messages = [
            item.derived.get(name) or read(at, item) for at, item in enumerate(history.items)
        ]
        preamble = list(takewhile(_is_instruction, messages))
        fixed += [(message.tokens, message.markers) for message in preamble]
        return cls(
            messages[len(preamble) :],
            sum(size for size, _ in fixed),
            api,
            body,
            preamble,
            [marker for _, markers in fixed for marker in markers],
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
        if len(run) == 1:
            return run[0].item
        return run[0].item.derive(
            "joined", run, lambda: Item.of(self.api.joined([m.item.value() for m in run]))
        )


def _is_instruction(message: Message) -> bool:
    return message.role is Role.STATE and not message.is_checkpoint


def _measured(field: Item | History | None) -> tuple[int, tuple[Marker, ...]]:
    if not isinstance(field, Item):
        return 0, ()

    def measure() -> tuple[int, tuple[Marker, ...]]:
        value = field.value()
        return tokens.count(spelled_out(value)), tuple(markers_in(value))

    return field.derive("size", None, measure)
