"""The `turns` strategy: folds every finished turn outside the keep window, whatever the cost."""

from turnfold_core.folding.offers import Offers, with_folds
from turnfold_core.folding.planner_inputs import MID_TURN, Plan
from turnfold_core.folding.spans import unnoted_turns
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.view import View

IS_PREDICTABLE = True


def spans_for_model(request: Request, view: View, settings: CompressSettings) -> list[range]:
    old_turns = request.turns[: -1 - settings.keep_turns]
    return unnoted_turns(request, old_turns, view, settings.min_span_tokens)


def plan(offers: Offers, view: View) -> Plan:
    request, inputs, settings = offers.request, offers.inputs, offers.inputs.settings
    if len(request.turns) <= 1 + settings.keep_turns:
        return Plan(view, f"no finished turn lies outside the keep window of {settings.keep_turns}")
    if inputs.is_mid_turn:
        return Plan(view, MID_TURN)
    is_under_way = request.last_reply in request.turns[-1]
    if is_under_way and view.folds and inputs.is_warm and not inputs.takes_notes:
        return Plan(view, "no turn leaves the keep window until this one ends")
    if not (spans := spans_for_model(request, view, settings)):
        floor = settings.min_span_tokens
        return Plan(view, f"no turn outside the keep window has {floor} tokens to fold")
    if inputs.takes_notes:
        folds = [offer.fold for offer in offers.notes(view, spans)]
        is_waiting = any(request.span_key(span) not in inputs.notes for span in spans)
        waiting = "the compression model has not written a form yet"
        reason = waiting if is_waiting else "a form would be no smaller than its turn"
    else:
        large = {at for span in spans for at in span}
        finished = offers.finished(view, range(spans[-1].stop))
        folds = [offer.fold for offer in finished if offer.fold.span.start in large]
        reason = "the turns outside the keep window hold nothing more that the agent can do without"
    return Plan(with_folds(view, folds), None if folds else reason)
