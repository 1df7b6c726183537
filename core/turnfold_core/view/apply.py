"""Carries out a view's edits on a request."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, takewhile, zip_longest

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Call, Message, Part, Reasoning, Result, Role
from turnfold_core.formats import anthropic_clearing
from turnfold_core.formats.base import Api, unmarked
from turnfold_core.formats.request import Request
from turnfold_core.view import frame, markers, state, version_1
from turnfold_core.view.frame import Attached, Form
from turnfold_core.view.view import CLEARING, MARKERS, Fold, View


def apply(view: View, request: Request) -> Request:
    """What is sent. A result that the provider will clear has the size and key of its stand-in."""
    if not view.has_edits:
        return request
    forms = forms_of(view, request)
    messages = _assembled(view, request, forms)
    cleared = cleared_folds(view, request)
    own_marker = None if MARKERS in view.refused else request.api.marker_for_forms(request.body)
    if view.folds and (request.markers or own_marker):
        places = _lasting_ends(view, request, forms, messages)
        markers.add(request, messages, places, own_marker)
    if not cleared:
        return request.with_messages(messages)
    keep = sum(len(message.answers) for message in request.messages[cleared[-1].span.stop :])
    body = anthropic_clearing.with_edit(request.body, keep, view.kept_tools)
    return replace(request, messages=messages, body=body)


def headers_for(view: View, request: Request, own: Mapping[str, str]) -> dict[str, str]:
    """What the view needs beside the request's `own` headers."""
    is_clearing = cleared_folds(view, request)
    return anthropic_clearing.beta_header(own, request.body) if is_clearing else {}


def cleared_folds(view: View, request: Request) -> list[Fold]:
    """Those whose results this request asks the provider to clear."""
    cleared = [fold for fold in view.folds if fold.is_cleared]
    is_asked = cleared and CLEARING not in view.refused and request.api.can_clear(request.body)
    return cleared if is_asked else []


def cleared_calls(view: View, request: Request) -> set[str]:
    """The ids of the calls whose results this request asks the provider to clear."""
    messages = [m for fold in cleared_folds(view, request) for m in request[fold.span]]
    return _clearable_calls(messages, view.kept_tools)


def _clearable_calls(messages: Sequence[Message], kept_tools: frozenset[str]) -> set[str]:
    calls = (part for m in messages if m.calls for part in m.parts if type(part) is Call)
    return {call.id for call in calls if call.name not in kept_tools}


def size_left(view: View, fold: Fold, request: Request) -> int:
    """What the model still reads of a span, beside its form."""
    if not fold.is_cleared:
        return 0
    cleared = _clearable_calls(request[fold.span], view.kept_tools)
    return sum(message.tokens for message in _kept(view, request, fold.span, cleared))


def forms_of(view: View, request: Request) -> list[Message]:
    """One message for each fold."""
    about = frame.ABOUT if all(f.form.is_complete for f in view.folds[:1]) else version_1.ABOUT
    return [
        form_message(fold, request, "" if at else frame.preface(view.recall, about))
        for at, fold in enumerate(view.folds)
    ]


def form_message(fold: Fold, request: Request, opening: str = "") -> Message:
    form = fold.form
    if not form.is_complete:
        lines = list(version_1.lines(form, request[fold.span]))
    elif len(form.notes) > 1:
        pairs = zip_longest(form.notes, frame.attachments(request[fold.span]), fillvalue="")
        lines = list(chain.from_iterable(pairs))
    else:
        lines = [*form.notes]
    return _form_message(form, request.api, [opening, *lines])


def own_message(api: Api, message: Json) -> Message:
    own = replace(api.read(item := Item.of(message)), ours=True)
    item.memos.clear()  # without that reference cycle, a replaced form is freed at once
    return own


@lru_cache(64)
def own_text(api: Api, text: str) -> Message:
    return own_message(api, api.says(text))


def without_reasoning(api: Api, messages: Sequence[Message]) -> list[Message]:
    return [bare for message in messages if (bare := _without_reasoning(message, api))]


def _assembled(view: View, request: Request, forms: Sequence[Message]) -> list[Message]:
    added: dict[int, list[Message]] = defaultdict(list)  # by the message that they go in front of
    removed: dict[int, range] = {}
    for insert in view.inserts:
        added[insert.at].append(own_text(request.api, insert.text))
    for fold, form in zip(view.folds, forms, strict=True):
        added[fold.span.start if fold.at is None else fold.at].append(form)
        if not fold.is_cleared:
            removed[fold.span.start] = fold.span
    cleared = cleared_calls(view, request)

    messages: list[Message] = []
    waiting: list[Message] = []  # folded state, until there is a valid place for it
    at, length = 0, len(request.messages)
    for stop in sorted({*added, *removed, length}):
        if at < stop <= length:
            kept = _kept(view, request, range(at, stop), cleared)
            messages += _after_state(request.api, waiting, kept) if waiting else kept
            at = stop
        messages += added.get(stop, ())
        if span := removed.get(stop):
            waiting += [message for message in request[span] if message.state]
            at = span.stop
    return messages + state.in_force(request.api, waiting, ()) if waiting else messages


