"""Chooses where a changed view asks the provider to keep its cache."""

from turnfold_core.folding.offers import Offers
from turnfold_core.view import markers
from turnfold_core.view.apply import apply, sent_before
from turnfold_core.view.view import Marks, Place, View


def marks_for(offers: Offers, view: View, earlier: View) -> Marks:
    """Asks for the prefixes to stay cached after which the next folds will begin."""
    request, length = offers.request, len(offers.request.messages)
    change = view.first_change(earlier) or 0
    if not offers.inputs.meters[0].reads_only_markers:
        return Marks()
    if change > request.last_reply and not view.cleared:
        return earlier.marks  # nothing that was cached has changed
    if view.cleared:
        change = max(earlier.cleared, default=Place(-1)).at + 1
        lasting: tuple[int, ...] = (max(view.cleared).at + 1,)
    else:
        left = offers.finished(view, range(change, offers.unread_from))
        lasting = (min((offer.fold.first_edit for offer in left), default=length), length)
    sent = apply(earlier, request).messages
    ends = sent_before(earlier, request, earlier.marks.lasting)
    places = (markers.last_markable(request.api, sent, end) for end in ends)
    held = (
        mark
        for mark, place in zip(earlier.marks.lasting, places, strict=True)
        if offers.inputs.is_warm and mark <= change and place is not None and sent[place].markers
    )
    return Marks(lasting, max(held, default=0), length)
