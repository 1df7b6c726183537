"""The entries of one step, which depend on nothing outside it."""

import json
from collections.abc import Iterator, Sequence

from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import (
    Attachment,
    Call,
    Message,
    Origin,
    Reasoning,
    Result,
    Role,
    Text,
    spelled_out,
)
from turnfold_core.folding.notes.calls import ToolUse
from turnfold_core.folding.notes.entry import Entry, Rank, Tag
from turnfold_core.folding.notes.output import clipped

# In characters. A shorter thought only announces the call that follows it.
SHORTEST_THOUGHT = 100
THOUGHT = 1000


def entries_of(step: Sequence[Message]) -> list[Entry]:
    return _entries(step[0], step[1:])


def uses_in(step: Sequence[Message]) -> list[ToolUse]:
    return _uses(step[0], step[1:])


@memoized
def _uses(first: Message, rest: Sequence[Message]) -> list[ToolUse]:
    """Calls that share an id, as Gemini's without one do, take their results in order."""
    parts = [part for message in (first, *rest) for part in message.parts]
    results: dict[str, list[Result]] = {}
    for part, before in zip(parts[::-1], [*parts[-2::-1], None], strict=False):
        if type(part) is Result:
            results.setdefault(part.id, []).append(part)
        elif type(part) is Attachment and (call_id := _hosted_call(part, before)):
            results.setdefault(call_id, []).append(Result(call_id, _readable(part)))
    calls = (part for part in parts if type(part) is Call)
    return [ToolUse(c, results[c.id].pop() if results.get(c.id) else None) for c in calls]


@memoized
def _entries(first: Message, rest: Sequence[Message]) -> list[Entry]:
    uses = iter(_uses(first, rest))
    has_calls = any(message.calls for message in (first, *rest))
    entries: list[Entry] = []
    for message in (first, *rest):
        if message.role is not Role.ASSISTANT:
            entries += _user_entries(message)
            continue
        for part in message.parts:
            if type(part) is Call:
                entries += next(uses).entries()
            elif type(part) is Text and (text := part.text.strip()):
                entries.append(Entry(text, Rank.REMARK if has_calls else Rank.REPLY))
            elif type(part) is Reasoning and len(text := part.text.strip()) > SHORTEST_THOUGHT:
                thought = f"(thought) {clipped(text, THOUGHT)}"
                entries.append(Entry(thought, Rank.LOOKUP, is_thought=True))
    return entries


def _user_entries(message: Message) -> Iterator[Entry]:
    for part in message.user_parts():
        if isinstance(part, Attachment):
            yield Entry("", Rank.USER, Tag.ATTACHMENT)
        else:
            yield Entry(
                part.text, Rank.USER, Tag.USER if part.origin is Origin.AUTHOR else Tag.HOST
            )
    if count := len(message.tool_media()):
        yield Entry(f"  (images or documents left out: {count})", Rank.OUTPUT)


def _hosted_call(block: Attachment, before: object) -> str:
    """The id of the call that the provider ran itself, if this block is its result."""
    is_own_item = type(before) is Call and block.kind.endswith("_call")
    return before.id if isinstance(before, Call) and is_own_item else block.call_id


def _readable(block: Attachment) -> str:
    if block.size:
        return ""
    fields = json.loads(
        block.text, object_hook=lambda o: {k: v for k, v in o.items() if "encrypted" not in k}
    )
    return spelled_out(fields)