def _after_state(api: Api, waiting: list[Message], kept: list[Message]) -> list[Message]:
    """Empties `waiting` into `kept` just before its first reply, where every format takes it."""
    start = next((at for at, m in enumerate(kept) if m.state or m.role is Role.ASSISTANT), None)
    if start is None:
        return kept
    beside = list(takewhile(lambda message: message.state, kept[start:]))
    carried = state.in_force(api, waiting, beside)
    waiting.clear()
    return [*kept[:start], *carried, *kept[start + len(beside) :]]


def _kept(view: View, request: Request, span: range, cleared: set[str]) -> list[Message]:
    api, messages = request.api, list(request[span])
    media_at, media_place = view.media_from
    for at in range(span.start, min(span.stop, media_at + 1) if any(view.media_from) else 0):
        message = messages[at - span.start]
        if count := media_place if at == media_at else len(message.tool_media()):
            messages[at - span.start] = _without_media(message, api, count)
    if cleared:
        messages = [
            _cleared(m, cleared.intersection(m.answers)) if not cleared.isdisjoint(m.answers) else m
            for m in messages
        ]
    if view.drops_stale:
        stale = slice(max(0, view.stale.start - span.start), max(0, view.stale.stop - span.start))
        messages[stale] = without_reasoning(api, messages[stale])
    return messages


def _lasting_ends(
    view: View, request: Request, forms: Sequence[Message], messages: Sequence[Message]
) -> list[int]:
    """Where the next edit will begin: after the forms, and after the results that are cleared."""
    positions = {id(message): at for at, message in enumerate(messages)}
    in_place = [form for fold, form in zip(view.folds, forms, strict=True) if fold.at is None]
    ends = [positions[id(form)] for form in in_place[-1:]]
    if not (late := [fold for fold in view.folds if fold.at is not None]):
        return ends
    batches = {fold.at: fold for fold in late}  # the last fold of each
    *earlier, newest = (_end_of(fold, request, messages) for fold in list(batches.values())[-2:])
    is_new = request.last_reply < max(at or 0 for at in batches)
    # A request that adds a batch also marks the end of the batch before, which is still cached.
    places = [*(earlier or ends), newest, *ends] if is_new else [newest, *ends]
    return [place for place in places if place is not None]


def _end_of(fold: Fold, request: Request, messages: Sequence[Message]) -> int | None:
    """The last message that can take a marker, and that folding what follows will not touch."""
    first_call = next((m.calls for m in request.messages[fold.span.stop :] if m.calls), None)
    at = next((at for at, m in enumerate(messages) if m.calls == first_call), None)
    if at is not None and fold.is_cleared:
        return None if type(messages[at].parts[-1]) is Reasoning else at
    return next((n for n in reversed(range(at or 0)) if messages[n].role is Role.USER), None)


@memoized
def _form_message(form: Form, api: Api, lines: list[str | Attached]) -> Message:
    def block(piece: str | Attached) -> Json:
        if isinstance(piece, str):
            return api.text_block(piece)
        return unmarked(api.blocks(piece.message.item.value())[piece.attachment.position or 0])

    return own_message(api, api.user_message([block(p) for p in frame.framed(form, lines)]))


@memoized
def _without_reasoning(message: Message, api: Api) -> Message | None:
    if not message.has_reasoning:
        return message
    rest = api.without_reasoning(message.item.value())
    return api.read(Item.of(rest)) if rest else None


@memoized
def _without_media(message: Message, api: Api, count: int) -> Message:
    return api.read(Item.of(api.without_media(message.item.value(), count)))


@memoized
def _cleared(message: Message, calls: set[str]) -> Message:
    """What the model will read. The bytes that go out stay as they are."""
    parts: list[Part] = []
    is_cleared = False
    own = list(message.user_parts())
    for part in message.parts:
        if type(part) is Result:
            is_cleared = part.id in calls
            parts.append(Result(part.id, anthropic_clearing.PLACEHOLDER) if is_cleared else part)
        elif part in own or not is_cleared:
            parts.append(part)
    return Message.of(message.item, message.role, parts, markers=message.markers)
