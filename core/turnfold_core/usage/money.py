"""A bill in dollars, and its difference in words."""

from collections.abc import Sequence

from turnfold_core.protocol import Bill
from turnfold_core.store.sessions import StoredSession


def net_saving(sessions: Sequence[StoredSession]) -> float | None:
    saved = [one.figures.money_saved for one in sessions if one.figures.money_saved is not None]
    return sum(saved) - sum(one.own_cost for one in sessions) if saved else None


def bill_of(sessions: Sequence[StoredSession]) -> Bill | None:
    """None unless a price is known. turnfold's own calls count against it in every session."""
    spent = [one.figures.money_spent for one in sessions if one.figures.money_spent is not None]
    if not spent or (saving := net_saving(sessions)) is None:
        return None
    own_calls = sum(one.own_cost for one in sessions)
    after = sum(spent) + own_calls
    return Bill(
        before=after + saving,
        after=after,
        own_calls=own_calls,
        reported_requests=sum(one.figures.reported_requests for one in sessions),
        text=saving_in_words(saving),
    )


def saving_in_words(saving: float) -> str:
    if not round(saving, 4):
        return "nothing saved or lost"
    return f"{dollars(abs(saving))} {'saved' if saving > 0 else 'lost'}"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < abs(amount) < 0.1 else f"${amount:,.2f}"
