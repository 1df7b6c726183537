"""Chooses the one retry for a refused request. It changes nothing itself.

A retry must not meet a second refusal that the host alone would have been spared. So where the
cause is unknown it is the unedited request, and in no case does it add a field to the body. Two
things rule the unedited request out: it may not fit, and its thinking may be bound to a folded
view. The view that was last served is then the safest. If a retry fails and the host asks again,
the next remedy gets its turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from math import inf, sqrt

from turnfold_core.formats.edits import Edit
from turnfold_core.formats.errors import Cause, Complaint, StatedSizes, cause_of
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received
from turnfold_core.handoff.retry import Retry
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.lessons import SHOWN, SUSPECTED, Lesson, Measure
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.view.apply import apply
from turnfold_core.view.view import View

_UNSTATED_LIMIT = 0.75  # of a request that was refused without a figure
_DOUBT = 1.05  # a history that we count this far over the limit may yet fit
_CREDIBLE_COUNTS = (0.5, 4)  # the provider's tokens for each of ours


@dataclass(frozen=True)
class Remedy:
    retry: Retry
    without: frozenset[Edit] = frozenset()
    input_limit: int | None = None  # for this one retry, as is the next
    byte_limit: int | None = None
    # What it shows if the retry is served
    lessons: tuple[Lesson, ...] = ()
    suspects: frozenset[Edit] = frozenset()  # one of these does not work

    def imposed_on(self, endpoint: Endpoint) -> Endpoint:
        known = endpoint.lessons
        lessons = replace(
            known,
            input_limit=self.input_limit or known.input_limit,
            byte_limit=self.byte_limit or known.byte_limit,
            refused=known.refused | self.without,
        )
        return replace(endpoint, lessons=lessons)


WITHOUT_THINKING = Remedy(Retry.WITHOUT_THINKING, frozenset({Edit.SLOT, Edit.MARKERS}))


def is_too_large(status: int, complaint: Complaint) -> bool:
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return complaint.cause is not Cause.THROTTLED
    return complaint.cause is Cause.OVERFLOW


def for_size(
    refused: Exchange, status: int, complaint: Complaint, failed: Sequence[Exchange]
) -> list[Remedy]:
    """`failed` are the earlier retries of the same request, which were refused too."""
    sent, (_, stated, output) = refused.sent, complaint.sizes
    if stated and output and output > stated / 2:
        return []  # the host asks for too much output, and must hear so
    # Clearing saves no bytes, and a gateway may drop it.
    remedy = Remedy(Retry.SMALLER, frozenset({Edit.CLEARING, Edit.MARKERS}))
    smaller = [one.sent.request for one in failed if one.received.retry is Retry.SMALLER]
    if smaller:
        remedy = replace(remedy, without=remedy.without | {Edit.STEPS})
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not stated:
        size = min(request.size_in_bytes for request in (sent.request, *smaller))
        lesson = Lesson(Measure.BYTE_LIMIT, size - 1)
        return [replace(remedy, byte_limit=int(size * _UNSTATED_LIMIT), lessons=(lesson,))]
    room, lessons = _overflow(refused, complaint.sizes)
    room = min([room, *(request.tokens / 2 for request in smaller)])
    limit = max(1, int(room * sent.received.endpoint.token_ratio))
    return [replace(remedy, input_limit=limit, lessons=tuple(lessons))]


def for_edits(
    refused: Exchange, complaint: Complaint, failed: Sequence[Exchange], served: View
) -> list[Remedy]:
    """The best first. `served` is the view from before the refused request."""
    sent, edits = refused.sent, refused.edits()
    endpoint, named = sent.received.endpoint, complaint.named & edits
    overflowed = [one.sent.request for one in failed if cause_of(one.refusal) is Cause.OVERFLOW]
    room = min((request.tokens * _UNSTATED_LIMIT for request in overflowed), default=0)
    fits = not overflowed and _may_fit(sent.replayed, endpoint)
    is_new = sent.view.first_change(served) is not None
    is_bound = bool(served.folds) and (endpoint.profile.binds_reasoning or served.drops_stale)

    shown = tuple(Lesson(edit, weight=SHOWN) for edit in named - {Edit.CHECKPOINT})
    suspects = frozenset() if named else edits
    unfolded = Remedy(Retry.UNFOLDED, frozenset(Edit), lessons=shown, suspects=suspects)
    as_before = replace(
        unfolded,
        retry=Retry.AS_BEFORE,
        input_limit=int(room * endpoint.token_ratio),
        suspects=suspects if is_new else suspects - {Edit.STEPS, Edit.FOLDS},
    )
    is_safer = named or not fits or (is_bound and (is_new or Edit.CLEARING in edits))
    order = [as_before, unfolded] if is_safer else [unfolded, as_before]
    if sent.view.drops_stale and not endpoint.profile.refuses_stale_thinking:
        # The thinking was bound by another model, or by one whose name does not show it.
        is_missed = complaint.cause is Cause.REASONING and fits
        untouched = replace(unfolded, retry=Retry.UNTOUCHED, suspects=frozenset())
        order.insert(0 if is_missed else len(order), untouched)
    tried = {one.received.retry for one in failed}
    return sorted(order, key=lambda remedy: remedy.retry in tried)


def _may_fit(request: Request, endpoint: Endpoint) -> bool:
    limit = (endpoint.input_limit or inf) * _DOUBT / endpoint.token_ratio
    return request.tokens <= limit and request.size_in_bytes <= endpoint.byte_limit


def _overflow(refused: Exchange, sizes: StatedSizes) -> tuple[float, list[Lesson]]:
    """How many of our own tokens the provider seems to take, and what a retry that fits proves."""
    sent, endpoint = refused.sent, refused.received.endpoint
    size, ratio = sent.request.tokens, endpoint.token_ratio
    if Edit.CLEARING not in refused.edits():
        return _room(refused.received, size, sizes)
    view = replace(sent.view, refused=sent.view.refused | {Edit.CLEARING})
    uncleared = apply(view, sent.replayed).tokens
    if not sizes.counted:
        # Only a firm limit between the two sizes tells which of them was too large.
        listed = None if endpoint.lessons.input_limit else endpoint.input_limit
        firm = (sizes.input_limit or listed or 0) / ratio
        room = firm if size <= firm < uncleared else size * _UNSTATED_LIMIT
        return room, [Lesson(Edit.CLEARING)]
    if sizes.counted / ratio < sqrt(size * uncleared):  # nearer the cleared size
        return _room(refused.received, size, sizes)
    room, lessons = _room(refused.received, uncleared, sizes)
    return room, [Lesson(Edit.CLEARING, weight=SHOWN), *lessons]


def _room(received: Received, size: int, sizes: StatedSizes) -> tuple[float, list[Lesson]]:
    """As `_overflow`, once it is known that the provider read `size` of our tokens."""
    endpoint, (fewest, most) = received.endpoint, _CREDIBLE_COUNTS
    counted, room = sizes.counted or round(size * endpoint.token_ratio), sizes.input_limit
    if not sizes.limit or not room or room >= counted:  # no figure, or one that explains nothing
        guess = min(size * _UNSTATED_LIMIT, (received.host_window or inf) / endpoint.token_ratio)
        lesson = Lesson(Measure.INPUT_LIMIT, counted - 1)
    else:
        guess, is_credible = size * room / counted, fewest * size <= counted <= most * size
        lesson = Lesson(Measure.INPUT_LIMIT, sizes.limit, SHOWN if is_credible else SUSPECTED)
    return guess, [lesson] if lesson.value < (endpoint.input_limit or inf) else []
