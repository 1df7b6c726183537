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
from math import inf

from turnfold_core.formats.edits import Edit
from turnfold_core.formats.errors import Cause, Complaint
from turnfold_core.handoff.requests import Sent
from turnfold_core.handoff.retry import Retry
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.lessons import SHOWN, SUSPECTED, Lesson, Measure
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.view.apply import apply
from turnfold_core.view.view import View

_UNSTATED_LIMIT = 0.75  # of a request that was refused without a figure
_DOUBT = 1.05  # a history that we count this far over the limit may yet fit
_CREDIBLE_COUNTS = (0.5, 4)  # the provider's tokens for each of ours
_ALL, _NONE = frozenset(Edit), frozenset[Edit]()
_OF_VIEW = frozenset({Edit.STEPS, Edit.FOLDS})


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
    return status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or complaint.cause is Cause.OVERFLOW


def for_size(
    refused: Exchange, status: int, complaint: Complaint, failed: Sequence[Sent]
) -> list[Remedy]:
    """`failed` are the earlier retries of the same request, which were refused too."""
    sent, (_, stated, output) = refused.sent, complaint.sizes
    if stated and output and output > stated / 2:
        return []  # the host asks for too much output, and must hear so
    # Clearing saves no bytes, and a gateway may drop it.
    remedy = Remedy(Retry.SMALLER, frozenset({Edit.CLEARING, Edit.MARKERS}))
    smaller = [one.request for one in failed if one.received.retry is Retry.SMALLER]
    if smaller:
        remedy = replace(remedy, without=remedy.without | {Edit.STEPS})
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not stated:
        size = min(request.size_in_bytes for request in (sent.request, *smaller))
        lesson = Lesson(Measure.BYTE_LIMIT, size - 1)
        return [replace(remedy, byte_limit=int(size * _UNSTATED_LIMIT), lessons=(lesson,))]
    room, lessons = _overflow(refused, complaint)
    room = min([room, *(request.tokens / 2 for request in smaller)])
    limit = max(1, int(room * sent.received.endpoint.token_ratio))
    return [replace(remedy, input_limit=limit, lessons=tuple(lessons))]


def for_edits(
    refused: Exchange, complaint: Complaint, failed: Sequence[Sent], served: View
) -> list[Remedy]:
    """The best first. `served` is the view from before the refused request."""
    sent, edits = refused.sent, refused.edits()
    endpoint, named = sent.received.endpoint, complaint.named & edits
    is_new = sent.view.first_change(served) is not None
    limit = endpoint.input_limit
    fits = not limit or sent.replayed.tokens * endpoint.token_ratio <= limit * _DOUBT
    fits = fits and sent.replayed.size_in_bytes <= endpoint.byte_limit
    is_bound = bool(served.folds) and (endpoint.profile.binds_reasoning or served.drops_stale)

    is_safer = named or not fits or (is_bound and (is_new or Edit.CLEARING in edits))
    order = [Retry.AS_BEFORE, Retry.UNFOLDED] if is_safer else [Retry.UNFOLDED, Retry.AS_BEFORE]
    if sent.view.drops_stale and not endpoint.profile.refuses_stale_thinking:
        # The thinking was bound by another model, or by one whose name does not show it.
        is_missed = complaint.cause is Cause.REASONING and fits
        order.insert(0 if is_missed else len(order), Retry.UNTOUCHED)
    tried = {one.received.retry for one in failed}
    order.sort(key=lambda retry: retry in tried)

    shown = tuple(Lesson(edit, weight=SHOWN) for edit in named - {Edit.CHECKPOINT})
    suspects = {Retry.AS_BEFORE: edits if is_new else edits - _OF_VIEW, Retry.UNFOLDED: edits}
    return [
        Remedy(retry, _ALL, lessons=shown, suspects=_NONE if named else suspects.get(retry, _NONE))
        for retry in order
    ]


def _overflow(refused: Exchange, complaint: Complaint) -> tuple[float, list[Lesson]]:
    """How many of our own tokens the provider seems to take, and what a retry that fits proves."""
    sent, (counted, stated, output) = refused.sent, complaint.sizes
    endpoint, size, lessons = sent.received.endpoint, sent.request.tokens, []
    ratio, room = endpoint.token_ratio, stated and stated - (output or 0)
    if Edit.CLEARING in refused.edits():
        view = replace(sent.view, refused=sent.view.refused | {Edit.CLEARING})
        whole = apply(view, sent.replayed).tokens
        if not counted:  # so only a limit between the two sizes tells which was too large
            listed = None if endpoint.lessons.input_limit else endpoint.input_limit
            known = (room or listed or 0) / ratio
            return known if size <= known < whole else size * _UNSTATED_LIMIT, [
                Lesson(Edit.CLEARING)
            ]
        if counted / ratio > (size * whole) ** 0.5:
            size, lessons = whole, [Lesson(Edit.CLEARING, weight=SHOWN)]

    counted = counted or round(size * ratio)
    if not stated or not room or room >= counted:  # no figure, or one that explains nothing
        guess = min(size * _UNSTATED_LIMIT, (sent.received.host_window or inf) / ratio)
        return guess, lessons or [Lesson(Measure.INPUT_LIMIT, counted - 1)]
    if stated < (endpoint.input_limit or stated + 1):
        fewest, most = _CREDIBLE_COUNTS
        weight = SHOWN if fewest <= counted / size <= most else SUSPECTED
        lessons.append(Lesson(Measure.INPUT_LIMIT, stated, weight))
    return size * room / counted, lessons
