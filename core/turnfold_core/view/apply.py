"""Carries out a view's edits on a request."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message, Role, State
from turnfold_core.formats import anthropic_clearing
from turnfold_core.formats.base import Api
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.request import Request
from turnfold_core.view import clearing, markers, state
from turnfold_core.view.view import Shape, View


class _ResultEdit(NamedTuple):
    """To one of a message's results."""

    nth: int
    text: str
    is_added: bool  # to the result's end, and not in its place


class _Assembly:
    """The messages to send. What left-out ones still have to say waits for the next reply."""

    def __init__(self, api: Api) -> None:
        self.messages: list[Message] = []
        self.origins: list[int] = []  # for each, its position in the history
        self._api = api
        self._state: list[tuple[int, Message]] = []
        self._has_gap = False  # since the last reply
        self._remarks: list[Message] = []

    def send(self, at: int, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.role is Role.ASSISTANT:
                self._carry_state(at)
                if self._remarks:
                    message = _with_opening(message, self._api, self._take_remarks())
            elif self._remarks and message.role is Role.USER:
                self.finish(at)  # the user broke in, and no reply followed
            self.messages.append(message)
            self.origins.append(at)

    def leave_out(self, at: int, message: Message, *, keeps_words: bool) -> None:
        self._has_gap = True
        if message.state is State.EXPIRING:
            return
        if message.state:
            self._state.append((at, message))
        elif keeps_words:
            self._remarks.append(message)

    def finish(self, at: int) -> None:
        for last in self._remarks[-1:]:
            self.send(at, [_in_place_of(last, self._api, self._take_remarks())])
        self._carry_state(at)

    def _take_remarks(self) -> str:
        remarks, self._remarks = self._remarks, []
        return "\n\n".join(message.text for message in remarks)

    def _carry_state(self, at: int) -> None:
        if not self._has_gap:
            return
        beside = list(takewhile(lambda message: message.state, reversed(self.messages)))[::-1]
        start = len(self.messages) - len(beside)
        given = [*self._state, *zip(self.origins[start:], beside, strict=True)]
        in_order = [message for _, message in sorted(given, key=lambda pair: pair[0])]
        self.messages[start:] = carried = state.in_force(self._api, (), in_order)
        self.origins[start:] = [at] * len(carried)
        self._state, self._has_gap = [], False


def apply(view: View, request: Request) -> Request:
    """What is sent. A result that the provider will clear has the size and key of its stand-in."""
    if not view.has_edits:
        return request
    length = _edited_length(view, request)
    edited = _edited(view, request.api, request.messages[:length]).messages
    messages = [*edited, *request.messages[length:]]
    own_marker = request.api.marker_for_forms(request.body)
    if view.folds and (request.markers or own_marker) and Edit.MARKERS not in view.refused:
        lasting, reused, changed_at = view.marks
        wanted = (reused, *lasting) if request.last_reply < changed_at else lasting
        markers.add(request, messages, sent_before(view, request, wanted), own_marker)
    if not clears(view, request):
        return request.with_messages(messages)
    (cut,) = sent_before(view, request, [max(view.cleared).at + 1])
    return clearing.asked(request.with_messages(messages), cut, view.kept_tools)


def sent_before(view: View, request: Request, positions: Iterable[int]) -> list[int]:
    """For each position in the history, how many of the messages that are sent come before it."""
    length = _edited_length(view, request)
    origins = _edited(view, request.api, request.messages[:length]).origins
    return [bisect_left(origins, at) + max(0, at - length) for at in positions]


def headers_for(view: View, request: Request, own: Mapping[str, str]) -> dict[str, str]:
    """What the view needs beside the request's `own` headers."""
    return anthropic_clearing.beta_header(own, request.body) if clears(view, request) else {}


def clears(view: View, request: Request) -> bool:
    """Whether this request asks the provider to clear old results."""
    is_wanted = bool(view.cleared) and Edit.CLEARING not in view.refused
    return is_wanted and request.api.can_clear(request.body)


def own_message(api: Api, message: Json) -> Message:
    own = replace(api.read(item := Item.of(message)), ours=True)
    item.memos.clear()  # without that reference cycle, a replaced form is freed at once
    return own


@lru_cache(256)
def own_text(api: Api, text: str) -> Message:
    return own_message(api, api.says(text))


def without_reasoning(api: Api, messages: Sequence[Message]) -> list[Message]:
    return [bare for message in messages if (bare := _without_reasoning(message, api))]


def _edited_length(view: View, request: Request) -> int:
    """How many messages the edits may touch. Carried state goes as far as the next reply."""
    stale = view.stale.stop if view.drops_stale else 0
    length, messages = max(view.reach, stale, view.media_from[0] + 1), request.messages
    replies = (at for at in range(length, len(messages)) if messages[at].role is Role.ASSISTANT)
    return next(replies, len(messages) - 1) + 1


@memoized
def _edited(view: View, api: Api, history: Sequence[Message]) -> _Assembly:
    edits: dict[int, list[_ResultEdit]] = defaultdict(list)
    added: dict[int, list[Message]] = defaultdict(list)  # by the message that they go in front of
    for fold in sorted(view.folds, key=lambda fold: bool(fold.anchor)):
        if not fold.form:
            continue
        if place := fold.anchor or fold.result:
            edits[place.at].append(_ResultEdit(place.nth, fold.form, bool(fold.anchor)))
        elif fold.shape is Shape.REPLY:
            reply = next(history[at] for at in fold.span if history[at].role is Role.ASSISTANT)
            added[fold.span.start].append(_in_place_of(reply, api, fold.form))
        else:
            added[fold.span.start].append(own_text(api, fold.form))
    remarks = {at for fold in view.folds for at in fold.remarks}
    assembly = _Assembly(api)
    for at, message in enumerate(history):
        assembly.send(at, added.get(at, ()))
        if at in view.removed:
            assembly.leave_out(at, message, keeps_words=at in remarks)
        else:
            assembly.send(at, _kept(view, api, at, message, edits.get(at)))
    assembly.send(len(history), added.get(len(history), ()))
    assembly.finish(len(history))
    return assembly


def _kept(
    view: View, api: Api, at: int, message: Message, edits: list[_ResultEdit] | None
) -> list[Message]:
    media_at, media_place = view.media_from
    if at <= media_at and (count := media_place if at == media_at else len(message.tool_media())):
        message = _without_media(message, api, count)
    if edits:
        message = _with_edits(message, api, edits)
    return without_reasoning(api, [message]) if view.drops_stale and at in view.stale else [message]


@memoized
def _with_edits(message: Message, api: Api, edits: list[_ResultEdit]) -> Message:
    value = message.item.value()
    for nth, text, is_added in edits:
        value = (api.with_notice if is_added else api.with_result)(value, nth, text)
    return api.read(Item.of(value))


@memoized
def _with_opening(reply: Message, api: Api, text: str) -> Message:
    return api.read(Item.of(api.with_opening(reply.item.value(), text)))


@memoized
def _in_place_of(reply: Message, api: Api, text: str) -> Message:
    return api.read(Item.of(api.in_place_of(reply.item.value(), text)))


@memoized
def _without_reasoning(message: Message, api: Api) -> Message | None:
    if not message.has_reasoning:
        return message
    rest = api.without_reasoning(message.item.value())
    return api.read(Item.of(rest)) if rest else None


@memoized
def _without_media(message: Message, api: Api, count: int) -> Message:
    return api.read(Item.of(api.without_media(message.item.value(), count)))
