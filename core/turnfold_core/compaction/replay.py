"""Puts a checkpoint in place of the messages that it covers. Later stages see only the result.

A replayed request is a head, which stands for the past, and then the host's own messages. Thinking
is bound to the head that it was written under, so whenever the head changes, all thinking so far
is stale, and stays out of requests to a model that would refuse it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from turnfold_core.compaction import restating, summary
from turnfold_core.compaction.checkpoint import Checkpoint, Use, joined_keys
from turnfold_core.compaction.locate import CheckpointPlace
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message, Role, State, digest
from turnfold_core.formats import anthropic_compaction
from turnfold_core.formats.base import Api
from turnfold_core.formats.compaction import attachments_in, compaction_in
from turnfold_core.formats.profile import profile_of
from turnfold_core.formats.request import Request
from turnfold_core.view.apply import own_message, own_text, without_reasoning
from turnfold_core.view.state import in_force

_LEAD_IN = "The conversation before this point was compacted. This summary stands in for it:"
_MISSING = "The user then said, word for word:"
_CARRY_ON = "Carry on from the summary above."


class Layout(NamedTuple):
    request: Request  # the host's, with the system prompt and fields that go out
    head: Sequence[Message]
    resume: int  # the first of the host's messages that follows the head
    state: Sequence[Message] = ()  # system messages to say again
    keeps_thinking: bool = False  # the kept messages' own, from before the compaction
    deferred: Sequence[Message] = ()  # the user's covered words, to go after that thinking


class _Splice(NamedTuple):
    span: range  # of the host's messages
    messages: Sequence[Message]  # what goes out in its place


def fits_natively(place: CheckpointPlace) -> bool:
    """Whether the provider's window can stand in this history at all."""
    checkpoint, messages = place.checkpoint, place.history.messages
    resume = place.kept_end if checkpoint.is_opaque else place.covered_end
    if resume is None or not checkpoint.window:
        return False
    # The host has since compacted by itself, and its item covers ours.
    if any(m.pinned and m.is_checkpoint for m in (*place.before, *messages[resume:])):
        return False
    return checkpoint.is_opaque or anthropic_compaction.takes_block(place.history.body)


def natively(place: CheckpointPlace) -> Layout:
    history, remainder = place.history, place.remainder
    if place.summary_at is not None and place.summary_at < 0:
        preamble = list(history.preamble)
        at = len(preamble) + place.summary_at
        preamble[at : at + 1] = remainder
        history, remainder = replace(history, preamble=preamble), ()
    return (_behind_blob if place.checkpoint.is_opaque else _behind_block)(
        place, history, remainder
    )


def _behind_blob(place: CheckpointPlace, history: Request, remainder: Sequence[Message]) -> Layout:
    """OpenAI's window covers the kept messages too."""
    window = place.checkpoint.window_messages
    held = {message.key for message in window}
    before = [message for message in place.before if message.key not in held]
    resume = place.kept_end or place.start
    if resume > place.start:  # so the remainder is older than what the host kept
        remainder = [message for message in remainder if message.key not in held]
    # Two settings in a row are refused, so the window's become one with the host's next.
    following = leading_settings(history.messages[resume:])
    settings = in_force(history.api, [m for m in window if m.state is State.SETTING], following)
    rest = [message for message in window if message.state is not State.SETTING]
    return Layout(history, [*before, *rest, *remainder, *settings], resume + len(following))


def _behind_block(place: CheckpointPlace, history: Request, remainder: Sequence[Message]) -> Layout:
    """Anthropic's block is followed by the kept messages, where possible with nothing between."""
    checkpoint, window = place.checkpoint, place.checkpoint.window_messages
    history = replace(history, body=anthropic_compaction.with_beta(history.body))
    settings = leading_settings(history.messages[place.covered_end :])
    resume, kept_end = place.covered_end + len(settings), place.kept_end or place.covered_end
    between = [*place.before, *_missing(place), *remainder]
    following = history.messages[resume].role if resume < len(history.messages) else Role.STATE
    # The block is the assistant's, and a reply or a system message needs the user before it.
    needs_user = following is Role.STATE or (following is Role.ASSISTANT and resume >= kept_end)
    if needs_user and not (between and between[-1].role is Role.USER):
        between.append(own_text(history.api, _CARRY_ON))
    state, restated = [*checkpoint.state_messages, *settings], _restated(place)
    holds = not between and place.is_intact and checkpoint.kept_thinking_holds
    is_bound = profile_of(checkpoint.owner.model).refuses_stale_thinking
    if holds and is_bound and _last_kept_thinking(place) is not None:
        return Layout(history, window, resume, state, keeps_thinking=True, deferred=restated)
    return Layout(history, [*window, *restated, *between], resume, state, holds)


def readably(place: CheckpointPlace) -> Layout:
    """With the summary, which a host that replaced its history has put in place already."""
    history = place.history
    given_up = history.messages[: place.start]
    if place.summary_at is not None:
        return Layout(history, [*given_up, *_restated(place), *_missing(place)], place.start)
    head = _summarized(given_up[0], given_up[1:], history.api, place.checkpoint)
    return Layout(history, head, place.start, state_in(given_up))


