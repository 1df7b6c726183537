"""Folds as much more as the provider's limits demand, under any strategy.

It tries ever harsher views, and takes the first that is small enough. Past the comfortable size,
old results and then old steps go. For the user's target, so do old replies. What is in use and what
still applies go only past the limit itself. The user's messages never go.
"""

from dataclasses import replace
from math import inf

from turnfold_core.conversation.message import Attachment
from turnfold_core.folding import clearing
from turnfold_core.folding.offers import Offers, with_folds
from turnfold_core.folding.planner_inputs import Plan
from turnfold_core.folding.squeeze import RECENT_REPLIES, Squeeze
from turnfold_core.view.apply import apply
from turnfold_core.view.view import View

COMFORTABLE = 0.8  # of the limit; the rest is for the reply and the next result
_FULL = 0.95  # of the limit, since our count is an estimate
_HEADROOM = 0.75  # of a size that forced a change, so that the next step does not force another
_SMALLEST_GAIN = 0.1  # of the comfortable size


def fit(offers: Offers, view: View, earlier: View) -> Plan:
    request, inputs = offers.request, offers.inputs
    view = _within_bytes(offers, view, earlier)
    full = min(inputs.limit or inf, _limit_from_bytes(offers, view, earlier)) * _FULL
    comfortable = full * COMFORTABLE / _FULL
    goal = full if inputs.only_fits else min(comfortable, inputs.target or inf)
    if request.tokens <= goal or (size := offers.size(view, earlier)) <= goal:
        return Plan(view)

    if inputs.is_mid_turn:
        if inputs.refuses_stale_thinking and size <= comfortable:
            return Plan(view)  # a mere target can wait for the turn's end
        sparing = _sparing_reasoning(offers, view, earlier, full)
        if (smaller := offers.size(sparing, earlier)) <= full:
            is_worth_it = size > full or size - smaller >= _SMALLEST_GAIN * goal
            return Plan(sparing if is_worth_it else view)
    squeeze = Squeeze(offers, clearing.in_place(offers, view), earlier)
    most_gained = squeeze.settled - view.floor
    can_meet_target = inputs.target and size - most_gained <= goal
    if view.floor and size <= full and most_gained < _SMALLEST_GAIN * goal and not can_meet_target:
        return Plan(view)  # too little has grown old since the last try
    squeeze.gently(min(goal, comfortable) * _HEADROOM)
    if inputs.target and squeeze.size > goal and not inputs.only_fits:
        squeeze.omit_old_replies(goal * _HEADROOM)
    if size <= full:
        is_worth_it = squeeze.size <= max(goal, size - _SMALLEST_GAIN * goal)
        return Plan(replace(squeeze.view if is_worth_it else view, floor=squeeze.settled))
    if squeeze.size > full:
        squeeze.harshly(comfortable, full)
    if squeeze.size <= full:
        return Plan(replace(squeeze.view, floor=squeeze.settled))
    return Plan(
        squeeze.view if size - squeeze.size >= _SMALLEST_GAIN * goal else view,
        warning="The user's own words, the system prompt, the tools and the newest results do not"
        f" fit the model's limit of about {round(full / _FULL):,} tokens.",
    )


def _sparing_reasoning(offers: Offers, view: View, earlier: View, full: float) -> View:
    """As small as a turn in progress gets with its reasoning. The latest results go last."""
    request = offers.request
    again = [place.at for place in view.rereads if place.at in request.turns[-1]]
    for cut in (min([*request.replies[-RECENT_REPLIES:], *again], default=0), offers.unread_from):
        if offers.inputs.refuses_stale_thinking:
            smaller = clearing.up_to(offers, view, cut)
        else:
            folds = (offer.fold for offer in offers.deletions(view))
            smaller = with_folds(view, (fold for fold in folds if fold.span.stop <= cut))
        if offers.size(smaller, earlier) <= full:
            break
    return smaller


def _limit_from_bytes(offers: Offers, view: View, earlier: View) -> float:
    """The tokens that fit in the byte limit, where it is text that passes it."""
    request, limit = offers.request, offers.inputs.byte_limit
    if not limit or request.most_bytes <= limit * COMFORTABLE:
        return inf
    sent = apply(offers.as_sent(view, earlier), request)
    media = sum(p.size for m in sent.messages for p in m.parts if type(p) is Attachment)
    is_text = sent.size_in_bytes - media > limit / 2 and media < limit / 2
    return sent.tokens * (limit - media) / (sent.size_in_bytes - media) if is_text else inf


def _within_bytes(offers: Offers, view: View, earlier: View) -> View:
    """Drops the oldest images and documents from tools, where the request has too many bytes."""
    request, limit = offers.request, offers.inputs.byte_limit
    if not limit or request.most_bytes <= limit * _FULL:
        return view
    size = apply(offers.as_sent(view, earlier), request).size_in_bytes
    if size <= limit * _FULL:
        return view
    shortened = {one.place: one.use.attached for one in offers.results if view.hides(one.place)}
    gone = {id(media) for attached in shortened.values() for media in attached}
    for at, message in enumerate(request.messages):
        is_unread = at > request.last_reply
        for place, media in enumerate(message.tool_media()):
            if (at, place) < view.media_from or at in view.removed or id(media) in gone:
                continue
            # What the model has yet to see goes only for a refusal, and not for headroom.
            if size <= limit * (_FULL if is_unread else _HEADROOM):
                return view
            if is_unread and not offers.inputs.was_refused:
                return view
            size -= media.size
            view = replace(view, media_from=(at, place + 1))
    return view
