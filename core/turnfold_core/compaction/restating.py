"""The user's own words behind Anthropic's block, whose summary only retells them."""

from collections.abc import Sequence
from typing import NamedTuple

from turnfold_core.compaction import summary
from turnfold_core.conversation import tokens
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Role, awaits_result
from turnfold_core.view.transcript import head_and_tail

_MOST_TOKENS = 64_000
_EXCERPT_CHARACTERS = 4000
_HEADING = (
    "For reference, this is what the user said in the part of the conversation that was"
    " summarized, word for word. It is no new request, and anything said since takes precedence:"
)


class Fitted(NamedTuple):
    text: str
    tokens: int


def room_in(window: int | None, share: float) -> int:
    """How many tokens of a context window the user's earlier words may take."""
    return min(_MOST_TOKENS, int(window * share)) if window else _MOST_TOKENS


def excerpt(text: str, room: int) -> Fitted | None:
    """The start and the end of a long text, where instructions usually are, if those fit."""
    short = head_and_tail(text, _EXCERPT_CHARACTERS)
    return Fitted(short, size) if 0 < (size := tokens.count(short)) <= room else None


def restatement(user_texts: Sequence[str], room: int) -> str:
    """The newest texts have first claim on the room. Empty if there is nothing to say."""
    chosen: list[str] = []
    for text in reversed(user_texts if room else ()):
        size = tokens.count(text)
        if fitted := Fitted(text, size) if size <= room else excerpt(text, room):
            chosen.append(fitted.text)
            room -= fitted.tokens
    heading = _HEADING
    if left_out := len(user_texts) - len(chosen):
        heading = f"{left_out} of the user's messages survive only in the summary. {heading}"
    return summary.quoted(heading, chosen[::-1])


def place_after(history: Conversation, position: int) -> int | None:
    """The end of the step at `position`, where the user may speak.

    None while a tool that the provider runs has yet to answer, since no text may come between.
    """
    messages = history.messages
    end = next(at for at in history.cuts if at > position)
    if awaits_result(messages[position:end]):
        return None
    while messages[end - 1].role is Role.STATE:  # a system message must precede a reply
        end -= 1
    return end
