"""The pure planner: a request, the view sent before and the inputs go in, and a view comes out.

Whatever the strategy, a view that was sent stays until there is a reason to change it, and a
request fits the provider's limits if any view of it can.
"""

from dataclasses import replace

from turnfold_core.folding import economics, fitting
from turnfold_core.folding.builder import Builder
from turnfold_core.folding.planner_inputs import MID_TURN, Inputs, Plan
from turnfold_core.folding.strategies import STRATEGIES
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import DISABLED, OFF, PAUSED
from turnfold_core.view.apply import apply
from turnfold_core.view.view import CLEARING, Balance, View


def plan(request: Request, earlier: View, inputs: Inputs) -> Plan:
    builder, settings = Builder(request, inputs), inputs.settings
    view = _still_valid(earlier, request)
    if not settings.enabled or not settings.model:
        planned = _unfolded(view, inputs, OFF if settings.enabled else DISABLED)
    else:
        if not inputs.is_paused:
            planned = STRATEGIES[settings.strategy].plan(builder, view)
        elif inputs.limit and request.tokens > inputs.limit * fitting.COMFORTABLE:
            planned = Plan(view, PAUSED)
        else:
            planned = _unfolded(view, inputs, PAUSED)
        fitted = fitting.fit(builder, planned.view, earlier)
        planned = Plan(fitted.view, planned.reason, fitted.warning)
    view = planned.view
    if view.folds:
        unread = request.cuts[-2] if view.folds == earlier.folds else view.folded_to
        view = builder.with_rereads(view, unread)
    if inputs.is_mid_turn and view.folds and view.first_change(earlier) is None:
        return replace(planned, view=earlier)  # a new way to recall can wait for the turn's end
    view = builder.as_sent(view, earlier)
    if view.first_change(earlier) is None:
        return replace(planned, view=earlier)
    return replace(planned, view=replace(view, balance=_balance(request, earlier, view, inputs)))


def _unfolded(view: View, inputs: Inputs, reason: str) -> Plan:
    if inputs.is_mid_turn and view.folds:
        return Plan(view, MID_TURN)
    return Plan(view.unfolded(), reason)


def _still_valid(view: View, request: Request) -> View:
    """Drops a fold that would part a call from a late result, and clearing that was refused."""
    cuts = set(request.cuts) if view.folds else ()
    folds = tuple(f for f in view.folds if f.span.start in cuts and f.span.stop in cuts)
    if CLEARING in view.refused:
        # A form that the model has already read stays, since its thinking is bound to that text.
        folds = tuple(f for f in folds if not f.is_cleared or f.first_edit <= request.last_reply)
    return view if len(folds) == len(view.folds) else replace(view, folds=folds)


def _balance(request: Request, earlier: View, view: View, inputs: Inputs) -> Balance:
    before, terms = apply(earlier, request), inputs.terms
    change = economics.Change.between(before, apply(view, request), terms)
    saved = economics.saved_so_far(earlier.balance, request, before.tokens, terms)
    saved += terms.read * (request.tokens - before.tokens) - change.cost(inputs)
    return Balance(round(saved), len(request.replies) + 1)
