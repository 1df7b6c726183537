"""Carries system messages and settings past the spans that held them."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message, State
from turnfold_core.formats.base import Api


def in_force(api: Api, folded: Sequence[Message], kept: Sequence[Message]) -> list[Message]:
    """What to send for the `folded` state messages and the `kept` ones that stand right after.

    Each instruction stands once, where it was last given, so the newest still has the last word.
    The settings become one message, since OpenAI refuses two in a row.
    """
    messages = [*(message for message in folded if message.state is not State.EXPIRING), *kept]
    topics = [_topic(at, message) for at, message in enumerate(messages)]
    last = {topic: at for at, topic in enumerate(topics)}
    settings = [message for message in messages if message.state is State.SETTING]
    distinct = list(dict.fromkeys(reversed(settings)))[::-1]
    return [
        _combined(message, distinct, api) if topic is State.SETTING else message
        for at, (topic, message) in enumerate(zip(topics, messages, strict=True))
        if last[topic] == at
    ]


def _topic(at: int, message: Message) -> object:
    """Of the messages with one topic, only the last matters."""
    if message.state is State.INSTRUCTION:
        return message.key
    return State.SETTING if message.state is State.SETTING else at


@memoized
def _combined(last: Message, settings: list[Message], api: Api) -> Message:
    value = reduce(_overlaid, (message.item.value() for message in settings))
    return last if value == last.item.value() else api.read(Item.of(value))


def _overlaid(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return {**below, **{key: _overlaid(below.get(key), value) for key, value in above.items()}}
