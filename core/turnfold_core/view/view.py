"""The edits that turn the host's history into what is sent, and the one function that applies them.

Whatever a view does not name goes out as the bytes that came in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import zip_longest
from typing import NamedTuple

from turnfold_core.conversation import tokens
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Marker, Message
from turnfold_core.formats.base import Api, unmarked
from turnfold_core.formats.request import Request
from turnfold_core.view import frame
from turnfold_core.view.frame import Carried, Form


class Fold(NamedTuple):
    span: range
    form: Form
    working_set: str = ""  # follows the form; unlike the form, it is cleared when out of date

    @property
    def tokens(self) -> int:
        """Without the user's words."""
        return self.form.tokens + (_working_set_tokens(self.working_set) if self.working_set else 0)


@dataclass(frozen=True)
class View:
    folds: tuple[Fold, ...] = ()  # in order
    recall: str | None = None
    stale: range = range(0)  # messages whose thinking was written under another view
    drops_stale: bool = False  # once set, it stays: putting thinking back is an edit too

    @property
    def folded_to(self) -> int:
        return self.folds[-1].span.stop if self.folds else 0

    def first_change(self, earlier: "View") -> int | None:
        """The first message that the two views show differently."""
        if self.recall != earlier.recall and (either := (*self.folds[:1], *earlier.folds[:1])):
            return min(fold.span.start for fold in either)
        if self.folds == earlier.folds:
            return None
        pair = next(p for p in zip_longest(self.folds, earlier.folds) if p[0] != p[1])
        return min(fold.span.start for fold in pair if fold)

    def with_stale(self, messages: range) -> "View":
        start = min(self.stale.start, messages.start) if self.stale else messages.start
        return replace(self, stale=range(start, max(self.stale.stop, messages.stop)))


def apply(view: View, request: Request) -> Request:
    if not view.folds and not view.drops_stale:
        return request
    messages: list[Message] = []
    at = 0
    lasting = None  # the last form that no working set precedes
    for fold, form in zip(view.folds, forms_of(view, request), strict=True):
        if at < fold.span.start:
            messages += _kept(view, request, range(at, fold.span.start))
        messages.append(form)
        if fold.working_set:
            lasting = len(messages) - 1 if lasting is None else lasting
            messages.append(_working_set(fold, request))
        at = fold.span.stop
    last_form = len(messages) - 1
    messages += _kept(view, request, range(at, len(request.messages)))
    if view.folds and request.markers:
        _free_a_marker(request, messages, last_form)
        for end in (last_form, lasting):
            if end is not None and (marker := _spare_marker(request, messages, end)):
                messages[end] = _marked(request.api, messages[end], marker)
    return request.with_messages(messages)


def forms_of(view: View, request: Request) -> list[Message]:
    first = [form_message(fold, request, frame.preface(view.recall)) for fold in view.folds[:1]]
    return first + [form_message(fold, request) for fold in view.folds[1:]]


def form_message(fold: Fold, request: Request, opening: str = "") -> Message:
    api = request.api

    def write() -> Message:
        pieces = frame.pieces(fold.form, request[fold.span], opening)
        return own_message(api, api.user_message([_block(api, piece) for piece in pieces]))

    last = request.messages[fold.span.stop - 1].item
    return last.derive(f"form {fold.form.id}", (api, fold.form, opening), write)


def own_message(api: Api, message: Json) -> Message:
    own = replace(api.read(item := Item.of(message)), ours=True)
    item.memos.clear()  # without that reference cycle, a replaced form is freed at once
    return own


def without_reasoning(api: Api, messages: Sequence[Message]) -> list[Message]:
    def bare(message: Message) -> Message | None:
        rest = api.without_reasoning(message.item.value())
        return api.read(Item.of(rest)) if rest else None

    stripped = (
        m.item.derive("bare", m, partial(bare, m)) if m.has_reasoning else m for m in messages
    )
    return [message for message in stripped if message]


def _kept(view: View, request: Request, span: range) -> Sequence[Message]:
    start, stop = max(span.start, view.stale.start), min(span.stop, view.stale.stop)
    if not view.drops_stale or start >= stop:
        return request[span]
    bare = without_reasoning(request.api, request.messages[start:stop])
    return [*request.messages[span.start : start], *bare, *request.messages[stop : span.stop]]


def _block(api: Api, piece: str | Carried) -> Json:
    if isinstance(piece, str):
        return api.text_block(piece)
    return unmarked(api.blocks(piece.message.item.value())[piece.attachment.position or 0])


def _working_set(fold: Fold, request: Request) -> Message:
    api, text = request.api, fold.working_set
    last = request.messages[fold.span.stop - 1].item
    return last.derive(
        f"working set {fold.form.id}",
        (api, text),
        lambda: own_message(api, api.says(frame.record(text))),
    )


@lru_cache(64)
def _working_set_tokens(text: str) -> int:
    return tokens.count(frame.record(text))


def _free_a_marker(request: Request, messages: list[Message], last_form: int) -> None:
    """At the limit, takes the marker off the older of two marked messages behind the forms.

    The provider finds that one's cache entry anyway, by looking back from the newer.
    """
    marked = [at for at in range(last_form, len(messages)) if messages[at].markers]
    if len(marked) > 1 and _spare_marker(request, messages, last_form) is None:
        api, older = request.api, messages[marked[0]]
        messages[marked[0]] = older.item.derive(
            "unmarked", api, lambda: api.read(Item.of(api.without_markers(older.item.value())))
        )


def _spare_marker(request: Request, messages: Sequence[Message], last_form: int) -> Marker | None:
    """A marker for the end of the forms, so that they stay cached when what follows is folded."""
    later = [marker for message in messages[last_form:] for marker in message.markers]
    later += request.api.body_markers(request.body)
    earlier = [*request.fixed_markers, *(k for m in messages[:last_form] for k in m.markers)]
    if len(earlier) + len(later) >= request.api.marker_limit(request.body):
        return None
    # Longer lifetimes must come first, which holds for a copy of either neighbour.
    return later[0] if later else request.markers[-1]


def _marked(api: Api, form: Message, marker: Marker) -> Message:
    def mark() -> Message:
        return replace(form, item=Item.of(api.marked(form.item.value(), marker)), markers=(marker,))

    return form.item.derive("marked", marker, mark)
