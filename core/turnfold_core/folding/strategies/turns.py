"""The `turns` strategy: every finished turn outside the keep window is a span."""

from turnfold_core.folding.builder import Builder
from turnfold_core.folding.planner_inputs import MID_TURN, Plan
from turnfold_core.folding.spans import unfolded_turns
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import BUILTIN, CompressSettings
from turnfold_core.view.view import View

IS_PREDICTABLE = True


def spans_for_model(request: Request, view: View, settings: CompressSettings) -> list[range]:
    old_turns = request.turns[: -1 - settings.keep_turns]
    return list(unfolded_turns(request, old_turns, view, settings.min_span_tokens))


def plan(builder: Builder, view: View) -> Plan:
    request, inputs, settings = builder.request, builder.inputs, builder.inputs.settings
    if len(request.turns) <= 1 + settings.keep_turns:
        return Plan(view, f"no finished turn lies outside the keep window of {settings.keep_turns}")
    if not (spans := spans_for_model(request, view, settings)):
        floor = settings.min_span_tokens
        return Plan(view, f"no turn outside the keep window has {floor} tokens to fold")
    if settings.model == BUILTIN:
        spans = [span for span in spans if builder.may_gain(span)]
    elif not (spans := [span for span in spans if request.span_key(span) in inputs.notes]):
        return Plan(view, "the compression model has not written a form yet")
    if inputs.is_mid_turn and spans:
        return Plan(view, MID_TURN)
    folded = (
        builder.extended(view, spans, settings.span_cap_tokens, is_per_span=True) if spans else view
    )
    return Plan(folded, "a form would be no smaller than its turn" if folded is view else None)
