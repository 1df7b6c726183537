"""Prices a request's reading, and makes its row of the bill."""

from contextlib import suppress
from urllib.parse import urlsplit

from turnfold_core.cache.tariff import UNPRICED
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Usage
from turnfold_core.store.calls import CallKind, CallRow, Totals
from turnfold_core.usage.meter import Reading, Usages

Row = tuple[CallRow, Totals]


def billed(sent: Sent, reading: Reading, usages: Usages, outcome: Outcome | None) -> Row:
    """For a request that the provider has served, or has yet to answer."""
    received, rereads = sent.received, reading.rereads
    before, after = (_weight(received, usage) for usage in (usages.alone, usages.sent))
    if output_tokens := reading.wasted_output:
        after += _weight(received, Usage(output_tokens=output_tokens), with_output=True)
    fetching = after if rereads.is_whole_round else _fetching(reading)
    kept = before - _weight(received, usages.alone_if_kept) if usages.alone_if_kept else 0
    is_turn, is_folded, price = not received.is_side, bool(sent.view.folds), _price(received)
    is_reported = outcome is Outcome.REPORTED
    is_checked = is_folded and is_reported and bool(reading.reported)
    call = _call(received, "turn" if is_turn else "side")._replace(
        before=received.history.tokens,
        after=sent.request.tokens,
        bill_before=before,
        bill_after=after,
        rewritten=reading.rewritten,
        reported=reading.reported or None,
    )
    alone_tokens = 0 if rereads.is_whole_round else reading.alone.tokens
    return call, Totals(
        requests=is_turn,
        reported_requests=is_turn and is_reported,
        unpriced_requests=is_turn and not received.endpoint.prices,
        tokens_saved=is_turn * (alone_tokens - sent.request.tokens),
        spent=price * after,
        saved=price * (before - after),
        reread_tokens=is_turn * rereads.newest,
        reread_cost=is_turn * price * fetching,
        keep_alive_gain=price * kept,
        accepted=is_folded and outcome is not None,
        cache_checks=is_checked,
        as_predicted=is_checked and reading.is_as_predicted(usages.sent),
    )


def unbilled(sent: Sent, outcome: Outcome) -> Row:
    """For a request that was refused or lost, which costs nothing and saves nothing."""
    call = _call(sent.received, "side" if sent.received.is_side else "turn")
    return call, Totals(refused=outcome is Outcome.REFUSED and bool(sent.view.folds))


def keep_alive(received: Received, at: float, usage: Usage) -> Row:
    """For turnfold's own resend of a request, which the host alone would not have paid for."""
    weight = _weight(received, usage, with_output=True)
    cost = _price(received) * weight
    call = _call(received, "keep-alive")._replace(
        request=f"{received.id}@{at}", at=at, bill_before=0, bill_after=weight
    )
    return call, Totals(spent=cost, saved=-cost, keep_alives=1, keep_alive_cost=cost)


def _call(received: Received, kind: CallKind) -> CallRow:
    endpoint = received.endpoint
    provider = _provider_of(endpoint)
    return CallRow(received.id, kind, received.at, endpoint.name, provider, endpoint.subscription)


def _provider_of(endpoint: Endpoint) -> str:
    """Its host name if that is known, and no more of its address, which can hold a key."""
    name, _, address = endpoint.provider.partition("//")  # some hosts give one as the name
    with suppress(ValueError):
        if host := urlsplit(endpoint.base_url or f"//{address}").hostname:
            return host
    return name or endpoint.api.name


def _weight(received: Received, usage: Usage, *, with_output: bool = False) -> float:
    """What a usage costs in uncached input tokens, which needs no prices."""
    tariff = received.endpoint.tariff
    tariff = tariff if tariff and tariff.prices.input else UNPRICED
    cost = tariff.cost if with_output else tariff.input_cost
    return cost(usage, received.terms.seconds) * 1e6 / tariff.prices.input


def _fetching(reading: Reading) -> float:
    """What it weighs to write the newest re-reads to the cache."""
    return reading.terms.write * reading.token_ratio * reading.rereads.newest


def _price(received: Received) -> float:
    """Of one uncached input token."""
    prices = received.endpoint.prices
    return prices.input / 1e6 if prices else 0