def use_after(layout: Layout, place: CheckpointPlace) -> Use:
    """The checkpoint's use, once a request with this layout has gone out."""
    earlier, length = place.checkpoint.use, len(place.history.messages)
    head = digest(place.history.api.name, joined_keys([*layout.head, *layout.deferred]).hex()).hex()
    if head == earlier.head:
        stale = min(earlier.stale, length)
    else:
        is_unedited = not layout.state or _first_new_reply(place, layout) == length
        stale = 0 if layout.keeps_thinking and is_unedited and not earlier.head else length
    is_repeated = earlier.is_repeated or place.repeats_a_prompt
    return Use(head=head, stale=stale, first_length=_first_length(place), is_repeated=is_repeated)


def assemble(layout: Layout, place: CheckpointPlace, stale: int) -> Request:
    """Without the thinking of the host's first `stale` messages."""
    messages, api = place.history.messages, place.history.api

    def stretch(start: int, stop: int) -> list[Message]:
        middle = min(max(start, stale), stop)
        return [*without_reasoning(api, messages[start:middle]), *messages[middle:stop]]

    sent, at = list(layout.head), layout.resume
    splices = [*_deferred_words(layout, place), *_carried_state(layout, place)]
    for span, spliced in sorted(splices, key=lambda splice: splice.span.start):
        sent += [*stretch(at, span.start), *spliced]
        at = span.stop
    return layout.request.with_messages([*sent, *stretch(at, len(messages))])


def leading_settings(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.state is State.SETTING, messages))


def _deferred_words(layout: Layout, place: CheckpointPlace) -> Iterator[_Splice]:
    thinking = _last_kept_thinking(place) if layout.deferred else None
    if thinking is not None and (at := restating.place_after(place.history, thinking)):
        yield _Splice(range(at, at), layout.deferred)


def _carried_state(layout: Layout, place: CheckpointPlace) -> Iterator[_Splice]:
    """Joins the host's own system messages before the first new reply, less what it said again."""
    if not layout.state:
        return
    messages = place.history.messages
    start = stop = _first_new_reply(place, layout)
    while start > layout.resume and messages[start - 1].state:
        start -= 1
    since = messages[layout.resume : start]
    if (messages[stop - 1] if stop > layout.resume else layout.head[-1]).role is Role.ASSISTANT:
        return
    restated = {message.key for message in since if message.role is Role.STATE}
    is_reset = any(message.state is State.SETTING for message in since)
    state = [
        m for m in layout.state if not (is_reset if m.state is State.SETTING else m.key in restated)
    ]
    yield _Splice(range(start, stop), in_force(place.history.api, state, messages[start:stop]))


def state_in(messages: Sequence[Message]) -> list[Message]:
    """What still applies once `messages` are gone."""
    return [m for m in messages if m.role is Role.STATE and not m.answers and not m.is_checkpoint]


def _first_new_reply(place: CheckpointPlace, layout: Layout) -> int:
    """Just before it, every format takes a system message, and no kept thinking goes stale."""
    messages = place.history.messages
    for at in range(max(place.kept_end or 0, layout.resume), len(messages)):
        before = messages[at - 1] if at > layout.resume else layout.head[-1]
        if messages[at].role is Role.ASSISTANT and before.role is not Role.ASSISTANT:
            return at
    return len(messages)


@memoized
def _summarized(
    first: Message, rest: Sequence[Message], api: Api, checkpoint: Checkpoint
) -> list[Message]:
    given_up = [first, *rest]
    text = summary.compose(checkpoint.label.serial, checkpoint.user_texts, checkpoint.notes)
    attached = [block for message in given_up for block in attachments_in(api, message)]
    message = own_message(
        api, api.user_message([api.text_block(f"{_LEAD_IN}\n\n{text}"), *attached])
    )
    # A host's own compaction item holds what the summary could not read.
    hosts = [api.read(Item.of(compaction_in(api, m))) for m in given_up if m.is_checkpoint]
    return [*hosts[-1:], replace(message, pinned=True)]


def _last_kept_thinking(place: CheckpointPlace) -> int | None:
    """The host may have gone on working while the checkpoint was being made."""
    kept = range(place.covered_end, max(place.kept_end or 0, _first_length(place)))
    return next((at for at in reversed(kept) if place.history.messages[at].has_reasoning), None)


def _first_length(place: CheckpointPlace) -> int:
    recorded, length = place.checkpoint.use.first_length, len(place.history.messages)
    return length if recorded is None else min(recorded, length)


def _restated(place: CheckpointPlace) -> list[Message]:
    if not (text := place.checkpoint.restatement):
        return []
    message = own_text(place.history.api, text)
    return [] if message.key in place.history.keys else [message]


def _missing(place: CheckpointPlace) -> list[Message]:
    if not (prompts := place.missing_prompts()):
        return []
    return [own_text(place.history.api, summary.quoted(_MISSING, prompts))]
