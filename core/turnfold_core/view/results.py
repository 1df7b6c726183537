"""A conversation's tool results, each with its call and its place."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message, Role
from turnfold_core.hosts.calls import ToolUse, uses_in
from turnfold_core.view.view import Place

_STEPS_PER_BLOCK = 64  # the next request works out only the last block afresh


class Located(NamedTuple):
    place: Place
    step: range
    use: ToolUse


def located(conversation: Conversation, within: range) -> list[Located]:
    cuts, messages = conversation.cuts_in(within), conversation.messages
    results: list[Located] = []
    for at in range(0, len(cuts) - 1, _STEPS_PER_BLOCK):
        block = cuts[at : at + _STEPS_PER_BLOCK + 1]
        results += _in_block(messages[block[0]], messages[block[0] + 1 : block[-1]], block)
    return results


def located_in(conversation: Conversation, step: range) -> list[Located]:
    return _in_step(conversation[step], step)


def last_step(conversation: Conversation) -> range:
    """The last reply and what follows it, found without going over the whole history."""
    start = conversation.last_reply
    while start and conversation.messages[start - 1].role is Role.ASSISTANT:
        start -= 1
    return range(start, len(conversation.messages))


@memoized
def _in_block(first: Message, rest: Sequence[Message], cuts: Sequence[int]) -> list[Located]:
    messages, offset = [first, *rest], cuts[0]
    return [
        one
        for start, stop in pairwise(cuts)
        for one in _in_step(messages[start - offset : stop - offset], range(start, stop))
    ]


def _in_step(messages: Sequence[Message], step: range) -> list[Located]:
    uses = uses_in(messages) if len(step) > 1 else ()
    return [Located(Place(step.start + use.offset, use.index), step, use) for use in uses]
