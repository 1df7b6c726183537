"""Finds where a checkpoint belongs in a host's history.

A host either keeps sending everything, which its content keys show, or has put the summary in
place of the covered messages. What it kept after the summary is observed, not taken on trust.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turnfold_core.compaction import wrapping
from turnfold_core.compaction.checkpoint import KEY_BYTES, Checkpoint, count_within, joined_keys
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message, Role
from turnfold_core.formats.base import Api
from turnfold_core.formats.request import Request


@dataclass(frozen=True)
class CheckpointPlace:
    """Positions count the host's messages."""

    checkpoint: Checkpoint
    history: Request
    start: int  # after the summary, or after the covered messages where the host still has them
    covered_end: int  # later than `start` where the host kept more than it said
    kept_end: int | None  # none where the history parts from the kept messages halfway
    is_intact: bool  # whether all the kept messages are there
    summary_at: int | None = None  # the message that holds it; negative in the preamble
    remainder: tuple[Message, ...] = ()  # whatever else that message says

    @property
    def before(self) -> Sequence[Message]:
        """What the host sends ahead of the summary."""
        return self.history.messages[: max(self.summary_at or 0, 0)]

    @property
    def is_quotation(self) -> bool:
        """Whether a lone prompt embeds the summary, as a request for a title does."""
        is_lone = self.history.opening == len(self.history.messages)
        return is_lone and any(message.is_prompt for message in self.remainder)

    @property
    def repeats_a_prompt(self) -> bool:
        """Whether all that follows the summary is a covered prompt, typed again."""
        after = self.history.messages[self.start :]
        if self.summary_at is None or self.kept_end != self.start or not after:
            return False
        return (
            all(m.role is Role.USER for m in after) and after[0].key in self.checkpoint.history_keys
        )

    def missing_prompts(self) -> list[str]:
        """Those that the host said it would keep, and did not. No summary has them."""
        if self.summary_at is None or self.is_intact:
            return []
        beside = [*self.before, *self.remainder]
        later = [m.text.strip() for m in self.history.messages[self.start :] if m.user_tokens]
        return [
            prompt
            for prompt in self.checkpoint.kept_prompts
            if not any(prompt in message.text for message in beside)
            and not any(_same_opening(prompt, text) for text in later)
        ]


class _Embedded(NamedTuple):
    found: wrapping.Found
    remainder: tuple[Message, ...]


def by_keys(checkpoint: Checkpoint, history: Request, keys: bytes) -> CheckpointPlace | None:
    length, messages = checkpoint.label.length, history.messages
    if not keys.startswith(checkpoint.history_keys[:length]):
        return None
    if (start := count_within(messages, length)) is None:
        return None
    is_whole = keys.startswith(checkpoint.history_keys)
    kept_end = count_within(messages, len(checkpoint.history_keys)) if is_whole else None
    return CheckpointPlace(checkpoint, history, start, start, kept_end, kept_end is not None)


def summary_candidates(history: Request) -> Iterator[tuple[int, Message]]:
    """The messages that could hold a summary: those up to the first reply that says anything."""
    for at in range(-len(history.preamble), 0):
        yield at, history.preamble[at]
    for at, message in enumerate(history.messages):
        yield at, message
        if message.role is Role.ASSISTANT and message.key:
            return


def by_summary(
    checkpoint: Checkpoint, history: Request, at: int, message: Message, *, is_own: bool
) -> CheckpointPlace | None:
    searched = _searches(message, history.api)
    if checkpoint.summary not in searched:
        searched[checkpoint.summary] = _embedded(checkpoint.summary, history.api, message)
    if not (embedded := searched[checkpoint.summary]):
        return None
    place = replace(
        _aligned(checkpoint, history, max(at + 1, 0)), summary_at=at, remainder=embedded.remainder
    )
    # A short text is the summary only where nothing else would explain them.
    is_expected = (is_own and message.role is Role.USER) or place.kept_end != place.start
    is_likely = (
        embedded.found.is_plausible and is_expected and message.key not in checkpoint.history_keys
    )
    return place if embedded.found.is_certain or is_likely else None


def likelihood(place: CheckpointPlace) -> tuple[int, int, bool, bool]:
    """Orders the checkpoints whose summaries one history holds, even where their text is equal."""
    checkpoint = place.checkpoint
    opening = joined_keys(place.history.messages[: place.start + 1])
    return (
        place.summary_at or 0,
        len(checkpoint.summary),
        (place.kept_end or 0) > place.start,
        not checkpoint.history_keys.startswith(
            opening
        ),  # else this branch is older than the checkpoint
    )


def _aligned(checkpoint: Checkpoint, history: Request, start: int) -> CheckpointPlace:
    after = history.messages[start:]
    ours, theirs, length = checkpoint.history_keys, joined_keys(after), checkpoint.label.length
    said = [length] if length < len(ours) else []
    for offset in (*said, *_occurrences(theirs[:KEY_BYTES], ours)):
        if not theirs.startswith(ours[offset:]):
            continue
        covered = count_within(after, max(length - offset, 0))
        kept = count_within(after, len(ours) - offset)
        if covered is None or kept is None:
            continue
        # The user may say the same thing again, and even get the same answer.
        has_reply = any(message.role is Role.ASSISTANT for message in after[:kept])
        if said or (has_reply and not checkpoint.use.is_repeated):
            return CheckpointPlace(
                checkpoint, history, start, start + covered, start + kept, offset <= length
            )
    parts_halfway = said and theirs.startswith(ours[length : length + KEY_BYTES])
    return CheckpointPlace(
        checkpoint, history, start, start, None if parts_halfway else start, not said
    )


def _occurrences(key: bytes, keys: bytes) -> Iterator[int]:
    at = keys.find(key) if key else -1
    while at >= 0:
        yield at
        at = keys.find(key, at + KEY_BYTES)


@memoized
def _searches(message: Message, api: Api) -> dict[str, _Embedded | None]:
    """By summary, since several checkpoints may compete for one message on every request."""
    return {}


def _embedded(summary: str, api: Api, message: Message) -> _Embedded | None:
    value = message.item.value()
    blocks = api.blocks(value)
    for at, block in enumerate(blocks):
        if found := wrapping.find(summary, block.get("text") or ""):
            blocks[at : at + 1] = [{**block, "text": found.rest}] if found.rest else []
            content = found.rest if isinstance(value[api.content_field], str) else blocks
            rest = api.read(Item.of({**value, api.content_field: content}))
            return _Embedded(found, (rest,) if rest.key else ())
    return None


def _same_opening(one: str, other: str) -> bool:
    """Hosts add reminders to the newest prompt, and take them off later."""
    shorter, longer = sorted((one, other), key=len)
    return bool(shorter) and f"{longer}\n".startswith(f"{shorter}\n")
