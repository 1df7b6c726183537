"""Asks Anthropic to clear old results, and works out what the model will then read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Attachment, Call, Message, Part, Result
from turnfold_core.formats import anthropic_clearing
from turnfold_core.formats.request import Request

_STAND_IN = anthropic_clearing.PLACEHOLDER


def asked(request: Request, cut: int, kept_tools: Collection[str]) -> Request:
    """`request` with the edit that clears the results in its first `cut` messages."""
    messages = request.messages
    calls = (part for m in messages if m.calls for part in m.parts if type(part) is Call)
    excluded = {call.id for call in calls if call.name in kept_tools}
    keep = sum(1 for message in messages[cut:] for _ in _clearable(message, excluded))
    read = [
        _cleared(message, doomed) if (doomed := set(_clearable(message, excluded))) else message
        for message in messages[:cut]
    ]
    body = anthropic_clearing.with_edit(request.body, keep, kept_tools)
    return replace(request, messages=[*read, *messages[cut:]], body=body)


def cleared_calls(sent: Sequence[Message]) -> set[str]:
    """The ids of the calls whose results the provider is asked to clear."""
    results = (part for m in sent if m.answers for part in m.parts if type(part) is Result)
    return {result.id for result in results if result.text is _STAND_IN}


def _clearable(message: Message, excluded: Collection[str]) -> Iterator[str]:
    """The API counts no other uses. If we did, its cut would move, and the cache be lost."""
    parts = message.parts if message.answers else ()
    for at, part in enumerate(parts):
        if type(part) is Result and part.id not in excluded:
            has_media = any(_is_in_result(after) for after in parts[at + 1 : at + 2])
            if has_media or anthropic_clearing.is_worth_clearing(part.text):
                yield part.id


def _is_in_result(part: Part) -> bool:
    return type(part) is Attachment and part.position is None


@memoized
def _cleared(message: Message, calls: set[str]) -> Message:
    """What the model will read. The bytes that go out stay as they are."""
    parts: list[Part] = []
    is_cleared = False
    for part in message.parts:
        if type(part) is Result:
            is_cleared = part.id in calls
            parts.append(Result(part.id, _STAND_IN) if is_cleared else part)
        elif not (is_cleared and _is_in_result(part)):
            parts.append(part)
    return Message.of(message.item, message.role, parts, markers=message.markers)
