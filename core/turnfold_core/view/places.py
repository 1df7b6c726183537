"""Says for people where something is in a conversation, and what was asked there."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from textwrap import shorten

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Message, Origin, Text
from turnfold_core.hosts.commands import as_typed
from turnfold_core.runtime.masking import mask, printable

SLASH_COMMAND = re.compile(r"/[\w:-]+")

_SHOWN_CHARACTERS = 80
_MASKED_CHARACTERS = 1000  # far more than is shown, so that no credential is cut before masking


def in_words(conversation: Conversation, span: range) -> tuple[int, str]:
    """The turn in which a span begins, counted from 1, and its place in words."""
    turns, replies = conversation.turns, conversation.replies
    first, last = (
        bisect_right(turns, at, key=lambda turn: turn.start) for at in (span.start, span.stop - 1)
    )
    turn = turns[first - 1]
    earlier, start, stop, end = (
        bisect_left(replies, at) for at in (turn.start, span.start, span.stop, turn.stop)
    )
    if first < last or start == stop or (start, stop) == (earlier, end):
        return first, _numbered("turn", first, last)
    return first, f"turn {first}, {_numbered('step', start - earlier + 1, stop - earlier)}"


def first_words(messages: Sequence[Message]) -> str:
    """The start of the first thing that the user typed. A bare slash command says the least."""
    texts = (
        as_typed(part.text[:_MASKED_CHARACTERS]).strip()
        for message in messages
        for part in message.user_parts()
        if type(part) is Text and part.origin is Origin.AUTHOR
    )
    command = ""
    for text in filter(None, texts):
        if not SLASH_COMMAND.fullmatch(text):
            return printable_words(text)
        command = command or text
    return printable_words(command)


def printable_words(text: str) -> str:
    """Masked, on one line, and short."""
    return shortened(printable(" ".join(mask(text).split())), _SHOWN_CHARACTERS)


def shortened(text: str, length: int) -> str:
    """Cuts between words, or anywhere in a script that puts no spaces between them."""
    if len(text) <= length:
        return text
    whole_words = shorten(text, length, placeholder="…")
    return whole_words if len(whole_words) >= length / 2 else f"{text[: length - 1]}…"


def _numbered(noun: str, first: int, last: int) -> str:
    return f"{noun}s {first}-{last}" if first < last else f"{noun} {first}"
