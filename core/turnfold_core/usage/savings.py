"""What turnfold has saved or lost across every project."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta

from turnfold_core.protocol import Bill, ProviderRecord, Subscription, Wire
from turnfold_core.store.calls import Calls, Spending
from turnfold_core.usage import money

_UNNAMED_AGENT = "other"


class SavingsGroup(Wire):
    name: str
    """A day in ISO 8601, a project's root, or an agent."""
    sessions: int
    """Not counting subagents, whose requests are in the other figures."""
    requests: int
    tokens_saved: int
    """Less what the agent read again."""
    reread_tokens: int
    bill: Bill | None = None


class Savings(Wire):
    days: int
    total: SavingsGroup
    """Its name is the first day."""
    by_day: list[SavingsGroup]
    """Oldest first, without the days on which nothing was sent."""
    by_project: list[SavingsGroup]
    """The largest bill first."""
    by_agent: list[SavingsGroup]
    subscriptions: list[Subscription]
    unpriced_models: list[str]
    providers: list[ProviderRecord]


def of_last_days(calls: Calls, days: int) -> Savings:
    """Sums up every project's requests, by local days. Today is one of them."""
    first_day = date.today() - timedelta(days - 1)
    spending = calls.since(datetime.combine(first_day, time.min).timestamp())
    return Savings(
        days=days,
        total=_group(first_day.isoformat(), spending),
        by_day=sorted(_grouped(spending, lambda one: one.day), key=lambda group: group.name),
        by_project=_grouped(spending, lambda one: one.project),
        by_agent=_grouped(spending, lambda one: one.agent or _UNNAMED_AGENT),
        subscriptions=money.subscriptions(spending),
        unpriced_models=money.unpriced_models(spending),
        providers=money.provider_records(spending),
    )


def _grouped(
    spending: Sequence[Spending], name_of: Callable[[Spending], str]
) -> list[SavingsGroup]:
    members = defaultdict(list)
    for one in spending:
        members[name_of(one)].append(one)
    groups = [_group(name, own) for name, own in members.items()]
    return sorted(groups, key=lambda g: (g.bill.before if g.bill else 0, g.requests), reverse=True)


def _group(name: str, spending: Sequence[Spending]) -> SavingsGroup:
    totals = money.totals_of(spending)
    begun = (one for one in spending if one.totals.requests and not one.parent_id)
    return SavingsGroup(
        name=name,
        sessions=len({(one.project, one.session_id) for one in begun}),
        requests=totals.requests,
        tokens_saved=totals.tokens_saved,
        reread_tokens=totals.reread_tokens,
        bill=money.bill_of(spending),
    )
