"""A bill in dollars, and its difference in words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from turnfold_core.protocol import Bill, ProviderRecord, Subscription
from turnfold_core.store.calls import Spending, Totals


def totals_of(spending: Iterable[Spending]) -> Totals:
    return Totals.sum(one.totals for one in spending)


def by_family(spending: Sequence[Spending]) -> defaultdict[tuple[str, str], list[Spending]]:
    """Each session's spending with its subagents' and theirs, by its project and id."""
    parents = {(one.project, one.session_id): one.parent_id for one in spending}
    families = defaultdict(list)
    for one in spending:
        line = [one.session_id]
        while (parent := parents.get((one.project, line[-1]))) and parent not in line:
            line.append(parent)
        for session_id in line:
            families[one.project, session_id].append(one)
    return families


def bill_of(spending: Sequence[Spending]) -> Bill | None:
    """None unless a price is known. turnfold's own calls count against it in every session."""
    if not (totals := totals_of(spending)).is_priced:
        return None
    plan = max(subscriptions(spending), default=None)
    return Bill(
        before=totals.spent + totals.saved,
        after=totals.spent,
        own_calls=totals.own_cost,
        rereads=totals.reread_cost,
        reread_tokens=totals.reread_tokens,
        keep_alives=totals.keep_alives,
        keep_alive_cost=totals.keep_alive_cost,
        keep_alive_gain=totals.keep_alive_gain,
        requests=totals.requests,
        reported_requests=totals.reported_requests,
        subscription=plan,
        text=saving_in_words(totals.saved) + (" at API prices" if plan else ""),
    )


def net_saving(spending: Sequence[Spending]) -> float | None:
    totals = totals_of(spending)
    return totals.saved if totals.is_priced else None


def subscriptions(spending: Iterable[Spending]) -> list[Subscription]:
    return sorted({one.subscription for one in spending if one.subscription})


def unpriced_models(spending: Iterable[Spending]) -> list[str]:
    return sorted({one.model for one in spending if one.totals.unpriced_requests})


def provider_records(spending: Iterable[Spending]) -> list[ProviderRecord]:
    """How each provider has taken folded requests, for those that have answered one."""
    by_provider = defaultdict(list)
    for one in spending:
        if one.totals.accepted or one.totals.refused:
            by_provider[one.provider].append(one)
    return [
        ProviderRecord(
            provider=provider,
            accepted=(totals := totals_of(own)).accepted,
            refused=totals.refused,
            cache_checks=totals.cache_checks,
            as_predicted=totals.as_predicted,
            text=_record_in_words(totals),
        )
        for provider, own in sorted(by_provider.items())
    ]


def _record_in_words(totals: Totals) -> str:
    answered = totals.accepted + totals.refused
    noun = "request" if answered == 1 else "requests"
    accepted = f"accepted {totals.accepted:,} of {answered:,} folded {noun}"
    if not totals.cache_checks:
        return f"{accepted}; no usage was reported to check its cache against"
    predicted = f"{totals.as_predicted:,} of {totals.cache_checks:,}"
    return f"{accepted}; its cache behaved as predicted in {predicted}"


def saving_in_words(saving: float) -> str:
    if not round(saving, 4):
        return "nothing saved or lost"
    return f"{dollars(abs(saving))} {'saved' if saving > 0 else 'lost'}"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < abs(amount) < 0.1 else f"${amount:,.2f}"
