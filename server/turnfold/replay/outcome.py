"""Prices the calls of one played conversation, and adds them up."""

from collections.abc import Callable, Sequence

from turnfold.replay import pricing
from turnfold.replay.player import Played
from turnfold.replay.recording import Billed, LoggedTarget
from turnfold.replay.report import Amounts, CallFigures, ExtraRequests, SessionTotals, peak_of
from turnfold.replay.session import PlayedCall
from turnfold_core.protocol import Strategy, TokenCounts, Usage


def outcome_of(
    strategy: Strategy, played: Played, side_calls: Sequence[PlayedCall], *, is_metered: bool
) -> SessionTotals:
    calls = [*played.calls, *side_calls]
    priced = [call for call in calls if pricing.listing(call.call.target).tariff]
    dollars = _amounts(priced, pricing.dollars) if priced else None
    own_usage = Usage.total(played.own_usage)
    tokens = _amounts(calls, lambda billed, _: billed.input)
    figures = [_figures(call) for call in played.calls]
    targets = (call.call.target for call in calls)
    unpriced = {target.model for target in targets if not pricing.listing(target).tariff}
    outcome = SessionTotals(
        strategy=strategy,
        sessions=1,
        call_count=len(calls),
        tokens=TokenCounts(before=round(tokens.before), after=round(tokens.after)),
        output_tokens=sum(call.recorded.output for call in calls),
        peak=peak_of(figures),
        bill=_amounts(calls, pricing.input_bill),
        dollars=dollars,
        meter=_amounts(calls, pricing.on_meter) if is_metered else None,
        unpriced_models=sorted(model or "an unnamed model" for model in unpriced),
        compression_calls=sum(usage.calls for usage in played.own_usage),
        compression_usage=own_usage,
        rereads=_extra(calls, lambda call: call.rereads),
        reread_tokens=sum(call.reread_tokens for call in calls),
        keep_alives=_extra(calls, lambda call: call.keep_alives),
        net_saving=dollars and dollars.before - dollars.after - (own_usage.cost or 0),
        calls=figures,
        reason=played.reason if tokens.after == tokens.before else None,
        warnings=list(dict.fromkeys(played.warnings)),
    )
    outcome.set_spread([outcome])
    return outcome


def _amounts(
    calls: Sequence[PlayedCall], price: Callable[[Billed, LoggedTarget], float | None]
) -> Amounts:
    """What the calls come to as recorded, and with all the requests that turnfold would cause."""
    return Amounts(
        before=sum(price(one.recorded, one.call.target) or 0 for one in calls),
        after=sum(
            price(billed, one.call.target) or 0
            for one in calls
            for billed in (one.folded, *one.rereads, *one.keep_alives)
        ),
    )


def _extra(
    calls: Sequence[PlayedCall], requests_of: Callable[[PlayedCall], Sequence[Billed]]
) -> ExtraRequests:
    costs = [pricing.dollars(one, call.call.target) for call in calls for one in requests_of(call)]
    return ExtraRequests(count=len(costs), dollars=sum(cost or 0 for cost in costs))


def _figures(played: PlayedCall) -> CallFigures:
    bill = _amounts([played], pricing.input_bill)
    return CallFigures(
        timestamp=played.call.timestamp,
        before=played.recorded.input,
        after=max(request.input for request in (played.folded, *played.rereads)),
        bill_before=bill.before,
        bill_after=bill.after,
    )
