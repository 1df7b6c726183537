"""Finds where a checkpoint belongs in a host's history.

A host either keeps sending everything, which the chain of covered messages shows, or has replaced
those messages with the summary, wrapped in words of its own.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from turnfold_core.body import Item
from turnfold_core.compaction.checkpoint import Checkpoint, mark
from turnfold_core.conversation import Message, Role, Text
from turnfold_core.jsontext import Json
from turnfold_core.request import Request

_WORD = re.compile(r"&\w+;|(\w+)")
_CLOSING = re.compile(r"(?:</[\w-]+>|[^\w<])*")
_LONGEST_LEAD_IN = 400


@dataclass(frozen=True)
class Place:
    checkpoint: Checkpoint
    carrier: int | None = None  # the message that holds the summary
    remainder: tuple[Message, ...] = ()  # whatever else that message says

    def resumes_at(self, history: Request, *, natively: bool) -> int:
        """The first message after all that the checkpoint covers."""
        checkpoint, messages = self.checkpoint, history.messages
        covered = checkpoint.marks[: checkpoint.covered(natively=natively)]
        start = 0 if self.carrier is None else self.carrier + 1
        marks = [mark(message) for message in messages[start : start + len(covered)]]
        if self.carrier is None:
            return len(covered) if marks == covered else checkpoint.length
        for length in range(len(marks), 0, -1):
            if marks[0] == covered[-length] and marks[:length] == covered[-length:]:
                # A new prompt may well repeat the last one.
                is_new = all(m.role is Role.USER for m in messages[start : start + length])
                return start if is_new and len(covered) == checkpoint.length else start + length
        return start


def locate(checkpoint: Checkpoint, history: Request) -> Place | None:
    if (
        checkpoint.length <= len(history.messages)
        and history.chain(checkpoint.length) == checkpoint.chain
    ):
        return Place(checkpoint)
    for at, message in enumerate(history.messages[: history.opening + 1]):
        if (remainder := _beside_summary(checkpoint, history, message)) is not None:
            return Place(checkpoint, at, remainder)
    return None


def _beside_summary(
    checkpoint: Checkpoint, history: Request, message: Message
) -> tuple[Message, ...] | None:
    """None if `message` does not hold the summary."""
    api = history.api

    def search() -> tuple[Message, ...] | None:
        if len(message.text) < len(checkpoint.summary) // 2:
            return None
        value = message.item.value()
        blocks: list[Json] = api.blocks(value)
        for at, block in enumerate(blocks):
            if (rest := _without(checkpoint.summary, block.get("text", ""))) is not None:
                blocks[at : at + 1] = [{**block, "text": rest}] if rest else []
                left = {**value, api.content_field: blocks}
                return (api.read(Item.of(left)),) if blocks else ()
        return None

    if not any(type(part) is Text for part in message.parts):
        return None
    return message.item.derive(f"beside {checkpoint.id}", api, search)


def _without(summary: str, text: str) -> str | None:
    """`text` less the summary and its wrapping. Compares words, since hosts indent and escape."""
    words = [match for match in _WORD.finditer(text) if match[1]]
    sought = [match[1] for match in _WORD.finditer(summary) if match[1]]
    joined = _spaced([match[1] for match in words])
    if not sought or (found := joined.find(_spaced(sought))) < 0:
        return None
    first = joined.count(" ", 0, found)
    before, after = text[: words[first].start()], text[words[first + len(sought) - 1].end() :]
    after = after[_CLOSING.match(after).end() :]  # type: ignore[union-attr]
    return f"{before}\n{after}".strip() if len(before) > _LONGEST_LEAD_IN else after.strip()


def _spaced(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "
