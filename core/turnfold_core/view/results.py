"""A conversation's tool results, each with its call and its place."""

from typing import NamedTuple

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Role
from turnfold_core.hosts.calls import ToolUse, uses_in
from turnfold_core.view.view import Place


class Located(NamedTuple):
    place: Place
    step: range
    use: ToolUse


def located(conversation: Conversation, within: range) -> list[Located]:
    return [one for step in conversation.steps(within) for one in located_in(conversation, step)]


def located_in(conversation: Conversation, step: range) -> list[Located]:
    uses = uses_in(conversation[step]) if len(step) > 1 else ()
    return [Located(Place(step.start + use.offset, use.index), step, use) for use in uses]


def last_step(conversation: Conversation) -> range:
    """The last reply and what follows it, found without going over the whole history."""
    start = conversation.last_reply
    while start and conversation.messages[start - 1].role is Role.ASSISTANT:
        start -= 1
    return range(start, len(conversation.messages))
