"""The `adaptive` strategy: folds old steps, inside the turn in progress too, when that pays."""

from collections.abc import Iterator

from turnfold_core.folding import economics
from turnfold_core.folding.builder import Builder, estimated_form
from turnfold_core.folding.economics import Change
from turnfold_core.folding.planner_inputs import MID_TURN, Plan
from turnfold_core.folding.spans import gaps, open_spans, recent_start, unfolded_turns
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import BUILTIN, CompressSettings
from turnfold_core.view.apply import apply, forms_of
from turnfold_core.view.view import View

IS_PREDICTABLE = False

ACCOUNT_TOKENS = 24_000  # what the forms may hold beside the user's words and what still applies
_MERGED = 0.6  # of that, so that there is room to append again


def spans_for_model(request: Request, view: View, settings: CompressSettings) -> list[range]:
    """The finished turns that are still whole."""
    whole = [turn for turn in request.turns[:-1] if turn.start >= view.in_place_to]
    return list(unfolded_turns(request, whole, View(), settings.min_span_tokens))


def plan(builder: Builder, view: View) -> Plan:
    request, inputs = builder.request, builder.inputs
    is_clearing = inputs.is_mid_turn and inputs.refuses_stale_thinking
    if is_clearing and not builder.can_clear(view):
        return Plan(view, MID_TURN)
    cut = recent_start(request, most=0) if inputs.is_cold else recent_start(request)
    if inputs.is_mid_turn:
        start = view.folded_to if is_clearing else max(view.folded_to, request.turns[-1].start)
        spans = open_spans(request, range(start, cut))
    else:
        cut = max(cut, view.folded_to)
        spans = _spans(builder, view, cut)
    if reason := _reason_to_wait(builder, view, spans):
        # Only clearing reaches into the turns before this one.
        is_held_back = (
            inputs.is_mid_turn and not is_clearing and not spans and start > view.folded_to
        )
        return Plan(view, MID_TURN if is_held_back else reason)
    before = apply(view, request)
    for candidate in _candidates(builder, view, spans, cut):
        after = apply(builder.as_sent(candidate, view), request)
        change = Change.between(before, after, inputs.terms)
        if not (reason := economics.objection(change, request, view.balance, inputs)):
            return Plan(candidate)
    return Plan(view, reason)


def _spans(builder: Builder, view: View, cut: int) -> list[range]:
    """With a compression model, a finished turn is one span, since the model notes whole turns."""
    request, settings = builder.request, builder.inputs.settings
    spans = open_spans(request, range(view.in_place_to, cut))
    if settings.model == BUILTIN:
        return spans
    by_model = spans_for_model(request, view, settings)
    whole = [turn for turn in by_model if turn.stop <= cut]
    rest = [gap for span in spans for gap in gaps(span, by_model)]
    return sorted([*whole, *rest], key=lambda span: span.start)


def _reason_to_wait(builder: Builder, view: View, spans: list[range]) -> str | None:
    """Judges by estimates that favour folding, so that most requests build no form at all."""
    request, inputs = builder.request, builder.inputs
    steps = [step for span in spans for step in request.steps(span)]
    if inputs.is_mid_turn and inputs.refuses_stale_thinking:
        sizes = [builder.clearable_size(step) for step in steps]
        left = sum(map(request.size, spans)) - sum(sizes)
    else:
        sizes = [request.size(step) for step in steps]
        left = 0
    if sum(sizes) < inputs.settings.min_span_tokens:
        return "there is too little to fold yet"
    kept = max(0, request.size(range(spans[-1].stop, request.last_reply)))
    if not inputs.is_cold and not economics.is_due(sizes, kept, inputs.terms):
        return "folding now would cost more in cache writes than it saves"
    if not left and not inputs.notes:
        left = min(sum(estimated_form(request, span) for span in spans), ACCOUNT_TOKENS // 2)
    gain = sum(map(request.size, spans)) - left
    change = Change(apply(view, request).tokens, gain, left + kept)
    return economics.objection(change, request, view.balance, inputs)


def _candidates(builder: Builder, view: View, spans: list[range], cut: int) -> Iterator[View]:
    """The smallest first."""
    if builder.inputs.is_mid_turn:
        yield builder.mid_turn(view, cut, ACCOUNT_TOKENS)
        return
    extended = builder.extended(view, spans, ACCOUNT_TOKENS)
    # A model's forms were paid for, so they stay for as long as the window has room.
    if all(fold.form.model == BUILTIN for fold in extended.folds) and len(extended.folds) > 1:
        held = sum(form.tokens for form in forms_of(extended, builder.request))
        room = ACCOUNT_TOKENS * (_MERGED if builder.inputs.is_cold else 1)
        if held - builder.lasting_size(range(cut)) > room:
            yield builder.merged(view, cut, int(ACCOUNT_TOKENS * _MERGED))
    yield extended
