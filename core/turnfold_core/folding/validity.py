"""Takes out of the view that was sent before whatever no longer holds for this request."""

from dataclasses import replace

from turnfold_core.folding import clearing, retention
from turnfold_core.folding.offers import Offers
from turnfold_core.formats.edits import Edit
from turnfold_core.view.view import Fold, Shape, View


def still_valid(offers: Offers, view: View) -> View:
    """Drops the folds that can no longer stand, and those that were only for the last turn."""
    request = offers.request
    is_judged = request.api.judges_consent(request.body)
    is_new_turn = request.between_turns and not offers.inputs.is_side
    if is_new_turn and view.folds and offers.inputs.settings.keep:
        view = _without_pinned(offers, view)
    if not view.moves:
        return view
    if is_new_turn:
        view = clearing.in_place(offers, view)
    later = request.messages[view.reach :]
    answered = {call for message in later for call in message.answers}
    late = answered.difference(*(message.calls for message in later))

    def stands(fold: Fold) -> bool:
        if fold.shape is Shape.CLEARED:
            # A form that the model has read stays, since its thinking is bound to that text.
            return Edit.CLEARING not in view.refused or fold.first_edit <= request.last_reply
        if fold.shape is Shape.NOTE and is_judged:
            return False  # it stands in the user's role, where it could be read as consent
        if fold.shape is Shape.NOTE and not fold.model:  # see store/view_migration.py
            return not is_new_turn and bool(fold.form or fold.span)
        return not late or fold.span.stop in request.cuts  # a result that comes late needs its call

    fallen = {fold for fold in view.moves if not stands(fold)}
    return replace(view, folds=tuple(f for f in view.folds if f not in fallen)) if fallen else view


def with_unread_whole(offers: Offers, view: View) -> View:
    """Brings back an unread result that was cut for an earlier sending of this request."""
    if max(view.reach - 1, view.media_from[0]) <= offers.request.last_reply:
        return view
    unread = offers.unread_from
    folds = tuple(f for f in view.folds if f.shape is not Shape.SHORTENED or f.span.start < unread)
    whole = replace(view, folds=folds, media_from=min(view.media_from, (unread, 0)))
    return view if whole == view else whole


def _without_pinned(offers: Offers, view: View) -> View:
    """Brings back what the user has named in `compress.keep` since it was folded."""
    keep = offers.inputs.settings.keep
    pinned = {one.place for one in offers.results if retention.is_pinned(one.use, keep)}
    messages = {place.at for place in pinned}
    folds = tuple(
        f for f in view.folds if f.result not in pinned and messages.isdisjoint(f.removed)
    )
    return view if len(folds) == len(view.folds) else replace(view, folds=folds)
