"""The `adaptive` strategy: folds what the work has moved on from, when that pays."""

from collections.abc import Iterator

from turnfold_core.folding import clearing
from turnfold_core.folding.activity import UNUSED, Activity
from turnfold_core.folding.economics import Bet, Wager
from turnfold_core.folding.offers import Offer, Offers, with_folds
from turnfold_core.folding.planner_inputs import MID_TURN, Plan
from turnfold_core.folding.spans import unnoted_turns
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.apply import apply
from turnfold_core.view.view import View

IS_PREDICTABLE = False

_WORKING = "the agent is still working with what it has read"


def spans_for_model(request: Request, view: View, settings: CompressSettings) -> list[range]:
    """The finished turns that have no note yet."""
    return unnoted_turns(request, request.turns[:-1], view, settings.min_span_tokens)


def plan(offers: Offers, view: View) -> Plan:
    request, inputs = offers.request, offers.inputs
    if inputs.is_mid_turn and inputs.refuses_stale_thinking:
        return Plan(clearing.for_long_turn(offers, view), MID_TURN)
    # Inside a turn, a result takes a few replies to go unused, so looking more often finds little.
    if inputs.is_warm and not request.between_turns and len(request.replies) % UNUSED:
        return Plan(view, _WORKING)
    wager = Wager(request, view, inputs)
    bets, reason = wager.choose(list(_bets(offers, view)))
    if not bets:
        return Plan(view, reason)
    folded = with_folds(view, (bet.offer.fold for bet in bets))
    reason = wager.objection(apply(offers.as_sent(folded, view), request), bets)
    return Plan(view if reason else folded, reason)


def _bets(offers: Offers, view: View) -> Iterator[Bet]:
    """Leaves out what is in use, and what the agent has had to fetch again in this turn."""
    activity, turn = Activity(offers.request, offers.results), offers.request.turns[-1]
    again = {place for place in view.rereads if place.at in turn}
    for offer in _offers(offers, view):
        risks = [None if one.place in again else activity.risk(one) for one in offer.results]
        if None not in risks:
            yield Bet(offer, max(filter(None, risks), default=0))


def _offers(offers: Offers, view: View) -> list[Offer]:
    request, inputs = offers.request, offers.inputs
    if inputs.is_mid_turn:
        return list(offers.deletions(view))
    turns = spans_for_model(request, view, inputs.settings) if inputs.notes else []
    notes = list(offers.notes(view, turns))
    noted = {at for note in notes for at in note.fold.span}
    built_in = offers.finished(view, range(offers.unread_from))
    return [*notes, *(offer for offer in built_in if offer.fold.span.start not in noted)]
