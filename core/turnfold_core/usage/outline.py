"""Describes a request for people: what was folded and kept, where, and what was asked there."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from textwrap import shorten

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.message import Message, Origin, Text
from turnfold_core.formats.request import Request
from turnfold_core.hosts.commands import as_typed
from turnfold_core.runtime.masking import mask, printable
from turnfold_core.store.sessions import TITLE, Figures, SpanRow, StretchRow
from turnfold_core.view.apply import apply, forms_of, size_left
from turnfold_core.view.view import View

_PROMPT_CHARACTERS = 80
_MASKED_CHARACTERS = 1000  # far more than is shown, so that no credential is cut before masking


def note_spans(figures: Figures, view: View, request: Request, conversation: str) -> None:
    """Lists the view's spans. Those that it lacks stay known, until others take their place."""
    figures.spans = [fold.form.id for fold in view.folds]
    is_shorter = view.folds or any(view.media_from)
    figures.span_saving = request.tokens - apply(view, request).tokens if is_shorter else 0
    current = set(figures.spans)
    for fold in view.folds:
        span, span_id = fold.span, fold.form.id
        if span_id in figures.prompts:
            continue
        for other, (_, _, owner, start, stop) in list(figures.places.items()):
            overlaps = owner == conversation and start < span.stop and span.start < stop
            if overlaps and other not in current:
                del figures.places[other]
                figures.prompts.pop(other, None)
        turn, words = place(request, span)
        figures.places[span_id] = SpanRow(turn, words, conversation, span.start, span.stop)
        prompt = first_words(request[span]) or first_words(request[request.turns[turn - 1]])
        figures.prompts[span_id] = prompt


def note_title(figures: Figures, history: Conversation) -> None:
    # The second request decides, since the first may be a host's own request for a title.
    if figures.requests <= 2 or not figures.prompts.get(TITLE):
        figures.prompts[TITLE] = first_words(history.messages)


def place(conversation: Conversation, span: range) -> tuple[int, str]:
    """The turn in which a span begins, counted from 1, and its place in words."""
    turns, replies = conversation.turns, conversation.replies
    first, last = (
        bisect_right(turns, at, key=lambda turn: turn.start) for at in (span.start, span.stop - 1)
    )
    turn = turns[first - 1]
    earlier, start, stop, end = (
        bisect_left(replies, at) for at in (turn.start, span.start, span.stop, turn.stop)
    )
    if first < last or start == stop or (start, stop) == (earlier, end):
        return first, _numbered("turn", first, last)
    return first, f"turn {first}, {_numbered('step', start - earlier + 1, stop - earlier)}"


def first_words(messages: Sequence[Message]) -> str:
    """Of the first thing that the user typed, masked and on one line."""
    typed = (
        as_typed(part.text[:_MASKED_CHARACTERS])
        for message in messages
        for part in message.user_parts()
        if type(part) is Text and part.origin is Origin.AUTHOR
    )
    words = " ".join(mask(next(filter(None, typed), "")).split())
    return shortened(printable(words), _PROMPT_CHARACTERS)


def shortened(text: str, length: int) -> str:
    """Cut between words, or anywhere in a script that puts no spaces between them."""
    whole_words = shorten(text, length, placeholder="…")
    return (
        whole_words if len(whole_words) >= min(len(text), length / 2) else f"{text[: length - 1]}…"
    )


def stretches(view: View, request: Request, why_kept: str) -> Iterator[StretchRow]:
    """`why_kept` is the planner's reason for leaving the messages after the last span."""

    def kept(span: range, why: str) -> Iterator[StretchRow]:
        if span:
            yield span.start, span.stop, None, request.size(span), request.size(span), why

    at = 0
    for fold, message in zip(view.folds, forms_of(view, request), strict=True):
        span, size = fold.span, message.tokens + size_left(view, fold, request)
        why = "cleared by the provider" if fold.is_cleared else f"folded by {fold.form.model}"
        if at < span.start:
            yield from kept(range(at, span.start), _why_passed_over(request[range(at, span.start)]))
        yield span.start, span.stop, fold.form.id, request.size(span), size, why
        at = span.stop
    yield from kept(range(at, len(request.messages)), why_kept)


def _why_passed_over(messages: Sequence[Message]) -> str:
    if any(message.pinned for message in messages):
        return "cannot be moved: loaded tools, a checkpoint, or an item of an unknown kind"
    if all(message.user_tokens for message in messages):
        return "the user's own words"
    return "too small to gain from a form, or still without one"


def _numbered(noun: str, first: int, last: int) -> str:
    return f"{noun}s {first}-{last}" if first < last else f"{noun} {first}"
