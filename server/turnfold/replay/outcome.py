"""Prices the calls of one played conversation, and adds them up."""

from collections.abc import Sequence

from turnfold.replay import billing
from turnfold.replay.player import Played, PlayedCall
from turnfold.replay.report import Amounts, CallFigures, Outcome, peak_of, tokens_in
from turnfold_core.protocol import Strategy, Usage

_DEARER = 0.01  # of the bill


def outcome_of(
    strategy: Strategy, played: Played, side_calls: Sequence[PlayedCall], *, with_spans: bool
) -> Outcome:
    calls = [*played.calls, *side_calls]
    figures = [_figures(call) for call in calls]
    costs = [_dollars(call) for call in calls]
    priced = [cost for cost in costs if cost]
    dollars = Amounts.total(priced) if priced else None
    own_usage = Usage.total(played.own_usage)
    tokens = tokens_in(figures)
    unpriced = {one.call.route.model for one, cost in zip(calls, costs, strict=True) if not cost}
    outcome = Outcome(
        strategy=strategy,
        sessions=1,
        call_count=len(calls),
        tokens=tokens,
        output_tokens=sum(call.recorded.output for call in calls),
        peak=peak_of(figures[: len(played.calls)]),
        bill=Amounts(
            before=sum(call.bill_before for call in figures),
            after=sum(call.bill_after for call in figures),
        ),
        dollars=dollars,
        unpriced_models=sorted(model or "an unnamed model" for model in unpriced),
        compression_calls=sum(usage.calls for usage in played.own_usage),
        compression_usage=own_usage,
        net_saving=dollars and dollars.before - dollars.after - (own_usage.cost or 0),
        dearer_sessions=0,
        calls=figures[: len(played.calls)],
        reason=played.reason if tokens.after == tokens.before else None,
        warnings=list(dict.fromkeys(played.warnings)),
        spans=played.spans if with_spans else None,
    )
    outcome.dearer_sessions = int(outcome.net_bill.share_saved < -_DEARER)
    return outcome


def _figures(played: PlayedCall) -> CallFigures:
    call, recorded, folded = played
    return CallFigures(
        timestamp=call.timestamp,
        before=recorded.input,
        after=folded.input,
        bill_before=billing.input_bill(recorded, call.route),
        bill_after=billing.input_bill(folded, call.route),
    )


def _dollars(played: PlayedCall) -> Amounts | None:
    before = billing.dollars(played.recorded, played.call.route)
    after = billing.dollars(played.folded, played.call.route)
    return None if before is None or after is None else Amounts(before=before, after=after)
