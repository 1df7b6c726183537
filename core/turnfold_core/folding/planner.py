"""The pure planner: a request, the view sent before and the inputs go in, and a view comes out.

Whatever the strategy, a view that was sent stays until there is a reason to change it, and a
request fits the provider's limits if any view of it can.
"""

import re
from dataclasses import replace

from turnfold_core.folding import clearing, economics, fitting, forms, retention
from turnfold_core.folding.offers import Offers, with_folds
from turnfold_core.folding.planner_inputs import FOLDS_REFUSED, MID_TURN, Inputs, Plan
from turnfold_core.folding.strategies import STRATEGIES
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import DISABLED, OFF, PAUSED
from turnfold_core.view import markers
from turnfold_core.view.apply import apply, sent_before
from turnfold_core.view.rereads import rereads_among
from turnfold_core.view.results import Located, last_step, located_in
from turnfold_core.view.view import Balance, Fold, Marks, Place, Shape, View

_OUTPUT_AS_USER = (
    "this agent sends its commands' output as the user's text, which is never folded;"
    " have it use tool calls"
)
_COMMAND = re.compile(r"```\w*(?:sh|shell|command)\n|</(?:execute|function|invoke|tool_|\w+_file)")
_FEWEST_COMMANDS = 2


def plan(request: Request, earlier: View, inputs: Inputs) -> Plan:
    offers, settings = Offers(request, inputs), inputs.settings
    view = _still_valid(offers, earlier)
    if inputs.is_side and not inputs.unfolds:
        is_on = settings.enabled and settings.model
        planned = fitting.fit(offers, view, earlier) if is_on else Plan(view)
        return replace(planned, view=offers.as_sent(planned.view, earlier))
    view = _with_rereads(offers, _with_unread_whole(offers, view))
    if inputs.unfolds:
        planned = Plan(view.unfolded(), FOLDS_REFUSED)
    elif not settings.enabled or not settings.model:
        planned = _unfolded(view, inputs, OFF if settings.enabled else DISABLED)
    else:
        if inputs.only_fits and not inputs.is_paused:
            planned = Plan(view, FOLDS_REFUSED if Edit.FOLDS in view.refused else None)
        elif not inputs.is_paused:
            planned = STRATEGIES[settings.strategy].plan(offers, view)
        elif inputs.limit and request.tokens > inputs.limit * fitting.COMFORTABLE:
            planned = Plan(view, PAUSED)
        else:
            planned = _unfolded(view, inputs, PAUSED)
        fitted = fitting.fit(offers, planned.view, earlier)
        is_beyond_reach = not inputs.is_paused and _returns_output_as_user(request)
        reason = _OUTPUT_AS_USER if is_beyond_reach else planned.reason
        planned = Plan(fitted.view, reason, fitted.warning)
    # A read that the host has just pointed to may be among the new folds.
    view = planned.view if planned.view is view else _with_rereads(offers, planned.view)
    view = offers.as_sent(view, earlier)
    if view.first_change(earlier) is not None:
        view = replace(view, marks=_marks(offers, view, earlier))
        view = replace(view, balance=_balance(request, earlier, view, inputs))
    return replace(planned, view=earlier if view is earlier or view == earlier else view)


def _unfolded(view: View, inputs: Inputs, reason: str) -> Plan:
    if inputs.is_mid_turn and view.folds:
        return Plan(view, MID_TURN)
    return Plan(view.unfolded() if view.has_edits else view, reason)


def _still_valid(offers: Offers, view: View) -> View:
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


def _with_unread_whole(offers: Offers, view: View) -> View:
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


def _with_rereads(offers: Offers, view: View) -> View:
    """Notes what the agent has just fetched again, and charges that to the view's balance."""
    request = offers.request
    if not view.folds or request.between_turns:
        return view
    newest = located_in(request, last_step(request))
    restored = [fold for one in newest if (fold := _restored(offers, view, one))]
    places = {*rereads_among(newest, view, request), *(fold.result for fold in restored)}
    if not (new := [o for o in newest if o.place in places and o.place not in view.rereads]):
        return view
    terms = offers.inputs.meters[-1]
    cost = terms.cost(apply(view, request).tokens, sum(one.use.tokens for one in new))
    return replace(
        with_folds(view, restored),
        rereads=(*view.rereads, *(one.place for one in new)),
        balance=view.balance._replace(saved=view.balance.saved - round(cost)),
    )


def _restored(offers: Offers, view: View, pointer: Located) -> Fold | None:
    """Some hosts answer a second read with "unchanged". If the first is folded, it comes back."""
    use = pointer.use
    if not use.is_unchanged or pointer.place in view.by_result:
        return None
    reads = [
        one
        for one in offers.results
        if (one.use.call.name, one.use.subject) == (use.call.name, use.subject)
        and not (one.use.is_unchanged or one.use.result.failed)
    ]
    same = [one for one in reads if one.use.call.arguments == use.call.arguments]
    for read in (same or reads)[-1:]:
        fold = forms.restored(pointer, read.use)
        if view.hides(read.place) and all(fold.form != other.form for other in view.folds):
            return fold
    return None


def _marks(offers: Offers, view: View, earlier: View) -> Marks:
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


def _balance(request: Request, earlier: View, view: View, inputs: Inputs) -> Balance:
    before, terms = apply(earlier, request), inputs.meters[-1]
    saved = economics.saved_so_far(view.balance, request, before.tokens, terms)
    saved += (terms.read if inputs.is_warm else terms.write) * (request.tokens - before.tokens)
    saved -= economics.extra_cost(before, apply(view, request), terms, is_warm=inputs.is_warm)
    return Balance(round(saved), len(request.replies) + 1)


def _returns_output_as_user(request: Request) -> bool:
    """Whether the agent has no tools, and yet its replies hold commands that get answered."""
    if "tools" in request.body.members or not request.between_turns:
        return False
    replies = request.replies[-_FEWEST_COMMANDS:]
    if len(replies) < _FEWEST_COMMANDS or any(message.calls for message in request.messages):
        return False
    pairs = [request[range(at, at + 2)] for at in replies]
    return all(_COMMAND.search(pair[0].text) and "\n" in pair[-1].text.strip() for pair in pairs)
