"""Notes on a conversation that need no model: the assistant's words, and a line for each call.

A summary stands in the user's role, so no tool's output goes into it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from turnfold_core.conversation import tokens
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Role, Text
from turnfold_core.conversation.text import clipped
from turnfold_core.hosts.base import Kind
from turnfold_core.hosts.calls import uses_in

_LEFT_OUT = "(Some older details are left out.)"
_LONGEST_TEXT = 4000  # characters
# When room runs out, lines of a lower rank go first, and of those the oldest.
_LOOKUP, _REMARK, _ACTION, _REPLY, _USERS = range(5)


class _Line(NamedTuple):
    rank: int
    text: str


def overview(conversation: Conversation, budget: int) -> str:
    """Within about `budget` tokens. The user's messages are quoted elsewhere, and only counted."""
    lines = list(_lines(conversation))
    kept = set()
    for at in sorted(range(len(lines)), key=lambda at: (lines[at].rank, at), reverse=True):
        budget -= tokens.count(lines[at].text)
        if budget >= 0 or lines[at].rank == _USERS:
            kept.add(at)
    texts = [line.text for at, line in enumerate(lines) if at in kept]
    return "\n".join([*texts, *[_LEFT_OUT] * (len(kept) < len(lines))])


def _lines(conversation: Conversation) -> Iterator[_Line]:
    prompts = 0
    for step in conversation.steps(range(len(conversation.messages))):
        messages = conversation[step]
        uses = uses_in(messages)
        for message in messages:
            if message.role is Role.ASSISTANT and (text := message.text.strip()):
                yield _Line(_REMARK if uses else _REPLY, clipped(text, _LONGEST_TEXT))
        for use in uses:
            rank = _LOOKUP if use.is_lookup else _ACTION
            yield _Line(rank, f"- {use.description}{' (failed)' * use.has_failed}")
            if use.kind is Kind.QUESTION and not use.has_failed:
                yield _Line(_USERS, f"  The answer: {clipped(use.result.text, _LONGEST_TEXT)}")
        if said := sum(type(part) is Text for m in messages for part in m.user_parts()):
            prompts += said
            yield _Line(_USERS, f"After user message {prompts}:")
