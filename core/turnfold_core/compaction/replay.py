"""Puts a checkpoint in place of the messages that it covers. Later stages see only the result."""

from collections.abc import Sequence
from dataclasses import replace

from turnfold_core.compaction.locate import Place
from turnfold_core.conversation import Message, Role
from turnfold_core.request import Request
from turnfold_core.view import own_message, without_reasoning

_LEAD_IN = "The conversation before this point was compacted. This summary stands in for it:"


def natively(place: Place, history: Request, *, strict: bool) -> Request:
    """With the provider's own window. `strict` says that the model refuses stale thinking."""
    checkpoint = place.checkpoint
    window = checkpoint.window_messages(history.api)
    known = {*checkpoint.user_texts, *(message.text for message in window)}
    before = [m for m in history.messages[: place.carrier or 0] if m.pinned or m.text not in known]
    resume = place.resumes_at(history, natively=True)
    tail = _tail(
        place, history, resume, drop_thinking=strict and not checkpoint.kept_thinking_holds
    )
    if checkpoint.is_opaque:
        return history.with_messages([*before, *window, *place.remainder, *tail])
    return history.with_messages(
        _with_state(place, history, [*window, *before, *place.remainder], tail)
    )


def readably(place: Place, history: Request, *, strict: bool) -> Request:
    """With the summary, which a host that replaced its history has put in place already."""
    if place.carrier is not None:
        tail = _tail(place, history, place.carrier + 1, drop_thinking=strict)
        return history.with_messages([*history.messages[: place.carrier + 1], *tail])
    checkpoint, api = place.checkpoint, history.api
    summary = history.messages[0].item.derive(
        "summary",
        (api, checkpoint.id),
        lambda: replace(
            own_message(api, api.says(f"{_LEAD_IN}\n\n{checkpoint.summary}")), pinned=True
        ),
    )
    # A host's own compaction item holds what the summary could not read.
    own = [m for m in history.messages[: checkpoint.length] if m.is_checkpoint][-1:]
    tail = _tail(place, history, checkpoint.length, drop_thinking=strict)
    return history.with_messages(_with_state(place, history, [*own, summary], tail))


def _tail(place: Place, history: Request, start: int, *, drop_thinking: bool) -> Sequence[Message]:
    if not drop_thinking:
        return history.messages[start:]
    kept = len(place.checkpoint.marks) - place.checkpoint.length
    stop = place.resumes_at(history, natively=False) + kept
    return [*without_reasoning(history.api, history.messages[start:stop]), *history.messages[stop:]]


def _with_state(
    place: Place, history: Request, head: list[Message], tail: Sequence[Message]
) -> list[Message]:
    """Restates covered system messages after the first new prompt, where all formats take one."""
    state = place.checkpoint.state_messages(history.api)
    kept = len(place.checkpoint.marks) - place.checkpoint.length
    after_prompt = (
        at + 1
        for at in range(kept, len(tail))
        if tail[at].role is Role.USER
        and (at + 1 == len(tail) or tail[at + 1].role is not Role.USER)
    )
    at = next(after_prompt, None) if state else None
    return [*head, *tail] if at is None else [*head, *tail[:at], *state, *tail[at:]]
